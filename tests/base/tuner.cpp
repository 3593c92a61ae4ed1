// The tuner, fed with made-up times.
#include "catch.hpp"

#include <halyard/detail/base/tuner.h>

#include <functional>

namespace {

// The way that is kept after all trials, where seconds(way, round) is what a round takes.
hy_impl_way outcome(const hy_impl_choices &choices, const std::function<double(const hy_impl_way &, int)> &seconds) {
    hy_impl_tuner tuner{};
    hy_impl_way way{};
    for (int round = 0; tuner.won == 0; round++)
        if (hy_impl_tuner_choose(&tuner, &choices, choices.usual.threads, &way) != 0)
            hy_impl_tuner_record(&tuner, seconds(way, round), seconds(way, round));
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
    const hy_impl_way kept = outcome(choices, [](const hy_impl_way &way, int) {
        return (way.stores == HY_STORES_STREAMING ? 0.8 : 1) * (way.threads == 1 ? 0.98 : 1) * (way.lends ? 0.5 : 1);
    });
    REQUIRE(kept.stores == HY_STORES_STREAMING);
    REQUIRE(kept.threads == 4);
    REQUIRE(kept.lends == 1);
}

TEST_CASE("a way that lost only to a burst of noise wins its place back") {
    const hy_impl_way kept = outcome(four_threads_or_one(), [](const hy_impl_way &way, int round) {
        return (way.threads == 1 ? 2 : 1) * (round < 20 ? 5 : 1);
    });
    REQUIRE(kept.threads == 4);
}
