/* The part of a channel on a node that all its transports share: the envelopes, and the two halves of a buffer.
 *
 * Each rank has a page in its heap that the peer maps. A message is sent when its envelope there has the next number.
 * Data goes into the two halves in turn. A host has finished reading a half by the time its next envelope comes; a
 * device may not have, so it raises the flag `released` from its stream. Streams only ever wait for a signal that is
 * known to be queued, so they cannot deadlock.
 *
 * A host *replies* in the half that the peer's last message came in, whose lines it has just fetched. If that half is
 * the peer's, the reply *borrows* it. The peer leaves the half of its last message alone, so nothing is asked first. */
#ifndef HALYARD_DETAIL_TRANSPORT_MAILBOX_H
#define HALYARD_DETAIL_TRANSPORT_MAILBOX_H

#include "channel.h"

/* The sender's memory, mapped by both. */
typedef struct hy_impl_mailbox_page {
    /* Written by the receiver. */
    HY_IMPL_OWN_LINE uint32_t released[2];     /* by half: the last message whose data it has read */
    uint32_t ipc_answer;                       /* twice the serial of the last offer, plus 1 if it has opened that */
    uint32_t closed;                           /* it will touch nothing of the sender's again */
    HY_IMPL_OWN_LINE uint32_t no_direct_reads; /* read in every such round, so not beside `released` */
    uint32_t reader_on_host;                   /* its host took the last message that a stream wrote */
    /* Written by the sender. By half: the last message whose data came after its envelope. */
    HY_IMPL_OWN_LINE uint32_t ready[2];
    hy_impl_envelope envelopes[2];
    hy_impl_location clones[HY_IMPL_CLONES]; /* the pages of its local clones, once they are used */
    unsigned char card[16];                  /* the uuid of its device */
} hy_impl_mailbox_page;

/* Where the replays of a captured round leave their message; see replay.h. */
typedef struct hy_impl_replay_buffer {
    uint64_t key;          /* at the sender, of its arrays and call; at the receiver, its place in the sender's list */
    hy_impl_region region; /* the flag, and without a block also the data */
    char *block;           /* for IPC */
    unsigned char handle[HY_IMPL_HANDLE_BYTES];
} hy_impl_replay_buffer;

typedef struct hy_impl_mailbox {
    hy_impl_node_peer *peer;
    hy_impl_region pages[2];   /* by direction */
    hy_impl_region buffers[2]; /* likewise; in shared memory */
    int64_t half_bytes[2];
    hy_impl_location *page_locations[2]; /* a local clone's pages, as the original's give them */
    uint32_t offers[2];                  /* this rank's count, and the peer's as last seen */

    /* Sending. */
    uint32_t half, last_half; /* this round's, and that of the last data sent */
    uint32_t filled[2];       /* by half: the last message put there */
    char *reply;              /* the half of the peer's last message, */
    int64_t reply_room;       /* and its size; 0 if there can be no reply in it */
    int borrows;
    int lends; /* the peer may borrow */
    int writes_on_stream;
    int host_needs_buffer;   /* not only a device, which may come to use IPC */
    uint32_t reader_on_host; /* the page's, as it was when a device's message was bound */

    hy_impl_region retired; /* the buffer before, while the peer may still use it */
    int64_t retired_half_bytes;
    uint32_t retired_after, retired_filled[2]; /* the channel's number and `filled` when it was replaced */

    /* Receiving. */
    int awaits_envelope, reads_on_stream, owes_release;
    int stream_lacks_wait;     /* the stream has yet to be held until the data is there */
    uint32_t released[2];      /* by half: for the next envelope */
    hy_impl_buffers copies[2]; /* by direction: for data that the executor cannot reach where it lies */

    /* Captured rounds, by direction. */
    HY_IMPL_VECTOR(hy_impl_replay_buffer) replay_buffers[2];
    uint32_t *replay_flags[2]; /* of the round in hand, as its stream reaches them */
} hy_impl_mailbox;

static inline hy_impl_mailbox_page *hy_impl_page(const hy_impl_channel *channel, int direction) {
    return (hy_impl_mailbox_page *)(void *)channel->mailbox->pages[direction].base;
}

/* A flag of a page as the round's stream reaches it; NULL if it cannot. */
static inline uint32_t *hy_impl_stream_flag(hy_impl_channel *channel, int direction, const uint32_t *flag) {
    hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_device *device = channel->port->exec.device;
    if (!device || !device->backend.signal || !device->backend.await)
        return NULL;
    return (uint32_t *)(void *)hy_impl_region_alias(box->peer, &box->pages[direction], device, flag);
}

