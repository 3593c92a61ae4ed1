// Rounds that are captured into a graph, and replayed.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

// One rank has only links to itself, and two have no room for both IPC and NCCL.
std::vector<Way> graph_ways() {
    std::vector<Way> ways{way("IPC")};
    if (ranks() > 1)
        ways.push_back(way("staged shared"));
    if (ranks() > 1 && have_nccl())
        ways.push_back(way(ranks() == 2 ? "NCCL" : "IPC and NCCL"));
    return ways;
}

// The host runs ahead of the stream, and a different rank is slow each time.
std::string replay_exchanges(const Graph &graph, Fields &fields, int count) {
    for (int round = 0; round < count; round++) {
        fields.fill();
        device().delay(fields[0].stream, rank() == round % ranks() ? 0.001 : 0);
        graph.replay();
        fields.expect_exchange();
        fields.snapshot();
    }
    return fields.differences();
}

} // namespace

TEST_CASE("a captured exchange does nothing until it is replayed, and mixes with ordinary rounds", "[gpu][graphs]") {
    Rig rig(GENERATE(from_range(graph_ways())));
    // A halo that has never run, and then one that has settled, with more jobs than a launch holds.
    for (const bool settled : {false, true}) {
        const Pattern pattern = ring(300);
        Problem problem(rig, pattern, std::vector<Kind>(settled ? 9 : 1));
        REQUIRE(problem.rounds(settled ? 3 : 0) == "");
        problem.fields.fill();
        hy_status status = HY_OK;
        const Graph graph(rig.place.stream, [&] { status = problem.exchange(); });
        REQUIRE_OK(status);
        REQUIRE(problem.fields.differences() == "");
        if (rig.way.transport != HY_VIA_NONE && ranks() > 1)
            REQUIRE(problem.halo.route(next_rank()).transport == rig.way.transport);
        REQUIRE(replay_exchanges(graph, problem.fields, 5) == "");

        // These make every ordinary buffer grow.
        Fields wide(rig.place, pattern, {{HY_F64, 24}}, 1);
        REQUIRE(exchange_rounds(problem.halo, wide, 3) == "");
        REQUIRE(replay_exchanges(graph, problem.fields, 2) == "");
        REQUIRE(problem.rounds(2) == "");
        REQUIRE(replay_exchanges(graph, problem.fields, 1) == "");
    }
}

TEST_CASE("random patterns and grids are replayed, with accumulation, phases and teams", "[gpu][graphs]") {
    Rig rig(GENERATE(from_range(graph_ways())));
    for (uint64_t seed = first_seed(); seed < first_seed() + 2 + repeats(2, 200); seed++) {
        CAPTURE(seed);
        Random shared(seed), own(seed * 64 + rank());
        Halo halo;
        Fields first(rig.place), second(rig.place, 1);
        const Pattern pattern = random_pattern(shared, true);
        const Decomposition parts = random_decomposition(shared);
        REQUIRE_OK(seed % 2 ? Links(pattern).create(rig.ctx, nullptr, halo.out())
                            : hy_halo_from_grid(rig.ctx, MPI_COMM_WORLD, &parts.grid, nullptr, halo.out()));
        for (Fields *fields : {&first, &second}) {
            const Kind kind{HY_I32, static_cast<int>(shared.between(1, 3))};
            if (seed % 2)
                fields->add(pattern, kind, random_layout(own));
            else
                add_grid_field(*fields, parts, kind, 0, random_grid_layout(own));
        }
        hy_halo *clone = halo;
        if (!rig.way.nccl)
            REQUIRE_OK(hy_halo_local_clone(halo, 1, &clone));
        hy_status status = HY_OK;
        const Graph graph(rig.place.stream, [&] {
            status = on_team(static_cast<int>(own.between(1, 2)), [&](hy_team team) {
                hy_status result = hy_halo_begin(halo, team, first.data(), 1);
                result = result != HY_OK ? result : hy_halo_end(halo, team);
                result = result != HY_OK ? result : hy_halo_accumulate(clone, team, second.data(), 1, HY_SUM);
                return result != HY_OK ? result : hy_halo_exchange(halo, team, first.data(), 1);
            });
        });
        REQUIRE_OK(status);
        for (int round = 0; round < 3; round++) {
            first.fill();
            second.fill();
            graph.replay();
            first.expect_exchange();
            first.expect_exchange();
            second.expect_accumulation(HY_SUM);
            first.snapshot();
            second.snapshot();
        }
        REQUIRE(first.differences() == "");
        REQUIRE(second.differences() == "");
    }
}

