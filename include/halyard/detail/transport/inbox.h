/* The receiving end of a channel: expect posts what it can, poll finds the data, collect puts it where the round reads
 * it, release gives the slot back. A message that cannot be used is still taken, so that the channel stays in step. */
#ifndef HALYARD_DETAIL_TRANSPORT_INBOX_H
#define HALYARD_DETAIL_TRANSPORT_INBOX_H

#include "arena.h"
#include "loan.h"

typedef enum hy_impl_inbox_state {
    HY_IMPL_IN_DONE,
    HY_IMPL_IN_HEADER,   /* receives may already be posted for a standing message */
    HY_IMPL_IN_MPI,      /* receives are posted */
    HY_IMPL_IN_DRAINING, /* receiving into scratch memory */
    HY_IMPL_IN_ARENA     /* the host waits for `ready` */
} hy_impl_inbox_state;

typedef struct hy_impl_receive {
    MPI_Request request;
    int64_t offset, bytes;
} hy_impl_receive;

typedef struct hy_impl_inbox {
    hy_impl_channel channel;
    hy_impl_inbox_state state;
    char *read; /* where the round reads the message */
    char *wire; /* where the transport leaves it; copied to `read` if that differs */
    int usable; /* this round wants the data, and so far it can be had */
    int in_place, typed, on_stream;
    int owes_release;
    int lent;                     /* the sender offers its fields in place of the data in the slot */
    const hy_impl_array *sources; /* while that loan is taken */
    /* Copied from the header, which a mailbox's sender may rewrite after the release. */
    hy_status sender_status;
    int mismatch, order, place;
    HY_IMPL_VECTOR(hy_impl_part) parts; /* of a message filled by hand */
    unsigned polls;

    HY_IMPL_VECTOR(hy_impl_receive) receives;
    int64_t received; /* of `receives`, which complete in order */
    int64_t to_drain;
    uint32_t drain_tag;
    MPI_Request header_request;
    int header_held; /* the third header has arrived, or is arriving */
    hy_impl_arena arenas[HY_IMPL_ARENAS];
    hy_impl_buffers wires, reads;
} hy_impl_inbox;

static inline hy_impl_header *hy_impl_inbox_header(const hy_impl_inbox *box) {
    return hy_impl_header_at(&box->channel, box->channel.number & 1);
}

static inline char *hy_impl_inbox_slot(const hy_impl_inbox *box) {
    return hy_impl_arena_slot(&box->arenas[box->place], hy_impl_inbox_header(box)->half);
}

/* The message as the sender has it. */
static inline hy_impl_message hy_impl_inbox_shape(const hy_impl_inbox *box, const hy_impl_message *message) {
    hy_impl_message shape = *message;
    if (HY_IMPL_RARELY(message->by_hand)) {
        shape.bytes = hy_impl_inbox_header(box)->bytes;
        shape.parts = box->parts.at;
        shape.part_count = box->channel.links;
    }
    return shape;
}

/* Sets `read`, and `wire` to a buffer in `space`. */
static inline hy_status hy_impl_inbox_make_room(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *shape,
                                                hy_space *space) {
    hy_space *work = hy_impl_work_space(port, shape, space);
    HY_IMPL_TRY(
        HY_IMPL_RESERVE(port->exec.log, box->receives, hy_impl_chunks_bound(port, shape->bytes, shape->part_count)));
    HY_IMPL_TRY(hy_impl_buffers_get(&port->exec, &box->wires, space, shape->bytes, &box->wire));
    box->read = box->wire;
    return work == space ? HY_OK : hy_impl_buffers_get(&port->exec, &box->reads, work, shape->bytes, &box->read);
}

/* Allocates early where it can, so that a failure reaches the peers in the same round. */
static inline hy_status hy_impl_inbox_prepare(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *message) {
    if (HY_IMPL_RARELY(message->by_hand))
        return HY_IMPL_RESERVE(port->exec.log, box->parts, box->channel.links);
    if (box->channel.mailbox.base)
        return HY_OK;
    return hy_impl_inbox_make_room(port, box, message, hy_impl_mpi_space(port, &box->channel));
}

static inline hy_status hy_impl_inbox_irecv(hy_impl_port *port, hy_impl_inbox *box, void *data, int64_t offset,
                                            int64_t count, MPI_Datatype type, uint32_t which) {
    hy_impl_receive *receive = &box->receives.at[box->receives.count];
    receive->offset = offset;
    receive->bytes = count; /* read only where the type is bytes */
    HY_IMPL_TRY(
        HY_IMPL_MPI(port->exec.log, MPI_Irecv(data, (int)count, type, box->channel.peer, hy_impl_tag(port, which),
                                              port->object->group->comm, &receive->request)));
    ++box->receives.count;
    return HY_OK;
}

