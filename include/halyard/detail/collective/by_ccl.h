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
    if (!transfer.even || (transfer.kind != HY_REDUCE_SCATTER && transfer.kind != HY_ALLGATHER))
        return hy_impl_calls_expand(calls, &transfer);
    const int gathers = transfer.kind == HY_ALLGATHER;
    copy->bytes = 0;
    return hy_impl_calls_add(calls, &transfer, gathers ? HY_IMPL_ALLGATHER : HY_IMPL_REDUCE_SCATTER, 0, transfer.from,
                             transfer.to, transfer.offsets[gathers][1]);
}

/* Whether the transfer could make NCCL connect ranks. The first of each kind counts as one that does, even if empty. */
static inline int hy_impl_ccl_may_connect(const hy_impl_connections *known, hy_impl_calls *calls,
                                          const hy_impl_transfer *transfer) {
    hy_impl_own_copy copy;
    int connects = !(known->kinds & 1U << transfer->kind) || hy_impl_ccl_list(calls, *transfer, &copy) != HY_OK;
    for (int64_t k = 0; k < calls->list.count && !connects; ++k)
        connects = !hy_impl_connections_serve(known, &calls->list.at[k]);
    return connects;
}

/* With the executor's device selected. Under capture NCCL may choose other algorithms, so those calls are not noted. */
static inline hy_status hy_impl_ccl_start(hy_impl_executor *exec, int64_t index, hy_impl_connections *known,
                                          hy_impl_calls *calls, const hy_impl_transfer *transfer) {
    hy_impl_own_copy copy;
    known->kinds |= 1U << transfer->kind;
    HY_IMPL_TRY(hy_impl_ccl_list(calls, *transfer, &copy));
    for (int64_t k = 0; k < calls->list.count && !exec->captures; ++k)
        HY_IMPL_TRY(hy_impl_connections_add(exec->log, known, &calls->list.at[k]));
    HY_IMPL_TRY(hy_impl_exec_copy(exec, copy.to, copy.from, copy.bytes));
    return hy_impl_ccl_run(exec, index, calls->list.at, calls->list.count, 1, hy_impl_kind_name((int)transfer->kind));
}

#endif
