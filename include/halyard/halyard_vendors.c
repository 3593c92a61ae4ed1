/* Gives a Fortran program the headers that it cannot include. Compile it with the macros for those that it calls:
 * HALYARD_WITH_NCCL, HALYARD_WITH_RCCL, HALYARD_WITH_NVTX or HALYARD_WITH_ROCTX. */
#ifndef HALYARD_LINKED
#define HALYARD_LINKED
#endif

#include "detail/fortran/vendor.h"

#ifdef HALYARD_WITH_NCCL
#include "nccl.h"
HY_IMPL_FORTRAN_ATTACH(nccl)
#endif

#ifdef HALYARD_WITH_RCCL
#include "rccl.h"
HY_IMPL_FORTRAN_ATTACH(rccl)
#endif

#ifdef HALYARD_WITH_NVTX
#include "nvtx.h"
HY_IMPL_FORTRAN_PROFILER(nvtx)
#endif

#ifdef HALYARD_WITH_ROCTX
#include "roctx.h"
HY_IMPL_FORTRAN_PROFILER(roctx)
#endif
