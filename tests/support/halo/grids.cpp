#include "grids.hpp"

#include "../run.hpp"

#include <algorithm>
#include <array>

namespace hytest {
namespace {

using Position = std::array<int64_t, HY_MAX_DIMS>;

// One rank's points of one field, ghosts included, numbered with the last axis fastest.
struct Frame {
    const hy_grid &grid;
    hy_box box;
    int staggered;

    int64_t span(int axis) const { return box.count[axis] + (staggered >> axis & 1); }
    int64_t extent(int axis) const { return grid.low[axis] + span(axis) + grid.high[axis]; }

    int64_t points() const {
        int64_t product = cells_of(box, grid.dims) > 0 ? 1 : 0;
        for (int axis = 0; axis < grid.dims; axis++)
            product *= extent(axis);
        return product;
    }

    // Counted from the first owned point.
    Position position_of(int64_t point) const {
        Position at{};
        for (int axis = grid.dims - 1; axis >= 0; axis--) {
            at[axis] = point % extent(axis) - grid.low[axis];
            point /= extent(axis);
        }
        return at;
    }

    // The number of the point that lies `above` a cell along the axes of those bits; -1 if the box lacks the cell.
    int64_t find(const Position &global, int above) const {
        int64_t point = 0;
        for (int axis = 0; axis < grid.dims; axis++) {
            const int64_t step = above >> axis & 1, size = grid.size[axis], below = global[axis] - step;
            const int64_t cell = (grid.periodic[axis] != 0 ? (below + size) % size : below) - box.first[axis];
            if (cell < 0 || cell >= box.count[axis])
                return -1;
            point = point * extent(axis) + cell + step + grid.low[axis];
        }
        return point;
    }

