/* The transport by MPI's point-to-point calls. mpi_chunks.h explains expected and announced messages.
 *
 * End completes a send if the peer has posted for it. Otherwise the send may be left to the next round: when a variable
 * message outgrows its capacity, when a round has failed, and on a node, where MPI is only the fall-back and the
 * receiver posts after it has seen the envelope. */
#ifndef HALYARD_DETAIL_TRANSPORT_OVER_MPI_H
#define HALYARD_DETAIL_TRANSPORT_OVER_MPI_H

#include "mpi_chunks.h"

/* Counts the chunks that have completed. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_chunks_test(hy_impl_log *log, hy_impl_chunks *chunks) {
    for (int done; chunks->completed < chunks->started; ++chunks->completed) {
        HY_IMPL_TRY(hy_impl_request_test(log, &chunks->list.at[chunks->completed].request, &done));
        if (!done)
            break;
    }
    return HY_OK;
}

static inline int hy_impl_chunks_complete(const hy_impl_chunks *chunks) {
    return chunks->completed == chunks->started;
}

/* ---- Receiving ---- */

static inline hy_status hy_impl_p2p_receive(hy_impl_channel *channel, hy_impl_p2p *p2p, int tag) {
    hy_impl_object *object = channel->port->object;
    hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_IN];
    for (chunks->started = chunks->completed = 0; chunks->started < chunks->list.count; ++chunks->started) {
        hy_impl_chunk *chunk = &chunks->list.at[chunks->started];
        HY_IMPL_TRY(HY_IMPL_MPI(&object->log, MPI_Irecv(*chunk->base + chunk->offset, chunk->capacity, MPI_BYTE,
                                                        channel->peer, tag, object->group->comm, &chunk->request)));
    }
    return HY_OK;
}

HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_listen(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_object *object = channel->port->object;
    const int tag = hy_impl_p2p_tag(channel, -1);
    if (!channel->usable || p2p->slot >= 0)
        p2p->chunks[HY_IMPL_IN].list.count = 0;
    p2p->state = HY_IMPL_P2P_LISTENING;
    channel->port->unbound = 1;
    HY_IMPL_TRY(
        HY_IMPL_MPI(&object->log, MPI_Irecv(channel->received, (int)sizeof(hy_impl_envelope), MPI_BYTE, channel->peer,
                                            tag, object->group->comm, &p2p->envelopes[HY_IMPL_IN])));
    return hy_impl_p2p_receive(channel, p2p, tag);
}

/* Withdraws the receives from chunk `first` on, which no message will meet. */
HY_IMPL_COLD static inline hy_status hy_impl_p2p_cancel(hy_impl_log *log, hy_impl_p2p *p2p, int64_t first,
                                                        int envelope_too) {
    hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_IN];
    if (envelope_too && p2p->envelopes[HY_IMPL_IN] != MPI_REQUEST_NULL)
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Cancel(&p2p->envelopes[HY_IMPL_IN])));
    for (int64_t k = hy_impl_max(first, chunks->completed); k < chunks->started; ++k)
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Cancel(&chunks->list.at[k].request)));
    return HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_p2p_start_discarding(hy_impl_channel *channel, hy_impl_p2p *p2p, int slot,
                                                             int64_t chunks) {
    p2p->state = HY_IMPL_P2P_RECEIVING;
    p2p->discard_tag = hy_impl_p2p_tag(channel, slot);
    p2p->to_discard = hy_impl_max(chunks, 0);
    channel->port->unbound = 1;
}

/* The envelope of an announced message is here and judged: receives its chunks, or discards them. */
HY_IMPL_COLD static inline hy_status hy_impl_p2p_follow(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_port *port = channel->port;
    const int64_t bytes = channel->received->bytes, posted = p2p->chunks[HY_IMPL_IN].started;
    int64_t room = 0;
    const int64_t chunks = hy_impl_announced_chunks(port, bytes, &room);
    p2p->state = HY_IMPL_P2P_RECEIVING;
    if (channel->usable && posted == chunks)
        return HY_OK;
    if (channel->usable) {
        HY_IMPL_TRY(hy_impl_exec_drain(&port->exec));
        const hy_status status = hy_impl_p2p_ready_announced(channel, p2p, bytes);
        if (status == HY_OK)
            return hy_impl_p2p_receive(channel, p2p, hy_impl_p2p_tag(channel, -1));
        p2p->state = HY_IMPL_P2P_LISTENING;
        HY_IMPL_TRY(hy_impl_channel_no_room(channel, status));
    }
    hy_impl_p2p_start_discarding(channel, p2p, -1, chunks - posted);
    return hy_impl_p2p_cancel(port->exec.log, p2p, chunks, 0);
}

