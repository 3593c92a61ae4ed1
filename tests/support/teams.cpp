#include "teams.hpp"

#include "oracle.hpp"
#include "run.hpp"
#include "tally.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace hytest {
namespace {

Counter jitter_scopes, jitter_seeds, courtesy_scopes;

hy_status verdict(const std::vector<hy_status> &statuses) {
    if (std::adjacent_find(statuses.begin(), statuses.end(), std::not_equal_to<>()) == statuses.end())
        return statuses.front();
    std::string text = "the threads of a team got different statuses:";
    for (const hy_status status : statuses)
        text += std::string(" ") + hy_status_name(status);
    die(text);
}

} // namespace

std::vector<hy_status> statuses_on_team(int size, const TeamBody &body, int caller) {
    std::vector<hy_status> statuses(static_cast<size_t>(size), HY_OK);
    const auto run = [&](int thread) { statuses[static_cast<size_t>(thread)] = body(hy_team_of(thread, size)); };
    std::vector<std::thread> threads;
    for (int thread = 0; thread < size; thread++)
        if (thread != caller)
            threads.emplace_back(run, thread);
    if (caller >= 0)
        run(caller);
    for (std::thread &thread : threads)
        thread.join();
    return statuses;
}

hy_status on_team(int size, const TeamBody &body, int caller) {
    return verdict(statuses_on_team(size, body, caller));
}

hy_status on_omp_team(int size, const TeamBody &body) {
    std::vector<hy_status> statuses;
#pragma omp parallel num_threads(size)
    {
        const hy_status status = body(hy_omp_team());
#pragma omp critical
        statuses.push_back(status);
    }
    return verdict(statuses);
}

void on_omp_tasks(int count, const std::function<void(int)> &body) {
    // No task ends before the last is made, since ThreadSanitizer takes the reuse of its memory for a race.
    std::atomic<bool> made{false};
#pragma omp parallel num_threads(3)
    {
#pragma omp single nowait
        {
            for (int task = 0; task < count; task++) {
#pragma omp task firstprivate(task)
                body(task);
            }
            made = true;
        }
        wait_until([&] { return made.load(); });
    }
}

void wait_until(const std::function<bool()> &condition) {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!condition()) {
        if (std::chrono::steady_clock::now() > limit)
            die("a test waited a minute for something that did not happen");
        sleep_seconds(20e-6);
    }
}

void Barrier::wait() {
    const int all = (arrived_++ / size_ + 1) * size_;
    wait_until([&] { return arrived_ >= all; });
}

Jitter::Jitter(bool on) : step_(on ? 1 : 0) {
    jitter_scopes.add(step_);
}

Jitter::~Jitter() {
    jitter_scopes.add(-step_);
}

Courtesy::Courtesy() {
    courtesy_scopes.add(1);
}

Courtesy::~Courtesy() {
    courtesy_scopes.add(-1);
}

} // namespace hytest

int hytest_courtesy() {
    return hytest::courtesy_scopes.get() > 0 ? 12 : 0;
}

void hytest_jitter() {
    using namespace hytest;
    if (jitter_scopes.get() == 0)
        return;
    thread_local Random random(first_seed() + static_cast<uint64_t>(jitter_seeds.add(1) * 1000 + rank()));
    const int64_t draw = random.below(64);
    if (draw == 0)
        sleep_seconds(10e-6);
    else if (draw < 4)
        std::this_thread::yield();
    else if (draw < 24)
        for (int64_t spins = random.below(200); spins > 0; spins--)
            __asm__ volatile("");
}
