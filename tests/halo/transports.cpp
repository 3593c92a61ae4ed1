// Which way the data takes, and what MPI sees of it.
#include "halo/testing.hpp"

#include <algorithm>
#include <deque>

using namespace hytest;

namespace {

int64_t count_within(const std::vector<mpi::Message> &messages, const Array &array) {
    return std::count_if(messages.begin(), messages.end(), [&](const mpi::Message &message) {
        return message.buffer >= array.data() && message.buffer < array.data() + array.size();
    });
}

// The transport to the next rank, after enough right rounds.
hy_transport settled_transport(Problem &problem) {
    REQUIRE(problem.settle() == "");
    return problem.halo.route(next_rank()).transport;
}

} // namespace

TEST_CASE("each link takes the best way open to it, and the report says which and why", "[gpu]") {
    Rig rig(EACH(main_ways()));
    Pattern pattern = ring(600);
    for (int r = 0; r < ranks(); r++)
        pattern.edges.push_back({r, r, {3}, {pattern.points[r]++}});
    Problem problem(rig, pattern);
    REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_NONE);
    const hy_transport found = settled_transport(problem);
    if (ranks() > 1 && rig.way.transport != HY_VIA_NONE)
        REQUIRE(found == rig.way.transport);
    REQUIRE(problem.halo.route(rank()).transport == HY_VIA_SELF);
    REQUIRE(std::string(problem.halo.route(next_rank()).reason) != "");
}

TEST_CASE("across simulated nodes, only links within a node use shared memory", "[peers]") {
    Rig rig(way("two nodes"));
    Problem problem(rig, ring(10));
    const int64_t node_size = rig.way.options.ranks_per_node;
    const bool together = rank() / node_size == next_rank() / node_size;
    REQUIRE(settled_transport(problem) == (together ? HY_VIA_SHARED : HY_VIA_MPI));
}

TEST_CASE("a device sends shared memory to a peer whose fields are on the host, and IPC once they are not",
          "[peers][gpu]") {
    Rig rig(way("IPC"));
    const Pattern pattern = ring(600);
    const Halo halo(rig.ctx, pattern);
    for (const bool on_host : {true, false, true}) {
        Fields fields(rank() == 1 && on_host ? Place() : rig.place, pattern);
        for (int round = 0; round < rounds_to_settle; round++) {
            REQUIRE(exchange_rounds(halo, fields, 1) == "");
            barrier();
        }
        if (rank() == 0)
            REQUIRE(halo.route(1).transport == (on_host ? HY_VIA_STAGED_SHARED : HY_VIA_IPC));
    }
}

TEST_CASE("rounds on a node, or within a rank, send no MPI message") {
    Rig rig(way(GENERATE("shared memory", "IPC", "staged shared", "device and host")));
    Problem problem(rig, ring(GENERATE(1, 3, 5000)), {{HY_I32}});
    mpi::Log log;
    REQUIRE(problem.settle() == "");
    REQUIRE(log.take_sends().empty());
}

TEST_CASE("several fields and links travel in one message a neighbour", "[peers]") {
    Rig rig(way(GENERATE("MPI", "staged", "GPU-aware MPI")));
    Problem problem(rig, ring(20), {{HY_F64, 3}, {HY_I8}, {HY_C32}, {HY_BYTES, 1, 5}});
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    REQUIRE(problem.rounds(3) == "");
    REQUIRE(log.take_sends().size() == (ranks() == 2 ? 3U : 6U));
}

TEST_CASE("large contiguous data goes over MPI in place, and small or buffered data does not", "[peers]") {
    Rig rig(way("MPI"));
    const int variant = GENERATE(0, 1, 2);
    hy_options options{};
    options.buffered = variant == 2 ? HY_ON : HY_OFF;
    options.tune = HY_OFF;
    Problem problem(rig, one_way(variant == 1 ? 100 : 10000), {Kind()}, options);
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    REQUIRE(problem.rounds(1) == "");
    REQUIRE(count_within(log.take_sends(), problem.fields.array()) == (variant == 0 && rank() == 0 ? 1 : 0));
    REQUIRE(count_within(log.take_receives(), problem.fields.array()) ==
            (variant == 0 && rank() == ranks() - 1 ? 1 : 0));
}

