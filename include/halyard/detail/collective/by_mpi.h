/* A transfer by MPI's collectives. */
#ifndef HALYARD_DETAIL_COLLECTIVE_BY_MPI_H
#define HALYARD_DETAIL_COLLECTIVE_BY_MPI_H

#include "../memory/executor.h"
#include "transfer.h"

/* Values with a location borrow types of their size. Nothing else takes a minimum or maximum of those, so
 * hy_impl_mpi_combine can tell. */
static inline MPI_Datatype hy_impl_mpi_type(MPI_Datatype pair, int type) {
    switch (type) {
    case HY_I8: return MPI_INT8_T;
    case HY_I16: return MPI_INT16_T;
    case HY_U16: return MPI_UINT16_T;
    case HY_I32: return MPI_INT32_T;
    case HY_U32: return MPI_UINT32_T;
    case HY_I64: return MPI_INT64_T;
    case HY_U64: return MPI_UINT64_T;
    case HY_F32: return MPI_FLOAT;
    case HY_F64: return MPI_DOUBLE;
    case HY_C32: return MPI_C_FLOAT_COMPLEX;
    case HY_C64:
    case HY_F64_LOC: return MPI_C_DOUBLE_COMPLEX;
    case HY_I64_LOC: return pair;
    default: return MPI_UINT8_T;
    }
}

/* MPIs drop NaNs from minima, compare unsigned values as signed, and saturate sums of short integers. Their complex
 * products may round differently when the operands are swapped. */
static inline int hy_impl_mpi_has_op(hy_op op, hy_type type) {
    if (op == HY_MIN || op == HY_MAX)
        return type == HY_I32 || type == HY_I64;
    if (op == HY_PROD && (type == HY_C32 || type == HY_C64))
        return 0;
    return op == HY_LAND || op == HY_LOR || hy_impl_type_bytes((int)type) >= 4;
}

static inline void hy_impl_mpi_combine(int op, const void *in, void *inout, int count, MPI_Datatype datatype) {
    int type = HY_F64_LOC;
    while (type >= HY_I8 && hy_impl_mpi_type(MPI_DATATYPE_NULL, type) != datatype)
        --type;
    hy_impl_combine(op, type >= HY_I8 ? type : HY_I64_LOC, inout, in, inout, count);
}

static inline void hy_impl_mpi_sum(void *in, void *inout, int *count, MPI_Datatype *type) {
    hy_impl_mpi_combine(HY_SUM, in, inout, *count, *type);
}
static inline void hy_impl_mpi_prod(void *in, void *inout, int *count, MPI_Datatype *type) {
    const int complex_type = *type == MPI_C_FLOAT_COMPLEX ? HY_C32 : *type == MPI_C_DOUBLE_COMPLEX ? HY_C64 : 0;
    const size_t size = (size_t)hy_impl_type_bytes(complex_type);
    if (!complex_type)
        hy_impl_mpi_combine(HY_PROD, in, inout, *count, *type);
    /* MPI may give two ranks the same operands in opposite orders, and with fused multiply-adds the order matters. */
    for (size_t at = 0; at < size * (size_t)*count; at += size) {
        char *x = (char *)in + at, *y = (char *)inout + at;
        const int swap = memcmp(x, y, size) > 0;
        hy_impl_combine(HY_PROD, complex_type, y, swap ? y : x, swap ? x : y, 1);
    }
}
static inline void hy_impl_mpi_min(void *in, void *inout, int *count, MPI_Datatype *type) {
    hy_impl_mpi_combine(HY_MIN, in, inout, *count, *type);
}
static inline void hy_impl_mpi_max(void *in, void *inout, int *count, MPI_Datatype *type) {
    hy_impl_mpi_combine(HY_MAX, in, inout, *count, *type);
}

