// Which back end runs, and how NCCL's communicators are kept.
#include "catch.hpp"
#include "fake/ccl.hpp"
#include "fake/device.hpp"
#include "rig.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <set>

using namespace hytest;

namespace {

// The sum of rank + 1 over the collective's ranks.
int32_t sum_of_ranks(hy_collective *coll, const Place &place) {
    int32_t value = rank() + 1;
    Array array(place, sizeof value);
    std::memcpy(array.image(), &value, sizeof value);
    array.store();
    const hy_field field = array.field(HY_I32);
    REQUIRE_OK(hy_collective_exchange(coll, hy_solo(), hy_allreduce(HY_SUM), &field, nullptr, 1));
    array.load();
    std::memcpy(&value, array.image(), sizeof value);
    return value;
}

void require_fallback(Rig &rig, hy_collective *coll, const char *reason) {
    hy_route route{};
    REQUIRE(sum_of_ranks(coll, rig.place) == ranks() * (ranks() + 1) / 2);
    REQUIRE_OK(hy_collective_route(coll, &route));
    REQUIRE(route.transport == HY_VIA_STAGED_SHARED);
    REQUIRE_MENTIONS(route.reason, reason);
}

int64_t nccl_creations() {
    return fake::ccl().calls.count("create");
}

} // namespace

TEST_CASE("nothing has a route before it has travelled") {
    const Rig rig(way::shared);
    hy_route route{};
    REQUIRE_OK(hy_collective_route(rig.coll, &route));
    REQUIRE(route.transport == HY_VIA_NONE);
}

TEST_CASE("shared memory that one rank turns off is off for all", "[peers]") {
    Rig rig(way::shared);
    hy_options options{};
    options.shared_memory = rank() == ranks() - 1 ? HY_OFF : HY_ON;
    hy_collective *coll = rig.add(MPI_COMM_WORLD, options);
    REQUIRE(sum_of_ranks(coll, rig.place) == ranks() * (ranks() + 1) / 2);
    REQUIRE(rig.route(coll) == HY_VIA_MPI);
}

TEST_CASE("even operations on one node start no MPI request", "[peers]") {
    Rig rig(way::shared);
    for (const Case &shape : every_operation()) {
        if (shape.counts != Counts::even)
            continue;
        const int64_t before = collectives_started() + mpi::calls().count("Isend");
        REQUIRE(rig.run(shape) == "");
        REQUIRE(collectives_started() + mpi::calls().count("Isend") == before);
    }
}

TEST_CASE("between nodes, a small blocking round starts no MPI collective, and a long one starts one", "[peers]") {
    for (const Way &way : ways({way::nodes, way::mpi})) {
        Rig rig(way);
        for (Case shape : every_operation()) {
            if (shape.counts != Counts::even)
                continue;
            for (const int64_t points : {2, 9000}) {
                shape.points = points;
                const int64_t before = collectives_started();
                REQUIRE(rig.run(shape) == "");
                REQUIRE(collectives_started() - before == (points > 2 ? 1 : 0));
            }
        }
    }
}

// A blocking call on some ranks would not match a nonblocking one on others.
TEST_CASE("a deadline on one rank keeps every rank out of MPI's blocking collectives", "[peers]") {
    hy_options options{};
    options.deadline_seconds = rank() == ranks() - 1 ? 300 : 0;
    Rig rig(way::mpi, options);
    Case shape;
    shape.points = 40000;
    const int64_t before = mpi::calls().count("Allreduce");
    REQUIRE(rig.run(shape) == "");
    REQUIRE(mpi::calls().count("Allreduce") == before);
}

