/* Arriving without touching the count, for a blocking round so small that thread 0 does all its work.
 *
 * The other threads sign at desks of their own, so that their lines move side by side rather than one after the other.
 * If thread 0 finds that all have signed for its own call, it has completed the count: it runs the round and answers at
 * each desk. Otherwise they withdraw, and join the count as usual. */
#ifndef HALYARD_DETAIL_BASE_DESKS_H
#define HALYARD_DETAIL_BASE_DESKS_H

#include "waiter.h"

/* The largest team that uses them. */
#define HY_IMPL_DESKS 16

typedef struct hy_impl_desk {
    HY_IMPL_OWN_LINE hy_impl_lock taken;
    uint32_t asked, answered; /* they differ while a thread waits here */
    int outcome;
    uint64_t digest; /* of its call */
} hy_impl_desk;

/* Returns 0 if a thread with the same number is here. Release: the digest, and the thread's last use of the fields. */
static inline int hy_impl_desk_sign(hy_impl_desk *desk, uint64_t digest) {
    if (!hy_impl_try_lock(&desk->taken))
        return 0;
    HY_IMPL_POKE(&desk->digest, digest);
    HY_IMPL_JITTER();
    HY_IMPL_RELEASE(&desk->asked, HY_IMPL_PEEK(&desk->answered) + 1);
    return 1;
}

/* Acquire: the ghosts and the outcome. */
static inline int hy_impl_desk_answered(const hy_impl_desk *desk) {
    return HY_IMPL_ACQUIRE(&desk->answered) == HY_IMPL_PEEK(&desk->asked);
}

/* Returns the outcome, if there was an answer. The object may be destroyed from here on. */
static inline int hy_impl_desk_leave(hy_impl_desk *desk) {
    const int outcome = HY_IMPL_PEEK(&desk->outcome);
    HY_IMPL_POKE(&desk->answered, HY_IMPL_PEEK(&desk->asked));
    HY_IMPL_JITTER();
    hy_impl_unlock(&desk->taken);
    return outcome;
}

/* Whether threads 1 and up have all signed for this call, within so many polls. Acquire: what they released. */
static inline int hy_impl_desks_signed(const hy_impl_desk *desks, int size, uint64_t digest, int polls, int crowded) {
    for (;; crowded ? (void)sched_yield() : hy_impl_relax()) {
        int missing = 0, other = 0;
        for (const hy_impl_desk *desk = desks + 1; desk < desks + size; ++desk) {
            const int waits = HY_IMPL_ACQUIRE(&desk->asked) != HY_IMPL_PEEK(&desk->answered);
            missing |= !waits;
            other |= waits && HY_IMPL_PEEK(&desk->digest) != digest;
        }
        if (other || !missing || polls-- <= 0)
            return !missing && !other;
    }
}

/* Release: the ghosts and the outcome. */
static inline void hy_impl_desks_answer(hy_impl_desk *desks, int size, int outcome) {
    for (hy_impl_desk *desk = desks + 1; desk < desks + size; ++desk) {
        HY_IMPL_POKE(&desk->outcome, outcome);
        HY_IMPL_JITTER();
        HY_IMPL_RELEASE(&desk->answered, HY_IMPL_PEEK(&desk->asked));
    }
}

/* Waits for the threads that have their answer to leave, and tells whether any has signed for another round. Acquire:
 * their last reads of the object. */
static inline int hy_impl_desks_in_use(hy_impl_voice *voice, const hy_impl_desk *desks) {
    hy_impl_waiter waiter = hy_impl_waiter_for(voice, "a thread to leave the last round");
    for (const hy_impl_desk *desk = desks + 1; desk < desks + HY_IMPL_DESKS; ++desk)
        for (; HY_IMPL_ACQUIRE(&desk->taken.held); hy_impl_pause(&waiter))
            if (!hy_impl_desk_answered(desk))
                return 1;
    return 0;
}

#endif
