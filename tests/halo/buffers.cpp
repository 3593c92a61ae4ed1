// Rounds whose buffers are filled by hand.
#include "halo/testing.hpp"

#include <algorithm>
#include <cstring>

using namespace hytest;

namespace {

// Link 0 goes to the next rank and link 1 to the previous one; they arrive over links 0 and 1. A point is an id.
class Migration {
public:
    explicit Migration(Rig &rig) : place_(rig.place), like_(hy_field_of(nullptr, HY_I64, 0)) {
        const hy_link sends[] = {hy_link_range(next_rank(), 0, 0), hy_link_range(previous_rank(), 0, 0)};
        const hy_link recvs[] = {sends[1], sends[0]};
        REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, sends, 2, recvs, 2, nullptr, halo.out()));
        like_.space = place_.space;
        like_.stream = place_.stream;
    }

    static Indices ids(int sender, int link, int round, int64_t count) {
        return sequence(((round * 100 + sender) * 2 + link) * int64_t{1000000}, count);
    }

    hy_status open(const Indices &capacities, int64_t total, hy_team team = hy_solo()) const {
        return hy_halo_open_buffers(halo, team, &like_, capacities.data(), total);
    }

    hy_buffer buffer(int link) const {
        hy_buffer buffer{};
        must(hy_halo_send_buffer(halo, link, &buffer), "hy_halo_send_buffer");
        return buffer;
    }

    // Reserves the points one by one, on the host or in a kernel.
    void append(int link, const Indices &points) {
        const hy_buffer to = buffer(link);
        if (place_.device == nullptr) {
            for (const int64_t id : points)
                if (void *slot = hy_buffer_reserve(&to, 1))
                    std::memcpy(slot, &id, sizeof id);
            return;
        }
        Array &source = sources_.emplace_back(place_, points.size() * sizeof(int64_t));
        std::copy_n(static_cast<const char *>(static_cast<const void *>(points.data())), source.size(), source.image());
        source.store();
        place_.device->delay(place_.stream, 0.001);
        place_.device->append(place_.stream, to, source.data(), static_cast<int64_t>(points.size()));
    }

    Indices received_in_order(int link) const {
        hy_buffer buffer{};
        REQUIRE_OK(hy_halo_received(halo, link, &buffer));
        REQUIRE(buffer.point_bytes == 8);
        Indices points(static_cast<size_t>(buffer.count));
        const std::vector<unsigned char> bytes = fetch(place_, buffer.data, points.size() * sizeof(int64_t));
        std::copy(bytes.begin(), bytes.end(), static_cast<unsigned char *>(static_cast<void *>(points.data())));
        std::sort(points.begin(), points.end());
        return points;
    }

    Halo halo;

private:
    Place place_;
    hy_field like_;
    std::list<Array> sources_;
};

int64_t count_of(int sender, int link, int round) {
    const int64_t counts[] = {3, 0, 40, 0, 1, 2500, 7, 7, 0, 9000, 5};
    return counts[(round + 3 * link + sender) % 11];
}

} // namespace

TEST_CASE("counts change every round, zero included, and receivers know no capacity", "[gpu]") {
    Rig rig(EACH(real_device() ? main_ways() : all_ways()));
    Migration migration(rig);
    for (int round = 0; round < 13; round++) {
        CAPTURE(round);
        const Indices counts{count_of(rank(), 0, round), count_of(rank(), 1, round)};
        REQUIRE_OK(migration.open({counts[0], counts[1] + 11 * round}, 2));
        for (const int link : {0, 1}) {
            REQUIRE(migration.buffer(link).capacity == counts[link] + link * 11 * round);
            migration.append(link, Migration::ids(rank(), link, round, counts[link]));
            REQUIRE_OK(hy_halo_contribute(migration.halo, 0, 1, rig.place.stream));
        }
        REQUIRE_OK(hy_halo_end(migration.halo, hy_solo()));
        for (const int link : {0, 1}) {
            const int sender = link == 0 ? previous_rank() : next_rank();
            REQUIRE(migration.buffer(link).count == counts[link]);
            REQUIRE(migration.received_in_order(link) ==
                    Migration::ids(sender, link, round, count_of(sender, link, round)));
        }
    }
}

