/* A halo's part in the loans of transport/loan.h: which messages can be lent, borrowing, and settling in end. */
#ifndef HALYARD_DETAIL_HALO_LOANS_H
#define HALYARD_DETAIL_HALO_LOANS_H

#include "plan.h"

/* Turns the piece's address into an offset in the heap's file, and extends the loan's reach. Returns the bytes that it
 * has in long rows, or -1 if it cannot be lent. */
HY_IMPL_COLD static inline int64_t hy_impl_loan_source(hy_halo *halo, const hy_field *field, const hy_impl_piece *piece,
                                                       int order, hy_impl_array *source, hy_impl_loan *loan) {
    const int64_t element = hy_impl_element_bytes(field), across = (field->components - 1) * source->component_stride;
    int64_t low = hy_impl_min(across, 0), high = hy_impl_max(across, 0) + element;
    int64_t row = source->component_stride == element ? hy_impl_point_bytes(field) : element;
    for (int place = 0; place < halo->pattern->dims; ++place) {
        const int64_t count = piece->box.count[hy_impl_order_axis(order, place)], stride = source->side.stride[place];
        *(stride < 0 ? &low : &high) += (count - 1) * stride;
        row *= stride == row ? count : 1;
    }
    const int64_t offset =
        hy_impl_heap_offset(&halo->object.log.ctx->shared->heap, hy_impl_offset(source->side.base, low), high - low);
    if (offset < 0)
        return -1;
    source->side.base = hy_impl_offset(NULL, offset - low);
    loan->reach = hy_impl_max(loan->reach, offset + high - low);
    return row >= HY_IMPL_LONG_ROW_BYTES ? piece->count * hy_impl_point_bytes(field) : 0;
}

/* Appends the message's sources to the plan's, if it can be lent. A peer does not have this rank's lists. */
HY_IMPL_COLD static inline hy_status hy_impl_plan_loan(hy_halo *halo, hy_impl_plan *plan, int peer) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_message *message = &plan->legs.at[peer].messages[HY_IMPL_OUT];
    const int64_t first = plan->sources.count;
    int64_t in_rows = 0;
    int lendable = plan->may_be_in_place[HY_IMPL_OUT] && halo->peers[peer].out.channel.mailbox.base &&
                   message->bytes >= hy_impl_least_in_place(halo);
    memset(&message->loan, 0, sizeof message->loan);
    for (int64_t f = 0; lendable && f < plan->fields.count; ++f) {
        const hy_impl_end *end = hy_impl_plan_end(halo, plan, f, HY_IMPL_OUT);
        for (int64_t k = end->by_peer[peer]; lendable && k < end->by_peer[peer + 1]; ++k) {
            const hy_impl_piece *piece = &end->pieces.at[k];
            hy_impl_array source =
                hy_impl_piece_array(halo, plan, f, hy_impl_side_for(plan->kind, HY_IMPL_OUT), piece, message->order);
            const int64_t bytes = piece->list.at      ? -1
                                  : piece->count == 0 ? 0
                                                      : hy_impl_loan_source(halo, &plan->fields.at[f], piece,
                                                                            message->order, &source, &message->loan);
            lendable = bytes >= 0;
            in_rows += bytes;
            HY_IMPL_PUSH(log, plan->sources, source);
        }
    }
    if (!lendable || 2 * in_rows <= message->bytes)
        plan->sources.count = first;
    message->loan.count = plan->sources.count - first;
    message->loan.edition = ++halo->editions;
    return HY_OK;
}

/* Once the plan is built, and again whenever the heap has released a block. */
HY_IMPL_COLD static inline hy_status hy_impl_plan_loans(hy_halo *halo, hy_impl_plan *plan) {
    plan->valid = 0;
    plan->releases = HY_IMPL_PEEK(&halo->object.log.ctx->shared->heap.releases);
    plan->sources.count = 0;
    for (int peer = 0; peer < halo->peer_count; ++peer)
        HY_IMPL_TRY(hy_impl_plan_loan(halo, plan, peer));
    for (int64_t peer = 0, first = 0; peer < halo->peer_count; ++peer) {
        hy_impl_loan *loan = &plan->legs.at[peer].messages[HY_IMPL_OUT].loan;
        loan->sources = loan->count > 0 ? plan->sources.at + first : NULL;
        first += loan->count;
    }
    plan->valid = 1;
    return HY_OK;
}

