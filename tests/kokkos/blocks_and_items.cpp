// halyard::Halo: blocks, patches, roles, lists of Views, points of varying size and migration.
#include "harness.hpp"

namespace harness {

using halyard::Context;
using halyard::Halo;
using halyard::Indices;

// Two blocks of two cells a rank, on a line between mirrors. Cell x holds the vector (x + 1, x + 1).
template <class Exec>
void mirrored_blocks(const Context &context, const Exec &exec) {
    using View = Kokkos::View<double **, typename Exec::memory_space>;
    const Ring ring;
    const int cells = 4 * ring.ranks;
    const int64_t size = cells, start = 4 * static_cast<int64_t>(ring.rank);
    hy_grid grid = hy_grid_of(1, &size, 2);
    grid.low_wall[0] = grid.high_wall[0] = HY_WALL_MIRROR_FACE;
    auto halo = Halo::from_blocks(context, MPI_COMM_WORLD, grid, {{{start}, {2}}, {{start + 2}, {2}}});
    const std::vector<View> views{View("first", 6, 2), View("second", 6, 2)};
    for (int block = 0; block < 2; block++) {
        const int first = 4 * ring.rank + 2 * block - 2;
        fill(
            exec, views[block], KOKKOS_LAMBDA(int i, int, int) { return i == 2 || i == 3 ? first + i + 1 : 0; });
    }
    const std::vector<hy_component> roles{{HY_VECTOR, 0, 0, 0, 0}, {HY_VECTOR, 1, 0, 0, 0}};
    halo.begin(exec, halyard::with_roles(halyard::with_depth(halyard::blocks(views), 1), roles));
    for (int block = 0; block < 2; block++) {
        const int first = 4 * ring.rank + 2 * block - 2;
        halo.need_block(exec, block);
        EXPECT(holds(
            exec, views[block], KOKKOS_LAMBDA(int i, int c, int) {
                const int x = first + i, sign = c == 0 ? -1 : 1;
                return i == 0 || i == 5 ? 0 : x < 0 ? sign : x == cells ? sign * cells : x + 1;
            }));
    }
    halo.end();
    EXPECT(throws(HY_ERR_ARGUMENT, "1 roles for 2",
                  [&] { halo.exchange(exec, halyard::with_roles(halyard::blocks(views), {roles[0]})); }));
}

// Each rank's two cells, and the previous rank's backwards below them.
template <class Exec>
void flipped_patches(const Context &context, const Exec &exec) {
    const Ring ring;
    const int64_t size = 2 * static_cast<int64_t>(ring.ranks);
    const hy_patch own{{{2 * static_cast<int64_t>(ring.rank)}, {2}}, 0, {}, {}};
    const hy_patch left{{{2 * static_cast<int64_t>(ring.left)}, {2}}, 0, {-1}, {-1}};
    auto halo = Halo::from_patches(context, MPI_COMM_WORLD, hy_grid_of(1, &size, 0), {own}, {left});
    const Kokkos::View<int *, typename Exec::memory_space> u("u", 4), wider("wider", 6);
    fill(exec, u, Own{ring.rank});
    fill(exec, wider, Own{ring.rank});
    halo.exchange(exec, u, halyard::with_origin(wider, {3}));
    EXPECT(holds(
        exec, u,
        KOKKOS_LAMBDA(int i, int, int) { return i < 2 ? value(ring.left, 3 - i, 0, 0) : value(ring.rank, i, 0, 0); }));
    EXPECT(holds(
        exec, wider, KOKKOS_LAMBDA(int i, int, int) {
            return i == 1 || i == 2 ? value(ring.left, 5 - i, 0, 0) : value(ring.rank, i, 0, 0);
        }));
}

template <class Exec>
void lists_and_sizes(const Context &context, const Exec &exec) {
    using View = Kokkos::View<float *, typename Exec::memory_space>;
    const Ring ring;
    auto halo = Halo::from_receives(context, MPI_COMM_WORLD, {{ring.left, Indices::range(0, 2)}}, 2);
    EXPECT(halo.topology().sent == 2 && halo.link(HY_SEND, 0).link.peer == ring.right);
    const std::vector<View> list{View("a", 4), View("b", 4), View("c", 4)};
    const View values("values", 10);
    const Kokkos::View<int64_t *, Kokkos::HostSpace> offsets("offsets", 5);
    std::copy_n(std::array<int64_t, 5>{0, 1, 5, 6, 10}.begin(), 5, offsets.data());
    for (const View &view : {list[0], list[1], list[2], values})
        fill(exec, view, Own{ring.rank});
    halo.exchange(exec, list, halyard::varying(values, offsets));
    for (const View &view : list)
        EXPECT(holds(exec, view, Exchanged{ring, 2}));
    EXPECT(holds(exec, values, Exchanged{ring, 5}));
}

template <class Exec>
void migration(const Context &context, const Exec &exec) {
    using Memory = typename Exec::memory_space;
    const Ring ring;
    auto halo = Halo::from_sends(context, MPI_COMM_WORLD, {{ring.right, Indices::range(0, 0)}}, 0);
    const Kokkos::View<int *, Memory> destinations("destinations", 3), ids("ids", 3), history("history", 6);
    const Kokkos::View<double **, Kokkos::LayoutLeft, Memory> x("x", 3, 2);
    const Kokkos::View<int64_t *, Kokkos::HostSpace> offsets("offsets", 4);
    std::copy_n(std::array<int64_t, 4>{0, 1, 3, 6}.begin(), 4, offsets.data());
    fill(
        exec, destinations, KOKKOS_LAMBDA(int i, int, int) { return i < 2 ? ring.right : MPI_PROC_NULL; });
    fill(exec, ids, Own{ring.rank});
    fill(exec, x, Own{ring.rank});
    fill(exec, history, Own{ring.rank});
    const auto [new_ids, new_x, new_history] =
        halo.migrate(exec, HY_NEIGHBOURS, destinations, std::vector{ids}, x, halyard::varying(history, offsets));
    EXPECT(new_x.extent(0) == 2 && new_history.values.extent(0) == 3 && new_history.offsets(1) == 1);
    EXPECT(holds(exec, new_ids.at(0), Own{ring.left}) && holds(exec, new_x, Own{ring.left}));
    EXPECT(holds(exec, new_history.values, Own{ring.left}) && halo.arrivals().senders[0] == ring.left);
    const auto &arrived = new_x;
    EXPECT(throws(HY_ERR_ARGUMENT, "3 destinations for 2",
                  [&] { halo.migrate(exec, HY_ANY_RANK, destinations, arrived); }));

    // To a rank that is no neighbour, if there is one, with the destinations on the host.
    const Kokkos::View<int *, Kokkos::HostSpace> across("across", 3);
    Kokkos::deep_copy(across, (ring.rank + 2) % ring.ranks);
    const auto [far_ids] = halo.migrate(exec, HY_ANY_RANK, across, ids);
    EXPECT(far_ids.extent(0) == 3 && holds(exec, far_ids, Own{(ring.left + ring.ranks - 1) % ring.ranks}));

#ifdef HY_IMPL_KOKKOS_CALLS
    // This back end cannot tell where a pointer lies, so C calls may not use its spaces.
    if (std::is_same_v<Exec, halyard::detail::Gpu>) {
        hy_space *space = halo.arrivals().fields[0].space;
        int first = 0;
        EXPECT(hy_space_copy(space, &first, ids.data(), sizeof first, nullptr) == HY_ERR_ARGUMENT);
        EXPECT(hy_space_by_name(context.get(), "kokkos-pinned", &space) == HY_ERR_ARGUMENT);
    }
#endif
}

void test_blocks_and_items(const Context &context) {
    for_each_executor([&](const auto &exec) {
        mirrored_blocks(context, exec);
        flipped_patches(context, exec);
        lists_and_sizes(context, exec);
        migration(context, exec);
    });
}

} // namespace harness
