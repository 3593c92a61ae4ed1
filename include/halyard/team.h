/* Teams: which threads make a call together.
 *
 * All threads of a team make the same team calls in the same order, as they would meet OpenMP's worksharing
 * constructs. Teams may differ from call to call, between a begin and its end too. */
#ifndef HALYARD_TEAM_H
#define HALYARD_TEAM_H

#include "detail/base/linkage.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#define HY_MAX_THREADS 1024

typedef struct hy_team {
    int thread;   /* 0 to size - 1 */
    int size;     /* 1 to HY_MAX_THREADS */
    int may_fork; /* a team of one lets Halyard start an OpenMP region of its own */
} hy_team;

/* One caller. Outside a parallel region Halyard may fork, where that pays. */
HY_API hy_team hy_solo(void);

/* Any other threads. hy_team_of(0, 1) is one caller that never forks. */
HY_API hy_team hy_team_of(int thread, int size);

/* The innermost OpenMP team; all of it makes the call. Without OpenMP, a team of one. */
static inline hy_team hy_omp_team(void) {
#ifdef _OPENMP
    const hy_team team = {omp_get_thread_num(), omp_get_num_threads(), 0};
#else
    const hy_team team = {0, 1, 0};
#endif
    return team;
}

#if HY_IMPL_DEFINES
#include "detail/base/team.h"
#endif

#endif
