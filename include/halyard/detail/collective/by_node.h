/* A transfer through shared memory.
 *
 * Every rank of the node has two slots in one segment, and uses them in turn. In a step it writes its slot, posts it,
 * waits until all have posted theirs, and reads what it needs. Posting a step shows that the one before has been read,
 * so the slot for the next is free without any acknowledgement. Long transfers stream through in windows that stay in
 * cache. Reductions fold the ranks in order, so all get the same bits. */
#ifndef HALYARD_DETAIL_COLLECTIVE_BY_NODE_H
#define HALYARD_DETAIL_COLLECTIVE_BY_NODE_H

#include "../../space.h"
#include "../base/tuner.h"
#include "../transport/group.h"
#include "signature.h"

#define HY_IMPL_SLOT_BYTES ((int64_t)256 << 10)
/* Slots shrink where the segment would exceed this. */
#define HY_IMPL_NODE_BUFFER_BYTES ((int64_t)16 << 20)

/* Behind the slots lie two notes for each thread, for shortcut.h. Every thread reads them all, so they are few. */
#define HY_IMPL_NOTE_THREADS 64
#define HY_IMPL_NOTE_BYTES (HY_IMPL_LINE - 16)

typedef struct hy_impl_note {
    HY_IMPL_OWN_LINE uint64_t mark;
    uint32_t what;
    int32_t threads;
    char values[HY_IMPL_NOTE_BYTES];
} hy_impl_note;

typedef struct hy_impl_node_buffer {
    hy_impl_segment segment;
    int64_t slot_bytes;
    hy_impl_note *notes; /* NULL unless all ranks are on this node */
    int note_threads;    /* for each rank */
    uint32_t step;       /* the last one posted */
    int seen;            /* the ranks that are known to have posted it */

    const hy_impl_transfer *transfer;
    int64_t window; /* bytes of a block that a step carries; 0 if one step carries all, as it lies in `from` */
    int64_t start;  /* of this step's window in each block */
    int64_t length; /* of the longest block */

    hy_stores stores;     /* this step's */
    hy_impl_tuner *tuner; /* if this step is timed */
    double seconds;       /* that it has taken to write and read */
    hy_impl_tuner tuners[HY_ALLTOALL][8];
} hy_impl_node_buffer;

/* The data follows at once, so that a few values come in the same line as the flag. */
static inline hy_impl_signature *hy_impl_slot(const hy_impl_node_buffer *node_buffer, int rank, uint32_t step) {
    return (hy_impl_signature *)(void *)(node_buffer->segment.base +
                                         (2 * (int64_t)rank + (step & 1)) * (node_buffer->slot_bytes + HY_IMPL_LINE));
}

static inline char *hy_impl_slot_data(const hy_impl_node_buffer *node_buffer, int rank, uint32_t step) {
    return (char *)(hy_impl_slot(node_buffer, rank, step) + 1);
}

static inline hy_impl_note *hy_impl_note_at(const hy_impl_node_buffer *node_buffer, int rank, int thread,
                                            uint64_t mark) {
    return &node_buffer->notes[(2 * (int64_t)rank + (int64_t)(mark & 1)) * node_buffer->note_threads + thread];
}

/* Collective. Every node gets its segment, or none does. */
HY_IMPL_COLD static inline hy_status hy_impl_node_buffer_open(hy_impl_log *log, const hy_impl_group *group,
                                                              hy_impl_node_buffer *node_buffer) {
    const int64_t slots = 2 * (int64_t)group->node_size;
    hy_impl_segment_key key;
    memset(&key, 0, sizeof key);
    node_buffer->slot_bytes =
        hy_impl_max(hy_impl_min(HY_IMPL_SLOT_BYTES, HY_IMPL_NODE_BUFFER_BYTES / slots / HY_IMPL_LINE * HY_IMPL_LINE),
                    slots * HY_IMPL_LINE);
    node_buffer->note_threads = group->nodes == 1 ? (int)hy_impl_max(HY_IMPL_NOTE_THREADS / group->node_size, 1) : 0;
    const int64_t notes_at = slots * (node_buffer->slot_bytes + HY_IMPL_LINE);
    int64_t opened = group->node_rank != 0 ||
                     hy_impl_segment_create(&node_buffer->segment,
                                            notes_at + slots * node_buffer->note_threads * HY_IMPL_LINE, &key);
    HY_IMPL_TRY(hy_impl_spread(log, group->node, &key, (int)sizeof key, 0));
    if (group->node_rank != 0)
        opened = hy_impl_segment_open(&node_buffer->segment, &key, 1);
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, &opened, 1, MPI_MIN));
    hy_impl_segment_seal(&node_buffer->segment);
    if (opened && node_buffer->note_threads > 0)
        node_buffer->notes = (hy_impl_note *)(void *)(node_buffer->segment.base + notes_at);
    return opened ? HY_OK : hy_impl_segment_close(log, &node_buffer->segment);
}

