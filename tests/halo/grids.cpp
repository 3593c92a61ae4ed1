// Exchanges on grids, and the balanced split.
#include "halo/testing.hpp"

#include <algorithm>
#include <cstring>

using namespace hytest;

namespace {

hy_grid cube(int dims, int64_t side, int width, bool periodic, bool corners) {
    const int64_t size[] = {side, side, side, side};
    hy_grid grid = hy_grid_of(dims, size, width);
    std::fill_n(grid.periodic, dims, periodic ? 1 : 0);
    grid.corners = corners ? 1 : 0;
    return grid;
}

int64_t wrap(int64_t cell, int64_t size) {
    return (cell % size + size) % size;
}

// Ten steps of a lopsided nine-point stencil on a periodic square, in a frame of one layer.
std::vector<double> smooth(hy_context *ctx, MPI_Comm comm, const hy_grid &grid) {
    Halo halo;
    REQUIRE_OK(hy_halo_from_grid(ctx, comm, &grid, nullptr, halo.out()));
    const int64_t rows = grid.box.count[0];
    const int64_t columns = grid.box.count[1];
    std::vector<double> u((rows + 2) * (columns + 2), __builtin_nan(""));
    const auto at = [&](int64_t cell) { return (cell / columns + 1) * (columns + 2) + cell % columns + 1; };
    for (int64_t cell = 0; cell < rows * columns; cell++)
        write_element(&u[at(cell)], HY_F64, 8,
                      formula((grid.box.first[0] + cell / columns) * 8 + grid.box.first[1] + cell % columns, 0, 0));
    std::vector<double> owned(rows * columns);
    for (int step = 0; step < 10; step++) {
        const hy_field field = hy_field_of(u.data(), HY_F64, static_cast<int64_t>(u.size()));
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        std::fill(owned.begin(), owned.end(), 0);
        for (int64_t cell = 0; cell < rows * columns; cell++)
            for (int k = 0; k < 9; k++)
                owned[cell] += u[at(cell) + (k / 3 - 1) * (columns + 2) + k % 3 - 1] * (k + 1) / 45;
        for (int64_t cell = 0; cell < rows * columns; cell++)
            u[at(cell)] = owned[cell];
    }
    return owned;
}

} // namespace

TEST_CASE("a periodic line wraps, however narrow the boxes are beside the halo", "[gpu]") {
    Rig rig(EACH(main_ways()));
    for (const int width : {1, 2, 3, 19}) {
        const hy_grid grid = split(cube(1, 8, width, true, false)).grid;
        const Halo halo(rig.ctx, grid);
        const int64_t points = grid.box.count[0] + 2 * width;
        Array array(rig.place, static_cast<size_t>(points));
        const hy_field field = array.field(HY_U8);
        for (int round = 0; round < 4; round++) {
            const auto number = [&](int64_t first, int64_t last) {
                for (int64_t k = first; k < last; k++)
                    array.image()[k] = static_cast<unsigned char>(10 * round + wrap(grid.box.first[0] + k - width, 8));
            };
            std::memset(array.image(), poison, array.size());
            number(width, points - width);
            array.store();
            REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
            number(0, points);
            REQUIRE(array.differences() == "");
        }
    }
}

TEST_CASE("a nine-point stencil on a periodic square gives the bits of one rank") {
    Rig rig(EACH(host_ways()));
    hy_grid whole = cube(2, 8, 1, true, true);
    const hy_grid part = split(whole).grid;
    REQUIRE_OK(hy_grid_split(&whole, 0, 1, nullptr));
    const std::vector<double> serial = smooth(rig.ctx, MPI_COMM_SELF, whole);
    const std::vector<double> mine = smooth(rig.ctx, MPI_COMM_WORLD, part);
    const int64_t columns = part.box.count[1];
    for (int64_t cell = 0; cell < cells_of(part.box, 2); cell++)
        REQUIRE(mine[cell] == serial[(part.box.first[0] + cell / columns) * 8 + part.box.first[1] + cell % columns]);
}

TEST_CASE("faces, edges and corners arrive in one round, and ghosts outside the grid stay as they were") {
    Rig rig(way(GENERATE("shared memory", "MPI in place", "IPC")));
    for (int variant = 0; variant < 12; variant++) {
        CAPTURE(variant);
        const int dims = 2 + variant / 4;
        const int along_first[] = {ranks(), 1, 1, 1};
        const hy_grid grid = cube(dims, dims == 4 ? 4 : 8, dims == 3 ? 2 : 1, (variant & 1) != 0, (variant & 2) != 0);
        const Decomposition parts = split(grid, variant == 5 ? along_first : nullptr);
        const Halo halo(rig.ctx, parts.grid);
        Fields fields(rig.place);
        add_grid_field(fields, parts);
        REQUIRE(exchange_rounds(halo, fields, 3) == "");
    }
}

