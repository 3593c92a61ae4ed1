/* The library, compiled once, for programs that define HALYARD_LINKED. Compile it as C11 or C++11, with the program's
 * MPI, and with OpenMP if the program uses it. */
#ifndef HALYARD_LINKED
#define HALYARD_LINKED
#endif
#define HY_IMPL_EXPORTS

#include "halyard.h"

#include "detail/fortran/calls.h"
