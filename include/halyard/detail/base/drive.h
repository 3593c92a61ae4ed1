/* Driving a round once its count is complete: whichever thread holds the driver lock advances it. */
#ifndef HALYARD_DETAIL_BASE_DRIVE_H
#define HALYARD_DETAIL_BASE_DRIVE_H

#include "workers.h"

/* Release: what was packed, for whichever thread issues. */
static inline void hy_impl_round_filled(hy_impl_object *object) {
    HY_IMPL_RELEASE(&object->round_state, HY_IMPL_FILLED);
}

/* With the driver lock. */
static inline void hy_impl_round_break(hy_impl_object *object, hy_status status) {
    hy_impl_object_break(object, status);
    if (HY_IMPL_RARELY(status != HY_OK) && object->steps.abandon)
        object->steps.abandon(object);
}

/* Sends the round off, in a profiler's range. With the driver lock. */
static HY_IMPL_APART void hy_impl_round_issue(hy_impl_object *object) {
    hy_impl_range_push(&object->log, "halyard:send");
    hy_impl_round_break(object, object->steps.advance(object, NULL, HY_IMPL_ISSUED));
    hy_impl_range_pop(&object->log);
}

/* A capture may start between two calls of a round. What the round queued then would not run, so it stands still. */
static HY_IMPL_APART int hy_impl_round_captured(hy_impl_object *object) {
    int captured = 0;
    hy_impl_round_break(object, object->steps.captured(object, &captured));
    return captured;
}

/* Takes a filled round as far towards `goal` as it can go without waiting. With the driver lock. It fails, unreported,
 * only where a later call may succeed: with HY_ERR_THREAD, with HY_ERR_STATE during a capture, or with
 * HY_ERR_OVERFLOW once it has stalled. Anything worse breaks the object. */
HY_IMPL_FORCE_INLINE static inline hy_status
hy_impl_round_advance(hy_impl_object *object, const hy_impl_workers *workers, hy_impl_round_state goal) {
    const int state = HY_IMPL_ACQUIRE(&object->round_state);
    if (state == HY_IMPL_FILLING || state >= (int)goal)
        return HY_OK;
    if (object->form != HY_IMPL_WHOLE && !HY_IMPL_PEEK(&object->broken) && hy_impl_round_captured(object))
        return HY_ERR_STATE;
    if (HY_IMPL_PEEK(&object->broken))
        return HY_OK;
    if (state == HY_IMPL_FILLED) {
        /* A round that was refused with HY_ERR_THREAD sends nothing, so any thread may advance it. */
        if (object->needs_mpi && !hy_impl_may_call_mpi(object->log.ctx) && hy_impl_verdict(object) != HY_ERR_THREAD)
            return HY_ERR_THREAD;
        object->tester.log = NULL; /* the wait for the peers starts here */
        if (goal == HY_IMPL_ISSUED || HY_IMPL_RARELY(object->log.options.profiler.push)) {
            hy_impl_round_issue(object);
            return HY_OK;
        }
    }
    const hy_status status = object->steps.advance(object, workers, goal);
    if (HY_IMPL_USUALLY(status == HY_OK) || status == HY_ERR_THREAD ||
        (status == HY_ERR_OVERFLOW && HY_IMPL_PEEK(&object->stalled)))
        return status;
    hy_impl_round_break(object, status);
    return HY_OK;
}

/* For any thread that has time. What it may not do is left to the main thread. */
static inline void hy_impl_round_nudge(void *subject) {
    hy_impl_object *object = (hy_impl_object *)subject;
    if (!hy_impl_try_lock(&object->driver))
        return;
    (void)hy_impl_round_advance(object, NULL, HY_IMPL_ARRIVED);
    hy_impl_unlock(&object->driver);
}

HY_IMPL_COLD static inline void hy_impl_advance_all(hy_context *ctx) {
    if (ctx->closing || !hy_impl_try_lock(&ctx->objects_lock))
        return;
    for (hy_impl_object *object = ctx->objects; object; object = object->next)
        if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_ISSUED && !HY_IMPL_PEEK(&object->stalled))
            hy_impl_round_nudge(object);
    hy_impl_unlock(&ctx->objects_lock);
}

static inline hy_status hy_impl_round_status(const hy_impl_object *object) {
    const hy_status broken = (hy_status)HY_IMPL_PEEK(&object->broken);
    return broken != HY_OK ? broken : hy_impl_verdict(object);
}

/* By the thread that completed the count. One that may not call MPI can only be a contributor; the round then waits on
 * the progress list for the main thread. */
