// Exchanges on halos made from links.
#include "halo/testing.hpp"

using namespace hytest;

TEST_CASE("a ring's ghosts are right on every way, round after round", "[gpu]") {
    Rig rig(EACH(all_ways()));
    for (const bool contiguous : {false, true}) {
        Problem problem(rig, ring(contiguous ? 700 : 3, contiguous));
        REQUIRE(problem.settle() == "");
        REQUIRE(problem.rounds(2, 3) == "");
    }
    REQUIRE(rig.messages.take_errors() == "");
}

TEST_CASE("the k-th send to a peer meets its k-th receive, around links that are skipped") {
    Rig rig(EACH(host_ways()));
    const int32_t second[] = {1};
    const int64_t third[] = {2};
    const hy_link sends[] = {hy_link_range(next_rank(), 0, 1), hy_link_range(MPI_PROC_NULL, 0, 2),
                             hy_link_32(next_rank(), second, 1), hy_link_range(next_rank(), 0, 0),
                             hy_link_64(next_rank(), third, 1)};
    const hy_link recvs[] = {hy_link_range(previous_rank(), 5, 1), hy_link_range(previous_rank(), 3, 1),
                             hy_link_range(previous_rank(), 0, 0), hy_link_range(previous_rank(), 4, 1),
                             hy_link_range(MPI_PROC_NULL, 6, 1)};
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, sends, 5, recvs, 5, nullptr, halo.out()));
    for (int round = 0; round < rounds_to_settle; round++) {
        const int mine = 100 * round + 10 * rank();
        const int theirs = 100 * round + 10 * previous_rank();
        std::vector<int32_t> values{mine, mine + 1, mine + 2, -1, -1, -1, -1};
        const hy_field field = hy_field_of(values.data(), HY_I32, 7);
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        REQUIRE(values == std::vector<int32_t>{mine, mine + 1, mine + 2, theirs + 1, theirs + 2, theirs, -1});
    }
}

TEST_CASE("a point that is both sent and received sends what it held at begin", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Pattern pattern{Indices(ranks(), 3000), {}};
    for (int r = 0; r < ranks(); r++) {
        pattern.edges.push_back({r, (r + 1) % ranks(), sequence(0, 2000), sequence(7, 2000)});
        pattern.edges.push_back({r, r, sequence(1500, 900), sequence(2100, 900)});
    }
    Problem problem(rig, pattern);
    REQUIRE(problem.settle() == "");
}

TEST_CASE("of repeated targets the last one listed wins, whichever arrives last", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Pattern pattern{Indices(ranks(), 600), {}};
    for (int to = 0; to < ranks(); to++) {
        for (int from = ranks() - 1; from >= 0; from--)
            pattern.edges.push_back({from, to, sequence(from, 200), sequence(300 + 10 * from, 200)});
        pattern.edges.push_back({(to + 1) % ranks(), to, sequence(0, 300), Indices(300, 305)});
    }
    Problem problem(rig, pattern);
    REQUIRE(problem.settle() == "");
    for (int late = 0; late < ranks(); late++) {
        sleep_seconds(rank() == late ? 0.003 : 0);
        REQUIRE(problem.rounds(1, 2) == "");
    }
}

TEST_CASE("one halo serves fields whose type, size and number change from round to round", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = ring(150);
    const Halo halo(rig.ctx, pattern);
    Fields small(rig.place, pattern, {{HY_I32}});
    Fields plain(rig.place, pattern, {{HY_F64}});
    Fields wide(rig.place, pattern, {{HY_F64, 5}});
    Fields mixed(rig.place, pattern, {{HY_I8, 3}, {HY_C64}, {HY_BYTES, 2, 13}, {HY_U16}, {HY_F64, 40}});
    for (const int rounds : {1, 4, 1})
        for (Fields *fields : {&small, &plain, &wide, &small, &mixed})
            REQUIRE(exchange_rounds(halo, *fields, rounds) == "");
}

TEST_CASE("components may be interleaved, in planes or strided, and ghosts apart, as each rank likes", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = ring(90, true);
    const Halo halo(rig.ctx, pattern);
    const std::vector<Layout> layouts{{}, {true}, {false, 2, 3}, {true, 1, 2}};
    Fields fields(rig.place);
    for (const unsigned apart : {0U, 0x55U, 0xffU})
        for (size_t k = 0; k < layouts.size(); k++)
            fields.add(pattern, {HY_F32, 3, 0, apart}, layouts[(k + rank()) % layouts.size()]);
    REQUIRE(exchange_rounds(halo, fields, rounds_to_settle) == "");
}

