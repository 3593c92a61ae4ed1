// All that differs between g++, nvcc and hipcc. A file has device code if the build defines HALYARD_HAVE_CUDA or
// HALYARD_HAVE_HIP and gives it to that compiler.
#ifndef HALYARD_EXAMPLES_GPU_HPP
#define HALYARD_EXAMPLES_GPU_HPP

#include <halyard/halyard.h>

#include <stdexcept>
#include <string>

#if defined(HALYARD_HAVE_CUDA) && defined(__CUDACC__)
#include <cuda_runtime.h>
#include <halyard/cuda.h>
#define EXAMPLE_GPU_SPACE "cuda"
#define EXAMPLE_GPU(name) cuda##name
#define EXAMPLE_HY_GPU(name) hy_cuda_##name
#elif defined(HALYARD_HAVE_HIP) && defined(__HIP__)
#include <halyard/hip.h>
#include <hip/hip_runtime.h>
#define EXAMPLE_GPU_SPACE "hip"
#define EXAMPLE_GPU(name) hip##name
#define EXAMPLE_HY_GPU(name) hy_hip_##name
#endif

#if defined(EXAMPLE_GPU) && defined(HALYARD_HAVE_NCCL)
#include <halyard/nccl.h>
#define EXAMPLE_ATTACH_CCL hy_nccl_attach
#elif defined(EXAMPLE_GPU) && defined(HALYARD_HAVE_RCCL)
#include <halyard/rccl.h>
#define EXAMPLE_ATTACH_CCL hy_rccl_attach
#endif

// ANYWHERE marks a function that the host and the device can both run. EXAMPLE_FLAVOUR names an inline namespace, so
// that files with and without device code can be linked into one program.
#ifdef EXAMPLE_GPU
#define ANYWHERE __host__ __device__ inline
#define EXAMPLE_FLAVOUR with_device

namespace example {

inline void check_gpu(EXAMPLE_GPU(Error_t) code) {
    if (code != EXAMPLE_GPU(Success))
        throw std::runtime_error(std::string(EXAMPLE_GPU_SPACE " failed: ") + EXAMPLE_GPU(GetErrorString)(code));
}

} // namespace example
#else
#define ANYWHERE inline
#define EXAMPLE_FLAVOUR host_only
#endif

#endif
