// How device fields are ordered on their streams.
#include "halo/testing.hpp"

using namespace hytest;

TEST_CASE("the send waits for work that is still queued at begin", "[gpu]") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(400, true));
    for (int round = 0; round < rounds_to_settle; round++) {
        device().delay(rig.place.stream, rank() == round % ranks() ? 0.01 : 0);
        REQUIRE(problem.rounds(1) == "");
    }
}

TEST_CASE("a rank that is behind queues its unpacking while it waits for its packing", "[peers]") {
    Way chosen = way(GENERATE("staged", "GPU-aware MPI", "devices on two nodes"));
    chosen.options.tune = HY_OFF;
    Rig rig(chosen);
    Problem problem(rig, ring(50));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    {
        Hold hold(rig.place);
        const Tally &calls = fake::device().calls;
        const int64_t launches = calls.count("launch") + (rank() == 0 ? 2 : 0);
        std::thread releaser([&] {
            wait_until([&] { return calls.count("launch") >= launches; });
            hold.release();
        });
        const hy_status status = problem.exchange();
        releaser.join();
        REQUIRE_OK(status);
    }
    REQUIRE(problem.check_exchanged() == "");
    REQUIRE(problem.rounds(2) == "");
}

TEST_CASE("a device combines nothing while its own message may yet time out", "[peers]") {
    Way chosen = way("staged");
    chosen.options.tune = HY_OFF;
    chosen.options.deadline_seconds = 1;
    Rig rig(chosen);
    rig.ctx.may_leak = true; // MPI keeps the buffer of the send that was given up
    // In an accumulation, rank 0 sends a message that MPI moves only with rank 1's help, and gets a short one.
    const int64_t many = 12000;
    Pattern pattern;
    pattern.points.assign(ranks(), 2 * many + 2);
    pattern.edges = {{1, 0, sequence(0, many, 2), sequence(1, many, 2)}, {0, 1, {2 * many}, {2 * many + 1}}};
    Problem problem(rig, pattern);
    const auto begin = [&] {
        return hy_halo_accumulate_begin(problem.halo, hy_solo(), problem.fields.data(), 1, HY_SUM);
    };
    for (int round = 0; round < rounds_to_settle; round++) {
        barrier();
        problem.fields.fill();
        REQUIRE_OK(begin());
        REQUIRE_OK(problem.end());
    }
    problem.fields.fill();
    barrier();
    sleep_seconds(rank() == 0 ? 0.1 : 0);
    REQUIRE_OK(begin());
    sleep_seconds(rank() == 1 ? 1.5 : 0);
    const hy_status status = problem.end();
    REQUIRE((status == HY_OK || status == HY_ERR_TIMEOUT));
    if (status == HY_OK)
        problem.fields.expect_accumulation(HY_SUM);
    REQUIRE(problem.fields.differences() == "");
    barrier();
    rig.messages.take_errors();
}

TEST_CASE("a kernel that fails on every rank before the packing is an error, not a wait", "[peers]") {
    Way chosen = way("staged");
    chosen.options.tune = HY_OFF;
    Rig rig(chosen);
    Problem problem(rig, ring(50));
    REQUIRE(problem.settle() == "");
    rig.ctx.may_leak = true; // a broken halo keeps its communicator
    const Hold hold(rig.place);
    fake::device().calls.fail_always("event_done", 1);
    const hy_status status = problem.exchange();
    REQUIRE(fake::device().calls.restore());
    REQUIRE_REFUSED(rig.messages, status, HY_ERR_DEVICE, "event_done");
}

TEST_CASE("earlier work sees only the old ghosts, and later work only the new", "[gpu]") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(400, true));
    for (int round = 0; round < 2 * rounds_to_settle; round++) {
        problem.fields.fill();
        device().delay(rig.place.stream, rank() == round / 3 % ranks() ? 0.005 : 0);
        problem.fields.snapshot();
        REQUIRE_OK(problem.exchange());
        problem.fields.expect_exchange();
        problem.fields.snapshot();
    }
    REQUIRE(problem.fields.differences() == "");
}

TEST_CASE("rounds on different streams share a halo's buffers safely", "[gpu]") {
    Rig rig(EACH(device_ways()));
    const Pattern pattern = ring(400);
    const Halo halo(rig.ctx, pattern);
    Place on_default = rig.place;
    on_default.stream = nullptr;
    std::list<Fields> sets;
    for (const Place &place : {rig.place, rig.ctx.place(HY_MEMORY_DEVICE), on_default})
        sets.emplace_back(place, pattern, std::vector<Kind>(1), sets.size());
    int round = 0;
    for (int pass = 0; pass < 4; pass++) {
        for (Fields &fields : sets) {
            const bool slow = round++ % 4 == rank();
            fields.fill();
            device().delay(fields[0].stream, slow && pass % 2 == 0 ? 0.005 : 0);
            REQUIRE_OK(hy_halo_begin(halo, hy_solo(), fields.data(), 1));
            device().delay(fields[0].stream, slow && pass % 2 == 1 ? 0.005 : 0);
            REQUIRE_OK(hy_halo_end(halo, hy_solo()));
            fields.expect_exchange();
            fields.snapshot();
        }
    }
    for (Fields &fields : sets)
        REQUIRE(fields.differences() == "");
}

