/* The atomic counter: a team's threads arrive one by one, and exactly one learns that it completed the count. */
#ifndef HALYARD_DETAIL_BASE_COUNTER_H
#define HALYARD_DETAIL_BASE_COUNTER_H

#include "../../team.h"
#include "error.h"

#define HY_IMPL_SEAT_WORDS (HY_MAX_THREADS / 64)
/* Set instead of completing the count, when a deadline passes. */
#define HY_IMPL_ABANDONED (UINT64_C(1) << 63)
/* Added by a thread that is to be elected whoever completes the count. */
#define HY_IMPL_HAS_LEADER (UINT64_C(1) << 62)

typedef struct hy_impl_counter {
    /* Arrivals in the low half, the team's size above them; 0 until the size is known. */
    HY_IMPL_OWN_LINE uint64_t count;
    int watchers; /* threads that may be in MPI as they wait for the count */
    int wide;     /* seats beyond the first word are in use */
    uint64_t seats[HY_IMPL_SEAT_WORDS];
} hy_impl_counter;

static inline int hy_impl_count_size(uint64_t count) {
    return (int)(count >> 32 & 0xffff);
}
static inline int hy_impl_count_arrived(uint64_t count) {
    return (int)(count & 0x7fffffff);
}

static inline int hy_impl_count_full(uint64_t count) {
    return count != 0 && hy_impl_count_arrived(count) >= hy_impl_count_size(count);
}

/* Relaxed: the gate publishes the reset, and nobody arrives before that. */
static inline void hy_impl_counter_reset(hy_impl_counter *counter, int size) {
    HY_IMPL_POKE(&counter->seats[0], 0);
    if (HY_IMPL_RARELY(HY_IMPL_PEEK(&counter->wide)))
        for (int k = 1; k < HY_IMPL_SEAT_WORDS; ++k)
            HY_IMPL_POKE(&counter->seats[k], 0);
    HY_IMPL_POKE(&counter->count, (uint64_t)size << 32);
}

static inline int hy_impl_counter_seated(const hy_impl_counter *counter, int thread) {
    return (int)(HY_IMPL_PEEK(&counter->seats[thread / 64]) >> thread % 64 & 1);
}

/* Returns 0 if a thread with this number is already here. Seats only name threads, so they order nothing. `alone`
 * means that no other thread can be taking a seat. */
static inline int hy_impl_counter_sit(hy_impl_counter *counter, int thread, int alone) {
    uint64_t *word = &counter->seats[(unsigned)thread / 64];
    const uint64_t seat = UINT64_C(1) << (unsigned)thread % 64;
    if (HY_IMPL_RARELY(thread >= 64))
        HY_IMPL_POKE(&counter->wide, 1);
    if (!alone)
        return !(__atomic_fetch_or(word, seat, __ATOMIC_RELAXED) & seat);
    HY_IMPL_POKE(word, seat);
    return 1;
}

/* Returns the size that the counter expects, which is `size` if this thread is the first to tell. */
static inline int hy_impl_counter_size(hy_impl_counter *counter, int size) {
    uint64_t count = HY_IMPL_PEEK(&counter->count);
    if (count == 0 && HY_IMPL_SWAP_IF(&counter->count, &count, (uint64_t)size << 32))
        return size;
    return hy_impl_count_size(count);
}

/* Threads that disagree on their number may be as few as the smallest claim, so no more are waited for. The caller has
 * not arrived yet. */
HY_IMPL_COLD static inline void hy_impl_counter_shrink(hy_impl_counter *counter, int size) {
    uint64_t count = HY_IMPL_PEEK(&counter->count);
    while (!hy_impl_count_full(count) && !(count & HY_IMPL_ABANDONED) && size < hy_impl_count_size(count)) {
        const int64_t fewer = hy_impl_count_size(count) - hy_impl_max(size, hy_impl_count_arrived(count) + 1);
        if (HY_IMPL_SWAP_IF(&counter->count, &count, count - ((uint64_t)fewer << 32)))
            return;
    }
}

/* Returns the count with this thread in it. Release publishes the thread's share of the work; acquire gives the thread
 * that completes the count the shares of all the others. */
static inline uint64_t hy_impl_counter_arrive(hy_impl_counter *counter, int must_lead) {
    const uint64_t step = 1 + (must_lead ? HY_IMPL_HAS_LEADER : 0);
    HY_IMPL_JITTER();
    return HY_IMPL_COUNT(&counter->count, step) + step;
}

/* For a team that has met another way. */
static inline void hy_impl_counter_complete(hy_impl_counter *counter, int size) {
    HY_IMPL_POKE(&counter->count, (uint64_t)size << 32 | (uint64_t)size);
}

/* Keeps the count from ever completing, unless it has. */
HY_IMPL_COLD static inline void hy_impl_counter_abandon(hy_impl_counter *counter) {
    uint64_t count = HY_IMPL_PEEK(&counter->count);
    while (!hy_impl_count_full(count) && !HY_IMPL_SWAP_IF(&counter->count, &count, count | HY_IMPL_ABANDONED))
        continue;
}

HY_IMPL_COLD static inline void hy_impl_counter_explain(const hy_impl_counter *counter, hy_impl_text *text) {
    const int size = hy_impl_count_size(HY_IMPL_PEEK(&counter->count));
    int missing = 0;
    for (int thread = 0; thread < size; ++thread)
        if (!hy_impl_counter_seated(counter, thread) && missing++ < 12)
            hy_impl_text_add(text, "%sthread %d", missing > 1 ? ", " : "", thread);
    if (missing > 12)
        hy_impl_text_add(text, " and %d more", missing - 12);
    hy_impl_text_add(text, "%s of a team of %d", missing ? "" : "a thread that is still packing,", size);
}

#endif
