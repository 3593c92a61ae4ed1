// Descriptors, mappings and memory follow the peers and the live data, not the number of halos or the length of the
// run.
#include "halo/testing.hpp"

#include <set>
#include <sys/resource.h>

using namespace hytest;

TEST_CASE("many halos share a descriptor for each peer, and a few mappings", "[peers]") {
    Rig rig;
    const Pattern pattern = ring(1);
    Fields fields(rig.place, pattern);
    const int64_t descriptors = os::descriptors(), mappings = os::calls().count("mmap");
    const int peers = ranks() == 2 ? 1 : 2;
    std::list<Halo> halos;
    for (int k = 0; k < 200; k++) {
        REQUIRE(exchange_rounds(halos.emplace_back(rig.ctx, pattern), fields, 1) == "");
        REQUIRE(halos.back().route(next_rank()).transport == HY_VIA_SHARED);
    }
    REQUIRE(os::descriptors() - descriptors == 1 + peers);
    REQUIRE(os::calls().count("mmap") - mappings <= 10 * peers);
}

TEST_CASE("regridding in the shared space takes no more address space or file as it goes on", "[peers]") {
    Rig rig(way("single copy"));
    const int64_t most = 3 << 20;
    const Pattern pattern = ring(700, true);
    const Halo lasting(rig.ctx, pattern);
    const bool keeps_halo = GENERATE(true, false);
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    const rlimit low{4 * most, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &low) == 0);
    for (int64_t cycle = 0; cycle < 40; cycle++) {
        void *block = nullptr;
        hy_space *found = nullptr;
        REQUIRE_OK(hy_space_alloc(rig.place.space, most - cycle % 3 * most / 4, HY_NO_STREAM, &block));
        REQUIRE_OK(hy_space_of(rig.ctx, block, &found));
        REQUIRE(found == rig.place.space);
        const hy_field field = hy_field_of(block, HY_F64, 2800);
        const Halo fresh(rig.ctx, pattern);
        for (int round = 0; round < 4; round++)
            REQUIRE_OK(hy_halo_exchange(keeps_halo ? lasting : fresh, hy_solo(), &field, 1));
        REQUIRE(os::mapped_bytes() < 4 * most);
        REQUIRE_OK(hy_space_free(rig.place.space, block, HY_NO_STREAM));
        REQUIRE_OK(hy_space_trim(rig.place.space));
    }
    REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
}

TEST_CASE("a halo on a node keeps only the buffers of the transport that it has settled on", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "IPC")));
    const int64_t bytes = 1 << 20;
    Problem problem(rig, one_way(bytes / 8));
    REQUIRE(problem.settle() == "");
    hy_pool_stats host{};
    REQUIRE_OK(hy_space_stats(hy_space_host(rig.ctx), &host));
    REQUIRE(host.live_bytes == 0);
    REQUIRE(os::mapped_bytes() < (rig.place.device != nullptr ? bytes : 3 * bytes));
}

TEST_CASE("a buffer that keeps growing leaves none of the earlier ones behind", "[peers]") {
    Rig rig;
    const Pattern pattern = one_way(1 << 14);
    const Halo halo(rig.ctx, pattern);
    for (int components = 1; components <= 16; components++) {
        Fields fields(rig.place, pattern, {{HY_F64, components}});
        REQUIRE(exchange_rounds(halo, fields, components < 16 ? 1 : 2) == "");
    }
    REQUIRE(os::mapped_bytes() < 5 << 20);
}

TEST_CASE("buffers for MPI share a huge page, which goes with the last of them", "[peers]") {
    const fake::Trait in_place(fake::device().pins_in_place, true);
    Rig rig(way(GENERATE("MPI", "staged")));
    hy_space *space = hy_space_host(rig.ctx);
    if (rig.place.device != nullptr)
        REQUIRE_OK(
            hy_space_by_name(rig.ctx, (std::string(hy_space_name(rig.place.space)) + "-pinned").c_str(), &space));
    const int64_t huge_page = 2 << 20, before = os::heap_bytes();
    {
        Problem first(rig, ring(2500)), second(rig, ring(3000));
        REQUIRE(first.settle() == "");
        REQUIRE(second.settle() == "");
        mpi::Log log;
        REQUIRE(first.rounds(1) == "");
        REQUIRE(second.rounds(1) == "");
        std::set<uintptr_t> pages;
        for (const mpi::Message &message : log.take_sends())
            pages.insert(reinterpret_cast<uintptr_t>(message.buffer) / huge_page);
        REQUIRE(pages.size() == 1);
        first.halo.reset();
        REQUIRE_OK(hy_space_trim(space));
        REQUIRE(os::heap_bytes() - before >= huge_page);
        REQUIRE(second.rounds(2) == "");
    }
    REQUIRE_OK(hy_space_trim(space));
    REQUIRE(os::heap_bytes() - before < huge_page);
}
