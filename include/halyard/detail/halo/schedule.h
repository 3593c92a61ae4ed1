/* A halo's schedules: building one for the shapes of a call's fields, and finding it again. */
#ifndef HALYARD_DETAIL_HALO_SCHEDULE_H
#define HALYARD_DETAIL_HALO_SCHEDULE_H

#include "admit.h"

/* ---- Building ---- */

/* Whether a call has anything for the peer or from it. A call with bad fields is judged as far as they show. */
static inline int hy_impl_call_involves(const hy_halo *halo, const hy_impl_halo_call *call, int peer) {
    const hy_impl_pattern *pattern = halo->pattern;
    const int count = call->fields && call->count > 0 ? call->count : 0;
    if (call->kind < 0 || call->variant)
        return hy_impl_view_links_to(call->kind < 0 ? pattern->view : pattern->assembly, peer);
    for (int f = 0; f < hy_impl_max(count, 1); ++f) {
        const hy_impl_view *view =
            f < count ? hy_impl_pattern_find_view(pattern, hy_impl_selection_of(pattern, &call->fields[f])) : NULL;
        for (int side = 0; side < 2; ++side)
            if (hy_impl_end_points(&(view ? view : pattern->view)->ends[side], peer) > 0)
                return 1;
    }
    return 0;
}

/* With the pattern's lock, unless the call is filled by hand or migrates. There is room for a leg for each peer. */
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
                faces |= hy_impl_end_points(hy_impl_schedule_end(schedule, f, HY_IMPL_IN), peer) > 0;
    return planes && faces;
}

/* Copies the call's fields, with their blocks and roles. */
static inline hy_status hy_impl_schedule_keep_fields(hy_impl_log *log, hy_impl_schedule *schedule,
                                                     const hy_impl_halo_call *call) {
    int64_t blocks = 0, roles = 0;
    for (int f = 0; f < call->count; ++f) {
        blocks += call->fields[f].nblocks;
        roles += call->fields[f].roles ? call->fields[f].components : 0;
    }
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->fields, call->count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->blocks, blocks));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->roles, roles));
    schedule->blocks.count = schedule->roles.count = 0;
    for (schedule->fields.count = 0; schedule->fields.count < call->count; ++schedule->fields.count) {
        const hy_field *given = &call->fields[schedule->fields.count];
        hy_field *kept = &schedule->fields.at[schedule->fields.count];
        *kept = *given;
        kept->blocks = given->blocks ? HY_IMPL_END(schedule->blocks) : NULL;
        kept->roles = given->roles ? HY_IMPL_END(schedule->roles) : NULL;
        for (int block = 0; given->blocks && block < given->nblocks; ++block)
            schedule->blocks.at[schedule->blocks.count++] = given->blocks[block];
        for (int c = 0; given->roles && c < given->components; ++c)
            schedule->roles.at[schedule->roles.count++] = given->roles[c];
    }
    return HY_OK;
}

/* Every round writes the address table, so it shares no cache line with what threads only read. */
HY_IMPL_COLD static inline hy_status hy_impl_addresses_grow(hy_halo *halo, int64_t entries) {
    const int64_t bytes = hy_impl_round_up(entries * (int64_t)sizeof(char *), HY_IMPL_LINE);
    char **addresses = (char **)hy_impl_calloc_lines(&halo->object.log, (size_t)bytes);
    if (!addresses)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < halo->address_capacity; ++k)
        addresses[k] = halo->port.addresses[k];
    free((void *)halo->port.addresses);
    halo->port.addresses = addresses;
    halo->address_capacity = entries;
    return HY_OK;
}

