#include "tilings.hpp"

#include "../run.hpp"

#include <algorithm>
#include <cstdlib>

namespace hytest {
namespace {

int array_axis(const hy_patch &patch, int axis) {
    return patch.axes[axis] == 0 ? axis : std::abs(patch.axes[axis]) - 1;
}

int direction(const hy_patch &patch, int axis) {
    return patch.axes[axis] < 0 ? -1 : 1;
}

Spot in_array(int dims, const hy_patch &patch, const Spot &global) {
    Spot spot{};
    for (int axis = 0; axis < dims; axis++)
        spot[array_axis(patch, axis)] = 2 * patch.at[array_axis(patch, axis)] + 1 +
                                        direction(patch, axis) * (global[axis] - 2 * patch.box.first[axis] - 1);
    return spot;
}

// Nothing if the patch does not span the spot.
std::optional<Spot> in_grid(int dims, const hy_patch &patch, const Spot &spot) {
    Spot global{};
    for (int axis = 0; axis < dims; axis++) {
        const int along = array_axis(patch, axis);
        const int64_t steps = direction(patch, axis) * (spot[along] - 2 * patch.at[along] - 1) + 1;
        if (steps < 0 || steps > 2 * patch.box.count[axis] || patch.box.count[axis] == 0)
            return std::nullopt;
        global[axis] = 2 * patch.box.first[axis] + steps;
    }
    return global;
}

void include(int dims, hy_box &bounds, const hy_patch &patch) {
    Spot ends[2] = {};
    for (int axis = 0; axis < dims; axis++) {
        ends[0][axis] = 2 * patch.box.first[axis] + 1;
        ends[1][axis] = ends[0][axis] + 2 * (patch.box.count[axis] - 1);
    }
    for (const Spot &end : ends) {
        const Spot spot = in_array(dims, patch, end);
        const bool empty = bounds.count[0] == 0;
        for (int axis = 0; axis < dims; axis++) {
            const int64_t cell = (spot[axis] - 1) / 2, stop = bounds.first[axis] + bounds.count[axis];
            bounds.first[axis] = empty ? cell : std::min(bounds.first[axis], cell);
            bounds.count[axis] = (empty ? cell + 1 : std::max(stop, cell + 1)) - bounds.first[axis];
        }
    }
}

// The cells that a patch owns beyond one of its ends.
int64_t guards(const hy_grid &grid, const hy_patch &patch, int axis, bool high) {
    if (high)
        return grid.high_wall[axis] == HY_WALL_GUARD && patch.box.first[axis] + patch.box.count[axis] == grid.size[axis]
                   ? grid.high[axis]
                   : 0;
    return grid.low_wall[axis] == HY_WALL_GUARD && patch.box.first[axis] == 0 ? grid.low[axis] : 0;
}

// Brings a spot into the grid, one period or mirror at a time.
void fold(const hy_grid &grid, Spot &global, Origin &origin, std::array<int, HY_MAX_DIMS> &signs) {
    for (int axis = 0; axis < grid.dims;) {
        const int64_t length = 2 * grid.size[axis];
        const int64_t low = grid.low_wall[axis] == HY_WALL_MIRROR_POINT ? 1 : 0;
        const int64_t high = length - (grid.high_wall[axis] == HY_WALL_MIRROR_POINT || grid.periodic[axis] ? 1 : 0);
        const bool above = global[axis] > high;
        const hy_wall wall = above ? grid.high_wall[axis] : grid.low_wall[axis];
        const bool mirror = wall == HY_WALL_MIRROR_FACE || wall == HY_WALL_MIRROR_POINT;
        if ((!above && global[axis] >= low) || (!mirror && grid.periodic[axis] == 0)) {
            axis++;
            continue;
        }
        origin.crossed.push_back(2 * axis + (above ? 1 : 0));
        signs[axis] *= mirror ? -1 : 1;
        global[axis] = mirror ? 2 * (above ? high : low) - global[axis] : global[axis] + (above ? -length : length);
    }
}

// The patch that owns a spot of the grid, by the rule of grid.h. Sets the origin's tile and spot.
const hy_patch *find_owner(const Tiling &tiling, const Spot &global, Origin &origin) {
    const hy_grid &grid = tiling.grid;
    for (int set = 0; set < 1 << grid.dims; set++) {
        for (size_t tile = 0; tile < tiling.tiles.size(); tile++) {
            for (const hy_patch &patch : tiling.tiles[tile].owned) {
                Spot seen = global;
                bool holds = true;
                int wrapped = 0;
                for (int axis = 0; axis < grid.dims && holds; axis++) {
                    const bool lower = (set >> axis & 1) != 0;
                    if (lower && seen[axis] == 0 && grid.periodic[axis] != 0) {
                        seen[axis] = 2 * grid.size[axis];
                        wrapped |= 1 << axis;
                    }
                    const int64_t cell = (seen[axis] >> 1) - (lower ? 1 : 0) - patch.box.first[axis];
                    holds = (!lower || seen[axis] % 2 == 0) && cell >= -guards(grid, patch, axis, false) &&
                            cell < patch.box.count[axis] + guards(grid, patch, axis, true);
                }
                if (!holds)
                    continue;
                for (int axis = 0; axis < grid.dims; axis++)
                    if ((wrapped >> axis & 1) != 0)
                        origin.crossed.push_back(2 * axis);
                origin.tile = tile;
                origin.spot = in_array(grid.dims, patch, seen);
                return &patch;
            }
        }
    }
    return nullptr;
}

std::optional<Origin> origin_through(const Tiling &tiling, const hy_patch &patch, Spot global) {
    Origin origin{0, {}, {0, 1, 2, 3}, {1, 1, 1, 1}, {}};
    std::array<int, HY_MAX_DIMS> signs{1, 1, 1, 1};
    fold(tiling.grid, global, origin, signs);
    const hy_patch *owner = find_owner(tiling, global, origin);
    if (owner == nullptr)
        return std::nullopt;
    for (int axis = 0; axis < tiling.grid.dims; axis++) {
        origin.axis[array_axis(patch, axis)] = array_axis(*owner, axis);
        origin.sign[array_axis(patch, axis)] = direction(patch, axis) * signs[axis] * direction(*owner, axis);
    }
    return origin;
}

bool selected(const Tiling &tiling, const Tile &tile, const Spot &spot, const hy_field &field) {
    const hy_grid &grid = tiling.grid;
    int outside = 0;
    for (int axis = 0; axis < grid.dims && !tile.owned.empty(); axis++) {
        const int64_t below = 2 * (tile.cells.first[axis] - guards(grid, tile.owned[0], axis, false)) - spot[axis];
        const int64_t above = spot[axis] - 2 * (tile.cells.first[axis] + tile.cells.count[axis] +
                                                guards(grid, tile.owned[0], axis, true));
        if (below <= 0 && above <= 0)
            continue;
        outside++;
        if ((field.depth > 0 && std::max(below, above) > 2 * field.depth) ||
            (field.sides != 0 && (field.sides & (below > 0 ? HY_LOW(axis) : HY_HIGH(axis))) == 0))
            return false;
    }
    return outside <= 1 || (field.faces_only == 0 && (tiling.patches || grid.corners != 0));
}

hy_grid random_grid(Random &random, bool patches) {
    const int longest[] = {24, 10, 5, 3};
    hy_grid grid{};
    grid.dims = random.pick<int>({1, 2, 2, 2, 3, 3, 4});
    grid.corners = random.between(0, 1);
    for (int axis = 0; axis < grid.dims; axis++) {
        grid.size[axis] = random.between(1, longest[grid.dims - 1]);
        grid.periodic[axis] = random.one_in(3) ? 1 : 0;
        grid.low[axis] = patches ? 0 : random.between(0, 5 - grid.dims);
        grid.high[axis] = patches ? 0 : random.between(0, 5 - grid.dims);
        for (hy_wall *wall : {&grid.low_wall[axis], &grid.high_wall[axis]}) {
            *wall = static_cast<hy_wall>(grid.periodic[axis] != 0 ? 0 : random.between(0, patches ? 2 : 3));
            *wall = *wall == HY_WALL_MIRROR_POINT && grid.size[axis] == 1 ? HY_WALL_MIRROR_FACE : *wall;
        }
    }
    return grid;
}

std::vector<hy_box> random_boxes(Random &random, const hy_grid &grid) {
    hy_box whole{};
    std::copy_n(grid.size, grid.dims, whole.count);
    std::vector<hy_box> boxes = random_pieces(random, whole, grid.dims, random.between(1, 3 * ranks()));
    if (random.one_in(3))
        boxes.resize(boxes.size() - boxes.size() / 3);
    return boxes;
}

Tile &add_tile(Tiling &tiling, int owner) {
    Tile tile;
    tile.rank = owner;
    for (const Tile &earlier : tiling.tiles)
        tile.block += earlier.rank == owner ? 1 : 0;
    return tiling.tiles.emplace_back(tile);
}

// A patch with random axes that fills these cells of its array. Where it lies in the grid is left to the caller.
hy_patch random_turn(Random &random, int dims, const hy_box &cells, int block) {
    std::vector<int> axes{1, 2, 3, 4};
    axes.resize(dims);
    const bool turned = !random.one_in(3);
    if (turned)
        random.shuffle(axes);
    hy_patch patch{};
    patch.block = block;
    for (int axis = 0; axis < dims; axis++) {
        const int along = axes[axis] - 1;
        patch.axes[axis] = !turned ? 0 : random.one_in(2) ? axes[axis] : -axes[axis];
        patch.box.count[axis] = cells.count[along];
        patch.at[along] = cells.first[along] + (patch.axes[axis] < 0 ? cells.count[along] - 1 : 0);
    }
    return patch;
}

// Adds the patch if all its cells have an owner.
void want(Tiling &tiling, size_t tile, const hy_patch &patch) {
    const int dims = tiling.grid.dims;
    for (int64_t cell = 0; cell < cells_of(patch.box, dims); cell++) {
        Spot global{};
        for (int64_t axis = 0, rest = cell; axis < dims; rest /= patch.box.count[axis++])
            global[axis] = 2 * (patch.box.first[axis] + rest % patch.box.count[axis]) + 1;
        if (!origin_through(tiling, patch, global))
            return;
    }
    tiling.tiles[tile].wanted.push_back(patch);
    include(dims, tiling.tiles[tile].frame, patch);
}

void want_from_anywhere(Random &random, Tiling &tiling, size_t tile, const hy_box &cells) {
    hy_patch patch = random_turn(random, tiling.grid.dims, cells, tiling.tiles[tile].block);
    for (int axis = 0; axis < tiling.grid.dims; axis++)
        patch.box.first[axis] = random.below(std::max<int64_t>(tiling.grid.size[axis] - patch.box.count[axis], 0) + 1) +
                                random.pick<int>({0, 0, 0, 0, -2, 1});
    want(tiling, tile, patch);
}

// As several patches that overlap each other and the owned one.
void want_frame(Random &random, Tiling &tiling, size_t tile) {
    for (int left = 3; left > 0; left--) {
        hy_patch patch = tiling.tiles[tile].owned[0];
        for (int axis = 0; axis < tiling.grid.dims; axis++) {
            const int below = random.between(0, tiling.grid.dims < 3 ? 2 : 1);
            patch.box.first[axis] -= below;
            patch.box.count[axis] += below + random.between(0, 1);
            patch.at[array_axis(patch, axis)] -= direction(patch, axis) * below;
        }
        want(tiling, tile, patch);
    }
}

} // namespace

void Tiling::add_block(int owner, const hy_box &box) {
    Tile &tile = add_tile(*this, owner);
    hy_patch patch{box, tile.block, {}, {}};
    if (cells_of(box, grid.dims) == 0)
        return;
    tile.owned.push_back(patch);
    include(grid.dims, tile.cells, patch);
    for (int axis = 0; axis < grid.dims; axis++) {
        patch.at[axis] = -grid.low[axis];
        patch.box.first[axis] -= grid.low[axis];
        patch.box.count[axis] += grid.low[axis] + grid.high[axis];
    }
    tile.wanted.push_back(patch);
    include(grid.dims, tile.frame, patch);
}

hy_status Tiling::create(hy_context *ctx, hy_halo **out) const {
    std::vector<hy_box> boxes;
    std::vector<hy_patch> owned, wanted;
    for (const Tile &tile : tiles) {
        if (tile.rank != rank())
            continue;
        boxes.push_back(tile.owned.empty() ? hy_box{} : tile.owned[0].box);
        owned.push_back({{}, tile.block, {}, {}}); // empty, but it counts the block
        owned.insert(owned.end(), tile.owned.begin(), tile.owned.end());
        wanted.insert(wanted.end(), tile.wanted.begin(), tile.wanted.end());
    }
    if (!patches)
        return hy_halo_from_blocks(ctx, MPI_COMM_WORLD, &grid, boxes.data(), static_cast<int>(boxes.size()), nullptr,
                                   out);
    return hy_halo_from_patches(ctx, MPI_COMM_WORLD, &grid, owned.data(), static_cast<int>(owned.size()), wanted.data(),
                                static_cast<int>(wanted.size()), nullptr, out);
}

std::optional<Origin> Tiling::origin_of(size_t tile, const Spot &spot, const hy_field &field) const {
    if (!selected(*this, tiles[tile], spot, field))
        return std::nullopt;
    for (const auto *list : {&tiles[tile].owned, &tiles[tile].wanted}) {
        for (const hy_patch &patch : *list) {
            const std::optional<Spot> global = in_grid(grid.dims, patch, spot);
            std::optional<Origin> origin = global ? origin_through(*this, patch, *global) : std::nullopt;
            if (origin && origin->tile == tile && origin->spot == spot && (list == &tiles[tile].owned || !patches))
                return std::nullopt;
            if (global && list == &tiles[tile].wanted)
                return origin;
        }
    }
    return std::nullopt;
}

Tiling random_blocks(Random &random) {
    Tiling tiling;
    tiling.grid = random_grid(random, false);
    for (const hy_box &box : random_boxes(random, tiling.grid))
        tiling.add_block(random.between(0, ranks() - 1), box);
    return tiling;
}

Tiling equal_blocks(Random &random) {
    Tiling tiling;
    hy_grid &grid = tiling.grid = random_grid(random, false);
    hy_box box{};
    int64_t count = 1;
    for (int axis = 0; axis < grid.dims; axis++) {
        box.count[axis] = random.between(1, 5 - grid.dims);
        grid.size[axis] = box.count[axis] * (grid.dims == 1 ? 12 : grid.dims == 2 || axis == 0 ? 4 : 2);
        count *= grid.size[axis] / box.count[axis];
    }
    for (int64_t block = 0; block < count; block++) {
        for (int64_t axis = 0, rest = block; axis < grid.dims; rest /= grid.size[axis] / box.count[axis], axis++)
            box.first[axis] = rest * box.count[axis] % grid.size[axis];
        tiling.add_block(static_cast<int>(block * ranks() / count), box);
    }
    return tiling;
}

Tiling random_patches(Random &random) {
    Tiling tiling;
    tiling.patches = true;
    tiling.grid = random_grid(random, true);
    const int dims = tiling.grid.dims;
    for (const hy_box &box : random_boxes(random, tiling.grid)) {
        if (cells_of(box, dims) == 0)
            continue;
        Tile &tile = add_tile(tiling, random.between(0, ranks() - 1));
        hy_patch patch = random_turn(random, dims, box, tile.block);
        patch.box = box;
        for (int axis = 0; axis < dims; axis++)
            patch.at[array_axis(patch, axis)] = random.between(-1, 1) + (patch.axes[axis] < 0 ? box.count[axis] : 0);
        tile.owned.push_back(patch);
        include(dims, tile.cells, patch);
        tile.frame = tile.cells;
    }
    for (size_t tile = 0, owners = tiling.tiles.size(); tile < owners; tile++) {
        const bool strips = random.one_in(2);
        if (!strips)
            want_frame(random, tiling, tile);
        for (int side = 0; side < 2 * dims && strips; side++) {
            hy_box strip = tiling.tiles[tile].cells;
            const int64_t width = random.between(1, 2);
            strip.first[side / 2] += side % 2 == 0 ? -width : strip.count[side / 2];
            strip.count[side / 2] = width;
            want_from_anywhere(random, tiling, tile, strip);
        }
        add_tile(tiling, random.between(0, ranks() - 1));
        hy_box cells{};
        for (int axis = 0; axis < dims; axis++)
            cells.count[axis] = 1 + random.below(tiling.grid.size[axis]);
        want_from_anywhere(random, tiling, tiling.tiles.size() - 1, cells);
    }
    for (Tile &tile : tiling.tiles) {
        for (int axis = 0; axis < dims && tile.frame.count[0] > 0; axis++) {
            tile.frame.count[axis] += std::max<int64_t>(tile.frame.first[axis], 0);
            tile.frame.first[axis] = std::min<int64_t>(tile.frame.first[axis], 0);
        }
    }
    return tiling;
}

Tiling equal_patches(Random &random) {
    constexpr int64_t edge = 2, count = 16;
    const int64_t size[] = {count * edge, edge};
    const int dims = random.between(1, 2);
    const uint64_t turn = random.next();
    Tiling tiling;
    tiling.patches = true;
    tiling.grid = hy_grid_of(dims, size, 0);
    for (int64_t k = 0; k < count; k++) {
        Tile &tile = add_tile(tiling, static_cast<int>(k * ranks() / count));
        hy_patch patch{};
        patch.block = tile.block;
        patch.box = {{k * edge}, {edge, dims > 1 ? edge : 0}};
        tile.owned.push_back(patch);
        include(dims, tile.cells, patch);
        tile.frame = tile.cells;
    }
    for (int64_t k = 0; k < count; k++) {
        // Each array wants a row beyond the two halves, so that all have one size.
        for (const int64_t row : {0, 1, 3}) {
            if (row == 1 && random.one_in(2))
                continue;
            Random same(turn);
            hy_patch patch = random_turn(same, dims, {{edge + row}, {1, edge}}, tiling.tiles[k].block);
            for (int axis = 0; axis < dims; axis++)
                patch.box.first[axis] =
                    (axis == 0 ? (k + 1) % count * edge : 0) + (patch.box.count[axis] == 1 ? row % 2 : 0);
            want(tiling, k, patch);
        }
    }
    return tiling;
}

} // namespace hytest
