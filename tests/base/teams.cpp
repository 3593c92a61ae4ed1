// The gate: teams of any shape enter and leave rounds together, with no barrier of their own.
#include "halo/testing.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>

using namespace hytest;

namespace {

// Back-to-back rounds on a ring of one point. Each thread writes its share and reads all ghosts, on two arrays in
// turn: the array of the round before last is the only one that no teammate can still be reading.
int64_t stale_ghosts(hy_halo *halo, int threads, int64_t rounds) {
    int64_t arrays[2][4] = {{rank(), rank()}, {}};
    std::atomic<int64_t> stale{0};
    must(on_team(
        threads,
        [&](hy_team team) {
            for (int64_t round = 0; round < rounds; round++) {
                int64_t *values = arrays[round % 2];
                const hy_field field = hy_field_of(values, HY_I64, 4);
                for (int point = team.thread; point < 2; point += team.size)
                    arrays[1 - round % 2][point] = 100 * (round + 1) + rank();
                hytest_jitter();
                must((round % 3 == 0 ? hy_halo_exchange : hy_halo_begin)(halo, team, &field, 1));
                hytest_jitter();
                if (round % 3 != 0)
                    must(hy_halo_end(halo, team));
                if (values[2] != 100 * round + previous_rank() || values[3] != 100 * round + next_rank())
                    stale.fetch_add(1, std::memory_order_relaxed);
            }
            return HY_OK;
        },
        threads - 1));
    return stale;
}

// Confines the calling thread, and those that it starts, to one CPU for a scope.
class OneCpu {
public:
    OneCpu() {
        REQUIRE(sched_getaffinity(0, sizeof allowed_, &allowed_) == 0);
        cpu_set_t one{};
        CPU_SET(sched_getcpu(), &one);
        REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    }
    OneCpu(const OneCpu &) = delete;
    OneCpu &operator=(const OneCpu &) = delete;
    ~OneCpu() {
        if (sched_setaffinity(0, sizeof allowed_, &allowed_) != 0)
            die("cannot restore the CPU affinity");
    }

private:
    cpu_set_t allowed_{};
};

} // namespace

TEST_CASE("in back-to-back rounds every thread leaves with fresh ghosts, and each round is issued once") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const Halo halo(rig.ctx, ring(1, true));
    REQUIRE(stale_ghosts(halo, 1, rounds_to_settle) == 0);
    const Jitter jitter(GENERATE(false, true));
    const int64_t rounds = repeats(500, 100000);
    const int64_t before = mpi::calls().count("Isend");
    REQUIRE(stale_ghosts(halo, 4, rounds) == 0);
    const int64_t peers = rig.way.transport == HY_VIA_MPI ? std::min(ranks() - 1, 2) : 0;
    REQUIRE(mpi::calls().count("Isend") - before == rounds * peers);
    REQUIRE(halo.stats().rounds == rounds + rounds_to_settle);
}

TEST_CASE("every thread finds all ghosts in place when end returns, though the team shares the unpacking") {
    Rig rig(EACH(host_ways()));
    hy_options options{};
    options.share_bytes = 64;
    Problem problem(rig, ring(2000), {{HY_F64, 2}}, options);
    const Jitter jitter;
    for (int round = 0; round < 10; round++) {
        problem.fields.fill();
        problem.fields.expect_exchange();
        sleep_seconds(rank() == round % ranks() ? 0.002 : 0);
        std::vector<std::string> seen(4);
        REQUIRE_OK(on_team(4, [&](hy_team team) {
            must(problem.begin(team));
            const hy_status status = problem.end(team);
            seen[team.thread] = problem.fields.array().differences_on_host();
            return status;
        }));
        REQUIRE(seen == std::vector<std::string>(4));
    }
    REQUIRE(problem.halo.stats().threads == 4);
}

