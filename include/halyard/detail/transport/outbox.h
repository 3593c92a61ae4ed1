/* The sending end of a channel: prepare gives the packers an address, send publishes, poll waits for the older slot. */
#ifndef HALYARD_DETAIL_TRANSPORT_OUTBOX_H
#define HALYARD_DETAIL_TRANSPORT_OUTBOX_H

#include "arena.h"
#include "loan.h"

typedef struct hy_impl_outbox {
    hy_impl_channel channel;
    char *fill; /* where this round's message is written */
    char *wire; /* where the transport takes it from; copied from `fill` if that differs */
    int place;
    int standing, in_place, typed, on_stream;
    int lends, lent; /* this round packs nothing; its loan is published and not yet settled */
    int64_t chunk_bytes;
    uint32_t half, last_half;    /* of the arena: this round's, and that of the last message that was published */
    uint32_t taken, released[2]; /* the receipts as last seen, so that begin need not fetch the receiver's line */
    hy_route route, planned;
    hy_impl_requests requests[2]; /* by slot */
    hy_impl_own_arena arenas[HY_IMPL_ARENAS];
    hy_impl_buffers slots[2], fills;
} hy_impl_outbox;

static inline hy_impl_header *hy_impl_outbox_header(const hy_impl_outbox *box) {
    return hy_impl_header_at(&box->channel, box->channel.number & 1);
}

/* Acquire: the receiver's reads of the slot, before it is written again. */
static inline void hy_impl_outbox_read_receipts(hy_impl_outbox *box) {
    const hy_impl_receipts *receipts = hy_impl_receipts_of(&box->channel);
    box->taken = HY_IMPL_ACQUIRE(&receipts->taken);
    box->released[0] = HY_IMPL_ACQUIRE(&receipts->released[0]);
    box->released[1] = HY_IMPL_ACQUIRE(&receipts->released[1]);
}

/* Before the host writes the slot of message `number`. A host reader released it before the last round ended; only a
 * kernel that is already queued can still hold it. */
static inline hy_status hy_impl_outbox_claim_slot(hy_impl_port *port, hy_impl_outbox *box, uint32_t number) {
    if (HY_IMPL_USUALLY(hy_impl_reached(box->released[number & 1], number - 2)))
        return HY_OK;
    hy_impl_waiter waiter = hy_impl_waiter_for(port->exec.log, "a peer's device to read an earlier message");
    for (hy_impl_outbox_read_receipts(box); !hy_impl_reached(box->released[number & 1], number - 2);
         hy_impl_outbox_read_receipts(box))
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    return HY_OK;
}

/* From this size up, two halves in turn crowd the cache. */
#define HY_IMPL_REUSE_BYTES 65536

/* The other half is always free; the same one is too, if the receiver is done with it. */
static inline uint32_t hy_impl_outbox_choose_half(const hy_impl_port *port, hy_impl_outbox *box, int64_t bytes) {
    const uint32_t last = box->channel.number;
    if (port->exec.device || bytes < HY_IMPL_REUSE_BYTES)
        return !box->last_half;
    hy_impl_outbox_read_receipts(box);
    return hy_impl_reached(box->released[last & 1], last) ? box->last_half : !box->last_half;
}

HY_IMPL_COLD static inline const char *hy_impl_why_no_ipc(const hy_impl_port *port) {
    if (port->exec.device != port->device)
        return "not every rank had this device's space when the halo was created";
    return port->object->log.options.ipc == HY_OFF ? "the option ipc is off" : "IPC could not be opened";
}

