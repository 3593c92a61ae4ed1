/* Points of varying size. A schedule gives such a field a view of its own, whose indices are those of the values. That
 * holds for as long as the offsets of the points that travel stay the same, which each round checks. */
#ifndef HALYARD_DETAIL_HALO_VARYING_H
#define HALYARD_DETAIL_HALO_VARYING_H

#include "moves.h"

static inline int hy_impl_call_varies(const hy_impl_halo_call *call) {
    int varies = 0;
    for (int f = 0; f < call->count; ++f)
        varies |= call->fields[f].offsets != NULL;
    return varies;
}

/* The values of those points in a range that the field has. */
static inline hy_box hy_impl_values_of(const hy_field *field, hy_box range) {
    range.first[0] += field->origin[0];
    if (hy_impl_box_clip(&range, 0, 0, field->points) > 0) {
        range.count[0] = field->offsets[hy_impl_box_stop(&range, 0)] - field->offsets[range.first[0]];
        range.first[0] = field->offsets[range.first[0]];
    }
    return range;
}

static HY_IMPL_HOT int hy_impl_spans_same(const hy_impl_schedule *schedule, const hy_field *fields) {
    const int64_t *kept = schedule->spans.at;
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        for (int side = 0; side < 2 && fields[f].offsets; ++side) {
            const hy_impl_end *end = &schedule->views.at[f]->base->ends[side];
            for (const hy_impl_piece *piece = end->pieces.at; piece < HY_IMPL_END(end->pieces); ++piece)
                for (int64_t k = 0; k < piece->count; ++k, kept += 2)
                    if (memcmp(kept, fields[f].offsets + fields[f].origin[0] + hy_impl_piece_index(piece, k),
                               2 * sizeof *kept) != 0)
                        return 0;
        }
    }
    return 1;
}

/* Sizes are hard to predict, so indices are written this many at a time. The next point overwrites those too many. */
#define HY_IMPL_VALUES_AT_ONCE 16

HY_IMPL_FORCE_INLINE static inline void hy_impl_list_count_up(hy_impl_list *list, int64_t position, int64_t first,
                                                              int64_t count) {
    int32_t *narrow = (int32_t *)list->at + position;
    for (int64_t k = 0; list->wide && k < count; ++k)
        hy_impl_list_set(list, position + k, first + k);
    for (int64_t k = 0; !list->wide && k < count; k += HY_IMPL_VALUES_AT_ONCE)
        for (int32_t step = 0, start = (int32_t)(first + k); step < HY_IMPL_VALUES_AT_ONCE; ++step)
            narrow[k + step] = start + step;
}

/* Keeps the offsets around each of the points in `spans`, and sets the count and bounds of their values. Returns in how
 * many runs those lie. */
static HY_IMPL_HOT int64_t hy_impl_measure_values(const hy_field *field, const hy_impl_piece *points, int64_t *spans,
                                                  hy_impl_piece *values) {
    const hy_impl_piece piece = *points; /* which no store can change */
    const int64_t *offsets = field->offsets + field->origin[0];
    int64_t least = INT64_MAX, stop = 0, runs = 0, count = 0;
    for (int64_t k = 0, next = -1; k < piece.count; ++k) {
        const int64_t *around = offsets + hy_impl_piece_index(&piece, k);
        const int64_t first = spans[2 * k] = around[0], last = spans[2 * k + 1] = around[1], empty = -(last == first);
        runs += ~empty & (first != next);
        next = (next & empty) | (last & ~empty);
        least = hy_impl_min(least, first | (empty & INT64_MAX));
        stop = hy_impl_max(stop, next);
        count = hy_impl_min(count + last - first, HY_IMPL_LIMIT + 1);
    }
    values->count = count;
    values->ascends = piece.ascends || runs <= 1;
    values->box.first[0] = runs > 0 ? least : 0;
    values->box.count[0] = stop - values->box.first[0];
    return runs;
}

static HY_IMPL_HOT void hy_impl_list_values(hy_impl_list *out, const int64_t *spans, int64_t points) {
    hy_impl_list list = *out; /* which no store can change */
    for (int64_t k = 0, position = 0, next = -1; k < points; ++k) {
        const int64_t first = spans[2 * k], size = spans[2 * k + 1] - first;
        hy_impl_list_count_up(&list, position, first, size);
        if (list.runs && size > 0) {
            list.runs[list.run_count] = position;
            list.run_count += first != next;
            next = first + size;
        }
        position += size;
    }
    if (list.runs)
        list.runs[list.run_count] = list.count;
    *out = list;
}

