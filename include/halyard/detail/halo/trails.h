/* A solver's thread comes to the same fragments in the same order in every round, and its own data pushes them out of
 * the cache in between. So each fragment has a hint of where the next one lies, and that is prefetched.
 *
 * A hint decides nothing, and what it points to may have been freed. */
#ifndef HALYARD_DETAIL_HALO_TRAILS_H
#define HALYARD_DETAIL_HALO_TRAILS_H

#include "../base/tally.h"
#include "../memory/job.h"

/* Trees with fewer splits stay in the cache, and lose by hints. */
#define HY_IMPL_HINTED_SPLITS 64

/* The first few places are four cache lines long, and the others one. */
#define HY_IMPL_HINT_PLACES 6
#define HY_IMPL_HINT_LONG_PLACES 3

typedef struct hy_impl_hint {
    const void *places[HY_IMPL_HINT_PLACES];
} hy_impl_hint;

/* For each OpenMP thread, the hint that it passed last, and in which round. Threads may share an entry. */
typedef struct hy_impl_trails {
    struct {
        HY_IMPL_OWN_LINE hy_impl_hint *latest;
        uint64_t stamp;
    } threads[HY_IMPL_TALLY_LINES];
} hy_impl_trails;

static inline void hy_impl_hint_set(hy_impl_hint *hint, const void *const *places) {
    for (int k = 0; k < HY_IMPL_HINT_PLACES; ++k)
        HY_IMPL_POKE(&hint->places[k], places[k]);
}

/* Follows a hint, and returns the one that this thread passed before it in this round, or NULL. Acquire and release:
 * the fragment that has that hint. */
HY_IMPL_FORCE_INLINE static inline hy_impl_hint *hy_impl_trails_pass(hy_impl_trails *trails, uint64_t stamp,
                                                                     hy_impl_hint *hint) {
    const int thread = hy_omp_team().thread % HY_IMPL_TALLY_LINES;
    const int started = HY_IMPL_ACQUIRE(&trails->threads[thread].stamp) == stamp;
    hy_impl_hint *before = started ? HY_IMPL_ACQUIRE(&trails->threads[thread].latest) : NULL;
    HY_IMPL_RELEASE(&trails->threads[thread].latest, hint);
    HY_IMPL_RELEASE(&trails->threads[thread].stamp, stamp);
    for (int k = 0; k < HY_IMPL_HINT_PLACES; ++k) {
        const void *place = HY_IMPL_PEEK(&hint->places[k]);
        for (int64_t line = 0; place && line < (k < HY_IMPL_HINT_LONG_PLACES ? 4 : 1); ++line)
            __builtin_prefetch(hy_impl_offset(place, 64 * line), 0, 2);
    }
    return before;
}

#endif
