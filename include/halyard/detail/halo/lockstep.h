/* What a round does for all its peers at once under lockstep: node messages, and the group of NCCL calls. */
#ifndef HALYARD_DETAIL_HALO_LOCKSTEP_H
#define HALYARD_DETAIL_HALO_LOCKSTEP_H

#include "legs.h"

static inline int hy_impl_halo_in_lockstep(const hy_halo *halo) {
    return halo->port.lockstep && !halo->discarded;
}

/* Whether some leg times NCCL against MPI in its next round, or with `ahead` 0 in the present one. */
static inline int hy_impl_halo_tries_ccl(const hy_halo *halo, uint32_t ahead) {
    int tries = 0;
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_on_node; ++leg)
        tries |= hy_impl_ccl_trial_step(leg->channel, leg->channel->number + ahead) >= 0;
    return tries;
}

/* Votes, and queues NCCL behind the packing for the legs that agree. */
static inline hy_status hy_impl_halo_vote(hy_halo *halo, int64_t place) {
    const hy_impl_leg *leg = NULL;
    for (leg = halo->legs; leg < halo->legs_on_node; ++leg) {
        leg->channel->ccl->trial.started = hy_impl_now();
        HY_IMPL_TRY(hy_impl_ccl_send_vote(leg->channel, place));
    }
    for (leg = halo->legs; leg < halo->legs_on_node; ++leg)
        HY_IMPL_TRY(hy_impl_ccl_count_votes(leg->channel));
    halo->port.ccl->promised = halo->port.ccl->count > 0;
    return hy_impl_ccl_links_run(&halo->port);
}

/* If the vote leaves MPI any data, this waits for the stream. That also keeps NCCL and a GPU-aware MPI from working at
 * once: the two can deadlock. */
static inline hy_status hy_impl_halo_start_ccl(hy_halo *halo) {
    hy_impl_port *port = &halo->port;
    hy_impl_log *log = &halo->object.log;
    hy_impl_queue *queue = &log->ctx->ccl->queue;
    uint32_t ticket = 0;
    int waits = halo->migrates;
    if (!port->exec.captures && hy_impl_halo_tries_ccl(halo, 1))
        HY_IMPL_TRY(hy_impl_exec_sync(&port->exec));
    const int has_turn = hy_impl_ccl_take_turn(queue, &ticket);
    const hy_status status = hy_impl_halo_vote(halo, has_turn ? hy_impl_ccl_started(log, port->ccl->index) : -1);
    if (has_turn)
        HY_IMPL_RELEASE(&queue->serving, ticket + 1);
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg)
        waits |= leg < halo->legs_on_node ? !leg->channel->ccl->agreed : hy_impl_sends_by_mpi(leg->channel);
    return status == HY_OK && waits && !port->exec.captures ? hy_impl_exec_sync(&port->exec) : status;
}

/* Before the channels post. After a failure in *posted the other peers are still served, but not after one that is
 * returned, since the data may not be packed. */
static HY_IMPL_APART hy_status hy_impl_lockstep_start(hy_halo *halo, hy_status *posted) {
    HY_IMPL_TRY(halo->port.ccl ? hy_impl_halo_start_ccl(halo) : HY_OK);
    *posted = halo->port.node_messages ? hy_impl_node_messages_post(&halo->port) : HY_OK;
    return HY_OK;
}

static HY_IMPL_APART hy_status hy_impl_lockstep_finish(hy_halo *halo) {
    hy_impl_port *port = &halo->port;
    if (port->node_messages)
        hy_impl_node_messages_finish(port);
    if (!port->ccl)
        return HY_OK;
    if (!port->exec.captures && hy_impl_halo_tries_ccl(halo, 0))
        HY_IMPL_TRY(hy_impl_exec_sync(&port->exec));
    HY_IMPL_TRY(hy_impl_halo_await_handshakes(halo));
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_on_node; ++leg)
        hy_impl_ccl_finish(leg->channel);
    port->ccl->served = port->ccl->count > 0;
    port->ccl->count = port->ccl->promised = 0;
    return HY_OK;
}

static inline int hy_impl_lockstep_holds_tuner(const hy_halo *halo) {
    const hy_impl_port *port = &halo->port;
    return (port->node_messages && hy_impl_node_trial_step(port, port->round) >= 0) || (port->ccl && port->ccl->served);
}

#endif
