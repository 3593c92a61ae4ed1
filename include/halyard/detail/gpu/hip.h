/* What is HIP's own in the backend. */
#ifndef HALYARD_DETAIL_GPU_HIP_H
#define HALYARD_DETAIL_GPU_HIP_H

#include "../memory/backend.h"

#include <hip/hip_runtime.h>

#define HY_IMPL_RT(name) hip##name
#define HY_IMPL_VENDOR "hip"

static inline int hy_impl_rt_code(hipError_t error);

/* A context destroyed while the process exits finds the runtime gone, and everything already freed. */
static inline int hy_impl_rt_gone(hipError_t error) {
    return error == hipErrorDeinitialized;
}

static inline int hy_impl_rt_identify(void *, int device, unsigned char *uuid) {
    hipUUID found = {};
    const int code = hy_impl_rt_code(hipDeviceGetUuid(&found, device));
    memcpy(uuid, &found, 16);
    return code;
}

/* Some versions call an unknown pointer an error, and others give it a type of its own. */
static inline int hy_impl_rt_classify(void *, const void *pointer, int *memory, int *device) {
    hipPointerAttribute_t attributes = {};
    const int code = hy_impl_rt_code(hipPointerGetAttributes(&attributes, pointer));
#if HIP_VERSION_MAJOR >= 6
    const hipMemoryType type = attributes.type;
#else
    const hipMemoryType type = attributes.memoryType;
#endif
    *device = attributes.device;
    *memory = code != 0                     ? HY_MEMORY_HOST
              : attributes.isManaged        ? HY_MEMORY_MANAGED
              : type == hipMemoryTypeDevice ? HY_MEMORY_DEVICE
              : type == hipMemoryTypeHost   ? HY_MEMORY_PINNED
                                            : HY_MEMORY_HOST;
    return code == static_cast<int>(hipErrorInvalidValue) ? 0 : code;
}

static inline hipError_t hy_impl_rt_host_alloc(void **out, size_t bytes) {
    return hipHostMalloc(out, bytes, hipHostMallocPortable | hipHostMallocMapped);
}

static inline hipError_t hy_impl_rt_host_free(void *block) {
    return hipHostFree(block);
}

/* HIP's own stream waits take only its signal memory, which processes cannot share. So one thread does the job. */
template <bool Awaits>
__global__ static void hy_impl_flag_kernel(uint32_t *flag, uint32_t value) {
    if (!Awaits)
        __atomic_store_n(flag, value, __ATOMIC_RELEASE);
    while (Awaits && __atomic_load_n(flag, __ATOMIC_ACQUIRE) - value >= UINT32_C(0x80000000))
        continue;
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
