/* Giving a halo's channels to NCCL, and taking them back.
 *
 * NCCL connects two ranks at their first message. It then blocks the host without advancing MPI, for the peer and for
 * any rank that the peer waits for. A round's votes do not reach that far. So creation, where all ranks are present,
 * sends an empty message each way on every link, and no round connects. */
#ifndef HALYARD_DETAIL_TRANSPORT_CCL_CONNECT_H
#define HALYARD_DETAIL_TRANSPORT_CCL_CONNECT_H

#include "over_ccl.h"

/* Channels that NCCL could serve. */
static inline int hy_impl_channel_is_remote(const hy_impl_channel *channel) {
    return !channel->mailbox && channel->peer != channel->port->object->group->rank;
}

/* Also lists the empty messages. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_links_make(hy_impl_port *port, hy_impl_channel *channels, int count,
                                                            int64_t index) {
    hy_impl_log *log = &port->object->log;
    hy_impl_ccl_links *all = port->ccl = HY_IMPL_NEW(log, hy_impl_ccl_links, 1);
    if (!all || (all->links = HY_IMPL_NEW(log, hy_impl_ccl_link, count)) == NULL ||
        (all->calls = HY_IMPL_NEW(log, hy_impl_primitive, 2 * (int64_t)count)) == NULL)
        return HY_ERR_MEMORY;
    all->index = index;
    for (int k = 0; k < count; ++k) {
        if (!hy_impl_channel_is_remote(&channels[k]))
            continue;
        hy_impl_primitive empty = {HY_IMPL_SEND, HY_U8, HY_SUM, channels[k].peer, NULL, NULL, 0};
        all->calls[all->count++] = empty;
        empty.verb = HY_IMPL_RECV;
        all->calls[all->count++] = empty;
        channels[k].ccl = &all->links[k];
    }
    return HY_OK;
}

/* Collective. Aborts the communicator unless all ranks succeeded. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_agree(hy_impl_port *port, int64_t index, hy_status own) {
    hy_impl_log *log = &port->object->log;
    const hy_status status = hy_impl_agree(log, port->object->group->comm, own);
    if (status != HY_OK)
        (void)hy_impl_ccl_abort(log, port->device, index); /* the first failure is the one to return */
    return status;
}

/* Collective, with the device selected. Queues the calls that are listed, and waits for them, with no deadline. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_links_greet(hy_impl_port *port, const hy_impl_executor *exec,
                                                             int64_t index) {
    hy_impl_waiter waiter = hy_impl_waiter_for(exec->log, "NCCL to finish its earlier work, and connect the halo");
    const hy_impl_ccl_links *all = port->ccl;
    hy_status status = HY_OK;
    waiter.no_deadline = 1;
    HY_IMPL_TRY(hy_impl_ccl_agree(port, index, hy_impl_ccl_check(exec, index)));
    HY_IMPL_TRY(hy_impl_ccl_agree(port, index,
                                  all ? hy_impl_ccl_run(exec, index, all->calls, all->count, 0, "connect") : HY_OK));
    for (int done = !all; !done && status == HY_OK;) {
        status = hy_impl_gpu_event_done(exec->log, exec->device, exec->log->ctx->ccl->last_event, &done);
        hy_impl_keep_first(&status, hy_impl_wait(&waiter));
    }
    return hy_impl_ccl_agree(port, index, status);
}

/* Collective, with NCCL's turn. The messages get a stream of their own, since they wait for NCCL's earlier work. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_links_connect(hy_impl_port *port, hy_impl_channel *channels, int count,
                                                               int64_t index) {
    hy_impl_log *log = &port->object->log;
    hy_impl_executor exec;
    memset(&exec, 0, sizeof exec);
    exec.log = log;
    exec.device = port->device;
    int previous = exec.device->number;
    hy_status status = hy_impl_gpu_enter(log, exec.device, &previous);
    if (status == HY_OK && count > 0)
        status = hy_impl_ccl_links_make(port, channels, count, index);
    if (status == HY_OK && count > 0)
        status = hy_impl_gpu_stream_create(log, exec.device, &exec.stream);
    status = hy_impl_agree(log, port->object->group->comm, status);
    if (status == HY_OK)
        status = hy_impl_ccl_links_greet(port, &exec, index);
    if (port->ccl)
        port->ccl->count = 0;
    hy_status freed = exec.stream ? hy_impl_gpu_stream_destroy(log, exec.device, exec.stream) : HY_OK;
    freed = hy_impl_gpu_leave(log, exec.device, previous, freed);
    return status != HY_OK ? status : hy_impl_agree(log, port->object->group->comm, freed);
}

/* The longest pause after each try for NCCL's turn doubles, from 0.1 ms to 0.2 s. */
#define HY_IMPL_CCL_TRIES 12