static inline hy_status hy_impl_p2p_post(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    const hy_impl_port *port = channel->port;
    if (HY_IMPL_RARELY(channel->mailbox)) {
        p2p->chunks[HY_IMPL_IN].started = p2p->chunks[HY_IMPL_IN].completed = 0;
        p2p->state = HY_IMPL_P2P_LISTENING; /* the envelope is here; `test` follows it, on a thread that may */
        return HY_OK;
    }
    p2p->previous_round = p2p->round;
    p2p->round = port->round;
    p2p->tests = 0;
    p2p->state = HY_IMPL_P2P_EXPECTING;
    if (HY_IMPL_RARELY(p2p->slot < 0 || !channel->usable))
        return hy_impl_p2p_listen(channel, p2p);
    if (HY_IMPL_RARELY(p2p->may_split) && hy_impl_split_on_trial(&p2p->slots.at[p2p->slot].split))
        p2p->posted = hy_impl_now();
    return hy_impl_p2p_receive(channel, p2p, hy_impl_p2p_tag(channel, p2p->slot));
}

/* Looks on one of the tags that nothing is posted for. A message there is this round's: it is announced, or it is
 * expected with another signature, which the slot then tells. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_probe(hy_impl_channel *channel, hy_impl_p2p *p2p,
                                                              unsigned turn) {
    hy_impl_object *object = channel->port->object;
    const int slot = (int)(turn % (unsigned)(p2p->slots.count + 1)) - 1;
    int found = 0;
    if (slot == (p2p->state == HY_IMPL_P2P_EXPECTING ? p2p->slot : -1))
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_MPI(&object->log, MPI_Iprobe(channel->peer, hy_impl_p2p_tag(channel, slot), object->group->comm,
                                                     &found, MPI_STATUS_IGNORE)));
    if (!found)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_p2p_cancel(&object->log, p2p, 0, 1));
    HY_IMPL_TRY(hy_impl_requests_wait(&object->log, &p2p->envelopes[HY_IMPL_IN], 1));
    for (hy_impl_chunks *in = &p2p->chunks[HY_IMPL_IN]; !hy_impl_chunks_complete(in); ++in->completed)
        HY_IMPL_TRY(hy_impl_requests_wait(&object->log, &in->list.at[in->completed].request, 1));
    if (slot < 0)
        return hy_impl_p2p_listen(channel, p2p);
    memset(channel->received, 0, sizeof(hy_impl_envelope));
    channel->received->round = p2p->previous_round + p2p->slots.at[slot].gap;
    channel->received->signature = p2p->slots.at[slot].signature;
    hy_impl_envelope_judge(channel);
    hy_impl_p2p_start_discarding(channel, p2p, slot,
                                 p2p->slots.at[slot].chunk_counts[hy_impl_split_now(&p2p->slots.at[slot].split)]);
    return HY_OK;
}

/* Receives the next chunk into scratch memory, if it has come. Without such memory it is tried again later, since the
 * peer's send cannot be called off. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_discard_one(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_object *object = channel->port->object;
    hy_impl_buffer *scratch = &p2p->wire_buffers[HY_IMPL_IN].in[HY_MEMORY_HOST];
    hy_space *host = object->log.ctx->host;
    MPI_Status probed;
    int found = 0, bytes = 0;
    HY_IMPL_TRY(
        HY_IMPL_MPI(&object->log, MPI_Iprobe(channel->peer, p2p->discard_tag, object->group->comm, &found, &probed)));
    if (found)
        HY_IMPL_TRY(HY_IMPL_MPI(&object->log, MPI_Get_count(&probed, MPI_BYTE, &bytes)));
    if (!found || (!hy_impl_buffer_holds(scratch, host, bytes) &&
                   hy_impl_buffer_grow(&channel->port->exec, scratch, host, bytes) != HY_OK))
        return HY_OK;
    --p2p->to_discard;
    p2p->chunks[HY_IMPL_IN].list.count = 0;
    hy_impl_chunk_add(&p2p->chunks[HY_IMPL_IN], &scratch->data, 0, bytes, bytes);
    return hy_impl_p2p_receive(channel, p2p, p2p->discard_tag);
}

HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_test_envelope(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    int done = 1;
    if (channel->mailbox)
        return hy_impl_p2p_follow(channel, p2p);
    HY_IMPL_TRY(hy_impl_request_test(channel->port->exec.log, &p2p->envelopes[HY_IMPL_IN], &done));
    if (!done)
        return HY_OK;
    hy_impl_envelope_judge(channel);
    if (channel->usable)
        hy_impl_p2p_learn(channel, p2p, HY_IMPL_IN, channel->received->bytes);
    return hy_impl_p2p_follow(channel, p2p);
}

/* Each chunk of a staged message goes on to the device while MPI receives the next. */
static HY_IMPL_APART hy_status hy_impl_p2p_test_on_device(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_executor *exec = &channel->port->exec;
    hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_IN];
    const char *wire = p2p->wires[HY_IMPL_IN];
    int64_t k = chunks->completed;
    HY_IMPL_TRY(hy_impl_chunks_test(exec->log, chunks));
    for (; channel->usable && channel->in.data != wire && k < chunks->completed; ++k)
        HY_IMPL_TRY(hy_impl_exec_copy(exec, channel->in.data + chunks->list.at[k].offset,
                                      wire + chunks->list.at[k].offset, chunks->list.at[k].bytes));
    return HY_OK;
}

