/* Buffers filled by hand. A message has one part for each link, as far apart as their capacities; the header tells the
 * receiver where they are and how full. Links to this rank and to MPI_PROC_NULL share the halo's own buffer. */
#ifndef HALYARD_DETAIL_HALO_HAND_H
#define HALYARD_DETAIL_HALO_HAND_H

#include "plan.h"

/* Threads that fill different links should not share a line. */
#define HY_IMPL_COUNTER_BYTES 64

static inline const hy_impl_end *hy_impl_hand_end(const hy_halo *halo, int side) {
    return &halo->pattern->views[0]->ends[side];
}

/* The peer whose buffer holds a send link's; -1 for the halo's own. */
static inline int hy_impl_hand_peer(const hy_halo *halo, int64_t link) {
    const hy_impl_end *end = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    const int peer = end->by_link[link] < 0 ? -1 : end->pieces.at[end->by_link[link]].peer;
    return peer == halo->pattern->self ? -1 : peer;
}

/* The executor is open. Sets *own_bytes to what the halo's own buffer needs. */
static inline hy_status hy_impl_hand_plan(hy_halo *halo, const hy_impl_halo_call *call, int64_t *own_bytes) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_plan *plan = &halo->hand;
    const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    if (halo->pattern->is_grid)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "a grid has no links to fill by hand; make a halo from links");
    if (!call->fields || (!call->capacities && sends->links > 0))
        return hy_impl_null(log, call->fields ? "capacities" : "like");
    HY_IMPL_TRY(hy_impl_plan_start(halo, plan, call));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, plan->parts, sends->pieces.count + 1));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, halo->lent, sends->links));
    for (int64_t link = 0; link < sends->links; ++link) {
        const int peer = hy_impl_hand_peer(halo, link);
        const int64_t capacity = call->capacities[link];
        int64_t *bytes = peer < 0 ? own_bytes : &plan->legs.at[peer].messages[HY_IMPL_OUT].bytes;
        const hy_impl_lent lent = {capacity, *bytes, -1, 0};
        halo->lent.at[link] = lent;
        if (capacity < 0 || *bytes + hy_impl_times(capacity, hy_impl_point_bytes(call->fields)) > HY_IMPL_LIMIT)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the capacity of link %lld is %s (%lld); give 0 to 2^56 bytes",
                                (long long)link, capacity < 0 ? "negative" : "overflowing", (long long)capacity);
        *bytes = hy_impl_round_up(*bytes + capacity * hy_impl_point_bytes(call->fields), 64);
    }
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        hy_impl_leg *leg = &plan->legs.at[peer];
        for (int direction = 0; direction < 2; ++direction) {
            const hy_impl_end *end = hy_impl_hand_end(halo, direction);
            leg->messages[direction].by_hand = 1;
            leg->messages[direction].part_count = end->by_peer[peer + 1] - end->by_peer[peer];
            leg->active[direction] = leg->messages[direction].part_count > 0;
        }
        leg->messages[HY_IMPL_OUT].parts = plan->parts.at + sends->by_peer[peer];
    }
    plan->valid = 1;
    return HY_OK;
}

/* After the buffers are there. Where the host may write them, the last round's copies must be over. */
static inline hy_status hy_impl_hand_open(hy_halo *halo) {
    hy_impl_executor *exec = &halo->port.exec;
    const int64_t bytes = (hy_impl_hand_end(halo, HY_IMPL_OWNERS)->links + 1) * HY_IMPL_COUNTER_BYTES;
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &halo->counters, exec->space, bytes, &halo->counter_base));
    if (!exec->device) {
        memset(halo->counter_base, 0, (size_t)bytes);
        return HY_OK;
    }
    HY_IMPL_TRY(hy_impl_gpu_zero(exec->log, exec->device, halo->counter_base, (size_t)bytes, exec->stream));
    return exec->space->memory == HY_MEMORY_DEVICE ? HY_OK : hy_impl_exec_sync(exec);
}

/* When the round is issued: reads the counters, which on a device means waiting for the contributions. */
static inline hy_status hy_impl_hand_close(hy_halo *halo) {
    hy_impl_executor *exec = &halo->port.exec;
    const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    const int64_t point_bytes = hy_impl_point_bytes(halo->hand.fields.at), bytes = sends->links * HY_IMPL_COUNTER_BYTES;
    char *counters = halo->counter_base;
    int64_t overflowed = -1;
    if (exec->device) {
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &halo->counts, hy_impl_exec_host_space(exec), bytes, &counters));
        HY_IMPL_TRY(hy_impl_exec_copy(exec, counters, halo->counter_base, bytes));
        HY_IMPL_TRY(hy_impl_exec_sync(exec));
    }
    for (int64_t link = sends->links - 1; link >= 0; --link) {
        hy_impl_lent *lent = &halo->lent.at[link];
        const int64_t set = HY_IMPL_PEEK(&lent->set);
        lent->count = set >= 0 ? set : HY_IMPL_PEEK((int64_t *)(void *)(counters + link * HY_IMPL_COUNTER_BYTES));
        if (lent->count > lent->capacity) {
            overflowed = link;
        } else if (sends->by_link[link] >= 0) {
            const hy_impl_part part = {lent->offset, lent->count * point_bytes, NULL};
            halo->hand.parts.at[sends->by_link[link]] = part;
            halo->hand.bytes += part.bytes;
        }
    }
    if (overflowed < 0)
        return HY_OK;
    return HY_IMPL_FAIL(
        exec->log, HY_ERR_OVERFLOW,
        "send link %lld overflowed: it needs %lld points, and its capacity is %lld; nothing was sent, so "
        "open the round again with more",
        (long long)overflowed, (long long)halo->lent.at[overflowed].count,
        (long long)halo->lent.at[overflowed].capacity);
}

