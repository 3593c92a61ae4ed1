// Bad calls get a status and a message, write nothing, and leave the collective usable.
#include "catch.hpp"
#include "rig.hpp"

#include <algorithm>

using namespace hytest;

namespace {

using Words = std::vector<std::string>;

hy_options named() {
    hy_options options{};
    options.name = "energies";
    return options;
}

// All ranks spoil two fields' worth of good arguments alike; blocking, then in phases.
template <typename Spoil>
void require_refusal(Rig &rig, hy_kind kind, Counts counts, const Words &words, Spoil spoil) {
    CAPTURE(words);
    Case shape;
    shape.kind = kind;
    shape.counts = counts;
    shape.fields = 2;
    shape.root = rank();
    Round round = rig.round(shape);
    spoil(round);
    REQUIRE(round.exchange(rig.coll) == HY_ERR_ARGUMENT);
    REQUIRE(rig.ctx.messages.count(HY_ERR_ARGUMENT) == 1);
    REQUIRE(unmentioned(rig.ctx.messages.take(HY_ERR_ARGUMENT), words) == "");
    REQUIRE(round.begin(rig.coll) == HY_ERR_ARGUMENT);
    REQUIRE_REFUSED(rig.ctx.messages, hy_collective_end(rig.coll, hy_solo()), HY_ERR_ARGUMENT, words.front());
    REQUIRE(round.changes() == "");
    REQUIRE(rig.run(Case()) == "");
}

} // namespace

TEST_CASE("a bad operation is refused", "[misuse]") {
    Rig rig(way::shared);
    const auto refuse = [&](hy_kind kind, const Words &words, hy_operation operation) {
        require_refusal(rig, kind, Counts::even, words, [&](Round &round) { round.operation = operation; });
    };
    const std::vector<int64_t> counts(2 * ranks());
    refuse(HY_ALLREDUCE, {"kind"}, hy_operation());
    refuse(HY_ALLREDUCE, {"HY_REPLACE"}, hy_allreduce(HY_REPLACE));
    refuse(HY_ALLREDUCE, {"hy_op"}, hy_allreduce(hy_op()));
    refuse(HY_ALLREDUCE, {"HY_LAND", "HY_F64"}, hy_allreduce(HY_LAND));
    refuse(HY_REDUCE, {"root", "-1"}, hy_reduce(HY_SUM, -1));
    refuse(HY_BROADCAST, {"root", std::to_string(ranks())}, hy_broadcast(ranks()));
    refuse(HY_ALLTOALL, {"counts", "NULL"}, hy_alltoall(counts.data(), nullptr));
    refuse(HY_ALLTOALL, {"counts", "NULL"}, hy_alltoall(nullptr, counts.data()));
    refuse(HY_ALLGATHER, {"found", "NULL"}, hy_allgather_discover(nullptr));
}

TEST_CASE("an operation is refused on every type that it does not fit", "[misuse]") {
    Rig rig(way::shared);
    const hy_f64_loc mine{};
    for (int type = HY_BYTES; type <= HY_F64_LOC; type++) {
        const std::vector<hy_op> fitting = operations_on(static_cast<hy_type>(type));
        for (const hy_op op : {HY_SUM, HY_PROD, HY_MIN, HY_MAX, HY_LAND, HY_LOR}) {
            CAPTURE(type, op);
            if (std::count(fitting.begin(), fitting.end(), op) == 0)
                REQUIRE_REFUSED(
                    rig.ctx.messages,
                    hy_allreduce_partials(rig.coll, hy_solo(), &mine, nullptr, 1, static_cast<hy_type>(type), op),
                    HY_ERR_ARGUMENT, "type", "does not fit");
        }
    }
}

TEST_CASE("bad counts are refused", "[misuse]") {
    Rig rig(way::shared);
    for (const hy_kind kind : {HY_REDUCE_SCATTER, HY_ALLGATHER, HY_ALLTOALL}) {
        const auto refuse = [&](const Words &words, auto spoil) {
            require_refusal(rig, kind, Counts::uneven, words, spoil);
        };
        refuse({"negative", "field 1", "-3"}, [](Round &round) { round.counts.back() = -3; });
        refuse({"overflow"}, [](Round &round) { round.counts.assign(round.counts.size(), INT64_MAX); });
        refuse({"counts", "field 0"}, [](Round &round) { round.counts[rank()]++; });
    }
    if (ranks() > 1)
        require_refusal(rig, HY_ALLTOALL, Counts::even, {"divide"}, [](Round &round) { round.inputs[0].points--; });
}

