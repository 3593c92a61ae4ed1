// The tuner, fed with made-up times.
#undef HALYARD_LINKED // it needs the private functions
#include "catch.hpp"

#include <halyard/detail/base/tuner.h>

#include <functional>

namespace {

struct Times {
    double own, whole = own;
};

// The way in use after so many rounds, where times(way, round) is what a round takes.
hy_impl_method outcome(const hy_impl_choices &choices, const std::function<Times(const hy_impl_method &, int)> &times,
                       int rounds = 100) {
    hy_impl_tuner tuner{};
    hy_impl_method way{};
    for (int round = 0; round < rounds; round++)
        if (hy_impl_tuner_choose(&tuner, &choices, choices.usual.threads, &way) != 0)
            hy_impl_tuner_record(&tuner, times(way, round).own, times(way, round).whole);
    REQUIRE(tuner.won == 1);
    return way;
}

hy_impl_choices four_threads_or_one() {
    hy_impl_choices choices{};
    choices.usual.stores = HY_STORES_PLAIN;
    choices.usual.threads = choices.more = 4;
    choices.fewer = 1;
    return choices;
}

} // namespace

TEST_CASE("the tuner keeps each change that wins by a margin, and no other") {
    hy_impl_choices choices = four_threads_or_one();
    choices.stores = choices.lending = 1;
    const hy_impl_method kept = outcome(choices, [](const hy_impl_method &way, int) {
        return Times{(way.stores == HY_STORES_STREAMING ? 0.8 : 1) * (way.threads == 1 ? 0.98 : 1) *
                     (way.lends ? 0.5 : 1)};
    });
    REQUIRE(kept.stores == HY_STORES_STREAMING);
    REQUIRE(kept.threads == 4);
    REQUIRE(kept.lends == 1);
}

TEST_CASE("a way that lost only to a burst of noise wins its place back") {
    const hy_impl_method kept = outcome(four_threads_or_one(), [](const hy_impl_method &way, int round) {
        return Times{(way.threads == 1 ? 2.0 : 1.0) * (round < 20 ? 5 : 1)};
    });
    REQUIRE(kept.threads == 4);
}

TEST_CASE("stores that MPI reads are judged by the whole round, and others by the rank's own work") {
    hy_impl_choices choices = four_threads_or_one();
    choices.stores = 1;
    choices.by_mpi = GENERATE(0, 1);
    const hy_impl_method kept = outcome(choices, [](const hy_impl_method &way, int) {
        return way.stores == HY_STORES_STREAMING ? Times{1, 5} : Times{2, 4};
    });
    REQUIRE(kept.stores == (choices.by_mpi ? HY_STORES_PLAIN : HY_STORES_STREAMING));
}

TEST_CASE("streaming stores take over from plain ones that become much slower") {
    struct Slump {
        double seconds, factor;
        int rounds, period;
        hy_stores expected;
    };
    const Slump slump = GENERATE(values<Slump>({
        {1e-4, 5, 4, 100, HY_STORES_STREAMING},
        {1e-4, 5, 2, 3, HY_STORES_STREAMING}, // most rounds
        {1e-4, 5, 3, 100, HY_STORES_PLAIN},   // bursts
        {1e-4, 3, 1, 1, HY_STORES_PLAIN},     // not far behind
        {1e-6, 5, 1, 1, HY_STORES_PLAIN},     // too short to time
    }));
    hy_impl_choices choices = four_threads_or_one();
    choices.stores = 1;
    const auto times = [&](const hy_impl_method &way, int round) {
        const bool slow = round >= 100 && round % slump.period < slump.rounds;
        return Times{slump.seconds * (way.stores == HY_STORES_STREAMING ? 2 : slow ? slump.factor : 1)};
    };
    REQUIRE(outcome(choices, times).stores == HY_STORES_PLAIN);
    REQUIRE(outcome(choices, times, 350).stores == slump.expected);
}
