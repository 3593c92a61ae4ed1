// The points that a rank exchanges, in terms that every method can use.
#ifndef BENCH_PATTERN_HPP
#define BENCH_PATTERN_HPP

#include <halyard/grid.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

// Points of an array: a list, a box in a row-major cube, or a range.
struct Region {
    int64_t count = 0;
    std::vector<int32_t> list;
    int64_t first = 0;
    int64_t edge = 0; // of the cube; 0 unless this is a box
    std::array<int64_t, 3> shape{};

    static Region of_list(std::vector<int32_t> list);
    static Region of_range(int64_t first, int64_t count);
    static Region of_box(int64_t edge, const std::array<int64_t, 3> &corner, const std::array<int64_t, 3> &shape);

    bool is_range() const { return list.empty() && edge == 0; }
    int64_t at(int64_t k) const;

    // Work is shared out in units of this many points: the rows of a box, single points otherwise.
    int64_t unit() const { return edge ? shape[2] : 1; }
    int64_t units() const { return edge ? shape[0] * shape[1] : count; }
};

struct Link {
    int peer;
    Region region;
    Region source; // of a receive: the same points in the peer's array
};

// The k-th send to a peer meets that peer's k-th receive from it. Links with one peer are adjacent.
struct Pattern {
    int64_t points = 0; // in one field, ghosts included
    std::vector<Link> sends, recvs;
    std::optional<hy_grid> grid;

    int64_t sent_points() const;
};

// Each neighbour gets `count` of 4 * count owned points, chosen at random. Ghosts follow the owned points.
Pattern ring_pattern(int rank, int ranks, int64_t count, bool shuffled);

inline std::string ring_name(int64_t count, int fields) {
    return "ring-" + std::to_string(count) + "x" + std::to_string(fields);
}

// Cubes of `cells` cubed in a periodic row along `axis`, each framed by `width` layers on all sides.
Pattern cube_pattern(int rank, int ranks, int64_t cells, int width, int axis);

// The same cubes, `parts` of them along each axis, periodic along all. A rank has a link for each of its 6 faces,
// 12 edges and 8 corners. The last axis varies fastest with the rank.
Pattern decomposition_pattern(int rank, const std::array<int, 3> &parts, int64_t cells, int width, bool corners);

// The exchange of cube_pattern along axis 0 as whole planes, frame included, which are contiguous and need no packing.
Pattern whole_planes(const Pattern &cubes);

} // namespace bench

#endif
