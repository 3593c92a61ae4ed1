/* The gate: how a team's threads enter and leave a round.
 *
 * The first thread in prepares the round. Every thread packs its share and joins the entry count; the one that
 * completes it issues. End has a count of its own, and a leader: it waits for the peers, hands tasks to
 * the others, and lets them go with one verdict. A whole exchange uses the entry count for both. The next round starts
 * only when all have left, so nothing here needs a barrier outside, and no thread keeps state between calls.
 * arrival_flags.h spares a small blocking round most of this. */
#ifndef HALYARD_DETAIL_BASE_GATE_H
#define HALYARD_DETAIL_BASE_GATE_H

#include "election.h"

static inline hy_status hy_impl_gate_admit(hy_impl_object *object, hy_team team) {
    if (HY_IMPL_RARELY((unsigned)team.size > HY_MAX_THREADS || (unsigned)team.thread >= (unsigned)team.size))
        return HY_IMPL_FAIL(&object->log, HY_ERR_ARGUMENT,
                            "the team is thread %d of %d; number threads from 0, in teams of 1 to %d", team.thread,
                            team.size, HY_MAX_THREADS);
    return hy_impl_object_usable(object);
}

static inline void hy_impl_gate_note_crowding(hy_impl_object *object, int threads) {
    hy_context *ctx = object->log.ctx;
    const int crowded = threads * object->cpu_sharers > ctx->cpus;
    if (HY_IMPL_RARELY(crowded != HY_IMPL_PEEK(&object->log.crowded)))
        HY_IMPL_POKE(&object->log.crowded, crowded);
    if (threads > ctx->cpus && !HY_IMPL_PEEK(&ctx->warned_of_binding) && !HY_IMPL_ADD(&ctx->warned_of_binding, 1))
        hy_impl_say(&object->log, HY_OK,
                    "a team of %d threads may run on only %d CPU%s; for speed, give each rank more in the launcher's "
                    "binding, or use fewer threads",
                    threads, ctx->cpus, ctx->cpus == 1 ? "" : "s");
}

/* Waits out a preparation or a departure, both of which are short. Acquire: the prepared round, or the leavers' last
 * reads of the old one. */
static inline uint32_t hy_impl_gate_await_stable(hy_impl_object *object) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "another thread to start or to leave a round");
    for (;;) {
        const uint32_t state = HY_IMPL_ACQUIRE(&object->state);
        if (state == HY_IMPL_IDLE || state == HY_IMPL_IN_FLIGHT)
            return state;
        hy_impl_pause(&waiter);
    }
}

HY_IMPL_FORCE_INLINE static inline void hy_impl_gate_prepare(hy_impl_object *object, const hy_impl_call *call) {
    int threads = call->workers.team.size;
    if (hy_impl_verdict(object) != HY_OK)
        HY_IMPL_POKE(&object->verdict, HY_OK);
    HY_IMPL_UPDATE(object->form, call->form);
    HY_IMPL_UPDATE(object->total, call->total);
    hy_impl_counter_reset(&object->entry, call->workers.team.size);
    (void)hy_impl_counter_sit(&object->entry, call->workers.team.thread, 1);
    if (HY_IMPL_RARELY(call->form == HY_IMPL_OPENED)) {
        /* One thread may open a round for all of its parallel region to contribute to. */
        threads = (int)hy_impl_max(threads, hy_omp_team().size);
        HY_IMPL_POKE(&object->reserved, 0);
        HY_IMPL_POKE(&object->contributed, 0);
        if (call->total < 0 || call->total > HY_IMPL_LIMIT)
            HY_IMPL_FAIL_ROUND(object, HY_ERR_ARGUMENT, "the total is %lld; pass one from 0 to 2^56",
                               (long long)call->total);
    }
    hy_impl_gate_note_crowding(object, threads);
    if (call->form != HY_IMPL_WHOLE)
        hy_impl_counter_reset(&object->exit, 0);
    (void)hy_impl_object_fail(object, object->steps.prepare(object, call));
    if (HY_IMPL_RARELY(object->needs_polling ||
                       (call->form == HY_IMPL_OPENED && object->needs_mpi && object->log.ctx->main_only))) {
        object->on_progress_list = 1;
        hy_impl_progress_list_add(object->log.ctx, &object->progress_item);
    }
    HY_IMPL_JITTER();
}

