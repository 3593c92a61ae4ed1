/* Finds the points that a pattern names more than once.
 *
 * Writes to one target must happen in the listed order, and without atomics. So an end's pieces are cut into layers,
 * and the layers dealt into levels: within a level no target repeats, and levels run one after the other. */
#ifndef HALYARD_DETAIL_HALO_LEVELS_H
#define HALYARD_DETAIL_HALO_LEVELS_H

#include "pattern.h"

/* A piece's further repeats of a target form one last layer, which one thread takes in order. */
#define HY_IMPL_PARALLEL_LAYERS 8

/* A number for each index: in an array if the indices lie close, otherwise in a hash table. */
typedef struct hy_impl_marks {
    int32_t *values;
    int64_t *keys; /* index + 1 */
    int64_t least, size;
} hy_impl_marks;

HY_IMPL_COLD static inline hy_status hy_impl_marks_make(hy_impl_log *log, hy_impl_marks *marks, int64_t least,
                                                        int64_t most, int64_t entries) {
    const int close = (most - least) / 6 < entries;
    marks->least = least;
    marks->size = close ? most - least + 1 : 2 * entries;
    marks->keys = close ? NULL : HY_IMPL_NEW(log, int64_t, marks->size);
    marks->values = close || marks->keys ? HY_IMPL_NEW(log, int32_t, marks->size) : NULL;
    return marks->values ? HY_OK : HY_ERR_MEMORY;
}

static inline int32_t *hy_impl_mark(const hy_impl_marks *marks, int64_t index) {
    if (!marks->keys)
        return &marks->values[index - marks->least];
    int64_t slot = (int64_t)(hy_impl_hash(0, (uint64_t)index) % (uint64_t)marks->size);
    while (marks->keys[slot] != 0 && marks->keys[slot] != index + 1)
        slot = slot + 1 < marks->size ? slot + 1 : 0;
    marks->keys[slot] = index + 1;
    return &marks->values[slot];
}

static inline hy_status hy_impl_layer_add(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece, int level) {
    hy_impl_layer layer;
    memset(&layer, 0, sizeof layer);
    layer.piece = piece;
    layer.level = level;
    end->levels = (int)hy_impl_max(end->levels, level + 1);
    HY_IMPL_PUSH(log, end->layers, layer);
    return HY_OK;
}

/* `depths` says for each entry of the piece how many times its target came before. */
static inline hy_status hy_impl_layers_cut(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece, int level,
                                           const unsigned char *depths, const int64_t *counts) {
    if (counts[0] == piece->count)
        return hy_impl_layer_add(log, end, piece, level);
    for (int depth = 0; depth <= HY_IMPL_PARALLEL_LAYERS && counts[depth] > 0; ++depth) {
        HY_IMPL_TRY(hy_impl_layer_add(log, end, piece, level + depth));
        hy_impl_layer *layer = &end->layers.at[end->layers.count - 1];
        layer->serial = depth == HY_IMPL_PARALLEL_LAYERS;
        HY_IMPL_TRY(hy_impl_excerpt_make(log, piece, counts[depth], end->most, &layer->part));
        for (int64_t k = 0, taken = 0; k < piece->count; ++k) {
            if (depths[k] == depth) {
                hy_impl_list_set(&layer->part->indices, taken, hy_impl_piece_index(piece, k));
                hy_impl_list_set(&layer->part->positions, taken++, k);
            }
        }
    }
    return HY_OK;
}

/* A mark is the first level in which its target is free again. */
static inline hy_status hy_impl_level_entries(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece,
                                              const hy_impl_marks *marks) {
    int64_t counts[HY_IMPL_PARALLEL_LAYERS + 1] = {0};
    int32_t level = 0;
    unsigned char *depths = HY_IMPL_NEW(log, unsigned char, piece->count);
    if (!depths)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < piece->count; ++k)
        level = (int32_t)hy_impl_max(level, *hy_impl_mark(marks, hy_impl_piece_index(piece, k)));
    for (int64_t k = 0; k < piece->count; ++k) {
        int32_t *mark = hy_impl_mark(marks, hy_impl_piece_index(piece, k));
        depths[k] = (unsigned char)hy_impl_min(hy_impl_max(*mark - level, 0), HY_IMPL_PARALLEL_LAYERS);
        *mark = level + depths[k] + 1;
        ++counts[depths[k]];
    }
    const hy_status status = hy_impl_layers_cut(log, end, piece, level, depths, counts);
    free(depths);
    return status;
}

