/* A channel joins this rank to one peer of a halo. This file has its members, and the table of functions that a
 * transport fills in; transports.h has the calls that a round makes.
 *
 * In a round that involves the peer, exactly one message goes each way, even if one of them is empty or only tells of
 * a failure; MPI may carry it in several chunks. A rank ends round n only when it has the peer's message n, which the
 * peer sent after ending round n - 1. So neither is ever more than one message ahead, and two of everything, used in
 * turn, need no acknowledgement. */
#ifndef HALYARD_DETAIL_TRANSPORT_CHANNEL_H
#define HALYARD_DETAIL_TRANSPORT_CHANNEL_H

#include "../memory/executor.h"
#include "../memory/node_peer.h"
#include "lifecycle.h"

enum { HY_IMPL_OUT = 0, HY_IMPL_IN = 1 };

#define HY_IMPL_DESCRIPTION_BYTES 640
/* The most that a warning names. */
#define HY_IMPL_NAMED_RANKS 8

/* A stretch of a message that MPI sends by itself. Both ends cut a message into the same parts. */
typedef struct hy_impl_part {
    int64_t offset, bytes;
    int anchor;           /* where it lies whole in a field: an entry of the address table, or -1, */
    int64_t field_offset; /* and the bytes from there */
} hy_impl_part;

/* A piece of a message as it lies in the sender's shared space. The array's base is an offset from the location. */
typedef struct hy_impl_exposed {
    hy_impl_location location;
    hy_impl_array array;
} hy_impl_exposed;

/* What goes one way over a channel in a round. */
typedef struct hy_impl_message {
    int64_t bytes; /* of a variable message: at most, until it is sent; 0 at the receiver */
    const hy_impl_part *parts;
    int64_t part_count;
    const hy_impl_exposed *exposed; /* every piece, if the peer may read them in place */
    int64_t exposed_count;
} hy_impl_message;

/* What a sender says about a message. On a node every message has one, of which a steady round touches only the first
 * cache line. Between nodes it is sent only if the receiver cannot know it. */
typedef struct hy_impl_envelope {
    HY_IMPL_OWN_LINE uint32_t number; /* counts the channel's messages */
    int32_t status;                   /* the sender's verdict; a failed round sends no data */
    int64_t round;                    /* counts the halo's rounds */
    uint64_t signature;
    int64_t bytes;
    uint8_t order;      /* of a grid's axes in the data */
    uint8_t split_vote; /* see mpi_split.h */
    uint8_t captures;   /* of one that is not good: it only tells that the round goes into a graph */
    /* The rest, but for the description, is for mailbox.h. */
    uint8_t transport;     /* its place in the table */
    uint8_t half;          /* of the buffer, which holds the data */
    uint8_t borrowed;      /* that half is the receiver's own */
    uint8_t on_stream;     /* the data is there only once the mailbox's flag `ready` says so */
    uint32_t released[2];  /* the peer's messages that the sender's host has done with, by half */
    uint32_t offers;       /* changes whenever one of the offers below does */
    uint32_t read_state;   /* of a direct read; both ends write it */
    uint32_t blocks_freed; /* of blocks of the sender's shared space */
    int64_t exposed_count, edition;

    hy_impl_location buffer; /* offered for shared memory, */
    int64_t half_bytes;
    int64_t ipc_half_bytes; /* and for IPC */
    uint32_t ipc_serial;
    unsigned char ipc_handle[HY_IMPL_HANDLE_BYTES];
    unsigned char description[HY_IMPL_DESCRIPTION_BYTES]; /* explains the signature; all 0 if it is not known */
} hy_impl_envelope;