/* Takes the best arena that the receiver maps, if any. */
static inline hy_status hy_impl_outbox_find_arena(hy_impl_port *port, hy_impl_outbox *box, int64_t bytes) {
    hy_impl_channel *channel = &box->channel;
    const hy_impl_device *device = hy_impl_on_device(&port->exec) ? port->exec.device : NULL;
    const uint32_t number = channel->number + 1;
    const uint32_t *released = &hy_impl_receipts_of(channel)->released[number & 1];
    int kind = device && device == port->device && port->object->log.options.ipc != HY_OFF, usable = 0;
    box->planned.reason = "the device cannot reach shared memory";
    if (device && !hy_impl_stream_flag(port, channel, released))
        return HY_OK;
    for (;; kind = HY_IMPL_HOST_ARENA) {
        HY_IMPL_TRY(hy_impl_own_arena_fit(port, channel, &box->arenas[kind], kind, bytes, &usable));
        if (usable || !box->arenas[kind].stuck || kind == HY_IMPL_HOST_ARENA)
            break;
    }
    if (HY_IMPL_RARELY(!usable)) {
        box->planned.reason = box->arenas[kind].stuck ? "shared memory could not be had for the buffer"
                                                      : "the peer has yet to map a new buffer";
        return HY_OK;
    }
    hy_impl_arena *arena = &box->arenas[kind].arena;
    box->half = hy_impl_outbox_choose_half(port, box, bytes);
    box->wire = hy_impl_arena_slot(arena, box->half);
    if (device && kind == HY_IMPL_HOST_ARENA)
        box->wire = hy_impl_segment_alias(&arena->segment, device, box->wire);
    if (!box->wire)
        return HY_OK;
    box->place = kind;
    box->on_stream = device != NULL;
    if (!device) {
        box->planned = hy_impl_route(HY_VIA_SHARED, "the peer is on this node");
        return hy_impl_outbox_claim_slot(port, box, number);
    }
    box->planned = kind == HY_IMPL_DEVICE_ARENA ? hy_impl_route(HY_VIA_IPC, "the peer is on this node")
                                                : hy_impl_route(HY_VIA_STAGED_SHARED, hy_impl_why_no_ipc(port));
    return hy_impl_stream_await(port, channel, released, number - 2);
}

static inline hy_route hy_impl_mpi_route(const hy_impl_port *port, const hy_impl_outbox *box, const hy_space *wire) {
    const char *why = box->channel.mailbox.base ? box->planned.reason
                      : box->channel.on_node    ? port->why_no_mailbox
                                                : "the peer is on another node";
    if (!wire->device)
        return hy_impl_route(HY_VIA_MPI, why);
    if (wire->memory == HY_MEMORY_DEVICE)
        return hy_impl_route(HY_VIA_GPU_MPI, port->survey.gpu_aware_reason);
    if (hy_impl_channel_could_be_aware(port, &box->channel))
        why = "staging was timed against GPU-aware MPI";
    else if (port->exec.device != port->device)
        why = hy_impl_why_no_ipc(port);
    else if (!box->channel.mailbox.base)
        why = port->object->log.options.gpu_aware == HY_OFF ? port->survey.gpu_aware_reason
                                                            : "MPI was not shown to take device memory";
    return hy_impl_route(HY_VIA_STAGED, why);
}

/* Sets `fill`; `in_place` if the parts that allow it need no packing; and `lends` or `typed` if nothing does. */
static inline hy_status hy_impl_outbox_prepare(hy_impl_port *port, hy_impl_outbox *box,
                                               const hy_impl_message *message) {
    hy_impl_executor *exec = &port->exec;
    const uint32_t slot = (box->channel.number + 1) & 1;
    hy_space *wire = NULL;
    box->place = HY_IMPL_BY_MPI;
    box->chunk_bytes = port->chunk_bytes;
    box->standing = box->in_place = box->typed = box->on_stream = box->lends = 0;
    if (box->channel.mailbox.base) {
        HY_IMPL_TRY(hy_impl_outbox_find_arena(port, box, hy_impl_slot_bytes(message)));
        if (HY_IMPL_RARELY(message->loan.count > 0)) {
            HY_IMPL_TRY(hy_impl_own_arena_fit(port, &box->channel, &box->arenas[HY_IMPL_FIELD_ARENA],
                                              HY_IMPL_FIELD_ARENA, message->loan.reach, &box->lends));
            box->lends &= port->lends && message->in_place && box->place == HY_IMPL_HOST_ARENA;
        }
    } else {
        const hy_impl_header *last = hy_impl_header_at(&box->channel, slot);
        if (port->splits && hy_impl_worth_splitting(message->bytes))
            box->chunk_bytes = HY_IMPL_EAGER_BYTES;
        box->standing = hy_impl_standing(last, message->signature) && last->order == message->order &&
                        last->chunk_bytes == box->chunk_bytes;
        box->in_place = box->standing && message->in_place;
        box->typed = box->standing && hy_impl_goes_typed(port, message, box->chunk_bytes);
    }
    if (box->place == HY_IMPL_BY_MPI) {
        wire = hy_impl_mpi_space(port, &box->channel);
        box->planned = hy_impl_mpi_route(port, box, wire);
        HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, box->requests[slot],
                                    hy_impl_chunks_bound(port, message->bytes, message->part_count)));
        /* A standing message is gone by the end of its round, so one buffer will do, and it stays in cache. */
        const hy_impl_buffer *first = &box->slots[0].in[wire->memory];
        const int fits = first->space == wire && first->bytes >= message->bytes;
        const uint32_t buffer = box->standing && fits && box->requests[!slot].count == 0 ? 0 : slot;
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &box->slots[buffer], wire, message->bytes, &box->wire));
    } else if (HY_IMPL_RARELY(exec->device && message->by_hand)) {
        wire = box->place == HY_IMPL_DEVICE_ARENA ? exec->device->spaces[HY_MEMORY_DEVICE] : exec->log->ctx->host;
    }
    box->fill = box->wire;
    hy_space *work = wire ? hy_impl_work_space(port, message, wire) : NULL;
    return work == wire ? HY_OK : hy_impl_buffers_get(exec, &box->fills, work, message->bytes, &box->fill);
}

