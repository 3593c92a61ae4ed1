/* Status codes. Every failure also prints one line with the rank, the object, the cause and the remedy;
 * hy_options.on_message replaces the printing. */
#ifndef HALYARD_STATUS_H
#define HALYARD_STATUS_H

#include "detail/base/linkage.h"

#include <mpi.h>

typedef enum hy_status {
    HY_OK = 0,
    HY_ERR_ARGUMENT = 1, /* a bad argument or HALYARD_* variable */
    HY_ERR_STATE = 2,    /* calls out of order, or an object that can no longer be used */
    HY_ERR_MISMATCH = 3, /* ranks or threads disagree, or contributions do not add up */
    HY_ERR_MEMORY = 4,   /* memory, or room for more objects, ran out */
    HY_ERR_MPI = 5,      /* an MPI call failed */
    HY_ERR_DEVICE = 6,   /* a CUDA, HIP, NCCL or RCCL call failed */
    HY_ERR_THREAD = 7,   /* the call needs MPI, which only the main thread may call */
    HY_ERR_PEER = 8,     /* another rank failed in this round */
    HY_ERR_TIMEOUT = 9,  /* the deadline passed; the object can only be destroyed */
    HY_ERR_OVERFLOW = 10 /* a buffer or result was too small, or a migration has no room for its arrivals */
} hy_status;

/* The enumerator's name, such as "HY_ERR_STATE". */
HY_API const char *hy_status_name(hy_status status);

/* Aborts the whole job, naming the call and its place, unless it returns HY_OK. */
#define HY_CHECK(call) hy_impl_check((call), #call, __FILE__, __LINE__)

HY_API __attribute__((noreturn)) void hy_impl_abort(hy_status status, const char *call, const char *file, int line);

static inline void hy_impl_check(hy_status status, const char *call, const char *file, int line) {
    if (status != HY_OK)
        hy_impl_abort(status, call, file, line);
}

#if HY_IMPL_DEFINES
#include "detail/base/status.h"
#endif

#endif
