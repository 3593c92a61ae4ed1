#include "unit.h"

HYTEST_DEFINE_UNIT(cxx)
