// Blocks, walls and patches, with values that can be checked by eye.
#include "halo/testing.hpp"

#include <algorithm>
#include <numeric>

using namespace hytest;

namespace {

using Values = std::vector<double>;

hy_field field_of(Values &values) {
    return hy_field_of(values.data(), HY_F64, static_cast<int64_t>(values.size()));
}

// A line of three cells with two ghosts at each end, on this rank alone.
Values across(hy_wall wall, Values values, const hy_component &role, int staggered = 0, bool periodic = false) {
    Context ctx;
    Halo halo;
    const int64_t size = 3;
    hy_grid grid = hy_grid_of(1, &size, 2);
    grid.periodic[0] = periodic ? 1 : 0;
    grid.low_wall[0] = grid.high_wall[0] = wall;
    grid.box.count[0] = size;
    REQUIRE_OK(hy_halo_from_grid(ctx, MPI_COMM_SELF, &grid, nullptr, halo.out()));
    hy_field field = field_of(values);
    field.roles = &role;
    field.staggered = staggered;
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    return values;
}

// Cubes of `side` cells in a periodic row of layers, `count` a rank, with one ghost layer.
struct Cubes {
    Cubes(int count, int64_t side) {
        const int64_t size[] = {side * count / 4 * ranks(), 2 * side, 2 * side};
        grid = hy_grid_of(3, size, 1);
        grid.periodic[0] = grid.periodic[1] = grid.periodic[2] = grid.corners = 1;
        for (int64_t k = static_cast<int64_t>(count) * rank(); k < static_cast<int64_t>(count) * (rank() + 1); k++)
            boxes.push_back({{k / 4 * side, k / 2 % 2 * side, k % 2 * side}, {side, side, side}});
    }

    hy_status create(hy_context *ctx, MPI_Comm comm, Halo &halo) const {
        return hy_halo_from_blocks(ctx, comm, &grid, boxes.data(), static_cast<int>(boxes.size()), nullptr, halo.out());
    }

    hy_grid grid{};
    std::vector<hy_box> boxes;
};

} // namespace

TEST_CASE("a mirror reflects scalars, vectors and coordinates, about a face or a cell") {
    const Values cells{0, 0, 1, 2, 3, 0, 0};
    const hy_component scalar{}, vector{HY_VECTOR, 0, 0, 0, 0}, sideways{HY_VECTOR, 1, HY_HIGH(0), 0, 0};
    const hy_component field{HY_PSEUDOVECTOR, 1, 0, 0, 0}, position{HY_COORDINATE, 0, 0, 0.5, 3.5};
    REQUIRE(across(HY_WALL_OPEN, cells, vector) == cells);
    REQUIRE(across(HY_WALL_MIRROR_FACE, cells, scalar) == Values{2, 1, 1, 2, 3, 3, 2});
    REQUIRE(across(HY_WALL_MIRROR_POINT, cells, scalar) == Values{3, 2, 1, 2, 3, 2, 1});
    REQUIRE(across(HY_WALL_MIRROR_FACE, cells, vector) == Values{-2, -1, 1, 2, 3, -3, -2});
    REQUIRE(across(HY_WALL_MIRROR_FACE, cells, sideways) == Values{2, 1, 1, 2, 3, -3, -2});
    REQUIRE(across(HY_WALL_MIRROR_FACE, cells, field) == Values{-2, -1, 1, 2, 3, -3, -2});
    REQUIRE(across(HY_WALL_MIRROR_FACE, {0, 0, 5, 6, 7, 8, 0, 0}, vector, 1) == Values{-7, -6, 5, 6, 7, 8, -7, -6});
    REQUIRE(across(HY_WALL_MIRROR_FACE, cells, position) == Values{-1, 0, 1, 2, 3, 4, 5});
    REQUIRE(across(HY_WALL_OPEN, cells, position, 0, true) == Values{-1, 0, 1, 2, 3, 4, 5});
}

