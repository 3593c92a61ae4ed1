/* A shortcut for a few partials on one node, where electing a thread would cost more than the sum itself.
 *
 * Every thread of every rank posts a note in shared memory, reads all the others' and folds them, in the order that an
 * elected thread would. Notes take turns in two places, like the node buffer's slots. The shortcut decides nothing: it
 * is open only to a team of the size that last passed the gate, and whatever is unusual sends all threads to the gate.
 * They never part ways, because a thread goes there only if the notes differ, or if one is missing and will stay so. */
#ifndef HALYARD_DETAIL_COLLECTIVE_SHORTCUT_H
#define HALYARD_DETAIL_COLLECTIVE_SHORTCUT_H

#include "state.h"

/* Polls before a thread of a team also keeps MPI moving, which makes its teammates wait for it to stop. */
#define HY_IMPL_QUIET_POLLS 1024

/* One thread's attempt. */
typedef struct hy_impl_attempt {
    hy_collective *coll;
    hy_team team;
    uint64_t mark; /* of this round's notes */
    uint32_t what; /* the count, the type and the operation */
    int polls, needs_polling;
    hy_impl_waiter waiter;
} hy_impl_attempt;

static inline hy_impl_note *hy_impl_attempt_note(const hy_impl_attempt *attempt, int rank, int thread) {
    return hy_impl_note_at(&attempt->coll->node_buffer, rank, thread, attempt->mark);
}

/* Acquire: the note, and its writer's reads of the round before. Sequential consistency is for `needs_polling`: a
 * thread that joins them and then misses a note is seen there by any thread that found it. */
static inline int hy_impl_attempt_sees(const hy_impl_attempt *attempt, int rank, int thread) {
    return __atomic_load_n(&hy_impl_attempt_note(attempt, rank, thread)->mark, __ATOMIC_SEQ_CST) == attempt->mark;
}

/* Acquire: the last round at the gate; or, from a thread that has gone on to the next, every note of this one. */
static inline int hy_impl_gate_unused(const hy_impl_object *object) {
    return (HY_IMPL_ACQUIRE(&object->state) & ~HY_IMPL_LEAVERS) == HY_IMPL_IDLE;
}

/* Whether a thread of the rank is at the gate, or MPI has failed. Acquire: as above. */
static inline int hy_impl_attempt_deserted(const hy_impl_attempt *attempt, int rank) {
    const hy_collective *coll = attempt->coll;
    const uint32_t step = (uint32_t)(attempt->mark / HY_IMPL_MARKS) + 1;
    return !hy_impl_gate_unused(&coll->object) || HY_IMPL_PEEK(&coll->object.broken) ||
           HY_IMPL_ACQUIRE(&hy_impl_slot(&coll->node_buffer, rank, step)->posted) == step;
}

HY_IMPL_COLD static inline int hy_impl_attempt_misses(const hy_impl_attempt *attempt, int rank) {
    int missing = !hy_impl_attempt_sees(attempt, rank, 0);
    for (int thread = 1; !missing && thread < hy_impl_attempt_note(attempt, rank, 0)->threads; ++thread)
        missing = !hy_impl_attempt_sees(attempt, rank, thread);
    return missing;
}

HY_IMPL_COLD static inline void hy_impl_attempt_explain(void *subject, hy_impl_text *text) {
    const hy_impl_attempt *attempt = (const hy_impl_attempt *)subject;
    const hy_impl_group *group = attempt->coll->object.group;
    int named = 0;
    for (int thread = 0; thread < attempt->team.size; ++thread)
        if (!hy_impl_attempt_sees(attempt, group->node_rank, thread))
            hy_impl_text_add(text, "%sthread %d", named++ ? ", " : "", thread);
    if (named)
        hy_impl_text_add(text, " of a team of %d", attempt->team.size);
    for (int rank = 0; rank < group->node_size; ++rank)
        if (rank != group->node_rank && hy_impl_attempt_misses(attempt, rank) && named++ < 12)
            hy_impl_text_add(text, "%srank %d", named > 1 ? ", " : "", group->node_ranks[rank]);
    hy_impl_text_add(text, "%s in round %lld", named > 12 ? " and more" : "",
                     (long long)HY_IMPL_PEEK(&attempt->coll->object.stats.rounds) + 1);
}

