// A GPU made of host memory and one thread, behind the table that CUDA and HIP fill.
//
// It ends the job where a real one might only misbehave: on a call with another device selected, a host pointer in a
// kernel, an event on a stream that is being captured, or a stream, event or block that is gone. As with CUDA, every
// thread starts with no device, and freeing or unpinning waits for all streams. As with ROCm, an event must not be
// queried once its stream is gone; rocm.hpp puts the HIP back end's own queries in between.
#ifndef HYTEST_FAKE_DEVICE_HPP
#define HYTEST_FAKE_DEVICE_HPP

#include "../device.hpp"
#include "../tally.hpp"
#include "streams.hpp"

#include <halyard/detail/memory/backend.h>

#include <utility>

namespace hytest::fake {

// The calling thread's current device, or HY_IMPL_NO_DEVICE.
int current_device();
// By Halyard. On a real device the first would make a context there.
int64_t selections_of_device_zero();

// The application's choice of a device for this thread, for a scope.
class Chosen {
public:
    explicit Chosen(int device);
    Chosen(const Chosen &) = delete;
    Chosen &operator=(const Chosen &) = delete;
    ~Chosen();

private:
    int before_;
};

// What Halyard holds of a device. The tests' own blocks and streams do not count.
struct Holdings {
    Counter blocks, bytes, pins, imports, streams, events;
};

class FakeDevice final : public Device {
public:
    // Its spaces are named `vendor`, `vendor`-pinned and `vendor`-managed.
    FakeDevice(const char *vendor, int number);

    hy_status attach(hy_context *ctx, hy_memory memory, hy_space **out) override;
    bool reaches_pageable() override { return pageable; }
    void *allocate(hy_memory memory, size_t bytes) override;
    void release(hy_memory memory, void *block) override;
    void *allocate_on(void *stream, size_t bytes) override;
    void *stream_create() override { return streams.create(); }
    void stream_destroy(void *stream) override { streams.destroy(stream); }
    void synchronise(void *stream) override { streams.synchronise(stream); }
    bool idle(void *stream) override { return streams.idle(stream); }
    void begin_capture(void *stream) override { streams.begin_capture(stream); }
    std::shared_ptr<void> end_capture(void *stream) override { return streams.end_capture(stream); }
    void replay(void *graph, void *stream) override { streams.replay(graph, stream); }
    void delay(void *stream, double seconds) override;
    void copy(void *stream, void *to, const void *from, size_t bytes) override;
    void append(void *stream, const hy_buffer &buffer, const void *points, int64_t count) override;
    void hold(void *stream, const uint32_t *flag) override;

    const char *const vendor;
    const int number;

    // Set these before attaching.
    int identity = -1;     // ranks with equal identities share a GPU; negative: each rank has its own
    bool has_flags = true; // whether the table has `signal` and `await`
    bool has_shadow = true;
    bool pageable = false;      // whether Halyard's kernels reach memory from malloc
    bool pins_in_place = false; // whether the alias of pinned pages is their own address
    bool garbles_ipc = false;   // a peer's block opens, but shows other data
    bool unified = false;       // whether it says that the host may use its memory
    bool rocm_5_6 = false;      // with `pageable`, it calls memory from malloc device memory
    // What a copy takes: to or from the host, between device blocks, and on top of that from a peer's.
    double host_copy_seconds = 0, device_copy_seconds = 0, peer_copy_seconds = 0;

    // Halyard's calls, by the names in hy_impl_backend. Any but `describe` can be made to fail; a call that gives
    // something back then still does so, since nobody could try it again.
    Tally calls;
    Holdings held;
    Streams streams;
};

// The one that hytest::device() gives. It is device 1, so that a thread must select it.
FakeDevice &device();

// Changes a trait of a fake device for a scope.
class Trait {
public:
    Trait(bool &trait, bool value) : trait_(trait), before_(std::exchange(trait, value)) {}
    Trait(const Trait &) = delete;
    Trait &operator=(const Trait &) = delete;
    ~Trait() { trait_ = before_; }

private:
    bool &trait_, before_;
};

// The table through which Halyard drives a fake device.
hy_impl_backend backend_of(FakeDevice &device);

} // namespace hytest::fake

#endif