TEST_CASE("an array needs no frame at an open wall") {
    Rig rig(EACH(host_ways()));
    const int64_t size = 3 * static_cast<int64_t>(ranks());
    const hy_grid grid = split(hy_grid_of(1, &size, 2)).grid;
    const Halo halo(rig.ctx, grid);
    const int64_t below = rank() > 0 ? 2 : 0, first = grid.box.first[0] - below;
    Values expected(below + 3 + (rank() + 1 < ranks() ? 2 : 0));
    std::iota(expected.begin(), expected.end(), first);
    Values values(expected.size(), -1);
    std::copy_n(&expected[below], 3, &values[below]);
    hy_field field = field_of(values);
    field.extents[0] = field.points;
    field.origin[0] = below;
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(values == expected);
}

TEST_CASE("guard cells beyond a wall are summed between the neighbours along it") {
    Rig rig;
    const int64_t size[] = {2 * static_cast<int64_t>(ranks()), 1};
    const int along_first[] = {ranks(), 1};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = 1;
    grid.low_wall[1] = HY_WALL_GUARD;
    const Halo halo(rig.ctx, split(grid, along_first).grid);
    Values charge(4 * 3, 1);
    const hy_field field = field_of(charge);
    REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), &field, 1, HY_SUM));
    REQUIRE(charge == Values{1, 1, 1, 2, 2, 1, 2, 2, 1, 1, 1, 1});
}

TEST_CASE("a tripolar fold turns the top row around, and a vector with it") {
    Rig rig(EACH(host_ways()));
    const int64_t size[] = {2 * static_cast<int64_t>(ranks()), 1}, first = 2 * static_cast<int64_t>(rank());
    const hy_grid grid = hy_grid_of(2, size, 0);
    const hy_patch owned{{{first, 0}, {2, 1}}, 0, {0, 0}, {0, 0}};
    const hy_patch above{{{size[0] - 2 - first, 0}, {2, 1}}, 0, {1, 1}, {-1, -2}};
    Halo halo;
    REQUIRE_OK(hy_halo_from_patches(rig.ctx, MPI_COMM_WORLD, &grid, &owned, 1, &above, 1, nullptr, halo.out()));
    const double own = 2.0 * rank() + 1, opposite = 2.0 * ranks() + 1 - own;
    Values height{own, 0, own + 1, 0}, velocity = height;
    const hy_component east{HY_VECTOR, 0, 0, 0, 0};
    hy_field fields[] = {field_of(height), field_of(velocity)};
    fields[1].roles = &east;
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), fields, 2));
    REQUIRE(height == Values{own, opposite, own + 1, opposite - 1});
    REQUIRE(velocity == Values{own, -opposite, own + 1, 1 - opposite});
}

TEST_CASE("patches turn rows into columns, and an accumulation turns them back") {
    Rig rig(EACH(host_ways()));
    const int64_t n = ranks(), size[] = {n, n};
    const hy_grid grid = hy_grid_of(2, size, 0);
    const hy_patch row{{{rank(), 0}, {1, n}}, 0, {}, {}}, column{{{0, rank()}, {n, 1}}, 1, {}, {2, 1}};
    Halo halo;
    REQUIRE_OK(hy_halo_from_patches(rig.ctx, MPI_COMM_WORLD, &grid, &row, 1, &column, 1, nullptr, halo.out()));
    Values rows(n), columns(n), expected;
    std::iota(rows.begin(), rows.end(), 100.0 * rank());
    const hy_field arrays[] = {field_of(rows), field_of(columns)};
    const hy_field field = hy_field_of_blocks(arrays, 2, HY_F64);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    for (int r = 0; r < ranks(); r++)
        expected.push_back(100.0 * r + rank());
    REQUIRE(columns == expected);
    expected = rows;
    std::fill(rows.begin(), rows.end(), 0);
    REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), &field, 1, HY_REPLACE));
    REQUIRE(rows == expected);
}

