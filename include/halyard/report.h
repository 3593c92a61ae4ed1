/* What Halyard can tell about itself. Strings are constants. */
#ifndef HALYARD_REPORT_H
#define HALYARD_REPORT_H

#include "options.h"

typedef enum hy_transport {
    HY_VIA_NONE = 0,          /* nothing has travelled yet */
    HY_VIA_SELF = 1,          /* a copy or a kernel within the rank */
    HY_VIA_SHARED = 2,        /* shared memory; for a collective, with MPI between nodes */
    HY_VIA_MPI = 3,           /* MPI, from host memory */
    HY_VIA_IPC = 4,           /* device to device on one node, ordered on the stream */
    HY_VIA_GPU_MPI = 5,       /* MPI, from device memory */
    HY_VIA_STAGED = 6,        /* through pinned memory, then MPI */
    HY_VIA_STAGED_SHARED = 7, /* through pinned memory, then shared memory */
    HY_VIA_NCCL = 8,          /* NCCL or RCCL */
    HY_VIA_SINGLE_COPY = 9,   /* the peer read the fields where they lie, in the shared space */
    HY_VIA_NODE = 10          /* in one MPI message with the data of other ranks on the node; see the option lockstep */
} hy_transport;

/* A short name, such as "shared memory". */
HY_API const char *hy_transport_name(hy_transport transport);

/* The way that the latest round took, and why. */
typedef struct hy_route {
    hy_transport transport;
    const char *reason;
} hy_route;

/* One rank's totals for one halo or collective. */
typedef struct hy_stats {
    int64_t rounds;
    int64_t bytes;       /* sent or contributed */
    double pack_seconds; /* packing and unpacking on the host; measured only with the option `report` */
    double wait_seconds; /* waiting for peers; likewise */
    int spaces;          /* the spaces in which it has made a buffer */
    int threads;         /* the threads that packed the latest round */
    hy_stores stores;    /* the stores that they used */
    int splits;          /* it sent MPI messages of a few KiB as several short ones */
    int tuned;           /* the latest round's method won a trial */
} hy_stats;

typedef enum hy_answer { HY_UNKNOWN = 0, HY_YES = 1, HY_NO = 2 } hy_answer;

typedef struct hy_survey {
    int thread_level; /* MPI_THREAD_SINGLE to MPI_THREAD_MULTIPLE */
    int main_thread;  /* 1: the main thread makes the MPI calls; 0: the last thread to arrive does */
    const char *election_reason;

    int node, nodes;          /* this rank's node, counted from 0 */
    int node_rank, node_size; /* its place there */
    int cpus;                 /* the CPUs that it may run on */
    int cpu_sharers;          /* the ranks that may run on any of them, this one included */

    int device;                    /* the context's first device, or -1 */
    unsigned char device_uuid[16]; /* the same for ranks that share a GPU, whatever they number it */

    /* Does MPI take device memory? All ranks get the same answers. HY_UNKNOWN is treated as HY_NO. */
    hy_answer claimed;              /* by the MPI's own query */
    hy_answer on_node, off_node;    /* point to point */
    hy_answer broadcast, allgather; /* the nonblocking collectives */
    hy_answer reduce, allreduce;
    const char *gpu_aware_reason; /* how the answers were found */
} hy_survey;

#if HY_IMPL_DEFINES
#include "detail/base/report.h"
#endif

#endif
