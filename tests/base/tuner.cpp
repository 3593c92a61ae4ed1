// The tuner, fed with made-up times.
#undef HALYARD_LINKED // it needs the private functions
#include "catch.hpp"

#include <halyard/detail/base/tuner.h>

#include <functional>

namespace {

struct Times {
    double own, whole = own;
};

// The method in use after so many rounds, where times(method, round) is what a round takes.
hy_impl_method outcome(const hy_impl_choices &choices, const std::function<Times(const hy_impl_method &, int)> &times,
                       int rounds = 100) {
    hy_impl_tuner tuner{};
    hy_impl_method method{};
    for (int round = 0; round < rounds; round++)
        if (hy_impl_tuner_choose(&tuner, &choices, choices.usual.threads, &method) != 0)
            hy_impl_tuner_record(&tuner, times(method, round).own, times(method, round).whole);
    REQUIRE(tuner.won == 1);
    return method;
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
    choices.stores = choices.direct_reads = 1;
    const hy_impl_method kept = outcome(choices, [](const hy_impl_method &method, int) {
        return Times{(method.stores == HY_STORES_STREAMING ? 0.8 : 1) * (method.threads == 1 ? 0.98 : 1) *
                     (method.direct_reads ? 0.5 : 1)};
    });
    REQUIRE(kept.stores == HY_STORES_STREAMING);
    REQUIRE(kept.threads == 4);
    REQUIRE(kept.direct_reads == 1);
}

TEST_CASE("where streaming stores are usual, plain ones must win by a margin") {
    hy_impl_choices choices = four_threads_or_one();
    choices.stores = 1;
    choices.usual.stores = HY_STORES_STREAMING;
    const double plain = GENERATE(0.8, 0.98);
    const hy_impl_method kept = outcome(choices, [=](const hy_impl_method &method, int) {
        return Times{method.stores == HY_STORES_PLAIN ? plain : 1};
    });
    REQUIRE(kept.stores == (plain < 0.9 ? HY_STORES_PLAIN : HY_STORES_STREAMING));
}

TEST_CASE("a method that lost to a burst of noise wins its place back at the next trials") {
    const auto times = [](const hy_impl_method &method, int round) {
        return Times{(method.threads == 1 ? 2.0 : 1.0) * (round < 20 ? 5 : 1)};
    };
    REQUIRE(outcome(four_threads_or_one(), times).threads == 1);
    REQUIRE(outcome(four_threads_or_one(), times, HY_IMPL_TUNE_PERIOD + 100).threads == 4);
}

TEST_CASE("stores that MPI reads are judged by the whole round, and others by the rank's own work") {
    hy_impl_choices choices = four_threads_or_one();
    choices.stores = 1;
    choices.by_mpi = GENERATE(0, 1);
    const hy_impl_method kept = outcome(choices, [](const hy_impl_method &method, int) {
        return method.stores == HY_STORES_STREAMING ? Times{1, 5} : Times{2, 4};
    });
    REQUIRE(kept.stores == (choices.by_mpi ? HY_STORES_PLAIN : HY_STORES_STREAMING));
}

TEST_CASE("a host does not credit its stores with what a device's staging has gained") {
    hy_impl_choices choices[2] = {};
    hy_impl_tuner tuners[2] = {};
    hy_impl_method methods[2] = {};
    choices[0].stores = choices[0].by_mpi = choices[1].staging = 1;
    for (int round = 0; round < HY_IMPL_TUNE_PERIOD + 100; round++) {
        const int timed[2] = {hy_impl_tuner_choose(&tuners[0], &choices[0], 1, &methods[0]),
                              hy_impl_tuner_choose(&tuners[1], &choices[1], 1, &methods[1])};
        const double whole = (methods[0].stores == HY_STORES_STREAMING ? 1.2 : 1) * (methods[1].stages != 0 ? 1 : 3);
        for (int k = 0; k < 2; k++)
            if (timed[k] != 0)
                hy_impl_tuner_record(&tuners[k], 1, whole);
        if (tuners[0].won != 0) {
            REQUIRE(methods[0].stores != HY_STORES_STREAMING);
            REQUIRE(methods[1].stages == 1);
        }
    }
}
