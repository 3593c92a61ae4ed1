/* Buffers filled by hand. The links to one peer make one variable message: first their counts, then their points, each
 * from a multiple of 64 bytes.
 *
 * On the host the caller fills the message itself, with the links as far apart as their capacities, and the gaps are
 * closed before it is sent. On a device, and for links to this rank or to MPI_PROC_NULL, the caller fills the halo's
 * own buffer. */
#ifndef HALYARD_DETAIL_HALO_HAND_H
#define HALYARD_DETAIL_HALO_HAND_H

#include "schedule.h"

/* Threads that fill different links should not share a line. */
#define HY_IMPL_HAND_ALIGNMENT 64

static inline const hy_impl_end *hy_impl_hand_end(const hy_halo *halo, int side) {
    return &halo->pattern->view->ends[side];
}

/* The peer whose message holds a send link's buffer; -1 for the halo's own. */
static inline int hy_impl_hand_peer(const hy_halo *halo, int64_t link) {
    const hy_impl_end *end = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    const int peer = end->by_link[link] < 0 ? -1 : end->pieces.at[end->by_link[link]].peer;
    return peer == halo->pattern->self || halo->hand_on_device ? -1 : peer;
}

static inline int64_t hy_impl_hand_counts_bytes(const hy_impl_end *end, int peer) {
    return (end->by_peer[peer + 1] - end->by_peer[peer]) * (int64_t)sizeof(int64_t);
}

/* Where the next link starts after `points` points from `offset`. */
static inline int64_t hy_impl_hand_after(const hy_halo *halo, int64_t offset, int64_t points) {
    return hy_impl_round_up(offset + hy_impl_times(points, hy_impl_point_bytes(halo->hand.fields.at)),
                            HY_IMPL_HAND_ALIGNMENT);
}

/* Opens the executor, and lays the buffers out for this round's capacities. */
static inline hy_status hy_impl_hand_schedule(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_schedule *schedule = &halo->hand;
    const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS), *recvs = hy_impl_hand_end(halo, HY_IMPL_GHOSTS);
    HY_IMPL_TRY(hy_impl_halo_check_call(halo, call));
    if (!call->fields || (!call->list && sends->links > 0))
        return hy_impl_null(log, call->fields ? "capacities" : "like");
    if (call->fields->depth || call->fields->blocks || call->fields->roles || call->fields->offsets)
        return hy_impl_refuse_member(log, call->fields, 0, "depth, blocks, roles or offsets",
                                     "buffers are sent as they are filled");
    HY_IMPL_TRY(hy_impl_exec_open(&halo->port.exec, call->fields, &call->call, 0));
    HY_IMPL_TRY(hy_impl_schedule_start(halo, schedule, call));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, halo->hand_links[HY_IMPL_OWNERS], sends->links));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, halo->hand_links[HY_IMPL_GHOSTS], recvs->links));
    hy_impl_legs_list(halo, call, &schedule->legs);
    halo->hand_on_device = halo->port.exec.device != NULL;
    for (hy_impl_leg *leg = schedule->legs.list.at; leg < HY_IMPL_END(schedule->legs.list); ++leg)
        leg->messages[HY_IMPL_OUT].bytes = hy_impl_hand_after(halo, hy_impl_hand_counts_bytes(sends, leg->peer), 0);
    for (int64_t link = 0; link < sends->links; ++link) {
        const int64_t capacity = ((const int64_t *)call->list)[link];
        const int peer = sends->by_link[link] < 0 ? halo->pattern->self : sends->pieces.at[sends->by_link[link]].peer;
        int64_t *own = &schedule->self.messages[HY_IMPL_OUT].bytes;
        int64_t *sent =
            peer == halo->pattern->self
                ? own
                : &schedule->legs.list.at[hy_impl_leg_find(halo, schedule, peer)].messages[HY_IMPL_OUT].bytes;
        int64_t *filled = halo->hand_on_device ? own : sent;
        const hy_impl_hand_link laid = {capacity, *filled, -1, 0};
        if (capacity < 0 || hy_impl_hand_after(halo, hy_impl_max(*sent, *filled), capacity) > HY_IMPL_LIMIT)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the capacity of link %lld is %s (%lld); give 0 to 2^56 bytes",
                                (long long)link, capacity < 0 ? "negative" : "overflowing", (long long)capacity);
        halo->hand_links[HY_IMPL_OWNERS].at[link] = laid;
        *sent = hy_impl_hand_after(halo, *sent, capacity);
        *filled = hy_impl_hand_after(halo, laid.offset, capacity);
    }
    schedule->valid = halo->port.unbound = 1;
    return HY_OK;
}

