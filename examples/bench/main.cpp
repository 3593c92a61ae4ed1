// halyard-bench: times Halyard beside other ways to do the same job. docs/benchmarks.md describes the method.
#include "benchmarks.hpp"
#include "core/session.hpp"
#include "program.hpp"

namespace {

struct Benchmark {
    const char *name, *subject;
    void (*run)(hy_context *, example::CommandLine &);
};

constexpr std::array<Benchmark, 13> benchmarks{{
    {"halo", "irregular halos: rings, and those of a matrix", bench::run_halo},
    {"grid", "faces of a structured grid", bench::run_grid},
    {"cluster", "a whole 3D decomposition with corners, for many ranks and nodes", bench::run_cluster},
    {"blocks", "many blocks a rank, and the time to make their halo", bench::run_blocks},
    {"transpose", "a cube from one set of pencils to the next", bench::run_transpose},
    {"migrate", "items to new owners", bench::run_migrate},
    {"sizes", "points of varying size, while those sizes change", bench::run_sizes},
    {"contribute", "contribution against begin, on an unevenly loaded team", bench::run_contribute},
    {"step", "a whole stencil step, with needs and contributions", bench::run_step},
    {"collective", "reductions and gathers, fused arrays, the exact dot product", bench::run_collective},
    {"pool", "warm allocations", bench::run_pool},
    {"setup", "time and memory to make a halo from ids", bench::run_setup},
    {"cg", "a whole iteration of conjugate gradients", bench::run_cg},
}};

void list_benchmarks(hy_context *, example::CommandLine &line) {
    std::string names, table;
    for (const Benchmark &benchmark : benchmarks) {
        std::string name = benchmark.name;
        names += (names.empty() ? "" : ", ") + name;
        name.resize(12, ' ');
        table += "\n  " + name + benchmark.subject;
    }
    const std::string word = line.positional("BENCHMARK", "comes first; BENCHMARK --help lists its options");
    if (word.empty())
        line.finish("Times Halyard beside other ways to do the same job.\n" + table);
    throw example::UsageError("the first argument must name a benchmark: " + names);
}

// What a program with this many threads would ask for. A higher level makes some MPIs lock in every call.
int thread_level(int argc, char **argv, const std::string &benchmark) {
    example::CommandLine line(argc, argv);
    const int asked = bench::thread_level_option(line);
    if (asked >= 0)
        return asked;
    const std::string space = line.text("--space", "", "");
    const bool on_device = !space.empty() && space != "host";
    const bool alone = benchmark != "pool" && (on_device || example::max_threads() == 1);
    return alone ? MPI_THREAD_SINGLE : MPI_THREAD_SERIALIZED;
}

} // namespace

int main(int argc, char **argv) {
    const std::string name = argc > 1 ? argv[1] : "";
    const auto *chosen = std::find_if(benchmarks.begin(), benchmarks.end(),
                                      [&](const Benchmark &benchmark) { return name == benchmark.name; });
    int provided = 0;
    bench::check(MPI_Init_thread(nullptr, nullptr, thread_level(argc, argv, name), &provided));

    int status = 0;
    if (chosen == benchmarks.end()) {
        status = example::run(argc, argv, list_benchmarks);
    } else {
        std::string program = "halyard-bench " + name;
        std::vector<char *> words(argv + 1, argv + argc);
        words.front() = program.data();
        status = example::run(argc - 1, words.data(), chosen->run);
    }
    return MPI_Finalize() == MPI_SUCCESS ? status : 1;
}
