/* Where a grid's blocks lie in a field's arrays. */
#ifndef HALYARD_DETAIL_HALO_FRAME_H
#define HALYARD_DETAIL_HALO_FRAME_H

#include "../memory/array.h"
#include "pattern.h"

/* The description of one of a field's arrays. */
static inline const hy_field *hy_impl_field_block(const hy_field *field, int64_t block) {
    return field->nblocks > 0 ? &field->blocks[block] : field;
}

/* One array of a field, as messages name it. */
typedef struct hy_impl_which {
    hy_impl_log *log;
    const hy_field *field;
    int number;
    int64_t block;
} hy_impl_which;

HY_IMPL_COLD HY_IMPL_PRINTF(2) static inline hy_status
    hy_impl_bad_block(const hy_impl_which *which, const char *format, ...) {
    hy_impl_text text;
    hy_impl_text_clear(&text);
    if (which->field->nblocks > 0)
        hy_impl_text_add(&text, "'s block %lld", (long long)which->block);
    va_list arguments;
    va_start(arguments, format);
    hy_impl_text_vadd(&text, format, arguments);
    va_end(arguments);
    return HY_IMPL_BAD_FIELD(which->log, which->field, which->number, "%s", text.line);
}

/* In hy_field.column_major, from halyard.F90: the origin follows from the array's lower bounds. A section has lost
 * those, so an array of exactly the frame's shape is taken to be the frame. */
#define HY_IMPL_ORIGIN_FROM_BOUNDS 2

/* Resolves one block's array, with strides by axis. The base is the offset of its point 0 from its data. `reach` has
 * the points that the field uses there. */
static inline hy_status hy_impl_block_array(const hy_impl_which *which, int dims, const hy_box *frame,
                                            const hy_box *reach, hy_impl_array *array) {
    const hy_field *field = hy_impl_field_block(which->field, which->block);
    const int64_t element = hy_impl_element_bytes(field);
    int framed = 1, dense = 1, is_frame = field->column_major == HY_IMPL_ORIGIN_FROM_BOUNDS;
    for (int axis = 0; axis < dims; ++axis) {
        framed &= field->extents[axis] == 0;
        dense &= field->strides[axis] == 0;
        is_frame &= field->extents[axis] == frame->count[axis] + (field->staggered >> axis & 1);
    }
    array->component_stride = hy_impl_interleaved(field) ? element : field->component_stride * element;
    int64_t points = 1;
    for (int k = 0; k < dims; ++k) {
        const int axis = field->column_major ? k : dims - 1 - k;
        const int64_t below = -reach->first[axis], above = hy_impl_box_stop(reach, axis);
        const int64_t origin = framed || is_frame ? -frame->first[axis] : field->origin[axis];
        const int64_t extent = framed ? frame->count[axis] + (field->staggered >> axis & 1) : field->extents[axis];
        const int64_t stride =
            dense ? hy_impl_times(points, hy_impl_interleaved(field) ? field->components : 1) : field->strides[axis];
        if (framed && field->origin[axis] != 0 && field->origin[axis] != origin)
            return hy_impl_bad_block(which,
                                     " sets origin, which would be ignored: it needs `extents` beside it; give both");
        if (!hy_impl_span_fits(field, hy_impl_max(extent, 0), stride) || (stride == 0 && extent > 1))
            return hy_impl_bad_block(
                which, "'s stride along axis %d is 0, or its size overflows; give all strides or none", axis);
        if (origin < below || extent < reach->count[axis] || origin > extent - above)
            return hy_impl_bad_block(
                which,
                " is too small for its halo along axis %d: it has extent %lld and origin %lld, and "
                "needs %lld points below the origin and %lld from it on; enlarge it, or narrow the halo",
                axis, (long long)extent, (long long)origin, (long long)below, (long long)above);
        points = hy_impl_times(points, extent);
        array->side.stride[axis] = stride * element;
        array->side.base = hy_impl_offset(array->side.base, (int64_t)((uint64_t)origin * (uint64_t)(stride * element)));
    }
    if (field->points < points)
        return hy_impl_bad_block(which,
                                 " is too small for its halo: it has %lld points, and needs %lld with its ghosts; "
                                 "count the ghosts in `points`, enlarge it, or narrow the halo",
                                 (long long)field->points, (long long)points);
    /* With strides and extents, `points` may count padding. */
    if ((dense || framed) && field->points > points)
        return hy_impl_bad_block(which,
                                 " has %lld points, but its frame has %lld; for another frame give `extents` and "
                                 "`origin`, or else set `points` to the frame's",
                                 (long long)field->points, (long long)points);
    return HY_OK;
}

