/* Names for reports. */
#ifndef HALYARD_DETAIL_BASE_REPORT_H
#define HALYARD_DETAIL_BASE_REPORT_H

#include "../../report.h"

HY_API const char *hy_transport_name(hy_transport transport) {
    switch (transport) {
    case HY_VIA_NONE: return "none";
    case HY_VIA_SELF: return "direct copy";
    case HY_VIA_SHARED: return "shared memory";
    case HY_VIA_MPI: return "MPI";
    case HY_VIA_IPC: return "IPC";
    case HY_VIA_GPU_MPI: return "GPU-aware MPI";
    case HY_VIA_STAGED: return "staged MPI";
    case HY_VIA_STAGED_SHARED: return "staged shared memory";
    case HY_VIA_NCCL: return "NCCL";
    case HY_VIA_SINGLE_COPY: return "single copy";
    case HY_VIA_NODE: return "node message";
    }
    return "unknown";
}

static inline hy_route hy_impl_route(hy_transport transport, const char *reason) {
    const hy_route route = {transport, reason};
    return route;
}

#endif
