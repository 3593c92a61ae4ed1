// Under lockstep, device links between nodes go by NCCL.
#include "fake/ccl.hpp"
#include "fake/device.hpp"
#include "halo/testing.hpp"

#include <thread>

using namespace hytest;

namespace {

hy_options short_deadline() {
    hy_options options{};
    options.deadline_seconds = 0.3;
    return options;
}

// The first round goes by MPI. The barrier keeps a slow rank from running it into the deadline.
void run_first_round(Problem &problem) {
    problem.fields.fill();
    must(problem.begin());
    barrier();
    must(problem.end());
    REQUIRE(problem.check_exchanged() == "");
}

} // namespace

TEST_CASE("over NCCL, neither begin nor end waits for the device", "[gpu][nccl][peers]") {
    if (!have_nccl())
        return;
    Rig rig(way(ranks() == 2 ? "NCCL" : "IPC and NCCL"));
    Problem problem(rig, ring(400), std::vector<Kind>(2));
    REQUIRE(problem.settle() == "");
    if (rank() == 0)
        REQUIRE(problem.halo.route(previous_rank()).transport == HY_VIA_NCCL);
    require_round_on_held_stream(rig, problem);
}

TEST_CASE("a link leaves NCCL for a round in which an end fails, differs or is on the host", "[gpu][nccl][peers]") {
    if (!have_nccl())
        return;
    Rig rig(way("NCCL"));
    const Pattern pattern = ring(400);
    const bool beside_first = next_rank() == 0 || previous_rank() == 0;
    Problem problem(rig, pattern, std::vector<Kind>(2));
    Fields mixed(rank() == 0 ? Place() : rig.place, pattern, std::vector<Kind>(2), 1);
    REQUIRE(problem.rounds(3) == "");
    REQUIRE(exchange_rounds(problem.halo, mixed, 2) == "");
    REQUIRE((problem.halo.route(next_rank()).transport == HY_VIA_NCCL) == (rank() != 0 && next_rank() != 0));
    REQUIRE(problem.rounds(2) == "");
    REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_NCCL);

    for (const int count : {-1, 1}) {
        const hy_status own = count < 0 ? HY_ERR_ARGUMENT : HY_ERR_MISMATCH, told = count < 0 ? HY_ERR_PEER : own;
        problem.fields.fill();
        const hy_status status =
            hy_halo_exchange(problem.halo, hy_solo(), problem.fields.data(), rank() == 0 ? count : 2);
        REQUIRE(status == (rank() == 0 ? own : beside_first ? told : HY_OK));
        if (status != HY_OK)
            REQUIRE(rig.messages.take(status) != "");
        REQUIRE(problem.fields.differences_from_old_or_new() == "");
        REQUIRE(problem.rounds(2) == "");
    }
}

TEST_CASE("both ends of a link choose alike between NCCL and MPI", "[gpu][nccl][peers]") {
    if (!have_nccl())
        return;
    Way chosen = way("NCCL");
    chosen.options.tune = GENERATE(HY_ON, HY_OFF);
    Rig rig(chosen);
    Problem problem(rig, ring(8));
    std::string routes; // as they change
    for (int round = 1; round <= 76; round++) {
        problem.fields.fill();
        device().delay(rig.place.stream, 0);
        REQUIRE_OK(problem.exchange());
        problem.fields.expect_exchange();
        problem.fields.snapshot();
        const char route = problem.halo.route(next_rank()).transport == HY_VIA_NCCL ? 'N' : 'M';
        if (round <= 72 && (routes.empty() || routes.back() != route))
            routes += route;
    }
    REQUIRE(problem.fields.differences() == "");
    REQUIRE(routes == (chosen.options.tune == HY_ON ? "MNMN" : "MN"));
    const int ours = problem.halo.route(next_rank()).transport;
    int theirs = 0;
    REQUIRE(PMPI_Sendrecv(&ours, 1, MPI_INT, next_rank(), 0, &theirs, 1, MPI_INT, previous_rank(), 0, MPI_COMM_WORLD,
                          MPI_STATUS_IGNORE) == MPI_SUCCESS);
    REQUIRE(problem.halo.route(previous_rank()).transport == theirs);
}

TEST_CASE("a halo's first round over NCCL advances MPI for a late rank, though that is no neighbour",
          "[gpu][nccl][peers]") {
    if (!have_nccl())
        return;
    Rig rig(way("NCCL"));
    Problem problem(rig, ring(40));
    REQUIRE(problem.rounds(1) == "");
    problem.fields.fill();
    with_late_rank(ranks() / 2, [&] { REQUIRE_OK(problem.exchange()); });
    REQUIRE(problem.check_exchanged() == "");
    REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_NCCL);
}

