/* Finds the fastest way to pack and send by trying each during real rounds. No way changes a result, so every rank
 * decides alone; since all count the same rounds, they try the same way at the same time, and a rank's own packing and
 * unpacking show what its stores cost the peer. */
#ifndef HALYARD_DETAIL_BASE_TUNER_H
#define HALYARD_DETAIL_BASE_TUNER_H

#include "workers.h"

#define HY_IMPL_TUNE_WARM_UP 8 /* rounds in which buffers settle */
#define HY_IMPL_TUNE_TRIAL 10  /* rounds for each way, */
#define HY_IMPL_TUNE_DISCARD 3 /* of which the first still see the cache of the last way */
#define HY_IMPL_TUNE_METHODS 9
#define HY_IMPL_TUNE_PERIOD 2048 /* rounds after which threads may have moved */
#define HY_IMPL_TUNE_BYTES 2048  /* below this, reading the clock costs more than any way saves */
#define HY_IMPL_TUNE_WATCH 5e-6F /* seconds of work beside which the clock can be read in every round */

typedef struct hy_impl_method {
    hy_stores stores;
    int threads;
    int stages; /* through pinned memory, although MPI takes device memory */
    int splits; /* an MPI message into a few that are short enough to go without a handshake */
    int lends;  /* its fields to peers on the node, and packs nothing for them */
    int types;  /* leaves the packing of MPI messages to MPI */
} hy_impl_method;

/* What is open to choice in a round. */
typedef struct hy_impl_choices {
    hy_impl_method usual;
    int stores, staging, splitting, lending, typing; /* whether they are */
    int fewer, more;                                 /* other numbers of threads, or the usual one */
    int by_mpi;                                      /* MPI reads what is stored, outside this rank's own time */
} hy_impl_choices;

/* Ways to pack are judged by this rank's own work, which late peers do not blur; ways to send by the whole round. */
enum { HY_IMPL_OWN_TIME = 0, HY_IMPL_WHOLE_TIME = 1 };

/* For rounds of one kind and, within a factor of two, one size. */
typedef struct hy_impl_tuner {
    int width, round;
    int won; /* `best` has been timed against the others */
    hy_impl_method best, trial;
    int judged;            /* the time that decides the trial */
    hy_impl_method beaten; /* the way that `best` replaced, */
    int beaten_in;         /* and by which time; -1 if there is none */
    float best_seconds[2];
    float streaming_seconds; /* own time in the trial of streaming stores, or 0 */
    int slow_rounds;         /* since the trials; a round that is not slow takes one off */
    float samples[2][HY_IMPL_TUNE_TRIAL - HY_IMPL_TUNE_DISCARD]; /* ascending */
} hy_impl_tuner;

static inline int hy_impl_choices_any(const hy_impl_choices *choices) {
    return choices->stores || choices->staging || choices->splitting || choices->lending || choices->typing ||
           choices->fewer != choices->usual.threads || choices->more != choices->usual.threads;
}

/* The usual way first, then one change at a time to the best so far. Last comes the way that the best has beaten, whose
 * trial may have met a burst of noise. Returns 0 if way `number` is nothing new. */
static inline int hy_impl_tuner_propose(hy_impl_tuner *tuner, const hy_impl_choices *choices, int number) {
    tuner->trial = number == 0 ? choices->usual : tuner->best;
    if (number == 1 && choices->staging)
        tuner->trial.stages = 1;
    else if ((number == 1 || number == 2) && choices->stores)
        tuner->trial.stores = number == 1 ? HY_STORES_TILED : HY_STORES_STREAMING;
    else if (number == 3 && choices->more != choices->usual.threads)
        tuner->trial.threads = choices->more;
    else if (number == 4 && choices->fewer != choices->usual.threads)
        tuner->trial.threads = choices->fewer;
    else if (number == 5 && choices->splitting)
        tuner->trial.splits = 1;
    else if (number == 6 && choices->lending)
        tuner->trial.lends = 1;
    else if (number == 7 && choices->typing && tuner->best.threads == 1) /* MPI packs on one */
        tuner->trial.types = 1;
    else if (number == HY_IMPL_TUNE_METHODS - 1 && tuner->beaten_in >= 0)
        tuner->trial = tuner->beaten;
    else
        return number == 0;
    tuner->trial.splits &= !tuner->trial.types;
    const int sends =
        tuner->trial.stages || tuner->trial.splits || tuner->trial.types || (number <= 2 && choices->by_mpi);
    tuner->judged = number == HY_IMPL_TUNE_METHODS - 1 ? tuner->beaten_in
                    : sends                            ? HY_IMPL_WHOLE_TIME
                                                       : HY_IMPL_OWN_TIME;
    return 1;
}

