/* A halo's round, from the moment when its count is complete. Start at hy_impl_halo_advance, near the end. */
#ifndef HALYARD_DETAIL_HALO_ROUND_H
#define HALYARD_DETAIL_HALO_ROUND_H

#include "migrate_in.h"
#include "packing_wait.h"
#include "stall.h"

/* Fixes the verdict that the peers are told. Returns a failure that breaks the halo. */
static inline hy_status hy_impl_halo_seal(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    if (HY_IMPL_RARELY(object->form == HY_IMPL_OPENED) && halo->schedule) {
        if (halo->schedule != &halo->hand)
            hy_impl_contributions_close(halo);
        else if (hy_impl_verdict(object) == HY_OK)
            (void)hy_impl_object_fail(object, halo->hand_steps->close(halo));
    } else if (HY_IMPL_RARELY(object->log.options.report == HY_ON) && halo->schedule) {
        object->stats.pack_seconds += hy_impl_now() - halo->started;
    }
    const hy_status verdict = halo->port.verdict = hy_impl_verdict(object);
    halo->self_unpacked = halo->all_unpacked = 0;
    if (HY_IMPL_RARELY(verdict != HY_OK)) {
        if (verdict == HY_ERR_TIMEOUT)
            return verdict;
        hy_impl_packers_await(halo);
        halo->packs_by_peer = 0;
        halo->discarded = verdict == HY_ERR_THREAD || verdict == HY_ERR_OVERFLOW;
        if (halo->discarded)
            halo->legs_on_node = halo->legs_end = halo->legs;
    }
    return HY_OK;
}

/* Packs or unpacks one leg on this thread. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_halo_copy(hy_halo *halo, const hy_impl_leg *leg, int direction) {
    if (leg->moves[direction].count == 0)
        return;
    if (HY_IMPL_RARELY(halo->measured))
        hy_impl_halo_start_clock(halo, direction);
    hy_impl_moves_run(&halo->schedule->work[direction], &leg->moves[direction], halo->port.addresses,
                      direction == HY_IMPL_OUT ? halo->method.stores : HY_STORES_PLAIN);
    if (HY_IMPL_RARELY(halo->measured))
        hy_impl_halo_stop_clock(halo);
}

HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_halo_send(hy_halo *halo, const hy_impl_leg *leg) {
    if (halo->packs_by_peer) {
        hy_impl_halo_copy(halo, leg, HY_IMPL_OUT);
    } else if (HY_IMPL_RARELY(leg->channel->sent_early)) {
        leg->channel->sent_early = 0;
        return HY_OK;
    }
    return hy_impl_channel_send(leg->channel);
}

/* For the tuner, once all is sent. Stores that still wait for their lines are part of the cost. */
HY_IMPL_COLD static HY_IMPL_APART void hy_impl_halo_time_sending(hy_halo *halo) {
    int fence = 0;
    (void)__atomic_exchange_n(&fence, 1, __ATOMIC_SEQ_CST);
    halo->own_seconds = halo->form == HY_IMPL_OPENED ? 0 : hy_impl_now() - halo->started;
}

/* Whether the leader unpacks each message as it comes. With more threads or a device, all are unpacked at once. */
static inline int hy_impl_halo_unpacks_early(const hy_halo *halo, const hy_impl_workers *workers) {
    return HY_IMPL_USUALLY(workers && hy_impl_verdict(&halo->object) == HY_OK && halo->schedule->any_order &&
                           !halo->needed) &&
           hy_impl_halo_unpackers(halo, workers) == 1;
}

/* Whether the leg's moves fit its message, which has come. They do not if that has just shown the peer's order of axes.
 */
static inline int hy_impl_leg_can_unpack(const hy_halo *halo, const hy_impl_channel *channel) {
    return !channel->in.pending && channel->usable && halo->schedule->orders_learnt == halo->port.orders_learnt;
}

/* At the end of a good round that was measured. */
HY_IMPL_COLD static HY_IMPL_APART void hy_impl_halo_record_times(hy_halo *halo) {
    const double visiting = 1e-9 * (double)HY_IMPL_PEEK(&halo->visiting);
    if (halo->timed)
        hy_impl_tuner_record(halo->tuner, halo->own_seconds + visiting, hy_impl_now() - halo->started);
    if (halo->object.log.options.report == HY_ON)
        halo->object.stats.pack_seconds += visiting;
}

