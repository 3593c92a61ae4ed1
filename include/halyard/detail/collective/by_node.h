/* A transfer through the node buffer. Long ones stream through it in windows that stay in cache. Reductions fold the
 * ranks in order, so all get the same bits. */
#ifndef HALYARD_DETAIL_COLLECTIVE_BY_NODE_H
#define HALYARD_DETAIL_COLLECTIVE_BY_NODE_H

#include "node_buffer.h"

/* Above this, it pays for each rank to reduce only its share of an allreduce, and then to gather the shares. */
#define HY_IMPL_HALVES_BYTES 8192

/* The most bytes that any rank publishes; alike on all ranks. */
static inline int64_t hy_impl_widest_input(const hy_impl_transfer *transfer) {
    int64_t widest = transfer->bytes;
    for (int rank = 0; transfer->kind == HY_ALLGATHER && rank < transfer->ranks; ++rank)
        widest = hy_impl_max(widest, hy_impl_block_bytes(transfer->offsets[1], rank));
    return widest;
}

/* Cuts the transfer into steps. */
static inline void hy_impl_node_buffer_set_windows(hy_impl_node_buffer *node_buffer) {
    const hy_impl_transfer *transfer = &node_buffer->transfer;
    node_buffer->start = node_buffer->window = 0;
    node_buffer->length = hy_impl_widest_input(transfer);
    if (node_buffer->length <= node_buffer->slot_bytes)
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
    if (!hy_impl_kind_scatters(node_buffer->transfer.kind))
        return 0;
    return node_buffer->window ? rank * node_buffer->window : node_buffer->transfer.offsets[0][rank];
}

/* A hy_impl_task: fills the slot of the next step. */
static inline void hy_impl_node_buffer_write(void *work, int part, int parts) {
    const hy_impl_node_buffer *node_buffer = (const hy_impl_node_buffer *)work;
    const hy_impl_transfer *transfer = &node_buffer->transfer;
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
            hy_impl_copy_block(to, from, span.bytes, HY_IMPL_STREAMED);
        else
            memcpy(to, from, (size_t)span.bytes);
    }
    if (node_buffer->stores == HY_STORES_STREAMING)
        hy_impl_stream_fence();
}

/* Where this rank finds its span of what `rank` gives it. */
static inline const char *hy_impl_node_buffer_source(const hy_impl_node_buffer *node_buffer, int rank,
                                                     hy_impl_span span) {
    const hy_impl_transfer *transfer = &node_buffer->transfer;
    if (rank != transfer->rank)
        return hy_impl_slot_data(node_buffer, rank, node_buffer->step) +
               hy_impl_node_buffer_block(node_buffer, transfer->rank) + span.in_window;
    return transfer->from + (hy_impl_kind_scatters(transfer->kind) ? transfer->offsets[0][rank] : 0) + span.in_block;
}

