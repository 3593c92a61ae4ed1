// One run of one benchmark: its settings, where it runs, and its report.
#ifndef BENCH_SESSION_HPP
#define BENCH_SESSION_HPP

#include "command_line.hpp"
#include "core/check.hpp"
#include "core/report.hpp"
#include "device/device.hpp"

#include <halyard/context.h>

#include <functional>

namespace bench {

enum class Spaces { host_only, any };

// The options that all benchmarks take.
struct Settings {
    std::string benchmark, space, cases, methods, skipped, csv;
    double time;

    Settings(example::CommandLine &line, Spaces spaces);
};

// The MPI thread level that the command line asks for, or -1.
int thread_level_option(example::CommandLine &line);

struct Variant {
    Label label;
    hy_options options;
};

class Session {
public:
    // Collective. Prints what the run is made on.
    Session(hy_context *ctx, Settings chosen);
    Session(const Session &) = delete;
    Session &operator=(const Session &) = delete;
    ~Session();

    bool wants_case(const std::string &name) const;
    bool wants_method(const std::string &name) const;

    // Halyard by default, and as between nodes: through MPI, from a device by way of the host.
    std::vector<Variant> variants() const;

    // Collective. Prints the closing lines; throws if nothing ran or a result was wrong.
    void close();

    const Settings settings;
    hy_context *const context;
    MPI_Comm comm = MPI_COMM_WORLD;
    int rank, ranks;
    int threads; // of a team: one where a device does the work
    hy_survey survey{};

    std::unique_ptr<Device> device; // null on the host
    bool gpu_aware = false;         // MPI takes device memory
    bool ccl = false;               // NCCL or RCCL can run

    Report report;
    std::vector<std::function<void()>> at_end;

private:
    void survey_devices();
};

} // namespace bench

#endif
