/* Joining a count at the gate: who is elected, and how the leader and its followers see a round out. */
#ifndef HALYARD_DETAIL_BASE_ELECTION_H
#define HALYARD_DETAIL_BASE_ELECTION_H

#include "drive.h"

HY_IMPL_COLD static inline void hy_impl_gate_explain_exit(void *subject, hy_impl_text *text) {
    const hy_impl_object *object = (const hy_impl_object *)subject;
    hy_impl_counter_explain(&object->exit, text);
    hy_impl_text_add(text, " to reach end in round %lld", (long long)HY_IMPL_PEEK(&object->stats.rounds) + 1);
}

HY_IMPL_COLD static inline void hy_impl_gate_explain_entry(void *subject, hy_impl_text *text) {
    const hy_impl_object *object = (const hy_impl_object *)subject;
    hy_impl_counter_explain(&object->entry, text);
    hy_impl_text_add(text, " to begin round %lld", (long long)HY_IMPL_PEEK(&object->stats.rounds) + 1);
}

/* For a thread that has joined the count, as number `count`, and waits for the rest. The first one speaks for all. */
static inline hy_impl_waiter hy_impl_gate_waiter(hy_impl_object *object, const hy_impl_counter *counter,
                                                 uint64_t count) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, NULL);
    waiter.explain = counter == &object->exit ? hy_impl_gate_explain_exit : hy_impl_gate_explain_entry;
    waiter.subject = object;
    waiter.quiet = hy_impl_count_arrived(count) > 1 && (counter == &object->exit || object->form == HY_IMPL_WHOLE);
    waiter.no_deadline = waiter.quiet;
    waiter.no_progress = 1; /* hy_impl_gate_watch makes the progress */
    return waiter;
}

/* Keeps MPI moving for a thread that waits for the count. The leader reads `watchers` with an atomic addition, so
 * either it finds this thread there, or this thread finds the count complete. */
static inline hy_status hy_impl_gate_progress(hy_impl_object *object, hy_impl_counter *counter) {
    (void)HY_IMPL_COUNT(&counter->watchers, 1);
    const int full = hy_impl_count_full(HY_IMPL_ACQUIRE(&counter->count));
    HY_IMPL_JITTER();
    const hy_status status = full ? HY_OK : hy_impl_progress(&object->log);
    (void)HY_IMPL_COUNT(&counter->watchers, -1);
    return status;
}

/* One step of waiting for the count. It sets *full once the count is complete, and fails if it never will be. Acquire:
 * the shares of all who joined it, or the reason why it was abandoned. */
static inline hy_status hy_impl_gate_watch(hy_impl_object *object, hy_impl_counter *counter, hy_impl_waiter *waiter,
                                           int *full) {
    const uint64_t count = HY_IMPL_ACQUIRE(&counter->count);
    const hy_status broken = (hy_status)HY_IMPL_PEEK(&object->broken);
    if (count & HY_IMPL_ABANDONED)
        return hy_impl_object_give_up(object);
    *full = hy_impl_count_full(count);
    if (!*full && broken == HY_OK && !hy_impl_waiter_spin(waiter)) {
        /* Before the round is sent, MPI could spend long on a peer's message and so delay this rank's own. */
        if (counter == &object->exit || hy_impl_waiter_clock(waiter) - waiter->start > HY_IMPL_ADVANCE_SECONDS)
            hy_impl_object_break(object, hy_impl_gate_progress(object, counter));
        hy_impl_object_break(object, hy_impl_wait_long(waiter));
    }
    if (!*full && HY_IMPL_PEEK(&object->broken))
        hy_impl_counter_abandon(counter);
    return HY_OK;
}

/* Joins the count, and tells whether this thread is elected: the one that completes it is, unless another `must_lead`,
 * which then waits for the count. */
static inline hy_status hy_impl_gate_elect(hy_impl_object *object, hy_impl_counter *counter, int must_lead,
                                           uint64_t *count, int *elected) {
    *count = hy_impl_counter_arrive(counter, must_lead);
    *elected = 0;
    HY_IMPL_JITTER();
    if (*count & HY_IMPL_ABANDONED)
        return hy_impl_object_give_up(object); /* it broke before the count was abandoned */
    if (hy_impl_count_arrived(*count) > hy_impl_count_size(*count))
        return HY_ERR_MISMATCH; /* the team disagreed on its size, and has been told */
    int full = hy_impl_count_full(*count);
    *elected = must_lead || (full && !(*count & HY_IMPL_HAS_LEADER));
    if (!must_lead)
        return HY_OK; /* unless this thread is elected, the object may be destroyed by now */
    for (hy_impl_waiter waiter = hy_impl_gate_waiter(object, counter, *count); !full;)
        HY_IMPL_TRY(hy_impl_gate_watch(object, counter, &waiter, &full));
    return HY_OK;
}

/* A round is fastest on the core that ran the last one, which has the object and MPI's own state in its cache. So, for
 * about as long as moving them would take, thread 0 is given the chance to be the first in and the last counted. */
#define HY_IMPL_COURTESY_SPINS 96

/* With more threads than CPUs it would only cost time. A test of this path defines it, to take it on a small machine.
 */
#ifndef HY_IMPL_CROWDED_COURTESY
#define HY_IMPL_CROWDED_COURTESY 0
#endif

/* How many spins thread 0 is given. */
static inline int hy_impl_gate_courtesy(const hy_impl_object *object, hy_team team) {
    if (team.size == 1)
        return 0;
    return HY_IMPL_PEEK(&object->log.crowded) ? HY_IMPL_CROWDED_COURTESY : HY_IMPL_COURTESY_SPINS;
}

