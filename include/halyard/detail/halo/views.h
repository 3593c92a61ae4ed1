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

/* An overlap on its way into a view. */
typedef struct hy_impl_viewed {
    const hy_impl_overlap *overlap;
    const int32_t *blocks; /* by end */
    int64_t rank;
    int first_side, last_side; /* the ends that this rank has */
} hy_impl_viewed;

/* Appends a piece that is like this one, but in its own block. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_view_push(hy_impl_log *log, int dims, hy_impl_view *view, int side,
                                                               const hy_impl_piece *like, int block) {
    hy_impl_end *end = &view->ends[side];
    HY_IMPL_PUSH(log, end->pieces, *like);
    end->pieces.at[end->links++].block = block;
    ++end->by_block[block + 1];
    if (side == HY_IMPL_GHOSTS)
        hy_impl_box_include(dims, &view->reach[block], &like->box);
    return HY_OK;
}

/* Adds the pieces for the selected points among some sites of an overlap. */
static inline hy_status hy_impl_view_add(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view,
                                         const hy_impl_viewed *viewed, const hy_box *sites) {
    const hy_impl_overlap *overlap = viewed->overlap;
    const int dims = pattern->dims, staggered = view->selection.staggered;
    const hy_box points = hy_impl_points_of(dims, *sites, staggered);
    int64_t count = 1;
    /* In a framed array, a piece can be contiguous only if it is thick along at most one axis that has a frame. */
    int thick = 0, turned = 0;
    for (int axis = 0; axis < dims; ++axis) {
        count *= points.count[axis];
        thick += points.count[axis] > 1 && (pattern->grid.low[axis] > 0 || pattern->grid.high[axis] > 0);
        turned |= (staggered >> axis & 1) << hy_impl_turned_axis(overlap->map.turn, axis);
    }
    for (int side = viewed->first_side; side <= viewed->last_side && count > 0; ++side) {
        hy_impl_piece piece;
        memset(&piece, 0, sizeof piece);
        piece.rank = viewed->rank;
        piece.count = count;
        piece.ascends = 1;
        piece.separable = thick <= 1;
        piece.box = points;
        if (side == HY_IMPL_OWNERS) {
            piece.box = hy_impl_points_of(dims, hy_impl_map_box(dims, &overlap->map, sites), turned);
            piece.turn = overlap->map.turn;
            piece.images = overlap->images;
            view->swaps |= hy_impl_turn_swaps(piece.turn);
        }
        HY_IMPL_TRY(hy_impl_view_push(log, dims, view, side, &piece, viewed->blocks[side]));
    }
    return HY_OK;
}

/* Depth and sides leave a box around the ghosts' core. Without corners, that is cut into the core and its faces. */
static HY_IMPL_HOT hy_status hy_impl_view_select(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view,
                                                 const hy_impl_viewed *viewed) {
    const hy_impl_selection *selection = &view->selection;
    const hy_box *core = &viewed->overlap->core;
    const int64_t depth = selection->depth ? 2 * (int64_t)selection->depth : 8 * HY_IMPL_LIMIT;
    const int sides = selection->sides ? selection->sides : ~0;
    hy_box sites = viewed->overlap->sites, inner = sites;
    if (core->count[0] == 0)
        return hy_impl_view_add(log, pattern, view, viewed, &sites);
    for (int axis = 0; axis < pattern->dims && (selection->depth || selection->sides); ++axis)
        (void)hy_impl_box_clip(&sites, axis, core->first[axis] - (sides & HY_LOW(axis) ? depth : 0),
                               hy_impl_box_stop(core, axis) + (sides & HY_HIGH(axis) ? depth : 0));
    if (pattern->grid.corners && !selection->faces_only)
        return hy_impl_view_add(log, pattern, view, viewed, &sites);
    (void)hy_impl_box_meet(pattern->dims, &sites, core, &inner);
    HY_IMPL_TRY(hy_impl_view_add(log, pattern, view, viewed, &inner));
    for (int axis = 0; axis < pattern->dims; ++axis) {
        for (int high = 0; high < 2; ++high) {
            hy_box face = inner;
            face.first[axis] = sites.first[axis];
            face.count[axis] = sites.count[axis];
            if (hy_impl_box_clip(&face, axis, high ? hy_impl_box_stop(core, axis) : sites.first[axis],
                                 high ? hy_impl_box_stop(&sites, axis) : core->first[axis]) > 0)
                HY_IMPL_TRY(hy_impl_view_add(log, pattern, view, viewed, &face));
        }
    }
    return HY_OK;
}

