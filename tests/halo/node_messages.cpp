// Under lockstep, the ranks of a node share one message to each other node. This needs three ranks or more. The nodes
// have two each, or the last has one.
#include "halo/testing.hpp"

#include <ctime>

using namespace hytest;

namespace {

Counter skipped_seconds;

constexpr int ranks_per_node = 2;

int node_of(int other) {
    return other / ranks_per_node;
}

int nodes() {
    return node_of(ranks() - 1) + 1;
}

// A rank on another node than this one's.
int far_rank() {
    return node_of(rank()) == 0 ? ranks() - 1 : 0;
}

Way on_nodes(hy_switch tune = HY_OFF) {
    Way chosen = way("two nodes");
    chosen.options.lockstep = HY_ON;
    chosen.options.ranks_per_node = ranks_per_node;
    chosen.options.tune = tune;
    return chosen;
}

// Every rank sends its first points to every other.
Pattern all_to_all(int64_t count) {
    Pattern pattern{Indices(ranks(), (ranks() + 1) * count), {}};
    for (int from = 0; from < ranks(); from++)
        for (int to = 0; to < ranks(); to++)
            if (from != to)
                pattern.edges.push_back({from, to, sequence(0, count), sequence((from + 1) * count, count)});
    return pattern;
}

int64_t sum_over_ranks(size_t mine) {
    auto sum = static_cast<int64_t>(mine);
    REQUIRE(PMPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
    return sum;
}

} // namespace

// Lets a test make a round seem long.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker sets these names
extern "C" int __real_clock_gettime(clockid_t clock, timespec *now);
extern "C" int __wrap_clock_gettime(clockid_t clock, timespec *now);
extern "C" int __wrap_clock_gettime(clockid_t clock, timespec *now) {
    const int result = __real_clock_gettime(clock, now);
    now->tv_sec += skipped_seconds.get();
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST_CASE("one message goes from each node to each other, and its ranks share the receiving") {
    Rig rig(on_nodes());
    Problem problem(rig, all_to_all(30), {{HY_F64, 2}, {HY_I8}});
    REQUIRE(problem.settle() == "");
    mpi::Log log;
    REQUIRE(problem.rounds(1, GENERATE(1, 3)) == "");
    REQUIRE(sum_over_ranks(log.take_sends().size()) == nodes() * (nodes() - 1));
    const bool alone = rank() == ranks() - 1 && rank() % ranks_per_node == 0;
    REQUIRE(static_cast<int>(log.take_receives().size()) <= (alone ? nodes() - 1 : nodes() / ranks_per_node));
    REQUIRE(problem.halo.route(far_rank()).transport == HY_VIA_NODE);
    REQUIRE_MENTIONS(problem.halo.route(far_rank()).reason, "lockstep");
}

TEST_CASE("the rank that completes a node message sends it") {
    Rig rig(on_nodes());
    Problem problem(rig, all_to_all(30));
    REQUIRE(problem.settle() == "");
    const int last = GENERATE(0, 1);
    mpi::Log log;
    problem.fields.fill();
    if (rank() != last)
        REQUIRE_OK(problem.begin());
    barrier();
    if (rank() == last)
        REQUIRE_OK(problem.begin());
    REQUIRE_OK(problem.end());
    REQUIRE(problem.check_exchanged() == "");
    if (node_of(rank()) == 0)
        REQUIRE(static_cast<int>(log.take_sends().size()) == (rank() == last ? nodes() - 1 : 0));
}

TEST_CASE("long messages go directly, and short ones on the same halo share") {
    Rig rig(on_nodes());
    const Pattern pattern = all_to_all(1024);
    Problem problem(rig, pattern, {{HY_F64, 2}});
    Fields longer(rig.place, pattern, {{HY_F64, 2}, {HY_I8}}, 1);
    for (int turn = 0; turn < 3; turn++) {
        REQUIRE(exchange_rounds(problem.halo, longer, 1) == "");
        REQUIRE(problem.halo.route(far_rank()).transport == HY_VIA_MPI);
        REQUIRE(problem.rounds(1) == "");
        REQUIRE(problem.halo.route(far_rank()).transport == (turn == 0 ? HY_VIA_MPI : HY_VIA_NODE));
    }
}

TEST_CASE("lockstep holds only if every rank turns it on") {
    Way chosen = on_nodes();
    const hy_switch odd_one = GENERATE(HY_DEFAULT, HY_OFF);
    if (rank() == 1)
        chosen.options.lockstep = odd_one;
    Rig rig(chosen);
    Problem problem(rig, all_to_all(30));
    REQUIRE(problem.settle() == "");
    REQUIRE(problem.halo.route(far_rank()).transport == HY_VIA_MPI);
}

TEST_CASE("two nodes adopt the way that a trial finds faster, even if only one of their ranks has seen that") {
    Rig rig(on_nodes(HY_ON));
    Problem problem(rig, all_to_all(4));
    constexpr int period = 4096;
    // The second trial must overturn the first, and by less than that was won.
    const hy_transport first = GENERATE(HY_VIA_NODE, HY_VIA_MPI),
                       second = first == HY_VIA_MPI ? HY_VIA_NODE : HY_VIA_MPI;
    const int trials = ranks() == 3 && first == HY_VIA_MPI ? 2 : 1;
    for (int round = 1; round <= (trials - 1) * period + 50; round++) {
        const int step = round % period;
        const hy_transport faster = round < period ? first : second;
        const hy_transport tried = step >= 20 && step < 32 ? HY_VIA_MPI : HY_VIA_NODE;
        if (step > 50) {
            must(problem.exchange());
            continue;
        }
        problem.fields.fill();
        REQUIRE_OK(problem.begin());
        if (rank() == 1 && tried != faster)
            skipped_seconds.add(round < period ? 100 : 50);
        REQUIRE_OK(problem.end());
        REQUIRE(problem.check_exchanged() == "");
        if (step >= 8)
            REQUIRE(problem.halo.route(far_rank()).transport == (step <= 45 ? tried : faster));
    }
}

TEST_CASE("ranks that share a message are told of a mismatch or a failure, and go on") {
    Rig rig(on_nodes());
    const Pattern pattern = all_to_all(600);
    Problem problem(rig, pattern);
    // One set that shares, and one that is too long to.
    Fields other(rig.place, pattern, {{HY_F64, GENERATE(2, 9)}}, 1);
    REQUIRE(exchange_rounds(problem.halo, other, 2) == "");
    REQUIRE(problem.rounds(2) == "");

    Fields &fields = rank() == 1 ? other : problem.fields;
    other.fill();
    problem.fields.fill();
    REQUIRE_REFUSED(rig.messages, hy_halo_exchange(problem.halo, hy_solo(), fields.data(), 1), HY_ERR_MISMATCH,
                    "component", rank() == 1 ? "but rank" : "but rank 1");
    if (rank() != 1)
        REQUIRE(fields.differences_from_old_or_new() == "");
    REQUIRE(problem.rounds(2) == "");

    const hy_status status = hy_halo_exchange(problem.halo, hy_solo(), rank() == 1 ? nullptr : fields.data(), 1);
    REQUIRE_REFUSED(rig.messages, status, rank() == 1 ? HY_ERR_ARGUMENT : HY_ERR_PEER, rank() == 1 ? "NULL" : "rank 1");
    REQUIRE(problem.rounds(2) == "");
    REQUIRE(problem.halo.route(far_rank()).transport == HY_VIA_NODE);
}

TEST_CASE("a round that overflows a buffer on one rank is repeated without upsetting the node's count") {
    Rig rig(on_nodes());
    Problem problem(rig, all_to_all(5));
    REQUIRE(problem.settle() == "");
    const std::vector<int64_t> capacities(ranks() - 1, 1);
    for (int64_t wanted = rank() == 1 ? 2 : 1; wanted > 0; wanted--) {
        hy_buffer buffer{};
        REQUIRE_OK(hy_halo_open_buffers(problem.halo, hy_solo(), problem.fields.data(), capacities.data(), 1));
        REQUIRE_OK(hy_halo_send_buffer(problem.halo, 0, &buffer));
        REQUIRE((hy_buffer_reserve(&buffer, wanted) != nullptr) == (wanted == 1));
        REQUIRE_OK(hy_halo_contribute(problem.halo, 0, 1, nullptr));
        REQUIRE(problem.end() == (wanted == 1 ? HY_OK : HY_ERR_OVERFLOW));
    }
    REQUIRE(problem.rounds(3) == "");
    REQUIRE(problem.halo.route(far_rank()).transport == HY_VIA_NODE);
}

TEST_CASE("a rank that breaks the promise of lockstep is named, also by one that is not its peer") {
    Way chosen = on_nodes();
    chosen.options.warn_seconds = -1;
    Rig rig(chosen);
    rig.ctx.may_leak = true; // a broken halo keeps its communicators
    const Pattern pattern{Indices(ranks(), 3), {{0, 2, {0}, {1}}, {1, 2, {0}, {2}}, {2, 0, {0}, {1}}}};
    hy_options options = named("density");
    options.deadline_seconds = rank() == 0 || rank() == 2 ? 1.0 : -1;
    barrier();
    Problem problem(rig, pattern, {Kind()}, options);
    REQUIRE(problem.rounds(2) == "");
    if (rank() == 0) {
        REQUIRE_OK(problem.exchange()); // rank 2 has sent all that this round needs
        REQUIRE_REFUSED(rig.messages, problem.exchange(), HY_ERR_TIMEOUT, "density", "rank 1 to join", "lockstep");
    } else if (rank() == 2) {
        problem.fields.fill();
        REQUIRE_REFUSED(rig.messages, problem.exchange(), HY_ERR_TIMEOUT, "density", "rank 1's node", "lockstep");
        REQUIRE(problem.fields.differences() == "");
    }
    barrier();
}

TEST_CASE("whichever allocation or mapping fails, node messages are made on all ranks or on none", "[faults]") {
    Rig rig(on_nodes());
    const Pattern pattern = all_to_all(5);
    Fields fields(rig.place, pattern);
    const int victim = GENERATE(0, 1);
    int shared = 0, direct = 0;
    for (int64_t skip = 0, failed = 1; failed != 0; skip++) {
        Halo halo;
        if (rank() == victim)
            os::calls().fail_once("", skip);
        const hy_status status = Links(pattern).create(rig.ctx, nullptr, halo.out());
        failed = on_any_rank(os::calls().restore()) ? 1 : 0;
        REQUIRE(same_on_all_ranks(status));
        if (status != HY_OK) {
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_MEMORY, "memory");
            continue;
        }
        REQUIRE(exchange_rounds(halo, fields, 2) == "");
        const hy_transport transport = halo.route(far_rank()).transport;
        REQUIRE(same_on_all_ranks(transport));
        ++(transport == HY_VIA_NODE ? shared : direct);
    }
    REQUIRE(shared > 0);
    REQUIRE(direct > 0);
}