TEST_CASE("a rank without points passes NULL, and threads without work do no harm", "[peers][threads]") {
    Rig rig(EACH(host_ways()));
    Pattern pattern = ring(2);
    pattern.points[1] = 0;
    for (Edge &edge : pattern.edges)
        if (edge.from == 1 || edge.to == 1)
            edge.sent = edge.received = {};
    pattern.edges.push_back({0, ranks() > 2 ? 2 : 0, {3}, {5}});
    Problem problem(rig, pattern);
    REQUIRE((problem.fields[0].data == nullptr) == (rank() == 1));
    REQUIRE(problem.rounds(3, 8) == "");

    hy_collective *sum = nullptr;
    REQUIRE_OK(hy_collective_create(rig.ctx, MPI_COMM_WORLD, nullptr, &sum));
    std::vector<int64_t> totals(8);
    REQUIRE_OK(on_team(8, [&](hy_team team) {
        const int64_t mine = rank() != 1 && team.thread < 4 ? 1 : 0;
        return hy_allreduce_partials(sum, team, &mine, &totals[team.thread], 1, HY_I64, HY_SUM);
    }));
    REQUIRE(totals == std::vector<int64_t>(8, 4 * (ranks() - 1)));
    REQUIRE_OK(hy_collective_destroy(sum));
}

TEST_CASE("a halo without links needs nobody else") {
    Rig rig;
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, nullptr, 0, nullptr, 0, nullptr, halo.out()));
    Fields fields(rig.place, Pattern{Indices(ranks(), 5), {}});
    REQUIRE(exchange_rounds(halo, fields, 1 + 3 * rank()) == "");
}

TEST_CASE("a sender that receives nothing cannot overwrite what a slow peer has yet to read", "[peers][gpu]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, one_way(500));
    for (int round = 0; round < 14; round++) {
        problem.fields.fill();
        REQUIRE_OK(problem.begin());
        if (rank() == ranks() - 1 && rig.place.device != nullptr)
            rig.place.device->delay(rig.place.stream, 0.002);
        else if (rank() == ranks() - 1)
            sleep_seconds(0.002);
        REQUIRE_OK(problem.end());
        problem.fields.expect_exchange();
        problem.fields.snapshot();
    }
    REQUIRE(problem.fields.differences() == "");
}

TEST_CASE("creation involves only its communicator, which may be freed at once") {
    Rig rig(EACH(host_ways()));
    Halo halo;
    const int size = (ranks() + 1) / 2;
    {
        // The even ranks, in reverse order.
        const mpi::Split even(rank() % 2 == 0 ? 0 : MPI_UNDEFINED, -rank());
        const int me = size - 1 - rank() / 2;
        const hy_link send = hy_link_range((me + 1) % size, 0, 1);
        const hy_link recv = hy_link_range((me + size - 1) % size, 1, 1);
        if (rank() % 2 == 0)
            REQUIRE_OK(hy_halo_from_links(rig.ctx, even, &send, 1, &recv, 1, nullptr, halo.out()));
    }
    Halo clone;
    for (int round = 0; round < rounds_to_settle && rank() % 2 == 0; round++) {
        if (round == 3)
            REQUIRE_OK(hy_halo_clone(halo, nullptr, clone.out()));
        int32_t values[] = {10 * round + rank(), -1};
        const hy_field field = hy_field_of(values, HY_I32, 2);
        REQUIRE_OK(hy_halo_exchange(round < 4 ? halo : clone, hy_solo(), &field, 1));
        REQUIRE(values[1] == 10 * round + (rank() + 2) % (2 * size));
    }
}

