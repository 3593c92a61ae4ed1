/* A halo's schedules: checking a call's fields, building a schedule for their shapes, and finding it again. */
#ifndef HALYARD_DETAIL_HALO_SCHEDULE_H
#define HALYARD_DETAIL_HALO_SCHEDULE_H

#include "fragments.h"

/* Each new array of a device context is checked once; this many are remembered. */
#define HY_IMPL_CHECKED_ADDRESSES 256

/* ---- Checking ---- */

HY_IMPL_COLD static inline hy_status hy_impl_halo_check_call(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    if (call->count < 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the number of fields is negative (%d); give 0 or more", call->count);
    if (call->count > 0 && !call->fields)
        return hy_impl_null(log, call->kind == HY_IMPL_BY_HAND ? "like" : "fields");
    if (call->kind > HY_REPLACE)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the operation is unknown; give a hy_op such as HY_SUM");
    for (int f = 0; f < call->count; ++f)
        HY_IMPL_TRY(hy_impl_field_check(log, &call->fields[f], f, call->fields));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_check_bounds(hy_impl_log *log, const hy_field *field, int f, int side,
                                                          const hy_impl_end *end) {
    const int separate = side == HY_IMPL_GHOSTS && field->ghosts;
    const int64_t points = separate ? field->ghost_points : field->points, origin = separate ? 0 : field->origin[0];
    if (end->most < 0 || (origin >= -end->least && origin <= points - 1 - end->most))
        return HY_OK;
    return HY_IMPL_BAD_FIELD(log, field, f,
                             " has %lld %spoints and origin %lld, so %s index %lld is outside the field; pass the "
                             "whole array, ghosts included",
                             (long long)points, separate ? "ghost " : "", (long long)origin, hy_impl_side_name(side),
                             (long long)(origin < -end->least ? end->least : end->most));
}

/* Checks that the arrays which the round will touch lie in the field's space. */
static inline hy_status hy_impl_check_arrays(hy_halo *halo, hy_impl_schedule *schedule, const hy_field *field, int f) {
    const hy_impl_pattern *pattern = halo->pattern;
    for (int side = 0; side < 2; ++side) {
        const void *array = side == HY_IMPL_GHOSTS && field->ghosts ? field->ghosts : field->data;
        const int used = pattern->is_grid ? pattern->grid.box.count[0] > 0 : pattern->views[0]->ends[side].most >= 0;
        int64_t k = 0;
        while (k < schedule->checked.count && schedule->checked.at[k] != (int64_t)(uintptr_t)array)
            ++k;
        if (!used || k < schedule->checked.count)
            continue;
        HY_IMPL_TRY(hy_impl_pointer_check(&halo->object.log, field, f, array));
        schedule->checked.count %= HY_IMPL_CHECKED_ADDRESSES;
        HY_IMPL_PUSH(&halo->object.log, schedule->checked, (int64_t)(uintptr_t)array);
    }
    return HY_OK;
}

/* With the pattern's lock: checks field f against it, and has it make what the field needs. */
HY_IMPL_COLD static inline hy_status hy_impl_schedule_admit(hy_halo *halo, hy_impl_schedule *schedule, int f) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_pattern *pattern = halo->pattern;
    hy_impl_device *device = halo->port.exec.device;
    const hy_field *field = &schedule->fields.at[f];
    if (field->staggered < 0 || field->staggered >= (pattern->is_grid ? 1 << pattern->dims : 1))
        return HY_IMPL_BAD_FIELD(
            log, field, f, " is staggered (%d) along an axis that the halo lacks; use a bit for each axis of a grid",
            field->staggered);
    if (schedule->kind > 0 && !hy_impl_op_fits(schedule->kind, (int)field->type))
        return HY_IMPL_BAD_FIELD(log, field, f, " has type %s, which %s does not fit; choose another operation",
                                 hy_impl_type_name((int)field->type), hy_impl_op_name(schedule->kind));
    if (pattern->is_grid && field->ghosts)
        return HY_IMPL_BAD_FIELD(log, field, f, " has a separate array of ghosts; on a grid, frame the box with them");
    if (!field->ghosts && field->ghost_points > 0)
        return hy_impl_refuse_member(log, field, f, "ghost_points", "`ghosts` is NULL; pass that array too");
    HY_IMPL_TRY(hy_impl_field_check_axes(log, field, f, pattern->is_grid ? pattern->dims : 0));
    HY_IMPL_TRY(hy_impl_pattern_need_view(log, pattern, field->staggered));
    hy_impl_end *ends = pattern->views[field->staggered]->ends,
                *targets = &ends[hy_impl_side_for(schedule->kind, HY_IMPL_IN)];
    if (pattern->is_grid && pattern->grid.box.count[0] > 0)
        HY_IMPL_TRY(hy_impl_grid_array(log, &pattern->grid, field, f, &schedule->arrays.at[f]));
    for (int side = 0; side < 2 && !pattern->is_grid; ++side) {
        HY_IMPL_TRY(hy_impl_check_bounds(log, field, f, side, &ends[side]));
        for (int64_t k = 0; k < ends[side].pieces.count; ++k)
            HY_IMPL_TRY(hy_impl_list_upload(log, &ends[side].pieces.at[k].list, device));
    }
    HY_IMPL_TRY(hy_impl_check_arrays(halo, schedule, field, f));
    HY_IMPL_TRY(hy_impl_end_find_levels(log, pattern->dims, targets));
    for (int64_t k = 0; k < targets->layers.count; ++k) {
        hy_impl_layer *layer = &targets->layers.at[k];
        HY_IMPL_TRY(hy_impl_list_upload(log, &layer->list, device));
        HY_IMPL_TRY(hy_impl_list_upload(log, &layer->positions, device));
        /* A move has one list for each side. A need would take two to find the sources of unsorted targets. */
        if (layer->piece->peer == pattern->self)
            schedule->self_direct &= !layer->list.at && (layer->piece->ascends ||
                                                         !hy_impl_own_source(halo, schedule, f, layer->piece)->list.at);
    }
    const int overlap = pattern->views[field->staggered]->overlap && (!field->ghosts || field->ghosts == field->data);
    schedule->self_direct &= !overlap;
    schedule->any_order &= !overlap && targets->levels <= 1;
    schedule->may_be_in_place[HY_IMPL_OUT] &= !overlap;
    return HY_OK;
}

/* ---- Building ---- */

/* Whether a call has anything for the peer or from it. A call with bad fields is judged as far as they show. */
static inline int hy_impl_call_involves(const hy_halo *halo, const hy_impl_halo_call *call, int peer) {
    const hy_impl_pattern *pattern = halo->pattern;
    const int count = pattern->is_grid && call->fields && call->count > 0 ? call->count : 0;
    for (int f = 0; f < hy_impl_max(count, 1); ++f) {
        const hy_impl_view *view =
            pattern->views[f < count ? call->fields[f].staggered & ((1 << pattern->dims) - 1) : 0];
        for (int side = 0; side < 2; ++side) {
            const hy_impl_end *end = &(view ? view : pattern->views[0])->ends[side];
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every pattern has view 0. */
            if (call->kind == HY_IMPL_BY_HAND ? end->by_peer[peer + 1] > end->by_peer[peer]
                                              : hy_impl_end_points(end, peer) > 0)
                return 1;
        }
    }
    return 0;
}

/* With the pattern's lock, unless it has only links. There is room for a leg for each peer. */
static inline void hy_impl_legs_list(hy_halo *halo, const hy_impl_halo_call *call, hy_impl_legs *legs) {
    legs->list.count = 0;
    for (int on_node = 0; on_node < 2; ++on_node) {
        legs->remote = legs->list.count;
        for (int peer = 0; peer < halo->peer_count; ++peer) {
            if (peer == halo->pattern->self || (halo->channels[peer].mailbox != NULL) != on_node ||
                !hy_impl_call_involves(halo, call, peer))
                continue;
            hy_impl_leg *leg = &legs->list.at[legs->list.count++];
            memset(leg, 0, sizeof *leg);
            leg->channel = &halo->channels[peer];
            leg->peer = peer;
        }
    }
}

/* Whether whole planes carry ghosts that another face fills. MPI must have sent them before that is unpacked. */
HY_IMPL_COLD static inline int hy_impl_planes_cross_faces(const hy_halo *halo, const hy_impl_schedule *schedule) {
    int planes = 0, faces = 0;
    for (int64_t f = 0; halo->pattern->grid.whole_planes && f < schedule->fields.count; ++f)
        for (int peer = 0; peer < halo->peer_count; ++peer)
            if (hy_impl_plane_points(halo, schedule, f, peer))
                planes = 1;
            else
                faces |= hy_impl_end_points(hy_impl_schedule_end(halo, schedule, f, HY_IMPL_IN), peer) > 0;
    return planes && faces;
}

/* What every kind of schedule starts with: the fields and their signature. */
static inline hy_status hy_impl_schedule_start(hy_halo *halo, hy_impl_schedule *schedule,
                                               const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    const int64_t entries = hy_impl_field_entry(halo, call->count, 0);
    schedule->valid = 0;
    if (entries > halo->address_capacity)
        HY_IMPL_TRY(hy_impl_grow(log, (void *)&halo->port.addresses, &halo->address_capacity, entries, sizeof(char *)));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->fields, call->count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->legs.list, halo->peer_count + 1));
    schedule->kind = call->kind;
    schedule->names = hy_impl_names_of(call->fields, call->count);
    schedule->signature = hy_impl_halo_signature(&schedule->description, call->kind, call->fields, call->count);
    schedule->bytes = schedule->checked.count = 0;
    for (schedule->fields.count = 0; schedule->fields.count < call->count; ++schedule->fields.count)
        schedule->fields.at[schedule->fields.count] = call->fields[schedule->fields.count];
    memset(&schedule->self, 0, sizeof schedule->self);
    schedule->self.peer = halo->pattern->self;
    schedule->self.channel = halo->pattern->self < 0 ? NULL : &halo->channels[halo->pattern->self];
    return HY_OK;
}

