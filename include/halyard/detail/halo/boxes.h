/* A pattern from a grid. It keeps the neighbours' boxes, and cuts them into pieces for each staggering on first use.
 * Both ends of a link run the same enumeration, so their pieces match without a word between them. */
#ifndef HALYARD_DETAIL_HALO_BOXES_H
#define HALYARD_DETAIL_HALO_BOXES_H

#include "levels.h"

static inline int64_t hy_impl_box_cells(int dims, const hy_box *box) {
    return hy_impl_box_meet(dims, box, box, NULL);
}

/* Cuts out the points of one box's frame that another box owns. */
typedef struct hy_impl_cutter {
    hy_impl_log *log;
    const hy_impl_pattern *pattern;
    const hy_box *boxes[2]; /* by end */
    int mask, side, rank;
    hy_impl_end *end; /* where the pieces of `side` go; NULL only counts those that the owner may have */
    int64_t found;
    hy_box piece;               /* where the owner has it, in the grid's coordinates */
    int64_t shift[HY_MAX_DIMS]; /* from there to the periodic image that the receiver sees */
} hy_impl_cutter;

HY_IMPL_COLD static inline hy_status hy_impl_cutter_emit(hy_impl_cutter *cutter, const hy_box *points) {
    const int dims = cutter->pattern->dims;
    hy_impl_piece piece;
    memset(&piece, 0, sizeof piece);
    piece.rank = cutter->rank;
    piece.link = cutter->end->links++;
    piece.ascends = 1;
    piece.box = *points;
    for (int axis = 0; axis < dims; ++axis)
        piece.box.first[axis] +=
            (cutter->side == HY_IMPL_GHOSTS ? cutter->shift[axis] : 0) - cutter->boxes[cutter->side]->first[axis];
    piece.count = hy_impl_box_cells(dims, &piece.box);
    /* In a framed array, a piece can be contiguous only if it is thick along at most one axis that has a frame. */
    int thick = 0;
    for (int axis = 0; axis < dims; ++axis)
        thick +=
            points->count[axis] > 1 && (cutter->pattern->grid.low[axis] > 0 || cutter->pattern->grid.high[axis] > 0);
    piece.separable = thick <= 1;
    HY_IMPL_PUSH(cutter->log, cutter->end->pieces, piece);
    return HY_OK;
}

/* A staggered point touches the cell with its own coordinates, and those one lower along any set of staggered axes. It
 * belongs to the first of these cells that lies in a box, with the sets taken in the order of their bits. The owner has
 * `points` for the set `top`; this emits what no box has for an earlier set. A rival is a set, a box and a periodic
 * image. Every box that touches these points is a peer at both ends, so both cut them alike. */
HY_IMPL_COLD static inline hy_status hy_impl_cutter_yield(hy_impl_cutter *cutter, hy_box points, int top,
                                                          int64_t rival) {
    static const int images_of[HY_MAX_DIMS + 1] = {1, 3, 9, 27, 81};
    const hy_grid *grid = &cutter->pattern->grid;
    const int64_t images = images_of[grid->dims], boxes = cutter->pattern->boxes.count;
    for (; rival < top * boxes * images; ++rival) {
        const int64_t set = rival / images / boxes;
        hy_box theirs = cutter->pattern->boxes.at[rival / images % boxes], common = points;
        int exists = (set & ~cutter->mask) == 0;
        for (int64_t axis = 0, image = rival % images; axis < grid->dims; ++axis, image /= 3) {
            exists &= grid->periodic[axis] || image % 3 == 1;
            theirs.first[axis] += (set >> axis & 1) + (image % 3 - 1) * grid->size[axis];
        }
        if (!exists || hy_impl_box_meet(grid->dims, &points, &theirs, &common) == 0)
            continue;
        for (int axis = 0; axis < grid->dims; ++axis) {
            hy_box below = points, above = points;
            below.count[axis] = common.first[axis] - points.first[axis];
            above.first[axis] = common.first[axis] + common.count[axis];
            above.count[axis] -= below.count[axis] + common.count[axis];
            if (below.count[axis] > 0)
                HY_IMPL_TRY(hy_impl_cutter_yield(cutter, below, top, rival + 1));
            if (above.count[axis] > 0)
                HY_IMPL_TRY(hy_impl_cutter_yield(cutter, above, top, rival + 1));
            points.first[axis] = common.first[axis];
            points.count[axis] = common.count[axis];
        }
        return HY_OK;
    }
    return hy_impl_cutter_emit(cutter, &points);
}