/* Lets the peers have their buffers back, takes the fields back from them, and counts the round. */
static inline hy_status hy_impl_halo_finish(hy_halo *halo, const hy_impl_workers *workers) {
    hy_impl_object *object = &halo->object;
    hy_impl_port *port = &halo->port;
    const int good = hy_impl_verdict(object) == HY_OK;
    if (HY_IMPL_RARELY(halo->needed))
        (void)hy_impl_tally_take(&halo->copied[HY_IMPL_IN]);
    halo->needed = 0;
    halo->received = good && HY_IMPL_RARELY(halo->schedule == &halo->hand) && !halo->migrates;
    if (!halo->received || port->exec.device)
        HY_IMPL_TRY(hy_impl_halo_release(halo));
    if (HY_IMPL_RARELY(port->exposes)) {
        /* The failure may be that the team is not what its threads say, so then the leader packs alone. */
        if (halo->measured)
            hy_impl_halo_start_clock(halo, HY_IMPL_OUT);
        const hy_status status =
            hy_impl_halo_end_exposure(halo, workers, good ? hy_impl_halo_unpackers(halo, workers) : 1);
        if (halo->measured)
            hy_impl_halo_stop_clock(halo);
        HY_IMPL_TRY(status);
    }
    if (HY_IMPL_RARELY(hy_impl_halo_in_lockstep(halo)))
        HY_IMPL_TRY(hy_impl_lockstep_finish(halo));
    if (HY_IMPL_USUALLY(good)) {
        ++port->round;
        object->stats.bytes += halo->schedule->bytes;
        if (HY_IMPL_RARELY(halo->measured))
            hy_impl_halo_record_times(halo);
    } else {
        port->round += !halo->discarded;
        halo->discarded = 0;
        (void)hy_impl_tally_take(&halo->copied[HY_IMPL_OUT]);
        port->unbound = 1;
        port->exec.host_reads = 1; /* what this round packed must not land in a buffer after the next round's data */
    }
    return hy_impl_exec_close(&port->exec);
}

