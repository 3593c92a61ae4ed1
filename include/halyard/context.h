/* The context: all of Halyard's state in one process.
 *
 * Below MPI_THREAD_MULTIPLE a process has one context, and calls MPI itself only while no other thread is inside
 * Halyard. Below MPI_THREAD_SERIALIZED, and with the option main_thread, everything is created by MPI's main thread. */
#ifndef HALYARD_CONTEXT_H
#define HALYARD_CONTEXT_H

#include "options.h"
#include "report.h"
#include "space.h"

/* Local. Starts MPI, asking for MPI_THREAD_MULTIPLE, if nobody has. */
HY_API hy_status hy_context_create(const hy_options *options, hy_context **out);

/* Every rank calls this, or leaves it to MPI_Finalize; it is also legal after MPI_Finalize, and then calls neither
 * MPI nor a GPU runtime. Completes sends, prints the report, frees the spaces with all their blocks, and finalises MPI
 * if this context started it. Halos and collectives that still exist can then only be destroyed. Refused while a
 * round is in flight. NULL is ignored. In a child made by fork, this and the other destroy calls do nothing. */
HY_API hy_status hy_context_destroy(hy_context *ctx);

/* Local, any thread. Copies the latest error message of the context or its objects, or "". */
HY_API hy_status hy_context_last_error(hy_context *ctx, char *text, size_t size);

/* Collective. What Halyard finds about this rank's place in `comm`. Runs the GPU probe if all ranks have a device. */
HY_API hy_status hy_context_survey(hy_context *ctx, MPI_Comm comm, hy_survey *out);

/* Private, for kokkos.hpp. Destroys the context, but adds to *remains the handles of spaces whose blocks were not all
 * freed, so that freeing those later is harmless. */
HY_API hy_status hy_impl_context_destroy(hy_context *ctx, hy_space **remains);

#if HY_IMPL_DEFINES
#include "detail/transport/context.h"
#endif

#endif
