// A Device on CUDA or HIP.
#include "device/ccl.hpp"
#include "device/kernels.hpp"
#include "graph.hpp"

namespace bench {

#ifdef EXAMPLE_GPU
namespace {

using example::check_gpu;
using Stream = EXAMPLE_GPU(Stream_t);
using Event = EXAMPLE_GPU(Event_t);

#ifdef HALYARD_HAVE_CUDA
cudaError_t allocate_pinned(void **block, size_t bytes) {
    return cudaMallocHost(block, bytes);
}
cudaError_t free_pinned(void *block) {
    return cudaFreeHost(block);
}
#else
hipError_t allocate_pinned(void **block, size_t bytes) {
    return hipHostMalloc(block, bytes, hipHostMallocDefault);
}
hipError_t free_pinned(void *block) {
    return hipHostFree(block);
}
#endif

// For destructors, which must not throw.
void check_release(EXAMPLE_GPU(Error_t) code) {
    if (code != EXAMPLE_GPU(Success))
        fail(EXAMPLE_GPU(GetErrorString)(code));
}

template <int capacity>
Pieces<capacity> by_value(const std::vector<Piece> &pieces) {
    Pieces<capacity> table{};
    std::copy(pieces.begin(), pieces.end(), table.at);
    return table;
}

template <class Table>
void launch(Way way, dim3 blocks, Stream stream, const Table &table) {
    if (way == Way::pack)
        move_pieces<Way::pack><<<blocks, example::kernels::block_size, 0, stream>>>(table);
    else
        move_pieces<Way::unpack><<<blocks, example::kernels::block_size, 0, stream>>>(table);
    check_gpu(EXAMPLE_GPU(GetLastError)());
}

class Gpu final : public CclDevice {
public:
    Gpu(hy_context *ctx, const std::string &name) : on_(ctx, name), stream_(on_.gpu_stream()) {
        check_gpu(EXAMPLE_GPU(GetDevice)(&device_));
    }
    ~Gpu() override {
        for (Event event : events_)
            check_release(EXAMPLE_GPU(EventDestroy)(event));
    }

    hy_space *space() const override { return on_.space(); }
    void *stream() const override { return stream_; }

    std::shared_ptr<void> allocate(size_t bytes, hy_memory memory) override {
        if (memory == HY_MEMORY_DEVICE)
            return {driver_allocate(bytes, nullptr), [](void *block) { check_release(EXAMPLE_GPU(Free)(block)); }};
        void *pinned = nullptr;
        check_gpu(allocate_pinned(&pinned, bytes));
        return {pinned, [](void *block) { check_release(free_pinned(block)); }};
    }

    void copy(void *to, const void *from, size_t bytes) override {
        check_gpu(EXAMPLE_GPU(MemcpyAsync)(to, from, bytes, EXAMPLE_GPU(MemcpyDefault), stream_));
    }

    void finish() override { check_gpu(EXAMPLE_GPU(StreamSynchronize)(stream_)); }

    void mark(int event) override {
        while (static_cast<int>(events_.size()) <= event)
            check_gpu(EXAMPLE_GPU(EventCreateWithFlags)(&events_.emplace_back(), EXAMPLE_GPU(EventDisableTiming)));
        check_gpu(EXAMPLE_GPU(EventRecord)(events_[event], stream_));
    }

    void wait(int event) override { check_gpu(EXAMPLE_GPU(EventSynchronize)(events_[event])); }

    std::function<void()> capture(const std::function<void()> &work) override { return example::capture(on_, work); }

    std::function<void()> kernel(Way way, const std::vector<Piece> &pieces) override {
        unsigned longest = 0;
        for (const Piece &piece : pieces)
            longest = std::max(longest, piece.count);
        if (longest == 0)
            return [] {};
        const dim3 blocks((longest - 1) / example::kernels::block_size + 1, static_cast<unsigned>(pieces.size()));
        Stream stream = stream_;
        if (pieces.size() <= 2)
            return [=, table = by_value<2>(pieces)] { launch(way, blocks, stream, table); };
        if (pieces.size() <= 10)
            return [=, table = by_value<10>(pieces)] { launch(way, blocks, stream, table); };
        return [=, table = upload(pieces)] { launch(way, blocks, stream, PiecesInMemory{table.get()}); };
    }

    void write(double *field, const int32_t *list, int64_t count, double base) override {
        if (count > 0)
            example::for_each<write_point>(on_, {0, count}, field, list, base);
    }

    void increment(double *first, int fields, int64_t pitch, const int32_t *list, int64_t count) override {
        if (count > 0)
            example::for_each<increment_point>(on_, {0, count}, first, fields, pitch, list);
    }

    // The blocks write their sums straight into pinned memory.
    double dot(const double *x, const double *y, int64_t count) override {
        if (!partials_)
            partials_ = array<double>(example::kernels::max_blocks, HY_MEMORY_PINNED);
        const example::Range range{0, count};
        const unsigned blocks = std::max(1U, example::kernels::blocks_for(range));
        example::kernels::sum<product>
            <<<blocks, example::kernels::block_size, 0, stream_>>>(range, partials_.get(), x, y);
        check_gpu(EXAMPLE_GPU(GetLastError)());
        finish();
        return std::accumulate(partials_.get(), partials_.get() + blocks, 0.0);
    }

    void select() override { check_gpu(EXAMPLE_GPU(SetDevice)(device_)); }

    std::shared_ptr<void> new_stream() override {
        Stream made = nullptr;
        check_gpu(EXAMPLE_GPU(StreamCreateWithFlags)(&made, EXAMPLE_GPU(StreamNonBlocking)));
        return {made, [](Stream stream) {
                    check_release(EXAMPLE_GPU(StreamSynchronize)(stream));
                    check_release(EXAMPLE_GPU(StreamDestroy)(stream));
                }};
    }

    void *driver_allocate(size_t bytes, void *stream) override {
        void *block = nullptr;
        check_gpu(stream ? EXAMPLE_GPU(MallocAsync)(&block, bytes, static_cast<Stream>(stream))
                         : EXAMPLE_GPU(Malloc)(&block, bytes));
        return block;
    }

    void driver_free(void *block, void *stream) override {
        check_gpu(stream ? EXAMPLE_GPU(FreeAsync)(block, static_cast<Stream>(stream)) : EXAMPLE_GPU(Free)(block));
    }

private:
    example::Executor on_;
    Stream stream_;
    int device_ = 0;
    std::vector<Event> events_;
    std::shared_ptr<double> partials_;
};

} // namespace

std::unique_ptr<Device> open_device(hy_context *ctx, const std::string &space) {
    return std::make_unique<Gpu>(ctx, space);
}
#else
std::unique_ptr<Device> open_device(hy_context *, const std::string &space) {
    throw example::Error("--space " + space + ": " + example::why_unavailable(space));
}
#endif

} // namespace bench
