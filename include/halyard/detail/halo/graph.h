/* A halo's round on a stream that is being captured into a graph.
 *
 * No replay can be checked, so the neighbours settle everything in begin, before any work is queued. They tell each
 * other that they capture, in envelopes with no data, which a neighbour that does not capture takes for a failure. Then
 * they name their arrays, offer their buffers, and say whether all went well. */
#ifndef HALYARD_DETAIL_HALO_GRAPH_H
#define HALYARD_DETAIL_HALO_GRAPH_H

#include "blame.h"
#include "lockstep.h"

/* Sends the envelopes, as a failed round would, and waits for the peers'. */
HY_IMPL_COLD static inline hy_status hy_impl_graph_announce(hy_halo *halo) {
    hy_impl_port *port = &halo->port;
    const hy_impl_leg *leg = NULL;
    hy_status posted = HY_OK;
    port->verdict = HY_ERR_STATE;
    port->description = &halo->schedule->description;
    HY_IMPL_TRY(hy_impl_lockstep_start(halo, &posted));
    HY_IMPL_TRY(posted);
    for (leg = halo->legs; leg < halo->legs_end; ++leg) {
        leg->channel->signature = halo->schedule->signature;
        leg->channel->out.message = &leg->messages[HY_IMPL_OUT];
        leg->channel->in.message = &leg->messages[HY_IMPL_IN];
        HY_IMPL_TRY(hy_impl_channel_post(leg->channel));
        HY_IMPL_TRY(hy_impl_channel_send(leg->channel));
    }
    HY_IMPL_TRY(hy_impl_node_messages_send(port));
    for (hy_impl_waiter waiter = hy_impl_round_waiter(&halo->object);;) {
        int pending = 0;
        HY_IMPL_TRY(hy_impl_node_messages_test(port, &pending));
        for (leg = halo->legs; leg < halo->legs_end; ++leg) {
            HY_IMPL_TRY(hy_impl_channel_pending(leg->channel) ? hy_impl_channel_test(leg->channel) : HY_OK);
            pending |= hy_impl_channel_pending(leg->channel);
        }
        if (!pending)
            break;
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
    HY_IMPL_TRY(hy_impl_halo_release(halo));
    return hy_impl_lockstep_finish(halo);
}

/* Whether the peer has announced a capture of this round. It then takes part in the handshakes, even if one fails. */
static inline int hy_impl_peer_captures(const hy_impl_channel *channel) {
    const hy_impl_envelope *envelope = channel->received;
    return envelope->round == channel->port->round && envelope->status != HY_OK && envelope->captures;
}

/* Fails the round unless every peer captures the same call. Returns a failure that breaks the halo. */
HY_IMPL_COLD static inline hy_status hy_impl_graph_compare(hy_halo *halo) {
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg) {
        hy_impl_channel *channel = leg->channel;
        if (hy_impl_peer_captures(channel))
            channel->fault =
                channel->received->signature == channel->signature ? HY_IMPL_NO_FAULT : HY_IMPL_OTHER_SIGNATURE;
        else if (channel->fault == HY_IMPL_NO_FAULT)
            HY_IMPL_FAIL_ROUND(&halo->object, HY_ERR_MISMATCH,
                               "this rank captures round %lld into a graph, and rank %d does not; capture it on every "
                               "rank",
                               (long long)halo->object.stats.rounds + 1, channel->peer);
        if (hy_impl_peer_captures(channel) && channel->order < 0 && channel->in.message->bytes > 0)
            hy_impl_channel_learn_order(channel);
    }
    return hy_impl_halo_blame(halo);
}