/* By the thread elected at entry: nothing is sent, so the peers go on waiting for this round. */
static inline void hy_impl_gate_require_main(hy_impl_object *object) {
    if (!object->needs_mpi || hy_impl_may_call_mpi(object->log.ctx))
        return;
    hy_impl_say_no_main(object, "use a team that does");
    HY_IMPL_POKE(&object->verdict, HY_ERR_THREAD);
}

/* For a round that must be ended again, by a team with the main thread. Its count starts afresh, so the followers must
 * get past this one first. */
HY_IMPL_COLD static inline hy_status hy_impl_gate_reopen(hy_impl_object *object, uint32_t followers, hy_status status) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "its team to leave");
    object->outcome = status;
    HY_IMPL_RELEASE(&object->state, HY_IMPL_PREPARING + followers);
    while (HY_IMPL_ACQUIRE(&object->state) != HY_IMPL_PREPARING)
        hy_impl_pause(&waiter);
    if (object->form == HY_IMPL_WHOLE)
        object->form = HY_IMPL_SPLIT;
    hy_impl_counter_reset(&object->exit, 0);
    HY_IMPL_RELEASE(&object->state, HY_IMPL_IN_FLIGHT);
    return status;
}

/* By the elected thread, once the count is complete: sees the round out, and lets its followers go. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_gate_lead(hy_impl_object *object, hy_impl_counter *counter,
                                                               const hy_impl_call *call, uint32_t followers) {
    int over = 0;
    const hy_status status = hy_impl_round_lead(object, &call->workers, &over);
    if (status == HY_OK && call->result)
        object->steps.take(object, call->result);
    /* Any thread of the team may call MPI itself once it has returned, so none may still be in there. */
    if (HY_IMPL_RARELY(object->log.ctx->serialized) && followers > 0) {
        hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "a teammate to return from MPI");
        while (HY_IMPL_COUNT(&counter->watchers, 0) != 0)
            hy_impl_pause(&waiter);
    }
    if (HY_IMPL_RARELY(!over))
        return hy_impl_gate_reopen(object, followers, status);
    object->outcome = status;
    HY_IMPL_JITTER();
    /* Release: the ghosts and the outcome. The object may be destroyed from here on. */
    HY_IMPL_RELEASE(&object->state, HY_IMPL_IDLE + followers);
    return status;
}

static inline hy_status hy_impl_gate_follow(hy_impl_object *object, hy_impl_counter *counter, uint64_t count,
                                            const hy_impl_call *call, uint32_t served) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "the leader of its team"),
                   watcher = hy_impl_gate_waiter(object, counter, count);
    waiter.quiet = 1; /* the leader says what it waits for */
    int full = hy_impl_count_full(count), spins = hy_impl_gate_courtesy(object, call->workers.team);
    /* Acquire: the ghosts and the outcome. The state cannot move on until this thread has left. */
    while (!(HY_IMPL_ACQUIRE(&object->state) & HY_IMPL_LEAVERS)) {
        if (hy_impl_workers_serve(object, call->workers.team.thread, &served)) {
            full = 1;
            waiter.spins = 0;
        } else if (full || (spins > 0 && spins--)) {
            /* Reading the count early would slow those who have yet to join it. */
            hy_impl_pause(&waiter);
        } else {
            HY_IMPL_TRY(hy_impl_gate_watch(object, counter, &watcher, &full));
        }
    }
    const hy_status status = (hy_status)object->outcome;
    if (status == HY_OK && call->result)
        object->steps.take(object, call->result);
    HY_IMPL_JITTER();
    /* Release: this thread's reads, before the next round overwrites what they read. */
    (void)HY_IMPL_COUNT(&object->state, UINT32_MAX);
    return status;
}

/* Every thread of the team stays here until the round is over. `served` is read before joining the count, when no task
 * of this round can exist yet. If only the main thread may call MPI, that one leads. Otherwise thread 0 leads a
 * separate end: begin has already sent, so waiting for it delays no message. */
static inline hy_status hy_impl_gate_stay(hy_impl_object *object, hy_impl_counter *counter, const hy_impl_call *call) {
    const hy_context *ctx = object->log.ctx;
    const hy_team team = call->workers.team;
    const uint32_t served = HY_IMPL_PEEK(&object->tasks);
    const int must_lead = ctx->main_only ? hy_impl_may_call_mpi(ctx) : counter == &object->exit && team.thread == 0;
    uint64_t count = 0;
    int elected = 0;
    /* Threads that pack a large round finish further apart, so thread 0 waits longer to be counted last. */
    const int patience = object->packers > 1 ? 32 : 1;
    for (int spins = team.thread == 0 && !must_lead ? patience * hy_impl_gate_courtesy(object, team) : 0;
         spins > 0 && hy_impl_count_arrived(HY_IMPL_PEEK(&counter->count)) + 1 < team.size; --spins)
        hy_impl_relax();
    HY_IMPL_TRY(hy_impl_gate_elect(object, counter, must_lead, &count, &elected));
    if (!elected)
        return hy_impl_gate_follow(object, counter, count, call, served);
    if (counter == &object->entry)
        hy_impl_gate_require_main(object);
    return hy_impl_gate_lead(object, counter, call, (uint32_t)hy_impl_count_size(HY_IMPL_PEEK(&counter->count)) - 1);
}

#endif
