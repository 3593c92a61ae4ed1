/* The memory of the shared space: blocks of one file, which peers on the node map whole to read fields where they lie.
 *
 * The file only grows, so a peer's mapping stays right. A released block leaves a hole, which holds no memory. Pages
 * are not reserved, so that they lie near the thread that first touches them, as malloc's do. */
#ifndef HALYARD_DETAIL_MEMORY_HEAP_H
#define HALYARD_DETAIL_MEMORY_HEAP_H

#include "segment.h"

typedef struct hy_impl_extent {
    struct hy_impl_extent *next;
    char *memory;
    int64_t bytes, offset; /* in the file */
} hy_impl_extent;

typedef struct hy_impl_heap {
    hy_impl_log *log;
    hy_impl_lock lock;
    uint32_t releases;       /* when this changes, an address may have come to mean another offset */
    hy_impl_segment file;    /* opened on first use, and never mapped as a whole */
    hy_impl_segment_key key; /* with the file's present size */
    hy_impl_extent *extents;
} hy_impl_heap;

/* With the lock. */
HY_IMPL_COLD static inline int hy_impl_heap_extend(hy_impl_heap *heap, hy_impl_extent *extent) {
    const int64_t end = heap->key.bytes + extent->bytes;
    if (!hy_impl_file_may_reach(end) || (!heap->file.file_open && !hy_impl_segment_start(&heap->file, &heap->key)))
        return 0;
    extent->offset = heap->key.bytes;
    extent->memory = hy_impl_file_map(heap->file.file, extent->offset, extent->bytes, 1);
    if (!extent->memory)
        return 0;
    if (hy_impl_ftruncate(heap->file.file, end) != 0) {
        hy_impl_file_unmap(extent->memory, extent->bytes);
        return 0;
    }
    heap->key.bytes = end;
    extent->next = heap->extents;
    heap->extents = extent;
    return 1;
}

/* NULL if the system has no such memory to give. It would promise any amount, so more than the node has is refused. */
HY_IMPL_COLD static inline void *hy_impl_heap_alloc(hy_impl_heap *heap, int64_t bytes) {
    const int64_t page = hy_impl_page_bytes();
    hy_impl_extent *extent =
        bytes / page < sysconf(_SC_PHYS_PAGES) ? (hy_impl_extent *)calloc(1, sizeof(hy_impl_extent)) : NULL;
    if (!extent)
        return NULL;
    extent->bytes = hy_impl_round_up(bytes, page);
    hy_impl_take_lock(heap->log, &heap->lock);
    void *memory = hy_impl_heap_extend(heap, extent) ? extent->memory : NULL;
    hy_impl_unlock(&heap->lock);
    if (!memory)
        free(extent);
    return memory;
}

/* With the lock. The link to the extent that holds the bytes, or to NULL. */
HY_IMPL_COLD static inline hy_impl_extent **hy_impl_heap_find(hy_impl_heap *heap, const void *first, int64_t bytes) {
    hy_impl_extent **link = &heap->extents;
    while (*link && (bytes > (*link)->bytes ||
                     (uintptr_t)first - (uintptr_t)(*link)->memory > (uintptr_t)((*link)->bytes - bytes)))
        link = &(*link)->next;
    return link;
}

/* Where the bytes lie in the file, or -1 if no single block holds them. */
HY_IMPL_COLD static inline int64_t hy_impl_heap_offset(hy_impl_heap *heap, const void *first, int64_t bytes) {
    hy_impl_take_lock(heap->log, &heap->lock);
    const hy_impl_extent *extent = *hy_impl_heap_find(heap, first, bytes);
    const int64_t offset = extent ? extent->offset + ((const char *)first - extent->memory) : -1;
    hy_impl_unlock(&heap->lock);
    return offset;
}

HY_IMPL_COLD static inline hy_impl_segment_key hy_impl_heap_key(hy_impl_heap *heap) {
    hy_impl_take_lock(heap->log, &heap->lock);
    const hy_impl_segment_key key = heap->key;
    hy_impl_unlock(&heap->lock);
    return key;
}

/* Returns 0 if the memory is not the heap's. */
HY_IMPL_COLD static inline int hy_impl_heap_release(hy_impl_heap *heap, void *memory) {
    const int punch_hole = 9;
    hy_impl_take_lock(heap->log, &heap->lock);
    hy_impl_extent **link = hy_impl_heap_find(heap, memory, 1), *extent = *link;
    if (extent) {
        *link = extent->next;
        HY_IMPL_POKE(&heap->releases, heap->releases + 1);
    }
    hy_impl_unlock(&heap->lock);
    if (!extent)
        return 0;
    if (!heap->log->ctx->stranded) {
        if (!hy_impl_in_child(heap->log->ctx))
            (void)hy_impl_madvise(memory, (size_t)extent->bytes, punch_hole); /* else the pages go with the file */
        hy_impl_file_unmap(extent->memory, extent->bytes);
    }
    free(extent);
    return 1;
}

#endif
