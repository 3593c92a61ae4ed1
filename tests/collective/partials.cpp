// hy_allreduce_partials: values from every thread of every rank.
#include "catch.hpp"
#include "rig.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

using namespace hytest;

namespace {

using Bytes = std::vector<unsigned char>;

int team_size_on(int of_rank) {
    return 1 + (of_rank + 2) % 3;
}

// Thread t has its result in an array of its own, in `mine`, or nowhere.
std::string reduce_over_teams(Rig &rig, hy_type type, hy_op op, int64_t count) {
    const size_t size = element_size(type);
    const int64_t step = ++rig.step;
    const auto values_of = [&](int of_rank, int thread) {
        Bytes values(static_cast<size_t>(count) * size);
        for (int64_t k = 0; k < count; k++)
            write_operand(&values[k * size], type, size, op, formula(k * ranks() + of_rank, thread, step));
        return values;
    };
    Bytes expected = values_of(0, 0);
    for (int r = 0; r < ranks(); r++) {
        for (int thread = r == 0 ? 1 : 0; thread < team_size_on(r); thread++) {
            const Bytes values = values_of(r, thread);
            for (size_t at = 0; at < values.size(); at += size)
                combine(&expected[at], &values[at], type, size, op);
        }
    }

    std::atomic<int> wrong{0};
    const hy_status status = on_team(team_size_on(rank()), [&](hy_team team) {
        const Bytes given = values_of(rank(), team.thread);
        Bytes mine = given;
        Bytes own(mine.size(), poison);
        Bytes *const targets[] = {&own, &mine, nullptr};
        Bytes *target = targets[(team.thread + step) % 3];
        const hy_status result = hy_allreduce_partials(rig.coll, team, mine.data(),
                                                       target != nullptr ? target->data() : nullptr, count, type, op);
        wrong += (target != nullptr && *target != expected) || (target != &mine && mine != given) ? 1 : 0;
        return result;
    });
    return status != HY_OK ? hy_status_name(status) : wrong > 0 ? "a thread has wrong values" : "";
}

template <typename T>
T reduced(hy_collective *coll, hy_team team, T mine, hy_type type, hy_op op) {
    must(hy_allreduce_partials(coll, team, &mine, &mine, 1, type, op), "hy_allreduce_partials");
    return mine;
}

// What every thread of a team gets; the job ends if they differ in a bit.
template <typename T, typename Give>
T reduced_by_team(hy_collective *coll, int threads, hy_type type, hy_op op, Give give) {
    std::vector<T> results(threads);
    on_team(threads, [&](hy_team team) {
        results[team.thread] = reduced<T>(coll, team, give(team.thread), type, op);
        return HY_OK;
    });
    const auto *bytes = reinterpret_cast<const unsigned char *>(results.data());
    if (!std::equal(bytes + sizeof(T), bytes + threads * sizeof(T), bytes))
        die("the threads of a team got different results");
    return results[0];
}

int64_t bits_of(double value) {
    int64_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}

} // namespace

TEST_CASE("partials of every type reduce with every operation, over teams that differ between ranks", "[threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        for (const auto &[type, op] : every_reduction()) {
            CAPTURE(type, op);
            REQUIRE(reduce_over_teams(rig, type, op, 70) == "");
            REQUIRE(rig.wrong_route(Case()) == "");
        }
    }
}

TEST_CASE("partials may be none, one or very many, in any order", "[threads]") {
    for (const Way &way : host_ways()) {
        hy_options options{};
        options.chunk_bytes = 100000;
        Rig rig(way, options);
        for (const int64_t count : {1, 0, 7, 8, 9, 1024, 1025, 2, 32768, 32769, 1}) {
            CAPTURE(count);
            REQUIRE(reduce_over_teams(rig, HY_F64, HY_SUM, count) == "");
        }
    }
}

TEST_CASE("back-to-back partials need no barrier, and every thread gets its own round's sum", "[threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        const Jitter jitter;
        const int64_t rounds = repeats(150, 100000);
        const int64_t givers = 4 * ranks();
        REQUIRE_OK(on_team(4, [&](hy_team team) {
            for (int64_t round = 0; round < rounds; round++) {
                const int64_t mine = round * 1000 + rank() * 4 + team.thread;
                if (reduced(rig.coll, team, mine, HY_I64, HY_SUM) != round * 1000 * givers + givers * (givers - 1) / 2)
                    die("a wrong sum in round " + std::to_string(round));
            }
            return HY_OK;
        }));
        hy_stats stats{};
        REQUIRE_OK(hy_collective_stats(rig.coll, &stats));
        REQUIRE(stats.rounds == rounds);
    }
}

TEST_CASE("a rank that owns nothing, and threads without work, do not disturb a sum", "[threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        const int owned = rank() == 1 ? 0 : 4;
        const auto give = [&](int thread) { return thread < owned ? 1.0 : 0.0; };
        REQUIRE(reduced_by_team<double>(rig.coll, 8, HY_F64, HY_SUM, give) == 4 * std::max(ranks() - 1, 1));
    }
}

