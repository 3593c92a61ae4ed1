// Each allocation, segment and driver call fails in turn, on one rank. Context checks that nothing leaks.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

// Runs the attempt with the first call failing, then the second, until it tells that no call failed.
void fail_in_turn(const Way &way, Tally &tally, const char *name,
                  const std::function<bool(Rig &, const std::function<void()> &arm)> &attempt) {
    int64_t skip = 0;
    for (bool failed = true; failed; skip++) {
        Rig rig(way);
        set_variant(std::string(way.name) + ", failing call " + std::to_string(skip) + " " + name);
        failed = on_any_rank(attempt(rig, [&] {
            if (rank() == ranks() - 1)
                tally.fail_once(name, skip);
        }));
    }
    REQUIRE(skip > 1);
}

// A round either delivers, or fails with a message and leaves each ghost old or new.
bool round_delivers(Rig &rig, hy_halo *halo, Fields &fields) {
    fields.fill();
    const hy_status status = hy_halo_exchange(halo, hy_solo(), fields.data(), fields.size());
    if (status == HY_OK) {
        fields.expect_exchange();
    } else {
        REQUIRE((status == HY_ERR_MEMORY || status == HY_ERR_DEVICE || status == HY_ERR_PEER));
        REQUIRE(rig.messages.take(status) != "");
    }
    REQUIRE((status == HY_OK ? fields.differences() : fields.differences_from_old_or_new()) == "");
    return status == HY_OK;
}

// The first rounds, a growth, and what follows: one failure costs at most one round.
void rounds_with_a_failure(Rig &rig, const std::function<void()> &arm) {
    const Pattern pattern = ring(40, rig.way.shared);
    const Halo halo(rig.ctx, pattern);
    Fields small(rig.place, pattern);
    Fields large(rig.place, pattern, {{HY_F64, 30}, {HY_I8}});
    arm();
    int lost = 0;
    for (int round = 0; round < 10; round++)
        lost += round_delivers(rig, halo, round < 5 ? small : large) ? 0 : 1;
    REQUIRE(lost <= 1);
}

hy_status create(const std::string &source, Rig &rig, Halo &halo, Fields &fields, const std::function<void()> &arm) {
    const int64_t size[] = {8, 8};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = grid.corners = 1;
    grid.low[1] = grid.high[1] = source == "patches" ? 0 : 1;
    const Decomposition parts = split(grid);
    // As ids, point 1 is a ghost of the next rank's point 0; as shared ids, of rank 0's point 1.
    const int64_t ids[] = {10 * rank(), source == "ids" ? 10 * next_rank() : 5};
    Pattern pattern{Indices(ranks(), 2), {}};
    for (int r = 0; r < ranks(); r++)
        pattern.edges.push_back(source == "shared ids" ? Edge{0, r, {1}, {1}} : Edge{(r + 1) % ranks(), r, {0}, {1}});
    if (source == "grid" || source == "patches")
        add_grid_field(fields, parts);
    else
        fields.add(pattern, Kind());
    Halo original;
    if (source == "clone")
        REQUIRE_OK(Links(pattern).create(rig.ctx, nullptr, original.out()));

    arm();
    if (source == "grid")
        return hy_halo_from_grid(rig.ctx, MPI_COMM_WORLD, &parts.grid, nullptr, halo.out());
    if (source == "patches") {
        const hy_patch owned{parts.grid.box, 0, {}, {}};
        hy_patch frame = owned;
        frame.box.first[0]--;
        frame.box.count[0] += 2;
        frame.at[0]--;
        return hy_halo_from_patches(rig.ctx, MPI_COMM_WORLD, &grid, &owned, 1, &frame, 1, nullptr, halo.out());
    }
    const hy_link wanted = hy_link_range(next_rank(), 0, 1);
    if (source == "receives")
        return hy_halo_from_receives(rig.ctx, MPI_COMM_WORLD, &wanted, 1, 1, nullptr, halo.out());
    if (source == "ids")
        return hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, hy_ids_list(ids, 1), hy_ids_list(ids + 1, 1), 1, nullptr,
                                halo.out());
    if (source == "shared ids")
        return hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, hy_ids_list(ids, 2), nullptr, halo.out());
    return source == "clone" ? hy_halo_clone(original, nullptr, halo.out())
                             : Links(pattern).create(rig.ctx, nullptr, halo.out());
}

void fail_creation_in_turn(const std::string &source, const Way &way, Tally &tally) {
    CAPTURE(source);
    fail_in_turn(way, tally, "", [&](Rig &rig, const std::function<void()> &arm) {
        Halo halo;
        Fields fields(rig.place);
        const hy_status status = create(source, rig, halo, fields, arm);
        const bool failed = tally.restore();
        REQUIRE(same_on_all_ranks(status));
        if (status != HY_OK) {
            REQUIRE((status == HY_ERR_MEMORY || status == HY_ERR_DEVICE));
            REQUIRE(rig.messages.take(status) != "");
            Fields unused(rig.place);
            REQUIRE_OK(create(source, rig, halo, unused, [] {}));
        }
        REQUIRE(exchange_rounds(halo, fields, 4) == "");
        return failed;
    });
}

void fail_rounds_in_turn(const Way &way, Tally &tally, const char *name) {
    fail_in_turn(way, tally, name, [&](Rig &rig, const std::function<void()> &arm) {
        rounds_with_a_failure(rig, arm);
        return tally.restore();
    });
}

} // namespace

