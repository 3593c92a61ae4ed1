// The fake device as the tests drive it.
#include "device.hpp"

#include "../run.hpp"
#include "memory.hpp"

#include <cstring>
#include <optional>

namespace hytest {
namespace fake {

FakeDevice::FakeDevice(const char *vendor_name, int device_number)
    : vendor(vendor_name), number(device_number),
      // clang-format off
      calls{"select", "identify", "classify", "allocate", "release", "pin", "unpin", "stream_create", "stream_destroy",
            "stream_capturing", "stream_follow", "synchronise", "event_create", "event_destroy", "event_record",
            "event_done", "copy", "zero", "launch", "exact", "signal", "await", "ipc_export",
            "ipc_open", "ipc_close"} {}
// clang-format on

hy_status FakeDevice::attach(hy_context *ctx, hy_memory memory, hy_space **out) {
    const hy_impl_backend table = backend_of(*this);
    const hy_status status = hy_impl_device_space(ctx, &table, number, memory, nullptr);
    const char *suffix = memory == HY_MEMORY_PINNED ? "-pinned" : memory == HY_MEMORY_MANAGED ? "-managed" : "";
    return status != HY_OK ? status : hy_space_by_name(ctx, (std::string(vendor) + suffix).c_str(), out);
}

void *FakeDevice::allocate(hy_memory memory, size_t bytes) {
    return fake::allocate(kind_of(memory), number, bytes, true);
}

void FakeDevice::release(hy_memory memory, void *block) {
    streams.drain();
    fake::release(kind_of(memory), block);
}

void *FakeDevice::allocate_on(void * /*stream*/, size_t bytes) {
    return fake::allocate(Kind::device, number, bytes, false);
}

void FakeDevice::delay(void *stream, double seconds) {
    using Clock = std::chrono::steady_clock;
    streams.queue(stream, [seconds, start = std::optional<Clock::time_point>()]() mutable {
        if (!start)
            start = Clock::now();
        return std::chrono::duration<double>(Clock::now() - *start).count() >= seconds;
    });
}

void FakeDevice::copy(void *stream, void *to, const void *from, size_t bytes) {
    streams.queue(stream, [=] {
        std::memcpy(in_kernel(to, bytes), in_kernel(from, bytes), bytes);
        return true;
    });
}

void FakeDevice::append(void *stream, const hy_buffer &buffer, const void *points, int64_t count) {
    streams.queue(stream, [=] {
        const auto bytes = static_cast<size_t>(buffer.point_bytes);
        hy_buffer seen = buffer;
        seen.data = in_kernel(buffer.data, static_cast<size_t>(buffer.capacity) * bytes);
        seen.counter = static_cast<int64_t *>(in_kernel(buffer.counter, sizeof(int64_t)));
        const auto *source = static_cast<const char *>(in_kernel(points, static_cast<size_t>(count) * bytes));
        for (int64_t point = count - 1; point >= 0; point--)
            if (void *slot = hy_buffer_reserve(&seen, 1))
                std::memcpy(slot, source + point * buffer.point_bytes, bytes);
        return true;
    });
}

void FakeDevice::hold(void *stream, const uint32_t *flag) {
    streams.queue(stream, [flag] { return __atomic_load_n(flag, __ATOMIC_ACQUIRE) != 0; });
}

FakeDevice &device() {
    static auto *instance = new FakeDevice("fake", 1); // never destroyed, so that calls at exit can be counted
    return *instance;
}

} // namespace fake

Device &device() {
    if (!real_device())
        return fake::device();
#if defined(HALYARD_HAVE_CUDA)
    return setting("HYTEST_BACKEND", "cuda") == "hip" ? gpu_as_hip() : gpu();
#elif defined(HALYARD_HAVE_HIP)
    return gpu();
#else
    die("HYTEST_DEVICE is real, but the tests were built without a device compiler");
#endif
}

} // namespace hytest
