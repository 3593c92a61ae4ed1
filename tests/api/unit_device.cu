// Compiled by the device compiler, if there is one. It also pins the opt-in headers that the build can find.
#undef HALYARD_LINKED // this unit has a copy of its own
#include "unit.h"

#include <type_traits>

#define FUNCTION(result, name, ...) static_assert(std::is_same_v<decltype(name), result(__VA_ARGS__)>, #name)

#ifdef HALYARD_HAVE_CUDA
#include <halyard/cuda.h>
FUNCTION(hy_status, hy_cuda_space, hy_context *, int, hy_memory, hy_space **);
FUNCTION(hy_status, hy_cuda_pick_device, hy_context *, MPI_Comm, int *);
#endif

#ifdef HALYARD_HAVE_HIP
#include <halyard/hip.h>
FUNCTION(hy_status, hy_hip_space, hy_context *, int, hy_memory, hy_space **);
FUNCTION(hy_status, hy_hip_pick_device, hy_context *, MPI_Comm, int *);
#endif

#ifdef HALYARD_HAVE_NCCL
#include <halyard/nccl.h>
FUNCTION(hy_status, hy_nccl_attach, hy_context *);
#endif

#ifdef HALYARD_HAVE_RCCL
#include <halyard/rccl.h>
FUNCTION(hy_status, hy_rccl_attach, hy_context *);
#endif

#if defined(HALYARD_HAVE_CUDA) && __has_include(<nvtx3/nvToolsExt.h>)
#include <halyard/nvtx.h>
FUNCTION(hy_profiler, hy_nvtx_profiler, void);
#endif

#if defined(HALYARD_HAVE_HIP) && __has_include(<roctracer/roctx.h>)
#include <halyard/roctx.h>
FUNCTION(hy_profiler, hy_roctx_profiler, void);
#endif

HYTEST_DEFINE_UNIT(device)
