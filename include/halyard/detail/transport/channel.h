/* A channel carries one numbered message a round from this rank to a peer, or the other way. This file has what the
 * sending end (outbox.h) and the receiving end (inbox.h) share.
 *
 * Messages take turns in two slots. A rank ends the round of message n only when n - 1 has been taken, so n + 1 finds
 * its slot free and begin never waits for a peer.
 *
 * On a node, each message's header lies in a mailbox that both ranks map, and its data in an arena: shared memory, or a
 * device block opened through IPC. A new arena is offered in a header, and data goes by MPI until the receiver has
 * mapped it; so growing needs no collective call, and an arena that cannot be mapped is simply never used.
 *
 * Without a mailbox, a header is sent only if it differs from the slot's last one, and the data follows on the tag for
 * fresh messages. Otherwise the data goes alone on the slot's standing tag, where the receiver has posted for it. So
 * no receive is ever too short, even if ranks disagree on their fields, and steady state costs one message. Fresh
 * data is sent synchronously, which tells the sender that receives posted for the old header have been withdrawn. */
#ifndef HALYARD_DETAIL_TRANSPORT_CHANNEL_H
#define HALYARD_DETAIL_TRANSPORT_CHANNEL_H

#include "../memory/executor.h"
#include "lifecycle.h"

enum { HY_IMPL_TAG_HEADER = 0, HY_IMPL_TAG_FRESH = 1, HY_IMPL_TAG_STANDING = 2 /* and 3 */ };

/* Where a message's data is. The third arena is the sender's whole shared space; see loan.h. */
enum { HY_IMPL_HOST_ARENA, HY_IMPL_DEVICE_ARENA, HY_IMPL_FIELD_ARENA, HY_IMPL_BY_MPI, HY_IMPL_NOWHERE };
#define HY_IMPL_ARENAS 3

#define HY_IMPL_LABEL_BYTES 640

/* A stretch of a message that MPI sends by itself. */
typedef struct hy_impl_part {
    int64_t offset, bytes;
    char *in_place; /* where in the user's field it may be sent from or received, or NULL */
} hy_impl_part;

/* Where a message lies in the sender's fields, if it can be lent. */
typedef struct hy_impl_loan {
    const hy_impl_array *sources; /* for each field and piece; a base is an offset in the shared space's file */
    int64_t count;                /* 0: it cannot */
    int64_t reach;                /* the bytes of that file that must be mapped */
    uint64_t edition;             /* tells these sources from all others; a receiver has those that it unpacks, or 0 */
} hy_impl_loan;

/* One round's message, as the halo describes it to either end. */
typedef struct hy_impl_message {
    uint64_t signature; /* equal at both ends, and not 0 */
    int64_t bytes;
    const hy_impl_part *parts;
    int64_t part_count;
    const void *label;            /* HY_IMPL_LABEL_BYTES that explain the signature */
    int order;                    /* the sender's to choose, and the receiver's to follow */
    int by_hand;                  /* only the sender knows the bytes and the parts */
    int in_place;                 /* this round allows it */
    const MPI_Datatype *datatype; /* of the whole message in the fields, or NULL */
    hy_impl_loan loan;
} hy_impl_message;

typedef struct hy_impl_offer {
    int64_t kind, slot_bytes;
    hy_impl_segment_key key;
    unsigned char handle[HY_IMPL_HANDLE_BYTES];
} hy_impl_offer;

/* A message filled by hand has its parts behind the header. A receiver in steady state reads the first line only, or
 * for a loan the first two. */
typedef struct hy_impl_header {
    uint32_t posted; /* the message's number */
    uint32_t ready;  /* mailbox: the same, once the data is in its arena; a stream may write it */
    int32_t status;  /* the sender's verdict */
    int32_t place;
    uint64_t signature;
    int64_t bytes, mpi_messages;
    int32_t order, by_hand;
    uint32_t offered;    /* the offer's generation, or 0 */
    uint32_t half;       /* of the arena, which holds the data */
    int64_t chunk_bytes; /* the longest of the MPI messages */
    uint32_t loan;       /* for a message that is lent: its state, which both ends write */
    uint64_t edition;
    hy_impl_offer offer;
    unsigned char label[HY_IMPL_LABEL_BYTES];
} hy_impl_header;

/* The receiver's line of a mailbox. The two headers follow it. */
typedef struct hy_impl_receipts {
    uint32_t taken;                   /* the last message whose header was read and whose release is done or queued */
    uint32_t released[2];             /* by slot: the last message whose data was read; a stream may write it */
    uint32_t answers[HY_IMPL_ARENAS]; /* by arena: twice the generation last seen, plus 1 if it is mapped */
    uint32_t closed;                  /* no arena is mapped any more */
} hy_impl_receipts;