static inline hy_status hy_impl_round_launch(hy_impl_object *object) {
    hy_context *ctx = object->log.ctx;
    hy_impl_take_lock(&object->log, &object->driver);
    const int ordered = object->needs_polling;
    hy_impl_round_filled(object);
    (void)hy_impl_round_advance(object, NULL, HY_IMPL_ISSUED);
    const hy_status status = hy_impl_round_status(object);
    if (ordered)
        (void)HY_IMPL_ADD(&ctx->users, 1); /* another team may end the round, and destroy all */
    hy_impl_unlock(&object->driver);
    /* Rounds that were begun later and filled sooner have been waiting for this one. */
    if (ordered) {
        hy_impl_progress_list_run(ctx, 1);
        hy_impl_context_drop(ctx);
    }
    /* Programs plan for an overflow, and look for it at end, where every thread sees it. */
    return status == HY_ERR_OVERFLOW ? HY_OK : status;
}

HY_IMPL_COLD static inline void hy_impl_round_explain(void *subject, hy_impl_text *text) {
    const hy_impl_object *object = (const hy_impl_object *)subject;
    const uint64_t entered = HY_IMPL_PEEK(&object->entry.count);
    if (!hy_impl_count_full(entered))
        hy_impl_counter_explain(&object->entry, text);
    else if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLING)
        hy_impl_text_add(text, "this rank's own threads to fill the buffer");
    else if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLED)
        hy_impl_text_add(text, "MPI's main thread");
    else
        object->steps.explain(object, text);
    hy_impl_text_add(text, " in round %lld", (long long)HY_IMPL_PEEK(&object->stats.rounds) + 1);
}

static inline hy_impl_waiter hy_impl_round_waiter(hy_impl_object *object) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, NULL);
    waiter.explain = hy_impl_round_explain;
    waiter.subject = object;
    return waiter;
}

/* A pause between two calls of test counts as waiting up to this long. Beyond it, the caller was computing. */
#define HY_IMPL_TEST_GAP_SECONDS 1.0

/* A loop around test is a wait like any other: it warns, and ends at the deadline. With the driver lock. */
static inline void hy_impl_round_time_test(hy_impl_object *object) {
    hy_impl_waiter *waiter = &object->tester;
    if (!waiter->log) {
        *waiter = hy_impl_round_waiter(object);
        object->tested = hy_impl_waiter_clock(waiter);
    }
    const double now = hy_impl_now(), computed = now - object->tested - HY_IMPL_TEST_GAP_SECONDS;
    waiter->start += computed > 0 ? computed : 0;
    object->tested = now;
    hy_impl_wait_advance_all(waiter, now);
    hy_impl_waiter_warn(waiter, now);
    hy_impl_round_break(object, hy_impl_wait_deadline(waiter, now));
}

HY_IMPL_COLD static inline hy_status hy_impl_say_captured(hy_impl_object *object) {
    return HY_IMPL_FAIL(&object->log, HY_ERR_STATE,
                        "the round's stream is being captured into a graph, which cannot replay a round's work on the "
                        "host; call again after the capture");
}

