// Objects pass between C, C++, a shared library with hidden visibility, and the device compiler.
#include "array.hpp"
#include "catch.hpp"
#include "mpi_watch.hpp"
#include "run.hpp"
#include "teams.hpp"
#include "unit.h"

#include <cstring>

using namespace hytest;

namespace {

constexpr int units = 4;

const hytest_unit &unit(int number) {
    const hytest_unit *const all[units] = {hytest_unit_c(), hytest_unit_cxx(), hytest_unit_hidden(),
                                           hytest_unit_device()};
    return *all[number % units];
}

// Over MPI unless `shared`.
hy_context *context_from(const hytest_unit &maker, bool shared) {
    hy_options options{};
    options.shared_memory = shared ? HY_ON : HY_OFF;
    options.deadline_seconds = 45;
    hy_context *ctx = nullptr;
    REQUIRE_OK(maker.context_create(&options, &ctx));
    return ctx;
}

// Each rank's first point goes to the next rank's second.
hy_halo *ring_from(const hytest_unit &maker, hy_context *ctx) {
    const hy_link send = hy_link_range(next_rank(), 0, 1);
    const hy_link recv = hy_link_range(previous_rank(), 1, 1);
    hy_halo *halo = nullptr;
    REQUIRE_OK(maker.halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, &halo));
    return halo;
}

void put(Array &array, int64_t first, int64_t second) {
    const int64_t values[2] = {first, second};
    std::memcpy(array.image(), values, sizeof values);
}

} // namespace

TEST_CASE("every compiler gives every struct the same size, alignment and offsets") {
    for (int other = 1; other < units; other++) {
        const hytest_layout *theirs = unit(other).layouts;
        for (const hytest_layout *ours = unit(0).layouts; ours->name != nullptr; ours++, theirs++) {
            CAPTURE(unit(other).name, ours->name);
            REQUIRE(theirs->size == ours->size);
            REQUIRE(theirs->place == ours->place);
        }
    }
}

TEST_CASE("objects are made in one unit, begun in a second, ended in a third and destroyed in a fourth", "[gpu]") {
    const bool on_device = GENERATE(false, true);
    for (int first = 0; first < units; first++) {
        const int at = first + rank();
        CAPTURE(on_device, unit(at).name);
        hy_context *ctx = context_from(unit(at + 3), first % 2 == 0);
        Place place;
        if (on_device) {
            place = {HY_MEMORY_DEVICE, &device(), nullptr, nullptr};
            REQUIRE_OK(device().attach(ctx, HY_MEMORY_DEVICE, &place.space));
        }
        hy_halo *halo = ring_from(unit(at), ctx);
        hy_collective *coll = nullptr;
        REQUIRE_OK(unit(at).collective_create(ctx, MPI_COMM_WORLD, nullptr, &coll));

        Array array(place, 2 * sizeof(int64_t));
        const hy_field field = array.field(HY_I64);
        for (int round = 1; round <= 4; round++) {
            put(array, round + rank(), 0);
            array.store();
            REQUIRE_OK(unit(at + round).halo_begin(halo, hy_solo(), &field, 1));
            REQUIRE_OK(unit(at + round + 1).halo_end(halo, hy_solo()));
            put(array, round + rank(), round + previous_rank());
            array.snapshot();
            REQUIRE_OK(unit(at + round).collective_begin(coll, hy_solo(), hy_allreduce(HY_MIN), &field, nullptr, 1));
            REQUIRE_OK(unit(at + round + 1).collective_end(coll, hy_solo()));
            put(array, round, round);
            REQUIRE(array.differences() == "");
        }
        REQUIRE_OK(unit(at + 3).halo_destroy(halo));
        REQUIRE_OK(unit(at + 3).collective_destroy(coll));
        REQUIRE_OK(unit(at + 2).context_destroy(ctx));
    }
}

TEST_CASE("all units share one pool, and one duplicate of a communicator") {
    hy_context *ctx = context_from(unit(0), true);
    hy_space *host = unit(1).space_host(ctx);
    for (int at = 0; at < units; at++) {
        void *block = nullptr;
        REQUIRE_OK(unit(at).space_alloc(host, 1000, HY_NO_STREAM, &block));
        REQUIRE_OK(unit(at + 1).space_free(host, block, HY_NO_STREAM));
    }
    hy_pool_stats stats{};
    REQUIRE_OK(unit(2).space_stats(host, &stats));
    REQUIRE(stats.allocations == units);
    REQUIRE(stats.system_allocations == 1);

    for (int at = 0; at < units; at++) {
        const int64_t before = mpi::communicators_made();
        REQUIRE_OK(unit(at + 1).halo_destroy(ring_from(unit(at + 2), ctx)));
        REQUIRE((mpi::communicators_made() > before) == (at == 0));
    }
    REQUIRE_OK(unit(3).context_destroy(ctx));
}

// Below MPI_THREAD_MULTIPLE the watcher ends the job if two calls overlap.
TEST_CASE("threads in different units share one lock around MPI, and can form one team") {
    hy_context *ctx = context_from(unit(0), false);
    std::vector<hy_halo *> halos(units);
    for (int at = 0; at < units; at++)
        halos[at] = ring_from(unit(at), ctx);
    hy_collective *coll = nullptr;
    REQUIRE_OK(unit(1).collective_create(ctx, MPI_COMM_WORLD, nullptr, &coll));
    hy_survey found{};
    REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &found));

    REQUIRE_OK(on_team(units, [&](hy_team team) {
        const hytest_unit &own = unit(team.thread);
        int64_t values[2] = {0, 0};
        const hy_field field = hy_field_of(values, HY_I64, 2);
        int64_t right = 1;
        for (; values[0] < 300 && (found.main_thread == 0 || team.thread == 0); values[0]++) {
            must(own.halo_begin(halos[team.thread], hy_team_of(0, 1), &field, 1));
            must(own.halo_end(halos[team.thread], hy_team_of(0, 1)));
            right = values[1] == values[0] ? right : 0;
        }
        must(own.allreduce_partials(coll, team, &right, &right, 1, HY_I64, HY_SUM));
        return right == units * ranks() ? HY_OK : HY_ERR_MISMATCH;
    }));
    for (hy_halo *halo : halos)
        REQUIRE_OK(unit(2).halo_destroy(halo));
    REQUIRE_OK(unit(3).collective_destroy(coll));
    REQUIRE_OK(unit(1).context_destroy(ctx));
}
