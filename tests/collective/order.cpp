// Several rounds in flight, and who waits for whom.
#include "catch.hpp"
#include "rig.hpp"

#include <deque>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>

using namespace hytest;

namespace {

// Equal shapes with different values, so that rounds that meet the wrong partner still complete, and are found out.
struct Flight {
    Flight(Rig &rig, const std::vector<hy_collective *> &chosen, const Case &shape) : colls(chosen) {
        for (size_t k = 0; k < colls.size(); k++)
            rounds.emplace_back(shape, rig.place, rig.place, ++rig.step);
    }

    // An order of this rank's own.
    std::vector<size_t> shuffled(uint64_t seed) const {
        std::vector<size_t> order(colls.size());
        std::iota(order.begin(), order.end(), 0);
        Random(seed * 100 + rank()).shuffle(order);
        return order;
    }

    void end_all(uint64_t seed) {
        for (const size_t k : shuffled(seed))
            REQUIRE_OK(hy_collective_end(colls[k], hy_solo()));
        for (Round &round : rounds)
            REQUIRE(round.differences() == "");
    }

    std::vector<hy_collective *> colls;
    std::deque<Round> rounds;
};

// Opens a round that lacks one contribution, though its input is written.
hy_status open_filled(Rig &rig, hy_collective *coll, Round &round) {
    hy_buffer buffer{};
    must(hy_collective_open(coll, hy_solo(), round.operation, round.inputs.data(), round.results.data(), 1));
    must(hy_collective_send_buffer(coll, &buffer));
    hy_space *space = rig.place.space != nullptr ? rig.place.space : hy_space_host(rig.ctx);
    return hy_space_copy(space, buffer.data, round.input().data(), round.input().size(), rig.place.stream);
}

} // namespace

TEST_CASE("collectives in flight together may be ended in another order on each rank", "[order][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        const std::vector<hy_collective *> colls = {rig.coll, rig.add(), rig.add()};
        Case base;
        for (Case shape : every_operation(base)) {
            shape.points = rig.step % 2 == 0 ? 5 : 1500;
            CAPTURE(shape.text());
            Flight flight(rig, colls, shape);
            for (size_t k = 0; k < colls.size(); k++)
                REQUIRE_OK(flight.rounds[k].begin(colls[k]));
            flight.end_all(rig.step);
        }
    }
}

TEST_CASE("collectives that are open together may be filled in another order on each rank",
          "[order][core][threads][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        const mpi::Split twin(0, rank());
        const std::vector<hy_collective *> colls = {rig.coll, rig.add(), rig.add(twin), rig.add()};
        for (int64_t left = repeats(4, 500); left > 0; left--) {
            Flight flight(rig, colls, Case());
            for (size_t k = 0; k < colls.size(); k++)
                REQUIRE_OK(open_filled(rig, colls[k], flight.rounds[k]));
            const std::vector<size_t> order = flight.shuffled(left);
            REQUIRE_OK(on_team(4, [&](hy_team team) {
                sleep_seconds(left % 2 == 0 ? 3e-4 * team.thread : 0);
                return hy_collective_contribute(colls[order[team.thread]], 1, rig.place.stream);
            }));
            flight.end_all(left + 1);
        }
    }
}

TEST_CASE("a team begins several collectives with its threads far apart", "[order][threads][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        const Jitter jitter;
        const std::vector<hy_collective *> colls = {rig.coll, rig.add(), rig.add()};
        for (int64_t left = repeats(4, 500); left > 0; left--) {
            Case shape;
            shape.kind = left % 2 == 0 ? HY_ALLREDUCE : HY_ALLGATHER;
            Flight flight(rig, colls, shape);
            REQUIRE_OK(on_team(3, [&](hy_team team) {
                Random random(left * 100 + rank() * 10 + team.thread);
                for (size_t k = 0; k < colls.size(); k++) {
                    sleep_seconds(random.one_in(3) ? 5e-4 : 0);
                    must(flight.rounds[k].begin(colls[k], team), "hy_collective_begin");
                }
                return HY_OK;
            }));
            flight.end_all(left);
        }
    }
}

