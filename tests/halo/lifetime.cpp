// What halos take and give back over a long run.
#include "halo/testing.hpp"

#include <filesystem>

using namespace hytest;

namespace {

int64_t takings() {
    int64_t count = os::calls().count() + mpi::communicators_made();
    for (const char *name : {"allocate", "pin", "event_create", "stream_create", "ipc_export", "ipc_open"})
        count += fake::device().calls.count(name);
    return count;
}

// The memory files that this process has open.
std::vector<std::filesystem::path> open_segments() {
    std::vector<std::filesystem::path> found;
    std::error_code gone;
    for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
        if (mentions(std::filesystem::read_symlink(entry, gone), "memfd:halyard"))
            found.push_back(entry.path());
    return found;
}

} // namespace

TEST_CASE("steady state allocates nothing, whatever the verb and the team") {
    Rig rig(EACH(all_ways()));
    const Pattern pattern = ring(200);
    Problem problem(rig, pattern, {{HY_F64}, {HY_I32, 3}});
    Fields other(rig.place, pattern, std::vector<Kind>(8, {HY_I16}));
    const int64_t capacities[] = {50, 80};
    const auto cycle = [&](hy_team team) {
        must(problem.exchange(team));
        must(hy_halo_begin(problem.halo, team, other.data(), other.size()));
        must(problem.end(team));
        must(hy_halo_assemble(problem.halo, team, other.data(), 1, HY_SUM));
        for (const bool by_hand : {false, true}) {
            must(by_hand ? hy_halo_open_buffers(problem.halo, team, other.data(), capacities, 400)
                         : problem.open(400, team));
            must(hy_halo_contribute(problem.halo, team.thread * 400 / team.size, 400 / team.size, rig.place.stream));
            must(problem.end(team));
        }
        return HY_OK;
    };
    const auto cycles = [&](int count) {
        for (int k = 0; k < count; k++) {
            REQUIRE_OK(on_team(1 + k % 2, cycle));
            if (rig.place.device != nullptr)
                rig.place.device->synchronise(rig.place.stream);
        }
    };
    cycles(4);
    // Whether a rank gets to read its peers' fields is a race, unless it ends first; and its first read allocates.
    for (int first = 0; first < ranks() && rig.way.shared; first++) {
        REQUIRE_OK(hy_halo_accumulate_begin(problem.halo, hy_solo(), other.data(), 1, HY_SUM));
        barrier();
        if (rank() == first)
            REQUIRE_OK(problem.end());
        barrier();
        if (rank() != first)
            REQUIRE_OK(problem.end());
    }
    cycles(4);
    const int64_t before = takings();
    cycles(4);
    REQUIRE(takings() == before);
    REQUIRE(problem.rounds(1) == "");
}

TEST_CASE("steady state copies no index list to the device") {
    Rig rig(way("IPC"));
    Problem problem(rig, ring(200), std::vector<Kind>(GENERATE(1, 20)));
    REQUIRE(problem.settle() == "");
    const int64_t before = fake::device().calls.count("copy");
    REQUIRE(problem.settle() == "");
    REQUIRE(fake::device().calls.count("copy") == before);
}

TEST_CASE("halos come and go without end, within the tags and communicators that MPI has") {

    // The long form outruns the least MPI_TAG_UB; the quick one shows that tags are used again.
    const mpi::Pretend few_tags({mpi::aware_none, INT64_MAX, static_cast<int>(repeats(255, 32767))});
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const Pattern pattern = ring(1);
    Fields fields(rig.place, pattern);
    int64_t communicators = 0;
    int64_t heap = 0;
    for (int64_t k = 0; k < repeats(120, 40000); k++) {
        REQUIRE(exchange_rounds(Halo(rig.ctx, pattern), fields, 1 + static_cast<int>(k % 4)) == "");
        if (k == 50) {
            communicators = mpi::communicators_made();
            heap = os::heap_bytes();
        }
    }
    REQUIRE(mpi::communicators_made() == communicators);
    REQUIRE(os::heap_bytes() < heap + (64 << 10));
}

TEST_CASE("very many live halos work, or are refused alike on all ranks") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    const Pattern pattern = ring(1);
    Fields fields(rig.place, pattern);
    std::list<Halo> halos;
    hy_status status = HY_OK;
    while (status == HY_OK && static_cast<int64_t>(halos.size()) < repeats(100, 10000))
        status = Links(pattern).create(rig.ctx, nullptr, halos.emplace_back().out());
    REQUIRE(same_on_all_ranks(static_cast<int64_t>(halos.size())));
    if (status != HY_OK) {
        REQUIRE(halos.size() > 3000);
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_MEMORY, "destroy");
        halos.pop_back();
    }
    for (const Halo *halo : {&halos.front(), &halos.back()})
        REQUIRE(exchange_rounds(*halo, fields, 4) == "");
}

