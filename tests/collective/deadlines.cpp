// Waits that last too long. Only rank 0 is impatient, and the others come once it has said so.
#include "catch.hpp"
#include "rig.hpp"

#include <utility>

using namespace hytest;

namespace {

hy_options impatient(double warn_seconds, double deadline_seconds) {
    hy_options options{};
    options.name = "residual";
    options.warn_seconds = rank() == 0 ? warn_seconds : -1;
    options.deadline_seconds = rank() == 0 ? deadline_seconds : 0;
    return options;
}

// Keeps the first warning about a round, and only then lets the other ranks go.
void release_on_warning(hy_status /*status*/, const char *message, void *user) {
    std::string &heard = *static_cast<std::string *>(user);
    if (heard.empty() && mentions(message, "in round")) {
        heard = message;
        barrier();
    }
}

} // namespace

TEST_CASE("a long wait names the collective, the round and whom it waits for, and goes on", "[peers][deadlines]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const auto &[points, phased] : {std::pair(5, false), {5, true}, {33000, false}, {33000, true}}) {
            CAPTURE(points, phased);
            std::string heard;
            hy_options options = impatient(0.005, 0);
            options.on_message = release_on_warning;
            options.on_message_user = &heard;
            hy_collective *coll = rig.add(MPI_COMM_WORLD, options);
            Case shape;
            shape.points = points;
            Round round = rig.round(shape);
            if (rank() != 0)
                barrier();
            REQUIRE_OK(phased ? round.begin(coll) : round.exchange(coll));
            if (phased)
                REQUIRE_OK(hy_collective_end(coll, hy_solo()));
            REQUIRE(round.differences() == "");
            if (rank() == 0)
                REQUIRE_MENTIONS(heard, "rank 0", "residual", "round 1", "for rank 1",
                                 "rank " + std::to_string(way.one_node() ? ranks() - 1 : 1));
            rig.drop(coll);
        }
    }
}

TEST_CASE("at the deadline every thread returns, the late ranks are told, and no data is written",
          "[peers][deadlines][threads]") {
    for (const Way &way : ways({way::shared, way::nodes, way::mpi, way::staged_shared})) {
        for (const bool phased : {false, true}) {
            Rig rig(way);
            rig.ctx.may_leak = true; // MPI cannot give a collective up, so it may keep the buffers
            hy_collective *coll = rig.add(MPI_COMM_WORLD, impatient(-1, 0.02));
            Round round = rig.round(Case());
            const auto run = [&](hy_team team) {
                if (!phased)
                    return round.exchange(coll, team);
                const hy_status begun = round.begin(coll, team);
                return begun == HY_OK ? hy_collective_end(coll, team) : begun;
            };
            if (rank() == 0) {
                Barrier together(3);
                const hy_status status = on_team(3, [&](hy_team team) {
                    together.wait();
                    return run(team);
                });
                REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_TIMEOUT, "residual", "deadline", "round 1");
            }
            barrier();
            if (rank() != 0)
                REQUIRE_REFUSED(rig.ctx.messages, run(hy_solo()), HY_ERR_PEER, "rank 0 gave up");
            barrier();
            REQUIRE_REFUSED(rig.ctx.messages, round.exchange(coll), rank() == 0 ? HY_ERR_TIMEOUT : HY_ERR_PEER,
                            "destroy");
            rig.drop(coll);
            REQUIRE(round.changes() == "");
            REQUIRE(rig.run(Case()) == "");
        }
    }
}

TEST_CASE("ranks without a deadline learn that one has given up on its own thread", "[peers][deadlines][threads]") {
    for (const Way &way : ways({way::shared, way::nodes, way::mpi, way::nccl})) {
        Rig rig(way);
        rig.ctx.may_leak = true; // a collective that failed keeps its communicators
        hy_collective *coll = rig.add(MPI_COMM_WORLD, impatient(-1, 0.02));
        Round round = rig.round(Case());
        REQUIRE_REFUSED(rig.ctx.messages, round.exchange(coll, hy_team_of(0, rank() == 0 ? 2 : 1)),
                        rank() == 0 ? HY_ERR_TIMEOUT : HY_ERR_PEER, rank() == 0 ? "thread 1" : "rank 0 gave up");
        barrier();
        REQUIRE(round.changes() == "");
    }
}

TEST_CASE("a thread that never gives its partial is named at the deadline", "[deadlines][threads]") {
    Rig rig(way::shared);
    rig.ctx.may_leak = true; // a collective that failed keeps its communicator
    hy_options options{};
    options.deadline_seconds = 0.05;
    hy_collective *coll = rig.add(MPI_COMM_SELF, options);
    double value = 3;
    REQUIRE_REFUSED(rig.ctx.messages, hy_allreduce_partials(coll, hy_team_of(0, 2), &value, &value, 1, HY_F64, HY_SUM),
                    HY_ERR_TIMEOUT, "thread 1");
    REQUIRE(value == 3);
}
