/* The members of a collective. */
#ifndef HALYARD_DETAIL_COLLECTIVE_STATE_H
#define HALYARD_DETAIL_COLLECTIVE_STATE_H

#include "../memory/work.h"
#include "agreement.h"
#include "by_ccl.h"
#include "by_mpi.h"
#include "by_node.h"
#include "notice.h"

/* hy_allgather_discover puts this in `root`, so that a NULL `found` is refused and not taken for hy_allgather(NULL). */
#define HY_IMPL_DISCOVERS (-1)

/* Where a round's input comes from. */
typedef enum hy_impl_source {
    HY_IMPL_FIELDS,
    HY_IMPL_LENT,     /* a buffer that the user fills */
    HY_IMPL_PARTIALS, /* values from every thread */
    HY_IMPL_EXACT     /* the same, but summed by Halyard */
} hy_impl_source;

typedef struct hy_impl_collective_call {
    hy_impl_call call; /* first, so that the two pointers are one */
    hy_impl_source source;
    hy_operation operation;
    const hy_field *inputs, *results;
    int count;
    const void *mine;         /* HY_IMPL_PARTIALS */
    const hy_field *terms[2]; /* HY_IMPL_EXACT, which has `term_count` of them */
    int term_count;
} hy_impl_collective_call;

/* The input, or the result. Its wire is the flat bytes that the transfer reads or writes for it. */
typedef struct hy_impl_operand {
    HY_IMPL_VECTOR(hy_field) fields;
    hy_impl_numbers counts; /* the user's, if `counted` */
    hy_impl_numbers offsets;
    int counted;
    int64_t bytes;
    hy_impl_work work;      /* between the fields and the wire; empty if `direct` */
    hy_space *space;        /* of the fields */
    hy_space *wire_space;   /* of the wire */
    int owned;              /* the one field is Halyard's own: a buffer that it lends, or the partials' total */
    int direct;             /* the one field is itself the wire */
    char *place;            /* where that wire starts, if the field is the user's */
    char *buffer;           /* where the field is, if it is `owned` */
    hy_impl_executor *exec; /* the result shares the input's if both have one space and stream */
} hy_impl_operand;

/* An executor, and the buffers whose reuse it orders from one round to the next. */
typedef struct hy_impl_staging {
    hy_impl_executor exec;
    hy_impl_buffers wires[2], owned[2], host_copy;
} hy_impl_staging;

/* phases.h has their table. */
typedef enum hy_impl_phase {
    HY_IMPL_QUEUED, /* none has started */
    HY_IMPL_AGREE,
    HY_IMPL_DISCOVER,
    HY_IMPL_TRANSFER,
    HY_IMPL_TO_HOST,
    HY_IMPL_OVER
} hy_impl_phase;

/* How a round's data travels. */
typedef enum hy_impl_scheme {
    HY_IMPL_ALONE,      /* there is one rank */
    HY_IMPL_ON_NODE,    /* by_node.h */
    HY_IMPL_AS_PAYLOAD, /* with the signatures, between nodes */
    HY_IMPL_IN_PACKETS, /* packets.h */
    HY_IMPL_BY_MPI,
    HY_IMPL_BY_CCL
} hy_impl_scheme;

/* One thread's state in shortcut.h. */
typedef struct hy_impl_shortcut_thread {
    HY_IMPL_OWN_LINE hy_impl_lock inside;
    uint64_t sequence; /* of its latest round */
} hy_impl_shortcut_thread;

typedef struct hy_impl_shortcut {
    int team_size;  /* of the team that may take it, or 0 */
    uint64_t steps; /* the node buffer's, after the last round at the gate */
    hy_route route;
    HY_IMPL_OWN_LINE int in_mpi[2]; /* threads that may be calling MPI as they wait, in even and odd rounds */
    hy_impl_shortcut_thread threads[HY_IMPL_RANK_THREADS];
} hy_impl_shortcut;

struct hy_collective {
    hy_impl_object object;  /* first, so that the two pointers are one */
    hy_impl_device *device; /* the one that the ranks agreed on, or NULL */
    int any_deadline;       /* some rank has one */
    hy_survey survey;
    int64_t ccl; /* the index of its NCCL communicator in the context, or -1 */
    const char *why_no_ccl, *why_no_node_buffer;
    hy_impl_connections connections;
    hy_impl_signature proven; /* of the latest `unproven` round on which the ranks agreed */
    hy_impl_notice notice;
    hy_impl_node_buffer node_buffer;
    hy_impl_staging stagings[2];

    /* The plan: what follows from a call's arguments, kept while they repeat. */
    HY_IMPL_OWN_LINE int planned;
    int in_place, discovers;
    hy_impl_source source;
    hy_impl_form form;
    hy_operation operation;
    uint64_t names;
    hy_impl_operand operands[2];
    hy_impl_numbers cursors;
    hy_impl_signature signature;
    hy_impl_transfer transfer;
    hy_impl_scheme scheme;
    int on_device;   /* the transfer works on device memory */
    int unproven;    /* a round in phases that MPI's own collective may serve only once it repeats */
    int fixed_wires; /* the last round's serve again, and no stream has to be opened */
    int in_slot;     /* the input's wire is this rank's slot */
    hy_route planned_route;
    char *unpack_from; /* where the result is unpacked from */

    /* The round. */
    HY_IMPL_OWN_LINE char *wires[2];
    hy_route route;
    hy_impl_phase phase;
    int transfer_started;
    int any_polls;        /* some rank must stay out of MPI's blocking calls */
    unsigned polls;       /* that found the round unfinished */
    hy_impl_queue *queue; /* NCCL's, while the round holds a ticket in it */
    uint32_t ticket;
    int short_field; /* a result that is too short for the counts discovered, or -1 */
    int received;
    double started_at;
    hy_impl_buffer packets;
    hy_impl_mpi_run mpi;
    hy_impl_numbers discovered;
    hy_impl_agreement agreement;

    /* Partials and exact sums. */
    HY_IMPL_OWN_LINE hy_impl_buffer partials;
    int64_t partial_bytes;
    int partial_count;
    hy_field term_fields[2];
    int term_count;
    hy_impl_terms terms;
    hy_impl_executor exact_exec;
    hy_impl_buffers exact_words;
    hy_impl_shortcut shortcut;
};

static inline hy_collective *hy_impl_collective_of(hy_impl_object *object) {
    return (hy_collective *)(void *)object;
}

#endif