/* The executor is open. The fields' names are the caller's, so they may be read only during this call. */
HY_IMPL_COLD static inline hy_status hy_impl_schedule_build(hy_halo *halo, hy_impl_schedule *schedule,
                                                            const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    const int buffered = log->options.buffered == HY_ON;
    HY_IMPL_TRY(hy_impl_schedule_start(halo, schedule, call));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the caller has allocated the schedule. */
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->arrays, call->count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->offsets, (int64_t)call->count * halo->peer_count * 2));
    for (int direction = 0; direction < 2; ++direction) {
        hy_impl_fragments *fragments = &schedule->fragments[direction];
        hy_impl_fragments_clear(fragments);
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, fragments->roots, call->count));
        for (fragments->roots.count = 0; fragments->roots.count < call->count; ++fragments->roots.count)
            fragments->roots.at[fragments->roots.count] = NULL;
    }
    schedule->self_direct = !buffered;
    schedule->any_order = !buffered && !halo->port.exec.device && call->kind == HY_IMPL_EXCHANGE;
    /* MPI gets no user's device memory, which it may be unable to share; and none that a deadline could give back
     * while a transfer is still running. */
    schedule->may_be_in_place[HY_IMPL_OUT] = !buffered && !halo->port.exec.device && log->options.deadline_seconds <= 0;
    hy_status status = HY_OK;
    hy_impl_take_lock(log, &halo->pattern->lock);
    for (int f = 0; f < call->count && status == HY_OK; ++f)
        status = hy_impl_schedule_admit(halo, schedule, f);
    hy_impl_legs_list(halo, call, &schedule->legs);
    hy_impl_unlock(&halo->pattern->lock);
    HY_IMPL_TRY(status);
    schedule->may_be_in_place[HY_IMPL_IN] = schedule->may_be_in_place[HY_IMPL_OUT] && schedule->any_order;
    schedule->planes_cross = hy_impl_planes_cross_faces(halo, schedule);
    schedule->any_order &= !schedule->planes_cross;

    if (halo->port.order < 0 && call->count > 0)
        halo->port.order = halo->pattern->is_grid ? hy_impl_order_of(halo->pattern->dims, schedule->arrays.at) : 0;
    HY_IMPL_TRY(hy_impl_lay_out(halo, schedule, HY_IMPL_OUT));
    HY_IMPL_TRY(hy_impl_lay_out(halo, schedule, HY_IMPL_IN));
    const hy_impl_leg *leg = NULL;
    for (int64_t k = 0; (leg = hy_impl_leg_at(schedule, k)) != NULL; ++k)
        schedule->bytes += leg->messages[HY_IMPL_OUT].bytes;
    schedule->valid = 1;
    return HY_OK;
}

