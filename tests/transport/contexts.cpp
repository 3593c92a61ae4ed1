// Contexts while MPI runs: creation, the survey of ranks and nodes, and what is kept for each communicator.
#include "catch.hpp"
#include "context.hpp"
#include "fake/device.hpp"
#include "mpi_watch.hpp"
#include "run.hpp"
#include "system.hpp"

#include <sched.h>

#include <algorithm>
#include <functional>

using namespace hytest;

namespace {

hy_collective *collective_on(hy_context *ctx, MPI_Comm comm) {
    hy_collective *coll = nullptr;
    REQUIRE_OK(hy_collective_create(ctx, comm, nullptr, &coll));
    return coll;
}

int32_t count_ranks(hy_collective *coll) {
    int32_t count = 1;
    REQUIRE_OK(hy_allreduce_partials(coll, hy_solo(), &count, &count, 1, HY_I32, HY_SUM));
    return count;
}

int64_t hash_of_uuid(const hy_survey &found) {
    const std::string bytes(std::begin(found.device_uuid), std::end(found.device_uuid));
    return static_cast<int64_t>(std::hash<std::string>()(bytes) / 2);
}

} // namespace

TEST_CASE("the survey places each rank on its node, real or rehearsed") {
    for (const int per_node : {0, 1, 2}) {
        hy_options options{};
        options.ranks_per_node = per_node;
        Context ctx(options);
        hy_survey found{};
        REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &found));
        const int size = per_node == 0 ? ranks() : per_node;
        REQUIRE(found.node == rank() / size);
        REQUIRE(found.nodes == (ranks() + size - 1) / size);
        REQUIRE(found.node_rank == rank() % size);
        REQUIRE(found.node_size == std::min(size, ranks() - found.node * size));
        REQUIRE(found.thread_level == thread_level());
        REQUIRE(found.device == -1);
    }
}

TEST_CASE("the survey counts a rank's CPUs, and the ranks that may run on them") {
    cpu_set_t allowed;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    int first = 0;
    while (CPU_ISSET(first, &allowed) == 0)
        first++;
    Context ctx;
    hy_survey found{};
    REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &found));
    REQUIRE(found.cpus == CPU_COUNT(&allowed));
    const bool all_share = same_on_all_ranks(first);
    REQUIRE(found.cpu_sharers >= (all_share ? ranks() : 1));
    REQUIRE(found.cpu_sharers <= ranks());
}

TEST_CASE("ranks that share a GPU see the same identity, whatever they number it", "[peers]") {
    fake::FakeDevice numbered("fake", 1 + rank());
    for (const bool shared : {false, true}) {
        numbered.identity = shared ? 5 : -1;
        Context ctx;
        ctx.place(HY_MEMORY_DEVICE, numbered);
        hy_survey found{};
        REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &found));
        REQUIRE(found.device == 1 + rank());
        REQUIRE(same_on_all_ranks(hash_of_uuid(found)) == shared);
    }
}

TEST_CASE("a survey that is bad on one rank fails on all") {
    Context ctx;
    hy_survey found{};
    REQUIRE_REFUSED(ctx.messages, hy_context_survey(ctx, MPI_COMM_WORLD, rank() == 0 ? nullptr : &found),
                    HY_ERR_ARGUMENT, "`out`", "rank 0");
    REQUIRE_REFUSED(ctx.messages, hy_context_survey(ctx, MPI_COMM_NULL, &found), HY_ERR_ARGUMENT, "MPI_COMM_NULL");
    REQUIRE(hy_context_survey(nullptr, MPI_COMM_WORLD, &found) == HY_ERR_ARGUMENT);
    REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &found));
}

TEST_CASE("an intercommunicator is refused", "[peers]") {
    Context ctx;
    const mpi::Split side(rank() == 0 ? 0 : 1, rank());
    MPI_Comm across = MPI_COMM_NULL;
    REQUIRE(PMPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank() == 0 ? 1 : 0, 0, &across) == MPI_SUCCESS);
    hy_collective *coll = nullptr;
    REQUIRE_REFUSED(ctx.messages, hy_collective_create(ctx, across, nullptr, &coll), HY_ERR_ARGUMENT,
                    "intercommunicator");
    REQUIRE(PMPI_Comm_free(&across) == MPI_SUCCESS);
}

