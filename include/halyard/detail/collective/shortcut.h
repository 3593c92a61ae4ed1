/* A shortcut past the gate for a few partials, where electing a thread would cost more than the sum itself.
 *
 * Every thread of every rank posts its values in a thread slot of the node buffer. On a single node, every thread then
 * reads all slots and folds them. On several, only thread 0 of each node's leader does; it takes the steps of
 * doubling.h, and posts the total. The order of combination and the messages are those of a round at the gate, so one
 * node may take the shortcut while another does not.
 *
 * The shortcut reports no failure of a round. It is open only to a team of the size that last passed the gate, and
 * anything unusual sends the node's threads there. They all go or none does, because a thread goes only if the slots
 * differ, or if one that it needs is missing and will stay so. */
#ifndef HALYARD_DETAIL_COLLECTIVE_SHORTCUT_H
#define HALYARD_DETAIL_COLLECTIVE_SHORTCUT_H

#include "state.h"

/* Polls before a thread of a team also keeps MPI moving, which makes its teammates wait for it to stop. */
#define HY_IMPL_QUIET_POLLS 1024U
/* A round's sequence number is the node buffer's steps times this, plus the rounds since the last step modulo this. */
#define HY_IMPL_SEQUENCES 4

/* One thread's attempt at the shortcut. */
typedef struct hy_impl_attempt {
    hy_collective *coll;
    hy_team team;
    int64_t count, bytes;
    hy_type type;
    hy_op op;
    uint32_t arguments; /* the count, the type and the operation in one word */
    uint64_t sequence;
    hy_impl_thread_slot *slots; /* the first of this round */
    int stride;                 /* from one rank's to the next */
    unsigned polls;
    int in_mpi;
    hy_impl_waiter waiter;
} hy_impl_attempt;

/* Each thread has two slots, for even and odd rounds. Thread 0 of rank `size` is an extra one, for the total. */
static inline hy_impl_thread_slot *hy_impl_attempt_slot(const hy_impl_attempt *attempt, int rank, int thread) {
    return &attempt->slots[rank * attempt->stride + 2 * thread];
}

static inline void hy_impl_attempt_number(hy_impl_attempt *attempt, uint64_t sequence) {
    attempt->sequence = sequence;
    attempt->slots = attempt->coll->node_buffer.thread_slots + (sequence & 1);
    attempt->stride = 2 * attempt->coll->node_buffer.threads;
}

/* Most partials are one double, for which a call of memcpy would cost as much as the sum. */
static inline void hy_impl_attempt_copy(const hy_impl_attempt *attempt, void *to, const void *from) {
    if (attempt->bytes == sizeof(double))
        memcpy(to, from, sizeof(double));
    else
        memcpy(to, from, (size_t)attempt->bytes);
}

/* Release: the slot, and this thread's reads of the round before. In a team, the slot must also be visible before this
 * thread reads `in_mpi`. */
static inline void hy_impl_attempt_post(const hy_impl_attempt *attempt, hy_impl_thread_slot *slot, uint32_t arguments,
                                        const void *values) {
    slot->arguments = arguments;
    slot->threads = attempt->team.size;
    hy_impl_attempt_copy(attempt, slot->values, values);
    HY_IMPL_JITTER();
    if (attempt->team.size > 1)
        __atomic_store_n(&slot->sequence, attempt->sequence, __ATOMIC_SEQ_CST);
    else
        HY_IMPL_RELEASE(&slot->sequence, attempt->sequence);
}

/* Acquire: the slot, and its writer's reads of the round before. Sequential consistency is for `in_mpi`: if a thread
 * adds itself there and then misses a slot, any thread that finds the slot also finds that thread counted. */
static inline int hy_impl_attempt_sees(const hy_impl_attempt *attempt, int rank, int thread) {
    return __atomic_load_n(&hy_impl_attempt_slot(attempt, rank, thread)->sequence, __ATOMIC_SEQ_CST) ==
           attempt->sequence;
}

