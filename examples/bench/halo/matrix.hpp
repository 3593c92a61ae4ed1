// The halo of a distributed matrix, found the way a hand-written solver finds it.
#ifndef BENCH_MATRIX_HPP
#define BENCH_MATRIX_HPP

#include "distributed.hpp"
#include "halo/pattern.hpp"

namespace bench {

// Collective.
Pattern matrix_pattern(const example::DistributedMatrix &matrix, MPI_Comm comm);

// The file's name without folder and extension, or "mesh".
std::string matrix_name(const example::MatrixSource &source);

} // namespace bench

#endif