static inline hy_status hy_impl_p2p_test_receive(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    const hy_impl_executor *exec = &channel->port->exec;
    hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_IN];
    if (HY_IMPL_RARELY(p2p->state == HY_IMPL_P2P_LISTENING))
        HY_IMPL_TRY(hy_impl_p2p_test_envelope(channel, p2p));
    if (HY_IMPL_USUALLY(p2p->state != HY_IMPL_P2P_LISTENING)) {
        HY_IMPL_TRY(hy_impl_on_device(exec) ? hy_impl_p2p_test_on_device(channel, p2p)
                                            : hy_impl_chunks_test(exec->log, chunks));
        if (hy_impl_chunks_complete(chunks)) {
            channel->in.pending = p2p->to_discard > 0;
            return HY_IMPL_RARELY(channel->in.pending) ? hy_impl_p2p_discard_one(channel, p2p) : HY_OK;
        }
        if (p2p->state != HY_IMPL_P2P_EXPECTING || chunks->completed > 0)
            return HY_OK;
    }
    const unsigned every = channel->usable ? HY_IMPL_TESTS_A_PROBE : 1;
    return ++p2p->tests % every == 0 ? hy_impl_p2p_probe(channel, p2p, p2p->tests / every - 1) : HY_OK;
}

/* ---- Sending ---- */

