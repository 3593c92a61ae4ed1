// Small blocking rounds that repeat, which thread 0 runs alone whenever its team arrives together.
#include "halo/testing.hpp"

#include <algorithm>
#include <array>

using namespace hytest;

namespace {

// A ring of one point, on two arrays in turn: only that of the round before last is safe to write.
struct Arrays {
    std::array<std::array<int64_t, 4>, 2> values{{{rank(), rank()}, {}}};

    hy_field field(int64_t round) { return hy_field_of(values.at(round % 2).data(), HY_I64, 4); }

    // Ends the job if the calling thread finds a stale ghost.
    void exchange(hy_halo *halo, hy_team team, int64_t round) {
        const hy_field current = field(round);
        for (int point = team.size - 1 - team.thread; point < 2; point += team.size)
            values.at(1 - round % 2).at(point) = 100 * (round + 1) + rank();
        must(hy_halo_exchange(halo, team, &current, 1));
        const auto &got = values.at(round % 2);
        if (got[2] != 100 * round + previous_rank() || got[3] != 100 * round + next_rank())
            die("a stale ghost in round " + std::to_string(round));
    }
};

constexpr int few_rounds = 10;

} // namespace

TEST_CASE("small exchanges in a row leave fresh ghosts, and each is issued once") {
    const Courtesy courtesy;
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const Halo halo(rig.ctx, ring(1, true));
    Arrays arrays;
    for (int round = 0; round < rounds_to_settle; round++)
        arrays.exchange(halo, hy_solo(), round);
    const Jitter jitter(GENERATE(false, true));
    const int64_t rounds = repeats(500, 100000);
    const int64_t before = mpi::calls().count("Isend");
    on_team(3, [&](hy_team team) {
        for (int64_t round = 0; round < rounds; round++)
            arrays.exchange(halo, team, rounds_to_settle + round);
        return HY_OK;
    });
    const int64_t peers = rig.way.transport == HY_VIA_MPI ? std::min(ranks() - 1, 2) : 0;
    REQUIRE(mpi::calls().count("Isend") - before == rounds * peers);
    REQUIRE(halo.stats().rounds == rounds + rounds_to_settle);
}

TEST_CASE("a thread that differs after many equal rounds fails the round for its whole team") {
    const Courtesy courtesy;
    Rig rig;
    const Halo halo(rig.ctx, ring(1, true));
    const Jitter jitter;
    for (int difference = 0; difference < 12; difference++) {
        Arrays arrays;
        const hy_status status = on_team(3, [&](hy_team team) {
            for (int round = 0; round < few_rounds; round++)
                arrays.exchange(halo, team, round);
            hy_field field = arrays.field(few_rounds);
            const bool odd = team.thread == difference % 3;
            if (odd && difference / 3 == 0)
                field = arrays.field(few_rounds + 1);
            field.name = odd && difference / 3 == 1 ? "other" : nullptr;
            field.type = odd && difference / 3 == 2 ? HY_F64 : HY_I64;
            return odd && difference / 3 == 3 ? hy_halo_accumulate(halo, team, &field, 1, HY_SUM)
                                              : hy_halo_exchange(halo, team, &field, 1);
        });
        CAPTURE(difference);
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "disagrees");
        REQUIRE(arrays.values[0][2] == 100 * (few_rounds - 2) + previous_rank());
    }
}

TEST_CASE("one thread may go on alone, or destroy the halo, while its team leaves") {
    const Courtesy courtesy;
    Rig rig;
    const Jitter jitter;
    for (int turn = 0; turn < repeats(12, 300); turn++) {
        const Halo pattern(rig.ctx, ring(1, true));
        hy_halo *halo = nullptr;
        REQUIRE_OK(hy_halo_clone(pattern, nullptr, &halo));
        Arrays arrays, later;
        const int last = thread_level() == MPI_THREAD_MULTIPLE ? turn % 3 : 0;
        REQUIRE_OK(on_team(3, [&](hy_team team) {
            for (int round = 0; round < few_rounds; round++)
                arrays.exchange(halo, team, round);
            for (int round = 0; team.thread == last && round < turn % 4; round++)
                later.exchange(halo, hy_solo(), round);
            return team.thread == last ? hy_halo_destroy(halo) : HY_OK;
        }));
    }
}