static inline int hy_impl_stream_reaches(hy_impl_channel *channel, int direction) {
    return hy_impl_stream_flag(channel, direction, hy_impl_page(channel, direction)->ready) != NULL;
}

/* Holds the round's stream until a flag reaches `value`. */
static inline hy_status hy_impl_stream_await(hy_impl_channel *channel, int direction, const uint32_t *flag,
                                             uint32_t value) {
    const hy_impl_executor *exec = &channel->port->exec;
    if (hy_impl_reached(HY_IMPL_ACQUIRE(flag), value))
        return HY_OK;
    return hy_impl_gpu_await(exec->log, exec->device, exec->stream, hy_impl_stream_flag(channel, direction, flag),
                             value);
}

static inline hy_status hy_impl_stream_signal(hy_impl_channel *channel, int direction, const uint32_t *flag) {
    const hy_impl_executor *exec = &channel->port->exec;
    return hy_impl_gpu_signal(exec->log, exec->device, exec->stream, hy_impl_stream_flag(channel, direction, flag),
                              channel->number);
}

/* ---- Sending ---- */

/* Acquire: the receiver's reads of the half, before it is written again. */
static inline int hy_impl_was_released(const hy_impl_channel *channel, uint32_t half, uint32_t number) {
    return hy_impl_reached(HY_IMPL_ACQUIRE(&hy_impl_page(channel, HY_IMPL_OUT)->released[half]), number);
}

static inline int hy_impl_half_is_free(const hy_impl_channel *channel, uint32_t half) {
    return hy_impl_was_released(channel, half, channel->mailbox->filled[half]);
}

/* For a message that the peer has ended the round of, so that only a queued kernel can still hold it. */
HY_IMPL_COLD static inline hy_status hy_impl_await_release(const hy_impl_channel *channel, uint32_t half,
                                                           uint32_t number) {
    hy_impl_waiter waiter = hy_impl_waiter_for(channel->port->exec.log, "a peer's device to read an earlier message");
    while (!hy_impl_was_released(channel, half, number))
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    return HY_OK;
}

/* Chooses this round's half, and holds the host or the stream until it may be written. The peer's last envelope
 * usually tells that it is free, which spares fetching the line that the peer writes. */
static inline hy_status hy_impl_half_acquire(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    const uint32_t half = box->half = !box->last_half;
    if (HY_IMPL_USUALLY(channel->received->released[half] == box->filled[half]))
        return HY_OK;
    if (box->writes_on_stream)
        return hy_impl_stream_await(channel, HY_IMPL_OUT, &hy_impl_page(channel, HY_IMPL_OUT)->released[half],
                                    box->filled[half]);
    return hy_impl_await_release(channel, half, box->filled[half]);
}

/* A device's message is bound again when the peer moves between its host and its device. */
static inline void hy_impl_mailbox_watch_reader(const hy_impl_channel *channel) {
    channel->port->unbound |=
        HY_IMPL_PEEK(&hy_impl_page(channel, HY_IMPL_OUT)->reader_on_host) != channel->mailbox->reader_on_host;
}

/* Marks the half as holding this round's message; for a stream, behind its packing. */
static inline hy_status hy_impl_half_send(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    hy_impl_envelope *envelope = hy_impl_outgoing_envelope(channel);
    box->last_half = box->half;
    box->filled[box->half] = channel->number;
    envelope->half = (uint8_t)box->half;
    envelope->borrowed = 0;
    envelope->on_stream = (uint8_t)box->writes_on_stream;
    if (HY_IMPL_USUALLY(!box->writes_on_stream))
        return HY_OK;
    return hy_impl_stream_signal(channel, HY_IMPL_OUT, &hy_impl_page(channel, HY_IMPL_OUT)->ready[box->half]);
}

static inline char *hy_impl_half_at(const hy_impl_mailbox *box, int direction, uint32_t half) {
    return box->buffers[direction].base + half * box->half_bytes[direction];
}

/* Frees the retired buffer, once a round has passed and the peer has read all that was in it. Until then, each round is
 * bound again and so comes back here. */
static inline hy_status hy_impl_mailbox_tidy(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    if (HY_IMPL_USUALLY(!box->retired.base))
        return HY_OK;
    if (channel->number != box->retired_after && hy_impl_was_released(channel, 0, box->retired_filled[0]) &&
        hy_impl_was_released(channel, 1, box->retired_filled[1]))
        return hy_impl_region_close(box->peer, &box->retired);
    channel->port->unbound = 1;
    return HY_OK;
}

