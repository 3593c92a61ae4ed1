// The oracle: every value is a formula of its global index, component and step, and everything else is poison.
#ifndef HYTEST_ORACLE_HPP
#define HYTEST_ORACLE_HPP

#include <halyard/field.h>

#include <utility>
#include <vector>

namespace hytest {

constexpr unsigned char poison = 0xdb;

uint64_t mix(uint64_t value);

// `step` tells rounds and fields apart.
uint64_t formula(int64_t id, int component, int64_t step);

// The size of one element; `opaque_bytes` counts for HY_BYTES only.
size_t element_size(hy_type type, int opaque_bytes = 0);

// Writes the element that `number` stands for. Integers and opaque elements use all their bits. Reals lie in [-2, 2)
// and use their whole mantissa, so a sum in another order has other bits.
void write_element(void *to, hy_type type, size_t size, uint64_t number);

// Fills an array with such elements, each a formula of its place and of `number`.
void write_elements(void *to, size_t bytes, hy_type type, uint64_t number);

// into = into op from, as field.h defines it.
void combine(void *into, const void *from, hy_type type, size_t size, hy_op op);

// The operations that field.h allows on a type, HY_REPLACE included.
std::vector<hy_op> operations_on(hy_type type);

// The same numbers with every compiler and standard library, so that a seed names one case everywhere.
class Random {
public:
    explicit Random(uint64_t seed) : state_(mix(seed)) {}

    uint64_t next() { return mix(state_++); }
    int64_t below(int64_t bound) { return static_cast<int64_t>(next() % static_cast<uint64_t>(bound)); }
    int between(int low, int high) { return low + static_cast<int>(below(high - low + 1)); }
    bool one_in(int cases) { return below(cases) == 0; }

    template <typename T>
    T pick(const std::vector<T> &choices) {
        return choices[next() % choices.size()];
    }

    template <typename T>
    void shuffle(std::vector<T> &items) {
        for (size_t left = items.size(); left > 1; left--)
            std::swap(items[left - 1], items[next() % left]);
    }

private:
    uint64_t state_;
};

} // namespace hytest

#endif
