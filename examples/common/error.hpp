// Failures that end a program with one message, and MPI calls that are checked.
#ifndef HALYARD_EXAMPLES_ERROR_HPP
#define HALYARD_EXAMPLES_ERROR_HPP

#include <mpi.h>

#include <array>
#include <stdexcept>
#include <string>

namespace example {

// A fault in the user's input or in a result. Every rank throws it together, and rank 0 prints it.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The same for a fault on the command line.
struct UsageError : Error {
    using Error::Error;
};

// Anything but an Error may strike one rank alone, so run() aborts the job for it.
inline void check_mpi(int code) {
    if (code == MPI_SUCCESS)
        return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    const bool known = MPI_Error_string(code, text.data(), &length) == MPI_SUCCESS;
    throw std::runtime_error("MPI failed: " + (known ? std::string(text.data()) : std::to_string(code)));
}

inline int rank_in(MPI_Comm comm = MPI_COMM_WORLD) {
    int rank = 0;
    check_mpi(MPI_Comm_rank(comm, &rank));
    return rank;
}

inline int ranks_in(MPI_Comm comm = MPI_COMM_WORLD) {
    int ranks = 0;
    check_mpi(MPI_Comm_size(comm, &ranks));
    return ranks;
}

// Collective. Runs local work; if that throws an Error on any rank, all throw the one of the lowest such rank.
template <class Work>
void together(MPI_Comm comm, Work work) {
    const int nobody = ranks_in(comm);
    int culprit = nobody;
    std::string message;
    try {
        work();
    } catch (const Error &error) {
        message = error.what();
        culprit = rank_in(comm);
    }
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, comm));
    if (culprit == nobody)
        return;
    int length = static_cast<int>(message.size());
    check_mpi(MPI_Bcast(&length, 1, MPI_INT, culprit, comm));
    message.resize(static_cast<size_t>(length));
    check_mpi(MPI_Bcast(message.data(), length, MPI_CHAR, culprit, comm));
    throw Error(message);
}

// Collective. The same for work that only rank 0 does.
template <class Work>
void on_root(MPI_Comm comm, Work work) {
    together(comm, [&] {
        if (rank_in(comm) == 0)
            work();
    });
}

} // namespace example

#endif