TEST_CASE("capturing the same call again takes no more memory, whatever its stream and the name's place", "[graphs]") {
    Rig rig(GENERATE(from_range(graph_ways())));
    Problem problem(rig, ring(40), std::vector<Kind>(9));
    int64_t held = 0;
    for (int again = 0; again < 3; again++) {
        const std::vector<char> name{'p', '\0'};
        void *stream = again == 1 ? rig.ctx.place(HY_MEMORY_DEVICE).stream : rig.place.stream;
        for (int f = 0; f < 9; f++)
            problem.fields[f].stream = stream;
        problem.fields[0].name = name.data();
        const Graph graph(stream, [&] { must(problem.exchange()); });
        if (stream == rig.place.stream)
            REQUIRE(replay_exchanges(graph, problem.fields, 1) == "");
        const int64_t now = fake::device().held.blocks.get() + fake::device().held.imports.get();
        REQUIRE(now == (again == 0 ? held = now : held));
    }
}

TEST_CASE("graphs that send one array into two keep their messages apart", "[gpu][graphs][peers]") {
    if (ranks() != 2)
        return;
    Rig rig(way("IPC"));
    const Halo halo(rig.ctx, one_way(40));
    const size_t bytes = 80 * sizeof(int64_t);
    Array first(rig.place, bytes), second(rig.ctx.place(HY_MEMORY_DEVICE), bytes);
    Array pinned(rig.ctx.place(HY_MEMORY_PINNED), 2 * bytes);
    const hy_field fields[2] = {first.field(HY_I64), (rank() == 0 ? first : second).field(HY_I64)};
    auto *values = static_cast<int64_t *>(pinned.field(HY_I64).data);
    const Graph graphs[2] = {{fields[0].stream, [&] { must(hy_halo_exchange(halo, hy_solo(), &fields[0], 1)); }},
                             {fields[1].stream, [&] { must(hy_halo_exchange(halo, hy_solo(), &fields[1], 1)); }}};
    device().delay(fields[0].stream, rank() == 0 ? 0 : 0.02);
    for (int64_t k = 0; k < 2; k++) {
        std::fill_n(values + 80 * k, 80, rank() == 0 ? k + 1 : 0);
        device().copy(fields[k].stream, fields[k].data, values + 80 * k, bytes);
        graphs[k].replay();
        device().copy(fields[k].stream, values + 80 * k, fields[k].data, bytes);
    }
    for (int64_t k = 0; k < 2; k++) {
        device().synchronise(fields[k].stream);
        REQUIRE(values[80 * k + 79] == k + 1);
    }
}

TEST_CASE("a local clone that is made during a captured round serves ordinary ones", "[gpu][graphs]") {
    Rig rig(way("IPC"));
    Problem problem(rig, ring(40));
    hy_halo *clone = nullptr;
    const Graph graph(rig.place.stream, [&] {
        must(problem.begin());
        must(hy_halo_local_clone(problem.halo, 1, &clone));
        must(problem.end());
    });
    REQUIRE(exchange_rounds(clone, problem.fields, 2) == "");
}

