// Migration. Every rank models where all the items are. An item's contents follow from its id.
#include "halo/testing.hpp"

#include <cstring>
#include <thread>

using namespace hytest;

namespace {

using Holdings = std::vector<Indices>; // the ids on each rank, in order
using Destinations = std::vector<std::vector<int>>;

// Three fields: the id, three shorts, and 0 to 4 pairs of bytes.
struct Contents {
    explicit Contents(const Indices &held) : ids(held), offsets{0} {
        for (const int64_t id : ids) {
            for (int c = 0; c < 3; c++)
                shorts.push_back(static_cast<int16_t>(formula(id, c, 0)));
            for (int k = 0; k < 2 * (id % 5); k++)
                bytes.push_back(static_cast<uint8_t>(formula(id, k, 1)));
            offsets.push_back(offsets.back() + id % 5);
        }
    }

    Indices ids, offsets;
    std::vector<int16_t> shorts;
    std::vector<uint8_t> bytes;
};

template <typename T>
std::unique_ptr<Array> array_of(const Place &place, const std::vector<T> &values) {
    auto array = std::make_unique<Array>(place, values.size() * sizeof(T));
    std::copy_n(static_cast<const unsigned char *>(static_cast<const void *>(values.data())), array->size(),
                array->image());
    array->store();
    return array;
}

template <typename T>
bool holds(const Place &place, const hy_field &field, const std::vector<T> &values) {
    return values.empty() || std::memcmp(fetch(place, field.data, values.size() * sizeof(T)).data(), values.data(),
                                         values.size() * sizeof(T)) == 0;
}

class Items {
public:
    Items(const Place &place, int64_t most, Random &shared) : place_(place), contents_({}) {
        for (int64_t r = 0; r < ranks(); r++)
            held.push_back(sequence(1000000 * r, shared.below(most + 1)));
        contents_ = Contents(held[rank()]);
        std::vector<int16_t> planes; // the shorts start out as three planes
        for (size_t k = 0; k < contents_.shorts.size(); k++)
            planes.push_back(contents_.shorts[k % contents_.ids.size() * 3 + k / contents_.ids.size()]);
        arrays_[0] = array_of(place, contents_.ids);
        arrays_[1] = array_of(place, planes);
        arrays_[2] = array_of(place, contents_.bytes);
        fields = {arrays_[0]->field(HY_I64), arrays_[1]->field(HY_I16, 3), arrays_[2]->field(HY_U8, 2)};
        fields[1].component_stride = fields[1].points;
        fields[2].values = std::exchange(fields[2].points, fields[0].points);
        fields[2].offsets = contents_.offsets.data();
    }

    hy_status migrate(hy_halo *halo, const std::vector<int> &to, hy_reach reach, int threads = 1, bool on_host = true) {
        const std::unique_ptr<Array> list = array_of(on_host ? Place() : place_, to);
        const auto *destinations = static_cast<const int *>(static_cast<const void *>(list->data()));
        return on_team(
            threads, [&](hy_team team) { return hy_halo_migrate(halo, team, fields.data(), 3, destinations, reach); });
    }

    // Moves the model's items, but for those between ranks that are cut off from each other.
    void expect(const Destinations &to, const std::function<bool(int, int)> &cut_off = nullptr) {
        Holdings next(ranks());
        senders_.clear();
        for (int from = 0; from < ranks(); from++) {
            for (int peer = MPI_PROC_NULL; peer < ranks(); peer = std::max(peer + 1, 0)) {
                for (size_t k = 0; k < held[from].size() && peer >= 0; k++) {
                    const int owner = cut_off && cut_off(from, peer) ? from : peer;
                    if (to[from][k] != peer)
                        continue;
                    next[owner].push_back(held[from][k]);
                    if (owner == rank())
                        senders_.push_back(from);
                }
            }
        }
        held = next;
    }

