/* The transport from device to device on a node: the two halves lie in a device block that the receiver opens.
 *
 * Opening may fail, so a new block is first offered in an envelope, and messages go another way until the receiver has
 * answered. A block that it could not open, or finds slow, is not offered again. Between two GPUs it may also open and
 * show other data, as over PCIe with an IOMMU, so a new block starts with its own handle, which the receiver must find
 * there.
 *
 * A receiver on the host would have to copy the data off the device first, so it is sent shared memory instead. */
#ifndef HALYARD_DETAIL_TRANSPORT_OVER_IPC_H
#define HALYARD_DETAIL_TRANSPORT_OVER_IPC_H

#include "ipc_trial.h"

/* IPC shares the driver's whole underlying block, which is a multiple of this. */
#define HY_IMPL_IPC_GRAIN ((int64_t)2 << 20)

typedef struct hy_impl_ipc {
    char *blocks[2]; /* by direction */
    int64_t half_bytes[2];
    uint32_t serials[2];
    int offered, stuck; /* this rank awaits an answer; it has given up growing */
    char *retired;      /* the block before, until the receiver has closed it */
    unsigned char handle[HY_IMPL_HANDLE_BYTES], seen[HY_IMPL_HANDLE_BYTES];
} hy_impl_ipc;

HY_IMPL_COLD static inline hy_status hy_impl_ipc_free_block(hy_impl_port *port, char **block) {
    char *old = *block;
    *block = NULL;
    return old ? hy_impl_pool_free(port->exec.log, port->device->spaces[HY_MEMORY_DEVICE], old, HY_NO_STREAM) : HY_OK;
}

