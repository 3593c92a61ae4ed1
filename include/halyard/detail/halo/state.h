/* The members of a halo. */
#ifndef HALYARD_DETAIL_HALO_STATE_H
#define HALYARD_DETAIL_HALO_STATE_H

#include "../../halo.h"
#include "../base/tally.h"
#include "../base/tuner.h"
#include "../memory/work.h"
#include "../transport/connect.h"
#include "pattern.h"
#include "signature.h"
#include "trails.h"

/* The sets of field shapes that a halo keeps a schedule for. */
#define HY_IMPL_SCHEDULES 64
/* Of those, the most with points of varying size. They have lists of their own, and are soon outdated. */
#define HY_IMPL_VARYING_SCHEDULES 4

/* One peer's part in a schedule; all by direction. */
typedef struct hy_impl_leg {
    hy_impl_channel *channel;
    int peer;       /* its place in the pattern */
    uint64_t sizes; /* a hash of those of its points that vary, which is part of its signature */
    hy_impl_message messages[2];
    hy_impl_move_range moves[2]; /* the first leg on the node has those of all on the node */
} hy_impl_leg;

/* The peers that a round involves: first those that only MPI reaches, then those with a mailbox. */
typedef struct hy_impl_legs {
    HY_IMPL_VECTOR(hy_impl_leg) list;
    int64_t remote;
} hy_impl_legs;

/* The trees of fragments.h for one direction. */
typedef struct hy_impl_fragments {
    HY_IMPL_VECTOR(struct hy_impl_fragment *) roots; /* by field and block; NULL until first used */
    int64_t splits, first_splits;                    /* so far, and after the first round that made any */
    int orders_learnt;                               /* the schedule's count when they were started */
} hy_impl_fragments;

/* All that follows from the kind of a call and the shapes of its fields, wherever their arrays lie. */
typedef struct hy_impl_schedule {
    int valid;
    int kind;    /* HY_IMPL_EXCHANGE, HY_IMPL_BY_HAND, HY_IMPL_MIGRATION, or the hy_op of an accumulation */
    int variant; /* an assembly in one round, or a migration to any rank */
    int varies;  /* some field has offsets */
    uint64_t names, signature;
    HY_IMPL_VECTOR(hy_field) fields; /* as the latest call gave them, but pointing into the next two */
    HY_IMPL_VECTOR(hy_field) blocks;
    HY_IMPL_VECTOR(hy_component) roles;
    HY_IMPL_VECTOR(hy_impl_view *) views;     /* by field */
    HY_IMPL_VECTOR(hy_impl_view *) own_views; /* those of values, up to the capacity; NULL for other fields */
    hy_impl_numbers spans;                    /* the offsets around each point that those were made for */
    hy_impl_legs legs;
    hy_impl_leg self;     /* what this rank sends itself */
    hy_impl_work work[2]; /* by direction: packing and unpacking */
    int64_t bytes;        /* sent, to this rank too */
    int self_direct;      /* what this rank sends itself needs no buffer */
    int any_order;        /* messages may be unpacked as they arrive, before it is known that the round is good */
    int planes_cross;     /* whole planes that are sent have ghosts in them which another face fills */
    int crosses;          /* some piece takes one field's ghosts from another field */
    int may_be_in_place[2];
    int orders_learnt;                    /* the port's count when the unpacking was laid out */
    struct hy_impl_schedule *successor;   /* the one that came after it last time */
    HY_IMPL_VECTOR(hy_impl_array) arrays; /* grids: the fields, resolved; by field and block */
    hy_impl_numbers offsets;              /* of each field in each message */
    HY_IMPL_VECTOR(hy_impl_part) parts[2];
    hy_impl_fragments fragments[2];
    hy_impl_numbers checked; /* a hash set of addresses that were found to lie in the fields' space */
    hy_impl_description description;
} hy_impl_schedule;

/* A link's points in a round that is filled by hand. */
typedef struct hy_impl_hand_link {
    int64_t capacity, offset;
    int64_t set, count; /* what hy_halo_set_count gave, or -1; what the round came to */
} hy_impl_hand_link;