TEST_CASE("links that adjoin at one end share a message, which that end does not pack", "[peers]") {
    Rig rig(way("MPI"));
    const bool adjoin = GENERATE(true, false);
    Pattern pattern = one_way(2000);
    Edge second = pattern.edges[0];
    Edge &first = pattern.edges[0];
    first.sent.resize(1000);
    first.received.resize(1000);
    second.sent = first.sent;
    second.received.erase(second.received.begin(), second.received.begin() + 1000);
    if (!adjoin)
        std::swap(first.received, second.received);
    pattern.edges.push_back(second);
    Problem problem(rig, pattern);
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    REQUIRE(problem.rounds(1, 2) == "");
    const std::vector<mpi::Message> sends = log.take_sends();
    REQUIRE(sends.size() == (rank() == 0 || rank() == ranks() - 1 ? 1U : 0U)); // the answer is empty
    REQUIRE(count_within(sends, problem.fields.array()) == 0);
    REQUIRE(count_within(log.take_receives(), problem.fields.array()) == (adjoin && rank() == ranks() - 1 ? 1 : 0));
}

TEST_CASE("a grid's faces go over MPI in place where they are contiguous", "[peers]") {
    Rig rig(way("MPI"));
    const int cut_axis = GENERATE(0, 1);
    const int parts[] = {cut_axis == 0 ? ranks() : 1, cut_axis == 1 ? ranks() : 1};
    const int64_t size[] = {cut_axis == 0 ? 2 * ranks() : 9000, cut_axis == 1 ? 2 * ranks() : 9000};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[cut_axis] = 1;
    const Decomposition boxes = split(grid, parts);
    const Halo halo(rig.ctx, boxes.grid);
    Fields fields(rig.place);
    add_grid_field(fields, boxes);
    REQUIRE(exchange_rounds(halo, fields, 2) == "");
    mpi::Log log;
    REQUIRE(exchange_rounds(halo, fields, 1) == "");
    REQUIRE(count_within(log.take_sends(), fields.array()) == (cut_axis == 0 ? 2 : 0));
    REQUIRE(count_within(log.take_receives(), fields.array()) == (cut_axis == 0 ? 2 : 0));
}

TEST_CASE("sets of fields in any rotation send their data and nothing else", "[peers]") {
    Rig rig(way("MPI"));
    const Pattern pattern = ring(20);
    const Halo halo(rig.ctx, pattern);
    std::deque<Fields> sets;
    for (int components = 1; components <= 30; components++) {
        sets.emplace_back(rig.place, pattern, std::vector<Kind>{{HY_I32, components}});
        REQUIRE(exchange_rounds(halo, sets.back(), 1) == "");
    }
    Random random(first_seed());
    mpi::Log log;
    for (int round = 0; round < 60; round++) {
        Fields &fields = sets[random.below(30)];
        REQUIRE(exchange_rounds(halo, fields, 1) == "");
        const std::vector<mpi::Message> sends = log.take_sends();
        REQUIRE(sends.size() == (ranks() == 2 ? 1U : 2U));
        REQUIRE(sends[0].bytes * static_cast<int64_t>(sends.size()) == 2 * 20 * 4 * fields[0].components);
    }
}

TEST_CASE("more sets of fields than there are tags or schedules for are still exchanged", "[peers]") {
    const mpi::Pretend few_tags({mpi::aware_none, INT64_MAX, GENERATE(32767, 65535)});
    Context ctx(way("MPI").options);
    const Pattern pattern = ring(600, true);
    const Halo halo(ctx, pattern);
    std::deque<Fields> sets;
    for (int components = 1; components <= 70; components++)
        sets.emplace_back(Place(), pattern, std::vector<Kind>{{HY_I8, components}});
    Random random(first_seed());
    for (int turn = 0; turn < 150; turn++)
        REQUIRE(exchange_rounds(halo, sets[turn < 70 ? turn : random.below(turn < 110 ? 70 : 4)], 1) == "");
}

TEST_CASE("arrays of one shape share a schedule, so a new one takes no memory", "[gpu]") {
    Rig rig(way(GENERATE("shared memory", "MPI in place")));
    const Pattern pattern = ring(100, true);
    const Halo halo(rig.ctx, pattern);
    std::deque<Fields> arrays;
    for (int salt = 0; salt < 30; salt++)
        arrays.emplace_back(rig.place, pattern, std::vector<Kind>(1), salt);
    REQUIRE(exchange_rounds(halo, arrays[0], rounds_to_settle) == "");
    const int64_t before = os::calls().count();
    for (Fields &fields : arrays)
        REQUIRE(exchange_rounds(halo, fields, 1) == "");
    REQUIRE(os::calls().count() == before);
}

