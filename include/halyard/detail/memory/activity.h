/* What one halo or collective has queued on a device, and when that is done. */
#ifndef HALYARD_DETAIL_MEMORY_ACTIVITY_H
#define HALYARD_DETAIL_MEMORY_ACTIVITY_H

#include "device.h"

/* It is done when both the event and the completion are. */
typedef struct hy_impl_activity {
    struct hy_impl_activity *next;
    void *last;                    /* an event behind its latest round, unless that ended with a completion */
    hy_impl_completion completion; /* of the latest kernel that was given one; other threads read its value */
    int running;                   /* a round is queueing more */
} hy_impl_activity;

/* The values of completions are odd, so 0 can stand for none. */
static inline uint32_t hy_impl_completion_after(uint32_t value) {
    return (value + 1) | 1;
}

static inline uint32_t hy_impl_completion_before(uint32_t value) {
    return value - 2;
}

/* Acquire: the flag's address. */
static inline uint32_t hy_impl_activity_latest(const hy_impl_activity *activity) {
    return HY_IMPL_ACQUIRE(&activity->completion.value);
}

/* Acquire: what the kernel wrote. */
static inline int hy_impl_activity_reached(const hy_impl_activity *activity, uint32_t value) {
    return value == 0 || hy_impl_reached(HY_IMPL_ACQUIRE(activity->completion.flag), value);
}

static inline int hy_impl_activity_completed(const hy_impl_activity *activity) {
    return hy_impl_activity_reached(activity, hy_impl_activity_latest(activity));
}

static inline hy_status hy_impl_activity_done(hy_impl_log *log, const hy_impl_device *device,
                                              const hy_impl_activity *activity, int *done) {
    HY_IMPL_TRY(hy_impl_gpu_event_done(log, device, activity->last, done));
    *done = *done && hy_impl_activity_completed(activity);
    return HY_OK;
}

typedef struct hy_impl_activity_waiter {
    hy_impl_waiter waiter;
    unsigned polls;
} hy_impl_activity_waiter;

static inline hy_impl_activity_waiter hy_impl_activity_waiter_for(hy_impl_log *log) {
    hy_impl_activity_waiter made = {hy_impl_waiter_for(log, "work queued on a device stream"), 0};
    made.waiter.holds_back = 1;
    return made;
}

/* One step of waiting. A kernel that fails raises no flag. The runtime then fails every call, so this makes one now and
 * then. */
static inline hy_status hy_impl_activity_pause(hy_impl_activity_waiter *own, const hy_impl_device *device,
                                               const hy_impl_activity *activity) {
    int done = 0;
    if (++own->polls % 1024 == 0)
        HY_IMPL_TRY(hy_impl_gpu_event_done(own->waiter.log, device, activity->last, &done));
    return hy_impl_wait(&own->waiter);
}

/* Waits for the completion with this value, and for `event` unless that is NULL. */
static inline hy_status hy_impl_activity_await(hy_impl_log *log, const hy_impl_device *device,
                                               const hy_impl_activity *activity, void *event, uint32_t value) {
    hy_impl_activity_waiter waiter = hy_impl_activity_waiter_for(log);
    for (int done = !event;;) {
        if (!done)
            HY_IMPL_TRY(hy_impl_gpu_event_done(log, device, event, &done));
        if (done && hy_impl_activity_reached(activity, value))
            return HY_OK;
        HY_IMPL_TRY(hy_impl_activity_pause(&waiter, device, activity));
    }
}

static inline hy_status hy_impl_activity_wait(hy_impl_log *log, const hy_impl_device *device,
                                              const hy_impl_activity *activity) {
    return hy_impl_activity_await(log, device, activity, activity->last, hy_impl_activity_latest(activity));
}

static inline hy_status hy_impl_activity_follow(hy_impl_log *log, const hy_impl_device *device,
                                                const hy_impl_activity *activity, void *stream) {
    if (!hy_impl_activity_completed(activity))
        HY_IMPL_TRY(hy_impl_gpu_await(log, device, stream, activity->completion.flag, activity->completion.value));
    return hy_impl_gpu_stream_follow(log, device, stream, activity->last);
}

typedef struct hy_impl_replay_waiter {
    hy_impl_waiter waiter;
    hy_status status;
} hy_impl_replay_waiter;

HY_IMPL_COLD static inline void hy_impl_replays_wait_step(void *subject) {
    hy_impl_replay_waiter *own = (hy_impl_replay_waiter *)subject;
    if (own->status == HY_OK)
        own->status = hy_impl_wait(&own->waiter);
    else
        hy_impl_pause(&own->waiter);
}

/* No event follows a graph's replays, so this waits for the whole device. That cannot be called off. */
HY_IMPL_COLD static inline hy_status hy_impl_replays_wait(hy_impl_log *log, const hy_impl_device *device) {
    hy_impl_replay_waiter own = {
        hy_impl_waiter_for(log, "the device to finish a graph, which other ranks may have launched less often"), HY_OK};
    own.waiter.no_deadline = 1;
    HY_IMPL_TRY(hy_impl_gpu_synchronise(log, device, hy_impl_replays_wait_step, &own));
    return own.status;
}

/* Whether a halo or collective still has work on the device, which may be waiting for another rank. */
HY_IMPL_COLD static inline hy_status hy_impl_device_busy(hy_impl_log *log, hy_impl_device *device, int *busy) {
    hy_status status = HY_OK;
    int done = 1;
    hy_impl_take_lock(log, &device->lock);
    for (const hy_impl_activity *at = device->activities; at && done && status == HY_OK; at = at->next) {
        done = !HY_IMPL_PEEK(&at->running);
        if (done)
            status = hy_impl_activity_done(log, device, at, &done);
    }
    hy_impl_unlock(&device->lock);
    *busy = !done;
    return status;
}

#endif
