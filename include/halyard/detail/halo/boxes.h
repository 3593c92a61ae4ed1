/* A pattern from a grid. It keeps the neighbours' boxes, and cuts them into pieces for each staggering on first use.
 * Both ends of a link run the same enumeration, so their pieces match without a word between them. */
#ifndef HALYARD_DETAIL_HALO_BOXES_H
#define HALYARD_DETAIL_HALO_BOXES_H

#include "../memory/array.h"
#include "schedule.h"

static inline int64_t hy_impl_box_cells(int dims, const hy_box *box) {
    return hy_impl_box_meet(dims, box, box, NULL);
}

/* The points that a box owns along an axis. */
static inline int64_t hy_impl_owned_points(const hy_grid *grid, const hy_box *box, int mask, int axis) {
    const int last = !grid->periodic[axis] && box->first[axis] + box->count[axis] == grid->size[axis];
    return box->count[axis] + (mask >> axis & last);
}

/* The ghosts of one box that another owns. */
typedef struct hy_impl_cutter {
    hy_impl_voice *voice;
    const hy_grid *grid;
    const hy_box *boxes[2]; /* by end */
    int mask, side, rank;
    hy_impl_end *end; /* where the pieces of `side` go; NULL only counts them */
    int64_t found;
    hy_box piece;
} hy_impl_cutter;

HY_IMPL_COLD static inline hy_status hy_impl_cutter_emit(hy_impl_cutter *cutter) {
    hy_impl_piece piece;
    ++cutter->found;
    if (!cutter->end)
        return HY_OK;
    memset(&piece, 0, sizeof piece);
    piece.rank = cutter->rank;
    piece.link = cutter->end->links++;
    piece.ascends = 1;
    piece.separable = cutter->grid->dims == 1;
    piece.box = cutter->piece;
    piece.count = hy_impl_box_cells(cutter->grid->dims, &piece.box);
    HY_IMPL_PUSH(cutter->voice, cutter->end->pieces, piece);
    return HY_OK;
}

static inline int64_t hy_impl_floor_div(int64_t a, int64_t b) {
    return a >= 0 ? a / b : -hy_impl_ceil_div(-a, b);
}

/* Along each axis the receiver has four zones: low ghosts, owned points, the staggered point that it shares with the
 * next box, and high ghosts. Each is held against every periodic image of the owner. `foreign` counts the axes so far
 * whose zone is not owned, `ghostly` those whose zone is of ghosts. */
HY_IMPL_COLD static inline hy_status hy_impl_cutter_run(hy_impl_cutter *cutter, int axis, int foreign, int ghostly) {
    const hy_grid *grid = cutter->grid;
    if (ghostly > 1 && !grid->corners)
        return HY_OK;
    if (axis == grid->dims)
        return foreign ? hy_impl_cutter_emit(cutter) : HY_OK;
    const hy_box *owner = cutter->boxes[HY_IMPL_OWNERS], *receiver = cutter->boxes[HY_IMPL_GHOSTS];
    const int64_t size = grid->size[axis], first = receiver->first[axis];
    const int64_t spanned = first + receiver->count[axis] + (cutter->mask >> axis & 1);
    const int64_t zones[5] = {first - grid->low[axis], first,
                              first + hy_impl_owned_points(grid, receiver, cutter->mask, axis), spanned,
                              spanned + grid->high[axis]};
    for (int zone = 0; zone < 4; ++zone) {
        const int64_t last_image = grid->periodic[axis] ? hy_impl_floor_div(zones[zone + 1] - 1, size) : 0;
        for (int64_t image = grid->periodic[axis] ? hy_impl_floor_div(zones[zone], size) : 0; image <= last_image;
             ++image) {
            const int64_t origin = owner->first[axis] + image * size, start = hy_impl_max(zones[zone], origin);
            const int64_t stop =
                hy_impl_min(zones[zone + 1], origin + hy_impl_owned_points(grid, owner, cutter->mask, axis));
            cutter->piece.first[axis] = start - (cutter->side == HY_IMPL_OWNERS ? origin : first);
            cutter->piece.count[axis] = stop - start;
            if (start < stop)
                HY_IMPL_TRY(hy_impl_cutter_run(cutter, axis + 1, foreign + (zone != 1), ghostly + (zone % 3 == 0)));
        }
    }
    return HY_OK;
}

