/* The spaces of a context, and the calls of space.h. */
#ifndef HALYARD_DETAIL_MEMORY_SPACE_H
#define HALYARD_DETAIL_MEMORY_SPACE_H

#include "pool.h"

HY_IMPL_COLD static inline hy_space *hy_impl_space_new(hy_context *ctx, const char *name, hy_impl_device *device,
                                                       int memory) {
    static const char *const suffixes[] = {"", "", "-pinned", "-managed"};
    const size_t bytes = HY_IMPL_SHELVES * sizeof(hy_impl_shelf) + HY_IMPL_BUCKETS * sizeof(hy_impl_bucket);
    hy_impl_shelf *shelves = (hy_impl_shelf *)hy_impl_calloc_lines(&ctx->log, bytes);
    hy_space *space = shelves ? HY_IMPL_NEW(&ctx->log, hy_space, 1) : NULL;
    if (!space) {
        free(shelves);
        return NULL;
    }
    space->shelves = shelves;
    space->buckets = (hy_impl_bucket *)(void *)(shelves + HY_IMPL_SHELVES);
    space->heap.log = &ctx->log;
    space->ctx = ctx;
    space->device = device;
    space->memory = (hy_memory)memory;
    (void)snprintf(space->name, sizeof space->name, "%.20s%s", name, suffixes[memory]);
    return space;
}

/* Its blocks have been released. If the user still held some, and `remains` is given, the handle is kept there. */
HY_IMPL_COLD static inline void hy_impl_space_delete(hy_space *space, hy_space **remains) {
    const int kept = space && remains && hy_impl_pool_stats(space).live_bytes > 0;
    if (space)
        free(space->shelves);
    if (!kept) {
        free(space);
        return;
    }
    space->ctx = NULL;
    space->next = __atomic_exchange_n(remains, space, __ATOMIC_RELAXED); /* the list is never read */
}

/* Walks the host space, the shared one, then each device's three. */
static inline hy_space *hy_impl_next_space(const hy_space *space) {
    if (space == space->ctx->host)
        return space->ctx->shared;
    if (space->device && space->memory != HY_MEMORY_MANAGED)
        return space->device->spaces[space->memory + 1];
    const hy_impl_device *device =
        space->device ? hy_impl_next_device(space->device) : hy_impl_first_device(space->ctx);
    return device ? device->spaces[HY_MEMORY_DEVICE] : NULL;
}