/* Returns whether this round is to be timed. */
static inline int hy_impl_tuner_choose(hy_impl_tuner *tuner, const hy_impl_choices *choices, int width,
                                       hy_impl_method *way) {
    if (tuner->width != width) {
        memset(tuner, 0, sizeof *tuner);
        tuner->width = width;
        tuner->best = choices->usual;
        tuner->beaten_in = -1;
    }
    if (tuner->round == HY_IMPL_TUNE_PERIOD)
        tuner->round = HY_IMPL_TUNE_WARM_UP;
    const int step = tuner->round++ - HY_IMPL_TUNE_WARM_UP;
    const int trying = step >= 0 && step < HY_IMPL_TUNE_METHODS * HY_IMPL_TUNE_TRIAL &&
                       hy_impl_tuner_propose(tuner, choices, step / HY_IMPL_TUNE_TRIAL);
    tuner->won = step >= HY_IMPL_TUNE_METHODS * HY_IMPL_TUNE_TRIAL;
    *way = trying ? tuner->trial : tuner->best;
    if (tuner->won)
        return way->stores != HY_STORES_STREAMING && tuner->streaming_seconds > HY_IMPL_TUNE_WATCH;
    tuner->slow_rounds = 0;
    return trying && step % HY_IMPL_TUNE_TRIAL >= HY_IMPL_TUNE_DISCARD;
}

/* Stores into the cache become many times slower when the peer moves to a core that does not share it; streaming stores
 * hardly change. So these take over until the next trials, which ranks can only hold together. */
static inline void hy_impl_tuner_watch(hy_impl_tuner *tuner, double own) {
    tuner->slow_rounds += (float)own > 2 * tuner->streaming_seconds ? 1 : tuner->slow_rounds > 0 ? -1 : 0;
    if (tuner->slow_rounds == 4)
        tuner->best.stores = HY_STORES_STREAMING;
}

/* Noise only adds time, so a way is judged by a low sample; and it must win by a margin to replace a simpler one. */
static inline void hy_impl_tuner_record(hy_impl_tuner *tuner, double own, double whole) {
    const int step = tuner->round - 1 - HY_IMPL_TUNE_WARM_UP;
    if (tuner->won) {
        hy_impl_tuner_watch(tuner, own);
        return;
    }
    for (int time = 0; time < 2; ++time) {
        const float seconds = (float)(time == HY_IMPL_OWN_TIME ? own : whole);
        float *samples = tuner->samples[time];
        int k = step % HY_IMPL_TUNE_TRIAL - HY_IMPL_TUNE_DISCARD;
        for (; k > 0 && samples[k - 1] > seconds; --k)
            samples[k] = samples[k - 1];
        samples[k] = seconds;
    }
    if (step % HY_IMPL_TUNE_TRIAL < HY_IMPL_TUNE_TRIAL - 1)
        return;
    const int first = step < HY_IMPL_TUNE_TRIAL, last = step >= (HY_IMPL_TUNE_METHODS - 1) * HY_IMPL_TUNE_TRIAL;
    const int typical = 2, judged = tuner->judged;
    const float margin = 0.95F, tried = tuner->samples[judged][typical], best = tuner->best_seconds[judged];
    if (tuner->trial.stores == HY_STORES_STREAMING && tuner->best.stores != HY_STORES_STREAMING && !first)
        tuner->streaming_seconds = tuner->samples[HY_IMPL_OWN_TIME][typical];
    if (first || (last ? best >= margin * tried : tried < margin * best)) {
        tuner->beaten = tuner->best;
        tuner->beaten_in = first ? -1 : judged;
        tuner->best = tuner->trial;
        for (int time = 0; time < 2; ++time)
            tuner->best_seconds[time] = tuner->samples[time][typical];
    }
}

#endif
