/* Teams, and forking for a caller that has none. */
#ifndef HALYARD_DETAIL_BASE_TEAM_H
#define HALYARD_DETAIL_BASE_TEAM_H

#include "../../team.h"

HY_API hy_team hy_team_of(int thread, int size) {
    const hy_team team = {thread, size, 0};
    return team;
}

HY_API hy_team hy_solo(void) {
    const hy_team team = {0, 1, 1};
    return team;
}

/* Does share `part` of `parts` of some work. */
typedef void (*hy_impl_task)(void *work, int part, int parts);

/* Runs a task on up to `threads` new threads. Calls pass their own file's copy along, because the file that created the
 * object may have been compiled without OpenMP. */
typedef void (*hy_impl_forker)(int threads, hy_impl_task task, void *work);

static inline void hy_impl_fork(int threads, hy_impl_task task, void *work) {
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
    task(work, omp_get_thread_num(), omp_get_num_threads());
#else
    (void)threads;
    task(work, 0, 1);
#endif
}

static inline int hy_impl_fork_limit(void) {
#ifdef _OPENMP
    return omp_in_parallel() ? 1 : omp_get_max_threads();
#else
    return 1;
#endif
}

/* OpenMP may have bound the calling thread to one CPU; it remembers how many the process had. */
static inline int hy_impl_omp_cpus(void) {
#ifdef _OPENMP
    return omp_get_num_procs();
#else
    return 1;
#endif
}

#endif
