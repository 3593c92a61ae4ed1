/* MPICH spins in its blocking calls, so ranks that share a core waste a time slice on each. Open MPI has a switch to
 * yield instead. Preloading this gives MPICH the same, by standing in for the function of UCX that it polls. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker) {
    static _Thread_local unsigned (*poll)(void *);
    static _Thread_local unsigned idle_polls;
    if (!poll)
        *(void **)&poll = dlsym(RTLD_NEXT, "ucp_worker_progress");
    const unsigned events = poll(worker);
    idle_polls = events > 0 ? 0 : idle_polls + 1;
    if (idle_polls % 32 == 31)
        sched_yield();
    return events;
}
