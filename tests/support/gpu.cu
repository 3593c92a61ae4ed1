// The device under test on CUDA or HIP. It uses the device that is current, which is device 0 on every rank.
#undef HALYARD_LINKED // the device's calls are compiled here
#include "device.hpp"
#include "run.hpp"

#if defined(__HIP__) || defined(HYTEST_HIP_ON_CUDA)
#include <halyard/hip.h>
#define GPU(name) hip##name
#define GPU_SPACE hy_hip_space
#define GPU_PIN(block, bytes) hipHostMalloc(block, bytes, hipHostMallocDefault)
#define GPU_UNPIN hipHostFree
#define GPU_PAGEABLE hipDeviceAttributePageableMemoryAccess
#else
#include <halyard/cuda.h>
#define GPU(name) cuda##name
#define GPU_SPACE hy_cuda_space
#define GPU_PIN(block, bytes) cudaHostAlloc(block, bytes, cudaHostAllocDefault)
#define GPU_UNPIN cudaFreeHost
#define GPU_PAGEABLE cudaDevAttrPageableMemoryAccess
#endif

#define MUST(call) must((call), #call)

namespace hytest {
namespace {

constexpr double cycles_per_second = 1.5e9;
constexpr int block_threads = 128;

void must(GPU(Error_t) code, const char *call) {
    if (code != GPU(Success))
        die(std::string(call) + ": " + GPU(GetErrorString)(code));
}

GPU(Stream_t) native(void *stream) {
    return static_cast<GPU(Stream_t)>(stream);
}

__global__ void spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {
    }
}

__global__ void spin_until(const volatile uint32_t *flag) {
    while (*flag == 0) {
    }
}

__global__ void copy_bytes(char *to, const char *from, size_t bytes) {
    const size_t threads = static_cast<size_t>(gridDim.x) * block_threads;
    for (size_t byte = static_cast<size_t>(blockIdx.x) * block_threads + threadIdx.x; byte < bytes; byte += threads)
        to[byte] = from[byte];
}

__global__ void append_points(hy_buffer buffer, const char *points, int64_t count) {
    const int64_t point = static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x;
    char *slot = point < count ? static_cast<char *>(hy_buffer_reserve(&buffer, 1)) : nullptr;
    for (int64_t byte = 0; slot != nullptr && byte < buffer.point_bytes; byte++)
        slot[byte] = points[point * buffer.point_bytes + byte];
}

class Gpu final : public Device {
public:
    // A kernel is loaded at its first launch, which waits for those that are running: so launch each one now.
    Gpu() {
        const uint32_t raised = 1;
        void *flag = nullptr;
        MUST(GPU(Malloc)(&flag, sizeof raised));
        MUST(GPU(Memcpy)(flag, &raised, sizeof raised, GPU(MemcpyHostToDevice)));
        spin<<<1, 1>>>(0);
        spin_until<<<1, 1>>>(static_cast<uint32_t *>(flag));
        copy_bytes<<<1, 1>>>(nullptr, nullptr, 0);
        append_points<<<1, 1>>>(hy_buffer(), nullptr, 0);
        MUST(GPU(GetLastError)());
        MUST(GPU(DeviceSynchronize)());
        MUST(GPU(Free)(flag));
    }

    hy_status attach(hy_context *ctx, hy_memory memory, hy_space **out) override {
        return GPU_SPACE(ctx, HY_CURRENT_DEVICE, memory, out);
    }

    bool reaches_pageable() override {
        int reaches = 0;
        MUST(GPU(DeviceGetAttribute)(&reaches, GPU_PAGEABLE, 0));
        return reaches != 0;
    }

    void *allocate(hy_memory memory, size_t bytes) override {
        void *block = nullptr;
        if (memory == HY_MEMORY_DEVICE)
            MUST(GPU(Malloc)(&block, bytes));
        else if (memory == HY_MEMORY_PINNED)
            MUST(GPU_PIN(&block, bytes));
        else
            MUST(GPU(MallocManaged)(&block, bytes, GPU(MemAttachGlobal)));
        return block;
    }

    void release(hy_memory memory, void *block) override {
        MUST(GPU(DeviceSynchronize)());
        MUST(memory == HY_MEMORY_PINNED ? GPU_UNPIN(block) : GPU(Free)(block));
    }

    void *allocate_on(void *stream, size_t bytes) override {
        void *block = nullptr;
        MUST(GPU(MallocAsync)(&block, bytes, native(stream)));
        return block;
    }

    void *stream_create() override {
        GPU(Stream_t) stream = nullptr;
        MUST(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
        return stream;
    }

    void stream_destroy(void *stream) override { MUST(GPU(StreamDestroy)(native(stream))); }

    void synchronise(void *stream) override { MUST(GPU(StreamSynchronize)(native(stream))); }

    bool idle(void *stream) override {
        const GPU(Error_t) code = GPU(StreamQuery)(native(stream));
        if (code != GPU(ErrorNotReady))
            MUST(code);
        (void)GPU(GetLastError)(); // HIP remembers "not ready" as an error.
        return code == GPU(Success);
    }

    void begin_capture(void *stream) override {
        MUST(GPU(StreamBeginCapture)(native(stream), GPU(StreamCaptureModeGlobal)));
    }

    std::shared_ptr<void> end_capture(void *stream) override {
        GPU(Graph_t) graph = nullptr;
        GPU(GraphExec_t) made = nullptr;
        size_t nodes = 0;
        MUST(GPU(StreamEndCapture)(native(stream), &graph));
        MUST(GPU(GraphGetNodes)(graph, nullptr, &nodes));
        if (nodes > 0)
            MUST(GPU(GraphInstantiateWithFlags)(&made, graph, 0));
        MUST(GPU(GraphDestroy)(graph));
        if (nodes == 0)
            return nullptr;
        return {made, [](GPU(GraphExec_t) old) { MUST(GPU(GraphExecDestroy)(old)); }};
    }

    void replay(void *graph, void *stream) override {
        MUST(GPU(GraphLaunch)(static_cast<GPU(GraphExec_t)>(graph), native(stream)));
    }

    void delay(void *stream, double seconds) override {
        spin<<<1, 1, 0, native(stream)>>>(static_cast<long long>(seconds * cycles_per_second));
        MUST(GPU(GetLastError)());
    }

    // A kernel, since the runtime may copy between two host blocks at once, waiting for the stream to do so.
    void copy(void *stream, void *to, const void *from, size_t bytes) override {
        copy_bytes<<<64, block_threads, 0, native(stream)>>>(static_cast<char *>(to), static_cast<const char *>(from),
                                                             bytes);
        MUST(GPU(GetLastError)());
    }

    void append(void *stream, const hy_buffer &buffer, const void *points, int64_t count) override {
        const auto blocks = static_cast<unsigned>(count / block_threads + 1);
        append_points<<<blocks, block_threads, 0, native(stream)>>>(buffer, static_cast<const char *>(points), count);
        MUST(GPU(GetLastError)());
    }

    void hold(void *stream, const uint32_t *flag) override {
        spin_until<<<1, 1, 0, native(stream)>>>(flag);
        MUST(GPU(GetLastError)());
    }
};

} // namespace

#ifdef HYTEST_HIP_ON_CUDA
Device &gpu_as_hip() {
#else
Device &gpu() {
#endif
    static Gpu instance;
    return instance;
}

} // namespace hytest
