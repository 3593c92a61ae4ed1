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

/* A schedule keeps the offsets that its views were made for: both of each listed point, and a range's in one row. */
static inline int64_t hy_impl_span_words(const hy_impl_piece *points) {
    return points->list ? 2 * points->count : points->count + (points->count > 0);
}

static inline int hy_impl_piece_spans_same(const hy_impl_piece *points, const int64_t *offsets, const int64_t *kept) {
    if (!points->list)
        return points->count == 0 ||
               memcmp(kept, offsets + points->box.first[0], (size_t)(points->count + 1) * sizeof *kept) == 0;
    for (int64_t k = 0; k < points->count; ++k)
        if (memcmp(kept + 2 * k, offsets + hy_impl_list_get(points->list, k), 2 * sizeof *kept) != 0)
            return 0;
    return 1;
}

static HY_IMPL_HOT int hy_impl_spans_same(const hy_impl_schedule *schedule, const hy_field *fields) {
    const int64_t *kept = schedule->spans.at;
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        for (int side = 0; side < 2 && fields[f].offsets; ++side) {
            const hy_impl_end *end = &schedule->views.at[f]->base->ends[side];
            for (const hy_impl_piece *piece = end->pieces.at; piece < HY_IMPL_END(end->pieces);
                 kept += hy_impl_span_words(piece++))
                if (!hy_impl_piece_spans_same(piece, fields[f].offsets + fields[f].origin[0], kept))
                    return 0;
        }
    }
    return 1;
}

/* Whether the schedule was made for the call's arrays of offsets, which have changed since. */
static inline int hy_impl_spans_outdated(const hy_impl_schedule *schedule, const hy_impl_halo_call *call) {
    int same = schedule->valid && schedule->varies && schedule->fields.count == call->count;
    for (int f = 0; same && f < call->count; ++f) {
        const hy_field *kept = &schedule->fields.at[f], *given = &call->fields[f];
        same = kept->offsets == given->offsets && kept->points == given->points && kept->origin[0] == given->origin[0];
    }
    return same && !hy_impl_spans_same(schedule, call->fields);
}

/* Keeps the offsets around each listed point in `spans`, and sets the count and hash of their values. Returns in how
 * many runs those lie, or more if some points are empty. It is inlined with a literal `wide`. */
HY_IMPL_FORCE_INLINE static inline int64_t hy_impl_measure_listed(const int64_t *offsets, const hy_impl_piece *points,
                                                                  int wide, int64_t *spans, hy_impl_piece *values) {
    const void *indices = points->list->at;
    const int64_t count = points->count;
    const uint64_t seed = values->sizes;
    uint64_t sum = 0, sums = 0, sizes = 0;
    int64_t runs = 0;
    for (int64_t k = 0, next = -1; k < count; ++k) {
        const int64_t *around = offsets + (wide ? ((const int64_t *)indices)[k] : ((const int32_t *)indices)[k]);
        const int64_t first = spans[2 * k] = around[0], last = spans[2 * k + 1] = around[1];
        runs += first != next;
        next = last;
        sums |= sum += (uint64_t)(last - first); /* no size is above the limit, so no sum wraps unseen */
        sizes += hy_impl_hash(seed + (uint64_t)k, (uint64_t)(last - first));
    }
    values->sizes = sizes;
    values->count = sums < 2 * (uint64_t)HY_IMPL_LIMIT ? (int64_t)sum : HY_IMPL_LIMIT + 1;
    values->ascends = points->ascends;
    if (runs == 1) {
        values->box.first[0] = spans[0];
        values->box.count[0] = values->count;
    }
    return runs;
}

/* Sizes are hard to predict, so indices are written this many at a time. The next point overwrites those too many. */
#define HY_IMPL_VALUES_AT_ONCE 16

