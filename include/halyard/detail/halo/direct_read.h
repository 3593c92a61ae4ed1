/* A halo's part in transport/over_direct_read.h: exposing its fields, reading a peer's, and ending both. */
#ifndef HALYARD_DETAIL_HALO_DIRECT_READ_H
#define HALYARD_DETAIL_HALO_DIRECT_READ_H

#include "schedule.h"

/* Memory moves in whole cache lines, so a peer reads a message in place only if most of it lies in rows this long. */
#define HY_IMPL_LONG_ROW_BYTES 64

/* Describes a box or range for the peer. Returns the bytes that it has in long rows, or -1 if no single block of the
 * shared space holds it. */
static inline int64_t hy_impl_expose_piece(hy_halo *halo, int64_t f, const hy_impl_piece *piece,
                                           hy_impl_exposed *exposed) {
    const hy_impl_schedule *schedule = halo->schedule;
    const hy_field *field = &schedule->fields.at[f];
    const int order = halo->port.order;
    hy_impl_array *array = &exposed->array;
    *array = hy_impl_piece_array(halo, schedule, f, piece, order);
    const int64_t across = (field->components - 1) * array->component_stride;
    int64_t low = hy_impl_min(across, 0), high = hy_impl_max(across, 0) + hy_impl_element_bytes(field);
    for (int place = 0; place < halo->pattern->dims; ++place)
        *(array->side.stride[place] < 0 ? &low : &high) +=
            (hy_impl_piece_length(piece, &piece->box, order, place) - 1) * array->side.stride[place];
    const char *corner =
        hy_impl_anchored(array->side.base, hy_impl_field_anchor(halo, schedule, f, piece), halo->port.addresses);
    exposed->location =
        hy_impl_heap_locate(&halo->object.log.ctx->shared->heap, hy_impl_offset(corner, low), high - low);
    array->side.base = hy_impl_offset(NULL, -low);
    if (!exposed->location.serial)
        return -1;
    hy_field component = *field; /* planes of components have rows too */
    component.components = array->component_stride == hy_impl_element_bytes(field) ? field->components : 1;
    const hy_box shape = hy_impl_wire_box(halo, schedule, f, piece);
    const int64_t row = hy_impl_row_bytes(&component, halo->pattern->dims, &shape, order, array);
    return row >= HY_IMPL_LONG_ROW_BYTES ? piece->count * hy_impl_point_bytes(field) : 0;
}

/* Appends the message's pieces to the halo's `exposed`, if the peer can read it in place. The peer has neither
 * this rank's lists nor its turns. */
static inline hy_status hy_impl_expose_message(hy_halo *halo, hy_impl_leg *leg) {
    hy_impl_message *message = &leg->messages[HY_IMPL_OUT];
    const int64_t first = halo->exposed.count;
    int64_t in_rows = message->bytes >= hy_impl_least_in_place(halo) ? 0 : -1;
    for (int64_t f = 0; in_rows >= 0 && f < halo->schedule->fields.count; ++f) {
        const hy_impl_end *end = hy_impl_schedule_end(halo->schedule, f, HY_IMPL_OUT);
        for (int64_t k = end->by_peer[leg->peer]; in_rows >= 0 && k < end->by_peer[leg->peer + 1]; ++k) {
            const hy_impl_piece *piece = &end->pieces.at[k];
            hy_impl_exposed exposed;
            memset(&exposed, 0, sizeof exposed);
            const int64_t bytes = piece->list || !hy_impl_piece_keeps_values(piece, &halo->schedule->fields.at[f]) ? -1
                                  : piece->count == 0                                                              ? 0
                                                      : hy_impl_expose_piece(halo, f, piece, &exposed);
            in_rows = bytes < 0 ? -1 : in_rows + bytes;
            HY_IMPL_PUSH(&halo->object.log, halo->exposed, exposed);
        }
    }
    if (2 * in_rows <= message->bytes)
        halo->exposed.count = first;
    message->exposed_count = halo->exposed.count - first;
    return HY_OK;
}

/* Whether the round could be read in place, as far as is known without looking at its addresses. */
static inline int hy_impl_halo_may_expose(const hy_halo *halo) {
    const hy_impl_schedule *schedule = halo->schedule;
    return HY_IMPL_PEEK(&halo->object.log.ctx->shared->heap.blocks) && schedule->may_be_in_place[HY_IMPL_OUT] &&
           halo->form != HY_IMPL_OPENED && schedule->legs.remote < schedule->legs.list.count;
}