/* What every kind of schedule starts with: the fields and their signature. */
static inline hy_status hy_impl_schedule_start(hy_halo *halo, hy_impl_schedule *schedule,
                                               const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    const int64_t entries = hy_impl_field_entry(halo, call->count, 0);
    schedule->valid = 0;
    if (entries > INT32_MAX)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%d fields have over 2^31 arrays; pass fewer at once", call->count);
    HY_IMPL_TRY(entries > halo->address_capacity ? hy_impl_addresses_grow(halo, entries) : HY_OK);
    HY_IMPL_TRY(hy_impl_schedule_keep_fields(log, schedule, call));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->legs.list, halo->peer_count + 1));
    schedule->kind = call->kind;
    schedule->variant = call->variant;
    schedule->names = hy_impl_names_of(call->fields, call->count);
    schedule->signature =
        hy_impl_halo_signature(&schedule->description, call->kind, call->variant, call->fields, call->count);
    schedule->bytes = schedule->checked.count = 0;
    memset(&schedule->self, 0, sizeof schedule->self);
    schedule->self.peer = halo->pattern->self;
    schedule->self.channel = halo->pattern->self < 0 ? NULL : &halo->channels[halo->pattern->self];
    return HY_OK;
}

/* The executor is open. The fields' names are the caller's, so they may be read only during this call. */
static HY_IMPL_APART hy_status hy_impl_schedule_build(hy_halo *halo, hy_impl_schedule *schedule,
                                                      const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    const int buffered = log->options.buffered == HY_ON;
    const int64_t arrays = call->count * hy_impl_pattern_blocks(halo->pattern);
    schedule->valid = 0;
    if (schedule->varies) /* the last round's kernels may still read its lists */
        HY_IMPL_TRY(hy_impl_exec_drain(&halo->port.exec));
    schedule->varies = hy_impl_call_varies(call);
    schedule->spans.count = schedule->views.count = 0;
    HY_IMPL_TRY(schedule->varies ? HY_OK : hy_impl_schedule_drop_views(log, schedule));
    HY_IMPL_TRY(hy_impl_schedule_start(halo, schedule, call));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the caller has allocated the schedule. */
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->arrays, arrays));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->views, call->count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, schedule->offsets, (int64_t)call->count * halo->peer_count * 2));
    for (int direction = 0; direction < 2; ++direction) {
        hy_impl_fragments *fragments = &schedule->fragments[direction];
        hy_impl_fragments_clear(fragments);
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, fragments->roots, arrays));
        for (fragments->roots.count = 0; fragments->roots.count < arrays; ++fragments->roots.count)
            fragments->roots.at[fragments->roots.count] = NULL;
    }
    schedule->crosses = 0;
    schedule->self_direct = !buffered;
    schedule->any_order = !buffered && !halo->port.exec.device && call->kind == HY_IMPL_EXCHANGE;
    /* MPI gets no user's device memory, which it may be unable to share; and none that a deadline could give back
     * while a transfer is still running. */
    schedule->may_be_in_place[HY_IMPL_OUT] = !buffered && !halo->port.exec.device && log->options.deadline_seconds <= 0;
    hy_status status = HY_OK;
    hy_impl_take_lock(log, &halo->pattern->lock);
    for (int f = 0; f < call->count && status == HY_OK; ++f) {
        schedule->views.at[schedule->views.count++] = NULL;
        status = hy_impl_schedule_admit(halo, schedule, f);
    }
    hy_impl_legs_list(halo, call, &schedule->legs);
    hy_impl_unlock(&halo->pattern->lock);
    HY_IMPL_TRY(status);
    HY_IMPL_TRY(schedule->varies ? hy_impl_schedule_note_sizes(halo, schedule) : HY_OK);
    schedule->may_be_in_place[HY_IMPL_IN] = schedule->may_be_in_place[HY_IMPL_OUT] && schedule->any_order;
    schedule->planes_cross = hy_impl_planes_cross_faces(halo, schedule);
    schedule->any_order &= !schedule->planes_cross;

    if (halo->port.order < 0 && call->count > 0)
        halo->port.order = hy_impl_order_of(halo->pattern, schedule->arrays.at);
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

