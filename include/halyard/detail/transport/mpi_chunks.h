/* How a message is cut into MPI messages, and on which tag they go. over_mpi.h sends and receives them.
 *
 * A receive must be posted before its message is seen, yet never be too short for it, even if the ranks disagree. So
 * the tag carries the agreement. After a round in which both ends had the same signature, both enter it into the same
 * slot of a table, and from then on its data goes alone on that slot's tag: the message is *expected*. Any other
 * message is *announced*: an envelope goes first, on a tag of its own, and the data follows in chunks whose capacity
 * depends only on their offset. A receiver that has posted for the wrong tag finds the message by probing.
 *
 * Each tag comes in two, for even and odd messages, so that one which runs ahead cannot meet the present receives. */
#ifndef HALYARD_DETAIL_TRANSPORT_MPI_CHUNKS_H
#define HALYARD_DETAIL_TRANSPORT_MPI_CHUNKS_H

#include "channel.h"
#include "mpi_split.h"

/* Each chunk of an announced message can hold as much as all before it, within these bounds. The upper one is the most
 * memory that it takes to discard such a message. */
#define HY_IMPL_LEAST_CHUNK 4096
#define HY_IMPL_MOST_CHUNK ((int64_t)1 << 20)
/* One probe for so many tests of a message that has not come. */
#define HY_IMPL_TESTS_A_PROBE 32

/* One MPI message. */
typedef struct hy_impl_chunk {
    MPI_Request request;
    char *const *base; /* it lies at *base + offset */
    int64_t offset;
    int bytes, capacity;
} hy_impl_chunk;

/* Chunks are started, and found complete, in order. */
typedef struct hy_impl_chunks {
    HY_IMPL_VECTOR(hy_impl_chunk) list;
    int64_t started, completed;
} hy_impl_chunks;

/* What both ends know of the messages that are expected on a tag. */
typedef struct hy_impl_tag_slot {
    uint64_t signature;
    int64_t gap;             /* the rounds since the channel's last, which shows a peer that is out of step */
    int64_t capacities[2];   /* by direction, of variable messages */
    int64_t chunk_counts[2]; /* of an incoming message: whole, and split */
    hy_impl_split split;
} hy_impl_tag_slot;

typedef enum hy_impl_p2p_state {
    HY_IMPL_P2P_EXPECTING, /* receives are posted on a slot's tag */
    HY_IMPL_P2P_LISTENING, /* for an envelope, and for its chunks if their number is known */
    HY_IMPL_P2P_RECEIVING  /* the rest of a message that has been identified, to use or to discard */
} hy_impl_p2p_state;

typedef struct hy_impl_p2p {
    hy_impl_chunks chunks[2]; /* by direction */
    char *wires[2];           /* the buffers that MPI is given; a device round copies if its own differ */
    hy_impl_p2p_state state;
    int slot;        /* this round's, or -1 */
    int voting_slot; /* the slot whose message is announced in this round to carry a vote, or -1 */
    int may_split, splits;
    double posted; /* when, on trial */
    int announces; /* this round's outgoing message */
    unsigned tests;
    int64_t round, previous_round; /* of the channel's latest two messages */
    HY_IMPL_VECTOR(hy_impl_tag_slot) slots;
    int next_slot;
    MPI_Request envelopes[2], late_envelope;
    hy_impl_chunks late; /* sends of the last round, */
    int left_behind;     /* which are not known to be complete */
    int64_t to_discard;
    int discard_tag;
    hy_impl_buffers wire_buffers[2], late_buffers, device_buffers[2];
} hy_impl_p2p;

/* Slot -1 is for announced messages. */
static inline int hy_impl_p2p_tag(const hy_impl_channel *channel, int slot) {
    return channel->port->first_tag + 2 * (slot + 1) + (int)(channel->number & 1);
}

/* ---- Cutting a message into chunks ---- */

static inline void hy_impl_chunk_add(hy_impl_chunks *chunks, char *const *base, int64_t offset, int64_t bytes,
                                     int64_t capacity) {
    const hy_impl_chunk chunk = {MPI_REQUEST_NULL, base, offset, (int)bytes, (int)capacity};
    chunks->list.at[chunks->list.count++] = chunk;
}