/* Acquire: the last round at the gate; or, from a thread that has gone on to the next, every slot of this one. */
static inline int hy_impl_gate_unused(const hy_impl_object *object) {
    return (HY_IMPL_ACQUIRE(&object->state) & ~HY_IMPL_LEAVERS) == HY_IMPL_IDLE;
}

/* Whether a teammate or the given rank has gone to the gate, or MPI has failed. Acquire: as above. */
static inline int hy_impl_attempt_hopeless(const hy_impl_attempt *attempt, int rank) {
    const hy_collective *coll = attempt->coll;
    return !hy_impl_gate_unused(&coll->object) || HY_IMPL_PEEK(&coll->object.broken) ||
           (rank != coll->node_buffer.rank &&
            hy_impl_slot_posted(&coll->node_buffer, rank, attempt->sequence / HY_IMPL_SEQUENCES + 1));
}

/* Whether any thread of the rank has yet to post. */
HY_IMPL_COLD static inline int hy_impl_attempt_misses(const hy_impl_attempt *attempt, int rank) {
    int missing = !hy_impl_attempt_sees(attempt, rank, 0);
    for (int thread = 1; !missing && thread < hy_impl_attempt_slot(attempt, rank, 0)->threads; ++thread)
        missing = !hy_impl_attempt_sees(attempt, rank, thread);
    return missing;
}

HY_IMPL_COLD static inline void hy_impl_attempt_explain(void *subject, hy_impl_text *text) {
    const hy_impl_attempt *attempt = (const hy_impl_attempt *)subject;
    const hy_collective *coll = attempt->coll;
    const hy_impl_node_buffer *node = &coll->node_buffer;
    const int *ranks = coll->object.group->node_ranks;
    int named = 0;
    for (int thread = 0; thread < attempt->team.size; ++thread)
        if (!hy_impl_attempt_sees(attempt, node->rank, thread))
            hy_impl_text_add(text, "%sthread %d", named++ ? ", " : "", thread);
    if (named)
        hy_impl_text_add(text, " of a team of %d", attempt->team.size);
    for (int rank = 0; rank < node->size; ++rank)
        if (rank != node->rank && hy_impl_attempt_misses(attempt, rank) && named++ < 12)
            hy_impl_text_add(text, "%srank %d", named > 1 ? ", " : "", ranks[rank]);
    const hy_impl_doubling *doubling = &coll->agreement.doubling;
    if (!named && node->rank == 0 && attempt->team.thread == 0 && doubling->step < doubling->posted)
        hy_impl_doubling_explain(doubling, coll->object.group->size, text);
    else if (!named)
        hy_impl_text_add(text, "rank %d, or one that it waits for,",
                         node->size > 1 ? ranks[0] : coll->object.group->rank);
    hy_impl_text_add(text, "%s in round %lld", named > 12 ? " and more" : "",
                     (long long)HY_IMPL_PEEK(&coll->object.stats.rounds) + 1);
}

static inline hy_impl_waiter hy_impl_attempt_waiter(hy_impl_attempt *attempt) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&attempt->coll->object.log, NULL);
    waiter.explain = hy_impl_attempt_explain;
    waiter.subject = attempt;
    return waiter;
}

static inline hy_status hy_impl_attempt_wait(hy_impl_attempt *attempt, hy_impl_waiter *waiter) {
    hy_collective *coll = attempt->coll;
    if (++attempt->polls % HY_IMPL_NOTICE_POLLS == 0)
        HY_IMPL_TRY(hy_impl_notice_check(&coll->object, &coll->notice, &coll->node_buffer));
    return hy_impl_wait(waiter);
}