TEST_CASE("a packing kernel that outlasts the receiver's failed round spoils no later one", "[gpu][peers]") {
    if (ranks() < 3)
        return;
    Rig rig(way(GENERATE("staged shared", "IPC")));
    const Pattern pattern{Indices(ranks(), 12),
                          {{0, 1, sequence(0, 4), sequence(4, 4)}, {2, 1, sequence(0, 4), sequence(8, 4)}}};
    Problem problem(rig, pattern);
    Fields host(rig.ctx.place(HY_MEMORY_HOST), pattern, {Kind()}, 1);
    REQUIRE(exchange_rounds(problem.halo, host, 2) == "");
    REQUIRE(problem.settle() == "");

    problem.fields.fill();
    hy_field field = problem.fields[0];
    field.components = rank() == 2 ? -1 : field.components;
    device().delay(rig.place.stream, rank() == 0 ? 0.1 : 0);
    const hy_status status = hy_halo_exchange(problem.halo, hy_solo(), &field, 1);
    REQUIRE(status == (rank() == 1 ? HY_ERR_PEER : rank() == 2 ? HY_ERR_ARGUMENT : HY_OK));
    if (status != HY_OK)
        REQUIRE(rig.messages.take(status) != "");

    // The second of these uses the same half of the buffer, and is unpacked only after rank 0's kernel has run.
    REQUIRE(exchange_rounds(problem.halo, host, 1) == "");
    host.fill();
    REQUIRE_OK(hy_halo_begin(problem.halo, hy_solo(), host.data(), 1));
    device().synchronise(rig.place.stream);
    barrier();
    REQUIRE_OK(problem.end());
    host.expect_exchange();
    REQUIRE(host.differences() == "");
}

TEST_CASE("over IPC, neither begin nor end waits for the device", "[gpu]") {
    Rig rig(way("IPC"));
    Problem problem(rig, ring(400));
    REQUIRE(problem.settle() == "");
    require_round_on_held_stream(rig, problem);
}

TEST_CASE("a settled exchange does not wait for the device's other streams") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(400));
    REQUIRE(problem.settle() == "");
    const Hold hold(rig.ctx.place(HY_MEMORY_DEVICE));
    REQUIRE(problem.rounds(4) == "");
}

TEST_CASE("pinned and managed fields are complete on the host when end returns", "[gpu]") {
    Rig rig(way(GENERATE("pinned", "managed")));
    Problem problem(rig, ring(400, true));
    for (int round = 0; round < rounds_to_settle; round++) {
        device().delay(rig.place.stream, 0.003);
        problem.fields.fill();
        REQUIRE_OK(problem.exchange());
        problem.fields.expect_exchange();
        REQUIRE(problem.fields.array().differences_on_host() == "");
    }
    problem.fields[0].stream_ordered = 1;
    device().delay(rig.place.stream, 0.003);
    REQUIRE(problem.settle() == "");
}

TEST_CASE("the fields of one call must share a space and a stream") {
    Rig rig(way("IPC"));
    const Pattern pattern = ring(40);
    Problem problem(rig, pattern);
    Fields other(rig.ctx.place(GENERATE(HY_MEMORY_HOST, HY_MEMORY_DEVICE)), pattern);
    const hy_field both[] = {problem.fields[0], other[0]};
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), both, 2), HY_ERR_ARGUMENT, "field 1",
                    "space", "stream");
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("one kernel packs all fields and links, and one unpacks them") {
    Rig rig(way(GENERATE("IPC", "staged shared", "GPU-aware MPI")));
    Problem problem(rig, ring(30), std::vector<Kind>(GENERATE(2, 20), {HY_F32, 2}));
    REQUIRE(problem.settle() == "");
    const int64_t before = fake::device().calls.count("launch");
    REQUIRE(problem.rounds(3) == "");
    REQUIRE(fake::device().calls.count("launch") - before == (ranks() == 1 ? 3 : 6));
}

TEST_CASE("a program without a device never calls one") {
    const int64_t before = fake::device().calls.count();
    {
        Rig rig(EACH(host_ways()));
        REQUIRE(Problem(rig, ring(30)).settle() == "");
    }
    REQUIRE(fake::device().calls.count() == before);
}
