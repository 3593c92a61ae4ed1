// Many arrays as one operation.
#include "catch.hpp"
#include "fake/ccl.hpp"
#include "fake/device.hpp"
#include "rig.hpp"

#include <algorithm>

using namespace hytest;

namespace {

Case many_arrays(hy_kind kind, int fields) {
    Case shape;
    shape.kind = kind;
    shape.counts = Counts::uneven;
    shape.fields = fields;
    shape.mixed_types = true;
    return shape;
}

int64_t transfers() {
    return collectives_started() + mpi::calls().count("Isend") + fake::ccl().calls.count("run");
}

} // namespace

// ctest also runs this case alone, so that nothing precedes it in the process.
TEST_CASE("a fused gather works as the very first call", "[first][gpu]") {
    std::vector<Way> reversed = covering_ways();
    std::reverse(reversed.begin(), reversed.end());
    for (const Way &way : reversed) {
        Rig rig(way);
        REQUIRE(rig.run(many_arrays(HY_ALLGATHER, thorough() ? 200 : 20)) == "");
    }
}

TEST_CASE("every operation fuses arrays with counts of their own, and each result lands in its own layout",
          "[fusion][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const bool in_place : {false, true}) {
            Case base;
            base.fields = in_place ? 4 : 14; // on both sides of the most that a kernel takes by value
            base.mixed_types = true;
            base.components = 2;
            base.in_place = in_place;
            base.phased = !in_place;
            base.result_layout = rank() % 2 == 0 ? Layout::planes : Layout::padded;
            for (const Case &shape : every_operation(base))
                if (thorough() || way.memory == HY_MEMORY_HOST || (shape.counts == Counts::even) == in_place)
                    REQUIRE(rig.run(shape) == "");
        }
    }
}

TEST_CASE("fused arrays that together pass the limits of shared memory are right", "[fusion][threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        Case base;
        base.fields = 9;
        base.points = 5000;
        base.threads = 2;
        for (const Case &shape : every_operation(base))
            REQUIRE(rig.run(shape) == "");
    }
}

TEST_CASE("fused arrays take one kernel each way, and at most one transfer for each rank besides the signatures",
          "[fusion][peers]") {
    const Tally &device = fake::device().calls;
    for (const Way &way : ways({way::staged, way::gpu_mpi, way::nccl})) {
        Rig rig(way);
        for (const hy_kind kind : {HY_REDUCE_SCATTER, HY_ALLGATHER, HY_ALLTOALL}) {
            Round round = rig.round(many_arrays(kind, thorough() ? 50 : 16));
            CAPTURE(kind);
            const int64_t launches = device.count("launch");
            const int64_t copies = device.count("copy");
            const int64_t before = transfers();
            REQUIRE_OK(round.exchange(rig.coll));
            REQUIRE(device.count("launch") - launches == 2);
            REQUIRE(device.count("copy") - copies <= 4); // the table of jobs and the staged data, each way
            REQUIRE(transfers() - before <= ranks() + (way.one_node() ? 0 : ranks() / 2 + 1));
            REQUIRE(round.differences() == "");
        }
    }
}