/* The items that a migration has for one rank, or that came from one. */
typedef struct hy_impl_parcel {
    int64_t rank, serial; /* first, for sorting */
    int64_t items;
    int64_t *header;        /* on the host: the items, and each field's values */
    const hy_impl_leg *leg; /* NULL for this rank, and for one that is no neighbour */
    char *message;          /* NULL for items that stay */
    int64_t bytes;          /* of its message */
    int64_t *firsts; /* of those that leave or stay: where its items and each field's values start in the lists */
} hy_impl_parcel;

typedef HY_IMPL_VECTOR(hy_impl_parcel) hy_impl_parcels;

/* What a migration has delivered. */
typedef struct hy_impl_delivery {
    int arrays; /* which of the migration's hold its fields */
    hy_impl_buffers offsets;
    HY_IMPL_VECTOR(hy_field) fields;
    HY_IMPL_VECTOR(char) names;
    HY_IMPL_VECTOR(int) senders;
    hy_impl_numbers firsts;
} hy_impl_delivery;

enum { HY_IMPL_TO_NEIGHBOURS = 1, HY_IMPL_TO_ANY_RANK = 2 };

/* What follows from the shape of a migrating field. */
typedef struct hy_impl_migrant {
    int64_t point_bytes;
    hy_impl_job
        gather; /* of one listed point, to where it is dense; the bases and the list are filled in for each use */
} hy_impl_migrant;

typedef struct hy_impl_migration {
    HY_IMPL_VECTOR(hy_impl_migrant) migrants; /* by field */
    int32_t *slots;                           /* by rank: 1 + its place in `out`, or 0 */
    hy_impl_parcels out, in;
    hy_impl_numbers firsts, list_offsets;
    hy_impl_buffers copied, lists, far, headers; /* all where the host reaches them */
    char *list_base, *header_base;
    HY_IMPL_VECTOR(int32_t) leaving;
    hy_impl_mail mail;              /* from ranks that are no neighbours, until it is delivered */
    int mailed;                     /* all ranks have sent theirs */
    hy_impl_delivery deliveries[2]; /* the last may be the next one's input */
    int latest, delivered;
    hy_impl_buffers arrays[2]; /* a delivery takes those of the one before, unless they are in use */
} hy_impl_migration;

/* A layer of a field, while moves are being put in order. */
typedef struct hy_impl_sorted_layer {
    int64_t level, place, field; /* the first two are the keys */
    const hy_impl_piece *piece;
    const hy_impl_layer *layer;  /* NULL when packing */
    int64_t first_plane, planes; /* of the piece, along the slowest axis; 0 unless it is cut into slabs */
} hy_impl_sorted_layer;

struct hy_halo {
    hy_impl_object object; /* first, so that the two pointers are one */
    hy_impl_port port;
    hy_impl_pattern *pattern;
    hy_impl_channel *channels; /* as the pattern's peers; that of this rank itself has only a route */
    uint64_t *collected;       /* likewise: the stamp of the last round in which a need could read the peer's message */
    int64_t *to_pack;          /* likewise: see send_early.h */
    int peer_count;
    int64_t address_capacity;
    hy_impl_buffers self_buffers;
    char *self_buffer;

    /* What stays as it is while a call repeats. */
    HY_IMPL_OWN_LINE hy_impl_schedule *schedule; /* NULL if the round failed before it had one */
    const hy_impl_leg *legs, *legs_on_node, *legs_end;
    hy_impl_workers workers; /* of the call that the method is for */
    hy_impl_form form;
    hy_impl_method method;
    hy_impl_choices choices;
    hy_impl_tuner *tuner; /* if there are any choices */
    int may_expose;       /* the bindings depend on the fields' addresses */
    int sends_early;      /* of the latest round of contributions */
    int packs_by_peer;    /* the thread that issues packs each message just before it sends it */

    /* The round in flight, as every need and contribution reads it. */
    HY_IMPL_OWN_LINE int timed;           /* for the tuner */
    int measured;                         /* for that, a profiler or the report */
    uint64_t stamp;                       /* counts the rounds that were begun or opened */
    HY_IMPL_OWN_LINE hy_impl_lock poller; /* held by the need that polls for the others */

    /* The same for the thread that drives it. */
    HY_IMPL_OWN_LINE double started;
    double copy_started, own_seconds;
    int discarded;                   /* it sends nothing, and is not used up */
    int self_unpacked, all_unpacked; /* before every message was complete */
    int migrates;                    /* 0, or how far */
    int needed;                      /* some ghosts have been asked for before end; with the driver lock */

