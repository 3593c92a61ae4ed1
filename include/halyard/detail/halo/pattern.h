/* A pattern says which points go to which peer. Clones share it. */
#ifndef HALYARD_DETAIL_HALO_PATTERN_H
#define HALYARD_DETAIL_HALO_PATTERN_H

#include "../transport/sparse.h"
#include "box.h"
#include "list.h"

/* The two ends of an exchange. Accumulation runs from the second to the first. */
enum { HY_IMPL_OWNERS = 0, HY_IMPL_GHOSTS = 1 };

/* Along each axis of a grid, a number of periods or of mirror images. */
typedef struct hy_impl_images {
    int16_t at[HY_MAX_DIMS];
} hy_impl_images;

/* One of a rank's arrays on a grid, in its own coordinates. Each box is all 0 if there is nothing in it. */
typedef struct hy_impl_grid_block {
    hy_box cells;                /* the bounds of those that it owns */
    hy_box core;                 /* the same as sites, with guard cells */
    hy_box frame;                /* the cells of an array that gives no extents */
    int64_t cells_before;        /* of earlier blocks */
    int64_t origin[HY_MAX_DIMS]; /* of a box: where its first cell lies in the grid */
} hy_impl_grid_block;

/* Sites that one block wants and another owns, as their two arrays see them. No padding. */
typedef struct hy_impl_overlap {
    hy_box sites, core; /* in the ghosts' array, and its block's core */
    hy_impl_map map;    /* from there to the owners' array */
    hy_impl_images images;
} hy_impl_overlap;

/* Between two blocks of this rank. Blocks of one size have thousands of these but few shapes, and what follows from a
 * shape is worked out once: its pieces, and their moves. */
typedef struct hy_impl_own_overlap {
    int64_t shape;     /* among the pattern's */
    int32_t blocks[2]; /* by end */
} hy_impl_own_overlap;

/* With its ends on two ranks. Made of 64-bit words, for sorting and for mail. */
typedef struct hy_impl_foreign_overlap {
    int64_t rank, serial; /* the other end's rank */
    hy_impl_overlap shape;
    int32_t blocks[2];
    int64_t lines_up; /* the two boxes have one cross-section, for whole planes */
} hy_impl_foreign_overlap;

typedef HY_IMPL_VECTOR(hy_impl_foreign_overlap) hy_impl_foreign_overlaps;

/* Some or all of a piece's indices in an order of their own, and their positions in the piece. */
typedef struct hy_impl_excerpt {
    hy_impl_list indices, positions;
} hy_impl_excerpt;

/* One link, or one box of a grid. Blocks have 52 of these each, so their size is much of the time of the set-up. */
typedef struct hy_impl_piece {
    int64_t rank, link; /* first, for sorting; `link` is its place in the user's order, or in its block's */
    int64_t count;
    int64_t start;     /* the points of earlier pieces for the same peer */
    int peer;          /* its place in the pattern's peers */
    int block;         /* on a grid */
    uint8_t ascends;   /* strictly */
    uint8_t in_doubt;  /* its bounds alone do not show whether it repeats a target */
    uint8_t separable; /* one end is contiguous, so a message of its own may spare a copy */
    uint8_t in_ghosts; /* it lies in a field's separate array, if that has one */
    uint8_t replaces;  /* in an assembly, it is copied rather than combined */
    uint16_t shape; /* 0, or a number that its end gives only to pieces of this rank with itself that are alike but for
                       their blocks */
    hy_impl_list *list; /* NULL for a range or a box */
    /* On a grid, at the owners' end: how the ghosts' axes lie in this array, and how far away their image is. */
    hy_impl_turn turn;
    hy_impl_images images;
    hy_box box;              /* the points, or the bounds of `list` */
    hy_impl_excerpt *sorted; /* for contributions and needs, of a list that does not ascend */
    int layer;               /* of a link */
    uint64_t sizes;          /* of values: a hash of the sizes of their points, which is the same at both ends */
} hy_impl_piece;