static inline int64_t hy_impl_announced_capacity(const hy_impl_port *port, int64_t offset) {
    return hy_impl_min(hy_impl_max(offset, HY_IMPL_LEAST_CHUNK), hy_impl_min(port->chunk_bytes, HY_IMPL_MOST_CHUNK));
}

/* The number of chunks of an announced message, and in *room the bytes that they can hold. */
static inline int64_t hy_impl_announced_chunks(const hy_impl_port *port, int64_t bytes, int64_t *room) {
    int64_t count = 0;
    for (*room = 0; *room < bytes; ++count)
        *room += hy_impl_announced_capacity(port, *room);
    return count;
}

static inline void hy_impl_cut_announced(const hy_impl_port *port, hy_impl_p2p *p2p, int direction, int64_t bytes) {
    hy_impl_chunks *chunks = &p2p->chunks[direction];
    chunks->list.count = 0;
    for (int64_t offset = 0, capacity = 0; offset < bytes; offset += capacity) {
        capacity = hy_impl_announced_capacity(port, offset);
        hy_impl_chunk_add(chunks, &p2p->wires[direction], offset, hy_impl_min(capacity, bytes - offset), capacity);
    }
}

/* The longest chunk of an expected message. */
static inline int64_t hy_impl_expected_capacity(const hy_impl_port *port, const hy_impl_message *message, int splits) {
    return splits && hy_impl_worth_splitting(message->bytes) ? HY_IMPL_EAGER_BYTES : port->chunk_bytes;
}

/* Each part in chunks, or one empty chunk. A variable message is one part of the slot's capacity, with `bytes` in it.
 */
static inline void hy_impl_cut_expected(const hy_impl_channel *channel, hy_impl_p2p *p2p, int direction,
                                        int64_t bytes) {
    const hy_impl_port *port = channel->port;
    const hy_impl_direction *way = direction == HY_IMPL_OUT ? &channel->out : &channel->in;
    const hy_impl_part whole = {0, p2p->slots.at[p2p->slot].capacities[direction], -1, 0};
    const int64_t most = hy_impl_expected_capacity(port, way->message, p2p->splits);
    hy_impl_chunks *chunks = &p2p->chunks[direction];
    chunks->list.count = 0;
    for (int64_t k = 0; k < (port->variable ? 1 : way->message->part_count); ++k) {
        const hy_impl_part *part = port->variable ? &whole : &way->message->parts[k];
        const int in_place = way->in_place && part->anchor >= 0;
        for (int64_t within = 0; within < part->bytes; within += most) {
            const int64_t capacity = hy_impl_min(part->bytes - within, most);
            const int64_t offset = hy_impl_min(part->offset + within, bytes);
            hy_impl_chunk_add(chunks, in_place ? &port->addresses[part->anchor] : &p2p->wires[direction],
                              in_place ? part->field_offset + within : offset, hy_impl_min(capacity, bytes - offset),
                              capacity);
        }
    }
    if (chunks->list.count == 0)
        hy_impl_chunk_add(chunks, &p2p->wires[direction], 0, 0, 0);
}

/* ---- Binding ---- */

static inline int hy_impl_could_be_gpu_aware(const hy_impl_channel *channel) {
    const hy_impl_port *port = channel->port;
    return port->exec.device && port->exec.device == port->device && !channel->mailbox &&
           (channel->on_node ? port->survey.on_node : port->survey.off_node) == HY_YES;
}

/* The space of the buffers that MPI is given. Each end chooses its own. */
static inline hy_space *hy_impl_p2p_space(const hy_impl_channel *channel) {
    if (hy_impl_could_be_gpu_aware(channel) && !channel->port->stages)
        return channel->port->device->spaces[HY_MEMORY_DEVICE];
    return hy_impl_exec_host_space(&channel->port->exec);
}