TEST_CASE("when a team shrinks, what its former threads gave stays out of the result", "[threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        int least = 0;
        for (const int threads : {4, 1, 2, 8, 3}) {
            least += 100;
            const auto give = [&](int thread) { return least + rank() + threads - 1 - thread; };
            REQUIRE(reduced_by_team<int32_t>(rig.coll, threads, HY_I32, HY_MIN, give) == least);
        }
    }
}

TEST_CASE("an OpenMP team that is smaller than asked reduces over the threads that it has", "[limit]") {
    Rig rig(way::shared);
    REQUIRE_OK(on_omp_team(8, [&](hy_team team) {
        const bool right = reduced(rig.coll, team, 5.0 + team.thread, HY_F64, HY_MIN) == 5 &&
                           reduced(rig.coll, team, 1, HY_I32, HY_SUM) == team.size * ranks();
        return right ? HY_OK : HY_ERR_MISMATCH;
    }));
}

TEST_CASE("a sum has the same bits in every round and on every rank, whoever arrives first", "[threads]") {
    const double terms[] = {1e16, 1, -1e16, 1};
    for (const Way &way : host_ways()) {
        Rig rig(way);
        const Jitter jitter;
        const int threads = (4 + ranks() - 1) / ranks();
        const int64_t rounds = repeats(40, 1000);
        std::vector<double> sums;
        on_team(threads, [&](hy_team team) {
            const int giver = rank() * threads + team.thread;
            Random random(first_seed() + giver);
            for (int64_t round = 0; round < rounds; round++) {
                sleep_seconds(1e-6 * static_cast<double>(random.below(200)));
                const double sum = reduced(rig.coll, team, terms[giver % 4], HY_F64, HY_SUM);
                if (team.thread == 0)
                    sums.push_back(sum);
            }
            return HY_OK;
        });
        REQUIRE(sums == std::vector<double>(rounds, sums[0]));
        REQUIRE(same_on_all_ranks(bits_of(sums[0])));
    }
}

TEST_CASE("partials are combined in the order of the threads", "[threads]") {
    Rig rig(way::shared);
    hy_collective *alone = rig.add(MPI_COMM_SELF);
    const double terms[] = {1e16, 1, -1e16, 1, 0.25};
    const auto give = [&](int thread) {
        sleep_seconds(1e-3 * (5 - thread));
        return terms[thread];
    };
    REQUIRE(reduced_by_team<double>(alone, 5, HY_F64, HY_SUM, give) == 1.25);
}

TEST_CASE("unsigned minima and maxima do not take the top bit for a sign") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        const auto give = [](int thread) { return rank() == 0 && thread == 0 ? 0 : UINT64_MAX; };
        REQUIRE(reduced_by_team<uint64_t>(rig.coll, rank() == 0 && ranks() == 1 ? 2 : 1, HY_U64, HY_MIN, give) == 0);
        REQUIRE(reduced_by_team<uint64_t>(rig.coll, ranks() == 1 ? 2 : 1, HY_U64, HY_MAX, give) == UINT64_MAX);
    }
}

TEST_CASE("a NaN wins a minimum or maximum, whichever thread of whichever rank has it", "[threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        for (int holder = 0; holder < 2 * ranks(); holder++) {
            const auto real = [&](int thread) {
                return 2 * rank() + thread == holder ? NAN : static_cast<float>(1 + thread);
            };
            const auto located = [&](int thread) { return hy_f64_loc{real(thread), 2 * rank() + thread}; };
            for (const hy_op op : {HY_MIN, HY_MAX}) {
                CAPTURE(holder, op);
                REQUIRE(std::isnan(reduced_by_team<float>(rig.coll, 2, HY_F32, op, real)));
                REQUIRE(std::isnan(reduced_by_team<double>(rig.coll, 2, HY_F64, op, real)));
                REQUIRE(reduced_by_team<hy_f64_loc>(rig.coll, 2, HY_F64_LOC, op, located).location == holder);
            }
        }
    }
}

TEST_CASE("of equal values the lowest location wins, even beyond 32 bits") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        const int64_t far = int64_t{1} << 40;
        const auto give = [&](int thread) { return hy_i64_loc{far, far * (2 * (ranks() - rank()) - thread)}; };
        for (const hy_op op : {HY_MIN, HY_MAX}) {
            const auto best = reduced_by_team<hy_i64_loc>(rig.coll, 2, HY_I64_LOC, op, give);
            REQUIRE(best.value == far);
            REQUIRE(best.location == far);
        }
    }
}

TEST_CASE("partials make no MPI collective, and only the nodes' leaders send", "[peers][threads]") {
    for (const Way &way : host_ways()) {
        Rig rig(way);
        for (const hy_op op : {HY_SUM, HY_MIN}) {
            const int64_t collectives = collectives_started(), before = mpi::calls().count("Isend");
            for (int round = 0; round < 5; round++)
                REQUIRE(reduce_over_teams(rig, HY_F64, op, 1) == "");
            REQUIRE(collectives_started() == collectives);
            const int64_t sends = mpi::calls().count("Isend") - before;
            const bool leads = !way.one_node() && way.leads();
            REQUIRE((sends > 0) == leads);
            REQUIRE(sends <= 5 * static_cast<int64_t>(std::ceil(std::log2(ranks()))));
        }
    }
}