TEST_CASE("tuning tries a message of a few KiB in short pieces, and every round around that is right", "[peers]") {
    Rig rig(way("MPI"));
    const int variant = GENERATE(0, 1, 2, 3);
    hy_options options{};
    options.tune = variant == 2 && rank() == 0 ? HY_OFF : HY_DEFAULT;
    options.chunk_bytes = variant == 3 && rank() == 0 ? 1 << 20 : 0;
    Problem problem(rig, variant == 0 ? one_way(1100) : ring(1100), {Kind()}, options);
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    int split_rounds = 0;
    for (int round = 0; round < 90; round++) {
        REQUIRE(problem.rounds(1) == "");
        const std::vector<mpi::Message> sends = log.take_sends();
        const bool split =
            std::any_of(sends.begin(), sends.end(), [](const mpi::Message &message) { return message.bytes == 4000; });
        REQUIRE(problem.halo.stats().splits == (split ? 1 : 0));
        split_rounds += split ? 1 : 0;
    }
    REQUIRE((split_rounds > 0) == (variant == 1 || (variant == 0 && rank() == 0)));
}

TEST_CASE("a failed or mismatched round before each good one does not upset the trial of short pieces", "[peers]") {
    Rig rig(way("MPI"));
    const Pattern pattern = one_way(1100);
    Problem problem(rig, pattern);
    Fields wide(rig.place, pattern, {{HY_F64, 2}});
    REQUIRE(exchange_rounds(problem.halo, wide, 2) == "");
    for (int round = 0; round < 95; round++) {
        REQUIRE(problem.rounds(1) == "");
        hy_field field = rank() == ranks() - 1 ? wide[0] : problem.fields[0];
        field.components *= rank() == ranks() - 1 && round % 3 == 0 ? 0 : 1;
        const hy_status status = hy_halo_exchange(problem.halo, hy_solo(), &field, 1);
        if (rank() == ranks() - 1 || (rank() == 0 && round % 3 != 0))
            REQUIRE_REFUSED(rig.messages, status, round % 3 == 0 ? HY_ERR_ARGUMENT : HY_ERR_MISMATCH, "component");
        else
            REQUIRE_OK(status);
    }
}

TEST_CASE("no message is longer than the least chunk that any rank asks for", "[peers]") {
    Rig rig(way(GENERATE("MPI", "staged", "GPU-aware MPI")));
    hy_options options{};
    options.chunk_bytes = rank() == 1 ? 1000 : 0;
    Problem problem(rig, ring(2503, GENERATE(false, true)), {{HY_F32}, {HY_BYTES, 1, 7}}, options);
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    REQUIRE(problem.rounds(2) == "");
    const std::vector<mpi::Message> sends = log.take_sends();
    REQUIRE(sends.size() > 100);
    REQUIRE(std::all_of(sends.begin(), sends.end(), [](auto &message) { return message.bytes <= 1000; }));
}

TEST_CASE("a transport that one rank turns off is off for all", "[peers]") {
    Rig rig(way("IPC"));
    const hy_switch off = rank() == ranks() - 1 ? HY_OFF : HY_ON;
    hy_options options{};
    options.ipc = off;
    Problem no_ipc(rig, ring(10), {Kind()}, options);
    REQUIRE(settled_transport(no_ipc) == HY_VIA_STAGED_SHARED);

    options.ipc = HY_ON;
    options.shared_memory = off;
    Problem no_sharing(rig, ring(10), {Kind()}, options);
    REQUIRE(settled_transport(no_sharing) == HY_VIA_STAGED);
}

TEST_CASE("an MPI that is not GPU-aware is found out, and gets only host memory", "[peers][gpu]") {
    Way plain = way("GPU-aware MPI");
    plain.aware = mpi::aware_none;
    plain.options.gpu_aware = HY_DEFAULT;
    Rig rig(plain);
    hy_survey survey{};
    REQUIRE_OK(hy_context_survey(rig.ctx, MPI_COMM_WORLD, &survey));
    const bool aware = survey.on_node == HY_YES; // a real MPI may well be
    REQUIRE((!aware || real_device()));
    for (const int64_t count : {1, 1 << 17}) {
        Problem problem(rig, ring(count, true), {{HY_F64}});
        const int64_t before = mpi::device_buffers();
        REQUIRE(problem.rounds(3) == "");
        const hy_route route = problem.halo.route(next_rank());
        REQUIRE((route.transport == HY_VIA_STAGED || (aware && route.transport == HY_VIA_GPU_MPI)));
        REQUIRE((aware || mentions(route.reason, "MPI")));
        REQUIRE(mpi::device_buffers() == before);
    }
}

