// Grids as patterns, worked out point by point from the rules in grid.h.
#ifndef HYTEST_HALO_GRIDS_HPP
#define HYTEST_HALO_GRIDS_HPP

#include "fields.hpp"

namespace hytest {

struct Decomposition {
    hy_grid grid; // with this rank's box
    std::vector<hy_box> boxes;
};

// Halyard's balanced split.
Decomposition split(hy_grid grid, const int *parts = nullptr);

// Uneven boxes that need not line up; some may be empty, and some cells in no box.
Decomposition random_decomposition(Random &random);

int64_t cells_of(const hy_box &box, int dims);

// The box cut in two, again and again, into `count` pieces that may be empty.
std::vector<hy_box> random_pieces(Random &random, const hy_box &box, int dims, int count);

struct GridLayout {
    bool column_major = false;
    bool planar = false;
    int frame = 0;         // layers beyond the halo's, on every side
    bool shuffled = false; // explicit strides, with gaps, that put the middle axes out of order
};

GridLayout random_grid_layout(Random &random);

void add_grid_field(Fields &fields, const Decomposition &decomposition, const Kind &kind = Kind(), int staggered = 0,
                    const GridLayout &layout = GridLayout());

} // namespace hytest

#endif
