/* Setting a collective up with the other ranks, and taking it down alone. */
#ifndef HALYARD_DETAIL_COLLECTIVE_CREATE_H
#define HALYARD_DETAIL_COLLECTIVE_CREATE_H

#include "../transport/lifecycle.h"
#include "round.h"

static inline hy_impl_executor *hy_impl_collective_exec(hy_collective *coll, int k) {
    return k < 2 ? &coll->stagings[k].exec : &coll->exact_exec;
}

/* A round that was given up before its turn in NCCL's queue keeps its ticket, so later rounds time out too. */
HY_IMPL_COLD static inline hy_status hy_impl_collective_close(hy_impl_object *object) {
    hy_collective *coll = hy_impl_collective_of(object);
    if (object->broken)
        hy_impl_collective_abandon(object);
    for (int k = 0; k < 3; ++k)
        HY_IMPL_TRY(hy_impl_exec_abandon(hy_impl_collective_exec(coll, k)));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_collective_settled(hy_impl_object *object, int *settled) {
    hy_collective *coll = hy_impl_collective_of(object);
    HY_IMPL_TRY(hy_impl_notice_give(object, &coll->notice, &coll->node_buffer));
    if (!coll->mpi.orphaned)
        HY_IMPL_TRY(hy_impl_requests_test(&object->log, &coll->mpi.requests));
    HY_IMPL_TRY(hy_impl_agreement_settled(&coll->agreement, settled));
    *settled &= coll->mpi.requests.count == 0;
    for (int k = 0; k < 3 && *settled; ++k)
        HY_IMPL_TRY(hy_impl_exec_idle(hy_impl_collective_exec(coll, k), settled));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_collective_release(hy_impl_object *object) {
    hy_collective *coll = hy_impl_collective_of(object);
    hy_impl_log *log = &object->log;
    hy_status status = hy_impl_node_buffer_close(log, &coll->node_buffer);
    hy_impl_keep_first(&status, hy_impl_agreement_free(&coll->agreement));
    /* MPI would deliver a broken collective's stray messages to whichever communicator took the place of its own. */
    if (!object->broken)
        hy_impl_keep_first(&status, hy_impl_comm_free(log, &coll->mpi.comm));
    object->group->spoiled |= object->broken != HY_OK;
    hy_impl_keep_first(&status, hy_impl_buffer_free(log, &coll->packets));
    hy_impl_keep_first(&status, hy_impl_buffer_free(log, &coll->partials));
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &coll->exact_words));
    for (int k = 0; k < 4; ++k) {
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, &coll->stagings[k / 2].wires[k % 2]));
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, &coll->stagings[k / 2].owned[k % 2]));
    }
    for (int k = 0; k < 2; ++k) {
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, &coll->stagings[k].host_copy));
        free(coll->operands[k].fields.at);
        free(coll->operands[k].counts.at);
        free(coll->operands[k].offsets.at);
        hy_impl_work_free(&coll->operands[k].work);
    }
    for (int k = 0; k < 3; ++k)
        hy_impl_keep_first(&status, hy_impl_exec_free(hy_impl_collective_exec(coll, k)));
    /* MPI can neither cancel nor free a collective, so what an unfinished one uses is left to it. */
    if (coll->mpi.requests.count == 0) {
        free(coll->mpi.counts.at);
        free(coll->discovered.at);
    }
    free(coll->mpi.requests.at);
    free(coll->mpi.calls.list.at);
    free(coll->connections.keys.at);
    free(coll->cursors.at);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_collective_connect(hy_collective *coll) {
    hy_impl_log *log = &coll->object.log;
    const hy_impl_group *group = coll->object.group;
    int any_device = 0;
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, hy_impl_mpi_make_ops(log)));
    HY_IMPL_TRY(hy_impl_comm_duplicate(log, group->comm, &coll->mpi.comm));
    HY_IMPL_TRY(hy_impl_node_buffer_open(log, group, &coll->node_buffer, &coll->why_no_node_buffer));
    int64_t most[2] = {log->options.deadline_seconds > 0, coll->node_buffer.size};
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, most, 2, MPI_MAX));
    coll->any_deadline = (int)most[0];
    HY_IMPL_TRY(hy_impl_agreement_connect(&coll->agreement, most[1]));
    if (group->size == 1)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_probe_devices(log, group, &coll->device, &any_device, &coll->survey));
    return hy_impl_ccl_acquire(log, group, coll->device, &coll->ccl, &coll->why_no_ccl);
}

HY_API hy_status hy_collective_create(hy_context *ctx, MPI_Comm comm, const hy_options *options, hy_collective **out) {
    const hy_impl_steps steps = {hy_impl_collective_prepare, hy_impl_collective_agrees,  hy_impl_collective_digest,
                                 hy_impl_collective_share,   hy_impl_collective_round,   hy_impl_collective_take,
                                 hy_impl_collective_explain, hy_impl_collective_close,   hy_impl_collective_settled,
                                 hy_impl_collective_release, hy_impl_shortcut_in_flight, hy_impl_collective_abandon,
                                 hy_impl_collective_captured};
    const hy_impl_creation_args creation_args = {
        ctx, comm, NULL, options, HY_IMPL_COLLECTIVE_CREATE, sizeof(hy_collective), out != NULL};
    hy_impl_object *object = NULL;
    if (out)
        *out = NULL;
    hy_status status = hy_impl_object_create(&creation_args, &steps, &object);
    hy_collective *coll = hy_impl_collective_of(object);
    if (!coll)
        return status;
    for (int k = 0; k < 3; ++k)
        hy_impl_collective_exec(coll, k)->log = &object->log;
    coll->operands[HY_IMPL_INPUT].exec = coll->operands[HY_IMPL_RESULT].exec = &coll->stagings[0].exec;
    coll->mpi.comm = MPI_COMM_NULL;
    coll->ccl = -1;
    hy_impl_agreement_init(&coll->agreement, object, &coll->node_buffer);
    coll->mpi.calls.log = &object->log;
    coll->route = hy_impl_route(HY_VIA_NONE, "no round has run");
    if (status == HY_OK)
        status = hy_impl_collective_connect(coll);
    if (status == HY_OK && out)
        *out = coll;
    else
        (void)hy_impl_object_destroy(object); /* the first failure is the one to return */
    return status;
}

HY_API hy_status hy_collective_destroy(hy_collective *coll) {
    return coll ? hy_impl_object_destroy(&coll->object) : HY_OK;
}

#endif
