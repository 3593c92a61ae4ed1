/* The rest of a halo's round: send, wait for the peers, and unpack. */
#ifndef HALYARD_DETAIL_HALO_TRAVEL_H
#define HALYARD_DETAIL_HALO_TRAVEL_H

#include "prepare.h"

static inline const hy_impl_message *hy_impl_halo_message(const hy_halo *halo, int peer, int direction) {
    static const hy_impl_message none = {0, 0, NULL, 0, NULL, 0, 0, 0, NULL, {NULL, 0, 0, 0}};
    return halo->plan ? &halo->plan->legs.at[peer].messages[direction] : &none;
}

/* With `by_mpi`, the outboxes that need MPI; otherwise the rest. */
static inline hy_status hy_impl_halo_send(hy_halo *halo, hy_status verdict, int by_mpi) {
    for (int k = 0; k < halo->peer_count; ++k) {
        hy_impl_outbox *box = &halo->peers[k].out;
        if (!box->channel.active || hy_impl_outbox_needs_mpi(box, verdict) != by_mpi)
            continue;
        /* Prepare fails every round that it leaves without a plan, which static analysis cannot see from here. */
        if (!halo->plan && verdict == HY_OK)
            __builtin_trap();
        HY_IMPL_TRY(hy_impl_outbox_send(&halo->port, box, hy_impl_halo_message(halo, k, HY_IMPL_OUT), verdict));
        halo->object.transports |= 1U << box->route.transport;
    }
    return HY_OK;
}

static inline hy_status hy_impl_halo_post(hy_halo *halo, hy_status verdict) {
    HY_IMPL_TRY(hy_impl_halo_send(halo, verdict, 0));
    /* MPI knows no streams: what it sends must be packed, and what it receives into must be unpacked. */
    if (halo->object.needs_mpi) {
        HY_IMPL_TRY(hy_impl_exec_sync(&halo->port.exec));
        if (HY_IMPL_RARELY(halo->way.types) && verdict == HY_OK && halo->choices.typing)
            HY_IMPL_TRY(hy_impl_plan_want_datatypes(halo, halo->plan));
        /* Sends go first: posting a receive may copy a whole message, and the peer could be copying ours meanwhile. */
        HY_IMPL_TRY(hy_impl_halo_send(halo, verdict, 1));
    }
    for (int k = 0; k < halo->peer_count; ++k)
        if (halo->peers[k].in.channel.active)
            HY_IMPL_TRY(hy_impl_inbox_expect(&halo->port, &halo->peers[k].in, hy_impl_halo_message(halo, k, HY_IMPL_IN),
                                             verdict));
    return HY_OK;
}

static inline hy_status hy_impl_halo_issue(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    int previous = 0;
    if (HY_IMPL_RARELY(object->form == HY_IMPL_OPENED) && halo->plan) {
        if (halo->plan != &halo->hand)
            hy_impl_contributions_close(halo);
        else if (hy_impl_verdict(object) == HY_OK)
            (void)hy_impl_object_fail(object, hy_impl_hand_close(halo));
    }
    const hy_status verdict = hy_impl_verdict(object);
    if (HY_IMPL_RARELY(verdict == HY_ERR_TIMEOUT))
        return verdict;
    halo->discarded = verdict == HY_ERR_THREAD || verdict == HY_ERR_OVERFLOW;
    if (HY_IMPL_RARELY(halo->discarded))
        return HY_OK;
    if (HY_IMPL_RARELY(object->form != HY_IMPL_OPENED && halo->plan && object->log.options.report == HY_ON))
        object->stats.pack_seconds += hy_impl_now() - halo->started;
    HY_IMPL_TRY(hy_impl_exec_enter(&halo->port.exec, object->needs_mpi, &previous));
    const hy_status status = hy_impl_exec_leave(&halo->port.exec, previous, hy_impl_halo_post(halo, verdict));
    if (HY_IMPL_RARELY(halo->tuner)) {
        /* Stores that still wait for their lines are part of the cost. */
        int fence = 0;
        (void)__atomic_exchange_n(&fence, 1, __ATOMIC_SEQ_CST);
        halo->packing = hy_impl_now() - halo->started;
    }
    return status;
}

