// Every operation, on every back end, against the model in support/round.cpp.
#include "catch.hpp"
#include "rig.hpp"

#include <algorithm>
#include <cmath>

using namespace hytest;

namespace {

void run_every_operation(Rig &rig, const Case &base) {
    for (const Case &shape : every_operation(base))
        REQUIRE(rig.run(shape) == "");
}

} // namespace

TEST_CASE("every operation is right in place or not, blocking or in phases, and takes the way it should",
          "[operations][core][gpu]") {
    for (const Way &way : every_way()) {
        Rig rig(way);
        for (int form = 0; form < 4; form++) {
            Case base;
            base.in_place = form % 2 == 1;
            base.phased = form / 2 == 1;
            base.root = form % ranks();
            base.spare = form;
            run_every_operation(rig, base);
        }
    }
}

TEST_CASE("every type reduces with every operation defined on it", "[types][core][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const auto &[type, op] : every_reduction()) {
            Case shape;
            shape.type = type;
            shape.op = op;
            // Long enough to reach MPI's own reductions, and with them the vectors in which some saturate.
            shape.points = way.shared_memory == HY_OFF ? 2100 / static_cast<int64_t>(element_size(type)) : 70;
            REQUIRE(rig.run(shape) == "");
            shape.kind = rig.step % 4 == 1 ? HY_REDUCE : HY_REDUCE_SCATTER;
            shape.counts = shape.kind == HY_REDUCE ? Counts::even : Counts::uneven;
            REQUIRE(rig.run(shape) == "");
        }
    }
}

TEST_CASE("every type can be moved, opaque elements of odd sizes too", "[types][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        Case base;
        base.type = HY_BYTES;
        base.element_bytes = 7;
        base.fields = HY_F64_LOC;
        base.mixed_types = true;
        for (const Case &shape : every_operation(base))
            if (!shape.reduces())
                REQUIRE(rig.run(shape) == "");
    }
}

TEST_CASE("zero counts with NULL arrays do nothing, and leave the collective in step", "[operations][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        Case base;
        base.points = 0;
        for (const bool in_place : {false, true}) {
            base.in_place = base.phased = in_place;
            for (const Case &shape : every_operation(base))
                REQUIRE(rig.run(shape, rig.place, rig.place) == "");
        }
        REQUIRE(rig.run(Case()) == "");
    }
}

TEST_CASE("fields may be strided or in planes, as each rank likes, and their padding is left alone",
          "[operations][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (int turn = 0; turn < 3; turn++) {
            Case base;
            base.components = 3;
            base.input_layout = static_cast<Layout>((turn + rank()) % 3);
            base.result_layout = static_cast<Layout>((turn + rank() + 1) % 3);
            base.in_place = turn == 2;
            run_every_operation(rig, base);
        }
    }
}

TEST_CASE("teams share every operation, and may differ in size between ranks", "[operations][threads][gpu]") {
    for (const Way &way : covering_ways()) {
        hy_options options{};
        options.share_bytes = 64;
        Rig rig(way, options);
        for (const bool phased : {false, true}) {
            Case base;
            base.points = 301;
            base.phased = phased;
            base.in_place = !phased;
            base.threads = 4 - rank() % 4;
            run_every_operation(rig, base);
        }
    }
}

TEST_CASE("sizes on both sides of 8 KiB and of 256 KiB are right, growing and shrinking", "[sizes][gpu]") {
    for (const Way &way : ways({way::shared, way::nodes, way::staged_shared, way::nccl})) {
        Rig rig(way);
        const bool host = way.memory == HY_MEMORY_HOST;
        // The limits may apply to a block, or to an array of one block for each rank.
        const int64_t parts = ranks();
        const std::vector<int64_t> near_limits = {
            1024 / parts, 1024 / parts + 1, 1024, 1025, 32768 / parts, 32768 / parts + 1, 32768, 32769, 70001, 3};
        int turn = 0, sizes = 0;
        for (const int64_t points : host ? near_limits : std::vector<int64_t>{1025, 32769, 3}) {
            Case base;
            base.points = points;
            base.in_place = points % 2 == 0;
            base.phased = sizes++ % 3 == 2;
            base.threads = points > 32768 ? 2 : 1;
            // Of the long ones, a quick run takes the allreduce, and the other operations in turn.
            for (const Case &shape : every_operation(base))
                if (points < 10000 || thorough() || shape.kind == HY_ALLREDUCE || ++turn % 5 == 0)
                    REQUIRE(rig.run(shape) == "");
        }
    }
}

