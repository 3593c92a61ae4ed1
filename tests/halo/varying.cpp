// Points of varying size. The model is a field of fixed points: one for each value.
#include "halo/testing.hpp"

#include <numeric>

using namespace hytest;

namespace {

// Random sizes, equal at both ends of every link.
std::vector<Indices> random_offsets(Random &random, const Pattern &pattern) {
    std::vector<Indices> sizes, offsets;
    const int most = random.pick<int>({0, 1, 3, 3, 40});
    for (const int64_t points : pattern.points) {
        sizes.emplace_back();
        for (int64_t point = 0; point < points; point++)
            sizes.back().push_back(random.between(0, most));
    }
    for (bool changed = true; std::exchange(changed, false);) {
        for (const Edge &edge : pattern.edges) {
            for (size_t k = 0; k < edge.sent.size(); k++) {
                int64_t &sent = sizes[edge.from][edge.sent[k]], &received = sizes[edge.to][edge.received[k]];
                changed |= sent != received;
                sent = received = std::max(sent, received);
            }
        }
    }
    for (const Indices &own : sizes) {
        offsets.emplace_back(own.size() + 1);
        std::partial_sum(own.begin(), own.end(), offsets.back().begin() + 1);
    }
    return offsets;
}

Pattern of_values(const Pattern &pattern, const std::vector<Indices> &offsets) {
    Pattern values;
    for (const Indices &own : offsets)
        values.points.push_back(own.back());
    for (const Edge &edge : pattern.edges) {
        Edge &spread = values.edges.emplace_back(Edge{edge.from, edge.to, {}, {}});
        for (size_t k = 0; k < edge.sent.size(); k++) {
            const int64_t *sent = &offsets[edge.from][edge.sent[k]];
            for (int64_t value = 0; value < sent[1] - sent[0]; value++) {
                spread.sent.push_back(sent[0] + value);
                spread.received.push_back(offsets[edge.to][edge.received[k]] + value);
            }
        }
    }
    return values;
}

void contribute_and_need(hy_halo *halo, const Place &place, Fields &fields, int64_t points, Random &own) {
    REQUIRE_OK(hy_halo_open(halo, hy_solo(), fields.data(), fields.size(), points));
    for (const hy_box &range : random_pieces(own, {{0}, {points}}, 1, 3))
        REQUIRE_OK(hy_halo_contribute(halo, range.first[0], range.count[0], place.stream));
    for (const hy_box &range : random_pieces(own, {{-2}, {points + 5}}, 1, 3))
        REQUIRE_OK(hy_halo_need(halo, range.first[0], range.count[0], place.stream));
    REQUIRE(fields.differences() == "");
    REQUIRE_OK(hy_halo_end(halo, hy_solo()));
}

void try_varying(uint64_t seed) {
    Random shared(seed), own(shared.next() + rank());
    Rig rig(random_way(shared, own));
    set_variant("seed " + std::to_string(seed) + ", " + rig.way.name);
    const Pattern pattern = random_pattern(shared, shared.one_in(2));
    const Halo halo(rig.ctx, pattern);
    const int64_t points = pattern.points[rank()];
    Indices offsets(points + 1); // changes in place
    for (int change = 0; change < 6; change++) {
        const std::vector<Indices> all = random_offsets(shared, pattern);
        std::copy(all[rank()].begin(), all[rank()].end(), offsets.begin());
        Fields fields(rig.place, change);
        fields.add(of_values(pattern, all), {HY_I32, 2}, {own.one_in(3), own.between(0, 1), 0, false});
        fields.add(pattern, {HY_F32});
        fields[0].values = std::exchange(fields[0].points, points);
        fields[0].offsets = offsets.data();
        for (int round = shared.between(1, 3); round > 0; round--) {
            const int verb = shared.between(0, 2);
            CAPTURE(change, round, verb);
            fields.fill();
            if (verb == 0)
                fields.expect_accumulation(HY_SUM);
            else
                fields.expect_exchange();
            if (verb == 2)
                contribute_and_need(halo, rig.place, fields, points, own);
            else
                REQUIRE_OK(on_team(own.between(1, 2), [&](hy_team team) {
                    return verb == 0 ? hy_halo_accumulate(halo, team, fields.data(), 2, HY_SUM)
                                     : hy_halo_exchange(halo, team, fields.data(), 2);
                }));
            REQUIRE(fields.differences() == "");
        }
    }
}

} // namespace

