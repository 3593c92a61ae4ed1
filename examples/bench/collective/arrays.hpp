// The inputs and results of a collective case, on the host or a device, with the formula that checks them.
#ifndef BENCH_ARRAYS_HPP
#define BENCH_ARRAYS_HPP

#include "core/session.hpp"

namespace bench {

// Reductions are sums of doubles, or on the host the minima of an allreduce, and rank 0 is the root. A broadcast is in
// place.
class Arrays final : public Workload {
public:
    const hy_kind kind;
    const bool minima;
    const int count; // of arrays
    const int block; // doubles: the count that MPI takes
    const int64_t input_points, result_points;

    // Each array has about `bytes` in its input or its result, whichever is longer.
    Arrays(Session &session, const hy_operation &operation, int64_t bytes, int arrays);

    double *input(int a) const { return inputs_.get() + a * (input_points + gap); }
    double *result(int a) const { return kind == HY_BROADCAST ? input(a) : results_.get() + a * (result_points + gap); }

    // Does this rank give anything, and get anything?
    bool gives() const { return kind != HY_BROADCAST || session_.rank == 0; }
    bool gets() const { return kind == HY_BROADCAST ? session_.rank != 0 : kind != HY_REDUCE || session_.rank == 0; }

    void rewrite(Thread me, int64_t step) override;
    bool verify(int64_t step) override;

private:
    static constexpr int64_t gap = 32; // keeps the arrays apart, as separate allocations would be

    bool holds_expected(int a, const double *values, int64_t step) const;

    Session &session_;
    std::shared_ptr<double> inputs_, results_;
};

// Doubles in the session's space, not initialised.
std::shared_ptr<double> allocate_doubles(Session &session, int64_t count);

hy_field field_in(const Session &session, double *data, int64_t points);

} // namespace bench

#endif
