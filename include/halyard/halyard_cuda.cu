/* The calls of cuda.h, compiled once by nvcc, for programs that define HALYARD_LINKED. Link halyard.c as well. */
#undef HALYARD_LINKED
#include "halyard.h"

/* halyard.c exports all that is above. */
#undef HY_API
#define HY_API HY_IMPL_EXTERN
#include "cuda.h"

#include "detail/fortran/vendor.h"

HY_IMPL_FORTRAN_DEVICE(cuda)