/* Replaces the shared buffer with one that has halves of `bytes`, or with none. It is kept if no new one can be
 * had. Only one buffer is retired at a time: either that one is waited for, or no round has been sent since it was
 * retired, and the present one was never used. */
HY_IMPL_COLD static inline hy_status hy_impl_mailbox_resize(hy_impl_channel *channel, int64_t bytes) {
    hy_impl_mailbox *box = channel->mailbox;
    hy_impl_region made = {NULL, NULL, NULL, NULL, NULL}, old = box->buffers[HY_IMPL_OUT];
    if (box->retired.base && channel->number != box->retired_after) {
        for (uint32_t half = 0; half < 2; ++half)
            HY_IMPL_TRY(hy_impl_await_release(channel, half, box->retired_filled[half]));
        HY_IMPL_TRY(hy_impl_region_close(box->peer, &box->retired));
    }
    if (bytes > 0) {
        (void)hy_impl_block_size(&bytes);
        if (!hy_impl_region_create(box->peer, 2 * bytes, &made))
            return HY_OK;
    }
    const int64_t old_bytes = box->half_bytes[HY_IMPL_OUT];
    box->reply_room = 0;
    box->buffers[HY_IMPL_OUT] = made;
    box->half_bytes[HY_IMPL_OUT] = bytes;
    ++box->offers[HY_IMPL_OUT];
    if (box->retired.base || !old.base)
        return hy_impl_region_close(box->peer, &old);
    box->retired = old;
    box->retired_half_bytes = old_bytes;
    box->retired_after = channel->number;
    memcpy(box->retired_filled, box->filled, sizeof box->filled);
    channel->port->unbound = 1;
    return HY_OK;
}

/* Sets *fits if the shared buffer has, or can be given, halves of `bytes`. */
static inline hy_status hy_impl_mailbox_fit(hy_impl_channel *channel, int64_t bytes, int *fits) {
    hy_impl_mailbox *box = channel->mailbox;
    box->host_needs_buffer |= !channel->port->exec.device;
    if (HY_IMPL_RARELY(box->half_bytes[HY_IMPL_OUT] < bytes))
        HY_IMPL_TRY(hy_impl_mailbox_resize(channel, bytes));
    *fits = box->half_bytes[HY_IMPL_OUT] >= bytes;
    return HY_OK;
}

/* ---- Receiving ---- */

/* Maps the shared buffer that the envelope names, in place of the last. It is left unmapped if that fails. */
HY_IMPL_COLD static inline hy_status hy_impl_mailbox_map(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_envelope *envelope = channel->received;
    hy_impl_region *buffer = &box->buffers[HY_IMPL_IN], old = *buffer;
    hy_status status = HY_OK;
    memset(buffer, 0, sizeof *buffer);
    box->half_bytes[HY_IMPL_IN] = envelope->half_bytes;
    if (envelope->buffer.serial)
        (void)hy_impl_region_map(box->peer, &envelope->buffer, 1, buffer);
    if (old.base == buffer->base)
        *buffer = old; /* with its alias, which tells that a device may be reading it */
    else if (old.alias)
        status = hy_impl_exec_drain(&channel->port->exec);
    hy_impl_keep_first(&status, hy_impl_region_close(box->peer, &old));
    return status;
}

/* In a local clone's first round: tells the peer where this rank's page is. Release: the location, and the page. */
HY_IMPL_COLD static HY_IMPL_APART void hy_impl_mailbox_publish_page(const hy_impl_mailbox *box) {
    const hy_impl_location location = hy_impl_location_in(box->pages[HY_IMPL_OUT].extent, box->pages[HY_IMPL_OUT].base);
    hy_impl_location *published = box->page_locations[HY_IMPL_OUT];
    published->extent_offset = location.extent_offset;
    published->extent_bytes = location.extent_bytes;
    published->offset = location.offset;
    HY_IMPL_RELEASE(&published->serial, location.serial);
}

/* Maps the peer's page, if the peer has done the same. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_mailbox_find_page(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    if (!HY_IMPL_ACQUIRE(&box->page_locations[HY_IMPL_IN]->serial) ||
        hy_impl_region_map(box->peer, box->page_locations[HY_IMPL_IN], 1, &box->pages[HY_IMPL_IN]))
        return HY_OK;
    return HY_IMPL_FAIL(
        channel->port->exec.log, HY_ERR_MEMORY,
        "out of memory or mappings for the mailbox of rank %d; free some, or raise the process's limits",
        channel->peer);
}

/* For want of address space. The next round tries again, or this one from the envelope on. */
HY_IMPL_COLD static inline hy_status hy_impl_mailbox_cannot_map(hy_impl_channel *channel) {
    hy_impl_say(channel->port->exec.log, HY_ERR_MEMORY,
                "out of memory or mappings for what rank %d shares; free some, or raise the process's limits",
                channel->peer);
    channel->mailbox->awaits_envelope = channel->port->only_copy;
    return hy_impl_channel_no_room(channel, HY_ERR_MEMORY);
}

