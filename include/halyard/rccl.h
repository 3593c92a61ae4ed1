/* RCCL for device fields. Needs the library's header and -lrccl, but no device compiler. */
#ifndef HALYARD_RCCL_H
#define HALYARD_RCCL_H

#include "halyard.h"

/* Local. Collectives and lockstep halos created from now on use RCCL on the context's first device, if all their ranks
 * have attached it and no two share a GPU. There is one RCCL communicator for each list of ranks, kept until the
 * context ends. */
static inline hy_status hy_rccl_attach(hy_context *ctx);

#include "detail/gpu/rccl.h"

#endif
