// Halos whose links Halyard finds from global ids.
#include "ids.hpp"

#include "halo/testing.hpp"

#include <algorithm>
#include <cstring>
#include <map>

using namespace hytest;

namespace {

int64_t length(const Indices &ids) {
    return static_cast<int64_t>(ids.size());
}

hy_ids list(const Indices &ids) {
    return hy_ids_list(ids.data(), length(ids));
}

// Gathers single mirrored points into one edge for each pair of ranks.
class Mirrors {
public:
    // Notes the place if the id is new; else makes it a ghost of the first.
    void place(int64_t id, int holder, int64_t point) {
        const auto [first, fresh] = owners_.try_emplace(id, holder, point);
        if (fresh)
            return;
        const auto [owner, source] = first->second;
        Edge &edge = edges_.try_emplace({owner, holder}, Edge{owner, holder, {}, {}}).first->second;
        edge.sent.push_back(source);
        edge.received.push_back(point);
    }

    Pattern pattern(const Indices &points) const {
        Pattern pattern{points, {}};
        for (const auto &entry : edges_)
            pattern.edges.push_back(entry.second);
        return pattern;
    }

private:
    std::map<int64_t, std::pair<int, int64_t>> owners_;
    std::map<std::pair<int, int>, Edge> edges_;
};

} // namespace

Pattern hytest::random_ghost_ids(Random &random, hy_context *ctx, Halo &halo) {
    const auto scale = random.pick<int64_t>({3, 40, 900});
    const int ranged = random.between(0, 2); // no rank gives a range, some do, or all
    std::vector<int> order(ranks());
    for (int r = 0; r < ranks(); r++)
        order[r] = r;
    random.shuffle(order);

    std::vector<Indices> owned(ranks());
    std::vector<bool> is_range(ranks());
    Indices all;
    Mirrors mirrors;
    auto next_id = random.pick<int64_t>({0, 1000, int64_t{1} << 61});
    for (const int r : order) {
        is_range[r] = ranged == 2 || (ranged == 1 && random.one_in(2));
        const int64_t step = is_range[r] ? 1 : random.pick<int64_t>({1, 4, int64_t{1} << 32});
        owned[r] = sequence(next_id, random.one_in(6) ? 0 : 1 + random.below(scale), step);
        next_id += length(owned[r]) * step + random.pick<int64_t>({0, 0, 77});
        all.insert(all.end(), owned[r].begin(), owned[r].end());
    }
    if (ranged == 0) { // deal the ids out anew, so that the ranks' lists interleave
        random.shuffle(all);
        auto dealt = all.begin();
        for (Indices &ids : owned)
            for (int64_t &id : ids)
                id = *dealt++;
    }
    for (int r = 0; r < ranks(); r++)
        for (int64_t k = 0; k < length(owned[r]); k++)
            mirrors.place(owned[r][k], r, k);

    const int64_t gap = random.between(0, 2);
    std::vector<Indices> ghosts(ranks());
    Indices points;
    for (int r = 0; r < ranks(); r++) {
        const int64_t count = all.empty() ? 0 : random.below(scale);
        for (int64_t k = 0; k < count; k++)
            mirrors.place(ghosts[r].emplace_back(all[random.next() % all.size()]), r, length(owned[r]) + gap + k);
        points.push_back(length(owned[r]) + gap + count);
    }
    const Indices &mine = owned[rank()];
    must(hy_halo_from_ids(ctx, MPI_COMM_WORLD,
                          is_range[rank()] ? hy_ids_range(mine.empty() ? 0 : mine[0], length(mine)) : list(mine),
                          list(ghosts[rank()]), length(mine) + gap, nullptr, halo.out()),
         "hy_halo_from_ids");
    return mirrors.pattern(points);
}

Pattern hytest::random_shared_ids(Random &random, hy_context *ctx, Halo &halo) {
    const auto scale = random.pick<int64_t>({3, 40, 900});
    const auto step = random.pick<int64_t>({1, 12, int64_t{1} << 40});
    Mirrors mirrors;
    Indices points;
    Indices mine;
    for (int r = 0; r < ranks(); r++) {
        points.push_back(random.below(scale + 1));
        for (int64_t k = 0; k < points.back(); k++) {
            const int64_t id = random.below(2 * scale) * step;
            mirrors.place(id, r, k);
            if (r == rank())
                mine.push_back(id);
        }
    }
    must(hy_halo_from_shared_ids(ctx, MPI_COMM_WORLD, list(mine), nullptr, halo.out()), "hy_halo_from_shared_ids");
    return mirrors.pattern(points);
}

TEST_CASE("ghosts named by id get their owners' values, after the owned points or in an array of their own") {
    Rig rig(EACH(host_ways()));
    const bool apart = GENERATE(false, true);
    Indices values = sequence(10 * rank(), 10);
    const Indices wanted{10 * next_rank() + 9, 10 * rank() + 2, 10 * previous_rank(), 10 * next_rank() + 9};
    Indices expected = values;
    expected.insert(expected.end(), wanted.begin(), wanted.end());
    values.resize(14, -1);

    Halo halo;
    REQUIRE_OK(hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, hy_ids_range(10 * rank(), 10), list(wanted), apart ? 0 : 10,
                                nullptr, halo.out()));
    hy_field field = hy_field_of(values.data(), HY_I64, apart ? 10 : 14);
    field.ghosts = apart ? &values[10] : nullptr;
    field.ghost_points = apart ? 4 : 0;
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(values == expected);
}

