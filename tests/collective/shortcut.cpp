// Partials that repeat, which bypass the gate, and everything that must send them back to it.
#include "catch.hpp"
#include "rig.hpp"

#include <array>
#include <atomic>
#include <cstring>

using namespace hytest;

namespace {

// One node, nodes of two ranks, and a node for each rank.
std::vector<Way> layouts() {
    return ways({way::shared, way::nodes, way::mpi});
}

hy_status sum(hy_collective *coll, hy_team team, int64_t *values, int64_t count = 1) {
    return hy_allreduce_partials(coll, team, values, values, count, HY_I64, HY_SUM);
}

// Ends the job unless every thread of every rank is counted once.
void count_heads(hy_collective *coll, hy_team team, int64_t heads, int64_t round, int64_t count = 1) {
    std::vector<int64_t> values(count, round + 1);
    must(sum(coll, team, values.data(), count), "hy_allreduce_partials");
    if (values != std::vector<int64_t>(count, (round + 1) * heads))
        die("a wrong sum in round " + std::to_string(round));
}

void count_on_team(hy_collective *coll, int threads, int rounds = 3) {
    on_team(threads, [&](hy_team team) {
        for (int round = 0; round < rounds; round++)
            count_heads(coll, team, int64_t{threads} * ranks(), round);
        return HY_OK;
    });
}

// Only a round at the gate has a thread that sends.
hy_options counting_sends(std::atomic<int> &sends) {
    hy_options options{};
    options.profiler.push = [](const char *range, void *user) {
        *static_cast<std::atomic<int> *>(user) += std::strcmp(range, "halyard:send") == 0 ? 1 : 0;
    };
    options.profiler.user = &sends;
    return options;
}

struct Warning {
    std::string text;
    std::atomic<bool> armed{false}, heard{false};

    static void hear(hy_status /*status*/, const char *message, void *user) {
        Warning &self = *static_cast<Warning *>(user);
        if (self.armed && !self.heard && mentions(message, "still waiting")) {
            self.text = message;
            self.heard = true;
        }
    }
};

} // namespace

TEST_CASE("repeated partials bypass the gate, and keep its bits", "[peers][threads][shortcut]") {
    std::atomic<int> sends{0};
    Rig rig(GENERATE(from_range(layouts())));
    hy_collective *coll = rig.add(MPI_COMM_WORLD, counting_sends(sends));
    const int threads = 1 + (rank() + 2) % 3;
    std::vector<std::array<double, 10>> sums(threads);
    REQUIRE_OK(on_team(threads, [&](hy_team team) {
        const double terms[] = {1e16, 1, -1e16, 3, 0.25};
        const double mine = terms[(2 * rank() + team.thread) % 5];
        for (double &result : sums[team.thread])
            must(hy_allreduce_partials(coll, team, &mine, &result, 1, HY_F64, HY_SUM), "hy_allreduce_partials");
        return HY_OK;
    }));
    for (const auto &of_thread : sums)
        for (const double result : of_thread)
            REQUIRE(result == sums[0][0]);
    REQUIRE(sends == 1);
    hy_stats stats{};
    REQUIRE_OK(hy_collective_stats(coll, &stats));
    REQUIRE(stats.rounds == 10);
    REQUIRE(stats.bytes == 80);
}

TEST_CASE("teams and counts may change on any rank between any two partials", "[peers][threads][shortcut]") {
    Rig rig(GENERATE(from_range(layouts())));
    const Jitter jitter;
    Random alike(first_seed());
    std::vector<int> teams(ranks(), 1);
    for (int64_t turn = 0; turn < repeats(30, 3000); turn++) {
        teams[alike.below(ranks())] = 1 + static_cast<int>(alike.below(3));
        int64_t heads = 0;
        for (const int threads : teams)
            heads += threads;
        std::vector<int64_t> counts(1 + alike.below(6));
        for (int64_t &count : counts)
            count = 1 + alike.below(16);
        on_team(teams[rank()], [&](hy_team team) {
            for (const int64_t count : counts)
                count_heads(rig.coll, team, heads, 100 * turn + count, count);
            return HY_OK;
        });
        if (alike.below(3) == 0)
            REQUIRE(rig.run(Case()) == "");
    }
}

