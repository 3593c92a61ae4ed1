// This brings in MPI's C++ bindings, where it has them, before Halyard has any say.
#include <mpi.h>

#include <halyard/status.h>
