/* The heap is a context's one file of shared memory. It holds the blocks of the shared space, and the buffers of
 * channels to ranks on the node.
 *
 * The file is cut into extents. Each is mapped on its own, by this process and by the peers that use it, so address
 * space follows the live data. A released extent leaves a hole, which holds no memory and is used again. */
#ifndef HALYARD_DETAIL_MEMORY_HEAP_H
#define HALYARD_DETAIL_MEMORY_HEAP_H

#include "segment.h"

/* A stretch of a file or of an extent that is in use. A list of them ascends. */
typedef struct hy_impl_interval {
    struct hy_impl_interval *next;
    int64_t offset, bytes;
} hy_impl_interval;

/* Puts the interval into the first gap that fits. Returns 0 if there is none below `limit`. */
HY_IMPL_COLD static inline int hy_impl_interval_place(hy_impl_interval **list, hy_impl_interval *interval,
                                                      int64_t limit) {
    for (interval->offset = 0; *list && (*list)->offset - interval->offset < interval->bytes; list = &(*list)->next)
        interval->offset = (*list)->offset + (*list)->bytes;
    if (interval->offset + interval->bytes > limit)
        return 0;
    interval->next = *list;
    *list = interval;
    return 1;
}

HY_IMPL_COLD static inline void hy_impl_interval_remove(hy_impl_interval **list, const hy_impl_interval *interval) {
    while (*list && *list != interval)
        list = &(*list)->next;
    *list = interval->next;
}

/* An extent of this process's heap or of a peer's, as it is mapped here. */
typedef struct hy_impl_extent {
    struct hy_impl_extent *next;
    hy_impl_interval in_file;
    int64_t serial; /* tells it from the extents that had its place before */
    hy_impl_segment mapping;
    /* For node_peer.h. */
    int64_t users, used_bytes;
    hy_impl_interval *regions;
} hy_impl_extent;

/* Tells a peer where a byte of the heap lies. */
typedef struct hy_impl_location {
    int64_t serial, extent_offset, extent_bytes; /* of the extent; serial 0 is nowhere */
    int64_t offset;                              /* within it */
} hy_impl_location;

static inline hy_impl_location hy_impl_location_in(const hy_impl_extent *extent, const void *place) {
    const hy_impl_location location = {extent->serial, extent->in_file.offset, extent->in_file.bytes,
                                       (const char *)place - extent->mapping.base};
    return location;
}

typedef struct hy_impl_heap {
    hy_impl_log *log;
    hy_impl_lock lock;
    uint32_t blocks_freed;   /* of blocks, so far */
    hy_impl_segment file;    /* opened on first use, and never mapped as a whole */
    hy_impl_segment_key key; /* with the file's present size */
    int64_t serials;
    hy_impl_interval *intervals; /* of all extents */
    hy_impl_extent *blocks;      /* of the shared space; read outside the lock only to see whether there are any */
    struct hy_impl_node_peer *peers;
} hy_impl_heap;

/* With the lock. NULL if the system has no such memory to give; it would promise any amount, so more than the node has
 * is refused. With `reserve` the pages are taken now, so that a shortage is a refusal here and not a SIGBUS later.
 * Without, they lie near the thread that first touches them, as malloc's do. */
