// Progress lines for someone who is watching.
#ifndef HALYARD_EXAMPLES_CG_PROGRESS_HPP
#define HALYARD_EXAMPLES_CG_PROGRESS_HPP

#include "../common/program.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <limits>

namespace example::cg {

// The parent of a process, or 0.
inline int parent_of(int process) {
    std::ifstream status("/proc/" + std::to_string(process) + "/status");
    int parent = 0;
    for (std::string word; parent == 0 && status >> word;)
        if (word == "PPid:")
            status >> parent;
    return parent;
}

// A rank's own output says nothing: Open MPI always gives it a terminal, MPICH never. So this looks at the output of
// the launcher, which is the rank's parent under Open MPI and its grandparent under MPICH.
inline bool output_is_watched() {
    int launcher = 0;
    if (std::getenv("OMPI_COMM_WORLD_RANK") != nullptr)
        launcher = getppid();
    else if (std::getenv("MPI_LOCALRANKID") != nullptr)
        launcher = parent_of(getppid());
    std::error_code unreadable;
    const std::string output = std::filesystem::read_symlink("/proc/" + std::to_string(launcher) + "/fd/1", unreadable);
    if (unreadable)
        return isatty(STDOUT_FILENO) != 0;
    return output.rfind("/dev/pts/", 0) == 0 || output.rfind("/dev/tty", 0) == 0;
}

// Prints a line whenever the residual has fallen tenfold, and at least once a second.
class Progress {
public:
    explicit Progress(bool shown) : shown_(shown) {}

    void update(int64_t iteration, double residual) {
        if (!shown_ || (residual > printed_residual_ / 10 && seconds_now() < printed_at_ + 1))
            return;
        std::ostringstream line;
        line << "iteration " << std::setw(6) << iteration << "  residual " << std::scientific << std::setprecision(2)
             << residual << '\n';
        std::cout << line.str() << std::flush;
        printed_residual_ = residual;
        printed_at_ = seconds_now();
    }

private:
    bool shown_;
    double printed_residual_ = std::numeric_limits<double>::infinity();
    double printed_at_ = 0;
};

} // namespace example::cg

#endif
