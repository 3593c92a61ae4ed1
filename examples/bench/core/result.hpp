// What a case measured.
#ifndef BENCH_RESULT_HPP
#define BENCH_RESULT_HPP

#include "core/method.hpp"

#include <algorithm>
#include <vector>

namespace bench {

enum class Verdict { no_result, right, wrong };

struct Result {
    Label label;
    std::vector<double> samples; // seconds
    int warm_rounds = 0;
    Verdict verdict = Verdict::no_result;
    Choice choice{};

    double quantile(double fraction) const {
        std::vector<double> sorted = samples;
        std::sort(sorted.begin(), sorted.end());
        const double place = fraction * static_cast<double>(sorted.size() - 1);
        const auto below = static_cast<size_t>(place);
        const size_t above = std::min(below + 1, sorted.size() - 1);
        return sorted[below] + (place - static_cast<double>(below)) * (sorted[above] - sorted[below]);
    }
    double median() const { return quantile(0.5); }
};

struct Row {
    std::string name;
    int64_t bytes;
    int threads;
    std::vector<Result> results;

    // The fastest peer that `own` is compared with, or null.
    const Result *best_peer(const Result &own, bool graphs_too = true) const {
        const Result *best = nullptr;
        if (own.label.role != Role::halyard)
            return best;
        for (const Result &peer : results)
            if (peer.label.role == Role::peer && (peer.label.staged || !own.label.staged) &&
                (!peer.label.graph || (own.label.graph && graphs_too)) && (!best || peer.median() < best->median()))
                best = &peer;
        return best;
    }
};

} // namespace bench

#endif
