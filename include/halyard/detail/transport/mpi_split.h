/* Whether a message of a few KiB is split into short ones.
 *
 * MPI sends a short message at once, and a longer one after a handshake, which can cost more than a few short ones.
 * That depends on the network, so it is timed. Both ends must cut alike. They count the rounds of a signature alike, so
 * they hold the trial together; then each announces its vote, and messages are split if both are for it. */
#ifndef HALYARD_DETAIL_TRANSPORT_MPI_SPLIT_H
#define HALYARD_DETAIL_TRANSPORT_MPI_SPLIT_H

#include "../base/tuner.h"

/* The lowest limit in common use is 4 KiB, with MPI's own header. */
#define HY_IMPL_EAGER_BYTES 4000
#define HY_IMPL_EAGER_CHUNKS 8

/* The trial follows the tuner's. Its rounds alternate, whole and split, and the vote takes the round after them. */
#define HY_IMPL_SPLIT_START (HY_IMPL_TUNE_WARM_UP + HY_IMPL_TUNE_METHODS * HY_IMPL_TUNE_TRIAL)
#define HY_IMPL_SPLIT_PAIRS 14

typedef struct hy_impl_split {
    int round;  /* within the tuner's period */
    int agreed; /* by the last vote */
    int wins;   /* the pairs of rounds in which the split one was faster */
    double whole_seconds;
} hy_impl_split;

static inline int hy_impl_worth_splitting(int64_t bytes) {
    return bytes > HY_IMPL_EAGER_BYTES && bytes <= (int64_t)HY_IMPL_EAGER_BYTES * HY_IMPL_EAGER_CHUNKS;
}

static inline int hy_impl_split_on_trial(const hy_impl_split *split) {
    return split->round >= HY_IMPL_SPLIT_START && split->round < HY_IMPL_SPLIT_START + 2 * HY_IMPL_SPLIT_PAIRS;
}

static inline int hy_impl_split_votes_now(const hy_impl_split *split) {
    return split->round == HY_IMPL_SPLIT_START + 2 * HY_IMPL_SPLIT_PAIRS;
}

/* Whether the next round splits. */
static inline int hy_impl_split_now(const hy_impl_split *split) {
    return hy_impl_split_on_trial(split) ? (split->round - HY_IMPL_SPLIT_START) % 2 : split->agreed;
}

/* Counts a good round, which took `seconds` if it was on trial. Returns whether the next may be cut differently. */
static inline int hy_impl_split_count(hy_impl_split *split, double seconds) {
    const int tried = hy_impl_split_on_trial(split);
    if (tried && hy_impl_split_now(split))
        split->wins += seconds < 0.95 * split->whole_seconds;
    split->whole_seconds = seconds;
    split->round = (split->round + 1) % HY_IMPL_TUNE_PERIOD;
    return tried || hy_impl_split_on_trial(split);
}

static inline int hy_impl_split_vote(const hy_impl_split *split) {
    return 3 * split->wins >= 2 * HY_IMPL_SPLIT_PAIRS;
}

static inline void hy_impl_split_agree(hy_impl_split *split, int their_vote) {
    split->agreed = hy_impl_split_vote(split) && their_vote;
    split->wins = 0;
    ++split->round;
}

#endif