static inline hy_route hy_impl_p2p_route(const hy_impl_channel *channel) {
    const hy_impl_port *port = channel->port;
    const char *why = channel->mailbox   ? "shared memory could not be had for the buffer"
                      : channel->on_node ? port->why_no_mailbox
                                         : "the peer is on another node";
    if (!hy_impl_on_device(&port->exec))
        return hy_impl_route(HY_VIA_MPI, why);
    if (hy_impl_could_be_gpu_aware(channel))
        return port->stages ? hy_impl_route(HY_VIA_STAGED, "staging was timed against GPU-aware MPI")
                            : hy_impl_route(HY_VIA_GPU_MPI, port->survey.gpu_aware_reason);
    if (port->exec.device != port->device)
        why = hy_impl_why_no_ipc(port);
    else if (!channel->mailbox)
        why = port->object->log.options.gpu_aware == HY_OFF ? port->survey.gpu_aware_reason
                                                            : "MPI was not shown to take device memory";
    return hy_impl_route(HY_VIA_STAGED, why);
}

/* Gets one direction's buffers, and room to list its chunks. Kernels reach pinned memory directly; a long message is
 * copied instead, chunk by chunk, so that the copies overlap with MPI. */
static inline hy_status hy_impl_p2p_make_room(hy_impl_channel *channel, hy_impl_p2p *p2p, int direction, int64_t bytes,
                                              int64_t chunks) {
    hy_impl_port *port = channel->port;
    hy_impl_executor *exec = &port->exec;
    hy_impl_direction *way = direction == HY_IMPL_OUT ? &channel->out : &channel->in;
    hy_space *space = hy_impl_p2p_space(channel);
    chunks +=
        way->message->part_count + HY_IMPL_EAGER_CHUNKS + (bytes > port->chunk_bytes ? bytes / port->chunk_bytes : 0);
    HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, p2p->chunks[direction].list, chunks + 1));
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &p2p->wire_buffers[direction], space, bytes, &p2p->wires[direction]));
    way->data = p2p->wires[direction];
    if (!hy_impl_on_device(exec) || space->memory == HY_MEMORY_DEVICE || port->variable ||
        way->message->bytes <= port->chunk_bytes)
        return HY_OK;
    return hy_impl_buffers_get(exec, &p2p->device_buffers[direction], exec->device->spaces[HY_MEMORY_DEVICE], bytes,
                               &way->data);
}

static inline hy_status hy_impl_p2p_ready_announced(hy_impl_channel *channel, hy_impl_p2p *p2p, int64_t bytes) {
    int64_t room = 0;
    const int64_t chunks = hy_impl_announced_chunks(channel->port, bytes, &room);
    channel->in.in_place = 0;
    HY_IMPL_TRY(hy_impl_p2p_make_room(channel, p2p, HY_IMPL_IN, room, chunks));
    hy_impl_cut_announced(channel->port, p2p, HY_IMPL_IN, bytes);
    return HY_OK;
}

/* Sets this round's slot. Solvers go through their calls in a fixed order, so the search starts behind the last. */
static inline void hy_impl_p2p_find_slot(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_port *port = channel->port;
    const hy_impl_tag_slot *slots = p2p->slots.at;
    const int64_t gap = port->round - p2p->round;
    int slot = p2p->slot + 1 < p2p->slots.count ? p2p->slot + 1 : 0, left = (int)p2p->slots.count;
    for (; left > 0 && (slots[slot].signature != channel->signature || slots[slot].gap != gap); --left)
        slot = slot + 1 < p2p->slots.count ? slot + 1 : 0;
    p2p->voting_slot = left > 0 && hy_impl_split_votes_now(&slots[slot].split) ? slot : -1;
    p2p->slot = left > 0 && p2p->voting_slot < 0 ? slot : -1;
    /* All of this is alike at both ends. The chunk is the largest only if no rank has set it or has a device. */
    p2p->may_split =
        p2p->slot >= 0 && !port->variable && port->object->log.options.tune != HY_OFF &&
        port->chunk_bytes == HY_IMPL_MAX_CHUNK &&
        (hy_impl_worth_splitting(channel->out.message->bytes) || hy_impl_worth_splitting(channel->in.message->bytes));
    p2p->splits = p2p->may_split && hy_impl_split_now(&slots[slot].split);
    port->object->stats.splits |= p2p->splits && hy_impl_worth_splitting(channel->out.message->bytes);
    port->unbound |= p2p->slot < 0 || gap != 1;
}