/* The most bytes that any rank publishes; alike on all ranks. */
static inline int64_t hy_impl_widest_input(const hy_impl_transfer *transfer) {
    int64_t widest = transfer->bytes;
    for (int rank = 0; transfer->kind == HY_ALLGATHER && rank < transfer->ranks; ++rank)
        widest = hy_impl_max(widest, hy_impl_block_bytes(transfer->offsets[1], rank));
    return widest;
}

/* A NULL transfer is one step that carries only the signatures. */
static inline void hy_impl_node_buffer_start(hy_impl_node_buffer *node_buffer, const hy_impl_transfer *transfer) {
    node_buffer->transfer = transfer;
    node_buffer->start = node_buffer->window = 0;
    node_buffer->length = transfer ? hy_impl_widest_input(transfer) : 0;
    if (!transfer || node_buffer->length <= node_buffer->slot_bytes)
        return;
    node_buffer->window = node_buffer->slot_bytes;
    if (!hy_impl_kind_scatters(transfer->kind))
        return;
    node_buffer->window = node_buffer->slot_bytes / transfer->ranks / 64 * 64;
    node_buffer->length = 0;
    for (int rank = 0; rank < transfer->ranks; ++rank)
        node_buffer->length = hy_impl_max(node_buffer->length, hy_impl_block_bytes(transfer->offsets[0], rank));
}

/* One thread's share of this step's window of a block. */
typedef struct hy_impl_span {
    int64_t in_block, in_window, bytes;
} hy_impl_span;

static inline hy_impl_span hy_impl_span_of(const hy_impl_node_buffer *node_buffer, int64_t block_bytes, int part,
                                           int parts) {
    const int64_t bytes = node_buffer->window
                              ? hy_impl_max(hy_impl_min(block_bytes - node_buffer->start, node_buffer->window), 0)
                              : block_bytes;
    hy_impl_span span = {node_buffer->start, 0, bytes};
    if (parts > 1) {
        const int64_t lines = hy_impl_ceil_div(bytes, 64);
        span.in_window = hy_impl_min(64 * hy_impl_share_start(lines, part, parts), bytes);
        span.in_block += span.in_window;
        span.bytes = hy_impl_min(64 * hy_impl_share_start(lines, part + 1, parts), bytes) - span.in_window;
    }
    return span;
}

/* Where the block for `rank` lies in any slot. */
static inline int64_t hy_impl_node_buffer_block(const hy_impl_node_buffer *node_buffer, int rank) {
    if (!hy_impl_kind_scatters(node_buffer->transfer->kind))
        return 0;
    return node_buffer->window ? rank * node_buffer->window : node_buffer->transfer->offsets[0][rank];
}

/* A hy_impl_task: fills the slot of the next step. */
static inline void hy_impl_node_buffer_write(void *work, int part, int parts) {
    const hy_impl_node_buffer *node_buffer = (const hy_impl_node_buffer *)work;
    const hy_impl_transfer *transfer = node_buffer->transfer;
    char *slot = hy_impl_slot_data(node_buffer, transfer->rank, node_buffer->step + 1);
    const int scatters = hy_impl_kind_scatters(transfer->kind);
    if (slot == transfer->from ||
        (hy_impl_kind_rooted(transfer->kind) && (transfer->rank == transfer->root) != (transfer->kind == HY_BROADCAST)))
        return;
    for (int rank = 0; rank < (scatters ? transfer->ranks : 1); ++rank) {
        const hy_impl_span span = hy_impl_span_of(
            node_buffer, scatters ? hy_impl_block_bytes(transfer->offsets[0], rank) : transfer->bytes, part, parts);
        if (span.bytes == 0 || (scatters && rank == transfer->rank))
            continue;
        char *to = slot + hy_impl_node_buffer_block(node_buffer, rank) + span.in_window;
        const char *from = transfer->from + (scatters ? transfer->offsets[0][rank] : 0) + span.in_block;
        if (node_buffer->stores == HY_STORES_STREAMING)
            hy_impl_copy_block(to, from, span.bytes, 1);
        else
            memcpy(to, from, (size_t)span.bytes);
    }
    if (node_buffer->stores == HY_STORES_STREAMING)
        hy_impl_stream_fence();
}

