// Blocks, patches, walls and roles that are refused, each by name.
#include "halo/testing.hpp"

#include <functional>

using namespace hytest;

namespace {

// Each rank has two squares of 4 x 4 cells, side by side.
struct Squares {
    Squares() {
        const int64_t size[] = {4 * static_cast<int64_t>(ranks()), 8};
        grid = hy_grid_of(2, size, 1);
        for (int k = 0; k < 2; k++) {
            boxes.push_back({{4 * static_cast<int64_t>(rank()), 4 * static_cast<int64_t>(k)}, {4, 4}});
            owned.push_back({boxes.back(), k, {}, {}});
            blocks.push_back(hy_field_of(values[k], HY_F64, 36));
        }
        wanted.push_back({{{0, 0}, {4, 1}}, 0, {4, 0}, {2, 1}});
    }

    hy_status from_blocks(hy_context *ctx) {
        return hy_halo_from_blocks(ctx, MPI_COMM_WORLD, &grid, boxes.data(), 2, nullptr, halo.out());
    }

    hy_status from_patches(hy_context *ctx) {
        return hy_halo_from_patches(ctx, MPI_COMM_WORLD, &grid, owned.data(), static_cast<int>(owned.size()),
                                    wanted.data(), static_cast<int>(wanted.size()), nullptr, halo.out());
    }

    hy_grid grid{};
    std::vector<hy_box> boxes;
    std::vector<hy_patch> owned, wanted;
    double values[2][40] = {};
    std::vector<hy_field> blocks;
    Halo halo;
};

} // namespace

TEST_CASE("bad blocks, patches and walls are refused on every rank") {
    Rig rig;
    const auto refused = [&](hy_status status, const std::vector<std::string> &phrases, bool patches,
                             const std::function<void(Squares &)> &spoil) {
        Squares squares;
        if (rank() == ranks() - 1)
            spoil(squares);
        CAPTURE(phrases[0]);
        REQUIRE((patches ? squares.from_patches(rig.ctx) : squares.from_blocks(rig.ctx)) == status);
        REQUIRE(unmentioned(rig.messages.take_errors(), phrases) == "");
    };
    const std::string last = "rank " + std::to_string(ranks() - 1);
    refused(HY_ERR_MISMATCH, {"overlap in 4 cells", "box 0 of " + last, "box 1 of " + last}, false,
            [](Squares &s) { s.boxes[1].first[1] = 3; });
    refused(HY_ERR_MISMATCH, {"overlap in 1 cells from (0, 7)", "owned patch 2 of " + last}, true, [](Squares &s) {
        s.owned.push_back({{{0, 7}, {1, 1}}, 2, {}, {}});
    });
    refused(HY_ERR_MISMATCH, {"wanted patch 1 of " + last, ", 7), which no rank owns"}, true, [](Squares &s) {
        s.owned[1].box.count[1] = 3;
        s.wanted.push_back({s.boxes[1], 2, {}, {}});
    });
    refused(HY_ERR_ARGUMENT, {"box 1", "outside"}, false, [](Squares &s) { s.boxes[1].count[1] = 5; });
    refused(HY_ERR_ARGUMENT, {"wanted patch 0", "outside"}, true, [](Squares &s) { s.wanted[0].box.first[1] = -1; });
    refused(HY_ERR_ARGUMENT, {"wanted patch 0 and owned patch 0", "block 0"}, true,
            [](Squares &s) { s.wanted[0].at[0] = 3; });
    refused(HY_ERR_ARGUMENT, {"owned patch 1 and owned patch 0", "block 0"}, true,
            [](Squares &s) { s.owned[1].block = 0; });
    refused(HY_ERR_ARGUMENT, {"axes of wanted patch 0"}, true, [](Squares &s) { s.wanted[0].axes[1] = -2; });
    refused(HY_ERR_ARGUMENT, {"axes of owned patch 1"}, true, [](Squares &s) { s.owned[1].axes[0] = INT32_MIN; });
    refused(HY_ERR_ARGUMENT, {"owned patch 1 has block -1"}, true, [](Squares &s) { s.owned[1].block = -1; });
    refused(HY_ERR_ARGUMENT, {"overflows"}, true, [](Squares &s) { s.wanted[0].at[1] = INT64_MIN; });
    refused(HY_ERR_ARGUMENT, {"low wall along axis 0", "guard cells"}, true,
            [](Squares &s) { s.grid.low_wall[0] = HY_WALL_GUARD; });
    refused(HY_ERR_ARGUMENT, {"whole_planes"}, false, [](Squares &s) { s.grid.whole_planes = 1; });
    refused(HY_ERR_ARGUMENT, {"periodic axis"}, false, [](Squares &s) {
        s.grid.periodic[1] = 1;
        s.grid.high_wall[1] = HY_WALL_MIRROR_FACE;
    });
    if (ranks() > 1)
        refused(HY_ERR_MISMATCH, {"high walls"}, false, [](Squares &s) { s.grid.high_wall[1] = HY_WALL_GUARD; });
}

