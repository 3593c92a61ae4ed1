// All that a file of halo tests needs.
//
// Tags: [peers] needs two ranks or more, [threads] is worth running at every thread level, [gpu] also runs on a real
// device, and [long] runs only on demand. Every case holds at any thread level, and on any number of ranks.
#ifndef HYTEST_HALO_TESTING_HPP
#define HYTEST_HALO_TESTING_HPP

#include "../catch.hpp"
#include "../fake/device.hpp"
#include "../nccl.hpp"
#include "../run.hpp"
#include "../system.hpp"
#include "../teams.hpp"
#include "grids.hpp"
#include "rig.hpp"

// Runs the test case once for each of these ways that falls to this run.
#define EACH(...) GENERATE(from_range(hytest::share_of(__VA_ARGS__, __LINE__)))

namespace hytest {

// Neither begin nor end may wait for the device.
inline void require_round_on_held_stream(const Rig &rig, Problem &problem) {
    problem.fields.fill();
    {
        const Hold hold(rig.place);
        REQUIRE_OK(problem.begin());
        REQUIRE_OK(problem.end());
        REQUIRE(!device().idle(rig.place.stream));
        barrier();
    }
    REQUIRE(problem.check_exchanged() == "");
}

} // namespace hytest

#endif