    // Checks the arrivals, and makes them the next input.
    void take(hy_halo *halo) {
        hy_arrivals arrivals{};
        REQUIRE_OK(hy_halo_arrivals(halo, &arrivals));
        const Contents expected(held[rank()]);
        REQUIRE(arrivals.count == static_cast<int64_t>(expected.ids.size()));
        fields.assign(arrivals.fields, arrivals.fields + arrivals.nfields);
        REQUIRE(holds(place_, fields[0], expected.ids));
        REQUIRE(holds(place_, fields[1], expected.shorts));
        REQUIRE(holds(place_, fields[2], expected.bytes));
        REQUIRE(Indices(fields[2].offsets, fields[2].offsets + arrivals.count + 1) == expected.offsets);
        std::vector<int> senders;
        for (int k = 0; k < arrivals.nsenders; k++)
            senders.resize(arrivals.firsts[k + 1], arrivals.senders[k]);
        REQUIRE(senders == senders_);
    }

    Holdings held;
    std::vector<hy_field> fields;

private:
    Place place_;
    Contents contents_;
    std::unique_ptr<Array> arrays_[3];
    std::vector<int> senders_;
};

// Each rank is linked to the next, one way, and the last to none.
Pattern chain() {
    Pattern pattern{Indices(ranks(), 0), {}};
    for (int r = 0; r + 1 < ranks(); r++)
        pattern.edges.push_back({r, r + 1, {}, {}});
    return pattern;
}

Destinations random_destinations(Random &shared, const Holdings &held, hy_reach reach) {
    Destinations to(ranks());
    for (int r = 0; r < ranks(); r++) {
        const int crowded = shared.one_in(4) ? shared.between(-1, 1) : 2;
        for (size_t k = 0; k < held[r].size(); k++) {
            const int near = std::clamp(r + (crowded < 2 ? crowded : shared.between(-1, 1)), 0, ranks() - 1);
            to[r].push_back(shared.one_in(50)      ? MPI_PROC_NULL
                            : reach == HY_ANY_RANK ? shared.between(0, ranks() - 1)
                                                   : near);
        }
    }
    return to;
}

} // namespace

TEST_CASE("items reach their destinations in the order of their senders", "[property][gpu]") {
    for (int64_t trial = 0; trial < repeats(ranks() <= 2 ? 24 : 12, 1000); trial++) {
        Random shared(first_seed() + static_cast<uint64_t>(trial)), own(shared.next() + rank());
        Rig rig(random_way(shared, own));
        set_variant("seed " + std::to_string(first_seed() + trial) + ", " + rig.way.name);
        const bool linked = !shared.one_in(4);
        const Halo halo(rig.ctx, linked ? chain() : Pattern{Indices(ranks(), 0), {}});
        Items items(rig.place, shared.pick<int64_t>({0, 3, 60, 60, 2000}), shared);
        for (int round = 0; round < 6; round++) {
            const hy_reach reach = linked && !shared.one_in(3) ? HY_NEIGHBOURS : HY_ANY_RANK;
            const Destinations to = random_destinations(shared, items.held, reach);
            CAPTURE(round, reach);
            REQUIRE_OK(items.migrate(halo, to[rank()], reach, own.between(1, 3), own.one_in(2)));
            if (shared.one_in(4))
                REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), nullptr, 0));
            items.expect(to);
            items.take(halo);
        }
    }
}

TEST_CASE("the caller's own arrays can migrate again and again, as their messages shrink and grow", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const Halo halo(rig.ctx, chain());
    Random shared(2);
    for (const int64_t most : {500, 20, 500, 0, 3000, 2500, 3000}) {
        Items items(rig.place, most, shared);
        const Destinations to = random_destinations(shared, items.held, HY_NEIGHBOURS);
        REQUIRE_OK(items.migrate(halo, to[rank()], HY_NEIGHBOURS));
        items.expect(to);
        items.take(halo);
    }
}