/* One round. The gate calls this until `goal` is reached; each call goes on from where the last had to stop. */
static inline hy_status hy_impl_halo_advance(hy_impl_object *object, const hy_impl_workers *workers,
                                             hy_impl_round_state goal) {
    hy_halo *halo = hy_impl_halo_of(object);
    const hy_impl_leg *leg = NULL;
    if (HY_IMPL_RARELY(halo->port.exec.captures) && hy_impl_graph_goes_on(halo))
        return hy_impl_graph_advance(halo, goal);

    /* Post every receive; then pack and send peer by peer. Even if a call fails, the other peers are served. */
    if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLED) {
        hy_status status = HY_OK;
        uint32_t packed = 0;
        HY_IMPL_POKE(&object->round_state, HY_IMPL_ISSUED);
        HY_IMPL_TRY(hy_impl_halo_seal(halo));
        if (hy_impl_on_device(&halo->port.exec) && hy_impl_halo_waits_for_packing(halo))
            HY_IMPL_TRY(hy_impl_halo_await_device(halo, workers, &packed));
        if (HY_IMPL_RARELY(hy_impl_halo_in_lockstep(halo)))
            HY_IMPL_TRY(hy_impl_lockstep_start(halo, &status));
        for (leg = halo->legs; leg < halo->legs_end; ++leg)
            if (HY_IMPL_USUALLY(!leg->channel->sent_early))
                hy_impl_keep_first(&status, hy_impl_channel_post(leg->channel));
        if (HY_IMPL_RARELY(packed))
            HY_IMPL_TRY(hy_impl_halo_await_packing(halo, workers, packed, &status));
        for (leg = halo->legs; leg < halo->legs_on_node; ++leg)
            hy_impl_keep_first(&status, hy_impl_halo_send(halo, leg));
        if (HY_IMPL_RARELY(hy_impl_halo_in_lockstep(halo)))
            hy_impl_keep_first(&status, hy_impl_node_messages_send(&halo->port));
        for (; leg < halo->legs_end; ++leg)
            hy_impl_keep_first(&status, hy_impl_halo_send(halo, leg));
        if (halo->packs_by_peer && HY_IMPL_RARELY(!halo->schedule->self_direct))
            hy_impl_halo_copy(halo, &halo->schedule->self, HY_IMPL_OUT);
        if (HY_IMPL_RARELY(halo->timed))
            hy_impl_halo_time_sending(halo);
        if (status != HY_OK || goal == HY_IMPL_ISSUED)
            return status;
    } else if (HY_IMPL_RARELY(HY_IMPL_PEEK(&object->stalled))) {
        HY_IMPL_TRY(hy_impl_halo_resume(halo));
    }

    /* Copy what this rank sends itself while the messages travel. */
    const int early = hy_impl_halo_unpacks_early(halo, workers);
    if (early && halo->schedule->self.channel && !halo->self_unpacked) {
        hy_impl_set_buffer_entries(halo, halo->schedule->self.peer, HY_IMPL_IN, halo->self_buffer, 0);
        hy_impl_halo_copy(halo, &halo->schedule->self, HY_IMPL_IN);
        halo->self_unpacked = 1;
    }

    /* Unpack each message from MPI as it arrives. */
    int pending = 0, unpacked = early;
    if (HY_IMPL_RARELY(hy_impl_halo_in_lockstep(halo)))
        HY_IMPL_TRY(hy_impl_node_messages_test(&halo->port, &pending));
    for (leg = halo->legs; leg < halo->legs_end; ++leg) {
        hy_impl_channel *channel = leg->channel;
        const hy_status tested = hy_impl_channel_pending(channel) ? hy_impl_channel_test(channel) : HY_OK;
        if (HY_IMPL_RARELY(tested != HY_OK))
            return hy_impl_halo_stall(halo, tested);
        if (early && leg < halo->legs_on_node && !channel->unpacked && hy_impl_leg_can_unpack(halo, channel)) {
            hy_impl_set_buffer_entries(halo, leg->peer, HY_IMPL_IN, channel->in.data, channel->in.in_place);
            hy_impl_halo_copy(halo, leg, HY_IMPL_IN);
            channel->unpacked = 1;
        }
        pending |= hy_impl_channel_pending(channel);
        unpacked &= channel->unpacked;
    }
    if (pending)
        return hy_impl_on_device(&halo->port.exec) ? hy_impl_halo_unpack_ahead(halo, workers) : HY_OK;
    HY_IMPL_POKE(&object->round_state, (int)goal);
    if (goal == HY_IMPL_ARRIVED)
        return HY_OK;

    /* All are here. Unpack the rest, if the round is good. */
    if (HY_IMPL_RARELY(halo->port.faulty))
        HY_IMPL_TRY(hy_impl_halo_blame(halo));
    if (HY_IMPL_RARELY(halo->migrates)) {
        const hy_status status = halo->hand_steps->receive(halo, workers);
        if (status != HY_OK)
            return hy_impl_halo_stall(halo, status);
        HY_IMPL_POKE(&object->stalled, 0);
    } else if (!unpacked && !halo->all_unpacked && hy_impl_verdict(object) == HY_OK) {
        HY_IMPL_TRY(hy_impl_halo_unpack_measured(halo, workers));
    }
    return hy_impl_halo_finish(halo, workers);
}

static inline hy_status hy_impl_halo_captured(hy_impl_object *object, int *captured) {
    return hy_impl_exec_captured(&hy_impl_halo_of(object)->port.exec, captured);
}

HY_IMPL_COLD static inline void hy_impl_halo_explain(const hy_impl_object *object, hy_impl_text *text) {
    const hy_halo *halo = (const hy_halo *)(const void *)object;
    int named = halo->port.node_messages ? hy_impl_node_messages_explain(&halo->port, text) : 0;
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg)
        if (hy_impl_channel_pending(leg->channel) && named++ < HY_IMPL_NAMED_RANKS)
            hy_impl_text_add(text, "%srank %d to %s", named > 1 ? ", " : "", leg->channel->peer,
                             leg->channel->in.pending ? "send" : "receive");
    if (named > HY_IMPL_NAMED_RANKS)
        hy_impl_text_add(text, " and %d more ranks", named - HY_IMPL_NAMED_RANKS);
}

#endif
