// Buffers that the collective lends, and threads or kernels fill.
#include "catch.hpp"
#include "fake/device.hpp"
#include "rig.hpp"

#include <algorithm>
#include <cstring>

using namespace hytest;

namespace {

hy_status open(Rig &rig, hy_team team, const Round &round, bool lend_result, int64_t total) {
    hy_field like = round.inputs[0];
    like.data = nullptr;
    return hy_collective_open(rig.coll, team, round.operation, &like, lend_result ? nullptr : round.results.data(),
                              total);
}

// Copies part of the round's input into the lent buffer, on a device after a delay, and contributes it.
hy_status fill(Rig &rig, Round &round, int part, int parts, void *stream, double delay = 0) {
    hy_buffer buffer{};
    must(hy_collective_send_buffer(rig.coll, &buffer), "hy_collective_send_buffer");
    const int64_t points = round.inputs[0].points;
    if (buffer.capacity < points || static_cast<size_t>(buffer.point_bytes * points) != round.input().size())
        die("the lent buffer has the wrong size");
    const int64_t first = points * part / parts;
    const int64_t count = points * (part + 1) / parts - first;
    if (count == 0)
        return HY_OK;
    const auto bytes = static_cast<size_t>(count * buffer.point_bytes);
    void *to = static_cast<char *>(buffer.data) + first * buffer.point_bytes;
    const void *from = round.input().data() + first * buffer.point_bytes;
    if (Device *device = rig.place.device) {
        device->delay(stream, delay);
        device->copy(stream, to, from, bytes);
    } else {
        std::memcpy(to, from, bytes);
    }
    return hy_collective_contribute(rig.coll, count, stream);
}

std::string differences_in_lent_result(Rig &rig, const Case &shape, Round &round) {
    hy_buffer buffer{};
    must(hy_collective_received(rig.coll, &buffer), "hy_collective_received");
    if (shape.kind == HY_REDUCE && rank() != shape.root)
        return buffer.count == 0 ? "" : "a rank that is not the root received points";
    Array &expected = round.expected();
    if (buffer.count != round.results[0].points || buffer.capacity < buffer.count)
        return "received " + std::to_string(buffer.count) + " points";
    const auto found = fetch(rig.place, buffer.data, static_cast<size_t>(buffer.count * buffer.point_bytes));
    return std::equal(found.begin(), found.end(), expected.image(), expected.image() + expected.size())
               ? ""
               : "the lent result is wrong";
}

// Other streams may write the lent buffer only after the round's own has reached the opening.
void settle(const Place &place) {
    if (place.device != nullptr)
        place.device->synchronise(place.stream);
}

} // namespace

TEST_CASE("threads fill the lent input of every operation, each on its own late stream", "[lent][threads][gpu]") {
    constexpr int threads = 3;
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        std::vector<Place> own(threads);
        for (Place &place : own)
            place = rig.ctx.place(way.memory);
        for (const bool lend_result : {false, true}) {
            Case base;
            base.components = 2;
            base.phased = true;
            base.points = lend_result ? 40 : 700;
            for (const Case &shape : every_operation(base)) {
                CAPTURE(shape.text(), lend_result);
                Round round = rig.round(shape);
                Barrier opened(threads);
                REQUIRE_OK(on_team(threads, [&](hy_team team) {
                    must(open(rig, team, round, lend_result, round.inputs[0].points), "hy_collective_open");
                    if (rig.place.device != nullptr)
                        opened.wait();
                    settle(rig.place);
                    const double delay = (team.thread + rig.step + rank()) % threads == 0 ? 1e-3 : 0;
                    must(fill(rig, round, team.thread, threads, own[team.thread].stream, delay), "contributing");
                    return hy_collective_end(rig.coll, team);
                }));
                REQUIRE((lend_result ? differences_in_lent_result(rig, shape, round) : round.differences()) == "");
                REQUIRE((way.aware != mpi::aware_none || rig.wrong_route(shape) == ""));
            }
        }
    }
}

TEST_CASE("lent buffers of any size serve round after round, while peers still read the last", "[lent][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        for (const int64_t points : {3, 0, 1025, 1025, 33000, 33000, 3}) {
            Case shape;
            shape.points = points;
            Round round = rig.round(shape);
            CAPTURE(points);
            REQUIRE_OK(open(rig, hy_solo(), round, true, points));
            REQUIRE_OK(fill(rig, round, 0, 1, rig.place.stream));
            REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            sleep_seconds(rank() == rig.step % ranks() ? 1e-3 : 0);
            REQUIRE(differences_in_lent_result(rig, shape, round) == "");
        }
    }
}

