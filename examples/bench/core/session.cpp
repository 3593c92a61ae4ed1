#include "core/session.hpp"

#include "core/timer.hpp"
#include "program.hpp"

#include <fnmatch.h>

#include <set>

namespace bench {
namespace {

struct Level {
    const char *name;
    int value;
};
constexpr std::array<Level, 5> levels{{{"auto", -1},
                                       {"single", MPI_THREAD_SINGLE},
                                       {"funneled", MPI_THREAD_FUNNELED},
                                       {"serialized", MPI_THREAD_SERIALIZED},
                                       {"multiple", MPI_THREAD_MULTIPLE}}};

bool matches(const std::string &patterns, const std::string &name) {
    std::istringstream list(patterns);
    for (std::string pattern; std::getline(list, pattern, ',');)
        if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0)
            return true;
    return false;
}

std::string mpi_name() {
    std::vector<char> text(MPI_MAX_LIBRARY_VERSION_STRING);
    int length = 0;
    check(MPI_Get_library_version(text.data(), &length));
    std::string name = text.data();
    name = name.substr(0, name.find_first_of(",\n"));
    std::replace(name.begin(), name.end(), '\t', ' ');
    return name;
}

} // namespace

void fail(const std::string &cause) noexcept {
    std::_Exit(example::abort_job("halyard-bench", cause.c_str()));
}

void fail_in_mpi(int code) noexcept {
    try {
        example::check_mpi(code);
    } catch (const std::exception &error) {
        fail(error.what());
    }
    std::abort();
}

int thread_level_option(example::CommandLine &line) {
    std::vector<std::string> names(levels.size());
    std::transform(levels.begin(), levels.end(), names.begin(), [](const Level &level) { return level.name; });
    const std::string name = line.choice("--thread-level", names, "of MPI; auto spares it needless locks");
    const size_t place = std::find(names.begin(), names.end(), name) - names.begin();
    return place < levels.size() ? levels.at(place).value : -1;
}

Settings::Settings(example::CommandLine &line, Spaces spaces)
    : benchmark(line.program().substr(line.program().find(' ') + 1)),
      space(spaces == Spaces::any ? line.choice("--space", {"host", "cuda", "hip"}, "where the data lives") : "host"),
      cases(line.text("--case", "PATTERNS", "run only these cases: names with * and ?, between commas")),
      methods(line.text("--method", "PATTERNS", "run only these methods")),
      skipped(line.text("--skip", "PATTERNS", "leave these methods out")),
      csv(line.text("--csv", "FILE", "write every figure to a new file")),
      time(line.real("--time", 1, 0, 1000, "scales the time spent on samples")) {
    thread_level_option(line);
}

Session::Session(hy_context *ctx, Settings chosen)
    : settings(std::move(chosen)), context(ctx), rank(example::rank_in()), ranks(example::ranks_in()),
      threads(settings.space == "host" ? example::max_threads() : 1) {
    if (settings.space != "host")
        device = open_device(ctx, settings.space);
    HY_CHECK(hy_context_survey(ctx, comm, &survey));
    if (largest(comm, threads) != -largest(comm, -threads))
        throw example::UsageError("ranks have different numbers of threads; set OMP_NUM_THREADS");
    if (threads > HY_MAX_THREADS)
        throw example::UsageError("a team has at most " + std::to_string(HY_MAX_THREADS) + " threads");

    example::together(comm, [&] {
        const Csv::Cells run{{"benchmark", settings.benchmark},
                             {"space", settings.space},
                             {"mpi", mpi_name()},
                             {"ranks", std::to_string(ranks)}};
        if (const std::string cause = report.open(rank == 0, settings.csv, run); !cause.empty())
            throw example::Error(cause);
    });

    const auto *level =
        std::find_if(levels.begin(), levels.end(), [&](const Level &one) { return one.value == survey.thread_level; });
    report.note(settings.benchmark + " in " + settings.space + " memory: " + std::to_string(ranks) + " x " +
                std::to_string(threads) + " (ranks x threads), " + mpi_name() + ", thread level " + level->name);
    if (largest(comm, survey.cpu_sharers * threads > survey.cpus ? 1 : 0) > 0)
        report.note("Warning: threads outnumber the CPUs that they may run on, so these times mean little.");
    if (device)
        survey_devices();
}

void Session::survey_devices() {
    using Uuid = std::array<unsigned char, sizeof survey.device_uuid>;
    std::vector<Uuid> uuids(ranks);
    check(MPI_Allgather(survey.device_uuid, sizeof(Uuid), MPI_BYTE, uuids.data(), sizeof(Uuid), MPI_BYTE, comm));
    const bool shared = std::set<Uuid>(uuids.begin(), uuids.end()).size() < uuids.size();
    ccl = device->has_ccl() && !shared;
    gpu_aware = survey.nodes == 1 ? survey.on_node == HY_YES : survey.off_node == HY_YES && survey.on_node != HY_NO;
    if (shared)
        report.note("Ranks share a GPU: it switches between them, every time includes that, and NCCL cannot run.");
    if (!gpu_aware)
        report.note(std::string("No GPU-aware peers: ") + survey.gpu_aware_reason);
}

Session::~Session() {
    for (const auto &action : at_end)
        action();
}

bool Session::wants_case(const std::string &name) const {
    return settings.cases.empty() || matches(settings.cases, name);
}

bool Session::wants_method(const std::string &name) const {
    return (settings.methods.empty() || matches(settings.methods, name)) && !matches(settings.skipped, name);
}

std::vector<Variant> Session::variants() const {
    std::vector<Variant> both(2);
    both[0].label = {"halyard", Role::halyard};
    both[1].label = {device ? "halyard-staged" : "halyard-mpi", Role::halyard, device != nullptr};
    hy_options &forced = both[1].options = both[0].options = hy_options_default();
    if (device)
        forced.ipc = forced.gpu_aware = forced.nccl = HY_OFF;
    else
        forced.shared_memory = HY_OFF;
    return both;
}

void Session::close() {
    if (report.cases() == 0)
        throw example::UsageError("--case, --method and --skip leave nothing to run; see --help for the names");
    report.close();
    if (!report.all_right())
        throw example::Error("a method gave wrong results; the table names it");
}

} // namespace bench
