/* Cuts a grid's overlaps into the pieces of a view. Both ends of a link cut the same overlaps in the same order, so
 * their pieces match without a word between them. */
#ifndef HALYARD_DETAIL_HALO_GRID_VIEWS_H
#define HALYARD_DETAIL_HALO_GRID_VIEWS_H

#include "pattern.h"

/* A grid's view while it is cut. Its pieces are indexed as they come, since a second pass would find them out of cache.
 */
typedef struct hy_impl_viewer {
    hy_impl_log *log;
    const hy_impl_pattern *pattern;
    hy_impl_view *view;
    HY_IMPL_VECTOR(int32_t) blocks[2]; /* by end: those of the pieces */
    struct hy_impl_model *models;      /* by shape */
} hy_impl_viewer;

/* An overlap on its way into a view. */
typedef struct hy_impl_viewed {
    const hy_impl_overlap *overlap;
    const int32_t *blocks; /* by end */
    int64_t rank;
    int first_side, last_side; /* the ends that this rank has */
} hy_impl_viewed;

/* Appends a piece that is like this one, but in its own block. `by_peer` and `by_block` count the pieces for now. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_view_push(hy_impl_viewer *viewer, int side,
                                                               const hy_impl_piece *like, int32_t block) {
    hy_impl_end *end = &viewer->view->ends[side];
    HY_IMPL_PUSH(viewer->log, viewer->blocks[side], block);
    HY_IMPL_PUSH(viewer->log, end->pieces, *like);
    hy_impl_piece *piece = &end->pieces.at[end->links++];
    piece->block = block;
    piece->link = end->by_block[block + 1]++;
    piece->start = end->by_peer[like->peer + 1]++ > 0 ? piece[-1].start + piece[-1].count : 0;
    if (side == HY_IMPL_GHOSTS)
        hy_impl_box_include(viewer->pattern->dims, &viewer->view->reach[block], &like->box);
    return piece->start + like->count > HY_IMPL_LIMIT ? hy_impl_say_too_many_points(viewer->log, piece) : HY_OK;
}

/* Adds the pieces for the selected points among some sites of an overlap. */
static inline hy_status hy_impl_view_add(hy_impl_viewer *viewer, const hy_impl_viewed *viewed, const hy_box *sites) {
    const hy_impl_pattern *pattern = viewer->pattern;
    const hy_impl_overlap *overlap = viewed->overlap;
    hy_impl_view *view = viewer->view;
    const int dims = pattern->dims, staggered = view->selection.staggered;
    const hy_box points = hy_impl_points_of(dims, *sites, staggered);
    const int64_t count = hy_impl_box_cells(dims, &points);
    /* In a framed array, a piece can be contiguous only if it is thick along at most one axis that has a frame. */
    int thick = 0, turned = 0;
    for (int axis = 0; axis < dims; ++axis) {
        thick += points.count[axis] > 1 && (pattern->grid.low[axis] > 0 || pattern->grid.high[axis] > 0);
        turned |= (staggered >> axis & 1) << hy_impl_turned_axis(overlap->map.turn, axis);
    }
    for (int side = viewed->first_side; side <= viewed->last_side && count > 0; ++side) {
        hy_impl_piece piece;
        memset(&piece, 0, sizeof piece);
        piece.rank = viewed->rank;
        piece.peer = hy_impl_peer_find(pattern, viewed->rank);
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
        HY_IMPL_TRY(hy_impl_view_push(viewer, side, &piece, viewed->blocks[side]));
    }
    return HY_OK;
}

/* Depth and sides leave a box around the ghosts' core. Without corners, that is cut into the core and its faces. */
static HY_IMPL_HOT hy_status hy_impl_view_select(hy_impl_viewer *viewer, const hy_impl_viewed *viewed) {
    const hy_impl_pattern *pattern = viewer->pattern;
    const hy_impl_selection *selection = &viewer->view->selection;
    const hy_box *core = &viewed->overlap->core;
    const int64_t depth = selection->depth ? 2 * (int64_t)selection->depth : 8 * HY_IMPL_LIMIT;
    const int sides = selection->sides ? selection->sides : ~0;
    hy_box sites = viewed->overlap->sites, inner = sites;
    if (core->count[0] == 0)
        return hy_impl_view_add(viewer, viewed, &sites);
    for (int axis = 0; axis < pattern->dims && (selection->depth || selection->sides); ++axis)
        (void)hy_impl_box_clip(&sites, axis, core->first[axis] - (sides & HY_LOW(axis) ? depth : 0),
                               hy_impl_box_stop(core, axis) + (sides & HY_HIGH(axis) ? depth : 0));
    if (pattern->grid.corners && !selection->faces_only)
        return hy_impl_view_add(viewer, viewed, &sites);
    (void)hy_impl_box_meet(pattern->dims, &sites, core, &inner);
    HY_IMPL_TRY(hy_impl_view_add(viewer, viewed, &inner));
    for (int axis = 0; axis < pattern->dims; ++axis) {
        for (int high = 0; high < 2; ++high) {
            hy_box face = inner;
            face.first[axis] = sites.first[axis];
            face.count[axis] = sites.count[axis];
            if (hy_impl_box_clip(&face, axis, high ? hy_impl_box_stop(core, axis) : sites.first[axis],
                                 high ? hy_impl_box_stop(&sites, axis) : core->first[axis]) > 0)
                HY_IMPL_TRY(hy_impl_view_add(viewer, viewed, &face));
        }
    }
    return HY_OK;
}