/* The pieces that this rank has at end `side` with the rank that owns `other`. Adds their number to *found. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_cut(hy_impl_voice *voice, const hy_grid *grid, int mask, int side,
                                                      int rank, const hy_box *other, hy_impl_end *end, int64_t *found) {
    hy_impl_cutter cutter;
    memset(&cutter, 0, sizeof cutter);
    cutter.voice = voice;
    cutter.grid = grid;
    cutter.boxes[side] = &grid->box;
    cutter.boxes[!side] = other;
    cutter.mask = mask;
    cutter.side = side;
    cutter.rank = rank;
    cutter.end = end;
    HY_IMPL_TRY(hy_impl_cutter_run(&cutter, 0, 0, 0));
    *found += cutter.found;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_grid_fill_view(hy_impl_voice *voice, const hy_impl_pattern *pattern,
                                                            int mask, hy_impl_view *view) {
    int64_t found = 0;
    for (int side = 0; side < 2; ++side) {
        for (int64_t peer = 0; peer < pattern->peers.count; ++peer)
            HY_IMPL_TRY(hy_impl_grid_cut(voice, &pattern->grid, mask, side, pattern->peers.at[peer],
                                         &pattern->boxes.at[peer], &view->ends[side], &found));
        HY_IMPL_TRY(hy_impl_end_index(voice, pattern, &view->ends[side]));
    }
    return hy_impl_end_schedule(voice, pattern->dims, &view->ends[HY_IMPL_GHOSTS]);
}

/* With the pattern's lock, or during creation. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_need_view(hy_impl_voice *voice, hy_impl_pattern *pattern,
                                                               int mask) {
    if (pattern->views[mask])
        return HY_OK;
    hy_impl_view *view = HY_IMPL_NEW(voice, hy_impl_view, 1);
    const hy_status status = view ? hy_impl_grid_fill_view(voice, pattern, mask, view) : HY_ERR_MEMORY;
    if (status == HY_OK)
        pattern->views[mask] = view;
    else
        (void)hy_impl_view_free(voice, view); /* nothing is on a device yet, so this cannot fail */
    return status;
}

/* Copies the grid with nothing but 0 and 1 in its flags, and zeros beyond its dimensions, so that ranks can compare. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_copy(hy_impl_voice *voice, const hy_grid *given, hy_grid *grid) {
    HY_IMPL_TRY(hy_impl_grid_check_shape(voice, given));
    grid->dims = given->dims;
    grid->corners = given->corners != 0;
    int empty = 0;
    for (int axis = 0; axis < grid->dims; ++axis)
        empty |= given->box.count[axis] == 0;
    for (int axis = 0; axis < grid->dims; ++axis) {
        const int64_t first = given->box.first[axis], count = given->box.count[axis];
        if (count < 0 || (!empty && (first < 0 || count > given->size[axis] || first > given->size[axis] - count)))
            return HY_IMPL_FAIL(voice, HY_ERR_ARGUMENT,
                                "the box has %lld cells from %lld along axis %d, %s the grid's %lld; keep it inside",
                                (long long)count, (long long)first, axis, count < 0 ? "a negative count of" : "outside",
                                (long long)given->size[axis]);
        grid->size[axis] = given->size[axis];
        grid->periodic[axis] = given->periodic[axis] != 0;
        grid->low[axis] = given->low[axis];
        grid->high[axis] = given->high[axis];
        grid->box.first[axis] = empty ? 0 : first;
        grid->box.count[axis] = empty ? 0 : count;
    }
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_grid_compare(hy_impl_voice *voice, const hy_grid *own,
                                                          const hy_grid *first) {
    const char *member = own->dims != first->dims                                            ? "dims"
                         : own->corners != first->corners                                    ? "corners"
                         : memcmp(own->size, first->size, sizeof own->size) != 0             ? "size"
                         : memcmp(own->periodic, first->periodic, sizeof own->periodic) != 0 ? "periodic axes"
                         : memcmp(own->low, first->low, sizeof own->low) != 0                ? "low widths"
                         : memcmp(own->high, first->high, sizeof own->high) != 0             ? "high widths"
                                                                                             : NULL;
    if (member)
        return HY_IMPL_FAIL(voice, HY_ERR_MISMATCH,
                            "the grids of rank %d and rank 0 differ in their %s; give all the same", voice->rank,
                            member);
    return HY_OK;
}

/* A fully staggered field reaches every rank that any other does. */
static inline hy_status hy_impl_grid_find_peers(hy_impl_voice *voice, hy_impl_pattern *pattern, const hy_box *boxes,
                                                int ranks) {
    const hy_grid *grid = &pattern->grid;
    for (int rank = 0; rank < ranks && hy_impl_box_cells(grid->dims, &grid->box) > 0; ++rank) {
        const int64_t common = hy_impl_box_meet(grid->dims, &grid->box, &boxes[rank], NULL);
        int64_t found = 0;
        if (rank != voice->rank && common > 0)
            return HY_IMPL_FAIL(voice, HY_ERR_MISMATCH,
                                "the boxes of rank %d and rank %d overlap in %lld cells; give each cell one owner",
                                voice->rank, rank, (long long)common);
        for (int side = 0; side < 2 && hy_impl_box_cells(grid->dims, &boxes[rank]) > 0; ++side)
            HY_IMPL_TRY(hy_impl_grid_cut(voice, grid, (1 << grid->dims) - 1, side, rank, &boxes[rank], NULL, &found));
        if (found > 0) {
            HY_IMPL_PUSH(voice, pattern->boxes, boxes[rank]);
            HY_IMPL_PUSH(voice, pattern->peers, rank);
        }
    }
    return hy_impl_pattern_need_view(voice, pattern, 0);
}