static inline hy_status hy_impl_inbox_post(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *shape,
                                           uint32_t which) {
    const hy_impl_header *header = hy_impl_inbox_header(box);
    box->in_place = shape->in_place;
    box->typed = hy_impl_goes_typed(port, shape, header->chunk_bytes) && header->order == shape->order;
    box->receives.count = box->received = 0;
    if (HY_IMPL_RARELY(box->typed))
        return hy_impl_inbox_irecv(port, box, MPI_BOTTOM, 0, 1, *shape->datatype, which);
    for (hy_impl_chunks chunks = hy_impl_chunks_of(header->chunk_bytes, shape->parts, shape->part_count);
         hy_impl_chunks_next(&chunks);)
        HY_IMPL_TRY(hy_impl_inbox_irecv(port, box, hy_impl_chunk_address(&chunks, box->wire, box->in_place),
                                        chunks.offset, chunks.bytes, MPI_BYTE, which));
    return HY_OK;
}

/* When the round is issued. Without a mailbox, the executor has been synchronised. */
static inline hy_status hy_impl_inbox_expect(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *message,
                                             hy_status verdict) {
    const uint32_t slot = ++box->channel.number & 1;
    box->state = HY_IMPL_IN_HEADER;
    box->usable = verdict == HY_OK;
    box->in_place = box->typed = box->on_stream = box->mismatch = 0;
    box->sender_status = HY_OK;
    box->receives.count = box->received = 0;
    box->polls = 0;
    if (box->channel.mailbox.base || !box->usable || !hy_impl_standing(hy_impl_inbox_header(box), message->signature))
        return HY_OK;
    return hy_impl_inbox_post(port, box, message, HY_IMPL_TAG_STANDING + slot);
}

/* Each chunk goes on to the device while MPI receives the next. */
static inline hy_status hy_impl_inbox_test(hy_impl_port *port, hy_impl_inbox *box) {
    for (int done = 0; box->received < box->receives.count; ++box->received) {
        hy_impl_receive *receive = &box->receives.at[box->received];
        HY_IMPL_TRY(HY_IMPL_MPI(port->exec.log, MPI_Test(&receive->request, &done, MPI_STATUS_IGNORE)));
        if (!done)
            break;
        if (HY_IMPL_RARELY(box->usable && box->read != box->wire))
            HY_IMPL_TRY(hy_impl_exec_copy(&port->exec, box->read + receive->offset, box->wire + receive->offset,
                                          receive->bytes));
    }
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_inbox_cancel(hy_impl_port *port, hy_impl_inbox *box) {
    for (int64_t k = box->received; k < box->receives.count; ++k)
        HY_IMPL_TRY(HY_IMPL_MPI(port->exec.log, MPI_Cancel(&box->receives.at[k].request)));
    return HY_OK;
}

static inline hy_status hy_impl_inbox_probe(hy_impl_port *port, const hy_impl_inbox *box, uint32_t which, int *found,
                                            MPI_Status *probed) {
    return HY_IMPL_MPI(port->exec.log, MPI_Iprobe(box->channel.peer, hy_impl_tag(port, which),
                                                  port->object->group->comm, found, probed));
}

HY_IMPL_COLD static inline hy_status hy_impl_inbox_drain(hy_impl_port *port, hy_impl_inbox *box) {
    hy_impl_log *log = port->exec.log;
    for (;;) {
        MPI_Status probed;
        int found = 0, bytes = 0;
        HY_IMPL_TRY(hy_impl_inbox_test(port, box));
        if (box->received < box->receives.count)
            return HY_OK;
        if (box->to_drain == 0) {
            box->state = HY_IMPL_IN_DONE;
            return HY_OK;
        }
        HY_IMPL_TRY(hy_impl_inbox_probe(port, box, box->drain_tag, &found, &probed));
        if (!found)
            return HY_OK;
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Get_count(&probed, MPI_BYTE, &bytes)));
        HY_IMPL_TRY(hy_impl_buffers_get(&port->exec, &box->wires, log->ctx->host, bytes, &box->wire));
        box->receives.count = box->received = 0;
        --box->to_drain;
        HY_IMPL_TRY(hy_impl_inbox_irecv(port, box, box->wire, 0, bytes, MPI_BYTE, box->drain_tag));
    }
}

/* A shortage of memory here fails the round, not the halo. */
static inline int hy_impl_inbox_room(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *shape,
                                     hy_space *space) {
    const hy_status status = hy_impl_inbox_make_room(port, box, shape, space);
    (void)hy_impl_object_fail(port->object, status);
    box->usable = status == HY_OK;
    return box->usable;
}