/* Gives a later thread its seat. A thread that is refused here is not counted. */
static inline hy_status hy_impl_gate_seat(hy_impl_object *object, hy_impl_counter *counter, hy_team team,
                                          const char *misuse) {
    if (!hy_impl_counter_sit(counter, team.thread, 0) || hy_impl_count_full(HY_IMPL_PEEK(&counter->count)))
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE, "%s", misuse);
    const int size = hy_impl_counter_size(counter, team.size);
    if (size == team.size)
        return HY_OK;
    HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                       "thread %d says that its team has %d threads, and another says %d; give all the same size",
                       team.thread, team.size, size);
    if (team.thread >= size)
        return HY_ERR_MISMATCH;
    hy_impl_counter_shrink(counter, team.size);
    return HY_OK;
}

static inline hy_status hy_impl_gate_end(hy_impl_object *object, hy_team team) {
    const hy_impl_call call = hy_impl_call_of(object, team, HY_IMPL_SPLIT);
    HY_IMPL_TRY(hy_impl_gate_admit(object, team));
    if (hy_impl_gate_await_stable(object) != HY_IMPL_IN_FLIGHT || object->form == HY_IMPL_WHOLE ||
        (object->form == HY_IMPL_SPLIT && !hy_impl_counter_seated(&object->entry, team.thread) &&
         hy_impl_count_size(HY_IMPL_PEEK(&object->entry.count)) == team.size))
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE, "end without begin; begin or open a round first");
    HY_IMPL_TRY(hy_impl_gate_seat(object, &object->exit, team, "end was called twice at once; end each round once"));
    return hy_impl_gate_stay(object, &object->exit, &call);
}

typedef enum hy_impl_entrance { HY_IMPL_FIRST, HY_IMPL_LATER, HY_IMPL_ANSWERED } hy_impl_entrance;

/* The first thread in prepares the round. A thread that has raised its arrival flag may find that the
 * leader has already finished the round. So it reads the flag after each read of the state, which may by then belong to
 * a later round. Acquire: as in hy_impl_gate_await_stable. */
static inline hy_impl_entrance hy_impl_gate_open(hy_impl_object *object, hy_team team,
                                                 const hy_impl_arrival_flag *arrival_flag) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "another thread to start or to leave a round");
    waiter.quiet = arrival_flag != NULL; /* thread 0 may be running the whole round */
    for (int spins = team.thread > 0 ? hy_impl_gate_courtesy(object, team) : 0;; hy_impl_pause(&waiter)) {
        uint32_t state = HY_IMPL_ACQUIRE(&object->state);
        HY_IMPL_JITTER();
        if (arrival_flag && hy_impl_arrival_flag_answered(arrival_flag))
            return HY_IMPL_ANSWERED;
        if (state == HY_IMPL_IN_FLIGHT)
            return HY_IMPL_LATER;
        if (state != HY_IMPL_IDLE || spins-- > 0)
            continue;
        /* Thread 0 may have run a whole round since `state` was read. So a thread with a flag takes the gate as IDLE +
         * 1, which makes others wait, and reads its flag again before it starts a round. */
        HY_IMPL_JITTER();
        if (!HY_IMPL_SWAP_IF(&object->state, &state, arrival_flag ? HY_IMPL_IDLE + 1 : HY_IMPL_PREPARING))
            continue;
        HY_IMPL_JITTER();
        const int late = arrival_flag && hy_impl_arrival_flag_answered(arrival_flag);
        if (arrival_flag)
            HY_IMPL_RELEASE(&object->state, late ? HY_IMPL_IDLE : HY_IMPL_PREPARING);
        return late ? HY_IMPL_ANSWERED : HY_IMPL_FIRST;
    }
}

/* The hash of the call that each thread writes to its arrival flag, or 0 if the flags are not used. */
static inline uint64_t hy_impl_gate_digest(const hy_impl_object *object, const hy_impl_call *call) {
    const hy_team team = call->workers.team;
    if (call->form != HY_IMPL_WHOLE || team.size > HY_IMPL_ARRIVAL_FLAGS || !hy_impl_gate_courtesy(object, team) ||
        !HY_IMPL_PEEK(&object->small))
        return 0;
    return hy_impl_hash(object->steps.digest(object, call), (uint64_t)team.size) | 1;
}