/* What the channels of one halo share. */
typedef struct hy_impl_port {
    hy_impl_object *object;
    hy_impl_executor exec;
    hy_impl_device *device; /* the one that the ranks agreed on, or NULL */
    void *copied;           /* an event of that device */
    hy_survey survey;
    const char *why_no_mailbox;
    int64_t chunk_bytes;
    int stages; /* this round stages even where MPI takes device memory */
    int splits; /* this round splits the messages that are worth it */
    int lends;  /* this round lends the messages that allow it */
    int types;  /* this round gives MPI the datatypes that messages have */
} hy_impl_port;

typedef struct hy_impl_channel {
    int peer, on_node;
    int active;      /* in this round */
    uint32_t number; /* of the latest message */
    int64_t links, header_bytes;
    hy_impl_segment mailbox;
    char *headers; /* two by slot, in the mailbox or else in memory of its own */
} hy_impl_channel;

static inline hy_impl_header *hy_impl_header_at(const hy_impl_channel *channel, uint32_t index) {
    return (hy_impl_header *)(void *)(channel->headers + index * channel->header_bytes);
}

static inline hy_impl_part *hy_impl_header_parts(hy_impl_header *header) {
    return (hy_impl_part *)(void *)(header + 1);
}

static inline hy_impl_receipts *hy_impl_receipts_of(const hy_impl_channel *channel) {
    return (hy_impl_receipts *)(void *)channel->mailbox.base;
}

static inline void hy_impl_channel_init(hy_impl_channel *channel, const hy_impl_group *group, int peer, int64_t links) {
    channel->peer = peer;
    channel->on_node = hy_impl_group_on_node(group, peer);
    channel->links = links;
    channel->header_bytes =
        hy_impl_round_up((int64_t)sizeof(hy_impl_header) + links * (int64_t)sizeof(hy_impl_part), HY_IMPL_LINE);
}

static inline int64_t hy_impl_mailbox_bytes(const hy_impl_channel *channel) {
    return HY_IMPL_LINE + 2 * channel->header_bytes;
}

/* Once the mailbox is there, or known not to be. A third header holds one that arrives before its round. */
HY_IMPL_COLD static inline hy_status hy_impl_channel_place_headers(hy_impl_log *log, hy_impl_channel *channel) {
    channel->headers = channel->mailbox.base ? channel->mailbox.base + HY_IMPL_LINE
                                             : HY_IMPL_NEW(log, char, 3 * channel->header_bytes);
    return channel->headers ? HY_OK : HY_ERR_MEMORY;
}

/* Headers that MPI may still read are left to it. */
HY_IMPL_COLD static inline hy_status hy_impl_channel_free(hy_impl_log *log, hy_impl_channel *channel, int in_use) {
    if (!channel->mailbox.base && !in_use)
        free(channel->headers);
    return hy_impl_segment_close(log, &channel->mailbox);
}

static inline int hy_impl_tag(const hy_impl_port *port, uint32_t which) {
    return port->object->id * HY_IMPL_TAGS + (int)which;
}

/* Whether the slot's next message, if it has this signature, goes without a header. */
static inline int hy_impl_standing(const hy_impl_header *last, uint64_t signature) {
    return last->signature == signature && last->status == HY_OK && !last->by_hand;
}

/* A flag of the mailbox as the round's stream reaches it; NULL if it cannot. */
static inline uint32_t *hy_impl_stream_flag(hy_impl_port *port, hy_impl_channel *channel, const uint32_t *flag) {
    const hy_impl_device *device = port->exec.device;
    if (!device || !device->backend.signal || !device->backend.await)
        return NULL;
    return (uint32_t *)(void *)hy_impl_segment_alias(&channel->mailbox, device, flag);
}

/* Holds the round's stream until a flag, whose signal is known to be queued, reaches `value`. */
static inline hy_status hy_impl_stream_await(hy_impl_port *port, hy_impl_channel *channel, const uint32_t *flag,
                                             uint32_t value) {
    if (hy_impl_reached(HY_IMPL_ACQUIRE(flag), value))
        return HY_OK;
    return hy_impl_gpu_await(port->exec.log, port->exec.device, port->exec.stream,
                             hy_impl_stream_flag(port, channel, flag), value);
}

