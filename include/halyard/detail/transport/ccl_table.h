/* The table of functions behind NCCL and RCCL. Each gets `self` and returns 0 or a code for `describe`. Calls are
 * made by one thread at a time, with the device selected. */
#ifndef HALYARD_DETAIL_TRANSPORT_CCL_TABLE_H
#define HALYARD_DETAIL_TRANSPORT_CCL_TABLE_H

#include "../../space.h"

#define HY_IMPL_CCL_ID_BYTES 128

typedef enum hy_impl_verb {
    HY_IMPL_ALLREDUCE,
    HY_IMPL_REDUCE,
    HY_IMPL_REDUCE_SCATTER,
    HY_IMPL_ALLGATHER,
    HY_IMPL_BROADCAST,
    HY_IMPL_SEND,
    HY_IMPL_RECV
} hy_impl_verb;

/* One call, with NCCL's conventions: `count` elements, for each rank where there are blocks; `peer` is also the root;
 * a broadcast reads `from` on the root only, and a reduce writes `to` there only. NCCL is given HY_U8 for moves, and
 * for reductions HY_SUM, HY_PROD, HY_MIN or HY_MAX on 8-, 32- and 64-bit integers and reals. */
typedef struct hy_impl_primitive {
    hy_impl_verb verb;
    hy_type type;
    hy_op op;
    int peer;
    const char *from;
    char *to;
    int64_t count;
} hy_impl_primitive;

typedef struct hy_impl_ccl_table {
    void *self;
    const char *(*describe)(void *self, int code);
    int (*make_id)(void *self, unsigned char id[HY_IMPL_CCL_ID_BYTES]);
    /* Blocks until every rank has called it. */
    int (*create)(void *self, const unsigned char id[HY_IMPL_CCL_ID_BYTES], int rank, int ranks, void **comm);
    int (*destroy)(void *self, void *comm, int abort);
    /* Queues the calls on `stream` as one group. */
    int (*run)(void *self, void *comm, const hy_impl_primitive *calls, int count, void *stream);
    /* The error of work that was queued earlier. */
    int (*health)(void *self, void *comm);
} hy_impl_ccl_table;

/* Gives the context a copy of the table, unless it has one. */
HY_API hy_status hy_impl_ccl_attach(hy_context *ctx, const hy_impl_ccl_table *table);

#endif
