// An Umpire pool in place of Halyard's own. For a device, pair its space with Umpire's "DEVICE" in the same way.
#include "program.hpp"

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
umpire::Allocator &host_pool() {
    auto &manager = umpire::ResourceManager::getInstance();
    static umpire::Allocator pool = manager.makeAllocator<umpire::strategy::ThreadSafeAllocator>(
        "halyard", manager.makeAllocator<umpire::strategy::QuickPool>("pool", manager.getAllocator("HOST"), 1 << 20));
    return pool;
}

void ring(hy_context *ctx, example::CommandLine &line) {
    const int64_t n = line.integer("--points", 1000, 1, 1 << 26, "points that each rank sends");
    line.finish("Exchanges a ring of ghosts, with the field and Halyard's buffers in an Umpire pool.");

    umpire::Allocator &pool = host_pool();
    hy_space *host = hy_space_host(ctx);
    HY_CHECK(hy_space_set_allocator(host, hy_allocator{allocate, release, &pool}));

    const size_t bytes = 2 * static_cast<size_t>(n) * sizeof(int64_t);
    void *block = nullptr;
    HY_CHECK(hy_space_alloc(host, bytes, HY_NO_STREAM, &block));
    auto *u = static_cast<int64_t *>(block);
    const int rank = example::rank_in(), ranks = example::ranks_in(), left = (rank + ranks - 1) % ranks;
    for (int64_t i = 0; i < 2 * n; i++)
        u[i] = i < n ? rank * n + i : -1;

    const hy_link send = hy_link_range((rank + 1) % ranks, 0, n), recv = hy_link_range(left, n, n);
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, nullptr, &halo));
    const hy_field field = hy_field_of(u, HY_I64, 2 * n);
    HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));

    int64_t wrong = 0;
    for (int64_t i = 0; i < n; i++)
        wrong += u[n + i] != left * n + i;
    const size_t in_use = pool.getCurrentSize();
    HY_CHECK(hy_halo_destroy(halo));
    HY_CHECK(hy_space_free(host, block, HY_NO_STREAM));

    example::together(MPI_COMM_WORLD, [&] {
        if (wrong > 0)
            throw example::Error(std::to_string(wrong) + " ghosts are wrong");
        if (in_use < bytes)
            throw example::Error("the field did not come from Umpire");
    });
    example::report("field_bytes", bytes);
    example::report("umpire_bytes", in_use);
}

} // namespace

int main(int argc, char **argv) {
    return example::run(argc, argv, ring);
}