static inline hy_status hy_impl_halo_poll_peers(hy_halo *halo, int *done) {
    for (int k = 0; k < halo->peer_count; ++k) {
        hy_impl_peer *peer = &halo->peers[k];
        if (peer->out.channel.active && hy_impl_outbox_pending(&peer->out)) {
            HY_IMPL_TRY(hy_impl_outbox_poll(&halo->port, &peer->out));
            *done &= !hy_impl_outbox_pending(&peer->out);
        }
        if (peer->in.state != HY_IMPL_IN_DONE) {
            HY_IMPL_TRY(hy_impl_inbox_poll(&halo->port, &peer->in, hy_impl_halo_message(halo, k, HY_IMPL_IN)));
            *done &= peer->in.state == HY_IMPL_IN_DONE;
        }
    }
    return HY_OK;
}

static inline hy_status hy_impl_halo_poll(hy_impl_object *object, const hy_impl_workers *workers, int *done) {
    hy_halo *halo = hy_impl_halo_of(object);
    int previous = 0;
    (void)workers;
    *done = 1;
    if (HY_IMPL_RARELY(halo->discarded))
        return HY_OK;
    HY_IMPL_TRY(hy_impl_exec_enter(&halo->port.exec, object->needs_mpi, &previous));
    return hy_impl_exec_leave(&halo->port.exec, previous, hy_impl_halo_poll_peers(halo, done));
}

HY_IMPL_COLD static inline void hy_impl_halo_explain(const hy_impl_object *object, hy_impl_text *text) {
    const hy_halo *halo = (const hy_halo *)(const void *)object;
    int named = 0;
    for (const hy_impl_peer *peer = halo->peers; peer < halo->peers + halo->peer_count; ++peer) {
        const int silent = peer->in.state != HY_IMPL_IN_DONE;
        if ((silent || (peer->out.channel.active && hy_impl_outbox_pending(&peer->out))) && named++ < 8)
            hy_impl_text_add(text, "%srank %d to %s", named > 1 ? ", " : "", peer->out.channel.peer,
                             silent ? "send" : "receive");
    }
    if (named > 8)
        hy_impl_text_add(text, " and %d more ranks", named - 8);
}

HY_IMPL_COLD static inline void hy_impl_halo_blame(hy_halo *halo, const hy_impl_inbox *box) {
    hy_impl_object *object = &halo->object;
    if (box->mismatch && hy_impl_object_fail(object, HY_ERR_MISMATCH))
        hy_impl_say_mismatch(&object->log, box->channel.peer, &halo->plan->label, hy_impl_inbox_header(box)->label);
    if (box->sender_status != HY_OK)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_PEER,
                           "rank %d failed in round %lld with %s, and sent nothing; see its message", box->channel.peer,
                           (long long)object->stats.rounds + 1, hy_status_name(box->sender_status));
}

/* Sets *changed if the sender's order or sources are not those that the plan unpacks. */
static inline hy_status hy_impl_halo_collect_from(hy_halo *halo, int peer, int *changed) {
    hy_impl_inbox *box = &halo->peers[peer].in;
    char **buffers = halo->buffers[HY_IMPL_IN] + (ptrdiff_t)2 * peer;
    if (HY_IMPL_RARELY(box->channel.active && !box->usable)) {
        hy_impl_halo_blame(halo, box);
    } else if (box->channel.active) {
        hy_impl_message *message = &halo->plan->legs.at[peer].messages[HY_IMPL_IN];
        if (HY_IMPL_RARELY(box->lent))
            HY_IMPL_TRY(hy_impl_halo_borrow(halo, peer));
        HY_IMPL_TRY(hy_impl_inbox_collect(&halo->port, box, message));
        const uint64_t edition = HY_IMPL_RARELY(box->sources) ? hy_impl_inbox_header(box)->edition : 0;
        if (HY_IMPL_RARELY(message->order != box->order || message->loan.edition != edition)) {
            *changed = 1;
            if (message->order != box->order)
                halo->plan->typing = HY_IMPL_UNTYPED;
            message->order = box->order;
            message->loan.edition = edition;
        }
    }
    buffers[0] = peer == halo->pattern->self ? halo->self_buffer : hy_impl_inbox_origin(box);
    buffers[1] = box->in_place ? NULL : buffers[0];
    return HY_OK;
}