TEST_CASE("creating and destroying a context is local", "[peers]") {
    for (int turn = 0; turn < ranks(); turn++) {
        if (turn == rank())
            REQUIRE_OK(Context().destroy());
        barrier();
    }
}

TEST_CASE("a context that cannot be made gives NULL, says why, and keeps nothing") {
    Messages messages;
    const hy_options options = messages.listen();
    const Ledger before = ledger();
    REQUIRE_REFUSED(messages, hy_context_create(&options, nullptr), HY_ERR_ARGUMENT, "`out`");
    hy_context *ctx = nullptr;
    int64_t skip = 0;
    for (; ctx == nullptr; skip++) {
        REQUIRE(changes_since(before) == "");
        os::calls().fail_once("", skip);
        const hy_status status = hy_context_create(&options, &ctx);
        REQUIRE(os::calls().restore() == (ctx == nullptr));
        if (ctx == nullptr)
            REQUIRE_REFUSED(messages, status, HY_ERR_MEMORY, "memory");
    }
    REQUIRE(skip > 1);
    REQUIRE_OK(hy_context_destroy(ctx));
    REQUIRE_OK(hy_context_destroy(nullptr));
    REQUIRE(changes_since(before) == "");
}

TEST_CASE("a communicator is surveyed once, and only a collective adds duplicates of its own") {
    Context ctx;
    REQUIRE_OK(hy_collective_destroy(collective_on(ctx, MPI_COMM_WORLD)));
    const int64_t made = mpi::communicators_made();
    hy_halo *halo = nullptr;
    hy_survey found{};
    REQUIRE_OK(hy_halo_from_links(ctx, MPI_COMM_WORLD, nullptr, 0, nullptr, 0, nullptr, &halo));
    REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &found));
    REQUIRE(mpi::communicators_made() == made);
    hy_collective *coll = collective_on(ctx, MPI_COMM_WORLD);
    REQUIRE(mpi::communicators_made() == made + (ranks() > 1 ? 2 : 1));
    REQUIRE_OK(hy_halo_destroy(halo));
    REQUIRE_OK(hy_collective_destroy(coll));
}

TEST_CASE("the caller may free a communicator before its objects, or after the context") {
    const mpi::Split outliving(0, rank());
    Context ctx;
    hy_collective *kept = collective_on(ctx, outliving);
    const int64_t live = mpi::live_communicators();

    // MPI may give a new communicator the handle of a freed one.
    hy_collective *whole = collective_on(ctx, mpi::Split(0, rank()));
    hy_collective *alone = collective_on(ctx, mpi::Split(rank()));
    REQUIRE(count_ranks(whole) == ranks());
    REQUIRE(count_ranks(alone) == 1);
    REQUIRE_OK(hy_collective_destroy(rank() == 0 ? whole : alone));
    REQUIRE_OK(hy_collective_destroy(rank() == 0 ? alone : whole));
    REQUIRE(mpi::live_communicators() == live);

    REQUIRE(count_ranks(kept) == ranks());
    REQUIRE_OK(hy_collective_destroy(kept));
}

TEST_CASE("the caller's duplicate of a communicator in use is one of its own") {
    Context ctx;
    hy_collective *first = collective_on(ctx, MPI_COMM_WORLD);
    MPI_Comm duplicate = MPI_COMM_NULL;
    REQUIRE(PMPI_Comm_dup(MPI_COMM_WORLD, &duplicate) == MPI_SUCCESS);
    hy_collective *second = collective_on(ctx, duplicate);
    REQUIRE(PMPI_Comm_free(&duplicate) == MPI_SUCCESS);
    REQUIRE(count_ranks(second) == ranks());
    REQUIRE_OK(hy_collective_destroy(second));
    REQUIRE(count_ranks(first) == ranks());
    REQUIRE_OK(hy_collective_destroy(first));
}

TEST_CASE("at MPI_THREAD_MULTIPLE two contexts share a communicator, and either may go first") {
    if (thread_level() < MPI_THREAD_MULTIPLE)
        return;
    Context first;
    Context second;
    hy_collective *early = collective_on(first, MPI_COMM_WORLD);
    hy_collective *late = collective_on(second, MPI_COMM_WORLD);
    REQUIRE(count_ranks(early) == ranks());
    REQUIRE_OK(hy_collective_destroy(early));
    REQUIRE_OK(first.destroy());
    REQUIRE(count_ranks(late) == ranks());
    REQUIRE_OK(hy_collective_destroy(late));
}
