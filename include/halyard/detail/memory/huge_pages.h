/* Buffers that are smaller than a huge page, but lie side by side in one. MPI's single copy and a network card pin a
 * message page by page, and a device that reads it translates each page. */
#ifndef HALYARD_DETAIL_MEMORY_HUGE_PAGES_H
#define HALYARD_DETAIL_MEMORY_HUGE_PAGES_H

#include "device.h"

/* A shorter buffer has few pages as it is. */
#define HY_IMPL_LEAST_CARVED_BYTES 16384
/* Between two buffers, so that their addresses differ in the low bits. A multiple of a block's alignment. */
#define HY_IMPL_CARVING_GAP 768

/* No part of it is given out twice. It is freed with the last of its blocks. */
typedef struct hy_impl_huge_page {
    char *base;
    int64_t used_bytes, blocks;
} hy_impl_huge_page;

typedef struct hy_impl_carver {
    hy_impl_lock lock;
    hy_impl_huge_page *latest; /* or NULL */
} hy_impl_carver;

/* Before Linux 5.9, a write after a fork could move pinned pages from under the device. So a child gets none. */
HY_IMPL_COLD static inline int hy_impl_huge_page_inherit(char *base, int inherited) {
    const int do_not_fork = 10, do_fork = 11;
    return hy_impl_madvise(base, (size_t)HY_IMPL_HUGE_PAGE, inherited ? do_fork : do_not_fork) == 0;
}

HY_IMPL_COLD static inline int hy_impl_huge_page_pin(const hy_impl_device *device, char *base) {
    void *alias = NULL;
    if (hy_impl_huge_page_inherit(base, 0) &&
        hy_impl_gpu_pin(NULL, device, base, (size_t)HY_IMPL_HUGE_PAGE, &alias) == HY_OK)
        return 1;
    (void)hy_impl_huge_page_inherit(base, 1); /* nothing more can be done */
    return 0;
}

/* Pinned for the device, if there is one. NULL if it cannot be had. */
HY_IMPL_COLD static inline hy_impl_huge_page *hy_impl_huge_page_create(const hy_impl_device *device) {
    hy_impl_huge_page *page = (hy_impl_huge_page *)calloc(1, sizeof *page);
    char *base = (char *)aligned_alloc((size_t)HY_IMPL_HUGE_PAGE, (size_t)HY_IMPL_HUGE_PAGE);
    hy_impl_ask_for_huge_pages(base, HY_IMPL_HUGE_PAGE);
    if (page && base && (!device || hy_impl_huge_page_pin(device, base))) {
        page->base = base;
        return page;
    }
    free(base);
    free(page);
    return NULL;
}

/* Returns room for `bytes` and sets the page that has it; or NULL, for a buffer that must be allocated by itself. */
HY_IMPL_COLD static inline void *hy_impl_carve(hy_impl_log *log, hy_impl_carver *carver, const hy_impl_device *device,
                                               int64_t bytes, hy_impl_huge_page **page) {
    char *room = NULL;
    if (bytes < HY_IMPL_LEAST_CARVED_BYTES || bytes >= HY_IMPL_HUGE_PAGE || (device && !device->card.pins_in_place))
        return NULL;
    hy_impl_take_lock(log, &carver->lock);
    if (!carver->latest || carver->latest->used_bytes + bytes > HY_IMPL_HUGE_PAGE)
        carver->latest = hy_impl_huge_page_create(device);
    *page = carver->latest;
    if (*page) {
        room = (*page)->base + (*page)->used_bytes;
        (*page)->used_bytes += bytes + HY_IMPL_CARVING_GAP;
        ++(*page)->blocks;
    }
    hy_impl_unlock(&carver->lock);
    return room;
}

/* Gives back one block of the page. What a device or MPI may still use at the end of a context goes with the process.
 */
HY_IMPL_COLD static inline hy_status hy_impl_huge_page_drop(hy_impl_log *log, hy_impl_carver *carver,
                                                            const hy_impl_device *device, hy_impl_huge_page *page) {
    hy_impl_take_lock(log, &carver->lock);
    const int last = --page->blocks == 0;
    if (last && carver->latest == page)
        carver->latest = NULL;
    hy_impl_unlock(&carver->lock);
    if (!last)
        return HY_OK;
    const int kept = device ? log->ctx->closed : log->ctx->stranded;
    const hy_status status = device && !kept ? hy_impl_gpu_unpin(log, device, page->base) : HY_OK;
    if (!kept && (!device || hy_impl_huge_page_inherit(page->base, 1)))
        free(page->base);
    free(page);
    return status;
}

#endif
