// Ghosts that are asked for before end.
#include "halo/testing.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

using namespace hytest;

namespace {

constexpr int64_t link_points = 120;
constexpr int64_t owned = 2 * link_points;

// The ring's array after an exchange, and as it is now, as doubles.
struct Values {
    std::vector<double> before, after;

    explicit Values(Problem &problem) : before(image_of(problem)) {
        problem.fields.expect_exchange();
        after = image_of(problem);
    }

    static std::vector<double> image_of(Problem &problem) {
        std::vector<double> values(2 * owned);
        std::memcpy(values.data(), problem.fields.array().image(), values.size() * sizeof(double));
        return values;
    }
};

// As work that is queued on the stream would see it.
std::vector<double> seen_on(Place place, void *stream, Problem &problem) {
    place.stream = stream;
    const std::vector<unsigned char> bytes = fetch(place, problem.fields.array().data(), 2 * owned * sizeof(double));
    std::vector<double> values(2 * owned);
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
}

void open_and_contribute(Rig &rig, Problem &problem) {
    REQUIRE_OK(problem.open(owned));
    REQUIRE_OK(hy_halo_contribute(problem.halo, 0, owned, rig.place.stream));
}

} // namespace

TEST_CASE("a need unpacks just its ghosts, on the caller's stream, and end the rest", "[gpu]") {
    Rig rig(EACH(all_ways()));
    Problem problem(rig, ring(link_points, true));
    void *stream = rig.place.device != nullptr ? rig.ctx.place(rig.place.memory).stream : nullptr;
    for (int round = 0; round < 4; round++) {
        problem.fields.fill();
        Values values(problem);
        open_and_contribute(rig, problem);
        if (rig.place.device != nullptr)
            rig.place.device->delay(rig.place.stream, 0.002);
        // From owned points into the first link, then over that and into the second.
        for (const auto &[first, last] :
             {std::pair{owned - 5, owned + 7}, {owned + 3, owned + link_points + 10 + round}}) {
            REQUIRE_OK(hy_halo_need(problem.halo, first, last - first, stream));
            std::copy(&values.after[first], &values.after[last], &values.before[first]);
            REQUIRE(seen_on(rig.place, stream, problem) == values.before);
        }
        REQUIRE_OK(problem.end());
        REQUIRE(problem.fields.differences() == "");
    }
}

TEST_CASE("a need after begin waits only for the peers that its ghosts come from", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "single copy", "MPI", "MPI in place", "two nodes")));
    Problem problem(rig, ring(link_points, true));
    for (int round = 0; round < 3; round++) {
        problem.fields.fill();
        const Values values(problem);
        // Rank 1 begins only when rank 0 has had the ghosts of its other neighbour.
        const bool late = rank() == 1 && ranks() > 2;
        if (!late)
            REQUIRE_OK(problem.begin());
        if (rank() == 0) {
            REQUIRE_OK(hy_halo_need(problem.halo, owned, link_points, nullptr));
            const auto *ghosts = static_cast<const double *>(problem.fields[0].data) + owned;
            REQUIRE(std::equal(ghosts, ghosts + link_points, &values.after[owned]));
        }
        barrier();
        if (late)
            REQUIRE_OK(problem.begin());
        REQUIRE_OK(problem.end());
        REQUIRE(problem.fields.differences() == "");
    }
}

