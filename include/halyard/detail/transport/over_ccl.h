/* The transport by NCCL or RCCL, between nodes and under lockstep. One group of sends and receives on the round's
 * stream serves all such channels, so the host does not wait for the device.
 *
 * NCCL pairs calls by their order alone, and a call that finds no partner blocks the stream. So the two ends first vote
 * in a handshake, and use NCCL only if both can and have the same round and signature. Otherwise the round goes on as
 * over_mpi.h would have started it, whose state this shares. So that file deals with every first call, failure and
 * mismatch. An end that cannot use NCCL does not wait for the other's vote until the round ends.
 *
 * Both ends time NCCL against MPI in the same rounds, and choose by the sums. While MPI is chosen they do not vote. */
#ifndef HALYARD_DETAIL_TRANSPORT_OVER_CCL_H
#define HALYARD_DETAIL_TRANSPORT_OVER_CCL_H

#include "ccl.h"
#include "handshake.h"
#include "over_mpi.h"
#include "trial.h"

/* In the channel's messages. The trial follows that of node messages: NCCL, then MPI, then a vote with the times. */
#define HY_IMPL_CCL_TRIAL_START 48
#define HY_IMPL_CCL_DECISION (2 * HY_IMPL_TRIAL_ROUNDS)

typedef struct hy_impl_ccl_vote {
    int64_t round;
    uint64_t signature; /* 0 if this end cannot use NCCL in this round */
    int64_t started;    /* by collectives, which must have the same places in NCCL's order at both ends */
    int64_t times[2];   /* of NCCL and of MPI in the last trial; 0 if NCCL was not used in it */
} hy_impl_ccl_vote;

typedef struct hy_impl_ccl_link {
    const hy_impl_p2p *p2p; /* while the channel is bound to this transport, or else NULL */
    int agreed;             /* this round's data goes by NCCL */
    int tried;              /* some round of the trial did */
    int mpi_chosen;
    hy_impl_ccl_vote vote;
    hy_impl_timings trial;
} hy_impl_ccl_link;

/* Those of one halo. */
typedef struct hy_impl_ccl_links {
    int64_t index; /* of the communicator in the context */
    hy_impl_ccl_link *links;
    hy_impl_primitive *calls; /* room for two a link */
    int64_t count;            /* of the calls of the round in hand */
    int served, used;         /* in the last round; in any that was not captured */
    int promised;             /* the round in hand has voted for NCCL, so a peer may have queued it */
} hy_impl_ccl_links;

/* The step of the trial that the channel's message `number` is, or -1. */
static inline int hy_impl_ccl_trial_step(const hy_impl_channel *channel, uint32_t number) {
    const int tunes = channel->port->object->log.options.tune != HY_OFF;
    return tunes ? hy_impl_trial_step(number, HY_IMPL_CCL_TRIAL_START, HY_IMPL_CCL_DECISION) : -1;
}

/* Whether the channel's next round starts with a vote. Both ends find the same. */
static inline int hy_impl_ccl_votes_next(const hy_impl_channel *channel) {
    const int step = hy_impl_ccl_trial_step(channel, channel->number + 1);
    return step < 0 ? !channel->ccl->mpi_chosen : step < HY_IMPL_TRIAL_ROUNDS || step == HY_IMPL_CCL_DECISION;
}

/* Gives both directions of the channel a buffer in device memory. */
static inline hy_status hy_impl_ccl_get_buffers(hy_impl_channel *channel, hy_impl_p2p *p2p) {
    hy_impl_executor *exec = &channel->port->exec;
    for (int direction = 0; direction < 2; ++direction) {
        hy_impl_direction *way = direction == HY_IMPL_OUT ? &channel->out : &channel->in;
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &p2p->device_buffers[direction], exec->device->spaces[HY_MEMORY_DEVICE],
                                        way->message->bytes, &way->data));
    }
    return HY_OK;
}

/* The data lies in device memory. If the round goes by MPI after all, it is staged from there where need be. Opened
 * rounds are left out, since each rank fills them in an order of its own. */
static inline hy_status hy_impl_ccl_bind(hy_impl_channel *channel, void *state, int *bound) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    hy_impl_port *port = channel->port;
    if (!channel->ccl)
        return HY_OK;
    channel->ccl->p2p = NULL;
    if (port->exec.device != port->device || port->variable || port->object->form == HY_IMPL_OPENED ||
        !hy_impl_ccl_votes_next(channel))
        return HY_OK;
    HY_IMPL_TRY(hy_impl_p2p_bind(channel, state, bound));
    if (p2p->slot < 0)
        return HY_OK;
    if (hy_impl_p2p_space(channel)->memory != HY_MEMORY_DEVICE)
        HY_IMPL_TRY(hy_impl_ccl_get_buffers(channel, p2p));
    channel->ccl->p2p = p2p;
    return HY_OK;
}

/* Takes NCCL's turn, unless another round has it or waits for it. It is held from the vote until the calls are queued,
 * so that both ends queue their rounds in one order. */
static inline int hy_impl_ccl_take_turn(hy_impl_queue *queue, uint32_t *ticket) {
    uint32_t drawn = *ticket = HY_IMPL_ACQUIRE(&queue->serving);
    return HY_IMPL_SWAP_IF(&queue->drawn, &drawn, *ticket + 1);
}