/* Where this rank finds its span of what `rank` gives it. */
static inline const char *hy_impl_node_buffer_source(const hy_impl_node_buffer *node_buffer, int rank,
                                                     hy_impl_span span) {
    const hy_impl_transfer *transfer = node_buffer->transfer;
    if (rank != transfer->rank)
        return hy_impl_slot_data(node_buffer, rank, node_buffer->step) +
               hy_impl_node_buffer_block(node_buffer, transfer->rank) + span.in_window;
    return transfer->from + (hy_impl_kind_scatters(transfer->kind) ? transfer->offsets[0][rank] : 0) + span.in_block;
}

/* Partial results wait in a tile, since `to` may be this rank's input, which a later turn still needs. */
static inline void hy_impl_node_buffer_fold(const hy_impl_node_buffer *node_buffer, hy_impl_span span) {
    const hy_impl_transfer *transfer = node_buffer->transfer;
    const int element = hy_impl_type_bytes((int)transfer->type);
    hy_impl_tile tile;
    for (int64_t done = 0; done < span.bytes; done += HY_IMPL_TILE_BYTES) {
        const int64_t count = hy_impl_min(span.bytes - done, HY_IMPL_TILE_BYTES) >> __builtin_ctz((unsigned)element);
        const void *so_far = hy_impl_node_buffer_source(node_buffer, 0, span) + done;
        for (int rank = 1; rank < transfer->ranks; ++rank) {
            void *to = rank + 1 < transfer->ranks ? (void *)tile.bytes : (void *)(transfer->to + span.in_block + done);
            hy_impl_combine((int)transfer->op, (int)transfer->type, to, so_far,
                            hy_impl_node_buffer_source(node_buffer, rank, span) + done, count);
            so_far = to;
        }
    }
}

/* A hy_impl_task: takes what this rank needs from the slots of the present step. */
static inline void hy_impl_node_buffer_read(void *work, int part, int parts) {
    const hy_impl_node_buffer *node_buffer = (const hy_impl_node_buffer *)work;
    const hy_impl_transfer *transfer = node_buffer->transfer;
    const int gathers = hy_impl_kind_gathers(transfer->kind), reduces = hy_impl_kind_reduces(transfer->kind);
    const int64_t bytes = transfer->kind == HY_REDUCE_SCATTER
                              ? hy_impl_block_bytes(transfer->offsets[0], transfer->rank)
                              : transfer->bytes;
    if (transfer->kind == HY_REDUCE && transfer->rank != transfer->root)
        return;
    if (reduces && transfer->ranks > 1) {
        hy_impl_node_buffer_fold(node_buffer, hy_impl_span_of(node_buffer, bytes, part, parts));
        return;
    }
    for (int k = 0; k < (gathers ? transfer->ranks : 1); ++k) {
        const int rank = gathers ? (transfer->rank + k) % transfer->ranks : transfer->root;
        const hy_impl_span span = hy_impl_span_of(
            node_buffer, gathers ? hy_impl_block_bytes(transfer->offsets[1], rank) : bytes, part, parts);
        if (span.bytes == 0)
            continue;
        char *to = transfer->to + (gathers ? transfer->offsets[1][rank] : 0) + span.in_block;
        const char *from = hy_impl_node_buffer_source(node_buffer, rank, span);
        if (to != from)
            memcpy(to, from, (size_t)span.bytes);
    }
}

static inline void hy_impl_node_buffer_share(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                             const hy_impl_workers *workers, hy_impl_task task) {
    const double start = node_buffer->tuner ? hy_impl_now() : 0;
    if (node_buffer->transfer)
        hy_impl_workers_run(
            object, workers,
            hy_impl_threads_for(object, workers, hy_impl_min(node_buffer->length, node_buffer->slot_bytes)), task,
            node_buffer);
    if (node_buffer->tuner)
        node_buffer->seconds += hy_impl_now() - start;
}