/* What the channels of one halo share. */
typedef struct hy_impl_port {
    hy_impl_object *object;
    hy_impl_executor exec;
    hy_impl_device *device; /* the one that the ranks agreed on, or NULL */
    void *copied;           /* an event of that device */
    hy_survey survey;
    const char *why_no_mailbox;
    int64_t chunk_bytes;
    int first_tag, slots;  /* see mpi_chunks.h */
    int order;             /* of a grid's axes in all that this rank sends; -1 until it has had a field */
    int orders_learnt;     /* counts the peers that have turned out to use another */
    int64_t edition;       /* counts the lists of exposed pieces, so that a peer sees when one repeats */
    uint32_t blocks_freed; /* the heap's count when the latest was made */
    char **addresses;      /* the round's address table */
    struct hy_impl_node_messages *node_messages; /* NULL if this rank has a part in none */
    struct hy_impl_ccl_links *ccl;               /* NULL unless NCCL may join this rank to a peer */
    int lockstep;                                /* either is set */
    const char *why_no_graph;                    /* alike on all ranks; NULL if rounds can be captured */
    int remote_anywhere;                         /* some rank has a channel without a mailbox */

    /* The round in hand. */
    HY_IMPL_OWN_LINE int64_t round;
    hy_status verdict; /* as it was when the round was sent */
    const void *description;
    int variable;    /* only the sender of a message knows its size */
    int only_copy;   /* a sender does not keep what it has sent */
    int in_place[2]; /* by direction: MPI may be given the parts that lie whole in a field */
    int warm_bytes;  /* of a shared buffer, that the leader fetches ahead; 0 if others will copy it */
    int stages;      /* device data is staged even where MPI would take it */
    int unbound;     /* the next round must bind its messages again */
    int exposes;     /* some peer may be reading the fields */
    int faulty;      /* some channel has a fault */
} hy_impl_port;

typedef struct hy_impl_channel hy_impl_channel;

/* A way for data to travel. `state` is the transport's own for that channel, and starts as zeros. No function waits for
 * a call by the peer. All but `bind`, `post` and `send` may be NULL; `test` only if nothing is ever left pending. */
typedef struct hy_impl_transport {
    size_t state_offset; /* in hy_impl_transport_states */
    /* 0: it needs a mailbox, whose envelopes name it and are checked for it. 1: it calls MPI. Without a mailbox it then
     * serves both directions and finds mismatches itself, and in a failed round it gets `post` and `send` unbound. */
    int by_mpi;
    /* At creation. */
    hy_status (*open)(hy_impl_channel *channel, void *state);
    /* Sets *bound if it can carry the outgoing message; then also the channel's route, and without `acquire` its
     * `out.data`. That holds for later rounds too, until something sets the port's `unbound`. */
    hy_status (*bind)(hy_impl_channel *channel, void *state, int *bound);
    /* With a mailbox, before each round packs: sets `out.data`. */
    hy_status (*acquire)(hy_impl_channel *channel, void *state);
    /* Gets ready to receive: between nodes before anything is sent, and on a node when the envelope has come. */
    hy_status (*post)(hy_impl_channel *channel, void *state);
    /* The data is packed, or on a device its packing is queued. */
    hy_status (*send)(hy_impl_channel *channel, void *state);
    /* Clears `pending` of each direction that it serves and finds complete. */
    hy_status (*test)(hy_impl_channel *channel, void *state);
    /* For a usable message that was not unpacked on arrival: makes `in.data` readable in the executor's order. */
    hy_status (*collect)(hy_impl_channel *channel, void *state);
    /* After the last reader of a message that came in a mailbox's half. */
    void (*release)(hy_impl_channel *channel, void *state);
    /* On a node, whenever the channel's `offers` has changed: the sender writes its offer, the receiver takes it up. */
    void (*offer)(const void *state, hy_impl_envelope *envelope);
    hy_status (*accept)(hy_impl_channel *channel, void *state);
    /* At destruction, as in hy_impl_steps. */
    hy_status (*close)(hy_impl_channel *channel, void *state);
    hy_status (*settled)(hy_impl_channel *channel, void *state, int *settled);
    hy_status (*free)(hy_impl_channel *channel, void *state);
} hy_impl_transport;

/* One direction of a channel, in the round in hand. */
typedef struct hy_impl_direction {
    const hy_impl_transport *transport; /* NULL for an outgoing message on a node that has no data */
    int index;                          /* its place in the table */
    void *state;
    const hy_impl_message *message;
    char *data;   /* where the executor packs or unpacks it */
    int in_place; /* the parts that have an anchor are not there, but in their fields */
    int pending;
    int64_t room; /* outgoing: the bytes that it was bound for */
} hy_impl_direction;

typedef enum hy_impl_fault {
    HY_IMPL_NO_FAULT,
    HY_IMPL_PEER_FAILED,
    HY_IMPL_OTHER_SIGNATURE,
    HY_IMPL_OTHER_ROUND
} hy_impl_fault;