TEST_CASE("if one rank is in place, all give MPI_IN_PLACE", "[peers][core]") {
    Rig rig(way::mpi);
    const int64_t points = 20000;
    for (const bool gathers : {false, true}) {
        std::vector<int64_t> input(points, rank() + 1), result(points * (gathers ? ranks() : 1), rank() + 1);
        int64_t *own = rank() == 0 ? result.data() : input.data();
        const hy_field from = hy_field_of(own, HY_I64, points);
        const hy_field to = hy_field_of(result.data(), HY_I64, static_cast<int64_t>(result.size()));
        const int64_t before = mpi::buffers_in_place();
        REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), gathers ? hy_allgather(nullptr) : hy_allreduce(HY_SUM),
                                          &from, &to, 1));
        REQUIRE(same_on_all_ranks(mpi::buffers_in_place() - before));
        std::vector<int64_t> expected(result.size(), ranks() * (ranks() + 1) / 2);
        for (size_t k = 0; k < expected.size() && gathers; k++)
            expected[k] = static_cast<int64_t>(k) / points + 1;
        REQUIRE((result == expected));
    }
}

TEST_CASE("ranks need not be numbered node by node", "[peers]") {
    for (const Way &way : ways({way::shared, way::nodes, way::nccl})) {
        Rig rig(way);
        const mpi::Split dealt(0, rank() % 2 * ranks() - rank());
        hy_collective *coll = rig.add(dealt);
        for (const Case &shape : every_operation()) {
            CAPTURE(shape.text());
            Round round(shape, rig.place, rig.place, ++rig.step, dealt);
            REQUIRE_OK(round.exchange(coll));
            REQUIRE(round.differences() == "");
        }
    }
}

// The pretended MPI faults on device memory in an operation that it does not know.
TEST_CASE("MPI gets device memory only in the operations that the probe proved", "[peers]") {
    for (const unsigned aware : {0U, 0U + mpi::aware_broadcast, 0U + mpi::aware_allgather, 0U + mpi::aware_reduce,
                                 0U + mpi::aware_allreduce}) {
        Way partly = way::gpu_mpi;
        partly.aware = mpi::aware_point_to_point | aware;
        partly.probes = aware == mpi::aware_allreduce && ranks() == 2;
        CAPTURE(aware);
        Rig rig(partly);
        for (const Case &shape : every_operation()) {
            const int64_t before = mpi::device_buffers();
            REQUIRE(rig.run(shape) == "");
            REQUIRE((rig.route() == HY_VIA_GPU_MPI || mpi::device_buffers() == before));
        }
    }
}

TEST_CASE("the option gpu_aware, on or off, keeps device memory out of MPI's collectives", "[peers]") {
    for (const hy_switch choice : {HY_ON, HY_OFF}) {
        Rig rig(way::gpu_mpi);
        hy_options options{};
        options.gpu_aware = choice == HY_ON || rank() == 0 ? choice : HY_DEFAULT;
        hy_collective *coll = rig.add(MPI_COMM_WORLD, options);
        const int64_t before = mpi::device_buffers() + mpi::managed_buffers();
        for (const Place &place : {rig.place, rig.ctx.place(HY_MEMORY_MANAGED)})
            REQUIRE(sum_of_ranks(coll, place) == ranks() * (ranks() + 1) / 2);
        REQUIRE(mpi::device_buffers() + mpi::managed_buffers() == before);
    }
}

TEST_CASE("a NaN wins a minimum or maximum of fields on every back end", "[types][gpu]") {
    for (const Way &way : covering_ways()) {
        Rig rig(way);
        std::vector<double> values(40, rank());
        for (size_t k = rank(); k < values.size(); k += ranks())
            values[k] = NAN;
        Array array(rig.place, values.size() * sizeof(double));
        const hy_field field = array.field(HY_F64);
        for (const hy_op op : {HY_MIN, HY_MAX}) {
            std::memcpy(array.image(), values.data(), array.size());
            array.store();
            REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(op), &field, nullptr, 1));
            std::vector<double> found(values.size());
            std::memcpy(found.data(), fetch(rig.place, array.data(), array.size()).data(), array.size());
            REQUIRE(std::all_of(found.begin(), found.end(), [](double value) { return std::isnan(value); }));
        }
    }
}

TEST_CASE("ranks that share a GPU go without NCCL, unasked", "[peers][sharing]") {
    const Variable one_host("NCCL_HOSTID", nullptr);
    const int64_t before = nccl_creations();
    fake::device().identity = rank() < 2 ? 7 : -1;
    Rig rig(way::staged_shared);
    fake::device().identity = -1;
    attach_nccl(rig.ctx, true);
    require_fallback(rig, rig.add(), "share a GPU");
    REQUIRE(nccl_creations() == before);
}

