/* A channel on a node, in a round that is captured into a graph.
 *
 * The host does not see the replays, so they cannot use the mailbox's numbers and halves. Each has a buffer apart, with
 * a flag that only streams touch: the sender waits for EMPTY, packs and sets FULL, and the receiver waits for FULL,
 * unpacks and sets EMPTY. Captures with the same call and the same arrays at both ends share the buffer, which lasts as
 * long as the halo. */
#ifndef HALYARD_DETAIL_TRANSPORT_REPLAY_H
#define HALYARD_DETAIL_TRANSPORT_REPLAY_H

#include "transports.h"

/* A stream's wait compares in a cycle of 2^32, in which each of these is behind the other's threshold, 1 below it. */
#define HY_IMPL_EMPTY UINT32_C(1)
#define HY_IMPL_FULL UINT32_C(0x80000001)
/* Where the data starts: behind the flag in a region, and behind the handle in a block. */
#define HY_IMPL_REPLAY_DATA 256

/* What the sender says of its buffer, in a handshake. */
typedef struct hy_impl_replay_offer {
    int32_t status; /* its verdict */
    int32_t by_ipc;
    uint64_t arrays; /* their digest */
    uint64_t place;  /* in its list */
    hy_impl_location region;
    unsigned char handle[HY_IMPL_HANDLE_BYTES];
} hy_impl_replay_offer;