TEST_CASE("repeated partials agree with the same values given as a field on other ranks", "[peers][shortcut]") {
    Rig rig(GENERATE(from_range(layouts())));
    for (int round = 0; round < 4 * ranks(); round++) {
        std::array<int32_t, 3> values{rank(), -rank(), round};
        const hy_field field = hy_field_of(values.data(), HY_I32, 3);
        REQUIRE_OK(round % 4 == 3 && rank() == round / 4
                       ? hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(HY_MAX), &field, nullptr, 1)
                       : hy_allreduce_partials(rig.coll, hy_solo(), values.data(), values.data(), 3, HY_I32, HY_MAX));
        REQUIRE(values[0] == ranks() - 1);
        REQUIRE(values[1] == 0);
        REQUIRE(values[2] == round);
    }
}

TEST_CASE("one thread may go on alone, or destroy the collective, while its team leaves",
          "[peers][threads][shortcut]") {
    Rig rig(GENERATE(from_range(layouts())));
    const Jitter jitter;
    for (int turn = 0; turn < repeats(12, 300); turn++) {
        hy_collective *coll = rig.add();
        on_team(3, [&](hy_team team) {
            for (int round = 0; round < 3; round++)
                count_heads(coll, team, int64_t{3} * ranks(), round);
            for (int round = 0; team.thread == 0 && round < turn % 4; round++)
                count_heads(coll, hy_solo(), ranks(), round);
            if (team.thread == 0)
                rig.drop(coll);
            return HY_OK;
        });
    }
    REQUIRE(rig.run(Case()) == "");
}

TEST_CASE("small rounds of a team alternate with partials, also by one of its threads alone",
          "[peers][threads][shortcut]") {
    Rig rig(GENERATE(from_range(layouts())));
    const Jitter jitter;
    const bool alone = GENERATE(false, true);
    int64_t given = rank() + 1;
    std::array<int64_t, 2> totals{};
    Barrier together(2);
    on_team(2, [&](hy_team team) {
        for (int64_t round = 0; round < repeats(100, 100000); round++) {
            int64_t &total = totals.at(round % 2);
            const hy_field input = hy_field_of(&given, HY_I64, 1);
            hy_field result = hy_field_of(&total, HY_I64, 1);
            if (rank() != 0)
                std::memset(&result, 0x55, sizeof result); // which only the root may read
            for (int again = 0; again < 2; again++)
                must(hy_collective_exchange(rig.coll, team, hy_reduce(HY_SUM, 0), &input, &result, 1));
            if (rank() == 0 && total != ranks() * (ranks() + 1) / 2)
                die("a wrong reduction in round " + std::to_string(round));
            if (!alone || team.thread == 0)
                count_heads(rig.coll, alone ? hy_solo() : team, int64_t{alone ? 1 : 2} * ranks(), round);
            if (alone)
                together.wait();
        }
        return HY_OK;
    });
    hy_stats stats{};
    REQUIRE_OK(hy_collective_stats(rig.coll, &stats));
    REQUIRE(stats.rounds == 3 * repeats(100, 100000));
}

