// Every rank adds 1 to a point that all of them share.
#include <halyard/kokkos.hpp>

int main(int argc, char **argv) {
    const halyard::Context context;
    const Kokkos::ScopeGuard kokkos(argc, argv);
    auto halo = halyard::Halo::from_shared_ids(context, MPI_COMM_WORLD, halyard::Indices::range(0, 1));

    const Kokkos::View<int> point("point");
    Kokkos::deep_copy(point, 1);
    halo.assemble(Kokkos::DefaultExecutionSpace(), HY_SUM, point);
    int sum = 0, ranks = 0;
    Kokkos::deep_copy(sum, point);
    return MPI_Comm_size(MPI_COMM_WORLD, &ranks) == MPI_SUCCESS && sum == ranks ? 0 : 1;
}