TEST_CASE("a halo that is created while an NCCL collective is unfilled goes without NCCL, and says so",
          "[nccl][peers]") {
    Rig rig(way("NCCL"));
    hy_collective *coll = nullptr;
    REQUIRE_OK(hy_collective_create(rig.ctx, MPI_COMM_WORLD, nullptr, &coll));
    Array sum(rig.ctx.place(HY_MEMORY_DEVICE), sizeof(int64_t));
    const hy_field field = sum.field(HY_I64);
    REQUIRE_OK(hy_collective_exchange(coll, hy_solo(), hy_allreduce(HY_MAX), &field, &field, 1));
    REQUIRE_OK(hy_collective_open(coll, hy_solo(), hy_allreduce(HY_MAX), &field, &field, 1));
    if (rank() == 0)
        REQUIRE_OK(hy_collective_contribute(coll, 1, field.stream));
    Problem problem(rig, ring(40));
    REQUIRE(mentions(rig.messages.take(HY_OK), "without NCCL") == (rank() == 0));
    if (rank() != 0)
        REQUIRE_OK(hy_collective_contribute(coll, 1, field.stream));
    REQUIRE_OK(hy_collective_end(coll, hy_solo()));
    REQUIRE(problem.settle() == "");
    REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_STAGED);
    REQUIRE_OK(hy_collective_destroy(coll));
}

TEST_CASE("creating a halo waits for NCCL's earlier work, whatever the deadline", "[nccl][peers]") {
    Rig rig(way("NCCL"));
    Problem earlier(rig, ring(40));
    REQUIRE(earlier.settle() == "");
    earlier.fields.fill();
    device().delay(rig.place.stream, 0.5);
    REQUIRE_OK(earlier.exchange());
    const Problem later(rig, ring(40), {Kind()}, short_deadline());
    REQUIRE(earlier.check_exchanged() == "");
    REQUIRE(earlier.rounds(1) == "");
    REQUIRE(earlier.halo.route(next_rank()).transport == HY_VIA_NCCL);
}

TEST_CASE("halos that threads create at the same time all get NCCL", "[nccl][peers][threads]") {
    if (thread_level() != MPI_THREAD_MULTIPLE)
        return;
    Rig rig(way("NCCL"));
    const Pattern pattern = ring(40);
    const Problem first(rig, pattern);
    const mpi::Split comms[2] = {mpi::Split(0, rank()), mpi::Split(0, rank())};
    const Links links(pattern);
    for (int pair = 0; pair < 10; pair++) {
        Halo halos[2];
        REQUIRE_OK(on_team(2, [&](hy_team team) {
            return links.create(rig.ctx, nullptr, halos[team.thread].out(), comms[team.thread]);
        }));
        for (Halo &halo : halos) {
            Fields fields(rig.place, pattern);
            REQUIRE(exchange_rounds(halo, fields, 2) == "");
            REQUIRE(halo.route(next_rank()).transport == HY_VIA_NCCL);
        }
    }
}

TEST_CASE("when NCCL cannot connect a halo on one rank, creation fails on all, and the next one works",
          "[nccl][peers]") {
    Rig rig(way("NCCL"));
    const std::string call = GENERATE("run", "health", "stream_create");
    Tally &calls = call == "stream_create" ? fake::device().calls : fake::ccl().calls;
    REQUIRE(Problem(rig, ring(40)).rounds(1) == "");
    if (rank() == 1)
        calls.fail_once(call.c_str());
    Halo halo;
    REQUIRE(Links(ring(40)).create(rig.ctx, nullptr, halo.out()) == HY_ERR_DEVICE);
    REQUIRE(calls.restore() == (rank() == 1));
    REQUIRE(mentions(rig.messages.take(HY_ERR_DEVICE), rank() == 1 ? "injected failure" : "rank 1"));
    Problem next(rig, ring(40));
    REQUIRE(next.settle() == "");
    REQUIRE(next.halo.route(next_rank()).transport == (call == "stream_create" ? HY_VIA_NCCL : HY_VIA_STAGED));
}

TEST_CASE("NCCL serves no halo without lockstep, or with the option off", "[nccl][peers]") {
    Rig rig(way("NCCL"));
    hy_options options{};
    (GENERATE(true, false) ? options.lockstep : options.nccl) = HY_OFF;
    const int64_t before = fake::ccl().calls.count();
    REQUIRE(Problem(rig, ring(40), {Kind()}, options).settle() == "");
    REQUIRE(fake::ccl().calls.count() == before);
}

