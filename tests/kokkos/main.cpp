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
    else if (what == "mpi-first" || what == "kokkos-first")
        outlive_both(what == "mpi-first");
    else if (what == "context-first")
        drop_context_first();
    else if (what == "at-exit")
        leave_to_exit();
    else
        throw std::invalid_argument("no suite or ending is called '" + what + "'");
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::_Exit(1); // the launcher ends the other ranks
}
