// Rounds with bad arguments or in a bad order: the fields stay untouched, and the halo stays usable.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

// Nothing is unpacked in a failed round, but what a good peer sent in place has arrived: a ghost is old or right.
void allow_arrivals_in_place(Fields &fields) {
    Array &array = fields.array();
    const std::vector<unsigned char> old(array.image(), array.image() + array.size());
    const std::vector<unsigned char> found = fetch(array.place(), array.data(), array.size());
    fields.expect_exchange();
    for (size_t at = 0; at < old.size(); at++)
        if (found[at] == old[at])
            array.image()[at] = old[at];
}

// Rank 0 alone passes a spoilt field, and those that receive from it are told.
void require_field_refused(Rig &rig, hy_halo *halo, Fields &fields, const std::vector<std::string> &words,
                           const std::function<void(hy_field &)> &spoil) {
    CAPTURE(words);
    fields.fill();
    hy_field field = fields[0];
    if (rank() == 0)
        spoil(field);
    const hy_status status = hy_halo_exchange(halo, hy_solo(), &field, 1);
    if (rank() == 0) {
        REQUIRE(status == HY_ERR_ARGUMENT);
        REQUIRE(unmentioned(rig.messages.take(status), words) == "");
    } else if (next_rank() == 0 || previous_rank() == 0) {
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_PEER, "rank 0");
        if (rig.way.transport != HY_VIA_SHARED && rig.place.memory == HY_MEMORY_HOST)
            allow_arrivals_in_place(fields);
    } else {
        REQUIRE_OK(status);
        fields.expect_exchange();
    }
    REQUIRE(fields.differences() == "");
    REQUIRE(exchange_rounds(halo, fields, 3) == "");
}

Decomposition periodic_slabs() {
    const int64_t size[] = {4 * ranks(), 5};
    const int parts[] = {ranks(), 1};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = 1;
    return split(grid, parts);
}

} // namespace

TEST_CASE("calls out of order are refused, and start nothing") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(10), {Kind()}, named("velocity"));
    const std::string me = "rank " + std::to_string(rank());
    for (int round = 0; round < 3; round++) {
        problem.fields.fill();
        REQUIRE_REFUSED(rig.messages, problem.end(), HY_ERR_STATE, me, "velocity", "without begin");
        REQUIRE_REFUSED(rig.messages, hy_halo_contribute(problem.halo, 0, 1, nullptr), HY_ERR_STATE, "open");
        REQUIRE_OK(problem.begin());
        REQUIRE_REFUSED(rig.messages, problem.begin(), HY_ERR_STATE, me, "velocity", "in flight");
        REQUIRE_REFUSED(rig.messages, problem.exchange(), HY_ERR_STATE, "in flight");
        REQUIRE_REFUSED(rig.messages, problem.open(3), HY_ERR_STATE, "in flight");
        REQUIRE_REFUSED(rig.messages, hy_halo_contribute(problem.halo, 0, 1, nullptr), HY_ERR_STATE, "open");
        REQUIRE_REFUSED(rig.messages, hy_halo_destroy(problem.halo), HY_ERR_STATE, "velocity", "in flight");
        REQUIRE_REFUSED(rig.messages, rig.ctx.destroy(), HY_ERR_STATE, "in flight");
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    }
    REQUIRE(problem.halo.stats().rounds == 3);
}

TEST_CASE("a NULL halo and NULL results are refused") {
    Rig rig;
    Problem problem(rig, ring(10));
    int done = 0;
    hy_route route{};
    hy_buffer buffer{};
    REQUIRE(hy_halo_exchange(nullptr, hy_solo(), problem.fields.data(), 1) == HY_ERR_ARGUMENT);
    REQUIRE(hy_halo_end(nullptr, hy_solo()) == HY_ERR_ARGUMENT);
    REQUIRE(hy_halo_test(nullptr, &done) == HY_ERR_ARGUMENT);
    REQUIRE(hy_halo_contribute(nullptr, 0, 1, nullptr) == HY_ERR_ARGUMENT);
    REQUIRE(hy_halo_received(nullptr, 0, &buffer) == HY_ERR_ARGUMENT);
    REQUIRE_OK(hy_halo_destroy(nullptr));
    REQUIRE_REFUSED(rig.messages, hy_halo_test(problem.halo, nullptr), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(rig.messages, hy_halo_stats(problem.halo, nullptr), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(rig.messages, hy_halo_route(problem.halo, 0, nullptr), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(rig.messages, hy_halo_route(problem.halo, 99, &route), HY_ERR_ARGUMENT, "99");
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), nullptr, 1), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), problem.fields.data(), -3), HY_ERR_ARGUMENT,
                    "-3");
    REQUIRE(problem.settle() == "");
}