/* Makes a block of at least *bytes, with its handle. *block stays NULL if none can be had. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_make_block(hy_impl_port *port, int64_t *bytes, unsigned char *handle,
                                                            char **block) {
    void *made = NULL;
    *bytes = hy_impl_round_up(*bytes, HY_IMPL_IPC_GRAIN);
    const int exported = hy_impl_pool_try(port->exec.log, port->device->spaces[HY_MEMORY_DEVICE], bytes, HY_NO_STREAM,
                                          HY_IMPL_FOR_DRIVER, &made) == HY_OK &&
                         hy_impl_gpu_ipc_export(NULL, port->device, made, handle) == HY_OK;
    *block = (char *)made;
    if (!exported)
        return hy_impl_ipc_free_block(port, block);
    return hy_impl_copy_and_wait(port->exec.log, port->device, made, handle, HY_IMPL_HANDLE_BYTES, port->device->stream,
                                 &port->copied);
}

/* This rank's device work on the peer's block is done. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_close_block(hy_impl_port *port, char **block) {
    char *old = *block;
    *block = NULL;
    return old ? hy_impl_gpu_ipc_close(port->exec.log, port->device, old) : HY_OK;
}

/* *block stays NULL if it does not open, or shows other data. `seen` outlasts a wait that is given up. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_open_block(hy_impl_port *port, const unsigned char *handle,
                                                            unsigned char *seen, char **block) {
    void *opened = NULL;
    if (hy_impl_gpu_ipc_open(NULL, port->device, handle, &opened) != HY_OK)
        return HY_OK;
    *block = (char *)opened;
    HY_IMPL_TRY(hy_impl_copy_and_wait(port->exec.log, port->device, seen, opened, HY_IMPL_HANDLE_BYTES,
                                      port->device->stream, &port->copied));
    return memcmp(seen, handle, HY_IMPL_HANDLE_BYTES) == 0 ? HY_OK : hy_impl_ipc_close_block(port, block);
}

HY_IMPL_COLD static inline hy_status hy_impl_ipc_grow(hy_impl_channel *channel, hy_impl_ipc *ipc, int64_t bytes) {
    char *made = NULL;
    HY_IMPL_TRY(hy_impl_exec_drain(&channel->port->exec));
    (void)hy_impl_block_size(&bytes);
    bytes *= 2;
    const hy_status status = hy_impl_ipc_make_block(channel->port, &bytes, ipc->handle, &made);
    ipc->stuck = !made;
    if (ipc->stuck)
        return status;
    ipc->retired = ipc->blocks[HY_IMPL_OUT];
    ipc->blocks[HY_IMPL_OUT] = made;
    ipc->half_bytes[HY_IMPL_OUT] = bytes / 2;
    ipc->offered = 1;
    ++ipc->serials[HY_IMPL_OUT];
    ++channel->mailbox->offers[HY_IMPL_OUT];
    return status;
}

/* Acquire: the receiver has closed the retired block before it answers. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_read_answer(hy_impl_channel *channel, hy_impl_ipc *ipc) {
    const uint32_t answer = HY_IMPL_ACQUIRE(&hy_impl_page(channel, HY_IMPL_OUT)->ipc_answer);
    if (answer / 2 != ipc->serials[HY_IMPL_OUT])
        return HY_OK;
    ipc->offered = 0;
    ipc->stuck = !(answer & 1);
    if (ipc->stuck) {
        ipc->half_bytes[HY_IMPL_OUT] = 0;
        HY_IMPL_TRY(hy_impl_ipc_free_block(channel->port, &ipc->blocks[HY_IMPL_OUT]));
    }
    return hy_impl_ipc_free_block(channel->port, &ipc->retired);
}

static inline hy_status hy_impl_ipc_bind(hy_impl_channel *channel, void *state, int *bound) {
    hy_impl_ipc *ipc = (hy_impl_ipc *)state;
    hy_impl_port *port = channel->port;
    hy_impl_mailbox *box = channel->mailbox;
    const int64_t bytes = channel->out.message->bytes;
    if (!hy_impl_on_device(&port->exec) || port->exec.device != port->device ||
        port->object->log.options.ipc == HY_OFF || !hy_impl_stream_reaches(channel, HY_IMPL_OUT))
        return HY_OK;
    if (ipc->offered)
        HY_IMPL_TRY(hy_impl_ipc_read_answer(channel, ipc));
    if (box->reader_on_host)
        return HY_OK;
    if (!ipc->offered && !ipc->stuck && ipc->half_bytes[HY_IMPL_OUT] < bytes)
        HY_IMPL_TRY(hy_impl_ipc_grow(channel, ipc, bytes));
    port->unbound |= ipc->offered;
    *bound = !ipc->offered && ipc->half_bytes[HY_IMPL_OUT] >= bytes;
    if (!*bound)
        return HY_OK;
    box->writes_on_stream = 1;
    channel->route = hy_impl_route(HY_VIA_IPC, "the peer is on this node");
    const int unneeded = box->buffers[HY_IMPL_OUT].base && !box->host_needs_buffer && !ipc->stuck;
    return unneeded ? hy_impl_mailbox_resize(channel, 0) : HY_OK;
}

static inline hy_status hy_impl_ipc_acquire(hy_impl_channel *channel, void *state) {
    const hy_impl_ipc *ipc = (const hy_impl_ipc *)state;
    hy_impl_mailbox_watch_reader(channel);
    HY_IMPL_TRY(hy_impl_half_acquire(channel));
    channel->out.data = ipc->blocks[HY_IMPL_OUT] + channel->mailbox->half * ipc->half_bytes[HY_IMPL_OUT];
    return HY_OK;
}

static inline hy_status hy_impl_ipc_send(hy_impl_channel *channel, void *state) {
    (void)state;
    return hy_impl_half_send(channel);
}

static inline hy_status hy_impl_ipc_post(hy_impl_channel *channel, void *state) {
    const hy_impl_ipc *ipc = (const hy_impl_ipc *)state;
    channel->in.data = ipc->blocks[HY_IMPL_IN] + channel->received->half * ipc->half_bytes[HY_IMPL_IN];
    hy_impl_half_post(channel, channel->port->exec.device == channel->port->device ? channel->in.data : NULL);
    return HY_OK;
}

/* A round on the host, or on another device, gets the data by way of host memory. */
static inline hy_status hy_impl_ipc_collect(hy_impl_channel *channel, void *state) {
    hy_impl_port *port = channel->port;
    const char *half = channel->in.data;
    (void)state;
    if (channel->mailbox->reads_on_stream)
        return hy_impl_half_collect_on_stream(channel);
    HY_IMPL_TRY(hy_impl_half_make_room(channel));
    if (!channel->usable)
        return HY_OK;
    return hy_impl_copy_and_wait(port->exec.log, port->device, channel->in.data, half, channel->received->bytes,
                                 port->device->stream, &port->copied);
}

