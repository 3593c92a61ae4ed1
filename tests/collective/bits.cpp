// Values that compare equal, or not at all, but differ in their bits: every rank must get the same ones.
#include "catch.hpp"
#include "rig.hpp"

#include <cmath>
#include <cstring>
#include <functional>
#include <string_view>

using namespace hytest;

namespace {

// Bit patterns of a real that is `Bits` wide.
template <typename Bits>
struct Format {
    static constexpr bool doubles = sizeof(Bits) == 8;
    static constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
    static constexpr Bits quiet = Bits{1} << (doubles ? 51 : 22);
    static constexpr Bits infinity = sign - 2 * quiet;
    static constexpr hy_type real = doubles ? HY_F64 : HY_F32, complex = doubles ? HY_C64 : HY_C32;

    static Bits nan_of(int of_rank) { return (of_rank % 2 == 0 ? 0 : sign) | infinity | quiet | (of_rank + 1); }
    static bool is_nan(Bits bits) { return (bits & ~sign) > infinity; }
};

// Element k of this rank's input is give(k). Odd ranks reduce in place. Requires that all get the same bits.
template <typename T, typename Give>
std::vector<T> allreduced(Rig &rig, hy_type type, hy_op op, size_t count, bool phased, Give give) {
    std::vector<T> values(count);
    for (size_t k = 0; k < count; k++)
        values[k] = give(static_cast<int>(k));
    Array input(rig.place, count * sizeof(T));
    Array result(rig.place, input.size());
    std::memcpy(input.image(), values.data(), input.size());
    input.store();
    const hy_field from = input.field(type);
    const hy_field to = (rank() % 2 == 1 ? input : result).field(type);
    if (phased) {
        REQUIRE_OK(hy_collective_begin(rig.coll, hy_solo(), hy_allreduce(op), &from, &to, 1));
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    } else {
        REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(op), &from, &to, 1));
    }
    std::memcpy(values.data(), fetch(rig.place, to.data, input.size()).data(), input.size());
    const std::string_view bytes(reinterpret_cast<const char *>(values.data()), input.size());
    REQUIRE(same_on_all_ranks(static_cast<int64_t>(std::hash<std::string_view>()(bytes) / 2)));
    return values;
}

// Each back end has its own ways for short, long and very long rounds.
template <typename Body>
void on_every_way(Body body) {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const size_t count : {6, 74,
                                   way.memory != HY_MEMORY_HOST   ? 2502
                                   : way.one_node() || thorough() ? 70002
                                                                  : 9006}) {
            for (const bool phased : {false, true}) {
                if (count > 10000 && phased && !thorough())
                    continue;
                CAPTURE(way.name, count, phased);
                body(rig, count, phased);
            }
        }
    }
}

// One rank, a different one for each element, holds `odd`; the others hold `usual`.
template <typename Bits>
void require_winner(Rig &rig, size_t count, bool phased, hy_op op, Bits odd, Bits usual) {
    CAPTURE(op, odd, usual);
    const auto give = [&](int k) { return k % ranks() == rank() ? odd : usual; };
    REQUIRE((allreduced<Bits>(rig, Format<Bits>::real, op, count, phased, give) == std::vector<Bits>(count, odd)));
}

template <typename Bits>
void require_extremes(Rig &rig, size_t count, bool phased) {
    using F = Format<Bits>;
    require_winner<Bits>(rig, count, phased, HY_MIN, F::sign, 0);
    require_winner<Bits>(rig, count, phased, HY_MAX, 0, F::sign);
    require_winner<Bits>(rig, count, phased, HY_MIN, F::sign | 1, F::sign);
    require_winner<Bits>(rig, count, phased, HY_MAX, 2, 1);
    for (const hy_op op : {HY_MIN, HY_MAX})
        require_winner<Bits>(rig, count, phased, op, F::nan_of(2), F::nan_of(0));
}

