/* What is CUDA's own in the backend. */
#ifndef HALYARD_DETAIL_GPU_CUDA_H
#define HALYARD_DETAIL_GPU_CUDA_H

#include "../memory/backend.h"

#include <cuda.h>
#include <cuda_runtime.h>

#define HY_IMPL_RT(name) cuda##name
#define HY_IMPL_VENDOR "cuda"
#define HY_IMPL_EVENT_FLAGS cudaEventDisableTiming
/* Before CUDA 12 a thread has a device before it has a context, which selecting binds. */
#define HY_IMPL_ALWAYS_SELECTS (CUDART_VERSION < 12000)

static inline int hy_impl_rt_code(cudaError_t error);

/* A context destroyed while the process exits finds the runtime gone, and everything already freed. */
static inline int hy_impl_rt_gone(cudaError_t error) {
    return error == cudaErrorCudartUnloading;
}

static inline int hy_impl_rt_identify(void *, int device, hy_impl_card *card) {
    cudaDeviceProp properties = {};
    const int code = hy_impl_rt_code(cudaGetDeviceProperties(&properties, device));
    memcpy(card->uuid, &properties.uuid, sizeof card->uuid);
    card->reaches_pageable = properties.pageableMemoryAccess;
    card->pins_in_place = properties.canUseHostPointerForRegisteredMem;
    card->has_shadow = 1;
    return code;
}

/* One of the driver's functions, which is looked up so that users need not link the driver. NULL before CUDA 12. */
static inline void *hy_impl_rt_driver(const char *name) {
    void *entry = nullptr;
#if CUDART_VERSION >= 12050
    const int code = hy_impl_rt_code(cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault, nullptr));
#elif CUDART_VERSION >= 12000
    const int code = hy_impl_rt_code(cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault, nullptr));
#else
    const int code = name != nullptr;
#endif
    return code == 0 ? entry : nullptr;
}

/* cudaGetDevice gives 0 on a thread that never chose. Only the driver tells that from a choice of device 0. */
static inline bool hy_impl_rt_has_device() {
    static const auto get_current = reinterpret_cast<CUresult (*)(CUcontext *)>(hy_impl_rt_driver("cuCtxGetCurrent"));
    CUcontext current = nullptr;
    return !get_current || (get_current(&current) == CUDA_SUCCESS && current);
}

static inline int hy_impl_rt_query(cudaEvent_t event) {
    return hy_impl_rt_code(cudaEventQuery(event));
}

static inline int hy_impl_rt_classify(void *, const void *pointer, int *memory, int *device) {
    cudaPointerAttributes attributes = {};
    const int code = hy_impl_rt_code(cudaPointerGetAttributes(&attributes, pointer));
    *device = attributes.device;
    *memory = attributes.type == cudaMemoryTypeDevice    ? HY_MEMORY_DEVICE
              : attributes.type == cudaMemoryTypeHost    ? HY_MEMORY_PINNED
              : attributes.type == cudaMemoryTypeManaged ? HY_MEMORY_MANAGED
                                                         : HY_MEMORY_HOST;
    return code;
}

static inline cudaError_t hy_impl_rt_host_alloc(void **out, size_t bytes) {
    return cudaHostAlloc(out, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
}

static inline cudaError_t hy_impl_rt_host_free(void *block) {
    return cudaFreeHost(block);
}

/* Only the driver has flags on streams. Its function is the backend's `self`. The two libraries' codes agree in
 * meaning. */
static inline int hy_impl_rt_flag(void *self, void *stream, CUstreamBatchMemOpParams *operation) {
    using Batch = CUresult (*)(CUstream, unsigned, CUstreamBatchMemOpParams *, unsigned);
    return static_cast<int>(reinterpret_cast<Batch>(self)(static_cast<CUstream>(stream), 1, operation, 0));
}

/* By default the write follows a fence for the whole system. */
static inline int hy_impl_rt_signal(void *self, void *stream, uint32_t *flag, uint32_t value) {
    CUstreamBatchMemOpParams operation = {};
    operation.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    operation.writeValue.address = reinterpret_cast<CUdeviceptr>(flag);
    operation.writeValue.value = value;
    operation.writeValue.flags = CU_STREAM_WRITE_VALUE_DEFAULT;
    return hy_impl_rt_flag(self, stream, &operation);
}

static inline int hy_impl_rt_await(void *self, void *stream, uint32_t *flag, uint32_t value) {
    CUstreamBatchMemOpParams operation = {};
    operation.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    operation.waitValue.address = reinterpret_cast<CUdeviceptr>(flag);
    operation.waitValue.value = value;
    operation.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
    return hy_impl_rt_flag(self, stream, &operation);
}

/* Before CUDA 12 these operations are off unless the kernel module is told otherwise, so links are staged there. */
static inline void hy_impl_rt_prepare(hy_impl_backend *backend) {
    backend->self = hy_impl_rt_driver("cuStreamBatchMemOp");
    backend->signal = backend->self ? hy_impl_rt_signal : nullptr;
    backend->await = backend->self ? hy_impl_rt_await : nullptr;
}

#include "runtime.h"

HY_API hy_status hy_cuda_space(hy_context *ctx, int device, hy_memory memory, hy_space **out) {
    return hy_impl_rt_space(ctx, device, memory, out);
}

HY_API hy_status hy_cuda_pick_device(hy_context *ctx, MPI_Comm comm, int *device) {
    return hy_impl_rt_pick_device(ctx, comm, device);
}

#endif
