/* A rank's signature says what it was asked to do in a round, and whether it has failed. A summary stands for the
 * signatures of many ranks. Every rank judges the same summary, so all go on with a round or none does. */
#ifndef HALYARD_DETAIL_COLLECTIVE_SIGNATURE_H
#define HALYARD_DETAIL_COLLECTIVE_SIGNATURE_H

#include "../base/object.h"
#include "transfer.h"

/* The bits of `form`, which must be the same on all ranks. */
enum {
    HY_IMPL_BLOCKING = 1,
    HY_IMPL_DEVICE_INPUT = 2,
    HY_IMPL_DEVICE_TRANSFER = 4, /* NCCL or MPI can work on device memory */
    HY_IMPL_OWN_COUNTS = 8,      /* a rank knows only its own counts */
    HY_IMPL_IN_GRAPH = 16
};

/* The bits of `flags`, which may differ. A summary has each one that any of its ranks has. */
enum {
    HY_IMPL_IN_PHASES = 1,
    HY_IMPL_MPI_STARTED = 2, /* the data went to MPI before the verdict, and cannot be taken back */
    HY_IMPL_CCL_STARTED = 4, /* the same for NCCL */
    HY_IMPL_MUST_POLL = 8,   /* the rank may not enter a blocking MPI call */
    HY_IMPL_IN_PLACE = 16,   /* the rank's input to MPI lies in its result */
    HY_IMPL_CONFLICT = 32    /* summaries only: a rank has failed, or two differ */
};

/* Half a cache line, so that a few values arrive with it. */
typedef struct hy_impl_signature {
    uint16_t step; /* in a slot of the node buffer: the step that the slot belongs to */
    uint8_t form, flags;
    uint8_t status, kind, op, type;
    int32_t rank, root;
    int64_t count; /* elements of the first field, where all ranks know them */
    /* A hash of the fields and all counts. With HY_IMPL_OWN_COUNTS, the hashes of what the rank sends less those of
     * what it receives, which add up to 0 over all ranks. */
    uint64_t digest;
} hy_impl_signature;

/* `first` is one rank's, with the flags of all. With HY_IMPL_CONFLICT, `other` is that of a rank that has failed,
 * or else of one that differs. Without it, a message has its data in that place. */
typedef struct hy_impl_summary {
    hy_impl_signature first, other;
} hy_impl_summary;

static inline char *hy_impl_summary_data(hy_impl_summary *summary) {
    return (char *)summary + sizeof summary->first;
}

/* The length of a message with this summary, in a round that has `bytes` of data. */
static inline int64_t hy_impl_summary_bytes(const hy_impl_summary *summary, int64_t bytes) {
    return summary->first.flags & HY_IMPL_CONFLICT ? (int64_t)sizeof *summary : (int64_t)sizeof summary->first + bytes;
}

/* Extends a digest by what a field's points are made of. */
static inline uint64_t hy_impl_digest_field(uint64_t digest, hy_type type, int64_t point_bytes) {
    return hy_impl_hash(digest, (uint64_t)point_bytes << 8 | (uint64_t)type);
}

/* All but `step`, which other ranks access atomically. */
static inline void hy_impl_signature_copy(hy_impl_signature *to, const hy_impl_signature *from) {
    memcpy((char *)to + sizeof to->step, (const char *)from + sizeof to->step, sizeof *to - sizeof to->step);
}

static inline int hy_impl_signatures_differ(const hy_impl_signature *a, const hy_impl_signature *b) {
    return a->status != b->status || a->kind != b->kind || a->op != b->op || a->type != b->type || a->form != b->form ||
           a->root != b->root || a->count != b->count || (a->digest != b->digest && !(a->form & HY_IMPL_OWN_COUNTS));
}

/* Adds one rank's signature, or the `first` of another summary. Returns whether all still agree. */
static inline int hy_impl_summary_add(hy_impl_summary *summary, const hy_impl_signature *added) {
    hy_impl_signature *first = &summary->first;
    const hy_impl_signature *other = added->flags & HY_IMPL_CONFLICT ? added + 1 : NULL;
    if (!(other && other->status != HY_OK) && (added->status != HY_OK || hy_impl_signatures_differ(first, added)))
        other = added;
    if (HY_IMPL_RARELY(other) && !(first->flags & HY_IMPL_CONFLICT && summary->other.status != HY_OK))
        hy_impl_signature_copy(&summary->other, other);
    first->flags = (uint8_t)(first->flags | added->flags | (other ? HY_IMPL_CONFLICT : 0));
    first->digest += first->form & HY_IMPL_OWN_COUNTS ? added->digest : 0;
    return !(first->flags & HY_IMPL_CONFLICT);
}

static inline const char *hy_impl_or_in_order(const hy_impl_signature *ours) {
    return ours->form & HY_IMPL_DEVICE_TRANSFER ? ", or rounds over NCCL were begun in different orders" : "";
}

HY_IMPL_COLD static inline void hy_impl_say_conflict(hy_impl_object *object, const hy_impl_signature *ours,
                                                     const hy_impl_summary *summary) {
    const char *remedy = "give every rank the same arguments";
    const hy_impl_signature *first = &summary->first, *theirs = &summary->other;
    if (first->status != HY_OK || (theirs->status == HY_OK && hy_impl_signatures_differ(ours, first)))
        theirs = first;
    const int rank = theirs->rank, forms = theirs->form ^ ours->form;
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
    else if (forms)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                           "of this rank and rank %d, only one %s; use the same form on every rank", rank,
                           forms & HY_IMPL_BLOCKING       ? "makes a blocking call"
                           : forms & HY_IMPL_DEVICE_INPUT ? "has its input in a device's space"
                           : forms & HY_IMPL_IN_GRAPH     ? "captures the round into a graph"
                           : forms & HY_IMPL_OWN_COUNTS   ? "gives counts"
                                                          : "has its input on the context's first device");
    else
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                           "rank %d differs in the counts for each rank, or in the number, type, components or name of "
                           "the fields%s; %s",
                           rank, hy_impl_or_in_order(ours), remedy);
}

/* Returns whether the summary, which is of all ranks, shows that they agree. Otherwise it fails the round. */
static inline int hy_impl_summary_judge(hy_impl_object *object, const hy_impl_signature *ours,
                                        const hy_impl_summary *summary) {
    if (HY_IMPL_RARELY(summary->first.flags & HY_IMPL_CONFLICT))
        hy_impl_say_conflict(object, ours, summary);
    else if (HY_IMPL_RARELY(ours->form & HY_IMPL_OWN_COUNTS && summary->first.digest != 0))
        HY_IMPL_FAIL_ROUND(
            object, HY_ERR_MISMATCH,
            "some rank's send count differs from its peer's receive count, or their fields differ%s; make "
            "both ends agree",
            hy_impl_or_in_order(ours));
    else
        return 1;
    return 0;
}

#endif