HY_IMPL_COLD static inline hy_status hy_impl_replay_buffer_free(hy_impl_port *port, const hy_impl_mailbox *box,
                                                                int direction, hy_impl_replay_buffer *buffer) {
    hy_status status = direction == HY_IMPL_OUT ? hy_impl_ipc_free_block(port, &buffer->block)
                                                : hy_impl_ipc_close_block(port, &buffer->block);
    hy_impl_keep_first(&status, hy_impl_region_close(box->peer, &buffer->region));
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_replay_buffers_free(hy_impl_port *port, hy_impl_mailbox *box,
                                                                 int direction) {
    hy_status status = HY_OK;
    for (int64_t k = 0; k < box->replay_buffers[direction].count; ++k)
        hy_impl_keep_first(&status,
                           hy_impl_replay_buffer_free(port, box, direction, &box->replay_buffers[direction].at[k]));
    free(box->replay_buffers[direction].at);
    memset(&box->replay_buffers[direction], 0, sizeof box->replay_buffers[direction]);
    return status;
}

/* Sets *out to the buffer with that key, or else to an empty one behind the list. */
HY_IMPL_COLD static inline hy_status hy_impl_replay_find(const hy_impl_channel *channel, int direction, uint64_t key,
                                                         hy_impl_replay_buffer **out) {
    hy_impl_mailbox *box = channel->mailbox;
    const int64_t count = box->replay_buffers[direction].count;
    HY_IMPL_TRY(HY_IMPL_RESERVE(channel->port->exec.log, box->replay_buffers[direction], count + 1));
    hy_impl_replay_buffer *buffers = box->replay_buffers[direction].at;
    memset(&buffers[count], 0, sizeof *buffers);
    buffers[count].key = key;
    for (*out = buffers; (*out)->key != key;)
        ++*out;
    return HY_OK;
}

/* Makes the buffer the round's, and lists it if it is new. After a failure, or if the stream cannot reach it, a new one
 * is freed instead. */
HY_IMPL_COLD static inline hy_status hy_impl_replay_use(hy_impl_channel *channel, int direction,
                                                        hy_impl_replay_buffer *buffer, hy_status status) {
    hy_impl_port *port = channel->port;
    hy_impl_mailbox *box = channel->mailbox;
    const int is_new = buffer == HY_IMPL_END(box->replay_buffers[direction]);
    char *alias = hy_impl_region_alias(box->peer, &buffer->region, port->device, buffer->region.base);
    if (status == HY_OK && !alias)
        status = HY_IMPL_FAIL(port->exec.log, HY_ERR_MEMORY,
                              "a graph's buffer for rank %d could not be mapped or pinned; free some memory, or raise "
                              "the process's limits",
                              channel->peer);
    if (status != HY_OK) {
        if (is_new) /* the first failure is the one to return */
            (void)hy_impl_replay_buffer_free(port, box, direction, buffer);
        return status;
    }
    box->replay_buffers[direction].count += is_new;
    box->replay_flags[direction] = (uint32_t *)(void *)alias;
    (direction == HY_IMPL_OUT ? &channel->out : &channel->in)->data =
        (buffer->block ? buffer->block : alias) + HY_IMPL_REPLAY_DATA;
    return HY_OK;
}

/* Finds or makes the outgoing buffer, and describes it. Without IPC the data goes through the shared region. */
HY_IMPL_COLD static inline hy_status hy_impl_replay_offer_make(hy_impl_channel *channel, uint64_t their_arrays,
                                                               hy_impl_replay_offer *offer) {
    hy_impl_port *port = channel->port;
    hy_impl_mailbox *box = channel->mailbox;
    hy_impl_replay_buffer *buffer = NULL;
    const int by_ipc = port->object->log.options.ipc != HY_OFF && !channel->states->ipc.stuck;
    const int64_t bytes = HY_IMPL_REPLAY_DATA + channel->out.message->bytes;
    hy_status status = HY_OK;
    const uint64_t key = hy_impl_hash(hy_impl_hash(port->exec.arrays, their_arrays), (uint64_t)(2 * bytes + by_ipc));
    HY_IMPL_TRY(hy_impl_replay_find(channel, HY_IMPL_OUT, key, &buffer));
    if (!buffer->region.base) {
        int64_t room = bytes;
        status = by_ipc ? hy_impl_ipc_make_block(port, &room, buffer->handle, &buffer->block) : HY_OK;
        if (hy_impl_region_create(box->peer, buffer->block ? HY_IMPL_REPLAY_DATA : bytes, &buffer->region))
            HY_IMPL_POKE((uint32_t *)(void *)buffer->region.base, HY_IMPL_EMPTY);
    }
    HY_IMPL_TRY(hy_impl_replay_use(channel, HY_IMPL_OUT, buffer, status));
    offer->by_ipc = buffer->block != NULL;
    offer->place = (uint64_t)(buffer - box->replay_buffers[HY_IMPL_OUT].at);
    offer->region = hy_impl_location_in(buffer->region.extent, buffer->region.base);
    memcpy(offer->handle, buffer->handle, sizeof offer->handle);
    channel->route = buffer->block ? hy_impl_route(HY_VIA_IPC, "the peer is on this node")
                                   : hy_impl_route(HY_VIA_STAGED_SHARED, hy_impl_why_no_ipc(port));
    port->object->transports |= 1U << channel->route.transport;
    return HY_OK;
}

/* Finds or opens the incoming buffer. */
HY_IMPL_COLD static inline hy_status hy_impl_replay_offer_take(hy_impl_channel *channel,
                                                               const hy_impl_replay_offer *offer) {
    hy_impl_port *port = channel->port;
    hy_impl_replay_buffer *buffer = NULL;
    hy_status status = HY_OK;
    HY_IMPL_TRY(hy_impl_replay_find(channel, HY_IMPL_IN, offer->place, &buffer));
    if (!buffer->region.base) {
        (void)hy_impl_region_map(channel->mailbox->peer, &offer->region, 1, &buffer->region);
        if (offer->by_ipc)
            status = hy_impl_ipc_open_block(port, offer->handle, channel->states->ipc.seen, &buffer->block);
    }
    if (status == HY_OK && offer->by_ipc && !buffer->block)
        status = HY_IMPL_FAIL(port->exec.log, HY_ERR_ARGUMENT,
                              "the round cannot be captured, since IPC does not open the memory of rank %d and the "
                              "halo has not settled on another way; run three ordinary rounds first",
                              channel->peer);
    return hy_impl_replay_use(channel, HY_IMPL_IN, buffer, status);
}

/* These two go around the packing or the unpacking. */
static inline hy_status hy_impl_replay_await(const hy_impl_channel *channel, int direction) {
    const hy_impl_executor *exec = &channel->port->exec;
    return hy_impl_gpu_await(exec->log, exec->device, exec->stream, channel->mailbox->replay_flags[direction],
                             (direction == HY_IMPL_OUT ? HY_IMPL_EMPTY : HY_IMPL_FULL) - 1);
}

static inline hy_status hy_impl_replay_signal(const hy_impl_channel *channel, int direction) {
    const hy_impl_executor *exec = &channel->port->exec;
    return hy_impl_gpu_signal(exec->log, exec->device, exec->stream, channel->mailbox->replay_flags[direction],
                              direction == HY_IMPL_OUT ? HY_IMPL_FULL : HY_IMPL_EMPTY);
}

#endif