/* Gets the leg's buffers on this rank, once the peer has named its arrays. */
HY_IMPL_COLD static inline hy_status hy_impl_graph_offer(hy_impl_channel *channel, hy_impl_replay_offer *offer) {
    hy_impl_executor *exec = &channel->port->exec;
    hy_impl_replay_offer theirs;
    hy_impl_handshake_read(channel, &theirs, sizeof theirs);
    if (channel->mailbox)
        return channel->out.message->bytes > 0 ? hy_impl_replay_offer_make(channel, theirs.arrays, offer) : HY_OK;
    HY_IMPL_TRY(hy_impl_ccl_get_buffers(channel, &channel->states->p2p));
    if (hy_impl_ccl_started(exec->log, channel->port->ccl->index) >= 0)
        return HY_OK;
    return HY_IMPL_FAIL(exec->log, HY_ERR_DEVICE,
                        "the round cannot be captured, since NCCL was aborted for these ranks when a round failed");
}

/* One handshake with each peer that captures: the arrays and the verdicts, and if asked the offers. */
HY_IMPL_COLD static inline hy_status hy_impl_graph_agree(hy_halo *halo, int offers) {
    hy_impl_object *object = &halo->object;
    const hy_impl_leg *leg = NULL;
    hy_impl_replay_offer offer;
    for (leg = halo->legs; leg < halo->legs_end; ++leg) {
        memset(&offer, 0, sizeof offer);
        if (offers && hy_impl_verdict(object) == HY_OK)
            (void)hy_impl_object_fail(object, hy_impl_graph_offer(leg->channel, &offer));
        offer.status = (int32_t)hy_impl_verdict(object);
        offer.arrays = halo->port.exec.arrays;
        if (hy_impl_peer_captures(leg->channel))
            HY_IMPL_TRY(hy_impl_handshake_start(leg->channel, &offer, sizeof offer));
    }
    HY_IMPL_TRY(hy_impl_halo_await_handshakes(halo));
    for (leg = halo->legs; leg < halo->legs_end && hy_impl_verdict(object) == HY_OK; ++leg) {
        offer.status = leg->channel->received->status;
        if (hy_impl_peer_captures(leg->channel))
            hy_impl_handshake_read(leg->channel, &offer, sizeof offer);
        if (offer.status != HY_OK)
            HY_IMPL_FAIL_ROUND(object, HY_ERR_PEER, "rank %d could not capture round %lld (%s); see its message",
                               leg->channel->peer, (long long)object->stats.rounds + 1,
                               hy_status_name((hy_status)offer.status));
        else if (offers && leg >= halo->legs_on_node && leg->messages[HY_IMPL_IN].bytes > 0)
            (void)hy_impl_object_fail(object, hy_impl_replay_offer_take(leg->channel, &offer));
    }
    return HY_OK;
}

/* Queues the packing or the unpacking, between the flags of the legs on the node. */
HY_IMPL_COLD static inline hy_status hy_impl_graph_queue(hy_halo *halo, int direction) {
    const hy_impl_schedule *schedule = halo->schedule;
    const hy_impl_leg *leg = NULL;
    for (leg = halo->legs; leg < halo->legs_end; ++leg) {
        const int has_data = leg->messages[direction].bytes > 0;
        const hy_impl_direction *way = direction == HY_IMPL_OUT ? &leg->channel->out : &leg->channel->in;
        hy_impl_set_buffer_entries(halo, leg->peer, direction, has_data ? way->data : NULL, 0);
        if (has_data && leg >= halo->legs_on_node)
            HY_IMPL_TRY(hy_impl_replay_await(leg->channel, direction));
    }
    if (schedule->self.channel)
        hy_impl_set_buffer_entries(halo, schedule->self.peer, direction, halo->self_buffer, 0);
    HY_IMPL_TRY(hy_impl_work_launch(&halo->port.exec, &schedule->work[direction], halo->port.addresses));
    for (leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        if (leg->messages[direction].bytes > 0)
            HY_IMPL_TRY(hy_impl_replay_signal(leg->channel, direction));
    return HY_OK;
}

/* All that begin does. Returns a failure that breaks the halo. */
HY_IMPL_COLD static inline hy_status hy_impl_graph_issue(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    hy_impl_port *port = &halo->port;
    HY_IMPL_TRY(hy_impl_graph_announce(halo));
    hy_status status = hy_impl_graph_compare(halo);
    (void)hy_impl_object_fail(object, status);
    if (hy_impl_verdict(object) == HY_OK)
        (void)hy_impl_object_fail(object, hy_impl_schedule_follow_orders(halo, halo->schedule));
    for (int handshake = 0; handshake < 3; ++handshake)
        HY_IMPL_TRY(hy_impl_graph_agree(halo, handshake == 1));
    ++port->round;
    if (hy_impl_verdict(object) != HY_OK)
        return status;
    port->exec.device_state->in_graphs = 1;
    HY_IMPL_TRY(hy_impl_graph_queue(halo, HY_IMPL_OUT));
    if (halo->legs == halo->legs_on_node)
        return HY_OK;
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_on_node; ++leg)
        hy_impl_ccl_add(leg->channel);
    status = hy_impl_ccl_links_run(port);
    port->ccl->count = 0;
    return status;
}

