// The six panels of a cubed sphere, as a grid of 6 x n x n cells, and the patches that frame a part of one.
#ifndef HALYARD_EXAMPLES_SPHERE_CUBE_HPP
#define HALYARD_EXAMPLES_SPHERE_CUBE_HPP

#include <halyard/grid.h>

#include <array>
#include <vector>

namespace sphere {

// A direction in space: 1, 2 or 3 for x, y or z, negated for the opposite one.
using Direction = int;

// For each panel: where it faces, and where the grid's axes 1 and 2 point on it.
constexpr std::array<std::array<Direction, 3>, 6> panels{
    {{1, 2, 3}, {2, -1, 3}, {3, -1, -2}, {-1, -3, -2}, {-2, -3, 1}, {-3, 2, 1}}};

// The strip of ghosts beside a tile that lies on the next panel. `axis` is 1 or 2, and `side` is -1 or 1.
inline hy_patch across_edge(const hy_patch &tile, int64_t n, int axis, int side) {
    const std::array<Direction, 3> &own = panels[tile.box.first[0]];
    const int along = 3 - axis;
    hy_patch strip{{{0, 0, 0}, {1, 1, 1}}, tile.block, {0, 0, 0}, {1, 0, 0}};
    while (panels[strip.box.first[0]][0] != side * own[axis])
        strip.box.first[0]++;
    for (int theirs = 1; theirs < 3; theirs++) {
        const Direction direction = panels[strip.box.first[0]][theirs];
        if (std::abs(direction) == std::abs(own[0])) { // over the edge, a path heads away from where this panel faces
            const bool inwards = direction == -own[0];
            strip.box.first[theirs] = inwards ? 0 : n - 1;
            strip.axes[theirs] = (inwards ? side : -side) * (1 + axis);
            strip.at[axis] = side < 0 ? -1 : tile.box.count[axis];
        } else {
            const bool same_way = direction == own[along];
            const int64_t first = tile.box.first[along], count = tile.box.count[along];
            strip.box.first[theirs] = same_way ? first : n - first - count;
            strip.box.count[theirs] = count;
            strip.axes[theirs] = same_way ? 1 + along : -1 - along;
            strip.at[along] = same_way ? 0 : count - 1;
        }
    }
    return strip;
}

// Appends the four strips of one layer around a tile.
inline void want_frame(const hy_patch &tile, int64_t n, std::vector<hy_patch> &wanted) {
    for (int axis = 1; axis < 3; axis++) {
        for (const int side : {-1, 1}) {
            hy_patch strip = tile;
            strip.at[axis] = side < 0 ? -1 : tile.box.count[axis];
            strip.box.first[axis] += strip.at[axis];
            strip.box.count[axis] = 1;
            const bool on_panel = strip.box.first[axis] >= 0 && strip.box.first[axis] < n;
            wanted.push_back(on_panel ? strip : across_edge(tile, n, axis, side));
        }
    }
}

} // namespace sphere

#endif
