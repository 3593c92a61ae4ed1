/* Structured grids, for hy_halo_from_grid, hy_halo_from_blocks and hy_halo_from_patches.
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

/* How an axis that is not periodic ends. */
typedef enum hy_wall {
    HY_WALL_OPEN = 0,         /* ghosts beyond it are left untouched, and an array need not have them */
    HY_WALL_MIRROR_FACE = 1,  /* a mirror between the last cell and the first ghost: cell -1 is the image of cell 0 */
    HY_WALL_MIRROR_POINT = 2, /* a mirror through the last cell: cell -1 is the image of cell 1 */
    HY_WALL_GUARD = 3 /* the cells beyond it, as deep as the halo, belong to the boxes at the wall; neighbours along it
                         exchange and accumulate them */
} hy_wall;

/* All but `box` is the same on every rank. Members for axes beyond `dims` are not read. */
typedef struct hy_grid {
    int dims;    /* 1 to HY_MAX_DIMS */
    int corners; /* 0: ghosts across faces only; 1: across edges and corners too */
    int64_t size[HY_MAX_DIMS];
    int periodic[HY_MAX_DIMS];
    int low[HY_MAX_DIMS], high[HY_MAX_DIMS]; /* ghost layers on each side; may exceed a neighbour's box */
    /* The cells that this rank owns. Boxes must not overlap. An empty box has no ghosts. Ghosts that lie in no box
     * are left untouched. */
    hy_box box;
    /* 0, or 1 + the axis that is slowest in memory; only for hy_halo_from_grid, with open walls and no `corners`. Lets
     * a face across that axis travel between nodes as whole planes of the array, with no packing. An exchange may then
     * leave any values in the edges and corners of those planes. */
    int whole_planes;
    hy_wall low_wall[HY_MAX_DIMS], high_wall[HY_MAX_DIMS];
} hy_grid;

/* Some cells of a grid, and where they lie in one of this rank's arrays. */
typedef struct hy_patch {
    hy_box box;
    int block; /* which array, counted from 0 */
    /* Where the cell box.first lies, along each axis of the array and counted from its origin. */
    int64_t at[HY_MAX_DIMS];
    /* For each axis of the grid, 1 + the array's axis that it runs along, negated if it runs against it. All 0: the
     * array has the grid's axes. */
    int axes[HY_MAX_DIMS];
} hy_patch;

/* A grid with `width` layers on every side, faces only, not periodic, and an empty box. */
HY_API hy_grid hy_grid_of(int dims, const int64_t *size, int width);

/* Local. Sets grid->box to `rank`'s part of a balanced split among `ranks`, with the least surface; the last axis
 * varies fastest with the rank. `parts` is NULL, or gives the boxes along each axis, 0 where Halyard may choose. */
HY_API hy_status hy_grid_split(hy_grid *grid, int rank, int ranks, const int *parts);

#if HY_IMPL_DEFINES
#include "detail/halo/split.h"
#endif

#endif