TEST_CASE("a field that does not fit its blocks is refused, and nothing is written") {
    Rig rig;
    Squares squares;
    REQUIRE_OK(squares.from_blocks(rig.ctx));
    const auto refused = [&](const std::vector<std::string> &phrases,
                             const std::function<void(hy_field &, hy_field &)> &spoil) {
        std::vector<hy_field> blocks = squares.blocks;
        hy_field field = hy_field_of_blocks(blocks.data(), 2, HY_F64);
        spoil(field, blocks[1]);
        std::fill_n(squares.values[0], 36, 1);
        CAPTURE(phrases[0]);
        REQUIRE(hy_halo_exchange(squares.halo, hy_solo(), &field, 1) == HY_ERR_ARGUMENT);
        REQUIRE(unmentioned(rig.messages.take_errors(), phrases) == "");
        REQUIRE(std::count(squares.values[1], squares.values[1] + 36, 0) == 36);
    };
    refused({"block 1 is too small", "35 points"}, [](hy_field &, hy_field &block) { block.points = 35; });
    refused({"block 1 is too small", "axis 1"}, [](hy_field &, hy_field &block) {
        block.extents[0] = block.extents[1] = 6;
        block.origin[0] = 1;
    });
    refused({"block 1 differs", "components"}, [](hy_field &, hy_field &block) { block.components = 2; });
    refused({"block 1 sets depth"}, [](hy_field &, hy_field &block) { block.depth = 1; });
    refused({"data is NULL"}, [](hy_field &, hy_field &block) { block.data = nullptr; });
    refused({"has 1 array", "2 blocks"}, [](hy_field &field, hy_field &block) { field = block; });
    refused({"at NULL"}, [](hy_field &field, hy_field &) { field.blocks = nullptr; });
    refused({"set them in the blocks"}, [](hy_field &field, hy_field &) { field.column_major = 1; });
    refused({"depth 2", "only 1"}, [](hy_field &field, hy_field &) { field.depth = 2; });
    refused({"depth -1"}, [](hy_field &field, hy_field &) { field.depth = -1; });
    refused({"sides"}, [](hy_field &field, hy_field &) { field.sides = HY_LOW(2); });
    const hy_component roles[] = {
        {HY_VECTOR, 4, 0, 0, 0}, {HY_COORDINATE, 0, 0, 0, 0}, {HY_SCALAR, 0, HY_LOW(3), 0, 0}};
    refused({"component 0 has no such axis"}, [&](hy_field &field, hy_field &) { field.roles = &roles[0]; });
    refused({"low < high"}, [&](hy_field &field, hy_field &) { field.roles = &roles[1]; });
    refused({"odd_walls"}, [&](hy_field &field, hy_field &) { field.roles = &roles[2]; });

    const hy_field good = hy_field_of_blocks(squares.blocks.data(), 2, HY_F64);
    REQUIRE_OK(hy_halo_exchange(squares.halo, hy_solo(), &good, 1));
    REQUIRE(std::count(squares.values[1], squares.values[1] + 36, 1) == 4);
}

TEST_CASE("a contribution or a need must name one of several blocks") {
    Rig rig;
    Squares squares;
    REQUIRE_OK(squares.from_blocks(rig.ctx));
    const hy_field field = hy_field_of_blocks(squares.blocks.data(), 2, HY_F64);
    const hy_box box{{0, 0}, {4, 4}};
    const bool named = GENERATE(false, true);
    REQUIRE_OK(hy_halo_open(squares.halo, hy_solo(), &field, 1, 32));
    REQUIRE((named ? hy_halo_contribute_block(squares.halo, 2, &box, nullptr)
                   : hy_halo_contribute_box(squares.halo, &box, nullptr)) == HY_ERR_ARGUMENT);
    REQUIRE(hy_halo_end(squares.halo, hy_solo()) == HY_ERR_ARGUMENT);
    REQUIRE(mentions(rig.messages.take_errors(), named ? "no block 2" : "hy_halo_contribute_block"));
}

TEST_CASE("a vector or a face field that crosses a turn without its partner is refused") {
    Rig rig;
    Squares squares;
    squares.wanted[0].box.first[0] = squares.boxes[0].first[0];
    REQUIRE_OK(squares.from_patches(rig.ctx));
    const hy_component along_first{HY_VECTOR, 0, 0, 0, 0};
    const int staggered = GENERATE(0, 1);
    for (int k = 0; k < 2; k++) {
        squares.blocks[k].staggered = staggered;
        squares.blocks[k].points = 4 * static_cast<int64_t>(5 - k + staggered);
    }
    hy_field field = hy_field_of_blocks(squares.blocks.data(), 2, HY_F64);
    field.roles = staggered != 0 ? nullptr : &along_first;
    REQUIRE(hy_halo_exchange(squares.halo, hy_solo(), &field, 1) == HY_ERR_ARGUMENT);
    REQUIRE(mentions(rig.messages.take_errors(), "needs a partner"));
}
