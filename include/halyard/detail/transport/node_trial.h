/* Up to which size messages share a node message.
 *
 * Sharing saves messages, but costs two copies and makes ranks wait for each other. Which matters more depends on the
 * network, so three limits are timed, in rounds that have the same numbers on all ranks. Each node adds up its ranks'
 * times and sends the sums with its messages. The two nodes of a pair then have the same numbers, and choose alike. */
#ifndef HALYARD_DETAIL_TRANSPORT_NODE_TRIAL_H
#define HALYARD_DETAIL_TRANSPORT_NODE_TRIAL_H

#include "trial.h"

#define HY_IMPL_NODE_LIMITS HY_IMPL_TRIAL_WAYS
#define HY_IMPL_NODE_LONG_LIMIT ((int64_t)128 << 10)
#define HY_IMPL_NODE_USUAL_LIMIT ((int64_t)16 << 10)

#define HY_IMPL_NODE_TRIAL_START 8
/* The steps that follow. In the first the ranks add their times; after the second, all know that both sums are whole.
 */
#define HY_IMPL_NODE_VOTE (HY_IMPL_NODE_LIMITS * HY_IMPL_TRIAL_ROUNDS)
#define HY_IMPL_NODE_DECISION (HY_IMPL_NODE_VOTE + 1)

/* -1 for a round outside the trial. */
static inline int hy_impl_node_trial_step_of(int64_t round) {
    return hy_impl_trial_step(round, HY_IMPL_NODE_TRIAL_START, HY_IMPL_NODE_DECISION);
}

static inline int64_t hy_impl_node_trial_limit(int step) {
    const int tried = step / HY_IMPL_TRIAL_ROUNDS;
    return tried == 0 ? HY_IMPL_NODE_LONG_LIMIT : tried == 1 ? 0 : HY_IMPL_NODE_USUAL_LIMIT;
}

/* The limit with the least time. */
static inline int64_t hy_impl_node_trial_winner(const int64_t *times) {
    int best = 0;
    for (int k = 1; k < HY_IMPL_NODE_LIMITS; ++k)
        best = times[k] < times[best] ? k : best;
    return hy_impl_node_trial_limit(best * HY_IMPL_TRIAL_ROUNDS);
}

#endif