static inline int64_t hy_impl_floor_div(int64_t a, int64_t b) {
    return a >= 0 ? a / b : -hy_impl_ceil_div(-a, b);
}

/* Along each axis the receiver has three zones: low ghosts, the points that its box spans, and high ghosts. Each is
 * held against every periodic image of the owner's cells, and of the staggered points at their top. Of the axes so far,
 * `top` has a bit for each at the top, and `ghostly` counts those in a zone of ghosts. `foreign` is 0 while the piece
 * is the receiver's own. */
HY_IMPL_COLD static inline hy_status hy_impl_cutter_run(hy_impl_cutter *cutter, int axis, int foreign, int ghostly,
                                                        int top) {
    const hy_grid *grid = &cutter->pattern->grid;
    if (ghostly > 1 && !grid->corners)
        return HY_OK;
    if (axis == grid->dims) {
        cutter->found += foreign;
        return foreign && cutter->end ? hy_impl_cutter_yield(cutter, cutter->piece, top, 0) : HY_OK;
    }
    const hy_box *owner = cutter->boxes[HY_IMPL_OWNERS], *receiver = cutter->boxes[HY_IMPL_GHOSTS];
    const int staggered = cutter->mask >> axis & 1, periodic = grid->periodic[axis];
    const int64_t size = grid->size[axis], first = receiver->first[axis];
    const int64_t spanned = first + receiver->count[axis] + staggered, end = owner->first[axis] + owner->count[axis];
    const int64_t zones[4] = {first - grid->low[axis], first, spanned, spanned + grid->high[axis]};
    const int64_t parts[3] = {owner->first[axis], end, end + staggered};
    for (int zone = 0; zone < 3; ++zone) {
        const int64_t last = periodic ? hy_impl_floor_div(zones[zone + 1] - 1, size) : 0;
        for (int64_t image = periodic ? hy_impl_floor_div(zones[zone] - 1, size) : 0; image <= last; ++image) {
            for (int at_top = 0; at_top < 2; ++at_top) {
                const int64_t start = hy_impl_max(zones[zone] - image * size, parts[at_top]);
                cutter->shift[axis] = image * size;
                cutter->piece.first[axis] = start;
                cutter->piece.count[axis] = hy_impl_min(zones[zone + 1] - image * size, parts[at_top + 1]) - start;
                if (cutter->piece.count[axis] > 0)
                    HY_IMPL_TRY(hy_impl_cutter_run(cutter, axis + 1, foreign || image != 0, ghostly + (zone != 1),
                                                   top | at_top << axis));
            }
        }
    }
    return HY_OK;
}

/* The pieces that this rank has at end `side` with the rank that owns `other`. Adds their number to *found. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_cut(hy_impl_log *log, const hy_impl_pattern *pattern, int mask,
                                                      int side, int rank, const hy_box *other, hy_impl_end *end,
                                                      int64_t *found) {
    hy_impl_cutter cutter;
    memset(&cutter, 0, sizeof cutter);
    cutter.log = log;
    cutter.pattern = pattern;
    cutter.boxes[side] = &pattern->grid.box;
    cutter.boxes[!side] = other;
    cutter.mask = mask;
    cutter.side = side;
    cutter.rank = rank;
    cutter.end = end;
    HY_IMPL_TRY(hy_impl_cutter_run(&cutter, 0, rank != log->rank, 0, 0));
    *found += cutter.found;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_grid_fill_view(hy_impl_log *log, const hy_impl_pattern *pattern, int mask,
                                                            hy_impl_view *view) {
    int64_t found = 0;
    for (int side = 0; side < 2; ++side) {
        for (int64_t peer = 0; peer < pattern->peers.count; ++peer)
            HY_IMPL_TRY(hy_impl_grid_cut(log, pattern, mask, side, pattern->peers.at[peer], &pattern->boxes.at[peer],
                                         &view->ends[side], &found));
        HY_IMPL_TRY(hy_impl_end_index(log, pattern, &view->ends[side]));
    }
    return hy_impl_end_find_levels(log, pattern->dims, &view->ends[HY_IMPL_GHOSTS]);
}

/* With the pattern's lock, or during creation. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_need_view(hy_impl_log *log, hy_impl_pattern *pattern, int mask) {
    if (pattern->views[mask])
        return HY_OK;
    hy_impl_view *view = HY_IMPL_NEW(log, hy_impl_view, 1);
    const hy_status status = view ? hy_impl_grid_fill_view(log, pattern, mask, view) : HY_ERR_MEMORY;
    if (status == HY_OK)
        pattern->views[mask] = view;
    else
        (void)hy_impl_view_free(log, view); /* nothing is on a device yet, so this cannot fail */
    return status;
}

