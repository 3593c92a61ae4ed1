// Accumulation: ghosts into their owners.
#include "halo/testing.hpp"

#include <cmath>
#include <cstring>

using namespace hytest;

namespace {

// Every rank mirrors the first 40 points of every rank, some of them twice in one link.
Pattern all_to_all() {
    Pattern pattern{Indices(ranks(), 40 + 60 * ranks()), {}};
    Indices sent = sequence(0, 40);
    sent.resize(60, 5);
    for (int owner = 0; owner < ranks(); owner++)
        for (int holder = ranks() - 1; holder >= 0; holder--)
            pattern.edges.push_back({owner, holder, sent, sequence(40 + 60 * owner, 60)});
    return pattern;
}

} // namespace

TEST_CASE("every type accumulates with every operation defined on it, and ghosts keep their values", "[gpu]") {
    Rig rig(real_device() ? way("IPC") : way(GENERATE("shared memory", "MPI in place", "IPC")));
    const Pattern pattern = all_to_all();
    const Halo halo(rig.ctx, pattern);
    for (int number = HY_BYTES; number <= HY_F64_LOC; number++) {
        const auto type = static_cast<hy_type>(number);
        Fields fields(rig.place, pattern, {{type, 2}});
        for (const hy_op op : operations_on(type)) {
            if (op == HY_PROD && (type == HY_C32 || type == HY_C64))
                continue; // fused multiplication changes the bits; the next case has exact products
            CAPTURE(type, op);
            fields.fill();
            REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), fields.data(), 1, op));
            fields.expect_accumulation(op);
            REQUIRE(fields.differences() == "");
        }
    }
}

TEST_CASE("complex products, NaNs and logical operations come out as documented", "[gpu]") {
    Rig rig(way(GENERATE("shared memory", "IPC")));
    const Halo halo(rig.ctx, ring(1, true)); // points 0 and 1 have ghosts 3 and 2 on the neighbours
    const auto accumulated = [&](hy_type type, hy_op op, auto values) {
        Array array(rig.place, values.size() * sizeof values[0]);
        std::memcpy(array.image(), values.data(), array.size());
        array.store();
        const hy_field field = array.field(type);
        REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), &field, 1, op));
        array.load();
        std::memcpy(values.data(), array.image(), array.size());
        values.resize(values.size() / 2);
        return values;
    };
    using Reals = std::vector<double>;
    using Floats = std::vector<float>;
    using Integers = std::vector<int32_t>;
    REQUIRE(accumulated(HY_C64, HY_PROD, Reals{1, 2, 0, 1, 0, 1, 3, 4}) == Reals{-5, 10, -1, 0});
    REQUIRE(accumulated(HY_C32, HY_PROD, Floats{1, 2, 0, 1, 0, 1, 3, 4}) == Floats{-5, 10, -1, 0});
    REQUIRE(accumulated(HY_I32, HY_LAND, Integers{6, 4, 0, 9}) == Integers{1, 0});
    REQUIRE(accumulated(HY_I32, HY_LOR, Integers{0, 0, 0, 9}) == Integers{1, 0});
    for (const hy_op op : {HY_MIN, HY_MAX})
        for (const double result : accumulated(HY_F64, op, Reals{1, std::nan(""), 3, std::nan("")}))
            REQUIRE(std::isnan(result));
}

TEST_CASE("sums are formed in the order of the links, whichever rank is late and however many threads help", "[gpu]") {
    Rig rig(EACH(main_ways()));
    hy_options options{};
    options.share_bytes = 1;
    Problem problem(rig, all_to_all(), {{HY_F32, 3}, {HY_C64}}, options);
    for (int round = 0; round < ranks() + 4; round++) {
        problem.fields.fill();
        sleep_seconds(rank() == round % ranks() ? 0.002 : 0);
        REQUIRE_OK(on_team(1 + round % 3, [&](hy_team team) {
            return hy_halo_accumulate(problem.halo, team, problem.fields.data(), 2, HY_SUM);
        }));
        problem.fields.expect_accumulation(HY_SUM);
        REQUIRE(problem.fields.differences() == "");
    }
}

TEST_CASE("owners may be written between accumulate_begin and end", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const size_t count = 200;
    const Halo halo(rig.ctx, ring(count, true));
    Array array(rig.place, 4 * count);
    const hy_field field = array.field(HY_U8);
    for (int round = 0; round < rounds_to_settle; round++) {
        std::memset(array.image(), 1 + round, 4 * count);
        array.store();
        REQUIRE_OK(hy_halo_accumulate_begin(halo, hy_solo(), &field, 1, HY_SUM));
        for (int done = 0, polls = 0; done == 0 && polls < 100; polls++)
            REQUIRE_OK(hy_halo_test(halo, &done));
        array.snapshot();
        std::memset(array.image(), 100, 2 * count);
        array.store(0, 2 * count, rig.place.stream);
        REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        std::memset(array.image(), 101 + round, 2 * count);
        REQUIRE(array.differences() == "");
    }
}
