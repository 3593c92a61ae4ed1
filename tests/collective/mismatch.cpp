// Ranks, or threads, that disagree about a round.
#include "catch.hpp"
#include "fake/ccl.hpp"
#include "rig.hpp"

#include <utility>

using namespace hytest;

namespace {

struct Quarrel {
    Case usual, odd; // the last rank has the odd one
    std::vector<std::string> words;
};

std::vector<Quarrel> quarrels(int64_t points) {
    std::vector<Quarrel> found;
    const std::string count = " " + std::to_string(points) + " ";
    const auto add = [&](hy_kind kind, void (*change)(Case &), const std::vector<std::string> &words) {
        Case usual;
        usual.kind = kind;
        usual.points = points;
        found.push_back({usual, usual, words});
        change(found.back().odd);
    };
    add(HY_ALLREDUCE, [](Case &odd) { odd.kind = HY_BROADCAST; }, {"operation", "allreduce", "broadcast"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.op = HY_MAX; }, {"operation", "HY_SUM", "HY_MAX"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.type = HY_I64; }, {"type", "HY_F64", "HY_I64"});
    add(HY_ALLGATHER, [](Case &odd) { odd.type = HY_F32; }, {"type", "HY_F64", "HY_F32"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.points = 77777; }, {"count", count, "77777"});
    add(HY_BROADCAST, [](Case &odd) { odd.points = 0; }, {"count", count, " 0 "});
    add(HY_ALLTOALL, [](Case &odd) { odd.points++; }, {"count"});
    add(HY_REDUCE_SCATTER, [](Case &odd) { odd.points++; }, {"count"});
    add(HY_REDUCE, [](Case &odd) { odd.root = 1; }, {"root"});
    add(HY_ALLREDUCE, [](Case &odd) { odd.fields = 2; }, {"fields"});
    add(HY_ALLGATHER, [](Case &odd) { odd.counts = Counts::discovered; }, {"count"});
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

// A round in phases whose data was started before the ranks had compared leaves the collective unusable on all.
void require_broken(Rig &rig, hy_status status) {
    rig.ctx.may_leak = true;
    REQUIRE_REFUSED(rig.ctx.messages, rig.round(Case()).exchange(rig.coll), status, "destroy");
    rig.drop(std::exchange(rig.coll, rig.add()));
}

std::vector<Way> ways_without_nccl() {
    return ways({way::shared, way::nodes, way::mpi, way::staged_shared, way::staged_nodes, way::gpu_mpi});
}

// On one node, rounds in phases of this many doubles go to MPI too.
constexpr int64_t many_points = 33000;

} // namespace

TEST_CASE("a blocking round names the operation, type or count that differs, on every back end",
          "[peers][mismatch][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const int64_t points : {5, 5000}) {
            for (const Quarrel &quarrel : quarrels(points)) {
                CAPTURE(quarrel.odd.text());
                Round round = rig.round(rank() == rig.step / 2 % ranks() ? quarrel.odd : quarrel.usual);
                require_mismatch(rig, round, false, quarrel.words);
            }
        }
    }
}

TEST_CASE("so does a small round in phases, and the collective stays usable", "[peers][mismatch][gpu]") {
    for (const Way &way : ways({way::shared, way::nodes, way::mpi, way::staged_nodes})) {
        Rig rig(way);
        for (const Quarrel &quarrel : quarrels(2)) {
            if (quarrel.odd.points > 3 || (quarrel.odd.kind == HY_ALLTOALL && ranks() > 3))
                continue;
            CAPTURE(quarrel.odd.text());
            Round round = rig.round(rank() == rig.step / 2 % ranks() ? quarrel.odd : quarrel.usual);
            require_mismatch(rig, round, true, quarrel.words);
        }
    }
}

TEST_CASE("so does a long round in phases, which writes no result though MPI has it", "[peers][mismatch]") {
    int turn = 0;
    for (const Way &way : ways({way::shared, way::nodes, way::mpi, way::gpu_mpi})) {
        Rig rig(way);
        for (const Quarrel &quarrel : quarrels(way.one_node() ? many_points : 3000)) {
            turn++;
            for (const bool repeats : {false, true}) {
                if (!thorough() && repeats == (turn % 2 == 0))
                    continue;
                CAPTURE(quarrel.odd.text(), repeats);
                Case usual = quarrel.usual;
                usual.phased = true;
                if (repeats)
                    REQUIRE(rig.run(usual, rig.place, rig.place) == "");
                Round round = rig.round(last_rank() ? quarrel.odd : usual);
                REQUIRE(attempt(rig, round, true) == HY_ERR_MISMATCH);
                REQUIRE(unmentioned(rig.ctx.messages.take(HY_ERR_MISMATCH), quarrel.words) == "");
                require_broken(rig, HY_ERR_MISMATCH);
                REQUIRE(rig.run(Case()) == "");
                REQUIRE(round.changes() == "");
            }
        }
    }
}

