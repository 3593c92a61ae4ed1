/* The backend's table, for CUDA and HIP alike. The vendor's header comes first, and defines:
 *
 *     HY_IMPL_RT(Name)   the runtime's name for it, such as cudaName
 *     HY_IMPL_VENDOR     "cuda" or "hip"
 *     HY_IMPL_EVENT_FLAGS, HY_IMPL_ALWAYS_SELECTS
 *     the functions hy_impl_rt_identify, _classify, _has_device, _query, _host_alloc, _host_free, _prepare and _gone */
#ifndef HALYARD_DETAIL_GPU_RUNTIME_H
#define HALYARD_DETAIL_GPU_RUNTIME_H

#include "../../context.h"
#include "kernels.h"

#include <pthread.h>

typedef HY_IMPL_RT(Error_t) hy_impl_rt_error;
typedef HY_IMPL_RT(Stream_t) hy_impl_rt_stream;
typedef HY_IMPL_RT(Event_t) hy_impl_rt_event;

/* A failure that Halyard reports or works around must not show up later in the user's own error checks. */
static inline int hy_impl_rt_code(hy_impl_rt_error error) {
    if (error == HY_IMPL_RT(Success) || hy_impl_rt_gone(error))
        return 0;
    (void)HY_IMPL_RT(GetLastError)();
    return static_cast<int>(error);
}

/* An entry of the table that is safe while a graph is captured. By default the runtime then refuses, on every thread,
 * the calls that may wait, and spoils the capture. Halyard's concern no captured stream, so that rule is lifted for
 * them. */
template <class Entry, Entry *entry, class... Arguments>
static inline int hy_impl_rt_relaxed(Arguments... arguments) {
    HY_IMPL_RT(StreamCaptureMode) mode = HY_IMPL_RT(StreamCaptureModeRelaxed);
    const int lifted = hy_impl_rt_code(HY_IMPL_RT(ThreadExchangeStreamCaptureMode)(&mode));
    if (lifted != 0)
        return lifted;
    const int code = entry(arguments...);
    const int restored = hy_impl_rt_code(HY_IMPL_RT(ThreadExchangeStreamCaptureMode)(&mode));
    return code ? code : restored;
}
#define HY_IMPL_RELAXED(entry) hy_impl_rt_relaxed<decltype(entry), entry>

static inline const char *hy_impl_rt_describe(void *, int code) {
    return HY_IMPL_RT(GetErrorString)(static_cast<hy_impl_rt_error>(code));
}

static inline int hy_impl_rt_select(void *, int device, int *previous) {
    *previous = HY_IMPL_NO_DEVICE;
    const int code = hy_impl_rt_has_device() ? hy_impl_rt_code(HY_IMPL_RT(GetDevice)(previous)) : 0;
    return code || (*previous == device && !HY_IMPL_ALWAYS_SELECTS) ? code
                                                                    : hy_impl_rt_code(HY_IMPL_RT(SetDevice)(device));
}

static inline int hy_impl_rt_allocate(void *, int memory, size_t bytes, void **out) {
    if (memory == HY_MEMORY_PINNED)
        return hy_impl_rt_code(hy_impl_rt_host_alloc(out, bytes));
    return hy_impl_rt_code(memory == HY_MEMORY_MANAGED
                               ? HY_IMPL_RT(MallocManaged)(out, bytes, HY_IMPL_RT(MemAttachGlobal))
                               : HY_IMPL_RT(Malloc)(out, bytes));
}

static inline int hy_impl_rt_release(void *, int memory, void *block) {
    return hy_impl_rt_code(memory == HY_MEMORY_PINNED ? hy_impl_rt_host_free(block) : HY_IMPL_RT(Free)(block));
}

static inline int hy_impl_rt_unpin(void *, void *pages) {
    return hy_impl_rt_code(HY_IMPL_RT(HostUnregister)(pages));
}

static inline int hy_impl_rt_pin(void *self, void *pages, size_t bytes, void **alias) {
    int code = hy_impl_rt_code(HY_IMPL_RT(HostRegister)(pages, bytes, HY_IMPL_RT(HostRegisterMapped)));
    if (code == 0 && (code = hy_impl_rt_code(HY_IMPL_RT(HostGetDevicePointer)(alias, pages, 0))) != 0)
        (void)hy_impl_rt_unpin(self, pages); /* the first failure is the one to return */
    return code;
}

/* HIP gives each priority its own hardware queues, so this stream is not behind a kernel that waits for another rank.
 */
static inline int hy_impl_rt_stream_create(void *, void **out) {
    hy_impl_rt_stream stream = nullptr;
    int least = 0, greatest = 0;
    int code = hy_impl_rt_code(HY_IMPL_RT(DeviceGetStreamPriorityRange)(&least, &greatest));
    if (code == 0)
        code = hy_impl_rt_code(HY_IMPL_RT(StreamCreateWithPriority)(&stream, HY_IMPL_RT(StreamNonBlocking), greatest));
    *out = stream;
    return code;
}

