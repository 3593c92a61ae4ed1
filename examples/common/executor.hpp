// Where a program computes, chosen at run time, and arrays that live there.
#ifndef HALYARD_EXAMPLES_EXECUTOR_HPP
#define HALYARD_EXAMPLES_EXECUTOR_HPP

#include "gpu.hpp"
#include "program.hpp"

#include <utility>
#include <vector>

namespace example {
inline namespace EXAMPLE_FLAVOUR {

inline std::string space_option(CommandLine &line) {
    return line.choice("--space", {"host", "shared", "cuda", "hip"}, "where the data lives and the loops run");
}

inline bool is_host(const std::string &space) {
    return space == "host" || space == "shared";
}

// Why this rank cannot use the space, or empty if it can.
inline std::string why_unavailable(const std::string &space) {
    if (is_host(space))
        return "";
#ifdef EXAMPLE_GPU
    if (space == EXAMPLE_GPU_SPACE) {
        int devices = 0;
        const auto code = EXAMPLE_GPU(GetDeviceCount)(&devices);
        if (code == EXAMPLE_GPU(Success) && devices > 0)
            return "";
        return "rank " + std::to_string(rank_in()) + " finds no device (" + EXAMPLE_GPU(GetErrorString)(code) + ")";
    }
#endif
    return "this program was built without it; configure with -DHALYARD_DEVICE=" + space;
}

// The host's OpenMP threads, or a device and one stream on it. Make it before any halo or collective.
class Executor {
public:
    // Collective. `name` is host, shared, cuda or hip.
    Executor(hy_context *ctx, const std::string &name, MPI_Comm comm = MPI_COMM_WORLD)
        : space_(name == "shared" ? hy_space_shared(ctx) : hy_space_host(ctx)) {
        together(comm, [&] {
            if (const std::string cause = why_unavailable(name); !cause.empty())
                throw Error("--space " + name + ": " + cause);
        });
#ifdef EXAMPLE_GPU
        if (is_host(name))
            return;
        int device = 0;
        HY_CHECK(EXAMPLE_HY_GPU(pick_device)(ctx, comm, &device));
        check_gpu(EXAMPLE_GPU(SetDevice)(device));
        HY_CHECK(EXAMPLE_HY_GPU(space)(ctx, device, HY_MEMORY_DEVICE, &space_));
#ifdef EXAMPLE_ATTACH_CCL
        HY_CHECK(EXAMPLE_ATTACH_CCL(ctx));
#endif
        EXAMPLE_GPU(Stream_t) stream = nullptr;
        check_gpu(EXAMPLE_GPU(StreamCreateWithFlags)(&stream, EXAMPLE_GPU(StreamNonBlocking)));
        stream_ = stream;
#endif
    }

    Executor(const Executor &) = delete;
    Executor &operator=(const Executor &) = delete;

#ifdef EXAMPLE_GPU
    ~Executor() {
        if (on_host())
            return;
        if (EXAMPLE_GPU(StreamSynchronize)(gpu_stream()) != EXAMPLE_GPU(Success) ||
            EXAMPLE_GPU(StreamDestroy)(gpu_stream()) != EXAMPLE_GPU(Success))
            abort_job(EXAMPLE_GPU_SPACE, EXAMPLE_GPU(GetErrorString)(EXAMPLE_GPU(GetLastError)()));
    }

    EXAMPLE_GPU(Stream_t) gpu_stream() const {
        return static_cast<EXAMPLE_GPU(Stream_t)>(stream_);
    }
#else
    ~Executor() = default;
#endif

    bool on_host() const {
        return stream_ == nullptr;
    }
    hy_space *space() const {
        return space_;
    }
    void *stream() const {
        return stream_;
    }

    // Describes an array of this space to Halyard.
    hy_field field(void *data, hy_type type, int64_t points) const {
        hy_field made = hy_field_of(data, type, points);
        made.space = space_;
        made.stream = stream_;
        return made;
    }

    // The lines that every example's results start with.
    void report_shape() const {
        report("space", hy_space_name(space_));
        report("ranks", ranks_in());
        report("threads", on_host() ? max_threads() : 1);
    }

private:
    hy_space *space_;
    void *stream_ = nullptr;
};

// An array from the pool of an executor's space.
template <class T>
class Array {
public:
    // Uninitialised.
    Array(const Executor &on, int64_t size) : on_(&on), size_(size) {
        void *block = nullptr;
        HY_CHECK(hy_space_alloc(on.space(), bytes(), on.stream(), &block));
        data_ = static_cast<T *>(block);
    }

    Array(const Executor &on, const std::vector<T> &values) : Array(on, static_cast<int64_t>(values.size())) {
        copy(data_, values.data());
    }

    Array(Array &&other) noexcept
        : on_(other.on_), size_(std::exchange(other.size_, 0)), data_(std::exchange(other.data_, nullptr)) {}

    Array &operator=(Array &&other) noexcept {
        std::swap(on_, other.on_);
        std::swap(size_, other.size_);
        std::swap(data_, other.data_);
        return *this;
    }

    Array(const Array &) = delete;
    Array &operator=(const Array &) = delete;
    ~Array() { HY_CHECK(hy_space_free(on_->space(), data_, on_->stream())); }

    T *data() const { return data_; }
    int64_t size() const { return size_; }
    hy_field field(hy_type type) const { return on_->field(data_, type, size_); }

    // Waits for the work queued so far.
    std::vector<T> to_host() const {
        std::vector<T> values(static_cast<size_t>(size_));
        copy(values.data(), data_);
        return values;
    }

private:
    size_t bytes() const { return static_cast<size_t>(size_) * sizeof(T); }

    void copy(T *to, const T *from) const {
        if (size_ > 0)
            HY_CHECK(hy_space_copy(on_->space(), to, from, bytes(), on_->stream()));
    }

    const Executor *on_;
    int64_t size_;
    T *data_ = nullptr;
};

} // namespace EXAMPLE_FLAVOUR
} // namespace example

#endif
