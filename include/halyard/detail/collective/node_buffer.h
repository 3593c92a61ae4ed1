/* The shared memory through which the ranks of a node exchange signatures and data.
 *
 * Every rank has two slots, and uses them in turn. In a step it writes its slot, posts it, waits until all have posted
 * theirs, and reads what it needs. Posting a step shows that the one before has been read, so the slot for the next is
 * free without any acknowledgement. */
#ifndef HALYARD_DETAIL_COLLECTIVE_NODE_BUFFER_H
#define HALYARD_DETAIL_COLLECTIVE_NODE_BUFFER_H

#include "../../space.h"
#include "../base/tuner.h"
#include "../transport/group.h"
#include "signature.h"

#define HY_IMPL_SLOT_BYTES ((int64_t)256 << 10)
/* Slots shrink where the segment would exceed this. */
#define HY_IMPL_NODE_BUFFER_BYTES ((int64_t)16 << 20)

/* Behind the slots lie two small ones for each thread, for shortcut.h. A thread reads them all, so they are few. */
#define HY_IMPL_NODE_THREADS 64
#define HY_IMPL_RANK_THREADS 32
#define HY_IMPL_THREAD_SLOT_BYTES (HY_IMPL_LINE - 16)

typedef struct hy_impl_thread_slot {
    HY_IMPL_OWN_LINE uint64_t sequence; /* of the round that the rest belongs to */
    uint32_t arguments;                 /* the count, the type and the operation */
    int32_t threads;                    /* in the writer's team */
    char values[HY_IMPL_THREAD_SLOT_BYTES];
} hy_impl_thread_slot;

/* Without a segment, the rank is a node of its own, and has only thread slots. */
typedef struct hy_impl_node_buffer {
    hy_impl_segment segment;
    int rank, size; /* on the node */
    int64_t slot_bytes;
    hy_impl_thread_slot *thread_slots;
    int *notice;   /* for notice.h; NULL without a segment */
    int threads;   /* of each rank that have slots */
    uint64_t step; /* the last one posted */
    int seen;      /* the ranks that are known to have posted it */

    /* The transfer in progress, for by_node.h. */
    hy_impl_transfer transfer;
    int64_t *shares; /* where each rank's share of an allreduce in halves starts, and then their end */
    int halves;      /* an allgather of those is to follow */
    int64_t window;  /* bytes of a block that a step carries; 0 if one step carries all, as it lies in `from` */
    int64_t start;   /* of this step's window in each block */
    int64_t length;  /* of the longest block */

    hy_stores stores;     /* this step's */
    hy_impl_tuner *tuner; /* if this step is timed */
    double seconds;       /* that it has taken to write and read */
    hy_impl_tuner tuners[HY_ALLTOALL][8];
} hy_impl_node_buffer;

/* The data follows at once, so that a few values come in the same line as the flag. */
static inline hy_impl_signature *hy_impl_slot(const hy_impl_node_buffer *node_buffer, int rank, uint64_t step) {
    return (hy_impl_signature *)(void *)(node_buffer->segment.base + (2 * (int64_t)rank + (int64_t)(step & 1)) *
                                                                         (node_buffer->slot_bytes + HY_IMPL_LINE));
}

static inline char *hy_impl_slot_data(const hy_impl_node_buffer *node_buffer, int rank, uint64_t step) {
    return (char *)(hy_impl_slot(node_buffer, rank, step) + 1);
}

/* Acquire: the rank's slot, and its reads of the step before. */
static inline int hy_impl_slot_posted(const hy_impl_node_buffer *node_buffer, int rank, uint64_t step) {
    return HY_IMPL_ACQUIRE(&hy_impl_slot(node_buffer, rank, step)->step) == (uint16_t)step;
}

/* Sets the size of the node, and returns the bytes of its thread slots. */
HY_IMPL_COLD static inline int64_t hy_impl_node_buffer_place(hy_impl_node_buffer *node_buffer, int rank, int size) {
    node_buffer->rank = rank;
    node_buffer->size = size;
    node_buffer->threads = (int)hy_impl_max(hy_impl_min(HY_IMPL_NODE_THREADS / size, HY_IMPL_RANK_THREADS), 1);
    return 2 * ((int64_t)size * node_buffer->threads + 1) * (int64_t)sizeof(hy_impl_thread_slot);
}

