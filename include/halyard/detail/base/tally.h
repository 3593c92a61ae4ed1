/* A sum that many threads add to often, and one reads seldom. Each OpenMP thread has its own cache line. */
#ifndef HALYARD_DETAIL_BASE_TALLY_H
#define HALYARD_DETAIL_BASE_TALLY_H

#include "../../team.h"
#include "waiter.h"

#define HY_IMPL_TALLY_LINES 16

typedef struct hy_impl_tally {
    struct {
        HY_IMPL_OWN_LINE uint64_t count;
    } lines[HY_IMPL_TALLY_LINES];
    HY_IMPL_OWN_LINE uint64_t start;
} hy_impl_tally;

/* Release: what the thread did before, for one that reads the sum. */
static inline void hy_impl_tally_add(hy_impl_tally *tally, int64_t count) {
    (void)HY_IMPL_COUNT(&tally->lines[hy_omp_team().thread % HY_IMPL_TALLY_LINES].count, (uint64_t)count);
}

static inline int64_t hy_impl_tally_sum(const hy_impl_tally *tally) {
    uint64_t sum = 0;
    for (int k = 0; k < HY_IMPL_TALLY_LINES; ++k)
        sum += HY_IMPL_ACQUIRE(&tally->lines[k].count);
    return (int64_t)(sum - tally->start);
}

/* For a tally in which each thread takes off what it has added. Waits until each has. It adds nothing to each line, so
 * a thread that adds later acquires what this one did before. */
HY_IMPL_COLD static inline void hy_impl_tally_await_none(hy_impl_tally *tally, hy_impl_waiter *waiter) {
    for (int k = 0; k < HY_IMPL_TALLY_LINES; ++k)
        while (HY_IMPL_COUNT(&tally->lines[k].count, 0) != 0)
            hy_impl_pause(waiter);
}

/* Returns the sum, and starts again from 0. It writes none of the lines, which would take them from their threads. */
static inline int64_t hy_impl_tally_take(hy_impl_tally *tally) {
    const int64_t sum = hy_impl_tally_sum(tally);
    tally->start += (uint64_t)sum;
    return sum;
}

#endif
