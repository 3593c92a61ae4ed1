/* What is HIP's own in the backend. */
#ifndef HALYARD_DETAIL_GPU_HIP_H
#define HALYARD_DETAIL_GPU_HIP_H

#include "../memory/backend.h"

#include <hip/hip_runtime.h>

#define HY_IMPL_RT(name) hip##name
#define HY_IMPL_VENDOR "hip"
/* MPI and other processes read what a stream has written, and by default an event promises that only to the device. */
#define HY_IMPL_EVENT_FLAGS hipEventReleaseToSystem
#define HY_IMPL_ALWAYS_SELECTS 0

static inline int hy_impl_rt_code(hipError_t error);

/* A context destroyed while the process exits finds the runtime gone, and everything already freed. */
static inline int hy_impl_rt_gone(hipError_t error) {
    return error == hipErrorDeinitialized;
}

/* The host maps AMD's device memory itself, even where it cannot read it, so there is no shadow. */
static inline int hy_impl_rt_identify(void *, int device, hy_impl_card *card) {
    hipDeviceProp_t properties = {};
    hipUUID uuid = {};
    int code = hy_impl_rt_code(hipGetDeviceProperties(&properties, device));
    code = code ? code : hy_impl_rt_code(hipDeviceGetUuid(&uuid, device));
    memcpy(card->uuid, &uuid, sizeof card->uuid);
    if (memcmp(card->uuid, "XX", 2) == 0) { /* every card without an id of its own */
        const int address[3] = {properties.pciDomainID, properties.pciBusID, properties.pciDeviceID};
        memcpy(card->uuid + 4, address, sizeof address);
    }
    card->reaches_pageable = properties.pageableMemoryAccess;
    /* Before ROCm 5.7, a runtime whose kernels reach pageable memory calls all of it device memory. */
    card->unified = properties.integrated || (HIP_VERSION < 50700000 && card->reaches_pageable);
    return code;
}

/* Selecting a device makes nothing on it, so device 0 can always be restored. */
static inline bool hy_impl_rt_has_device() {
    return true;
}

/* From ROCm 6.2, hipEventQuery reads the stream of the event's record, which the user may have destroyed. The time
 * from an event to itself tells the same without it. An event never recorded has no time. */
static inline int hy_impl_rt_query(hipEvent_t event) {
    float milliseconds = 0;
    const int code = hy_impl_rt_code(hipEventElapsedTime(&milliseconds, event, event));
    return code == static_cast<int>(hipErrorInvalidHandle) ? 0 : code;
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
