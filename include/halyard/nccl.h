/* NCCL for device fields. Needs the library's header and -lnccl, but no device compiler. */
#ifndef HALYARD_NCCL_H
#define HALYARD_NCCL_H

#include "halyard.h"

/* Local. Collectives and lockstep halos created from now on use NCCL on the context's first device, if all their ranks
 * have attached it and no two share a GPU. There is one NCCL communicator for each list of ranks, kept until the
 * context ends. */
static inline hy_status hy_nccl_attach(hy_context *ctx);

#include "detail/gpu/nccl.h"

#endif