/* It takes any message. A channel with a mailbox sends by MPI only as a last resort, and always announces. */
static inline hy_status hy_impl_p2p_bind(hy_impl_channel *channel, void *state, int *bound) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    hy_impl_port *port = channel->port;
    const int64_t bytes = channel->out.message->bytes;
    int64_t room = 0;
    hy_impl_p2p_find_slot(channel, p2p);
    const int slot = p2p->slot;
    *bound = 1;
    channel->route = hy_impl_p2p_route(channel);
    channel->out.in_place = slot >= 0 && port->in_place[HY_IMPL_OUT];
    if (HY_IMPL_RARELY(slot < 0 || port->variable)) {
        const int64_t capacity = slot < 0 ? 0 : p2p->slots.at[slot].capacities[HY_IMPL_OUT];
        HY_IMPL_TRY(
            HY_IMPL_RESERVE(port->exec.log, p2p->slots, hy_impl_min(p2p->slots.count + (slot < 0), port->slots)));
        HY_IMPL_TRY(hy_impl_p2p_make_room(channel, p2p, HY_IMPL_OUT, bytes,
                                          hy_impl_announced_chunks(port, bytes, &room) + capacity / port->chunk_bytes));
    } else {
        HY_IMPL_TRY(hy_impl_p2p_make_room(channel, p2p, HY_IMPL_OUT, bytes, 0));
        hy_impl_cut_expected(channel, p2p, HY_IMPL_OUT, bytes);
    }
    if (slot < 0)
        return channel->mailbox ? HY_OK : hy_impl_p2p_ready_announced(channel, p2p, channel->in.message->bytes);
    room = port->variable ? p2p->slots.at[slot].capacities[HY_IMPL_IN] : channel->in.message->bytes;
    channel->in.in_place = port->in_place[HY_IMPL_IN];
    HY_IMPL_TRY(hy_impl_p2p_make_room(channel, p2p, HY_IMPL_IN, room, 0));
    hy_impl_cut_expected(channel, p2p, HY_IMPL_IN, room);
    return HY_OK;
}

/* Both ends see the same two envelopes, so both change their tables alike. A new slot replaces the oldest, and a
 * variable message that has outgrown its capacity gets twice its size. */
HY_IMPL_COLD static inline void hy_impl_p2p_learn(hy_impl_channel *channel, hy_impl_p2p *p2p, int direction,
                                                  int64_t bytes) {
    hy_impl_port *port = channel->port;
    if (p2p->slot < 0 && p2p->voting_slot >= 0) {
        p2p->slot = p2p->voting_slot;
        hy_impl_split_agree(&p2p->slots.at[p2p->slot].split, channel->received->split_vote);
    } else if (p2p->slot < 0) {
        const hy_impl_tag_slot learnt = {
            channel->signature, p2p->round - p2p->previous_round, {0, 0}, {0, 0}, {0, 0, 0, 0}};
        p2p->slot = p2p->next_slot;
        p2p->next_slot = (p2p->next_slot + 1) % port->slots;
        p2p->slots.count = hy_impl_max(p2p->slots.count, p2p->slot + 1);
        p2p->slots.at[p2p->slot] = learnt;
    }
    hy_impl_tag_slot *slot = &p2p->slots.at[p2p->slot];
    slot->capacities[direction] = port->variable && bytes > 0 ? hy_impl_max(2 * bytes, HY_IMPL_LEAST_CHUNK) : 0;
    port->unbound = 1;
    for (int splits = 0; splits < 2 && direction == HY_IMPL_IN; ++splits) {
        const hy_impl_message *message = channel->in.message;
        int64_t count = hy_impl_ceil_div(slot->capacities[HY_IMPL_IN], port->chunk_bytes);
        for (int64_t k = 0; k < message->part_count; ++k)
            count += hy_impl_ceil_div(message->parts[k].bytes, hy_impl_expected_capacity(port, message, splits));
        slot->chunk_counts[splits] = hy_impl_max(count, 1);
    }
}

#endif
