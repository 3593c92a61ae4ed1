/* In a shared library with hidden visibility, and as if OpenMP were off. */
#undef _OPENMP
#include "unit.h"

HYTEST_DEFINE_UNIT(hidden)