/* A piece as a target, or the part of one in which no target repeats. */
typedef struct hy_impl_layer {
    hy_impl_piece *piece;
    int level, serial;
    hy_impl_excerpt *part; /* NULL for a whole piece */
} hy_impl_layer;

/* A piece's extent along the first axis. An end has these in ascending order. */
typedef struct hy_impl_bounds {
    int64_t first, piece; /* first, for sorting */
    int64_t stop;
    int64_t reach; /* the largest `stop` so far */
} hy_impl_bounds;

typedef struct hy_impl_end {
    HY_IMPL_VECTOR(hy_impl_piece) pieces; /* by peer, then by link */
    int64_t *by_peer;                     /* where each peer's pieces start, then their number */
    int64_t *by_link;                     /* each link's piece, or -1 for MPI_PROC_NULL */
    int64_t *by_block;                    /* grids: where each block's links start, and then their number */
    int64_t links;
    int64_t least, most;                   /* links: the bounds of all indices */
    HY_IMPL_VECTOR(hy_impl_bounds) bounds; /* links: of the pieces that have points */
    HY_IMPL_VECTOR(hy_impl_layer) layers;
    int layered, levels;
} hy_impl_end;

/* The members of a field that decide which points travel. */
typedef struct hy_impl_selection {
    int staggered, depth, sides, faces_only;
} hy_impl_selection;

/* The pieces for the fields with one selection. */
typedef struct hy_impl_view {
    struct hy_impl_view *next;
    const struct hy_impl_view *base; /* of a view of values: that of their points */
    hy_impl_selection selection;
    hy_impl_end ends[2];
    int overlap;   /* some point is at both ends */
    int swaps;     /* some piece exchanges axes */
    hy_box *reach; /* for each block, the bounds of the points that it owns or gets */
} hy_impl_view;

typedef struct hy_impl_pattern {
    int users;
    hy_impl_lock lock; /* for what is built on first use */
    int dims;          /* 1 for links */
    int is_grid;
    int self;                  /* this rank's place among the peers, or -1 */
    HY_IMPL_VECTOR(int) peers; /* ranks, ascending */
    hy_impl_view *view;        /* the first selects all cells, or all links */
    hy_impl_view *assembly;    /* for assembling in one round, or NULL; see assembly.h */
    HY_IMPL_VECTOR(int) neighbours;
    int layers; /* links: the deepest */

    /* Grids. */
    hy_impl_creation kind;
    hy_grid grid;
    HY_IMPL_VECTOR(hy_impl_grid_block) blocks;
    int64_t cells; /* of all blocks */
    HY_IMPL_VECTOR(hy_impl_overlap) shapes;
    HY_IMPL_VECTOR(hy_impl_own_overlap) own;
    hy_impl_foreign_overlaps foreign[2]; /* by end and rank */
    HY_IMPL_VECTOR(int) lines_up;        /* by peer */
} hy_impl_pattern;

/* Links count as one block. */
static inline int64_t hy_impl_pattern_blocks(const hy_impl_pattern *pattern) {
    return pattern->is_grid ? pattern->blocks.count : 1;
}

static inline int hy_impl_pattern_depth(const hy_impl_pattern *pattern) {
    int64_t depth = pattern->layers;
    for (int axis = 0; axis < pattern->grid.dims; ++axis)
        depth = hy_impl_max(depth, hy_impl_max(pattern->grid.low[axis], pattern->grid.high[axis]));
    return (int)depth;
}