TEST_CASE("one grid halo serves every layout, and leaves a wider frame alone", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const int64_t size[] = {5, 7, 3};
    hy_grid grid = hy_grid_of(3, size, 1);
    grid.periodic[0] = grid.periodic[2] = grid.corners = 1;
    grid.low[1] = 0;
    grid.high[1] = 2;
    const Decomposition parts = split(grid);
    const Halo halo(rig.ctx, parts.grid);
    Fields fields(rig.place);
    for (int k = 0; k < 16; k++) {
        const int bits = (k + 5 * rank()) % 16;
        add_grid_field(fields, parts, {HY_F32, 2}, 0, {(bits & 1) != 0, (bits & 2) != 0, bits & 4, (bits & 8) != 0});
    }
    REQUIRE(exchange_rounds(halo, fields, 4) == "");
}

TEST_CASE("a face field's last point is a ghost, except at the end of an axis that is not periodic") {
    Rig rig;
    const bool periodic = GENERATE(false, true);
    const hy_grid grid = split(cube(1, 12, 1, periodic, false)).grid;
    const Halo halo(rig.ctx, grid);
    std::vector<int64_t> values;
    std::vector<int64_t> expected;
    const int64_t first = grid.box.first[0];
    const int64_t end = first + grid.box.count[0];
    for (int64_t face = first - 1; face <= end + 1; face++) {
        const bool owned = (face >= first && face < end) || (!periodic && face == 12 && end == 12);
        values.push_back(owned ? face : -1);
        expected.push_back(periodic ? wrap(face, 12) : face <= 12 ? face : -1);
    }
    hy_field field = hy_field_of(values.data(), HY_I64, static_cast<int64_t>(values.size()));
    field.staggered = 1;
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(values == expected);
}

TEST_CASE("a vertex is summed over all the boxes that hold it, wherever the holes are") {
    Rig rig;
    const int periodic = GENERATE(0, 1);
    for (unsigned present = 1; present < 16; present++) { // a bit for each of 2 x 2 boxes
        if (__builtin_popcount(present) > ranks())
            continue;
        CAPTURE(present, periodic);
        hy_grid grid = cube(2, 4, 0, periodic != 0, false);
        for (int box = 0, taken = 0; box < 4; box++)
            if ((present >> box & 1U) != 0 && taken++ == rank())
                grid.box = {{box / 2 * 2, box % 2 * 2}, {2, 2}};
        const Halo halo(rig.ctx, grid);
        std::vector<int32_t> sums(grid.box.count[0] > 0 ? 9 : 0, 1);
        hy_field field = hy_field_of(sums.data(), HY_I32, static_cast<int64_t>(sums.size()));
        field.staggered = 3;
        REQUIRE_OK(hy_halo_assemble(halo, hy_solo(), &field, 1, HY_SUM));
        for (int point = 0; point < static_cast<int>(sums.size()); point++) {
            const int64_t i = grid.box.first[0] + point / 3, j = grid.box.first[1] + point % 3;
            const int64_t period = periodic != 0 ? 4 : 5;
            int holders = 0;
            for (int k = 0; k < 4 * 9; k++) // every point of every box
                holders += (present >> k / 9 & 1U) != 0 && (k / 18 * 2 + k % 9 / 3) % period == i % period &&
                           (k / 9 % 2 * 2 + k % 3) % period == j % period;
            REQUIRE(sums[point] == holders);
        }
    }
}

TEST_CASE("cell, face and vertex fields travel in one message a peer", "[peers]") {
    Rig rig(way("MPI"));
    hy_grid grid = cube(3, 6, 1, true, GENERATE(false, true));
    grid.periodic[1] = 0;
    const Decomposition parts = split(grid);
    const Halo halo(rig.ctx, parts.grid);
    Fields fields(rig.place);
    for (int staggered = 0; staggered < 8; staggered++)
        add_grid_field(fields, parts, {HY_I16}, staggered);
    REQUIRE(exchange_rounds(halo, fields, rounds_to_settle) == "");

    mpi::Log log;
    REQUIRE(exchange_rounds(halo, fields, 1) == "");
    std::vector<int> messages(ranks());
    for (const mpi::Message &message : log.take_sends())
        messages[message.peer]++;
    REQUIRE(*std::max_element(messages.begin(), messages.end()) == 1);
}

TEST_CASE("a grid halo keeps boxes, not an index for each point") {
    Rig rig;
    const Halo first(rig.ctx, split(cube(3, 8, 1, true, true)).grid);
    const auto cost = [&](int64_t side) {
        const int64_t before = os::heap_bytes();
        os::take_heap_peak();
        const Halo halo(rig.ctx, split(cube(3, side, 2, true, true)).grid);
        return os::take_heap_peak() - before;
    };
    const int64_t small = cost(16);
    REQUIRE(cost(100000) <= 2 * small);
}

