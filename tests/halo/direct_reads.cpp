// Fields in the shared space, which peers read where they lie. The way "single copy" also runs in the other files.
#include "halo/testing.hpp"

#include <sys/resource.h>

#include <algorithm>

using namespace hytest;

namespace {

// All begin; then the ranks end one after the other, from `first` on. That rank reads all its peers' fields, and has to
// pack for them.
void in_turn(hy_halo *halo, Fields &fields, int first, int threads = 1) {
    fields.fill();
    REQUIRE_OK(on_team(threads, [&](hy_team team) { return hy_halo_begin(halo, team, fields.data(), fields.size()); }));
    int done = 0;
    wait_until([&] { return hy_halo_test(halo, &done) != HY_OK || done != 0; });
    for (int turn = 0; turn < ranks(); turn++) {
        barrier();
        if ((first + turn) % ranks() == rank())
            REQUIRE_OK(on_team(threads, [&](hy_team team) { return hy_halo_end(halo, team); }));
    }
    fields.expect_exchange();
    REQUIRE(fields.differences() == "");
}

// How this rank's data reaches its next rank when that one ends first.
hy_transport transport_to_an_early_peer(const Halo &halo, Fields &fields, int threads = 1) {
    REQUIRE(exchange_rounds(halo, fields, rounds_to_settle) == "");
    hy_transport found = HY_VIA_NONE;
    for (int first = 0; first < ranks(); first++) {
        in_turn(halo, fields, first, threads);
        if (first == next_rank())
            found = halo.route(first).transport;
    }
    return found;
}

// One store at a time, since ThreadSanitizer does not see a test's memcpy or memset.
void overwrite(const hy_field &field) {
    for (int64_t point = 0; point < field.points; point++)
        static_cast<volatile double *>(field.data)[point] = -1;
}

} // namespace

TEST_CASE("a rank that ends first reads its peers' fields, and packs its own for them", "[peers][threads]") {
    Rig rig(way("single copy"));
    hy_options options{};
    options.share_bytes = 256;
    const int threads = GENERATE(1, 3);
    Problem problem(rig, ring(700, true), {{HY_F64}, {HY_I16, 3}}, options);
    REQUIRE(transport_to_an_early_peer(problem.halo, problem.fields, threads) == HY_VIA_SINGLE_COPY);
    in_turn(problem.halo, problem.fields, 0, threads);
    if (rank() == 0) {
        REQUIRE(problem.halo.route(1).transport == HY_VIA_SHARED);
        REQUIRE_MENTIONS(problem.halo.route(1).reason, "too late");
    }
}

TEST_CASE("a grid is read in the sender's layout, by the host or for a device", "[peers][gpu]") {
    Rig rig(way(GENERATE("single copy", "device and shared")));
    const int64_t size[] = {4 * ranks(), 5, 9};
    const int parts[] = {ranks(), 1, 1};
    hy_grid grid = hy_grid_of(3, size, 2);
    grid.periodic[0] = grid.periodic[2] = grid.corners = 1;
    const Decomposition boxes = split(grid, parts);
    const Halo halo(rig.ctx, boxes.grid);
    Random own(first_seed() * 100 + rank());
    for (int variant = 0; variant < 4; variant++) {
        Fields fields(rig.place);
        // Elements of a whole cache line make long rows in any layout.
        add_grid_field(fields, boxes, {HY_BYTES, 3, 64}, variant, random_grid_layout(own));
        add_grid_field(fields, boxes, {HY_I8}, 7 - variant, random_grid_layout(own));
        const hy_transport found = transport_to_an_early_peer(halo, fields);
        REQUIRE((found == HY_VIA_SINGLE_COPY) == (rig.place.device == nullptr));
    }
}

TEST_CASE("lists, short rows, small messages, other memory, buffering and deadlines are packed", "[peers]") {
    Rig rig(way("single copy"));
    const std::string cause = GENERATE("list", "short rows", "small", "other memory", "buffered", "deadline");
    CAPTURE(cause);
    hy_options options{};
    options.in_place_bytes = cause == "small" ? 1 << 20 : 0;
    options.buffered = cause == "buffered" ? HY_ON : HY_OFF;
    options.deadline_seconds = cause == "deadline" ? 100 : 0;
    const Pattern pattern = ring(700, cause != "list");
    const Halo halo(rig.ctx, pattern, options);
    Fields fields(cause == "other memory" ? Place() : rig.place);
    fields.add(pattern, Kind(), {false, cause == "short rows" ? 1 : 0});
    REQUIRE(transport_to_an_early_peer(halo, fields) == HY_VIA_SHARED);
}

TEST_CASE("a field is read in place whether or not it names the shared space", "[peers]") {
    Rig rig(way("single copy"));
    Problem problem(rig, ring(700, true), {Kind(), Kind()});
    problem.fields[0].space = nullptr;
    REQUIRE(transport_to_an_early_peer(problem.halo, problem.fields) == HY_VIA_SINGLE_COPY);
}

TEST_CASE("a new block at an old address is read where it now lies", "[peers]") {
    Rig rig(way("single copy"));
    const Pattern pattern = ring(3000, true);
    const Halo halo(rig.ctx, pattern);
    std::vector<void *> addresses;
    for (int life = 0; life < 6; life++) {
        {
            Fields fields(rig.place, pattern, {Kind()}, life);
            addresses.push_back(fields[0].data);
            REQUIRE(transport_to_an_early_peer(halo, fields) == HY_VIA_SINGLE_COPY);
        }
        REQUIRE_OK(hy_space_trim(rig.place.space));
    }
    std::sort(addresses.begin(), addresses.end());
    if (std::adjacent_find(addresses.begin(), addresses.end()) == addresses.end())
        WARN("the system reused no address");
}

