// halyard-info: what Halyard finds on this machine. Start it as the real job would be started. The routes that it
// prints are those that real rounds took, with their results checked.
#include "../common/executor.hpp"
#include "placement.hpp"

using namespace example;

namespace info {

constexpr int64_t points = 1024;
constexpr int rounds = 8; // enough for the routes to settle

std::string mpi_library() {
    std::vector<char> text(MPI_MAX_LIBRARY_VERSION_STRING);
    int length = 0;
    check_mpi(MPI_Get_library_version(text.data(), &length));
    std::string name(text.data());
    std::replace(name.begin(), name.end(), '\t', ' ');
    return name.substr(0, name.find_first_of(",\n"));
}

const char *level_name(int level) {
    return level == MPI_THREAD_MULTIPLE     ? "MPI_THREAD_MULTIPLE"
           : level == MPI_THREAD_SERIALIZED ? "MPI_THREAD_SERIALIZED"
           : level == MPI_THREAD_FUNNELED   ? "MPI_THREAD_FUNNELED"
                                            : "MPI_THREAD_SINGLE";
}

void report_gpu_awareness(const hy_survey &survey) {
    const auto say = [](const std::string &what, hy_answer answer) {
        report("gpu_aware_" + what, answer == HY_YES ? "yes" : answer == HY_NO ? "no" : "unknown");
    };
    say("claimed", survey.claimed);
    say("on_node", survey.on_node);
    say("off_node", survey.off_node);
    say("broadcast", survey.broadcast);
    say("allgather", survey.allgather);
    say("reduce", survey.reduce);
    say("allreduce", survey.allreduce);
    report("gpu_aware_reason", survey.gpu_aware_reason);
}

int64_t count_other_than(double expected, const Array<double> &array) {
    const std::vector<double> values = array.to_host();
    return array.size() - std::count(values.begin(), values.end(), expected);
}

// Collective. Sends an array to one rank and receives one from another. Gives the route of the first.
std::string try_halo(hy_context *ctx, const Executor &on, int to, int from, hy_switch lockstep, int64_t &wrong) {
    const int rank = rank_in();
    const hy_link send = hy_link_range(to, 0, points), recv = hy_link_range(from, 0, points);
    hy_options options = hy_options_default();
    options.lockstep = lockstep;
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, &options, &halo));
    for (int round = 1; round <= rounds && to != MPI_PROC_NULL; round++) {
        const Array<double> owned(on, std::vector<double>(points, rank * rounds + round));
        const Array<double> ghosts(on, std::vector<double>(points));
        hy_field field = owned.field(HY_F64);
        field.ghosts = ghosts.data();
        field.ghost_points = points;
        HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        wrong += count_other_than(from * rounds + round, ghosts);
    }
    hy_route route{HY_VIA_NONE, ""};
    HY_CHECK(hy_halo_route(halo, to, &route));
    HY_CHECK(hy_halo_destroy(halo));
    return describe(route);
}

// Collective. Rank 0 and `peer` swap arrays, each in its executor's space.
std::string try_link(hy_context *ctx, const Executor &here, const Executor &there, int peer, int64_t &wrong) {
    const int rank = rank_in();
    const int other = rank == 0 ? peer : rank == peer ? 0 : MPI_PROC_NULL;
    return try_halo(ctx, rank == 0 ? here : there, other, other, HY_DEFAULT, wrong);
}

// Collective. Every rank sends to the one `shift` after it, so that several links join rank 0's node to that one's.
std::string try_lockstep(hy_context *ctx, const Executor &on, int shift, int64_t &wrong) {
    const int rank = rank_in(), ranks = ranks_in();
    return try_halo(ctx, on, (rank + shift) % ranks, (rank + ranks - shift) % ranks, HY_ON, wrong);
}