static inline int hy_impl_rt_stream_destroy(void *, void *stream) {
    return hy_impl_rt_code(HY_IMPL_RT(StreamDestroy)(static_cast<hy_impl_rt_stream>(stream)));
}

/* The default stream reports another stream's capture as an error. */
static inline int hy_impl_rt_stream_capturing(void *, void *stream, int *capturing) {
    HY_IMPL_RT(StreamCaptureStatus) status = HY_IMPL_RT(StreamCaptureStatusNone);
    const int code = hy_impl_rt_code(HY_IMPL_RT(StreamIsCapturing)(static_cast<hy_impl_rt_stream>(stream), &status));
    const bool implicit = code == static_cast<int>(HY_IMPL_RT(ErrorStreamCaptureImplicit));
    *capturing = implicit || status == HY_IMPL_RT(StreamCaptureStatusInvalidated) ? HY_IMPL_BARRED
                 : status == HY_IMPL_RT(StreamCaptureStatusActive)                ? HY_IMPL_CAPTURED
                                                                                  : HY_IMPL_NOT_CAPTURED;
    return implicit ? 0 : code;
}

struct hy_impl_rt_synchroniser {
    int device, code, done;
};

/* Release: the code. */
static inline void *hy_impl_rt_synchroniser_run(void *given) {
    hy_impl_rt_synchroniser *own = static_cast<hy_impl_rt_synchroniser *>(given);
    own->code = hy_impl_rt_code(HY_IMPL_RT(SetDevice)(own->device));
    if (own->code == 0)
        own->code = hy_impl_rt_code(HY_IMPL_RT(DeviceSynchronize)());
    HY_IMPL_RELEASE(&own->done, 1);
    return nullptr;
}

/* The runtimes cannot be asked whether a whole device is idle, so another thread makes the call that blocks. */
static inline int hy_impl_rt_synchronise(void *, int device, void (*meanwhile)(void *), void *subject) {
    hy_impl_rt_synchroniser own = {device, 0, 0};
    pthread_t thread;
    if (pthread_create(&thread, nullptr, hy_impl_rt_synchroniser_run, &own) != 0)
        return hy_impl_rt_code(HY_IMPL_RT(DeviceSynchronize)()); /* the caller is about to free what graphs use */
    while (!HY_IMPL_ACQUIRE(&own.done))
        meanwhile(subject);
    return pthread_join(thread, nullptr) != 0 ? static_cast<int>(HY_IMPL_RT(ErrorOperatingSystem)) : own.code;
}

static inline int hy_impl_rt_stream_follow(void *, void *stream, void *event) {
    return hy_impl_rt_code(
        HY_IMPL_RT(StreamWaitEvent)(static_cast<hy_impl_rt_stream>(stream), static_cast<hy_impl_rt_event>(event), 0));
}

static inline int hy_impl_rt_event_create(void *, void **out) {
    hy_impl_rt_event event = nullptr;
    const int code = hy_impl_rt_code(HY_IMPL_RT(EventCreateWithFlags)(&event, HY_IMPL_EVENT_FLAGS));
    *out = event;
    return code;
}

static inline int hy_impl_rt_event_destroy(void *, void *event) {
    return hy_impl_rt_code(HY_IMPL_RT(EventDestroy)(static_cast<hy_impl_rt_event>(event)));
}

static inline int hy_impl_rt_event_record(void *, void *event, void *stream) {
    return hy_impl_rt_code(
        HY_IMPL_RT(EventRecord)(static_cast<hy_impl_rt_event>(event), static_cast<hy_impl_rt_stream>(stream)));
}

static inline int hy_impl_rt_event_done(void *, void *event, int *done) {
    const int code = hy_impl_rt_query(static_cast<hy_impl_rt_event>(event));
    *done = code == 0;
    return code == static_cast<int>(HY_IMPL_RT(ErrorNotReady)) ? 0 : code;
}

static inline int hy_impl_rt_copy(void *, void *to, const void *from, size_t bytes, void *stream) {
    return hy_impl_rt_code(
        HY_IMPL_RT(MemcpyAsync)(to, from, bytes, HY_IMPL_RT(MemcpyDefault), static_cast<hy_impl_rt_stream>(stream)));
}

static inline int hy_impl_rt_zero(void *, void *to, size_t bytes, void *stream) {
    return hy_impl_rt_code(HY_IMPL_RT(MemsetAsync)(to, 0, bytes, static_cast<hy_impl_rt_stream>(stream)));
}

