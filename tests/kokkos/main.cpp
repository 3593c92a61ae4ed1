// Usage: test-kokkos SUITE|ENDING. An ending is an order in which MPI, Kokkos and Halyard's objects go away.
#include "harness.hpp"

#include <cstdio>
#include <cstdlib>
#include <optional>

namespace {

using harness::Ring;

struct Objects {
    std::optional<halyard::Context> context{std::in_place};
    std::optional<halyard::Halo> halo;
    std::optional<halyard::Collective> world;

    void create() {
        halo = harness::ring_halo(*context, 4);
        world.emplace(*context, MPI_COMM_WORLD);
    }

    void use() {
        const Kokkos::DefaultExecutionSpace exec;
        const Kokkos::View<double *> u("u", 8);
        harness::fill(exec, u, harness::Own{Ring().rank});
        halo->exchange(exec, u);
        EXPECT(harness::holds(exec, u, harness::Exchanged{Ring(), 4}));
        EXPECT(world->allreduce(1, HY_SUM) == Ring().ranks);
    }
};

void start_kokkos() {
    int count = 0;
    char *none[] = {nullptr};
    Kokkos::initialize(count, none);
}

bool mpi_finalized() {
    int finalized = 0;
    EXPECT(MPI_Finalized(&finalized) == MPI_SUCCESS);
    return finalized != 0;
}

void outlive_both(bool mpi_first) {
    EXPECT(MPI_Init(nullptr, nullptr) == MPI_SUCCESS);
    start_kokkos();
    Objects objects;
    objects.create();
    objects.use();
    if (mpi_first) {
        EXPECT(MPI_Finalize() == MPI_SUCCESS);
        objects.halo.reset();
        Kokkos::finalize();
    } else {
        Kokkos::finalize();
        objects.halo.reset();
        EXPECT(MPI_Finalize() == MPI_SUCCESS);
    }
}

// The context starts MPI before Kokkos, and its objects keep both going.
void drop_context_first() {
    Objects objects;
    start_kokkos();
    objects.create();
    objects.context.reset();
    objects.use();
    objects.halo.reset();
    Kokkos::finalize();
    EXPECT(!mpi_finalized());
    objects.world.reset();
    EXPECT(mpi_finalized());
}

void leave_to_exit() {
    EXPECT(MPI_Init(nullptr, nullptr) == MPI_SUCCESS);
    static Objects objects;
    start_kokkos();
    objects.create();
    objects.use();
    Kokkos::finalize();
    EXPECT(MPI_Finalize() == MPI_SUCCESS);
}

// A global frees its block after main's context has gone.
void free_at_exit() {
    static struct Owner {
        hy_space *space = nullptr;
        void *block = nullptr;
        ~Owner() {
            if (hy_space_free(space, block, HY_NO_STREAM) != HY_OK || std::string(hy_space_name(space)) != "shared")
                std::_Exit(1);
        }
    } owner;
    {
        const halyard::Context context;
        owner.space = hy_space_shared(context.get());
        EXPECT(hy_space_alloc(owner.space, 64, HY_NO_STREAM, &owner.block) == HY_OK);
    }
    EXPECT(mpi_finalized());
    EXPECT(hy_space_trim(owner.space) == HY_ERR_STATE);
}

// An exception drops a halo and a collective between begin and end, after their Views.
void unwind() {
    hy_options by_mpi = hy_options_default();
    by_mpi.shared_memory = HY_OFF;
    {
        const halyard::Context context(by_mpi);
        start_kokkos();
        const int n = 20000;
        const Kokkos::DefaultExecutionSpace exec;
        auto halo = harness::ring_halo(context, n);
        Kokkos::View<double *> u("u", 2 * n), reused("reused", 2 * n);
        try {
            auto dropped = halo.clone();
            halyard::Collective world(context, MPI_COMM_WORLD);
            const Kokkos::View<double *> temporary("temporary", 2 * n);
            for (int round = 0; round < 8; round++)
                dropped.exchange(exec, reused);
            dropped.begin(exec, reused);
            world.begin(exec, hy_allreduce(HY_SUM), temporary);
            EXPECT(reused.use_count() == 2 && temporary.use_count() == 2);
            if (Ring().rank == 0)
                throw std::runtime_error("the interior failed");
            world.end();
            dropped.end();
        } catch (const std::runtime_error &) {
            EXPECT(Ring().rank == 0);
        }
        EXPECT(reused.use_count() == 1);
        harness::fill(exec, reused, harness::Own{7});
        for (int round = 0; round < 20; round++)
            halo.exchange(exec, u);
        EXPECT(harness::holds(exec, reused, harness::Own{7}));
    }
    Kokkos::finalize();
    EXPECT(mpi_finalized());
}

void run_suite(void (*suite)()) {
    int level = 0;
    EXPECT(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level) == MPI_SUCCESS);
    start_kokkos();
    suite();
    Kokkos::finalize();
    EXPECT(MPI_Finalize() == MPI_SUCCESS);
}

} // namespace

int main(int argc, char **argv) try {
    const std::string what = argc == 2 ? argv[1] : "";
    if (what == "halos")
        run_suite(harness::test_halos);
    else if (what == "collectives")
        run_suite(harness::test_collectives);
    else if (what == "staging")
        run_suite(harness::test_staging);
    else if (what == "mpi-first" || what == "kokkos-first")
        outlive_both(what == "mpi-first");
    else if (what == "context-first")
        drop_context_first();
    else if (what == "at-exit")
        leave_to_exit();
    else if (what == "free-at-exit")
        free_at_exit();
    else if (what == "unwinding")
        unwind();
    else
        throw std::invalid_argument("no suite or ending is called '" + what + "'");
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::_Exit(1); // the launcher ends the other ranks
}
