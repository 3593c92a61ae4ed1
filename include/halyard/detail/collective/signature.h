/* A rank's signature about a round: what all ranks must agree on, in half a cache line. */
#ifndef HALYARD_DETAIL_COLLECTIVE_SIGNATURE_H
#define HALYARD_DETAIL_COLLECTIVE_SIGNATURE_H

#include "../base/object.h"
#include "transfer.h"

enum { HY_IMPL_BLOCKS = 1, HY_IMPL_ON_DEVICE = 2, HY_IMPL_BALANCES = 4 };

typedef struct hy_impl_signature {
    uint32_t posted; /* on a node: the step that this belongs to */
    uint8_t status, kind, op, type;
    int32_t root;
    uint16_t manner;
    uint16_t ahead; /* the rank starts MPI without waiting for the others' signatures */
    int64_t count;  /* elements of the first field, where all ranks know them */
    /* A hash of the fields and all counts. With HY_IMPL_BALANCES, ranks know only their own: what each sends less what
     * it receives, which must add up to 0. */
    uint64_t digest;
} hy_impl_signature;

/* Holds one rank's signature against this rank's, and adds its digest to *balance. */
static inline void hy_impl_signature_judge(hy_impl_object *object, const hy_impl_signature *ours,
                                           const hy_impl_signature *theirs, int rank, uint64_t *balance) {
    const char *remedy = "give every rank the same arguments";
    *balance += theirs->digest;
    if (theirs->status != HY_OK)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_PEER, "rank %d failed in round %lld with %s; see its message", rank,
                           (long long)object->stats.rounds + 1, hy_status_name((hy_status)theirs->status));
    else if (theirs->kind != ours->kind)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH, "the operation is %s here, but %s on rank %d; %s",
                           hy_impl_kind_name(ours->kind), hy_impl_kind_name(theirs->kind), rank, remedy);
    else if (theirs->op != ours->op)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH, "the operation is %s here, but %s on rank %d; %s",
                           hy_impl_op_name(ours->op), hy_impl_op_name(theirs->op), rank, remedy);
    else if (theirs->type != ours->type)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH, "the type is %s here, but %s on rank %d; %s",
                           hy_impl_type_name(ours->type), hy_impl_type_name(theirs->type), rank, remedy);
    else if (theirs->root != ours->root)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH, "the root is %d here, but %d on rank %d; %s", ours->root,
                           theirs->root, rank, remedy);
    else if (theirs->count != ours->count)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH, "the count is %lld here, but %lld on rank %d; %s",
                           (long long)ours->count, (long long)theirs->count, rank, remedy);
    else if (theirs->manner != ours->manner)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                           "of this rank and rank %d, only one %s; use the same form on every rank", rank,
                           (theirs->manner ^ ours->manner) & HY_IMPL_BLOCKS      ? "makes a blocking call"
                           : (theirs->manner ^ ours->manner) & HY_IMPL_ON_DEVICE ? "has its input in a device's space"
                                                                                 : "gives counts");
    else if (theirs->digest != ours->digest && !(ours->manner & HY_IMPL_BALANCES))
        HY_IMPL_FAIL_ROUND(
            object, HY_ERR_MISMATCH,
            "rank %d differs in the counts for each rank, or in the number, type, components or name of the fields; %s",
            rank, remedy);
}

static inline void hy_impl_signature_balance(hy_impl_object *object, const hy_impl_signature *ours, uint64_t balance) {
    if (ours->manner & HY_IMPL_BALANCES && balance != 0)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                           "some rank's send count differs from its peer's receive count, or their fields differ; make "
                           "both ends agree");
}

#endif