/* Unlike <<< >>>, this returns its own error and not an earlier one of the user's. */
template <class Kernel>
static inline int hy_impl_rt_start(Kernel *kernel, int64_t blocks, int threads, void **arguments, void *stream) {
    if (blocks > INT32_MAX)
        return static_cast<int>(HY_IMPL_RT(ErrorInvalidConfiguration));
    return hy_impl_rt_code(HY_IMPL_RT(LaunchKernel)(
        reinterpret_cast<const void *>(kernel), dim3(static_cast<unsigned>(blocks)),
        dim3(static_cast<unsigned>(threads)), arguments, 0, static_cast<hy_impl_rt_stream>(stream)));
}

template <int N>
static inline hy_impl_job_list<N> hy_impl_rt_list(const hy_impl_job *jobs, int count) {
    hy_impl_job_list<N> list = {};
    for (int k = 0; k < N; ++k) {
        list.first_blocks[k] = k < count ? static_cast<uint32_t>(jobs[k].first_block) : UINT32_MAX;
        if (k < count)
            list.at[k] = jobs[k];
    }
    return list;
}

template <class Jobs>
static inline int hy_impl_rt_start_moves(Jobs jobs, int64_t blocks, const hy_impl_completion *completion,
                                         void *stream) {
    void *arguments[] = {&jobs};
    if (completion)
        jobs.completion = *completion;
    return hy_impl_rt_start(hy_impl_move_kernel<Jobs>, blocks, HY_IMPL_BLOCK_THREADS, arguments, stream);
}

static inline int hy_impl_rt_launch(void *, const hy_impl_job *jobs, const hy_impl_job *table, int count,
                                    const hy_impl_completion *completion, void *stream) {
    hy_impl_job last = jobs[count - 1];
    const int64_t blocks = last.first_block + hy_impl_job_blocks(&last);
    if (table)
        return hy_impl_rt_start_moves(hy_impl_job_table{{}, table, count}, blocks, completion, stream);
    if (count <= 2)
        return hy_impl_rt_start_moves(hy_impl_rt_list<2>(jobs, count), blocks, completion, stream);
    return hy_impl_rt_start_moves(hy_impl_rt_list<HY_IMPL_BATCH_JOBS>(jobs, count), blocks, completion, stream);
}

static inline int hy_impl_rt_exact(void *, const hy_impl_terms *given, int64_t *words, void *stream) {
    hy_impl_terms terms = *given;
    int code = 0;
    for (int64_t first = 0; first < terms.items && code == 0; first += HY_IMPL_EXACT_LAUNCH) {
        int64_t last = hy_impl_min(first + HY_IMPL_EXACT_LAUNCH, terms.items);
        const int64_t blocks =
            hy_impl_min(hy_impl_ceil_div(last - first, int64_t(8) * HY_IMPL_BLOCK_THREADS), HY_IMPL_EXACT_BLOCKS);
        void *arguments[] = {&terms, &first, &last, static_cast<void *>(&words)};
        code = hy_impl_rt_start(hy_impl_exact_kernel<HY_IMPL_BLOCK_THREADS>, blocks, HY_IMPL_BLOCK_THREADS, arguments,
                                stream);
    }
    return code;
}

static_assert(sizeof(HY_IMPL_RT(IpcMemHandle_t)) == HY_IMPL_HANDLE_BYTES,
              "an IPC handle must fill its place in an offer");

static inline int hy_impl_rt_ipc_export(void *, void *block, unsigned char *bytes) {
    HY_IMPL_RT(IpcMemHandle_t) handle = {};
    const int code = hy_impl_rt_code(HY_IMPL_RT(IpcGetMemHandle)(&handle, block));
    memcpy(bytes, &handle, sizeof handle);
    return code;
}

static inline int hy_impl_rt_ipc_open(void *, const unsigned char *bytes, void **out) {
    HY_IMPL_RT(IpcMemHandle_t) handle;
    memcpy(&handle, bytes, sizeof handle);
    return hy_impl_rt_code(HY_IMPL_RT(IpcOpenMemHandle)(out, handle, HY_IMPL_RT(IpcMemLazyEnablePeerAccess)));
}

static inline int hy_impl_rt_ipc_close(void *, void *block) {
    return hy_impl_rt_code(HY_IMPL_RT(IpcCloseMemHandle)(block));
}