TEST_CASE("fields that take turns are each read in their own place", "[peers]") {
    Rig rig(way("single copy"));
    const Pattern pattern = ring(700, true);
    const Halo halo(rig.ctx, pattern);
    Fields even(rig.place, pattern, {Kind()}, 1);
    Fields odd(rig.place, pattern, {Kind()}, 2);
    REQUIRE(exchange_rounds(halo, odd, rounds_to_settle) == "");
    for (int round = 0; round < 6; round++)
        in_turn(halo, round % 2 == 0 ? even : odd, 0);
    const int64_t calls = os::calls().count();
    for (int round = 0; round < 12; round++)
        in_turn(halo, round % 2 == 0 ? even : odd, round / 2 % ranks());
    REQUIRE(os::calls().count() == calls);
}

TEST_CASE("a rank with a limit on its address space maps no peer's fields", "[peers]") {
    Rig rig(way("single copy"));
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_AS, &usual) == 0);
    const rlimit limited{rank() == 0 ? rlim_t{1} << 60 : usual.rlim_cur, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &limited) == 0);
    Problem problem(rig, ring(700, true));
    REQUIRE(setrlimit(RLIMIT_AS, &usual) == 0);
    REQUIRE(transport_to_an_early_peer(problem.halo, problem.fields) ==
            (next_rank() == 0 ? HY_VIA_SHARED : HY_VIA_SINGLE_COPY));
}

TEST_CASE("tuning tries the single copy, and every round around that is right", "[peers]") {
    Way tuned = way("single copy");
    tuned.options.tune = HY_DEFAULT;
    Rig rig(tuned);
    Problem problem(rig, ring(700, true));
    REQUIRE(problem.settle() == "");
    int single = 0;
    for (int round = rounds_to_settle; round < 58; round++) {
        in_turn(problem.halo, problem.fields, 0);
        single += problem.halo.route(0).transport == HY_VIA_SINGLE_COPY ? 1 : 0;
    }
    REQUIRE(single == (rank() == 1 || rank() == ranks() - 1 ? 10 : 0));
}

TEST_CASE("a rank whose round fails still packs for the peers that it has offered its fields", "[peers]") {
    Rig rig(way("single copy"));
    Problem problem(rig, ring(700, true));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    hy_field field = problem.fields[0];
    field.components = rank() == 0 ? 0 : 1;
    const hy_status status = hy_halo_exchange(problem.halo, hy_solo(), &field, 1);
    const bool neighbour = next_rank() == 0 || previous_rank() == 0;
    REQUIRE(status == (rank() == 0 ? HY_ERR_ARGUMENT : neighbour ? HY_ERR_PEER : HY_OK));
    REQUIRE((status == HY_OK || rig.messages.take(status) != ""));
    REQUIRE((status == HY_OK ? problem.check_exchanged() : problem.fields.differences_from_old_or_new()) == "");
    REQUIRE(transport_to_an_early_peer(problem.halo, problem.fields) == HY_VIA_SINGLE_COPY);
}

TEST_CASE("a team that disagrees on its size in end still packs all that it has offered", "[peers]") {
    Rig rig(way("single copy"));
    hy_options options{};
    options.share_bytes = 256;
    Problem problem(rig, ring(700, true), {Kind()}, options);
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    REQUIRE_OK(problem.begin());
    if (rank() == 0) {
        const auto end = [&](hy_team team) { return problem.end(hy_team_of(team.thread, team.thread == 0 ? 4 : 2)); };
        REQUIRE_REFUSED(rig.messages, on_team(2, end), HY_ERR_MISMATCH, "2", "4");
    }
    barrier();
    if (rank() != 0) {
        REQUIRE_OK(problem.end());
        problem.fields.expect_exchange();
    }
    REQUIRE(problem.fields.differences() == "");
}

TEST_CASE("a halo that breaks recalls its offers before the caller has the fields again", "[peers]") {
    if (ranks() < 3)
        return;
    const int threads = GENERATE(1, 2); // the second hears of the failure while the first may still be packing
    Way mixed = way("single copy");
    mixed.options.ranks_per_node = 2;
    Rig rig(mixed);
    rig.ctx.may_leak = true; // MPI keeps what a broken halo may have left in it
    Problem problem(rig, ring(10, true));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    if (rank() == 1) { // it offers its fields to rank 0, and receives from rank 2 by MPI
        const auto begin_or_watch = [&](hy_team team) {
            hy_status status = team.thread == 0 ? problem.begin() : HY_OK;
            for (int done = 0; status == HY_OK;)
                status = hy_halo_test(problem.halo, &done);
            if (team.thread == team.size - 1)
                overwrite(problem.fields[0]);
            return status;
        };
        mpi::calls().fail_once("Irecv");
        REQUIRE_REFUSED(rig.messages, on_team(threads, begin_or_watch), HY_ERR_MPI, "MPI_Irecv");
        REQUIRE(mpi::calls().restore());
    }
    barrier();
    if (rank() != 1)
        REQUIRE_OK(problem.exchange());
    if (rank() == 0)
        REQUIRE(problem.check_exchanged() == "");
    barrier();
}

TEST_CASE("a halo that breaks while its team gathers in end recalls its offers", "[peers][threads]") {
    Rig rig(way("single copy"));
    rig.ctx.may_leak = true;
    Problem problem(rig, ring(700, true));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    REQUIRE_OK(problem.begin());
    if (rank() == 0) {
        mpi::calls().fail_once("Test");
        REQUIRE_REFUSED(rig.messages, problem.end(hy_team_of(0, 2)), HY_ERR_MPI, "MPI_Test");
        REQUIRE(mpi::calls().restore());
        overwrite(problem.fields[0]);
    }
    barrier();
    if (rank() != 0) {
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    }
    barrier();
}