/* Copies the grid with nothing but 0 and 1 in its flags, and zeros beyond its dimensions, so that ranks can compare. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_copy(hy_impl_log *log, const hy_grid *given, hy_grid *grid) {
    HY_IMPL_TRY(hy_impl_grid_check_shape(log, given));
    grid->dims = given->dims;
    grid->corners = given->corners != 0;
    grid->whole_planes = given->whole_planes;
    if (grid->whole_planes < 0 || grid->whole_planes > grid->dims)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the grid's whole_planes is %d; give 0, or 1 + one of its %d axes",
                            grid->whole_planes, grid->dims);
    if (grid->whole_planes && grid->corners)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "the grid has both corners and whole_planes, which would overwrite them; set only one");
    int empty = 0;
    for (int axis = 0; axis < grid->dims; ++axis)
        empty |= given->box.count[axis] == 0;
    for (int axis = 0; axis < grid->dims; ++axis) {
        const int64_t first = given->box.first[axis], count = given->box.count[axis];
        if (count < 0 || (!empty && (first < 0 || count > given->size[axis] || first > given->size[axis] - count)))
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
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

HY_IMPL_COLD static inline hy_status hy_impl_grid_compare(hy_impl_log *log, const hy_grid *own, const hy_grid *first) {
    const char *member = own->dims != first->dims                                            ? "dims"
                         : own->corners != first->corners                                    ? "corners"
                         : own->whole_planes != first->whole_planes                          ? "whole_planes"
                         : memcmp(own->size, first->size, sizeof own->size) != 0             ? "size"
                         : memcmp(own->periodic, first->periodic, sizeof own->periodic) != 0 ? "periodic axes"
                         : memcmp(own->low, first->low, sizeof own->low) != 0                ? "low widths"
                         : memcmp(own->high, first->high, sizeof own->high) != 0             ? "high widths"
                                                                                             : NULL;
    if (member)
        return HY_IMPL_FAIL(log, HY_ERR_MISMATCH,
                            "the grids of rank %d and rank 0 differ in their %s; give all the same", log->rank, member);
    return HY_OK;
}

/* The peers are this rank, and those whose boxes touch its frame, or whose frames touch its box. */
static inline hy_status hy_impl_grid_find_peers(hy_impl_log *log, hy_impl_pattern *pattern, const hy_box *boxes,
                                                int ranks) {
    const hy_grid *grid = &pattern->grid;
    for (int rank = 0; rank < ranks && hy_impl_box_cells(grid->dims, &grid->box) > 0; ++rank) {
        const int64_t common = hy_impl_box_meet(grid->dims, &grid->box, &boxes[rank], NULL);
        int64_t found = 0;
        if (rank != log->rank && common > 0)
            return HY_IMPL_FAIL(log, HY_ERR_MISMATCH,
                                "the boxes of rank %d and rank %d overlap in %lld cells; give each cell one owner",
                                log->rank, rank, (long long)common);
        for (int side = 0; side < 2 && hy_impl_box_cells(grid->dims, &boxes[rank]) > 0; ++side)
            HY_IMPL_TRY(hy_impl_grid_cut(log, pattern, (1 << grid->dims) - 1, side, rank, &boxes[rank], NULL, &found));
        if (found > 0 || rank == log->rank) {
            HY_IMPL_PUSH(log, pattern->boxes, boxes[rank]);
            HY_IMPL_PUSH(log, pattern->peers, rank);
        }
    }
    return hy_impl_pattern_need_view(log, pattern, 0);
}

/* Collective. All the boxes are gathered, but only the neighbours' are kept. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_from_grid(hy_impl_log *log, const hy_impl_group *group,
                                                               hy_impl_pattern *pattern, const hy_grid *given) {
    void *boxes = NULL;
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, hy_impl_grid_copy(log, given, &pattern->grid)));
    hy_grid first = pattern->grid;
    pattern->is_grid = 1;
    pattern->dims = first.dims;
    HY_IMPL_TRY(hy_impl_spread(log, group->comm, &first, (int)sizeof first, 0));
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, hy_impl_grid_compare(log, &pattern->grid, &first)));
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->size, sizeof(hy_box), &boxes));
    hy_status status = hy_impl_gather(log, group->comm, &pattern->grid.box, boxes, (int)sizeof(hy_box));
    if (status == HY_OK)
        status =
            hy_impl_agree(log, group->comm, hy_impl_grid_find_peers(log, pattern, (const hy_box *)boxes, group->size));
    free(boxes);
    return status;
}

#endif