/* Collective. Every node gets its segment, or none does. */
HY_IMPL_COLD static inline hy_status hy_impl_node_buffer_map(hy_impl_log *log, const hy_impl_group *group,
                                                             hy_impl_node_buffer *node_buffer) {
    const int64_t slots = 2 * (int64_t)group->node_size;
    hy_impl_segment_key key;
    memset(&key, 0, sizeof key);
    node_buffer->slot_bytes =
        hy_impl_max(hy_impl_min(HY_IMPL_SLOT_BYTES, HY_IMPL_NODE_BUFFER_BYTES / slots / HY_IMPL_LINE * HY_IMPL_LINE),
                    slots * HY_IMPL_LINE);
    const int64_t all_slots = slots * (node_buffer->slot_bytes + HY_IMPL_LINE) + HY_IMPL_LINE; /* and the notice */
    const int64_t bytes = all_slots + hy_impl_node_buffer_place(node_buffer, group->node_rank, group->node_size);
    int64_t opened = group->node_rank != 0 || hy_impl_segment_create(&node_buffer->segment, bytes, &key);
    HY_IMPL_TRY(hy_impl_spread(log, group->node, &key, (int)sizeof key, 0));
    if (group->node_rank != 0)
        opened = hy_impl_segment_open(&node_buffer->segment, &key, 1);
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, &opened, 1, MPI_MIN));
    hy_impl_segment_seal(&node_buffer->segment);
    if (!opened)
        return hy_impl_segment_close(log, &node_buffer->segment);
    node_buffer->notice = (int *)(void *)(node_buffer->segment.base + all_slots - HY_IMPL_LINE);
    node_buffer->thread_slots = (hy_impl_thread_slot *)(void *)(node_buffer->segment.base + all_slots);
    return HY_OK;
}

/* Collective. Says why, if there is no segment. */
HY_IMPL_COLD static inline hy_status hy_impl_node_buffer_open(hy_impl_log *log, const hy_impl_group *group,
                                                              hy_impl_node_buffer *node_buffer, const char **why_not) {
    *why_not = log->options.shared_memory == HY_OFF ? "the option shared_memory is off"
               : group->nodes == group->size        ? "each rank is on a node of its own"
                                                    : "shared memory could not be opened on some rank";
    if (log->options.shared_memory != HY_OFF && group->nodes < group->size)
        HY_IMPL_TRY(hy_impl_node_buffer_map(log, group, node_buffer));
    if (!node_buffer->segment.base)
        node_buffer->thread_slots =
            (hy_impl_thread_slot *)hy_impl_calloc_lines(log, (size_t)hy_impl_node_buffer_place(node_buffer, 0, 1));
    node_buffer->shares = HY_IMPL_NEW(log, int64_t, node_buffer->size + 1);
    return hy_impl_agree(log, group->comm, node_buffer->thread_slots && node_buffer->shares ? HY_OK : HY_ERR_MEMORY);
}

HY_IMPL_COLD static inline hy_status hy_impl_node_buffer_close(hy_impl_log *log, hy_impl_node_buffer *node_buffer) {
    if (!node_buffer->segment.base)
        free(node_buffer->thread_slots);
    free(node_buffer->shares);
    return hy_impl_segment_close(log, &node_buffer->segment);
}

/* Takes the next step, with whatever data has been put into its slot. */
static inline void hy_impl_node_buffer_signal(hy_impl_node_buffer *node_buffer, const hy_impl_signature *signature) {
    ++node_buffer->step;
    node_buffer->seen = 0;
    if (node_buffer->size == 1)
        return;
    hy_impl_signature *slot = hy_impl_slot(node_buffer, node_buffer->rank, node_buffer->step);
    hy_impl_signature_copy(slot, signature);
    HY_IMPL_JITTER();
    /* Release: the slot, and this rank's reads of the last step's. */
    HY_IMPL_RELEASE(&slot->step, (uint16_t)node_buffer->step);
}

/* Whether all ranks of the node have posted the present step. */
static inline int hy_impl_node_buffer_complete(hy_impl_node_buffer *node_buffer) {
    while (node_buffer->seen < node_buffer->size &&
           (node_buffer->seen == node_buffer->rank ||
            hy_impl_slot_posted(node_buffer, node_buffer->seen, node_buffer->step)))
        ++node_buffer->seen;
    return node_buffer->seen == node_buffer->size;
}

/* The summary of a complete step's signatures, of which `own` is this rank's. */
static inline void hy_impl_node_buffer_summarise(const hy_impl_node_buffer *node_buffer, const hy_impl_signature *own,
                                                 hy_impl_summary *summary) {
    summary->first = *own;
    for (int rank = 0; rank < node_buffer->size; ++rank)
        if (rank != node_buffer->rank)
            (void)hy_impl_summary_add(summary, hy_impl_slot(node_buffer, rank, node_buffer->step));
}

HY_IMPL_COLD static inline void
hy_impl_node_buffer_explain(const hy_impl_group *group, const hy_impl_node_buffer *node_buffer, hy_impl_text *text) {
    int named = 0;
    for (int rank = 0; rank < node_buffer->size; ++rank)
        if (!hy_impl_slot_posted(node_buffer, rank, node_buffer->step) && named++ < 8)
            hy_impl_text_add(text, "%srank %d", named > 1 ? ", " : "", group->node_ranks[rank]);
    if (named > 8)
        hy_impl_text_add(text, " and %d more ranks", named - 8);
}

#endif
