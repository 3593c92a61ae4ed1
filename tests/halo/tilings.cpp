// Random blocks and patches, with holes, walls, turns, depths and roles, against the model. A failure names its seed;
// HYTEST_SEED starts from it.
#include "halo/testing.hpp"
#include "halo/tiled_fields.hpp"

using namespace hytest;

namespace {

class TilingTrial {
public:
    TilingTrial(Tiling (*draw)(Random &), uint64_t seed)
        : shared_(seed), own_(shared_.next() + rank()), rig_(random_way(shared_, own_)), tiling_(draw(shared_)),
          fields_(rig_.place, tiling_) {
        set_variant("seed " + std::to_string(seed) + ", " + rig_.way.name);
        REQUIRE_OK(tiling_.create(rig_.ctx, halo_.out()));
        for (int left = shared_.between(1, 3); left > 0; left--)
            fields_.add_random(shared_, own_);
        for (const Tile &tile : tiling_.tiles)
            if (tile.rank == rank())
                tiles_.push_back(&tile);
    }

    void run() {
        for (int round = 0; round < 6; round++) {
            const int verb = shared_.between(0, 4);
            const hy_op op = shared_.one_in(2) || fields_.has_complex() ? HY_SUM : HY_MAX;
            CAPTURE(round, verb, op);
            fields_.fill();
            if (verb < 2)
                fields_.expect_accumulation(op);
            if (verb > 0)
                fields_.expect_exchange();
            REQUIRE_OK(on_team(own_.between(1, 3), [&](hy_team team) { return start(verb, op, team); }));
            if (verb == 4)
                contribute();
            if (verb > 2) {
                need();
                REQUIRE_OK(hy_halo_end(halo_, hy_solo()));
            }
            REQUIRE(fields_.differences() == "");
        }
        REQUIRE(rig_.messages.take_errors() == "");
    }

private:
    hy_status start(int verb, hy_op op, hy_team team) {
        int64_t cells = 0;
        for (const Tile *tile : tiles_)
            cells += cells_of(tile->cells, tiling_.grid.dims);
        if (verb < 2)
            return (verb == 0 ? hy_halo_accumulate : hy_halo_assemble)(halo_, team, fields_.data(), fields_.size(), op);
        if (verb < 4)
            return (verb == 2 ? hy_halo_exchange : hy_halo_begin)(halo_, team, fields_.data(), fields_.size());
        return hy_halo_open(halo_, team, fields_.data(), fields_.size(), cells);
    }

    void contribute() {
        for (const Tile *tile : tiles_) {
            const bool whole = own_.one_in(3);
            for (const hy_box &box : random_pieces(own_, tile->cells, tiling_.grid.dims, whole ? 1 : 4))
                REQUIRE_OK(hy_halo_contribute_block(halo_, tile->block, whole ? nullptr : &box, rig_.place.stream));
        }
    }

    // Either some ghosts, which end must leave as they are, or all, which must then be in place before it.
    void need() {
        const bool all = own_.one_in(2);
        for (const Tile *tile : tiles_) {
            for (const hy_box &box : random_pieces(own_, tile->frame, tiling_.grid.dims, 4))
                if (own_.one_in(2))
                    REQUIRE_OK(hy_halo_need_block(halo_, tile->block, &box, rig_.place.stream));
            if (all)
                REQUIRE_OK(hy_halo_need_block(halo_, tile->block, nullptr, rig_.place.stream));
        }
        if (all)
            REQUIRE(fields_.differences() == "");
    }

    Random shared_, own_;
    Rig rig_;
    Tiling tiling_;
    Halo halo_;
    TiledFields fields_;
    std::vector<const Tile *> tiles_;
};

void try_tilings(Tiling (*draw)(Random &)) {
    for (int64_t k = 0; k < repeats(ranks() <= 2 ? 40 : 16, 3000); k++)
        TilingTrial(draw, first_seed() + static_cast<uint64_t>(k)).run();
}

} // namespace

TEST_CASE("random blocks agree with the model", "[property][gpu]") {
    try_tilings(random_blocks);
}

TEST_CASE("blocks of one size, which share their shapes, agree with the model", "[property][gpu]") {
    try_tilings(equal_blocks);
}

TEST_CASE("random patches agree with the model", "[property][gpu]") {
    try_tilings(random_patches);
}

TEST_CASE("patches of one size, which share their shapes, agree with the model", "[property]") {
    try_tilings(equal_patches);
}

TEST_CASE("large blocks, which are filled slab by slab, agree with the model") {
    Random shared(first_seed()), own(shared.next() + rank());
    Rig rig(way(GENERATE("shared memory", "MPI")));
    // Each rank has a layer of 4 by 4 uneven blocks, with over 4 MiB of ghosts.
    const int64_t cuts[] = {0, 7, 17, 25, 36}, size[] = {11 * int64_t{ranks()}, cuts[4], cuts[4]};
    Tiling tiling;
    tiling.grid = hy_grid_of(3, size, 2);
    tiling.grid.corners = tiling.grid.periodic[1] = 1;
    for (const int axis : {0, 2})
        tiling.grid.low_wall[axis] = tiling.grid.high_wall[axis] = HY_WALL_MIRROR_FACE;
    for (int block = 0; block < 16 * ranks(); block++) {
        const int owner = block / 16, j = block / 4 % 4, k = block % 4;
        tiling.add_block(owner,
                         {{11 * int64_t{owner}, cuts[j], cuts[k]}, {11, cuts[j + 1] - cuts[j], cuts[k + 1] - cuts[k]}});
    }
    Halo halo;
    REQUIRE_OK(tiling.create(rig.ctx, halo.out()));
    TiledFields fields(rig.place, tiling);
    hy_field like = hy_field_of(nullptr, HY_F64, 0);
    like.components = 22;
    like.staggered = shared.between(0, 7);
    std::vector<hy_component> roles(like.components, hy_component{});
    for (int axis = 0; axis < 3; axis++)
        roles[1 + axis] = {HY_VECTOR, axis, 0, 0, 0};
    fields.add(like, roles, own);
    for (const int threads : {1, 3}) {
        fields.fill();
        fields.expect_exchange();
        REQUIRE_OK(on_team(threads, [&](hy_team team) { return hy_halo_exchange(halo, team, fields.data(), 1); }));
        REQUIRE(fields.differences() == "");
    }
}
