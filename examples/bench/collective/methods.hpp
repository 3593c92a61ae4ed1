// The ways to run a collective that the benchmark knows.
#ifndef BENCH_COLLECTIVE_METHODS_HPP
#define BENCH_COLLECTIVE_METHODS_HPP

#include "collective/arrays.hpp"
#include "core/race.hpp"

namespace bench {

// A Halyard collective, and a function that calls it.
class HalyardCollective final : public Method {
public:
    using Call = std::function<void(hy_collective *, Thread)>;

    HalyardCollective(Session &session, const hy_options &options, Call call) : call_(std::move(call)) {
        HY_CHECK(hy_collective_create(session.context, session.comm, &options, &collective_));
    }
    HalyardCollective(const HalyardCollective &) = delete;
    HalyardCollective &operator=(const HalyardCollective &) = delete;
    ~HalyardCollective() override { HY_CHECK(hy_collective_destroy(collective_)); }

    void run(Thread me) override { call_(collective_, me); }

    Choice choice() override {
        Choice choice{};
        HY_CHECK(hy_collective_route(collective_, &choice.route));
        HY_CHECK(hy_collective_stats(collective_, &choice.stats));
        return choice;
    }

private:
    hy_collective *collective_ = nullptr;
    Call call_;
};

inline void enter_halyard(Race &race, Session &session, const HalyardCollective::Call &call) {
    for (const Variant &variant : session.variants())
        race.enter(variant.label, [&] { return std::make_unique<HalyardCollective>(session, variant.options, call); });
}

void enter_collective_peers(Race &race, Session &session, const Arrays &arrays);

void race_one_sum(Session &session, const Case &what);
void race_exact_dot(Session &session, Case what, int64_t terms);

} // namespace bench

#endif