static HY_IMPL_HOT void hy_impl_list_values(const hy_impl_list *list, const int64_t *spans, int64_t points) {
    typedef int32_t four __attribute__((vector_size(16)));
    const four steps = {0, 1, 2, 3};
    int32_t *narrow = (int32_t *)list->at;
    int64_t *wide = (int64_t *)list->at;
    for (int64_t k = 0; list->wide && k < points; ++k)
        for (int64_t value = spans[2 * k]; value < spans[2 * k + 1]; ++value)
            *wide++ = value;
    for (const int64_t *end = spans + (list->wide ? 0 : 2 * points); spans != end; spans += 2) {
        const int32_t first = (int32_t)spans[0], size = (int32_t)spans[1] - first;
        four next = steps + first;
        int32_t *to = narrow;
        do {
            const four second = next + 4, third = next + 8, fourth = next + 12;
            memcpy(to, &next, sizeof next), memcpy(to + 4, &second, sizeof next);
            memcpy(to + 8, &third, sizeof next), memcpy(to + 12, &fourth, sizeof next);
            next += HY_IMPL_VALUES_AT_ONCE;
        } while ((to += HY_IMPL_VALUES_AT_ONCE) < narrow + size);
        narrow += size;
    }
}

static inline hy_status hy_impl_list_runs_of_values(hy_impl_log *log, hy_impl_list *list, const int64_t *spans,
                                                    int64_t points, int64_t most) {
    int64_t *runs = list->runs = HY_IMPL_NEW(log, int64_t, most + 2), count = 0;
    if (!runs)
        return HY_ERR_MEMORY;
    for (int64_t k = 0, position = 0, next = -1; k < points; ++k) {
        const int64_t first = spans[2 * k], last = spans[2 * k + 1];
        runs[count] = position;
        count += last > first && first != next;
        next = last > first ? last : next;
        position += last - first;
    }
    runs[count] = list->count;
    list->run_count = count;
    return HY_OK;
}

/* `piece->sizes` comes as the seed of its hash. The list's memory is kept from the last sizes if it is enough. */
static HY_IMPL_HOT hy_status hy_impl_piece_of_values(hy_impl_log *log, const int64_t *offsets,
                                                     const hy_impl_piece *points, int64_t *spans,
                                                     hy_impl_piece *piece) {
    const int64_t count = points->count;
    int64_t runs = 1;
    piece->box.first[0] = count > 0 ? offsets[points->box.first[0]] : 0;
    piece->count = piece->box.count[0] =
        count > 0 ? offsets[hy_impl_box_stop(&points->box, 0)] - piece->box.first[0] : 0;
    if (points->list) {
        runs = points->list->wide ? hy_impl_measure_listed(offsets, points, 1, spans, piece)
                                  : hy_impl_measure_listed(offsets, points, 0, spans, piece);
    } else {
        uint64_t sizes = 0;
        if (count > 0)
            memcpy(spans, offsets + points->box.first[0], (size_t)(count + 1) * sizeof *spans);
        for (int64_t k = 0; k < count; ++k)
            sizes += hy_impl_hash(piece->sizes + (uint64_t)k, (uint64_t)(spans[k + 1] - spans[k]));
        piece->sizes = sizes;
    }
    if (runs == 1 || piece->count == 0) {
        piece->box.count[0] = piece->count;
        piece->ascends = 1;
        return hy_impl_piece_drop_list(log, piece);
    }
    HY_IMPL_TRY(hy_impl_piece_make_list(log, piece, piece->count + HY_IMPL_VALUES_AT_ONCE,
                                        hy_impl_box_stop(&piece->box, 0) + HY_IMPL_VALUES_AT_ONCE));
    hy_impl_list *list = piece->list;
    list->count = piece->count;
    hy_impl_list_values(list, spans, count);
    return piece->count / runs >= HY_IMPL_RUN_POINTS ? hy_impl_list_runs_of_values(log, list, spans, count, runs)
                                                     : HY_OK;
}

