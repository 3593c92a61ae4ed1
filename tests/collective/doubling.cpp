// Small rounds between nodes, on every number of ranks up to that of the job.
#include "catch.hpp"
#include "rig.hpp"

using namespace hytest;

namespace {

// Runs `body` on the first 2, 3, ... ranks, with their communicator and its size.
template <typename Body>
void on_every_size(Body body) {
    for (const Way &way : ways({way::nodes, way::mpi})) {
        Rig rig(way);
        for (int size = 2; size <= ranks(); size++) {
            CAPTURE(size);
            const mpi::Split comm(rank() < size ? 0 : 1, rank());
            if (rank() < size)
                body(rig, rig.add(comm), comm, size);
        }
    }
}

} // namespace

TEST_CASE("every small operation is right on any number of nodes", "[peers][doubling]") {
    const int points = GENERATE(3, 37); // the longer payloads are trimmed
    on_every_size([points](Rig &rig, hy_collective *coll, MPI_Comm comm, int size) {
        Case base;
        base.type = HY_I16; // blocks that end inside a word of the payload
        base.points = points;
        for (const Case &shape : every_operation(base)) {
            CAPTURE(shape.text());
            Round blocking(shape, rig.place, rig.place, size, comm);
            Round phased(shape, rig.place, rig.place, size + 100, comm);
            REQUIRE_OK(blocking.exchange(coll));
            REQUIRE_OK(phased.begin(coll));
            REQUIRE_OK(hy_collective_end(coll, hy_solo()));
            REQUIRE(blocking.differences() + phased.differences() == "");
        }
    });
}

TEST_CASE("a small broadcast is sent only by nodes that have it, and keeps its zeros", "[peers][doubling]") {
    Rig rig(way::mpi);
    hy_collective *coll = rig.add(MPI_COMM_WORLD);
    constexpr int64_t count = 100;
    for (const auto &[first, last] : {std::pair(0, 100), std::pair(0, 0), std::pair(31, 60), std::pair(99, 100)}) {
        std::vector<int64_t> expected(count);
        std::fill(expected.begin() + first, expected.begin() + last, 7);
        std::vector<int64_t> values = rank() == 0 ? expected : std::vector<int64_t>(count, -1);
        const hy_field field = hy_field_of(values.data(), HY_I64, count);
        mpi::Log log;
        REQUIRE_OK(hy_collective_exchange(coll, hy_solo(), hy_broadcast(0), &field, nullptr, 1));
        REQUIRE(values == expected);
        REQUIRE(log.take_sends().at(0).bytes < 64 + (rank() == 0 ? 8 * (last - first) : 0));
    }
}

TEST_CASE("broadcasts of different lengths are refused, whichever rank differs", "[peers][doubling]") {
    on_every_size([](Rig &rig, hy_collective *coll, MPI_Comm /*comm*/, int size) {
        for (const auto &[usual, other] : {std::pair(200, 100), std::pair(100, 200), std::pair(4, 100)}) {
            for (int odd = 0; odd < size; odd++) {
                std::vector<int64_t> values(rank() == odd ? other : usual, -1);
                const hy_field field = hy_field_of(values.data(), HY_I64, static_cast<int64_t>(values.size()));
                const hy_status status = hy_collective_exchange(coll, hy_solo(), hy_broadcast(0), &field, nullptr, 1);
                REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_MISMATCH, "count");
            }
        }
    });
}

TEST_CASE("on any number of nodes, all learn of any one rank that differs or fails", "[peers][doubling]") {
    on_every_size([](Rig &rig, hy_collective *coll, MPI_Comm /*comm*/, int size) {
        Messages &messages = rig.ctx.messages;
        for (int odd = 0; odd < size; odd++) {
            CAPTURE(odd);
            const bool is_odd = rank() == odd;
            const std::string named = "rank " + std::to_string(odd);
            int32_t value = rank();
            const hy_field field = hy_field_of(&value, HY_I32, 1);
            const auto reduce = [&](const int32_t *mine, hy_op op) {
                return hy_allreduce_partials(coll, hy_solo(), mine, &value, 1, HY_I32, op);
            };
            const auto in_phases = [&] {
                must(hy_collective_begin(coll, hy_solo(), hy_allreduce(HY_SUM), &field, nullptr, 1));
                return hy_collective_end(coll, hy_solo());
            };
            REQUIRE_REFUSED(messages, reduce(&value, is_odd ? HY_MAX : HY_SUM), HY_ERR_MISMATCH, named, "HY_MAX");
            REQUIRE_REFUSED(messages, is_odd ? in_phases() : reduce(&value, HY_SUM), HY_ERR_MISMATCH, named,
                            "blocking");
            REQUIRE_REFUSED(messages, is_odd ? reduce(&value, HY_SUM) : in_phases(), HY_ERR_MISMATCH, named,
                            "blocking");
            REQUIRE_REFUSED(messages, reduce(is_odd ? nullptr : &value, HY_SUM), is_odd ? HY_ERR_ARGUMENT : HY_ERR_PEER,
                            named);
            REQUIRE_OK(reduce(&value, HY_SUM));
            REQUIRE(value == size * (size - 1) / 2);
        }
    });
}
