/* The table of transports, and the calls on a channel that go through it. */
#ifndef HALYARD_DETAIL_TRANSPORT_TRANSPORTS_H
#define HALYARD_DETAIL_TRANSPORT_TRANSPORTS_H

#include "over_ccl.h"
#include "over_direct_read.h"
#include "over_ipc.h"
#include "over_node.h"

/* What the transports keep for one channel. */
typedef struct hy_impl_transport_states {
    hy_impl_direct_read direct_read;
    hy_impl_ipc ipc;
    hy_impl_p2p p2p;
} hy_impl_transport_states;

/* A message is bound to the first that takes it. Those that need a mailbox come first; MPI takes any, so it is last. */
static const hy_impl_transport hy_impl_transports[] = {
    HY_IMPL_OVER_DIRECT_READ(offsetof(hy_impl_transport_states, direct_read)),
    HY_IMPL_OVER_IPC(offsetof(hy_impl_transport_states, ipc)),
    HY_IMPL_OVER_SHARED(0),
    HY_IMPL_OVER_CCL(offsetof(hy_impl_transport_states, p2p)),
    HY_IMPL_OVER_NODE(offsetof(hy_impl_transport_states, p2p)),
    HY_IMPL_OVER_MPI(offsetof(hy_impl_transport_states, p2p)),
};

#define HY_IMPL_TRANSPORTS ((int)(sizeof hy_impl_transports / sizeof *hy_impl_transports))

static inline void *hy_impl_state_of(const hy_impl_channel *channel, int k) {
    return (char *)channel->states + hy_impl_transports[k].state_offset;
}

static inline void hy_impl_direction_use(const hy_impl_channel *channel, hy_impl_direction *direction, int k) {
    direction->transport = &hy_impl_transports[k];
    direction->index = k;
    direction->state = hy_impl_state_of(channel, k);
}

/* ---- A round ---- */

static inline int hy_impl_sends_by_mpi(const hy_impl_channel *channel) {
    return channel->out.transport && channel->out.transport->by_mpi;
}

/* Chooses the transport for the messages that the two directions have been given. */
static inline hy_status hy_impl_channel_bind(hy_impl_channel *channel) {
    const hy_route before = channel->route;
    int bound = 0;
    channel->out.room = channel->out.message->bytes;
    if (channel->mailbox) {
        channel->out.transport = NULL;
        channel->out.data = NULL;
        channel->out.in_place = 0;
        if (hy_impl_on_device(&channel->port->exec))
            channel->mailbox->reader_on_host = HY_IMPL_PEEK(&hy_impl_page(channel, HY_IMPL_OUT)->reader_on_host);
        HY_IMPL_TRY(hy_impl_mailbox_tidy(channel));
        bound = channel->out.message->bytes == 0; /* the envelope says all */
    }
    for (int k = 0; !bound && k < HY_IMPL_TRANSPORTS; ++k) {
        if (!channel->mailbox && !hy_impl_transports[k].by_mpi)
            continue;
        hy_impl_direction_use(channel, &channel->out, k);
        if (!channel->mailbox)
            hy_impl_direction_use(channel, &channel->in, k);
        HY_IMPL_TRY(channel->out.transport->bind(channel, channel->out.state, &bound));
    }
    if (channel->out.message->bytes == 0)
        channel->route = before;
    channel->port->object->transports |= 1U << channel->route.transport;
    return HY_OK;
}

/* Sets `out.data`, which is NULL if nothing is to be packed. */
static inline hy_status hy_impl_channel_acquire(hy_impl_channel *channel) {
    const hy_impl_transport *transport = channel->out.transport;
    return transport && transport->acquire ? transport->acquire(channel, channel->out.state) : HY_OK;
}

