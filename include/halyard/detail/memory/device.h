/* A device, and its backend's calls, each with the device selected, the caller's restored, and the result checked. */
#ifndef HALYARD_DETAIL_MEMORY_DEVICE_H
#define HALYARD_DETAIL_MEMORY_DEVICE_H

#include "../../space.h"
#include "../base/wait.h"
#include "backend.h"

/* CUDA and HIP name a stream of the calling thread's own by this handle, and by NULL if compiled to. */
#define HY_IMPL_PER_THREAD_STREAM ((uintptr_t)2)

/* Whether the handle is sure to be the same stream in every thread. */
static inline int hy_impl_stream_is_one(const void *stream) {
    return (uintptr_t)stream > HY_IMPL_PER_THREAD_STREAM;
}

typedef struct hy_impl_device {
    struct hy_impl_device *next;
    hy_impl_backend backend;
    int number;
    hy_impl_card card;
    void *stream;        /* for Halyard's own copies */
    hy_space *spaces[4]; /* by hy_memory; no host */
    hy_impl_lock lock;   /* guards `activities` */
    struct hy_impl_activity *activities;
} hy_impl_device;

/* A NULL log is for calls that are allowed to fail: nothing is reported. GCC must not see that test from the callers,
 * or it warns of their using a NULL log. */
HY_IMPL_COLD static HY_IMPL_OPAQUE void hy_impl_say_gpu(hy_impl_log *log, const hy_impl_backend *backend, int code,
                                                        const char *entry) {
    if (log)
        hy_impl_say(log, HY_ERR_DEVICE, "%s %s failed: %s; check the device, the stream and earlier kernels",
                    backend->vendor, entry, backend->describe(backend->self, code));
}

static inline hy_status hy_impl_gpu_status(hy_impl_log *log, const hy_impl_backend *backend, int code,
                                           const char *entry) {
    if (code == 0)
        return HY_OK;
    hy_impl_say_gpu(log, backend, code, entry);
    return HY_ERR_DEVICE;
}

static inline hy_status hy_impl_gpu_enter(hy_impl_log *log, const hy_impl_device *device, int *previous) {
    const hy_impl_backend *backend = &device->backend;
    return hy_impl_gpu_status(log, backend, backend->select(backend->self, device->number, previous), "select");
}

/* A thread that had no device keeps this one: selecting device 0 for it would make a context there, of about 0.5 GiB.
 */
static inline hy_status hy_impl_gpu_leave(hy_impl_log *log, const hy_impl_device *device, int previous,
                                          hy_status status) {
    const hy_impl_backend *backend = &device->backend;
    int own = 0;
    if (previous != device->number && previous != HY_IMPL_NO_DEVICE)
        hy_impl_keep_first(&status,
                           hy_impl_gpu_status(log, backend, backend->select(backend->self, previous, &own), "select"));
    return status;
}

