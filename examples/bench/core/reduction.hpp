// Sums over threads and ranks, written by hand. Every thread of a team calls them and gets the result.
#ifndef BENCH_REDUCTION_HPP
#define BENCH_REDUCTION_HPP

#include "core/check.hpp"
#include "core/team.hpp"

#include <array>
#include <vector>

namespace bench {

// Each thread has a cache line of its own, and the master adds those up between two barriers.
template <size_t count>
class SlotSum {
public:
    using Values = std::array<double, count>;

    SlotSum(MPI_Comm comm, int threads) : comm_(comm), slots_(threads) {}

    Values operator()(Thread me, const Values &mine) {
        slots_[me.index].values = mine;
        me.barrier();
        if (me.master()) {
            Values sum{};
            for (int thread = 0; thread < me.size; ++thread)
                for (size_t k = 0; k < count; ++k)
                    sum[k] += slots_[thread].values[k];
            check(MPI_Allreduce(sum.data(), total_.values.data(), count, MPI_DOUBLE, MPI_SUM, comm_));
        }
        me.barrier();
        return total_.values;
    }

private:
    struct alignas(128) Slot {
        Values values{};
    };

    MPI_Comm comm_;
    std::vector<Slot> slots_;
    Slot total_;
};

} // namespace bench

#endif
