// Ranks, or threads, that disagree about a round.
#include "catch.hpp"
#include "rig.hpp"

#include <utility>

using namespace hytest;

namespace {

struct Quarrel {
    Case usual, odd; // the last rank has the odd one
    std::vector<std::string> words;
};

std::vector<Quarrel> quarrels() {
    std::vector<Quarrel> found;
    const auto add = [&](hy_kind kind, void (*change)(Case &), const std::vector<std::string> &words) {
        Case usual;
        usual.kind = kind;
        found.push_back({usual, usual, words});
        change(found.back().odd);
    };
    add(HY_ALLREDUCE, [](Case &odd) { odd.kind = HY_BROADCAST; }, {"operation", "allreduce", "broadcast"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.op = HY_MAX; }, {"operation", "HY_SUM", "HY_MAX"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.type = HY_I64; }, {"type", "HY_F64", "HY_I64"});
    add(HY_ALLGATHER, [](Case &odd) { odd.type = HY_F32; }, {"type", "HY_F64", "HY_F32"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.points = 77777; }, {"count", " 5 ", "77777"});
    add(HY_BROADCAST, [](Case &odd) { odd.points = 0; }, {"count", " 5 ", " 0 "});
    add(HY_ALLTOALL, [](Case &odd) { odd.points = 6; }, {"count"});
    add(HY_REDUCE_SCATTER, [](Case &odd) { odd.points = 6; }, {"count"});
    add(HY_REDUCE, [](Case &odd) { odd.root = 1; }, {"root"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.fields = 2; }, {"fields"});
    add(HY_ALLGATHER, [](Case &odd) { odd.counts = Counts::discovered; }, {"count"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.phased = true; }, {"blocking"});
    return found;
}

hy_status attempt(Rig &rig, const Round &round, bool phased) {
    if (!phased)
        return round.exchange(rig.coll);
    const hy_status begun = round.begin(rig.coll);
    const hy_status ended = hy_collective_end(rig.coll, hy_solo());
    REQUIRE((begun == HY_OK || begun == ended));
    return ended;
}

void require_mismatch(Rig &rig, Round &round, bool phased, const std::vector<std::string> &words) {
    REQUIRE(attempt(rig, round, phased) == HY_ERR_MISMATCH);
    REQUIRE(unmentioned(rig.ctx.messages.take(HY_ERR_MISMATCH), words) == "");
    REQUIRE(round.changes() == "");
    REQUIRE(rig.run(Case()) == "");
}

bool last_rank() {
    return rank() == ranks() - 1;
}

hy_options checking() {
    hy_options options{};
    options.check = rank() == 0 ? HY_ON : HY_DEFAULT;
    return options;
}

void require_quarrels_named(Rig &rig) {
    for (const Quarrel &quarrel : quarrels()) {
        const Case &mine = last_rank() ? quarrel.odd : quarrel.usual;
        CAPTURE(quarrel.odd.text());
        Round round = rig.round(mine);
        require_mismatch(rig, round, mine.phased, quarrel.words);
    }
}

} // namespace

TEST_CASE("the checking mode names the operation, type or count that differs, on every back end",
          "[peers][mismatch][gpu]") {
    for (const Way &way : all_ways()) {
        Rig rig(way, checking());
        require_quarrels_named(rig);
    }
}

TEST_CASE("ranks on one node learn of their disagreement without the checking mode", "[peers][mismatch][gpu]") {
    for (const Way &way : ways({way::shared, way::staged_shared})) {
        Rig rig(way);
        require_quarrels_named(rig);
    }
}

TEST_CASE("uneven counts, names and spaces that differ between ranks are found", "[peers][mismatch][gpu]") {
    for (const Way &way : all_ways()) {
        Rig rig(way, way.one_node() && !way.nccl ? hy_options() : checking());
        for (const hy_kind kind : {HY_ALLGATHER, HY_ALLTOALL}) {
            Case shape;
            shape.kind = kind;
            shape.counts = Counts::uneven;
            shape.spare = 1;
            Round round = rig.round(shape);
            (kind == HY_ALLGATHER ? round.counts : round.recv_counts)[0] += last_rank() ? 1 : 0;
            require_mismatch(rig, round, false, {"count"});
        }
        Round named = rig.round(Case());
        named.inputs[0].name = last_rank() ? "pressure" : "density";
        require_mismatch(rig, named, true, {"name"});
        if (way.memory == HY_MEMORY_HOST)
            continue;
        const Place place = last_rank() ? Place() : rig.place;
        Round misplaced(Case(), place, place, 0);
        require_mismatch(rig, misplaced, false, {"device"});
    }
}

