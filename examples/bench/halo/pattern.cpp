#include "halo/pattern.hpp"

#include "core/method.hpp"

#include <algorithm>
#include <random>

namespace bench {
namespace {

constexpr int64_t owned_per_sent = 4;

// Any rank can recompute the list of any other.
Region chosen_points(int rank, int side, int64_t count, bool shuffled) {
    std::mt19937_64 random(example::scramble(2 * rank + side));
    const int64_t owned = owned_per_sent * count;
    std::vector<int32_t> list;
    for (int64_t point = 0; point < owned; ++point)
        if (random() % (owned - point) < count - list.size())
            list.push_back(static_cast<int32_t>(point));
    if (shuffled)
        std::shuffle(list.begin(), list.end(), random);
    return Region::of_list(std::move(list));
}

// Side 0 sends downwards, so its data comes from above.
int neighbour(int rank, int ranks, int side) {
    return (rank + (side == 0 ? ranks - 1 : 1)) % ranks;
}

} // namespace

Region Region::of_list(std::vector<int32_t> list) {
    const auto count = static_cast<int64_t>(list.size());
    if (std::adjacent_find(list.begin(), list.end(), [](int32_t a, int32_t b) { return b != a + 1; }) == list.end())
        return of_range(list.empty() ? 0 : list.front(), count);
    return {count, std::move(list), 0, 0, {}};
}

Region Region::of_range(int64_t first, int64_t count) {
    return {count, {}, first, 0, {}};
}

Region Region::of_box(int64_t edge, const std::array<int64_t, 3> &corner, const std::array<int64_t, 3> &shape) {
    return {shape[0] * shape[1] * shape[2], {}, (corner[0] * edge + corner[1]) * edge + corner[2], edge, shape};
}

int64_t Region::at(int64_t k) const {
    if (!list.empty())
        return list[k];
    if (edge == 0)
        return first + k;
    const int64_t row = k / shape[2];
    return first + (row / shape[1] * edge + row % shape[1]) * edge + k % shape[2];
}

int64_t Pattern::sent_points() const {
    int64_t total = 0;
    for (const Link &link : sends)
        total += link.region.count;
    return total;
}

Pattern ring_pattern(int rank, int ranks, int64_t count, bool shuffled) {
    Pattern pattern;
    pattern.points = (owned_per_sent + 2) * count;
    for (int side = 0; side < 2; ++side) {
        const int from = neighbour(rank, ranks, 1 - side);
        pattern.sends.push_back({neighbour(rank, ranks, side), chosen_points(rank, side, count, shuffled), {}});
        pattern.recvs.push_back({from, Region::of_range((owned_per_sent + side) * count, count),
                                 chosen_points(from, side, count, shuffled)});
    }
    return pattern;
}

Pattern cube_pattern(int rank, int ranks, int64_t cells, int width, int axis) {
    const int64_t edge = cells + 2 * width;
    const auto layers_from = [&](int64_t start) {
        std::array<int64_t, 3> corner{width, width, width}, shape{cells, cells, cells};
        corner.at(axis) = start;
        shape.at(axis) = width;
        return Region::of_box(edge, corner, shape);
    };
    Pattern pattern;
    pattern.points = edge * edge * edge;
    for (int side = 0; side < 2; ++side) {
        const Region face = layers_from(side == 0 ? width : cells);
        pattern.sends.push_back({neighbour(rank, ranks, side), face, {}});
        pattern.recvs.push_back({neighbour(rank, ranks, 1 - side), layers_from(side == 0 ? cells + width : 0), face});
    }

    std::array<int64_t, 3> size{cells, cells, cells};
    size.at(axis) *= ranks;
    hy_grid grid = hy_grid_of(3, size.data(), width);
    grid.periodic[axis] = 1;
    std::fill_n(grid.box.count, 3, cells);
    grid.box.first[axis] = rank * cells;
    pattern.grid = grid;
    return pattern;
}

Pattern decomposition_pattern(int rank, const std::array<int, 3> &parts, int64_t cells, int width, bool corners) {
    const std::array<int, 3> place{rank / (parts[1] * parts[2]), rank / parts[2] % parts[1], rank % parts[2]};
    const int64_t edge = cells + 2 * width;
    Pattern pattern;
    pattern.points = edge * edge * edge;
    for (int direction = 0; direction < 27; ++direction) {
        const std::array<int, 3> steps{direction / 9 - 1, direction / 3 % 3 - 1, direction % 3 - 1};
        if (const auto still = std::count(steps.begin(), steps.end(), 0); still == 3 || (still < 2 && !corners))
            continue;
        std::array<int64_t, 3> shape{}, sent{}, ghosts{};
        int to = 0, from = 0;
        for (int axis = 0; axis < 3; ++axis) {
            const int step = steps[axis], ranks = parts[axis];
            shape[axis] = step == 0 ? cells : width;
            sent[axis] = step > 0 ? cells : width;
            ghosts[axis] = sent[axis] - step * cells;
            to = to * ranks + (place[axis] + step + ranks) % ranks;
            from = from * ranks + (place[axis] - step + ranks) % ranks;
        }
        const Region boundary = Region::of_box(edge, sent, shape);
        pattern.sends.push_back({to, boundary, {}});
        pattern.recvs.push_back({from, Region::of_box(edge, ghosts, shape), boundary});
    }

    // Each rank starts with the peers after it, so that all do not send to rank 0 at once.
    const auto earlier = [&](const Link &a, const Link &b) {
        return std::pair(a.peer < rank, a.peer) < std::pair(b.peer < rank, b.peer);
    };
    std::stable_sort(pattern.sends.begin(), pattern.sends.end(), earlier);
    std::stable_sort(pattern.recvs.begin(), pattern.recvs.end(), earlier);

    const std::array<int64_t, 3> size{parts[0] * cells, parts[1] * cells, parts[2] * cells};
    hy_grid grid = hy_grid_of(3, size.data(), width);
    grid.corners = corners ? 1 : 0;
    for (int axis = 0; axis < 3; ++axis) {
        grid.periodic[axis] = 1;
        grid.box.first[axis] = place[axis] * cells;
        grid.box.count[axis] = cells;
    }
    pattern.grid = grid;
    return pattern;
}

Pattern whole_planes(const Pattern &cubes) {
    Pattern planes{cubes.points, cubes.sends, cubes.recvs, {}};
    for (std::vector<Link> *links : {&planes.sends, &planes.recvs})
        for (Link &link : *links) {
            const int64_t first = link.region.first, last = link.region.at(link.region.count - 1);
            link.region = Region::of_range(first, last - first + 1);
        }
    return planes;
}

} // namespace bench
