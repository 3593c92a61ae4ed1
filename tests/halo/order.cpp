// Order and progress: what a rank may do between begin and end, and what its peers can count on.
#include "halo/testing.hpp"

#include <cstring>

using namespace hytest;

TEST_CASE("halos and clones may be begun and ended in another order on each rank", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = ring(1200, true);
    std::vector<Halo> halos(4);
    std::list<Fields> storage;
    std::vector<Fields *> fields;
    fields.reserve(4);
    std::vector<int> order{0, 1, 2, 3};
    for (const int k : order) {
        REQUIRE_OK(k % 2 == 0 ? Links(pattern).create(rig.ctx, nullptr, halos[k].out())
                              : hy_halo_clone(halos[k - 1], nullptr, halos[k].out()));
        fields.push_back(&storage.emplace_back(rig.place, pattern, std::vector<Kind>(1), k));
    }
    Random random(first_seed() * 100 + rank());
    for (int round = 0; round < 8; round++) {
        if (round == 5) { // a clone outlives its original
            halos[0].reset();
            order = {1, 2, 3};
        }
        random.shuffle(order);
        for (const int k : order) {
            fields[k]->fill();
            REQUIRE_OK(hy_halo_begin(halos[k], hy_solo(), fields[k]->data(), 1));
        }
        random.shuffle(order);
        for (const int k : order) {
            REQUIRE_OK(hy_halo_end(halos[k], hy_solo()));
            fields[k]->expect_exchange();
            REQUIRE(fields[k]->differences() == "");
        }
    }
}