TEST_CASE("between nodes, sizes on both sides of the longest payload are right, and the shorter use the node",
          "[sizes][peers]") {
    for (const Way &way : ways({way::nodes})) {
        Rig rig(way);
        for (const hy_kind kind : {HY_ALLREDUCE, HY_REDUCE, HY_BROADCAST}) {
            for (const int64_t more : {0, 1}) {
                Case shape;
                shape.kind = kind;
                shape.root = ranks() - 2;
                shape.points = (kind == HY_ALLREDUCE ? 4096 : 2048) + more;
                REQUIRE(rig.run(shape) == "");
                REQUIRE(rig.route() == (more == 0 ? HY_VIA_SHARED : HY_VIA_MPI));
            }
        }
    }
}

TEST_CASE("a reduction that MPI takes in several pieces is right, and has one NaN", "[sizes][peers]") {
    Rig rig(way::mpi);
    std::vector<double> values(8192 * std::max(ranks(), 16) + 3, 1);
    values.back() = rank() == 0 ? -NAN : NAN;
    const hy_field field = hy_field_of(values.data(), HY_F64, static_cast<int64_t>(values.size()));
    const int64_t before = collectives_started();
    REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(HY_SUM), &field, nullptr, 1));
    REQUIRE(collectives_started() - before == 2);
    REQUIRE(std::count(values.begin(), values.end(), ranks()) == field.points - 1);
    REQUIRE((std::isnan(values.back()) && !std::signbit(values.back())));
}

TEST_CASE("operations longer than the longest MPI message go in pieces", "[sizes][peers][gpu]") {
    for (const Way &way : ways({way::nodes, way::mpi, way::staged, way::gpu_mpi})) {
        hy_options options{};
        options.chunk_bytes = 1000;
        Rig rig(way, options);
        for (const bool in_place : {false, true}) {
            Case base;
            base.type = in_place ? HY_C64 : HY_I32;
            base.points = 333;
            base.components = 3;
            base.in_place = base.phased = in_place;
            run_every_operation(rig, base);
        }
    }
}

TEST_CASE("inputs and results may lie in any two spaces, each ordered on its own stream", "[spaces][gpu]") {
    const hy_memory memories[] = {HY_MEMORY_HOST, HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED};
    for (const Way &way : ways({way::staged_shared, way::gpu_mpi, way::nccl})) {
        Rig rig(way);
        Random random(first_seed());
        for (const hy_memory from : memories) {
            for (const hy_memory to : memories) {
                CAPTURE(from, to);
                const Place inputs = rig.ctx.place(from);
                const Place results = rig.ctx.place(to);
                Case base;
                base.delay = 1e-3;
                std::vector<Case> cases = every_operation(base);
                random.shuffle(cases);
                cases.resize(static_cast<size_t>(repeats(1, 10)));
                for (Case &shape : cases) {
                    shape.phased = random.one_in(2);
                    shape.fields = random.between(1, 2);
                    REQUIRE(rig.run(shape, inputs, results) == "");
                }
            }
        }
    }
}

TEST_CASE("ranks may want their results in different spaces", "[spaces][peers][gpu]") {
    for (const Way &way : device_ways()) {
        Rig rig(way);
        for (const Case &shape : every_operation())
            REQUIRE(rig.run(shape, rig.place, rank() % 2 == 0 ? Place() : rig.place) == "");
    }
}