TEST_CASE("a blocking collective may run while another is in flight", "[order][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        hy_collective *other = rig.add();
        for (const Case &shape : every_operation()) {
            Round outer = rig.round(shape);
            Round inner = rig.round(shape);
            CAPTURE(shape.text());
            REQUIRE_OK(outer.begin(other));
            REQUIRE_OK(inner.exchange(rig.coll));
            REQUIRE_OK(hy_collective_end(other, hy_solo()));
            REQUIRE(outer.differences() + inner.differences() == "");
        }
    }
}

TEST_CASE("a blocking collective may run while another is open and not yet filled", "[order][peers]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        hy_collective *other = rig.add();
        Round outer = rig.round(Case());
        REQUIRE_OK(open_filled(rig, other, outer));
        for (const Case &shape : every_operation())
            REQUIRE(rig.run(shape) == "");
        REQUIRE_OK(hy_collective_contribute(other, 1, nullptr));
        REQUIRE_OK(hy_collective_end(other, hy_solo()));
        REQUIRE(outer.differences() == "");
    }
}

TEST_CASE("a round in phases needs only MPI progress, though an earlier one still discovers its counts",
          "[order][peers]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        hy_collective *gather = rig.add();
        Case shape;
        shape.kind = HY_ALLGATHER;
        shape.counts = Counts::discovered;
        Round earlier = rig.round(shape);
        Round later = rig.round(Case());
        if (rank() == 0)
            barrier();
        REQUIRE_OK(earlier.begin(gather));
        REQUIRE_OK(later.begin(rig.coll));
        if (rank() != 0) {
            barrier();
            barrier();
        }
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
        if (rank() == 0)
            barrier();
        REQUIRE_OK(hy_collective_end(gather, hy_solo()));
        REQUIRE(earlier.differences() + later.differences() == "");
    }
}

TEST_CASE("begin waits for no peer, and test says when end would not", "[order][peers]") {
    for (const Way &way : ways({way::shared, way::nodes, way::mpi, way::staged_shared, way::staged})) {
        Rig rig(way);
        for (const int64_t points : {5, 2000, 33000}) {
            Case shape;
            shape.points = points;
            Round round = rig.round(shape);
            int done = 0;
            REQUIRE_OK(hy_collective_test(rig.coll, &done));
            REQUIRE(done == 1);
            if (rank() == 0) {
                REQUIRE_OK(round.begin(rig.coll));
                REQUIRE_OK(hy_collective_test(rig.coll, &done));
                REQUIRE(done == 0);
            }
            barrier();
            if (rank() != 0)
                REQUIRE_OK(round.begin(rig.coll));
            test_until_done(rig.coll);
            REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            REQUIRE(round.differences() == "");
        }
    }
}

TEST_CASE("once a rank has left begin, its peers need only MPI progress from it", "[order][peers]") {
    hy_options options{};
    options.check = GENERATE(HY_DEFAULT, HY_ON);
    for (const Way &way : options.check == HY_ON ? ways({way::shared, way::nodes, way::mpi}) : covering_ways()) {
        Rig rig(way, options);
        for (const int64_t points : {5, 2000, 33000}) {
            Case base;
            base.points = points;
            for (const Case &shape : every_operation(base)) {
                if (shape.counts != Counts::even || (points > 5 && shape.kind % 3 != 1) ||
                    (points > 2000 && !way.one_node() && !thorough()))
                    continue;
                CAPTURE(shape.text());
                Round round = rig.round(shape);
                const bool absent = rank() == rig.step % 2;
                for (int turn = 0; turn < (points == 2000 ? 2 : 1); turn++, round.refill()) {
                    REQUIRE_OK(round.begin(rig.coll));
                    if (absent)
                        barrier();
                    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
                    if (!absent)
                        barrier();
                    REQUIRE(round.differences() == "");
                }
            }
        }
    }
}

TEST_CASE("where only the main thread may call MPI, its test issues a round that another thread has filled",
          "[order][peers][threads]") {
    hy_options options{};
    options.main_thread = HY_ON;
    Rig rig(way::mpi, options);
    Round round = rig.round(Case());
    int done = 0;
    REQUIRE_OK(open_filled(rig, rig.coll, round));
    const int64_t before = collectives_started();
    REQUIRE_OK(on_team(
        1, [&](hy_team) { return hy_collective_contribute(rig.coll, 1, nullptr); }, -1));
    REQUIRE(collectives_started() == before);
    REQUIRE_OK(hy_collective_test(rig.coll, &done));
    if (rank() == 1)
        barrier();
    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    if (rank() != 1)
        barrier();
    REQUIRE(round.differences() == "");
}