TEST_CASE("threads reserve slots side by side, and no point is lost or doubled", "[threads]") {
    Rig rig(EACH(host_ways()));
    Migration migration(rig);
    const Jitter jitter;
    for (int round = 0; round < 10; round++) {
        REQUIRE_OK(on_team(4, [&](hy_team team) {
            must(migration.open({4000, 0}, 4, team));
            const Indices all = Migration::ids(rank(), 0, round, 4000);
            migration.append(0, Indices(all.begin() + 1000 * team.thread, all.begin() + 1000 * (team.thread + 1)));
            must(hy_halo_contribute(migration.halo, 0, 1, nullptr));
            return hy_halo_end(migration.halo, team);
        }));
        REQUIRE(migration.received_in_order(0) == Migration::ids(previous_rank(), 0, round, 4000));
        REQUIRE(migration.received_in_order(1).empty());
    }
}

TEST_CASE("an overflow sends nothing and gives the count needed, while peers wait for the second try", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Migration migration(rig);
    for (int round = 0; round < rounds_to_settle; round++) {
        const int64_t count = 50 << round;
        const auto attempt = [&](int64_t capacity) {
            REQUIRE_OK(migration.open({capacity, 4}, 1));
            migration.append(0, Migration::ids(rank(), 0, round, count));
            migration.append(1, Migration::ids(rank(), 1, round, 4));
            const hy_status status = hy_halo_contribute(migration.halo, 0, 1, rig.place.stream);
            REQUIRE((status == HY_OK || (status == HY_ERR_OVERFLOW && capacity < count)));
            return hy_halo_end(migration.halo, hy_solo());
        };
        if (rank() == round % ranks() || round == 4) {
            REQUIRE_REFUSED(rig.messages, attempt(round % 2 == 0 ? count - 1 : 0), HY_ERR_OVERFLOW,
                            std::to_string(count));
            REQUIRE(migration.buffer(0).count == count);
            REQUIRE(migration.buffer(1).count == 4);
        }
        REQUIRE_OK(attempt(count));
        REQUIRE(migration.received_in_order(0) == Migration::ids(previous_rank(), 0, round, count));
        REQUIRE(migration.received_in_order(1) == Migration::ids(next_rank(), 1, round, 4));
    }
}

TEST_CASE("set_count sends the first points, whatever was reserved", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Migration migration(rig);
    for (int round = 0; round < rounds_to_settle; round++) {
        REQUIRE_OK(migration.open({10, 10}, 1));
        for (const int64_t id : Migration::ids(rank(), 0, round, 7))
            migration.append(0, {id});
        migration.append(1, Migration::ids(rank(), 1, round, 2));
        REQUIRE_OK(hy_halo_set_count(migration.halo, 0, round));
        REQUIRE_OK(hy_halo_contribute(migration.halo, 0, 1, rig.place.stream));
        REQUIRE_OK(hy_halo_end(migration.halo, hy_solo()));
        REQUIRE(migration.received_in_order(0) == Migration::ids(previous_rank(), 0, round, round));
        REQUIRE(migration.received_in_order(1) == Migration::ids(next_rank(), 1, round, 2));
    }
}

TEST_CASE("what was received stays valid while the sender goes on with later rounds", "[peers]") {
    Rig rig(EACH(main_ways()));
    Migration migration(rig);
    const auto send = [&](int round) {
        REQUIRE_OK(migration.open({300, 0}, 1));
        migration.append(0, Migration::ids(rank(), 0, round, 300));
        REQUIRE_OK(hy_halo_contribute(migration.halo, 0, 1, rig.place.stream));
    };
    for (int round = 0; round < 2 * rounds_to_settle; round += 2) {
        send(round);
        REQUIRE_OK(hy_halo_end(migration.halo, hy_solo()));
        if (rank() == 0)
            send(round + 1);
        barrier();
        if (rank() != 0) {
            REQUIRE(migration.received_in_order(0) == Migration::ids(previous_rank(), 0, round, 300));
            send(round + 1);
        }
        REQUIRE_OK(hy_halo_end(migration.halo, hy_solo()));
    }
}

