/* What is RCCL's own in the table. */
#ifndef HALYARD_DETAIL_GPU_RCCL_H
#define HALYARD_DETAIL_GPU_RCCL_H

#if __has_include(<rccl/rccl.h>)
#include <rccl/rccl.h>
#else
#include <rccl.h>
#endif

typedef hipStream_t hy_impl_ccl_stream;

#include "ccl_calls.h"

static inline hy_status hy_rccl_attach(hy_context *ctx) {
    return hy_impl_nccl_attach(ctx);
}

#endif
