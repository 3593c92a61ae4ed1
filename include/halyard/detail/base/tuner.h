/* Finds the fastest way to pack and send by trying each during real rounds. No way changes a result, so every rank
 * decides alone; since all count the same rounds, they try the same way at the same time, and a rank's own packing and
 * unpacking show what its stores cost the peer. */
#ifndef HALYARD_DETAIL_BASE_TUNER_H
#define HALYARD_DETAIL_BASE_TUNER_H

#include "crew.h"

#define HY_IMPL_TUNE_WARM_UP 8 /* rounds in which buffers settle */
#define HY_IMPL_TUNE_TRIAL 10  /* rounds for each way, */
#define HY_IMPL_TUNE_DISCARD 3 /* of which the first still see the cache of the last way */
#define HY_IMPL_TUNE_WAYS 5
#define HY_IMPL_TUNE_PERIOD 2048 /* rounds after which threads may have moved */
#define HY_IMPL_TUNE_BYTES 2048  /* below this, reading the clock costs more than any way saves */

typedef struct hy_impl_way {
    hy_stores stores;
    int threads;
    int stages; /* through pinned memory, although MPI takes device memory */
} hy_impl_way;

/* What is open to choice in a round. */
typedef struct hy_impl_choices {
    hy_impl_way usual;
    int stores, staging; /* whether they are */
    int fewer, more;     /* other numbers of threads, or the usual one */
} hy_impl_choices;

/* For rounds of one kind and, within a factor of two, one size. */
typedef struct hy_impl_tuner {
    int width, round;
    int won; /* `best` has been timed against the others */
    hy_impl_way best, trial;
    double best_seconds;
    float samples[HY_IMPL_TUNE_TRIAL - HY_IMPL_TUNE_DISCARD]; /* ascending */
} hy_impl_tuner;

static inline int hy_impl_choices_any(const hy_impl_choices *choices) {
    return choices->stores || choices->staging || choices->fewer != choices->usual.threads ||
           choices->more != choices->usual.threads;
}

/* The usual way first, then one change at a time to the best so far. Returns 0 if way `number` is nothing new. */
static inline int hy_impl_tuner_propose(hy_impl_tuner *tuner, const hy_impl_choices *choices, int number) {
    tuner->trial = number == 0 ? choices->usual : tuner->best;
    if (number == 1 && choices->staging)
        tuner->trial.stages = 1;
    else if ((number == 1 || number == 2) && choices->stores)
        tuner->trial.stores = number == 1 ? HY_STORES_TILED : HY_STORES_STREAMING;
    else if (number > 2)
        tuner->trial.threads = number == 3 ? choices->more : choices->fewer;
    else
        return number == 0;
    return number <= 2 || tuner->trial.threads != choices->usual.threads;
}

/* Returns whether this round is to be timed. */
static inline int hy_impl_tuner_choose(hy_impl_tuner *tuner, const hy_impl_choices *choices, int width,
                                       hy_impl_way *way) {
    if (tuner->width != width) {
        memset(tuner, 0, sizeof *tuner);
        tuner->width = width;
        tuner->best = choices->usual;
    }
    if (tuner->round == HY_IMPL_TUNE_PERIOD)
        tuner->round = HY_IMPL_TUNE_WARM_UP;
    const int step = tuner->round++ - HY_IMPL_TUNE_WARM_UP;
    const int trying = step >= 0 && step < HY_IMPL_TUNE_WAYS * HY_IMPL_TUNE_TRIAL &&
                       hy_impl_tuner_propose(tuner, choices, step / HY_IMPL_TUNE_TRIAL);
    tuner->won = step >= HY_IMPL_TUNE_WAYS * HY_IMPL_TUNE_TRIAL;
    *way = trying ? tuner->trial : tuner->best;
    return trying && step % HY_IMPL_TUNE_TRIAL >= HY_IMPL_TUNE_DISCARD;
}

/* Noise only adds time, so a way is judged by a low sample; and it must win by a margin to replace a simpler one. */
static inline void hy_impl_tuner_record(hy_impl_tuner *tuner, double seconds) {
    const int step = tuner->round - 1 - HY_IMPL_TUNE_WARM_UP;
    int k = step % HY_IMPL_TUNE_TRIAL - HY_IMPL_TUNE_DISCARD;
    for (; k > 0 && tuner->samples[k - 1] > (float)seconds; --k)
        tuner->samples[k] = tuner->samples[k - 1];
    tuner->samples[k] = (float)seconds;
    if (step % HY_IMPL_TUNE_TRIAL < HY_IMPL_TUNE_TRIAL - 1)
        return;
    const double typical = (double)tuner->samples[2];
    if (step < HY_IMPL_TUNE_TRIAL || typical < 0.95 * tuner->best_seconds) {
        tuner->best = tuner->trial;
        tuner->best_seconds = typical;
    }
}

#endif
