/* A transfer by NCCL or RCCL, on the round's stream. */
#ifndef HALYARD_DETAIL_COLLECTIVE_BY_CCL_H
#define HALYARD_DETAIL_COLLECTIVE_BY_CCL_H

#include "../transport/ccl.h"
#include "ccl_connections.h"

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
    if (transfer.kind == HY_ALLREDUCE || !hy_impl_ccl_chooses(&transfer))
        return hy_impl_calls_expand(calls, &transfer);
    const int gathers = transfer.kind == HY_ALLGATHER;
    copy->bytes = 0;
    return hy_impl_calls_add(calls, &transfer, gathers ? HY_IMPL_ALLGATHER : HY_IMPL_REDUCE_SCATTER, 0, transfer.from,
                             transfer.to, transfer.offsets[gathers][1]);
}

/* Lists an empty message each way with every other rank. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_list_all_pairs(hy_impl_calls *calls,
                                                                const hy_impl_transfer *transfer) {
    for (int k = 2; k < 2 * transfer->ranks; ++k) {
        const int peer = (transfer->rank + k / 2) % transfer->ranks;
        const hy_impl_primitive empty = {k % 2 ? HY_IMPL_SEND : HY_IMPL_RECV, HY_U8, HY_SUM, peer, NULL, NULL, 0};
        HY_IMPL_PUSH(calls->log, calls->list, empty);
    }
    return HY_OK;
}

/* With the executor's device selected. A transfer without data leaves the ring unconnected, and one that is captured
 * may get another algorithm, so neither is noted. The own copy comes last, since peers may already wait in NCCL. */
static inline hy_status hy_impl_ccl_start(hy_impl_executor *exec, int64_t index, hy_impl_connections *known,
                                          hy_impl_calls *calls, const hy_impl_transfer *transfer) {
    const int64_t key = hy_impl_connection_key(transfer);
    hy_impl_own_copy copy;
    known->used = 1;
    HY_IMPL_TRY(hy_impl_ccl_list(calls, *transfer, &copy));
    if (HY_IMPL_RARELY(!hy_impl_connections_serve(known, key))) {
        HY_IMPL_TRY(transfer->kind == HY_ALLTOALL ? hy_impl_ccl_list_all_pairs(calls, transfer) : HY_OK);
        if (!exec->captures && (calls->list.count > 0 || hy_impl_ccl_chooses(transfer)))
            HY_IMPL_TRY(hy_impl_connections_add(exec->log, known, key));
    }
    HY_IMPL_TRY(
        hy_impl_ccl_run(exec, index, calls->list.at, calls->list.count, 1, hy_impl_kind_name((int)transfer->kind)));
    return hy_impl_exec_copy(exec, copy.to, copy.from, copy.bytes);
}

#endif
