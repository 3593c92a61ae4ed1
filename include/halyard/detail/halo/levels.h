/* Finds the points that a pattern names more than once.
 *
 * Writes to one target must happen in the listed order, and without atomics. So an end's pieces are cut into layers,
 * and the layers dealt into stages: within a stage no target repeats, and stages run one after the other. */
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

/* How a piece's bounds meet those of an end's other pieces. */
typedef enum hy_impl_contact { HY_IMPL_APART, HY_IMPL_BOXES_MEET, HY_IMPL_LISTS_MEET } hy_impl_contact;

static inline hy_impl_contact hy_impl_contact_of(int dims, const hy_impl_piece *piece, const hy_impl_end *end) {
    hy_impl_contact contact = HY_IMPL_APART;
    for (int64_t k = 0; k < end->pieces.count; ++k) {
        const hy_impl_piece *other = &end->pieces.at[k];
        if (other == piece ? piece->ascends : hy_impl_box_meet(dims, &piece->box, &other->box, NULL) == 0)
            continue;
        if (piece->list.at || other->list.at)
            return HY_IMPL_LISTS_MEET;
        contact = HY_IMPL_BOXES_MEET;
    }
    return contact;
}

HY_IMPL_COLD static inline hy_status hy_impl_layer_add(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece,
                                                       int stage) {
    hy_impl_layer layer;
    memset(&layer, 0, sizeof layer);
    layer.piece = piece;
    layer.stage = stage;
    end->stages = (int)hy_impl_max(end->stages, stage + 1);
    HY_IMPL_PUSH(log, end->layers, layer);
    return HY_OK;
}

/* `depths` says for each entry of the piece how many times its target came before. */
static inline hy_status hy_impl_layers_cut(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece, int stage,
                                           const unsigned char *depths, const int64_t *counts) {
    if (counts[0] == piece->count)
        return hy_impl_layer_add(log, end, piece, stage);
    for (int depth = 0; depth <= HY_IMPL_PARALLEL_LAYERS && counts[depth] > 0; ++depth) {
        HY_IMPL_TRY(hy_impl_layer_add(log, end, piece, stage + depth));
        hy_impl_layer *layer = &end->layers.at[end->layers.count - 1];
        layer->serial = depth == HY_IMPL_PARALLEL_LAYERS;
        HY_IMPL_TRY(hy_impl_list_make(log, &layer->list, counts[depth], end->most));
        HY_IMPL_TRY(hy_impl_list_make(log, &layer->positions, counts[depth], piece->count));
        for (int64_t k = 0, taken = 0; k < piece->count; ++k) {
            if (depths[k] == depth) {
                hy_impl_list_set(&layer->list, taken, hy_impl_piece_index(piece, k));
                hy_impl_list_set(&layer->positions, taken++, k);
            }
        }
    }
    return HY_OK;
}

/* A mark is the first stage in which its target is free again. */
static inline hy_status hy_impl_schedule_entries(hy_impl_log *log, hy_impl_end *end, hy_impl_piece *piece,
                                                 const hy_impl_marks *marks) {
    int64_t counts[HY_IMPL_PARALLEL_LAYERS + 1] = {0};
    int32_t stage = 0;
    unsigned char *depths = HY_IMPL_NEW(log, unsigned char, piece->count);
    if (!depths)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < piece->count; ++k)
        stage = (int32_t)hy_impl_max(stage, *hy_impl_mark(marks, hy_impl_piece_index(piece, k)));
    for (int64_t k = 0; k < piece->count; ++k) {
        int32_t *mark = hy_impl_mark(marks, hy_impl_piece_index(piece, k));
        depths[k] = (unsigned char)hy_impl_min(hy_impl_max(*mark - stage, 0), HY_IMPL_PARALLEL_LAYERS);
        *mark = stage + depths[k] + 1;
        ++counts[depths[k]];
    }
    const hy_status status = hy_impl_layers_cut(log, end, piece, stage, depths, counts);
    free(depths);
    return status;
}

static inline hy_status hy_impl_schedule_box(hy_impl_log *log, int dims, hy_impl_end *end, hy_impl_piece *piece) {
    int stage = 0;
    for (int64_t k = 0; k < end->layers.count; ++k)
        if (end->layers.at[k].stage >= stage &&
            hy_impl_box_meet(dims, &piece->box, &end->layers.at[k].piece->box, NULL) > 0)
            stage = end->layers.at[k].stage + 1;
    return hy_impl_layer_add(log, end, piece, stage);
}

