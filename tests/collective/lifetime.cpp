// What collectives take and give back.
#include "catch.hpp"
#include "fake/ccl.hpp"
#include "fake/device.hpp"
#include "rig.hpp"
#include "system.hpp"

#include <deque>

using namespace hytest;

namespace {

int64_t acquisitions() {
    int64_t total = os::calls().count() + mpi::communicators_made() + fake::ccl().calls.count("create");
    for (const char *name : {"allocate", "pin", "stream_create", "event_create"})
        total += fake::device().calls.count(name);
    return total + mpi::calls().count("Op_create") + mpi::calls().count("Type_commit");
}

} // namespace

TEST_CASE("steady state allocates nothing, though one collective takes every operation in turn", "[lifetime]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        Case base;
        base.fields = 2;
        base.points = 600;
        std::deque<Round> rounds;
        for (const Case &shape : every_operation(base))
            rounds.emplace_back(shape, rig.place, rig.place, ++rig.step);
        const auto everything = [&](hy_team team) {
            for (const Round &round : rounds) {
                must(round.exchange(rig.coll, team), "hy_collective_exchange");
                must(round.begin(rig.coll, team), "hy_collective_begin");
                must(hy_collective_end(rig.coll, team), "hy_collective_end");
            }
            double value = 1;
            must(hy_allreduce_partials(rig.coll, team, &value, &value, 1, HY_F64, HY_SUM), "hy_allreduce_partials");
            return hy_exact_sum(rig.coll, team, rounds.front().inputs.data(), &value);
        };
        int64_t before = 0;
        for (int pass = 0; pass < 4; pass++) {
            before = pass == 2 ? acquisitions() : before;
            REQUIRE_OK(on_team(1 + pass % 2, everything));
        }
        REQUIRE(acquisitions() == before);
        for (Round &round : rounds)
            REQUIRE(round.differences() == "");
    }
}

TEST_CASE("collectives and their communicators come and go, and leave nothing behind", "[lifetime]") {
    for (const Way &way : ways({way::shared, way::nodes, way::nccl})) {
        Rig rig(way);
        Ledger settled;
        for (int64_t cycle = 0; cycle < repeats(12, 3000); cycle++) {
            hy_collective *coll = rig.add(mpi::Split(0, rank()));
            Round round = rig.round(Case());
            REQUIRE_OK(round.exchange(coll));
            REQUIRE(round.differences() == "");
            if (rig.place.device != nullptr)
                fake::device().streams.drain();
            rig.drop(coll);
            settled = cycle == 2 ? ledger() : settled;
        }
        REQUIRE(changes_since(settled) == "");
    }
}

TEST_CASE("destruction is local, and a peer may still have to read the round", "[lifetime][peers][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        hy_collective *coll = rig.add();
        Round round = rig.round(Case());
        REQUIRE_OK(round.begin(coll));
        if (rank() != 0)
            barrier();
        REQUIRE_OK(hy_collective_end(coll, hy_solo()));
        rig.drop(coll);
        if (rank() == 0)
            barrier();
        REQUIRE(round.differences() == "");
    }
}

TEST_CASE("a collective that outlives its context can only be destroyed", "[lifetime]") {
    Rig rig(way::shared);
    REQUIRE(rig.run(Case()) == "");
    Round round = rig.round(Case());
    REQUIRE_OK(rig.ctx.destroy());
    REQUIRE_REFUSED(rig.ctx.messages, round.exchange(rig.coll), HY_ERR_STATE, "context");
    REQUIRE(round.changes() == "");
}

TEST_CASE("statistics count a collective's rounds, bytes and spaces, and the report has its line", "[lifetime]") {
    hy_options options{};
    options.report = HY_ON;
    Rig rig(way::staged_shared, options);
    REQUIRE(rig.run(Case()) == "");
    REQUIRE(rig.run(Case(), Place(), Place()) == "");
    hy_stats stats{};
    REQUIRE_OK(hy_collective_stats(rig.coll, &stats));
    REQUIRE(stats.rounds == 2);
    REQUIRE(stats.bytes == 2 * Case().points * 8);
    REQUIRE(stats.spaces >= 2);
    REQUIRE_OK(rig.ctx.destroy());
    if (rank() == 0)
        REQUIRE_MENTIONS(rig.ctx.messages.take(HY_OK), "collective", "2 calls",
                         std::to_string(ranks() * 80) + " bytes");
}