TEST_CASE("bad fields are refused by number and name", "[misuse][gpu]") {
    for (const Way &way : ways({way::shared, way::staged_shared, way::nccl})) {
        Rig rig(way);
        const auto refuse = [&](const Words &words, auto spoil) {
            require_refusal(rig, HY_ALLREDUCE, Counts::even, words, spoil);
        };
        refuse({"NULL", "field 1"}, [](Round &round) { round.inputs[1].data = nullptr; });
        refuse({"NULL"}, [](Round &round) { round.results[0].data = nullptr; });
        refuse({"points", "-1"}, [](Round &round) { round.inputs[0].points = -1; });
        refuse({"field 0"}, [](Round &round) { round.inputs[0].points = round.results[0].points = INT64_MAX; });
        refuse({"components"}, [](Round &round) { round.inputs[0].components = 0; });
        refuse({"type"}, [](Round &round) { round.inputs[0].type = hy_type(); });
        refuse({"share a type"}, [](Round &round) { round.inputs[1].type = round.results[1].type = HY_I64; });
        refuse({"HY_F64", "HY_I64"}, [](Round &round) { round.results[1].type = HY_I64; });
        refuse({"too short", "velocity", "4", "5"}, [](Round &round) {
            round.inputs[0].name = round.results[0].name = "velocity";
            round.results[0].points = 4;
        });
        if (way.memory == HY_MEMORY_HOST)
            continue;
        const Place other = rig.ctx.place(HY_MEMORY_DEVICE);
        refuse({"stream"}, [&](Round &round) { round.inputs[1].stream = other.stream; });
        refuse({"space"}, [](Round &round) { round.results[1].space = nullptr; });
        refuse({"host", "field 0"}, [](Round &round) { round.results[0].space = round.results[1].space = nullptr; });
    }
}

TEST_CASE("a member that only a halo reads is refused by name, except in the template of a lent buffer", "[misuse]") {
    Rig rig(way::shared);
    double value = 1;
    const auto refuse = [&](const char *member, auto set) {
        const Words words = {member, "field 1", "only a halo"};
        require_refusal(rig, HY_ALLREDUCE, Counts::even, words, [&](Round &round) { set(round.inputs[1]); });
        require_refusal(rig, HY_ALLGATHER, Counts::even, words, [&](Round &round) { set(round.results[1]); });
        const hy_field plain = hy_field_of(&value, HY_F64, 1);
        hy_field odd = plain;
        set(odd);
        REQUIRE_REFUSED(rig.ctx.messages, hy_exact_sum(rig.coll, hy_solo(), &odd, nullptr), HY_ERR_ARGUMENT, member);
        REQUIRE_REFUSED(rig.ctx.messages, hy_exact_dot(rig.coll, hy_solo(), &plain, &odd, nullptr), HY_ERR_ARGUMENT,
                        member);
        REQUIRE_OK(hy_collective_open(rig.coll, hy_solo(), hy_broadcast(0), &odd, nullptr, 0));
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
    };
    refuse("staggered", [](hy_field &field) { field.staggered = 1; });
    refuse("column_major", [](hy_field &field) { field.column_major = 1; });
    for (int axis = 0; axis < HY_MAX_DIMS; axis++) {
        refuse("extents", [&](hy_field &field) { field.extents[axis] = 1; });
        refuse("origin", [&](hy_field &field) { field.origin[axis] = 1; });
        if (axis > 0)
            refuse("strides", [&](hy_field &field) { field.strides[axis] = 1; });
    }
    refuse("ghosts", [&](hy_field &field) { field.ghosts = &value; });
    refuse("ghost_points", [](hy_field &field) { field.ghost_points = 1; });
    refuse("ghost_stride", [](hy_field &field) { field.ghost_stride = 1; });
    refuse("ghost_component_stride", [](hy_field &field) { field.ghost_component_stride = 1; });
}