/* Lays the unpacking out again if a peer has turned out to send a grid's axes in another order. */
static inline hy_status hy_impl_schedule_follow_orders(hy_halo *halo, hy_impl_schedule *schedule) {
    if (HY_IMPL_USUALLY(schedule->orders_learnt == halo->port.orders_learnt) || schedule == &halo->hand)
        return HY_OK;
    const hy_status status = hy_impl_lay_out(halo, schedule, HY_IMPL_IN);
    schedule->valid = status == HY_OK;
    halo->port.unbound = 1;
    return status;
}

HY_IMPL_COLD static inline void hy_impl_schedule_free(hy_impl_schedule *schedule) {
    free(schedule->fields.at);
    free(schedule->legs.list.at);
    free(schedule->arrays.at);
    free(schedule->offsets.at);
    free(schedule->checked.at);
    for (int direction = 0; direction < 2; ++direction) {
        free(schedule->work[direction].moves.at);
        free(schedule->parts[direction].at);
        hy_impl_fragments_clear(&schedule->fragments[direction]);
        free((void *)schedule->fragments[direction].roots.at);
    }
}

/* ---- Finding ---- */

static inline int hy_impl_schedule_is_for(const hy_impl_schedule *schedule, const hy_impl_halo_call *call) {
    return schedule && schedule->valid && schedule->kind == call->kind && schedule->fields.count == call->count &&
           (call->fields || call->count == 0);
}