/* Returns 0 if the note will not come. */
static inline int hy_impl_attempt_await(hy_impl_attempt *attempt, int rank, int thread) {
    hy_impl_object *object = &attempt->coll->object;
    while (!hy_impl_attempt_sees(attempt, rank, thread)) {
        if (hy_impl_attempt_deserted(attempt, rank))
            return hy_impl_attempt_sees(attempt, rank, thread);
        if (attempt->needs_polling) {
            /* The lowest thread that is here speaks for all. */
            attempt->waiter.quiet = 0;
            for (int lower = 0; lower < attempt->team.thread && !attempt->waiter.quiet; ++lower)
                attempt->waiter.quiet = hy_impl_attempt_sees(attempt, object->group->node_rank, lower);
            hy_impl_object_break(object, hy_impl_wait(&attempt->waiter));
        } else if (++attempt->polls < (HY_IMPL_PEEK(&object->log.crowded) ? 4 : HY_IMPL_QUIET_POLLS)) {
            hy_impl_relax();
        } else {
            attempt->needs_polling = 1;
            attempt->waiter = hy_impl_waiter_for(&object->log, NULL);
            attempt->waiter.explain = hy_impl_attempt_explain;
            attempt->waiter.subject = attempt;
            (void)__atomic_fetch_add(&attempt->coll->shortcut.needs_polling[attempt->mark & 1], 1, __ATOMIC_SEQ_CST);
        }
    }
    return 1;
}

/* Returns whether all notes have come, and agree. */
static inline int hy_impl_attempt_gather(hy_impl_attempt *attempt) {
    for (int rank = 0; rank < attempt->coll->object.group->node_size; ++rank) {
        for (int thread = 0, threads = 1; thread < threads; ++thread) {
            const hy_impl_note *note = hy_impl_attempt_note(attempt, rank, thread);
            if ((!hy_impl_attempt_sees(attempt, rank, thread) && !hy_impl_attempt_await(attempt, rank, thread)) ||
                note->what != attempt->what)
                return 0;
            threads = note->threads;
        }
    }
    return 1;
}

static inline void hy_impl_attempt_fold(const hy_impl_attempt *attempt, void *result, int64_t count, hy_type type,
                                        hy_op op) {
    hy_impl_note folded[2]; /* of all ranks so far, and of one */
    const void *total = NULL;
    for (int rank = 0; rank < attempt->coll->object.group->node_size; ++rank) {
        const hy_impl_note *first = hy_impl_attempt_note(attempt, rank, 0);
        const void *own = first->values;
        for (int thread = 1; thread < first->threads; own = folded[rank > 0].values, ++thread)
            hy_impl_combine((int)op, (int)type, folded[rank > 0].values, own,
                            hy_impl_attempt_note(attempt, rank, thread)->values, count);
        if (total)
            hy_impl_combine((int)op, (int)type, folded[0].values, total, own, count);
        total = total ? folded[0].values : own;
    }
    memcpy(result, folded[0].values, (size_t)(count * hy_impl_type_bytes((int)type)));
}

/* Posts the note and reads the others; returns whether the round is over. */
static inline int hy_impl_attempt_run(hy_impl_attempt *attempt, const void *mine, int64_t bytes) {
    hy_collective *coll = attempt->coll;
    hy_impl_object *object = &coll->object;
    int *needs_polling = &coll->shortcut.needs_polling[attempt->mark & 1];
    hy_impl_note *note = hy_impl_attempt_note(attempt, object->group->node_rank, attempt->team.thread);
    hy_impl_progress_list_run(object->log.ctx, 0);
    note->what = attempt->what;
    note->threads = attempt->team.size;
    memcpy(note->values, mine, (size_t)bytes);
    HY_IMPL_JITTER();
    /* Release: the note, and this thread's reads of the round before. In a team it must also be out before this thread
     * looks at `needs_polling`. */
    if (attempt->team.size > 1)
        __atomic_store_n(&note->mark, attempt->mark, __ATOMIC_SEQ_CST);
    else
        HY_IMPL_RELEASE(&note->mark, attempt->mark);
    const int over = hy_impl_attempt_gather(attempt);
    HY_IMPL_JITTER();
    if (attempt->needs_polling)
        (void)__atomic_fetch_add(needs_polling, -1, __ATOMIC_SEQ_CST);
    /* The caller may go on to call MPI, so no teammate may still be in it. */
    if (over && __atomic_load_n(needs_polling, __ATOMIC_SEQ_CST) != 0) {
        hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "a teammate to return from MPI");
        while (__atomic_load_n(needs_polling, __ATOMIC_SEQ_CST) != 0)
            hy_impl_pause(&waiter);
    }
    return over;
}