/* Returns 0 if the slot will not be posted. The extra slot, for the total, is written by rank 0. */
static inline int hy_impl_attempt_await(hy_impl_attempt *attempt, int rank, int thread) {
    hy_impl_object *object = &attempt->coll->object;
    const hy_impl_node_buffer *node = &attempt->coll->node_buffer;
    while (!hy_impl_attempt_sees(attempt, rank, thread)) {
        if (hy_impl_attempt_hopeless(attempt, rank < node->size ? rank : 0))
            return hy_impl_attempt_sees(attempt, rank, thread);
        if (attempt->in_mpi) {
            /* Only the lowest thread that has posted prints the warning. */
            attempt->waiter.quiet = 0;
            for (int lower = 0; lower < attempt->team.thread && !attempt->waiter.quiet; ++lower)
                attempt->waiter.quiet = hy_impl_attempt_sees(attempt, node->rank, lower);
            hy_impl_object_break(object, hy_impl_attempt_wait(attempt, &attempt->waiter));
        } else if (++attempt->polls < (HY_IMPL_PEEK(&object->log.crowded) ? 4U : HY_IMPL_QUIET_POLLS)) {
            hy_impl_relax();
        } else {
            attempt->in_mpi = 1;
            attempt->waiter = hy_impl_attempt_waiter(attempt);
            (void)__atomic_fetch_add(&attempt->coll->shortcut.in_mpi[attempt->sequence & 1], 1, __ATOMIC_SEQ_CST);
        }
    }
    return 1;
}

/* Returns the slot once it has been posted, or NULL unless that happens with this thread's arguments. */
HY_IMPL_FORCE_INLINE static inline const hy_impl_thread_slot *hy_impl_attempt_take(hy_impl_attempt *attempt, int rank,
                                                                                   int thread) {
    const hy_impl_thread_slot *slot = hy_impl_attempt_slot(attempt, rank, thread);
    const int posted = hy_impl_attempt_sees(attempt, rank, thread) || hy_impl_attempt_await(attempt, rank, thread);
    return posted && slot->arguments == attempt->arguments ? slot : NULL;
}

/* Combines each rank's threads in order, and then the node's ranks. Returns where the total is, or NULL if a slot does
 * not match. `folded` is room for the total of all ranks so far, and for that of one. */
HY_IMPL_FORCE_INLINE static inline const char *hy_impl_attempt_fold(hy_impl_attempt *attempt,
                                                                    hy_impl_thread_slot folded[2]) {
    const int op = (int)attempt->op, type = (int)attempt->type;
    const char *total = NULL;
    for (int rank = 0; rank < attempt->coll->node_buffer.size; ++rank) {
        const hy_impl_thread_slot *first = hy_impl_attempt_take(attempt, rank, 0);
        if (!first)
            return NULL;
        const char *own = first->values;
        for (int thread = 1; thread < first->threads; own = folded[rank > 0].values, ++thread) {
            const hy_impl_thread_slot *slot = hy_impl_attempt_take(attempt, rank, thread);
            if (!slot)
                return NULL;
            hy_impl_combine(op, type, folded[rank > 0].values, own, slot->values, attempt->count);
        }
        if (total)
            hy_impl_combine(op, type, folded[0].values, total, own, attempt->count);
        total = total ? folded[0].values : own;
    }
    return total;
}

/* What hy_impl_signature_of gives for these partials. */
static inline hy_impl_signature hy_impl_attempt_signature(const hy_impl_attempt *attempt) {
    const uint64_t shape = hy_impl_digest_field(0, attempt->type, hy_impl_type_bytes((int)attempt->type));
    const hy_impl_signature signature = {0,
                                         HY_IMPL_BLOCKING,
                                         0,
                                         HY_OK,
                                         HY_ALLREDUCE,
                                         (uint8_t)attempt->op,
                                         (uint8_t)attempt->type,
                                         attempt->coll->object.group->rank,
                                         0,
                                         attempt->count,
                                         hy_impl_hash(0, (uint64_t)attempt->count) + shape};
    return signature;
}

/* By the leader's thread 0, once the node's slots match: gets the total of all nodes, and posts it. If the nodes
 * disagree, it posts no arguments, and the round at the gate carries on from the summary that was found here. */
