/* The table for NCCL and RCCL alike, which share their names. The vendor's header comes first, and defines
 * hy_impl_ccl_stream. */
#ifndef HALYARD_DETAIL_GPU_CCL_CALLS_H
#define HALYARD_DETAIL_GPU_CCL_CALLS_H

#include "../transport/ccl_table.h"

#include <string.h>

static inline const char *hy_impl_nccl_describe(void *self, int code) {
    (void)self;
    return ncclGetErrorString((ncclResult_t)code);
}

static inline int hy_impl_nccl_make_id(void *self, unsigned char bytes[HY_IMPL_CCL_ID_BYTES]) {
    ncclUniqueId id;
    (void)self;
    const ncclResult_t result = sizeof id == HY_IMPL_CCL_ID_BYTES ? ncclGetUniqueId(&id) : ncclInternalError;
    if (result == ncclSuccess)
        memcpy(bytes, &id, HY_IMPL_CCL_ID_BYTES);
    return (int)result;
}

static inline int hy_impl_nccl_create(void *self, const unsigned char bytes[HY_IMPL_CCL_ID_BYTES], int rank, int ranks,
                                      void **out) {
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    (void)self;
    memcpy(&id, bytes, HY_IMPL_CCL_ID_BYTES);
    const ncclResult_t result = ncclCommInitRank(&comm, ranks, id, rank);
    *out = comm;
    return (int)result;
}

static inline int hy_impl_nccl_destroy(void *self, void *comm, int abort) {
    (void)self;
    return (int)(abort ? ncclCommAbort((ncclComm_t)comm) : ncclCommDestroy((ncclComm_t)comm));
}

static inline ncclDataType_t hy_impl_nccl_type(hy_type type) {
    return type == HY_I8    ? ncclInt8
           : type == HY_I32 ? ncclInt32
           : type == HY_U32 ? ncclUint32
           : type == HY_I64 ? ncclInt64
           : type == HY_U64 ? ncclUint64
           : type == HY_F32 ? ncclFloat32
           : type == HY_F64 ? ncclFloat64
                            : ncclUint8;
}

static inline ncclResult_t hy_impl_nccl_call(ncclComm_t comm, const hy_impl_primitive *call,
                                             hy_impl_ccl_stream stream) {
    const ncclDataType_t type = hy_impl_nccl_type(call->type);
    const ncclRedOp_t op = call->op == HY_PROD  ? ncclProd
                           : call->op == HY_MIN ? ncclMin
                           : call->op == HY_MAX ? ncclMax
                                                : ncclSum;
    const size_t count = (size_t)call->count;
    switch (call->verb) {
    case HY_IMPL_ALLREDUCE: return ncclAllReduce(call->from, call->to, count, type, op, comm, stream);
    case HY_IMPL_REDUCE: return ncclReduce(call->from, call->to, count, type, op, call->peer, comm, stream);
    case HY_IMPL_REDUCE_SCATTER: return ncclReduceScatter(call->from, call->to, count, type, op, comm, stream);
    case HY_IMPL_ALLGATHER: return ncclAllGather(call->from, call->to, count, type, comm, stream);
    case HY_IMPL_BROADCAST: return ncclBroadcast(call->from, call->to, count, type, call->peer, comm, stream);
    case HY_IMPL_SEND: return ncclSend(call->from, count, type, call->peer, comm, stream);
    case HY_IMPL_RECV: return ncclRecv(call->to, count, type, call->peer, comm, stream);
    }
    return ncclInvalidArgument;
}

static inline int hy_impl_nccl_run(void *self, void *comm, const hy_impl_primitive *calls, int count, void *stream) {
    (void)self;
    if (count == 1)
        return (int)hy_impl_nccl_call((ncclComm_t)comm, calls, (hy_impl_ccl_stream)stream);
    ncclResult_t result = ncclGroupStart();
    if (result != ncclSuccess)
        return (int)result;
    for (int k = 0; k < count && result == ncclSuccess; ++k)
        result = hy_impl_nccl_call((ncclComm_t)comm, &calls[k], (hy_impl_ccl_stream)stream);
    const ncclResult_t ended = ncclGroupEnd();
    return (int)(result != ncclSuccess ? result : ended);
}

static inline int hy_impl_nccl_health(void *self, void *comm) {
    ncclResult_t earlier = ncclSuccess;
    (void)self;
    const ncclResult_t result = ncclCommGetAsyncError((ncclComm_t)comm, &earlier);
    return (int)(result != ncclSuccess ? result : earlier);
}

static inline hy_status hy_impl_nccl_attach(hy_context *ctx) {
    const hy_impl_ccl_table table = {NULL,
                                     hy_impl_nccl_describe,
                                     hy_impl_nccl_make_id,
                                     hy_impl_nccl_create,
                                     hy_impl_nccl_destroy,
                                     hy_impl_nccl_run,
                                     hy_impl_nccl_health};
    return hy_impl_ccl_attach(ctx, &table);
}

#endif
