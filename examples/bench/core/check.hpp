// Failures that may strike one rank or thread alone, where an exception could not get out.
#ifndef BENCH_CHECK_HPP
#define BENCH_CHECK_HPP

#include <mpi.h>

#include <string>

namespace bench {

// Aborts the job.
[[noreturn]] void fail(const std::string &cause) noexcept;
[[noreturn]] void fail_in_mpi(int code) noexcept;

inline void check(int mpi_code) noexcept {
    if (mpi_code != MPI_SUCCESS)
        fail_in_mpi(mpi_code);
}

} // namespace bench

#endif