    HY_IMPL_VECTOR(hy_impl_schedule *) schedules;
    int64_t next_varying;
    int64_t next_schedule;  /* to be replaced, once there are enough */
    hy_impl_legs bare_legs; /* of a round without a schedule */
    HY_IMPL_VECTOR(hy_impl_sorted_layer) sorted_layers;
    hy_impl_tuner tuners[3][24]; /* for the host, a device and contributions; by size */

    /* Direct reads. */
    HY_IMPL_VECTOR(hy_impl_exposed) exposed;
    hy_impl_work direct_work;
    uint64_t direct_key; /* of the lists that it was made for, or 0 */

    /* Contributions and needs. */
    hy_impl_tally packers;              /* see packers.h */
    hy_impl_tally copied[2];            /* by direction: the values that they have copied in this round */
    hy_impl_trails trails[2];           /* likewise */
    HY_IMPL_OWN_LINE int64_t visiting;  /* nanoseconds of their copying, if the round is measured */
    HY_IMPL_VECTOR(unsigned char) seen; /* with the option `check`: the points contributed, field by field */
    hy_impl_work gathered;              /* moves of several fragments; for the holder of the driver lock */

    hy_halo *original; /* of a local clone */
    hy_halo *clones[HY_MAX_LOCAL_CLONES];
    hy_impl_lock clones_lock;

    /* Buffers filled by hand, and migrations, which use the same schedule. */
    HY_IMPL_OWN_LINE hy_impl_schedule hand;
    const struct hy_impl_hand_steps *hand_steps;     /* of the latest such round */
    HY_IMPL_VECTOR(hy_impl_hand_link) hand_links[2]; /* by end */
    hy_impl_buffers counters, counts, arrivals;
    char *counter_base, *count_base, *arrival_base;
    int hand_on_device;
    int received;                 /* the last round was one, and succeeded */
    hy_impl_migration *migration; /* NULL until the first */
};

typedef struct hy_impl_halo_call {
    hy_impl_call call; /* first, like `object` */
    int kind, variant;
    const hy_field *fields;
    int count;
    hy_status inherited;                         /* the failure of an earlier round of the same call */
    const void *list;                            /* the capacities of buffers, or a migration's destinations */
    const struct hy_impl_hand_steps *hand_steps; /* for those two kinds */
} hy_impl_halo_call;

/* What a round filled by hand, or a migration, does in its own way. The call brings them, so that a file which makes no
 * such call does not compile them. */
typedef struct hy_impl_hand_steps {
    hy_status (*schedule)(hy_halo *halo, const hy_impl_halo_call *call);
    hy_status (*open)(hy_halo *halo);  /* once the buffers are there */
    hy_status (*close)(hy_halo *halo); /* once they are filled by hand */
    hy_status (*receive)(hy_halo *halo, const hy_impl_workers *workers);
} hy_impl_hand_steps;

static inline hy_halo *hy_impl_halo_of(hy_impl_object *object) {
    return (hy_halo *)(void *)object;
}

/* The address table has two entries for each peer and direction: the message's buffer, and the same again for the parts
 * that could travel in place. An entry is NULL in a round that has nothing to copy there. */
static inline int hy_impl_buffer_entry(int peer, int direction, int could_be_in_place) {
    return 4 * peer + 2 * direction + could_be_in_place;
}

/* Then it has a field's arrays: its data and its ghosts, or its blocks. */
static inline int64_t hy_impl_field_entry(const hy_halo *halo, int64_t f, int array) {
    return 4 * (int64_t)halo->peer_count + hy_impl_max(halo->pattern->blocks.count, 2) * f + array;
}

static inline void hy_impl_set_buffer_entries(hy_halo *halo, int peer, int direction, char *buffer, int in_place) {
    char **entries = halo->port.addresses + hy_impl_buffer_entry(peer, direction, 0);
    entries[0] = buffer;
    entries[1] = in_place ? NULL : buffer;
}

/* A message that is contiguous as a whole is worth leaving where it lies from this size up. */
static inline int64_t hy_impl_least_in_place(const hy_halo *halo) {
    return halo->object.log.options.in_place_bytes / 16;
}

/* The end that a round reads when sending, or writes when receiving. */
static inline int hy_impl_side_for(int kind, int direction) {
    return (kind > 0) != (direction == HY_IMPL_IN);
}

#endif