    // The point of the grid that a point mirrors. False for a corner that is not wanted, or outside the grid.
    bool source_of(int64_t point, Position &global) const {
        const Position at = position_of(point);
        int outside = 0;
        for (int axis = 0; axis < grid.dims; axis++) {
            const int64_t size = grid.size[axis];
            outside += at[axis] < 0 || at[axis] >= span(axis) ? 1 : 0;
            global[axis] = box.first[axis] + at[axis];
            if (grid.periodic[axis] != 0)
                global[axis] = (global[axis] % size + size) % size;
            else if (global[axis] < 0 || global[axis] >= size + (staggered >> axis & 1))
                return false;
        }
        return outside <= 1 || grid.corners != 0;
    }
};

// The rank that owns a point of the grid, and its number there; or -1.
std::pair<int, int64_t> owner_of(const Decomposition &decomposition, int staggered, const Position &global) {
    for (int above = 0; above <= staggered; above++)
        for (int r = 0; r < ranks() && (above & ~staggered) == 0; r++)
            if (const int64_t point = Frame{decomposition.grid, decomposition.boxes[r], staggered}.find(global, above);
                point >= 0)
                return {r, point};
    return {-1, -1};
}

Pattern pattern_of(const Decomposition &decomposition, int staggered) {
    Pattern pattern;
    for (int to = 0; to < ranks(); to++) {
        const Frame frame{decomposition.grid, decomposition.boxes[to], staggered};
        pattern.points.push_back(frame.points());
        for (int from = 0; from < ranks(); from++)
            pattern.edges.push_back({from, to, {}, {}});
        Position global{};
        for (int64_t point = 0; point < pattern.points.back(); point++) {
            if (!frame.source_of(point, global))
                continue;
            const auto [from, source] = owner_of(decomposition, staggered, global);
            if (from >= 0 && (from != to || source != point)) {
                pattern.edges[to * ranks() + from].sent.push_back(source);
                pattern.edges[to * ranks() + from].received.push_back(point);
            }
        }
    }
    return pattern;
}

} // namespace

Decomposition split(hy_grid grid, const int *parts) {
    Decomposition decomposition{grid, {}};
    for (int r = 0; r < ranks(); r++) {
        must(hy_grid_split(&grid, r, ranks(), parts), "hy_grid_split");
        decomposition.boxes.push_back(grid.box);
    }
    decomposition.grid.box = decomposition.boxes[rank()];
    return decomposition;
}

int64_t cells_of(const hy_box &box, int dims) {
    int64_t cells = 1;
    for (int axis = 0; axis < dims; axis++)
        cells *= box.count[axis];
    return cells;
}

std::vector<hy_box> random_pieces(Random &random, const hy_box &box, int dims, int count) {
    std::vector<hy_box> pieces{box};
    while (static_cast<int>(pieces.size()) < count) {
        hy_box &low = pieces[random.next() % pieces.size()];
        hy_box high = low;
        const int axis = random.between(0, dims - 1);
        const int64_t length = low.count[axis];
        low.count[axis] = length < 2 || random.one_in(10) ? 0 : 1 + random.below(length - 1);
        high.first[axis] += low.count[axis];
        high.count[axis] -= low.count[axis];
        pieces.push_back(high);
    }
    random.shuffle(pieces);
    return pieces;
}

Decomposition random_decomposition(Random &random) {
    const int longest[] = {40, 24, 9, 4};
    hy_grid grid{};
    hy_box whole{};
    grid.dims = random.between(1, HY_MAX_DIMS);
    grid.corners = random.between(0, 1);
    const int widest = grid.dims <= 2 ? 4 : 5 - grid.dims;
    for (int axis = 0; axis < grid.dims; axis++) {
        grid.size[axis] = whole.count[axis] = random.between(1, longest[grid.dims - 1]);
        grid.periodic[axis] = random.between(0, 1);
        grid.low[axis] = random.between(0, widest);
        grid.high[axis] = random.between(0, widest);
    }
    std::vector<hy_box> boxes = random_pieces(random, whole, grid.dims, ranks() + (random.one_in(5) ? 1 : 0));
    boxes.resize(static_cast<size_t>(ranks()));
    grid.box = boxes[rank()];
    return {grid, boxes};
}

GridLayout random_grid_layout(Random &random) {
    return {random.one_in(2), random.one_in(3), random.pick<int>({0, 0, 1}), random.one_in(4)};
}

void add_grid_field(Fields &fields, const Decomposition &decomposition, const Kind &kind, int staggered,
                    const GridLayout &layout) {
    const hy_grid &grid = decomposition.grid;
    const Frame frame{grid, grid.box, staggered};
    const bool planar = layout.planar && frame.points() > 1;
    hy_field shape = hy_field_of(nullptr, kind.type, 1);
    shape.staggered = staggered;
    shape.column_major = layout.column_major ? 1 : 0;

    Position strides{};
    int64_t stride = planar ? 1 : kind.components;
    for (int k = 0; k < grid.dims; k++) {
        const int turn = layout.shuffled ? (k + 1) % grid.dims : k;
        const int axis = layout.column_major ? turn : grid.dims - 1 - turn;
        const int64_t extent = frame.extent(axis) + 2 * layout.frame;
        strides[axis] = stride + (layout.shuffled ? 1 : 0);
        stride = strides[axis] * extent;
        shape.points *= extent;
        shape.strides[axis] = layout.shuffled ? strides[axis] : 0;
        shape.extents[axis] = layout.frame > 0 ? extent : 0;
        shape.origin[axis] = layout.frame > 0 ? grid.low[axis] + layout.frame : 0;
    }
    shape.component_stride = planar ? stride : 0;

    Storage storage{{}, planar ? stride : 1, planar ? stride * kind.components : stride};
    for (int64_t point = 0; point < frame.points(); point++) {
        const Position at = frame.position_of(point);
        int64_t offset = 0;
        for (int axis = 0; axis < grid.dims; axis++)
            offset += (at[axis] + grid.low[axis] + layout.frame) * strides[axis];
        storage.offsets.push_back(offset);
    }
    if (frame.points() == 0)
        storage.elements = shape.points = 0;
    fields.add(pattern_of(decomposition, staggered), kind, shape, {storage});
}

} // namespace hytest