TEST_CASE("a halo goes by MPI while a collective that was begun earlier has yet to reach NCCL", "[nccl][peers]") {
    Rig rig(way("NCCL"));
    Problem problem(rig, ring(40));
    REQUIRE(problem.rounds(3) == "");
    hy_collective *coll = nullptr;
    REQUIRE_OK(hy_collective_create(rig.ctx, MPI_COMM_WORLD, nullptr, &coll));
    Array sum(rig.ctx.place(HY_MEMORY_DEVICE), sizeof(int64_t));
    const hy_field field = sum.field(HY_I64);
    REQUIRE_OK(hy_collective_exchange(coll, hy_solo(), hy_allreduce(HY_MAX), &field, &field, 1)); // a first use waits
    REQUIRE_OK(hy_collective_open(coll, hy_solo(), hy_allreduce(HY_MAX), &field, &field, 1));
    if (rank() == 0)
        REQUIRE_OK(hy_collective_contribute(coll, 1, field.stream));
    REQUIRE(problem.rounds(1) == "");
    REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_STAGED);
    if (rank() != 0)
        REQUIRE_OK(hy_collective_contribute(coll, 1, field.stream));
    REQUIRE_OK(hy_collective_end(coll, hy_solo()));
    REQUIRE(problem.rounds(1) == "");
    REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_NCCL);
    REQUIRE_OK(hy_collective_destroy(coll));
}

TEST_CASE("halos begun in different orders over NCCL end at the deadline, and name the rank", "[nccl][peers]") {
    if (ranks() != 2)
        return;
    Rig rig(way("NCCL"));
    rig.ctx.may_leak = true;
    Problem first(rig, ring(40), {Kind()}, short_deadline()), second(rig, ring(40), {Kind()}, short_deadline(), 1);
    run_first_round(first);
    run_first_round(second);
    Problem &own = rank() == 0 ? first : second;
    own.fields.fill();
    REQUIRE_REFUSED(rig.messages, own.exchange(), HY_ERR_TIMEOUT, "rank " + std::to_string(next_rank()), "lockstep");
    REQUIRE(own.fields.differences() == "");
    barrier();
}

TEST_CASE("opened halos may be filled in any order, though NCCL serves their other rounds", "[nccl][peers][threads]") {
    Rig rig(way("NCCL"));
    Problem first(rig, ring(40)), second(rig, ring(40), {Kind()}, hy_options{}, 1);
    const bool by_worker = GENERATE(false, true);
    for (Problem *problem : {&first, &second}) {
        REQUIRE(problem->rounds(3) == "");
        problem->fields.fill();
    }
    REQUIRE_OK(first.open(80));
    REQUIRE_OK(second.open(80));
    const auto contribute = [&] {
        must(hy_halo_contribute((rank() % 2 ? second : first).halo, 0, 80, rig.place.stream));
        must(hy_halo_contribute((rank() % 2 ? first : second).halo, 0, 80, rig.place.stream));
    };
    by_worker ? std::thread(contribute).join() : contribute();
    sleep_seconds(rank() == 1 ? 0.02 : 0);
    REQUIRE_OK(first.end());
    REQUIRE_OK(second.end());
    for (Problem *problem : {&first, &second}) {
        REQUIRE(problem->check_exchanged() == "");
        REQUIRE(problem->rounds(1) == "");
        REQUIRE(problem->halo.route(next_rank()).transport == HY_VIA_NCCL);
    }
}

TEST_CASE("a halo that gives up after its vote leaves NCCL to no other round", "[nccl][peers]") {
    if (ranks() != 2)
        return;
    Rig rig(way("NCCL"));
    rig.ctx.may_leak = true;
    Problem given_up(rig, ring(40), {Kind()}, short_deadline()), other(rig, ring(40), {Kind()}, hy_options{}, 1);
    REQUIRE(other.rounds(3) == "");
    run_first_round(given_up);
    if (rank() == 0)
        REQUIRE_REFUSED(rig.messages, given_up.exchange(), HY_ERR_TIMEOUT, "rank 1", "lockstep");
    barrier(); // rank 1 could now still accept that vote
    REQUIRE(other.rounds(1) == "");
    REQUIRE(other.halo.route(next_rank()).transport == HY_VIA_STAGED);
    if (rank() == 0)
        return;
    REQUIRE_OK(given_up.exchange()); // only the stream waits for rank 0
    REQUIRE_REFUSED(rig.messages, hy_halo_destroy(given_up.halo.release()), HY_ERR_TIMEOUT, "stream");
    device().synchronise(rig.place.stream);
}
