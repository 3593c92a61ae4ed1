// halyard-bench collective.
#include "benchmarks.hpp"
#include "collective/methods.hpp"

namespace bench {
namespace {

struct Operation {
    const char *name;
    hy_operation operation;
};

// Collectives tune only their stores, so a few rounds warm a long one up.
Case case_of(const Session &session, const std::string &name, int64_t bytes, double seconds) {
    return {name, bytes, session.threads, seconds, 0.05, false};
}

void race_arrays(Session &session, const Case &what, const hy_operation &operation, int count) {
    Arrays arrays(session, operation, what.bytes / count, count);
    std::vector<hy_field> inputs, results;
    for (int a = 0; a < count; ++a) {
        inputs.push_back(field_in(session, arrays.input(a), arrays.input_points));
        results.push_back(field_in(session, arrays.result(a), arrays.result_points));
    }
    const hy_field *targets = operation.kind == HY_BROADCAST ? nullptr : results.data();

    Race race(session, what, arrays);
    enter_halyard(race, session, [&](hy_collective *collective, Thread me) {
        HY_CHECK(hy_collective_exchange(collective, me.team(), operation, inputs.data(), targets, count));
        if (session.device)
            session.device->finish();
    });
    enter_collective_peers(race, session, arrays);
    race.run();
}

} // namespace

void run_collective(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::any);
    const int64_t terms = line.integer("--terms", 10000000, 1, 1000000000, "of the dot product, over all ranks");
    line.finish("Times collectives on doubles. The cases are fused (200 arrays of 1 KiB), exact-dot, on the host\n"
                "one-sum and minimum-*, and each operation at several sizes, as in reduce-scatter-32KiB.");

    Session session(ctx, settings);
    if (session.ranks == 1)
        session.report.note("On one rank nothing travels: these times are the cost of a call and a copy.");
    if (!session.device && session.wants_case("one-sum"))
        race_one_sum(session, case_of(session, "one-sum", sizeof(double), 0.3));

    const std::array<Operation, 6> operations{{{"allreduce", hy_allreduce(HY_SUM)},
                                               {"reduce", hy_reduce(HY_SUM, 0)},
                                               {"reduce-scatter", hy_reduce_scatter(HY_SUM, nullptr)},
                                               {"allgather", hy_allgather(nullptr)},
                                               {"broadcast", hy_broadcast(0)},
                                               {"alltoall", hy_alltoall(nullptr, nullptr)}}};
    for (const auto &[name, operation] : operations)
        for (const int64_t bytes : {8, 512, 32 << 10, 1 << 20, 64 << 20})
            if (const Case what = case_of(session, name + ("-" + size_name(bytes)), bytes, 0.1);
                session.wants_case(what.name))
                race_arrays(session, what, operation, 1);

    for (const int64_t bytes : {8, 32 << 10, 1 << 20})
        if (const Case what = case_of(session, "minimum-" + size_name(bytes), bytes, 0.1);
            !session.device && session.wants_case(what.name))
            race_arrays(session, what, hy_allreduce(HY_MIN), 1);

    constexpr int fused_arrays = 200;
    if (session.wants_case("fused"))
        race_arrays(session, case_of(session, "fused", fused_arrays * 1024, 0.3), hy_allreduce(HY_SUM), fused_arrays);
    if (session.wants_case("exact-dot"))
        race_exact_dot(session, case_of(session, "exact-dot", 0, 0.5), terms);
    session.close();
}

} // namespace bench