static inline int hy_impl_peer_find(const hy_impl_pattern *pattern, int64_t rank) {
    for (int64_t low = 0, high = pattern->peers.count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (pattern->peers.at[middle] == rank)
            return (int)middle;
        if (pattern->peers.at[middle] < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

static inline int64_t hy_impl_piece_index(const hy_impl_piece *piece, int64_t position) {
    return piece->list ? hy_impl_list_get(piece->list, position) : piece->box.first[0] + position;
}

static inline int64_t hy_impl_end_points(const hy_impl_end *end, int peer) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every pattern has a view. */
    const int64_t last = end->by_peer[peer + 1] - 1;
    return last < end->by_peer[peer] ? 0 : end->pieces.at[last].start + end->pieces.at[last].count;
}

/* Whether there is a link either way, even an empty one. */
static inline int hy_impl_view_links_to(const hy_impl_view *view, int peer) {
    return view->ends[0].by_peer[peer + 1] > view->ends[0].by_peer[peer] ||
           view->ends[1].by_peer[peer + 1] > view->ends[1].by_peer[peer];
}

/* Whether the bounds of any piece meet the box along the first axis. */
static inline int hy_impl_end_meets(const hy_impl_end *end, const hy_box *box) {
    int64_t before = 0; /* how many start before the box stops */
    for (int64_t high = end->bounds.count; before < high;) {
        const int64_t middle = before + (high - before) / 2;
        if (end->bounds.at[middle].first < box->first[0] + box->count[0])
            before = middle + 1;
        else
            high = middle;
    }
    return before > 0 && end->bounds.at[before - 1].reach > box->first[0];
}

/* Its number among the end's links. A grid's go block by block. */
static inline int64_t hy_impl_piece_link(const hy_impl_end *end, const hy_impl_piece *piece) {
    return piece->link + (end->by_block ? end->by_block[piece->block] : 0);
}

HY_IMPL_COLD static inline hy_status hy_impl_say_too_many_points(hy_impl_log *log, const hy_impl_piece *piece) {
    return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the points for rank %lld overflow 2^56; check the counts",
                        (long long)piece->rank);
}

/* For links, once the pieces are sorted and the peers are known, and again whenever their counts have changed. */
static inline hy_status hy_impl_end_index(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_end *end) {
    if ((!end->by_link && (end->by_link = HY_IMPL_NEW(log, int64_t, end->links)) == NULL) ||
        (!end->by_peer && (end->by_peer = HY_IMPL_NEW(log, int64_t, pattern->peers.count + 1)) == NULL))
        return HY_ERR_MEMORY;
    for (int64_t link = 0; link < end->links; ++link)
        end->by_link[link] = -1;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->bounds, end->pieces.count));
    end->bounds.count = 0;
    end->least = HY_IMPL_LIMIT;
    end->most = -1;
    int64_t k = 0;
    for (int peer = 0; peer < pattern->peers.count; ++peer) {
        for (int64_t start = 0; k < end->pieces.count && end->pieces.at[k].rank == pattern->peers.at[peer]; ++k) {
            hy_impl_piece *piece = &end->pieces.at[k];
            piece->peer = peer;
            piece->start = start;
            start += piece->count;
            if (start > HY_IMPL_LIMIT)
                return hy_impl_say_too_many_points(log, piece);
            end->by_link[piece->link] = k;
            if (piece->count > 0) {
                const hy_impl_bounds bounds = {piece->box.first[0], k, piece->box.first[0] + piece->box.count[0], 0};
                end->bounds.at[end->bounds.count++] = bounds;
                end->least = hy_impl_min(end->least, piece->box.first[0]);
                end->most = hy_impl_max(end->most, piece->box.first[0] + piece->box.count[0] - 1);
            }
        }
        end->by_peer[peer + 1] = k;
    }
    hy_impl_sort(end->bounds.at, end->bounds.count, sizeof(hy_impl_bounds));
    for (int64_t b = 0; b < end->bounds.count; ++b)
        end->bounds.at[b].reach = hy_impl_max(end->bounds.at[b].stop, b > 0 ? end->bounds.at[b - 1].reach : INT64_MIN);
    return HY_OK;
}

