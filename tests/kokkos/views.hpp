// Every kind of View and element through a halo, on one executor.
#ifndef HALYARD_TESTS_KOKKOS_VIEWS_HPP
#define HALYARD_TESTS_KOKKOS_VIEWS_HPP

#include "harness.hpp"

namespace harness {

// A struct that Halyard is told about, and one that it is not.
struct Vector {
    double x, y, z;
    Vector() = default;
    KOKKOS_FUNCTION explicit Vector(int v) : x(v), y(2.0 * v), z(-v) {}
    KOKKOS_FUNCTION bool operator==(const Vector &o) const { return x == o.x && y == o.y && z == o.z; }
};

struct Tag {
    int id;
    char colour;
    Tag() = default;
    KOKKOS_FUNCTION explicit Tag(int v) : id(v), colour(static_cast<char>(v % 100)) {}
    KOKKOS_FUNCTION bool operator==(const Tag &o) const { return id == o.id && colour == o.colour; }
};

} // namespace harness

template <>
struct halyard::Element<harness::Vector> : halyard::ElementOf<HY_F64, 3> {};

static_assert(halyard::Element<Kokkos::Array<float, 4>>::type == HY_F32 &&
              halyard::Element<Kokkos::Array<float, 4>>::count == 4);
static_assert(halyard::Element<Kokkos::complex<double>>::type == HY_C64 && halyard::Element<uint16_t>::type == HY_U16);