static inline hy_status hy_impl_context_usable(hy_context *ctx) {
    if (!ctx)
        return hy_impl_null(NULL, "ctx");
    return ctx->closed ? HY_IMPL_FAIL(&ctx->log, HY_ERR_STATE, "MPI was finalised; the context can only be destroyed")
                       : HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_device_free(hy_impl_device *device, hy_space **remains) {
    for (int memory = HY_MEMORY_DEVICE; memory <= HY_MEMORY_MANAGED; ++memory)
        hy_impl_space_delete(device->spaces[memory], remains);
    free(device);
}

HY_IMPL_COLD static inline hy_status hy_impl_device_open(hy_context *ctx, hy_impl_device *device) {
    const hy_impl_backend *backend = &device->backend;
    for (int memory = HY_MEMORY_DEVICE; memory <= HY_MEMORY_MANAGED; ++memory) {
        device->spaces[memory] = hy_impl_space_new(ctx, backend->vendor, device, memory);
        if (!device->spaces[memory])
            return HY_ERR_MEMORY;
    }
    HY_IMPL_TRY(hy_impl_gpu_identify(&ctx->log, device, &device->card));
    return hy_impl_gpu_stream_create(&ctx->log, device, &device->stream);
}

/* Finds the vendor's device in the context, or adds it with a copy of `backend`. */
HY_API hy_status hy_impl_device_space(hy_context *ctx, const hy_impl_backend *backend, int number, hy_memory memory,
                                      hy_space **out) {
    hy_status status = HY_OK;
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    hy_impl_take_lock(&ctx->log, &ctx->devices_lock);
    hy_impl_device **link = &ctx->devices;
    while (*link && ((*link)->number != number || strcmp((*link)->backend.vendor, backend->vendor) != 0))
        link = &(*link)->next;
    hy_impl_device *device = *link ? NULL : HY_IMPL_NEW(&ctx->log, hy_impl_device, 1);
    if (device) {
        device->backend = *backend;
        device->number = number;
        status = hy_impl_device_open(ctx, device);
        if (status == HY_OK)
            HY_IMPL_RELEASE(link, device);
        else
            hy_impl_device_free(device, NULL);
    }
    device = *link;
    hy_impl_unlock(&ctx->devices_lock);
    if (device && out)
        *out = device->spaces[memory];
    return status == HY_OK && !device ? HY_ERR_MEMORY : status;
}

/* Sets *holder to the device that has the memory. If the context lacks that one, *out is of the vendor's first. A
 * context without devices never reaches a GPU runtime. */
static inline hy_status hy_impl_locate(hy_impl_log *log, const void *pointer, hy_space **out, int *holder) {
    *out = log->ctx->host;
    *holder = HY_IMPL_NO_DEVICE;
    for (const hy_impl_device *device = hy_impl_first_device(log->ctx); device; device = hy_impl_next_device(device)) {
        int memory = HY_MEMORY_HOST, number = HY_IMPL_NO_DEVICE;
        HY_IMPL_TRY(hy_impl_gpu_classify(log, device, pointer, &memory, &number));
        if (memory != HY_MEMORY_HOST && (*out == log->ctx->host || number == device->number)) {
            *out = device->spaces[memory];
            *holder = number;
        }
    }
    return HY_OK;
}

/* Does the trims that were put off. */
HY_IMPL_COLD static inline hy_status hy_impl_spaces_tidy(hy_context *ctx) {
    for (hy_space *space = ctx->host; space; space = hy_impl_next_space(space))
        if (HY_IMPL_PEEK(&space->trim_wanted))
            HY_IMPL_TRY(hy_impl_pool_trim(&ctx->log, space));
    return HY_OK;
}

HY_API hy_space *hy_space_host(hy_context *ctx) {
    return ctx ? ctx->host : NULL;
}
HY_API hy_space *hy_space_shared(hy_context *ctx) {
    return ctx ? ctx->shared : NULL;
}
HY_API const char *hy_space_name(const hy_space *space) {
    return space ? space->name : "host";
}
HY_API hy_memory hy_space_memory(const hy_space *space) {
    return space ? space->memory : HY_MEMORY_HOST;
}

static inline int hy_impl_space_is_glue_only(const hy_space *space) {
    return space->device && space->device->backend.glue_only;
}

HY_API hy_status hy_space_by_name(hy_context *ctx, const char *name, hy_space **out) {
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    if (!name || !out)
        return hy_impl_null(&ctx->log, name ? "out" : "name");
    hy_impl_text known;
    hy_impl_text_clear(&known);
    for (*out = ctx->host; *out; *out = hy_impl_next_space(*out)) {
        if (hy_impl_space_is_glue_only(*out))
            continue;
        if (strcmp((*out)->name, name) == 0)
            return HY_OK;
        hy_impl_text_add(&known, "%s%s", known.used ? ", " : "", (*out)->name);
    }
    return HY_IMPL_FAIL(&ctx->log, HY_ERR_ARGUMENT,
                        "there is no space \"%s\", only %s; add a device with hy_cuda_space or hy_hip_space", name,
                        known.line);
}

HY_API hy_status hy_space_of(hy_context *ctx, const void *pointer, hy_space **out) {
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    if (!pointer || !out)
        return hy_impl_null(&ctx->log, pointer ? "out" : "pointer");
    *out = ctx->shared;
    if (hy_impl_heap_locate(&ctx->shared->heap, pointer, 1).serial)
        return HY_OK;
    int holder = HY_IMPL_NO_DEVICE;
    HY_IMPL_TRY(hy_impl_locate(&ctx->log, pointer, out, &holder));
    if ((*out)->memory != HY_MEMORY_DEVICE || (*out)->device->number == holder)
        return HY_OK;
    const hy_impl_device *known = (*out)->device;
    *out = NULL;
    return HY_IMPL_FAIL(&ctx->log, HY_ERR_ARGUMENT,
                        "%p is memory of %s device %d, and the context has device %d; select that one before "
                        "allocating, or add the other",
                        pointer, known->backend.vendor, holder, known->number);
}

#define HY_IMPL_SPACE_GONE "space %s has gone with its context; keep that alive"

static inline hy_status hy_impl_space_usable(hy_space *space) {
    if (space && !space->ctx)
        return HY_IMPL_FAIL(NULL, HY_ERR_STATE, HY_IMPL_SPACE_GONE, space->name);
    if (space && hy_impl_space_is_glue_only(space))
        return HY_IMPL_FAIL(&space->ctx->log, HY_ERR_ARGUMENT,
                            "space %s serves only <halyard/kokkos.hpp>; use Views and deep_copy", space->name);
    return space ? hy_impl_context_usable(space->ctx) : hy_impl_null(NULL, "space");
}

HY_API hy_status hy_space_alloc(hy_space *space, size_t bytes, void *stream, void **out) {
    if (out)
        *out = NULL;
    HY_IMPL_TRY(hy_impl_space_usable(space));
    if (!out)
        return hy_impl_null(&space->ctx->log, "out");
    int64_t wanted = bytes > (size_t)INT64_MAX ? INT64_MAX : (int64_t)bytes;
    return bytes ? hy_impl_pool_alloc(&space->ctx->log, space, &wanted, stream, out) : HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_refuse_free(hy_space *space, void *block) {
    hy_impl_log *log = &space->ctx->log;
    int live = 0;
    if (hy_impl_block_mark(space, block, -1, &live))
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s block %p was freed twice; free each block once", space->name,
                            block);
    for (hy_space *other = space->ctx->host; other; other = hy_impl_next_space(other))
        if (hy_impl_block_mark(other, block, -1, &live))
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "block %p is from space %s, not %s; free it there", block,
                                other->name, space->name);
    return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                        "%p is not a live block of space %s; free only what hy_space_alloc gave, and only once", block,
                        space->name);
}

