// One thread's view of the team that runs a method.
#ifndef BENCH_TEAM_HPP
#define BENCH_TEAM_HPP

#include <halyard/team.h>

#include <cstdint>

namespace bench {

struct Range {
    int64_t begin, end;
};

struct Thread {
    int index = 0, size = 1;

    bool master() const { return index == 0; }
    hy_team team() const { return hy_team_of(index, size); }

    // This thread's part of `count` items under a static schedule.
    Range share(int64_t count) const {
        return size == 1 ? Range{0, count} : Range{count * index / size, count * (index + 1) / size};
    }

    // libgomp enters the kernel even for the barrier of a team of one, which a hand-written code would leave out.
    void barrier() const {
        if (size > 1) {
#pragma omp barrier
        }
    }
};

} // namespace bench

#endif