TEST_CASE("no result is written before the last thread of the team has come", "[order][threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        Case base;
        base.points = 600;
        for (const Case &shape : every_operation(base)) {
            Round round = rig.round(shape);
            std::string early;
            REQUIRE_OK(on_team(3, [&](hy_team team) {
                if (team.thread == 2) {
                    sleep_seconds(rank() == 0 ? 2e-3 : 0);
                    early = round.changes();
                }
                return round.exchange(rig.coll, team);
            }));
            REQUIRE(early + round.differences() == "");
        }
    }
}

TEST_CASE("another team may end a collective than began it", "[order][threads][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const auto &[begin, end] : {std::pair(1, 4), std::pair(4, 1), std::pair(2, 3)}) {
            Case shape;
            shape.points = 5000;
            Round round = rig.round(shape);
            REQUIRE_OK(on_team(
                begin, [&](hy_team team) { return round.begin(rig.coll, team); }, begin - 1));
            REQUIRE_OK(on_team(end, [&](hy_team team) { return hy_collective_end(rig.coll, team); }));
            REQUIRE(round.differences() == "");
        }
    }
}

TEST_CASE("a root that runs ahead cannot overwrite what a slow rank has yet to read", "[order][peers]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        for (const hy_kind kind : {HY_BROADCAST, HY_REDUCE}) {
            Case shape;
            shape.kind = kind;
            Flight flight(rig, std::vector<hy_collective *>(12, rig.coll), shape);
            for (Round &round : flight.rounds) {
                REQUIRE_OK(round.begin(rig.coll));
                sleep_seconds((rank() == 0) == (kind == HY_REDUCE) ? 1e-3 : 0);
                REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            }
            for (Round &round : flight.rounds)
                REQUIRE(round.differences() == "");
        }
    }
}

TEST_CASE("a reduction that rounds has the same bits on every rank, whichever rank is late", "[order][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const size_t points : {9, 1000, 40000}) {
            Array input(rig.place, points * sizeof(double));
            Array result(rig.place, input.size());
            for (size_t k = 0; k < points; k++)
                write_element(input.image() + k * sizeof(double), HY_F64, sizeof(double),
                              formula(rank(), 0, static_cast<int64_t>(k)));
            input.store();
            const hy_field from = input.field(HY_F64);
            const hy_field to = result.field(HY_F64);
            for (int late = 0; late < ranks(); late++) {
                sleep_seconds(rank() == late ? 2e-3 : 0);
                REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(HY_SUM), &from, &to, 1));
                if (late == 0)
                    result.load();
                REQUIRE(result.differences() == "");
            }
            const std::string_view bytes(reinterpret_cast<const char *>(result.image()), result.size());
            REQUIRE(same_on_all_ranks(static_cast<int64_t>(std::hash<std::string_view>()(bytes) / 2)));
        }
    }
}

TEST_CASE("a collective may be created while another is open, and filled on some ranks only", "[order][peers]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        Round round = rig.round(Case());
        REQUIRE_OK(open_filled(rig, rig.coll, round));
        if (rank() == 0)
            REQUIRE_OK(hy_collective_contribute(rig.coll, 1, nullptr));
        hy_collective *created = rig.add();
        if (rank() != 0)
            REQUIRE_OK(hy_collective_contribute(rig.coll, 1, nullptr));
        REQUIRE_OK(hy_collective_end(std::exchange(rig.coll, created), hy_solo()));
        REQUIRE(round.differences() == "");
        REQUIRE(rig.run(Case()) == "");
    }
}

TEST_CASE("a collective may be created while another is still discovering its counts", "[order][peers]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        Case shape;
        shape.kind = HY_ALLGATHER;
        shape.counts = Counts::discovered;
        Round round = rig.round(shape);
        REQUIRE_OK(round.begin(rig.coll));
        // Rank 0 goes on to create, and advances the round from there.
        if (rank() != 0)
            test_until_done(rig.coll);
        REQUIRE_OK(hy_collective_end(std::exchange(rig.coll, rig.add()), hy_solo()));
        REQUIRE(round.differences() == "");
        REQUIRE(rig.run(shape) == "");
    }
}
