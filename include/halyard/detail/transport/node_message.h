/* Node messages. Under the option lockstep, the ranks of a node fill one shared buffer for each other node, and the
 * rank that completes a count sends it. One rank of the other node receives it into shared memory and raises a flag.
 * over_node.h puts a channel's data in and takes it out; node_connect.h makes the buffers.
 *
 * Every rank with a channel between the two nodes joins the count in every round, even with nothing to add, and ends
 * the round only when the other node's message is here. That node sends message n + 1 after it has had message n. So
 * no rank starts n + 2 before n has been filled, sent and read, and two buffers in turn are enough. */
#ifndef HALYARD_DETAIL_TRANSPORT_NODE_MESSAGE_H
#define HALYARD_DETAIL_TRANSPORT_NODE_MESSAGE_H

#include "channel.h"
#include "node_trial.h"

/* A message starts with the times of its node's last trial. Then come an entry for each channel, and the data. */
#define HY_IMPL_NODE_ENTRIES_AT 32

typedef struct hy_impl_node_entry {
    int64_t round;  /* the last in which the channel added data to this buffer */
    int32_t slot;   /* of its signature; see mpi_chunks.h */
    int32_t offset; /* of the data */
} hy_impl_node_entry;

/* In shared memory, for one other node. The first two are by the parity of the message's number. */
typedef struct hy_impl_node_counts {
    HY_IMPL_OWN_LINE int64_t bytes[2];  /* of data, reserved so far */
    int ranks[2];                       /* that have joined */
    int64_t times[HY_IMPL_NODE_LIMITS]; /* of the last trial, summed over those ranks */
    HY_IMPL_OWN_LINE uint32_t received; /* the number of the other node's latest message */
} hy_impl_node_counts;

/* This rank's view of the messages to and from one other node. */
typedef struct hy_impl_node_message {
    hy_impl_node_counts *counts;
    uint32_t *joined;    /* for warnings, by place on the node: 0, or 1 + twice the last message that a rank joined */
    char *buffers[2][2]; /* by direction and parity */
    int64_t data_at, bytes;
    int ranks;                 /* of this node, that fill it */
    int peer;                  /* one of this rank's on the other node */
    int receivers[2], tags[2]; /* by direction */
    int64_t most;              /* the room for each channel */
    int64_t chosen, limit;     /* the longest message that shares: outside a trial, and in the round in hand */
    uint32_t number;           /* counts the rounds whose limit was not 0 */
    int awaited;               /* the other node's has yet to come */
    MPI_Request requests[2];
} hy_impl_node_message;

/* All those of a halo in which this rank has a part. */
typedef struct hy_impl_node_messages {
    HY_IMPL_VECTOR(hy_impl_node_message) list;
    MPI_Comm comm;
    hy_impl_segment segment;
    hy_impl_timings trial;
} hy_impl_node_messages;

static inline char *hy_impl_node_buffer_of(const hy_impl_node_message *message, int direction) {
    return message->buffers[direction][message->number & 1];
}

static inline hy_impl_node_entry *hy_impl_node_entries(const hy_impl_node_message *message, int direction) {
    return (hy_impl_node_entry *)(void *)(hy_impl_node_buffer_of(message, direction) + HY_IMPL_NODE_ENTRIES_AT);
}

/* The step of the trial that a round is, or -1. */
static inline int hy_impl_node_trial_step(const hy_impl_port *port, int64_t round) {
    return port->object->log.options.tune == HY_OFF ? -1 : hy_impl_node_trial_step_of(round);
}

/* Starts a round, before its channels do. */
static HY_IMPL_APART hy_status hy_impl_node_messages_post(hy_impl_port *port) {
    hy_impl_node_messages *all = port->node_messages;
    hy_impl_log *log = &port->object->log;
    if (hy_impl_node_trial_step(port, port->round) >= 0)
        all->trial.started = hy_impl_now();
    for (hy_impl_node_message *message = all->list.at; message < HY_IMPL_END(all->list); ++message) {
        message->awaited = message->limit > 0;
        message->number += (uint32_t)message->awaited;
        if (message->awaited && message->receivers[HY_IMPL_IN] == log->rank)
            HY_IMPL_TRY(
                HY_IMPL_MPI(log, MPI_Irecv(hy_impl_node_buffer_of(message, HY_IMPL_IN), (int)message->bytes, MPI_BYTE,
                                           MPI_ANY_SOURCE, message->tags[HY_IMPL_IN] + (int)(message->number & 1),
                                           all->comm, &message->requests[HY_IMPL_IN])));
    }
    return HY_OK;
}

/* Joins each count, once this rank's channels have added their data. Release: that data. Acquire: the other ranks', for
 * the one that completes the count and sends. */
