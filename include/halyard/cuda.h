/* CUDA memory spaces. Only the file that includes this header needs nvcc; the spaces work in every other file.
 * With HALYARD_LINKED any compiler will do, and the program compiles halyard_cuda.cu once. */
#ifndef HALYARD_CUDA_H
#define HALYARD_CUDA_H

#include "halyard.h"

/* Local. Finds a space of `device` (a number, or HY_CURRENT_DEVICE), adding its three spaces to the context if need be.
 * Do so before creating halos and collectives: they agree on IPC, GPU-aware MPI and the collective library for the
 * context's first device when they are created, and stage any other. `out` may be NULL. */
HY_API hy_status hy_cuda_space(hy_context *ctx, int device, hy_memory memory, hy_space **out);

/* Collective. Deals the visible devices out to the ranks of each node in turn. It does not select the device. */
HY_API hy_status hy_cuda_pick_device(hy_context *ctx, MPI_Comm comm, int *device);

#if HY_IMPL_DEFINES
#include "detail/gpu/cuda.h"
#endif

#endif