TEST_CASE("a halo may be destroyed while its replays are still queued", "[gpu][graphs]") {
    Rig rig(way("IPC"));
    const Pattern pattern = ring(300);
    Problem problem(rig, pattern);
    const Graph graph(rig.place.stream, [&] { must(problem.exchange()); });
    problem.fields.fill();
    device().delay(rig.place.stream, rank() == 0 ? 0.02 : 0);
    graph.replay();
    problem.halo.reset();
    REQUIRE(device().idle(rig.place.stream));
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("a destruction that waits for another rank's launch says so", "[gpu][graphs][peers]") {
    Rig rig(way("IPC"));
    bool warned = false;
    hy_options options{};
    options.warn_seconds = 0.02;
    options.on_message_user = &warned;
    // The other ranks launch only once rank 0 has warned.
    options.on_message = [](hy_status, const char *line, void *user) {
        if (rank() == 0 && mentions(line, "launched less often") && !std::exchange(*static_cast<bool *>(user), true))
            barrier();
    };
    Problem problem(rig, ring(300), {Kind()}, options);
    const Graph graph(rig.place.stream, [&] { must(problem.exchange()); });
    problem.fields.fill();
    if (rank() != 0)
        barrier();
    graph.replay();
    problem.halo.reset();
    REQUIRE(warned == (rank() == 0));
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("if any rank has a link by MPI, all refuse the capture and leave it empty", "[gpu][graphs][peers]") {
    Rig rig(way(GENERATE("staged", "devices on two nodes")));
    Problem problem(rig, one_way(40));
    problem.fields.fill();
    hy_status status = HY_OK;
    REQUIRE(Graph(rig.place.stream, [&] { status = problem.exchange(); }).empty());
    REQUIRE_REFUSED(rig.messages, status, HY_ERR_ARGUMENT, "captur", "by MPI", "lockstep is off", "attach NCCL");
    REQUIRE(problem.fields.differences() == "");
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("neighbours that capture different calls, or of which only one captures, are told", "[gpu][graphs][peers]") {
    Rig rig(GENERATE(from_range(graph_ways())));
    const Pattern pattern = one_way(40);
    const bool linked = rank() == 0 || rank() == ranks() - 1;
    Problem problem(rig, pattern, std::vector<Kind>(2));
    REQUIRE(problem.rounds(3) == "");
    for (const bool both : {false, true}) {
        hy_status status = HY_OK;
        const auto call = [&] {
            status = hy_halo_exchange(problem.halo, hy_solo(), problem.fields.data(), both && rank() == 0 ? 1 : 2);
        };
        if (both || rank() == 0)
            REQUIRE(Graph(rig.place.stream, call).empty());
        else
            call();
        REQUIRE(status == (linked ? HY_ERR_MISMATCH : HY_OK));
        if (linked)
            REQUIRE_MENTIONS(rig.messages.take(status), both ? "of 1 field" : "capture it on every rank");
        REQUIRE(problem.rounds(3) == "");
    }
}

TEST_CASE("a capture that fails on one rank fails on its neighbours", "[graphs][peers]") {
    Rig rig(way("IPC"));
    Problem problem(rig, one_way(40));
    const bool receives = rank() == ranks() - 1;
    hy_status status = HY_OK;
    {
        const fake::Trait garbled(fake::device().garbles_ipc, receives);
        REQUIRE(Graph(rig.place.stream, [&] { status = problem.exchange(); }).empty());
        if (receives)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_ARGUMENT, "rank 0", "not settled", "ordinary rounds");
        else if (rank() == 0)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_PEER, "could not capture");
        REQUIRE(problem.rounds(3) == "");
    }
    const Graph graph(rig.place.stream, [&] { status = problem.exchange(); });
    REQUIRE_OK(status);
    REQUIRE(replay_exchanges(graph, problem.fields, 3) == "");
}

TEST_CASE("calls that need the host are refused under capture, and queue nothing", "[gpu][graphs]") {
    Rig rig(way("IPC"));
    Problem problem(rig, ring(40));
    problem.fields.fill();
    hy_status opened = HY_OK, ended = HY_OK, migrated = HY_OK;
    const std::vector<int> stay(160, rank());
    REQUIRE(Graph(rig.place.stream, [&] {
                opened = problem.open(0);
                ended = problem.end();
                migrated = hy_halo_migrate(problem.halo, hy_solo(), problem.fields.data(), 1, stay.data(), HY_ANY_RANK);
            }).empty());
    REQUIRE(opened == ended);
    REQUIRE(migrated == ended);
    REQUIRE_REFUSED(rig.messages, ended, HY_ERR_ARGUMENT, "contributions", "migrations", "outside the capture");
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("a capture that ends between begin and end is an error", "[gpu][graphs]") {
    Rig rig(way("IPC"));
    rig.ctx.may_leak = true; // the halo is broken
    Problem problem(rig, ring(40));
    problem.fields.fill();
    const Graph graph(rig.place.stream, [&] { must(problem.begin()); });
    REQUIRE_REFUSED(rig.messages, problem.end(), HY_ERR_STATE, "between begin and end");
    REQUIRE(problem.fields.differences() == "");
}

TEST_CASE("a round in flight stands still while its stream is being captured", "[gpu][graphs]") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(40));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    REQUIRE_OK(problem.begin());
    int done = 0;
    hy_status tested = HY_OK, ended = HY_OK;
    REQUIRE(Graph(rig.place.stream, [&] {
                tested = hy_halo_test(problem.halo, &done);
                ended = problem.end();
            }).empty());
    REQUIRE(tested == (done ? HY_OK : HY_ERR_STATE));
    REQUIRE_REFUSED(rig.messages, ended, HY_ERR_STATE, "captur");
    REQUIRE_OK(problem.end());
    REQUIRE(problem.check_exchanged() == "");
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("a contribution is refused while the round's stream is being captured", "[gpu][graphs]") {
    Rig rig(EACH(device_ways()));
    Problem problem(rig, ring(40));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    REQUIRE_OK(problem.open(40));
    hy_status status = HY_OK;
    REQUIRE(
        Graph(rig.place.stream, [&] { status = hy_halo_contribute(problem.halo, 0, 40, rig.place.stream); }).empty());
    REQUIRE_REFUSED(rig.messages, status, HY_ERR_ARGUMENT, "captur");
    REQUIRE(problem.end() == HY_ERR_ARGUMENT);
    REQUIRE(problem.rounds(3) == "");
}

TEST_CASE("ordinary rounds go on beside another stream's capture", "[gpu][graphs]") {
    Rig rig(way(GENERATE("IPC", "staged shared"))); // a GPU-aware MPI makes calls of its own, which spoil a capture
    Problem problem(rig, ring(40));
    problem.fields.fill();
    hy_status status = HY_OK;
    REQUIRE(Graph(rig.ctx.place(HY_MEMORY_DEVICE).stream, [&] {
                for (int round = 0; round < rounds_to_settle && status == HY_OK; round++)
                    status = problem.exchange();
            }).empty());
    REQUIRE_OK(status);
    REQUIRE(problem.check_exchanged() == "");
}