/* Before the messages are bound. That must be repeated when an address changes, or what it means. */
static inline hy_status hy_impl_halo_expose(hy_halo *halo) {
    const hy_impl_legs *legs = &halo->schedule->legs;
    const int may = halo->method.direct_reads && hy_impl_halo_may_expose(halo);
    halo->may_expose = may;
    halo->direct_key = 0;
    ++halo->port.edition;
    halo->port.blocks_freed = HY_IMPL_PEEK(&halo->object.log.ctx->shared->heap.blocks_freed);
    halo->exposed.count = 0;
    for (int64_t k = legs->remote; k < legs->list.count; ++k) {
        legs->list.at[k].messages[HY_IMPL_OUT].exposed_count = 0;
        if (may)
            HY_IMPL_TRY(hy_impl_expose_message(halo, &legs->list.at[k]));
    }
    for (int64_t k = legs->remote, first = 0; k < legs->list.count && halo->exposed.count > 0; ++k) {
        hy_impl_message *message = &legs->list.at[k].messages[HY_IMPL_OUT];
        message->exposed = HY_IMPL_AT(halo->exposed, first);
        first += message->exposed_count;
    }
    return HY_OK;
}

/* A device cannot read the peer's fields, so the host packs them into the peer's half, as the peer would have. */
HY_IMPL_COLD static inline hy_status hy_impl_halo_pack_for_peer(hy_halo *halo, const hy_impl_leg *leg) {
    hy_impl_channel *channel = leg->channel;
    const hy_impl_exposed *exposed = channel->exposed;
    char *half = hy_impl_half_at(channel->mailbox, HY_IMPL_IN, channel->received->half);
    for (int64_t f = 0; f < halo->schedule->fields.count; ++f) {
        const hy_impl_end *end = hy_impl_schedule_end(halo->schedule, f, HY_IMPL_IN);
        for (int64_t k = end->by_peer[leg->peer]; k < end->by_peer[leg->peer + 1]; ++k, ++exposed) {
            int64_t n[HY_MAX_DIMS] = {0, 0, 0, 0};
            hy_impl_job job;
            hy_impl_array to = hy_impl_wire_array(halo, halo->schedule, f, HY_IMPL_IN, &end->pieces.at[k], n);
            to.side.base = hy_impl_offset(half, (int64_t)(uintptr_t)to.side.base);
            hy_impl_job_make(&job, &halo->schedule->fields.at[f], HY_REPLACE, &to, &exposed->array, halo->pattern->dims,
                             n);
            if (job.items > 0)
                hy_impl_job_run(&job, 0, job.items);
        }
    }
    hy_impl_direct_finish_reading(channel);
    return hy_impl_shared_collect(channel, NULL);
}

/* Makes the moves that unpack a round in which some peers' fields are exposed, unless they are the last such round's.
 */
static inline hy_status hy_impl_halo_make_direct_work(hy_halo *halo) {
    uint64_t key = (uint64_t)halo->port.orders_learnt;
    for (const hy_impl_leg *leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        key = hy_impl_hash(key, leg->channel->exposed ? (uint64_t)leg->channel->received->edition : 0) | 1;
    if (key == halo->direct_key)
        return HY_OK;
    const hy_status status = hy_impl_make_moves(halo, halo->schedule, HY_IMPL_IN, &halo->direct_work);
    halo->direct_key = status == HY_OK ? key : 0;
    return status;
}

static inline void hy_impl_halo_finish_reading(const hy_halo *halo) {
    for (const hy_impl_leg *leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        if (leg->channel->exposed)
            hy_impl_direct_finish_reading(leg->channel);
}

/* Afterwards no peer reads this rank's fields. Recalled messages are packed before any wait, since a peer that waits
 * for one may itself be keeping another rank waiting. */
static HY_IMPL_APART hy_status hy_impl_halo_end_exposure(hy_halo *halo, const hy_impl_workers *workers, int threads) {
    const hy_impl_leg *leg = NULL;
    hy_status status = HY_OK;
    halo->port.exposes = 0;
    for (leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        hy_impl_set_buffer_entries(halo, leg->peer, HY_IMPL_OUT,
                                   leg->channel->exposes ? hy_impl_direct_recall(leg->channel) : NULL, 0);
    hy_impl_batch batch = hy_impl_batch_of(&halo->schedule->work[HY_IMPL_OUT], halo->legs_on_node->moves[HY_IMPL_OUT],
                                           halo->port.addresses, HY_STORES_PLAIN);
    if (hy_impl_batch_due(&batch))
        hy_impl_workers_run(&halo->object, workers, threads, hy_impl_batch_run, &batch);
    for (leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        if (halo->port.addresses[hy_impl_buffer_entry(leg->peer, HY_IMPL_OUT, 0)])
            hy_impl_direct_send_packed(leg->channel);
    for (leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        if (leg->channel->exposes)
            hy_impl_keep_first(&status, hy_impl_direct_await_reader(leg->channel));
    return status;
}

#endif
