// Runs a body on a team of threads. Bodies return a status, since only the main thread may assert.
#ifndef HYTEST_TEAMS_HPP
#define HYTEST_TEAMS_HPP

#include <halyard/status.h>
#include <halyard/team.h>

#include <atomic>
#include <functional>
#include <vector>

namespace hytest {

using TeamBody = std::function<hy_status(hy_team)>;

// The caller and new threads. The caller is number `caller`; if that is negative, it only waits for them.
std::vector<hy_status> statuses_on_team(int size, const TeamBody &body, int caller = 0);

// The same, for one verdict: the job ends if the threads' differ.
hy_status on_team(int size, const TeamBody &body, int caller = 0);

// In an OpenMP region, which may have fewer threads than asked.
hy_status on_omp_team(int size, const TeamBody &body);

// Runs body(0) to body(count - 1) as OpenMP tasks of three threads.
void on_omp_tasks(int count, const std::function<void(int)> &body);

// Sleeps until the condition holds; the job ends if that takes a minute.
void wait_until(const std::function<bool()> &condition);

class Barrier {
public:
    explicit Barrier(int size) : size_(size) {}
    void wait();

private:
    const int size_;
    std::atomic<int> arrived_{0};
};

// For a scope, makes threads stall at random around Halyard's atomics.
class Jitter {
public:
    explicit Jitter(bool on = true);
    Jitter(const Jitter &) = delete;
    Jitter &operator=(const Jitter &) = delete;
    ~Jitter();

private:
    int step_;
};

// For a scope, makes a team wait for its thread 0 even with more threads than CPUs, as it does on a larger machine.
class Courtesy {
public:
    Courtesy();
    Courtesy(const Courtesy &) = delete;
    Courtesy &operator=(const Courtesy &) = delete;
    ~Courtesy();
};

} // namespace hytest

// One such chance to stall.
extern "C" void hytest_jitter();
extern "C" int hytest_courtesy();

#endif