/* Takes the foreign overlaps of the ranks below this one, or of those above. */
static inline hy_status hy_impl_view_cut_foreign(hy_impl_viewer *viewer, int above) {
    for (int side = 0; side < 2; ++side) {
        for (int64_t k = 0; k < viewer->pattern->foreign[side].count; ++k) {
            const hy_impl_foreign_overlap *foreign = &viewer->pattern->foreign[side].at[k];
            const hy_impl_viewed viewed = {&foreign->shape, foreign->blocks, foreign->rank, side, side};
            if ((foreign->rank > viewer->log->rank) == above)
                HY_IMPL_TRY(hy_impl_view_select(viewer, &viewed));
        }
    }
    return HY_OK;
}

/* The pieces that the first overlap of a shape gave: where they start at each end, and their number plus 1. */
typedef struct hy_impl_model {
    int64_t firsts[2], count;
} hy_impl_model;

static HY_IMPL_HOT hy_status hy_impl_view_cut_own(hy_impl_viewer *viewer) {
    hy_impl_log *log = viewer->log;
    const hy_impl_pattern *pattern = viewer->pattern;
    hy_impl_end *ends = viewer->view->ends;
    int64_t numbered = 0;
    for (const hy_impl_own_overlap *own = pattern->own.at; own < HY_IMPL_END(pattern->own); ++own) {
        hy_impl_model *model = &viewer->models[own->shape];
        if (model->count == 0) {
            const hy_impl_viewed viewed = {&pattern->shapes.at[own->shape], own->blocks, log->rank, HY_IMPL_OWNERS,
                                           HY_IMPL_GHOSTS};
            const hy_impl_model made = {{ends[0].links, ends[1].links}, 0};
            HY_IMPL_TRY(hy_impl_view_select(viewer, &viewed));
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
            HY_IMPL_TRY(hy_impl_view_push(viewer, HY_IMPL_OWNERS, owned, own->blocks[HY_IMPL_OWNERS]));
            HY_IMPL_TRY(hy_impl_view_push(viewer, HY_IMPL_GHOSTS, wanted, own->blocks[HY_IMPL_GHOSTS]));
        }
    }
    return HY_OK;
}

/* Turns an end's counts into where each peer and block starts, and lists its links. */
static HY_IMPL_HOT hy_status hy_impl_view_index(const hy_impl_viewer *viewer, int side) {
    hy_impl_end *end = &viewer->view->ends[side];
    if ((end->by_link = HY_IMPL_NEW(viewer->log, int64_t, end->links)) == NULL)
        return HY_ERR_MEMORY;
    for (int64_t peer = 0; peer < viewer->pattern->peers.count; ++peer)
        end->by_peer[peer + 1] += end->by_peer[peer];
    /* Listing a block's links counts its start up to its stop, which is the next one's start. */
    for (int64_t block = 0, start = 0; block < viewer->pattern->blocks.count; ++block) {
        const int64_t count = end->by_block[block + 1];
        end->by_block[block + 1] = start;
        start += count;
    }
    for (int64_t k = 0; k < viewer->blocks[side].count; ++k)
        end->by_link[end->by_block[viewer->blocks[side].at[k] + 1]++] = k;
    end->least = HY_IMPL_LIMIT;
    end->most = -1;
    return HY_OK;
}

static inline hy_status hy_impl_viewer_run(hy_impl_viewer *viewer) {
    hy_impl_log *log = viewer->log;
    const hy_impl_pattern *pattern = viewer->pattern;
    hy_impl_view *view = viewer->view;
    if ((view->reach = HY_IMPL_NEW(log, hy_box, pattern->blocks.count)) == NULL ||
        (viewer->models = HY_IMPL_NEW(log, hy_impl_model, pattern->shapes.count)) == NULL)
        return HY_ERR_MEMORY;
    for (int64_t block = 0; block < pattern->blocks.count; ++block)
        if (pattern->blocks.at[block].core.count[0] > 0)
            view->reach[block] =
                hy_impl_points_of(pattern->dims, pattern->blocks.at[block].core, view->selection.staggered);
    for (int side = 0; side < 2; ++side) {
        hy_impl_end *end = &view->ends[side];
        const int64_t overlaps = pattern->own.count + pattern->foreign[side].count;
        if ((end->by_peer = HY_IMPL_NEW(log, int64_t, pattern->peers.count + 1)) == NULL ||
            (end->by_block = HY_IMPL_NEW(log, int64_t, pattern->blocks.count + 1)) == NULL)
            return HY_ERR_MEMORY;
        HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, end->pieces, overlaps));
        HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, viewer->blocks[side], overlaps));
    }
    HY_IMPL_TRY(hy_impl_view_cut_foreign(viewer, 0));
    HY_IMPL_TRY(hy_impl_view_cut_own(viewer));
    HY_IMPL_TRY(hy_impl_view_cut_foreign(viewer, 1));
    HY_IMPL_TRY(hy_impl_view_index(viewer, HY_IMPL_OWNERS));
    return hy_impl_view_index(viewer, HY_IMPL_GHOSTS);
}

/* Fills a view that has only its selection. The caller frees it after a failure. */
static inline hy_status hy_impl_view_cut_overlaps(hy_impl_log *log, const hy_impl_pattern *pattern,
                                                  hy_impl_view *view) {
    hy_impl_viewer viewer = {log, pattern, view, {{NULL, 0, 0}, {NULL, 0, 0}}, NULL};
    const hy_status status = hy_impl_viewer_run(&viewer);
    free(viewer.blocks[HY_IMPL_OWNERS].at);
    free(viewer.blocks[HY_IMPL_GHOSTS].at);
    free(viewer.models);
    return status;
}

#endif