TEST_CASE("points whose sizes keep changing agree with the model", "[property][gpu]") {
    for (int64_t k = 0; k < repeats(ranks() <= 2 ? 16 : 6, 1000); k++)
        try_varying(first_seed() + static_cast<uint64_t>(k));
}

TEST_CASE("sizes that change in place are seen, and bad offsets are named") {
    Rig rig(EACH(host_ways()));
    const hy_link send = hy_link_range(next_rank(), 0, 2), recv = hy_link_range(previous_rank(), 2, 2);
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, halo.out()));
    Indices offsets(5), values(8);
    hy_field field = hy_field_of(values.data(), HY_I64, 4);
    field.values = 8;
    field.offsets = offsets.data();
    const auto exchange = [&](const Indices &now) {
        std::copy(now.begin(), now.end(), offsets.begin());
        std::iota(values.begin(), values.end(), 0);
        return hy_halo_exchange(halo, hy_solo(), &field, 1);
    };
    for (int round = 0; round < 3; round++) {
        REQUIRE_OK(exchange({0, 1, 3, 4, 6}));
        REQUIRE(values == Indices{0, 1, 2, 0, 1, 2, 6, 7});
        REQUIRE_OK(exchange({0, 2, 4, 6, 8}));
        REQUIRE(values == Indices{0, 1, 2, 3, 0, 1, 2, 3});
    }
    REQUIRE(exchange({0, 1, 3, 5, 6}) == HY_ERR_MISMATCH); // the same total
    REQUIRE(mentions(rig.messages.take_errors(), "exchange the sizes first"));
    REQUIRE(values == sequence(0, 8));
    REQUIRE(exchange({0, 2, 1, 3, 4}) == HY_ERR_ARGUMENT);
    REQUIRE(unmentioned(rig.messages.take_errors(), {"point 1 has the offsets 2 and 1", "fall"}) == "");
    REQUIRE(exchange({0, 2, 4, 6, 9}) == HY_ERR_ARGUMENT);
    REQUIRE(unmentioned(rig.messages.take_errors(), {"point 3", "leave its 8 values"}) == "");
    REQUIRE_OK(exchange({0, 1, 3, 4, 6}));
}

TEST_CASE("a link of empty points, out of order, can be contributed to") {
    Rig rig;
    const Indices sent{2, 0}, offsets{0, 0, 1, 1, 1, 1};
    const hy_link send = hy_link_64(next_rank(), sent.data(), 2), recv = hy_link_range(previous_rank(), 3, 2);
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, halo.out()));
    int64_t value = 7;
    hy_field field = hy_field_of(&value, HY_I64, 5);
    field.values = 1;
    field.offsets = offsets.data();
    REQUIRE_OK(hy_halo_open(halo, hy_solo(), &field, 1, 3));
    REQUIRE_OK(hy_halo_contribute(halo, 0, 3, nullptr));
    REQUIRE_OK(hy_halo_end(halo, hy_solo()));
    REQUIRE(value == 7);
}

TEST_CASE("shared points of varying size are assembled") {
    Rig rig;
    const Indices ids{5, 100 + rank(), 6}, offsets{0, 2, 3, 6};
    Indices values(6, 1);
    Halo halo;
    REQUIRE_OK(hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, hy_ids_list(ids.data(), 3), nullptr, halo.out()));
    hy_field field = hy_field_of(values.data(), HY_I64, 3);
    field.values = 6;
    field.offsets = offsets.data();
    REQUIRE_OK(hy_halo_assemble(halo, hy_solo(), &field, 1, HY_SUM));
    REQUIRE(values == Indices{ranks(), ranks(), 1, ranks(), ranks(), ranks()});
}

TEST_CASE("a bad offset is found wherever it lies") {
    Rig rig;
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_SELF, nullptr, 0, nullptr, 0, nullptr, halo.out()));
    Indices values(13);
    for (const int64_t points : {8, 11}) {
        for (int64_t place = 0; place <= points; place++) {
            for (const int64_t bad : {INT64_MIN, int64_t{-1}, int64_t{14}, INT64_MAX}) {
                CAPTURE(points, place, bad);
                Indices offsets = sequence(0, points + 1);
                offsets[place] = bad;
                hy_field field = hy_field_of(values.data(), HY_I64, points);
                field.values = 13;
                field.offsets = offsets.data();
                REQUIRE(hy_halo_exchange(halo, hy_solo(), &field, 1) == HY_ERR_ARGUMENT);
                REQUIRE(mentions(rig.messages.take_errors(),
                                 "point " + std::to_string(std::max<int64_t>(place - 1, 0)) + " has"));
            }
        }
    }
}