TEST_CASE("a collective follows the kernel that writes its input, however late that is", "[spaces][gpu]") {
    for (const Way &way : device_ways()) {
        Rig rig(way);
        for (const bool phased : {false, true}) {
            Case shape;
            shape.phased = phased;
            shape.delay = rank() == (phased ? 0 : ranks() - 1) ? 0.01 : 0;
            REQUIRE(rig.run(shape) == "");
        }
    }
}

TEST_CASE("random operations agree with the model", "[property][threads][gpu]") {
    uint64_t seed = first_seed() << 32;
    for (const Way &way : covering_ways()) {
        for (const bool checked : {false, true}) {
            hy_options options{};
            options.check = checked ? HY_ON : HY_OFF;
            options.share_bytes = 256;
            options.chunk_bytes = checked ? 0 : 4000;
            Rig rig(way, options);
            const Jitter jitter(checked);
            for (int64_t left = repeats(12, 1000); left > 0; left--) {
                CAPTURE(++seed);
                REQUIRE(rig.run(random_case(seed), rig.place, rig.place) == "");
            }
        }
    }
}

TEST_CASE("a result too short for the discovered counts overflows on its rank alone", "[operations][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        Case shape;
        shape.kind = HY_ALLGATHER;
        shape.counts = Counts::discovered;
        shape.points = 500;
        shape.fields = 3;
        Round round = rig.round(shape);
        if (rank() == ranks() - 1) {
            for (hy_field &result : round.results)
                result.points -= result.points > 0 ? 1 : 0;
            REQUIRE(round.exchange(rig.coll) == HY_ERR_OVERFLOW);
            REQUIRE(round.found == round.counts);
            REQUIRE(round.changes() == "");
        } else {
            REQUIRE_OK(round.exchange(rig.coll));
            REQUIRE(round.differences() == "");
        }
        REQUIRE(rig.run(shape) == "");
    }
}

TEST_CASE("a reduce does not read the results of ranks other than the root", "[operations][peers][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        Case shape;
        shape.kind = HY_REDUCE;
        Round round = rig.round(shape);
        if (rank() != shape.root)
            round.results[0] = hy_field();
        REQUIRE_OK(round.exchange(rig.coll));
        REQUIRE(round.differences() == "");
    }
}

TEST_CASE("descriptors and counts may be overwritten once begin has returned", "[operations][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const Case &shape : every_operation()) {
            Round round = rig.round(shape);
            const Arguments kept = round;
            REQUIRE_OK(round.begin(rig.coll));
            round.inputs[0] = round.results[0] = hy_field();
            round.counts.assign(round.counts.size(), -1);
            round.recv_counts.assign(round.counts.size(), -1);
            REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            static_cast<Arguments &>(round) = kept;
            REQUIRE(round.differences() == "");
        }
    }
}

TEST_CASE("a collective that repeats its arguments sends the new values", "[operations][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const Layout layout : {Layout::dense, Layout::padded}) {
            Case base;
            base.input_layout = base.result_layout = layout;
            for (const Case &shape : every_operation(base)) {
                CAPTURE(shape.text());
                Round round = rig.round(shape);
                for (int turn = 0; turn < 3; turn++, round.refill()) {
                    REQUIRE_OK(round.exchange(rig.coll));
                    REQUIRE(round.differences() == "");
                }
            }
        }
    }
}

TEST_CASE("with the option buffered, inputs are free after begin and only end writes results", "[operations][gpu]") {
    for (const Way &way : covering_ways()) {
        hy_options options{};
        options.buffered = HY_ON;
        Rig rig(way, options);
        Case base;
        base.points = 2000;
        for (const Case &shape : every_operation(base)) {
            CAPTURE(shape.text());
            Round round = rig.round(shape);
            REQUIRE_OK(round.begin(rig.coll));
            round.spoil_inputs();
            test_until_done(rig.coll);
            REQUIRE(round.changes() == "");
            REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            REQUIRE(round.differences() == "");
        }
    }
}