TEST_CASE("missing arguments are refused", "[misuse]") {
    Rig rig(way::shared);
    Messages &messages = rig.ctx.messages;
    const hy_team solo = hy_solo();
    const hy_operation sum = hy_allreduce(HY_SUM);
    double value = 1;
    const hy_field field = hy_field_of(&value, HY_F64, 1);
    std::vector<int64_t> found(ranks());
    REQUIRE_REFUSED(messages, hy_collective_exchange(rig.coll, solo, sum, nullptr, nullptr, 1), HY_ERR_ARGUMENT,
                    "inputs", "NULL");
    REQUIRE_REFUSED(messages, hy_collective_exchange(rig.coll, solo, sum, &field, nullptr, -1), HY_ERR_ARGUMENT,
                    "negative");
    REQUIRE_REFUSED(messages,
                    hy_collective_exchange(rig.coll, solo, hy_allgather_discover(found.data()), &field, nullptr, 1),
                    HY_ERR_ARGUMENT, "in place");
    REQUIRE_REFUSED(messages, hy_allreduce_partials(rig.coll, solo, nullptr, &value, 1, HY_F64, HY_SUM),
                    HY_ERR_ARGUMENT, "mine", "NULL");
    REQUIRE_REFUSED(messages, hy_allreduce_partials(rig.coll, solo, &value, &value, -2, HY_F64, HY_SUM),
                    HY_ERR_ARGUMENT, "-2");
    REQUIRE(hy_collective_open(rig.coll, solo, sum, nullptr, nullptr, 1) == HY_ERR_ARGUMENT);
    REQUIRE_REFUSED(messages, hy_collective_end(rig.coll, solo), HY_ERR_ARGUMENT, "like", "NULL");
    REQUIRE(hy_collective_open(rig.coll, solo, sum, &field, nullptr, -4) == HY_ERR_ARGUMENT);
    REQUIRE_REFUSED(messages, hy_collective_end(rig.coll, solo), HY_ERR_ARGUMENT, "total", "-4");
    REQUIRE_REFUSED(messages, hy_collective_test(rig.coll, nullptr), HY_ERR_ARGUMENT, "done");
    REQUIRE_REFUSED(messages, hy_collective_route(rig.coll, nullptr), HY_ERR_ARGUMENT, "out");
    REQUIRE_REFUSED(messages, hy_collective_stats(rig.coll, nullptr), HY_ERR_ARGUMENT, "out");
    REQUIRE_REFUSED(messages, hy_collective_exchange(rig.coll, hy_team_of(2, 2), sum, &field, nullptr, 1),
                    HY_ERR_ARGUMENT, "team");
    REQUIRE(value == 1);
    REQUIRE_OK(hy_collective_exchange(rig.coll, solo, sum, nullptr, nullptr, 0));
    REQUIRE(rig.run(Case()) == "");
}

TEST_CASE("a NULL collective is refused by every call but destroy", "[misuse]") {
    const hy_team solo = hy_solo();
    const hy_operation sum = hy_allreduce(HY_SUM);
    double value = 1;
    const hy_field field = hy_field_of(&value, HY_F64, 1);
    int done = 0;
    hy_buffer buffer{};
    hy_route route{};
    hy_stats stats{};
    for (const hy_status status :
         {hy_allreduce_partials(nullptr, solo, &value, &value, 1, HY_F64, HY_SUM),
          hy_collective_exchange(nullptr, solo, sum, &field, nullptr, 1),
          hy_collective_begin(nullptr, solo, sum, &field, nullptr, 1), hy_collective_test(nullptr, &done),
          hy_collective_end(nullptr, solo), hy_collective_open(nullptr, solo, sum, &field, nullptr, 1),
          hy_collective_send_buffer(nullptr, &buffer), hy_collective_contribute(nullptr, 1, nullptr),
          hy_collective_received(nullptr, &buffer), hy_exact_sum(nullptr, solo, &field, &value),
          hy_exact_dot(nullptr, solo, &field, &field, &value), hy_collective_route(nullptr, &route),
          hy_collective_stats(nullptr, &stats)})
        REQUIRE(status == HY_ERR_ARGUMENT);
    REQUIRE_OK(hy_collective_destroy(nullptr));
}

