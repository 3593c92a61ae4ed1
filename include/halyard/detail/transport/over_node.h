/* The transport by a node message. It takes the place of over_mpi.h's sends and receives, and uses that file's state
 * and chunks: it copies them into the node's message, and out of the other node's.
 *
 * That works only if both ends have added data with the same signature, which each sees in the other's entry. Otherwise
 * the round goes on as over_mpi.h would have started it. So that file deals with every first call, failure and
 * mismatch, and either end may stay out for reasons of its own. */
#ifndef HALYARD_DETAIL_TRANSPORT_OVER_NODE_H
#define HALYARD_DETAIL_TRANSPORT_OVER_NODE_H

#include "node_message.h"
#include "over_mpi.h"

static inline hy_status hy_impl_node_bind(hy_impl_channel *channel, void *state, int *bound) {
    const hy_impl_node_message *message = channel->node_message;
    if (!message || message->limit == 0 || channel->port->variable ||
        hy_impl_max(channel->out.message->bytes, channel->in.message->bytes) > message->limit ||
        hy_impl_p2p_space(channel)->memory == HY_MEMORY_DEVICE)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_p2p_bind(channel, state, bound));
    if (((const hy_impl_p2p *)state)->slot >= 0)
        channel->route = hy_impl_route(HY_VIA_NODE, "lockstep is on, and the message is short enough to share");
    return HY_OK;
}

static inline hy_status hy_impl_node_post(hy_impl_channel *channel, void *state) {
    const hy_impl_p2p *p2p = (const hy_impl_p2p *)state;
    channel->shares = channel->usable && p2p->slot >= 0 && !p2p->left_behind;
    return channel->shares ? HY_OK : hy_impl_p2p_post(channel, state);
}

static inline void hy_impl_node_copy(const hy_impl_chunks *chunks, char *shared, int direction) {
    for (const hy_impl_chunk *chunk = chunks->list.at; chunk < HY_IMPL_END(chunks->list); ++chunk) {
        char *own = hy_impl_offset(*chunk->base, chunk->offset);
        if (chunk->bytes > 0)
            hy_impl_copy_block(direction == HY_IMPL_OUT ? shared : own, direction == HY_IMPL_OUT ? own : shared,
                               chunk->bytes, HY_IMPL_CACHED);
        shared += chunk->bytes;
    }
}

/* Relaxed: the count that this rank joins afterwards carries the reservation. */
static inline hy_status hy_impl_node_send(hy_impl_channel *channel, void *state) {
    const hy_impl_p2p *p2p = (const hy_impl_p2p *)state;
    const hy_impl_node_message *message = channel->node_message;
    if (!channel->shares)
        return hy_impl_p2p_send(channel, state);
    const int64_t bytes = hy_impl_round_up(channel->out.message->bytes, 16);
    const int64_t offset = message->data_at + HY_IMPL_ADD(&message->counts->bytes[message->number & 1], bytes);
    const hy_impl_node_entry entry = {channel->port->round, p2p->slot, (int32_t)offset};
    hy_impl_node_entries(message, HY_IMPL_OUT)[channel->node_entries[HY_IMPL_OUT]] = entry;
    hy_impl_node_copy(&p2p->chunks[HY_IMPL_OUT], hy_impl_node_buffer_of(message, HY_IMPL_OUT) + offset, HY_IMPL_OUT);
    return HY_OK;
}

HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_node_fall_back(hy_impl_channel *channel, void *state) {
    hy_impl_port *port = channel->port;
    if (!hy_impl_may_call_mpi(port->object->log.ctx))
        return HY_ERR_THREAD;
    channel->shares = 0;
    channel->route = hy_impl_p2p_route(channel);
    port->object->transports |= 1U << channel->route.transport;
    port->unbound = 1;
    HY_IMPL_TRY(hy_impl_p2p_post(channel, state));
    return hy_impl_p2p_send(channel, state);
}

static inline hy_status hy_impl_node_test(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    const hy_impl_node_message *message = channel->node_message;
    if (!channel->shares)
        return hy_impl_p2p_test(channel, state);
    if (message->awaited)
        return HY_OK;
    const hy_impl_node_entry entry = hy_impl_node_entries(message, HY_IMPL_IN)[channel->node_entries[HY_IMPL_IN]];
    if (entry.round != channel->port->round || entry.slot != p2p->slot)
        return hy_impl_node_fall_back(channel, state);
    hy_impl_node_copy(&p2p->chunks[HY_IMPL_IN], hy_impl_node_buffer_of(message, HY_IMPL_IN) + entry.offset, HY_IMPL_IN);
    p2p->previous_round = p2p->round;
    p2p->round = channel->port->round;
    channel->in.pending = 0;
    return HY_OK;
}

/* clang-format off */
#define HY_IMPL_OVER_NODE(state) {state, 1, NULL, hy_impl_node_bind, NULL, hy_impl_node_post, hy_impl_node_send,       \
    hy_impl_node_test, NULL, NULL, NULL, NULL, NULL, NULL, NULL}
/* clang-format on */

#endif
