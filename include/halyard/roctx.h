/* Halyard's ranges in AMD's profilers. Link the library that goes with the header found: -lrocprofiler-sdk-roctx, or
 * else -lroctx64. */
#ifndef HALYARD_ROCTX_H
#define HALYARD_ROCTX_H

#include "options.h"

#if __has_include(<rocprofiler-sdk-roctx/roctx.h>)
#include <rocprofiler-sdk-roctx/roctx.h>
#else
#include <roctracer/roctx.h>
#endif

/* The results are nesting levels, or say that no tool is listening. */
static inline void hy_impl_roctx_push(const char *range, void *user) {
    (void)user, (void)roctxRangePushA(range);
}
static inline void hy_impl_roctx_pop(void *user) {
    (void)user, (void)roctxRangePop();
}

/* For hy_options.profiler. */
static inline hy_profiler hy_roctx_profiler(void) {
    const hy_profiler profiler = {hy_impl_roctx_push, hy_impl_roctx_pop, NULL};
    return profiler;
}

#endif