static inline void hy_impl_inbox_judge(hy_impl_inbox *box, const hy_impl_message *message) {
    hy_impl_header *header = hy_impl_inbox_header(box);
    box->sender_status = (hy_status)header->status;
    box->mismatch = box->usable && header->status == HY_OK && header->signature != message->signature;
    box->usable &= header->status == HY_OK && !box->mismatch;
    box->order = header->order;
    box->lent = header->place == HY_IMPL_FIELD_ARENA;
    box->place = box->lent ? HY_IMPL_HOST_ARENA : header->place;
    if (HY_IMPL_RARELY(box->usable && message->by_hand))
        memcpy(box->parts.at, hy_impl_header_parts(header), (size_t)box->channel.links * sizeof(hy_impl_part));
}

/* The header is judged, and says that the data comes by MPI with this tag. */
static inline hy_status hy_impl_inbox_follow_mpi(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *message,
                                                 uint32_t which) {
    hy_impl_message shape = hy_impl_inbox_shape(box, message);
    shape.in_place = 0; /* a round that is not like the last is the likeliest to fail, and then writes no ghost */
    if (box->usable && port->exec.device)
        HY_IMPL_TRY(hy_impl_exec_drain(&port->exec));
    if (box->usable && hy_impl_inbox_room(port, box, &shape, hy_impl_mpi_space(port, &box->channel))) {
        box->state = HY_IMPL_IN_MPI;
        return hy_impl_inbox_post(port, box, &shape, which);
    }
    box->state = HY_IMPL_IN_DRAINING;
    box->in_place = box->typed = 0;
    box->receives.count = box->received = 0;
    box->to_drain = hy_impl_inbox_header(box)->mpi_messages;
    box->drain_tag = which;
    return HY_OK;
}

/* Looks for a header that came by MPI. It may be for a later round, since a sender can run ahead. */
static inline hy_status hy_impl_inbox_listen(hy_impl_port *port, hy_impl_inbox *box, int *fresh) {
    hy_impl_log *log = port->exec.log;
    const hy_impl_channel *channel = &box->channel;
    hy_impl_header *held = hy_impl_header_at(channel, 2);
    int complete = 0;
    if (!box->header_held) {
        HY_IMPL_TRY(hy_impl_inbox_probe(port, box, HY_IMPL_TAG_HEADER, &box->header_held, MPI_STATUS_IGNORE));
        if (!box->header_held)
            return HY_OK;
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Irecv(held, (int)channel->header_bytes, MPI_BYTE, channel->peer,
                                               hy_impl_tag(port, HY_IMPL_TAG_HEADER), port->object->group->comm,
                                               &box->header_request)));
    }
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Test(&box->header_request, &complete, MPI_STATUS_IGNORE)));
    *fresh = complete && held->posted == channel->number;
    if (*fresh) {
        memcpy(hy_impl_inbox_header(box), held, (size_t)channel->header_bytes);
        box->header_held = 0;
    }
    return HY_OK;
}

static inline hy_status hy_impl_inbox_poll_mpi_header(hy_impl_port *port, hy_impl_inbox *box,
                                                      const hy_impl_message *message) {
    const uint32_t standing_tag = HY_IMPL_TAG_STANDING + (box->channel.number & 1);
    const int posted = box->receives.count > 0;
    int fresh = 0, standing = 0;
    HY_IMPL_TRY(hy_impl_inbox_test(port, box));
    if (box->received > 0) {
        hy_impl_inbox_judge(box, message);
        box->state = HY_IMPL_IN_MPI;
        return HY_OK;
    }
    if (posted && ++box->polls % 16 != 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_inbox_listen(port, box, &fresh));
    if (fresh) {
        HY_IMPL_TRY(hy_impl_inbox_cancel(port, box));
        for (int64_t k = 0; k < box->receives.count; ++k)
            HY_IMPL_TRY(hy_impl_requests_wait(port->exec.log, &box->receives.at[k].request, 1));
    } else if (!posted) {
        HY_IMPL_TRY(hy_impl_inbox_probe(port, box, standing_tag, &standing, MPI_STATUS_IGNORE));
    }
    if (!fresh && !standing)
        return HY_OK;
    hy_impl_inbox_judge(box, message);
    return hy_impl_inbox_follow_mpi(port, box, message, fresh ? (uint32_t)HY_IMPL_TAG_FRESH : standing_tag);
}