TEST_CASE("all blocks go in one message a peer, and on a device in one kernel each way", "[peers]") {
    Rig rig(way(GENERATE("MPI", "GPU-aware MPI")));
    const Cubes cubes(16, 2);
    Halo halo;
    REQUIRE_OK(cubes.create(rig.ctx, MPI_COMM_WORLD, halo));
    Array array(rig.place, 16 * 64 * sizeof(double));
    std::vector<hy_field> blocks(16, array.field(HY_F64));
    for (size_t k = 0; k < blocks.size(); k++) {
        blocks[k].data = array.data() + k * 64 * sizeof(double);
        blocks[k].points = 64;
    }
    const hy_field field = hy_field_of_blocks(blocks.data(), 16, HY_F64);
    for (int round = 0; round < rounds_to_settle; round++)
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    mpi::Log log;
    const int64_t launches = fake::device().calls.count("launch");
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(log.take_sends().size() == (ranks() == 2 ? 1U : 2U));
    REQUIRE(fake::device().calls.count("launch") - launches == (rig.place.device != nullptr ? 2 : 0));
}

TEST_CASE("no rank holds all the blocks while it finds its neighbours", "[peers]") {
    Rig rig(way("MPI"));
    const auto peak = [&](int others) {
        // Rank 0 has four blocks. The others' are all far from it.
        Cubes cubes(rank() == 0 ? 4 : others, 1);
        cubes.grid.size[0] = 1 << 20;
        for (hy_box &box : cubes.boxes)
            box.first[0] = 2 * box.first[0] + (rank() == 0 ? 0 : 100);
        const int64_t before = os::heap_bytes();
        os::take_heap_peak();
        Halo halo;
        REQUIRE_OK(cubes.create(rig.ctx, MPI_COMM_WORLD, halo));
        return std::make_pair(os::take_heap_peak() - before, os::heap_bytes() - before);
    };
    peak(4);
    const auto few = peak(4), many = peak(400);
    const int64_t share = 400 * static_cast<int64_t>(ranks() - 1) / ranks();
    // The allocator rounds blocks up by an amount that varies. The others' boxes would take over 25,000 bytes.
    REQUIRE((rank() > 0 || many.second <= few.second + 1000));
    REQUIRE((rank() > 0 || many.first <= few.first + 8000 * share));
}

TEST_CASE("many small blocks, with more ghosts than a cache holds, are filled") {
    Rig rig;
    const int64_t side = 6, framed = side + 2, components = 8;
    const Cubes cubes(256, side);
    Halo halo;
    REQUIRE_OK(cubes.create(rig.ctx, MPI_COMM_WORLD, halo));
    std::vector<Values> arrays, expected;
    std::vector<hy_field> blocks;
    for (const hy_box &box : cubes.boxes) {
        Values &given = arrays.emplace_back(), &whole = expected.emplace_back();
        for (int64_t point = 0; point < framed * framed * framed; point++) {
            const int64_t at[] = {point / framed / framed - 1, point / framed % framed - 1, point % framed - 1};
            const bool owned = std::all_of(at, at + 3, [&](int64_t k) { return k >= 0 && k < side; });
            int64_t cell = 0;
            for (int axis = 0; axis < 3; axis++) {
                const int64_t size = cubes.grid.size[axis];
                cell = cell * size + (box.first[axis] + at[axis] + size) % size;
            }
            for (int64_t c = 0; c < components; c++) {
                whole.push_back(static_cast<double>(cell * components + c));
                given.push_back(owned ? whole.back() : -1);
            }
        }
        blocks.push_back(hy_field_of(given.data(), HY_F64, framed * framed * framed));
        blocks.back().components = components;
    }
    const hy_field field = hy_field_of_blocks(blocks.data(), static_cast<int>(blocks.size()), HY_F64);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE((arrays == expected));
}
