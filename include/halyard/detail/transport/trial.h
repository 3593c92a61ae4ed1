/* Timing a few ways in turn, in rounds that have the same numbers at both ends. */
#ifndef HALYARD_DETAIL_TRANSPORT_TRIAL_H
#define HALYARD_DETAIL_TRANSPORT_TRIAL_H

#include "../base/platform.h"

#define HY_IMPL_TRIAL_WAYS 3
#define HY_IMPL_TRIAL_PERIOD 4096
/* For each way. A solver that goes through 2, 3, 4 or 6 calls in turn makes the same ones under each. */
#define HY_IMPL_TRIAL_ROUNDS 12

/* In nanoseconds. */
typedef struct hy_impl_timings {
    double started;
    int64_t samples[HY_IMPL_TRIAL_ROUNDS];  /* of the present way, ascending */
    int64_t times[HY_IMPL_TRIAL_WAYS];      /* their medians, */
    int64_t last_times[HY_IMPL_TRIAL_WAYS]; /* and those of the trial before */
} hy_impl_timings;

/* Which of a trial's steps, from 0 to `last`, a round is; or -1. The trial begins `start` rounds into each period. */
static inline int hy_impl_trial_step(int64_t round, int start, int last) {
    const int step = (int)(round % HY_IMPL_TRIAL_PERIOD) - start;
    return step >= 0 && step <= last ? step : -1;
}

static inline void hy_impl_timings_record(hy_impl_timings *trial, int step) {
    const int64_t sample = (int64_t)(1e9 * (hy_impl_now() - trial->started));
    const int tried = step / HY_IMPL_TRIAL_ROUNDS, taken = step % HY_IMPL_TRIAL_ROUNDS;
    int k = taken;
    for (; k > 0 && trial->samples[k - 1] > sample; --k)
        trial->samples[k] = trial->samples[k - 1];
    trial->samples[k] = sample;
    if (taken + 1 < HY_IMPL_TRIAL_ROUNDS)
        return;
    trial->last_times[tried] = trial->times[tried];
    trial->times[tried] = trial->samples[(HY_IMPL_TRIAL_ROUNDS - 1) / 2];
}

#endif
