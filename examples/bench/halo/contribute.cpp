// halyard-bench contribute: a step that computes all owned points and exchanges them, with and without a barrier.
#include "benchmarks.hpp"
#include "halo/methods.hpp"

namespace bench {
namespace {

// Few enough points to be in cache when they are contributed.
constexpr int64_t chunk_points = 2048;

// The methods write the fields themselves, because that is part of what is timed.
class Computed final : public HostFields {
public:
    const int64_t owned;

    Computed(const Pattern &ring, int fields, int rank, double skew)
        : HostFields(ring, fields, rank), owned(ring.recvs.front().region.first), skew_(skew) {}

    void rewrite(Thread me, int64_t step) override {
        if (me.master())
            step_ = step;
    }

    // Computes this thread's points, and calls done(first, count) after each chunk.
    template <class Done>
    void compute(Thread me, Done done) const {
        const int64_t last = first_of(me.index + 1, me.size);
        for (int64_t first = first_of(me.index, me.size); first < last; first += chunk_points) {
            const auto points = static_cast<int>(std::min(chunk_points, last - first));
            for (int f = 0; f < count; ++f) {
                double *values = field(f) + first;
                const double base = stamp(rank_, f, step_) + static_cast<double>(first);
                for (int i = 0; i < points; ++i)
                    values[i] = base + i;
            }
            done(first, points);
        }
    }

    void compute(Thread me) const {
        compute(me, [](int64_t, int64_t) {});
        me.barrier();
    }

private:
    // The last thread has `skew` times the points of each other one.
    int64_t first_of(int thread, int threads) const {
        return thread == threads ? owned
                                 : static_cast<int64_t>(static_cast<double>(owned) * thread / (threads - 1 + skew_));
    }

    double skew_;
    int64_t step_ = 0;
};

class Step final : public HalyardHalo {
public:
    Step(Session &session, const Computed &fields, bool contributes)
        : HalyardHalo(session, fields, hy_options_default()), computed_(fields), contributes_(contributes) {}

    void run(Thread me) override {
        if (contributes_) {
            HY_CHECK(hy_halo_open(halo_, me.team(), fields_.data(), computed_.count, computed_.owned));
            computed_.compute(me, [this](int64_t first, int64_t count) {
                HY_CHECK(hy_halo_contribute(halo_, first, count, nullptr));
            });
        } else {
            computed_.compute(me);
            HY_CHECK(hy_halo_begin(halo_, me.team(), fields_.data(), computed_.count));
        }
        HY_CHECK(hy_halo_end(halo_, me.team()));
    }

private:
    const Computed &computed_;
    bool contributes_;
};

void race_steps(Session &session, const std::string &name, int64_t points, int count, double skew) {
    const Pattern ring = ring_pattern(session.rank, session.ranks, points, false);
    Computed fields(ring, count, session.rank, skew);
    Race race(session, {name, ring.sent_points() * count * int64_t{sizeof(double)}, session.threads}, fields);
    race.enter({"halyard", Role::halyard}, [&] { return std::make_unique<Step>(session, fields, true); });
    race.enter({"halyard-begin"}, [&] { return std::make_unique<Step>(session, fields, false); });
    race.enter({"compute", Role::reference}, [&] { return method_of([&](Thread me) { fields.compute(me); }, false); });
    race.run();
}

} // namespace

void run_contribute(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    const double skew = line.real("--skew", 2, 1, 1000, "the last thread's work over that of each other one");
    line.finish("Times a step that computes a ring's points and exchanges them: by contribution (halyard), and by a\n"
                "barrier and begin (halyard-begin). Cases are named as in the benchmark halo.");

    Session session(ctx, settings);
    if (session.threads == 1)
        session.report.note("A team of one cannot be unevenly loaded; set OMP_NUM_THREADS.");
    for (const int fields : {1, 5})
        for (const int64_t points : {64, 512, 4096, 32768, 262144})
            if (const std::string name = ring_name(points, fields); session.wants_case(name))
                race_steps(session, name, points, fields, skew);
    session.close();
}

} // namespace bench