// Collective. Sums or gathers ones over all ranks.
std::string try_collective(hy_context *ctx, const Executor &on, bool gather, int64_t &wrong) {
    hy_collective *coll = nullptr;
    HY_CHECK(hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, &coll));
    const Array<double> ones(on, std::vector<double>(points, 1));
    for (int round = 0; round < rounds; round++) {
        const Array<double> result(on, std::vector<double>(gather ? points * ranks_in() : points));
        const hy_field input = ones.field(HY_F64), output = result.field(HY_F64);
        const hy_operation operation = gather ? hy_allgather(nullptr) : hy_allreduce(HY_SUM);
        HY_CHECK(hy_collective_exchange(coll, hy_solo(), operation, &input, &output, 1));
        wrong += count_other_than(gather ? 1 : ranks_in(), result);
    }
    hy_route route{};
    HY_CHECK(hy_collective_route(coll, &route));
    HY_CHECK(hy_collective_destroy(coll));
    return describe(route);
}

// Tries rank 0's link to itself, to the first other rank on its node and to the first on another.
void report_routes(hy_context *ctx, const std::vector<Place> &places, const std::string &label, const Executor &here,
                   const Executor &there, int64_t &wrong) {
    const bool one_space = &here == &there;
    if (one_space)
        report(label + "_same_rank", try_link(ctx, here, there, 0, wrong));
    for (const bool near : {true, false}) {
        const auto peer = std::find_if(places.begin() + 1, places.end(),
                                       [&](const Place &place) { return (place.node == places[0].node) == near; });
        const auto rank = static_cast<int>(peer - places.begin());
        report(label + (near ? "_same_node" : "_other_node"),
               peer == places.end() ? "rank 0 has no such peer in this job" : try_link(ctx, here, there, rank, wrong));
        if (one_space && !near && peer != places.end())
            report(label + "_other_node_lockstep", try_lockstep(ctx, here, rank, wrong));
    }
    if (one_space) {
        report(label + "_allreduce", try_collective(ctx, here, false, wrong));
        report(label + "_allgather", try_collective(ctx, here, true, wrong));
    }
}

// Collective. The device that is built in, if every rank has one; otherwise the host, and the reason.
std::pair<std::string, std::string> best_space() {
#ifdef EXAMPLE_GPU_SPACE
    const std::string cause = why_unavailable(EXAMPLE_GPU_SPACE);
    if (over_ranks(MPI_MAX, cause.empty() ? 0 : 1) == 0)
        return {EXAMPLE_GPU_SPACE, ""};
    return {"host", cause.empty() ? "some ranks find no device" : cause};
#else
    return {"host", "built without CUDA and HIP"};
#endif
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string asked = line.choice("--space", {"auto", "host", "cuda", "hip"}, "the device to look at");
    line.finish(
        "Shows MPI, threads, binding and GPUs as Halyard sees them, and the route that each kind of link takes.");

    const auto [space, no_device] = asked == "auto" ? best_space() : std::make_pair(asked, std::string("--space host"));
    const Executor host(ctx, "host"), device(ctx, space);
    hy_survey survey{};
    HY_CHECK(hy_context_survey(ctx, MPI_COMM_WORLD, &survey));
    const std::vector<Place> places = gather_places(survey);
    if (rank_in() == 0)
        print_table(places);

    report("halyard", HALYARD_VERSION_STRING);
    report("mpi", mpi_library());
    report("thread_level", level_name(survey.thread_level));
    report("election", std::string(survey.main_thread != 0 ? "the main thread" : "the last thread to arrive") + " (" +
                           survey.election_reason + ")");
    report("ranks", ranks_in());
    report("nodes", survey.nodes);
    const std::vector<std::string> mistakes = binding_mistakes(places);
    report("binding_warnings", mistakes.size());
    for (const std::string &mistake : mistakes)
        report("warning", mistake);
    report("device", device.on_host() ? "none (" + no_device + ")" : space);

    int64_t wrong = 0;
    report_routes(ctx, places, "host", host, host, wrong);
    if (!device.on_host()) {
        report_gpu_awareness(survey);
        report_routes(ctx, places, "device", device, device, wrong);
        report_routes(ctx, places, "device_to_host", device, host, wrong);
    }
    report_wrong(wrong, "received values");
}

} // namespace info

int main(int argc, char **argv) {
    return run(argc, argv, info::program);
}