static HY_IMPL_APART hy_status hy_impl_node_messages_send(hy_impl_port *port) {
    hy_impl_node_messages *all = port->node_messages;
    hy_impl_log *log = &port->object->log;
    if (!all)
        return HY_OK;
    const int votes = hy_impl_node_trial_step(port, port->round) == HY_IMPL_NODE_VOTE;
    for (hy_impl_node_message *message = all->list.at; message < HY_IMPL_END(all->list); ++message) {
        hy_impl_node_counts *counts = message->counts;
        const int parity = (int)(message->number & 1);
        if (message->limit == 0)
            continue;
        for (int k = 0; votes && k < HY_IMPL_NODE_LIMITS; ++k)
            (void)HY_IMPL_ADD(&counts->times[k], all->trial.times[k] - all->trial.last_times[k]);
        HY_IMPL_POKE(&message->joined[port->object->group->node_rank], 2 * message->number + 1);
        HY_IMPL_JITTER();
        if (HY_IMPL_COUNT(&counts->ranks[parity], 1) + 1 < message->ranks)
            continue;
        char *buffer = hy_impl_node_buffer_of(message, HY_IMPL_OUT);
        const int64_t bytes = message->data_at + HY_IMPL_PEEK(&counts->bytes[parity]);
        HY_IMPL_POKE(&counts->bytes[parity], 0);
        HY_IMPL_POKE(&counts->ranks[parity], 0);
        for (int k = 0; k < HY_IMPL_NODE_LIMITS; ++k)
            ((int64_t *)(void *)buffer)[k] = HY_IMPL_PEEK(&counts->times[k]);
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Isend(buffer, (int)bytes, MPI_BYTE, message->receivers[HY_IMPL_OUT],
                                               message->tags[HY_IMPL_OUT] + parity, all->comm,
                                               &message->requests[HY_IMPL_OUT])));
    }
    return HY_OK;
}

/* Sets *pending while a message has yet to come, or one that this rank sent has yet to leave. Release and acquire: the
 * message, from the rank that received it to the others. */
static HY_IMPL_APART hy_status hy_impl_node_messages_test(hy_impl_port *port, int *pending) {
    hy_impl_node_messages *all = port->node_messages;
    hy_impl_log *log = &port->object->log;
    if (!all)
        return HY_OK;
    for (hy_impl_node_message *message = all->list.at; message < HY_IMPL_END(all->list); ++message) {
        for (int direction = HY_IMPL_IN, done = 0; direction >= HY_IMPL_OUT; --direction) {
            if (message->requests[direction] == MPI_REQUEST_NULL)
                continue;
            if (!hy_impl_may_call_mpi(log->ctx))
                return HY_ERR_THREAD;
            HY_IMPL_TRY(hy_impl_request_test(log, &message->requests[direction], &done));
            if (done && direction == HY_IMPL_IN)
                HY_IMPL_RELEASE(&message->counts->received, message->number);
            *pending |= !done;
        }
        message->awaited =
            message->awaited && !hy_impl_reached(HY_IMPL_ACQUIRE(&message->counts->received), message->number);
        *pending |= message->awaited;
    }
    return HY_OK;
}

static inline void hy_impl_node_messages_set_limits(hy_impl_port *port, int64_t round) {
    hy_impl_node_messages *all = port->node_messages;
    const int step = hy_impl_node_trial_step(port, round);
    for (hy_impl_node_message *message = all->list.at; message < HY_IMPL_END(all->list); ++message) {
        const int64_t limit = hy_impl_min(step < 0 ? message->chosen : hy_impl_node_trial_limit(step), message->most);
        port->unbound |= limit != message->limit;
        message->limit = limit;
    }
}

/* Ends a round. */
static HY_IMPL_APART void hy_impl_node_messages_finish(hy_impl_port *port) {
    hy_impl_node_messages *all = port->node_messages;
    const int step = hy_impl_node_trial_step(port, port->round);
    if (step >= 0 && step < HY_IMPL_NODE_VOTE)
        hy_impl_timings_record(&all->trial, step);
    for (int64_t m = 0; step == HY_IMPL_NODE_DECISION && m < all->list.count; ++m) {
        hy_impl_node_message *message = &all->list.at[m];
        int64_t times[HY_IMPL_NODE_LIMITS];
        memcpy(times, hy_impl_node_buffer_of(message, HY_IMPL_IN), sizeof times);
        for (int k = 0; k < HY_IMPL_NODE_LIMITS; ++k)
            times[k] += HY_IMPL_PEEK(&message->counts->times[k]);
        message->chosen = hy_impl_node_trial_winner(times);
    }
    hy_impl_node_messages_set_limits(port, port->round + 1);
}

/* Says whom the node messages wait for. Returns how many ranks that is. */
HY_IMPL_COLD static inline int hy_impl_node_messages_explain(const hy_impl_port *port, hy_impl_text *text) {
    int named = 0;
    const hy_impl_node_messages *all = port->node_messages;
    const hy_impl_group *group = port->object->group;
    for (const hy_impl_node_message *message = all->list.at; message < HY_IMPL_END(all->list); ++message) {
        for (int place = 0; place < group->node_size; ++place) {
            const uint32_t joined = HY_IMPL_PEEK(&message->joined[place]);
            if (joined && !hy_impl_reached(joined, 2 * message->number + 1) && named++ < HY_IMPL_NAMED_RANKS)
                hy_impl_text_add(text, "%srank %d to join a node message (lockstep)", named > 1 ? ", " : "",
                                 group->node_ranks[place]);
        }
        if (message->awaited && named++ < HY_IMPL_NAMED_RANKS)
            hy_impl_text_add(text, "%srank %d to receive the message of rank %d's node (lockstep)",
                             named > 1 ? ", " : "", message->receivers[HY_IMPL_IN], message->peer);
        if (message->requests[HY_IMPL_OUT] != MPI_REQUEST_NULL && named++ < HY_IMPL_NAMED_RANKS)
            hy_impl_text_add(text, "%srank %d to receive this node's message (lockstep)", named > 1 ? ", " : "",
                             message->receivers[HY_IMPL_OUT]);
    }
    return named;
}

#endif
