/* A pattern's pieces for one selection of staggering, depth and sides, made on first use. Both ends of a link cut the
 * same overlaps in the same order, so their pieces match without a word between them. */
#ifndef HALYARD_DETAIL_HALO_VIEWS_H
#define HALYARD_DETAIL_HALO_VIEWS_H

#include "links.h"

/* What a field selects, with every way of saying "all" made 0. A bad field selects something too. */
static inline hy_impl_selection hy_impl_selection_of(const hy_impl_pattern *pattern, const hy_field *field) {
    const int sides = (1 << 2 * pattern->dims) - 1;
    hy_impl_selection selection = {0, field->depth > 0 ? field->depth : 0, 0, 0};
    if (pattern->kind != HY_IMPL_FROM_PATCHES && selection.depth >= hy_impl_pattern_depth(pattern))
        selection.depth = 0;
    if (pattern->is_grid) {
        selection.staggered = field->staggered & ((1 << pattern->dims) - 1);
        selection.sides = (field->sides & sides) == sides ? 0 : field->sides & sides;
        selection.faces_only = field->faces_only && pattern->grid.corners;
    }
    return selection;
}

/* Adds the piece for the selected points among some sites of an overlap. */
static inline hy_status hy_impl_view_add(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view, int side,
                                         const hy_impl_overlap *overlap, const hy_box *sites) {
    const int dims = pattern->dims, staggered = view->selection.staggered;
    hy_impl_end *end = &view->ends[side];
    const hy_box points = hy_impl_points_of(dims, *sites, staggered);
    const int64_t count = hy_impl_box_cells(dims, &points);
    if (count == 0)
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->pieces, end->pieces.count + 1));
    hy_impl_piece *piece = &end->pieces.at[end->pieces.count++];
    /* In a framed array, a piece can be contiguous only if it is thick along at most one axis that has a frame. */
    int thick = 0, turned = 0;
    for (int axis = 0; axis < dims; ++axis) {
        thick += points.count[axis] > 1 && (pattern->grid.low[axis] > 0 || pattern->grid.high[axis] > 0);
        turned |= (staggered >> axis & 1) << hy_impl_turned_axis(overlap->map.turn, axis);
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): room was reserved above. */
    piece->rank = overlap->rank;
    ++end->links;
    piece->ascends = 1;
    piece->separable = thick <= 1;
    piece->count = count;
    piece->block = overlap->blocks[side];
    if (side == HY_IMPL_GHOSTS) {
        piece->box = points;
        hy_impl_box_include(dims, &view->reach[piece->block], &points);
        return HY_OK;
    }
    piece->box = hy_impl_points_of(dims, hy_impl_map_box(dims, &overlap->map, sites), turned);
    piece->turn = overlap->map.turn;
    piece->images = overlap->images;
    view->swaps |= hy_impl_turn_swaps(piece->turn);
    return HY_OK;
}

/* Depth and sides leave a box around the ghosts' core. Without corners, that is cut into the core and its faces. */
static HY_IMPL_HOT hy_status hy_impl_view_select(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view,
                                                 int side, const hy_impl_overlap *overlap) {
    const hy_impl_selection *selection = &view->selection;
    const hy_box *core = &overlap->core;
    const int64_t depth = selection->depth ? 2 * (int64_t)selection->depth : 8 * HY_IMPL_LIMIT;
    const int sides = selection->sides ? selection->sides : ~0;
    hy_box sites = overlap->sites, inner = sites;
    if (core->count[0] == 0)
        return hy_impl_view_add(log, pattern, view, side, overlap, &sites);
    for (int axis = 0; axis < pattern->dims && (selection->depth || selection->sides); ++axis)
        (void)hy_impl_box_clip(&sites, axis, core->first[axis] - (sides & HY_LOW(axis) ? depth : 0),
                               hy_impl_box_stop(core, axis) + (sides & HY_HIGH(axis) ? depth : 0));
    if (pattern->grid.corners && !selection->faces_only)
        return hy_impl_view_add(log, pattern, view, side, overlap, &sites);
    (void)hy_impl_box_meet(pattern->dims, &sites, core, &inner);
    HY_IMPL_TRY(hy_impl_view_add(log, pattern, view, side, overlap, &inner));
    for (int axis = 0; axis < pattern->dims; ++axis) {
        for (int high = 0; high < 2; ++high) {
            hy_box face = inner;
            face.first[axis] = sites.first[axis];
            face.count[axis] = sites.count[axis];
            if (hy_impl_box_clip(&face, axis, high ? hy_impl_box_stop(core, axis) : sites.first[axis],
                                 high ? hy_impl_box_stop(&sites, axis) : core->first[axis]) > 0)
                HY_IMPL_TRY(hy_impl_view_add(log, pattern, view, side, overlap, &face));
        }
    }
    return HY_OK;
}

