// The frame around every example: a context, one message for a failure, and "key: value" lines at the end.
#ifndef HALYARD_EXAMPLES_PROGRAM_HPP
#define HALYARD_EXAMPLES_PROGRAM_HPP

#include "command_line.hpp"

#include <halyard/halyard.h>

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <new>
#include <type_traits>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace example {

// Prints one line of results on rank 0. All ranks give the same real, and throw if it is infinite, NaN, or so small
// that it has lost digits.
template <class Value>
void report(const std::string &key, const Value &value, int digits = 13) {
    if constexpr (std::is_floating_point_v<Value>)
        if (value != 0 && !std::isnormal(value))
            throw Error(key + (std::isfinite(value) ? " underflows" : " is not finite") +
                        ": the numbers have left the range of doubles");
    if (rank_in() == 0)
        std::cout << key << ": " << std::setprecision(digits) << value << '\n' << std::flush;
}

// The size that a parallel region would have.
inline int max_threads() {
#ifdef _OPENMP
    return std::min(omp_get_max_threads(), omp_get_thread_limit());
#else
    return 1;
#endif
}

// A clock that any thread may read, whatever MPI's thread level.
inline double seconds_now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Collective. For the figures that a program reports at its end.
inline double over_ranks(MPI_Op op, double value) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD));
    return value;
}

// Collective. Reports how many of the results are wrong on all ranks, and throws if any is.
inline void report_wrong(int64_t wrong, const std::string &what) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    report("wrong", wrong);
    if (wrong > 0)
        throw Error(std::to_string(wrong) + " " + what + " are wrong");
}

inline std::string describe(const hy_route &route) {
    return std::string(hy_transport_name(route.transport)) + " (" + route.reason + ")";
}

inline int abort_job(const char *program, const char *cause) {
    std::cerr << program << ": " << cause << '\n';
    return MPI_Abort(MPI_COMM_WORLD, 1) == MPI_SUCCESS ? 1 : 3;
}

// Runs `body` with a context. The exit status is 0, 1 after an Error, or 2 after a UsageError.
inline int run(int argc, char **argv, void (*body)(hy_context *, CommandLine &)) {
    hy_context *ctx = nullptr;
    if (hy_context_create(nullptr, &ctx) != HY_OK) // starts MPI, or prints why it cannot
        return 1;
    int status = 0;
    try {
        CommandLine line(argc, argv);
        try {
            body(ctx, line);
        } catch (const Help &help) {
            if (rank_in() == 0)
                std::cout << help.what() << std::flush;
        } catch (const Error &error) {
            if (rank_in() == 0)
                std::cerr << line.program() + ": " + error.what() + "\n";
            status = dynamic_cast<const UsageError *>(&error) != nullptr ? 2 : 1;
            // The launcher ends the job when any rank exits with a failure, so the message has to be out first.
            check_mpi(MPI_Barrier(MPI_COMM_WORLD));
        }
    } catch (const std::bad_alloc &) {
        return abort_job(argv[0], "out of memory; try a smaller problem");
    } catch (const std::exception &error) {
        return abort_job(argv[0], error.what());
    }
    HY_CHECK(hy_context_destroy(ctx)); // finalises MPI
    return status;
}

} // namespace example

#endif
