/* What halos and collectives have in common: a log, a gate, and the steps that the gate takes for them. */
#ifndef HALYARD_DETAIL_BASE_OBJECT_H
#define HALYARD_DETAIL_BASE_OBJECT_H

#include "arrival_flags.h"
#include "counter.h"
#include "wait.h"

typedef struct hy_impl_object hy_impl_object;

typedef enum hy_impl_form {
    HY_IMPL_WHOLE, /* one call; the threads stay until the round is over */
    HY_IMPL_SPLIT, /* begin and end; the count is of threads */
    HY_IMPL_OPENED /* open and end; the count is of work */
} hy_impl_form;

/* The threads that the calling thread can put to work. */
typedef struct hy_impl_workers {
    hy_team team;
    hy_impl_forker fork;
    int width; /* the team's size, or how far a team of one may fork */
} hy_impl_workers;

/* One thread's arguments. Halos and collectives extend this. */
typedef struct hy_impl_call {
    hy_impl_workers workers;
    hy_impl_form form;
    int64_t total; /* HY_IMPL_OPENED */
    void *result;  /* for `take`, or NULL */
} hy_impl_call;

/* How far a round has come. */
typedef enum hy_impl_round_state {
    HY_IMPL_FILLING, /* the count is not complete */
    HY_IMPL_FILLED,
    HY_IMPL_ISSUED,  /* the peers need only MPI progress from this rank */
    HY_IMPL_ARRIVED, /* end would wait for no call by a peer */
    HY_IMPL_FINISHED
} hy_impl_round_state;

/* What the gate asks of a halo or collective. Failures are returned, having been reported. */
typedef struct hy_impl_steps {
    /* By the first thread in, alone. */
    hy_status (*prepare)(hy_impl_object *object, const hy_impl_call *call);
    /* By each later thread: whether its arguments are the first one's. */
    int (*agrees)(const hy_impl_object *object, const hy_impl_call *call);
    /* By any thread at any time: a hash of the arguments, for the arrival flags. */
    uint64_t (*digest)(const hy_impl_object *object, const hy_impl_call *call);
    /* By each of the `packers`: its share. */
    void (*share)(hy_impl_object *object, const hy_impl_call *call);
    /* With the driver lock, once the round is filled: takes it as far towards `goal` as it can without waiting for a
     * peer's call, and sets `round_state`. `workers` is NULL outside end. It runs in a failed round too, to tell the
     * peers and to take what they send. It returns HY_ERR_THREAD, unreported, if it needs MPI on a thread that may not
     * call it, and HY_ERR_OVERFLOW with `stalled` set. Any other failure that it returns breaks the object; one that
     * only fails the round goes to hy_impl_object_fail. */
    hy_status (*advance)(hy_impl_object *object, const hy_impl_workers *workers, hy_impl_round_state goal);
    /* By every thread that leaves a good round with a `result`. */
    void (*take)(const hy_impl_object *object, void *result);
    void (*explain)(const hy_impl_object *object, hy_impl_text *text);
    /* Destruction: `close` lets go of what the peers lent; `settled` tells when they have let go in turn; `release`
     * frees all but the struct. */
    hy_status (*close)(hy_impl_object *object);
    hy_status (*settled)(hy_impl_object *object, int *settled);
    hy_status (*release)(hy_impl_object *object);
    /* NULL, or whether a round is in flight that does not pass the gate. It waits for threads that are leaving one. */
    int (*bypassed)(hy_impl_object *object);
    /* NULL, or what the peers still need of a round that broke the object. It may be called more than once. */
    void (*abandon)(hy_impl_object *object);
    /* With the driver lock: sets *captured if a stream of the round is being captured into a graph. */
    hy_status (*captured)(hy_impl_object *object, int *captured);
} hy_impl_steps;

/* The gate's state is one of these, plus the number of threads that have yet to leave the last end. */
#define HY_IMPL_IDLE 0U
#define HY_IMPL_IN_FLIGHT 0x10000U
#define HY_IMPL_PREPARING 0x20000U
#define HY_IMPL_LEAVERS 0xffffU

struct hy_impl_object {
    hy_impl_log log; /* first, so that the two pointers are one */
    hy_impl_steps steps;
    hy_impl_object *next, **link; /* in the context's live or parked list */
    struct hy_impl_group *group;
    int id;          /* its tags in the group, or -1 */
    int64_t origin;  /* its number among those made in the group; a clone has its parent's */
    int64_t record;  /* its line in the group's report, or -1 */
    int cpu_sharers; /* ranks that compete for this one's CPUs */
    int own_cpus;    /* its share of them */
    int released;
    int broken; /* a hy_status: why the object can only be destroyed */