static inline hy_status hy_impl_end_of_values(hy_impl_log *log, hy_impl_schedule *schedule, int f, int side,
                                              hy_impl_view *view) {
    const hy_field *field = &schedule->fields.at[f];
    const hy_impl_end *points = &view->base->ends[side];
    hy_impl_end *end = &view->ends[side];
    hy_impl_numbers *spans = &schedule->spans;
    HY_IMPL_TRY(hy_impl_layers_free(log, end));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->pieces, points->pieces.count));
    end->pieces.count = points->pieces.count;
    end->links = points->links;
    end->layered = end->levels = 0;
    for (int64_t k = 0; k < points->pieces.count; ++k) {
        const hy_impl_piece *original = &points->pieces.at[k];
        hy_impl_piece *piece = &end->pieces.at[k];
        hy_impl_excerpt *sorted = piece->sorted;
        const uint64_t owner = (uint64_t)(side == HY_IMPL_OWNERS ? log->rank : original->rank);
        piece->sorted = NULL;
        HY_IMPL_TRY(hy_impl_excerpt_free(log, sorted));
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, *spans, spans->count + hy_impl_span_words(original) + 1));
        piece->rank = original->rank;
        piece->link = original->link;
        piece->separable = original->separable;
        piece->replaces = original->replaces;
        piece->sizes = hy_impl_hash(owner, (uint64_t)f) + (uint64_t)original->start;
        HY_IMPL_TRY(
            hy_impl_piece_of_values(log, field->offsets + field->origin[0], original, HY_IMPL_END(*spans), piece));
        spans->count += hy_impl_span_words(original);
    }
    return HY_OK;
}

/* Replaces field f's view of points, whose targets have their levels, with one of values. */
static inline hy_status hy_impl_view_of_values(hy_impl_log *log, const hy_impl_pattern *pattern,
                                               hy_impl_schedule *schedule, int f, int target_side) {
    const hy_impl_view *base = schedule->views.at[f];
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->own_views, f + 1));
    hy_impl_view *view = schedule->own_views.at[f];
    if (!view || view->base != base) {
        schedule->own_views.at[f] = NULL;
        HY_IMPL_TRY(view ? hy_impl_view_free(log, view) : HY_OK);
        if ((view = schedule->own_views.at[f] = HY_IMPL_NEW(log, hy_impl_view, 1)) == NULL)
            return HY_ERR_MEMORY;
    }
    schedule->views.at[f] = view;
    view->base = base;
    view->overlap = base->overlap;
    for (int side = 0; side < 2; ++side) {
        HY_IMPL_TRY(hy_impl_end_of_values(log, schedule, f, side, view));
        HY_IMPL_TRY(hy_impl_end_index(log, pattern, &view->ends[side]));
    }
    hy_impl_end *targets = &view->ends[target_side];
    if (base->ends[target_side].levels > 1)
        return hy_impl_end_find_link_levels(log, targets);
    for (int64_t k = 0; k < targets->pieces.count; ++k)
        if (targets->pieces.at[k].count > 0)
            HY_IMPL_TRY(hy_impl_layer_add(log, targets, &targets->pieces.at[k], 0));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_schedule_drop_views(hy_impl_log *log, hy_impl_schedule *schedule) {
    hy_status status = HY_OK;
    for (int64_t f = 0; f < schedule->own_views.capacity; ++f) {
        if (schedule->own_views.at[f])
            hy_impl_keep_first(&status, hy_impl_view_free(log, schedule->own_views.at[f]));
        schedule->own_views.at[f] = NULL;
    }
    return status;
}

/* Gives each leg a hash of the sizes of its points, which comes out the same at the peer if that has the same sizes.
 * What this rank sends itself is compared here. */
static inline hy_status hy_impl_schedule_note_sizes(hy_halo *halo, hy_impl_schedule *schedule) {
    uint64_t own[2] = {0, 0};
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        for (int side = 0; side < 2 && schedule->fields.at[f].offsets; ++side) {
            const hy_impl_view *view = schedule->views.at[f];
            for (int64_t k = 0; k < view->ends[side].pieces.count; ++k) {
                const hy_impl_piece *piece = &view->ends[side].pieces.at[k];
                if (piece->peer == halo->pattern->self)
                    own[side] += piece->sizes;
                else if (view->base->ends[side].pieces.at[k].count > 0)
                    schedule->legs.list.at[hy_impl_leg_find(halo, schedule, piece->peer)].sizes += piece->sizes << 1;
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