TEST_CASE("communicators that come and go leave nothing behind, also with the report") {
    Way chosen = way("shared memory");
    chosen.options.report = GENERATE(HY_OFF, HY_ON);
    Rig rig(chosen);
    const Pattern pattern = ring(1);
    Fields fields(rig.place, pattern);
    const int64_t before = mpi::live_communicators();
    for (int64_t k = 0; k < repeats(20, 5000); k++) {
        Halo halo;
        REQUIRE_OK(Links(pattern).create(rig.ctx, nullptr, halo.out(), mpi::Split(0)));
        REQUIRE(exchange_rounds(halo, fields, 4) == "");
        REQUIRE(mpi::live_communicators() - before <= 12);
    }
    REQUIRE_OK(rig.ctx.destroy());
    const std::string report = rig.messages.take(HY_OK);
    int64_t lines = 0;
    for (size_t at = 0; (at = report.find("report: 4 calls", at + 1)) != std::string::npos;)
        lines++;
    REQUIRE(lines == (chosen.options.report == HY_ON && rank() == 0 ? repeats(20, 5000) : 0));
}

TEST_CASE("destruction is local, and a peer may still be reading", "[peers][gpu]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = ring(3000);
    for (int rounds = 0; rounds < 5; rounds += 2) {
        Problem problem(rig, pattern);
        REQUIRE(problem.rounds(rounds) == "");
        problem.fields.fill();
        REQUIRE_OK(problem.begin());
        if (rank() != 0) {
            int done = 0;
            wait_until([&] { return hy_halo_test(problem.halo, &done) != HY_OK || done != 0; });
            barrier();
        }
        REQUIRE_OK(problem.end());
        problem.halo.reset();
        if (rank() == 0)
            barrier();
        REQUIRE(problem.check_exchanged() == "");
    }
}

TEST_CASE("new buffers never show old data, with many alive and the pool trimmed in between", "[gpu]") {
    Rig rig(way("IPC"));
    const Pattern pattern = ring(64);
    Fields fields(rig.place, pattern);
    std::vector<Halo> halos(static_cast<size_t>(real_device() ? 6 : 18));
    for (int64_t k = 0; k < repeats(50, 2000); k++) {
        Halo &halo = halos[k % halos.size()];
        halo.reset();
        REQUIRE_OK(hy_space_trim(rig.place.space));
        REQUIRE_OK(Links(pattern).create(rig.ctx, nullptr, halo.out()));
        REQUIRE(exchange_rounds(halo, fields, 4) == "");
    }
}

TEST_CASE("cycles of creation, exchange and destruction reuse their device memory") {
    Rig rig(way(GENERATE("IPC", "staged")));
    const Pattern pattern = ring(repeats(2000, 1 << 20), true);
    Fields fields(rig.place, pattern);
    const auto cycles = [&](int64_t count) {
        for (int64_t k = 0; k < count; k++) {
            REQUIRE(exchange_rounds(Halo(rig.ctx, pattern), fields, 4) == "");
            barrier();
        }
    };
    cycles(4);
    const int64_t allocations = fake::device().calls.count("allocate");
    const int64_t bytes = fake::device().held.bytes.get();
    cycles(repeats(24, 1000));
    // A rank that is ahead may need a second set of blocks, once, while its peers still map the first.
    REQUIRE(fake::device().calls.count("allocate") - allocations <= 4);
    REQUIRE(fake::device().held.bytes.get() <= 3 * bytes);
}

TEST_CASE("a halo that outlives its context can only be destroyed") {
    Rig rig(EACH(main_ways()));
    if (rig.way.shared)
        rig.place = Place(); // shared blocks would go with the context
    Problem problem(rig, ring(10));
    REQUIRE(problem.settle() == "");
    REQUIRE_OK(rig.ctx.destroy());
    problem.fields[0].space = nullptr;
    REQUIRE_REFUSED(rig.messages, problem.exchange(), HY_ERR_STATE, "destroyed");
}

TEST_CASE("segments are private to the user", "[peers]") {
    Rig rig;
    Problem problem(rig, ring(30000));
    problem.fields.fill();
    REQUIRE_OK(problem.begin());
    const std::vector<std::filesystem::path> segments = open_segments();
    REQUIRE(!segments.empty());
    using std::filesystem::perms;
    for (const std::filesystem::path &segment : segments)
        REQUIRE((status(segment).permissions() & (perms::group_all | perms::others_all)) == perms::none);
    REQUIRE_OK(problem.end());
    REQUIRE(problem.check_exchanged() == "");
}
