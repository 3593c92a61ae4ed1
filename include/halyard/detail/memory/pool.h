/* A space's pool. Blocks come in four sizes for each power of two and are never split, so a block of device memory is a
 * whole allocation of the driver, as IPC needs. Idle blocks lie on shelves, and a thread tries its own shelf first. */
#ifndef HALYARD_DETAIL_MEMORY_POOL_H
#define HALYARD_DETAIL_MEMORY_POOL_H

#include "activity.h"
#include "heap.h"
#include "huge_pages.h"

#define HY_IMPL_ALIGNMENT 256
#define HY_IMPL_SIZES 200
#define HY_IMPL_SHELVES 32
#define HY_IMPL_BUCKETS 4096
/* Idle bytes may exceed live bytes by this much before a miss returns them to the system. */
#define HY_IMPL_IDLE_ALLOWANCE ((int64_t)64 << 20)

typedef enum hy_impl_purpose {
    HY_IMPL_FOR_USER,
    HY_IMPL_FOR_BUFFER, /* which may share a huge page */
    HY_IMPL_FOR_DRIVER  /* IPC or a graph, for which the user's allocator is bypassed */
} hy_impl_purpose;

typedef struct hy_impl_block {
    struct hy_impl_block *next;  /* on its shelf */
    struct hy_impl_block *chain; /* in its bucket */
    void *memory;
    int64_t bytes;
    hy_impl_huge_page *page; /* that it was carved from, or NULL */
    void *event, *stream;    /* the work that may still use an idle block; HY_NO_STREAM if none */
    int size;
    int live;      /* guarded by its bucket */
    int from_user; /* from the user's allocator, so never reused */
} hy_impl_block;

typedef struct hy_impl_shelf {
    HY_IMPL_OWN_LINE hy_impl_lock lock;
    hy_pool_stats stats; /* only the sum over the shelves has a meaning */
    hy_impl_block *idle[HY_IMPL_SIZES];
} hy_impl_shelf;

typedef struct hy_impl_bucket {
    hy_impl_lock lock;
    hy_impl_block *blocks;
} hy_impl_bucket;

struct hy_space {
    hy_context *ctx;        /* NULL once only the handle remains */
    struct hy_space *next;  /* among those that remain */
    hy_impl_device *device; /* NULL for the host */
    hy_memory memory;
    int trim_wanted;
    uint32_t large_blocks; /* made on the host so far */
    char name[32];
    hy_allocator allocator;
    hy_impl_carver carver;
    hy_impl_heap heap; /* empty but in the shared space */
    hy_impl_shelf *shelves;
    hy_impl_bucket *buckets; /* every block, by address; they follow the shelves in one allocation */
};

/* Rounds *bytes up to a block's size, and numbers that size. */
static inline int hy_impl_block_size(int64_t *bytes) {
    const int64_t wanted = hy_impl_max(*bytes, HY_IMPL_ALIGNMENT);
    const int shift = (int)hy_impl_max(hy_impl_log2(wanted - 1) - 2, 8);
    const int64_t steps = hy_impl_ceil_div(wanted, (int64_t)1 << shift);
    *bytes = steps << shift;
    return 4 * (shift - 8) + (int)steps - 1;
}

static inline int hy_impl_own_shelf(void) {
    return (int)(hy_impl_hash(0, (uint64_t)pthread_self()) % HY_IMPL_SHELVES);
}

static inline hy_impl_bucket *hy_impl_bucket_of(hy_space *space, const void *memory) {
    return &space->buckets[hy_impl_hash(0, (uintptr_t)memory) % HY_IMPL_BUCKETS];
}

/* Returns the block at `memory`, or NULL, and sets *was to its state before. A negative `live` changes nothing. */
static inline hy_impl_block *hy_impl_block_mark(hy_space *space, const void *memory, int live, int *was) {
    hy_impl_bucket *bucket = hy_impl_bucket_of(space, memory);
    hy_impl_take_lock(&space->ctx->log, &bucket->lock);
    hy_impl_block *block = bucket->blocks;
    while (block && block->memory != memory)
        block = block->chain;
    *was = block && block->live;
    if (block && live >= 0)
        block->live = live;
    hy_impl_unlock(&bucket->lock);
    return block;
}

static inline hy_status hy_impl_block_unused(hy_impl_log *log, const hy_space *space, hy_impl_block *block,
                                             int *unused) {
    *unused = block->stream == HY_NO_STREAM;
    if (!*unused)
        HY_IMPL_TRY(hy_impl_gpu_event_done(log, space->device, block->event, unused));
    if (*unused)
        block->stream = HY_NO_STREAM;
    return HY_OK;
}

