// The 2-norm of a vector that is spread over ranks.
#ifndef HALYARD_EXAMPLES_NORM_HPP
#define HALYARD_EXAMPLES_NORM_HPP

#include <halyard/halyard.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace example {

// Collective. The square of 1e170 or 1e-170 is no double, so the values are first scaled by a power of two, which
// rounds nothing. The bits do not depend on how the values are spread.
inline double norm(hy_collective *sums, std::vector<double> values) {
    double largest = 0;
    for (const double value : values)
        largest = std::max(largest, std::abs(value));
    HY_CHECK(hy_allreduce_partials(sums, hy_solo(), &largest, &largest, 1, HY_F64, HY_MAX));
    const int exponent = largest > 0 && std::isfinite(largest) ? std::ilogb(largest) : 0;
    for (double &value : values)
        value = std::ldexp(value, -exponent);

    const hy_field scaled = hy_field_of(values.data(), HY_F64, static_cast<int64_t>(values.size()));
    double squares = 0;
    HY_CHECK(hy_exact_dot(sums, hy_solo(), &scaled, &scaled, &squares));
    return std::ldexp(std::sqrt(squares), exponent);
}

} // namespace example

#endif