static inline hy_status hy_impl_inbox_poll_mailbox(hy_impl_port *port, hy_impl_inbox *box,
                                                   const hy_impl_message *message) {
    hy_impl_channel *channel = &box->channel;
    const hy_impl_header *header = hy_impl_inbox_header(box);
    const hy_impl_device *device = hy_impl_on_device(&port->exec) ? port->exec.device : NULL;
    /* Acquire: the header, and data that a host wrote. */
    if (HY_IMPL_ACQUIRE(&header->posted) != channel->number)
        return HY_OK;
    if (header->place == HY_IMPL_BY_MPI && !hy_impl_may_call_mpi(port->exec.log->ctx))
        return HY_ERR_THREAD;
    box->owes_release = 1;
    hy_impl_inbox_judge(box, message);
    if (HY_IMPL_RARELY(header->offered))
        HY_IMPL_TRY(hy_impl_arena_accept(port, channel, box->arenas, header));
    if (HY_IMPL_RARELY(box->place == HY_IMPL_BY_MPI))
        return hy_impl_inbox_follow_mpi(port, box, message, HY_IMPL_TAG_FRESH);
    box->state = box->lent ? HY_IMPL_IN_DONE : HY_IMPL_IN_ARENA;
    if (!box->usable)
        return HY_OK;
    hy_impl_arena *arena = &box->arenas[box->place];
    box->read = box->wire = hy_impl_inbox_slot(box);
    for (int64_t k = 0;
         !device && header->place == HY_IMPL_HOST_ARENA && k < hy_impl_min(header->bytes, HY_IMPL_WARM_BYTES); k += 64)
        __builtin_prefetch(box->read + k);
    if (!device || !hy_impl_stream_flag(port, channel, &header->ready))
        return HY_OK;
    char *reached = box->place == HY_IMPL_HOST_ARENA ? hy_impl_segment_alias(&arena->segment, device, box->wire)
                    : device == port->device         ? box->wire
                                                     : NULL;
    if (reached) {
        box->read = box->wire = reached;
        box->on_stream = 1;
        box->state = HY_IMPL_IN_DONE;
    }
    return HY_OK;
}

static inline hy_status hy_impl_inbox_poll(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *message) {
    if (box->state == HY_IMPL_IN_HEADER && box->channel.mailbox.base)
        HY_IMPL_TRY(hy_impl_inbox_poll_mailbox(port, box, message));
    /* Acquire: data that the sender's device wrote. */
    if (box->state == HY_IMPL_IN_ARENA && HY_IMPL_ACQUIRE(&hy_impl_inbox_header(box)->ready) == box->channel.number)
        box->state = HY_IMPL_IN_DONE;
    if (box->state == HY_IMPL_IN_DONE || box->state == HY_IMPL_IN_ARENA ||
        (box->state == HY_IMPL_IN_HEADER && box->channel.mailbox.base))
        return HY_OK;
    if (!hy_impl_may_call_mpi(port->exec.log->ctx))
        return HY_ERR_THREAD;
    if (box->state == HY_IMPL_IN_HEADER)
        HY_IMPL_TRY(hy_impl_inbox_poll_mpi_header(port, box, message));
    if (HY_IMPL_RARELY(box->state == HY_IMPL_IN_DRAINING))
        return hy_impl_inbox_drain(port, box);
    if (box->state == HY_IMPL_IN_MPI)
        HY_IMPL_TRY(hy_impl_inbox_test(port, box));
    if (box->state == HY_IMPL_IN_MPI && box->received == box->receives.count)
        box->state = HY_IMPL_IN_DONE;
    return HY_OK;
}

/* Data in an arena that the round cannot read where it lies goes through host memory. */
HY_IMPL_COLD static inline hy_status hy_impl_inbox_bring_over(hy_impl_port *port, hy_impl_inbox *box,
                                                              const hy_impl_message *shape) {
    const char *arena = box->wire;
    HY_IMPL_TRY(hy_impl_exec_drain(&port->exec));
    if (!hy_impl_inbox_room(port, box, shape, hy_impl_exec_host_space(&port->exec)))
        return HY_OK;
    if (box->place == HY_IMPL_HOST_ARENA)
        memcpy(box->wire, arena, (size_t)shape->bytes);
    else if (shape->bytes > 0)
        HY_IMPL_TRY(hy_impl_copy_and_wait(port->exec.log, port->device, box->wire, arena, shape->bytes,
                                          port->device->stream, &port->copied));
    return hy_impl_parts_copy(port, box->read, box->wire, shape->parts, shape->part_count);
}

/* In end, once the inbox is done. Afterwards `read` holds the message in the executor's order, if it is still `usable`.
 */
