void hytest_jitter(void);
#define HY_IMPL_JITTER() hytest_jitter()
#define HY_IMPL_CROWDED_COURTESY 12

#include "library.h"

#define HYTEST_ADDRESS(name) hy_##name,
const struct hytest_library lib = {HYTEST_CALLS(HYTEST_ADDRESS)};
