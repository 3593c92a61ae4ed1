// Which device a halo's calls select, and which memory they accept, on nodes with several or with unified memory.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

// Rounds in which each thread has chosen `chosen`, and in which threads and ranks wait. Counts the threads that a call
// left with another device.
int rounds_with_choice(Problem &problem, int chosen) {
    std::atomic<int> moved{0};
    for (int round = 0; round < rounds_to_settle; round++) {
        problem.fields.fill();
        REQUIRE_OK(on_team(4, [&](hy_team team) {
            const fake::Chosen choice(chosen);
            sleep_seconds(team.thread == 3 ? 0.002 * (1 + rank() % 2) : 0);
            must(problem.begin(team));
            moved += fake::current_device() != chosen ? 1 : 0;
            sleep_seconds(team.thread == 2 ? 0.002 : 0);
            const hy_status status = problem.end(team);
            moved += fake::current_device() != chosen ? 1 : 0;
            return status;
        }));
        REQUIRE(problem.check_exchanged() == "");
    }
    return moved;
}

} // namespace

TEST_CASE("whichever thread is elected selects the device, and gets its own back", "[threads]") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(40));
    REQUIRE(rounds_with_choice(problem, 0) == 0);
}

TEST_CASE("device 0 is never selected for a thread that has chosen none", "[threads]") {
    const fake::Chosen none(HY_IMPL_NO_DEVICE);
    const int64_t before = fake::selections_of_device_zero();
    {
        Rig rig(way("IPC"));
        Problem problem(rig, ring(40));
        rounds_with_choice(problem, HY_IMPL_NO_DEVICE);
    }
    REQUIRE(fake::selections_of_device_zero() == before);
}

TEST_CASE("once MPI is given device memory, each call to it has that device selected", "[threads][peers]") {
    Rig rig(way("GPU-aware MPI"));
    Problem problem(rig, ring(40));
    Fields on_host(Place(), ring(40));
    const int64_t before = mpi::calls_on_device_zero();
    REQUIRE(rounds_with_choice(problem, 0) == 0);
    const fake::Chosen zero(0);
    REQUIRE(exchange_rounds(problem.halo, on_host, 3) == "");
    REQUIRE(mpi::calls_on_device_zero() == before);
    REQUIRE(fake::current_device() == 0);
}

TEST_CASE("a device pointer in a host field is caught before it faults, and so is the reverse", "[gpu]") {
    Rig rig(way("IPC"));
    const Pattern pattern = ring(40);
    Problem problem(rig, pattern);
    hy_field field = problem.fields[0];
    field.space = nullptr;
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), &field, 1), HY_ERR_ARGUMENT, "device",
                    "space");
    REQUIRE(problem.settle() == "");

    Fields host(Place(), pattern);
    REQUIRE(exchange_rounds(problem.halo, host, 3) == "");
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), &field, 1), HY_ERR_ARGUMENT, "device");
    field = problem.fields[0];
    field.data = host[0].data;
    if (!device().reaches_pageable())
        REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), &field, 1), HY_ERR_ARGUMENT, "host");
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("an array on another device than its space's is refused, with both numbers") {
    fake::FakeDevice second("fake", 2);
    Rig rig(way("IPC"));
    Problem problem(rig, ring(40));
    const Array there({HY_MEMORY_DEVICE, &second, nullptr, nullptr}, 4096);
    hy_field field = problem.fields[0];
    field.data = there.data();
    hy_space *space = nullptr;
    REQUIRE_REFUSED(rig.messages, hy_space_of(rig.ctx, there.data(), &space), HY_ERR_ARGUMENT, "device 1", "device 2");
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), &field, 1), HY_ERR_ARGUMENT, "device 1",
                    "device 2");
    REQUIRE(problem.settle() == "");
}

