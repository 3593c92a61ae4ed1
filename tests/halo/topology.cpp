// Halos from one end of their links, and what a halo tells of its links.
#include "halo/testing.hpp"

#include <numeric>

using namespace hytest;

namespace {

hy_topology topology_of(hy_halo *halo) {
    hy_topology topology{};
    REQUIRE_OK(hy_halo_topology(halo, &topology));
    return topology;
}

hy_link_info link_of(hy_halo *halo, hy_direction direction, int k) {
    hy_link_info info{};
    REQUIRE_OK(hy_halo_link(halo, direction, k, &info));
    return info;
}

Indices exchanged(hy_halo *halo, int64_t owned, int64_t ghosts) {
    Indices values = sequence(100 * static_cast<int64_t>(rank()), owned + ghosts);
    const hy_field field = hy_field_of(values.data(), HY_I64, owned + ghosts);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    return {values.begin() + owned, values.end()};
}

} // namespace

TEST_CASE("a halo from the sends alone puts what arrives in the order of the senders") {
    Rig rig(EACH(host_ways()));
    const int32_t scattered[] = {3, 0};
    const hy_link sends[] = {hy_link_32(0, scattered, 2), hy_link_range(MPI_PROC_NULL, 0, 4),
                             hy_link_range(ranks() - 1, 1, 1), hy_link_range(0, 2, rank() % 2)};
    Halo halo;
    REQUIRE_OK(hy_halo_from_sends(rig.ctx, MPI_COMM_WORLD, sends, 4, 4, nullptr, halo.out()));
    Indices expected;
    for (int64_t sender = 0; sender < ranks(); sender++) {
        if (rank() == 0)
            expected.insert(expected.end(), {100 * sender + 3, 100 * sender});
        if (rank() == ranks() - 1)
            expected.push_back(100 * sender + 1);
        if (rank() == 0 && sender % 2 == 1)
            expected.push_back(100 * sender + 2);
    }
    const hy_topology topology = topology_of(halo);
    REQUIRE(topology.sent == 3 + rank() % 2);
    REQUIRE(topology.nsends == 4);
    REQUIRE(exchanged(halo, 4, topology.received) == expected);
    REQUIRE(link_of(halo, HY_SEND, 1).link.peer == MPI_PROC_NULL);
    const hy_link listed = link_of(halo, HY_SEND, 0).link;
    REQUIRE(listed.index_bytes == 4);
    REQUIRE(std::equal(scattered, scattered + 2, static_cast<const int32_t *>(listed.indices)));
    for (int k = 0; k < topology.nrecvs; k++) {
        const hy_link link = link_of(halo, HY_RECEIVE, k).link;
        REQUIRE((link.count == 0 || expected[link.first - 4] / 100 == link.peer));
    }
    hy_link_info none{};
    REQUIRE(hy_halo_link(halo, HY_SEND, 4, &none) == HY_ERR_ARGUMENT);
    REQUIRE(mentions(rig.messages.take_errors(), "no send link 4"));
}

TEST_CASE("a halo from the receives alone fetches the peers' points in the order listed") {
    Rig rig(EACH(host_ways()));
    int64_t scattered[] = {3, 0, 3};
    hy_link wanted[] = {hy_link_64(next_rank(), scattered, 3), hy_link_range(MPI_PROC_NULL, 0, 1),
                        hy_link_range(0, 1, 2)};
    Halo halo;
    REQUIRE_OK(hy_halo_from_receives(rig.ctx, MPI_COMM_WORLD, wanted, 3, 4, nullptr, halo.out()));
    const int64_t next = 100 * static_cast<int64_t>(next_rank());
    REQUIRE(exchanged(halo, 4, 6) == Indices{next + 3, next, next + 3, 100 * rank() + 7, 1, 2});

    scattered[1] = rank() == 0 ? -2 : 0;
    REQUIRE(hy_halo_from_receives(rig.ctx, MPI_COMM_WORLD, wanted, 3, 4, nullptr, halo.out()) == HY_ERR_ARGUMENT);
    REQUIRE(mentions(rig.messages.take_errors(), "negative index -2"));
    wanted[0].peer = rank() == 0 ? ranks() : 0;
    REQUIRE(hy_halo_from_sends(rig.ctx, MPI_COMM_WORLD, wanted, 3, 4, nullptr, halo.out()) == HY_ERR_ARGUMENT);
    REQUIRE(mentions(rig.messages.take_errors(), "send link 0 has peer"));
}

TEST_CASE("a grid tells its neighbours and links, and takes buffers filled by hand") {
    Rig rig(EACH(host_ways()));
    const int64_t size[] = {4 * static_cast<int64_t>(ranks()), 3};
    const int along_first[] = {ranks(), 1};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = 1;
    const Decomposition parts = split(grid, along_first);
    const Halo halo(rig.ctx, parts.grid);
    const hy_topology topology = topology_of(halo);
    REQUIRE(topology.nneighbours == std::min(ranks() - 1, 2));
    for (int k = 0; k < topology.nneighbours; k++)
        REQUIRE((topology.neighbours[k] == next_rank() || topology.neighbours[k] == previous_rank()));
    REQUIRE((topology.nsends == 2 && topology.nrecvs == 2 && topology.sent == 6 && topology.received == 6));

    // Each link carries the global row that it sends, as the receiver sees it.
    const hy_field like = hy_field_of(nullptr, HY_I64, 0);
    const int64_t capacities[] = {1, 1};
    REQUIRE_OK(hy_halo_open_buffers(halo, hy_solo(), &like, capacities, 1));
    for (int k = 0; k < 2; k++) {
        const hy_link_info info = link_of(halo, HY_SEND, k);
        hy_buffer buffer{};
        REQUIRE_OK(hy_halo_send_buffer(halo, k, &buffer));
        *static_cast<int64_t *>(hy_buffer_reserve(&buffer, 1)) =
            parts.grid.box.first[0] + info.box.first[0] + info.images[0] * size[0];
    }
    REQUIRE_OK(hy_halo_contribute(halo, 0, 1, nullptr));
    REQUIRE_OK(hy_halo_end(halo, hy_solo()));
    for (int k = 0; k < 2; k++) {
        const hy_link_info info = link_of(halo, HY_RECEIVE, k);
        hy_buffer buffer{};
        REQUIRE_OK(hy_halo_received(halo, k, &buffer));
        REQUIRE(info.link.peer == (info.box.first[0] < 0 ? previous_rank() : next_rank()));
        REQUIRE(*static_cast<const int64_t *>(buffer.data) == parts.grid.box.first[0] + info.box.first[0]);
    }
    Fields fields(rig.place);
    add_grid_field(fields, parts, Kind(), 0, {rank() % 2 == 0, false, 0, false});
    REQUIRE(exchange_rounds(halo, fields, 2) == "");
}