/* Whether the call has exactly the fields that the schedule was last used with. */
static inline int hy_impl_schedule_matches(const hy_impl_schedule *schedule, const hy_impl_halo_call *call) {
    int same = hy_impl_schedule_is_for(schedule, call);
    for (int f = 0; same && f < call->count; ++f)
        same = hy_impl_field_same(&schedule->fields.at[f], &call->fields[f]);
    return same && schedule->names == hy_impl_names_of(call->fields, call->count);
}

static inline int hy_impl_schedule_fits(const hy_impl_schedule *schedule, const hy_impl_halo_call *call,
                                        uint64_t names) {
    int fits = hy_impl_schedule_is_for(schedule, call) && schedule->names == names;
    for (int f = 0; fits && f < call->count; ++f)
        fits = hy_impl_field_same_shape(&schedule->fields.at[f], &call->fields[f]);
    return fits;
}

/* Solvers go through their calls in a fixed order, so the last schedule and its successor are tried first. */
static inline hy_impl_schedule *hy_impl_schedule_find(const hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_schedule *last = halo->schedule;
    const uint64_t names = call->fields ? hy_impl_names_of(call->fields, call->count) : 0;
    if (hy_impl_schedule_fits(last, call, names))
        return last;
    if (last && hy_impl_schedule_fits(last->successor, call, names))
        return last->successor;
    for (int64_t k = 0; k < halo->schedules.count; ++k)
        if (hy_impl_schedule_fits(halo->schedules.at[k], call, names))
            return halo->schedules.at[k];
    return NULL;
}

/* A schedule to build: a new one, or the oldest. They are freed only with the halo. */
HY_IMPL_COLD static inline hy_status hy_impl_schedule_take(hy_halo *halo, hy_impl_schedule **out) {
    hy_impl_log *log = &halo->object.log;
    if (halo->next_schedule == halo->schedules.count) {
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, halo->schedules, halo->schedules.count + 1));
        if ((halo->schedules.at[halo->schedules.count] = HY_IMPL_NEW(log, hy_impl_schedule, 1)) == NULL)
            return HY_ERR_MEMORY;
        ++halo->schedules.count;
    }
    *out = halo->schedules.at[halo->next_schedule];
    return HY_OK;
}

/* Opens the executor, and sets *out to a schedule that has the call's fields. Their addresses go into the table. */
static inline hy_status hy_impl_schedule_get(hy_halo *halo, const hy_impl_halo_call *call, hy_impl_schedule **out) {
    hy_impl_schedule *schedule = hy_impl_schedule_find(halo, call);
    if (!schedule)
        HY_IMPL_TRY(hy_impl_halo_check_call(halo, call));
    if (call->count > 0 && (!schedule || call->fields->space))
        HY_IMPL_TRY(hy_impl_exec_open(&halo->port.exec, call->fields, &call->call));
    if (!schedule) {
        HY_IMPL_TRY(hy_impl_schedule_take(halo, &schedule));
        halo->port.unbound = 1;
        halo->schedule = schedule == halo->schedule ? NULL : halo->schedule;
        HY_IMPL_TRY(hy_impl_schedule_build(halo, schedule, call));
        halo->next_schedule = (halo->next_schedule + 1) % HY_IMPL_SCHEDULES;
    }
    for (int f = 0; f < call->count; ++f) {
        const hy_field *field = &call->fields[f];
        char **entries = halo->port.addresses + hy_impl_field_entry(halo, f, 0);
        if (HY_IMPL_RARELY(hy_impl_first_device(halo->object.log.ctx)))
            HY_IMPL_TRY(hy_impl_check_arrays(halo, schedule, field, f));
        schedule->fields.at[f].data = entries[0] = (char *)field->data;
        schedule->fields.at[f].ghosts = entries[1] = (char *)field->ghosts;
    }
    *out = schedule;
    return HY_OK;
}

#endif