static inline int hy_impl_outbox_needs_mpi(const hy_impl_outbox *box, hy_status verdict) {
    return !box->channel.mailbox.base || (verdict == HY_OK && box->place == HY_IMPL_BY_MPI);
}

/* All but `posted` and `ready`. A failed round has a header and no data. */
static inline void hy_impl_outbox_write_header(hy_impl_outbox *box, hy_impl_header *header,
                                               const hy_impl_message *message, hy_status verdict) {
    const int good = verdict == HY_OK;
    if (HY_IMPL_RARELY(good && header->signature != message->signature))
        memcpy(header->label, message->label, sizeof header->label);
    if (HY_IMPL_RARELY(good && message->by_hand && message->part_count > 0))
        memcpy(hy_impl_header_parts(header), message->parts, (size_t)message->part_count * sizeof(hy_impl_part));
    int64_t mpi_messages = 0;
    if (hy_impl_outbox_needs_mpi(box, verdict))
        for (hy_impl_chunks chunks =
                 hy_impl_chunks_of(box->chunk_bytes, message->parts, good ? message->part_count : 0);
             hy_impl_chunks_next(&chunks);)
            ++mpi_messages;
    uint32_t offered = 0;
    for (hy_impl_own_arena *own = box->arenas; own < box->arenas + HY_IMPL_ARENAS && !offered; ++own) {
        if (HY_IMPL_RARELY(own->state == HY_IMPL_ARENA_TO_OFFER)) {
            own->state = HY_IMPL_ARENA_OFFERED;
            header->offer = own->offer;
            offered = own->generation;
        }
    }
    header->status = (int32_t)verdict;
    header->place = mpi_messages ? HY_IMPL_BY_MPI : good ? box->place : HY_IMPL_NOWHERE;
    header->signature = good ? message->signature : 0;
    header->bytes = good ? message->bytes : 0;
    header->mpi_messages = mpi_messages;
    header->chunk_bytes = box->chunk_bytes;
    header->order = message->order;
    header->by_hand = message->by_hand;
    header->offered = offered;
    header->half = box->last_half = box->half;
}

static inline hy_status hy_impl_outbox_isend(hy_impl_port *port, hy_impl_outbox *box, const void *data, int64_t count,
                                             MPI_Datatype type, uint32_t which) {
    hy_impl_log *log = port->exec.log;
    hy_impl_requests *requests = &box->requests[box->channel.number & 1];
    MPI_Request *request = &requests->at[requests->count];
    MPI_Comm comm = port->object->group->comm;
    const int peer = box->channel.peer, tag = hy_impl_tag(port, which);
    HY_IMPL_TRY(which == HY_IMPL_TAG_FRESH
                    ? HY_IMPL_MPI(log, MPI_Issend(data, (int)count, type, peer, tag, comm, request))
                    : HY_IMPL_MPI(log, MPI_Isend(data, (int)count, type, peer, tag, comm, request)));
    ++requests->count;
    return HY_OK;
}

