/* The Fortran subroutines of a vendor. They are written in C, so that the module refers to no vendor's library. */
#ifndef HALYARD_DETAIL_FORTRAN_VENDOR_H
#define HALYARD_DETAIL_FORTRAN_VENDOR_H

#include "../../halyard.h"

HY_IMPL_EXTERN void hy_impl_fortran_conclude(hy_status status, const char *call, int *stat);

#define HY_IMPL_FORTRAN_DEVICE(vendor)                                                                                 \
    HY_IMPL_EXTERN void hy_impl_fortran_##vendor##_space(hy_context *const *ctx, int device, hy_memory memory,         \
                                                         hy_space **out, int *stat) {                                  \
        hy_impl_fortran_conclude(hy_##vendor##_space(*ctx, device, memory, out), "hy_" #vendor "_space", stat);        \
    }                                                                                                                  \
    HY_IMPL_EXTERN void hy_impl_fortran_##vendor##_pick_device(hy_context *const *ctx, const MPI_Fint *comm,           \
                                                               int *device, int *stat) {                               \
        hy_impl_fortran_conclude(hy_##vendor##_pick_device(*ctx, MPI_Comm_f2c(*comm), device),                         \
                                 "hy_" #vendor "_pick_device", stat);                                                  \
    }

#define HY_IMPL_FORTRAN_ATTACH(library)                                                                                \
    HY_IMPL_EXTERN void hy_impl_fortran_##library##_attach(hy_context *const *ctx, int *stat) {                        \
        hy_impl_fortran_conclude(hy_##library##_attach(*ctx), "hy_" #library "_attach", stat);                         \
    }

#define HY_IMPL_FORTRAN_PROFILER(tool)                                                                                 \
    HY_IMPL_EXTERN hy_profiler hy_impl_fortran_##tool##_profiler(void) {                                               \
        return hy_##tool##_profiler();                                                                                 \
    }

#endif