/* Loans come last: collecting another message may wait for a device, and no lender may be kept waiting for that. */
static inline hy_status hy_impl_halo_collect(hy_halo *halo, int *changed) {
    for (int lent = 0, any_lent = 0; lent <= any_lent; ++lent) {
        for (int k = 0; k < halo->peer_count; ++k) {
            any_lent |= halo->peers[k].in.lent;
            if (halo->peers[k].in.lent == lent)
                HY_IMPL_TRY(hy_impl_halo_collect_from(halo, k, changed));
        }
    }
    return HY_OK;
}

static inline hy_status hy_impl_halo_unpack(hy_halo *halo, const hy_impl_workers *workers) {
    hy_impl_range_push(&halo->object.log, "halyard:unpack");
    const hy_status status =
        hy_impl_work_run(&halo->object, &halo->port.exec, workers, hy_impl_halo_unpackers(halo, workers),
                         &halo->plan->unpack, halo->buffers[HY_IMPL_IN]);
    hy_impl_range_pop(&halo->object.log);
    return status;
}

/* Tells the tuner and the report of a good round, whose data had arrived at `start`. */
static inline void hy_impl_halo_account(hy_halo *halo, double start) {
    hy_impl_object *object = &halo->object;
    const hy_impl_plan *plan = halo->plan;
    if (HY_IMPL_RARELY(halo->tuner)) {
        const double now = hy_impl_now();
        hy_impl_tuner_record(halo->tuner, now - start + halo->packing, now - halo->started);
    }
    if (HY_IMPL_RARELY(object->log.options.report == HY_ON))
        object->stats.pack_seconds +=
            hy_impl_now() - start + 1e-9 * (double)__atomic_exchange_n(&halo->contributing, 0, __ATOMIC_RELAXED);
    object->stats.bytes += plan->bytes;
    object->stats.threads = halo->port.exec.device || object->form == HY_IMPL_OPENED ? 0 : halo->way.threads;
    object->stats.stores = halo->way.stores;
    object->stats.splits = halo->way.splits;
    object->stats.datatypes = 0;
    for (int k = 0; HY_IMPL_RARELY(halo->port.types) && k < halo->peer_count; ++k)
        object->stats.datatypes |= halo->peers[k].out.channel.active && halo->peers[k].out.typed;
    if (halo->pattern->self >= 0 && plan->legs.at[halo->pattern->self].active[HY_IMPL_OUT]) {
        halo->self_route = hy_impl_route(HY_VIA_SELF, "the peer is this rank");
        object->transports |= 1U << HY_VIA_SELF;
    }
}

static inline hy_status hy_impl_halo_finish(hy_impl_object *object, const hy_impl_workers *workers) {
    hy_halo *halo = hy_impl_halo_of(object);
    hy_impl_executor *exec = &halo->port.exec;
    const double start = HY_IMPL_RARELY(halo->tuner) ? hy_impl_now() : hy_impl_object_clock(object);
    int changed = 0;
    if (!halo->discarded)
        HY_IMPL_TRY(hy_impl_halo_collect(halo, &changed));
    if (HY_IMPL_RARELY(changed))
        halo->plan->valid =
            !hy_impl_object_fail(object, hy_impl_plan_unpack(halo, halo->plan)) && hy_impl_verdict(object) == HY_OK;
    if (hy_impl_verdict(object) == HY_OK)
        (void)hy_impl_object_fail(object, hy_impl_halo_unpack(halo, workers));
    halo->received = halo->plan == &halo->hand && hy_impl_verdict(object) == HY_OK;
    if (!halo->received || exec->device)
        HY_IMPL_TRY(hy_impl_halo_release_all(halo));
    /* The failure may be that the team is not what its threads say, so then the leader packs alone. */
    if (HY_IMPL_RARELY(halo->lends) && halo->plan)
        HY_IMPL_TRY(hy_impl_halo_settle_loans(
            halo, workers, hy_impl_verdict(object) == HY_OK ? hy_impl_halo_unpackers(halo, workers) : 1));
    if (hy_impl_verdict(object) == HY_OK)
        hy_impl_halo_account(halo, start);
    for (int k = 0; k < halo->peer_count && halo->plan; ++k)
        hy_impl_outbox_warm(&halo->peers[k].out, hy_impl_halo_message(halo, k, HY_IMPL_OUT)->bytes);
    /* What a failed round packed must not land in a slot after the next round has. */
    exec->host_reads |= hy_impl_verdict(object) != HY_OK;
    return hy_impl_exec_close(exec);
}

#endif