namespace harness {

template <class Exec, class Data, class Layout = Kokkos::LayoutRight>
using ViewOn = Kokkos::View<Data, Layout, typename Exec::memory_space>;

// Neighbours use different layouts for one View, so the order within a message cannot follow the layout.
template <class Exec>
void layouts(const halyard::Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 35;
    auto halo = ring_halo(context, n);
    const auto padded = Kokkos::view_alloc(std::string("padded"), Kokkos::AllowPadding);
    const ViewOn<Exec, double ***, Kokkos::LayoutLeft> left(padded, 2 * n, 7, 3);
    const ViewOn<Exec, double ***> right("right", 2 * n, 7, 3);
    const ViewOn<Exec, float *[5], Kokkos::LayoutLeft> planes("planes", 2 * n);
    const ViewOn<Exec, int *> flags("flags", 2 * n);
    fill(exec, left, Own{ring.rank});
    fill(exec, right, Own{ring.rank});
    fill(exec, planes, Own{ring.rank});
    fill(exec, flags, Own{ring.rank});
    if (ring.rank % 2 == 0)
        halo.exchange(exec, left, right, planes, flags);
    else
        halo.exchange(exec, right, left, planes, flags);
    EXPECT(holds(exec, left, Exchanged{ring, n}));
    EXPECT(holds(exec, right, Exchanged{ring, n}));
    EXPECT(holds(exec, planes, Exchanged{ring, n}));
    EXPECT(holds(exec, flags, Exchanged{ring, n}));
}

template <class Exec>
void subviews(const halyard::Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 5;
    const ViewOn<Exec, double ***> whole("whole", 2 * n + 2, 7, 3);
    fill(exec, whole, Own{ring.rank});
    auto halo = ring_halo(context, n);
    halo.begin(exec, Kokkos::subview(whole, std::make_pair(1, 2 * n + 1), std::make_pair(2, 6), 1));
    while (!halo.test()) {
    }
    halo.end();
    EXPECT(holds(
        exec, whole, KOKKOS_LAMBDA(int i, int j, int k) {
            const bool ghost = i > n && i <= 2 * n && j >= 2 && j < 6 && k == 1;
            return ghost ? value(ring.left, i - n, j, k) : value(ring.rank, i, j, k);
        }));
}

template <class Exec>
void structs(const halyard::Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 6;
    auto halo = ring_halo(context, n);
    const ViewOn<Exec, Vector **, Kokkos::LayoutLeft> vectors("vectors", 2 * n, 2);
    const ViewOn<Exec, Tag **> tags("tags", 2 * n, 3);
    fill(exec, vectors, Own{ring.rank});
    fill(exec, tags, Own{ring.rank});
    halo.exchange(exec, vectors, tags);
    EXPECT(holds(exec, vectors, Exchanged{ring, n}));
    EXPECT(holds(exec, tags, Exchanged{ring, n}));

    fill(exec, vectors, Own{ring.rank});
    halo.accumulate(exec, HY_SUM, vectors);
    halo.accumulate_begin(exec, HY_SUM, vectors);
    halo.end();
    EXPECT(holds(
        exec, vectors, KOKKOS_LAMBDA(int i, int j, int k) {
            return value(ring.rank, i, j, k) + (i < n ? 2 * value(ring.right, i + n, j, k) : 0);
        }));
}

// The lists are strided columns of a View on the executor, and what arrives has a View and a layout of its own.
template <class Exec>
void lists_and_separate_ghosts(const halyard::Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 9;
    const ViewOn<Exec, int **> lists("lists", n, 2);
    fill(
        exec, lists, KOKKOS_LAMBDA(int i, int j, int) { return j == 0 ? 2 * i : n - 1 - i; });
    auto halo =
        halyard::Halo::from_links(context, MPI_COMM_WORLD, {{ring.right, Kokkos::subview(lists, Kokkos::ALL, 0)}},
                                  {{ring.left, Kokkos::subview(lists, Kokkos::ALL, 1)}});
    const ViewOn<Exec, double ***> cells("cells", 2 * n, 2, 3);
    const ViewOn<Exec, double ***, Kokkos::LayoutLeft> boundary("boundary", n, 2, 3);
    fill(exec, cells, Own{ring.rank});
    halo.exchange(exec, halyard::with_ghosts(ViewOn<Exec, const double ***>(cells), boundary));
    EXPECT(holds(exec, cells, Own{ring.rank}));
    EXPECT(holds(
        exec, boundary, KOKKOS_LAMBDA(int i, int j, int k) { return value(ring.left, 2 * (n - 1 - i), j, k); }));
}

// A periodic grid with unequal ghost layers; `extra` is 1 for a View staggered along the first axis.
template <class Layout, class Exec>
void grid(const halyard::Context &context, const Exec &exec, int extra) {
    const Ring ring;
    const int64_t size[2] = {10, 7};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.corners = grid.periodic[0] = grid.periodic[1] = 1;
    grid.low[0] = 2;
    EXPECT(hy_grid_split(&grid, ring.rank, ring.ranks, nullptr) == HY_OK);
    auto halo = halyard::Halo::from_grid(context, MPI_COMM_WORLD, grid).clone();

    const int x = static_cast<int>(grid.box.first[0]) - 2, nx = static_cast<int>(grid.box.count[0]);
    const int y = static_cast<int>(grid.box.first[1]) - 1, ny = static_cast<int>(grid.box.count[1]);
    const ViewOn<Exec, double ***, Layout> u("u", nx + 3 + extra, ny + 2, 3);
    fill(
        exec, u, KOKKOS_LAMBDA(int i, int j, int k) {
            return i >= 2 && i < nx + 2 && j >= 1 && j <= ny ? value(0, x + i, y + j, k) : -1;
        });
    const ViewOn<Exec, double ***, Layout> wide("wide", nx + 3, ny + 4, 3);
    EXPECT(throws(HY_ERR_ARGUMENT, "frame has " + std::to_string(ny + 2), [&] { halo.exchange(exec, wide); }));
    halo.exchange(exec, halyard::staggered(u, extra));
    EXPECT(holds(
        exec, u, KOKKOS_LAMBDA(int i, int j, int k) { return value(0, (x + i + 10) % 10, (y + j + 7) % 7, k); }));
}

} // namespace harness

#endif