/* Whether a captured round is still meant for the graph. One that fails before it is issued goes on on the host. */
HY_IMPL_COLD static HY_IMPL_APART int hy_impl_graph_goes_on(hy_halo *halo) {
    if (HY_IMPL_PEEK(&halo->object.round_state) == HY_IMPL_FILLED && hy_impl_verdict(&halo->object) != HY_OK)
        hy_impl_exec_drop_capture(&halo->port.exec);
    return halo->port.exec.captures;
}

/* In place of hy_impl_halo_advance. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_graph_advance(hy_halo *halo, hy_impl_round_state goal) {
    hy_impl_object *object = &halo->object;
    if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLED) {
        HY_IMPL_POKE(&object->round_state, HY_IMPL_ISSUED);
        HY_IMPL_TRY(hy_impl_graph_issue(halo));
        HY_IMPL_POKE(&object->round_state, HY_IMPL_ARRIVED);
    }
    if (goal != HY_IMPL_FINISHED)
        return HY_OK;
    HY_IMPL_POKE(&object->round_state, HY_IMPL_FINISHED);
    halo->needed = 0;
    return hy_impl_verdict(object) == HY_OK ? hy_impl_graph_queue(halo, HY_IMPL_IN) : HY_OK;
}

/* In place of binding the messages. The next ordinary round binds them again. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_graph_prepare(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    hy_impl_port *port = &halo->port;
    const hy_impl_schedule *schedule = halo->schedule;
    const hy_impl_backend *backend = &port->exec.device->backend;
    const char *cause = object->group->size == 1            ? NULL
                        : port->why_no_graph                ? port->why_no_graph
                        : port->exec.device != port->device ? "the fields are not on the context's first device"
                        : schedule->legs.remote < schedule->legs.list.count && !backend->await
                            ? "streams cannot wait for each other before CUDA 12"
                            : NULL;
    if (cause)
        return HY_IMPL_FAIL(&object->log, HY_ERR_ARGUMENT,
                            "the stream is being captured into a graph, which cannot replay the halo's links by MPI "
                            "(%s); between nodes turn lockstep on and attach NCCL, or call Halyard outside the capture",
                            cause);
    port->exec.arrays =
        hy_impl_hash(hy_impl_arrays_digest(schedule->fields.at, schedule->fields.count), schedule->signature);
    port->unbound = 1;
    hy_impl_halo_use_legs(halo, &schedule->legs);
    HY_IMPL_TRY(hy_impl_halo_bind_self(halo));
    halo->timed = 0;
    HY_IMPL_UPDATE(object->needs_mpi, schedule->legs.list.count > 0 || port->node_messages);
    HY_IMPL_UPDATE(object->packers, 0);
    hy_impl_object_set_small(object, 0);
    return HY_OK;
}

#endif
