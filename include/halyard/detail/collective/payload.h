/* The data of a small round travels behind the signatures, as a payload that is combined whenever two summaries are.
 *
 * That makes every operation an allreduce. For a reduction, the payload is the input. For an operation that only moves
 * data, it has a place for every rank's input: a rank fills its own and zeroes the rest, and payloads are added as
 * integers. At the end each rank takes the part that it needs. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PAYLOAD_H
#define HALYARD_DETAIL_COLLECTIVE_PAYLOAD_H

#include "../memory/combine.h"
#include "signature.h"

/* Alike on all ranks. Not for an alltoall with counts. */
static inline int64_t hy_impl_payload_bytes(const hy_impl_transfer *transfer) {
    if (hy_impl_kind_reduces(transfer->kind))
        return transfer->bytes;
    return hy_impl_round_up(transfer->kind == HY_ALLGATHER
                                ? transfer->offsets[1][transfer->ranks]
                                : hy_impl_times(transfer->bytes, transfer->kind == HY_ALLTOALL ? transfer->ranks : 1),
                            8);
}

static inline void hy_impl_payload_write(const hy_impl_transfer *transfer, char *payload) {
    const hy_kind kind = transfer->kind;
    if (!hy_impl_kind_reduces(kind))
        memset(payload, 0, (size_t)hy_impl_payload_bytes(transfer));
    if (transfer->bytes == 0 || (kind == HY_BROADCAST && transfer->rank != transfer->root))
        return;
    const int64_t start = kind == HY_ALLGATHER  ? transfer->offsets[1][transfer->rank]
                          : kind == HY_ALLTOALL ? transfer->rank * transfer->bytes
                                                : 0;
    memcpy(payload + start, transfer->from, (size_t)transfer->bytes);
}

/* to = left op right, for payloads of ranks that have this signature. `to` may be either. */
static inline void hy_impl_payload_add(const hy_impl_signature *signature, char *to, const char *left,
                                       const char *right, int64_t bytes) {
    const int reduces = signature->op != 0 && signature->type != 0;
    const int type = reduces ? signature->type : (int)HY_U64;
    if (bytes > 0)
        hy_impl_combine(reduces ? signature->op : (int)HY_SUM, type, to, left, right,
                        bytes >> __builtin_ctz((unsigned)hy_impl_type_bytes(type)));
}

/* Until the last step, most of a payload that only moves data is zeros. Unless it is this short, a message leaves out
 * those at both ends, and starts with the bounds of the rest. */
#define HY_IMPL_UNTRIMMED_BYTES 64
#define HY_IMPL_BOUNDS_BYTES (2 * (int64_t)sizeof(uint32_t))

static inline int hy_impl_payload_is_trimmed(const hy_impl_signature *signature, int64_t bytes) {
    return bytes > HY_IMPL_UNTRIMMED_BYTES && !hy_impl_kind_reduces((hy_kind)signature->kind) &&
           !(signature->flags & HY_IMPL_CONFLICT);
}

/* Returns the length of what it has written. */
static inline int64_t hy_impl_payload_trim(char *to, const char *payload, int64_t bytes) {
    const uint64_t zero = 0;
    uint32_t bounds[2] = {0, (uint32_t)bytes};
    while (bounds[0] < bounds[1] && memcmp(payload + bounds[0], &zero, sizeof zero) == 0)
        bounds[0] += (uint32_t)sizeof zero;
    while (bounds[0] < bounds[1] && memcmp(payload + bounds[1] - sizeof zero, &zero, sizeof zero) == 0)
        bounds[1] -= (uint32_t)sizeof zero;
    memcpy(to, bounds, sizeof bounds);
    memcpy(to + sizeof bounds, payload + bounds[0], bounds[1] - bounds[0]);
    return (int64_t)sizeof bounds + bounds[1] - bounds[0];
}

static inline void hy_impl_payload_restore(char *payload, int64_t bytes) {
    uint32_t bounds[2];
    memcpy(bounds, payload, sizeof bounds);
    memmove(payload + bounds[0], payload + sizeof bounds, bounds[1] - bounds[0]);
    memset(payload, 0, bounds[0]);
    memset(payload + bounds[1], 0, (size_t)bytes - bounds[1]);
}

static inline void hy_impl_payload_read(const hy_impl_transfer *transfer, const char *payload) {
    const hy_kind kind = transfer->kind;
    const int rank = transfer->rank, is_root = rank == transfer->root;
    if ((kind == HY_REDUCE && !is_root) || (kind == HY_BROADCAST && is_root && transfer->to == transfer->from))
        return;
    int64_t bytes = kind == HY_ALLGATHER ? transfer->offsets[1][transfer->ranks] : transfer->bytes;
    if (hy_impl_kind_scatters(kind)) {
        payload += transfer->offsets[0][rank];
        bytes = hy_impl_block_bytes(transfer->offsets[0], rank);
    }
    for (int from = 0; bytes > 0 && from < (kind == HY_ALLTOALL ? transfer->ranks : 1); ++from)
        memcpy(transfer->to + from * bytes, payload + from * transfer->bytes, (size_t)bytes);
}

#endif
