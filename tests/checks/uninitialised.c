/* What a call has written counts as initialised once HY_CHECK has passed. */
#include <halyard/halyard.h>

int64_t live_bytes(hy_space *space);

int64_t live_bytes(hy_space *space) {
    hy_pool_stats stats;
    HY_CHECK(hy_space_stats(space, &stats));
    return stats.live_bytes + stats.idle_bytes + stats.allocations + stats.system_allocations;
}