static inline void hy_impl_attempt_lead(hy_impl_attempt *attempt, const char *of_node) {
    hy_collective *coll = attempt->coll;
    hy_impl_doubling *doubling = &coll->agreement.doubling;
    hy_impl_summary *message = hy_impl_doubling_start(doubling, attempt->bytes);
    message->first = hy_impl_attempt_signature(attempt);
    hy_impl_attempt_copy(attempt, hy_impl_summary_data(message), of_node);
    hy_impl_waiter waiter = hy_impl_attempt_waiter(attempt);
    int done = 0;
    hy_status status = HY_OK;
    while (status == HY_OK && (status = hy_impl_doubling_poll(doubling, &done)) == HY_OK && !done)
        status = hy_impl_attempt_wait(attempt, &waiter);
    hy_impl_object_break(&coll->object, status);
    if (status != HY_OK)
        return;
    const int agreed = !(doubling->total->first.flags & (HY_IMPL_CONFLICT | HY_IMPL_IN_PHASES));
    coll->agreement.doubled = !agreed;
    hy_impl_attempt_post(attempt, hy_impl_attempt_slot(attempt, coll->node_buffer.size, 0),
                         agreed ? attempt->arguments : 0, hy_impl_summary_data(doubling->total));
}

/* Returns whether the round is over, and then has set `result` unless that is NULL. */
static inline int hy_impl_attempt_run(hy_impl_attempt *attempt, const void *mine, void *result) {
    hy_collective *coll = attempt->coll;
    const hy_impl_node_buffer *node = &coll->node_buffer;
    const int one_node = coll->agreement.nodes == 1, leads = node->rank == 0 && attempt->team.thread == 0;
    int *in_mpi = &coll->shortcut.in_mpi[attempt->sequence & 1];
    if (!one_node && leads && !hy_impl_may_call_mpi(coll->object.log.ctx))
        return 0;
    hy_impl_progress_list_run(coll->object.log.ctx, 0);
    hy_impl_attempt_post(attempt, hy_impl_attempt_slot(attempt, node->rank, attempt->team.thread), attempt->arguments,
                         mine);
    hy_impl_thread_slot folded[2];
    const char *total = one_node || leads ? hy_impl_attempt_fold(attempt, folded) : NULL;
    if (!one_node && total)
        hy_impl_attempt_lead(attempt, total);
    if (!one_node && (total || !leads)) {
        const hy_impl_thread_slot *of_all = hy_impl_attempt_take(attempt, node->size, 0);
        total = of_all ? of_all->values : NULL;
    }
    HY_IMPL_JITTER();
    if (attempt->in_mpi)
        (void)__atomic_fetch_add(in_mpi, -1, __ATOMIC_SEQ_CST);
    /* The caller may go on to call MPI, so no teammate may still be in it. */
    if (total && __atomic_load_n(in_mpi, __ATOMIC_SEQ_CST) != 0) {
        hy_impl_waiter waiter = hy_impl_waiter_for(&coll->object.log, "a teammate to return from MPI");
        while (__atomic_load_n(in_mpi, __ATOMIC_SEQ_CST) != 0)
            hy_impl_pause(&waiter);
    }
    if (total && result)
        hy_impl_attempt_copy(attempt, result, total);
    return total != NULL;
}