TEST_CASE("where kernels reach pageable memory, a device field may lie there", "[gpu]") {
    const fake::Trait coherent(fake::device().pageable, true), old(fake::device().rocm_5_6, GENERATE(false, true));
    Rig rig(way("IPC"));
    const Pattern pattern = ring(40);
    Problem problem(rig, pattern);
    Fields host(Place(), pattern);
    hy_space *space = nullptr;
    REQUIRE_OK(hy_space_of(rig.ctx, host[0].data, &space));
    REQUIRE(space == hy_space_host(rig.ctx));
    REQUIRE_OK(hy_space_of(rig.ctx, problem.fields[0].data, &space));
    REQUIRE(space == rig.place.space);
    REQUIRE(exchange_rounds(problem.halo, host, 2) == "");
    hy_field field = host[0];
    field.space = rig.place.space;
    field.stream = rig.place.stream;
    for (int round = 0; round < rounds_to_settle && device().reaches_pageable(); round++) {
        host.fill();
        REQUIRE_OK(hy_halo_exchange(problem.halo, hy_solo(), &field, 1));
        device().synchronise(field.stream);
        host.expect_exchange();
        REQUIRE(host.differences() == "");
    }
}

TEST_CASE("a peer's block that opens but shows other data is not used", "[peers]") {
    const fake::Trait iommu(fake::device().garbles_ipc, true);
    Rig rig(way("IPC"));
    Problem problem(rig, ring(400));
    REQUIRE(problem.settle() == "");
    REQUIRE(problem.halo.route((rank() + 1) % ranks()).transport == HY_VIA_STAGED_SHARED);
}

TEST_CASE("a peer's block that is much slower to read than staging is not used, unless tuning is off", "[peers]") {
    const std::string slow = GENERATE("IPC", "staging", "the card", "IPC, untuned", "IPC, on one card");
    Way chosen = way("IPC");
    chosen.options.tune = slow == "IPC, untuned" ? HY_OFF : HY_ON;
    fake::device().identity = slow == "IPC, on one card" ? 7 : -1;
    Rig rig(chosen);
    fake::device().identity = -1;
    Problem problem(rig, ring(400));
    double &seconds = slow == "staging"    ? fake::device().host_copy_seconds
                      : slow == "the card" ? fake::device().device_copy_seconds
                                           : fake::device().peer_copy_seconds;
    seconds = slow == "staging" ? 0.01 : 0.1;
    const std::string differences = problem.settle();
    seconds = 0;
    REQUIRE(differences == "");
    REQUIRE(problem.halo.route(next_rank()).transport == (slow == "IPC" ? HY_VIA_STAGED_SHARED : HY_VIA_IPC));
}

TEST_CASE("on a card whose memory the host may use, a host field may lie there") {
    const fake::Trait apu(fake::device().unified, true);
    Rig rig(way("IPC"));
    const Halo unlinked(rig.ctx, Pattern{Indices(ranks(), 4), {}});
    const Array array(rig.place, 32);
    hy_field field = array.field(HY_F64);
    field.space = nullptr;
    field.stream = nullptr;
    REQUIRE_OK(hy_halo_exchange(unlinked, hy_solo(), &field, 1));
}

TEST_CASE("streams may be destroyed before the halo and the blocks that used them", "[gpu]") {
    Rig rig(way("IPC"));
    Problem problem(rig, ring(400));
    hy_field field = problem.fields[0];
    void *block = nullptr, *again = nullptr;
    field.stream = device().stream_create();
    REQUIRE_OK(hy_space_alloc(field.space, 1 << 20, field.stream, &block));
    REQUIRE_OK(hy_halo_exchange(problem.halo, hy_solo(), &field, 1));
    REQUIRE_OK(hy_space_free(field.space, block, field.stream));
    device().synchronise(field.stream);
    device().stream_destroy(field.stream);
    REQUIRE_OK(hy_space_alloc(field.space, 1 << 20, HY_NO_STREAM, &again));
    REQUIRE(again == block);
    REQUIRE_OK(hy_space_free(field.space, again, HY_NO_STREAM));
    REQUIRE(problem.settle() == "");
}