HY_API hy_status hy_space_free(hy_space *space, void *block, void *stream) {
    if (!space)
        return hy_impl_null(NULL, "space");
    if (!space->ctx)
        return HY_OK; /* the block has gone with the context */
    const hy_status status = hy_impl_pool_free(&space->ctx->log, space, block, stream);
    return status == HY_ERR_ARGUMENT ? hy_impl_refuse_free(space, block) : status;
}

HY_API hy_status hy_space_copy(hy_space *space, void *to, const void *from, size_t bytes, void *stream) {
    HY_IMPL_TRY(hy_impl_space_usable(space));
    if (bytes == 0)
        return HY_OK;
    if (!to || !from)
        return hy_impl_null(&space->ctx->log, to ? "from" : "to");
    if (space->device)
        return hy_impl_copy_now(&space->ctx->log, space->device, to, from, (int64_t)bytes,
                                stream == HY_NO_STREAM ? space->device->stream : stream);
    memmove(to, from, bytes);
    return HY_OK;
}

HY_API hy_status hy_space_trim(hy_space *space) {
    HY_IMPL_TRY(hy_impl_space_usable(space));
    return hy_impl_pool_trim(&space->ctx->log, space);
}

HY_API hy_status hy_space_stats(hy_space *space, hy_pool_stats *out) {
    if (!space || !space->ctx)
        return space ? HY_IMPL_FAIL(NULL, HY_ERR_STATE, HY_IMPL_SPACE_GONE, space->name) : hy_impl_null(NULL, "space");
    if (!out)
        return hy_impl_null(&space->ctx->log, "out");
    *out = hy_impl_pool_stats(space);
    return HY_OK;
}

HY_API hy_status hy_space_set_allocator(hy_space *space, hy_allocator allocator) {
    HY_IMPL_TRY(hy_impl_space_usable(space));
    if (!allocator.allocate || !allocator.release)
        return hy_impl_null(&space->ctx->log, allocator.allocate ? "allocator.release" : "allocator.allocate");
    if (hy_impl_pool_stats(space).allocations > 0)
        return HY_IMPL_FAIL(&space->ctx->log, HY_ERR_STATE,
                            "space %s has already allocated; set its allocator before its first use", space->name);
    space->allocator = allocator;
    return HY_OK;
}

#endif