/* The executor has been synchronised. Each chunk leaves the device while MPI sends the one before. */
static inline hy_status hy_impl_outbox_send_data(hy_impl_port *port, hy_impl_outbox *box,
                                                 const hy_impl_message *message) {
    hy_impl_executor *exec = &port->exec;
    const uint32_t which =
        box->standing ? HY_IMPL_TAG_STANDING + (box->channel.number & 1) : (uint32_t)HY_IMPL_TAG_FRESH;
    if (HY_IMPL_RARELY(box->typed))
        return hy_impl_outbox_isend(port, box, MPI_BOTTOM, 1, *message->datatype, which);
    hy_impl_chunks chunks = hy_impl_chunks_of(box->chunk_bytes, message->parts, message->part_count), ahead = chunks;
    const int copies = box->fill != box->wire;
    for (int more = hy_impl_chunks_next(&ahead); more;) {
        if (HY_IMPL_RARELY(copies && ahead.count == 1)) {
            HY_IMPL_TRY(hy_impl_exec_copy(exec, box->wire + ahead.offset, box->fill + ahead.offset, ahead.bytes));
            HY_IMPL_TRY(hy_impl_exec_mark(exec));
        }
        chunks = ahead;
        more = hy_impl_chunks_next(&ahead);
        if (HY_IMPL_RARELY(copies))
            HY_IMPL_TRY(hy_impl_event_wait(exec->log, exec->device, exec->device_state->mark));
        if (HY_IMPL_RARELY(copies && more)) {
            HY_IMPL_TRY(hy_impl_exec_copy(exec, box->wire + ahead.offset, box->fill + ahead.offset, ahead.bytes));
            HY_IMPL_TRY(hy_impl_exec_mark(exec));
        }
        HY_IMPL_TRY(hy_impl_outbox_isend(port, box, hy_impl_chunk_address(&chunks, box->wire, box->in_place),
                                         chunks.bytes, MPI_BYTE, which));
    }
    return HY_OK;
}

static inline hy_status hy_impl_outbox_publish(hy_impl_port *port, hy_impl_outbox *box, const hy_impl_message *message,
                                               hy_status verdict) {
    hy_impl_channel *channel = &box->channel;
    const uint32_t number = channel->number;
    hy_impl_header *header = hy_impl_header_at(channel, number & 1);
    if (HY_IMPL_RARELY(box->on_stream)) {
        HY_IMPL_TRY(hy_impl_parts_copy(port, box->wire, box->fill, message->parts, message->part_count));
        HY_IMPL_TRY(hy_impl_stream_signal(port, channel, &header->ready, number));
    } else {
        HY_IMPL_TRY(hy_impl_outbox_claim_slot(port, box, number));
    }
    hy_impl_outbox_write_header(box, header, message, verdict);
    box->lent = box->lends && verdict == HY_OK;
    if (HY_IMPL_RARELY(box->lent))
        hy_impl_loan_offer(header, box->wire, message);
    HY_IMPL_JITTER();
    /* Release: the header, and the data, whose packers this thread has acquired through the gate. `ready` has its own,
     * for a stream that waits on it alone. */
    if (!box->on_stream && !box->lent)
        HY_IMPL_RELEASE(&header->ready, number);
    HY_IMPL_RELEASE(&header->posted, number);
    return HY_OK;
}

/* With a failure for `verdict`, tells the peer so; then prepare need not have run. */
static inline hy_status hy_impl_outbox_send(hy_impl_port *port, hy_impl_outbox *box, const hy_impl_message *message,
                                            hy_status verdict) {
    hy_impl_channel *channel = &box->channel;
    hy_impl_header *header = hy_impl_header_at(channel, ++channel->number & 1);
    if (verdict == HY_OK)
        box->route = box->planned;
    else
        box->standing = box->in_place = box->typed = box->on_stream = 0;
    if (channel->mailbox.base) {
        HY_IMPL_TRY(hy_impl_outbox_publish(port, box, message, verdict));
    } else if (!box->standing) {
        hy_impl_outbox_write_header(box, header, message, verdict);
        header->posted = channel->number;
        HY_IMPL_TRY(hy_impl_outbox_isend(port, box, header, channel->header_bytes, MPI_BYTE, HY_IMPL_TAG_HEADER));
    }
    if (!hy_impl_outbox_needs_mpi(box, verdict))
        return HY_OK;
    return verdict == HY_OK ? hy_impl_outbox_send_data(port, box, message)
                            : hy_impl_outbox_isend(port, box, header, 0, MPI_BYTE, HY_IMPL_TAG_FRESH);
}

