/* The calls of hip.h, compiled once by hipcc, for programs that define HALYARD_LINKED. Link halyard.c as well. */
#undef HALYARD_LINKED
#include "halyard.h"

/* halyard.c exports all that is above. */
#undef HY_API
#define HY_API HY_IMPL_EXTERN
#include "hip.h"

#include "detail/fortran/vendor.h"

HY_IMPL_FORTRAN_DEVICE(hip)
