/* What HIP is asked about cards, events and pointers, where ROCm's versions differ. HIP's header comes first. This has
 * no device code, so that the tests can run it on a model of ROCm. */
#ifndef HALYARD_DETAIL_GPU_HIP_QUERIES_H
#define HALYARD_DETAIL_GPU_HIP_QUERIES_H

#include "../memory/backend.h"

static inline int hy_impl_rt_code(hipError_t error);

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
    card->unified = properties.integrated;
    return code;
}

/* From ROCm 6.2, hipEventQuery reads the stream of the event's record, which the user may have destroyed. The time
 * from an event to itself tells the same without it. An event never recorded has no time. */
static inline int hy_impl_rt_query(hipEvent_t event) {
    float milliseconds = 0;
    const int code = hy_impl_rt_code(hipEventElapsedTime(&milliseconds, event, event));
    return code == static_cast<int>(hipErrorInvalidHandle) ? 0 : code;
}

/* Before ROCm 5.7, a runtime whose kernels reach pageable memory calls all of it device memory, in one endless block.
 */
static inline int hy_impl_rt_unmask_pageable(const void *pointer, int *memory, int device) {
    hipDeviceptr_t base = nullptr;
    size_t bytes = 0;
    int reaches = 0;
    int code = hy_impl_rt_code(hipDeviceGetAttribute(&reaches, hipDeviceAttributePageableMemoryAccess, device));
    if (code == 0 && reaches)
        code = hy_impl_rt_code(hipMemGetAddressRange(&base, &bytes, const_cast<void *>(pointer)));
    *memory = bytes == SIZE_MAX ? HY_MEMORY_HOST : *memory;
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
    if (HIP_VERSION < 50700000 && *memory == HY_MEMORY_DEVICE)
        return hy_impl_rt_unmask_pageable(pointer, memory, *device);
    return code == static_cast<int>(hipErrorInvalidValue) ? 0 : code;
}

#endif