/* Collective. Takes NCCL's turn on all ranks, at the same place in its order, or on none. Other threads may have it on
 * some, so all ranks let go, and try again after the same random pause. A round that keeps it may be waiting for this
 * very thread, so the tries are counted, but not while another halo connects. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_take_turn_together(hy_impl_log *log, MPI_Comm comm, int64_t index,
                                                                    uint32_t *ticket, int *taken) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "another halo to be connected in NCCL");
    waiter.no_deadline = 1;
    for (int tries = 0; tries < HY_IMPL_CCL_TRIES;) {
        const int has_turn = hy_impl_ccl_take_turn(&ccl->queue, ticket);
        const int64_t place = has_turn ? hy_impl_ccl_started(log, index) : -1;
        int64_t most[4] = {place, -place, HY_IMPL_PEEK(&ccl->connecting),
                           (int64_t)hy_impl_hash((uintptr_t)log, (uint64_t)(1e9 * hy_impl_now()))};
        const hy_status status = hy_impl_vote(log, comm, most, 4, MPI_MAX);
        *taken = status == HY_OK && most[0] >= 0 && most[0] == -most[1];
        if (*taken)
            return HY_OK;
        if (has_turn)
            HY_IMPL_RELEASE(&ccl->queue.serving, *ticket + 1);
        HY_IMPL_TRY(status);
        const double until = hy_impl_now() + 1e-4 * (1 << tries) * (double)(most[3] & 255) / 255;
        do
            HY_IMPL_TRY(hy_impl_wait(&waiter));
        while (hy_impl_now() < until);
        tries += !most[2];
    }
    return HY_OK;
}

/* Collective. `count` is 0 on a rank with no remote channel. Sets *why_not if the halo goes without NCCL. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_links_open(hy_impl_port *port, hy_impl_channel *channels, int count,
                                                            int64_t index, const char **why_not) {
    hy_impl_log *log = &port->object->log;
    hy_impl_ccl *ccl = log->ctx->ccl;
    uint32_t ticket = 0;
    int taken = 0;
    HY_IMPL_TRY(hy_impl_ccl_take_turn_together(log, port->object->group->comm, index, &ticket, &taken));
    if (!taken) {
        *why_not = "a round over NCCL was in flight at its creation";
        if (port->object->group->rank == 0)
            hy_impl_say(log, HY_OK, "this halo goes without NCCL, since %s; end such rounds first", *why_not);
        return HY_OK;
    }
    HY_IMPL_POKE(&ccl->connecting, 1);
    const hy_status status = hy_impl_ccl_links_connect(port, channels, count, index);
    HY_IMPL_POKE(&ccl->connecting, 0);
    HY_IMPL_RELEASE(&ccl->queue.serving, ticket + 1);
    return status;
}

/* For a broken halo: aborts the communicator, if this rank's stream or a peer's may be waiting in it. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_links_abandon(hy_impl_port *port) {
    hy_impl_ccl_links *all = port->ccl;
    int idle = 0;
    if (!all->promised && (!all->used || (hy_impl_exec_idle(&port->exec, &idle) == HY_OK && idle)))
        return HY_OK;
    all->used = all->promised = 0;
    return hy_impl_ccl_abort(&port->object->log, port->device, all->index);
}

HY_IMPL_COLD static inline void hy_impl_ccl_links_free(const hy_impl_port *port) {
    if (port->ccl) {
        free(port->ccl->links);
        free(port->ccl->calls);
    }
    free(port->ccl);
}

#endif
