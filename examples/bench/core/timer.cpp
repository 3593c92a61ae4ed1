#include "core/timer.hpp"

#include "core/check.hpp"
#include "program.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <thread>
#include <vector>

namespace bench {
namespace {

// Longer than it takes to tell every thread of a node when to start.
constexpr double notice_seconds = 5e-6;

double cost_of_reading_the_clock() {
    std::array<double, 32> costs{};
    for (double &cost : costs) {
        constexpr int reads = 32;
        const double first = example::seconds_now();
        double last = first;
        for (int i = 0; i < reads; ++i)
            last = example::seconds_now();
        cost = (last - first) / reads;
    }
    return *std::min_element(costs.begin(), costs.end());
}

template <class Condition>
void wait_until(Condition done) {
    for (int64_t spins = 0; !done(); ++spins)
        if (spins > 20000)
            std::this_thread::yield();
}

} // namespace

double largest(MPI_Comm comm, double value) {
    check(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, comm));
    return value;
}

Timer::Timer(MPI_Comm comm, bool one_node, int threads, Workload &workload)
    : comm_(comm), one_node_(one_node), threads_(threads), workload_(workload),
      clock_cost_(cost_of_reading_the_clock()) {}

// A barrier in which the master acts. OpenMP's own may put threads to sleep, and they would wake too late.
template <class Action>
void Timer::meet(Thread me, Action action) {
    const int64_t meeting = meetings_;
    if (me.master()) {
        wait_until([&] { return arrived_ == me.size - 1; });
        arrived_ = 0;
        action();
        meetings_ = meeting + 1;
    } else {
        ++arrived_;
        wait_until([&] { return meetings_ != meeting; });
    }
}

double Timer::run(Method &method, int untimed, int timed) {
    const int rounds = untimed + timed;
    std::vector<double> slowest(rounds);
    Workload &workload = method.workload(workload_);
#pragma omp parallel num_threads(threads_)
    {
        const Thread me{omp_get_thread_num(), omp_get_num_threads()};
        if (me.size != threads_)
            fail("OpenMP gave " + std::to_string(me.size) + " threads of " + std::to_string(threads_) +
                 "; check OMP_THREAD_LIMIT and OMP_DYNAMIC");
        std::vector<double> mine(rounds);
        for (int round = 0; round < rounds; ++round) {
            workload.rewrite(me, step_ + round + 1);
            method.prepare(me);

            // Ranks leave a barrier further apart than a small exchange lasts, so they agree on a moment instead,
            // by the clock that the processes of a node share.
            meet(me, [&] {
                const double latest = largest(comm_, example::seconds_now());
                start_ = one_node_ ? latest + notice_seconds : 0;
            });
            const double start = start_;
            double begun = example::seconds_now();
            while (begun < start)
                begun = example::seconds_now();
            method.run(me);
            mine[round] = example::seconds_now() - begun - clock_cost_;

            // A rank that is done keeps MPI moving, and leaves the memory bus to those that are not.
            meet(me, [&] { check(MPI_Barrier(comm_)); });
        }
#pragma omp critical
        for (int round = 0; round < rounds; ++round)
            slowest[round] = std::max(slowest[round], mine[round]);
    }
    step_ += rounds;
    check(MPI_Allreduce(MPI_IN_PLACE, slowest.data(), rounds, MPI_DOUBLE, MPI_MAX, comm_));
    constexpr double resolution = 1e-9;
    return std::max(resolution, std::accumulate(slowest.begin() + untimed, slowest.end(), 0.0) / timed);
}

bool Timer::verify(Method &method) {
    return largest(comm_, method.workload(workload_).verify(step_) ? 0 : 1) == 0;
}

} // namespace bench
