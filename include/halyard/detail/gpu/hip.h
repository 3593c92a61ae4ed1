/* What is HIP's own in the backend. */
#ifndef HALYARD_DETAIL_GPU_HIP_H
#define HALYARD_DETAIL_GPU_HIP_H

#include <hip/hip_runtime.h>

#include "hip_queries.h"

#define HY_IMPL_RT(name) hip##name
#define HY_IMPL_VENDOR "hip"
/* MPI and other processes read what a stream has written, and by default an event promises that only to the device.
 * Timing stays on, since hy_impl_rt_query needs it. */
#define HY_IMPL_EVENT_FLAGS hipEventReleaseToSystem
#define HY_IMPL_ALWAYS_SELECTS 0

/* A context destroyed while the process exits finds the runtime gone, and everything already freed. */
static inline int hy_impl_rt_gone(hipError_t error) {
    return error == hipErrorDeinitialized;
}

/* Selecting a device makes nothing on it, so device 0 can always be restored. */
static inline bool hy_impl_rt_has_device() {
    return true;
}

static inline hipError_t hy_impl_rt_host_alloc(void **out, size_t bytes) {
    return hipHostMalloc(out, bytes, hipHostMallocPortable | hipHostMallocMapped);
}

static inline hipError_t hy_impl_rt_host_free(void *block) {
    return hipHostFree(block);
}

/* HIP's own stream waits take only its signal memory, which processes cannot share. So one thread does the job.
 * It fences once: an acquiring load would empty the caches of the user's kernels at every turn. */
template <bool Awaits>
__global__ static void hy_impl_flag_kernel(volatile uint32_t *flag, uint32_t value) {
    while (Awaits && *flag - value >= UINT32_C(0x80000000)) {
#ifdef __AMDGCN__
        __builtin_amdgcn_s_sleep(8);
#endif
    }
    __threadfence_system();
    if (!Awaits)
        *flag = value;
}

template <bool Awaits>
static inline int hy_impl_rt_flag(void *, void *stream, uint32_t *flag, uint32_t value) {
    void *arguments[] = {static_cast<void *>(&flag), &value};
    return hy_impl_rt_code(hipLaunchKernel(reinterpret_cast<const void *>(hy_impl_flag_kernel<Awaits>), dim3(1),
                                           dim3(1), arguments, 0, static_cast<hipStream_t>(stream)));
}

static inline void hy_impl_rt_prepare(hy_impl_backend *backend) {
    backend->signal = hy_impl_rt_flag<false>;
    backend->await = hy_impl_rt_flag<true>;
}

#include "runtime.h"

HY_API hy_status hy_hip_space(hy_context *ctx, int device, hy_memory memory, hy_space **out) {
    return hy_impl_rt_space(ctx, device, memory, out);
}

HY_API hy_status hy_hip_pick_device(hy_context *ctx, MPI_Comm comm, int *device) {
    return hy_impl_rt_pick_device(ctx, comm, device);
}

#endif
