/* Halyard's ranges in NVIDIA's profilers. Needs the CUDA toolkit's include path and -ldl, but no device compiler. */
#ifndef HALYARD_NVTX_H
#define HALYARD_NVTX_H

#include "options.h"

#include <nvtx3/nvToolsExt.h>

/* The results are nesting levels, or say that no tool is listening. */
static inline void hy_impl_nvtx_push(const char *range, void *user) {
    (void)user, (void)nvtxRangePushA(range);
}
static inline void hy_impl_nvtx_pop(void *user) {
    (void)user, (void)nvtxRangePop();
}

/* For hy_options.profiler. */
static inline hy_profiler hy_nvtx_profiler(void) {
    const hy_profiler profiler = {hy_impl_nvtx_push, hy_impl_nvtx_pop, NULL};
    return profiler;
}

#endif