// Two ranks that called MPI's broadcast with different lengths could have it write out of bounds.
TEST_CASE("a round in phases gives MPI its arguments only if they are the last ones that all agreed on",
          "[peers][mismatch]") {
    Rig rig(way::mpi);
    Case shape;
    shape.kind = HY_BROADCAST;
    int64_t agreed = 0;
    for (const int64_t points : {1000, 1000, 1000, 2000, 1000, 1000}) {
        shape.points = points;
        Round round = rig.round(shape);
        const int64_t before = mpi::calls().count("Ibcast");
        REQUIRE_OK(attempt(rig, round, true));
        REQUIRE(round.differences() == "");
        REQUIRE(mpi::calls().count("Ibcast") - before == (points == std::exchange(agreed, points) ? 1 : 0));
    }
}

TEST_CASE("an alltoall in phases names counts that differ between its two ends, and no message meets a shorter one",
          "[peers][mismatch]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        std::vector<int64_t> counts(ranks(), many_points), fewer = counts;
        fewer[0] = last_rank() ? many_points - 32749 : many_points;
        std::vector<double> given(ranks() * many_points, 1), taken(given.size(), 2);
        const hy_field input = hy_field_of(given.data(), HY_F64, ranks() * many_points);
        const hy_field result = hy_field_of(taken.data(), HY_F64, input.points);
        mpi::Log log;
        REQUIRE_OK(
            hy_collective_begin(rig.coll, hy_solo(), hy_alltoall(counts.data(), fewer.data()), &input, &result, 1));
        const std::vector<mpi::Message> sends = log.take_sends();
        for (const mpi::Message &receive : log.take_receives())
            for (const mpi::Message &send : sends)
                REQUIRE((send.tag != receive.tag || send.bytes <= receive.bytes));
        REQUIRE_REFUSED(rig.ctx.messages, hy_collective_end(rig.coll, hy_solo()), HY_ERR_MISMATCH, "receive count");
        require_broken(rig, HY_ERR_MISMATCH);
        REQUIRE((taken == std::vector<double>(given.size(), 2)));
    }
}

TEST_CASE("whichever ranks make the blocking call while others begin, all are told", "[peers][mismatch]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        for (int in_phases = 1; in_phases < (1 << ranks()) - 1; in_phases++) {
            CAPTURE(in_phases);
            Round round = rig.round(Case());
            require_mismatch(rig, round, (in_phases >> rank()) % 2 == 1, {"blocking"});
        }
    }
}

TEST_CASE("uneven counts, names and spaces that differ between ranks are found", "[peers][mismatch][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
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
        require_mismatch(rig, named, false, {"name"});
        if (way.memory == HY_MEMORY_HOST)
            continue;
        const Place place = last_rank() ? Place() : rig.place;
        Round misplaced(Case(), place, place, 0);
        require_mismatch(rig, misplaced, false, {"device"});
    }
}

TEST_CASE("partials that differ between ranks are named too, and no result is written", "[peers][mismatch]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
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
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const auto &[points, phased] : {std::pair(5, false), {5000, false}, {33000, false}, {10, true}}) {
            // NCCL's first round of a size waits for the verdict. Its later ones do not.
            for (int culprit = 0; culprit < (phased && way.nccl ? 1 : ranks()); culprit++) {
                if (points > 5000 && culprit != 1 && !thorough())
                    continue;
                CAPTURE(points, phased, culprit);
                Case shape;
                shape.points = points;
                Round round = rig.round(shape);
                if (rank() == culprit)
                    round.results[0].points--;
                REQUIRE_REFUSED(rig.ctx.messages, attempt(rig, round, phased),
                                rank() == culprit ? HY_ERR_ARGUMENT : HY_ERR_PEER, "rank " + std::to_string(culprit));
                REQUIRE(round.changes() == "");
                REQUIRE(rig.run(shape) == "");
            }
        }
    }
}

