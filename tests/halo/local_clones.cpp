// Further rounds in flight, on clones that each rank makes by itself.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

hy_halo *clone_of(hy_halo *halo, int k) {
    hy_halo *clone = nullptr;
    must(hy_halo_local_clone(halo, k, &clone), "hy_halo_local_clone");
    return clone;
}

} // namespace

TEST_CASE("local clones are made with no call to MPI, and their rounds begun and ended in any order", "[gpu]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = ring(50, true);
    const Halo halo(rig.ctx, pattern);
    std::vector<int> numbers{0, 1, 2, HY_MAX_LOCAL_CLONES - 1};
    std::map<int, Fields> fields;
    for (const int k : numbers)
        fields.try_emplace(k, rig.place, pattern, std::vector<Kind>{Kind()}, k);
    Random own(rank());
    for (int round = 0; round < 4; round++) {
        own.shuffle(numbers);
        for (const int k : numbers) {
            const int64_t calls = mpi::calls().count();
            hy_halo *clone = clone_of(halo, k);
            REQUIRE(mpi::calls().count() == calls);
            fields.at(k).fill();
            REQUIRE_OK(hy_halo_begin(clone, hy_solo(), fields.at(k).data(), 1));
        }
        own.shuffle(numbers);
        for (const int k : numbers) {
            REQUIRE_OK(hy_halo_end(clone_of(halo, k), hy_solo()));
            fields.at(k).expect_exchange();
            REQUIRE(fields.at(k).differences() == "");
        }
    }
}

TEST_CASE("threads that ask for one local clone at once get the same", "[threads]") {
    Rig rig;
    const Halo halo(rig.ctx, ring(5));
    const Jitter jitter;
    std::vector<hy_halo *> found(4);
    REQUIRE_OK(on_team(4, [&](hy_team team) { return hy_halo_local_clone(halo, 3, &found[team.thread]); }));
    REQUIRE(found == std::vector<hy_halo *>(4, clone_of(clone_of(halo, 1), 3)));
    REQUIRE(clone_of(found[0], 0) == halo);
}

TEST_CASE("local clones go with their halo, used or not, and the next halo can take their tags") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    int64_t blocks = 0;
    for (int cycle = 0; cycle < 4; cycle++) {
        Problem problem(rig, ring(50));
        barrier();
        // Creation has freed what the peers had let go of.
        REQUIRE((cycle < 2 || os::heap_blocks() == blocks));
        blocks = os::heap_blocks();
        REQUIRE(exchange_rounds(clone_of(problem.halo, 1), problem.fields, 2) == "");
        for (int k = 2; k < 12 && rank() == 0; k++)
            (void)clone_of(problem.halo, k);
        problem.halo.reset();
        barrier();
    }
}

TEST_CASE("a local clone cannot be destroyed by itself, nor its halo while it has a round in flight") {
    Rig rig;
    Problem problem(rig, ring(5), {Kind()}, named("flux"));
    hy_halo *clone = nullptr;
    for (const int k : {-1, HY_MAX_LOCAL_CLONES})
        REQUIRE_REFUSED(rig.messages, hy_halo_local_clone(problem.halo, k, &clone), HY_ERR_ARGUMENT, "0 to 63");
    clone = clone_of(problem.halo, 7);
    REQUIRE_REFUSED(rig.messages, hy_halo_destroy(clone), HY_ERR_ARGUMENT, "goes with its halo");
    REQUIRE_OK(hy_halo_begin(clone, hy_solo(), problem.fields.data(), 1));
    REQUIRE_REFUSED(rig.messages, hy_halo_destroy(problem.halo), HY_ERR_STATE, "\"flux\"[7]", "in flight");
    REQUIRE_OK(hy_halo_end(clone, hy_solo()));
}

TEST_CASE("an MPI with too few tags for local clones is named as the cause") {
    mpi::Pretend::Traits traits;
    traits.tag_limit = 32767;
    const mpi::Pretend pretend(traits);
    Context ctx;
    const Halo halo(ctx, ring(5));
    hy_halo *clone = nullptr;
    REQUIRE_REFUSED(ctx.messages, hy_halo_local_clone(halo, 1, &clone), HY_ERR_MEMORY, "tags", "hy_halo_clone");
}

TEST_CASE("a local clone that finds no memory can be asked for again", "[faults]") {
    Rig rig;
    int64_t skip = 0;
    for (bool failed = true; failed; skip++) {
        Problem problem(rig, ring(5));
        hy_halo *clone = nullptr;
        if (rank() == 0)
            os::calls().fail_once("", skip);
        const hy_status status = hy_halo_local_clone(problem.halo, 1, &clone);
        failed = on_any_rank(os::calls().restore());
        if (status != HY_OK)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_MEMORY, "memory");
        REQUIRE(exchange_rounds(clone_of(problem.halo, 1), problem.fields, 2) == "");
    }
    REQUIRE(skip > 3);
}

TEST_CASE("the report counts the rounds of local clones with their halo's") {
    hy_options options{};
    options.report = HY_ON;
    Context ctx(options);
    {
        const Halo halo(ctx, ring(5));
        Fields fields(Place(), ring(5));
        REQUIRE(exchange_rounds(halo, fields, 2) == "");
        REQUIRE(exchange_rounds(clone_of(halo, 1), fields, 3) == "");
    }
    REQUIRE_OK(ctx.destroy());
    if (rank() == 0)
        REQUIRE_MENTIONS(ctx.messages.take(HY_OK), "halo 1: report: 5 calls");
}

TEST_CASE("a rank that waits on a local clone which its peer never used gets no other halo's data", "[peers]") {
    Rig rig;
    rig.ctx.may_leak = true; // a broken halo keeps its communicator
    hy_options options{};
    options.deadline_seconds = rank() == ranks() - 1 ? 0.05 : 0;
    Problem dropped(rig, one_way(5), {Kind()}, options), other(rig, one_way(5), {Kind()}, hy_options(), 1);
    hy_halo *clone = clone_of(dropped.halo, 1);
    int done = 0;
    dropped.fields.fill();
    other.fields.fill();
    barrier();
    if (rank() == ranks() - 1) {
        REQUIRE_OK(hy_halo_begin(clone, hy_solo(), dropped.fields.data(), 1));
        REQUIRE_OK(hy_halo_test(clone, &done));
    }
    barrier();
    if (rank() == 0)
        dropped.halo.reset();
    REQUIRE(exchange_rounds(clone_of(other.halo, 1), other.fields, 1) == "");
    if (rank() == ranks() - 1) {
        REQUIRE_REFUSED(rig.messages, hy_halo_end(clone, hy_solo()), HY_ERR_TIMEOUT, "rank 0");
        REQUIRE(dropped.fields.differences() == "");
    }
}
