/* The calls of grid.h, and the checks on a grid that need no other rank. */
#ifndef HALYARD_DETAIL_HALO_SPLIT_H
#define HALYARD_DETAIL_HALO_SPLIT_H

#include "../../grid.h"
#include "../base/error.h"

HY_API hy_grid hy_grid_of(int dims, const int64_t *size, int width) {
    hy_grid grid;
    memset(&grid, 0, sizeof grid);
    grid.dims = dims;
    for (int axis = 0; size && axis < dims && axis < HY_MAX_DIMS; ++axis) {
        grid.size[axis] = size[axis];
        grid.low[axis] = grid.high[axis] = width;
    }
    return grid;
}

HY_IMPL_COLD static inline hy_status hy_impl_grid_check_shape(hy_impl_log *log, const hy_grid *grid) {
    int64_t cells = 1;
    if (!grid)
        return hy_impl_null(log, "grid");
    if (grid->dims < 1 || grid->dims > HY_MAX_DIMS)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the grid has %d dimensions; give 1 to %d", grid->dims, HY_MAX_DIMS);
    for (int axis = 0; axis < grid->dims; ++axis) {
        if (grid->size[axis] < 1)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the grid's size along axis %d is %lld; give a positive one",
                                axis, (long long)grid->size[axis]);
        if (grid->low[axis] < 0 || grid->high[axis] < 0)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                                "the grid has a negative width along axis %d (low %d, high %d); give 0 or more", axis,
                                grid->low[axis], grid->high[axis]);
        const int wraps = grid->periodic[axis] || (grid->low_wall[axis] && grid->high_wall[axis]);
        if (wraps && hy_impl_max(grid->low[axis], grid->high[axis]) / 64 > grid->size[axis])
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                                "the width along axis %d wraps around the grid more than 64 times; check the widths",
                                axis);
        cells = hy_impl_times(cells, grid->size[axis]);
    }
    if (cells > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the grid's size overflows 2^56 cells; check its sizes");
    return HY_OK;
}

typedef struct hy_impl_cuts {
    int parts[HY_MAX_DIMS];
    double largest, surface; /* of the largest box; 0 until a split is found */
} hy_impl_cuts;

/* Tries every way to deal `ranks` out to the axes from `axis` on. Ties go to cutting the first axes, whose faces are
 * contiguous in C arrays. */
static inline void hy_impl_cuts_search(const hy_grid *grid, const int *fixed, int axis, int ranks, hy_impl_cuts trial,
                                       hy_impl_cuts *best) {
    if (axis < grid->dims) {
        for (int parts = ranks; parts >= 1; parts = axis + 1 == grid->dims ? 0 : parts - 1) {
            trial.parts[axis] = parts;
            if (ranks % parts == 0 && (!fixed || fixed[axis] == 0 || fixed[axis] == parts))
                hy_impl_cuts_search(grid, fixed, axis + 1, ranks / parts, trial, best);
        }
        return;
    }
    trial.largest = 1;
    for (int a = 0; a < grid->dims; ++a)
        trial.largest *= (double)hy_impl_ceil_div(grid->size[a], trial.parts[a]);
    for (int a = 0; a < grid->dims; ++a)
        trial.surface += trial.largest / (double)hy_impl_ceil_div(grid->size[a], trial.parts[a]);
    if (best->largest <= 0 || trial.surface < best->surface ||
        (trial.surface <= best->surface && trial.largest < best->largest))
        *best = trial;
}

HY_API hy_status hy_grid_split(hy_grid *grid, int rank, int ranks, const int *parts) {
    const hy_impl_cuts none = {{1, 1, 1, 1}, 0, 0};
    hy_impl_cuts best = none;
    HY_IMPL_TRY(hy_impl_grid_check_shape(NULL, grid));
    if (rank < 0 || rank >= ranks)
        return HY_IMPL_FAIL(NULL, HY_ERR_ARGUMENT, "hy_grid_split: there is no rank %d among %d; count from 0", rank,
                            ranks);
    hy_impl_cuts_search(grid, parts, 0, ranks, none, &best);
    if (best.largest <= 0)
        return HY_IMPL_FAIL(NULL, HY_ERR_ARGUMENT,
                            "hy_grid_split: the parts given cannot multiply to %d ranks; correct them, or leave one 0",
                            ranks);
    for (int axis = grid->dims - 1; axis >= 0; rank /= best.parts[axis--]) {
        const int place = rank % best.parts[axis];
        grid->box.first[axis] = hy_impl_share_start(grid->size[axis], place, best.parts[axis]);
        grid->box.count[axis] =
            hy_impl_share_start(grid->size[axis], place + 1, best.parts[axis]) - grid->box.first[axis];
    }
    return HY_OK;
}

#endif