static inline hy_impl_backend hy_impl_rt_backend() {
    hy_impl_backend backend = {};
    backend.vendor = HY_IMPL_VENDOR;
    backend.describe = hy_impl_rt_describe;
    backend.select = hy_impl_rt_select;
    backend.identify = hy_impl_rt_identify;
    backend.classify = hy_impl_rt_classify;
    backend.allocate = HY_IMPL_RELAXED(hy_impl_rt_allocate);
    backend.release = HY_IMPL_RELAXED(hy_impl_rt_release);
    backend.pin = HY_IMPL_RELAXED(hy_impl_rt_pin);
    backend.unpin = HY_IMPL_RELAXED(hy_impl_rt_unpin);
    backend.stream_create = hy_impl_rt_stream_create;
    backend.stream_destroy = hy_impl_rt_stream_destroy;
    backend.stream_capturing = hy_impl_rt_stream_capturing;
    backend.stream_follow = hy_impl_rt_stream_follow;
    backend.synchronise = hy_impl_rt_synchronise;
    backend.event_create = hy_impl_rt_event_create;
    backend.event_destroy = hy_impl_rt_event_destroy;
    backend.event_record = hy_impl_rt_event_record;
    backend.event_done = HY_IMPL_RELAXED(hy_impl_rt_event_done);
    backend.copy = backend.copy_pageable = HY_IMPL_RELAXED(hy_impl_rt_copy);
    backend.zero = hy_impl_rt_zero;
    backend.launch = hy_impl_rt_launch;
    backend.exact = hy_impl_rt_exact;
    backend.ipc_export = HY_IMPL_RELAXED(hy_impl_rt_ipc_export);
    backend.ipc_open = HY_IMPL_RELAXED(hy_impl_rt_ipc_open);
    backend.ipc_close = HY_IMPL_RELAXED(hy_impl_rt_ipc_close);
    return backend;
}

static inline hy_status hy_impl_rt_count_devices(hy_impl_log *log, int *count) {
    const int code = hy_impl_rt_code(HY_IMPL_RT(GetDeviceCount)(count));
    if (code != 0 || *count < 1)
        return HY_IMPL_FAIL(log, HY_ERR_DEVICE,
                            "no " HY_IMPL_VENDOR " device is visible (%s); check the driver and the job's GPUs",
                            hy_impl_rt_describe(nullptr, code));
    return HY_OK;
}

/* Loading a kernel may wait for the whole device, so it is done now and not at the first launch. */
static inline int hy_impl_rt_load_kernels() {
    const void *const kernels[] = {
        reinterpret_cast<const void *>(hy_impl_move_kernel<hy_impl_job_list<2>>),
        reinterpret_cast<const void *>(hy_impl_move_kernel<hy_impl_job_list<HY_IMPL_BATCH_JOBS>>),
        reinterpret_cast<const void *>(hy_impl_move_kernel<hy_impl_job_table>),
        reinterpret_cast<const void *>(hy_impl_exact_kernel<HY_IMPL_BLOCK_THREADS>)};
    int code = 0;
    for (const void *kernel : kernels) {
        HY_IMPL_RT(FuncAttributes) attributes;
        code = code ? code : hy_impl_rt_code(HY_IMPL_RT(FuncGetAttributes)(&attributes, kernel));
    }
    return code;
}

static inline hy_status hy_impl_rt_space(hy_context *ctx, int number, hy_memory memory, hy_space **out) {
    hy_impl_backend backend = hy_impl_rt_backend();
    hy_space *space = nullptr;
    int count = 0, previous = 0;
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    hy_impl_log *log = &ctx->log;
    HY_IMPL_TRY(hy_impl_rt_count_devices(log, &count));
    if (number == HY_CURRENT_DEVICE)
        HY_IMPL_TRY(hy_impl_gpu_status(log, &backend, hy_impl_rt_code(HY_IMPL_RT(GetDevice)(&number)), "GetDevice"));
    if (number < 0 || number >= count || memory < HY_MEMORY_DEVICE || memory > HY_MEMORY_MANAGED)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "there is no " HY_IMPL_VENDOR
                            " space for device %d and memory %d; give a device from 0 to %d, "
                            "and device, pinned or managed memory",
                            number, static_cast<int>(memory), count - 1);
    hy_impl_rt_prepare(&backend);
    HY_IMPL_TRY(hy_impl_device_space(ctx, &backend, number, memory, &space));
    HY_IMPL_TRY(hy_impl_gpu_enter(log, space->device, &previous));
    HY_IMPL_TRY(hy_impl_gpu_leave(log, space->device, previous,
                                  hy_impl_gpu_status(log, &backend, hy_impl_rt_load_kernels(), "loading kernels")));
    if (out)
        *out = space;
    return HY_OK;
}

static inline hy_status hy_impl_rt_pick_device(hy_context *ctx, MPI_Comm comm, int *device) {
    hy_impl_log log;
    hy_impl_group *group = nullptr;
    int count = 0;
    HY_IMPL_TRY(hy_impl_context_join(HY_IMPL_PICK_DEVICE, ctx, comm, device, &log, &group));
    HY_IMPL_TRY(hy_impl_agree(&log, group->comm, hy_impl_rt_count_devices(&log, &count)));
    *device = group->node_rank % count;
    return HY_OK;
}

#endif
