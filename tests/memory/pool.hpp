// One space of a new context, with calls that must succeed.
#ifndef HYTEST_MEMORY_POOL_HPP
#define HYTEST_MEMORY_POOL_HPP

#include "array.hpp"
#include "catch.hpp"
#include "run.hpp"

namespace hytest {

struct Pool {
    explicit Pool(hy_memory memory) : place(ctx.place(memory)), space(place.space) {
        if (memory == HY_MEMORY_HOST)
            space = hy_space_host(ctx);
        set_variant(hy_space_name(space));
    }

    void *take(size_t bytes, void *stream = HY_NO_STREAM) const {
        void *block = nullptr;
        must(hy_space_alloc(space, bytes, stream, &block), "hy_space_alloc");
        return block;
    }

    void give(void *block, void *stream = HY_NO_STREAM) const {
        must(hy_space_free(space, block, stream), "hy_space_free");
    }

    hy_pool_stats stats() const {
        hy_pool_stats found{};
        must(hy_space_stats(space, &found), "hy_space_stats");
        return found;
    }

    Context ctx;
    Place place;
    hy_space *space;
};

} // namespace hytest

#define DEVICE_MEMORY() GENERATE(HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED)
#define ANY_MEMORY() GENERATE(HY_MEMORY_HOST, HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED)

#endif