// Every pair of these meets, in each lane of a vector. They ascend, and the NaNs follow in the order of their bits.
template <typename Bits>
void require_all_pairs(Rig &rig, hy_op op) {
    using F = Format<Bits>;
    const std::vector<Bits> reals{F::sign | F::infinity,
                                  F::sign | 2,
                                  F::sign | 1,
                                  F::sign,
                                  0,
                                  1,
                                  2,
                                  F::infinity,
                                  F::infinity + 1,
                                  F::nan_of(0),
                                  F::sign | (F::infinity + 1),
                                  F::nan_of(1),
                                  ~Bits{0}};
    const size_t n = reals.size();
    const std::vector<Bits> found = allreduced<Bits>(rig, F::real, op, 8 * n * n, false,
                                                     [&](int k) { return reals[(rank() == 0 ? k : k / n) % n]; });
    for (size_t k = 0; k < found.size(); k++) {
        const size_t low = std::min(k % n, k / n % n), high = std::max(k % n, k / n % n);
        CAPTURE(op, k);
        REQUIRE(found[k] == reals[op == HY_MAX || F::is_nan(reals[high]) ? high : low]);
    }
}

// Elements 0 and 1 of every six are NaNs on all ranks. The others are the least subnormal, or -0.
template <typename Bits>
void require_one_nan(Rig &rig, size_t count, bool phased) {
    using F = Format<Bits>;
    const auto give = [](int k) { return k % 6 < 2 ? F::nan_of(rank()) : k % 6 < 4 ? Bits{1} : F::sign; };
    for (const hy_type type : {F::real, F::complex}) {
        for (const hy_op op : {HY_SUM, HY_PROD}) {
            CAPTURE(type, op);
            const std::vector<Bits> found = allreduced<Bits>(rig, type, op, count, phased, give);
            size_t wrong = 0;
            for (size_t k = 0; k < count; k++) {
                const Bits sum = k % 6 < 4 ? static_cast<Bits>(ranks()) : F::sign;
                wrong += (k % 6 < 2 ? F::is_nan(found[k]) : op == HY_PROD || found[k] == sum) ? 0 : 1;
            }
            REQUIRE(wrong == 0);
        }
    }
}

} // namespace

TEST_CASE("minima and maxima order zeros, subnormals and NaNs by their bits", "[bits][gpu]") {
    on_every_way([](Rig &rig, size_t count, bool phased) {
        require_extremes<uint32_t>(rig, count, phased);
        require_extremes<uint64_t>(rig, count, phased);
    });
}

TEST_CASE("long minima and maxima are right for every pair of special reals", "[bits][peers]") {
    Rig rig(covering_ways().front());
    for (const hy_op op : {HY_MIN, HY_MAX}) {
        require_all_pairs<uint32_t>(rig, op);
        require_all_pairs<uint64_t>(rig, op);
    }
}

TEST_CASE("a located minimum or maximum tells zeros apart, and takes the lowest location of a NaN", "[bits][gpu]") {
    using F = Format<uint64_t>;
    using Located = std::pair<uint64_t, int64_t>;
    on_every_way([](Rig &rig, size_t count, bool phased) {
        for (const hy_op op : {HY_MIN, HY_MAX}) {
            const uint64_t winner = op == HY_MIN ? F::sign : 0;
            const auto give = [&](int k) {
                const uint64_t zero = k / 2 % ranks() == rank() ? winner : winner ^ F::sign;
                return hy_i64_loc{static_cast<int64_t>(k % 2 == 0 ? zero : F::nan_of(rank())), rank()};
            };
            const auto found = allreduced<hy_i64_loc>(rig, HY_F64_LOC, op, count, phased, give);
            size_t wrong = 0;
            for (size_t k = 0; k < count; k++) {
                const Located right = k % 2 == 0 ? Located(winner, k / 2 % ranks()) : Located(F::nan_of(0), 0);
                wrong += Located(found[k].value, found[k].location) == right ? 0 : 1;
            }
            REQUIRE(wrong == 0);
        }
    });
}

TEST_CASE("sums and products of different NaNs give every rank the same one", "[bits][gpu]") {
    on_every_way([](Rig &rig, size_t count, bool phased) {
        require_one_nan<uint32_t>(rig, count, phased);
        require_one_nan<uint64_t>(rig, count, phased);
    });
}

TEST_CASE("complex products that round have the same bits on every rank", "[bits][gpu]") {
    on_every_way([](Rig &rig, size_t count, bool phased) {
        const auto give = [](int k) { return std::sin(1.0 + k + 0.37 * rank()); };
        allreduced<double>(rig, HY_C64, HY_PROD, count, phased, give);
        allreduced<float>(rig, HY_C32, HY_PROD, count, phased, [&](int k) { return static_cast<float>(give(k)); });
    });
}