/* A kernel or a network card that copies a message pins it page by page, so large blocks ask for huge pages. They start
 * at different places in one: a loop over two arrays that start alike can take twice as long, because the processor
 * tells loads from stores by the low bits of their addresses. */
HY_IMPL_COLD static inline void *hy_impl_host_alloc(hy_space *space, int64_t bytes) {
    const int64_t step = 9 * 4096 + 3 * HY_IMPL_ALIGNMENT;
    if (bytes < HY_IMPL_HUGE_PAGE)
        return aligned_alloc(HY_IMPL_ALIGNMENT, (size_t)bytes);
    const int64_t skip = HY_IMPL_ADD(&space->large_blocks, 1) % 8 * step;
    char *pages =
        (char *)aligned_alloc((size_t)HY_IMPL_HUGE_PAGE, (size_t)hy_impl_round_up(skip + bytes, HY_IMPL_HUGE_PAGE));
    hy_impl_ask_for_huge_pages(pages, skip + bytes);
    return pages ? pages + skip : NULL;
}

static inline void hy_impl_host_free(void *memory, int64_t bytes) {
    free((char *)memory - (bytes < HY_IMPL_HUGE_PAGE ? 0 : (uintptr_t)memory % HY_IMPL_HUGE_PAGE));
}

/* The block is on no shelf. After MPI_Finalize only host memory is freed: the rest goes with the process. */
HY_IMPL_COLD static inline hy_status hy_impl_block_release(hy_impl_log *log, hy_space *space, hy_impl_block *block) {
    hy_impl_bucket *bucket = hy_impl_bucket_of(space, block->memory);
    hy_impl_take_lock(&space->ctx->log, &bucket->lock);
    hy_impl_block **link = &bucket->blocks;
    while (*link && *link != block)
        link = &(*link)->chain;
    *link = block->chain;
    hy_impl_unlock(&bucket->lock);

    hy_status status = HY_OK;
    if (block->event && !space->ctx->closed)
        status = hy_impl_gpu_event_destroy(log, space->device, block->event);
    if (block->page) {
        hy_impl_keep_first(&status, hy_impl_huge_page_drop(log, &space->carver, space->device, block->page));
    } else if (!block->from_user && !space->device) {
        if (!hy_impl_heap_release(&space->heap, block->memory) && !space->ctx->stranded)
            hy_impl_host_free(block->memory, block->bytes);
    } else if (!space->ctx->closed) {
        if (block->from_user)
            space->allocator.release(block->memory, (size_t)block->bytes, space->allocator.user);
        else
            hy_impl_keep_first(&status, hy_impl_gpu_release(log, space->device, (int)space->memory, block->memory));
    }
    free(block);
    return status;
}

