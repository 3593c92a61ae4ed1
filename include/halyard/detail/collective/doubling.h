/* Recursive doubling among the nodes' leaders. A message is a summary and its payload.
 *
 * In step k, two leaders whose numbers differ in bit k swap their messages, and both add the higher one's to the lower
 * one's. So the order of combination is fixed, and all get the same bits. If the number of leaders is no power of two,
 * some first hand their message to a neighbour, which later returns the total.
 *
 * A round in phases cannot pass anything on, since it gets only MPI's progress. Its leader instead announces itself: it
 * posts the messages of all steps at once, with its own signature in each. So every round has the same messages between
 * the same ranks, whatever form each rank gave it. */
#ifndef HALYARD_DETAIL_COLLECTIVE_DOUBLING_H
#define HALYARD_DETAIL_COLLECTIVE_DOUBLING_H

#include "../transport/group.h"
#include "payload.h"

#define HY_IMPL_DOUBLING_TAG 0

typedef enum hy_impl_step_role {
    HY_IMPL_SWAP,
    HY_IMPL_HAND_OVER, /* sends its message, and receives the total */
    HY_IMPL_TAKE_OVER, /* the neighbour's first step, which only receives, */
    HY_IMPL_HAND_BACK  /* and its last, which only sends */
} hy_impl_step_role;

typedef struct hy_impl_doubling_step {
    hy_impl_step_role role;
    int partner;             /* its rank in the communicator */
    int partner_is_lower;    /* its message is the left operand */
    MPI_Request requests[2]; /* the send and the receive */
} hy_impl_doubling_step;

typedef struct hy_impl_doubling {
    hy_impl_log *log;
    MPI_Comm comm;
    int64_t message_bytes; /* the room for each message */
    char *messages;        /* this leader's own, one for each step to receive into, and one to trim into */
    int step_count;        /* 0 on a rank that is no leader */

    hy_impl_summary *total; /* of the steps so far */
    int64_t payload_bytes;
    int step, posted; /* steps that are complete, and that have been started */
    hy_impl_doubling_step steps[32];
} hy_impl_doubling;

static inline hy_impl_summary *hy_impl_doubling_message(const hy_impl_doubling *doubling, int k) {
    return (hy_impl_summary *)(void *)(doubling->messages + k * doubling->message_bytes);
}

/* `ranks` has the rank of each leader, or is NULL if every rank is one. */
HY_IMPL_COLD static inline void hy_impl_doubling_add_step(hy_impl_doubling *doubling, hy_impl_step_role role,
                                                          const int *ranks, int leader, int partner) {
    const hy_impl_doubling_step step = {
        role, ranks ? ranks[partner] : partner, partner < leader, {MPI_REQUEST_NULL, MPI_REQUEST_NULL}};
    doubling->steps[doubling->step_count++] = step;
}

/* Lists the steps of one of `leaders`, and makes room for payloads of up to `limit` bytes. The first leaders form
 * pairs, as many as leave a power of two that swap. */
HY_IMPL_COLD static inline hy_status hy_impl_doubling_plan(hy_impl_doubling *doubling, const int *ranks, int leader,
                                                           int leaders, int64_t limit) {
    const int swapping = 1 << hy_impl_log2(leaders), pairs = leaders - swapping, paired = leader < 2 * pairs;
    if (paired && leader % 2 == 1) {
        hy_impl_doubling_add_step(doubling, HY_IMPL_HAND_OVER, ranks, leader, leader - 1);
    } else {
        if (paired)
            hy_impl_doubling_add_step(doubling, HY_IMPL_TAKE_OVER, ranks, leader, leader + 1);
        for (int bit = 1; bit < swapping; bit *= 2) {
            const int other = (paired ? leader / 2 : leader - pairs) ^ bit;
            hy_impl_doubling_add_step(doubling, HY_IMPL_SWAP, ranks, leader, other < pairs ? 2 * other : other + pairs);
        }
        if (paired)
            hy_impl_doubling_add_step(doubling, HY_IMPL_HAND_BACK, ranks, leader, leader + 1);
    }
    doubling->message_bytes = hy_impl_round_up((int64_t)sizeof(hy_impl_summary) + limit, 64);
    doubling->messages = HY_IMPL_NEW(doubling->log, char, (doubling->step_count + 2) * doubling->message_bytes);
    return doubling->messages ? HY_OK : HY_ERR_MEMORY;
}

/* Starts a round with message 0, which the caller fills before the first poll. */
static inline hy_impl_summary *hy_impl_doubling_start(hy_impl_doubling *doubling, int64_t payload_bytes) {
    doubling->payload_bytes = payload_bytes;
    doubling->step = doubling->posted = 0;
    return doubling->total = hy_impl_doubling_message(doubling, 0);
}