TEST_CASE("a field that is too short on one rank fails the round there, and its peers are told", "[gpu]") {
    Rig rig(EACH(all_ways()));
    Problem problem(rig, ring(300), {{HY_F64, 2}});
    problem.fields[0].name = "density";
    for (int attempt = 0; attempt < 3; attempt++) // the first round, a settling one and a settled one
        require_field_refused(rig, problem.halo, problem.fields, {"density", "1199"}, [](hy_field &f) { f.points--; });
}

TEST_CASE("bad fields are refused with the cause named") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    Problem problem(rig, ring(10));
    const auto refused = [&](const std::vector<std::string> &words, const std::function<void(hy_field &)> &spoil) {
        require_field_refused(rig, problem.halo, problem.fields, words, spoil);
    };
    refused({"NULL"}, [](hy_field &f) { f.data = nullptr; });
    refused({"type"}, [](hy_field &f) { f.type = hy_type(); });
    refused({"components"}, [](hy_field &f) { f.components = 0; });
    refused({"-40"}, [](hy_field &f) { f.points = -40; });
    refused({"overflow"}, [](hy_field &f) { f.points = INT64_MAX; });
    refused({"overflow"}, [](hy_field &f) { f.strides[0] = INT64_MAX / 8; });
    refused({"point"}, [](hy_field &f) { f.origin[0] = 1; });
    refused({"point"}, [](hy_field &f) { f.origin[0] = -1; });
    refused({"origin"}, [](hy_field &f) { f.origin[0] = INT64_MAX; });
    refused({"ghost"}, [](hy_field &f) {
        f.ghosts = f.data;
        f.ghost_points = 39;
    });
    refused({"element_bytes", "ignored"}, [](hy_field &f) { f.element_bytes = 24; });
    refused({"column_major", "ignored"}, [](hy_field &f) { f.column_major = 1; });
    refused({"extents", "ignored"}, [](hy_field &f) { f.extents[0] = 40; });
    refused({"strides", "ignored"}, [](hy_field &f) { f.strides[1] = 8; });
    refused({"origin", "ignored"}, [](hy_field &f) { f.origin[2] = 1; });
    refused({"ghost_points", "ignored"}, [](hy_field &f) { f.ghost_points = 20; });
    refused({"stream", "set its space"}, [](hy_field &f) { f.stream = &f; });
    refused({"overlap", "39"}, [](hy_field &f) { f.components = 2, f.component_stride = 39; });
    refused({"overlap"}, [](hy_field &f) { f.components = 2, f.strides[0] = 1; });
}

TEST_CASE("a field that does not hold its box and halo is refused") {
    Rig rig;
    const Decomposition parts = periodic_slabs();
    const Halo halo(rig.ctx, parts.grid);
    Fields fields(rig.place);
    add_grid_field(fields, parts, Kind(), 0, {false, false, 1, false});
    const auto refused = [&](const std::vector<std::string> &words, const std::function<void(hy_field &)> &spoil) {
        require_field_refused(rig, halo, fields, words, spoil);
    };
    refused({"points"}, [](hy_field &f) { f.points--; });
    refused({"axis 0"}, [](hy_field &f) { f.origin[0] = 0; });
    refused({"axis 0"}, [](hy_field &f) { f.origin[0] = 4; });
    refused({"axis 1"}, [](hy_field &f) { f.extents[1] = 3; });
    refused({"field"}, [](hy_field &f) { f.extents[1] = INT64_MAX; });
    refused({"stagger"}, [](hy_field &f) { f.staggered = 4; });
    refused({"73", "72"}, [](hy_field &f) { f.points++; });
    refused({"extents", "fewer axes"}, [](hy_field &f) { f.extents[2] = 1; });
    refused({"origin", "ignored"}, [](hy_field &f) { f.extents[0] = f.extents[1] = 0; });
    const auto unexplained = [](hy_field &f) { f.extents[0] = f.extents[1] = f.origin[0] = f.origin[1] = 0; };
    refused({"72 points", "frame has 42", "extents"}, unexplained);
    refused({"72 points", "frame has 42"}, [&](hy_field &f) { unexplained(f), f.strides[0] = 9, f.strides[1] = 1; });
}

