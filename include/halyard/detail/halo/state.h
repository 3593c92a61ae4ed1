/* The members of a halo. */
#ifndef HALYARD_DETAIL_HALO_STATE_H
#define HALYARD_DETAIL_HALO_STATE_H

#include "../../halo.h"
#include "../base/tuner.h"
#include "../memory/work.h"
#include "../transport/inbox.h"
#include "../transport/outbox.h"
#include "label.h"
#include "pattern.h"

/* Solvers swap a few arrays, so a few plans are kept. */
#define HY_IMPL_PLANS 4

/* Memory moves in whole cache lines, so a message is left to a peer or to MPI to gather only if most of it lies in rows
 * of this length. Tests define it, to do so with every layout. */
#ifndef HY_IMPL_LONG_ROW_BYTES
#define HY_IMPL_LONG_ROW_BYTES 64
#endif

typedef enum hy_impl_typing { HY_IMPL_UNTYPED, HY_IMPL_TYPES_WANTED, HY_IMPL_TYPED } hy_impl_typing;

typedef struct hy_impl_datatypes {
    MPI_Datatype *at;
    int64_t count;
} hy_impl_datatypes;

/* One peer's part in a plan, out and in. */
enum { HY_IMPL_OUT = 0, HY_IMPL_IN = 1 };

typedef struct hy_impl_leg {
    hy_impl_message messages[2];
    int active[2];
} hy_impl_leg;

/* All that follows from the fields of a call. */
typedef struct hy_impl_plan {
    int valid;
    int kind; /* HY_IMPL_EXCHANGE, HY_IMPL_BY_HAND, or the hy_op of an accumulation */
    uint64_t names;
    uint64_t likeness; /* equal for plans that leave the halo set up alike; 0 until it has been adopted */
    HY_IMPL_VECTOR(hy_field) fields;
    HY_IMPL_VECTOR(hy_impl_leg) legs;
    hy_impl_work pack, unpack;
    int64_t bytes;   /* sent, to this rank too */
    int self_direct; /* what this rank sends itself needs no buffer */
    int may_be_in_place[2];
    HY_IMPL_VECTOR(hy_impl_array) arrays; /* grids: the fields, resolved */
    hy_impl_numbers offsets;              /* of each field in each message */
    HY_IMPL_VECTOR(hy_impl_part) parts;
    HY_IMPL_VECTOR(hy_impl_array) sources; /* of the messages that can be lent */
    uint32_t releases;                     /* the heap's, when those were found */
    int typable;                           /* some message could have a datatype */
    hy_impl_typing typing;
    hy_impl_datatypes datatypes;
    hy_impl_label label;
} hy_impl_plan;

typedef struct hy_impl_peer {
    hy_impl_outbox out;
    hy_impl_inbox in;
} hy_impl_peer;

/* A send link's buffer in a round that is filled by hand. */
typedef struct hy_impl_lent {
    int64_t capacity, offset;
    int64_t set, count; /* what hy_halo_set_count gave, or -1; what the round came to */
} hy_impl_lent;

struct hy_halo {
    hy_impl_object object; /* first, so that the two pointers are one */
    hy_impl_port port;
    hy_impl_pattern *pattern;
    hy_impl_peer *peers; /* as the pattern's; this rank's own is never active */
    int peer_count;
    /* This round's addresses, out and in: for each peer its buffer, then the same unless parts travel in place. */
    char **buffers[2];
    hy_impl_buffers self;
    char *self_buffer;
    hy_route self_route;

    HY_IMPL_OWN_LINE hy_impl_plan *plan; /* this round's; NULL if it failed before it had one */
    HY_IMPL_OWN_LINE hy_impl_method way;
    hy_impl_workers workers; /* the call that the way is for */
    hy_impl_form form;
    hy_impl_choices choices;
    hy_impl_tuner *chooser; /* if there are any */
    hy_impl_tuner *tuner;   /* if this round is timed */
    double started, packing;
    int discarded;     /* this round sends nothing, and is not used up */
    int lends;         /* it has loans to settle */
    uint64_t editions; /* of sources, so far */
    int next_plan;
    HY_IMPL_OWN_LINE hy_impl_plan plans[HY_IMPL_PLANS];
    hy_impl_tuner tuners[2][24];

    /* Contributions. */
    int64_t covered;                    /* points packed, over all fields */
    int64_t contributing;               /* nanoseconds of packing, for the report */
    HY_IMPL_VECTOR(unsigned char) seen; /* with the option `check`: the points contributed */

    /* Buffers filled by hand. */
    hy_impl_plan hand;
    HY_IMPL_VECTOR(hy_impl_lent) lent;
    hy_impl_buffers counters, counts;
    char *counter_base;
    int received; /* the last round was one, and succeeded */
};

typedef struct hy_impl_halo_call {
    hy_impl_call call; /* first, like `object` */
    int kind;
    const hy_field *fields;
    int count;
    const int64_t *capacities;
    hy_status inherited; /* the failure of an earlier round of the same call */
} hy_impl_halo_call;

static inline hy_halo *hy_impl_halo_of(hy_impl_object *object) {
    return (hy_halo *)(void *)object;
}

/* From this size up, data that needs no message of its own to stay where it is, is not packed. */
static inline int64_t hy_impl_least_in_place(const hy_halo *halo) {
    return halo->object.log.options.in_place_bytes / 16;
}

/* The end that a round reads when sending, or writes when receiving. */
static inline int hy_impl_side_for(int kind, int direction) {
    return (kind > 0) != (direction == HY_IMPL_IN);
}

#endif