TEST_CASE("when memory or a segment fails during creation, all ranks fail or fall back together", "[faults]") {
    fail_creation_in_turn(GENERATE("links", "ids", "shared ids", "receives", "grid", "patches", "clone"),
                          way("shared memory"), os::calls());
}

TEST_CASE("when memory or a segment fails later, a round is lost at most, and never wrong", "[faults]") {
    fail_rounds_in_turn(way(GENERATE("shared memory", "single copy", "MPI", "IPC", "staged")), os::calls(), "");
}

TEST_CASE("when the driver refuses a block, pinning or IPC, a round is lost at most", "[peers][faults]") {
    const char *name = GENERATE("allocate", "pin", "ipc_export", "ipc_open", "event_create");
    fail_rounds_in_turn(way("IPC"), fake::device().calls, name);
}

TEST_CASE("when the driver refuses a block for staging or for MPI, a round is lost at most", "[peers][faults]") {
    fail_rounds_in_turn(way(GENERATE("staged", "GPU-aware MPI")), fake::device().calls, "allocate");
}

TEST_CASE("without segments on one rank, both ends of its links use MPI", "[peers]") {
    Rig rig;
    const auto refusal = GENERATE(values<std::pair<const char *, bool>>({{"memfd_create", true},
                                                                         {"posix_fallocate", true},
                                                                         {"open", true},
                                                                         {"mmap", true},
                                                                         {"posix_fallocate", false}}));
    const char *name = refusal.first;
    const bool from_the_start = refusal.second;
    CAPTURE(name, from_the_start);
    const auto refuse = [&] {
        if (rank() == 1)
            os::calls().fail_always(name);
    };
    if (from_the_start)
        refuse();
    Problem problem(rig, ring(30000), {{HY_I32}});
    if (!from_the_start)
        refuse();
    REQUIRE(problem.settle() == "");
    REQUIRE(os::calls().restore() == (rank() == 1));
    const bool cannot_make = std::string(name) != "open";
    if (rank() == (cannot_make ? 1 : 0)) {
        const hy_route route = problem.halo.route(1 - rank());
        REQUIRE(route.transport == HY_VIA_MPI);
        REQUIRE_MENTIONS(route.reason, "shared");
    }
    REQUIRE(rig.messages.take_errors() == "");
}

TEST_CASE("a rank that is short of memory for a whole round loses that round only", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    Problem problem(rig, ring(600, true), {{HY_I32, 128}});
    problem.fields.fill();
    if (rank() == 1)
        os::refuse_above(1 << 18);
    const hy_status status = problem.exchange();
    os::refuse_above(0);
    REQUIRE(status == (rank() == 1 ? HY_ERR_MEMORY : next_rank() == 1 || previous_rank() == 1 ? HY_ERR_PEER : HY_OK));
    REQUIRE((status == HY_OK || rig.messages.take(status) != ""));
    REQUIRE(problem.fields.differences_from_old_or_new() == "");
    if (GENERATE(true, false)) // or else all give up
    {
        REQUIRE(problem.rounds(2) == "");
        REQUIRE(problem.halo.route(next_rank()).transport == rig.way.transport);
    }
}

TEST_CASE("when a rank cannot open its peers' device memory, they fall back", "[peers]") {
    Way isolated = way("IPC");
    isolated.aware = GENERATE(mpi::aware_none, mpi::aware_all);
    isolated.options.gpu_aware = HY_DEFAULT;
    Rig rig(isolated);
    if (rank() == 1)
        fake::device().calls.fail_always("ipc_open");
    Problem problem(rig, ring(500));
    REQUIRE(problem.rounds(2 * rounds_to_settle) == "");
    REQUIRE(fake::device().calls.restore() == (rank() == 1));
    if (rank() == 0) {
        REQUIRE(problem.halo.route(1).transport != HY_VIA_IPC);
        REQUIRE_MENTIONS(problem.halo.route(1).reason, "IPC");
    }
    REQUIRE(rig.messages.take_errors() == "");
}

TEST_CASE("a kernel that cannot be launched is an error with the driver's words, and peers get no stale ghost") {
    Rig rig(EACH(device_ways()));
    rig.ctx.may_leak = true; // MPI keeps what a broken halo may have left in it
    Problem problem(rig, ring(40));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    if (rank() == 0)
        fake::device().calls.fail_once("launch");
    const hy_status status = problem.exchange();
    REQUIRE(fake::device().calls.restore() == (rank() == 0));
    if (rank() == 0)
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_DEVICE, "injected failure");
    else
        REQUIRE(status == (next_rank() == 0 || previous_rank() == 0 ? HY_ERR_PEER : HY_OK));
    REQUIRE((status == HY_OK ? problem.check_exchanged() : problem.fields.differences()) == "");
}

TEST_CASE("an MPI call that fails is an error that names it, and the halo can be destroyed", "[peers]") {
    Rig rig(way("MPI"));
    rig.ctx.may_leak = true; // MPI keeps what a broken halo may have left in it
    Problem problem(rig, ring(4));
    REQUIRE(problem.settle() == "");
    const std::string name = GENERATE("Isend", "Irecv");
    mpi::calls().fail_always(name);
    const hy_status status = problem.exchange();
    REQUIRE(mpi::calls().restore());
    REQUIRE_REFUSED(rig.messages, status, HY_ERR_MPI, "MPI_" + name, "the second line");
}