/* Two ranges meet only if one holds the other's first index. So it is enough to keep the first free level of each
 * index in `starts`, where some piece starts. */
static inline hy_status hy_impl_level_range(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece,
                                            const hy_impl_list *starts, int *free_levels) {
    const int64_t first = hy_impl_list_find(starts, piece->box.first[0]);
    const int64_t stop = hy_impl_list_find(starts, piece->box.first[0] + piece->box.count[0]);
    int level = 0;
    for (int64_t k = first; k < stop; ++k)
        level = (int)hy_impl_max(level, free_levels[k]);
    for (int64_t k = first; k < stop; ++k)
        free_levels[k] = level + 1;
    return hy_impl_layer_add(log, end, piece, level);
}

/* Finds the runs of pieces whose bounds overlap. All of a run are in doubt if a list in it could repeat a target.
 * Returns how many entries those have. */
HY_IMPL_COLD static inline int64_t hy_impl_end_find_doubts(hy_impl_end *end) {
    const hy_impl_bounds *bounds = end->bounds.at;
    int64_t entries = 0;
    for (int64_t first = 0, next = 0; first < end->bounds.count;) {
        int lists = 0;
        for (int64_t stop = INT64_MAX; next < end->bounds.count && bounds[next].first < stop; ++next) {
            stop = next == first ? bounds[next].stop : hy_impl_max(stop, bounds[next].stop);
            lists |= end->pieces.at[bounds[next].piece].list != NULL;
        }
        const int doubt = lists && (next - first > 1 || !end->pieces.at[bounds[first].piece].ascends);
        for (; first < next; ++first) {
            hy_impl_piece *piece = &end->pieces.at[bounds[first].piece];
            piece->in_doubt = (uint8_t)doubt;
            entries = hy_impl_min(entries + (doubt ? piece->count : 0), HY_IMPL_LIMIT);
        }
    }
    return entries;
}

/* Takes the pieces in the order of their links, and looks at single entries only where bounds leave a doubt. */
HY_IMPL_COLD static inline hy_status hy_impl_end_find_link_levels(hy_impl_log *log, hy_impl_end *end) {
    hy_impl_marks marks = {NULL, NULL, 0, 0};
    hy_impl_list starts = {NULL, 0, 0, NULL, 0, NULL, 0};
    if (end->layered)
        return HY_OK;
    const int64_t entries = hy_impl_end_find_doubts(end);
    int *free_levels = HY_IMPL_NEW(log, int, end->bounds.count);
    hy_status status = free_levels ? hy_impl_list_make(log, &starts, end->bounds.count, HY_IMPL_LIMIT) : HY_ERR_MEMORY;
    starts.count = 0;
    for (int64_t k = 0; k < end->bounds.count && status == HY_OK; ++k)
        if (k == 0 || end->bounds.at[k].first != end->bounds.at[k - 1].first)
            hy_impl_list_set(&starts, starts.count++, end->bounds.at[k].first);
    if (status == HY_OK && entries > 0)
        status = hy_impl_marks_make(log, &marks, end->least, end->most, entries);
    for (int64_t link = 0; link < end->links && status == HY_OK; ++link) {
        hy_impl_piece *piece = end->by_link[link] < 0 ? NULL : &end->pieces.at[end->by_link[link]];
        if (!piece || piece->count == 0)
            continue;
        status = marks.values && piece->in_doubt ? hy_impl_level_entries(log, end, piece, &marks)
                                                 : hy_impl_level_range(log, end, piece, &starts, free_levels);
    }
    free(free_levels);
    free(starts.at);
    free(marks.keys);
    free(marks.values);
    end->layered = status == HY_OK;
    if (status != HY_OK)
        (void)hy_impl_layers_free(log, end); /* nothing is on a device yet, so this cannot fail */
    return status;
}

/* A grid's ghosts never repeat. A block has few pieces, so at the owners' end each is held against all before it. */
static HY_IMPL_HOT hy_status hy_impl_end_find_box_levels(hy_impl_log *log, int dims, hy_impl_end *end, int side) {
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, end->layers, end->links));
    for (int64_t link = end->layers.count; link < end->links; ++link) {
        hy_impl_piece *piece = &end->pieces.at[end->by_link[link]];
        int level = 0;
        for (int64_t k = side == HY_IMPL_OWNERS ? link - piece->link : link; k < link; ++k)
            if (end->layers.at[k].level >= level &&
                hy_impl_boxes_touch(dims, &piece->box, &end->layers.at[k].piece->box))
                level = end->layers.at[k].level + 1;
        HY_IMPL_TRY(hy_impl_layer_add(log, end, piece, level));
    }
    return HY_OK;
}

