// The device under test: the fake one, or with HYTEST_DEVICE=real a GPU. Its calls act as the application's would,
// from any thread; they leave the thread's current device alone, and end the job if they fail.
#ifndef HYTEST_DEVICE_HPP
#define HYTEST_DEVICE_HPP

#include <halyard/halyard.h>

#include <memory>

namespace hytest {

class Device {
public:
    Device() = default;
    Device(const Device &) = delete;
    Device &operator=(const Device &) = delete;
    virtual ~Device() = default;

    // Adds the device to the context if need be, and finds one of its spaces.
    virtual hy_status attach(hy_context *ctx, hy_memory memory, hy_space **out) = 0;
    // Whether kernels may use memory from malloc.
    virtual bool reaches_pageable() = 0;

    // Memory from the driver, not from Halyard. Releasing it waits for all streams.
    virtual void *allocate(hy_memory memory, size_t bytes) = 0;
    virtual void release(hy_memory memory, void *block) = 0;
    // Device memory that IPC cannot export, as from cudaMallocAsync. Release it as any other.
    virtual void *allocate_on(void *stream, size_t bytes) = 0;

    // Streams that do not synchronise with the default one.
    virtual void *stream_create() = 0;
    virtual void stream_destroy(void *stream) = 0;
    virtual void synchronise(void *stream) = 0;
    virtual bool idle(void *stream) = 0;
    // A capture is of the strictest kind. Its graph lasts as long as the pointer, which is null if it is empty.
    virtual void begin_capture(void *stream) = 0;
    virtual std::shared_ptr<void> end_capture(void *stream) = 0;
    virtual void replay(void *graph, void *stream) = 0;

    // These queue work and return. Their pointers are device, pinned or managed memory.
    virtual void delay(void *stream, double seconds) = 0;
    virtual void copy(void *stream, void *to, const void *from, size_t bytes) = 0;
    // A kernel in which each of `count` threads reserves a point of the buffer and copies one of `points` there.
    virtual void append(void *stream, const hy_buffer &buffer, const void *points, int64_t count) = 0;
    // Holds the stream until the host stores a value other than 0 in a flag in pinned memory.
    virtual void hold(void *stream, const uint32_t *flag) = 0;
};

Device &device();

// What `work` queues on a stream of the device under test. It must not assert, which would leave the capture open.
class Graph {
public:
    template <class Work>
    Graph(void *stream, Work work) : stream_(stream) {
        device().begin_capture(stream);
        work();
        graph_ = device().end_capture(stream);
    }

    bool empty() const { return !graph_; }
    void replay() const {
        if (graph_)
            device().replay(graph_.get(), stream_);
    }

private:
    void *stream_;
    std::shared_ptr<void> graph_;
};

// Defined in gpu.cu, in builds with a device compiler.
Device &gpu();
// In builds with nvcc: the same through Halyard's HIP back end, which HYTEST_BACKEND=hip selects.
Device &gpu_as_hip();

} // namespace hytest

#endif