TEST_CASE("when one rank forces staging, MPI sees neither device nor managed memory on any", "[peers]") {
    Way forced = way("GPU-aware MPI");
    forced.memory = forced.odd_memory = GENERATE(HY_MEMORY_DEVICE, HY_MEMORY_MANAGED);
    forced.options.gpu_aware = rank() == 0 ? HY_OFF : HY_ON;
    Rig rig(forced);
    Problem problem(rig, ring(4000, true));
    Problem single(rig, one_way(4000));
    const int64_t before = mpi::device_buffers() + mpi::managed_buffers();
    REQUIRE(settled_transport(problem) != HY_VIA_GPU_MPI);
    REQUIRE(single.settle() == "");
    REQUIRE(mpi::device_buffers() + mpi::managed_buffers() == before);
}

TEST_CASE("fields from a stream-ordered allocator work, and MPI is never given them", "[peers][gpu]") {
    Rig rig(way(GENERATE("IPC", "GPU-aware MPI")));
    const Pattern pattern = one_way(1 << 17);
    const Halo halo(rig.ctx, pattern);
    Fields fields(rig.place);
    fields.add(pattern, Kind(), {false, 0, 0, true});
    mpi::Log log;
    REQUIRE(exchange_rounds(halo, fields, 5) == "");
    REQUIRE(count_within(log.take_sends(), fields.array()) == 0);
    REQUIRE(count_within(log.take_receives(), fields.array()) == 0);
}

TEST_CASE("a device that is added after the halo is staged, and the report says so", "[peers][gpu]") {
    Rig rig;
    const Pattern pattern = ring(300);
    const Halo halo(rig.ctx, pattern);
    Fields fields(rig.ctx.place(HY_MEMORY_DEVICE), pattern);
    REQUIRE(exchange_rounds(halo, fields, rounds_to_settle) == "");
    const hy_route route = halo.route(next_rank());
    REQUIRE((route.transport == HY_VIA_STAGED || route.transport == HY_VIA_STAGED_SHARED));
    REQUIRE_MENTIONS(route.reason, "when the halo was created");
}

TEST_CASE("one halo moves between spaces as each rank likes, with a buffer in each", "[gpu]") {
    Rig rig(way(GENERATE("IPC", "GPU-aware MPI")));
    const Pattern pattern = ring(300, true);
    const Halo halo(rig.ctx, pattern);
    std::vector<std::unique_ptr<Fields>> spaces;
    for (const hy_memory memory : {HY_MEMORY_HOST, HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED})
        spaces.push_back(std::make_unique<Fields>(rig.ctx.place(memory), pattern));
    Random random(first_seed() * 100 + rank());
    for (size_t round = 0, mine = 0; round < 30; round++) {
        mine = round < 4 ? round : random.one_in(3) ? random.next() % 4 : mine;
        for (size_t other = 0; other < spaces.size(); other++) // keeps all ranks' models at one step
            if (other != mine)
                spaces[other]->advance();
        REQUIRE(exchange_rounds(halo, *spaces[mine], 1) == "");
    }
    REQUIRE(halo.stats().spaces >= 2);
}

TEST_CASE("a rank without a device exchanges with ranks that have one", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    if (rank() != 1)
        rig.place = rig.ctx.place(HY_MEMORY_DEVICE);
    Problem problem(rig, ring(700));
    REQUIRE(problem.rounds(2 * rounds_to_settle) == "");
}

TEST_CASE("a device without stream flags, or a second device, still exchanges") {
    fake::FakeDevice first("first", 2);
    fake::FakeDevice second("second", 3);
    first.has_flags = false;
    Rig rig;
    const Place places[] = {rig.ctx.place(HY_MEMORY_DEVICE, first), rig.ctx.place(HY_MEMORY_DEVICE, second)};
    const Pattern pattern = ring(700);
    const Halo halo(rig.ctx, pattern);
    for (const Place &place : places) {
        Fields fields(place, pattern);
        REQUIRE(exchange_rounds(halo, fields, rounds_to_settle) == "");
        REQUIRE(halo.route(next_rank()).transport != HY_VIA_IPC);
    }
}