HY_IMPL_COLD static inline hy_status hy_impl_schedule_free(hy_impl_log *log, hy_impl_schedule *schedule) {
    const hy_status status = hy_impl_schedule_drop_views(log, schedule);
    free(schedule->spans.at);
    free(schedule->fields.at);
    free(schedule->blocks.at);
    free(schedule->roles.at);
    free((void *)schedule->views.at);
    free((void *)schedule->own_views.at);
    free(schedule->legs.list.at);
    free(schedule->arrays.at);
    free(schedule->offsets.at);
    free(schedule->checked.at);
    for (int direction = 0; direction < 2; ++direction) {
        hy_impl_work_free(&schedule->work[direction]);
        free(schedule->parts[direction].at);
        hy_impl_fragments_clear(&schedule->fragments[direction]);
        free((void *)schedule->fragments[direction].roots.at);
    }
    return status;
}

/* ---- Finding ---- */

static inline int hy_impl_schedule_is_for(const hy_impl_schedule *schedule, const hy_impl_halo_call *call) {
    return schedule && schedule->valid && schedule->kind == call->kind && schedule->variant == call->variant &&
           schedule->fields.count == call->count && (call->fields || call->count == 0);
}

/* Fields without names, roles and blocks are kept as they came, so their bytes can be compared. */
static inline int hy_impl_schedule_is_plain(const hy_impl_schedule *schedule) {
    return (schedule->names | (uint64_t)schedule->blocks.count) == 0;
}

static HY_IMPL_APART int hy_impl_schedule_matches_each(const hy_impl_schedule *schedule,
                                                       const hy_impl_halo_call *call) {
    int same = 1;
    for (int f = 0; same && f < call->count; ++f)
        same = hy_impl_field_same(&schedule->fields.at[f], &call->fields[f]);
    return same && schedule->names == hy_impl_names_of(call->fields, call->count);
}

/* Whether the call has exactly the fields that the schedule was last used with. */
static inline HY_IMPL_FORCE_INLINE int hy_impl_schedule_matches(const hy_impl_schedule *schedule,
                                                                const hy_impl_halo_call *call) {
    if (!hy_impl_schedule_is_for(schedule, call))
        return 0;
    return !hy_impl_schedule_is_plain(schedule) || call->count == 0
               ? hy_impl_schedule_matches_each(schedule, call)
               : memcmp(schedule->fields.at, call->fields, (size_t)call->count * sizeof *call->fields) == 0;
}

static inline int hy_impl_schedule_fits(const hy_impl_schedule *schedule, const hy_impl_halo_call *call,
                                        uint64_t names) {
    int fits = hy_impl_schedule_is_for(schedule, call) && schedule->names == names;
    for (int f = 0; fits && f < call->count; ++f)
        fits = hy_impl_field_same_shape(&schedule->fields.at[f], &call->fields[f]);
    return fits && (HY_IMPL_USUALLY(!schedule->varies) || hy_impl_spans_same(schedule, call->fields));
}

/* Solvers go through their calls in a fixed order, so the last schedule and its successor are tried first. */
static HY_IMPL_APART hy_impl_schedule *hy_impl_schedule_search(const hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_schedule *last = halo->schedule;
    const uint64_t names = call->fields ? hy_impl_names_of(call->fields, call->count) : 0;
    for (int64_t k = last ? -2 : 0; k < halo->schedules.count; ++k) {
        hy_impl_schedule *schedule = k == -2 ? last : k == -1 ? last->successor : halo->schedules.at[k];
        if (hy_impl_schedule_fits(schedule, call, names))
            return schedule;
    }
    return NULL;
}

/* Most often only the addresses of the data differ from the last call's. */
static inline hy_impl_schedule *hy_impl_schedule_find(const hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_schedule *last = halo->schedule;
    const size_t first = offsetof(hy_field, points);
    int same = hy_impl_schedule_is_for(last, call) && hy_impl_schedule_is_plain(last) && !last->varies;
    for (int f = 0; same && f < call->count; ++f) {
        const hy_field *kept = &last->fields.at[f], *given = &call->fields[f];
        same = kept->data && given->data && !given->ghosts &&
               memcmp((const char *)kept + first, (const char *)given + first, sizeof *kept - first) == 0;
    }
    return same ? last : hy_impl_schedule_search(halo, call);
}