static inline hy_status hy_impl_round_test(hy_impl_object *object, int *done) {
    if (!done)
        return hy_impl_null(&object->log, "done");
    *done = 0;
    HY_IMPL_TRY(hy_impl_object_usable(object));
    if ((HY_IMPL_PEEK(&object->state) & ~HY_IMPL_LEAVERS) == HY_IMPL_IDLE) {
        *done = 1;
        return HY_OK;
    }
    int ordered = 0;
    if (hy_impl_try_lock(&object->driver)) {
        if (hy_impl_round_advance(object, NULL, HY_IMPL_ARRIVED) == HY_ERR_STATE) {
            hy_impl_unlock(&object->driver);
            return hy_impl_say_captured(object);
        }
        *done = HY_IMPL_PEEK(&object->round_state) == HY_IMPL_ARRIVED;
        ordered = *done && object->needs_polling;
        if (!*done && HY_IMPL_ACQUIRE(&object->state) == HY_IMPL_IN_FLIGHT && !HY_IMPL_PEEK(&object->broken))
            hy_impl_round_time_test(object);
        hy_impl_unlock(&object->driver);
    }
    if (!*done)
        HY_IMPL_TRY(hy_impl_progress(&object->log));
    if (ordered)
        hy_impl_progress_list_run(object->log.ctx, 1); /* later rounds may have been waiting for this one */
    return HY_IMPL_RARELY(HY_IMPL_PEEK(&object->broken)) ? hy_impl_object_give_up(object) : HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_say_no_main(hy_impl_object *object, const char *remedy) {
    hy_impl_say(&object->log, HY_ERR_THREAD,
                "the round needs MPI, which only the main thread may call (%s), and the team does not include it; %s, "
                "or initialise MPI with MPI_THREAD_SERIALIZED or above",
                object->log.ctx->election_reason, remedy);
}

static inline int hy_impl_round_short_of(const hy_impl_object *object, hy_impl_round_state goal) {
    return HY_IMPL_PEEK(&object->round_state) < (int)goal && !HY_IMPL_PEEK(&object->broken);
}

/* Advances the round until it has reached `goal`, or the object is broken. With the driver lock. */
static HY_IMPL_APART hy_status hy_impl_round_await(hy_impl_object *object, const hy_impl_workers *workers,
                                                   hy_impl_round_state goal) {
    for (hy_impl_waiter waiter = hy_impl_round_waiter(object);; hy_impl_round_break(object, hy_impl_wait(&waiter))) {
        HY_IMPL_TRY(hy_impl_round_advance(object, workers, goal));
        if (!hy_impl_round_short_of(object, goal))
            return HY_OK;
    }
}

/* The same up to the arrival of the data, for a profiler or the report. */
HY_IMPL_COLD static inline hy_status hy_impl_round_await_timed(hy_impl_object *object, const hy_impl_workers *workers) {
    HY_IMPL_TRY(hy_impl_round_advance(object, workers, HY_IMPL_ISSUED));
    const double start = hy_impl_object_clock(object) - object->stats.pack_seconds;
    hy_impl_range_push(&object->log, "halyard:wait");
    const hy_status status = hy_impl_round_await(object, workers, HY_IMPL_ARRIVED);
    hy_impl_range_pop(&object->log);
    object->stats.wait_seconds += hy_impl_object_clock(object) - object->stats.pack_seconds - start;
    return status;
}

/* Whether begin or open has finished on every thread of its team, which need not be the one that ends. A thread that
 * came after the end would start another. Acquire: its last reads of the round. */
HY_IMPL_FORCE_INLINE static inline int hy_impl_round_entered(const hy_impl_object *object) {
    if (object->form == HY_IMPL_WHOLE)
        return 1;
    const int launches = object->form == HY_IMPL_SPLIT || object->total == 0;
    return (!launches || HY_IMPL_ACQUIRE(&object->round_state) != HY_IMPL_FILLING) &&
           (object->form == HY_IMPL_SPLIT || hy_impl_count_full(HY_IMPL_ACQUIRE(&object->entry.count)));
}

/* By the leader, when its whole team is in end. Sets *over unless the round must wait for a team with the main
 * thread, for the end of a capture, or for memory. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_round_lead(hy_impl_object *object, const hy_impl_workers *workers,
                                                                int *over) {
    if (HY_IMPL_RARELY(!hy_impl_round_entered(object))) {
        hy_impl_waiter waiter = hy_impl_round_waiter(object);
        while (!hy_impl_round_entered(object) && !HY_IMPL_PEEK(&object->broken))
            hy_impl_object_break(object, hy_impl_wait(&waiter));
    }
    hy_impl_take_lock(&object->log, &object->driver);
    if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLING) {
        if (HY_IMPL_RARELY(object->form == HY_IMPL_OPENED))
            HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                               "end was reached with %lld of a total of %lld contributed; finish every contribution "
                               "before end, or correct the total",
                               (long long)HY_IMPL_PEEK(&object->contributed), (long long)object->total);
        hy_impl_round_filled(object);
    }
    const int timed = HY_IMPL_RARELY(hy_impl_object_watched(object)) != 0;
    hy_status status =
        timed ? hy_impl_round_await_timed(object, workers) : hy_impl_round_advance(object, workers, HY_IMPL_FINISHED);
    if (status == HY_OK && HY_IMPL_PEEK(&object->round_state) != HY_IMPL_FINISHED)
        status = hy_impl_round_await(object, workers, HY_IMPL_FINISHED);
    *over = status == HY_OK;
    if (*over) {
        status = hy_impl_round_status(object);
        if (HY_IMPL_RARELY(status != HY_OK))
            hy_impl_round_break(object, (hy_status)HY_IMPL_PEEK(&object->broken));
        HY_IMPL_POKE(&object->stats.rounds, object->stats.rounds + 1);
        HY_IMPL_POKE(&object->round_state, HY_IMPL_FILLING);
        object->tester.log = NULL;
    } else if (status == HY_ERR_THREAD) {
        hy_impl_say_no_main(object, "call end again from a team that does");
    } else if (status == HY_ERR_OVERFLOW) {
        hy_impl_say(&object->log, HY_ERR_MEMORY,
                    "there is no memory for the items that have arrived; none is lost if you keep the arrays, free "
                    "some memory and repeat the call");
    } else {
        status = hy_impl_say_captured(object);
    }
    hy_impl_unlock(&object->driver);
    if (HY_IMPL_RARELY(*over && object->on_progress_list)) {
        hy_impl_progress_list_remove(object->log.ctx, &object->progress_item);
        object->on_progress_list = 0;
        hy_impl_progress_list_run(object->log.ctx, 1); /* later rounds may have been waiting for this one */
    }
    return status;
}

#endif