/* Once for the context. */
HY_IMPL_COLD static inline hy_status hy_impl_mpi_make_ops(hy_impl_log *log) {
    MPI_User_function *const functions[4] = {hy_impl_mpi_sum, hy_impl_mpi_prod, hy_impl_mpi_min, hy_impl_mpi_max};
    hy_context *ctx = log->ctx;
    hy_status status = HY_OK;
    hy_impl_take_lock(&ctx->log, &ctx->devices_lock);
    for (int k = 0; k < 4 && status == HY_OK; ++k)
        if (ctx->ops[k] == MPI_OP_NULL)
            status = HY_IMPL_MPI(log, MPI_Op_create(functions[k], 1, &ctx->ops[k]));
    if (status == HY_OK && ctx->pair_type == MPI_DATATYPE_NULL) {
        status = HY_IMPL_MPI(log, MPI_Type_contiguous(2, MPI_INT64_T, &ctx->pair_type));
        if (status == HY_OK)
            status = HY_IMPL_MPI(log, MPI_Type_commit(&ctx->pair_type));
    }
    hy_impl_unlock(&ctx->devices_lock);
    return status;
}

static inline MPI_Op hy_impl_mpi_op(const hy_context *ctx, hy_op op, hy_type type) {
    if (!hy_impl_mpi_has_op(op, type))
        return ctx->ops[op - HY_SUM];
    return op == HY_SUM    ? MPI_SUM
           : op == HY_PROD ? MPI_PROD
           : op == HY_MIN  ? MPI_MIN
           : op == HY_MAX  ? MPI_MAX
           : op == HY_LAND ? MPI_LAND
                           : MPI_LOR;
}

typedef struct hy_impl_mpi_run {
    hy_impl_calls calls;
    MPI_Comm comm; /* for nothing else, so that no other call can match those of a round that failed */
    int blocking;  /* alike on all ranks. MPI has tuned its blocking collectives best */
    int in_place;  /* likewise: in an allreduce or an allgather, MPI takes MPI_IN_PLACE from all ranks or from none */
    int orphaned;  /* the requests are of a round that failed, so other ranks may never make these calls */
    hy_impl_requests requests;
    HY_IMPL_VECTOR(int) counts; /* MPI reads them until it is done */
} hy_impl_mpi_run;

/* Makes the blocking call or the nonblocking one, on the run's communicator. */
#define HY_IMPL_MPI_EITHER(run, request, blocking_call, nonblocking_call, ...)                                         \
    ((run)->blocking ? HY_IMPL_MPI((run)->calls.log, blocking_call(__VA_ARGS__, (run)->comm))                          \
                     : HY_IMPL_MPI((run)->calls.log, nonblocking_call(__VA_ARGS__, (run)->comm, request)))

static inline hy_status hy_impl_mpi_call(hy_impl_mpi_run *run, const hy_impl_primitive *call, int rank,
                                         MPI_Request *request) {
    hy_impl_log *log = run->calls.log;
    MPI_Datatype type = hy_impl_mpi_type(log->ctx->pair_type, (int)call->type);
    const int count = (int)call->count, peer = call->peer;
    const int tag = run->calls.tagged ? hy_impl_length_tag(count) : 0;
    if (call->verb == HY_IMPL_BROADCAST)
        return HY_IMPL_MPI_EITHER(run, request, MPI_Bcast, MPI_Ibcast, call->to, count, type, peer);
    if (call->verb == HY_IMPL_SEND)
        return HY_IMPL_MPI(log, MPI_Isend(call->from, count, type, peer, tag, run->comm, request));
    if (call->verb == HY_IMPL_RECV)
        return HY_IMPL_MPI(log, MPI_Irecv(call->to, count, type, peer, tag, run->comm, request));
    const int gets = call->verb == HY_IMPL_ALLREDUCE || rank == peer;
    const void *from = gets && call->from == call->to ? MPI_IN_PLACE : call->from;
    MPI_Op op = hy_impl_mpi_op(log->ctx, call->op, call->type);
    if (call->verb == HY_IMPL_ALLREDUCE)
        return HY_IMPL_MPI_EITHER(run, request, MPI_Allreduce, MPI_Iallreduce, from, call->to, count, type, op);
    return HY_IMPL_MPI_EITHER(run, request, MPI_Reduce, MPI_Ireduce, from, gets ? call->to : NULL, count, type, op,
                              peer);
}