TEST_CASE("partials that differ between ranks are named too, and no result is written", "[peers][mismatch]") {
    for (const Way &way : host_ways()) {
        Rig rig(way, way.one_node() ? hy_options() : checking());
        const double mine[2] = {1, 2};
        double result[2] = {-1, -1};
        const auto reduce = [&](int64_t count, hy_type type, hy_op op) {
            return hy_allreduce_partials(rig.coll, hy_solo(), mine, result, count, type, op);
        };
        Messages &messages = rig.ctx.messages;
        REQUIRE_REFUSED(messages, reduce(last_rank() ? 2 : 1, HY_F64, HY_SUM), HY_ERR_MISMATCH, "count");
        REQUIRE_REFUSED(messages, reduce(1, last_rank() ? HY_I64 : HY_F64, HY_SUM), HY_ERR_MISMATCH, "HY_I64");
        REQUIRE_REFUSED(messages, reduce(1, HY_F64, last_rank() ? HY_MIN : HY_SUM), HY_ERR_MISMATCH, "HY_MIN");
        REQUIRE(result[0] == -1);
        REQUIRE_OK(reduce(2, HY_F64, HY_SUM));
        REQUIRE(result[1] == 2 * ranks());
    }
}

TEST_CASE("when one rank's arguments are bad, the others are told which, and all go on", "[peers][mismatch][gpu]") {
    for (const Way &way : all_ways()) {
        Rig rig(way, way.one_node() && !way.nccl ? hy_options() : checking());
        for (const bool phased : {false, true}) {
            for (const int64_t points : {5, phased ? 1000 : 50000}) {
                CAPTURE(phased, points);
                Case shape;
                shape.points = points;
                Round round = rig.round(shape);
                if (last_rank())
                    round.results[0].points--;
                REQUIRE_REFUSED(rig.ctx.messages, attempt(rig, round, phased),
                                last_rank() ? HY_ERR_ARGUMENT : HY_ERR_PEER, "rank " + std::to_string(ranks() - 1));
                REQUIRE(round.changes() == "");
                REQUIRE(rig.run(shape) == "");
            }
        }
    }
}

// The good ranks have handed the round to MPI before they can know, and MPI cannot take it back.
TEST_CASE("a long round in phases that one rank refuses spoils no other collective of the communicator",
          "[peers][mismatch]") {
    hy_options options{};
    options.deadline_seconds = 300; // so that what MPI keeps is Halyard's buffers, and not this test's arrays
    Rig rig(way::shared, options);
    rig.ctx.may_leak = true;
    const mpi::Split comm(0, rank());
    hy_collective *bystander = rig.add(comm);
    rig.coll = rig.add(comm);
    Case shape;
    shape.points = 50000;
    Round refused = rig.round(shape);
    if (last_rank())
        refused.results[0].points--;
    REQUIRE(attempt(rig, refused, true) == (last_rank() ? HY_ERR_ARGUMENT : HY_ERR_PEER));

    shape.phased = true;
    rig.drop(std::exchange(rig.coll, bystander));
    REQUIRE(rig.run(shape) == "");
    rig.coll = rig.add(comm);
    REQUIRE(rig.run(shape) == "");
    REQUIRE(refused.changes() == "");
}

TEST_CASE("threads that disagree all get one verdict, and nothing is written", "[mismatch][threads]") {
    Rig rig(way::shared);
    Case shape;
    shape.kind = HY_REDUCE_SCATTER;
    shape.counts = Counts::uneven;
    Round round = rig.round(shape);
    const auto quarrel = [&](const TeamBody &usual, const TeamBody &odd) {
        const auto body = [&](hy_team team) { return team.thread == 1 ? odd(team) : usual(team); };
        REQUIRE_REFUSED(rig.ctx.messages, on_team(3, body), HY_ERR_MISMATCH, "thread");
        REQUIRE(round.changes() == "");
    };
    const auto exchange = [&](hy_team team) { return round.exchange(rig.coll, team); };
    quarrel(exchange, [&](hy_team team) {
        return hy_collective_exchange(rig.coll, team, hy_reduce_scatter(HY_MAX, round.counts.data()),
                                      round.inputs.data(), round.results.data(), 1);
    });
    quarrel(exchange, [&](hy_team team) {
        return hy_collective_exchange(rig.coll, team, round.operation, round.inputs.data(), nullptr, 1);
    });
    const auto partials = [&](int64_t count) {
        return [&rig, count](hy_team team) {
            const std::vector<double> mine(count);
            return hy_allreduce_partials(rig.coll, team, mine.data(), nullptr, count, HY_F64, HY_SUM);
        };
    };
    quarrel(partials(1), partials(5000));
    quarrel(partials(5000), partials(1));
    quarrel(exchange, partials(1));
    REQUIRE_OK(on_team(3, exchange));
    REQUIRE(round.differences() == "");
}