TEST_CASE("an exact sum refuses what is not doubles, and factors that differ in length", "[misuse]") {
    Rig rig(way::shared);
    Messages &messages = rig.ctx.messages;
    double values[3] = {1, 2, 3};
    double result = -1;
    const hy_field three = hy_field_of(values, HY_F64, 3);
    const hy_field two = hy_field_of(values, HY_F64, 2);
    const hy_field floats = hy_field_of(values, HY_F32, 3);
    const hy_field nowhere = hy_field_of(nullptr, HY_F64, 3);
    const hy_team solo = hy_solo();
    REQUIRE_REFUSED(messages, hy_exact_sum(rig.coll, solo, &floats, &result), HY_ERR_ARGUMENT, "HY_F32", "HY_F64");
    REQUIRE_REFUSED(messages, hy_exact_sum(rig.coll, solo, nullptr, &result), HY_ERR_ARGUMENT, "`x`", "NULL");
    REQUIRE_REFUSED(messages, hy_exact_sum(rig.coll, solo, &nowhere, &result), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(messages, hy_exact_dot(rig.coll, solo, &three, nullptr, &result), HY_ERR_ARGUMENT, "`y`", "NULL");
    REQUIRE_REFUSED(messages, hy_exact_dot(rig.coll, solo, &three, &two, &result), HY_ERR_ARGUMENT, "length");
    REQUIRE(result == -1);
    REQUIRE_OK(hy_exact_dot(rig.coll, solo, &three, &three, &result));
    REQUIRE(result == 14 * ranks());
}

TEST_CASE("calls out of order are refused, and the round in flight still completes", "[misuse]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        Messages &messages = rig.ctx.messages;
        hy_collective *coll = rig.add(MPI_COMM_WORLD, named());
        Round round = rig.round(Case());
        Round intruder = rig.round(Case());
        hy_route route{};
        REQUIRE_REFUSED(messages, hy_collective_end(coll, hy_solo()), HY_ERR_STATE, "energies", "without begin",
                        "rank " + std::to_string(rank()));
        REQUIRE_OK(round.begin(coll));
        REQUIRE_REFUSED(messages, intruder.begin(coll), HY_ERR_STATE, "in flight");
        REQUIRE_REFUSED(messages, intruder.exchange(coll), HY_ERR_STATE, "in flight");
        REQUIRE_REFUSED(messages, hy_collective_route(coll, &route), HY_ERR_STATE, "in flight");
        REQUIRE_REFUSED(messages, hy_collective_destroy(coll), HY_ERR_STATE, "in flight");
        REQUIRE_REFUSED(messages, rig.ctx.destroy(), HY_ERR_STATE, "energies", "in flight");
        REQUIRE_OK(hy_collective_end(coll, hy_solo()));
        REQUIRE_REFUSED(messages, hy_collective_end(coll, hy_solo()), HY_ERR_STATE, "without begin");
        REQUIRE(round.differences() + intruder.changes() == "");
    }
}

TEST_CASE("a creation that is bad on one rank fails alike on all", "[misuse]") {
    Context ctx;
    hy_collective *coll = nullptr;
    const bool culprit = rank() == ranks() - 1;
    hy_options options{};
    options.chunk_bytes = culprit ? 3 : 0;
    REQUIRE_REFUSED(ctx.messages, hy_collective_create(ctx, MPI_COMM_WORLD, &options, &coll), HY_ERR_ARGUMENT,
                    "chunk_bytes");
    REQUIRE_REFUSED(ctx.messages, hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, culprit ? nullptr : &coll),
                    HY_ERR_ARGUMENT, "out", "NULL");
    REQUIRE_REFUSED(ctx.messages, hy_collective_create(ctx, MPI_COMM_NULL, nullptr, &coll), HY_ERR_ARGUMENT,
                    "MPI_COMM_NULL");
    REQUIRE(coll == nullptr);
}

TEST_CASE("a team without the main thread is served, or refused so that the main thread can try again",
          "[misuse][threads][peers]") {
    for (const Way &way : host_ways()) {
        hy_options options{};
        options.main_thread = HY_ON;
        Rig rig(way, options);
        Case shape;
        shape.kind = HY_ALLGATHER;
        Round round = rig.round(shape);
        const hy_status status = on_team(
            2, [&](hy_team team) { return round.exchange(rig.coll, team); }, -1);
        if (way.one_node()) {
            REQUIRE_OK(status);
        } else {
            REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_THREAD, "main thread");
            REQUIRE(round.changes() == "");
            REQUIRE_OK(round.exchange(rig.coll));
        }
        REQUIRE(round.differences() == "");
    }
}