/* Releases the idle blocks that no stream still uses; with `only_users`, those of the user's allocator. */
static inline hy_status hy_impl_pool_shed(hy_impl_log *log, hy_space *space, int only_users) {
    hy_status status = HY_OK;
    hy_impl_block *shed = NULL;
    for (hy_impl_shelf *shelf = space->shelves; shelf < space->shelves + HY_IMPL_SHELVES; ++shelf) {
        hy_impl_take_lock(&space->ctx->log, &shelf->lock);
        for (int size = 0; size < HY_IMPL_SIZES && shelf->stats.idle_bytes > 0; ++size) {
            for (hy_impl_block **link = &shelf->idle[size], *block = NULL; (block = *link) != NULL;) {
                int unused = 0;
                if (block->from_user || !only_users)
                    hy_impl_keep_first(&status, hy_impl_block_unused(log, space, block, &unused));
                if (!unused) {
                    link = &block->next;
                    continue;
                }
                HY_IMPL_POKE(link, block->next);
                shelf->stats.idle_bytes -= block->bytes;
                block->next = shed;
                shed = block;
            }
        }
        hy_impl_unlock(&shelf->lock);
    }
    for (hy_impl_block *next = NULL; shed; shed = next) {
        next = shed->next;
        hy_impl_keep_first(&status, hy_impl_block_release(log, space, shed));
    }
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_pool_trim(hy_impl_log *log, hy_space *space) {
    int busy = 0;
    if (space->device)
        HY_IMPL_TRY(hy_impl_device_busy(log, space->device, &busy));
    HY_IMPL_POKE(&space->trim_wanted, busy);
    return busy ? HY_OK : hy_impl_pool_shed(log, space, 0);
}

static inline hy_pool_stats hy_impl_pool_stats(hy_space *space) {
    hy_pool_stats sum = {0, 0, 0, 0};
    for (hy_impl_shelf *shelf = space->shelves; shelf < space->shelves + HY_IMPL_SHELVES; ++shelf) {
        hy_impl_take_lock(&space->ctx->log, &shelf->lock);
        sum.live_bytes += shelf->stats.live_bytes;
        sum.idle_bytes += shelf->stats.idle_bytes;
        sum.allocations += shelf->stats.allocations;
        sum.system_allocations += shelf->stats.system_allocations;
        hy_impl_unlock(&shelf->lock);
    }
    return sum;
}

/* Takes an idle block that `stream` may use: on a device, one last used by the same stream needs no wait. */
static inline hy_status hy_impl_shelf_take(hy_impl_log *log, const hy_space *space, hy_impl_shelf *shelf, int size,
                                           void *stream, hy_impl_block **out) {
    hy_status status = HY_OK;
    if (!HY_IMPL_PEEK(&shelf->idle[size]))
        return HY_OK;
    hy_impl_take_lock(&space->ctx->log, &shelf->lock);
    for (hy_impl_block **link = &shelf->idle[size]; *link && status == HY_OK; link = &(*link)->next) {
        hy_impl_block *block = *link;
        int usable = space->memory == HY_MEMORY_DEVICE && block->stream == stream && hy_impl_stream_is_one(stream);
        if (!usable)
            status = hy_impl_block_unused(log, space, block, &usable);
        if (usable && !block->from_user) {
            HY_IMPL_POKE(link, block->next); /* a list's head is peeked at outside the lock */
            shelf->stats.idle_bytes -= block->bytes;
            shelf->stats.live_bytes += block->bytes;
            ++shelf->stats.allocations;
            *out = block;
            break;
        }
    }
    hy_impl_unlock(&shelf->lock);
    return status;
}

HY_IMPL_COLD static inline void *hy_impl_system_alloc(hy_space *space, hy_impl_block *block, hy_impl_purpose purpose) {
    void *memory = NULL;
    if (block->from_user)
        return space->allocator.allocate((size_t)block->bytes, space->allocator.user);
    if (space == space->ctx->shared && !hy_impl_in_child(space->ctx))
        memory = hy_impl_heap_alloc(&space->heap, block->bytes);
    else if (purpose == HY_IMPL_FOR_BUFFER && (space == space->ctx->host || space->memory == HY_MEMORY_PINNED))
        memory = hy_impl_carve(&space->ctx->log, &space->carver, space->device, block->bytes, &block->page);
    if (memory || !space->device)
        return memory ? memory : hy_impl_host_alloc(space, block->bytes);
    return hy_impl_gpu_allocate(NULL, space->device, (int)space->memory, (size_t)block->bytes, &memory) == HY_OK
               ? memory
               : NULL;
}

/* Returns HY_ERR_MEMORY unreported. */
HY_IMPL_COLD static inline hy_status hy_impl_pool_miss(hy_impl_log *log, hy_space *space, int64_t bytes, int size,
                                                       int from_user, hy_impl_purpose purpose, void **out) {
    const hy_pool_stats stats = hy_impl_pool_stats(space);
    if (stats.idle_bytes > stats.live_bytes + HY_IMPL_IDLE_ALLOWANCE)
        HY_IMPL_TRY(hy_impl_pool_trim(log, space));
    hy_impl_block *block = (hy_impl_block *)calloc(1, sizeof *block);
    if (!block)
        return HY_ERR_MEMORY;
    block->bytes = bytes;
    block->size = size;
    block->live = 1;
    block->stream = HY_NO_STREAM;
    block->from_user = from_user;
    block->memory = hy_impl_system_alloc(space, block, purpose);
    if (!block->memory && stats.idle_bytes > 0 && hy_impl_pool_trim(log, space) == HY_OK)
        block->memory = hy_impl_system_alloc(space, block, purpose);
    if (!block->memory) {
        free(block);
        return HY_ERR_MEMORY;
    }
    *out = block->memory;

    hy_impl_bucket *bucket = hy_impl_bucket_of(space, block->memory);
    hy_impl_take_lock(&space->ctx->log, &bucket->lock);
    block->chain = bucket->blocks;
    bucket->blocks = block;
    hy_impl_unlock(&bucket->lock);
    hy_impl_shelf *shelf = &space->shelves[hy_impl_own_shelf()];
    hy_impl_take_lock(&space->ctx->log, &shelf->lock);
    shelf->stats.live_bytes += bytes;
    ++shelf->stats.allocations;
    ++shelf->stats.system_allocations;
    hy_impl_unlock(&shelf->lock);
    return HY_OK;
}

/* Rounds *bytes up to what was given. Returns HY_ERR_MEMORY unreported. */
static inline hy_status hy_impl_pool_try(hy_impl_log *log, hy_space *space, int64_t *bytes, void *stream,
                                         hy_impl_purpose purpose, void **out) {
    if (*bytes > HY_IMPL_LIMIT)
        return HY_ERR_MEMORY;
    const int from_user = space->allocator.allocate && purpose != HY_IMPL_FOR_DRIVER;
    const int size = hy_impl_block_size(bytes), first = hy_impl_own_shelf();
    hy_impl_block *block = NULL;
    if (from_user)
        HY_IMPL_TRY(hy_impl_pool_shed(log, space, 1));
    /* What a child has freed of the shared space is still its parent's. */
    const int reuses = !from_user && !(space == space->ctx->shared && hy_impl_in_child(space->ctx));
    for (int k = 0; k < HY_IMPL_SHELVES && !block && reuses; ++k)
        HY_IMPL_TRY(
            hy_impl_shelf_take(log, space, &space->shelves[(first + k) % HY_IMPL_SHELVES], size, stream, &block));
    if (!block)
        return hy_impl_pool_miss(log, space, *bytes, size, from_user, purpose, out);
    int was = 0;
    (void)hy_impl_block_mark(space, block->memory, 1, &was);
    *out = block->memory;
    return HY_OK;
}

/* Reports a shortage, and passes the status on. */
static inline hy_status hy_impl_pool_status(hy_impl_log *log, const hy_space *space, int64_t bytes, hy_status status) {
    if (status == HY_ERR_MEMORY)
        hy_impl_say(log, status, "out of %s memory for %lld bytes; free some, or use more nodes", space->name,
                    (long long)bytes);
    return status;
}

static inline hy_status hy_impl_pool_alloc(hy_impl_log *log, hy_space *space, int64_t *bytes, void *stream,
                                           void **out) {
    const hy_status status = hy_impl_pool_try(log, space, bytes, stream, HY_IMPL_FOR_USER, out);
    return hy_impl_pool_status(log, space, *bytes, status);
}

/* Returns HY_ERR_ARGUMENT, unreported, for what is not a live block of this space. */
static inline hy_status hy_impl_pool_free(hy_impl_log *log, hy_space *space, void *memory, void *stream) {
    int was_live = 0;
    if (!memory)
        return HY_OK;
    hy_impl_block *block = hy_impl_block_mark(space, memory, 0, &was_live);
    if (!was_live)
        return HY_ERR_ARGUMENT;
    if (!space->device || space->ctx->closed) {
        block->stream = HY_NO_STREAM;
    } else if (stream != HY_NO_STREAM) {
        hy_status status = block->event ? HY_OK : hy_impl_gpu_event_create(log, space->device, &block->event);
        /* A block that was reused on its stream may still be in use by the owner before. */
        if (status == HY_OK && block->stream != HY_NO_STREAM && block->stream != stream)
            status = hy_impl_gpu_stream_follow(log, space->device, stream, block->event);

        if (status == HY_OK)
            status = hy_impl_gpu_event_record(log, space->device, block->event, stream);
        if (status != HY_OK) {
            (void)hy_impl_block_mark(space, memory, 1, &was_live);
            return status;
        }
        block->stream = stream;
    }
    const int from_user = block->from_user;
    hy_impl_shelf *shelf = &space->shelves[hy_impl_own_shelf()];
    hy_impl_take_lock(&space->ctx->log, &shelf->lock);
    block->next = shelf->idle[block->size];
    HY_IMPL_POKE(&shelf->idle[block->size], block);
    shelf->stats.live_bytes -= block->bytes;
    shelf->stats.idle_bytes += block->bytes;
    hy_impl_unlock(&shelf->lock);
    return from_user ? hy_impl_pool_shed(log, space, 1) : HY_OK;
}

/* Releases every block, live or not, once its stream has passed it. The space is unusable afterwards. */
static inline hy_status hy_impl_pool_empty(hy_impl_log *log, hy_space *space) {
    hy_status status = HY_OK;
    for (hy_impl_bucket *bucket = space->buckets; bucket < space->buckets + HY_IMPL_BUCKETS; ++bucket) {
        for (hy_impl_block *block = bucket->blocks, *next = NULL; block; block = next) {
            next = block->chain;
            if (block->event && !space->ctx->closed)
                hy_impl_keep_first(&status, hy_impl_event_wait(log, space->device, block->event));
            hy_impl_keep_first(&status, hy_impl_block_release(log, space, block));
        }
    }
    return status;
}

#endif