/* Cuts a message whose chunks were not known when it was bound, and sends its envelope if it is announced. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_cut_at_send(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    const hy_impl_port *port = channel->port;
    hy_impl_envelope *envelope = hy_impl_outgoing_envelope(channel);
    const int64_t bytes = channel->verdict == HY_OK ? channel->out.message->bytes : 0;
    p2p->announces =
        channel->verdict != HY_OK || p2p->slot < 0 || bytes > p2p->slots.at[p2p->slot].capacities[HY_IMPL_OUT];
    if (!p2p->announces) {
        hy_impl_cut_expected(channel, p2p, HY_IMPL_OUT, bytes);
        return HY_OK;
    }
    hy_impl_cut_announced(port, p2p, HY_IMPL_OUT, bytes);
    if (channel->mailbox)
        return HY_OK;
    hy_impl_envelope_fill(channel, envelope);
    envelope->split_vote = p2p->voting_slot >= 0 && hy_impl_split_vote(&p2p->slots.at[p2p->voting_slot].split);
    return HY_IMPL_MPI(port->exec.log,
                       MPI_Isend(envelope, (int)sizeof *envelope, MPI_BYTE, channel->peer, hy_impl_p2p_tag(channel, -1),
                                 port->object->group->comm, &p2p->envelopes[HY_IMPL_OUT]));
}

/* Waits until chunk k of a staged message has left the device, and lets the next leave while MPI sends it. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_stage(hy_impl_channel *channel, const hy_impl_p2p *p2p,
                                                              int64_t k) {
    hy_impl_executor *exec = &channel->port->exec;
    const hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_OUT];
    for (int64_t next = k > 0 ? k + 1 : 0; next <= k + 1; ++next) {
        if (next > 0)
            HY_IMPL_TRY(hy_impl_event_wait(exec->log, exec->device, exec->device_state->mark));
        if (next == chunks->list.count)
            break;
        const hy_impl_chunk *chunk = &chunks->list.at[next];
        HY_IMPL_TRY(hy_impl_exec_copy(exec, p2p->wires[HY_IMPL_OUT] + chunk->offset, channel->out.data + chunk->offset,
                                      chunk->bytes));
        HY_IMPL_TRY(hy_impl_exec_mark(exec));
    }
    return HY_OK;
}

/* A device round has waited for its packing, since MPI knows no streams. */
static inline hy_status hy_impl_p2p_send(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    const hy_impl_port *port = channel->port;
    hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_OUT];
    int slot = p2p->slot;
    chunks->started = chunks->completed = 0;
    channel->out.pending = 1;
    if (HY_IMPL_RARELY(slot < 0 || port->variable || channel->verdict != HY_OK)) {
        HY_IMPL_TRY(hy_impl_p2p_cut_at_send(channel, p2p));
        slot = p2p->announces ? -1 : slot;
    }
    for (; chunks->started < chunks->list.count; ++chunks->started) {
        hy_impl_chunk *chunk = &chunks->list.at[chunks->started];
        if (hy_impl_on_device(&port->exec) && channel->out.data != p2p->wires[HY_IMPL_OUT])
            HY_IMPL_TRY(hy_impl_p2p_stage(channel, p2p, chunks->started));
        HY_IMPL_TRY(HY_IMPL_MPI(port->exec.log,
                                MPI_Isend(*chunk->base + chunk->offset, chunk->bytes, MPI_BYTE, channel->peer,
                                          hy_impl_p2p_tag(channel, slot), port->object->group->comm, &chunk->request)));
    }
    return HY_OK;
}

HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_test_late(hy_impl_log *log, hy_impl_p2p *p2p) {
    int done = 0;
    HY_IMPL_TRY(hy_impl_request_test(log, &p2p->late_envelope, &done));
    HY_IMPL_TRY(hy_impl_chunks_test(log, &p2p->late));
    p2p->left_behind = !done || !hy_impl_chunks_complete(&p2p->late);
    return HY_OK;
}

/* Ends the sending of an announced message, once the peer's is here. That proves that the peer has received the last
 * round's, so those sends are finished first. If this round's are incomplete and the peer may not have posted for them,
 * they move to `late` with their buffer. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_p2p_test_announced(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_port *port = channel->port;
    hy_impl_chunks *chunks = &p2p->chunks[HY_IMPL_OUT];
    const int agreed = channel->verdict == HY_OK && channel->fault == HY_IMPL_NO_FAULT && !channel->mailbox;
    int done = 0;
    HY_IMPL_TRY(hy_impl_p2p_test_late(port->exec.log, p2p));
    if (p2p->left_behind)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_request_test(port->exec.log, &p2p->envelopes[HY_IMPL_OUT], &done));
    done = done && hy_impl_chunks_complete(chunks);
    if (!done && agreed && !port->variable)
        return HY_OK;
    if (agreed)
        hy_impl_p2p_learn(channel, p2p, HY_IMPL_OUT, channel->out.message->bytes);
    p2p->announces = channel->out.pending = 0;
    if (done)
        return HY_OK;
    const hy_impl_chunks spare = p2p->late;
    const hy_impl_buffers spare_buffers = p2p->late_buffers;
    p2p->late = *chunks;
    p2p->late_buffers = p2p->wire_buffers[HY_IMPL_OUT];
    p2p->late_envelope = p2p->envelopes[HY_IMPL_OUT];
    *chunks = spare;
    p2p->wire_buffers[HY_IMPL_OUT] = spare_buffers;
    p2p->envelopes[HY_IMPL_OUT] = MPI_REQUEST_NULL;
    port->unbound = p2p->left_behind = 1;
    return HY_OK;
}

/* Sends are tested only once the peer's message is here: each test of an unfinished request costs a pass of progress.
 */
