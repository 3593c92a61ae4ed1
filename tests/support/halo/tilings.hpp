// Blocks and patches as a whole: every rank knows all of them, and works out point by point where each ghost comes
// from.
#ifndef HYTEST_HALO_TILINGS_HPP
#define HYTEST_HALO_TILINGS_HPP

#include "grids.hpp"

#include <array>
#include <optional>

namespace hytest {

// A position in half cells: cell i is at 2i + 1, and the face below it at 2i.
using Spot = std::array<int64_t, HY_MAX_DIMS>;

// One array. As a block of a grid, it owns one patch and wants its frame.
struct Tile {
    int rank = 0, block = 0;
    std::vector<hy_patch> owned, wanted;
    hy_box cells{}; // the bounds of the owned ones, in the array
    hy_box frame{}; // the array's default extent
};

// Where a ghost's value comes from.
struct Origin {
    size_t tile;
    Spot spot;
    std::array<int, HY_MAX_DIMS> axis, sign; // for each axis of the ghost's array
    std::vector<int> crossed;                // the ends of the grid on the way there, as 2 * axis + high
};

struct Tiling {
    hy_grid grid{};
    bool patches = false;
    std::vector<Tile> tiles;

    void add_block(int owner, const hy_box &box);
    hy_status create(hy_context *ctx, hy_halo **out) const;
    // Of a spot in a tile's array, for a field with this depth and these sides. Nothing if it is left alone.
    std::optional<Origin> origin_of(size_t tile, const Spot &spot, const hy_field &field) const;
};

// Any walls and widths, up to three boxes a rank, and perhaps holes.
Tiling random_blocks(Random &random);
// The same with many boxes of one size, most of which lie beside others of their rank.
Tiling equal_blocks(Random &random);
// Arrays with any axes, which want frames, strips from anywhere beside their cells, or other boxes.
Tiling random_patches(Random &random);
// A row of equal arrays. Each wants one half of the next or both, and all turn them alike.
Tiling equal_patches(Random &random);

} // namespace hytest

#endif
