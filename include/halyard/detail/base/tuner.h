/* Finds the fastest method to pack and send, by trying each during real rounds.
 *
 * No method changes a result, so every rank decides alone. All count the same rounds and so try the same method at the
 * same time; a rank's own unpacking then shows what that method's stores cost the reader. */
#ifndef HALYARD_DETAIL_BASE_TUNER_H
#define HALYARD_DETAIL_BASE_TUNER_H

#include "workers.h"

#define HY_IMPL_TUNE_WARM_UP 8 /* rounds in which buffers settle */
#define HY_IMPL_TUNE_TRIAL 10  /* rounds for each method, */
#define HY_IMPL_TUNE_DISCARD 3 /* of which the first still see the cache of the last method */
#define HY_IMPL_TUNE_METHODS 5
#define HY_IMPL_TUNE_PERIOD 1024 /* rounds after which the trials are repeated, since threads move */
#define HY_IMPL_TUNE_BYTES 2048  /* below this, reading the clock costs more than any method saves */

typedef struct hy_impl_method {
    hy_stores stores;
    int threads;
    int stages;       /* through pinned memory, although MPI takes device memory */
    int direct_reads; /* peers on the node read the fields where they lie */
} hy_impl_method;

/* What is open to choice in a round. */
typedef struct hy_impl_choices {
    hy_impl_method usual;
    int stores, staging, direct_reads; /* whether they are */
    int fewer, more;                   /* other numbers of threads, or the usual one */
    int by_mpi;                        /* MPI reads what is stored, outside this rank's own time */
} hy_impl_choices;

/* A trial is judged by this rank's own work, which late peers do not blur; but by the whole round where the method
 * changes what MPI has to do. */
enum { HY_IMPL_OWN_TIME = 0, HY_IMPL_WHOLE_TIME = 1 };

/* For rounds of one kind and, within a factor of two, one size. */
typedef struct hy_impl_tuner {
    int width, round;
    int won; /* `best` has been timed against the others */
    hy_impl_method best, trial;
    int judged; /* the time that decides the trial */
    float best_seconds[2];
    float samples[2][HY_IMPL_TUNE_TRIAL - HY_IMPL_TUNE_DISCARD]; /* ascending */
} hy_impl_tuner;

static inline int hy_impl_choices_any(const hy_impl_choices *choices) {
    return choices->stores || choices->staging || choices->direct_reads || choices->fewer != choices->usual.threads ||
           choices->more != choices->usual.threads;
}

/* Sets the method of trial `number`: first the usual one, then one change at a time to the best so far. Returns 0 if
 * that change is not open.
 *
 * A peer may be a host where this rank is a device. Staging changes that peer's times too, so it has a trial in which
 * no host tries anything that is judged by them, and until then it stays as it was. */
static inline int hy_impl_tuner_propose(hy_impl_tuner *tuner, const hy_impl_choices *choices, int number) {
    tuner->trial = number == 0 ? choices->usual : tuner->best;
    tuner->trial.stages = tuner->best.stages;
    tuner->judged = choices->staging || (number == 1 && choices->by_mpi) ? HY_IMPL_WHOLE_TIME : HY_IMPL_OWN_TIME;
    if (number == 1 && choices->stores)
        tuner->trial.stores = choices->usual.stores == HY_STORES_STREAMING ? HY_STORES_PLAIN : HY_STORES_STREAMING;
    else if (number == 2 && choices->more != choices->usual.threads)
        tuner->trial.threads = choices->more;
    else if (number == 3 && choices->fewer != choices->usual.threads)
        tuner->trial.threads = choices->fewer;
    else if (number == 4 && choices->direct_reads)
        tuner->trial.direct_reads = 1;
    else if (number == 4 && choices->staging)
        tuner->trial.stages = !tuner->best.stages;
    else
        return number == 0;
    return 1;
}

/* Sets the next round's method. Returns whether that round is to be timed. */
static inline int hy_impl_tuner_choose(hy_impl_tuner *tuner, const hy_impl_choices *choices, int width,
                                       hy_impl_method *method) {
    if (tuner->width != width) {
        memset(tuner, 0, sizeof *tuner);
        tuner->width = width;
        tuner->best = choices->usual;
    }
    if (tuner->round == HY_IMPL_TUNE_PERIOD)
        tuner->round = HY_IMPL_TUNE_WARM_UP;
    const int step = tuner->round++ - HY_IMPL_TUNE_WARM_UP;
    tuner->won = step >= HY_IMPL_TUNE_METHODS * HY_IMPL_TUNE_TRIAL;
    const int trying = step >= 0 && !tuner->won && hy_impl_tuner_propose(tuner, choices, step / HY_IMPL_TUNE_TRIAL);
    *method = trying ? tuner->trial : tuner->best;
    return trying && step % HY_IMPL_TUNE_TRIAL >= HY_IMPL_TUNE_DISCARD;
}

/* Noise only adds time, so a method is judged by a low sample. It must win by a margin to replace a simpler one. */
static inline void hy_impl_tuner_record(hy_impl_tuner *tuner, double own, double whole) {
    const int step = tuner->round - 1 - HY_IMPL_TUNE_WARM_UP, low = 2;
    const float margin = 0.95F;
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
    if (step < HY_IMPL_TUNE_TRIAL || tuner->samples[tuner->judged][low] < margin * tuner->best_seconds[tuner->judged]) {
        tuner->best = tuner->trial;
        for (int time = 0; time < 2; ++time)
            tuner->best_seconds[time] = tuner->samples[time][low];
    }
}

#endif