TEST_CASE("buffers that stay within their earlier size go as one MPI message a peer", "[peers]") {
    Rig rig(way("MPI"));
    Migration migration(rig);
    mpi::Log log;
    for (int round = 0; round < 8; round++) {
        const int64_t count = 2000 - 250 * round;
        REQUIRE_OK(migration.open({3000, 3000}, 1));
        for (const int link : {0, 1})
            migration.append(link, Migration::ids(rank(), link, round, count));
        REQUIRE_OK(hy_halo_contribute(migration.halo, 0, 1, nullptr));
        REQUIRE_OK(hy_halo_end(migration.halo, hy_solo()));
        REQUIRE(migration.received_in_order(1) == Migration::ids(next_rank(), 1, round, count));
        const size_t sends = log.take_sends().size();
        REQUIRE((round == 0 || sends == (ranks() == 2 ? 1U : 2U)));
    }
}

TEST_CASE("misuse of buffers is refused") {
    Rig rig;
    Migration migration(rig);
    hy_halo *halo = migration.halo;
    hy_buffer buffer{};
    REQUIRE_REFUSED(rig.messages, hy_halo_send_buffer(halo, 0, &buffer), HY_ERR_STATE, "open");
    REQUIRE_REFUSED(rig.messages, hy_halo_set_count(halo, 0, 0), HY_ERR_STATE, "open");
    REQUIRE_REFUSED(rig.messages, hy_halo_received(halo, 0, &buffer), HY_ERR_STATE, "round");

    for (const int64_t capacity : {int64_t{-1}, INT64_MAX}) {
        REQUIRE_REFUSED(rig.messages, migration.open({4, capacity}, 1), HY_ERR_ARGUMENT, "capacit");
        REQUIRE(hy_halo_end(halo, hy_solo()) == HY_ERR_ARGUMENT);
    }

    REQUIRE_OK(migration.open({4, 4}, 1));
    REQUIRE_REFUSED(rig.messages, hy_halo_send_buffer(halo, 2, &buffer), HY_ERR_ARGUMENT, "link", "2");
    REQUIRE_REFUSED(rig.messages, hy_halo_send_buffer(halo, 0, nullptr), HY_ERR_ARGUMENT, "NULL");
    REQUIRE_REFUSED(rig.messages, hy_halo_received(halo, 0, &buffer), HY_ERR_STATE, "end");
    REQUIRE_OK(hy_halo_contribute(halo, 0, 1, nullptr));
    REQUIRE_OK(hy_halo_end(halo, hy_solo()));
    REQUIRE_REFUSED(rig.messages, hy_halo_received(halo, -1, &buffer), HY_ERR_ARGUMENT, "link", "-1");

    REQUIRE_OK(migration.open({4, 4}, 1));
    REQUIRE_OK(hy_halo_set_count(halo, 0, 5));
    const hy_status status = hy_halo_contribute(halo, 0, 1, nullptr);
    REQUIRE((status == HY_OK || status == HY_ERR_OVERFLOW));
    REQUIRE_REFUSED(rig.messages, hy_halo_end(halo, hy_solo()), HY_ERR_OVERFLOW, "5");
}

TEST_CASE("a box, a block or a field cannot be contributed to buffers that are filled by hand") {
    Rig rig;
    const int64_t size[] = {4 * int64_t{ranks()}}, capacities[] = {1, 1};
    const int parts[] = {ranks()};
    hy_grid grid = hy_grid_of(1, size, 1);
    grid.periodic[0] = 1;
    const Halo halo(rig.ctx, split(grid, parts).grid);
    const hy_field like = hy_field_of(nullptr, HY_F64, 0);
    const hy_box box{{0}, {4}};
    for (int verb = 0; verb < 3; verb++) {
        REQUIRE_OK(hy_halo_open_buffers(halo, hy_solo(), &like, capacities, 4));
        const hy_status status = verb == 0   ? hy_halo_contribute_box(halo, &box, nullptr)
                                 : verb == 1 ? hy_halo_contribute_block(halo, 0, &box, nullptr)
                                             : hy_halo_contribute_field(halo, 0, &box, nullptr);
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_ARGUMENT, "by hand", "hy_halo_contribute");
        REQUIRE(hy_halo_end(halo, hy_solo()) == HY_ERR_ARGUMENT);
    }
}