TEST_CASE("teams may change from call to call, between begin and end too") {
    Rig rig(EACH(host_ways()));
    hy_options options{};
    options.share_bytes = 64;
    Problem problem(rig, ring(300), {Kind()}, options);
    const Jitter jitter;
    const int sizes[] = {4, 1, 2, 7, 3};
    for (int round = 0; round < 25; round++) {
        problem.fields.fill();
        REQUIRE_OK(on_team(sizes[(round + rank()) % 5], [&](hy_team team) { return problem.begin(team); }));
        REQUIRE_OK(on_omp_team(sizes[round / 5], [&](hy_team team) { return problem.end(team); }));
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("an OpenMP team may be smaller than asked, or nested", "[limit]") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(300));
    for (const int asked : {8, 4, 1, 2}) {
        problem.fields.fill();
        std::atomic<int> size{0};
        REQUIRE_OK(on_omp_team(asked, [&](hy_team team) {
            size = team.size;
            return problem.exchange(team);
        }));
        REQUIRE(size == std::min(asked, omp_get_thread_limit()));
        REQUIRE(problem.check_exchanged() == "");
    }
    problem.fields.fill();
    REQUIRE_OK(on_omp_team(2, [&](hy_team outer) {
        return outer.thread == 0 ? on_omp_team(2, [&](hy_team inner) { return problem.exchange(inner); }) : HY_OK;
    }));
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("one caller forks only where it may and where it pays") {
    const int usual = omp_get_max_threads();
    omp_set_num_threads(2);
    Rig rig;
    hy_options options{};
    options.share_bytes = 4096;
    Problem large(rig, ring(20000), {Kind()}, options);
    Problem small(rig, ring(8), {Kind()}, options);
    const auto threads_used = [](Problem &problem, const std::function<hy_status()> &exchange) {
        problem.fields.fill();
        REQUIRE_OK(exchange());
        REQUIRE(problem.check_exchanged() == "");
        return problem.halo.stats().threads;
    };
    hy_survey survey{};
    REQUIRE_OK(hy_context_survey(rig.ctx, MPI_COMM_WORLD, &survey));
    const int own_cpus = std::clamp(survey.cpus / survey.cpu_sharers, 1, 2);
    REQUIRE(threads_used(large, [&] { return large.exchange(hy_solo()); }) == own_cpus);
    REQUIRE(threads_used(small, [&] { return small.exchange(hy_solo()); }) == 1);
    REQUIRE(threads_used(large, [&] { return large.exchange(hy_team_of(0, 1)); }) == 1);
    REQUIRE(threads_used(large, [&] {
                return on_omp_team(2, [&](hy_team team) { return team.thread == 0 ? large.exchange() : HY_OK; });
            }) == 1);
    omp_set_num_threads(usual);
}

TEST_CASE("a team confined to one CPU still gets on, and is told of it once") {
    const OneCpu confined;
    Rig rig;
    const Halo halo(rig.ctx, ring(1, true));
    REQUIRE(stale_ghosts(halo, 4, 300) == 0);
    const int cpus = omp_get_num_procs(); // 1, unless OpenMP remembers what the process had at its start
    REQUIRE(rig.messages.count(HY_OK) == (cpus < 4 ? 1U : 0U));
    if (cpus < 4)
        REQUIRE_MENTIONS(rig.messages.take(HY_OK), "4 threads", std::to_string(cpus) + " CPU");
}

TEST_CASE("a bad team is refused, and starts nothing") {
    Rig rig;
    Problem problem(rig, ring(5));
    for (const hy_team team :
         {hy_team_of(2, 2), hy_team_of(-1, 2), hy_team_of(0, 0), hy_team_of(0, HY_MAX_THREADS + 1)}) {
        REQUIRE_REFUSED(rig.messages, problem.begin(team), HY_ERR_ARGUMENT, "team");
        REQUIRE_REFUSED(rig.messages, problem.end(team), HY_ERR_ARGUMENT, "team");
    }
    REQUIRE(problem.rounds(1) == "");
    REQUIRE(problem.halo.stats().rounds == 1);
}

TEST_CASE("threads that disagree on the fields or the call all get one verdict, and no ghost is written") {
    Rig rig(EACH(host_ways()));
    const Pattern pattern = ring(300);
    Problem problem(rig, pattern, {{HY_I32}, {HY_I32}});
    hy_field *fields = problem.fields.data();
    const std::vector<TeamBody> odd_calls{
        [&](hy_team team) { return hy_halo_exchange(problem.halo, team, fields + 1, 1); },
        [&](hy_team team) { return hy_halo_exchange(problem.halo, team, fields, 2); },
        [&](hy_team team) { return hy_halo_accumulate(problem.halo, team, fields, 1, HY_SUM); }};
    for (const TeamBody &odd_call : odd_calls) {
        problem.fields.fill();
        const hy_status verdict = on_team(3, [&](hy_team team) {
            return team.thread == 2 ? odd_call(team) : hy_halo_exchange(problem.halo, team, fields, 1);
        });
        REQUIRE_REFUSED(rig.messages, verdict, HY_ERR_MISMATCH, "thread", "disagree");
        REQUIRE(problem.fields.differences() == "");
        REQUIRE(problem.rounds(2, 3) == "");
    }
}

TEST_CASE("threads that disagree on the team's size are told so") {
    Rig rig;
    Problem problem(rig, ring(5));
    problem.fields.fill();
    REQUIRE_OK(problem.open(10, hy_team_of(0, 2)));
    REQUIRE_REFUSED(rig.messages, problem.open(10, hy_team_of(1, 3)), HY_ERR_MISMATCH, "2", "3");
    REQUIRE(on_team(2, [&](hy_team team) { return problem.end(team); }) == HY_ERR_MISMATCH);
    REQUIRE(problem.fields.differences() == "");
    REQUIRE(problem.rounds(2, 3) == "");
}