// The good ranks have handed the round to MPI before they can know, and MPI cannot take it back.
TEST_CASE("a long round in phases that one rank refuses spoils no array and no other collective", "[peers][mismatch]") {
    for (const Way &way : ways_without_nccl()) {
        Rig rig(way);
        hy_collective *bystander = rig.add();
        Case shape;
        shape.points = way.one_node() ? many_points : 1000;
        shape.phased = true;
        Round refused = rig.round(shape);
        if (last_rank())
            refused.results[0].points--;
        const hy_status status = last_rank() ? HY_ERR_ARGUMENT : HY_ERR_PEER;
        REQUIRE_REFUSED(rig.ctx.messages, attempt(rig, refused, true), status, "rank " + std::to_string(ranks() - 1));
        require_broken(rig, status);
        REQUIRE(rig.run(shape) == "");
        rig.coll = bystander;
        REQUIRE(rig.run(shape) == "");
        REQUIRE(refused.changes() == "");
    }
}

TEST_CASE("a round in phases that fails after NCCL has it frees the streams, and later rounds avoid that NCCL",
          "[peers][mismatch]") {
    for (const Way &way : ways({way::nccl, way::nccl_nodes})) {
        for (const bool refuses : {false, true}) {
            Rig rig(way);
            hy_collective *bystander = rig.add();
            REQUIRE(rig.run(Case()) == "");
            barrier();
            Round round = rig.round(Case());
            if (last_rank() && refuses)
                round.results[0].points--;
            else if (last_rank())
                round.inputs[0].name = "pressure";
            const hy_status status = !refuses ? HY_ERR_MISMATCH : last_rank() ? HY_ERR_ARGUMENT : HY_ERR_PEER;
            REQUIRE_REFUSED(rig.ctx.messages, attempt(rig, round, true), status, "rank ");
            rig.place.device->synchronise(rig.place.stream);
            require_broken(rig, status);
            const hy_status shared = rig.round(Case()).exchange(bystander); // a quicker rank's notice may come first
            REQUIRE((shared == HY_ERR_DEVICE || shared == HY_ERR_PEER));
            REQUIRE(on_any_rank(mentions(rig.ctx.messages.take_errors(), "aborted")));
            REQUIRE(rig.run(Case(), rig.place, rig.place) == "");
            REQUIRE(rig.route() != HY_VIA_NCCL);
        }
    }
}

TEST_CASE("rounds over NCCL that ranks begin in different orders are refused, and not mixed up", "[peers][mismatch]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        hy_collective *both[2] = {rig.coll, rig.add(mpi::Split(0, rank()))};
        Round rounds[2] = {rig.round(Case()), rig.round(Case())};
        for (const int k : {0, 1})
            REQUIRE_OK(rounds[k].exchange(both[k]));
        const int first = last_rank() ? 1 : 0;
        rig.ctx.may_leak = true;
        REQUIRE_OK(rounds[first].begin(both[first]));
        const hy_status second = rounds[1 - first].begin(both[1 - first]); // the first may have aborted NCCL by now
        REQUIRE((second == HY_OK || second == HY_ERR_DEVICE || second == HY_ERR_MISMATCH));
        for (hy_collective *coll : both)
            REQUIRE(hy_collective_end(coll, hy_solo()) != HY_OK);
        REQUIRE(on_any_rank(mentions(rig.ctx.messages.take_errors(), "different orders")));
    }
}

TEST_CASE("after one rank has aborted NCCL, new collectives go without it on all", "[peers][mismatch]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        rig.ctx.may_leak = true;
        hy_collective *lost = rig.coll;
        Round round = rig.round(Case());
        REQUIRE_OK(round.exchange(lost));
        rig.place.device->synchronise(rig.place.stream);
        barrier();
        if (rank() == 0) {
            fake::ccl().calls.fail_once("run");
            REQUIRE_REFUSED(rig.ctx.messages, attempt(rig, round, true), HY_ERR_DEVICE, "injected");
            REQUIRE(fake::ccl().calls.restore());
        }
        barrier();
        rig.drop(lost);
        rig.coll = rig.add();
        REQUIRE(rig.run(Case(), rig.place, rig.place) == "");
        REQUIRE(rig.route() != HY_VIA_NCCL);
    }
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
