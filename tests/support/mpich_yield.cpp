// MPICH spins in its blocking calls, so ranks that share a core waste a time slice on each. Open MPI has a switch to
// yield instead. This gives MPICH the same, by standing in for the function of UCX that it polls.
#include <dlfcn.h>
#include <sched.h>

extern "C" unsigned ucp_worker_progress(void *worker) {
    static const auto poll = reinterpret_cast<unsigned (*)(void *)>(dlsym(RTLD_NEXT, "ucp_worker_progress"));
    static thread_local unsigned idle_polls = 0;
    const unsigned events = poll(worker);
    idle_polls = events > 0 ? 0 : idle_polls + 1;
    if (idle_polls % 32 == 31)
        sched_yield();
    return events;
}
