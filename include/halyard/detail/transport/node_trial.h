/* Up to which size messages share a node message.
 *
 * Sharing saves messages, but costs two copies and makes ranks wait for each other. Which matters more depends on the
 * network, so three limits are timed, in rounds that have the same numbers on all ranks. Each node adds up its ranks'
 * times and sends the sums with its messages. The two nodes of a pair then have the same numbers, and choose alike. */
#ifndef HALYARD_DETAIL_TRANSPORT_NODE_TRIAL_H
#define HALYARD_DETAIL_TRANSPORT_NODE_TRIAL_H

#include "../base/platform.h"

#define HY_IMPL_NODE_LIMITS 3
#define HY_IMPL_NODE_LONG_LIMIT ((int64_t)128 << 10)
#define HY_IMPL_NODE_USUAL_LIMIT ((int64_t)16 << 10)

#define HY_IMPL_NODE_TRIAL_START 8
#define HY_IMPL_NODE_TRIAL_PERIOD 4096
/* For each limit. A solver that goes through 2, 3, 4 or 6 calls in turn makes the same ones under each. */
#define HY_IMPL_NODE_TRIAL_ROUNDS 12
/* The steps that follow. In the first the ranks add their times; after the second, all know that both sums are whole.
 */
#define HY_IMPL_NODE_VOTE (HY_IMPL_NODE_LIMITS * HY_IMPL_NODE_TRIAL_ROUNDS)
#define HY_IMPL_NODE_DECISION (HY_IMPL_NODE_VOTE + 1)

/* In nanoseconds. */
typedef struct hy_impl_node_trial {
    double started;
    int64_t samples[HY_IMPL_NODE_TRIAL_ROUNDS]; /* of the present limit, ascending */
    int64_t times[HY_IMPL_NODE_LIMITS];         /* their medians, */
    int64_t last_times[HY_IMPL_NODE_LIMITS];    /* and those of the trial before, which the node's sums still hold */
} hy_impl_node_trial;

/* -1 for a round outside the trial. */
static inline int hy_impl_node_trial_step_of(int64_t round) {
    const int step = (int)(round % HY_IMPL_NODE_TRIAL_PERIOD) - HY_IMPL_NODE_TRIAL_START;
    return step >= 0 && step <= HY_IMPL_NODE_DECISION ? step : -1;
}

static inline int64_t hy_impl_node_trial_limit(int step) {
    const int tried = step / HY_IMPL_NODE_TRIAL_ROUNDS;
    return tried == 0 ? HY_IMPL_NODE_LONG_LIMIT : tried == 1 ? 0 : HY_IMPL_NODE_USUAL_LIMIT;
}

static inline void hy_impl_node_trial_record(hy_impl_node_trial *trial, int step) {
    const int64_t sample = (int64_t)(1e9 * (hy_impl_now() - trial->started));
    const int tried = step / HY_IMPL_NODE_TRIAL_ROUNDS, taken = step % HY_IMPL_NODE_TRIAL_ROUNDS;
    int k = taken;
    for (; k > 0 && trial->samples[k - 1] > sample; --k)
        trial->samples[k] = trial->samples[k - 1];
    trial->samples[k] = sample;
    if (taken + 1 < HY_IMPL_NODE_TRIAL_ROUNDS)
        return;
    trial->last_times[tried] = trial->times[tried];
    trial->times[tried] = trial->samples[(HY_IMPL_NODE_TRIAL_ROUNDS - 1) / 2];
}

/* The limit with the least time. */
static inline int64_t hy_impl_node_trial_winner(const int64_t *times) {
    int best = 0;
    for (int k = 1; k < HY_IMPL_NODE_LIMITS; ++k)
        best = times[k] < times[best] ? k : best;
    return hy_impl_node_trial_limit(best * HY_IMPL_NODE_TRIAL_ROUNDS);
}

#endif
