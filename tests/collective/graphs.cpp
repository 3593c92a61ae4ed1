// Rounds that are captured into a graph, and replayed.
#include "catch.hpp"
#include "rig.hpp"

#include <optional>

using namespace hytest;

TEST_CASE("every operation over NCCL is replayed from a graph, between ordinary rounds", "[graphs][gpu]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        Case base;
        for (const bool packed : {false, true}) {
            base.fields = packed ? 14 : 1;
            base.phased = packed;
            for (const Case &shape : every_operation(base)) {
                if (shape.counts == Counts::discovered)
                    continue;
                CAPTURE(shape.text());
                Round round = rig.round(shape);
                hy_status status = HY_OK;
                const Graph graph(rig.place.stream, [&] {
                    status = packed ? round.begin(rig.coll) : round.exchange(rig.coll);
                    status = packed && status == HY_OK ? hy_collective_end(rig.coll, hy_solo()) : status;
                });
                REQUIRE_OK(status);
                REQUIRE(round.changes() == "");
                graph.replay();
                REQUIRE(round.differences() == "");
                Case longer = shape;
                longer.fields = 2;
                longer.points = 300;
                REQUIRE(rig.run(longer) == "");
                round.refill();
                graph.replay();
                REQUIRE(round.differences() == "");
            }
        }
    }
}

TEST_CASE("a round that NCCL does not serve is refused under capture, and queues nothing", "[graphs][gpu][peers]") {
    for (const Way &way : ways({way::staged_shared, way::nccl})) {
        Rig rig(way);
        Case shape;
        shape.op = HY_MAX;
        Round round = rig.round(shape);
        double sum = 0;
        hy_status reduced = HY_OK, summed = HY_OK;
        REQUIRE(Graph(rig.place.stream, [&] {
                    reduced = round.exchange(rig.coll);
                    summed = hy_exact_sum(rig.coll, hy_solo(), round.inputs.data(), &sum);
                }).empty());
        REQUIRE(summed == reduced);
        REQUIRE_REFUSED(rig.ctx.messages, reduced, HY_ERR_ARGUMENT, "captur", way.nccl ? "NaNs" : "not attached",
                        "exact sums");
        REQUIRE(round.changes() == "");
        REQUIRE(rig.run(shape) == "");
    }
}

TEST_CASE("a begin that was refused under capture may be ended after it", "[graphs][gpu][peers]") {
    for (const Way &way : ways({way::staged_shared})) {
        Rig rig(way);
        Round round = rig.round(Case());
        hy_status begun = HY_OK;
        REQUIRE(Graph(rig.place.stream, [&] { begun = round.begin(rig.coll); }).empty());
        REQUIRE(hy_collective_end(rig.coll, hy_solo()) == begun);
        REQUIRE_REFUSED(rig.ctx.messages, begun, HY_ERR_ARGUMENT, "captur");
        REQUIRE(rig.run(Case()) == "");
    }
}

TEST_CASE("a round that only one rank captures fails on all", "[graphs][gpu][peers]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        Round round = rig.round(Case());
        hy_status status = HY_OK;
        if (rank() == 0)
            REQUIRE(Graph(rig.place.stream, [&] { status = round.exchange(rig.coll); }).empty());
        else
            status = round.exchange(rig.coll);
        REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_MISMATCH, "only one captures");
        REQUIRE(rig.run(Case()) == "");
    }
}

TEST_CASE("a context may end before a graph that uses its NCCL", "[graphs][gpu][peers]") {
    for (const Way &way : ways({way::nccl})) {
        std::optional<Graph> graph;
        Rig rig(way);
        Round round = rig.round(Case());
        graph.emplace(rig.place.stream, [&] { must(round.exchange(rig.coll)); });
        graph->replay();
        REQUIRE(round.differences() == "");
    }
}

TEST_CASE("a round in flight stands still while its stream is being captured", "[graphs][gpu]") {
    for (const Way &way : ways({way::staged_shared, way::nccl})) {
        Rig rig(way);
        Round round = rig.round(Case());
        REQUIRE_OK(round.begin(rig.coll));
        hy_status ended = HY_OK;
        REQUIRE(Graph(rig.place.stream, [&] { ended = hy_collective_end(rig.coll, hy_solo()); }).empty());
        REQUIRE_REFUSED(rig.ctx.messages, ended, HY_ERR_STATE, "captur");
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
        REQUIRE(round.differences() == "");
    }
}
