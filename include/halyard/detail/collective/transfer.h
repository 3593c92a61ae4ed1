/* A transfer is a collective operation on flat bytes, after packing. MPI and NCCL get it as a list of calls. */
#ifndef HALYARD_DETAIL_COLLECTIVE_TRANSFER_H
#define HALYARD_DETAIL_COLLECTIVE_TRANSFER_H

#include "../../collective.h"
#include "../memory/array.h"
#include "../transport/ccl_table.h"

/* In place, `to` equals `from`. For a reduce-scatter in place, `to` is this rank's block of `from`; for an allgather,
 * `from` is this rank's block of `to`. */
typedef struct hy_impl_transfer {
    hy_kind kind;
    hy_op op;
    hy_type type; /* HY_U8 unless it reduces */
    int root, rank, ranks;
    int even; /* all blocks are equal, on every rank */
    const char *from;
    char *to;
    int64_t bytes;             /* of `from`, or of the root's */
    const int64_t *offsets[2]; /* where each rank's block of `from` and of `to` starts, and then their ends */
} hy_impl_transfer;

static inline int hy_impl_kind_reduces(hy_kind kind) {
    return kind <= HY_REDUCE_SCATTER;
}
static inline int hy_impl_kind_scatters(hy_kind kind) {
    return kind == HY_REDUCE_SCATTER || kind == HY_ALLTOALL;
}
static inline int hy_impl_kind_gathers(hy_kind kind) {
    return kind == HY_ALLGATHER || kind == HY_ALLTOALL;
}
static inline int hy_impl_kind_rooted(hy_kind kind) {
    return kind == HY_REDUCE || kind == HY_BROADCAST;
}

static inline const char *hy_impl_kind_name(int kind) {
    static const char *const names[] = {"allreduce", "reduce", "reduce-scatter", "allgather", "broadcast", "alltoall"};
    return kind >= HY_ALLREDUCE && kind <= HY_ALLTOALL ? names[kind - HY_ALLREDUCE] : "an unknown operation";
}

static inline int64_t hy_impl_block_bytes(const int64_t *offsets, int rank) {
    return offsets[rank + 1] - offsets[rank];
}

/* The bytes that stay on this rank, and that a list of calls leaves to the caller. */
typedef struct hy_impl_own_copy {
    char *to;
    const char *from;
    int64_t bytes;
} hy_impl_own_copy;

static inline hy_impl_own_copy hy_impl_own_copy_of(const hy_impl_transfer *transfer) {
    const int rank = transfer->rank;
    hy_impl_own_copy copy = {transfer->to, transfer->from, transfer->bytes};
    if (hy_impl_kind_scatters(transfer->kind)) {
        copy.from = hy_impl_offset(copy.from, transfer->offsets[0][rank]);
        copy.bytes = hy_impl_block_bytes(transfer->offsets[0], rank);
    }
    if (hy_impl_kind_gathers(transfer->kind))
        copy.to = hy_impl_offset(copy.to, transfer->offsets[1][rank]);
    if (copy.to == copy.from || (transfer->kind == HY_BROADCAST && rank != transfer->root) ||
        (hy_impl_kind_reduces(transfer->kind) && transfer->ranks > 1))
        copy.bytes = 0;
    return copy;
}

typedef struct hy_impl_calls {
    HY_IMPL_VECTOR(hy_impl_primitive) list;
    hy_impl_log *log;
    int64_t limit; /* the most bytes of one call; a multiple of 16 */
    int tagged;    /* the calls are MPI's messages between ranks that may disagree */
} hy_impl_calls;

/* MPI's tags tell the length of a message, so that a send never matches a receive of another length: some MPIs write
 * past the end of the shorter. With 32,767 tags, a message is shorter than this grain, or a multiple of it. */
#define HY_IMPL_GRAIN 16384

static inline int hy_impl_length_tag(int bytes) {
    return bytes < HY_IMPL_GRAIN ? bytes : HY_IMPL_GRAIN - 1 + bytes / HY_IMPL_GRAIN;
}

/* One call, or several if it is too long. */
static inline hy_status hy_impl_calls_add(hy_impl_calls *calls, const hy_impl_transfer *transfer, hy_impl_verb verb,
                                          int peer, const char *from, char *to, int64_t bytes) {
    const int64_t element = hy_impl_type_bytes((int)transfer->type);
    for (int64_t done = 0, step = 0; done < bytes; done += step) {
        step = hy_impl_min(calls->limit, bytes - done);
        if (calls->tagged && step > HY_IMPL_GRAIN)
            step -= step % HY_IMPL_GRAIN;
        const hy_impl_primitive call = {
            verb,          transfer->type, transfer->op, peer, hy_impl_offset(from, done), hy_impl_offset(to, done),
            step / element};
        HY_IMPL_PUSH(calls->log, calls->list, call);
    }
    return HY_OK;
}

/* Lists the transfer as calls without blocks, which can be cut to any length. The own copy is not among them. */
static inline hy_status hy_impl_calls_expand(hy_impl_calls *calls, const hy_impl_transfer *transfer) {
    const char *from = transfer->from;
    char *to = transfer->to;
    if (transfer->kind == HY_ALLREDUCE)
        return hy_impl_calls_add(calls, transfer, HY_IMPL_ALLREDUCE, 0, from, to, transfer->bytes);
    if (transfer->kind == HY_REDUCE)
        return hy_impl_calls_add(calls, transfer, HY_IMPL_REDUCE, transfer->root, from, to, transfer->bytes);
    /* A broadcast's root gives its input as the result too, so that the call copies nothing there. */
    char *own = hy_impl_offset(from, 0);
    if (transfer->kind == HY_BROADCAST)
        return hy_impl_calls_add(calls, transfer, HY_IMPL_BROADCAST, transfer->root, from,
                                 transfer->rank == transfer->root ? own : to, transfer->bytes);
    for (int k = 0; k < transfer->ranks; ++k) {
        const int64_t *offsets = transfer->offsets[transfer->kind != HY_REDUCE_SCATTER];
        const int next = (transfer->rank + k) % transfer->ranks,
                  last = (transfer->rank + transfer->ranks - k) % transfer->ranks;
        if (transfer->kind == HY_REDUCE_SCATTER) {
            HY_IMPL_TRY(hy_impl_calls_add(calls, transfer, HY_IMPL_REDUCE, k, hy_impl_offset(from, offsets[k]), to,
                                          hy_impl_block_bytes(offsets, k)));
        } else if (transfer->kind == HY_ALLGATHER) {
            HY_IMPL_TRY(hy_impl_calls_add(calls, transfer, HY_IMPL_BROADCAST, k, from,
                                          k == transfer->rank ? own : hy_impl_offset(to, offsets[k]),
                                          hy_impl_block_bytes(offsets, k)));
        } else if (k > 0) {
            HY_IMPL_TRY(hy_impl_calls_add(calls, transfer, HY_IMPL_RECV, last, NULL, hy_impl_offset(to, offsets[last]),
                                          hy_impl_block_bytes(offsets, last)));
            HY_IMPL_TRY(hy_impl_calls_add(calls, transfer, HY_IMPL_SEND, next,
                                          hy_impl_offset(from, transfer->offsets[0][next]), NULL,
                                          hy_impl_block_bytes(transfer->offsets[0], next)));
        }
    }
    return HY_OK;
}

#endif
