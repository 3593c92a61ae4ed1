// A depth, sides and corners for each field in each call.
#include "halo/testing.hpp"

using namespace hytest;

TEST_CASE("a field's depth leaves out the deeper links of a mesh", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const int32_t sent[] = {1, 0}, received[] = {7, 6};
    std::vector<hy_link> sends{hy_link_range(next_rank(), 2, 1), hy_link_32(next_rank(), sent, 2),
                               hy_link_range(previous_rank(), 3, 1)};
    std::vector<hy_link> recvs{hy_link_range(previous_rank(), 5, 1), hy_link_32(previous_rank(), received, 2),
                               hy_link_range(next_rank(), 4, 1)};
    for (int k = 0; k < 3; k++)
        sends[k].layer = recvs[k].layer = k + 1;
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, sends.data(), 3, recvs.data(), 3, nullptr, halo.out()));
    Array shallow(rig.place, 8), deep(rig.place, 8);
    for (const int depth : {1, 2, 0, 3, 9, 1}) {
        CAPTURE(depth);
        hy_field fields[] = {shallow.field(HY_U8), deep.field(HY_U8)};
        fields[0].depth = 1;
        fields[1].depth = depth;
        for (Array *array : {&shallow, &deep}) {
            for (int k = 0; k < 8; k++)
                array->image()[k] = static_cast<unsigned char>(10 * rank() + k);
            array->store();
            array->image()[5] = static_cast<unsigned char>(10 * previous_rank() + 2);
        }
        for (int k = 0; k < 2 && depth != 1; k++)
            deep.image()[6 + k] = static_cast<unsigned char>(10 * previous_rank() + k);
        if (depth != 1 && depth != 2)
            deep.image()[4] = static_cast<unsigned char>(10 * next_rank() + 3);
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), fields, 2));
        REQUIRE(shallow.differences() == "");
        REQUIRE(deep.differences() == "");
    }
}

TEST_CASE("a smaller depth, fewer sides and no corners each send less") {
    Rig rig;
    const int64_t size[] = {8 * static_cast<int64_t>(ranks()), 8};
    const int along_first[] = {ranks(), 1};
    hy_grid grid = hy_grid_of(2, size, 2);
    grid.periodic[0] = grid.periodic[1] = grid.corners = 1;
    const Halo halo(rig.ctx, split(grid, along_first).grid);
    std::vector<uint8_t> values(12 * 12);
    const auto filled = [&](int depth, int sides, int faces_only) {
        for (int k = 0; k < 12 * 12; k++)
            values[k] = k / 12 >= 2 && k / 12 < 10 && k % 12 >= 2 && k % 12 < 10 ? 1 : 0;
        hy_field field = hy_field_of(values.data(), HY_U8, 12 * 12);
        field.depth = depth;
        field.sides = sides;
        field.faces_only = faces_only;
        const int64_t before = halo.stats().bytes;
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        const int64_t ghosts = std::count(values.begin(), values.end(), 1) - 64;
        REQUIRE(halo.stats().bytes - before == ghosts);
        return ghosts;
    };
    REQUIRE(filled(0, 0, 0) == 80);
    REQUIRE(filled(1, 0, 0) == 36);
    REQUIRE(filled(1, 0, 1) == 32);
    REQUIRE(filled(2, HY_LOW(0) | HY_HIGH(1), 0) == 36);
    REQUIRE(filled(0, HY_HIGH(0), 0) == 16);
}

TEST_CASE("ranks that differ in a depth, a layer or a role are told so", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const int64_t size = 4 * static_cast<int64_t>(ranks());
    hy_grid grid = hy_grid_of(1, &size, 2);
    grid.periodic[0] = 1;
    Halo halo(rig.ctx, split(grid).grid);
    double values[8] = {};
    const hy_component role{HY_VECTOR, rank(), 0, 0, 0};
    hy_field field = hy_field_of(values, HY_F64, 8);
    field.depth = rank() % 2 + (rank() == 2 ? 2 : 0);
    REQUIRE(hy_halo_exchange(halo, hy_solo(), &field, 1) == HY_ERR_MISMATCH);
    REQUIRE(mentions(rig.messages.take_errors(), "depth"));
    field.depth = 0;
    field.roles = &role;
    REQUIRE(hy_halo_exchange(halo, hy_solo(), &field, 1) == HY_ERR_MISMATCH);
    REQUIRE(mentions(rig.messages.take_errors(), "roles"));

    hy_link send = hy_link_range(next_rank(), 0, 1);
    const hy_link recv = hy_link_range(previous_rank(), 1, 1);
    send.layer = 2;
    REQUIRE(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, halo.out()) == HY_ERR_MISMATCH);
    REQUIRE(mentions(rig.messages.take_errors(), "same layer"));
}
