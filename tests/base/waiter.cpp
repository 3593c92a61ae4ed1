// When a wait sleeps, fed with made-up times.
#undef HALYARD_LINKED // it needs the private functions
#include "catch.hpp"

#include <halyard/detail/base/waiter.h>

TEST_CASE("a long wait sleeps between polls, but wakes for good as soon as a poll moves data") {
    hy_impl_log log{};
    hy_impl_waiter waiter = hy_impl_waiter_for(&log, "a late rank");
    const auto sleeps_at = [&](double now) {
        hy_impl_waiter_rest(&waiter, now);
        return waiter.woke > 0;
    };
    const double start = hy_impl_waiter_clock(&waiter);
    REQUIRE(!sleeps_at(start + 0.05));
    REQUIRE(sleeps_at(start + 0.15));
    waiter.woke = start + 0.16;
    REQUIRE(sleeps_at(start + 0.16 + 1e-6)); // a poll that found nothing
    waiter.woke = start + 0.17;
    REQUIRE(!sleeps_at(start + 0.17 + 1e-4)); // one that copied
    REQUIRE(!sleeps_at(start + 0.25));
    REQUIRE(sleeps_at(start + 0.3));
}