/* What this rank sends itself is listed only at the ghosts' end, and goes between the owners' lower and higher ranks.
 */
static inline hy_status hy_impl_view_cut_overlaps(hy_impl_log *log, const hy_impl_pattern *pattern,
                                                  hy_impl_view *view) {
    const hy_impl_overlaps *owned = &pattern->overlaps[HY_IMPL_OWNERS], *wanted = &pattern->overlaps[HY_IMPL_GHOSTS];
    int64_t next = 0, own = 0;
    if ((view->reach = HY_IMPL_NEW(log, hy_box, pattern->blocks.count)) == NULL)
        return HY_ERR_MEMORY;
    for (int64_t block = 0; block < pattern->blocks.count; ++block)
        if (pattern->blocks.at[block].core.count[0] > 0)
            view->reach[block] =
                hy_impl_points_of(pattern->dims, pattern->blocks.at[block].core, view->selection.staggered);
    for (int64_t k = 0; k < wanted->count; ++k)
        own += wanted->at[k].rank == log->rank;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, view->ends[HY_IMPL_OWNERS].pieces, owned->count + own));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, view->ends[HY_IMPL_GHOSTS].pieces, wanted->count));
    for (; next < owned->count && owned->at[next].rank < log->rank; ++next)
        HY_IMPL_TRY(hy_impl_view_select(log, pattern, view, HY_IMPL_OWNERS, &owned->at[next]));
    for (int64_t k = 0; k < wanted->count; ++k)
        for (int side = wanted->at[k].rank != log->rank; side < 2; ++side)
            HY_IMPL_TRY(hy_impl_view_select(log, pattern, view, side, &wanted->at[k]));
    for (; next < owned->count; ++next)
        HY_IMPL_TRY(hy_impl_view_select(log, pattern, view, HY_IMPL_OWNERS, &owned->at[next]));
    return HY_OK;
}

/* The links of the full view, with those beyond the depth left empty. */
HY_IMPL_COLD static inline hy_status hy_impl_view_copy_links(hy_impl_log *log, const hy_impl_view *full,
                                                             hy_impl_view *view) {
    view->overlap = full->overlap;
    for (int side = 0; side < 2; ++side) {
        hy_impl_end *end = &view->ends[side];
        end->links = full->ends[side].links;
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->pieces, full->ends[side].pieces.count));
        while (end->pieces.count < full->ends[side].pieces.count) {
            const hy_impl_piece *original = &full->ends[side].pieces.at[end->pieces.count];
            hy_impl_piece *piece = &end->pieces.at[end->pieces.count++];
            hy_link link = hy_impl_link_of(original);
            link.count = original->layer > view->selection.depth ? 0 : link.count;
            piece->rank = original->rank;
            piece->link = original->link;
            HY_IMPL_TRY(hy_impl_piece_from_link(log, piece, &link, side));
            piece->separable = original->separable;
        }
    }
    return HY_OK;
}

static inline hy_status hy_impl_view_fill(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view) {
    HY_IMPL_TRY(pattern->is_grid ? hy_impl_view_cut_overlaps(log, pattern, view)
                                 : hy_impl_view_copy_links(log, pattern->view, view));
    for (int side = 0; side < 2; ++side)
        HY_IMPL_TRY(hy_impl_end_index(log, pattern, &view->ends[side]));
    return HY_OK;
}

/* With the pattern's lock. NULL if it has not been made. */
static inline hy_impl_view *hy_impl_pattern_find_view(const hy_impl_pattern *pattern, hy_impl_selection selection) {
    hy_impl_view *view = pattern->view;
    while (view && memcmp(&view->selection, &selection, sizeof selection) != 0)
        view = view->next;
    return view;
}

/* With the pattern's lock, or during creation. */
static inline hy_status hy_impl_pattern_view(hy_impl_log *log, hy_impl_pattern *pattern, hy_impl_selection selection,
                                             hy_impl_view **out) {
    if ((*out = hy_impl_pattern_find_view(pattern, selection)) != NULL)
        return HY_OK;
    hy_impl_view *view = HY_IMPL_NEW(log, hy_impl_view, 1);
    if (!view)
        return HY_ERR_MEMORY;
    view->selection = selection;
    const hy_status status = hy_impl_view_fill(log, pattern, view);
    if (status != HY_OK) {
        (void)hy_impl_view_free(log, view); /* nothing is on a device yet, so this cannot fail */
        return status;
    }
    hy_impl_view **last = &pattern->view;
    while (*last)
        last = &(*last)->next;
    *out = *last = view;
    return HY_OK;
}

#endif