TEST_CASE("the balanced split tiles the grid, with boxes that differ by a cell at most") {
    const int64_t size[] = {13, 5, 22};
    for (int count = 1; count <= 30; count++) {
        CAPTURE(count);
        std::vector<int> owners(13 * 5 * 22);
        std::vector<hy_box> boxes;
        for (int r = 0; r < count; r++) {
            hy_grid grid = hy_grid_of(3, size, 1);
            REQUIRE_OK(hy_grid_split(&grid, r, count, nullptr));
            const hy_box &box = boxes.emplace_back(grid.box);
            for (int64_t k = 0; k < cells_of(box, 3); k++) {
                const int64_t row = k / box.count[2];
                owners.at(((box.first[0] + row / box.count[1]) * 5 + box.first[1] + row % box.count[1]) * 22 +
                          box.first[2] + k % box.count[2])++;
            }
        }
        REQUIRE(owners == std::vector<int>(owners.size(), 1));
        for (int axis = 0; axis < 3; axis++) {
            const auto [least, most] = std::minmax_element(
                boxes.begin(), boxes.end(), [&](auto &a, auto &b) { return a.count[axis] < b.count[axis]; });
            REQUIRE(most->count[axis] - least->count[axis] <= 1);
        }
    }
}

TEST_CASE("the balanced split has the least surface, obeys given parts, and varies the last axis fastest") {
    const auto box_of = [](std::vector<int64_t> size, int r, int count, std::vector<int> parts) {
        hy_grid grid = hy_grid_of(2, size.data(), 1);
        REQUIRE_OK(hy_grid_split(&grid, r, count, parts.empty() ? nullptr : parts.data()));
        return Indices{grid.box.first[0], grid.box.first[1], grid.box.count[0], grid.box.count[1]};
    };
    REQUIRE(box_of({64, 64}, 1, 4, {}) == Indices{0, 32, 32, 32});
    REQUIRE(box_of({400, 8}, 1, 4, {}) == Indices{100, 0, 100, 8});
    REQUIRE(box_of({400, 8}, 1, 4, {1, 0}) == Indices{0, 2, 400, 2});
    REQUIRE(box_of({60, 60}, 5, 6, {3, 2}) == Indices{40, 30, 20, 30});

    hy_grid grid = cube(2, 8, 1, false, false);
    const int too_many[] = {3, 2};
    const int no_divisor[] = {3, 0};
    REQUIRE(hy_grid_split(&grid, 0, 4, too_many) == HY_ERR_ARGUMENT);
    REQUIRE(hy_grid_split(&grid, 0, 4, no_divisor) == HY_ERR_ARGUMENT);
    REQUIRE(hy_grid_split(&grid, 4, 4, nullptr) == HY_ERR_ARGUMENT);
    REQUIRE(hy_grid_split(&grid, 0, 0, nullptr) == HY_ERR_ARGUMENT);
    REQUIRE(hy_grid_split(nullptr, 0, 1, nullptr) == HY_ERR_ARGUMENT);
    REQUIRE(cells_of(grid.box, 2) == 0);
}

TEST_CASE("so many ghosts that they are written past the cache leave the gaps between their rows alone") {
    const int64_t row = GENERATE(67, 301), planes = 4, rows = (1 << 18) / row + 1, pitch = row + 2;
    if (rank() != 0)
        return;
    Context ctx;
    Halo halo;
    const int64_t size[] = {planes, rows, row};
    hy_grid grid = hy_grid_of(3, size, 0);
    grid.periodic[0] = grid.low[2] = grid.high[2] = 1;
    grid.low[0] = grid.high[0] = planes;
    std::copy_n(size, 3, grid.box.count);
    hy_options options{};
    options.stores = HY_STORES_STREAMING;
    REQUIRE_OK(hy_halo_from_grid(ctx, MPI_COMM_SELF, &grid, &options, halo.out()));

    const int64_t owned = planes * rows * pitch;
    const auto expected = [&](int64_t at) { return at % pitch == 0 || at % pitch > row ? -at : at % owned; };
    std::vector<int64_t> values(3 * owned);
    for (int64_t at = 0; at < 3 * owned; at++)
        values[at] = at / owned == 1 ? expected(at) : -at;
    const hy_field field = hy_field_of(values.data(), HY_I64, 3 * owned);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    int64_t wrong = 0;
    for (int64_t at = 0; at < 3 * owned; at++)
        wrong += values[at] != expected(at) ? 1 : 0;
    REQUIRE(wrong == 0);
}