static inline hy_status hy_impl_doubling_send(hy_impl_doubling *doubling, hy_impl_doubling_step *step) {
    hy_impl_summary *sent = doubling->total;
    int64_t bytes = doubling->payload_bytes;
    if (hy_impl_payload_is_trimmed(&sent->first, bytes)) {
        sent = hy_impl_doubling_message(doubling, doubling->step_count + 1);
        sent->first = doubling->total->first;
        bytes = hy_impl_payload_trim(hy_impl_summary_data(sent), hy_impl_summary_data(doubling->total), bytes);
    }
    return HY_IMPL_MPI(doubling->log, MPI_Isend(sent, (int)hy_impl_summary_bytes(sent, bytes), MPI_BYTE, step->partner,
                                                HY_IMPL_DOUBLING_TAG, doubling->comm, &step->requests[0]));
}

/* Starts the next step. The send goes first, so that the receive is posted while it travels. */
static inline hy_status hy_impl_doubling_post(hy_impl_doubling *doubling) {
    hy_impl_doubling_step *step = &doubling->steps[doubling->posted++];
    if (step->role != HY_IMPL_TAKE_OVER)
        HY_IMPL_TRY(hy_impl_doubling_send(doubling, step));
    if (step->role == HY_IMPL_HAND_BACK)
        return HY_OK;
    return HY_IMPL_MPI(doubling->log,
                       MPI_Irecv(hy_impl_doubling_message(doubling, doubling->posted), (int)doubling->message_bytes,
                                 MPI_BYTE, step->partner, HY_IMPL_DOUBLING_TAG, doubling->comm, &step->requests[1]));
}

static inline hy_status hy_impl_doubling_announce(hy_impl_doubling *doubling, const hy_impl_signature *signature) {
    hy_impl_doubling_start(doubling, 0)->first = *signature;
    while (doubling->posted < doubling->step_count)
        HY_IMPL_TRY(hy_impl_doubling_post(doubling));
    return HY_OK;
}

/* Tests the steps that have been started, and starts no other. */
static inline hy_status hy_impl_doubling_test(hy_impl_doubling *doubling, int *done) {
    for (*done = 1; doubling->step < doubling->posted; ++doubling->step) {
        MPI_Request *requests = doubling->steps[doubling->step].requests;
        for (int k = 0; k < 2; ++k) {
            if (requests[k] != MPI_REQUEST_NULL)
                HY_IMPL_TRY(HY_IMPL_MPI(doubling->log, MPI_Test(&requests[k], done, MPI_STATUS_IGNORE)));
            if (!*done)
                return HY_OK;
        }
    }
    return HY_OK;
}

/* Takes the steps of a blocking round as far as it can. Once *done is set, `total` is that of all nodes. */
static inline hy_status hy_impl_doubling_poll(hy_impl_doubling *doubling, int *done) {
    for (*done = 1; doubling->step < doubling->step_count;) {
        const hy_impl_doubling_step *step = &doubling->steps[doubling->step];
        if (doubling->posted == doubling->step)
            HY_IMPL_TRY(hy_impl_doubling_post(doubling));
        HY_IMPL_TRY(hy_impl_doubling_test(doubling, done));
        if (!*done || step->role == HY_IMPL_HAND_BACK)
            return HY_OK;
        hy_impl_summary *own = doubling->total, *received = hy_impl_doubling_message(doubling, doubling->step);
        /* After a conflict, `own` may be the signature of a rank whose payload has another length. */
        if (hy_impl_payload_is_trimmed(&received->first, doubling->payload_bytes) &&
            !(own->first.flags & HY_IMPL_CONFLICT) && !hy_impl_signatures_differ(&own->first, &received->first))
            hy_impl_payload_restore(hy_impl_summary_data(received), doubling->payload_bytes);
        doubling->total = step->partner_is_lower ? received : own;
        hy_impl_summary *added = step->partner_is_lower ? own : received;
        char *payload = hy_impl_summary_data(doubling->total);
        if (step->role != HY_IMPL_HAND_OVER && hy_impl_summary_add(doubling->total, &added->first))
            hy_impl_payload_add(&own->first, payload, payload, hy_impl_summary_data(added), doubling->payload_bytes);
    }
    return HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_doubling_explain(const hy_impl_doubling *doubling, int ranks,
                                                         hy_impl_text *text) {
    hy_impl_text_add(text, "rank %d%s", doubling->steps[doubling->step].partner,
                     ranks > 2 ? ", or one that it waits for," : "");
}

#endif