TEST_CASE("begin waits for no peer, and test tells when end would not", "[peers][gpu]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(3000, true));
    for (int round = 0; round < rounds_to_settle; round++) {
        int done = 0;
        REQUIRE_OK(hy_halo_test(problem.halo, &done));
        REQUIRE(done == 1);
        problem.fields.fill();
        if (rank() == 0) {
            REQUIRE_OK(problem.begin());
            REQUIRE_OK(hy_halo_test(problem.halo, &done));
            REQUIRE(done == 0);
        }
        barrier();
        if (rank() != 0)
            REQUIRE_OK(problem.begin());
        wait_until([&] { return hy_halo_test(problem.halo, &done) != HY_OK || done == 1; });
        REQUIRE(done == 1);
        barrier();
        // From here on, each rank ends while the others stay out of Halyard.
        for (int turn = 0; turn < ranks(); turn++) {
            if (turn == rank())
                REQUIRE_OK(problem.end());
            barrier();
        }
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("once a rank has left begin, its peers need only MPI progress from it", "[peers]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = ring(3000, GENERATE(false, true));
    const Halo halo(rig.ctx, pattern);
    Fields narrow(rig.place, pattern);
    Fields wide(rig.place, pattern, {{HY_F64, 3}});
    for (int round = 0; round < 2 * rounds_to_settle; round++) {
        Fields &fields = round < rounds_to_settle ? narrow : wide;
        const bool away = rank() == round % ranks();
        fields.fill();
        REQUIRE_OK(hy_halo_begin(halo, hy_solo(), fields.data(), 1));
        if (away)
            barrier();
        REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        if (!away)
            barrier();
        fields.expect_exchange();
        REQUIRE(fields.differences() == "");
    }
}

TEST_CASE("a wait keeps the application's own messages moving", "[peers]") {
    Rig rig;
    Problem problem(rig, ring(8));
    REQUIRE(problem.settle() == "");
    std::vector<char> data(1 << 20, static_cast<char>(rank()));
    const int bytes = static_cast<int>(data.size());
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank() == 0)
        REQUIRE(PMPI_Irecv(data.data(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request) == MPI_SUCCESS);
    barrier();
    if (rank() == 1) {
        sleep_seconds(0.01);
        REQUIRE(PMPI_Ssend(data.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
    }
    REQUIRE(problem.rounds(1) == "");
    REQUIRE(PMPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    REQUIRE(data.back() == (rank() == 0 ? 1 : rank()));
}

TEST_CASE("begin copies the descriptors") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(50, true), {{HY_F64}, {HY_I32, 2}});
    for (int round = 0; round < rounds_to_settle; round++) {
        problem.fields.fill();
        std::vector<hy_field> copies(problem.fields.data(), problem.fields.data() + 2);
        std::string name = "pressure";
        copies[0].name = name.c_str();
        REQUIRE_OK(hy_halo_begin(problem.halo, hy_solo(), copies.data(), 2));
        std::memset(copies.data(), 0xff, 2 * sizeof copies[0]);
        name[0] = static_cast<char>('a' + rank());
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("with the option buffered, sent points are free after begin and only end writes ghosts", "[gpu]") {
    Rig rig(EACH(main_ways()));
    hy_options options{};
    options.buffered = HY_ON;
    const size_t count = 3000;
    const size_t owned_bytes = 2 * count * sizeof(double);
    Problem problem(rig, ring(count, true), {Kind()}, options);
    Array &array = problem.fields.array();
    for (int round = 0; round < rounds_to_settle; round++) {
        problem.fields.fill();
        REQUIRE_OK(on_team(1 + round % 2, [&](hy_team team) { return problem.begin(team); }));
        std::memset(array.image(), 0, owned_bytes);
        array.store(0, owned_bytes, rig.place.stream);
        barrier();
        for (int done = 0, polls = 0; done == 0 && polls < 200; polls++)
            REQUIRE_OK(hy_halo_test(problem.halo, &done));
        REQUIRE(array.differences() == "");
        REQUIRE_OK(problem.end());
        problem.fields.expect_exchange();
        std::memset(array.image(), 0, owned_bytes);
        REQUIRE(array.differences() == "");
    }
}

TEST_CASE("no ghost is written, and no receive posted in place, until the whole team has come", "[threads]") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(3000, true));
    REQUIRE(problem.settle() == "");
    const Array &array = problem.fields.array();
    for (int round = 0; round < 4; round++) {
        mpi::Log log;
        problem.fields.fill();
        std::string early;
        const bool whole = round % 2 == 0;
        REQUIRE_OK(on_team(
            3,
            [&](hy_team team) {
                if (team.thread == 2 && rank() == round / 2 % ranks()) {
                    sleep_seconds(0.01);
                    early = array.differences_on_host();
                    for (const mpi::Message &receive : log.take_receives())
                        if (receive.buffer >= array.data() && receive.buffer < array.data() + array.size())
                            early += "a receive was posted in place";
                }
                const hy_status status = whole ? problem.exchange(team) : problem.begin(team);
                return whole || status != HY_OK ? status : problem.end(team);
            },
            round % 2));
        REQUIRE(early == "");
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("one thread may end a round before its teammate has come to open it", "[threads]") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(4));
    for (int round = 0; round < 3; round++) {
        problem.fields.fill();
        REQUIRE_OK(on_team(2, [&](hy_team team) {
            sleep_seconds(team.thread == 1 ? 0.01 : 0);
            must(problem.open(8, team));
            if (team.thread == 1)
                return HY_OK;
            must(hy_halo_contribute(problem.halo, 0, 8, nullptr));
            return problem.end();
        }));
        REQUIRE(problem.check_exchanged() == "");
    }
    REQUIRE(problem.halo.stats().rounds == 3);
}

TEST_CASE("a rank whose begin failed does not hold up its peers while it waits in another halo", "[peers]") {
    Rig rig(way(GENERATE("MPI", "shared memory")));
    const Pattern pattern = ring(20000, true);
    Problem failing(rig, pattern);
    Problem other(rig, pattern, {Kind()}, hy_options(), 1);
    REQUIRE(failing.rounds(GENERATE(0, 4)) == "");
    other.fields.fill();
    if (rank() == 1) {
        hy_field bad = failing.fields[0];
        bad.data = nullptr;
        REQUIRE(hy_halo_begin(failing.halo, hy_solo(), &bad, 1) == HY_ERR_ARGUMENT);
    } else {
        REQUIRE(failing.exchange() == (next_rank() == 1 || previous_rank() == 1 ? HY_ERR_PEER : HY_OK));
    }
    REQUIRE_OK(other.exchange());
    if (rank() == 1)
        REQUIRE(failing.end() == HY_ERR_ARGUMENT);
    REQUIRE(other.check_exchanged() == "");
    REQUIRE(failing.rounds(2) == "");
}
