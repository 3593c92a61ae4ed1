#undef HALYARD_LINKED /* this unit has a copy of its own */
#include "unit.h"

HYTEST_DEFINE_UNIT(cxx)
