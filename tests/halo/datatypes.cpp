// Grid messages whose packing is left to MPI, which tuning tries in a halo's rounds 79 to 88.
#include "halo/testing.hpp"

#include <algorithm>

using namespace hytest;

namespace {

constexpr int rounds_before_the_trial = 78;

Decomposition slabs() {
    const int64_t size[] = {4 * ranks(), 9, 12};
    const int parts[] = {ranks(), 1, 1};
    hy_grid grid = hy_grid_of(3, size, 2);
    grid.periodic[0] = grid.periodic[2] = grid.corners = 1;
    return split(grid, parts);
}

// A sender whose tuning has chosen short messages rules out the receiver's datatype.
hy_options unsplit() {
    hy_options options{};
    options.chunk_bytes = 1 << 20;
    return options;
}

// Whether any of them was given to MPI as a datatype.
bool typed(const std::vector<mpi::Message> &messages) {
    return std::any_of(messages.begin(), messages.end(), [](auto &message) { return message.buffer == MPI_BOTTOM; });
}

} // namespace

TEST_CASE("tuning tries datatypes in blocking exchanges, and every round around that is right", "[peers][threads]") {
    Rig rig(way("MPI"));
    const std::string variant = GENERATE("plain", "one end", "begin and end", "buffered", "untuned");
    CAPTURE(variant);
    hy_options options = variant == "one end" ? unsplit() : hy_options();
    options.share_bytes = 1 << 20; // a team that packs together does not try them
    options.buffered = variant == "buffered" ? HY_ON : HY_OFF;
    options.tune = variant == "untuned" ? HY_OFF : HY_ON;
    const Decomposition boxes = slabs();
    const Halo halo(rig.ctx, boxes.grid, options);
    const bool planar = variant == "one end" && rank() == 0; // components in planes travel in another order
    Fields fields(rig.place);
    add_grid_field(fields, boxes, {HY_F64, 2}, 0, {false, planar, 1, false});
    add_grid_field(fields, boxes, {HY_C64}, 2);
    mpi::Log log;
    int sent = 0;
    int received = 0;
    for (int round = 0; round < rounds_before_the_trial + 10; round++) {
        if (variant == "begin and end") {
            fields.fill();
            REQUIRE_OK(hy_halo_begin(halo, hy_solo(), fields.data(), fields.size()));
            REQUIRE_OK(hy_halo_end(halo, hy_solo()));
            fields.expect_exchange();
            REQUIRE(fields.differences() == "");
        } else {
            REQUIRE(exchange_rounds(halo, fields, 1, variant == "plain" ? 2 : 1) == "");
        }
        const bool now = typed(log.take_sends());
        received += typed(log.take_receives()) ? 1 : 0;
        REQUIRE(halo.stats().datatypes == (now ? 1 : 0));
        sent += now ? 1 : 0;
    }
    REQUIRE((sent > 0) == (variant == "plain" || (variant == "one end" && !planar)));
    REQUIRE((received > 0) == (sent > 0));
}

TEST_CASE("datatypes follow a sender that changes its layout", "[peers]") {
    Rig rig(way("MPI"));
    const Decomposition boxes = slabs();
    const Halo halo(rig.ctx, boxes.grid, unsplit());
    Fields rows(rig.place);
    Fields columns(rig.place);
    add_grid_field(rows, boxes, {HY_C64});
    add_grid_field(columns, boxes, {HY_C64}, 0, {true, false, 0, false});
    const int turn = rounds_before_the_trial + GENERATE(2, 3);
    mpi::Log log;
    for (int round = 0; round < rounds_before_the_trial + 10; round++) {
        const bool turned = rank() == 0 && round >= turn && round != turn + 4;
        (turned ? rows : columns).advance(); // keeps all ranks' models at one step
        REQUIRE(exchange_rounds(halo, turned ? columns : rows, 1) == "");
    }
    REQUIRE(typed(log.take_receives()));
}

TEST_CASE("a receive with a datatype writes nothing when its peer's round fails", "[peers]") {
    Rig rig(way("MPI"));
    const Decomposition boxes = slabs();
    const Halo halo(rig.ctx, boxes.grid, unsplit());
    Fields fields(rig.place);
    add_grid_field(fields, boxes, {HY_C64});
    REQUIRE(exchange_rounds(halo, fields, rounds_before_the_trial + 2) == "");
    fields.fill();
    hy_field field = fields[0];
    field.components = rank() == 0 ? 1 : 0;
    mpi::Log log;
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(halo, hy_team_of(0, 1), &field, 1),
                    rank() == 0 ? HY_ERR_PEER : HY_ERR_ARGUMENT, rank() == 0 ? "failed" : "components");
    REQUIRE(typed(log.take_receives()) == (rank() == 0));
    REQUIRE(fields.differences() == "");
    REQUIRE(exchange_rounds(halo, fields, 4) == "");
}