/* Returns 0, having changed none of the caller's values, if the call must go to the gate. */
static inline int hy_impl_shortcut_try(hy_collective *coll, hy_team team, const void *mine, void *result, int64_t count,
                                       hy_type type, hy_op op) {
    hy_impl_object *object = &coll->object;
    hy_impl_shortcut *shortcut = &coll->shortcut;
    if (!hy_impl_gate_unused(object) || team.size != HY_IMPL_PEEK(&shortcut->team_size) || team.thread < 0 ||
        team.thread >= team.size || HY_IMPL_PEEK(&object->broken) || object->released || !mine || count < 1 ||
        count > HY_IMPL_THREAD_SLOT_BYTES || op == HY_REPLACE || !hy_impl_op_fits((int)op, (int)type))
        return 0;
    const int64_t bytes = count * hy_impl_type_bytes((int)type);
    hy_impl_shortcut_thread *thread = &shortcut->threads[team.thread];
    /* Acquire: the last thread that had this number. */
    if (bytes > HY_IMPL_THREAD_SLOT_BYTES || !hy_impl_try_lock(&thread->inside))
        return 0;

    const uint64_t first = HY_IMPL_PEEK(&shortcut->steps) * HY_IMPL_SEQUENCES;
    HY_IMPL_POKE(&thread->sequence,
                 first + (thread->sequence >= first ? (thread->sequence + 1) % HY_IMPL_SEQUENCES : 0));
    hy_impl_attempt attempt;
    attempt.coll = coll;
    attempt.team = team;
    attempt.count = count;
    attempt.bytes = bytes;
    attempt.type = type;
    attempt.op = op;
    attempt.arguments = (uint32_t)count << 16 | (uint32_t)type << 8 | (uint32_t)op;
    hy_impl_attempt_number(&attempt, thread->sequence);
    attempt.polls = 0;
    attempt.in_mpi = 0;
    const double start = team.thread == 0 ? hy_impl_object_clock(object) : 0;
    if (team.thread == 0)
        hy_impl_range_push(&object->log, "halyard:wait");
    const int over = hy_impl_attempt_run(&attempt, mine, result);
    if (team.thread == 0)
        hy_impl_range_pop(&object->log);
    if (over && team.thread == 0) {
        coll->route = shortcut->route;
        coll->received = 0;
        object->stats.bytes += bytes;
        object->stats.wait_seconds += hy_impl_object_clock(object) - start;
        HY_IMPL_POKE(&object->stats.rounds, object->stats.rounds + 1);
    }
    if (over)
        hy_impl_prefetch_to_write(hy_impl_attempt_slot(&attempt, coll->node_buffer.rank, team.thread) +
                                  (attempt.sequence & 1 ? -1 : 1));
    /* Release: this thread's reads of the slots. The collective may be destroyed from here on. */
    hy_impl_unlock(&thread->inside);
    return over;
}

/* Returns 1 if a thread is in the shortcut and still lacks a slot, which may be the caller's. Otherwise it waits until
 * no thread is inside: they are leaving, or about to see that the gate is in use. Acquire: their reads of the slots. */
static inline int hy_impl_shortcut_in_flight(hy_impl_object *object) {
    hy_impl_attempt theirs;
    theirs.coll = hy_impl_collective_of(object);
    const hy_impl_shortcut *shortcut = &theirs.coll->shortcut;
    const int size = theirs.coll->node_buffer.size, one_node = theirs.coll->agreement.nodes == 1;
    for (int k = 0; k < HY_IMPL_PEEK(&shortcut->team_size); ++k) {
        const hy_impl_shortcut_thread *thread = &shortcut->threads[k];
        hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "a thread to leave the last round");
        for (; HY_IMPL_ACQUIRE(&thread->inside.held); hy_impl_pause(&waiter)) {
            hy_impl_attempt_number(&theirs, HY_IMPL_PEEK(&thread->sequence));
            for (int rank = 0; rank < size && hy_impl_gate_unused(object); ++rank)
                if (one_node ? hy_impl_attempt_misses(&theirs, rank) : !hy_impl_attempt_sees(&theirs, size, 0))
                    return 1;
        }
    }
    return 0;
}

/* Opens or closes the shortcut at the end of each round at the gate. That round's steps on the node buffer have shown
 * that no rank still reads a thread slot, so sequence numbers can start afresh. A failed round may have taken no step,
 * so it closes the shortcut. So does a deadline, since only the gate gives all threads one verdict. */
static inline void hy_impl_shortcut_open(hy_collective *coll) {
    hy_impl_shortcut *shortcut = &coll->shortcut;
    const int good = hy_impl_verdict(&coll->object) == HY_OK;
    HY_IMPL_POKE(&shortcut->steps, coll->node_buffer.step);
    if (good &&
        (coll->source != HY_IMPL_PARTIALS || (coll->scheme != HY_IMPL_ON_NODE && coll->scheme != HY_IMPL_AS_PAYLOAD)))
        return;
    const int fits = good && coll->partial_count <= coll->node_buffer.threads;
    HY_IMPL_POKE(&shortcut->team_size, fits && !coll->any_deadline ? coll->partial_count : 0);
    shortcut->route = coll->planned_route;
}

#endif
