// Sums of products of doubles in plain big integers, rounded once to nearest, ties to even.
#ifndef HYTEST_COLLECTIVE_EXACT_ORACLE_HPP
#define HYTEST_COLLECTIVE_EXACT_ORACLE_HPP

#include <string>
#include <vector>

namespace hytest {

// An empty `y` stands for ones. Every term must be finite.
double rounded_dot(const std::vector<double> &x, const std::vector<double> &y);

// Text that differs wherever the bits do, but is the same for every NaN.
std::string bits(double value);

} // namespace hytest

#endif