TEST_CASE("a range of ghosts may span several owners") {
    Rig rig;
    Indices values = sequence(3 * rank(), 3);
    values.resize(3 + 3 * ranks(), -1);
    Halo halo;
    REQUIRE_OK(hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, hy_ids_range(3 * rank(), 3), hy_ids_range(0, 3 * ranks()), 3,
                                nullptr, halo.out()));
    const hy_field field = hy_field_of(values.data(), HY_I64, length(values));
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(Indices(values.begin() + 3, values.end()) == sequence(0, 3 * ranks()));
}

TEST_CASE("finding owners takes memory for the ids given, not for their span") {
    Rig rig;
    const bool ranged = GENERATE(false, true);
    const int64_t span = int64_t{1} << 40;
    const Indices owned = sequence(rank() * span, 100, span / 100);
    const Indices wanted = sequence(next_rank() * span, 50, span / 100);
    const int64_t before = os::heap_bytes();
    os::take_heap_peak();
    Halo halo;
    REQUIRE_OK(hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, ranged ? hy_ids_range(rank() * span, span) : list(owned),
                                list(wanted), 0, nullptr, halo.out()));
    REQUIRE(os::take_heap_peak() - before < 1 << 20);
}

TEST_CASE("a shared id belongs to its first place on the lowest rank") {
    Rig rig;
    const Indices ids{1000 + rank(), 7, 1001 + rank(), 7};
    Indices values = sequence(10 * rank(), 4);
    Halo halo;
    REQUIRE_OK(hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, list(ids), nullptr, halo.out()));
    const hy_field field = hy_field_of(values.data(), HY_I64, 4);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(values == Indices{rank() == 0 ? 0 : 10 * rank() - 8, 1, 10 * rank() + 2, 1});
}

TEST_CASE("after assembly every sharer of a point holds the same bits, near the true sum", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Indices ids = sequence(0, 200);
    const Indices again = sequence(199, 200, -1);
    ids.insert(ids.end(), again.begin(), again.end());
    Halo halo;
    REQUIRE_OK(hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, list(ids), nullptr, halo.out()));
    const auto term = [](int holder, int64_t point) {
        double value = 0;
        write_element(&value, HY_F64, sizeof value, formula(point, holder, 0));
        return value / 3;
    };
    Array array(rig.place, 400 * sizeof(double));
    auto *values = static_cast<double *>(static_cast<void *>(array.image()));
    const hy_field field = array.field(HY_F64);
    std::vector<double> first;
    for (int round = 0; round < ranks() + 2; round++) {
        for (int64_t k = 0; k < 400; k++)
            values[k] = term(rank(), k);
        array.store();
        sleep_seconds(rank() == round ? 0.002 : 0);
        REQUIRE_OK(on_team(2, [&](hy_team team) { return hy_halo_assemble(halo, team, &field, 1, HY_SUM); }));
        array.load();
        if (round == 0)
            first.assign(values, values + 400);
        REQUIRE(std::equal(first.begin(), first.end(), values));
    }
    REQUIRE(std::equal(first.begin(), first.end(), first.rbegin()));
    uint64_t digest = 0;
    for (int64_t k = 0; k < 200; k++) {
        double sum = 0;
        for (int r = 0; r < ranks(); r++)
            sum += term(r, k) + term(r, 399 - k);
        REQUIRE(std::abs(first[k] - sum) < 1e-13);
        digest = mix(digest + std::hash<double>()(first[k]));
    }
    REQUIRE(same_on_all_ranks(static_cast<int64_t>(digest >> 1)));
}

TEST_CASE(
    "an assembly takes one round where points have few sharers, with the bits of an accumulation and an exchange") {
    Rig rig(EACH(host_ways()));
    const int64_t copies = GENERATE(1, 40);
    Indices ids;
    for (int64_t k = 0; k < 12 * copies; k++)
        ids.push_back(k % 12 < 6 ? k % 12 : k % 12 == 6 ? HY_NO_ID : 10 * (rank() + k % 2) + k % 12);
    Halo halo;
    REQUIRE_OK(hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, list(ids), nullptr, halo.out()));
    std::vector<float> once(ids.size());
    for (size_t k = 0; k < once.size(); k++)
        write_element(&once[k], HY_F32, sizeof(float), formula(static_cast<int64_t>(k), rank(), 0));
    once[0] = rank() % 2 == 0 ? -__builtin_nanf("1") : __builtin_nanf("2");
    std::vector<float> twice = once;
    const float apart = once[6];
    hy_field field = hy_field_of(once.data(), HY_F32, static_cast<int64_t>(once.size()));
    REQUIRE_OK(hy_halo_assemble(halo, hy_solo(), &field, 1, HY_SUM));
    REQUIRE(halo.stats().rounds == (ranks() > 1 && copies == 1 ? 1 : 2));
    field.data = twice.data();
    REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), &field, 1, HY_SUM));
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(std::equal(once.begin() + 1, once.begin() + 12, twice.begin() + 1));
    REQUIRE(once[6] == apart);
    int32_t nan = 0;
    std::memcpy(&nan, once.data(), sizeof nan);
    REQUIRE(same_on_all_ranks(nan));
}

TEST_CASE("points marked as having no id are neither owned nor filled") {
    Rig rig;
    const Indices owned{HY_NO_ID, 2 * rank(), HY_NO_ID, 2 * rank() + 1, HY_NO_ID};
    const Indices ghosts{2 * next_rank() + 1, HY_NO_ID, 2 * next_rank()};
    Indices values = sequence(10 * rank(), 8);
    Halo halo;
    REQUIRE_OK(hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, list(owned), list(ghosts), 5, nullptr, halo.out()));
    const hy_field field = hy_field_of(values.data(), HY_I64, 8);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    REQUIRE(Indices(values.begin() + 5, values.end()) ==
            Indices{10 * next_rank() + 3, 10 * rank() + 6, 10 * next_rank() + 1});
}