/* A schedule to build: one whose offsets have changed, a new one, or the oldest. They are freed only with the halo. */
static inline hy_status hy_impl_schedule_take(hy_halo *halo, const hy_impl_halo_call *call, hy_impl_schedule **out) {
    hy_impl_log *log = &halo->object.log;
    int varying = 0;
    for (int64_t k = 0; k < halo->schedules.count; ++k) {
        hy_impl_schedule *schedule = halo->schedules.at[k];
        const int outdated = hy_impl_spans_outdated(schedule, call);
        if (outdated || (schedule->varies && varying++ == halo->next_varying % HY_IMPL_VARYING_SCHEDULES))
            *out = schedule;
        if (outdated)
            return HY_OK;
    }
    if (varying >= HY_IMPL_VARYING_SCHEDULES && hy_impl_call_varies(call)) {
        ++halo->next_varying;
        return HY_OK;
    }
    if (halo->next_schedule == halo->schedules.count) {
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, halo->schedules, halo->schedules.count + 1));
        if ((halo->schedules.at[halo->schedules.count] = HY_IMPL_NEW(log, hy_impl_schedule, 1)) == NULL)
            return HY_ERR_MEMORY;
        ++halo->schedules.count;
    }
    *out = halo->schedules.at[halo->next_schedule];
    return HY_OK;
}

static HY_IMPL_APART void hy_impl_schedule_take_blocks(hy_halo *halo, hy_impl_schedule *schedule, const hy_field *field,
                                                       int f) {
    char **entries = halo->port.addresses + hy_impl_field_entry(halo, f, 0);
    for (int block = 0; block < field->nblocks; ++block) {
        schedule->blocks.at[schedule->fields.at[f].blocks - schedule->blocks.at + block] = field->blocks[block];
        if (block < halo->pattern->blocks.count)
            entries[block] = (char *)field->blocks[block].data;
    }
}

/* Opens the executor, and sets *out to a schedule that has the call's fields. Their addresses go into the table. */
static inline hy_status hy_impl_schedule_get(hy_halo *halo, const hy_impl_halo_call *call, hy_impl_schedule **out) {
    hy_impl_schedule *schedule = hy_impl_schedule_find(halo, call);
    if (!schedule)
        HY_IMPL_TRY(hy_impl_halo_check_call(halo, call));
    if (call->count > 0 && (!schedule || call->fields->space))
        HY_IMPL_TRY(hy_impl_exec_open(&halo->port.exec, call->fields, &call->call, !hy_impl_call_varies(call)));
    if (!schedule) {
        HY_IMPL_TRY(hy_impl_schedule_take(halo, call, &schedule));
        halo->port.unbound = 1;
        if (halo->schedule && schedule == halo->schedule)
            halo->schedule = NULL;
        HY_IMPL_TRY(hy_impl_schedule_build(halo, schedule, call));
        if (halo->next_schedule < halo->schedules.count && schedule == halo->schedules.at[halo->next_schedule])
            halo->next_schedule = (halo->next_schedule + 1) % HY_IMPL_SCHEDULES;
    }
    for (int f = 0; f < call->count; ++f) {
        const hy_field *field = &call->fields[f];
        char **entries = halo->port.addresses + hy_impl_field_entry(halo, f, 0);
        if (HY_IMPL_RARELY(hy_impl_first_device(halo->object.log.ctx)))
            HY_IMPL_TRY(hy_impl_check_arrays(halo, schedule, field, f));
        hy_field *kept = &schedule->fields.at[f];
        kept->data = entries[0] = (char *)field->data;
        kept->ghosts = entries[1] = (char *)field->ghosts;
        kept->offsets = field->offsets;
        if (HY_IMPL_RARELY(field->nblocks))
            hy_impl_schedule_take_blocks(halo, schedule, field, f);
    }
    *out = schedule;
    return HY_OK;
}

#endif