/* A device cannot read the peer's fields, so the host packs them in the peer's place. */
HY_IMPL_COLD static inline void hy_impl_halo_pack_for(hy_halo *halo, int peer) {
    const hy_impl_plan *plan = halo->plan;
    hy_impl_inbox *box = &halo->peers[peer].in;
    const hy_impl_array *source = box->sources;
    for (int64_t f = 0; f < plan->fields.count; ++f) {
        const hy_impl_end *end = hy_impl_plan_end(halo, plan, f, HY_IMPL_IN);
        for (int64_t k = end->by_peer[peer]; k < end->by_peer[peer + 1]; ++k, ++source) {
            int64_t n[HY_MAX_DIMS] = {0, 0, 0, 0};
            hy_impl_job job;
            hy_impl_array to = hy_impl_wire_array(halo, plan, f, HY_IMPL_IN, &end->pieces.at[k], box->order, n);
            hy_impl_array from = *source;
            to.side.base = hy_impl_offset(hy_impl_inbox_slot(box), (int64_t)(uintptr_t)to.side.base);
            from.side.base = hy_impl_offset(box->arenas[HY_IMPL_FIELD_ARENA].base, (int64_t)(uintptr_t)from.side.base);
            hy_impl_job_make(&job, &plan->fields.at[f], HY_REPLACE, &to, &from, halo->pattern->dims, n);
            if (job.items > 0)
                hy_impl_job_run(&job, 0, job.items);
        }
    }
    HY_IMPL_RELEASE(&hy_impl_inbox_header(box)->ready, box->channel.number);
    hy_impl_inbox_give_back(box);
}

/* For a usable message that was lent. Afterwards the inbox has `sources`, or else the data in its slot. */
static inline hy_status hy_impl_halo_borrow(hy_halo *halo, int peer) {
    hy_impl_inbox *box = &halo->peers[peer].in;
    hy_impl_header *header = hy_impl_inbox_header(box);
    HY_IMPL_JITTER();
    if (!hy_impl_loan_claim(header, HY_IMPL_LOAN_TAKEN))
        return hy_impl_loan_await(&halo->object.log, &header->ready, box->channel.number);
    box->sources = (const hy_impl_array *)(const void *)(hy_impl_inbox_slot(box) + hy_impl_loan_start(header->bytes));
    if (halo->port.exec.device)
        hy_impl_halo_pack_for(halo, peer);
    return HY_OK;
}

/* Afterwards no peer reads this rank's fields. The recalled messages are packed before any wait, since a peer that
 * waits for one may hold other loans. */
static inline hy_status hy_impl_halo_settle_loans(hy_halo *halo, const hy_impl_workers *workers, int threads) {
    char **buffers = halo->buffers[HY_IMPL_OUT];
    hy_status status = HY_OK;
    HY_IMPL_JITTER();
    for (int k = 0; k < halo->peer_count; ++k) {
        hy_impl_outbox *box = &halo->peers[k].out;
        const int recalled = box->lent && hy_impl_loan_claim(hy_impl_outbox_header(box), HY_IMPL_LOAN_RECALLED);
        buffers[(ptrdiff_t)2 * k] = buffers[(ptrdiff_t)2 * k + 1] = recalled ? box->fill : NULL;
    }
    hy_impl_keep_first(&status,
                       hy_impl_work_run(&halo->object, &halo->port.exec, workers, threads, &halo->plan->pack, buffers));
    for (int k = 0; k < halo->peer_count; ++k) {
        hy_impl_outbox *box = &halo->peers[k].out;
        if (!buffers[(ptrdiff_t)2 * k])
            continue;
        box->lent = 0;
        box->route.reason = "the peer came too late to read the fields where they lie";
        /* Release: the data, whose packers this thread has acquired. */
        HY_IMPL_RELEASE(&hy_impl_outbox_header(box)->ready, box->channel.number);
    }
    for (hy_impl_peer *peer = halo->peers; peer < halo->peers + halo->peer_count; ++peer) {
        if (!peer->out.lent)
            continue;
        peer->out.lent = 0;
        peer->out.route = hy_impl_route(HY_VIA_SINGLE_COPY, "the fields are in the shared space");
        halo->object.transports |= 1U << HY_VIA_SINGLE_COPY;
        hy_impl_keep_first(&status, hy_impl_loan_await(&halo->object.log, &hy_impl_outbox_header(&peer->out)->loan,
                                                       HY_IMPL_LOAN_RETURNED));
    }
    halo->lends = 0;
    return status;
}

/* A broken halo's round ends early. Its peers must neither wait for it nor read fields that the caller has back. */
HY_IMPL_COLD static inline void hy_impl_halo_abandon(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    for (int peer = 0; peer < halo->peer_count; ++peer)
        hy_impl_inbox_give_back(&halo->peers[peer].in);
    if (halo->lends && halo->plan)
        (void)hy_impl_halo_settle_loans(halo, NULL, 1); /* the first failure is the one to return */
}

#endif