TEST_CASE("the application's messages and Halyard's never meet", "[peers]") {
    Rig rig(way("MPI"));
    const mpi::Split incoming(0);
    const mpi::Split outgoing(0);
    const Pattern pattern = ring(4);
    const int mine = 1000 + rank();
    int got = 0;
    std::vector<MPI_Request> requests(9);
    REQUIRE(PMPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, incoming, &requests[8]) == MPI_SUCCESS);
    for (int tag = 0; tag < 8; tag++)
        REQUIRE(PMPI_Isend(&mine, 1, MPI_INT, next_rank(), tag, outgoing, &requests[tag]) == MPI_SUCCESS);

    for (const mpi::Split *comm : {&incoming, &outgoing}) {
        Halo halo;
        REQUIRE_OK(Links(pattern).create(rig.ctx, nullptr, halo.out(), *comm));
        Fields fields(rig.place, pattern);
        REQUIRE(exchange_rounds(halo, fields, 4) == "");
    }

    for (int tag = 0; tag < 8; tag++) {
        int kept = 0;
        REQUIRE(PMPI_Recv(&kept, 1, MPI_INT, previous_rank(), tag, outgoing, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        REQUIRE(kept == 1000 + previous_rank());
    }
    REQUIRE(PMPI_Send(&mine, 1, MPI_INT, next_rank(), 0, incoming) == MPI_SUCCESS);
    REQUIRE(PMPI_Waitall(9, requests.data(), MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    REQUIRE(got == 1000 + previous_rank());
}

TEST_CASE("a link of more than 2^31 bytes arrives whole, and so does the link after it", "[.][long][huge]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const int64_t count = (int64_t{1} << 29) + 3;
    const int last = ranks() - 1;
    const int64_t first_ghost = last == 0 ? count + 5 : 0;
    const hy_link sends[] = {hy_link_range(last, 5, count), hy_link_range(last, 0, 5)};
    const hy_link recvs[] = {hy_link_range(0, first_ghost, count), hy_link_range(0, first_ghost + count, 5)};
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, sends, rank() == 0 ? 2 : 0, recvs, rank() == last ? 2 : 0,
                                  nullptr, halo.out()));
    std::vector<uint32_t> values(rank() == 0 || rank() == last ? first_ghost + count + 5 : 0);
    const hy_field field = hy_field_of(values.data(), HY_U32, static_cast<int64_t>(values.size()));
    uint32_t *const data = values.data();
    for (uint32_t round = 1; round <= 4; round++) {
        for (int64_t k = 0; rank() == 0 && k < count + 5; k++)
            data[k] = static_cast<uint32_t>(k) + round;
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        int64_t wrong = 0;
        for (int64_t k = 0; rank() == last && k < count + 5; k++)
            wrong += data[first_ghost + k] != (k < count ? k + 5 : k - count) + round ? 1 : 0;
        REQUIRE(wrong == 0);
    }
}

TEST_CASE("like fields may take turns, though only some need a buffer for what a rank sends itself") {
    Rig rig(EACH(main_ways()));
    Pattern pattern = ring(300, true);
    for (int r = 0; r < ranks(); r++)
        pattern.edges.push_back({r, r, sequence(0, 50), sequence(1, 50)});
    const Halo halo(rig.ctx, pattern);
    Fields apart(rig.place, pattern, {{HY_F64, 1, 0, ~0U}}, 1);
    Fields overlapping(rig.place, pattern, {Kind()}, 2);
    Fields twin(rig.place, pattern, {Kind()}, 3);
    for (int round = 0; round < 4; round++)
        for (Fields *fields : {&apart, &overlapping, &twin, &overlapping})
            REQUIRE(exchange_rounds(halo, *fields, 1) == "");
}

// With work that grows as the square of the links, this takes many minutes.
TEST_CASE("a halo of very many short links is created, accumulated and contributed to link by link") {
    Rig rig;
    const auto links = static_cast<int>(repeats(10000, 120000));
    const bool one_target = GENERATE(false, true);
    const int64_t owned = 4 * int64_t{links};
    std::vector<hy_link> sends, recvs;
    for (int64_t k = 0; k < links; k++) {
        sends.push_back(hy_link_range(next_rank(), one_target ? 0 : 4 * k, 3));
        recvs.push_back(hy_link_range(previous_rank(), owned + 4 * k, 3));
    }
    Halo halo;
    REQUIRE_OK(
        hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, sends.data(), links, recvs.data(), links, nullptr, halo.out()));
    std::vector<int32_t> values(2 * owned, 1);
    const hy_field field = hy_field_of(values.data(), HY_I32, 2 * owned);
    REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), &field, 1, HY_SUM));
    REQUIRE_OK(hy_halo_open(halo, hy_solo(), &field, 1, owned));
    for (int64_t first = 0; first < owned; first += 4)
        must(hy_halo_contribute(halo, first, 4, nullptr));
    REQUIRE_OK(hy_halo_end(halo, hy_solo()));
    int64_t wrong = 0;
    for (int64_t point = 0; point < 2 * owned; point++) {
        const bool linked = point % 4 < 3 && (!one_target || point < 4 || point >= owned);
        wrong += values[point] != (!linked ? 1 : one_target ? 1 + links : 2) ? 1 : 0;
    }
    REQUIRE(wrong == 0);
}
