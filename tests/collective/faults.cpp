// Every call to the system, the device or NCCL fails in turn, on one rank only. Contexts check that nothing leaks.
#include "catch.hpp"
#include "fake/ccl.hpp"
#include "fake/device.hpp"
#include "rig.hpp"
#include "system.hpp"

#include <algorithm>
#include <utility>

using namespace hytest;

namespace {

// Runs `attempt` with the first, the second, ... call failing on one rank, until there is no such call. Returns how
// many failed. The attempt arms the failure itself, just before the step that is under test.
template <typename Attempt>
int64_t fail_in_turn(Tally &calls, const char *name, int culprit, Attempt attempt) {
    for (int64_t skip = 0;; skip++) {
        CAPTURE(name, culprit, skip);
        const auto faulty = [&](auto step) {
            if (rank() == culprit)
                calls.fail_once(name, skip);
            const hy_status status = step();
            return std::pair(status, on_any_rank(calls.restore()));
        };
        if (!attempt(faulty))
            return skip;
    }
}

int64_t fail_creation(const Way &way, Tally &calls, const char *name, int culprit) {
    return fail_in_turn(calls, name, culprit, [&](auto faulty) {
        const mpi::Split fresh(0, rank());
        Way bare = way;
        bare.nccl = false;
        Rig rig(bare);
        if (way.nccl)
            attach_nccl(rig.ctx);
        hy_collective *coll = nullptr;
        const auto [status, failed] = faulty([&] { return hy_collective_create(rig.ctx, fresh, nullptr, &coll); });
        REQUIRE(same_on_all_ranks(status));
        REQUIRE((status == HY_OK) == (coll != nullptr));
        if (status != HY_OK) {
            REQUIRE(failed);
            REQUIRE_MENTIONS(rig.ctx.messages.take(status), "rank " + std::to_string(culprit));
            REQUIRE_OK(hy_collective_create(rig.ctx, fresh, nullptr, &coll));
        }
        Round round = rig.round(Case());
        REQUIRE_OK(round.exchange(coll));
        REQUIRE(round.differences() == "");
        REQUIRE(same_on_all_ranks(rig.route(coll)));
        REQUIRE_OK(hy_collective_destroy(coll));
        return failed;
    });
}

// A first round, which is the one that allocates. Each rank gets the right result or none, and all can try again.
int64_t fail_round(const Way &way, const Case &shape, Tally &calls, const char *name) {
    Rig rig(way);
    const int culprit = ranks() - 1;
    CAPTURE(shape.text());
    return fail_in_turn(calls, name, culprit, [&](auto faulty) {
        rig.drop(std::exchange(rig.coll, rig.add()));
        Round round = rig.round(shape);
        const auto [status, failed] = faulty([&] { return round.exchange(rig.coll); });
        CAPTURE(status);
        if (status != HY_OK) {
            REQUIRE((rank() == culprit ? status == HY_ERR_MEMORY || status == HY_ERR_DEVICE : status == HY_ERR_PEER));
            REQUIRE_MENTIONS(rig.ctx.messages.take(status), "rank " + std::to_string(culprit));
        }
        REQUIRE((status == HY_OK ? round.differences() : round.changes()) == "");
        round.refill();
        REQUIRE_OK(round.exchange(rig.coll));
        REQUIRE(round.differences() == "");
        return failed;
    });
}

} // namespace

TEST_CASE("whatever the system refuses one rank, a creation falls back or fails on all", "[faults]") {
    for (const Way &way : ways({way::shared, way::nodes, way::mpi, way::nccl}))
        for (int culprit = 0; culprit < std::min(ranks(), 2); culprit++)
            REQUIRE(fail_creation(way, os::calls(), "", culprit) > 2);
}

TEST_CASE("without room for shared memory on one rank, all use MPI and the route says why", "[faults][peers]") {
    Rig rig(way::shared);
    if (rank() == 0)
        os::calls().fail_always("posix_fallocate");
    hy_collective *coll = rig.add();
    REQUIRE(os::calls().restore() == (rank() == 0));
    Round round = rig.round(Case());
    hy_route route{};
    REQUIRE_OK(round.exchange(coll));
    REQUIRE(round.differences() == "");
    REQUIRE_OK(hy_collective_route(coll, &route));
    REQUIRE(route.transport == HY_VIA_MPI);
    REQUIRE_MENTIONS(route.reason, "shared memory");
}

TEST_CASE("when one rank runs out of memory in a round, all are told and can try again", "[faults]") {
    Case base;
    base.fields = 2;
    int turn = 0;
    for (const Way &way : ways({way::shared, way::mpi, way::staged_shared, way::nccl}))
        for (const Case &shape : every_operation(base))
            if (shape.kind == HY_ALLREDUCE || (shape.counts != Counts::even && (thorough() || ++turn % 3 == 0)))
                REQUIRE(fail_round(way, shape, os::calls(), "") > 0);
}

TEST_CASE("when one rank's device runs out of memory or events in a round, all are told", "[faults]") {
    Case shape;
    shape.fields = 14;
    for (const Way &way : ways({way::staged_shared, way::nccl}))
        for (const char *name : {"allocate", "event_create"})
            REQUIRE(fail_round(way, shape, fake::device().calls, name) > 0);
}