static inline hy_status hy_impl_inbox_collect(hy_impl_port *port, hy_impl_inbox *box, const hy_impl_message *message) {
    if (!box->usable || box->place == HY_IMPL_BY_MPI || (!port->exec.device && box->place == HY_IMPL_HOST_ARENA))
        return HY_OK;
    const hy_impl_message shape = hy_impl_inbox_shape(box, message);
    if (!port->exec.device || !box->on_stream)
        return hy_impl_inbox_bring_over(port, box, &shape);
    HY_IMPL_TRY(hy_impl_stream_await(port, &box->channel, &hy_impl_inbox_header(box)->ready, box->channel.number));
    if (!shape.by_hand)
        return HY_OK;
    /* The user's kernels read it after end, so it needs a place that is not the sender's. */
    const hy_status room = hy_impl_buffers_get(&port->exec, &box->reads, port->exec.space, shape.bytes, &box->read);
    (void)hy_impl_object_fail(port->object, room);
    return room != HY_OK ? HY_OK : hy_impl_parts_copy(port, box->read, box->wire, shape.parts, shape.part_count);
}

/* What the offsets that unpack the collected message count from; NULL if MPI has unpacked it. */
static inline char *hy_impl_inbox_origin(const hy_impl_inbox *box) {
    if (HY_IMPL_RARELY(box->sources))
        return box->arenas[HY_IMPL_FIELD_ARENA].base;
    return box->typed ? NULL : box->read;
}

/* Release: this rank's reads of the sender's fields, which the leader has acquired from its workers. */
static inline void hy_impl_inbox_give_back(hy_impl_inbox *box) {
    if (HY_IMPL_USUALLY(!box->sources))
        return;
    box->sources = NULL;
    HY_IMPL_RELEASE(&hy_impl_inbox_header(box)->loan, HY_IMPL_LOAN_RETURNED);
}

/* After the last reader, or behind it on the stream. Release: this rank's reads of the header and the data, which the
 * leader has acquired from its workers. `taken` comes second: it promises that the first is done or queued. */
static inline hy_status hy_impl_inbox_release(hy_impl_port *port, hy_impl_inbox *box) {
    if (!box->owes_release)
        return HY_OK;
    hy_impl_receipts *receipts = hy_impl_receipts_of(&box->channel);
    const uint32_t number = box->channel.number;
    box->owes_release = 0;
    hy_impl_inbox_give_back(box);
    HY_IMPL_JITTER();
    if (HY_IMPL_RARELY(box->on_stream))
        HY_IMPL_TRY(hy_impl_stream_signal(port, &box->channel, &receipts->released[number & 1], number));
    else
        HY_IMPL_RELEASE(&receipts->released[number & 1], number);
    HY_IMPL_RELEASE(&receipts->taken, number);
    return HY_OK;
}

/* Once the executor is idle. Only a broken halo still has receives, which are withdrawn. */
HY_IMPL_COLD static inline hy_status hy_impl_inbox_settled(hy_impl_port *port, hy_impl_inbox *box, int *settled) {
    int complete = 1;
    if (box->state != HY_IMPL_IN_DONE)
        HY_IMPL_TRY(hy_impl_inbox_cancel(port, box));
    box->state = HY_IMPL_IN_DONE;
    box->usable = 0;
    HY_IMPL_TRY(hy_impl_inbox_test(port, box));
    if (box->header_held)
        HY_IMPL_TRY(HY_IMPL_MPI(port->exec.log, MPI_Test(&box->header_request, &complete, MPI_STATUS_IGNORE)));
    box->header_held = !complete;
    *settled &= complete && box->received == box->receives.count;
    return HY_OK;
}

/* Once the executor is idle. Release: the last reads of the sender's arenas. */
HY_IMPL_COLD static inline hy_status hy_impl_inbox_close(hy_impl_port *port, hy_impl_inbox *box) {
    hy_status status = HY_OK;
    for (int kind = 0; kind < HY_IMPL_ARENAS; ++kind)
        hy_impl_keep_first(&status, hy_impl_arena_unmap(port, &box->arenas[kind], kind));
    if (box->channel.mailbox.base)
        HY_IMPL_RELEASE(&hy_impl_receipts_of(&box->channel)->closed, 1);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_inbox_free(hy_impl_port *port, hy_impl_inbox *box) {
    hy_impl_log *log = port->exec.log;
    hy_status status = hy_impl_inbox_close(port, box);
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &box->wires));
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &box->reads));
    hy_impl_keep_first(&status, hy_impl_channel_free(log, &box->channel, box->header_held));
    free(box->receives.at);
    free(box->parts.at);
    return status;
}

#endif
