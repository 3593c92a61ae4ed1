/* Where a grid's box lies in a field's array. */
#ifndef HALYARD_DETAIL_HALO_FRAME_H
#define HALYARD_DETAIL_HALO_FRAME_H

#include "../../grid.h"
#include "../memory/array.h"

/* Resolves a field on a box that is not empty, with strides by axis. The base is the offset of its first owned point
 * from its data. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_array(hy_impl_log *log, const hy_grid *grid, const hy_field *field,
                                                        int number, hy_impl_array *array) {
    const int64_t element = hy_impl_element_bytes(field);
    int framed = 1, dense = 1;
    for (int axis = 0; axis < grid->dims; ++axis) {
        framed &= field->extents[axis] == 0;
        dense &= field->strides[axis] == 0;
    }
    memset(array, 0, sizeof *array);
    array->component_stride = hy_impl_interleaved(field) ? element : field->component_stride * element;
    int64_t points = 1;
    for (int k = 0; k < grid->dims; ++k) {
        const int axis = field->column_major ? k : grid->dims - 1 - k;
        const int64_t above = grid->box.count[axis] + (field->staggered >> axis & 1) + grid->high[axis];
        const int64_t origin = framed ? grid->low[axis] : field->origin[axis];
        const int64_t extent = framed ? origin + above : field->extents[axis];
        const int64_t stride =
            dense ? hy_impl_times(points, hy_impl_interleaved(field) ? field->components : 1) : field->strides[axis];
        if (framed && field->origin[axis] != 0 && field->origin[axis] != origin)
            return hy_impl_refuse_member(log, field, number, "origin", "it needs `extents` beside it; give both");
        if (origin < grid->low[axis] || extent < above || origin > extent - above)
            return HY_IMPL_BAD_FIELD(
                log, field, number,
                " is too small for its halo along axis %d: it has extent %lld and origin %lld, and "
                "needs %d points below the origin and %lld from it on; enlarge it, or narrow the halo",
                axis, (long long)extent, (long long)origin, grid->low[axis], (long long)above);
        if (!hy_impl_span_fits(field, extent, stride) || (stride == 0 && extent > 1))
            return HY_IMPL_BAD_FIELD(log, field, number,
                                     "'s stride along axis %d is 0, or its size overflows; give all strides or none",
                                     axis);
        points = hy_impl_times(points, extent);
        array->side.stride[axis] = stride * element;
        array->side.base = hy_impl_offset(array->side.base, origin * stride * element);
    }
    if (field->points < points)
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " is too small for its halo: it has %lld points, and needs %lld with its ghosts; "
                                 "count the ghosts in `points`, enlarge it, or narrow the halo",
                                 (long long)field->points, (long long)points);
    /* With strides and extents, `points` may count padding. */
    if ((dense || framed) && field->points > points)
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " has %lld points, but its frame has %lld; for another frame give `extents` and "
                                 "`origin`, or else set `points` to the frame's",
                                 (long long)field->points, (long long)points);
    return HY_OK;
}

#endif