/* After the buffers are there. Where the host may write them, the last round's copies must be over. */
static HY_IMPL_APART hy_status hy_impl_hand_open(hy_halo *halo) {
    hy_impl_executor *exec = &halo->port.exec;
    const int64_t bytes = (hy_impl_hand_end(halo, HY_IMPL_OWNERS)->links + 1) * HY_IMPL_HAND_ALIGNMENT;
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &halo->counters, exec->space, bytes, &halo->counter_base));
    if (!exec->device) {
        memset(halo->counter_base, 0, (size_t)bytes);
        return HY_OK;
    }
    const int64_t counts =
        hy_impl_hand_end(halo, HY_IMPL_OWNERS)->pieces.count + hy_impl_hand_end(halo, HY_IMPL_GHOSTS)->pieces.count;
    HY_IMPL_TRY(
        hy_impl_buffers_get(exec, &halo->counts, hy_impl_exec_host_space(exec), bytes + 8 * counts, &halo->count_base));
    HY_IMPL_TRY(hy_impl_gpu_zero(exec->log, exec->device, halo->counter_base, (size_t)bytes, exec->stream));
    return exec->space->memory == HY_MEMORY_DEVICE ? HY_OK : hy_impl_exec_sync(exec);
}

/* The counts of a peer's message, where the host has them. A device round keeps them behind its copy of the counters.
 */
static inline int64_t *hy_impl_hand_counts(const hy_halo *halo, int side, int peer, char *message) {
    const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    if (!halo->hand_on_device)
        return (int64_t *)(void *)message;
    int64_t *counts = (int64_t *)(void *)(halo->count_base + (sends->links + 1) * HY_IMPL_HAND_ALIGNMENT);
    return counts + (side == HY_IMPL_GHOSTS ? sends->pieces.count : 0) + hy_impl_hand_end(halo, side)->by_peer[peer];
}

static inline hy_status hy_impl_hand_put_together(hy_halo *halo, hy_impl_leg *leg) {
    const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    const int64_t point_bytes = hy_impl_point_bytes(halo->hand.fields.at),
                  counts_bytes = hy_impl_hand_counts_bytes(sends, leg->peer);
    char *message = leg->channel->out.data;
    int64_t *counts = hy_impl_hand_counts(halo, HY_IMPL_OWNERS, leg->peer, message);
    int64_t offset = hy_impl_hand_after(halo, counts_bytes, 0);
    for (int64_t k = 0; k < counts_bytes / 8; ++k) {
        const hy_impl_hand_link *link =
            &halo->hand_links[HY_IMPL_OWNERS]
                 .at[hy_impl_piece_link(sends, &sends->pieces.at[sends->by_peer[leg->peer] + k])];
        counts[k] = link->count;
        if (halo->hand_on_device)
            HY_IMPL_TRY(hy_impl_exec_copy(&halo->port.exec, message + offset, halo->self_buffer + link->offset,
                                          link->count * point_bytes));
        else if (offset != link->offset)
            memmove(message + offset, message + link->offset, (size_t)(link->count * point_bytes));
        offset = hy_impl_hand_after(halo, offset, link->count);
    }
    leg->messages[HY_IMPL_OUT].bytes = offset;
    return halo->hand_on_device ? hy_impl_exec_copy(&halo->port.exec, message, counts, counts_bytes) : HY_OK;
}

/* When the round is issued: reads the counters, which on a device means waiting for the contributions. */
static HY_IMPL_APART hy_status hy_impl_hand_close(hy_halo *halo) {
    hy_impl_executor *exec = &halo->port.exec;
    const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
    char *counters = exec->device ? halo->count_base : halo->counter_base;
    const hy_impl_hand_link *links = halo->hand_links[HY_IMPL_OWNERS].at;
    int64_t overflowed = -1;
    if (exec->device) {
        HY_IMPL_TRY(hy_impl_exec_copy(exec, counters, halo->counter_base, sends->links * HY_IMPL_HAND_ALIGNMENT));
        HY_IMPL_TRY(hy_impl_exec_sync(exec));
    }
    for (int64_t k = sends->links - 1; k >= 0; --k) {
        hy_impl_hand_link *link = &halo->hand_links[HY_IMPL_OWNERS].at[k];
        const int64_t set = HY_IMPL_PEEK(&link->set);
        link->count = set >= 0 ? set : HY_IMPL_PEEK((int64_t *)(void *)(counters + k * HY_IMPL_HAND_ALIGNMENT));
        if (link->count > link->capacity)
            overflowed = k;
        else if (sends->by_link[k] >= 0)
            halo->hand.bytes += link->count * hy_impl_point_bytes(halo->hand.fields.at);
    }
    if (overflowed >= 0)
        return HY_IMPL_FAIL(
            exec->log, HY_ERR_OVERFLOW,
            "send link %lld overflowed: it needs %lld points, and its capacity is %lld; nothing was sent, so "
            "open the round again with more",
            (long long)overflowed, (long long)links[overflowed].count, (long long)links[overflowed].capacity);
    for (int64_t k = 0; k < halo->hand.legs.list.count; ++k)
        HY_IMPL_TRY(hy_impl_hand_put_together(halo, &halo->hand.legs.list.at[k]));
    return HY_OK;
}