TEST_CASE("after one rank's bad destination, bad offsets or other fields, every item is on exactly one rank", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const Halo halo(rig.ctx, chain());
    Random shared(1);
    Items items(rig.place, 100, shared);
    for (int fault = 0; fault < 8; fault++) {
        CAPTURE(fault);
        const hy_reach reach = fault % 2 == 0 ? HY_NEIGHBOURS : HY_ANY_RANK;
        const bool disagrees = fault / 2 == 2, fails = fault / 2 < 2;
        Destinations to = random_destinations(shared, items.held, reach);
        const std::vector<hy_field> good = items.fields;
        std::vector<int> own = to[rank()];
        Indices offsets(good[2].offsets, good[2].offsets + good[2].points + 1);
        REQUIRE(items.held[0].size() > 2);
        if (rank() == 0 && fault / 2 == 0)
            own[2] = reach == HY_NEIGHBOURS && ranks() > 2 ? 2 : ranks();
        if (rank() == 0 && fault / 2 == 1)
            offsets[3] = offsets[2] - 1;
        items.fields[2].offsets = offsets.data();
        items.fields[0].name = rank() == 0 && disagrees ? "other" : nullptr;
        const hy_status status = items.migrate(halo, own, reach);
        const bool affected = ranks() > 1 && (rank() <= 1 || reach == HY_ANY_RANK);
        REQUIRE(status == (fails && rank() == 0      ? HY_ERR_ARGUMENT
                           : !affected || fault >= 6 ? HY_OK
                           : fails                   ? HY_ERR_PEER
                                                     : HY_ERR_MISMATCH));
        const std::string errors = rig.messages.take_errors();
        const Indices kept = items.held[0];
        items.expect(
            to, [&](int from, int peer) { return fault < 6 && (from == 0 || peer == 0 || std::abs(from - peer) > 1); });
        if (fails)
            items.held[0] = kept;
        if (fails && rank() == 0) {
            REQUIRE(mentions(errors, fault < 2 ? "item 2 has the destination" : "point 2 has the offsets"));
            hy_arrivals none{};
            REQUIRE(hy_halo_arrivals(halo, &none) == HY_ERR_STATE);
            items.fields = good;
        } else {
            items.take(halo);
        }
    }
}

namespace {

// Tells whether this rank had to repeat its call.
bool migrate_whatever_fails(Rig &rig, hy_halo *halo, Items &items, const Destinations &to, hy_reach reach,
                            int threads) {
    hy_status status = items.migrate(halo, to[rank()], reach, threads);
    const bool stalled = status == HY_ERR_OVERFLOW;
    hy_arrivals arrivals{};
    if (stalled) {
        REQUIRE(hy_halo_arrivals(halo, &arrivals) == HY_ERR_STATE);
        REQUIRE(hy_halo_exchange(halo, hy_solo(), nullptr, 0) == HY_ERR_STATE);
        if (rig.place.device) {
            void *block = nullptr;
            hy_pool_stats stats{};
            REQUIRE_OK(hy_space_alloc(rig.place.space, 64, HY_NO_STREAM, &block));
            REQUIRE_OK(hy_space_free(rig.place.space, block, HY_NO_STREAM));
            REQUIRE_OK(hy_space_trim(rig.place.space));
            REQUIRE_OK(hy_space_stats(rig.place.space, &stats));
            REQUIRE(stats.idle_bytes == 0);
        }
        status = items.migrate(halo, {}, reach, threads);
    }
    REQUIRE((status == HY_OK || status == HY_ERR_MEMORY || status == HY_ERR_PEER));
    const bool delivered = hy_halo_arrivals(halo, &arrivals) == HY_OK;
    const bool last_failed = on_any_rank(!delivered), mail_failed = on_any_rank(status != HY_OK);
    const Indices kept = items.held.back();
    items.expect(to, [&](int from, int peer) {
        return (last_failed && std::max(from, peer) == ranks() - 1) || (mail_failed && std::abs(from - peer) > 1);
    });
    if (last_failed)
        items.held.back() = kept;
    if (delivered)
        items.take(halo);
    const std::string errors = rig.messages.take_errors();
    REQUIRE((!stalled || mentions(errors, "repeat the call")));
    return stalled;
}

} // namespace

TEST_CASE("whichever allocation fails in a migration, every item ends on exactly one rank", "[faults]") {
    const Way chosen = way(GENERATE("shared memory", "MPI", "IPC", "staged"));
    const bool on_driver = chosen.memory != HY_MEMORY_HOST && GENERATE(false, true);
    Tally &tally = on_driver ? fake::device().calls : os::calls();
    int stalls = 0;
    for (int64_t skip = 0, failed = 1; failed; skip++) {
        // On one card IPC is not timed. The pool would make up for a failure with the idle blocks of that trial.
        fake::device().identity = 7;
        Rig rig(chosen);
        fake::device().identity = -1;
        set_variant(std::string(chosen.name) + ", failing call " + std::to_string(skip));
        const Halo halo(rig.ctx, chain());
        Random shared(3);
        Items items(rig.place, 300, shared);
        if (rank() == ranks() - 1)
            tally.fail_once(on_driver ? "allocate" : "", skip);
        for (const hy_reach reach : {HY_NEIGHBOURS, HY_ANY_RANK})
            stalls += migrate_whatever_fails(rig, halo, items, random_destinations(shared, items.held, reach), reach,
                                             1 + static_cast<int>(skip % 2));
        failed = on_any_rank(tally.restore());
    }
    REQUIRE(on_any_rank(stalls > 0));
}