/* Takes the foreign overlaps of the ranks below this one, or of those above. */
static inline hy_status hy_impl_view_cut_foreign(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view,
                                                 int above) {
    for (int side = 0; side < 2; ++side) {
        for (int64_t k = 0; k < pattern->foreign[side].count; ++k) {
            const hy_impl_foreign_overlap *foreign = &pattern->foreign[side].at[k];
            const hy_impl_viewed viewed = {&foreign->shape, foreign->blocks, foreign->rank, side, side};
            if ((foreign->rank > log->rank) == above)
                HY_IMPL_TRY(hy_impl_view_select(log, pattern, view, &viewed));
        }
    }
    return HY_OK;
}

/* The pieces that the first overlap of a shape gave: where they start at each end, and their number plus 1. */
typedef struct hy_impl_model {
    int64_t firsts[2], count;
} hy_impl_model;

/* `models` has zeros for each shape. */
static HY_IMPL_HOT hy_status hy_impl_view_cut_own(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_view *view,
                                                  hy_impl_model *models) {
    hy_impl_end *ends = view->ends;
    int64_t numbered = 0;
    for (const hy_impl_own_overlap *own = pattern->own.at; own < HY_IMPL_END(pattern->own); ++own) {
        hy_impl_model *model = &models[own->shape];
        if (model->count == 0) {
            const hy_impl_viewed viewed = {&pattern->shapes.at[own->shape], own->blocks, log->rank, HY_IMPL_OWNERS,
                                           HY_IMPL_GHOSTS};
            const hy_impl_model made = {{ends[0].links, ends[1].links}, 0};
            HY_IMPL_TRY(hy_impl_view_select(log, pattern, view, &viewed));
            *model = made;
            model->count = ends[0].links - made.firsts[0] + 1;
            continue;
        }
        for (int side = 0; side < 2; ++side) /* so that no model moves while it is copied */
            HY_IMPL_TRY(HY_IMPL_RESERVE(log, ends[side].pieces, ends[side].links + model->count - 1));
        for (int64_t k = 0; k + 1 < model->count; ++k) {
            hy_impl_piece *owned = &ends[0].pieces.at[model->firsts[0] + k],
                          *wanted = &ends[1].pieces.at[model->firsts[1] + k];
            if (owned->shape == 0 && numbered < UINT16_MAX)
                owned->shape = wanted->shape = (uint16_t)++numbered;
            HY_IMPL_TRY(
                hy_impl_view_push(log, pattern->dims, view, HY_IMPL_OWNERS, owned, own->blocks[HY_IMPL_OWNERS]));
            HY_IMPL_TRY(
                hy_impl_view_push(log, pattern->dims, view, HY_IMPL_GHOSTS, wanted, own->blocks[HY_IMPL_GHOSTS]));
        }
    }
    return HY_OK;
}

static inline hy_status hy_impl_view_cut_overlaps(hy_impl_log *log, const hy_impl_pattern *pattern,
                                                  hy_impl_view *view) {
    if ((view->reach = HY_IMPL_NEW(log, hy_box, pattern->blocks.count)) == NULL)
        return HY_ERR_MEMORY;
    for (int64_t block = 0; block < pattern->blocks.count; ++block)
        if (pattern->blocks.at[block].core.count[0] > 0)
            view->reach[block] =
                hy_impl_points_of(pattern->dims, pattern->blocks.at[block].core, view->selection.staggered);
    for (int side = 0; side < 2; ++side) {
        hy_impl_end *end = &view->ends[side];
        if ((end->by_block = HY_IMPL_NEW(log, int64_t, pattern->blocks.count + 1)) == NULL)
            return HY_ERR_MEMORY;
        HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, end->pieces, pattern->own.count + pattern->foreign[side].count));
    }
    HY_IMPL_TRY(hy_impl_view_cut_foreign(log, pattern, view, 0));
    hy_impl_model *models = HY_IMPL_NEW(log, hy_impl_model, pattern->shapes.count);
    const hy_status status = models ? hy_impl_view_cut_own(log, pattern, view, models) : HY_ERR_MEMORY;
    free(models);
    HY_IMPL_TRY(status);
    return hy_impl_view_cut_foreign(log, pattern, view, 1);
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