static inline hy_status hy_impl_p2p_test(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    hy_impl_log *log = channel->port->exec.log;
    if (HY_IMPL_RARELY(!hy_impl_may_call_mpi(log->ctx)))
        return HY_ERR_THREAD;
    if (channel->in.pending && channel->in.state == state)
        HY_IMPL_TRY(hy_impl_p2p_test_receive(channel, p2p));
    if (channel->in.pending || !channel->out.pending)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_chunks_test(log, &p2p->chunks[HY_IMPL_OUT]));
    if (HY_IMPL_RARELY(p2p->announces))
        return hy_impl_p2p_test_announced(channel, p2p);
    if (HY_IMPL_RARELY(p2p->left_behind))
        HY_IMPL_TRY(hy_impl_p2p_test_late(log, p2p));
    channel->out.pending = p2p->left_behind | !hy_impl_chunks_complete(&p2p->chunks[HY_IMPL_OUT]);
    if (HY_IMPL_RARELY(p2p->may_split) && !channel->out.pending && channel->usable) {
        hy_impl_split *split = &p2p->slots.at[p2p->slot].split;
        channel->port->unbound |=
            hy_impl_split_count(split, hy_impl_split_on_trial(split) ? hy_impl_now() - p2p->posted : 0);
    }
    return HY_OK;
}

/* ---- Creation and destruction ---- */

/* Takes enough memory to discard a message, so that a round can fail for want of more. */
HY_IMPL_COLD static inline hy_status hy_impl_p2p_open(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    hy_impl_object *object = channel->port->object;
    p2p->envelopes[HY_IMPL_OUT] = p2p->envelopes[HY_IMPL_IN] = p2p->late_envelope = MPI_REQUEST_NULL;
    p2p->slot = p2p->voting_slot = -1;
    return HY_IMPL_RESERVE(&object->log, p2p->chunks[HY_IMPL_IN].list, 1);
}

/* Only a broken halo still has receives, which are withdrawn. */
HY_IMPL_COLD static inline hy_status hy_impl_p2p_settled(hy_impl_channel *channel, void *state, int *settled) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    hy_impl_log *log = channel->port->exec.log;
    int done = 0;
    if (channel->in.pending && channel->in.state == state) {
        channel->in.pending = 0;
        HY_IMPL_TRY(hy_impl_p2p_cancel(log, p2p, 0, 1));
    }
    HY_IMPL_TRY(hy_impl_p2p_test_late(log, p2p));
    *settled &= !p2p->left_behind;
    for (int direction = 0; direction < 2; ++direction) {
        HY_IMPL_TRY(hy_impl_request_test(log, &p2p->envelopes[direction], &done));
        HY_IMPL_TRY(hy_impl_chunks_test(log, &p2p->chunks[direction]));
        *settled &= done && hy_impl_chunks_complete(&p2p->chunks[direction]);
    }
    return HY_OK;
}

/* Requests that will never complete are given up, and the envelopes that they use are left to MPI. */
HY_IMPL_COLD static inline hy_status hy_impl_p2p_free(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    hy_impl_log *log = channel->port->exec.log;
    hy_status status = HY_OK;
    for (int k = 0; k < 3; ++k) {
        hy_impl_chunks *chunks = k < 2 ? &p2p->chunks[k] : &p2p->late;
        MPI_Request *envelope = k < 2 ? &p2p->envelopes[k] : &p2p->late_envelope;
        if (*envelope != MPI_REQUEST_NULL)
            channel->sent = NULL;
        hy_impl_keep_first(&status, hy_impl_request_free(log, envelope));
        while (!hy_impl_chunks_complete(chunks))
            hy_impl_keep_first(&status, hy_impl_request_free(log, &chunks->list.at[chunks->completed++].request));
        free(chunks->list.at);
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, k < 2 ? &p2p->wire_buffers[k] : &p2p->late_buffers));
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, &p2p->device_buffers[k % 2]));
    }
    free(p2p->slots.at);
    return status;
}

/* clang-format off */
#define HY_IMPL_OVER_MPI(state) {state, 1, hy_impl_p2p_open, hy_impl_p2p_bind, NULL, hy_impl_p2p_post,                 \
    hy_impl_p2p_send, hy_impl_p2p_test, NULL, NULL, NULL, NULL, NULL, hy_impl_p2p_settled, hy_impl_p2p_free}
/* clang-format on */

#endif