/* A transfer with blocks as the one call that MPI has for it. A reduce-scatter is not in place. */
static inline hy_status hy_impl_mpi_blocks(hy_impl_mpi_run *run, const hy_impl_transfer *transfer,
                                           MPI_Request *request) {
    hy_impl_log *log = run->calls.log;
    const int64_t *offsets = transfer->offsets[transfer->kind != HY_REDUCE_SCATTER];
    const int ranks = transfer->ranks, element = hy_impl_type_bytes((int)transfer->type);
    const int own = (int)hy_impl_block_bytes(offsets, transfer->rank);
    const void *from = transfer->from;
    char *to = transfer->to;
    if (transfer->kind == HY_ALLTOALL)
        return HY_IMPL_MPI_EITHER(run, request, MPI_Alltoall, MPI_Ialltoall, from, own, MPI_BYTE, to, own, MPI_BYTE);
    if (transfer->kind == HY_ALLGATHER && run->in_place)
        from = MPI_IN_PLACE;
    if (transfer->kind == HY_ALLGATHER && transfer->even)
        return HY_IMPL_MPI_EITHER(run, request, MPI_Allgather, MPI_Iallgather, from, own, MPI_BYTE, to, own, MPI_BYTE);
    int *counts = run->counts.at, *starts = counts + ranks;
    for (int rank = 0; rank < ranks; ++rank) {
        counts[rank] = (int)(hy_impl_block_bytes(offsets, rank) / element);
        starts[rank] = (int)offsets[rank];
    }
    if (transfer->kind == HY_ALLGATHER)
        return HY_IMPL_MPI_EITHER(run, request, MPI_Allgatherv, MPI_Iallgatherv, from, own, MPI_BYTE, to, counts,
                                  starts, MPI_BYTE);
    return HY_IMPL_MPI_EITHER(run, request, MPI_Reduce_scatter, MPI_Ireduce_scatter, from, to, counts,
                              hy_impl_mpi_type(log->ctx->pair_type, (int)transfer->type),
                              hy_impl_mpi_op(log->ctx, transfer->op, transfer->type));
}

#define HY_IMPL_NAN_SCAN_BYTES 1024

/* Whether that many bytes of reals hold a NaN. Adding the largest mantissa to a magnitude carries into the sign only
 * then. The lanes are independent, so that compilers use vectors. */
HY_IMPL_FORCE_INLINE static inline int hy_impl_scan_for_nan(const char *reals, int doubles) {
    const uint64_t signs = doubles ? UINT64_C(0x8000000000000000) : UINT64_C(0x8000000080000000);
    const uint64_t mantissas = doubles ? UINT64_C(0x000fffffffffffff) : UINT64_C(0x007fffff007fffff);
    uint64_t carries[4] = {0, 0, 0, 0};
    for (size_t at = 0; at < HY_IMPL_NAN_SCAN_BYTES; at += sizeof carries) {
        for (size_t lane = 0; lane < 4; ++lane) {
            uint64_t word = 0;
            memcpy(&word, reals + at + 8 * lane, sizeof word);
            carries[lane] |= (word & ~signs) + mantissas;
        }
    }
    return ((carries[0] | carries[1] | carries[2] | carries[3]) & signs) != 0;
}

#if HY_IMPL_X86
__attribute__((target("avx2"))) static inline int hy_impl_scan_for_nan_avx2(const char *reals, int doubles) {
    return hy_impl_scan_for_nan(reals, doubles);
}
#endif

static inline int hy_impl_has_nan(const char *reals, int doubles) {
#if HY_IMPL_X86
    if (__builtin_cpu_supports("avx2"))
        return hy_impl_scan_for_nan_avx2(reals, doubles);
#endif
    return hy_impl_scan_for_nan(reals, doubles);
}

/* After MPI's allreduce. The sum or product of two NaNs has the payload of one of them, and MPI may give two ranks the
 * operands in opposite orders; so every NaN of the result is replaced by the same one. `exec` is NULL on the host. */
