// The model follows the source of ROCm's clr, versions 5.6.1 and 6.2.2.
#include "rocm.hpp"

#include "../run.hpp"
#include "memory.hpp"

#include <cstring>

namespace hytest::fake::rocm {
namespace {

thread_local FakeDevice *asked = nullptr;

#define HIP_VERSION_MAJOR 6
#define HIP_VERSION (asked->rocm_5_6 ? 50600000 : 60200000)

enum hipError_t { hipSuccess, hipErrorInvalidValue, hipErrorInvalidHandle, hipErrorNotReady };
enum hipMemoryType { hipMemoryTypeUnregistered, hipMemoryTypeHost, hipMemoryTypeDevice };
enum hipDeviceAttribute_t { hipDeviceAttributePageableMemoryAccess };
using hipEvent_t = void *;
using hipDeviceptr_t = void *;

struct hipUUID {
    char bytes[16];
};

struct hipDeviceProp_t {
    int pciDomainID, pciBusID, pciDeviceID, pageableMemoryAccess, integrated;
};

struct hipPointerAttribute_t {
    hipMemoryType type;
    int device, isManaged;
};

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    const bool own = asked->identity < 0;
    *properties = {asked->identity, own ? rank() : 0, own ? device : 0, asked->pageable, asked->unified};
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t /*attribute*/, int /*device*/) {
    *value = asked->pageable;
    return hipSuccess;
}

// The answer of every card that has no id of its own.
hipError_t hipDeviceGetUuid(hipUUID *uuid, int /*device*/) {
    *uuid = {"XX"};
    return hipSuccess;
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
    *milliseconds = 0;
    if (!asked->streams.recorded(start) || !asked->streams.recorded(stop))
        return hipErrorInvalidHandle;
    return asked->streams.done(start) && asked->streams.done(stop) ? hipSuccess : hipErrorNotReady;
}

[[maybe_unused]] hipError_t hipEventQuery(hipEvent_t event) {
    if (asked->streams.outlives_stream(event))
        die("an event was queried after its stream was destroyed, for which ROCm reads freed memory");
    return asked->streams.done(event) ? hipSuccess : hipErrorNotReady;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer) {
    const Address address = locate(pointer);
    const hy_memory memory = memory_of(address.kind);
    if (memory == HY_MEMORY_HOST && asked->rocm_5_6 && asked->pageable)
        *attributes = {hipMemoryTypeDevice, 0, 0};
    else if (memory == HY_MEMORY_HOST)
        return asked->rocm_5_6 ? hipErrorInvalidValue : hipSuccess;
    else
        *attributes = {memory == HY_MEMORY_DEVICE ? hipMemoryTypeDevice : hipMemoryTypeHost, address.device,
                       memory == HY_MEMORY_MANAGED};
    return hipSuccess;
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *base, size_t *bytes, hipDeviceptr_t pointer) {
    *base = pointer;
    *bytes = locate(pointer).kind == Kind::device ? 1 : SIZE_MAX;
    return hipSuccess;
}

} // namespace
} // namespace hytest::fake::rocm

using namespace hytest::fake::rocm;

#include <halyard/detail/gpu/hip_queries.h>

static inline int hy_impl_rt_code(hipError_t error) {
    return error;
}

namespace hytest::fake::rocm {

void identify(FakeDevice &device, hy_impl_card *card) {
    asked = &device;
    if (hy_impl_rt_identify(nullptr, device.number, card) != hipSuccess)
        die("the HIP back end cannot identify a card");
}

bool event_done(FakeDevice &device, void *event) {
    asked = &device;
    const int code = hy_impl_rt_query(event);
    if (code != hipSuccess && code != hipErrorNotReady)
        die("the HIP back end cannot query an event");
    return code == hipSuccess;
}

void classify(FakeDevice &device, const void *pointer, int *memory, int *number) {
    asked = &device;
    if (hy_impl_rt_classify(nullptr, pointer, memory, number) != hipSuccess)
        die("the HIP back end cannot classify a pointer");
}

} // namespace hytest::fake::rocm