/* Combines the ranks' spans in order. Partial results go to a tile, since `to` may be this rank's own input. */
static inline void hy_impl_node_buffer_fold(const hy_impl_node_buffer *node_buffer, hy_impl_span span) {
    const hy_impl_transfer *transfer = &node_buffer->transfer;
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
    const hy_impl_transfer *transfer = &node_buffer->transfer;
    const int gathers = hy_impl_kind_gathers(transfer->kind), reduces = hy_impl_kind_reduces(transfer->kind);
    const int64_t bytes = transfer->kind == HY_REDUCE_SCATTER
                              ? hy_impl_block_bytes(transfer->offsets[0], transfer->rank)
                              : transfer->bytes;
    if (transfer->kind == HY_REDUCE && transfer->rank != transfer->root)
        return;
    if (reduces) {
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
    hy_impl_workers_run(object, workers,
                        hy_impl_threads_for(object, workers, hy_impl_min(node_buffer->length, node_buffer->slot_bytes)),
                        task, node_buffer);
    if (node_buffer->tuner)
        node_buffer->seconds += hy_impl_now() - start;
}

/* Steps are tuned like a halo's rounds. */
static inline void hy_impl_node_buffer_choose_stores(const hy_impl_object *object, hy_impl_node_buffer *node_buffer) {
    const hy_options *options = &object->log.options;
    const int64_t bytes = node_buffer->window
                              ? hy_impl_min(node_buffer->window, node_buffer->length - node_buffer->start)
                              : node_buffer->length;
    const hy_impl_choices choices = {{HY_STORES_PLAIN, 1, 0, 0}, 1, 0, 0, 1, 1, 0};
    hy_impl_method way;
    node_buffer->stores = options->stores;
    node_buffer->tuner = NULL;
    node_buffer->seconds = 0;
    if (bytes < HY_IMPL_TUNE_BYTES || options->tune == HY_OFF || options->stores != HY_STORES_DEFAULT)
        return;
    hy_impl_tuner *tuner = &node_buffer->tuners[node_buffer->transfer.kind - HY_ALLREDUCE]
                                               [hy_impl_min(hy_impl_log2(bytes / HY_IMPL_TUNE_BYTES), 7)];
    node_buffer->tuner = hy_impl_tuner_choose(tuner, &choices, 1, &way) ? tuner : NULL;
    node_buffer->stores = way.stores;
}

/* Writes the slot of the next step. */
static inline void hy_impl_node_buffer_fill(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                            const hy_impl_workers *workers) {
    hy_impl_node_buffer_choose_stores(object, node_buffer);
    hy_impl_node_buffer_share(object, node_buffer, workers, hy_impl_node_buffer_write);
}

/* Reads the present step; returns whether another follows. */
static inline int hy_impl_node_buffer_consume(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                              const hy_impl_workers *workers) {
    hy_impl_node_buffer_share(object, node_buffer, workers, hy_impl_node_buffer_read);
    if (node_buffer->tuner)
        hy_impl_tuner_record(node_buffer->tuner, node_buffer->seconds, node_buffer->seconds);
    /* All have posted this step, so nobody reads this rank's other slot any more. Fetch it for the next step. */
    for (int64_t k = 0;
         node_buffer->length <= HY_IMPL_WARM_BYTES && k < node_buffer->length + (int64_t)sizeof(hy_impl_signature);
         k += 64)
        hy_impl_prefetch_to_write((char *)hy_impl_slot(node_buffer, node_buffer->rank, node_buffer->step + 1) + k);
    node_buffer->start += node_buffer->window;
    return node_buffer->window > 0 && node_buffer->start < node_buffer->length;
}

/* Writes the slot of the first step, which the agreement posts. A round in phases has only that step. */
static inline void hy_impl_node_transfer_start(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                               const hy_impl_workers *workers, const hy_impl_transfer *whole) {
    hy_impl_transfer *transfer = &node_buffer->transfer;
    *transfer = *whole;
    node_buffer->halves = whole->bytes > HY_IMPL_HALVES_BYTES && whole->kind == HY_ALLREDUCE && whole->ranks > 2 &&
                          object->form == HY_IMPL_WHOLE;
    if (node_buffer->halves) {
        const int element = hy_impl_type_bytes((int)whole->type);
        for (int rank = 0; rank <= whole->ranks; ++rank)
            node_buffer->shares[rank] = element * hy_impl_share_start(whole->bytes / element, rank, whole->ranks);
        transfer->kind = HY_REDUCE_SCATTER;
        transfer->offsets[0] = transfer->offsets[1] = node_buffer->shares;
        transfer->to += node_buffer->shares[whole->rank];
    }
    hy_impl_node_buffer_set_windows(node_buffer);
    hy_impl_node_buffer_fill(object, node_buffer, workers);
}

/* Takes the steps for which all ranks have posted. Returns whether the transfer is over. */
static inline int hy_impl_node_transfer_poll(hy_impl_object *object, hy_impl_node_buffer *node_buffer,
                                             const hy_impl_workers *workers, const hy_impl_signature *signature) {
    hy_impl_transfer *transfer = &node_buffer->transfer;
    while (hy_impl_node_buffer_complete(node_buffer)) {
        if (!hy_impl_node_buffer_consume(object, node_buffer, workers)) {
            if (!node_buffer->halves)
                return 1;
            node_buffer->halves = 0;
            transfer->kind = HY_ALLGATHER;
            transfer->from = transfer->to;
            transfer->to -= node_buffer->shares[transfer->rank];
            transfer->bytes = hy_impl_block_bytes(node_buffer->shares, transfer->rank);
            hy_impl_node_buffer_set_windows(node_buffer);
        }
        hy_impl_node_buffer_fill(object, node_buffer, workers);
        hy_impl_node_buffer_signal(node_buffer, signature);
    }
    return 0;
}

#endif
