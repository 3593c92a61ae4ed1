// Waits that last explain themselves, and end at a deadline. Late parties come only once the line has been printed.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

hy_options impatient(double warn_seconds, double deadline_seconds) {
    hy_options options = named("velocity");
    options.warn_seconds = warn_seconds;
    options.deadline_seconds = deadline_seconds;
    return options;
}

// Rank 0 is the impatient one.
hy_options with_deadline() {
    return impatient(-1, rank() == 0 ? 0.03 : 0);
}

// On a crowded machine the device's own work may be what a short limit catches first.
bool blames_device(const std::string &message) {
    return mentions(message, "device stream");
}

// Once armed, holds a barrier inside the first warning about a wait for others.
struct Watch {
    bool armed = false;
    std::string heard;

    static void hear(hy_status status, const char *message, void *user) {
        auto *self = static_cast<Watch *>(user);
        if (status == HY_OK && self->armed && self->heard.empty() && mentions(message, "wait") &&
            !blames_device(message)) {
            self->heard = message;
            barrier();
        }
    }
};

} // namespace

TEST_CASE("a long wait names the halo, the round and the missing ranks, and goes on", "[peers]") {
    Rig rig(EACH(main_ways()));
    Watch watch;
    hy_options options = impatient(rank() == 0 ? 0.01 : -1, 0);
    options.on_message = Watch::hear;
    options.on_message_user = &watch;
    Problem problem(rig, ring(50), {Kind()}, options);
    const int before = GENERATE(0, rounds_to_settle);
    REQUIRE(problem.rounds(before) == "");
    problem.fields.fill();
    watch.armed = true;
    if (rank() != 0)
        barrier();
    REQUIRE_OK(problem.exchange());
    REQUIRE(problem.check_exchanged() == "");
    if (rank() == 0) {
        REQUIRE_MENTIONS(watch.heard, "rank 0", "velocity", "round " + std::to_string(before + 1));
        REQUIRE_MENTIONS(watch.heard.substr(watch.heard.find(" for ")), "rank", " 1",
                         " " + std::to_string(ranks() - 1));
    }
}

TEST_CASE("a long wait for a teammate names the thread, and goes on") {
    Rig rig;
    Problem problem(rig, ring(50), {Kind()}, impatient(0.01, 0));
    const bool in_end = GENERATE(false, true);
    problem.fields.fill();
    if (in_end)
        REQUIRE_OK(problem.begin());
    std::string heard;
    REQUIRE_OK(on_team(4, [&](hy_team team) {
        if (team.thread == 2)
            wait_until([&] { return mentions(heard += rig.messages.take(HY_OK), "thread 2"); });
        return in_end ? problem.end(team) : problem.exchange(team);
    }));
    REQUIRE_MENTIONS(heard, "velocity", "waiting", "round 1");
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("at the deadline every thread returns, nothing more is written, and the halo can be destroyed", "[peers]") {
    Rig rig(EACH(main_ways()));
    rig.ctx.may_leak = true; // MPI keeps the sends that nobody received, and their buffers
    Problem problem(rig, ring(3000, true), {Kind()}, with_deadline());
    problem.fields.fill();
    if (rank() == 0) {
        REQUIRE(on_team(3, [&](hy_team team) { return problem.exchange(team); }) == HY_ERR_TIMEOUT);
        const std::string said = rig.messages.take(HY_ERR_TIMEOUT);
        REQUIRE_MENTIONS(said, "velocity", "deadline", "round 1");
        REQUIRE_REFUSED(rig.messages, problem.exchange(), HY_ERR_TIMEOUT, "destroy");
    }
    barrier();
    REQUIRE(problem.fields.differences() == "");
    problem.halo.reset();
    REQUIRE(Problem(rig, ring(3000, true), {Kind()}, hy_options(), 1).settle() == "");
}

TEST_CASE("data that comes after the deadline is not written to the fields", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI in place", "IPC", "GPU-aware MPI")));
    rig.ctx.may_leak = true; // MPI keeps what a broken halo may have left in it
    Pattern pattern = one_way(100);
    std::swap(pattern.edges[0].from, pattern.edges[0].to);
    Problem problem(rig, pattern, {Kind()}, with_deadline());
    const auto sender_first = [&] { // rank 0 finds the data there, so that no stall can cost it the deadline
        problem.fields.fill();
        if (rank() != 0)
            REQUIRE_OK(problem.begin());
        barrier();
        if (rank() == 0)
            REQUIRE_OK(problem.begin());
        int done = 0;
        wait_until([&] { return hy_halo_test(problem.halo, &done) != HY_OK || done != 0; });
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    };
    for (int round = 0; round < rounds_to_settle; round++)
        sender_first();

    problem.fields.fill();
    if (rank() == 0)
        REQUIRE(problem.exchange() == HY_ERR_TIMEOUT);
    barrier();
    if (rank() != 0)
        REQUIRE_OK(problem.exchange());
    barrier();
    REQUIRE(Problem(rig, ring(10)).settle() == "");
    REQUIRE(problem.fields.differences() == "");
}

TEST_CASE("a teammate that never comes ends at the deadline too") {
    Rig rig;
    rig.ctx.may_leak = true; // MPI keeps what a broken halo may have left in it
    Problem problem(rig, ring(50), {Kind()}, impatient(-1, 0.2));
    problem.fields.fill();
    const auto two_of_three = [&](hy_team team) { return problem.exchange(hy_team_of(team.thread, 3)); };
    REQUIRE_REFUSED(rig.messages, on_team(2, two_of_three), HY_ERR_TIMEOUT, "velocity", "thread", "2");
    REQUIRE(problem.exchange(hy_team_of(2, 3)) == HY_ERR_TIMEOUT);
    REQUIRE(problem.fields.differences() == "");
    REQUIRE(!mentions(rig.messages.take(HY_OK), "waiting"));
}

TEST_CASE("a stream that never gets on ends at the deadline, and the wait says so", "[peers]") {
    Rig rig(way("staged"));
    rig.ctx.may_leak = true; // MPI keeps what a broken halo may have left in it
    Problem problem(rig, ring(50), {Kind()}, impatient(-1, 0.05));
    problem.fields.fill();
    {
        const Hold hold(rig.place);
        REQUIRE_REFUSED(rig.messages, problem.exchange(), HY_ERR_TIMEOUT, "velocity", "stream", "round 1");
        barrier();
    }
    REQUIRE(problem.fields.differences() == "");
}

TEST_CASE("a loop around test warns, and ends at the deadline", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    rig.ctx.may_leak = true; // MPI keeps the sends that nobody received, and their buffers
    const bool collective = GENERATE(false, true);
    const hy_options options = impatient(0.01, 0.05);
    Problem problem(rig, ring(50), {Kind()}, options);
    hy_collective *coll = nullptr;
    REQUIRE_OK(hy_collective_create(rig.ctx, MPI_COMM_WORLD, &options, &coll));
    if (rank() == 0) {
        hy_status status =
            collective ? hy_collective_begin(coll, hy_solo(), hy_allreduce(HY_SUM), problem.fields.data(), nullptr, 1)
                       : problem.begin();
        for (int done = 0; status == HY_OK && done == 0;)
            status = collective ? hy_collective_test(coll, &done) : hy_halo_test(problem.halo, &done);
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_TIMEOUT, "velocity", "deadline", "round 1");
        REQUIRE_MENTIONS(rig.messages.take(HY_OK), "velocity", "still waiting", "rank", "round 1");
    }
    barrier();
    REQUIRE_OK(hy_collective_destroy(coll));
}
