// Loops that run on either kind of executor. A loop's body is an ANYWHERE function of an index and plain values:
//
//     ANYWHERE void scale(int64_t i, double *x, double by) { x[i] *= by; }
//     for_each<scale>(on, {0, n}, x, 2.0);
//
// On the host the calling thread takes its share of the range, like `omp for schedule(static) nowait`. On a device
// the loop is a kernel on the executor's stream. So the same code serves both inside
//
//     #pragma omp parallel if (on.on_host())
//
// Bodies are not lambdas because nvcc calls those through a pointer on the host.
#ifndef HALYARD_EXAMPLES_LOOPS_HPP
#define HALYARD_EXAMPLES_LOOPS_HPP

#include "executor.hpp"

#include <algorithm>
#include <numeric>

namespace example {
inline namespace EXAMPLE_FLAVOUR {

struct Range {
    int64_t first, last; // `last` is excluded

    ANYWHERE int64_t size() const { return last - first; }

    // One of `parts` nearly equal pieces.
    Range part(int64_t which, int64_t parts) const {
        return {first + size() * which / parts, first + size() * (which + 1) / parts};
    }
};

// What the calling thread does of a loop over the range.
inline Range my_share(Range range) {
    const hy_team team = hy_omp_team();
    return range.part(team.thread, team.size);
}

#ifdef EXAMPLE_GPU
namespace kernels {

constexpr unsigned block_size = 256;
constexpr int64_t max_blocks = 1024;

inline unsigned blocks_for(Range range) {
    return static_cast<unsigned>(std::min(max_blocks, (range.size() + block_size - 1) / block_size));
}

template <auto body, class... Args>
__global__ void for_each(Range range, Args... args) {
    for (int64_t i = range.first + blockIdx.x * block_size + threadIdx.x; i < range.last; i += gridDim.x * block_size)
        body(i, args...);
}

template <auto body, class... Args>
__global__ void for_each_cell(hy_box box, int64_t cells, Args... args) {
    for (int64_t n = blockIdx.x * block_size + threadIdx.x; n < cells; n += gridDim.x * block_size) {
        const int64_t row = n / box.count[2];
        body(box.first[0] + row / box.count[1], box.first[1] + row % box.count[1], box.first[2] + n % box.count[2],
             args...);
    }
}

// One partial sum a block, added in a fixed order.
template <auto term, class T, class... Args>
__global__ void sum(Range range, T *partials, Args... args) {
    __shared__ T sums[block_size];
    T mine{};
    for (int64_t i = range.first + blockIdx.x * block_size + threadIdx.x; i < range.last; i += gridDim.x * block_size)
        mine = mine + term(i, args...);
    sums[threadIdx.x] = mine;
    for (unsigned half = block_size / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        partials[blockIdx.x] = sums[0];
}

} // namespace kernels
#endif

// Calls body(i, args...) for each i of the range, and waits neither for other threads nor for the device.
template <auto body, class... Args>
void for_each([[maybe_unused]] const Executor &on, Range range, Args... args) {
#ifdef EXAMPLE_GPU
    if (!on.on_host() && range.size() > 0) {
        kernels::for_each<body>
            <<<kernels::blocks_for(range), kernels::block_size, 0, on.gpu_stream()>>>(range, args...);
        check_gpu(EXAMPLE_GPU(GetLastError)());
        return;
    }
#endif
    const Range share = my_share(range);
    for (int64_t i = share.first; i < share.last; i++)
        body(i, args...);
}

// Calls body(i, j, k, args...) for each cell of a box in three dimensions; k varies fastest. On the host, the calling
// thread takes the whole box.
template <auto body, class... Args>
void for_each_cell([[maybe_unused]] const Executor &on, const hy_box &box, Args... args) {
    const int64_t cells = box.count[0] * box.count[1] * box.count[2];
    if (cells == 0)
        return;
#ifdef EXAMPLE_GPU
    if (!on.on_host()) {
        const unsigned blocks = kernels::blocks_for({0, cells});
        kernels::for_each_cell<body><<<blocks, kernels::block_size, 0, on.gpu_stream()>>>(box, cells, args...);
        check_gpu(EXAMPLE_GPU(GetLastError)());
        return;
    }
#endif
    for (int64_t i = box.first[0]; i < box.first[0] + box.count[0]; i++)
        for (int64_t j = box.first[1]; j < box.first[1] + box.count[1]; j++)
            for (int64_t k = box.first[2]; k < box.first[2] + box.count[2]; k++)
                body(i, j, k, args...);
}

// Like for_each, adding up what the calls return. Gives this thread's part of the sum, and waits for a device.
template <auto term, class... Args>
auto partial_sum([[maybe_unused]] const Executor &on, Range range, Args... args) {
    using T = decltype(term(range.first, args...));
    T total{};
#ifdef EXAMPLE_GPU
    if (!on.on_host() && range.size() > 0) {
        const unsigned blocks = kernels::blocks_for(range);
        const Array<T> partials(on, blocks);
        kernels::sum<term><<<blocks, kernels::block_size, 0, on.gpu_stream()>>>(range, partials.data(), args...);
        check_gpu(EXAMPLE_GPU(GetLastError)());
        const std::vector<T> values = partials.to_host();
        return std::accumulate(values.begin(), values.end(), total);
    }
#endif
    const Range share = my_share(range);
    for (int64_t i = share.first; i < share.last; i++)
        total = total + term(i, args...);
    return total;
}

} // namespace EXAMPLE_FLAVOUR
} // namespace example

#endif
