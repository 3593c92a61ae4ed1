// Which thread calls MPI. The watcher ends the job on any call that the thread level forbids.
#include "halo/testing.hpp"

#include <algorithm>

using namespace hytest;

namespace {

Way by_mpi(hy_switch main_thread) {
    Way chosen = way("MPI");
    chosen.options.main_thread = main_thread;
    return chosen;
}

bool main_only(const Rig &rig) {
    return rig.way.options.main_thread == HY_ON || thread_level() < MPI_THREAD_SERIALIZED;
}

hy_survey survey_of(hy_context *ctx) {
    hy_survey survey{};
    REQUIRE_OK(hy_context_survey(ctx, MPI_COMM_WORLD, &survey));
    return survey;
}

} // namespace

TEST_CASE("the policy is one that the thread level allows, and the survey says why") {
    Rig rig(by_mpi(GENERATE(HY_DEFAULT, HY_ON, HY_OFF)));
    const hy_survey survey = survey_of(rig.ctx);
    REQUIRE(survey.thread_level == thread_level());
    REQUIRE(std::string(survey.election_reason) != "");
    if (thread_level() != MPI_THREAD_SERIALIZED || main_only(rig)) // some MPIs are not to be trusted at that level
        REQUIRE(survey.main_thread == (main_only(rig) ? 1 : 0));
}

TEST_CASE("one thread issues all of a round's sends: the last to arrive, or the main thread", "[peers]") {
    Rig rig(by_mpi(GENERATE(HY_DEFAULT, HY_ON)));
    const bool by_main = survey_of(rig.ctx).main_thread != 0;
    Problem problem(rig, ring(50));
    REQUIRE(problem.settle() == "");
    const int64_t calls_elsewhere = mpi::calls_off_main_thread();
    mpi::Log log;
    for (int round = 0; round < 16; round++) {
        const int caller = round % 4;
        const int last = round / 4;
        CAPTURE(caller, last);
        problem.fields.fill();
        std::atomic<int> left{0};
        std::thread::id last_id;
        std::vector<mpi::Message> sends;
        const auto begin = [&](hy_team team) {
            if (team.thread == last) {
                wait_until([&] { return left == (by_main && caller != last ? 2 : 3); });
                last_id = std::this_thread::get_id();
            }
            const hy_status status = problem.begin(team);
            if (team.thread == (by_main ? caller : last))
                sends = log.take_sends(); // the elected thread leaves only when the round is issued
            left++;
            return status;
        };
        REQUIRE_OK(on_team(4, begin, caller));
        REQUIRE_OK(on_team(
            3, [&](hy_team team) { return problem.end(team); }, round % 3));
        REQUIRE(problem.check_exchanged() == "");
        REQUIRE(log.take_sends().empty());
        REQUIRE(sends.size() == (ranks() == 2 ? 1U : 2U));
        for (const mpi::Message &send : sends)
            REQUIRE(send.thread == (by_main ? std::this_thread::get_id() : last_id));
    }
    REQUIRE((mpi::calls_off_main_thread() == calls_elsewhere) == by_main);
}