/* `place` is the count of collectives, or -1 without the turn or a communicator. */
static inline hy_status hy_impl_ccl_send_vote(const hy_impl_channel *channel, int64_t place) {
    hy_impl_ccl_link *link = channel->ccl;
    const int able = channel->port->verdict == HY_OK && link->p2p && !link->p2p->left_behind && place >= 0;
    const hy_impl_ccl_vote vote = {channel->port->round,
                                   able ? channel->signature | 1 : 0,
                                   place,
                                   {link->tried ? link->trial.times[0] : 0, link->tried ? link->trial.times[1] : 0}};
    link->vote = vote;
    channel->port->ccl->promised |= able;
    return hy_impl_ccl_votes_next(channel) ? hy_impl_handshake_start(channel, &vote, sizeof vote) : HY_OK;
}

/* Lists a channel's send and receive. */
static inline void hy_impl_ccl_add(hy_impl_channel *channel) {
    hy_impl_ccl_links *all = channel->port->ccl;
    const hy_impl_primitive calls[2] = {
        {HY_IMPL_SEND, HY_U8, HY_SUM, channel->peer, channel->out.data, NULL, channel->out.message->bytes},
        {HY_IMPL_RECV, HY_U8, HY_SUM, channel->peer, NULL, channel->in.data, channel->in.message->bytes}};
    for (int direction = 0; direction < 2; ++direction)
        if (calls[direction].count > 0)
            all->calls[all->count++] = calls[direction];
    if (calls[HY_IMPL_OUT].count > 0)
        channel->route = hy_impl_route(HY_VIA_NCCL, "lockstep is on, and every rank has a GPU of its own");
    channel->port->object->transports |= 1U << channel->route.transport;
}

/* Waits for the peer's vote if it matters, and lists the calls if the two agree. */
static inline hy_status hy_impl_ccl_count_votes(hy_impl_channel *channel) {
    hy_impl_ccl_link *link = channel->ccl;
    const hy_impl_ccl_vote *ours = &link->vote;
    const int before = link->agreed;
    link->agreed = 0;
    if (ours->signature && hy_impl_ccl_votes_next(channel)) {
        hy_impl_ccl_vote theirs;
        HY_IMPL_TRY(hy_impl_handshake_await(channel));
        hy_impl_handshake_read(channel, &theirs, sizeof theirs);
        link->agreed =
            ours->signature == theirs.signature && ours->round == theirs.round && ours->started == theirs.started;
    }
    if (link->agreed)
        hy_impl_ccl_add(channel);
    else if (before && link->p2p && channel->port->verdict == HY_OK && channel->out.message->bytes > 0)
        channel->route = hy_impl_p2p_route(channel);
    return HY_OK;
}

/* Queues the calls that are listed. */
static inline hy_status hy_impl_ccl_links_run(hy_impl_port *port) {
    hy_impl_ccl_links *all = port->ccl;
    int previous = 0;
    if (all->count == 0)
        return HY_OK;
    all->used |= !port->exec.captures;
    HY_IMPL_TRY(hy_impl_exec_enter(&port->exec, 1, &previous));
    hy_status status = hy_impl_ccl_check(&port->exec, all->index);
    if (status == HY_OK)
        status = hy_impl_ccl_run(&port->exec, all->index, all->calls, all->count, 0, "halo exchange");
    return hy_impl_exec_leave(&port->exec, previous, status);
}

static inline hy_status hy_impl_ccl_post(hy_impl_channel *channel, void *state) {
    hy_impl_p2p *p2p = (hy_impl_p2p *)state;
    if (!channel->ccl->agreed)
        return hy_impl_p2p_post(channel, state);
    p2p->previous_round = p2p->round;
    p2p->round = channel->port->round;
    channel->in.pending = 0;
    return HY_OK;
}

static inline hy_status hy_impl_ccl_send(hy_impl_channel *channel, void *state) {
    return channel->ccl->agreed ? HY_OK : hy_impl_p2p_send(channel, state);
}

/* MPI must win by a tenth, since the times leave out that it keeps the host waiting. */
static inline void hy_impl_ccl_decide(const hy_impl_channel *channel) {
    const int64_t *ours = channel->ccl->vote.times;
    hy_impl_ccl_vote theirs;
    hy_impl_handshake_read(channel, &theirs, sizeof theirs);
    channel->ccl->mpi_chosen = 10 * (ours[1] + theirs.times[1]) <= 9 * (ours[0] + theirs.times[0]);
}

/* Ends the channel's round, once its handshake is over. If it is on trial, the stream has been waited for. */
static inline void hy_impl_ccl_finish(const hy_impl_channel *channel) {
    hy_impl_ccl_link *link = channel->ccl;
    const int step = hy_impl_ccl_trial_step(channel, channel->number);
    if (step < 0) {
        channel->port->unbound |= hy_impl_ccl_trial_step(channel, channel->number + 1) == 0;
        return;
    }
    link->tried = (link->tried && step > 0) || link->agreed;
    if (step < HY_IMPL_CCL_DECISION)
        hy_impl_timings_record(&link->trial, step);
    else
        hy_impl_ccl_decide(channel);
    channel->port->unbound = 1;
}

/* clang-format off */
#define HY_IMPL_OVER_CCL(state) {state, 1, NULL, hy_impl_ccl_bind, NULL, hy_impl_ccl_post, hy_impl_ccl_send,           \
    hy_impl_p2p_test, NULL, NULL, NULL, NULL, NULL, NULL, NULL}
/* clang-format on */

#endif