/* By thread 0, which has prepared the round. If its team has raised the flags, it runs the round before anyone else
 * sees it. */
static inline int hy_impl_gate_run_alone(hy_impl_object *object, const hy_impl_call *call, uint64_t digest,
                                         hy_status *status) {
    const hy_team team = call->workers.team;
    const hy_impl_workers alone = {{0, 1, 0}, NULL, 1};
    int over = 0;
    if (!HY_IMPL_PEEK(&object->small) || hy_impl_verdict(object) != HY_OK || !hy_impl_may_call_mpi(object->log.ctx) ||
        !hy_impl_arrival_flags_raised(object->arrival_flags, team.size, digest, hy_impl_gate_courtesy(object, team),
                                      HY_IMPL_PEEK(&object->log.crowded)))
        return 0;
    hy_impl_counter_complete(&object->entry, team.size);
    if (object->packers == 1)
        object->steps.share(object, call);
    *status = hy_impl_round_lead(object, &alone, &over);
    for (int thread = 1; thread < team.size; ++thread)
        hy_impl_prefetch_to_write(&object->arrival_flags[thread]);
    /* Release: the round, which must be over for anyone who has an answer. */
    HY_IMPL_RELEASE(&object->state, HY_IMPL_IDLE + 1);
    hy_impl_arrival_flags_answer(object->arrival_flags, team.size, (int)*status);
    /* Release: the answers. The object may be destroyed from here on. */
    HY_IMPL_RELEASE(&object->state, HY_IMPL_IDLE);
    return 1;
}

/* The comparison comes first, so that the seat and the count, which share a line, are taken in one go. */
static inline hy_status hy_impl_gate_join(hy_impl_object *object, const hy_impl_call *call) {
    const int agrees =
        hy_impl_verdict(object) != HY_OK ||
        (call->form == object->form && call->total == object->total && object->steps.agrees(object, call));
    HY_IMPL_TRY(hy_impl_gate_seat(object, &object->entry, call->workers.team,
                                  "begun twice: a round is already in flight; end it first, or use another object"));
    if (!agrees)
        HY_IMPL_FAIL_ROUND(
            object, HY_ERR_MISMATCH,
            "thread %d disagrees with its team on the call or its arguments; give every thread the same fields",
            call->workers.team.thread);
    return HY_OK;
}

/* For a thread with a seat in a round that all can see. */
static inline hy_status hy_impl_gate_take_part(hy_impl_object *object, const hy_impl_call *call, int first) {
    const hy_team team = call->workers.team;
    /* The round's form is the first thread's, so that a team that disagrees still completes one count. */
    const hy_impl_form form = object->form;
    if (hy_impl_verdict(object) == HY_OK && form != HY_IMPL_OPENED &&
        (object->packers == 1 ? first : team.thread < object->packers))
        object->steps.share(object, call);
    const hy_status status = hy_impl_verdict(object);
    if (form == HY_IMPL_WHOLE)
        return hy_impl_gate_stay(object, &object->entry, call);

    uint64_t count = 0;
    int elected = 0;
    const hy_context *ctx = object->log.ctx;
    const int must_lead = form == HY_IMPL_SPLIT && object->needs_mpi && ctx->main_only && hy_impl_may_call_mpi(ctx);
    HY_IMPL_TRY(hy_impl_gate_elect(object, &object->entry, must_lead, &count, &elected));
    if (form == HY_IMPL_OPENED)
        elected = first && call->total == 0;
    else if (elected)
        hy_impl_gate_require_main(object);
    const hy_status launched = elected ? hy_impl_round_launch(object) : status;
    return call->form == HY_IMPL_WHOLE ? hy_impl_gate_end(object, team) : launched;
}