/* Where a message lies that has borrowed a half. This rank may have replaced the buffer in the same round. */
static inline char *hy_impl_lent_half(const hy_impl_channel *channel) {
    const hy_impl_mailbox *box = channel->mailbox;
    if (HY_IMPL_RARELY(box->retired.base) && box->retired_after + 1 == channel->number)
        return box->retired.base + channel->received->half * box->retired_half_bytes;
    return hy_impl_half_at(box, HY_IMPL_OUT, channel->received->half);
}

/* For an envelope whose data is in a half. `alias` is where the round's stream reaches it, or NULL. Without one, the
 * host waits for the data. */
static inline void hy_impl_half_post(hy_impl_channel *channel, char *alias) {
    hy_impl_mailbox *box = channel->mailbox;
    box->owes_release = 1;
    box->reads_on_stream = alias && channel->usable && hy_impl_stream_reaches(channel, HY_IMPL_IN);
    if (box->reads_on_stream) {
        channel->in.data = alias;
        box->stream_lacks_wait = channel->received->on_stream;
    }
    channel->in.pending = 0;
    if (HY_IMPL_USUALLY(!channel->received->on_stream))
        return;
    channel->in.pending = !box->reads_on_stream;
    uint32_t *reader_on_host = &hy_impl_page(channel, HY_IMPL_IN)->reader_on_host;
    if (channel->usable && HY_IMPL_PEEK(reader_on_host) != !channel->port->exec.device)
        HY_IMPL_POKE(reader_on_host, !channel->port->exec.device);
}

/* Acquire: the data, which the sender's device or a recall wrote. */
static inline int hy_impl_half_is_ready(const hy_impl_channel *channel) {
    return HY_IMPL_ACQUIRE(&hy_impl_page(channel, HY_IMPL_IN)->ready[channel->received->half]) == channel->number;
}

static inline hy_status hy_impl_half_test(hy_impl_channel *channel, void *state) {
    (void)state;
    channel->in.pending = !hy_impl_half_is_ready(channel);
    return HY_OK;
}

/* For a message that the round's stream reads where it lies. */
static inline hy_status hy_impl_half_collect_on_stream(hy_impl_channel *channel) {
    if (!channel->mailbox->stream_lacks_wait)
        return HY_OK;
    channel->mailbox->stream_lacks_wait = 0;
    return hy_impl_stream_await(channel, HY_IMPL_IN, &hy_impl_page(channel, HY_IMPL_IN)->ready[channel->received->half],
                                channel->number);
}

/* For one that it cannot: sets `in.data` to host memory that it can read. Clears `usable` if there is none. */
HY_IMPL_COLD static inline hy_status hy_impl_half_make_room(hy_impl_channel *channel) {
    hy_impl_executor *exec = &channel->port->exec;
    HY_IMPL_TRY(hy_impl_exec_drain(exec));
    const hy_status status =
        hy_impl_buffers_get(exec, &channel->mailbox->copies[HY_IMPL_IN], hy_impl_exec_host_space(exec),
                            channel->received->bytes, &channel->in.data);
    return status == HY_OK ? HY_OK : hy_impl_channel_no_room(channel, status);
}

/* After the last reader, or behind it on the stream. A half is never released before the sender has written it, even in
 * a failed round that read nothing. Release: this rank's reads of the data, which the leader has acquired from its
 * workers. */
static inline hy_status hy_impl_half_release(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    const uint32_t half = channel->received->half;
    uint32_t *flag = &hy_impl_page(channel, HY_IMPL_IN)->released[half];
    box->owes_release = 0;
    if (channel->received->borrowed)
        return HY_OK;
    /* A stream may still be reading, so then the next envelope must not report this message as released. */
    box->released[half] = channel->number - (uint32_t)box->reads_on_stream;
    HY_IMPL_JITTER();
    if (HY_IMPL_RARELY(box->reads_on_stream)) {
        HY_IMPL_TRY(hy_impl_half_collect_on_stream(channel));
        return hy_impl_stream_signal(channel, HY_IMPL_IN, flag);
    }
    HY_IMPL_RELEASE(flag, channel->number);
    return HY_OK;
}

#endif