TEST_CASE("cards with the same id on different hosts are not taken for one", "[peers]") {
    const Variable own_host("NCCL_HOSTID", std::to_string(rank()).c_str());
    fake::device().identity = 7;
    Rig rig(way::nccl);
    fake::device().identity = -1;
    REQUIRE(sum_of_ranks(rig.coll, rig.place) == ranks() * (ranks() + 1) / 2);
    REQUIRE(rig.route() == HY_VIA_NCCL);
}

TEST_CASE("NCCL is used only if every rank attached it and none turned it off", "[peers]") {
    Rig rig(way::staged_shared);
    const int64_t before = nccl_creations();
    if (rank() != 0)
        attach_nccl(rig.ctx);
    require_fallback(rig, rig.add(), "attached");
    attach_nccl(rig.ctx);
    hy_options options{};
    options.nccl = rank() == 1 ? HY_OFF : HY_ON;
    require_fallback(rig, rig.add(MPI_COMM_WORLD, options), "option");
    REQUIRE(nccl_creations() == before);
}

TEST_CASE("when NCCL cannot be set up on one rank, all go without it", "[peers]") {
    for (const char *call : {"make_id", "create"}) {
        Rig rig(way::staged_shared);
        attach_nccl(rig.ctx);
        const bool unlucky = rank() == (call == std::string("create") ? 1 : 0);
        if (unlucky)
            fake::ccl().calls.fail_once(call);
        require_fallback(rig, rig.add(), "NCCL");
        REQUIRE(fake::ccl().calls.restore() == unlucky);
        REQUIRE(mentions(rig.ctx.messages.take(HY_OK), "injected failure") == unlucky);
        REQUIRE(fake::ccl().communicators.get() == 0);
    }
}

TEST_CASE("a device that is added after the collective is staged, and the route says so", "[peers][spaces][gpu]") {
    Rig rig(way::shared);
    rig.place = rig.ctx.place(HY_MEMORY_DEVICE);
    require_fallback(rig, rig.coll, "created");
}

TEST_CASE("NCCL communicators are made once for each list of ranks, whatever MPI calls it", "[peers][cache][gpu]") {
    for (const Way &way : ways({way::nccl})) {
        const int64_t before = nccl_creations();
        Rig rig(way);
        std::set<std::vector<int>> lists;
        const auto use_groups = [&](int (*colour)(int)) {
            std::vector<int> members;
            for (int r = 0; r < ranks(); r++)
                if (colour(r) == colour(rank()))
                    members.push_back(r + 1);
            hy_collective *first = rig.add(mpi::Split(colour(rank()), rank()));
            hy_collective *second = rig.add(mpi::Split(colour(rank()), rank()));
            for (hy_collective *coll : {first, second}) {
                REQUIRE(sum_of_ranks(coll, rig.place) == std::accumulate(members.begin(), members.end(), 0));
                REQUIRE(rig.route(coll) == (members.size() > 1 ? HY_VIA_NCCL : HY_VIA_SELF));
            }
            rig.drop(rank() % 2 == 0 ? first : second);
            if (rank() != 1)
                rig.drop(rank() % 2 == 0 ? second : first);
            if (members.size() > 1)
                lists.insert(members);
        };
        for (int pass = 0; pass < 2; pass++) {
            use_groups([](int r) { return r / 2; });
            use_groups([](int r) { return r % 2; });
            use_groups([](int) { return 0; });
        }
        REQUIRE(nccl_creations() - before == static_cast<int64_t>(real_device() ? 0 : lists.size()));
    }
    REQUIRE(fake::ccl().communicators.get() == 0);
}

