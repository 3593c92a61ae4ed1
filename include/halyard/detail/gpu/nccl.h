/* What is NCCL's own in the table. */
#ifndef HALYARD_DETAIL_GPU_NCCL_H
#define HALYARD_DETAIL_GPU_NCCL_H

#include <nccl.h>

typedef cudaStream_t hy_impl_ccl_stream;

#include "ccl_calls.h"

static inline hy_status hy_nccl_attach(hy_context *ctx) {
    return hy_impl_nccl_attach(ctx);
}

#endif
