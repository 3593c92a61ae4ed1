/* What every loop that waits does between two polls: spin, then yield, then sleep, and warn if it lasts. */
#ifndef HALYARD_DETAIL_BASE_WAITER_H
#define HALYARD_DETAIL_BASE_WAITER_H

#include "text.h"

#include <sched.h>

/* With a CPU for every thread, a wait yields only this often: a system call between polls slows MPI's transfers. */
#define HY_IMPL_YIELD_SECONDS 50e-6
/* Sleeping slows a transfer that needs polling, so a wait sleeps only when no data has moved for this long. */
#define HY_IMPL_AWAKE_SECONDS 0.1
/* MPI does not tell whether a poll has moved data, but one that takes this long has. */
#define HY_IMPL_BUSY_SECONDS 10e-6

typedef struct hy_impl_waiter {
    hy_impl_log *log;
    /* What is awaited: a constant, or else what `explain` says of `subject`. */
    const char *awaited;
    void (*explain)(void *subject, hy_impl_text *text);
    void *subject;
    int no_deadline; /* the deadline does not apply, because what is awaited cannot be called off */
    int quiet;       /* a teammate prints the messages */
    int no_progress; /* it advances nothing, since that could block while others wait for this thread */
    int holds_back;  /* the same at first: MPI could spend long on a message, and delay one that is about to be sent */
    int spins, warned;
    double start, yielded;
    double advanced;    /* when it last advanced all rounds */
    double moved, woke; /* when data last moved, and when the latest sleep ended */
} hy_impl_waiter;

static inline hy_impl_waiter hy_impl_waiter_for(hy_impl_log *log, const char *awaited) {
    const hy_impl_waiter waiter = {log, awaited, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
    return waiter;
}

HY_IMPL_COLD static inline void hy_impl_waiter_explain(const hy_impl_waiter *waiter, double now, hy_impl_text *text) {
    hy_impl_text_add(text, "%.3g s for ", now - waiter->start);
    if (waiter->explain)
        waiter->explain(waiter->subject, text);
    else
        hy_impl_text_add(text, "%s", waiter->awaited);
    const int64_t round = !waiter->explain && waiter->log->round ? waiter->log->round(waiter->log) : 0;
    if (round > 0)
        hy_impl_text_add(text, " in round %lld", (long long)round);
    hy_impl_text_add(text, "; check that every rank and thread makes the same calls");
}

/* Returns 0 when the wait has spun enough for now. */
static inline int hy_impl_waiter_spin(hy_impl_waiter *waiter) {
    if (waiter->spins >= (HY_IMPL_PEEK(&waiter->log->crowded) ? 4 : 128))
        return 0;
    ++waiter->spins;
    hy_impl_relax();
    return 1;
}

/* The time now. A wait is timed from its first call of this. */
static inline double hy_impl_waiter_clock(hy_impl_waiter *waiter) {
    const double now = hy_impl_now();
    if (waiter->start <= 0)
        waiter->start = waiter->advanced = waiter->yielded = waiter->moved = now;
    return now;
}

static inline void hy_impl_waiter_warn(hy_impl_waiter *waiter, double now) {
    const double limit = waiter->log->options.warn_seconds;
    if (waiter->warned || waiter->quiet || limit <= 0 || now - waiter->start <= limit)
        return;
    hy_impl_text text;
    waiter->warned = 1;
    hy_impl_text_start(&text, waiter->log);
    hy_impl_text_add(&text, "still waiting after ");
    hy_impl_waiter_explain(waiter, now, &text);
    hy_impl_text_print(&text, waiter->log, HY_OK);
}

static inline void hy_impl_waiter_rest(hy_impl_waiter *waiter, double now) {
    const struct timespec nap = {0, 20000};
    hy_impl_waiter_warn(waiter, now);
    if (waiter->woke > 0 && now - waiter->woke > HY_IMPL_BUSY_SECONDS)
        waiter->moved = now;
    waiter->woke = 0;
    if (now - waiter->moved > HY_IMPL_AWAKE_SECONDS) {
        (void)hy_impl_nanosleep(&nap, NULL); /* a signal only shortens it */
        waiter->woke = hy_impl_now();
    } else if (HY_IMPL_PEEK(&waiter->log->crowded) || now - waiter->yielded > HY_IMPL_YIELD_SECONDS) {
        (void)sched_yield();
        waiter->yielded = now;
    } else {
        waiter->spins = 0;
    }
}

/* One step of waiting for another thread that is at work in Halyard. It advances nothing, and cannot fail. */
static inline void hy_impl_pause(hy_impl_waiter *waiter) {
    if (!hy_impl_waiter_spin(waiter))
        hy_impl_waiter_rest(waiter, hy_impl_waiter_clock(waiter));
}

HY_IMPL_COLD static HY_IMPL_APART void hy_impl_lock_wait(hy_impl_log *log, hy_impl_lock *lock) {
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "another thread to give up a lock");
    while (!hy_impl_try_lock(lock))
        hy_impl_pause(&waiter);
}

HY_IMPL_FORCE_INLINE static inline void hy_impl_take_lock(hy_impl_log *log, hy_impl_lock *lock) {
    if (HY_IMPL_RARELY(!hy_impl_try_lock(lock)))
        hy_impl_lock_wait(log, lock);
}

#endif
