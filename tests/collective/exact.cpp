// Exact sums and dot products, against big integers.
#include "catch.hpp"
#include "exact_oracle.hpp"
#include "fast_math.h"
#include "rig.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

using namespace hytest;

namespace {

using Terms = std::vector<double>;

// A sum if there is no y.
struct Problem {
    Terms x, y;
    double answer;
};

constexpr double tiny = DBL_TRUE_MIN;
constexpr double infinity = HUGE_VAL;
constexpr double not_a_number = NAN;

std::vector<Problem> hard_problems() {
    return {
        {{}, {}, 0},
        {{-0.0, -0.0}, {}, 0},
        {{-1.5, 1.5}, {}, 0},
        {{1e16, 1, -1e16, 1}, {}, 2},
        {{DBL_MAX, tiny, -DBL_MAX}, {}, tiny},
        // Ties go to the even neighbour, unless anything at all breaks them.
        {{1, 0x1p-53}, {}, 1},
        {{1, 0x1p-52, 0x1p-53}, {}, 1 + 0x1p-51},
        {{1, 0x1p-53, tiny}, {}, 1 + 0x1p-52},
        {{-1, -0x1p-53, -tiny}, {}, -1 - 0x1p-52},
        {{1, 0x1p-52, 0x1p-53, -tiny}, {}, 1 + 0x1p-52},
        {{1, -0x1p-54}, {}, 1},
        {{1, -0x1p-54, -tiny}, {}, 1 - 0x1p-53},
        {{2 - 0x1p-52, 0x1p-53}, {}, 2},
        {{tiny, tiny, tiny}, {}, 3 * tiny},
        {{DBL_MIN, -tiny}, {}, DBL_MIN - tiny},
        {{DBL_MIN - tiny, tiny}, {}, DBL_MIN},
        {{DBL_MAX, DBL_MAX, -DBL_MAX}, {}, DBL_MAX},
        {{DBL_MAX, DBL_MAX}, {}, infinity},
        {{-DBL_MAX, -0x1p970}, {}, -infinity},
        {{DBL_MAX, 0x1p970, -tiny}, {}, DBL_MAX},
        {{1, not_a_number, 3}, {}, not_a_number},
        {{infinity, 1, -infinity}, {}, not_a_number},
        {{infinity, -DBL_MAX, -DBL_MAX, infinity}, {}, infinity},
        {{1, -infinity}, {}, -infinity},
        // Products are not rounded, and may lie outside the range of doubles.
        {{1 + 0x1p-52, -1}, {1 - 0x1p-52, 1}, -0x1p-104},
        {{DBL_MAX, 3, DBL_MAX}, {DBL_MAX, 7, -DBL_MAX}, 21},
        {{DBL_MAX}, {-2}, -infinity},
        {{tiny}, {0x1p1000}, 0x1p-74},
        {{tiny}, {0.5}, 0},
        {{tiny}, {1.5}, 2 * tiny},
        {{tiny, tiny}, {0.5, tiny}, tiny},
        {{tiny, tiny, tiny, tiny}, {0.25, 0.25, 0.25, 0.25}, tiny},
        {{1, 0x1p-53, tiny}, {1, 1, tiny}, 1 + 0x1p-52},
        {{0, -1}, {-1, 0}, 0},
        {{1, 0}, {1, infinity}, not_a_number},
        {{not_a_number}, {0}, not_a_number},
        {{infinity, 1}, {-tiny, 1}, -infinity},
        {{-infinity, infinity}, {-1, 1}, infinity},
        {{infinity, infinity}, {-1, 1}, not_a_number},
    };
}

// Terms of every size within `spread` powers of two, most of which cancel.
Problem random_problem(uint64_t seed, int64_t terms, int spread, bool dot) {
    Random random(seed);
    const auto draw = [&](int most) {
        return std::ldexp(static_cast<double>(random.next() >> 11), random.between(-most, most) - 53) *
               (random.one_in(2) ? 1 : -1);
    };
    std::vector<std::pair<double, double>> pairs;
    while (static_cast<int64_t>(pairs.size()) < terms) {
        const bool cancels = !random.one_in(4);
        const auto pair = std::pair(draw(cancels ? spread : spread / 8), draw(cancels ? spread : spread / 8));
        pairs.push_back(pair);
        if (cancels)
            pairs.emplace_back(-pair.first, pair.second);
    }
    random.shuffle(pairs);
    Problem problem{};
    for (const auto &[x, y] : pairs) {
        problem.x.push_back(x);
        if (dot)
            problem.y.push_back(y);
    }
    problem.answer = rounded_dot(problem.x, problem.y);
    return problem;
}

// This rank's terms, dealt at random; a third of the time they all go to one rank. Any gaps between them hold NaN.
class Share {
public:
    Share(const Terms &terms, const Place &place, uint64_t deal, int stride)
        : array_(place, terms.size() * stride * sizeof(double)), field(array_.field(HY_F64)) {
        std::memset(array_.image(), 0xff, array_.size());
        field.points = 0;
        field.strides[0] = stride;
        for (size_t k = 0; k < terms.size(); k++)
            if (static_cast<int>(mix(deal + (deal % 3 == 0 ? 0 : k)) % ranks()) == rank())
                std::memcpy(array_.image() + field.points++ * stride * sizeof(double), &terms[k], sizeof(double));
        field.data = field.points > 0 ? field.data : nullptr;
        array_.store();
    }

private:
    Array array_;

public:
    hy_field field;
};

std::string solve(Rig &rig, const Problem &problem, int threads) {
    const auto deal = static_cast<uint64_t>(++rig.step);
    const Share x(problem.x, rig.place, deal, deal % 4 == 1 ? 3 : 1);
    const Share y(problem.y, rig.place, deal, deal % 5 == 1 ? 2 : 1);
    Terms results(threads, -7);
    const hy_status status = on_team(threads, [&](hy_team team) {
        double *result = &results[team.thread];
        team = team.size == 1 ? hy_solo() : team;
        return problem.y.empty() ? hy_exact_sum(rig.coll, team, &x.field, result)
                                 : hy_exact_dot(rig.coll, team, &x.field, &y.field, result);
    });
    for (const double result : results)
        if (status != HY_OK || bits(result) != bits(results[0]))
            return std::string("threads differ, or the status is ") + hy_status_name(status);
    return bits(results[0]);
}

std::vector<Way> exact_ways() {
    return ways({way::shared, way::nodes, way::mpi, way::staged_shared, way::gpu_mpi, way::nccl});
}

} // namespace

