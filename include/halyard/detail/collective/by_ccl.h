/* A transfer by NCCL or RCCL, on the round's stream. */
#ifndef HALYARD_DETAIL_COLLECTIVE_BY_CCL_H
#define HALYARD_DETAIL_COLLECTIVE_BY_CCL_H

#include "../memory/executor.h"
#include "../transport/ccl.h"
#include "transfer.h"

/* NCCL has minima and maxima of reals, but they drop NaNs. */
static inline int hy_impl_ccl_has_op(hy_op op, hy_type type) {
    const int integer = type >= HY_I8 && type <= HY_U64 && hy_impl_type_bytes((int)type) != 2;
    if (op == HY_MIN || op == HY_MAX)
        return integer;
    return (op == HY_SUM || op == HY_PROD) &&
           (integer || type == HY_F32 || type == HY_F64 || (op == HY_SUM && (type == HY_C32 || type == HY_C64)));
}

static inline hy_status hy_impl_ccl_list(hy_impl_calls *calls, hy_impl_transfer transfer, hy_impl_own_copy *copy) {
    transfer.type = transfer.type == HY_C32 ? HY_F32 : transfer.type == HY_C64 ? HY_F64 : transfer.type;
    *copy = hy_impl_own_copy_of(&transfer);
    calls->list.count = 0;
    if (!transfer.even || (transfer.kind != HY_REDUCE_SCATTER && transfer.kind != HY_ALLGATHER))
        return hy_impl_calls_expand(calls, &transfer);
    const int gathers = transfer.kind == HY_ALLGATHER;
    copy->bytes = 0;
    return hy_impl_calls_add(calls, &transfer, gathers ? HY_IMPL_ALLGATHER : HY_IMPL_REDUCE_SCATTER, 0, transfer.from,
                             transfer.to, transfer.offsets[gathers][1]);
}

/* Where the context keeps a communicator. Collectives hold this index, since any of them may abort the communicator. */
HY_IMPL_COLD static inline int64_t hy_impl_ccl_index(hy_impl_log *log, const void *comm) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    int64_t index = 0;
    hy_impl_take_lock(log, &ccl->lock);
    while (index < ccl->comms.count && ccl->comms.at[index].comm != comm)
        ++index;
    index = index < ccl->comms.count ? index : -1;
    hy_impl_unlock(&ccl->lock);
    return index;
}

static inline int64_t hy_impl_ccl_started(hy_impl_log *log, int64_t index) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    hy_impl_take_lock(log, &ccl->lock);
    const int64_t started = ccl->comms.at[index].comm ? ccl->comms.at[index].started : 0;
    hy_impl_unlock(&ccl->lock);
    return started;
}

/* With the executor's device selected. */
static inline hy_status hy_impl_ccl_start(hy_impl_executor *exec, int64_t index, hy_impl_calls *calls,
                                          const hy_impl_transfer *transfer) {
    hy_impl_ccl *ccl = exec->log->ctx->ccl;
    hy_impl_own_copy copy;
    HY_IMPL_TRY(hy_impl_ccl_list(calls, *transfer, &copy));
    HY_IMPL_TRY(hy_impl_exec_copy(exec, copy.to, copy.from, copy.bytes));
    hy_impl_take_lock(exec->log, &ccl->lock);
    ++ccl->comms.at[index].started;
    void *comm = ccl->comms.at[index].comm;
    const hy_status status = comm && calls->list.count > 0
                                 ? hy_impl_ccl_run(exec->log, comm, calls->list.at, (int)calls->list.count,
                                                   exec->stream, hy_impl_kind_name((int)transfer->kind))
                                 : HY_OK;
    hy_impl_unlock(&ccl->lock);
    if (!comm)
        return HY_IMPL_FAIL(exec->log, HY_ERR_DEVICE,
                            "NCCL was aborted for these ranks when a round in phases failed; create the collective "
                            "again, and it will go without NCCL");
    return status;
}

/* After a round that some ranks have queued and others have not. Its kernels would otherwise block their streams for
 * good, or meet those of a later round. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_abort(hy_impl_log *log, const hy_impl_device *device, int64_t index) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    int previous = 0;
    HY_IMPL_TRY(hy_impl_gpu_enter(log, device, &previous));
    hy_impl_take_lock(log, &ccl->lock);
    void *comm = ccl->comms.at[index].comm;
    const int code = comm ? ccl->table.destroy(ccl->table.self, comm, 1) : 0;
    ccl->comms.at[index].comm = NULL;
    hy_impl_unlock(&ccl->lock);
    return hy_impl_gpu_leave(log, device, previous, hy_impl_ccl_status(log, ccl, code, "abort"));
}

#endif
