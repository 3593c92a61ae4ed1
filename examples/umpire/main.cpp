// An Umpire pool in place of Halyard's own, on the host or on a device.
#include "executor.hpp"

#include <umpire/ResourceManager.hpp>
#include <umpire/strategy/QuickPool.hpp>
#include <umpire/strategy/ThreadSafeAllocator.hpp>

namespace {

// Halyard is C, so no exception may pass through it.
void *allocate(size_t bytes, void *pool) noexcept {
    try {
        return static_cast<umpire::Allocator *>(pool)->allocate(bytes);
    } catch (const std::exception &) {
        return nullptr;
    }
}

void release(void *block, size_t, void *pool) noexcept {
    static_cast<umpire::Allocator *>(pool)->deallocate(block);
}

// Halyard calls its allocator from any thread, and until the context is destroyed.
umpire::Allocator &pool_of(const std::string &resource) {
    auto &manager = umpire::ResourceManager::getInstance();
    static umpire::Allocator pool = manager.makeAllocator<umpire::strategy::ThreadSafeAllocator>(
        "halyard", manager.makeAllocator<umpire::strategy::QuickPool>("pool", manager.getAllocator(resource), 1 << 20));
    return pool;
}

void ring(hy_context *ctx, example::CommandLine &line) {
    const std::string space = example::space_option(line);
    const int64_t n = line.integer("--points", 1000, 1, 1 << 26, "points that each rank sends");
    line.finish("Exchanges a ring of ghosts, with the field and Halyard's buffers in an Umpire pool.");

    const example::Executor on(ctx, space);
    umpire::Allocator &pool = pool_of(on.on_host() ? "HOST" : "DEVICE");
    HY_CHECK(hy_space_set_allocator(on.space(), hy_allocator{allocate, release, &pool}));

    const int rank = example::rank_in(), ranks = example::ranks_in(), left = (rank + ranks - 1) % ranks;
    std::vector<int64_t> u(2 * n);
    for (int64_t i = 0; i < 2 * n; i++)
        u[i] = i < n ? rank * n + i : -1;
    const example::Array<int64_t> array(on, u);
    const size_t bytes = u.size() * sizeof(int64_t);

    const hy_link send = hy_link_range((rank + 1) % ranks, 0, n), recv = hy_link_range(left, n, n);
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, &halo));
    const hy_field field = array.field(HY_I64);
    HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    u = array.to_host();

    int64_t wrong = 0;
    for (int64_t i = 0; i < n; i++)
        wrong += u[n + i] != left * n + i;
    const size_t in_use = pool.getCurrentSize();
    HY_CHECK(hy_halo_destroy(halo));

    example::together(MPI_COMM_WORLD, [&] {
        if (wrong > 0)
            throw example::Error(std::to_string(wrong) + " ghosts are wrong");
        if (in_use < bytes)
            throw example::Error("the field did not come from Umpire");
    });
    on.report_shape();
    example::report("field_bytes", bytes);
    example::report("umpire_bytes", in_use);
}

} // namespace

int main(int argc, char **argv) {
    return example::run(argc, argv, ring);
}