/* Collective. All the boxes are gathered, but only the neighbours' are kept. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_from_grid(hy_impl_voice *voice, const hy_impl_group *group,
                                                               hy_impl_pattern *pattern, const hy_grid *given) {
    void *boxes = NULL;
    HY_IMPL_TRY(hy_impl_agree(voice, group->comm, hy_impl_grid_copy(voice, given, &pattern->grid)));
    hy_grid first = pattern->grid;
    pattern->is_grid = 1;
    pattern->dims = first.dims;
    HY_IMPL_TRY(hy_impl_spread(voice, group->comm, &first, (int)sizeof first, 0));
    HY_IMPL_TRY(hy_impl_agree(voice, group->comm, hy_impl_grid_compare(voice, &pattern->grid, &first)));
    HY_IMPL_TRY(hy_impl_calloc_together(voice, group->comm, group->size, sizeof(hy_box), &boxes));
    hy_status status = hy_impl_gather(voice, group->comm, &pattern->grid.box, boxes, (int)sizeof(hy_box));
    if (status == HY_OK)
        status = hy_impl_agree(voice, group->comm,
                               hy_impl_grid_find_peers(voice, pattern, (const hy_box *)boxes, group->size));
    free(boxes);
    return status;
}

/* Resolves a field on a box that is not empty, with the base at its first owned point and strides by axis. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_array(hy_impl_voice *voice, const hy_grid *grid,
                                                        const hy_field *field, int number, hy_impl_array *array) {
    const int64_t element = hy_impl_element_bytes(field);
    int framed = 1, dense = 1;
    for (int axis = 0; axis < grid->dims; ++axis) {
        framed &= field->extents[axis] == 0;
        dense &= field->strides[axis] == 0;
    }
    memset(array, 0, sizeof *array);
    array->side.base = (char *)field->data;
    array->component_stride = hy_impl_interleaved(field) ? element : field->component_stride * element;
    int64_t points = 1;
    for (int k = 0; k < grid->dims; ++k) {
        const int axis = field->column_major ? k : grid->dims - 1 - k;
        const int64_t above = grid->box.count[axis] + (field->staggered >> axis & 1) + grid->high[axis];
        const int64_t origin = framed ? grid->low[axis] : field->origin[axis];
        const int64_t extent = framed ? origin + above : field->extents[axis];
        const int64_t stride =
            dense ? hy_impl_times(points, hy_impl_interleaved(field) ? field->components : 1) : field->strides[axis];
        if (origin < grid->low[axis] || extent < above || origin > extent - above)
            return HY_IMPL_BAD_FIELD(
                voice, field, number,
                " is too small for its halo along axis %d: it has extent %lld and origin %lld, and "
                "needs %d points below the origin and %lld from it on; enlarge it, or narrow the halo",
                axis, (long long)extent, (long long)origin, grid->low[axis], (long long)above);
        if (!hy_impl_span_fits(field, extent, stride) || (stride == 0 && extent > 1))
            return HY_IMPL_BAD_FIELD(voice, field, number,
                                     "'s stride along axis %d is 0, or its size overflows; give all strides or none",
                                     axis);
        points = hy_impl_times(points, extent);
        array->side.stride[axis] = stride * element;
        array->side.base = hy_impl_offset(array->side.base, origin * stride * element);
    }
    if ((dense || framed) && field->points < points)
        return HY_IMPL_BAD_FIELD(voice, field, number,
                                 " is too small for its halo: it has %lld points, and needs %lld with its ghosts; "
                                 "count the ghosts in `points`, enlarge it, or narrow the halo",
                                 (long long)field->points, (long long)points);
    return HY_OK;
}

#endif
