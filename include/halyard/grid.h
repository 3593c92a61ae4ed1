/* Structured grids, for hy_halo_from_grid.
 *
 * Coordinates count cells. A field that is staggered along an axis has its point i on the low face of cell i, so a
 * box of n cells spans the n + 1 points 0 to n, and the halo's widths are counted outward from those. Point n belongs
 * to the next box, and is filled like a ghost. Where there is no next box, at the end of an axis that is not periodic
 * or beside a hole, the point belongs to the cell below it: along axis 0 if that is in a box, else along axis 1, else
 * along both, and so on. So every point that a box spans has one owner. A face field sets one bit of
 * hy_field.staggered, a vertex field all. */
#ifndef HALYARD_GRID_H
#define HALYARD_GRID_H

#include "field.h"
#include "status.h"

typedef struct hy_box {
    int64_t first[HY_MAX_DIMS];
    int64_t count[HY_MAX_DIMS];
} hy_box;

/* All but `box` is the same on every rank. Members for axes beyond `dims` are not read. */
typedef struct hy_grid {
    int dims;    /* 1 to HY_MAX_DIMS */
    int corners; /* 0: ghosts across faces only; 1: across edges and corners too */
    int64_t size[HY_MAX_DIMS];
    int periodic[HY_MAX_DIMS];
    int low[HY_MAX_DIMS], high[HY_MAX_DIMS]; /* ghost layers on each side; may exceed a neighbour's box */
    /* The cells that this rank owns. Boxes must not overlap. An empty box has no ghosts. Ghosts that lie outside the
     * grid, or in no box, are left untouched. */
    hy_box box;
    /* 0, or 1 + the axis that is slowest in memory; not with `corners`. Lets a face across that axis travel between
     * nodes as whole planes of the array, with no packing. An exchange may then leave any values in the edges and
     * corners of those planes. */
    int whole_planes;
} hy_grid;

/* A grid with `width` layers on every side, faces only, not periodic, and an empty box. */
HY_API hy_grid hy_grid_of(int dims, const int64_t *size, int width);

/* Local. Sets grid->box to `rank`'s part of a balanced split among `ranks`, with the least surface; the last axis
 * varies fastest with the rank. `parts` is NULL, or gives the boxes along each axis, 0 where Halyard may choose. */
HY_API hy_status hy_grid_split(hy_grid *grid, int rank, int ranks, const int *parts);

#if HY_IMPL_DEFINES
#include "detail/halo/split.h"
#endif

#endif