TEST_CASE("a need is not held up by another thread's need for a late peer", "[peers][progress]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(link_points, true));
    REQUIRE(problem.settle() == "");
    if (ranks() < 3 || thread_level() < MPI_THREAD_MULTIPLE)
        return;
    // Thread 1 of rank 0 is the first to wait, for rank 1. That rank begins only when thread 0 has had its own ghosts.
    problem.fields.fill();
    if (rank() == ranks() - 1)
        std::this_thread::sleep_for(std::chrono::milliseconds(40));
    if (rank() != 1)
        REQUIRE_OK(problem.begin());
    REQUIRE_OK(on_team(rank() == 0 ? 2 : 1, [&](hy_team team) {
        if (team.thread == 1)
            return hy_halo_need(problem.halo, owned + link_points, link_points, rig.place.stream);
        if (rank() == 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
            must(hy_halo_need(problem.halo, owned, link_points, rig.place.stream));
        }
        barrier();
        return rank() == 1 ? problem.begin() : HY_OK;
    }));
    REQUIRE_OK(problem.end());
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("threads and tasks step with overlapping needs and dynamic schedules, and no barrier", "[threads]") {
    Rig rig(EACH(host_ways()));
    const bool tasks = GENERATE(false, true) && thread_level() >= MPI_THREAD_SERIALIZED;
    constexpr int64_t rows = 9, columns = 7, row = columns + 2, steps = 6;
    const int64_t size[] = {rows * ranks(), columns};
    const int parts[] = {ranks(), 1};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = grid.periodic[1] = grid.corners = 1;
    grid = split(grid, parts).grid;
    const Halo halo(rig.ctx, grid);

    // Two fields in each of two arrays. A step moves the first field one cell up both axes, and the second one down.
    const auto initial = [&](int f, int64_t i, int64_t j) {
        return 1000 * f + (grid.box.first[0] + i + steps * size[0]) % size[0] * columns +
               (j + steps * columns) % columns;
    };
    std::vector<int64_t> values(4 * (rows + 2) * row, -1);
    const auto cell = [&](int64_t array, int f, int64_t i, int64_t j) -> int64_t & {
        return values[((2 * array + f) * (rows + 2) + i + 1) * row + j + 1];
    };
    hy_field fields[2][2];
    hy_halo *halos[2] = {halo, nullptr};
    for (int k = 0; k < 4; k++)
        fields[k / 2][k % 2] = hy_field_of(&cell(k / 2, k % 2, -1, -1), HY_I64, (rows + 2) * row);
    for (int64_t k = 0; k < 2 * rows * columns; k++)
        cell(0, k % 2 != 0, k / 2 / columns, k / 2 % columns) = initial(k % 2 != 0, k / 2 / columns, k / 2 % columns);

    // A tile is one field's part of a row. The cut between a row's two tiles moves from step to step.
    constexpr int tiles = 4 * rows;
    const auto sweep = [&](int64_t step, int tile) {
        const int f = tile % 2, way = f == 0 ? -1 : 1;
        const int64_t i = tile / 4, cut = 1 + (step + i) % (columns - 1);
        const int64_t first = tile / 2 % 2 == 0 ? 0 : cut, last = first == 0 ? cut : columns;
        const hy_box cells{{i, first}, {1, last - first}}, stencil{{i - 1, first - 1}, {3, last - first + 2}};
        must(i % 2 == 0 ? hy_halo_need_box(halos[step % 2], &stencil, nullptr)
                        : hy_halo_need_field(halos[step % 2], f, &stencil, nullptr));
        for (int64_t j = first; j < last; j++)
            cell(1 - step % 2, f, i, j) = cell(step % 2, f, i + way, j + way);
        must(hy_halo_contribute_field(halos[1 - step % 2], f, &cells, nullptr));
    };
    REQUIRE_OK(hy_halo_local_clone(halo, 1, &halos[1]));
    std::atomic<int> next[steps] = {};
    const Jitter jitter;
    REQUIRE_OK(on_team(tasks ? 1 : 3, [&](hy_team team) {
        must(hy_halo_begin(halos[0], team, fields[0], 2));
        for (int64_t step = 0; step < steps; step++) {
            must(hy_halo_open(halos[1 - step % 2], team, fields[1 - step % 2], 2, 2 * rows * columns));
            if (tasks)
                on_omp_tasks(tiles, [&](int tile) { sweep(step, tile); });
            for (int tile = 0; !tasks && (tile = next[step].fetch_add(1, std::memory_order_relaxed)) < tiles;)
                sweep(step, tile);
            must(hy_halo_end(halos[step % 2], team));
        }
        return hy_halo_end(halos[steps % 2], team);
    }));
    int64_t wrong = 0;
    for (int f = 0; f < 2; f++)
        for (int64_t i = -1; i <= rows; i++)
            for (int64_t j = -1, moved = f == 0 ? -steps : steps; j <= columns; j++)
                wrong += cell(steps % 2, f, i, j) != initial(f, i + moved + size[0], j + moved + columns) ? 1 : 0;
    REQUIRE(wrong == 0);
}

TEST_CASE("threads meet only in their needs, with ghosts or without, while one ends and opens the rounds",
          "[threads]") {
    Rig rig(EACH(host_ways()));
    // A step moves the cells one row up. Without a period, the lowest row stays, and few rows have ghosts.
    const bool periodic = GENERATE(true, false);
    constexpr int64_t rows = 6, columns = 40, steps = 8;
    const int64_t size[] = {rows * ranks(), columns};
    const int parts[] = {ranks(), 1};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = grid.periodic[1] = periodic ? 1 : 0;
    grid = split(grid, parts).grid;
    const Halo halo(rig.ctx, grid);

    const auto expected = [&](int64_t step, int64_t i, int64_t j) {
        const int64_t from = grid.box.first[0] + i - step;
        return (periodic ? (from + steps * size[0]) % size[0] : std::max<int64_t>(from, 0)) * columns + j;
    };
    constexpr int64_t points = (rows + 2) * (columns + 2);
    std::vector<int64_t> values(2 * points, -1);
    const auto cell = [&](int64_t step, int64_t i, int64_t j) -> int64_t & {
        return values[step % 2 * points + (i + 1) * (columns + 2) + j + 1];
    };
    hy_halo *halos[3] = {};
    const auto open = [&](int64_t round) {
        const hy_field field = hy_field_of(&cell(round, -1, -1), HY_I64, points);
        must(hy_halo_local_clone(halo, static_cast<int>(round % 3), &halos[round % 3]));
        must(hy_halo_open(halos[round % 3], hy_team_of(0, 1), &field, 1, rows * columns));
    };
    for (int64_t k = 0; k < rows * columns; k++)
        cell(0, k / columns, k % columns) = expected(0, k / columns, k % columns);
    open(0);
    open(1);
    REQUIRE_OK(hy_halo_contribute_block(halos[0], 0, nullptr, nullptr));

    // If only the main thread could call MPI, it would leave the others' last needs unserved.
    hy_survey survey;
    REQUIRE_OK(hy_context_survey(rig.ctx, MPI_COMM_WORLD, &survey));
    std::atomic<int64_t> wrong{0};
    const Jitter jitter;
    REQUIRE_OK(on_team(survey.main_thread != 0 ? 1 : 3, [&](hy_team team) {
        for (int64_t step = 0; step < steps; step++) {
            if (step % team.size == team.thread)
                std::this_thread::sleep_for(std::chrono::milliseconds(1));
            for (int64_t i = team.thread; i < rows; i += team.size) {
                const hy_box cells{{i, 0}, {1, columns}}, stencil{{i - 1, -1}, {3, columns + 2}};
                must(hy_halo_need_box(halos[step % 3], &stencil, nullptr));
                for (int64_t j = 0; j < columns; j++) {
                    cell(step + 1, i, j) = cell(step, periodic || grid.box.first[0] + i > 0 ? i - 1 : i, j);
                    wrong.fetch_add(cell(step + 1, i, j) != expected(step + 1, i, j) ? 1 : 0,
                                    std::memory_order_relaxed);
                }
                if (i == 1 && step > 0)
                    must(hy_halo_end(halos[(step + 2) % 3], hy_team_of(0, 1)));
                if (i == 1 && step + 2 <= steps)
                    open(step + 2);
                must(hy_halo_contribute_box(halos[(step + 1) % 3], &cells, nullptr));
            }
        }
        return HY_OK;
    }));
    REQUIRE_OK(hy_halo_end(halos[(steps - 1) % 3], hy_solo()));
    REQUIRE_OK(hy_halo_end(halos[steps % 3], hy_solo()));
    REQUIRE(wrong == 0);
}

TEST_CASE("a need by another thread is served by the main thread's calls, where only that may call MPI", "[peers]") {
    // On a node, a peer that gets no shared buffer sends by MPI too.
    Way chosen = way(GENERATE("MPI", "shared memory"));
    chosen.options.main_thread = HY_ON;
    Rig rig(chosen);
    constexpr int64_t count = 10000;
    Problem problem(rig, ring(count));
    if (rank() == 1)
        os::calls().fail_always("posix_fallocate");
    const int64_t off_main = mpi::calls_off_main_thread();
    for (int round = 0; round < 3; round++) {
        problem.fields.fill();
        problem.fields.expect_exchange();
        REQUIRE_OK(on_team(2, [&](hy_team team) {
            must(problem.begin(team));
            if (team.thread == 1) {
                must(hy_halo_need(problem.halo, 0, 4 * count, nullptr));
                if (!problem.fields.differences().empty())
                    die("the ghosts are not in place");
            }
            return problem.end(team);
        }));
    }
    REQUIRE(mpi::calls_off_main_thread() == off_main);
    REQUIRE(os::calls().restore() == (rank() == 1 && rig.way.transport == HY_VIA_SHARED));
}

TEST_CASE("a need with no ghosts sends a round that another thread has completed", "[peers]") {
    Way chosen = way("MPI");
    chosen.options.main_thread = HY_ON;
    Rig rig(chosen);
    Problem problem(rig, ring(link_points));
    REQUIRE(problem.settle() == "");
    problem.fields.fill();
    REQUIRE_OK(problem.open(owned));
    // The round is completed while the main thread is in its need, or else before.
    std::thread contributor([&] { must(hy_halo_contribute(problem.halo, 0, owned, nullptr)); });
    const hy_status status = hy_halo_need(problem.halo, 0, 0, nullptr);
    contributor.join();
    REQUIRE_OK(status);
    if (rank() == 1)
        REQUIRE_OK(hy_halo_need(problem.halo, owned, owned, nullptr));
    barrier();
    REQUIRE_OK(problem.end());
    REQUIRE(problem.check_exchanged() == "");
}

TEST_CASE("a thread that opens a round for a parallel region with too few CPUs warns of the binding") {
    Rig rig;
    Problem problem(rig, ring(link_points));
    hy_survey survey;
    REQUIRE_OK(hy_context_survey(rig.ctx, MPI_COMM_WORLD, &survey));
    REQUIRE_OK(on_omp_team(survey.cpus + 1, [&](hy_team team) {
        return team.thread == 0 ? problem.open(owned, hy_team_of(0, 1)) : HY_OK;
    }));
    REQUIRE_MENTIONS(rig.messages.take(HY_OK), "a team of " + std::to_string(survey.cpus + 1), "binding");
    REQUIRE_OK(hy_halo_contribute(problem.halo, 0, owned, nullptr));
    REQUIRE_OK(problem.end());
}

TEST_CASE("repeated boxes allocate nothing, and boxes that keep changing do not pile up") {
    Rig rig;
    Problem problem(rig, ring(3000));
    Random random(1);
    const auto round = [&](bool changes) {
        REQUIRE_OK(problem.open(6000));
        for (int64_t first = 0, count = 0; first < 6000; first += count) {
            count = std::min<int64_t>(changes ? random.between(200, 400) : 300, 6000 - first);
            must(hy_halo_contribute(problem.halo, first, count, nullptr));
        }
        REQUIRE_OK(hy_halo_need(problem.halo, 6000 + (changes ? random.between(0, 5000) : 0), 700, nullptr));
        REQUIRE_OK(problem.end());
    };
    for (int k = 0; k < 4; k++)
        round(false);
    const int64_t calls = os::calls().count(), bytes = os::heap_bytes();
    round(false);
    REQUIRE(os::calls().count() == calls);
    for (int k = 0; k < 200; k++)
        round(true);
    REQUIRE(os::heap_bytes() < bytes + 1000000);
}

TEST_CASE("a need returns a peer's failure or a mismatch, and so does end", "[peers]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(link_points));
    Fields wider(rig.place, ring(link_points), {{HY_F64, 2}});
    REQUIRE(problem.settle() == "");
    for (const hy_status expected : {HY_ERR_PEER, HY_ERR_MISMATCH}) {
        if (rank() == 1) {
            const hy_field *fields = expected == HY_ERR_PEER ? nullptr : wider.data();
            REQUIRE(hy_halo_exchange(problem.halo, hy_solo(), fields, 1) != HY_OK);
        } else {
            const hy_status status = next_rank() == 1 || previous_rank() == 1 ? expected : HY_OK;
            open_and_contribute(rig, problem);
            REQUIRE(hy_halo_need(problem.halo, owned, owned, rig.place.stream) == status);
            REQUIRE(problem.end() == status);
            REQUIRE(mentions(rig.messages.take(expected), "rank 1") == (status != HY_OK));
        }
        REQUIRE(problem.rounds(2) == "");
    }
}

TEST_CASE("a need warns and times out like end, and names what it waits for", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    rig.ctx.may_leak = true; // a broken halo keeps its communicator
    hy_options options = named("pressure");
    options.warn_seconds = 0.01;
    options.deadline_seconds = 0.05;
    Problem problem(rig, one_way(link_points), {Kind()}, options);
    const bool sent = GENERATE(true, false);
    const int64_t points = !sent && GENERATE(false, true) ? 0 : owned;
    if (rank() == ranks() - 1) {
        const char *awaited = sent ? "rank 0 to send" : "own threads";
        REQUIRE_OK(problem.open(sent ? 0 : 1));
        REQUIRE_REFUSED(rig.messages, hy_halo_need(problem.halo, 0, points, nullptr), HY_ERR_TIMEOUT, "pressure",
                        awaited);
        REQUIRE_MENTIONS(rig.messages.take(HY_OK), "still waiting", awaited);
    }
    barrier();
}

TEST_CASE("a need outside an exchange, or with bad arguments, is refused") {
    Rig rig;
    Problem problem(rig, ring(link_points));
    const hy_box box{{0}, {1}};
    REQUIRE_REFUSED(rig.messages, hy_halo_need(problem.halo, 0, 1, nullptr), HY_ERR_STATE, "no exchange is in flight");
    REQUIRE_OK(hy_halo_accumulate_begin(problem.halo, hy_solo(), problem.fields.data(), 1, HY_MAX));
    REQUIRE_REFUSED(rig.messages, hy_halo_need(problem.halo, 0, 1, nullptr), HY_ERR_STATE, "no exchange is in flight");
    REQUIRE_OK(problem.end());
    const auto refused = [&](const std::function<hy_status()> &call, const char *words) {
        REQUIRE_OK(problem.begin());
        REQUIRE_REFUSED(rig.messages, call(), HY_ERR_ARGUMENT, words);
        REQUIRE(problem.end() == HY_ERR_ARGUMENT);
    };
    refused([&] { return hy_halo_need(problem.halo, 0, -1, nullptr); }, "negative");
    refused([&] { return hy_halo_need_box(problem.halo, &box, nullptr); }, "no grid");
    refused([&] { return hy_halo_need_field(problem.halo, 1, &box, nullptr); }, "no field 1");
    refused([&] { return hy_halo_need_field(problem.halo, 0, nullptr, nullptr); }, "NULL");
    REQUIRE(problem.rounds(2) == "");
}

TEST_CASE("a sent point that is contributed twice is an error, even if the total adds up") {
    Rig rig;
    Problem problem(rig, ring(link_points, true));
    REQUIRE_OK(problem.open(owned));
    REQUIRE_OK(hy_halo_contribute(problem.halo, 0, link_points + 1, nullptr));
    REQUIRE_REFUSED(rig.messages, hy_halo_contribute(problem.halo, link_points, link_points - 1, nullptr),
                    HY_ERR_MISMATCH, "twice");
    REQUIRE(problem.end() == HY_ERR_MISMATCH);
}
