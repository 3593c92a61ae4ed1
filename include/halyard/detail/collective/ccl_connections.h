/* The transfers for which NCCL is known to have connected a collective's ranks.
 *
 * NCCL connects on first use. It then blocks the host until the other ranks have made their calls, and does not advance
 * MPI. What it connects follows from the call:
 *
 * | Call                                 | Connects                                                     |
 * |--------------------------------------|--------------------------------------------------------------|
 * | Send, receive                        | That peer, in that direction                                 |
 * | Broadcast, reduce                    | The ring                                                     |
 * | Allreduce, reduce-scatter, allgather | An algorithm, which it chooses by type, operation and length |
 *
 * Its thresholds cannot be asked for, so every new length counts as a new algorithm. All ranks must find alike whether
 * a round connects, so the first alltoall connects every pair. A nonblocking communicator would need none of this, but
 * starts a thread for every call. */
#ifndef HALYARD_DETAIL_COLLECTIVE_CCL_CONNECTIONS_H
#define HALYARD_DETAIL_COLLECTIVE_CCL_CONNECTIONS_H

#include "transfer.h"

typedef struct hy_impl_connections {
    int used;             /* NCCL has been given some call */
    hy_impl_numbers keys; /* ascending */
} hy_impl_connections;

/* Whether the transfer is one allreduce, reduce-scatter or allgather. */
static inline int hy_impl_ccl_chooses(const hy_impl_transfer *transfer) {
    const hy_kind kind = transfer->kind;
    return kind == HY_ALLREDUCE || (transfer->even && (kind == HY_REDUCE_SCATTER || kind == HY_ALLGATHER));
}

/* The same on all ranks. Transfers with one key need the same connections. */
static inline int64_t hy_impl_connection_key(const hy_impl_transfer *transfer) {
    const uint64_t how = (uint64_t)transfer->kind << 32 | (uint64_t)transfer->type << 16 | (uint64_t)transfer->op;
    return hy_impl_ccl_chooses(transfer) ? (int64_t)hy_impl_hash(how, (uint64_t)transfer->bytes)
                                         : (int64_t)transfer->kind;
}

static inline int hy_impl_connection_order(const void *first, const void *second) {
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

static inline int hy_impl_connections_serve(const hy_impl_connections *known, int64_t key) {
    return known->keys.count > 0 &&
           bsearch(&key, known->keys.at, (size_t)known->keys.count, sizeof key, hy_impl_connection_order);
}

static inline hy_status hy_impl_connections_add(hy_impl_log *log, hy_impl_connections *known, int64_t key) {
    HY_IMPL_PUSH(log, known->keys, key);
    int64_t *place = HY_IMPL_END(known->keys) - 1;
    for (; place > known->keys.at && place[-1] > key; --place)
        *place = place[-1];
    *place = key;
    return HY_OK;
}

#endif
