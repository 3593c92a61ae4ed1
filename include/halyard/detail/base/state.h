/* The context's members, and the log with which it and its objects report. */
#ifndef HALYARD_DETAIL_BASE_STATE_H
#define HALYARD_DETAIL_BASE_STATE_H

#include "../../options.h"
#include "../../report.h"
#include "atomic.h"

#include <pthread.h>
#include <unistd.h>

#define HY_IMPL_MESSAGE_BYTES (512 + MPI_MAX_ERROR_STRING)
#define HY_IMPL_NAME_BYTES 64

typedef struct hy_context hy_context;

/* What every function needs to report and to wait: the name and rank that messages give, and the options in force. */
typedef struct hy_impl_log {
    hy_context *ctx; /* NULL only where a call was given none */
    hy_options options;
    int rank;    /* in the object's communicator */
    int crowded; /* more threads than CPUs: spinning would only keep the awaited thread from running */
    /* Objects only: the number of the round in flight, or 0. */
    int64_t (*round)(const struct hy_impl_log *log);
    char name[HY_IMPL_NAME_BYTES];
    char last[HY_IMPL_MESSAGE_BYTES]; /* the latest error's cause, for telling other ranks */
} hy_impl_log;

/* A round that any waiting thread should advance. */
typedef struct hy_impl_progress_item {
    struct hy_impl_progress_item *next;
    void (*advance)(void *object);
    void *object;
} hy_impl_progress_item;

/* Rounds that must be issued in the order in which they were begun. */
typedef struct hy_impl_queue {
    uint32_t drawn, serving;
} hy_impl_queue;

/* docs/architecture.md gives the order in which locks nest. */
struct hy_context {
    hy_impl_log log;
    hy_options environment; /* what HALYARD_* variables override */
    int process;            /* tells a child made by fork that none of this is its own */
    uint64_t identity;      /* tells this context from every other in the job */

    int thread_level;
    int serialized; /* any thread calls MPI, with `mpi_lock` */
    int guards_mpi; /* `serialized` or `select_for_mpi` is set */
    void (*select_for_mpi)(hy_context *ctx, int entering);
    int main_only; /* only `main_thread` calls MPI */
    pthread_t main_thread;
    const char *election_reason;
    int cpus, warned_of_binding;

    int owns_mpi;
    int closing;  /* shutting down has begun */
    int closed;   /* MPI and the devices are out of reach */
    int stranded; /* MPI may still read buffers of a round that was given up, so they are never freed */
    int users;    /* the handle and each object; the last one frees this struct */
    int group_key, finalize_key;
    int tags;                     /* for each halo */
    int ids_with_clones;          /* the halos below this id have tags for local clones too */
    MPI_Comm progress_comm;       /* private and silent */
    MPI_Request progress_request; /* a receive on it: testing that makes MPI progress, where MPICH skips a probe */
    MPI_Datatype pair_type;
    MPI_Op ops[4]; /* Halyard's own HY_SUM to HY_MAX */

    struct hy_space *host, *shared;
    struct hy_impl_device *devices;
    struct hy_impl_group *groups;
    struct hy_impl_ccl *ccl;
    hy_survey probed[2]; /* the GPU probe's answers so far, for one node and for several */
    hy_impl_progress_item *progress_list;
    void (*advance_all)(hy_context *ctx); /* every round in flight; a pointer, since waits know no objects */

    HY_IMPL_OWN_LINE hy_impl_lock mpi_lock;
    HY_IMPL_OWN_LINE hy_impl_lock progress_lock;
    hy_impl_lock objects_lock; /* also guards `groups` */
    hy_impl_lock split_lock;   /* held by the one thread that may make blocking calls to split a communicator */
    hy_impl_lock devices_lock;
    hy_impl_lock message_lock;
    struct hy_impl_object *objects, *parked;
    struct hy_impl_report_line *report; /* the newest first */
    char last_error[HY_IMPL_MESSAGE_BYTES];
};

HY_IMPL_FORCE_INLINE static inline int hy_impl_may_call_mpi(const hy_context *ctx) {
    return !ctx->main_only || pthread_equal(pthread_self(), ctx->main_thread);
}

static inline int hy_impl_in_child(const hy_context *ctx) {
    return getpid() != ctx->process;
}

/* The last of the handle and the objects to go frees the context's struct. */
static inline void hy_impl_context_drop(hy_context *ctx) {
    if (HY_IMPL_COUNT(&ctx->users, -1) == 1)
        free(ctx);
}

static inline void hy_impl_range_push(const hy_impl_log *log, const char *range) {
    if (HY_IMPL_RARELY(log->options.profiler.push))
        log->options.profiler.push(range, log->options.profiler.user);
}

static inline void hy_impl_range_pop(const hy_impl_log *log) {
    if (HY_IMPL_RARELY(log->options.profiler.push && log->options.profiler.pop))
        log->options.profiler.pop(log->options.profiler.user);
}

#endif