static HY_IMPL_APART hy_status hy_impl_gate_enter_with_others(hy_impl_object *object, const hy_impl_call *call) {
    const hy_team team = call->workers.team;
    const uint64_t digest = hy_impl_gate_digest(object, call);
    hy_impl_arrival_flag *arrival_flag =
        digest && team.thread > 0 && hy_impl_arrival_flag_raise(&object->arrival_flags[team.thread], digest)
            ? &object->arrival_flags[team.thread]
            : NULL;
    const hy_impl_entrance entrance = hy_impl_gate_open(object, team, arrival_flag);
    hy_status status = arrival_flag ? (hy_status)hy_impl_arrival_flag_leave(arrival_flag) : HY_OK;
    if (entrance == HY_IMPL_ANSWERED)
        return status;
    if (entrance == HY_IMPL_LATER) {
        HY_IMPL_TRY(hy_impl_gate_join(object, call));
    } else {
        hy_impl_gate_prepare(object, call);
        if (digest && team.thread == 0 && hy_impl_gate_run_alone(object, call, digest, &status))
            return status;
        /* Release: the prepared round. */
        HY_IMPL_RELEASE(&object->state, HY_IMPL_IN_FLIGHT);
    }
    return hy_impl_gate_take_part(object, call, entrance == HY_IMPL_FIRST);
}

/* Exchange, begin and open. A blocking call by a team of one is first in, last in and leader, so it counts nothing. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_gate_enter(hy_impl_object *object, const hy_impl_call *call) {
    uint32_t idle = HY_IMPL_IDLE;
    HY_IMPL_TRY(hy_impl_gate_admit(object, call->workers.team));
    hy_impl_progress_list_run(object->log.ctx, 0);
    if (call->workers.team.size > 1 || call->form != HY_IMPL_WHOLE ||
        !HY_IMPL_SWAP_IF(&object->state, &idle, HY_IMPL_PREPARING))
        return hy_impl_gate_enter_with_others(object, call);
    hy_impl_gate_prepare(object, call);
    hy_impl_counter_complete(&object->entry, 1);
    /* Release: the prepared round, for threads that test it. */
    HY_IMPL_RELEASE(&object->state, HY_IMPL_IN_FLIGHT);
    if (object->packers > 0 && hy_impl_verdict(object) == HY_OK)
        object->steps.share(object, call);
    hy_impl_gate_require_main(object);
    return hy_impl_gate_lead(object, &object->entry, call, 0);
}

/* ---- Counting work ---- */

static inline hy_status hy_impl_gate_expect_open(hy_impl_object *object) {
    HY_IMPL_TRY(hy_impl_object_usable(object));
    if (hy_impl_gate_await_stable(object) != HY_IMPL_IN_FLIGHT || object->form != HY_IMPL_OPENED)
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE, "no round is open; call open first");
    return hy_impl_verdict(object);
}

/* Fails the round if `count` more contributions, after `before`, exceed the total. */
static inline hy_status hy_impl_gate_check_total(hy_impl_object *object, int64_t before, int64_t count, int64_t total) {
    if (HY_IMPL_USUALLY(before + count <= total))
        return HY_OK;
    HY_IMPL_FAIL_ROUND(
        object, HY_ERR_MISMATCH,
        "contributions reach %lld, but the total is %lld; contribute everything once, or correct the total",
        (long long)(before + count), (long long)total);
    return HY_ERR_MISMATCH;
}

/* Reserves `count` of the total before a contribution writes, so that one beyond the total cannot write into a buffer
 * that is already sent. */
static inline hy_status hy_impl_gate_reserve(hy_impl_object *object, int64_t count) {
    if (count < 0 || count > HY_IMPL_LIMIT) {
        HY_IMPL_FAIL_ROUND(object, HY_ERR_ARGUMENT, "a contribution's count is %lld; pass one from 0 to 2^56",
                           (long long)count);
        return HY_ERR_ARGUMENT;
    }
    return hy_impl_gate_check_total(object, HY_IMPL_ADD(&object->reserved, count), count, object->total);
}

/* After packing `count`, which is positive. The orders are those of hy_impl_counter_arrive. */
static inline hy_status hy_impl_gate_contributed(hy_impl_object *object, int64_t count) {
    const int64_t total = object->total;
    hy_impl_progress_list_run(object->log.ctx, 0);
    HY_IMPL_JITTER();
    const int64_t before = HY_IMPL_COUNT(&object->contributed, count);
    return before + count == total ? hy_impl_round_launch(object)
                                   : hy_impl_gate_check_total(object, before, count, total);
}

#endif