TEST_CASE("a begin that fails is still followed by end, which gives every thread the verdict", "[threads]") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(10));
    problem.fields.fill();
    hy_field field = problem.fields[0];
    field.points = 3;
    REQUIRE(on_team(3, [&](hy_team team) { return hy_halo_begin(problem.halo, team, &field, 1); }) == HY_ERR_ARGUMENT);
    REQUIRE(on_team(2, [&](hy_team team) { return problem.end(team); }) == HY_ERR_ARGUMENT);
    REQUIRE(rig.messages.count(HY_ERR_ARGUMENT) == 1);
    REQUIRE(problem.fields.differences() == "");
    REQUIRE(problem.settle() == "");
}

TEST_CASE("an operation that is not defined on the type is refused") {
    Rig rig;
    const Pattern pattern = ring(10);
    const Halo halo(rig.ctx, pattern);
    const std::pair<hy_type, hy_op> cases[] = {
        {HY_BYTES, HY_SUM}, {HY_C64, HY_MIN}, {HY_F64, HY_LAND}, {HY_F64_LOC, HY_SUM}, {HY_I32, hy_op()}};
    for (const auto &bad : cases) {
        Fields fields(rig.place, pattern, {{HY_I32}, {bad.first}});
        fields.fill();
        for (const auto call : {hy_halo_accumulate, hy_halo_assemble})
            REQUIRE_REFUSED(rig.messages, call(halo, hy_solo(), fields.data(), 2, bad.second), HY_ERR_ARGUMENT, "op");
        REQUIRE(fields.differences() == "");
        REQUIRE(exchange_rounds(halo, fields, 1) == "");
    }
}

TEST_CASE("contributions outside the field, or of the wrong shape, are refused") {
    Rig rig;
    Problem line(rig, ring(10));
    const Decomposition parts = periodic_slabs();
    const Halo halo(rig.ctx, parts.grid);
    Fields fields(rig.place);
    add_grid_field(fields, parts);

    const auto refused = [&](hy_halo *on, Fields &with, const char *word, const std::function<hy_status()> &call) {
        with.fill();
        REQUIRE_OK(hy_halo_open(on, hy_solo(), with.data(), 1, 20));
        REQUIRE_REFUSED(rig.messages, call(), HY_ERR_ARGUMENT, word);
        REQUIRE(hy_halo_end(on, hy_solo()) == HY_ERR_ARGUMENT);
        REQUIRE(with.differences() == "");
        REQUIRE(exchange_rounds(on, with, 1) == "");
    };
    const hy_box beyond{{1, 0}, {4, 5}};
    const hy_box whole{{0, 0}, {4, 5}};
    refused(line.halo, line.fields, "-1", [&] { return hy_halo_contribute(line.halo, -1, 20, nullptr); });
    refused(line.halo, line.fields, "-2", [&] { return hy_halo_contribute(line.halo, 0, -2, nullptr); });
    refused(line.halo, line.fields, "contribut", [&] { return hy_halo_contribute(line.halo, INT64_MAX, 20, nullptr); });
    refused(line.halo, line.fields, "grid", [&] { return hy_halo_contribute_box(line.halo, &whole, nullptr); });
    refused(halo, fields, "axis 0", [&] { return hy_halo_contribute_box(halo, &beyond, nullptr); });
    refused(halo, fields, "NULL", [&] { return hy_halo_contribute_box(halo, nullptr, nullptr); });
    refused(halo, fields, "box", [&] { return hy_halo_contribute(halo, 0, 20, nullptr); });

    REQUIRE_REFUSED(rig.messages, line.open(-5), HY_ERR_ARGUMENT, "total", "-5");
    REQUIRE(line.end() == HY_ERR_ARGUMENT);
    fields[0].depth = 1;
    REQUIRE_REFUSED(rig.messages, hy_halo_open_buffers(halo, hy_solo(), fields.data(), Indices(8).data(), 1),
                    HY_ERR_ARGUMENT, "depth");
    REQUIRE(hy_halo_end(halo, hy_solo()) == HY_ERR_ARGUMENT);
}
