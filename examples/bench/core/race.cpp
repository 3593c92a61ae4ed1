#include "core/race.hpp"

#include "core/timer.hpp"
#include "program.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace bench {
namespace {

// A halo settles its buffers and tunes itself in its first 90 rounds.
constexpr int warm_rounds = 100, warm_batch = 4;
constexpr double sample_seconds = 5e-4;
constexpr int min_samples = 5, max_samples = 200, max_batch = 32;

struct Schedule {
    int untimed = 0, timed = 1, samples = min_samples;
};

// Returns what a round costs with its rewrite. All ranks get the same figure, and so make the same schedule.
double warm_up(Timer &timer, MPI_Comm comm, Method &method, double limit, Result &result) {
    double spent = 0, cheapest = 0;
    for (; result.warm_rounds < warm_rounds && (limit < 0 || spent < limit); result.warm_rounds += warm_batch) {
        const double begun = example::seconds_now();
        timer.run(method, 0, warm_batch);
        const double batch = largest(comm, example::seconds_now() - begun);
        cheapest = result.warm_rounds == 0 ? batch : std::min(cheapest, batch);
        // The first batch pays for connections and first touches, which say nothing about the method.
        spent += result.warm_rounds == 0 ? std::min(batch, limit / 2) : batch;
    }
    return cheapest / warm_batch;
}

Schedule plan(double round_seconds, double seconds, double scale) {
    Schedule schedule;
    // Untimed rounds bring the method's code and buffers back into the caches after the others' turns.
    schedule.untimed = round_seconds < 1e-4 ? 2 : round_seconds < 1e-2 ? 1 : 0;
    schedule.timed = static_cast<int>(std::clamp<double>(sample_seconds / round_seconds, 1, max_batch));
    const double affordable = seconds / (round_seconds * (schedule.untimed + schedule.timed));
    schedule.samples =
        static_cast<int>(std::max<double>(min_samples, scale * std::min<double>(affordable, max_samples)));
    return schedule;
}

} // namespace

void Race::run() {
    const size_t count = entrants_.size();
    if (count == 0)
        return;
    const double scale = session_.settings.time;
    Timer timer(session_.comm, session_.survey.nodes == 1, case_.threads, workload_);
    std::vector<Result> results(count);
    std::vector<Schedule> schedules(count);
    const auto verify = [&](size_t m) {
        if (entrants_[m].method->has_result() && results[m].verdict != Verdict::wrong)
            results[m].verdict = timer.verify(*entrants_[m].method) ? Verdict::right : Verdict::wrong;
    };

    int64_t turns = 0;
    for (size_t m = 0; m < count; ++m) {
        results[m].label = entrants_[m].label;
        const bool must_finish = case_.tunes && results[m].label.name.rfind("halyard", 0) == 0;
        const double limit = must_finish ? -1 : case_.warm_seconds * std::max(scale, 1.0);
        const double round_seconds = warm_up(timer, session_.comm, *entrants_[m].method, limit, results[m]);
        verify(m);
        schedules[m] = plan(round_seconds, case_.seconds / static_cast<double>(count), scale);
        turns = std::max<int64_t>(turns, schedules[m].samples);
    }

    // The order changes from turn to turn, and a method with few samples spreads them over all turns.
    std::vector<size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::minstd_rand same_on_all_ranks;
    for (int64_t turn = 0; turn < turns; ++turn) {
        std::shuffle(order.begin(), order.end(), same_on_all_ranks);
        for (const size_t m : order) {
            const Schedule &schedule = schedules[m];
            if ((turn + 1) * schedule.samples / turns == turn * schedule.samples / turns)
                continue;
            results[m].samples.push_back(timer.run(*entrants_[m].method, schedule.untimed, schedule.timed) /
                                         case_.calls);
            if (turn == turns - 1)
                verify(m);
        }
    }

    for (size_t m = 0; m < count; ++m)
        results[m].choice = entrants_[m].method->choice();
    session_.report.add({case_.name, case_.bytes, case_.threads, std::move(results)});
}

} // namespace bench
