/* A back end made of Kokkos calls, for devices other than CUDA's and HIP's.
 *
 * Kokkos has no events, so every call is over when it returns, and the glue fences the caller's instance first. Nothing
 * can be shared between processes, so all data is staged through the host's memory, which kernels need not reach. */
#ifndef HALYARD_DETAIL_KOKKOS_BACKEND_HPP
#define HALYARD_DETAIL_KOKKOS_BACKEND_HPP

#include "allocations.hpp"
#include "staged_jobs.hpp"

#include <algorithm>
#include <mutex>

namespace halyard::detail {

/* Makes pairs of factors from the terms, since not every device has the integers of 128 bits that add them up. */
struct GatherTerms {
    hy_impl_terms terms;
    int64_t first;
    uint64_t *pairs;

    KOKKOS_FUNCTION void operator()(int64_t k) const {
        hy_impl_load_term(terms, first + k, &pairs[2 * k], &pairs[2 * k + 1]);
    }
};

template <class Exec, class Staging, class Managed>
class Backend {
public:
    static hy_impl_backend table() {
        hy_impl_backend backend = {};
        backend.vendor = "kokkos";
        backend.glue_only = 1;
        backend.describe = [](void *, int) { return failure().c_str(); };
        backend.select = [](void *, int, int *previous) { return *previous = 0; };
        /* Kokkos cannot tell where a pointer lies, but the type of its View has. */
        backend.identify = [](void *, int, hy_impl_card *card) {
            *card = {{}, 1, 0, 0, 0};
            return 0;
        };
        backend.classify = classify;
        backend.allocate = allocate;
        backend.release = release;
        backend.pin = [](void *, void *, size_t, void **) { return lacks(); };
        backend.unpin = [](void *, void *) { return lacks(); };
        backend.stream_create = backend.event_create = [](void *, void **out) {
            *out = &shared(); /* any handle but NULL */
            return 0;
        };
        backend.stream_destroy = backend.event_destroy = [](void *, void *) { return 0; };
        backend.stream_capturing = [](void *, void *, int *capturing) { return *capturing = 0; };
        backend.stream_follow = backend.event_record = [](void *, void *, void *) { return 0; };
        backend.event_done = [](void *, void *, int *done) {
            *done = 1;
            return 0;
        };
        backend.copy = copy<HY_MEMORY_DEVICE>;
        backend.copy_pageable = copy<HY_MEMORY_HOST>;
        backend.zero = zero;
        backend.launch = launch;
        backend.exact = exact;
        backend.ipc_export = [](void *, void *, unsigned char *) { return lacks(); };
        backend.ipc_open = [](void *, const unsigned char *, void **) { return lacks(); };
        backend.ipc_close = [](void *, void *) { return lacks(); };
        return backend;
    }

private:
    using Device = typename Exec::memory_space;
    using Range = Kokkos::RangePolicy<Exec, Kokkos::IndexType<int64_t>>;
    using Memory = Allocations<Exec, Staging, Managed>;

    struct Shared {
        std::mutex lock;
        Memory memory;
    };

    /* Never destroyed, since a static object may release its blocks later. */
    static Shared &shared() {
        static auto *const all = new Shared;
        return *all;
    }

    static std::string &failure() {
        static thread_local std::string text;
        return text;
    }

    static int lacks() {
        failure() = "Kokkos cannot share memory between processes";
        return 1;
    }

    template <class Call>
    static int finished(Call call) try {
        if (!Kokkos::is_initialized())
            throw std::runtime_error("Kokkos is not initialised");
        const std::lock_guard<std::mutex> guard(shared().lock);
        const Exec exec;
        call(exec, shared().memory);
        exec.fence();
        return 0;
    } catch (const std::exception &error) {
        failure() = error.what();
        return 1;
    }

    static int classify(void *, const void *pointer, int *memory, int *device) {
        const std::lock_guard<std::mutex> guard(shared().lock);
        /* Where the device is the host, a View of the library's arrays is also a host View. */
        *memory = std::is_same_v<Device, Kokkos::HostSpace> ? HY_MEMORY_HOST
                                                            : shared().memory.memory_of(pointer, HY_MEMORY_HOST);
        *device = 0;
        return 0;
    }

    static int allocate(void *, int kind, size_t bytes, void **out) {
        return finished([&](const Exec &, Memory &memory) { *out = memory.allocate(kind, bytes); });
    }

    /* After Kokkos::finalize nothing can be freed; the memory goes with the process. */
    static int release(void *, int, void *block) {
        return Kokkos::is_initialized() ? finished([&](const Exec &, Memory &memory) { memory.release(block); }) : 0;
    }

    template <int Otherwise>
    static int copy(void *, void *to, const void *from, size_t bytes, void *) {
        return finished(
            [&](const Exec &, Memory &memory) { memory.copy(to, from, static_cast<int64_t>(bytes), Otherwise); });
    }

    static int zero(void *, void *to, size_t bytes, void *) {
        using Bytes = Kokkos::View<char *, Device, Kokkos::MemoryUnmanaged>;
        return finished(
            [&](const Exec &exec, Memory &) { Kokkos::deep_copy(exec, Bytes(static_cast<char *>(to), bytes), 0); });
    }

    static int launch(void *, const hy_impl_job *jobs, const hy_impl_job *, int count, const hy_impl_completion *,
                      void *) {
        return finished([&](const Exec &exec, Memory &memory) {
            StagedJobs<Memory> staged(memory, jobs, count);
            Kokkos::parallel_for("halyard:move", Range(exec, 0, staged.words()), staged.kernel());
            exec.fence();
            staged.finish();
        });
    }

    static int exact(void *, const hy_impl_terms *terms, int64_t *words, void *) {
        return finished([&](const Exec &exec, Memory &memory) {
            const int64_t batch = std::min<int64_t>(terms->items, int64_t{1} << 18);
            const std::pair<char *, char *> pairs = memory.image(16 * batch);
            int64_t sum[HY_IMPL_EXACT_WORDS];
            memory.copy(sum, words, sizeof sum, HY_MEMORY_HOST);
            for (int64_t first = 0; first < terms->items; first += batch) {
                const hy_impl_terms part = {
                    pairs.first, pairs.first + 8, std::min(batch, terms->items - first), 1, 16, 0, 16, 0};
                Kokkos::parallel_for("halyard:terms", Range(exec, 0, part.items),
                                     GatherTerms{*terms, first, reinterpret_cast<uint64_t *>(pairs.second)});
                exec.fence();
                memory.copy(pairs.first, pairs.second, 16 * part.items);
                hy_impl_exact_add(&part, 0, part.items, sum);
                hy_impl_exact_carry(sum);
            }
            memory.copy(words, sum, sizeof sum, HY_MEMORY_HOST);
        });
    }
};

} // namespace halyard::detail

#endif
