// What the benchmarks need of a GPU. Behind this interface lies the one file that needs a device compiler.
#ifndef BENCH_DEVICE_HPP
#define BENCH_DEVICE_HPP

#include <halyard/collective.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace bench {

enum class Way { pack, unpack };

// Points of a field and their place in a buffer: a list, rows of a box in a cube, or else a range.
struct Piece {
    double *field, *buffer;
    const int32_t *list;
    unsigned count;
    unsigned edge, row, rows_per_plane; // 0 unless it is a box
};

// Work is queued on one stream, and only finish, wait and dot wait for it. Every failure throws.
class Device {
public:
    virtual ~Device() = default;

    virtual hy_space *space() const = 0;
    virtual void *stream() const = 0;

    // Straight from the driver, as a program without Halyard would have it.
    virtual std::shared_ptr<void> allocate(size_t bytes, hy_memory memory) = 0;

    virtual void copy(void *to, const void *from, size_t bytes) = 0;
    virtual void finish() = 0;
    virtual void mark(int event) = 0;
    virtual void wait(int event) = 0;

    // Returns a function that replays from a graph what `work` queues.
    virtual std::function<void()> capture(const std::function<void()> &work) = 0;

    // Returns a function that moves all the pieces with one kernel.
    virtual std::function<void()> kernel(Way way, const std::vector<Piece> &pieces) = 0;

    // field[p] = base + p, for `count` points: those of a list, or with a null list the first ones.
    virtual void write(double *field, const int32_t *list, int64_t count, double base) = 0;

    // Adds 1 to the listed points of `fields` arrays that lie `pitch` apart, with one kernel.
    virtual void increment(double *first, int fields, int64_t pitch, const int32_t *list, int64_t count) = 0;

    virtual double dot(const double *x, const double *y, int64_t count) = 0;

    // NCCL or RCCL over MPI_COMM_WORLD, on doubles. start_ccl is collective and comes first. Reductions are sums,
    // rank 0 is the root, and `count` is that of one block.
    virtual bool has_ccl() const = 0;
    virtual void start_ccl() = 0;
    virtual void group(const std::function<void()> &calls) = 0;
    virtual void send(const double *data, int count, int peer) = 0;
    virtual void receive(double *data, int count, int peer) = 0;
    virtual void collective(hy_kind kind, const double *input, double *result, int count) = 0;

    // For any thread that has called select. With a null stream the driver's plain allocator serves, and otherwise
    // its stream-ordered one.
    virtual void select() = 0;
    virtual std::shared_ptr<void> new_stream() = 0;
    virtual void *driver_allocate(size_t bytes, void *stream) = 0;
    virtual void driver_free(void *block, void *stream) = 0;

    template <class T>
    std::shared_ptr<T> array(int64_t count, hy_memory memory = HY_MEMORY_DEVICE) {
        return std::static_pointer_cast<T>(allocate((count > 0 ? count : 1) * sizeof(T), memory));
    }

    template <class T>
    std::shared_ptr<T> upload(const std::vector<T> &values) {
        std::shared_ptr<T> there = array<T>(static_cast<int64_t>(values.size()));
        if (!values.empty())
            copy(there.get(), values.data(), values.size() * sizeof(T));
        finish();
        return there;
    }
};

// Collective. Throws an Error on all ranks if one of them cannot use the space.
std::unique_ptr<Device> open_device(hy_context *ctx, const std::string &space);

} // namespace bench

#endif