/* Finds each receive link in its message. Returns the message's bytes. Offsets count from `start`. */
static inline int64_t hy_impl_hand_find_links(hy_halo *halo, const hy_impl_leg *leg, int64_t start) {
    const hy_impl_end *recvs = hy_impl_hand_end(halo, HY_IMPL_GHOSTS);
    const int64_t counts_bytes = hy_impl_hand_counts_bytes(recvs, leg->peer);
    const int64_t *counts = hy_impl_hand_counts(halo, HY_IMPL_GHOSTS, leg->peer, leg->channel->in.data);
    int64_t offset = hy_impl_hand_after(halo, counts_bytes, 0);
    for (int64_t k = 0; k < counts_bytes / 8; offset = hy_impl_hand_after(halo, offset, counts[k++])) {
        const hy_impl_hand_link link = {counts[k], start + offset, -1, counts[k]};
        halo->hand_links[HY_IMPL_GHOSTS]
            .at[hy_impl_piece_link(recvs, &recvs->pieces.at[recvs->by_peer[leg->peer] + k])] = link;
    }
    return offset;
}

/* Once the messages are collected. The host reads them where they lie. The caller's kernels run after end, so on a
 * device they are copied to a place that is not the sender's. */
static inline hy_status hy_impl_hand_receive(hy_halo *halo, const hy_impl_workers *workers) {
    (void)workers;
    hy_impl_executor *exec = &halo->port.exec;
    const hy_impl_leg *leg = NULL;
    int64_t bytes = 0;
    for (leg = halo->legs; leg < halo->legs_end && exec->device; ++leg)
        HY_IMPL_TRY(hy_impl_exec_copy(exec, hy_impl_hand_counts(halo, HY_IMPL_GHOSTS, leg->peer, NULL),
                                      leg->channel->in.data,
                                      hy_impl_hand_counts_bytes(hy_impl_hand_end(halo, HY_IMPL_GHOSTS), leg->peer)));
    HY_IMPL_TRY(hy_impl_exec_sync(exec));
    for (leg = halo->legs; leg < halo->legs_end; ++leg)
        bytes += hy_impl_hand_find_links(halo, leg, 0);
    if (!exec->device)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &halo->arrivals, exec->space, bytes, &halo->arrival_base));
    bytes = 0;
    for (leg = halo->legs; leg < halo->legs_end; ++leg) {
        const int64_t message_bytes = hy_impl_hand_find_links(halo, leg, bytes);
        HY_IMPL_TRY(hy_impl_exec_copy(exec, halo->arrival_base + bytes, leg->channel->in.data, message_bytes));
        bytes += message_bytes;
    }
    return HY_OK;
}

static inline int hy_impl_hand_agrees(const hy_halo *halo, const int64_t *capacities) {
    int same = 1;
    for (int64_t link = 0; same && link < hy_impl_hand_end(halo, HY_IMPL_OWNERS)->links; ++link)
        same = capacities && capacities[link] == halo->hand_links[HY_IMPL_OWNERS].at[link].capacity;
    return same;
}

/* For the calls that name a link of the present or the last round. */
static inline hy_status hy_impl_hand_check(hy_halo *halo, int side, int link) {
    hy_impl_log *log = &halo->object.log;
    HY_IMPL_TRY(hy_impl_object_usable(&halo->object));
    const int in_flight = hy_impl_gate_await_stable(&halo->object) != HY_IMPL_IDLE;
    if (halo->schedule != &halo->hand || halo->migrates || (side == HY_IMPL_GHOSTS && (in_flight || !halo->received)))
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
    const hy_impl_hand_link *lent = &halo->hand_links[HY_IMPL_OWNERS].at[link];
    const int peer = hy_impl_hand_peer(halo, link);
    out->capacity = lent->capacity;
    out->point_bytes = hy_impl_point_bytes(halo->hand.fields.at);
    if (hy_impl_gate_await_stable(&halo->object) == HY_IMPL_IDLE) {
        out->count = lent->count;
        return HY_OK;
    }
    out->data = (peer < 0 ? halo->self_buffer : halo->channels[peer].out.data) + lent->offset;
    out->counter = (int64_t *)(void *)(halo->counter_base + (ptrdiff_t)link * HY_IMPL_HAND_ALIGNMENT);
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
    HY_IMPL_POKE(&halo->hand_links[HY_IMPL_OWNERS].at[link].set, count); /* the contribution that follows carries it */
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
    const int peer = end->pieces.at[end->by_link[link]].peer;
    const hy_impl_hand_link *found = &halo->hand_links[HY_IMPL_GHOSTS].at[link];
    char *base = halo->hand_on_device ? halo->arrival_base : halo->channels[peer].in.data;
    if (peer == halo->pattern->self) {
        const hy_impl_end *sends = hy_impl_hand_end(halo, HY_IMPL_OWNERS);
        const int64_t piece = sends->by_peer[peer] + end->by_link[link] - end->by_peer[peer];
        found = &halo->hand_links[HY_IMPL_OWNERS].at[hy_impl_piece_link(sends, &sends->pieces.at[piece])];
        base = halo->self_buffer;
    }
    out->data = base + found->offset;
    out->capacity = out->count = found->count;
    return HY_OK;
}

#endif