TEST_CASE("items that a rank has no memory for wait until it has", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const Halo halo(rig.ctx, chain());
    const Indices all = sequence(0, 1 << 19), sent = rank() == 0 ? all : Indices{};
    const std::vector<int> to(sent.size(), 1);
    const auto migrate = [&] {
        const std::string name = "a name that lasts only as long as one call";
        hy_field field = hy_field_of(const_cast<int64_t *>(sent.data()), HY_I64, static_cast<int64_t>(sent.size()));
        field.name = name.c_str();
        return hy_halo_migrate(halo, hy_solo(), &field, 1, to.data(), HY_NEIGHBOURS);
    };
    if (rank() == 1) {
        os::refuse_above(1 << 20);
        const hy_status first = migrate(), second = migrate();
        os::refuse_above(0);
        REQUIRE((first == HY_ERR_OVERFLOW && second == HY_ERR_OVERFLOW));
        REQUIRE(mentions(rig.messages.take_errors(), "repeat the call"));
    }
    REQUIRE_OK(migrate());
    hy_arrivals arrivals{};
    REQUIRE_OK(hy_halo_arrivals(halo, &arrivals));
    const auto *came = static_cast<const int64_t *>(arrivals.fields[0].data);
    REQUIRE((Indices(came, came + arrivals.count) == (rank() == 1 ? all : Indices{})));
    REQUIRE(mentions(arrivals.fields[0].name, "as long as one call"));
    REQUIRE_OK(migrate());
}

TEST_CASE("a halo can be destroyed while its items wait for memory, and the other ranks go on", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const hy_reach reach = GENERATE(HY_NEIGHBOURS, HY_ANY_RANK);
    const Halo halo(rig.ctx, chain());
    Indices sent(rank() == 0 ? 1 << 19 : 0);
    const std::vector<int> to(sent.size(), 1);
    const hy_field field = hy_field_of(sent.data(), HY_I64, static_cast<int64_t>(sent.size()));
    os::refuse_above(rank() == 1 ? 3 << 20 : 0);
    const hy_status status = hy_halo_migrate(halo, hy_solo(), &field, 1, to.data(), reach);
    os::refuse_above(0);
    REQUIRE(status == (rank() == 1 ? HY_ERR_OVERFLOW : reach == HY_ANY_RANK ? HY_ERR_PEER : HY_OK));
    (void)rig.messages.take_errors();
}

TEST_CASE("a halo that cannot be destroyed yet keeps the items that wait for memory") {
    Rig rig;
    const Halo halo(rig.ctx, Pattern{Indices(ranks()), {}});
    hy_halo *clone = nullptr;
    REQUIRE_OK(hy_halo_local_clone(halo, 1, &clone));
    REQUIRE_OK(hy_halo_begin(clone, hy_solo(), nullptr, 0));
    Indices values = sequence(0, 1 << 19);
    const std::vector<int> to(values.size() / 8, rank());
    hy_field field = hy_field_of(values.data(), HY_I64, static_cast<int64_t>(to.size()));
    field.components = 8;
    os::refuse_above(2 << 20);
    const hy_status status = hy_halo_migrate(halo, hy_solo(), &field, 1, to.data(), HY_NEIGHBOURS);
    os::refuse_above(0);
    REQUIRE(status == HY_ERR_OVERFLOW);
    REQUIRE(hy_halo_destroy(halo) == HY_ERR_STATE);
    (void)rig.messages.take_errors();
    REQUIRE_OK(hy_halo_end(clone, hy_solo()));
    REQUIRE_OK(hy_halo_migrate(halo, hy_solo(), nullptr, 0, nullptr, HY_NEIGHBOURS));
    hy_arrivals arrivals{};
    REQUIRE_OK(hy_halo_arrivals(halo, &arrivals));
    REQUIRE(holds(Place(), arrivals.fields[0], values));
}