/* Starts the channel's next round. */
static inline hy_status hy_impl_channel_post(hy_impl_channel *channel) {
    ++channel->number;
    channel->in.pending = 1;
    channel->unpacked = 0;
    channel->fault = HY_IMPL_NO_FAULT;
    channel->verdict = channel->port->verdict;
    channel->usable = channel->verdict == HY_OK;
    if (!channel->mailbox)
        return channel->in.transport->post(channel, channel->in.state);
    if (HY_IMPL_RARELY(!channel->mailbox->pages[HY_IMPL_IN].base))
        hy_impl_mailbox_publish_page(channel->mailbox);
    channel->mailbox->awaits_envelope = 1;
    return HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_channel_offer(const hy_impl_channel *channel, hy_impl_envelope *envelope) {
    const hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_region *buffer = &box->buffers[HY_IMPL_OUT];
    envelope->offers = box->offers[HY_IMPL_OUT];
    envelope->half_bytes = box->half_bytes[HY_IMPL_OUT];
    envelope->buffer.serial = 0;
    if (buffer->base)
        envelope->buffer = hy_impl_location_in(buffer->extent, buffer->base);
    for (int k = 0; k < HY_IMPL_TRANSPORTS; ++k)
        if (hy_impl_transports[k].offer)
            hy_impl_transports[k].offer(hy_impl_state_of(channel, k), envelope);
}

static inline hy_status hy_impl_channel_send_to_mailbox(hy_impl_channel *channel) {
    const hy_impl_mailbox *box = channel->mailbox;
    hy_impl_envelope *envelope = hy_impl_outgoing_envelope(channel);
    if (channel->verdict == HY_OK && channel->out.transport)
        HY_IMPL_TRY(channel->out.transport->send(channel, channel->out.state));
    hy_impl_envelope_fill(channel, envelope);
    envelope->transport = (uint8_t)channel->out.index;
    envelope->released[0] = box->released[0];
    envelope->released[1] = box->released[1];
    if (HY_IMPL_RARELY(envelope->offers != box->offers[HY_IMPL_OUT]))
        hy_impl_channel_offer(channel, envelope);
    HY_IMPL_JITTER();
    /* Release: the envelope; the data, whose packers this thread has acquired through the gate; and this rank's reads
     * of the peer's earlier messages. */
    HY_IMPL_RELEASE(&envelope->number, channel->number);
    return HY_OK;
}

/* In a failed round this only tells the peer so, and the message need not have been bound. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_channel_send(hy_impl_channel *channel) {
    return channel->mailbox ? hy_impl_channel_send_to_mailbox(channel)
                            : channel->out.transport->send(channel, channel->out.state);
}

HY_IMPL_COLD static inline hy_status hy_impl_channel_accept(hy_impl_channel *channel) {
    channel->mailbox->offers[HY_IMPL_IN] = channel->received->offers;
    HY_IMPL_TRY(hy_impl_mailbox_map(channel));
    for (int k = 0; k < HY_IMPL_TRANSPORTS; ++k)
        if (hy_impl_transports[k].accept)
            HY_IMPL_TRY(hy_impl_transports[k].accept(channel, hy_impl_state_of(channel, k)));
    return HY_OK;
}

/* The envelope names the transport of the incoming data. Acquire: what the sender released with it. */
static inline hy_status hy_impl_channel_test_mailbox(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    if (HY_IMPL_RARELY(!box->pages[HY_IMPL_IN].base)) {
        const hy_status status = hy_impl_mailbox_find_page(channel);
        if (!box->pages[HY_IMPL_IN].base)
            return status;
    }
    if (box->awaits_envelope) {
        hy_impl_envelope *envelope = &hy_impl_page(channel, HY_IMPL_IN)->envelopes[channel->number & 1];
        if (HY_IMPL_ACQUIRE(&envelope->number) != channel->number)
            return HY_OK;
        box->awaits_envelope = 0;
        box->reply_room = 0;
        channel->received = envelope;
        hy_impl_envelope_judge(channel);
        if (HY_IMPL_RARELY(envelope->offers != box->offers[HY_IMPL_IN]))
            HY_IMPL_TRY(hy_impl_channel_accept(channel));
        channel->in.pending = envelope->bytes > 0;
        if (HY_IMPL_RARELY(channel->in.index != envelope->transport))
            hy_impl_direction_use(channel, &channel->in, envelope->transport);
        if (channel->in.pending)
            HY_IMPL_TRY(channel->in.transport->post(channel, channel->in.state));
    }
    if (channel->in.pending)
        HY_IMPL_TRY(channel->in.transport->test(channel, channel->in.state));
    return channel->out.pending ? channel->out.transport->test(channel, channel->out.state) : HY_OK;
}

static inline int hy_impl_channel_pending(const hy_impl_channel *channel) {
    return channel->in.pending | channel->out.pending;
}

static inline hy_status hy_impl_channel_test(hy_impl_channel *channel) {
    return channel->mailbox ? hy_impl_channel_test_mailbox(channel)
                            : channel->in.transport->test(channel, channel->in.state);
}

static inline hy_status hy_impl_channel_collect(hy_impl_channel *channel) {
    const hy_impl_transport *transport = channel->in.transport;
    if (!transport->collect || !channel->usable || channel->received->bytes == 0)
        return HY_OK;
    return transport->collect(channel, channel->in.state);
}

/* For a channel with a mailbox: lets the peer reuse the half that its message came in. */
static inline hy_status hy_impl_channel_release(hy_impl_channel *channel) {
    if (!channel->mailbox->owes_release)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_half_release(channel));
    if (channel->in.transport->release)
        channel->in.transport->release(channel, channel->in.state);
    return HY_OK;
}

#endif
