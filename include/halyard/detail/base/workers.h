/* Sharing out work: over the threads that wait in end, or over new ones for a solo caller. */
#ifndef HALYARD_DETAIL_BASE_WORKERS_H
#define HALYARD_DETAIL_BASE_WORKERS_H

#include "object.h"

/* Below this many bytes a thread, handing out the work costs more than it saves. */
#define HY_IMPL_SHARE_BYTES 16384
/* Waking an OpenMP team costs this many times more. */
#define HY_IMPL_FORK_COST 8

static inline hy_impl_workers hy_impl_workers_of(const hy_impl_object *object, hy_team team) {
    hy_impl_workers workers = {team, NULL, team.size};
    if (object->own_cpus > 1 && team.size == 1 && team.may_fork) {
        workers.fork = hy_impl_fork;
        workers.width = (int)hy_impl_min(hy_impl_fork_limit(), object->own_cpus);
    }
    return workers;
}

static inline hy_impl_call hy_impl_call_of(const hy_impl_object *object, hy_team team, hy_impl_form form) {
    const hy_impl_call call = {hy_impl_workers_of(object, team), form, 0, NULL};
    return call;
}

/* How many threads `bytes` of copying are worth. */
static inline int hy_impl_threads_for(const hy_impl_object *object, const hy_impl_workers *workers, int64_t bytes) {
    int64_t share = object->log.options.share_bytes;
    if (!workers || workers->width == 1)
        return 1;
    if (share == 0)
        share = workers->fork ? HY_IMPL_SHARE_BYTES * HY_IMPL_FORK_COST : HY_IMPL_SHARE_BYTES;
    return (int)hy_impl_max(1, hy_impl_min(workers->width, bytes / share));
}

/* For one of the `parts` packers in begin, where its teammates come and go as they like. */
static inline void hy_impl_workers_share(const hy_impl_workers *workers, int parts, hy_impl_task task, void *work) {
    if (parts == 1)
        task(work, 0, 1);
    else if (workers->fork)
        workers->fork(parts, task, work);
    else
        task(work, workers->team.thread, parts);
}

/* For the leader in end, where its teammates wait for tasks. Returns when all parts are done. */
static inline void hy_impl_workers_run(hy_impl_object *object, const hy_impl_workers *workers, int parts,
                                       hy_impl_task task, void *work) {
    if (parts == 1) {
        task(work, 0, 1);
        return;
    }
    if (workers->fork) {
        workers->fork(parts, task, work);
        return;
    }
    object->task = task;
    object->task_work = work;
    object->task_parts = parts;
    HY_IMPL_POKE(&object->tasks_left, workers->team.size - 1);
    /* Release: the task, and the data that the leader has seen arrive. */
    HY_IMPL_RELEASE(&object->tasks, HY_IMPL_PEEK(&object->tasks) + 1);
    if (workers->team.thread < parts)
        task(work, workers->team.thread, parts);
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "its team to finish their shares");
    /* Acquire: what the others wrote, before the leader acknowledges the data or lets anyone leave. */
    while (HY_IMPL_ACQUIRE(&object->tasks_left) != 0)
        hy_impl_pause(&waiter);
}

/* For the others. Threads without a part answer too, so that none can still be reading this task's description when
 * the leader writes the next. */
static inline int hy_impl_workers_serve(hy_impl_object *object, int thread, uint32_t *served) {
    if (HY_IMPL_ACQUIRE(&object->tasks) == *served)
        return 0;
    ++*served;
    if (thread < object->task_parts)
        object->task(object->task_work, thread, object->task_parts);
    HY_IMPL_JITTER();
    (void)HY_IMPL_COUNT(&object->tasks_left, -1);
    return 1;
}

#endif