TEST_CASE("the big-integer oracle gives the answers that are known") {
    const auto finite = [](const Terms &terms) {
        return std::all_of(terms.begin(), terms.end(), [](double term) { return std::isfinite(term); });
    };
    for (const Problem &problem : hard_problems())
        if (finite(problem.x) && finite(problem.y))
            REQUIRE(bits(rounded_dot(problem.x, problem.y)) == bits(problem.answer));
}

TEST_CASE("exact sums survive cancellation, ties, subnormals, overflow, NaN and infinities", "[exact][gpu]") {
    for (const Way &way : exact_ways()) {
        Rig rig(way);
        for (const Problem &problem : hard_problems()) {
            CAPTURE(problem.x, problem.y);
            REQUIRE(solve(rig, problem, 1 + static_cast<int>(rig.step + rank()) % 2) == bits(problem.answer));
        }
    }
}

TEST_CASE("exact sums are correctly rounded however the terms are dealt to ranks and threads",
          "[exact][threads][gpu]") {
    std::vector<Problem> problems;
    for (const int spread : {0, 30, 300, 1023})
        for (const int64_t terms : {9, 1000, 20011})
            for (const bool dot : {false, true})
                if (thorough() || terms < 20000 || spread == (dot ? 30 : 1023))
                    problems.push_back(random_problem(first_seed() + problems.size(), terms, spread, dot));
    for (const Way &way : exact_ways()) {
        hy_options options{};
        options.share_bytes = 512;
        Rig rig(way, options);
        for (const Problem &problem : problems) {
            CAPTURE(rig.step, problem.x.size(), problem.y.size());
            REQUIRE(solve(rig, problem, 1 + static_cast<int>(rig.step / 2 + rank()) % 4) == bits(problem.answer));
        }
    }
}

TEST_CASE("very many equal terms with every bit set overflow no accumulator", "[exact][gpu]") {
    const size_t terms = size_t{1} << 18;
    const double full = 0x1.fffffffffffffp0;
    for (const Way &way : ways({way::shared, way::staged_shared})) {
        Rig rig(way);
        for (const int power :
             thorough() ? std::vector<int>{0, 13, 31} : std::vector<int>{way.memory == HY_MEMORY_HOST ? 31 : 0}) {
            const double term = std::ldexp(power % 2 == 0 ? full : -full, power);
            REQUIRE(solve(rig, {Terms(terms, term), {}, 0}, 1) == bits(term * terms));
            REQUIRE(solve(rig, {Terms(terms, term), Terms(terms, full), 0}, 1) == bits(term * full * terms));
        }
    }
}

TEST_CASE("an exact sum takes every component, in any layout and space, and its result may be NULL", "[exact][gpu]") {
    for (const Way &way : ways({way::staged_shared})) {
        Rig rig(way);
        for (const hy_memory memory : {HY_MEMORY_HOST, HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED}) {
            const Place place = rig.ctx.place(memory);
            const Terms values = {1, 2, 3, 4, 5, 6, 7, 8};
            Array array(place, values.size() * sizeof(double));
            std::memcpy(array.image(), values.data(), array.size());
            if (place.device != nullptr)
                place.device->delay(place.stream, 0.01);
            array.store();
            hy_field pairs = array.field(HY_F64, 2);
            pairs.points = 3;
            hy_field planes = pairs;
            planes.component_stride = 5;

            double result = 0;
            REQUIRE_OK(hy_exact_sum(rig.coll, hy_solo(), &planes, &result));
            REQUIRE(result == ranks() * (1 + 2 + 3 + 6 + 7 + 8));
            REQUIRE_OK(hy_exact_dot(rig.coll, hy_solo(), &pairs, &planes, rank() == 1 ? nullptr : &result));
            REQUIRE((rank() == 1 || result == ranks() * (1 * 1 + 2 * 6 + 3 * 2 + 4 * 7 + 5 * 3 + 6 * 8)));
            REQUIRE(array.differences() == "");
        }
    }
}

TEST_CASE("a file compiled with -ffast-math gets the same exact sums", "[exact]") {
    Rig rig(way::shared);
    std::vector<Problem> problems = hard_problems();
    for (const int spread : {0, 30, 1023})
        for (const bool dot : {false, true})
            problems.push_back(random_problem(first_seed() + problems.size(), 5000, spread, dot));
    problems.push_back({Terms(5000, tiny), {}, 5000 * tiny});
    problems.push_back({Terms(5000, tiny), Terms(5000, 0x1p1000), 5000 * 0x1p-74});
    for (const Problem &problem : problems) {
        const Share x(problem.x, rig.place, ++rig.step, 1);
        const Share y(problem.y, rig.place, rig.step, 1);
        double result = -7;
        CAPTURE(rig.step);
        REQUIRE_OK(hytest_fast_math_dot(rig.coll, &x.field, problem.y.empty() ? nullptr : &y.field, &result));
        REQUIRE(bits(result) == bits(problem.answer));
    }
}
