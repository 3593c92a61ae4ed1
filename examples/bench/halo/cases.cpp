// halyard-bench halo, grid and cluster.
#include "benchmarks.hpp"
#include "core/timer.hpp"
#include "halo/matrix.hpp"
#include "halo/methods.hpp"

namespace bench {
namespace {

constexpr int max_fields = 64;

struct OnDevice {
    int steps;
    bool one_rank;
};

OnDevice device_options(example::CommandLine &line, const Settings &settings) {
    const auto steps = static_cast<int>(
        line.integer("--steps", 1, 1, 1000, "on a device, above 1: time this many updates and exchanges in a row"));
    const bool one_rank = line.flag("--one-gpu-rank", "only rank 0 has its fields on the device");
    if ((steps > 1 || one_rank) && settings.space == "host")
        throw example::UsageError(std::string(one_rank ? "--one-gpu-rank" : "--steps") + " needs --space cuda or hip");
    return {steps, one_rank};
}

// Collective. There is no case if no rank sends anything.
std::optional<Case> case_of(Session &session, const std::string &name, double seconds, const Pattern &pattern,
                            int fields) {
    const double points = largest(session.comm, static_cast<double>(pattern.sent_points()));
    if (points == 0) {
        session.report.note(name + " has no ghosts on " + std::to_string(session.ranks) + " rank(s), and is left out.");
        return {};
    }
    return Case{name, static_cast<int64_t>(points) * fields * int64_t{sizeof(double)}, session.threads, seconds};
}

void race(Session &session, const std::string &name, double seconds, OnDevice device, const Pattern &pattern,
          int fields, const Pattern *planes = nullptr) {
    if (std::optional<Case> what = case_of(session, name, seconds, pattern, fields)) {
        what->calls = device.steps;
        const auto run = !session.device ? race_on_host : device.one_rank ? race_with_hosts : race_on_device;
        run(session, *what, pattern, fields, planes);
    }
}

void note_one_rank(Session &session) {
    if (session.ranks == 1)
        session.report.note(
            "One rank is its own neighbour: Halyard copies directly, and the peers send to themselves.");
}

} // namespace

void run_halo(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::any);
    const OnDevice device = device_options(line, settings);
    const bool shuffled = line.flag("--shuffle", "list a ring's points in random order, not ascending");
    const auto only = static_cast<int>(line.integer("--fields", 0, 0, max_fields, "fields at once; 0 for 1 and 5"));
    const std::string partition = example::partition_option(line);
    const example::MatrixSource source{partition, 0, line.positional("FILE.mtx", "also time this matrix's halo")};
    line.finish("Times irregular halo exchanges. Case ring-512x5 sends 512 points of 5 fields to each of two\n"
                "neighbours; a matrix adds the cases NAMEx1 and NAMEx5.");

    std::optional<Pattern> of_matrix;
    if (!source.path.empty())
        of_matrix = matrix_pattern(example::load_matrix(source, example::Need::square), MPI_COMM_WORLD);
    Session session(ctx, settings);
    note_one_rank(session);
    constexpr double seconds = 0.5;
    for (const int fields : only ? std::vector<int>{only} : std::vector<int>{1, 5}) {
        for (const int64_t count : {16, 64, 512, 4096, 32768, 262144})
            if (const std::string name = ring_name(count, fields); session.wants_case(name))
                race(session, name, seconds, device, ring_pattern(session.rank, session.ranks, count, shuffled),
                     fields);
        if (const std::string name = matrix_name(source) + "x" + std::to_string(fields);
            of_matrix && session.wants_case(name))
            race(session, name, seconds, device, *of_matrix, fields);
    }
    session.close();
}

void run_grid(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::any);
    const OnDevice device = device_options(line, settings);
    const auto fields = static_cast<int>(line.integer("--fields", 1, 1, max_fields, "fields at once"));
    const bool keep_edges = line.flag("--keep-edges", "let no method send whole planes, which overwrite edges");
    line.finish("Times the exchange of a grid's faces. In case cube-64-w3-fast each rank has 64^3 cells with 3 layers\n"
                "of ghosts, and the ranks form a periodic row along the axis that is slow, mid or fast in memory.");

    Session session(ctx, settings);
    note_one_rank(session);
    constexpr double seconds = 0.15;
    constexpr std::array<const char *, 3> axes{"slow", "mid", "fast"};
    for (int axis = 0; axis < 3; ++axis)
        for (const int width : {1, 3})
            for (const int64_t cells : {16, 32, 64, 128, 256}) {
                const std::string name =
                    "cube-" + std::to_string(cells) + "-w" + std::to_string(width) + "-" + axes.at(axis);
                if (!session.wants_case(name))
                    continue;
                Pattern cubes = cube_pattern(session.rank, session.ranks, cells, width, axis);
                const bool whole = axis == 0 && !keep_edges;
                const Pattern planes = whole ? whole_planes(cubes) : Pattern{};
                if (whole && cubes.grid)
                    cubes.grid->whole_planes = 1 + axis;
                race(session, name, seconds, device, cubes, fields, whole ? &planes : nullptr);
            }
    session.close();
}

void run_cluster(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    const auto only = static_cast<int>(line.integer("--fields", 0, 0, max_fields, "fields at once; 0 for 1 and 5"));
    const auto width = static_cast<int>(line.integer("--width", 1, 1, 8, "layers of ghosts"));
    const std::string partition = example::partition_option(line);
    const example::MatrixSource source{partition, 0, line.positional("FILE.mtx", "also time this matrix's halo")};
    line.finish("Times the exchange of a whole periodic 3D decomposition, with edges and corners. In case cube-16x5\n"
                "each rank has 16^3 cells of 5 fields; a matrix adds the cases NAMEx1 and NAMEx5.");

    std::optional<Pattern> of_matrix;
    if (!source.path.empty())
        of_matrix = matrix_pattern(example::load_matrix(source, example::Need::square), MPI_COMM_WORLD);
    Session session(ctx, settings);
    std::array<int, 3> parts{};
    check(MPI_Dims_create(session.ranks, 3, parts.data()));
    session.report.add_key("nodes", std::to_string(session.survey.nodes));
    session.report.add_key("decomposition", std::to_string(parts[0]) + " x " + std::to_string(parts[1]) + " x " +
                                                std::to_string(parts[2]));

    const auto measure = [&](const std::string &name, const Pattern &pattern, int fields) {
        constexpr double seconds = 0.4, warm_seconds = 0.05;
        if (std::optional<Case> what = case_of(session, name, seconds, pattern, fields)) {
            what->warm_seconds = warm_seconds;
            race_on_cluster(session, *what, pattern, fields);
        }
    };
    for (const int fields : only ? std::vector<int>{only} : std::vector<int>{1, 5}) {
        const std::string suffix = "x" + std::to_string(fields);
        for (const int64_t cells : {8, 16, 32, 64})
            if (const std::string name = "cube-" + std::to_string(cells) + suffix; session.wants_case(name))
                measure(name, decomposition_pattern(session.rank, parts, cells, width, true), fields);
        if (const std::string name = matrix_name(source) + suffix; of_matrix && session.wants_case(name))
            measure(name, *of_matrix, fields);
    }
    session.close();
}

} // namespace bench