TEST_CASE("a migration too large for a cache delivers every item", "[peers]") {
    Rig rig;
    const Halo halo(rig.ctx, chain());
    const int64_t items = rank() == 0 ? 34 << 10 : 0, width = 127;
    Indices values = sequence(0, items * width);
    const std::vector<int> to(items, 1);
    hy_field field = hy_field_of(values.data(), HY_I64, items);
    field.components = width;
    REQUIRE_OK(hy_halo_migrate(halo, hy_solo(), &field, 1, to.data(), HY_NEIGHBOURS));
    hy_arrivals arrivals{};
    REQUIRE_OK(hy_halo_arrivals(halo, &arrivals));
    const auto *came = static_cast<const int64_t *>(arrivals.fields[0].data);
    REQUIRE((Indices(came, came + arrivals.count * width) == sequence(0, rank() == 1 ? (34 << 10) * width : 0)));
}

TEST_CASE("a team migrates a field whose name is empty") {
    Rig rig;
    const Halo halo(rig.ctx, chain());
    int64_t value = 1;
    const int to = rank();
    hy_field field = hy_field_of(&value, HY_I64, 1);
    field.name = "";
    REQUIRE_OK(on_team(2, [&](hy_team team) { return hy_halo_migrate(halo, team, &field, 1, &to, HY_NEIGHBOURS); }));
}

TEST_CASE("a thread may ask for the arrivals after a teammate has entered the next migration") {
    Rig rig;
    const Halo halo(rig.ctx, chain());
    int64_t values[2] = {1, 2};
    const hy_field field = hy_field_of(values, HY_I64, 2);
    REQUIRE_OK(on_team(2, [&](hy_team team) {
        const int own_copy[2] = {rank(), rank()};
        hy_arrivals arrivals{};
        hy_status status = hy_halo_migrate(halo, team, &field, 1, own_copy, HY_NEIGHBOURS);
        if (team.thread == 1)
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        status = status == HY_OK ? hy_halo_arrivals(halo, &arrivals) : status;
        const hy_status next = hy_halo_migrate(halo, team, &field, 1, own_copy, HY_NEIGHBOURS);
        return status == HY_OK ? next : status;
    }));
}

TEST_CASE("ranks that migrate to any rank on different halos keep their items", "[peers]") {
    Rig rig;
    const Halo first(rig.ctx, Pattern{Indices(ranks()), {}}), second(rig.ctx, Pattern{Indices(ranks()), {}});
    int64_t value = rank();
    const int to = (rank() + 1) % ranks();
    const hy_field field = hy_field_of(&value, HY_I64, 1);
    hy_halo *halo = rank() == 0 ? first : second;
    REQUIRE(hy_halo_migrate(halo, hy_solo(), &field, 1, &to, HY_ANY_RANK) == HY_ERR_MISMATCH);
    REQUIRE(mentions(rig.messages.take_errors(), "on another halo"));
    hy_arrivals arrivals{};
    REQUIRE_OK(hy_halo_arrivals(halo, &arrivals));
    REQUIRE(arrivals.count == 1);
    REQUIRE(*static_cast<const int64_t *>(arrivals.fields[0].data) == rank());
}

TEST_CASE("a migration to any rank ends at the deadline, also on a halo with no links", "[peers]") {
    Rig rig;
    hy_options options{};
    rig.ctx.may_leak = true; // a broken halo keeps its communicator, and MPI the vote
    options.deadline_seconds = rank() == 0 ? 0.02 : 0;
    Halo halo(rig.ctx, Pattern{Indices(ranks()), {}}, options);
    const hy_field field = hy_field_of(nullptr, HY_I64, 0);
    if (rank() == 0)
        REQUIRE(hy_halo_migrate(halo, hy_solo(), &field, 1, nullptr, HY_ANY_RANK) == HY_ERR_TIMEOUT);
    REQUIRE(MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS);
    if (rank() == 0) {
        hy_halo *refused = nullptr;
        REQUIRE(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, nullptr, 0, nullptr, 0, nullptr, &refused) == HY_ERR_STATE);
        REQUIRE(mentions(rig.messages.take_errors(), "was given up"));
    } else {
        REQUIRE_OK(hy_halo_migrate(halo, hy_solo(), &field, 1, nullptr, HY_ANY_RANK));
    }
    REQUIRE(MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS);
}
