// Exchanges that are sent when the work, not the threads, has been counted.
#include "halo/testing.hpp"

#include <algorithm>

using namespace hytest;

namespace {

constexpr int64_t link_points = 120;
constexpr int64_t owned = 2 * link_points;

// Computes part of a field of doubles, which until now held the previous round's values, and declares it final.
void compute(Problem &problem, int64_t first, int64_t count, void *stream = nullptr) {
    problem.fields.array().store(first * sizeof(double), count * sizeof(double), stream);
    must(hy_halo_contribute(problem.halo, first, count, stream), "hy_halo_contribute");
}

} // namespace

TEST_CASE("threads contribute what they compute, on a dynamic schedule, with no barrier", "[threads]") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(link_points, GENERATE(false, true)));
    const Jitter jitter;
    for (int round = 0; round < 12; round++) {
        problem.fields.advance();
        std::atomic<int64_t> next{0};
        REQUIRE_OK(on_team(1 + round % 4, [&](hy_team team) {
            must(problem.open(owned, team));
            for (int64_t first = 0; (first = next.fetch_add(7, std::memory_order_relaxed)) < owned;)
                compute(problem, first, std::min<int64_t>(7, owned - first));
            return problem.end(team);
        }));
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("threads contribute hundreds of pieces, whose order and bounds change between rounds", "[threads]") {
    Rig rig;
    Problem problem(rig, ring(10 * link_points, true));
    for (int round = 0; round < 10; round++) {
        const int64_t points = 10 * owned, piece = round < 4 ? 20 : round < 7 ? 3 : 16;
        problem.fields.advance();
        std::atomic<int64_t> next{0};
        REQUIRE_OK(on_team(1 + round % 3, [&](hy_team team) {
            must(problem.open(points, team));
            for (int64_t first = 0; (first = next.fetch_add(piece, std::memory_order_relaxed)) < points;)
                compute(problem, round % 2 == 0 ? first : points - piece - first, piece);
            return problem.end(team);
        }));
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("what a failed round has packed does not count in the next") {
    Rig rig;
    Problem problem(rig, ring(link_points));
    for (const bool fails : {true, false}) {
        problem.fields.fill();
        REQUIRE_OK(problem.open(owned));
        REQUIRE_OK(hy_halo_contribute(problem.halo, 0, 100, nullptr));
        const hy_status status = hy_halo_contribute(problem.halo, 100, fails ? -1 : owned - 100, nullptr);
        REQUIRE(problem.end() == status);
        if (fails)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_ARGUMENT, "negative");
        else
            REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("OpenMP tasks contribute to a round that one thread opened", "[threads]") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(link_points));
    for (int round = 0; round < rounds_to_settle; round++) {
        problem.fields.advance();
        REQUIRE_OK(problem.open(owned));
        on_omp_tasks(static_cast<int>(owned / 20),
                     [&](int task) { compute(problem, owned - 20 * (task + int64_t{1}), 20); });
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("each peer gets one message, after the last contribution, while another thread polls", "[peers][threads]") {
    Rig rig(way("MPI"));
    Problem problem(rig, ring(link_points));
    REQUIRE(problem.settle() == "");
    const Jitter jitter;
    mpi::Log log;
    for (int64_t round = 0; round < repeats(25, 2000); round++) {
        problem.fields.advance();
        REQUIRE_OK(problem.open(owned));
        std::atomic<int> finished{0};
        size_t early = 0;
        REQUIRE_OK(on_team(9, [&](hy_team team) {
            if (team.thread == 0) {
                int done = 0;
                wait_until([&] { return hy_halo_test(problem.halo, &done) != HY_OK || done != 0; });
                return done != 0 ? HY_OK : HY_ERR_STATE;
            }
            if (team.thread == 8 && round % 2 == 0) {
                wait_until([&] { return finished == 7; });
                early = log.take_sends().size();
            }
            compute(problem, (team.thread - 1) * owned / 8, owned / 8);
            finished++;
            return HY_OK;
        }));
        REQUIRE_OK(problem.end());
        REQUIRE(early == 0);
        REQUIRE(log.take_sends().size() == (ranks() == 2 ? 1U : 2U));
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("a message by MPI leaves once its own points are packed, and only once", "[peers]") {
    const bool early = thread_level() != MPI_THREAD_SERIALIZED;
    Rig rig(way("MPI"));
    Problem problem(rig, ring(link_points, true));
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    const auto peers_sent_to = [&] {
        std::vector<int> peers;
        for (const mpi::Message &message : log.take_sends())
            peers.push_back(message.peer);
        return peers;
    };
    problem.fields.advance();
    REQUIRE_OK(problem.open(owned + 1));
    compute(problem, 0, link_points - 1);
    REQUIRE(peers_sent_to().empty());
    compute(problem, link_points - 1, 1);
    REQUIRE(peers_sent_to() == std::vector<int>(early && ranks() > 2 ? 1 : 0, previous_rank()));
    compute(problem, link_points, link_points);
    REQUIRE(peers_sent_to() == std::vector<int>(early ? 1 : 0, next_rank()));
    REQUIRE_OK(hy_halo_contribute(problem.halo, owned, 1, nullptr));
    REQUIRE_OK(problem.end());
    REQUIRE(peers_sent_to().size() == (early ? 0U : ranks() > 2 ? 2U : 1U));
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("a round that fails after it has sent early leaves its peers good data, and stays in step", "[peers]") {
    if (thread_level() == MPI_THREAD_SERIALIZED)
        return;
    Rig rig(way("MPI"));
    Problem problem(rig, ring(link_points, true));
    // In a first round the two ends also learn the signature.
    REQUIRE(problem.rounds(GENERATE(0, rounds_to_settle)) == "");
    problem.fields.fill();
    REQUIRE_OK(problem.open(rank() == 0 ? owned + 1 : owned));
    REQUIRE_OK(hy_halo_contribute(problem.halo, 0, owned, nullptr));
    const hy_status status = problem.end();
    if (rank() == 0) {
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "total", "241");
        REQUIRE(problem.fields.differences_from_old_or_new() == "");
    } else {
        REQUIRE_OK(status);
        REQUIRE(problem.check_exchanged() == "");
    }
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("threads send early while others still pack", "[peers][threads]") {
    Rig rig(way("MPI"));
    Problem problem(rig, ring(link_points, true));
    const Jitter jitter;
    for (int64_t round = 0; round < repeats(20, 2000); round++) {
        problem.fields.advance();
        REQUIRE_OK(on_team(4, [&](hy_team team) {
            must(problem.open(owned + 4, team));
            for (int64_t k = 0; k < 3; k++)
                compute(problem, (3 * int64_t{team.thread} + k) * owned / 12, owned / 12);
            must(hy_halo_contribute(problem.halo, owned + team.thread, 1, nullptr));
            return problem.end(team);
        }));
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("only end writes the ghosts of an opened round", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(link_points, true));
    for (int round = 0; round < rounds_to_settle; round++) {
        problem.fields.fill();
        REQUIRE_OK(problem.open(owned));
        REQUIRE_OK(hy_halo_contribute(problem.halo, 0, owned, rig.place.stream));
        barrier();
        for (int done = 0, polls = 0; done == 0 && polls < 200; polls++)
            REQUIRE_OK(hy_halo_test(problem.halo, &done));
        REQUIRE(problem.fields.differences() == "");
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("the send follows every stream that was contributed on", "[gpu][threads]") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(link_points, true));
    REQUIRE(problem.settle() == "");
    std::vector<void *> streams(4);
    for (void *&stream : streams)
        stream = rig.ctx.place(HY_MEMORY_DEVICE).stream;
    for (int round = 0; round < 4; round++) {
        problem.fields.advance();
        REQUIRE_OK(on_team(4, [&](hy_team team) {
            must(problem.open(owned, team));
            device().delay(streams[team.thread], team.thread == round ? 0.01 : 0.001);
            compute(problem, team.thread * owned / 4, owned / 4, streams[team.thread]);
            return problem.end(team);
        }));
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("the total may cover only the points that are sent, and is zero where none are") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, one_way(30));
    for (int round = 0; round < rounds_to_settle; round++) {
        problem.fields.fill();
        REQUIRE_OK(problem.open(rank() == 0 ? 30 : 0));
        if (rank() == 0)
            REQUIRE_OK(hy_halo_contribute(problem.halo, 0, 30, nullptr));
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("a wrong total is an error at end, peers are told, and the halo stays usable") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(link_points));
    REQUIRE(problem.settle() == "");
    for (const auto &[total, given] :
         {std::pair(owned + 1, owned), std::pair(owned - 1, owned), std::pair(owned, owned - 2)}) {
        // Messages that were complete, and so left early, are good.
        const bool early =
            total == owned + 1 && rig.way.transport == HY_VIA_MPI && thread_level() != MPI_THREAD_SERIALIZED;
        problem.fields.fill();
        REQUIRE_OK(problem.open(rank() == 0 ? total : owned));
        REQUIRE_OK(hy_halo_contribute(problem.halo, 0, 100, rig.place.stream));
        REQUIRE(hy_halo_contribute(problem.halo, 100, (rank() == 0 ? given : owned) - 100, rig.place.stream) ==
                (rank() == 0 && total < given ? HY_ERR_MISMATCH : HY_OK));
        const hy_status status = on_team(2, [&](hy_team team) { return problem.end(team); });
        if (rank() == 0)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "total", std::to_string(total),
                            std::to_string(given));
        else
            REQUIRE(status == (!early && (next_rank() == 0 || previous_rank() == 0) ? HY_ERR_PEER : HY_OK));
        REQUIRE((status == HY_OK ? problem.check_exchanged() : problem.fields.differences_from_old_or_new()) == "");
        REQUIRE(problem.rounds(2) == "");
    }
}

TEST_CASE("the checking mode names a point that is contributed twice, or never") {
    Rig rig;
    hy_options options{};
    options.check = rank() == ranks() - 1 ? HY_ON : HY_DEFAULT; // one rank turns it on for all
    Problem problem(rig, ring(link_points), {Kind()}, options);
    const bool twice = GENERATE(true, false);
    problem.fields.fill();
    REQUIRE_OK(problem.open(twice ? owned : owned - 1));
    REQUIRE_OK(hy_halo_contribute(problem.halo, 0, twice ? 138 : 137, nullptr));
    const hy_status second = hy_halo_contribute(problem.halo, twice ? 137 : 138, owned - 138, nullptr);
    REQUIRE((second == HY_OK || second == HY_ERR_MISMATCH));
    REQUIRE_REFUSED(rig.messages, problem.end(), HY_ERR_MISMATCH, "137", twice ? "twice" : "never");
    REQUIRE(problem.fields.differences() == "");
    REQUIRE(problem.rounds(2) == "");
}

TEST_CASE("contributions that add up but miss a sent point are an error, not a stale ghost") {
    Rig rig(EACH(host_ways()));
    Problem problem(rig, ring(link_points));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    REQUIRE_OK(problem.open(owned - 10));
    const hy_status status = hy_halo_contribute(problem.halo, 0, owned - 10, nullptr);
    REQUIRE((status == HY_OK || status == HY_ERR_MISMATCH));
    REQUIRE_REFUSED(rig.messages, problem.end(), HY_ERR_MISMATCH, "sent");
    REQUIRE(problem.fields.differences() == "");
}