TEST_CASE("a lent round is issued by its last contribution, and not before", "[lent][peers]") {
    Rig rig(way::mpi);
    Round round = rig.round(Case());
    const int64_t before = collectives_started();
    REQUIRE_OK(open(rig, hy_solo(), round, false, 5));
    for (int part = 0; part < 5; part++) {
        int done = 1;
        REQUIRE_OK(hy_collective_test(rig.coll, &done));
        REQUIRE(done == 0);
        REQUIRE(collectives_started() == before);
        REQUIRE_OK(fill(rig, round, part, 5, nullptr));
    }
    REQUIRE(collectives_started() == before + 1);
    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    REQUIRE(round.differences() == "");
}

TEST_CASE("OpenMP tasks contribute to a collective that one thread opened", "[lent][threads]") {
    constexpr int tasks = 16;
    for (const Way &way : host_ways()) {
        Rig rig(way);
        Case shape;
        shape.kind = HY_REDUCE_SCATTER;
        shape.points = 100;
        Round round = rig.round(shape);
        REQUIRE_OK(open(rig, hy_solo(), round, false, round.inputs[0].points));
        on_omp_tasks(tasks, [&](int task) { must(fill(rig, round, task, tasks, nullptr), "contributing"); });
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
        REQUIRE(round.differences() == "");
    }
}

TEST_CASE("over NCCL, lent buffers are not packed, and only a rank's own block is copied", "[lent][peers]") {
    Rig rig(way::nccl);
    const Tally &calls = fake::device().calls;
    for (const Case &shape : every_operation()) {
        if (shape.counts == Counts::discovered)
            continue;
        CAPTURE(shape.text());
        Round round = rig.round(shape);
        const int64_t before = calls.count("copy") + calls.count("launch");
        const bool nccl_copies = shape.reduces() || (shape.kind == HY_ALLGATHER && shape.counts == Counts::even);
        REQUIRE_OK(open(rig, hy_solo(), round, true, round.inputs[0].points));
        REQUIRE_OK(fill(rig, round, 0, 1, rig.place.stream));
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
        REQUIRE(calls.count("copy") + calls.count("launch") - before <= (nccl_copies ? 0 : 1));
        REQUIRE(differences_in_lent_result(rig, shape, round) == "");
    }
}

TEST_CASE("a total that is not reached is an error at end, and peers on the node are told", "[lent]") {
    Rig rig(way::shared);
    Round round = rig.round(Case());
    REQUIRE_OK(open(rig, hy_solo(), round, false, rank() == 0 ? 17 : 5));
    REQUIRE_OK(fill(rig, round, 0, 1, nullptr));
    if (rank() == 0)
        REQUIRE_REFUSED(rig.ctx.messages, hy_collective_end(rig.coll, hy_solo()), HY_ERR_MISMATCH, "5", "17");
    else
        REQUIRE_REFUSED(rig.ctx.messages, hy_collective_end(rig.coll, hy_solo()), HY_ERR_PEER, "rank 0");
    REQUIRE(round.changes() == "");
    REQUIRE(rig.run(Case()) == "");
}

TEST_CASE("lent buffers are refused outside their round", "[lent]") {
    Rig rig(way::shared);
    Messages &messages = rig.ctx.messages;
    hy_buffer buffer{};
    REQUIRE_REFUSED(messages, hy_collective_send_buffer(rig.coll, &buffer), HY_ERR_STATE, "open");
    REQUIRE_REFUSED(messages, hy_collective_contribute(rig.coll, 1, nullptr), HY_ERR_STATE, "open");
    REQUIRE_REFUSED(messages, hy_collective_received(rig.coll, &buffer), HY_ERR_STATE, "result");

    Round begun = rig.round(Case());
    REQUIRE_OK(begun.begin(rig.coll));
    REQUIRE_REFUSED(messages, hy_collective_send_buffer(rig.coll, &buffer), HY_ERR_STATE, "open");
    REQUIRE_REFUSED(messages, hy_collective_contribute(rig.coll, 1, nullptr), HY_ERR_STATE, "open");
    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    REQUIRE(begun.differences() == "");

    Round opened = rig.round(Case());
    REQUIRE_OK(open(rig, hy_solo(), opened, true, 5));
    REQUIRE_REFUSED(messages, hy_collective_send_buffer(rig.coll, nullptr), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(messages, hy_collective_received(rig.coll, &buffer), HY_ERR_STATE, "in flight");
    REQUIRE_OK(fill(rig, opened, 0, 1, nullptr));
    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    REQUIRE(differences_in_lent_result(rig, Case(), opened) == "");
}