static inline int hy_impl_hand_agrees(const hy_halo *halo, const int64_t *capacities) {
    int same = 1;
    for (int64_t link = 0; same && link < hy_impl_hand_end(halo, HY_IMPL_OWNERS)->links; ++link)
        same = capacities && capacities[link] == halo->lent.at[link].capacity;
    return same;
}

/* For the calls that name a link of the present or the last round. */
static inline hy_status hy_impl_hand_check(hy_halo *halo, int side, int link) {
    hy_impl_log *log = &halo->object.log;
    HY_IMPL_TRY(hy_impl_object_usable(&halo->object));
    const int in_flight = hy_impl_gate_settle(&halo->object) != HY_IMPL_IDLE;
    if (halo->plan != &halo->hand || (side == HY_IMPL_GHOSTS && (in_flight || !halo->received)))
        return HY_IMPL_FAIL(log, HY_ERR_STATE, "there are no %s buffers; call hy_halo_open_buffers%s first",
                            hy_impl_side_name(side), side == HY_IMPL_GHOSTS ? ", and end the round," : "");
    if (link < 0 || link >= hy_impl_hand_end(halo, side)->links)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "there is no %s link %d; the halo has %lld", hy_impl_side_name(side),
                            link, (long long)hy_impl_hand_end(halo, side)->links);
    return HY_OK;
}

HY_API hy_status hy_halo_send_buffer(hy_halo *halo, int link, hy_buffer *out) {
    if (!halo || !out)
        return hy_impl_null(halo ? &halo->object.log : NULL, halo ? "out" : "halo");
    *out = hy_impl_buffer_of(NULL, 0, 0, 0);
    HY_IMPL_TRY(hy_impl_hand_check(halo, HY_IMPL_OWNERS, link));
    const hy_impl_lent *lent = &halo->lent.at[link];
    const int peer = hy_impl_hand_peer(halo, link);
    out->capacity = lent->capacity;
    out->point_bytes = hy_impl_point_bytes(halo->hand.fields.at);
    if (hy_impl_gate_settle(&halo->object) == HY_IMPL_IDLE) {
        out->count = lent->count;
        return HY_OK;
    }
    out->data = (peer < 0 ? halo->self_buffer : halo->peers[peer].out.fill) + lent->offset;
    out->counter = (int64_t *)(void *)(halo->counter_base + (ptrdiff_t)link * HY_IMPL_COUNTER_BYTES);
    return HY_OK;
}

HY_API hy_status hy_halo_set_count(hy_halo *halo, int link, int64_t count) {
    if (!halo)
        return hy_impl_null(NULL, "halo");
    HY_IMPL_TRY(hy_impl_gate_expect_open(&halo->object));
    HY_IMPL_TRY(hy_impl_hand_check(halo, HY_IMPL_OWNERS, link));
    if (count < 0) {
        HY_IMPL_FAIL_ROUND(&halo->object, HY_ERR_ARGUMENT, "the count of link %d is negative (%lld); give 0 or more",
                           link, (long long)count);
        return HY_ERR_ARGUMENT;
    }
    HY_IMPL_POKE(&halo->lent.at[link].set, count); /* the contribution that follows carries it */
    return HY_OK;
}

HY_API hy_status hy_halo_received(hy_halo *halo, int link, hy_buffer *out) {
    if (!halo || !out)
        return hy_impl_null(halo ? &halo->object.log : NULL, halo ? "out" : "halo");
    *out = hy_impl_buffer_of(NULL, 0, 0, 0);
    HY_IMPL_TRY(hy_impl_hand_check(halo, HY_IMPL_GHOSTS, link));
    const hy_impl_end *end = hy_impl_hand_end(halo, HY_IMPL_GHOSTS);
    out->point_bytes = hy_impl_point_bytes(halo->hand.fields.at);
    if (end->by_link[link] < 0)
        return HY_OK;
    const int peer = end->pieces.at[end->by_link[link]].peer, self = peer == halo->pattern->self;
    const hy_impl_inbox *box = &halo->peers[peer].in;
    const hy_impl_part *parts = self ? halo->hand.legs.at[peer].messages[HY_IMPL_OUT].parts : box->parts.at;
    const hy_impl_part *part = &parts[end->by_link[link] - end->by_peer[peer]];
    out->data = (self ? halo->self_buffer : box->read) + part->offset;
    out->capacity = out->count = part->bytes / hy_impl_max(out->point_bytes, 1);
    return HY_OK;
}

#endif
