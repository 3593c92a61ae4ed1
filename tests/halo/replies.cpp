// On a node, a host packs into the half that the peer's last message came in.
#include "halo/testing.hpp"

#include <atomic>
#include <thread>

using namespace hytest;

namespace {

// A ring in which rank 0 sends `forth` points to rank 1, and every other link has `back`.
Pattern uneven_ring(int64_t forth, int64_t back) {
    Pattern pattern;
    pattern.points.assign(ranks(), 2 * (forth + back));
    for (int r = 0; r < ranks(); r++) {
        const int64_t more = r == 0 ? forth : back;
        pattern.edges.push_back({r, (r + 1) % ranks(), sequence(0, more), sequence(forth + back, more)});
        pattern.edges.push_back({(r + 1) % ranks(), r, sequence(forth, back), sequence(2 * forth + back, back)});
    }
    return pattern;
}

// A profiler that delays the next thread to pack, once it is armed.
struct Delay {
    std::atomic<bool> armed{false}, started{false};

    static void push(const char *name, void *user) {
        auto *self = static_cast<Delay *>(user);
        if (std::string(name) != "halyard:pack" || !self->armed.exchange(false))
            return;
        self->started = true;
        sleep_seconds(0.1);
    }
};

} // namespace

TEST_CASE("replies stay right while buffers grow, rounds fail and ranks move between host and device", "[peers][gpu]") {
    const uint64_t seed = first_seed() + GENERATE(range(0, 4));
    CAPTURE(seed);
    Random shared(seed), own(shared.next() + rank());
    Rig rig(way(seed % 2 == 0 ? "IPC" : "staged shared"));
    const Pattern pattern = uneven_ring(shared.pick<int64_t>({40, 50, 300}), 40);
    const Halo halo(rig.ctx, pattern);
    for (int round = 0, components = 1; round < repeats(100, 1000); round++) {
        CAPTURE(round);
        components += shared.one_in(8) ? 1 + components / 4 % 4 : 0;
        const Kind kind{HY_I32, shared.one_in(3) ? 1 : components};
        Fields fields(own.one_in(6) ? rig.place : Place(), pattern, {kind}, round);
        if (shared.one_in(10)) {
            const int failing = shared.between(0, ranks() - 1);
            const hy_status status = hy_halo_exchange(halo, hy_solo(), rank() == failing ? nullptr : fields.data(), 1);
            REQUIRE((status != HY_OK) == (rank() == failing || next_rank() == failing || previous_rank() == failing));
            rig.messages.take_errors();
        }
        // A late reader's message is still in its half when the peer packs the next.
        for (int left = shared.between(1, 3); left > 0; left--) {
            fields.fill();
            fields.expect_exchange();
            REQUIRE_OK(hy_halo_begin(halo, hy_solo(), fields.data(), 1));
            sleep_seconds(own.one_in(3) ? 1e-3 : 0);
            REQUIRE_OK(hy_halo_end(halo, hy_solo()));
            REQUIRE(fields.differences() == "");
        }
    }
}

TEST_CASE("a rank that starts one round too many does not write into its peer's next buffers", "[peers]") {
    Rig rig;
    rig.ctx.may_leak = true; // a halo that has timed out keeps its communicator
    hy_options brief{};
    brief.deadline_seconds = 0.5;
    const Pattern pattern = ring(100);
    Problem old(rig, pattern, {Kind()}, brief), next(rig, pattern, {Kind()}, hy_options(), 1);
    const int rounds = GENERATE(1, 2, 3);
    for (int round = 0; round < rounds; round++) {
        barrier();
        REQUIRE(old.rounds(1) == "");
    }
    barrier();
    next.fields.fill();
    if (rank() == 0) {
        old.halo.reset();
        REQUIRE_OK(next.begin());
    }
    barrier();
    if (rank() > 0) {
        REQUIRE_OK(old.begin());
        REQUIRE_OK(next.begin());
    }
    REQUIRE_OK(next.end());
    REQUIRE(next.check_exchanged() == "");
    if (rank() > 0)
        REQUIRE(old.end() == (next_rank() == 0 || previous_rank() == 0 ? HY_ERR_TIMEOUT : HY_OK));
    rig.messages.take_errors();
}

TEST_CASE("a thread that still packs when its round fails does not spoil the peer's next message", "[peers][threads]") {
    const bool wrong_total = GENERATE(true, false);
    Rig rig;
    Delay delay;
    hy_options options{};
    options.tune = HY_OFF;
    options.share_bytes = 1;
    options.profiler = {Delay::push, [](void *) {}, &delay};
    // Rank 0's message is too long for rank 1's buffer, so rank 1 borrows in every round.
    Problem problem(rig, uneven_ring(4000, 400), {Kind()}, options);
    REQUIRE(problem.rounds(3) == "");
    problem.fields.fill();
    if (rank() == 1) {
        if (wrong_total)
            REQUIRE_OK(problem.open(1));
        delay.armed = true;
        std::thread late([&] {
            (void)(wrong_total ? hy_halo_contribute(problem.halo, 0, 4400, nullptr) : problem.begin(hy_team_of(0, 4)));
        });
        wait_until([&] { return delay.started.load(); });
        if (wrong_total) {
            (void)hy_halo_contribute(problem.halo, 4400, 1, nullptr);
        } else {
            (void)problem.begin(hy_team_of(2, 4));
            (void)problem.begin(hy_team_of(1, 2));
        }
        late.join();
        REQUIRE(problem.end() == HY_ERR_MISMATCH);
    } else {
        REQUIRE(problem.exchange() == (rank() == 0 || rank() == 2 ? HY_ERR_PEER : HY_OK));
    }
    rig.messages.take_errors();
    REQUIRE(problem.rounds(2) == "");
}