HY_IMPL_COLD static inline void hy_impl_ipc_offer(const void *state, hy_impl_envelope *envelope) {
    const hy_impl_ipc *ipc = (const hy_impl_ipc *)state;
    envelope->ipc_serial = ipc->serials[HY_IMPL_OUT];
    envelope->ipc_half_bytes = ipc->half_bytes[HY_IMPL_OUT];
    memcpy(envelope->ipc_handle, ipc->handle, sizeof ipc->handle);
}

HY_IMPL_COLD static inline hy_status hy_impl_ipc_close(hy_impl_channel *channel, void *state) {
    return hy_impl_ipc_close_block(channel->port, &((hy_impl_ipc *)state)->blocks[HY_IMPL_IN]);
}

HY_IMPL_COLD static inline hy_status hy_impl_ipc_accept(hy_impl_channel *channel, void *state) {
    hy_impl_ipc *ipc = (hy_impl_ipc *)state;
    const hy_impl_envelope *envelope = channel->received;
    hy_impl_port *port = channel->port;
    if (envelope->ipc_serial == ipc->serials[HY_IMPL_IN])
        return HY_OK;
    if (ipc->blocks[HY_IMPL_IN])
        HY_IMPL_TRY(hy_impl_exec_drain(&port->exec));
    HY_IMPL_TRY(hy_impl_ipc_close(channel, ipc));
    HY_IMPL_TRY(hy_impl_ipc_open_block(port, envelope->ipc_handle, ipc->seen, &ipc->blocks[HY_IMPL_IN]));
    int slow = 0;
    HY_IMPL_TRY(ipc->blocks[HY_IMPL_IN] ? hy_impl_ipc_is_slow(channel, ipc->blocks[HY_IMPL_IN], &slow) : HY_OK);
    HY_IMPL_TRY(slow ? hy_impl_ipc_close(channel, ipc) : HY_OK);
    const int opened = ipc->blocks[HY_IMPL_IN] != NULL;
    ipc->half_bytes[HY_IMPL_IN] = envelope->ipc_half_bytes;
    ipc->serials[HY_IMPL_IN] = envelope->ipc_serial;
    HY_IMPL_RELEASE(&hy_impl_page(channel, HY_IMPL_IN)->ipc_answer, 2 * envelope->ipc_serial + (uint32_t)opened);
    return HY_OK;
}

/* A block must stay until the receiver has closed it. Acquire: the receiver's last reads. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_settled(hy_impl_channel *channel, void *state, int *settled) {
    if (((const hy_impl_ipc *)state)->blocks[HY_IMPL_OUT])
        *settled &= (int)HY_IMPL_ACQUIRE(&hy_impl_page(channel, HY_IMPL_OUT)->closed);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_ipc_free(hy_impl_channel *channel, void *state) {
    hy_impl_ipc *ipc = (hy_impl_ipc *)state;
    hy_status status = hy_impl_ipc_free_block(channel->port, &ipc->retired);
    hy_impl_keep_first(&status, hy_impl_ipc_free_block(channel->port, &ipc->blocks[HY_IMPL_OUT]));
    return status;
}

/* clang-format off */
#define HY_IMPL_OVER_IPC(state) {state, 0, NULL, hy_impl_ipc_bind, hy_impl_ipc_acquire, hy_impl_ipc_post,              \
    hy_impl_ipc_send, hy_impl_half_test, hy_impl_ipc_collect, NULL, hy_impl_ipc_offer, hy_impl_ipc_accept,             \
    hy_impl_ipc_close, hy_impl_ipc_settled, hy_impl_ipc_free}
/* clang-format on */

#endif