TEST_CASE("a rank that runs out of memory for partials or an exact sum tells the others", "[faults][threads]") {
    for (const bool exact : {false, true}) {
        Rig rig(way::shared);
        const std::vector<double> ones(3000, 1);
        const hy_field field = hy_field_of(const_cast<double *>(ones.data()), HY_F64, 3000);
        const auto sum = [&](hy_team team) {
            double result = 0;
            const hy_status status =
                exact ? hy_exact_sum(rig.coll, team, &field, &result)
                      : hy_allreduce_partials(rig.coll, team, ones.data(), &result, 1, HY_F64, HY_SUM);
            return status != HY_OK || result == ranks() * (exact ? 3000 : 2) ? status : HY_ERR_MISMATCH;
        };
        const int64_t failures = fail_in_turn(os::calls(), "", 0, [&](auto faulty) {
            rig.drop(std::exchange(rig.coll, rig.add()));
            const auto [status, failed] = faulty([&] { return on_team(2, sum); });
            REQUIRE((status == HY_OK || (failed && status == (rank() == 0 ? HY_ERR_MEMORY : HY_ERR_PEER))));
            REQUIRE_OK(on_team(2, sum));
            return failed;
        });
        REQUIRE(failures > 0);
    }
}

namespace {

// Makes the call of MPI or NCCL fail on rank 1, after `skip` good ones. The others may finish the round that it failed
// in, if they have its data, but not the next.
template <typename Run>
void require_all_told(Rig &rig, Tally &calls, const char *name, int64_t skip, const std::string &words, Run run) {
    CAPTURE(name, skip);
    const hy_status own = &calls == &mpi::calls() ? HY_ERR_MPI : HY_ERR_DEVICE;
    rig.ctx.may_leak = true; // a collective that failed keeps its communicators
    if (rank() == 1)
        calls.fail_once(name, skip);
    hy_status status = run();
    REQUIRE(calls.restore() == (rank() == 1));
    if (status == HY_OK && rank() != 1)
        status = run();
    REQUIRE_REFUSED(rig.ctx.messages, status, rank() == 1 ? own : HY_ERR_PEER, rank() == 1 ? words : "rank 1 gave up");
    REQUIRE_REFUSED(rig.ctx.messages, run(), status, "destroy");
    barrier();
}

hy_status in_phases(Rig &rig, const Round &round) {
    const hy_status begun = round.begin(rig.coll);
    return begun == HY_OK ? hy_collective_end(rig.coll, hy_solo()) : begun;
}

} // namespace

TEST_CASE("a failure of MPI is reported with its cause, and is an error on every other rank", "[peers][notice]") {
    struct Fault {
        const char *call;
        int64_t skip, points;
        bool phased;
    };
    for (const Fault &fault :
         {Fault{"Isend", 0, 5, false}, Fault{"Irecv", 0, 5, false}, Fault{"Iallreduce", 0, 5, true},
          Fault{"Iallreduce", 2, 3000, true}, Fault{"Iallreduce", 0, 9000, false}}) {
        Rig rig(fault.points > 5 && !fault.phased ? way::mpi_deadline : way::mpi);
        Case shape;
        shape.points = fault.points;
        Round round = rig.round(shape);
        require_all_told(rig, mpi::calls(), fault.call, fault.skip, std::string("MPI_") + fault.call,
                         [&] { return fault.phased ? in_phases(rig, round) : round.exchange(rig.coll); });
        if (rank() == 1)
            REQUIRE(round.changes() == "");
    }
}

TEST_CASE("so it is in repeated partials, and in a round that went from one node to MPI", "[peers][notice]") {
    Rig partials(way::mpi);
    double value = 1;
    const auto sum = [&] { return hy_allreduce_partials(partials.coll, hy_solo(), &value, &value, 1, HY_F64, HY_SUM); };
    REQUIRE_OK(sum());
    require_all_told(partials, mpi::calls(), "Isend", 0, "MPI_Isend", sum);

    Rig rig(way::shared);
    Case shape;
    shape.points = 33000;
    const Round round = rig.round(shape);
    require_all_told(rig, mpi::calls(), "Iallreduce", 1, "MPI_Iallreduce", [&] { return in_phases(rig, round); });
}

TEST_CASE("a failure of NCCL is an error on every other rank, and frees their streams", "[peers][notice]") {
    const bool connected = GENERATE(true, false);
    for (const char *call : {"run", "health"}) {
        for (const hy_memory memory : {HY_MEMORY_DEVICE, HY_MEMORY_HOST, HY_MEMORY_PINNED}) {
            Rig rig(way::nccl);
            if (connected)
                REQUIRE(rig.run(Case()) == "");
            Round round(Case(), rig.place, rig.ctx.place(memory), 0);
            require_all_told(rig, fake::ccl().calls, call, 0, "injected failure",
                             [&] { return round.exchange(rig.coll); });
            rig.place.device->synchronise(rig.place.stream);
            if (rank() == 1)
                REQUIRE(round.changes() == "");
        }
    }
}