/* Defines hy_impl_gpu_ENTRY(log, device, ...) for an entry of the backend. */
#define HY_IMPL_UNWRAP(...) __VA_ARGS__
#define HY_IMPL_GPU_CALL(entry, parameters, arguments)                                                                 \
    static inline hy_status hy_impl_gpu_##entry(hy_impl_log *log, const hy_impl_device *device,                        \
                                                HY_IMPL_UNWRAP parameters) {                                           \
        int previous = 0;                                                                                              \
        HY_IMPL_TRY(hy_impl_gpu_enter(log, device, &previous));                                                        \
        const int code = device->backend.entry(device->backend.self, HY_IMPL_UNWRAP arguments);                        \
        return hy_impl_gpu_leave(log, device, previous, hy_impl_gpu_status(log, &device->backend, code, #entry));      \
    }

/* clang-format off */
HY_IMPL_GPU_CALL(identify, (hy_impl_card *card), (device->number, card))
HY_IMPL_GPU_CALL(classify, (const void *pointer, int *memory, int *number), (pointer, memory, number))
HY_IMPL_GPU_CALL(allocate, (int memory, size_t bytes, void **out), (memory, bytes, out))
HY_IMPL_GPU_CALL(release, (int memory, void *block), (memory, block))
HY_IMPL_GPU_CALL(pin, (void *pages, size_t bytes, void **alias), (pages, bytes, alias))
HY_IMPL_GPU_CALL(unpin, (void *pages), (pages))
HY_IMPL_GPU_CALL(stream_create, (void **out), (out))
HY_IMPL_GPU_CALL(stream_destroy, (void *stream), (stream))
HY_IMPL_GPU_CALL(stream_capturing, (void *stream, int *capturing), (stream, capturing))
HY_IMPL_GPU_CALL(stream_follow, (void *stream, void *event), (stream, event))
HY_IMPL_GPU_CALL(synchronise, (void (*meanwhile)(void *), void *subject), (device->number, meanwhile, subject))
HY_IMPL_GPU_CALL(event_create, (void **out), (out))
HY_IMPL_GPU_CALL(event_destroy, (void *event), (event))
HY_IMPL_GPU_CALL(event_record, (void *event, void *stream), (event, stream))
HY_IMPL_GPU_CALL(event_done, (void *event, int *done), (event, done))
HY_IMPL_GPU_CALL(copy, (void *to, const void *from, size_t bytes, void *stream), (to, from, bytes, stream))
HY_IMPL_GPU_CALL(copy_pageable, (void *to, const void *from, size_t bytes, void *stream), (to, from, bytes, stream))
HY_IMPL_GPU_CALL(zero, (void *to, size_t bytes, void *stream), (to, bytes, stream))
HY_IMPL_GPU_CALL(launch, (const hy_impl_job *jobs, const hy_impl_job *table, int count,
                          const hy_impl_completion *completion, void *stream),
                 (jobs, table, count, completion, stream))
HY_IMPL_GPU_CALL(exact, (const hy_impl_terms *terms, int64_t *words, void *stream), (terms, words, stream))
HY_IMPL_GPU_CALL(signal, (void *stream, uint32_t *flag, uint32_t value), (stream, flag, value))
HY_IMPL_GPU_CALL(await, (void *stream, uint32_t *flag, uint32_t value), (stream, flag, value))
HY_IMPL_GPU_CALL(ipc_export, (void *block, unsigned char *handle), (block, handle))
HY_IMPL_GPU_CALL(ipc_open, (const unsigned char *handle, void **out), (handle, out))
HY_IMPL_GPU_CALL(ipc_close, (void *block), (block))
/* clang-format on */

#undef HY_IMPL_GPU_CALL
#undef HY_IMPL_UNWRAP

/* Polls rather than blocks, so that MPI keeps moving and a stuck stream is named. */
static inline hy_status hy_impl_event_wait(hy_impl_log *log, const hy_impl_device *device, void *event) {
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "work queued on a device stream");
    for (int done = 0;;) {
        HY_IMPL_TRY(hy_impl_gpu_event_done(log, device, event, &done));
        if (done)
            return HY_OK;
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
}

/* Between the device's blocks and any host memory. Makes *event on first use. */
static inline hy_status hy_impl_copy_and_wait(hy_impl_log *log, const hy_impl_device *device, void *to,
                                              const void *from, int64_t bytes, void *stream, void **event) {
    if (!*event)
        HY_IMPL_TRY(hy_impl_gpu_event_create(log, device, event));
    HY_IMPL_TRY(hy_impl_gpu_copy_pageable(log, device, to, from, (size_t)bytes, stream));
    HY_IMPL_TRY(hy_impl_gpu_event_record(log, device, *event, stream));
    return hy_impl_event_wait(log, device, *event);
}

HY_IMPL_COLD static inline hy_status hy_impl_event_free(hy_impl_log *log, const hy_impl_device *device, void *event) {
    return event ? hy_impl_gpu_event_destroy(log, device, event) : HY_OK;
}

/* The same with an event of its own. */
HY_IMPL_COLD static inline hy_status hy_impl_copy_now(hy_impl_log *log, const hy_impl_device *device, void *to,
                                                      const void *from, int64_t bytes, void *stream) {
    void *event = NULL;
    hy_status status = hy_impl_copy_and_wait(log, device, to, from, bytes, stream, &event);
    hy_impl_keep_first(&status, hy_impl_event_free(log, device, event));
    return status;
}

/* Devices are only appended, each by a release, so the list is read without a lock. */
static inline hy_impl_device *hy_impl_first_device(const hy_context *ctx) {
    return HY_IMPL_ACQUIRE(&ctx->devices);
}
static inline hy_impl_device *hy_impl_next_device(const hy_impl_device *device) {
    return HY_IMPL_ACQUIRE(&device->next);
}

/* Goes around each MPI call once MPI is given device memory. Any call may advance such a message, and UCX before 1.19
 * does so on the calling thread's device. Calls nest, through callbacks. The result of a selection is not the MPI
 * call's, so a failure is left to the round's next call to the device. */
static inline void hy_impl_select_for_mpi(hy_context *ctx, int entering) {
    static __thread int depth, previous;
    const hy_impl_device *device = hy_impl_first_device(ctx);
    if (entering && depth++ == 0 && (ctx->closed || hy_impl_gpu_enter(NULL, device, &previous) != HY_OK))
        previous = HY_IMPL_NO_DEVICE;
    if (!entering && depth > 0 && --depth == 0 && !ctx->closed)
        (void)hy_impl_gpu_leave(NULL, device, previous, HY_OK);
}

HY_IMPL_COLD static inline void hy_impl_mpi_uses_device(hy_context *ctx) {
    hy_impl_take_lock(&ctx->log, &ctx->devices_lock);
    if (!ctx->select_for_mpi)
        HY_IMPL_RELEASE(&ctx->select_for_mpi, &hy_impl_select_for_mpi);
    HY_IMPL_POKE(&ctx->guards_mpi, 1);
    hy_impl_unlock(&ctx->devices_lock);
}

#endif