struct hy_impl_channel {
    hy_impl_port *port;
    int peer;
    uint32_t number; /* of the latest message */
    uint64_t signature;
    hy_impl_direction out, in;
    hy_status verdict; /* the round's, when this message was started */
    int sent_early;    /* its message has gone ahead of the others */
    int usable;        /* this round wants the incoming data, and so far it can be had */
    int unpacked;      /* the round has done with it */
    hy_impl_fault fault;
    struct hy_impl_mailbox *mailbox;           /* NULL if only MPI joins the two ranks */
    hy_impl_envelope *sent;                    /* two, used in turn */
    hy_impl_envelope *received;                /* the latest */
    const hy_impl_exposed *exposed;            /* while the peer's fields may be read; their bases are addresses here */
    int exposes;                               /* the peer may be reading this rank's */
    struct hy_impl_node_message *node_message; /* between the two ranks' nodes, or NULL */
    int node_entries[2];                       /* the channel's place in it, by direction */
    int shares;                                /* this round's data goes that way */
    struct hy_impl_ccl_link *ccl;              /* NULL unless NCCL may serve it */
    struct hy_impl_handshake *handshake;       /* NULL unless all ranks have a device */
    int on_node;
    int order; /* the peer's, or -1 while it is taken to be this rank's */
    hy_route route;
    struct hy_impl_transport_states *states;
};

static inline hy_impl_envelope *hy_impl_outgoing_envelope(const hy_impl_channel *channel) {
    return &channel->sent[channel->number & 1];
}

/* Writes the members that every transport sends. */
static inline void hy_impl_envelope_fill(const hy_impl_channel *channel, hy_impl_envelope *envelope) {
    const hy_impl_port *port = channel->port;
    const int good = channel->verdict == HY_OK;
    const int signs = HY_IMPL_USUALLY(good) || (envelope->captures = (uint8_t)port->exec.captures) != 0;
    if (HY_IMPL_RARELY(signs && envelope->signature != channel->signature))
        memcpy(envelope->description, port->description, sizeof envelope->description);
    envelope->status = (int32_t)channel->verdict;
    envelope->round = port->round;
    envelope->signature = signs ? channel->signature : 0;
    envelope->bytes = good ? channel->out.message->bytes : 0;
    envelope->order = (uint8_t)port->order;
}

static inline int hy_impl_incoming_order(const hy_impl_channel *channel) {
    return channel->order < 0 ? channel->port->order : channel->order;
}

static inline void hy_impl_channel_learn_order(hy_impl_channel *channel) {
    channel->order = channel->received->order;
    channel->port->orders_learnt += channel->received->order != (uint8_t)channel->port->order;
}

/* Holds the envelope that has come against this rank's round. */
static inline void hy_impl_envelope_judge(hy_impl_channel *channel) {
    hy_impl_port *port = channel->port;
    const hy_impl_envelope *envelope = channel->received;
    const int good = channel->verdict == HY_OK;
    channel->fault = envelope->round != port->round                      ? HY_IMPL_OTHER_ROUND
                     : envelope->status != HY_OK                         ? HY_IMPL_PEER_FAILED
                     : good && envelope->signature != channel->signature ? HY_IMPL_OTHER_SIGNATURE
                                                                         : HY_IMPL_NO_FAULT;
    channel->usable = good && channel->fault == HY_IMPL_NO_FAULT;
    port->faulty |= channel->fault != HY_IMPL_NO_FAULT;
    if (HY_IMPL_RARELY(channel->order < 0) && channel->usable && envelope->bytes > 0 && !port->variable)
        hy_impl_channel_learn_order(channel);
}

/* For a lack of memory to receive, which has been reported. It fails the round, and the message is dropped. But if the
 * sender has given its data away, the failure is returned, and the caller must be ready to be called again. */
HY_IMPL_COLD static inline hy_status hy_impl_channel_no_room(hy_impl_channel *channel, hy_status status) {
    if (channel->port->only_copy)
        return status;
    (void)hy_impl_object_fail(channel->port->object, status);
    channel->usable = 0;
    return HY_OK;
}

HY_IMPL_COLD static inline const char *hy_impl_why_no_ipc(const hy_impl_port *port) {
    if (port->exec.device != port->device)
        return "not every rank had this device's space when the halo was created";
    return port->object->log.options.ipc == HY_OFF ? "the option ipc is off"
                                                   : "IPC is not open to the peer, or is slower than staging";
}

#endif
