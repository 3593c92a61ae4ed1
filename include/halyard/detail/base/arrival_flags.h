/* Arriving without touching the count, for a blocking round so small that thread 0 does all its work.
 *
 * The other threads each raise a flag of their own, so that their cache lines move side by side rather than one after
 * the other. If thread 0 finds all flags raised for its own call, it runs the round and answers at each flag. Otherwise
 * the threads withdraw, and join the count as usual. */
#ifndef HALYARD_DETAIL_BASE_ARRIVAL_FLAGS_H
#define HALYARD_DETAIL_BASE_ARRIVAL_FLAGS_H

#include "waiter.h"

/* The largest team that uses them. */
#define HY_IMPL_ARRIVAL_FLAGS 16

typedef struct hy_impl_arrival_flag {
    HY_IMPL_OWN_LINE hy_impl_lock taken;
    uint32_t asked, answered; /* they differ while a thread waits here */
    int outcome;
    uint64_t digest; /* of its call */
} hy_impl_arrival_flag;

/* Returns 0 if a thread with the same number is here. Release: the digest, and the thread's last use of the fields. */
static inline int hy_impl_arrival_flag_raise(hy_impl_arrival_flag *arrival_flag, uint64_t digest) {
    if (!hy_impl_try_lock(&arrival_flag->taken))
        return 0;
    HY_IMPL_POKE(&arrival_flag->digest, digest);
    HY_IMPL_JITTER();
    HY_IMPL_RELEASE(&arrival_flag->asked, HY_IMPL_PEEK(&arrival_flag->answered) + 1);
    return 1;
}

/* Acquire: the ghosts and the outcome. */
static inline int hy_impl_arrival_flag_answered(const hy_impl_arrival_flag *arrival_flag) {
    return HY_IMPL_ACQUIRE(&arrival_flag->answered) == HY_IMPL_PEEK(&arrival_flag->asked);
}

/* Returns the outcome, if there was an answer. The object may be destroyed from here on. */
static inline int hy_impl_arrival_flag_leave(hy_impl_arrival_flag *arrival_flag) {
    const int outcome = HY_IMPL_PEEK(&arrival_flag->outcome);
    HY_IMPL_POKE(&arrival_flag->answered, HY_IMPL_PEEK(&arrival_flag->asked));
    HY_IMPL_JITTER();
    hy_impl_unlock(&arrival_flag->taken);
    return outcome;
}

/* Whether threads 1 and up have all raised their flags for this call, within so many polls. Acquire: what they
 * released. */
static inline int hy_impl_arrival_flags_raised(const hy_impl_arrival_flag *arrival_flags, int size, uint64_t digest,
                                               int polls, int crowded) {
    for (;; crowded ? (void)sched_yield() : hy_impl_relax()) {
        int missing = 0, other = 0;
        for (const hy_impl_arrival_flag *arrival_flag = arrival_flags + 1; arrival_flag < arrival_flags + size;
             ++arrival_flag) {
            const int waits = HY_IMPL_ACQUIRE(&arrival_flag->asked) != HY_IMPL_PEEK(&arrival_flag->answered);
            missing |= !waits;
            other |= waits && HY_IMPL_PEEK(&arrival_flag->digest) != digest;
        }
        if (other || !missing || polls-- <= 0)
            return !missing && !other;
    }
}

/* Release: the ghosts and the outcome. */
static inline void hy_impl_arrival_flags_answer(hy_impl_arrival_flag *arrival_flags, int size, int outcome) {
    for (hy_impl_arrival_flag *arrival_flag = arrival_flags + 1; arrival_flag < arrival_flags + size; ++arrival_flag) {
        HY_IMPL_POKE(&arrival_flag->outcome, outcome);
        HY_IMPL_JITTER();
        HY_IMPL_RELEASE(&arrival_flag->answered, HY_IMPL_PEEK(&arrival_flag->asked));
    }
}

/* Waits for the threads that have their answer to leave, and tells whether any has raised its flag for another round.
 * Acquire: their last reads of the object. */
static inline int hy_impl_arrival_flags_in_use(hy_impl_log *log, const hy_impl_arrival_flag *arrival_flags) {
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "a thread to leave the last round");
    for (const hy_impl_arrival_flag *arrival_flag = arrival_flags + 1;
         arrival_flag < arrival_flags + HY_IMPL_ARRIVAL_FLAGS; ++arrival_flag)
        for (; HY_IMPL_ACQUIRE(&arrival_flag->taken.held); hy_impl_pause(&waiter))
            if (!hy_impl_arrival_flag_answered(arrival_flag))
                return 1;
    return 0;
}

#endif