static inline hy_status hy_impl_piece_of_values(hy_impl_log *log, const hy_field *field, const hy_impl_piece *points,
                                                int64_t *spans, hy_impl_piece *piece) {
    hy_impl_list *list = &piece->list;
    const int64_t runs = hy_impl_measure_values(field, points, spans, piece);
    if (runs <= 1)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_list_make(log, list, piece->count + HY_IMPL_VALUES_AT_ONCE,
                                  hy_impl_box_stop(&piece->box, 0) + HY_IMPL_VALUES_AT_ONCE));
    list->count = piece->count;
    if (piece->count / runs >= HY_IMPL_RUN_POINTS && (list->runs = HY_IMPL_NEW(log, int64_t, runs + 1)) == NULL)
        return HY_ERR_MEMORY;
    hy_impl_list_values(list, spans, points->count);
    return HY_OK;
}

static inline hy_status hy_impl_end_of_values(hy_impl_log *log, const hy_field *field, const hy_impl_end *points,
                                              hy_impl_numbers *spans, hy_impl_end *end) {
    end->links = points->links;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->pieces, points->pieces.count));
    while (end->pieces.count < points->pieces.count) {
        const hy_impl_piece *original = &points->pieces.at[end->pieces.count];
        hy_impl_piece *piece = &end->pieces.at[end->pieces.count++];
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, *spans, spans->count + 2 * original->count + 1));
        int64_t *own = HY_IMPL_END(*spans);
        spans->count += 2 * original->count;
        piece->rank = original->rank;
        piece->link = original->link;
        piece->separable = original->separable;
        piece->replaces = original->replaces;
        HY_IMPL_TRY(hy_impl_piece_of_values(log, field, original, own, piece));
    }
    return HY_OK;
}

/* Replaces field f's view of points, whose targets have their levels, with one of values. */
static inline hy_status hy_impl_view_of_values(hy_impl_log *log, const hy_impl_pattern *pattern,
                                               hy_impl_schedule *schedule, int f, int target_side) {
    const hy_impl_view *base = schedule->views.at[f];
    hy_impl_view *view = schedule->views.at[f] = HY_IMPL_NEW(log, hy_impl_view, 1);
    if (!view)
        return HY_ERR_MEMORY;
    view->base = base;
    view->overlap = base->overlap;
    for (int side = 0; side < 2; ++side) {
        HY_IMPL_TRY(hy_impl_end_of_values(log, &schedule->fields.at[f], &base->ends[side], &schedule->spans,
                                          &view->ends[side]));
        HY_IMPL_TRY(hy_impl_end_index(log, pattern, &view->ends[side]));
    }
    hy_impl_end *targets = &view->ends[target_side];
    if (base->ends[target_side].levels > 1)
        return hy_impl_end_find_link_levels(log, targets);
    for (int64_t k = 0; k < targets->pieces.count; ++k)
        HY_IMPL_TRY(hy_impl_layer_add(log, targets, &targets->pieces.at[k], 0));
    return HY_OK;
}

static inline hy_status hy_impl_schedule_drop_views(hy_impl_log *log, hy_impl_schedule *schedule) {
    hy_status status = HY_OK;
    for (schedule->spans.count = 0; schedule->views.count > 0; --schedule->views.count) {
        hy_impl_view *view = schedule->views.at[schedule->views.count - 1];
        if (schedule->varies && view && view->base)
            hy_impl_keep_first(&status, hy_impl_view_free(log, view));
    }
    return status;
}

/* Gives each leg a hash of the sizes of its points, which comes out the same at the peer if that has the same sizes.
 * What this rank sends itself is compared here. */
static HY_IMPL_HOT hy_status hy_impl_schedule_note_sizes(hy_halo *halo, hy_impl_schedule *schedule) {
    const int64_t *spans = schedule->spans.at;
    uint64_t own[2] = {0, 0};
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        for (int side = 0; side < 2 && schedule->fields.at[f].offsets; ++side) {
            const hy_impl_end *end = &schedule->views.at[f]->base->ends[side];
            for (const hy_impl_piece *piece = end->pieces.at; piece < HY_IMPL_END(end->pieces); ++piece) {
                const uint64_t owner = (uint64_t)(side == HY_IMPL_OWNERS ? halo->object.log.rank : piece->rank);
                const uint64_t seed = hy_impl_hash(owner, (uint64_t)f) + (uint64_t)piece->start;
                uint64_t sum = 0;
                for (int64_t k = 0; k < piece->count; ++k, spans += 2)
                    sum += hy_impl_hash(seed + (uint64_t)k, (uint64_t)(spans[1] - spans[0]));
                if (piece->peer == halo->pattern->self)
                    own[side] += sum;
                else if (piece->count > 0)
                    schedule->legs.list.at[hy_impl_leg_find(halo, schedule, piece->peer)].sizes += sum << 1;
            }
        }
    }
    if (own[0] != own[1])
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_MISMATCH,
                            "the offsets give the points that this rank sends itself other sizes than their ghosts; "
                            "exchange the sizes first, and make room for the ghosts");
    return HY_OK;
}

#endif
