// Usage: test-teardown STORY. Each story starts and ends MPI in its own way.
// The MPI watcher ends the job on any call after MPI_Finalize.
#include "context.hpp"
#include "fake/device.hpp"
#include "mpi_watch.hpp"
#include "run.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>

using namespace hytest;

#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : die("line " + std::to_string(__LINE__) + ": " #__VA_ARGS__))

namespace {

Messages messages;

bool finalised() {
    int flag = 0;
    EXPECT(PMPI_Finalized(&flag) == MPI_SUCCESS);
    return flag != 0;
}

// From then on to the very end of the process, the device must not be called.
void finalise() {
    static int64_t calls = 0;
    EXPECT(PMPI_Finalize() == MPI_SUCCESS);
    calls = fake::device().calls.count();
    const auto check = [] { EXPECT(fake::device().calls.count() == calls); };
    EXPECT(std::atexit(check) == 0);
}

// A context with live and idle blocks in every space, and a halo and a collective that have run on host and device.
struct Solver {
    Solver() {
        const hy_options options = messages.listen();
        must(hy_context_create(&options, &ctx));
        spaces[HY_MEMORY_HOST] = hy_space_host(ctx);
        for (const hy_memory memory : {HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED})
            must(device().attach(ctx, memory, &spaces[memory]));
        const hy_link send = hy_link_range(next_rank(), 0, 1);
        const hy_link recv = hy_link_range(previous_rank(), 1, 1);
        must(hy_halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, &halo));
        must(hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, &coll));
        for (size_t memory = 0; memory < spaces.size(); memory++)
            use(spaces[memory], blocks[memory]);
    }

    void use(hy_space *space, void *&block) const {
        std::array<int64_t, 2> values = {rank() + 1, 0};
        void *idle = nullptr;
        must(hy_space_alloc(space, 1 << 16, nullptr, &idle));
        must(hy_space_free(space, idle, nullptr));
        must(hy_space_alloc(space, sizeof values, nullptr, &block));
        must(hy_space_copy(space, block, values.data(), sizeof values, nullptr));
        hy_field field = hy_field_of(block, HY_I64, 2);
        field.space = space;
        for (int round = 0; round < 4; round++)
            must(hy_halo_exchange(halo, hy_solo(), &field, 1));
        must(hy_collective_exchange(coll, hy_solo(), hy_allreduce(HY_MAX), &field, nullptr, 1));
        must(hy_space_copy(space, values.data(), block, sizeof values, nullptr));
        EXPECT(values[0] == ranks() && values[1] == ranks());
    }

    // 0 is the halo, 1 the collective and 2 the context.
    void destroy(const std::array<int, 3> &order = {0, 1, 2}) const {
        for (const int part : order)
            must(part == 0 ? hy_halo_destroy(halo) : part == 1 ? hy_collective_destroy(coll) : hy_context_destroy(ctx));
    }

    hy_context *ctx = nullptr;
    hy_halo *halo = nullptr;
    hy_collective *coll = nullptr;
    std::array<hy_space *, 4> spaces{};
    std::array<void *, 4> blocks{};
};

// Made before main, so it goes after everything that main sets up, a GPU runtime included.
struct StaticOwner {
    StaticOwner() = default;
    StaticOwner(const StaticOwner &) = delete;
    StaticOwner &operator=(const StaticOwner &) = delete;
    ~StaticOwner() {
        const int64_t calls = fake::device().calls.count();
        if (solver)
            solver->destroy();
        EXPECT(fake::device().calls.count() == calls);
    }

    std::optional<Solver> solver;
} owner;

void context_starts_mpi() {
    const Ledger before = ledger();
    const Solver solver;
    EXPECT(thread_level() == MPI_THREAD_MULTIPLE);
    Solver().destroy();
    EXPECT(!finalised());
    solver.destroy();
    EXPECT(finalised());
    EXPECT(changes_since(before).empty());
}

void plain_init() {
    EXPECT(PMPI_Init(nullptr, nullptr) == MPI_SUCCESS);
    for (int turn = 0; turn < 2; turn++)
        Solver().destroy();
    EXPECT(!finalised());
    finalise();
}

void caller_finalises() {
    const Solver solver;
    finalise();
    solver.destroy();
}

void after_finalize() {
    start_mpi();
    const Ledger before = ledger();
    const std::deque<Solver> solvers(6);
    finalise();
    EXPECT(mpi::live_communicators() == 0 && mpi::live_requests() == 0);

    const Solver &first = solvers.front();
    const hy_field field = hy_field_of(first.blocks[HY_MEMORY_HOST], HY_I64, 2);
    const hy_options options = messages.listen();
    hy_context *late = nullptr;
    hy_collective *coll = nullptr;
    void *block = nullptr;
    for (const hy_status status :
         {hy_halo_exchange(first.halo, hy_solo(), &field, 1),
          hy_collective_exchange(first.coll, hy_solo(), hy_allreduce(HY_SUM), &field, nullptr, 1),
          hy_collective_create(first.ctx, MPI_COMM_WORLD, nullptr, &coll), hy_context_create(&options, &late),
          hy_space_alloc(first.spaces[HY_MEMORY_DEVICE], 8, nullptr, &block)})
        EXPECT(status == HY_ERR_STATE);
    EXPECT(messages.count(HY_ERR_STATE) == 5 && mentions(messages.take(HY_ERR_STATE), "finalised"));

    // The user's blocks are still the user's.
    for (const hy_memory memory : {HY_MEMORY_HOST, HY_MEMORY_PINNED})
        EXPECT(*static_cast<int64_t *>(first.blocks[memory]) == ranks());
    for (size_t memory = 0; memory < first.spaces.size(); memory++)
        must(hy_space_free(first.spaces[memory], first.blocks[memory], nullptr));

    std::array<int, 3> order = {0, 1, 2};
    for (const Solver &solver : solvers) {
        solver.destroy(order);
        std::next_permutation(order.begin(), order.end());
    }
    for (const char *held : {"heap blocks", "mapped bytes", "descriptors"})
        EXPECT(ledger().at(held) == before.at(held));
}

void round_in_flight() {
    start_mpi();
    const Solver solver;
    const hy_field field = hy_field_of(solver.blocks[HY_MEMORY_HOST], HY_I64, 2);
    must(hy_halo_begin(solver.halo, hy_solo(), &field, 1));
    must(hy_collective_begin(solver.coll, hy_solo(), hy_broadcast(0), nullptr, nullptr, 0));
    barrier();
    finalise();
    EXPECT(unmentioned(messages.take(HY_OK), {"in flight", "halo", "collective"}).empty());
    EXPECT(hy_halo_end(solver.halo, hy_solo()) == HY_ERR_STATE);
    solver.destroy();
}

void left_alive() {
    start_mpi();
    static const Solver solver;
    finalise();
    EXPECT(fake::device().held.imports.get() == 0 && mpi::live_requests() == 0);
}

void static_owner() {
    start_mpi();
    owner.solver.emplace();
    finalise();
}

} // namespace

int main(int argc, char **argv) {
    const std::map<std::string, void (*)()> stories = {{"context-starts-mpi", context_starts_mpi},
                                                       {"plain-init", plain_init},
                                                       {"caller-finalises", caller_finalises},
                                                       {"after-finalize", after_finalize},
                                                       {"round-in-flight", round_in_flight},
                                                       {"left-alive", left_alive},
                                                       {"static-owner", static_owner}};
    if (argc != 2 || stories.count(argv[1]) == 0)
        die("give the name of one story in teardown.cpp");
    set_test_name(argv[1]);
    stories.at(argv[1])();
    return 0;
}
