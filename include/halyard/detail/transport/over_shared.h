/* The transport through shared memory: the sender packs into a half, and the receiver unpacks from there.
 * A device does either through pinned pages, ordered on its stream; where it cannot, the host copies for it. */
#ifndef HALYARD_DETAIL_TRANSPORT_OVER_SHARED_H
#define HALYARD_DETAIL_TRANSPORT_OVER_SHARED_H

#include "mailbox.h"

static inline hy_status hy_impl_shared_bind(hy_impl_channel *channel, void *state, int *bound) {
    hy_impl_mailbox *box = channel->mailbox;
    hy_impl_executor *exec = &channel->port->exec;
    hy_impl_region *buffer = &box->buffers[HY_IMPL_OUT];
    (void)state;
    HY_IMPL_TRY(hy_impl_mailbox_fit(channel, channel->out.message->bytes, bound));
    if (!*bound)
        return HY_OK;
    box->writes_on_stream = exec->device && hy_impl_stream_reaches(channel, HY_IMPL_OUT) &&
                            hy_impl_region_alias(box->peer, buffer, exec->device, buffer->base);
    if (channel->port->variable) /* the caller's threads may fill it at any time */
        box->reply_room = 0;
    box->lends |= !box->writes_on_stream;
    channel->route = !exec->device         ? hy_impl_route(HY_VIA_SHARED, "the peer is on this node")
                     : box->reader_on_host ? hy_impl_route(HY_VIA_STAGED_SHARED, "the peer's fields are on its host")
                                           : hy_impl_route(HY_VIA_STAGED_SHARED, hy_impl_why_no_ipc(channel->port));
    if (!exec->device || box->writes_on_stream)
        return HY_OK;
    return hy_impl_buffers_get(exec, &box->copies[HY_IMPL_OUT], hy_impl_exec_host_space(exec),
                               channel->out.message->bytes, &channel->out.data);
}

static inline hy_status hy_impl_shared_acquire(hy_impl_channel *channel, void *state) {
    hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_device *device = channel->port->exec.device;
    (void)state;
    if (HY_IMPL_USUALLY(!device && channel->out.message->bytes <= box->reply_room)) {
        channel->out.data = box->reply;
        box->half = channel->received->half;
        box->borrows = !channel->received->borrowed;
        return HY_OK;
    }
    box->borrows = 0;
    HY_IMPL_TRY(hy_impl_half_acquire(channel));
    char *half = hy_impl_half_at(box, HY_IMPL_OUT, box->half);
    if (!device) {
        channel->out.data = half;
        return HY_OK;
    }
    hy_impl_mailbox_watch_reader(channel);
    if (box->writes_on_stream)
        channel->out.data = hy_impl_region_alias(box->peer, &box->buffers[HY_IMPL_OUT], device, half);
    return HY_OK;
}

static inline hy_status hy_impl_shared_send(hy_impl_channel *channel, void *state) {
    const hy_impl_mailbox *box = channel->mailbox;
    (void)state;
    if (box->borrows) {
        hy_impl_envelope *envelope = hy_impl_outgoing_envelope(channel);
        envelope->half = (uint8_t)box->half;
        envelope->borrowed = 1;
        envelope->on_stream = 0;
        return HY_OK;
    }
    if (hy_impl_on_device(&channel->port->exec) && !box->writes_on_stream) {
        HY_IMPL_TRY(hy_impl_exec_sync(&channel->port->exec));
        memcpy(hy_impl_half_at(box, HY_IMPL_OUT, box->half), channel->out.data, (size_t)channel->out.message->bytes);
    }
    return hy_impl_half_send(channel);
}

/* A device gets a borrowed half by way of the host, so that no stream holds it when this rank writes it again. */
static inline hy_status hy_impl_shared_post(hy_impl_channel *channel, void *state) {
    hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_device *device = channel->port->exec.device;
    const int borrowed = channel->received->borrowed;
    char *alias = NULL;
    (void)state;
    if (HY_IMPL_RARELY(!box->buffers[HY_IMPL_IN].base) && channel->usable && !borrowed) {
        HY_IMPL_TRY(hy_impl_mailbox_map(channel));
        if (!box->buffers[HY_IMPL_IN].base)
            HY_IMPL_TRY(hy_impl_mailbox_cannot_map(channel));
    }
    if (channel->usable) {
        char *data = channel->in.data =
            borrowed ? hy_impl_lent_half(channel) : hy_impl_half_at(box, HY_IMPL_IN, channel->received->half);
        if (HY_IMPL_RARELY(device) && !borrowed)
            alias = hy_impl_region_alias(box->peer, &box->buffers[HY_IMPL_IN], device, data);
        for (int64_t k = 0, end = hy_impl_min(channel->received->bytes, channel->port->warm_bytes); k < end; k += 64)
            __builtin_prefetch(data + k);
    }
    hy_impl_half_post(channel, alias);
    return HY_OK;
}

static inline hy_status hy_impl_shared_collect(hy_impl_channel *channel, void *state) {
    const char *half = channel->in.data;
    (void)state;
    if (!hy_impl_on_device(&channel->port->exec))
        return HY_OK;
    if (channel->mailbox->reads_on_stream)
        return hy_impl_half_collect_on_stream(channel);
    HY_IMPL_TRY(hy_impl_half_make_room(channel));
    if (channel->usable)
        memcpy(channel->in.data, half, (size_t)channel->received->bytes);
    return HY_OK;
}

/* Notes whether the next message can reply. Buffers that were filled by hand are not replied in, nor one that is
 * retired. The lines of the half that comes next are taken from the peer's cache now, rather than one by one while the
 * next round packs. */
static inline void hy_impl_shared_release(hy_impl_channel *channel, void *state) {
    hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_port *port = channel->port;
    const int64_t bytes = hy_impl_outgoing_envelope(channel)->bytes;
    (void)state;
    if (HY_IMPL_USUALLY(channel->usable && !channel->received->on_stream && !port->exec.device && !port->variable &&
                        !box->retired.base)) {
        box->reply = channel->in.data;
        box->reply_room = box->half_bytes[channel->received->borrowed ? HY_IMPL_OUT : HY_IMPL_IN];
    }
    if (bytes > hy_impl_min(port->warm_bytes, box->half_bytes[HY_IMPL_OUT]))
        return;
    const char *next = bytes <= box->reply_room ? box->reply : hy_impl_half_at(box, HY_IMPL_OUT, !box->last_half);
    hy_impl_prefetch_to_write(&channel->sent[~channel->number & 1]);
    for (int64_t k = 0; k < bytes; k += 64)
        hy_impl_prefetch_to_write(next + k);
}

/* clang-format off */
#define HY_IMPL_OVER_SHARED(state) {state, 0, NULL, hy_impl_shared_bind, hy_impl_shared_acquire, hy_impl_shared_post,  \
    hy_impl_shared_send, hy_impl_half_test, hy_impl_shared_collect, hy_impl_shared_release, NULL, NULL, NULL, NULL,    \
    NULL}
/* clang-format on */

#endif