TEST_CASE("a disagreement in repeated partials is named, and leaves the values alone", "[peers][threads][shortcut]") {
    Rig rig(GENERATE(from_range(layouts())));
    const Jitter jitter;
    const auto refused = [&](const std::function<hy_status(hy_team, int64_t *)> &call) {
        count_on_team(rig.coll, 2);
        return on_team(2, [&](hy_team team) {
            std::array<int64_t, 2> values{7, 7};
            const hy_status status = call(team, values.data());
            if (values != std::array<int64_t, 2>{7, 7})
                die("a refused round changed the values");
            return status;
        });
    };
    const bool odd = rank() == 1;

    hy_status status = refused([&](hy_team team, int64_t *values) { return sum(rig.coll, team, values, odd ? 2 : 1); });
    REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_MISMATCH, "the count is");

    status = refused([&](hy_team team, int64_t *values) {
        return hy_allreduce_partials(rig.coll, team, values, values, 1, HY_I64,
                                     odd && team.thread == 1 ? HY_MAX : HY_SUM);
    });
    REQUIRE_REFUSED(rig.ctx.messages, status, odd ? HY_ERR_MISMATCH : HY_ERR_PEER, odd ? "disagrees" : "rank 1");

    status = refused(
        [&](hy_team team, int64_t *values) { return sum(rig.coll, team, odd && team.thread == 0 ? nullptr : values); });
    REQUIRE_REFUSED(rig.ctx.messages, status, odd ? HY_ERR_ARGUMENT : HY_ERR_PEER, odd ? "NULL" : "rank 1");

    int64_t shared = 0;
    const hy_field field = hy_field_of(&shared, HY_I64, 1);
    status = refused([&](hy_team team, int64_t *values) {
        return odd ? hy_collective_exchange(rig.coll, team, hy_broadcast(0), &field, nullptr, 1)
                   : sum(rig.coll, team, values);
    });
    REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_MISMATCH, "the operation is");

    status = refused([&](hy_team team, int64_t *values) {
        if (!odd)
            return sum(rig.coll, team, values);
        must(hy_collective_begin(rig.coll, team, hy_allreduce(HY_SUM), &field, nullptr, 1));
        return hy_collective_end(rig.coll, team);
    });
    REQUIRE_REFUSED(rig.ctx.messages, status, HY_ERR_MISMATCH, "blocking");
    count_on_team(rig.coll, 2);
}

TEST_CASE("a long wait in repeated partials names the missing thread, who cannot ask for statistics meanwhile",
          "[peers][threads][shortcut]") {
    Warning warning;
    Rig rig(GENERATE(from_range(layouts())));
    hy_options options{};
    options.warn_seconds = rank() == 0 ? 0.005 : -1;
    options.on_message = Warning::hear;
    options.on_message_user = &warning;
    hy_collective *coll = rig.add(MPI_COMM_WORLD, options);
    count_on_team(coll, 2);
    warning.armed = true;
    hy_status asked = HY_ERR_STATE;
    on_team(2, [&](hy_team team) {
        hy_stats stats{};
        if (team.thread == 0 && rank() == 0) {
            wait_until([&] { return warning.heard.load(); });
            asked = hy_collective_stats(coll, &stats);
        }
        count_heads(coll, team, int64_t{2} * ranks(), 0);
        return HY_OK;
    });
    REQUIRE(asked == HY_ERR_STATE);
    if (rank() == 0)
        REQUIRE_MENTIONS(warning.text, "thread 0 of a team of 2", "round 4");
}

TEST_CASE("a long wait in repeated partials names the missing rank", "[peers][shortcut]") {
    Warning warning;
    Rig rig(GENERATE(from_range(layouts())));
    hy_options options{};
    options.warn_seconds = rank() == 0 ? 0.005 : -1;
    options.on_message = [](hy_status status, const char *message, void *user) {
        const bool before = static_cast<Warning *>(user)->heard;
        Warning::hear(status, message, user);
        if (!before && static_cast<Warning *>(user)->heard)
            barrier();
    };
    options.on_message_user = &warning;
    hy_collective *coll = rig.add(MPI_COMM_WORLD, options);
    count_on_team(coll, 1);
    warning.armed = true;
    if (rank() != 0)
        barrier();
    count_on_team(coll, 1, 1);
    if (rank() == 0)
        REQUIRE_MENTIONS(warning.text, "rank 1", "round 4");
}