/* A block shares with its field what the ranks and the executor must agree on, and leaves the rest to it. */
static inline hy_status hy_impl_block_check(const hy_impl_which *which, int dims) {
    const hy_field *field = which->field, *block = &field->blocks[which->block];
    const char *member = block->type != field->type                                     ? "type"
                         : block->components != field->components                       ? "components"
                         : hy_impl_element_bytes(block) != hy_impl_element_bytes(field) ? "element_bytes"
                         : block->staggered != field->staggered                         ? "staggered"
                         : block->space != field->space                                 ? "space"
                         : block->stream != field->stream                               ? "stream"
                                                                                        : NULL;
    if (member)
        return hy_impl_bad_block(
            which, " differs from the field in `%s`; set it alike in all blocks, before hy_field_of_blocks", member);
    member = block->depth                           ? "depth"
             : block->sides                         ? "sides"
             : block->faces_only                    ? "faces_only"
             : block->roles                         ? "roles"
             : block->nblocks                       ? "blocks"
             : block->ghosts || block->ghost_points ? "ghosts"
                                                    : NULL;
    if (member)
        return hy_impl_bad_block(which, " sets %s, which would be ignored: a block only describes its array", member);
    HY_IMPL_TRY(hy_impl_field_check(which->log, block, which->number, field));
    return hy_impl_field_check_axes(which->log, block, which->number, dims);
}

/* Checks a field against a grid, and resolves its arrays, one for each block. */
static inline hy_status hy_impl_grid_arrays(hy_impl_log *log, const hy_impl_pattern *pattern, const hy_impl_view *view,
                                            const hy_field *field, int number, hy_impl_array *arrays) {
    const int64_t blocks = pattern->blocks.count, given = field->nblocks > 0 ? field->nblocks : blocks > 0;
    hy_field bare = hy_field_of_blocks(field, 1, field->type);
    hy_impl_which which = {log, field, number, 0};
    if (given < blocks || (given > blocks && pattern->kind != HY_IMPL_FROM_PATCHES))
        return HY_IMPL_BAD_FIELD(
            log, field, number,
            " has %lld array%s, and the halo has %lld blocks on this rank; give one for each, with "
            "hy_field_of_blocks",
            (long long)given, given == 1 ? "" : "s", (long long)blocks);
    if (field->nblocks > 0 && memcmp(&bare, field, offsetof(hy_field, name)) != 0)
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " has blocks, so its own data and layout would be ignored; set them in the blocks");
    for (; which.block < blocks; ++which.block) {
        const hy_box *frame = &pattern->blocks.at[which.block].frame;
        memset(&arrays[which.block], 0, sizeof *arrays);
        if (frame->count[0] == 0)
            continue;
        hy_box reach = view->reach[which.block];
        if (pattern->grid.whole_planes)
            hy_impl_box_include(pattern->dims, &reach, frame);
        if (field->nblocks > 0)
            HY_IMPL_TRY(hy_impl_block_check(&which, pattern->dims));
        HY_IMPL_TRY(hy_impl_block_array(&which, pattern->dims, frame, &reach, &arrays[which.block]));
    }
    return HY_OK;
}

#endif
