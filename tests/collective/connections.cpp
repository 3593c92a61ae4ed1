// NCCL blocks when it connects. A round in phases never enters it so before the other ranks have come.
#include "catch.hpp"
#include "fake/ccl.hpp"
#include "rig.hpp"

#include <algorithm>
#include <cstring>

using namespace hytest;

namespace {

void run_in_phases(
    Rig &rig, const Case &shape, const std::function<void()> &between = [] {}) {
    CAPTURE(shape.text());
    Round round = rig.round(shape);
    REQUIRE_OK(round.begin(rig.coll));
    between();
    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    REQUIRE(round.differences() == "");
    REQUIRE(rig.route() == HY_VIA_NCCL);
}

// Each rank gives its number to those at most `reach` after it in a ring; rank 1 to one more.
void send_ahead(Rig &rig, int reach, bool waits_for_stream) {
    const auto sends = [&](int from, int to) { return (to - from + ranks()) % ranks() <= reach + (from == 1 ? 1 : 0); };
    std::vector<int64_t> sent(ranks()), received(ranks());
    std::vector<int32_t> expected;
    for (int r = 0; r < ranks(); r++) {
        sent[r] = sends(rank(), r) ? 1 : 0;
        received[r] = sends(r, rank()) ? 1 : 0;
        expected.insert(expected.end(), received[r], r);
    }
    const std::vector<int32_t> own(std::count(sent.begin(), sent.end(), 1), rank());
    Array input(rig.place, own.size() * sizeof(int32_t)), result(rig.place, expected.size() * sizeof(int32_t));
    std::memcpy(input.image(), own.data(), input.size());
    input.store();
    const hy_field from = input.field(HY_I32), to = result.field(HY_I32);
    REQUIRE_OK(hy_collective_begin(rig.coll, hy_solo(), hy_alltoall(sent.data(), received.data()), &from, &to, 1));
    if (waits_for_stream)
        device().synchronise(rig.place.stream);
    REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    std::memcpy(result.image(), expected.data(), result.size());
    REQUIRE(result.differences() == "");
}

// Rank 1 begins only after rank 0's begin has returned.
void require_no_wait(Rig &rig, const Case &shape) {
    if (rank() == 1)
        REQUIRE(PMPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    run_in_phases(rig, shape, [] {
        if (rank() == 0)
            REQUIRE(PMPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
    });
}

} // namespace

TEST_CASE("an alltoall with data for new ranks needs no more of a late rank, or of one that waits for its stream",
          "[peers][connections]") {
    for (const Way &way : ways({way::nccl, way::nccl_nodes})) {
        for (const bool waits_for_stream : {false, true}) {
            Rig rig(way);
            for (int reach = 0; reach < ranks(); reach++) {
                const auto send = [&] { send_ahead(rig, reach, waits_for_stream); };
                waits_for_stream ? send() : with_late_rank(std::max(reach, 1), send);
            }
        }
    }
}

TEST_CASE("a round with a new type, operation or length advances MPI until all have come", "[peers][connections]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        for (const hy_kind kind : {HY_ALLREDUCE, HY_REDUCE_SCATTER, HY_ALLGATHER}) {
            Case shape;
            shape.kind = kind;
            const auto run = [&] { with_late_rank(1, [&] { run_in_phases(rig, shape); }); };
            run();
            shape.points++;
            run();
            shape.type = HY_I64;
            run();
            shape.op = HY_MAX;
            run();
            require_no_wait(rig, shape);
        }
    }
}

TEST_CASE("an allgather that discovers its counts connects in begin, and only once", "[peers][connections]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        Array input(rig.place, 8), result(rig.place, size_t{8} * ranks());
        std::vector<int64_t> found(ranks());
        for (const int64_t points : {0, 3, 4, 8}) {
            hy_field from = input.field(HY_I8);
            const hy_field to = result.field(HY_I8);
            from.points = points;
            const int64_t expected = fake::ccl().algorithms.get() + (points == 3 && !real_device() ? 1 : 0);
            REQUIRE_OK(hy_collective_begin(rig.coll, hy_solo(), hy_allgather_discover(found.data()), &from, &to, 1));
            REQUIRE(fake::ccl().algorithms.get() == expected);
            REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            REQUIRE(fake::ccl().algorithms.get() == expected);
            REQUIRE(found == std::vector<int64_t>(ranks(), points));
        }
    }
}

TEST_CASE("broadcasts, reduces and uneven blocks wait only once, whatever their lengths", "[peers][connections]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        for (Case shape : every_operation()) {
            if (shape.kind != HY_BROADCAST && shape.kind != HY_REDUCE && shape.counts == Counts::even)
                continue;
            shape.points = 1000;
            for (int k = 0; k < 4; k++) // uneven blocks are empty at random
                run_in_phases(rig, shape);
            shape.points = 5000;
            require_no_wait(rig, shape);
        }
    }
}

TEST_CASE("a round that is queued behind one that discovers its counts is issued when that is done",
          "[peers][connections]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        hy_collective *behind = rig.add();
        Case gather, sum;
        gather.kind = HY_ALLGATHER;
        gather.counts = Counts::discovered;
        gather.points = 1000;
        for (int k = 0; k < 8; k++, sum.points++) {
            Round first = rig.round(gather), second = rig.round(sum);
            sleep_seconds(rank() == k / 2 % 2 ? 0.02 : 0);
            REQUIRE_OK(first.begin(rig.coll));
            REQUIRE_OK(second.begin(behind));
            const bool by_test = k % 2 == 1;
            by_test ? test_until_done(rig.coll) : must(hy_collective_end(rig.coll, hy_solo()));
            if (rank() == 1)
                REQUIRE_OK(hy_collective_end(behind, hy_solo()));
            barrier();
            if (rank() != 1)
                REQUIRE_OK(hy_collective_end(behind, hy_solo()));
            if (by_test)
                REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
            REQUIRE(first.differences() + second.differences() == "");
        }
    }
}