TEST_CASE("operations of two NCCL communicators run one after the other, whatever their streams", "[peers]") {
    Rig rig(way::nccl);
    hy_collective *reversed = rig.add(mpi::Split(0, -rank()));
    const Place other = rig.ctx.place(HY_MEMORY_DEVICE);
    const Array first(rig.place, sizeof(int32_t)), second(other, sizeof(int32_t));
    const hy_field fields[2] = {first.field(HY_I32), second.field(HY_I32)};
    REQUIRE(sum_of_ranks(rig.coll, rig.place) == sum_of_ranks(reversed, other));
    const Hold hold(rig.place);
    REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(HY_MAX), fields, nullptr, 1));
    REQUIRE_OK(hy_collective_exchange(reversed, hy_solo(), hy_allreduce(HY_MAX), fields + 1, nullptr, 1));
    REQUIRE(rig.route(reversed) == HY_VIA_NCCL);
    sleep_seconds(0.05);
    REQUIRE(!device().idle(other.stream));
}

TEST_CASE("complex and logical reductions give MPI no device memory", "[peers]") {
    Rig rig(way::gpu_mpi);
    const Array array(rig.place, 64);
    for (const auto &[op, type] : {std::pair(HY_SUM, HY_C64), std::pair(HY_LOR, HY_I32), std::pair(HY_SUM, HY_U64)}) {
        const hy_field field = array.field(type);
        REQUIRE_OK(hy_collective_exchange(rig.coll, hy_solo(), hy_allreduce(op), &field, nullptr, 1));
        REQUIRE((rig.route() == HY_VIA_GPU_MPI) == (type == HY_U64));
    }
}

TEST_CASE("over NCCL, neither begin nor end waits for the stream, and the pool frees nothing meanwhile", "[peers]") {
    Rig rig(way::nccl);
    REQUIRE(rig.run(Case()) == "");
    void *block = nullptr;
    REQUIRE_OK(hy_space_alloc(rig.place.space, 1 << 20, HY_NO_STREAM, &block));
    REQUIRE_OK(hy_space_free(rig.place.space, block, HY_NO_STREAM));
    Round round = rig.round(Case());
    const int64_t releases = fake::device().calls.count("release");
    {
        const Hold hold(rig.place);
        REQUIRE_OK(round.begin(rig.coll));
        const auto grow_and_trim = [&](hy_team) {
            must(hy_space_alloc(rig.place.space, 3 << 20, HY_NO_STREAM, &block), "hy_space_alloc");
            return hy_space_trim(rig.place.space);
        };
        REQUIRE_OK(on_team(1, grow_and_trim, -1));
        REQUIRE_OK(hy_collective_end(rig.coll, hy_solo()));
        REQUIRE_OK(hy_space_trim(rig.place.space));
        REQUIRE(fake::device().calls.count("release") == releases);
    }
    REQUIRE(round.differences() == "");
    rig.add();
    REQUIRE(fake::device().calls.count("release") > releases);
}

TEST_CASE("NCCL is set up and used while a large halo is in flight and one rank is late", "[peers][cache][gpu]") {
    for (const Way &way : ways({way::nccl})) {
        Rig rig(way);
        const int64_t points = 1 << 17;
        const hy_link send = hy_link_range(next_rank(), 0, points);
        const hy_link recv = hy_link_range(previous_rank(), points, points);
        hy_options options{};
        options.shared_memory = HY_OFF;
        hy_halo *halo = nullptr;
        REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, &options, &halo));
        const mpi::Split reversed(0, -rank());
        const size_t half = points * sizeof(double);
        Array array(rig.place, 2 * half);
        std::memset(array.image(), rank(), half);
        array.store();
        const hy_field field = array.field(HY_F64);

        sleep_seconds(rank() == 0 ? 0.05 : 0);
        REQUIRE_OK(hy_halo_begin(halo, hy_solo(), &field, 1));
        if (rank() == 0)
            REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        hy_collective *coll = rig.add(reversed);
        REQUIRE(sum_of_ranks(coll, rig.place) == ranks() * (ranks() + 1) / 2);
        REQUIRE(rig.route(coll) == HY_VIA_NCCL);
        if (rank() != 0)
            REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        std::memset(array.image() + half, previous_rank(), half);
        REQUIRE(array.differences() == "");
        REQUIRE_OK(hy_halo_destroy(halo));
    }
}
