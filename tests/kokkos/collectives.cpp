// halyard::Collective on each executor.
#include "harness.hpp"

namespace harness {

using halyard::Collective;

struct Summed {
    int ranks;
    KOKKOS_FUNCTION int operator()(int i, int j, int k) const {
        int sum = 0;
        for (int rank = 0; rank < ranks; rank++)
            sum += value(rank, i, j, k);
        return sum;
    }
};

// Rank r gives r + 1 points.
struct Gathered {
    KOKKOS_FUNCTION int operator()(int i, int j, int k) const {
        int rank = 0;
        while (i > rank)
            i -= ++rank;
        return value(rank, i, j, k);
    }
};

template <class Exec>
void reductions(Collective &world, const Exec &exec) {
    const Ring ring;
    const Kokkos::View<double ***, Kokkos::LayoutLeft, typename Exec::memory_space> in("in", 5, 2, 3);
    const Kokkos::View<double ***, Kokkos::LayoutRight, typename Exec::memory_space> out("out", 5, 2, 3);
    fill(exec, in, Own{ring.rank});
    world.exchange(exec, hy_allreduce(HY_SUM), in, out);
    EXPECT(holds(exec, out, Summed{ring.ranks}));

    world.begin(exec, hy_allreduce(HY_MAX), in);
    while (!world.test()) {
    }
    world.end();
    EXPECT(holds(exec, in, Own{ring.ranks - 1}));

    const Kokkos::View<int, typename Exec::memory_space> one("one");
    const Kokkos::View<int, Kokkos::HostSpace> total("total");
    Kokkos::deep_copy(exec, one, 1);
    world.exchange(exec, hy_allreduce(HY_SUM), one, total);
    EXPECT(total() == ring.ranks);
    EXPECT(throws(HY_ERR_ARGUMENT, "differ in shape", [&] { world.exchange(exec, hy_allreduce(HY_SUM), in, one); }));
}

// These Views are several fields each, and the counts are still given once.
template <class Exec>
void gathers(Collective &world, const Exec &exec) {
    using View = Kokkos::View<int ***, typename Exec::memory_space>;
    const Ring ring;
    std::vector<int64_t> counts, found(ring.ranks);
    for (int rank = 0; rank < ring.ranks; rank++)
        counts.push_back(rank + 1);
    const int points = ring.ranks * (ring.ranks + 1) / 2;
    const View in("in", ring.rank + 1, 3, 2), known("known", points, 3, 2), discovered("discovered", points, 3, 2);
    fill(exec, in, Own{ring.rank});
    world.exchange(exec, hy_allgather(counts.data()), in, known);
    EXPECT(holds(exec, known, Gathered()));

    const View too_short("too short", points - 1, 3, 2);
    EXPECT(
        throws(HY_ERR_OVERFLOW, "", [&] { world.exchange(exec, hy_allgather_discover(found.data()), in, too_short); }));
    EXPECT(found == counts);
    found.assign(found.size(), 0);
    world.begin(exec, hy_allgather_discover(found.data()), in, discovered);
    world.end();
    EXPECT(found == counts && holds(exec, discovered, Gathered()));
}

template <class Exec>
void exact_sums(Collective &world, const Exec &exec) {
    const Kokkos::View<double **, typename Exec::memory_space> x("x", 4, 2);
    fill(
        exec, x, KOKKOS_LAMBDA(int i, int j, int) {
            return j == 1 ? 3.0 : i == 0 ? 1e16 : i == 2 ? -1e16 : 1.0;
        });
    const auto terms = Kokkos::subview(x, Kokkos::ALL, 0), threes = Kokkos::subview(x, Kokkos::ALL, 1);
    EXPECT(world.exact_sum(exec, x) == 14.0 * Ring().ranks);
    EXPECT(world.exact_dot(exec, terms, threes) == 6.0 * Ring().ranks);
}

template <class Exec>
void lent_input(Collective &world, const Exec &exec) {
    const Ring ring;
    world.open<int64_t>(exec, hy_allreduce(HY_SUM), 12, 1);
    fill(exec, Kokkos::subview(world.send_buffer<int64_t>(exec), std::make_pair(0, 12)), Own{ring.rank});
    world.contribute(exec, 1);
    world.end();
    const auto sums = world.received<int64_t>(exec);
    EXPECT(sums.extent(0) == 12 && holds(exec, sums, Summed{ring.ranks}));
}

void test_collectives() {
    const halyard::Context context;
    Collective world(context, MPI_COMM_WORLD);
    const hy_f64_loc largest = world.allreduce(hy_f64_loc{0.5 * Ring().rank, Ring().rank + 7}, HY_MAX);
    EXPECT(largest.location == Ring().ranks + 6);
    EXPECT(world.stats().rounds == 1);
    for_each_executor([&](const auto &exec) {
        reductions(world, exec);
        gathers(world, exec);
        exact_sums(world, exec);
        lent_input(world, exec);
    });
}

} // namespace harness