/* Room for `count` of a piece's indices, up to `most`. The caller frees *out, even after a failure. */
HY_IMPL_COLD static inline hy_status hy_impl_excerpt_make(hy_impl_log *log, const hy_impl_piece *piece, int64_t count,
                                                          int64_t most, hy_impl_excerpt **out) {
    if ((*out = HY_IMPL_NEW(log, hy_impl_excerpt, 1)) == NULL)
        return HY_ERR_MEMORY;
    HY_IMPL_TRY(hy_impl_list_make(log, &(*out)->indices, count, most));
    return hy_impl_list_make(log, &(*out)->positions, count, piece->count);
}

static inline hy_status hy_impl_excerpt_upload(hy_impl_log *log, hy_impl_excerpt *excerpt, hy_impl_device *device) {
    HY_IMPL_TRY(excerpt ? hy_impl_list_upload(log, &excerpt->indices, device) : HY_OK);
    return excerpt ? hy_impl_list_upload(log, &excerpt->positions, device) : HY_OK;
}

static inline hy_status hy_impl_excerpt_free(hy_impl_log *log, hy_impl_excerpt *excerpt) {
    if (!excerpt)
        return HY_OK;
    hy_status status = hy_impl_list_free(log, &excerpt->indices);
    hy_impl_keep_first(&status, hy_impl_list_free(log, &excerpt->positions));
    free(excerpt);
    return status;
}

/* As hy_impl_list_remake. */
static inline hy_status hy_impl_piece_make_list(hy_impl_log *log, hy_impl_piece *piece, int64_t count, int64_t most) {
    if (!piece->list && (piece->list = HY_IMPL_NEW(log, hy_impl_list, 1)) == NULL)
        return HY_ERR_MEMORY;
    return hy_impl_list_remake(log, piece->list, count, most);
}

static inline hy_status hy_impl_piece_drop_list(hy_impl_log *log, hy_impl_piece *piece) {
    const hy_status status = piece->list ? hy_impl_list_free(log, piece->list) : HY_OK;
    free(piece->list);
    piece->list = NULL;
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_layers_free(hy_impl_log *log, hy_impl_end *end) {
    hy_status status = HY_OK;
    for (; end->layers.count > 0; --end->layers.count)
        hy_impl_keep_first(&status, hy_impl_excerpt_free(log, end->layers.at[end->layers.count - 1].part));
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_view_free(hy_impl_log *log, hy_impl_view *view) {
    hy_status status = HY_OK;
    for (int side = 0; side < 2; ++side) {
        hy_impl_end *end = &view->ends[side];
        hy_impl_keep_first(&status, hy_impl_layers_free(log, end));
        for (int64_t k = 0; k < end->pieces.count && !view->reach; ++k) {
            hy_impl_keep_first(&status, hy_impl_piece_drop_list(log, &end->pieces.at[k]));
            hy_impl_keep_first(&status, hy_impl_excerpt_free(log, end->pieces.at[k].sorted));
        }
        free(end->layers.at);
        free(end->bounds.at);
        free(end->pieces.at);
        free(end->by_peer);
        free(end->by_link);
        free(end->by_block);
    }
    free(view->reach);
    free(view);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_pattern_drop(hy_impl_log *log, hy_impl_pattern *pattern) {
    hy_status status = HY_OK;
    if (!pattern || HY_IMPL_COUNT(&pattern->users, -1) > 1)
        return HY_OK;
    for (hy_impl_view *view = pattern->view, *next = NULL; view; view = next) {
        next = view->next;
        hy_impl_keep_first(&status, hy_impl_view_free(log, view));
    }
    if (pattern->assembly)
        hy_impl_keep_first(&status, hy_impl_view_free(log, pattern->assembly));
    free(pattern->neighbours.at);
    free(pattern->peers.at);
    free(pattern->blocks.at);
    free(pattern->shapes.at);
    free(pattern->own.at);
    free(pattern->foreign[HY_IMPL_OWNERS].at);
    free(pattern->foreign[HY_IMPL_GHOSTS].at);
    free(pattern->lines_up.at);
    free(pattern);
    return status;
}

#endif