/* Returns 0, having changed nothing, if the call must go to the gate. */
static inline int hy_impl_shortcut_try(hy_collective *coll, hy_team team, const void *mine, void *result, int64_t count,
                                       hy_type type, hy_op op) {
    hy_impl_object *object = &coll->object;
    hy_impl_shortcut *shortcut = &coll->shortcut;
    if (!hy_impl_gate_unused(object) || team.size != HY_IMPL_PEEK(&shortcut->threads) || team.thread < 0 ||
        team.thread >= team.size || HY_IMPL_PEEK(&object->broken) || object->released || !mine || count < 1 ||
        count > HY_IMPL_NOTE_BYTES || op == HY_REPLACE || !hy_impl_op_fits((int)op, (int)type))
        return 0;
    const int64_t bytes = count * hy_impl_type_bytes((int)type);
    hy_impl_taker *taker = &shortcut->takers[team.thread];
    /* Acquire: the last thread that had this number. */
    if (bytes > HY_IMPL_NOTE_BYTES || !hy_impl_try_lock(&taker->inside))
        return 0;

    const uint64_t first = HY_IMPL_PEEK(&shortcut->steps) * HY_IMPL_MARKS;
    HY_IMPL_POKE(&taker->mark, first + (taker->mark >= first ? (taker->mark + 1) % HY_IMPL_MARKS : 0));
    hy_impl_attempt attempt;
    attempt.coll = coll;
    attempt.team = team;
    attempt.mark = taker->mark;
    attempt.what = (uint32_t)count << 16 | (uint32_t)type << 8 | (uint32_t)op;
    attempt.polls = attempt.needs_polling = 0;
    const double start = team.thread == 0 ? hy_impl_object_clock(object) : 0;
    if (team.thread == 0)
        hy_impl_range_push(&object->log, "halyard:wait");
    const int over = hy_impl_attempt_run(&attempt, mine, bytes);
    if (team.thread == 0)
        hy_impl_range_pop(&object->log);
    if (over && result)
        hy_impl_attempt_fold(&attempt, result, count, type, op);
    if (over && team.thread == 0) {
        coll->route = shortcut->route;
        coll->received = 0;
        object->stats.bytes += bytes;
        object->stats.wait_seconds += hy_impl_object_clock(object) - start;
        HY_IMPL_POKE(&object->stats.rounds, object->stats.rounds + 1);
    }
    if (over)
        hy_impl_prefetch_to_write(
            hy_impl_note_at(&coll->node_buffer, object->group->node_rank, team.thread, attempt.mark + 1));
    /* Release: this thread's reads of the notes. The collective may be destroyed from here on. */
    hy_impl_unlock(&taker->inside);
    return over;
}

/* Waits for the threads that are still inside. They are leaving, or about to see that the gate is in use; or else they
 * wait for a note, which may be the caller's, and then this returns 1. Acquire: their reads of the notes. */
static inline int hy_impl_shortcut_in_flight(hy_impl_object *object) {
    hy_impl_attempt theirs;
    theirs.coll = hy_impl_collective_of(object);
    const hy_impl_shortcut *shortcut = &theirs.coll->shortcut;
    for (int thread = 0; thread < HY_IMPL_PEEK(&shortcut->threads); ++thread) {
        const hy_impl_taker *taker = &shortcut->takers[thread];
        hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "a thread to leave the last round");
        for (; HY_IMPL_ACQUIRE(&taker->inside.held); hy_impl_pause(&waiter)) {
            theirs.mark = HY_IMPL_PEEK(&taker->mark);
            for (int rank = 0; rank < object->group->node_size && hy_impl_gate_unused(object); ++rank)
                if (hy_impl_attempt_misses(&theirs, rank))
                    return 1;
        }
    }
    return 0;
}

/* At the end of each round at the gate. Its steps on the node buffer have shown that no rank still reads a note, so
 * marks can start afresh; a failed round may have taken none, so it closes the shortcut. A deadline needs the gate,
 * which gives all threads one verdict. */
static inline void hy_impl_shortcut_open(hy_collective *coll) {
    const hy_options *options = &coll->object.log.options;
    hy_impl_shortcut *shortcut = &coll->shortcut;
    if (!coll->node_buffer.notes)
        return;
    HY_IMPL_POKE(&shortcut->steps, shortcut->steps + (uint32_t)(coll->node_buffer.step - (uint32_t)shortcut->steps));
    const int good = hy_impl_verdict(&coll->object) == HY_OK;
    if (good && (coll->source != HY_IMPL_PARTIALS || coll->scheme != HY_IMPL_ON_NODE))
        return;
    const int fits = good && coll->partial_count <= coll->node_buffer.note_threads && options->check != HY_ON;
    HY_IMPL_POKE(&shortcut->threads, fits && options->deadline_seconds <= 0 ? coll->partial_count : 0);
    shortcut->route = coll->planned_route;
}

#endif