/* A standing message needs nothing of the peer but MPI progress, so it is completed now: left until the next round, it
 * could keep the peer waiting while this rank computes. */
static inline int hy_impl_outbox_pending(const hy_impl_outbox *box) {
    const uint32_t number = box->channel.number;
    return box->requests[~number & 1].count > 0 || (box->standing && box->requests[number & 1].count > 0) ||
           (box->channel.mailbox.base && !hy_impl_reached(box->taken, number - 1));
}

static inline hy_status hy_impl_outbox_test(hy_impl_port *port, hy_impl_outbox *box) {
    HY_IMPL_TRY(hy_impl_requests_test(port->exec.log, &box->requests[0]));
    return hy_impl_requests_test(port->exec.log, &box->requests[1]);
}

static inline hy_status hy_impl_outbox_poll(hy_impl_port *port, hy_impl_outbox *box) {
    if (box->channel.mailbox.base && !hy_impl_reached(box->taken, box->channel.number - 1))
        hy_impl_outbox_read_receipts(box);
    if (box->requests[0].count == 0 && box->requests[1].count == 0)
        return HY_OK;
    if (hy_impl_may_call_mpi(port->exec.log->ctx))
        return hy_impl_outbox_test(port, box);
    return box->requests[~box->channel.number & 1].count > 0 || box->standing ? HY_ERR_THREAD : HY_OK;
}

/* At the end of a round, when the other slot is free: takes its lines back from the receiver's cache now, rather than
 * one by one while the next round packs. */
static inline void hy_impl_outbox_warm(const hy_impl_outbox *box, int64_t bytes) {
    if (!box->channel.active || box->place != HY_IMPL_HOST_ARENA || box->on_stream || box->lends ||
        bytes > HY_IMPL_WARM_BYTES)
        return;
    hy_impl_prefetch_to_write(hy_impl_header_at(&box->channel, ~box->channel.number & 1));
    const char *slot = hy_impl_arena_slot(&box->arenas[HY_IMPL_HOST_ARENA].arena, !box->last_half);
    for (int64_t k = 0; k < bytes; k += 64)
        hy_impl_prefetch_to_write(slot + k);
}

/* A device arena stays until the receiver has closed it. Acquire: the receiver's last reads of it. */
HY_IMPL_COLD static inline hy_status hy_impl_outbox_settled(hy_impl_port *port, hy_impl_outbox *box, int *settled) {
    HY_IMPL_TRY(hy_impl_outbox_test(port, box));
    *settled &= box->requests[0].count == 0 && box->requests[1].count == 0;
    if (box->arenas[HY_IMPL_DEVICE_ARENA].arena.base)
        *settled &= (int)HY_IMPL_ACQUIRE(&hy_impl_receipts_of(&box->channel)->closed);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_outbox_free(hy_impl_port *port, hy_impl_outbox *box) {
    hy_impl_log *log = port->exec.log;
    const int in_use = box->requests[0].count > 0 || box->requests[1].count > 0;
    hy_status status = hy_impl_buffers_free(log, &box->fills);
    for (int k = 0; k < 2; ++k) {
        hy_impl_keep_first(&status, hy_impl_requests_free(log, &box->requests[k]));
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, &box->slots[k]));
    }
    for (int kind = 0; kind < HY_IMPL_ARENAS; ++kind)
        hy_impl_keep_first(&status, hy_impl_own_arena_free(port, &box->arenas[kind], kind));
    hy_impl_keep_first(&status, hy_impl_channel_free(log, &box->channel, in_use));
    return status;
}

#endif