/* Looks at single entries only where bounds leave a doubt. */
HY_IMPL_COLD static inline hy_status hy_impl_end_schedule(hy_impl_log *log, int dims, hy_impl_end *end) {
    hy_impl_marks marks = {NULL, NULL, 0, 0};
    int64_t entries = 0;
    int lists_meet = 0;
    if (end->scheduled)
        return HY_OK;
    for (int64_t k = 0; k < end->pieces.count; ++k) {
        const hy_impl_contact contact = hy_impl_contact_of(dims, &end->pieces.at[k], end);
        lists_meet |= contact == HY_IMPL_LISTS_MEET;
        entries = hy_impl_min(entries + (contact != HY_IMPL_APART ? end->pieces.at[k].count : 0), HY_IMPL_LIMIT);
    }
    hy_status status = lists_meet ? hy_impl_marks_make(log, &marks, end->least, end->most, entries) : HY_OK;
    for (int64_t link = 0; link < end->links && status == HY_OK; ++link) {
        hy_impl_piece *piece = end->by_link[link] < 0 ? NULL : &end->pieces.at[end->by_link[link]];
        if (!piece || piece->count == 0)
            continue;
        status = lists_meet && hy_impl_contact_of(dims, piece, end) != HY_IMPL_APART
                     ? hy_impl_schedule_entries(log, end, piece, &marks)
                     : hy_impl_schedule_box(log, dims, end, piece);
    }
    free(marks.keys);
    free(marks.values);
    end->scheduled = status == HY_OK;
    if (status != HY_OK)
        (void)hy_impl_layers_free(log, end); /* nothing is on a device yet, so this cannot fail */
    return status;
}

/* For links: whether a point is both sent and received. */
static inline hy_status hy_impl_view_find_overlap(hy_impl_log *log, hy_impl_view *view) {
    const int64_t least = hy_impl_max(view->ends[0].least, view->ends[1].least);
    const int64_t most = hy_impl_min(view->ends[0].most, view->ends[1].most);
    hy_impl_marks marks = {NULL, NULL, 0, 0};
    int64_t entries = 0;
    for (int side = 0; side < 2 && least <= most; ++side) {
        for (int64_t k = 0; k < view->ends[side].pieces.count; ++k) {
            const hy_impl_piece *piece = &view->ends[side].pieces.at[k];
            const hy_impl_contact contact = hy_impl_contact_of(1, piece, &view->ends[!side]);
            view->overlap |= contact == HY_IMPL_BOXES_MEET;
            entries = hy_impl_min(entries + (contact != HY_IMPL_APART ? piece->count : 0), HY_IMPL_LIMIT);
        }
    }
    if (view->overlap || entries == 0)
        return HY_OK;
    const hy_status status = hy_impl_marks_make(log, &marks, least, most, entries);
    for (int side = 0; side < 2 && status == HY_OK; ++side) {
        for (int64_t k = 0; k < view->ends[side].pieces.count; ++k) {
            const hy_impl_piece *piece = &view->ends[side].pieces.at[k];
            const int64_t count = hy_impl_contact_of(1, piece, &view->ends[!side]) != HY_IMPL_APART ? piece->count : 0;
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

/* For contributions, which look points up by index. */
static inline hy_status hy_impl_piece_sort(hy_impl_log *log, hy_impl_piece *piece) {
    if (piece->ascends || piece->positions.at)
        return HY_OK;
    int64_t *pairs = HY_IMPL_NEW(log, int64_t, 2 * piece->count);
    if (!pairs)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < piece->count; ++k) {
        pairs[2 * k] = hy_impl_piece_index(piece, k);
        pairs[2 * k + 1] = k;
    }
    hy_impl_sort(pairs, piece->count, 2 * sizeof *pairs);
    hy_status status =
        piece->sorted.at ? HY_OK : hy_impl_list_make(log, &piece->sorted, piece->count, pairs[2 * piece->count - 2]);
    if (status == HY_OK)
        status = hy_impl_list_make(log, &piece->positions, piece->count, piece->count);
    for (int64_t k = 0; k < piece->count && status == HY_OK; ++k) {
        hy_impl_list_set(&piece->sorted, k, pairs[2 * k]);
        hy_impl_list_set(&piece->positions, k, pairs[2 * k + 1]);
    }
    free(pairs);
    return status;
}

#endif