static inline hy_status hy_impl_stream_signal(hy_impl_port *port, hy_impl_channel *channel, const uint32_t *flag,
                                              uint32_t value) {
    return hy_impl_gpu_signal(port->exec.log, port->exec.device, port->exec.stream,
                              hy_impl_stream_flag(port, channel, flag), value);
}

static inline int hy_impl_channel_could_be_aware(const hy_impl_port *port, const hy_impl_channel *channel) {
    return port->exec.device && port->exec.device == port->device && !channel->mailbox.base &&
           (channel->on_node ? port->survey.on_node : port->survey.off_node) == HY_YES;
}

/* The space of the buffer that MPI is given. Each end chooses its own. */
static inline hy_space *hy_impl_mpi_space(const hy_impl_port *port, const hy_impl_channel *channel) {
    if (hy_impl_channel_could_be_aware(port, channel) && !port->stages)
        return port->device->spaces[HY_MEMORY_DEVICE];
    return hy_impl_exec_host_space(&port->exec);
}

/* The space in which the round's kernels or the user meet a message whose transport has it in `wire`. Kernels reach
 * pinned memory directly; a message of several chunks is copied instead, so that copies overlap with MPI. */
static inline hy_space *hy_impl_work_space(const hy_impl_port *port, const hy_impl_message *message, hy_space *wire) {
    if (message->by_hand)
        return port->exec.space;
    return port->exec.device && message->bytes > port->chunk_bytes ? port->exec.device->spaces[HY_MEMORY_DEVICE] : wire;
}

/* MPI sends a short message at once, and a longer one after a handshake, which can cost more than a few short ones. The
 * lowest limit in common use is 4 KiB, with MPI's own header. */
#define HY_IMPL_EAGER_BYTES 4000
#define HY_IMPL_EAGER_CHUNKS 8

static inline int hy_impl_worth_splitting(int64_t bytes) {
    return bytes > HY_IMPL_EAGER_BYTES && bytes <= HY_IMPL_EAGER_BYTES * HY_IMPL_EAGER_CHUNKS;
}

/* Whether a standing message in chunks of this size goes by its datatype. */
static inline int hy_impl_goes_typed(const hy_impl_port *port, const hy_impl_message *message, int64_t chunk_bytes) {
    return HY_IMPL_RARELY(port->types) && message->datatype && message->in_place && message->bytes <= chunk_bytes;
}

/* Walks a message's MPI messages: each part in chunks, or a single empty one if there are no bytes. */
typedef struct hy_impl_chunks {
    const hy_impl_part *part, *end;
    int64_t limit, count;
    int64_t within, offset, bytes; /* the present chunk: in its part, in the message */
} hy_impl_chunks;

static inline hy_impl_chunks hy_impl_chunks_of(int64_t limit, const hy_impl_part *parts, int64_t count) {
    const hy_impl_chunks chunks = {parts, count ? parts + count : parts, limit, 0, 0, 0, 0};
    return chunks;
}

static inline int hy_impl_chunks_next(hy_impl_chunks *chunks) {
    for (chunks->within += chunks->bytes; chunks->part != chunks->end && chunks->within >= chunks->part->bytes;
         ++chunks->part)
        chunks->within = 0;
    const int more = chunks->part != chunks->end;
    chunks->offset = more ? chunks->part->offset + chunks->within : 0;
    chunks->bytes = more ? hy_impl_min(chunks->part->bytes - chunks->within, chunks->limit) : 0;
    return ++chunks->count == 1 || more;
}

/* Where MPI reads or writes the chunk. */
static inline char *hy_impl_chunk_address(const hy_impl_chunks *chunks, char *wire, int in_place) {
    if (in_place && chunks->bytes > 0 && chunks->part->in_place)
        return chunks->part->in_place + chunks->within;
    return wire + chunks->offset;
}

static inline int64_t hy_impl_chunks_bound(const hy_impl_port *port, int64_t bytes, int64_t parts) {
    return (bytes > port->chunk_bytes ? bytes / port->chunk_bytes : 0) + HY_IMPL_EAGER_CHUNKS + parts + 2;
}

/* Copies each part between two buffers of the same layout, in the executor's order. */
static inline hy_status hy_impl_parts_copy(hy_impl_port *port, char *to, const char *from, const hy_impl_part *parts,
                                           int64_t count) {
    for (int64_t k = 0; k < count && to != from; ++k)
        HY_IMPL_TRY(hy_impl_exec_copy(&port->exec, to + parts[k].offset, from + parts[k].offset, parts[k].bytes));
    return HY_OK;
}

#endif
