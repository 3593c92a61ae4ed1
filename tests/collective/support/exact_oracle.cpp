#include "exact_oracle.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <sstream>

namespace hytest {
namespace {

// Digit k is the number of times that 2^(k - point) was added, until carry() makes it a bit.
constexpr int point = 2300;
using Digits = std::array<int64_t, 4500>;

// Returns the sign; a negative number is left in two's complement.
bool carry(Digits &digits) {
    int64_t over = 0;
    for (int64_t &digit : digits) {
        const int64_t sum = digit + over;
        digit = sum % 2 != 0 ? 1 : 0;
        over = (sum - digit) / 2;
    }
    return over < 0;
}

// Long multiplication, in digits of 18 bits.
void add_product(Digits &digits, double x, double y) {
    constexpr int width = 18;
    constexpr int64_t base = int64_t{1} << width;
    int x_power = 0;
    int y_power = 0;
    const auto a = static_cast<int64_t>(std::ldexp(std::frexp(x, &x_power), 53));
    const auto b = static_cast<int64_t>(std::ldexp(std::frexp(y, &y_power), 53));
    const int lowest = point + x_power + y_power - 2 * 53;
    for (int64_t i = 0, left = a; left != 0; i++, left /= base)
        for (int64_t j = 0, right = b; right != 0; j++, right /= base)
            digits.at(lowest + (i + j) * width) += left % base * (right % base);
}

} // namespace

double rounded_dot(const std::vector<double> &x, const std::vector<double> &y) {
    Digits digits{};
    for (size_t k = 0; k < x.size(); k++)
        add_product(digits, x[k], y.empty() ? 1 : y[k]);
    Digits trial = digits;
    const bool negative = carry(trial);
    for (int64_t &digit : digits)
        digit = negative ? -digit : digit;
    carry(digits);

    const auto top = static_cast<int>(digits.rend() - std::find(digits.rbegin(), digits.rend(), 1)) - 1;
    const int last = std::max(top - 52, point - 1074);
    int64_t kept = 0;
    for (int k = top; k >= last; k--)
        kept = 2 * kept + digits[k];
    const bool beyond_half = std::count(digits.begin(), digits.begin() + last - 1, 1) > 0;
    if (digits[last - 1] == 1 && (beyond_half || kept % 2 == 1))
        kept++;
    const double size = std::ldexp(static_cast<double>(kept), last - point);
    return negative ? -size : size;
}

std::string bits(double value) {
    std::ostringstream text;
    text << std::hexfloat << value;
    return std::isnan(value) ? "NaN" : text.str();
}

} // namespace hytest