static inline hy_status hy_impl_mpi_unify_nans(const hy_impl_primitive *call, hy_impl_executor *exec) {
    if (call->verb != HY_IMPL_ALLREDUCE || call->op > HY_PROD || call->type < HY_F32)
        return HY_OK;
    const int doubles = call->type == HY_F64 || call->type == HY_C64;
    const int64_t total = call->count * hy_impl_type_bytes((int)call->type);
    const hy_field reals = hy_field_of(call->to, doubles ? HY_F64 : HY_F32, total / (doubles ? 8 : 4));
    if (exec) {
        const hy_impl_array array = hy_impl_linear_array(&reals, 0, 0);
        hy_impl_job job;
        hy_impl_job_make(&job, &reals, HY_IMPL_UNIFY_NANS, &array, &array, 1, &reals.points);
        hy_impl_jobs_number(&job, 1);
        return hy_impl_gpu_launch(exec->log, exec->device, &job, NULL, 1, NULL, exec->stream);
    }
    for (int64_t at = 0; at < total; at += HY_IMPL_NAN_SCAN_BYTES) {
        char *part = call->to + at;
        const int64_t bytes = hy_impl_min(total - at, HY_IMPL_NAN_SCAN_BYTES);
        if (HY_IMPL_RARELY(bytes < HY_IMPL_NAN_SCAN_BYTES || hy_impl_has_nan(part, doubles)))
            hy_impl_combine(HY_IMPL_UNIFY_NANS, (int)reals.type, part, part, part, bytes / (doubles ? 8 : 4));
    }
    return HY_OK;
}

/* Whether the transfer goes as MPI's one call for it; alike on all ranks. Device memory is given only to the calls
 * that the probe tries. */
static inline int hy_impl_mpi_takes_blocks(const hy_impl_transfer *transfer, const hy_impl_calls *calls,
                                           int on_device) {
    const hy_kind kind = transfer->kind;
    if (!(hy_impl_kind_scatters(kind) || kind == HY_ALLGATHER) || (kind == HY_ALLTOALL && !transfer->even) ||
        calls->tagged)
        return 0;
    const int64_t total = transfer->offsets[kind != HY_REDUCE_SCATTER][transfer->ranks];
    return total > 0 && total <= calls->limit && (!on_device || (kind == HY_ALLGATHER && transfer->even));
}

/* Starts the transfer. *copy is its own copy, which is emptied if MPI makes it. */
static inline hy_status hy_impl_mpi_start(hy_impl_mpi_run *run, const hy_impl_transfer *transfer, int on_device,
                                          hy_impl_own_copy *copy) {
    hy_impl_calls *calls = &run->calls;
    const int whole = hy_impl_mpi_takes_blocks(transfer, calls, on_device);
    calls->list.count = 0;
    if (whole)
        copy->bytes = 0;
    else
        HY_IMPL_TRY(hy_impl_calls_expand(calls, transfer));
    HY_IMPL_TRY(HY_IMPL_RESERVE(calls->log, run->requests, calls->list.count + 1));
    for (int64_t k = 0; k < calls->list.count + whole; ++k) {
        MPI_Request *request = &run->requests.at[run->requests.count];
        *request = MPI_REQUEST_NULL;
        HY_IMPL_TRY(whole ? hy_impl_mpi_blocks(run, transfer, request)
                          : hy_impl_mpi_call(run, &calls->list.at[k], transfer->rank, request));
        run->requests.count += *request != MPI_REQUEST_NULL;
        if (run->blocking && !whole) /* while the piece is in cache */
            HY_IMPL_TRY(hy_impl_mpi_unify_nans(&calls->list.at[k], NULL));
    }
    return HY_OK;
}

/* Once the requests are complete. `exec` is NULL on the host. */
static inline hy_status hy_impl_mpi_finish(const hy_impl_mpi_run *run, hy_impl_executor *exec) {
    for (int64_t k = 0; k < run->calls.list.count && !run->blocking; ++k)
        HY_IMPL_TRY(hy_impl_mpi_unify_nans(&run->calls.list.at[k], exec));
    return HY_OK;
}

#endif
