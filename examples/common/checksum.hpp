// A checksum of bits that does not depend on how the values are spread over ranks, nor on their order.
#ifndef HALYARD_EXAMPLES_CHECKSUM_HPP
#define HALYARD_EXAMPLES_CHECKSUM_HPP

#include "error.hpp"

#include <cstdint>
#include <cstring>
#include <iomanip>
#include <sstream>

namespace example {

// The mixing step of the SplitMix64 generator: every bit of the input reaches every bit of the output.
inline uint64_t scramble(uint64_t bits) {
    bits += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
}

// A reproducible pseudo-random number from 0 to limit - 1.
inline int64_t random_below(int64_t limit, int64_t seed) {
    return static_cast<int64_t>(scramble(static_cast<uint64_t>(seed)) % static_cast<uint64_t>(limit));
}

class Checksum {
public:
    // `id` is the value's global index, so that a value in the wrong place changes the sum.
    void add(int64_t id, double value) {
        uint64_t bits = 0;
        std::memcpy(&bits, &value, sizeof bits);
        sum_ += scramble(scramble(static_cast<uint64_t>(id)) ^ bits);
    }

    // Collective. Sixteen hexadecimal digits.
    std::string over(MPI_Comm comm) const {
        uint64_t total = 0;
        check_mpi(MPI_Allreduce(&sum_, &total, 1, MPI_UINT64_T, MPI_SUM, comm));
        std::ostringstream text;
        text << std::hex << std::setfill('0') << std::setw(16) << total;
        return text.str();
    }

private:
    uint64_t sum_ = 0;
};

} // namespace example

#endif