    /* The round, as every thread reads it. Written only where it differs from the last. */
    HY_IMPL_OWN_LINE int verdict; /* its first failure */
    hy_impl_form form;
    int64_t total;
    int needs_mpi;     /* set by `prepare`: issuing calls MPI */
    int needs_polling; /* likewise: peers depend on this rank's polling */
    int packers;       /* likewise: the threads that have a share; a single one falls to the first thread in */
    int small;         /* likewise: no step would give work to a second thread */

    /* Written by the first thread in and by the leader; watched by the rest. */
    HY_IMPL_OWN_LINE uint32_t state;
    uint32_t tasks; /* how many the leader has handed out */
    int outcome;    /* what the threads that are leaving return */
    int task_parts;
    hy_impl_task task;
    void *task_work;

    hy_impl_counter entry, exit;
    hy_impl_arrival_flag arrival_flags[HY_IMPL_ARRIVAL_FLAGS];
    HY_IMPL_OWN_LINE int tasks_left;
    int64_t reserved, contributed; /* of `total` */

    HY_IMPL_OWN_LINE hy_impl_lock driver; /* held to advance the round */
    int round_state;                      /* a hy_impl_round_state */
    hy_impl_waiter tester;                /* times the calls of test that find the round unfinished */
    double tested;                        /* the latest of them */
    int stalled;                          /* the round lacks memory, and stays in flight until a later end has some */
    int on_progress_list;
    hy_impl_progress_item progress_item;
    hy_stats stats;
    unsigned transports; /* a bit for each hy_transport that it has used */
};

HY_IMPL_COLD static inline int64_t hy_impl_object_round(const hy_impl_log *log) {
    const hy_impl_object *object = (const hy_impl_object *)(const void *)log;
    return (HY_IMPL_PEEK(&object->state) & ~HY_IMPL_LEAVERS) == HY_IMPL_IDLE ? 0
                                                                             : HY_IMPL_PEEK(&object->stats.rounds) + 1;
}

/* Records the round's verdict; returns 1 for its first failure. Relaxed: the count that the failing thread joins next,
 * or the driver lock, carries it to the leader. */
static inline int hy_impl_object_fail(hy_impl_object *object, hy_status status) {
    int ok = HY_OK;
    return HY_IMPL_RARELY(status != HY_OK) &&
           __atomic_compare_exchange_n(&object->verdict, &ok, (int)status, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* For `prepare`. Threads read it as a hint while the next round is prepared. */
static inline void hy_impl_object_set_small(hy_impl_object *object, int small) {
    if (HY_IMPL_RARELY(small != HY_IMPL_PEEK(&object->small)))
        HY_IMPL_POKE(&object->small, small);
}

static inline hy_status hy_impl_verdict(const hy_impl_object *object) {
    return (hy_status)__builtin_expect(HY_IMPL_PEEK(&object->verdict), HY_OK);
}

/* Fails the round from a thread of the team. Only the first failure is printed, since teammates tend to share it. */
#define HY_IMPL_FAIL_ROUND(object, status, ...)                                                                        \
    (hy_impl_object_fail(object, status) ? hy_impl_say(&(object)->log, status, __VA_ARGS__) : (void)0)

static inline void hy_impl_object_break(hy_impl_object *object, hy_status status) {
    if (HY_IMPL_RARELY(status != HY_OK))
        HY_IMPL_POKE(&object->broken, (int)status);
}

/* What broke the object, for a call that returns it and does not hold the driver lock. Its caller then has the arrays
 * back, so a round in flight is abandoned first, here or by the thread that has the lock. */
HY_IMPL_COLD static inline hy_status hy_impl_object_give_up(hy_impl_object *object) {
    if (object->steps.abandon && !object->released) {
        hy_impl_take_lock(&object->log, &object->driver);
        object->steps.abandon(object);
        hy_impl_unlock(&object->driver);
    }
    return (hy_status)HY_IMPL_PEEK(&object->broken);
}

static inline hy_status hy_impl_object_usable(hy_impl_object *object) {
    if (HY_IMPL_RARELY(HY_IMPL_PEEK(&object->broken))) {
        const hy_status broken = hy_impl_object_give_up(object);
        return HY_IMPL_FAIL(&object->log, broken, "an earlier failure (%s) left it unusable; destroy it",
                            hy_status_name(broken));
    }
    if (object->released)
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE,
                            "its context was destroyed or MPI was finalised; it can only be destroyed");
    return HY_OK;
}

/* Whether a profiler or the report wants to know where a round's time goes. */
static inline int hy_impl_object_watched(const hy_impl_object *object) {
    return object->log.options.profiler.push || object->log.options.report == HY_ON;
}

/* For the report. Reading the clock costs a tenth of a small exchange, so it is read only on request. */
static inline double hy_impl_object_clock(const hy_impl_object *object) {
    return HY_IMPL_RARELY(object->log.options.report == HY_ON) ? hy_impl_now() : 0;
}

#endif