TEST_CASE("a team without the main thread is refused if the round needs MPI, and sends nothing", "[peers]") {
    Rig rig(by_mpi(HY_ON));
    Problem problem(rig, ring(50));
    const auto elsewhere = [](const TeamBody &body) { return on_team(2, body, -1); };
    for (int round = 0; round < 4; round++) {
        problem.fields.fill();
        if (rank() == 0) {
            REQUIRE_REFUSED(rig.messages, elsewhere([&](hy_team team) { return problem.exchange(team); }),
                            HY_ERR_THREAD, "main thread");
            const auto statuses = statuses_on_team(
                2, [&](hy_team team) { return problem.begin(team); }, -1);
            REQUIRE(std::count(statuses.begin(), statuses.end(), HY_ERR_THREAD) > 0);
            REQUIRE(elsewhere([&](hy_team team) { return problem.end(team); }) == HY_ERR_THREAD);
            REQUIRE(problem.fields.differences() == "");
        }
        REQUIRE_OK(problem.exchange());
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("a round that needs no MPI may be run by any team") {
    Way chosen = way("shared memory");
    chosen.options.main_thread = HY_ON;
    Rig rig(chosen);
    Problem problem(rig, ring(50));
    REQUIRE(problem.settle() == "");
    const int64_t calls_elsewhere = mpi::calls_off_main_thread();
    for (int round = 0; round < 5; round++) {
        problem.fields.fill();
        REQUIRE_OK(on_team(
            2, [&](hy_team team) { return problem.exchange(team); }, -1));
        REQUIRE(problem.check_exchanged() == "");
    }
    REQUIRE(mpi::calls_off_main_thread() == calls_elsewhere);
}

TEST_CASE("only the main thread creates, where only it may call MPI") {
    Rig rig(by_mpi(HY_ON));
    Halo halo;
    const auto create = [&](hy_team) { return Links(ring(1)).create(rig.ctx, nullptr, halo.out()); };
    REQUIRE_REFUSED(rig.messages, on_team(1, create, -1), HY_ERR_THREAD, "main thread");
    REQUIRE_OK(on_team(1, create));
}

TEST_CASE("a round that another thread completed is sent in the main thread's next call, on any halo", "[peers]") {
    Rig rig(by_mpi(HY_ON));
    Problem first(rig, ring(50));
    Problem second(rig, ring(50), {Kind()}, hy_options(), 1);
    for (int round = 0; round < rounds_to_settle; round++) {
        first.fields.fill();
        second.fields.fill();
        REQUIRE_OK(first.open(100));
        REQUIRE_OK(on_team(
            1, [&](hy_team) { return hy_halo_contribute(first.halo, 0, 100, nullptr); }, -1));
        // Rank 0 waits in the second halo for peers that will come only once they have its part of the first.
        if (rank() == 0)
            REQUIRE_OK(second.exchange());
        REQUIRE_OK(first.end());
        if (rank() != 0)
            REQUIRE_OK(second.exchange());
        REQUIRE(first.check_exchanged() + second.check_exchanged() == "");
    }
}

TEST_CASE("teams that work on different halos at once never overlap in MPI") {
    Rig rig(way(GENERATE("MPI", "two nodes", "staged")));
    const bool by_main = survey_of(rig.ctx).main_thread != 0;
    std::list<Problem> storage;
    std::vector<Problem *> problems;
    problems.reserve(3);
    for (int k = 0; k < 3; k++)
        problems.push_back(&storage.emplace_back(rig, ring(20), std::vector<Kind>(1), hy_options(), k));
    const Jitter jitter;
    const auto rounds = static_cast<int>(repeats(60, 5000));
    std::vector<std::string> wrong(3);
    // Where only the main thread may call MPI, it must be in every team, so they take turns.
    REQUIRE_OK(on_team(by_main ? 1 : 3, [&](hy_team team) {
        for (int k = team.thread; k < 3; k += team.size)
            wrong[k] = problems[k]->rounds(rounds, 1 + k % 2);
        return HY_OK;
    }));
    REQUIRE(wrong == std::vector<std::string>(3));
}

TEST_CASE("threads create halos at once, each on a communicator of its own") {
    Rig rig;
    const int threads = survey_of(rig.ctx).main_thread != 0 ? 1 : 3;
    const Pattern pattern = ring(1);
    for (int64_t cycle = 0; cycle < repeats(10, 300); cycle++) {
        const mpi::Split comms[3] = {mpi::Split(0), mpi::Split(0), mpi::Split(0)};
        REQUIRE_OK(on_team(threads, [&](hy_team team) {
            Halo halo;
            const int own = (team.thread + (threads > 1 ? rank() : 0)) % 3; // the ranks start on different ones
            return Links(pattern).create(rig.ctx, nullptr, halo.out(), comms[own]);
        }));
    }
}

TEST_CASE("a thread may call MPI as soon as it has left a round, since no teammate is still in there") {
    Rig rig;
    Problem problem(rig, Pattern{Indices(ranks(), 1), {}});
    const Jitter jitter;
    REQUIRE_OK(on_team(3, [&](hy_team team) {
        for (int round = 0; round < 300; round++) {
            must(problem.exchange(team));
            int size = 0;
            for (int call = 0; call < 200 && team.thread == 0; call++) // the watcher ends the job on an overlap
                must(MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS ? HY_OK : HY_ERR_MPI);
            static Barrier outside(3); // no thread may be inside the next round meanwhile
            outside.wait();
        }
        return HY_OK;
    }));
}

TEST_CASE("a halo may be ended and destroyed while a thread that has joined its open has yet to return") {
    Rig rig;
    const Jitter jitter;
    for (int round = 0; round < 30; round++) {
        Problem problem(rig, Pattern{Indices(ranks(), 1), {}});
        hy_halo *halo = problem.halo;
        std::atomic<bool> opened{false};
        REQUIRE_OK(on_team(2, [&](hy_team team) {
            while (team.thread == 1 && !opened)
                std::this_thread::yield();
            must(hy_halo_open(halo, team, problem.fields.data(), 1, 0));
            opened = true;
            if (team.thread == 0) {
                must(hy_halo_end(halo, hy_solo()));
                problem.halo.reset(); // the sanitizers see any later read
            }
            return HY_OK;
        }));
    }
}