HY_IMPL_COLD static inline hy_impl_extent *hy_impl_extent_create(hy_impl_heap *heap, int64_t bytes, int reserve) {
    const int64_t page = hy_impl_page_bytes();
    if (bytes / page >= sysconf(_SC_PHYS_PAGES) ||
        (!heap->file.file_open && !hy_impl_segment_start(&heap->file, &heap->key)))
        return NULL;
    hy_impl_extent *extent = (hy_impl_extent *)calloc(1, sizeof *extent);
    if (!extent)
        return NULL;
    bytes = extent->in_file.bytes = extent->mapping.bytes = hy_impl_round_up(bytes, page);
    (void)hy_impl_interval_place(&heap->intervals, &extent->in_file, INT64_MAX);
    const int64_t offset = extent->in_file.offset, size = hy_impl_max(heap->key.bytes, offset + bytes);
    const int file = heap->file.file;
    char *base = hy_impl_file_may_reach(size) ? hy_impl_file_map(file, offset, bytes, 1) : NULL;
    if (base && hy_impl_ftruncate(file, size) == 0 && (!reserve || hy_impl_fallocate(file, offset, bytes) == 0)) {
        heap->key.bytes = size;
        extent->serial = ++heap->serials;
        extent->mapping.base = base;
        return extent;
    }
    if (base)
        hy_impl_file_unmap(base, bytes);
    hy_impl_interval_remove(&heap->intervals, &extent->in_file);
    free(extent);
    return NULL;
}

/* With the lock. Where others may still read the pages (a parent, or peers once the context is closing), they are left
 * to go with the file. */
HY_IMPL_COLD static inline hy_status hy_impl_extent_free(hy_impl_heap *heap, hy_impl_extent *extent) {
    const int punch_hole = 9;
    const hy_context *ctx = heap->log->ctx;
    if (!ctx->closing && !hy_impl_in_child(ctx))
        (void)hy_impl_madvise(extent->mapping.base, (size_t)extent->mapping.bytes, punch_hole); /* only a saving */
    const hy_status status = hy_impl_segment_close(heap->log, &extent->mapping);
    hy_impl_interval_remove(&heap->intervals, &extent->in_file);
    free(extent);
    return status;
}

HY_IMPL_COLD static inline void *hy_impl_heap_alloc(hy_impl_heap *heap, int64_t bytes) {
    hy_impl_take_lock(heap->log, &heap->lock);
    hy_impl_extent *block = hy_impl_extent_create(heap, bytes, 0);
    if (block) {
        block->next = heap->blocks;
        HY_IMPL_POKE(&heap->blocks, block);
    }
    hy_impl_unlock(&heap->lock);
    return block ? block->mapping.base : NULL;
}

/* With the lock. The link to the block that holds the bytes, or to NULL. */
static inline hy_impl_extent **hy_impl_heap_find(hy_impl_heap *heap, const void *first, int64_t bytes) {
    hy_impl_extent **link = &heap->blocks;
    while (*link && (bytes > (*link)->mapping.bytes ||
                     (uintptr_t)first - (uintptr_t)(*link)->mapping.base > (uintptr_t)((*link)->mapping.bytes - bytes)))
        link = &(*link)->next;
    return link;
}

/* Nowhere, unless a single block of the shared space holds the bytes. */
static inline hy_impl_location hy_impl_heap_locate(hy_impl_heap *heap, const void *first, int64_t bytes) {
    hy_impl_location location = {0, 0, 0, 0};
    hy_impl_take_lock(heap->log, &heap->lock);
    const hy_impl_extent *block = *hy_impl_heap_find(heap, first, bytes);
    if (block)
        location = hy_impl_location_in(block, first);
    hy_impl_unlock(&heap->lock);
    return location;
}

/* Returns 0 if the memory is not the heap's. */
HY_IMPL_COLD static inline int hy_impl_heap_release(hy_impl_heap *heap, void *memory) {
    hy_impl_take_lock(heap->log, &heap->lock);
    hy_impl_extent **link = hy_impl_heap_find(heap, memory, 1), *block = *link;
    const int found = block != NULL;
    if (found) {
        HY_IMPL_POKE(link, block->next);
        HY_IMPL_POKE(&heap->blocks_freed, heap->blocks_freed + 1);
        if (heap->log->ctx->stranded)
            block->mapping.base = NULL;         /* MPI may still use it, so it stays mapped */
        (void)hy_impl_extent_free(heap, block); /* only unpinning can fail, and no block is pinned */
    }
    hy_impl_unlock(&heap->lock);
    return found;
}

#endif