/* Steps are tuned like a halo's rounds. */
static inline void hy_impl_node_buffer_choose_stores(const hy_impl_object *object, hy_impl_node_buffer *node_buffer) {
    const hy_options *options = &object->log.options;
    const int64_t bytes = node_buffer->window
                              ? hy_impl_min(node_buffer->window, node_buffer->length - node_buffer->start)
                              : node_buffer->length;
    const hy_impl_choices choices = {{HY_STORES_PLAIN, 1, 0, 0, 0, 0}, 1, 0, 0, 0, 0, 1, 1, 0};
    hy_impl_method way;
    node_buffer->stores = options->stores;
    node_buffer->tuner = NULL;
    node_buffer->seconds = 0;
    if (bytes < HY_IMPL_TUNE_BYTES || options->tune == HY_OFF || options->stores != HY_STORES_DEFAULT)
        return;
    hy_impl_tuner *tuner = &node_buffer->tuners[node_buffer->transfer->kind - HY_ALLREDUCE]
                                               [hy_impl_min(hy_impl_log2(bytes / HY_IMPL_TUNE_BYTES), 7)];
    node_buffer->tuner = hy_impl_tuner_choose(tuner, &choices, 1, &way) ? tuner : NULL;
    node_buffer->stores = way.stores;
}

static inline void hy_impl_node_buffer_post(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                            const hy_impl_workers *workers, const hy_impl_signature *signature) {
    hy_impl_node_buffer_choose_stores(object, node_buffer);
    hy_impl_node_buffer_share(object, node_buffer, workers, hy_impl_node_buffer_write);
    hy_impl_signature *slot = hy_impl_slot(node_buffer, object->group->node_rank, ++node_buffer->step);
    const size_t flag = sizeof slot->posted;
    memcpy((char *)slot + flag, (const char *)signature + flag, sizeof *slot - flag);
    node_buffer->seen = 0;
    HY_IMPL_JITTER();
    /* Release: the slot, and this rank's reads of the last step's. */
    HY_IMPL_RELEASE(&slot->posted, node_buffer->step);
}

/* Acquire: the others' slots, and their reads of this rank's last one. */
static inline int hy_impl_node_buffer_complete(const hy_impl_group *group, hy_impl_node_buffer *node_buffer) {
    while (node_buffer->seen < group->node_size &&
           (node_buffer->seen == group->node_rank ||
            HY_IMPL_ACQUIRE(&hy_impl_slot(node_buffer, node_buffer->seen, node_buffer->step)->posted) ==
                node_buffer->step))
        ++node_buffer->seen;
    return node_buffer->seen == group->node_size;
}

/* All ranks see the same signatures, so all give the round up after this step, or none does. Returns whether any has
 * gone ahead. */
static inline int hy_impl_node_buffer_judge(hy_impl_object *object, const hy_impl_node_buffer *node_buffer,
                                            const hy_impl_signature *ours) {
    const hy_impl_group *group = object->group;
    uint64_t balance = ours->digest;
    int ahead = ours->ahead;
    for (int rank = 0; rank < group->node_size; ++rank) {
        const hy_impl_signature *theirs = hy_impl_slot(node_buffer, rank, node_buffer->step);
        if (rank != group->node_rank) {
            hy_impl_signature_judge(object, ours, theirs, group->node_ranks[rank], &balance);
            ahead |= theirs->ahead;
        }
    }
    hy_impl_signature_balance(object, ours, balance);
    return ahead;
}

/* Reads the present step; returns whether another follows. */
static inline int hy_impl_node_buffer_consume(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                              const hy_impl_workers *workers) {
    hy_impl_node_buffer_share(object, node_buffer, workers, hy_impl_node_buffer_read);
    if (node_buffer->tuner)
        hy_impl_tuner_record(node_buffer->tuner, node_buffer->seconds, node_buffer->seconds);
    /* All have posted this step, so they have read the last: its lines can be taken back ahead of the next. */
    for (int64_t k = 0;
         node_buffer->length <= HY_IMPL_WARM_BYTES && k < node_buffer->length + (int64_t)sizeof(hy_impl_signature);
         k += 64)
        hy_impl_prefetch_to_write((char *)hy_impl_slot(node_buffer, object->group->node_rank, node_buffer->step + 1) +
                                  k);
    node_buffer->start += node_buffer->window;
    return node_buffer->window > 0 && node_buffer->start < node_buffer->length;
}

HY_IMPL_COLD static inline void
hy_impl_node_buffer_explain(const hy_impl_group *group, const hy_impl_node_buffer *node_buffer, hy_impl_text *text) {
    int named = 0;
    for (int rank = 0; rank < group->node_size; ++rank)
        if (HY_IMPL_PEEK(&hy_impl_slot(node_buffer, rank, node_buffer->step)->posted) != node_buffer->step &&
            named++ < 8)
            hy_impl_text_add(text, "%srank %d", named > 1 ? ", " : "", group->node_ranks[rank]);
    if (named > 8)
        hy_impl_text_add(text, " and %d more ranks", named - 8);
}

#endif