/* Whether a range at one end meets one at the other. It sweeps both ends' bounds in one ascending order. */
HY_IMPL_COLD static inline int hy_impl_view_ranges_meet(const hy_impl_view *view) {
    const hy_impl_end *ends = view->ends;
    int64_t next[2] = {0, 0}, reach[2] = {0, 0};
    while (next[0] < ends[0].bounds.count || next[1] < ends[1].bounds.count) {
        const int side =
            next[0] == ends[0].bounds.count ||
            (next[1] < ends[1].bounds.count && ends[1].bounds.at[next[1]].first < ends[0].bounds.at[next[0]].first);
        const hy_impl_bounds *bounds = &ends[side].bounds.at[next[side]++];
        if (ends[side].pieces.at[bounds->piece].list)
            continue;
        if (bounds->first < reach[!side])
            return 1;
        reach[side] = hy_impl_max(reach[side], bounds->stop);
    }
    return 0;
}

/* The entries of a piece that could be at the other end too. */
static inline int64_t hy_impl_entries_in_contact(const hy_impl_piece *piece, const hy_impl_end *other) {
    return piece->count > 0 && hy_impl_end_meets(other, &piece->box) ? piece->count : 0;
}

/* For links: whether a point is both sent and received. */
HY_IMPL_COLD static inline hy_status hy_impl_view_find_overlap(hy_impl_log *log, hy_impl_view *view) {
    const int64_t least = hy_impl_max(view->ends[0].least, view->ends[1].least);
    const int64_t most = hy_impl_min(view->ends[0].most, view->ends[1].most);
    hy_impl_marks marks = {NULL, NULL, 0, 0};
    int64_t entries = 0;
    view->overlap = hy_impl_view_ranges_meet(view);
    for (int side = 0; side < 2 && least <= most && !view->overlap; ++side)
        for (int64_t k = 0; k < view->ends[side].pieces.count; ++k)
            entries =
                hy_impl_min(entries + hy_impl_entries_in_contact(&view->ends[side].pieces.at[k], &view->ends[!side]),
                            HY_IMPL_LIMIT);
    if (entries == 0)
        return HY_OK;
    const hy_status status = hy_impl_marks_make(log, &marks, least, most, entries);
    for (int side = 0; side < 2 && status == HY_OK; ++side) {
        for (int64_t k = 0; k < view->ends[side].pieces.count; ++k) {
            const hy_impl_piece *piece = &view->ends[side].pieces.at[k];
            const int64_t count = hy_impl_entries_in_contact(piece, &view->ends[!side]);
            for (int64_t position = 0; position < count; ++position) {
                const int64_t index = hy_impl_piece_index(piece, position);
                if (index >= least && index <= most)
                    view->overlap |= (*hy_impl_mark(&marks, index) |= 1 << side) == 3;
            }
        }
    }
    free(marks.keys);
    free(marks.values);
    return status;
}

static inline hy_status hy_impl_piece_make_sorted(hy_impl_log *log, hy_impl_piece *piece) {
    int64_t *pairs = HY_IMPL_NEW(log, int64_t, 2 * piece->count);
    if (!pairs)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < piece->count; ++k) {
        pairs[2 * k] = hy_impl_piece_index(piece, k);
        pairs[2 * k + 1] = k;
    }
    hy_impl_sort(pairs, piece->count, 2 * sizeof *pairs);
    hy_impl_excerpt *sorted = NULL;
    const hy_status status = hy_impl_excerpt_make(log, piece, piece->count, pairs[2 * piece->count - 2], &sorted);
    for (int64_t k = 0; k < piece->count && status == HY_OK; ++k) {
        hy_impl_list_set(&sorted->indices, k, pairs[2 * k]);
        hy_impl_list_set(&sorted->positions, k, pairs[2 * k + 1]);
    }
    free(pairs);
    if (status == HY_OK)
        piece->sorted = sorted;
    else
        (void)hy_impl_excerpt_free(log, sorted); /* nothing is on a device yet, so this cannot fail */
    return status;
}

/* With the pattern's lock. For contributions and needs, which look points up by index. */
HY_IMPL_COLD static inline hy_status hy_impl_piece_sort(hy_impl_log *log, hy_impl_piece *piece,
                                                        hy_impl_device *device) {
    if (!piece->ascends && !piece->sorted)
        HY_IMPL_TRY(hy_impl_piece_make_sorted(log, piece));
    return hy_impl_excerpt_upload(log, piece->sorted, device);
}

#endif
