// Times rounds of one method, each from a start that all threads and ranks share.
#ifndef BENCH_TIMER_HPP
#define BENCH_TIMER_HPP

#include "core/method.hpp"

#include <mpi.h>

#include <atomic>

namespace bench {

// Collective. The largest value on any rank.
double largest(MPI_Comm comm, double value);

class Timer {
public:
    Timer(MPI_Comm comm, bool one_node, int threads, Workload &workload);

    // Collective. Runs `untimed` rounds and then `timed` ones, and returns their mean time. A round lasts as long as
    // its slowest thread on any rank.
    double run(Method &method, int untimed, int timed);

    // Collective. Are the results of the latest round, which was this method's, right on all ranks?
    bool verify(Method &method);

private:
    template <class Action>
    void meet(Thread me, Action action);

    MPI_Comm comm_;
    bool one_node_;
    int threads_;
    Workload &workload_;
    double clock_cost_;
    int64_t step_ = 0;
    double start_ = 0;
    alignas(128) std::atomic<int> arrived_{0};
    alignas(128) std::atomic<int64_t> meetings_{0};
};

} // namespace bench

#endif
