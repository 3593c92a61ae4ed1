/* Status names and HY_CHECK. */
#ifndef HALYARD_DETAIL_BASE_STATUS_H
#define HALYARD_DETAIL_BASE_STATUS_H

#include "../../status.h"
#include "platform.h"

#define HY_IMPL_TRY(call)                                                                                              \
    do {                                                                                                               \
        const hy_status hy_impl_tried = (call);                                                                        \
        if (HY_IMPL_RARELY(hy_impl_tried != HY_OK))                                                                    \
            return hy_impl_tried;                                                                                      \
    } while (0)

/* For clean-up that goes on after a failure. */
static inline void hy_impl_keep_first(hy_status *first, hy_status status) {
    if (HY_IMPL_RARELY(status != HY_OK) && *first == HY_OK)
        *first = status;
}

HY_API const char *hy_status_name(hy_status status) {
    switch (status) {
    case HY_OK: return "HY_OK";
    case HY_ERR_ARGUMENT: return "HY_ERR_ARGUMENT";
    case HY_ERR_STATE: return "HY_ERR_STATE";
    case HY_ERR_MISMATCH: return "HY_ERR_MISMATCH";
    case HY_ERR_MEMORY: return "HY_ERR_MEMORY";
    case HY_ERR_MPI: return "HY_ERR_MPI";
    case HY_ERR_DEVICE: return "HY_ERR_DEVICE";
    case HY_ERR_THREAD: return "HY_ERR_THREAD";
    case HY_ERR_PEER: return "HY_ERR_PEER";
    case HY_ERR_TIMEOUT: return "HY_ERR_TIMEOUT";
    case HY_ERR_OVERFLOW: return "HY_ERR_OVERFLOW";
    }
    return "an unknown status";
}

static inline int hy_impl_mpi_running(void) {
    int started = 0, finished = 0;
    return MPI_Initialized(&started) == MPI_SUCCESS && started && MPI_Finalized(&finished) == MPI_SUCCESS && !finished;
}

HY_API void hy_impl_abort(hy_status status, const char *call, const char *file, int line) {
    if (file)
        (void)fprintf(stderr, "halyard: %s:%d: %s returned %s; aborting the job\n", file, line, call,
                      hy_status_name(status));
    else
        (void)fprintf(stderr, "halyard: %s returned %s; aborting the job\n", call, hy_status_name(status));
    (void)fflush(NULL);
    if (hy_impl_mpi_running())
        (void)MPI_Abort(MPI_COMM_WORLD, (int)status); /* if it returns, the exit below ends this rank */
    _Exit((int)status);
}

#endif
