/* A back end made of Kokkos calls, for devices other than CUDA's and HIP's.
 *
 * Kokkos has no events, so every call is over when it returns, and the glue fences the caller's instance first. Nothing
 * can be shared between processes, so all data is staged through pinned memory. */
#ifndef HALYARD_DETAIL_KOKKOS_BACKEND_HPP
#define HALYARD_DETAIL_KOKKOS_BACKEND_HPP

#include "../memory/backend.h"
#include "../memory/device_word.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace halyard::detail {

/* One work item for each word of a job, or of each job in a table. */
struct MoveWords {
    static constexpr int64_t block_words = int64_t{HY_IMPL_BLOCK_THREADS} * HY_IMPL_THREAD_WORDS;
    hy_impl_job only;
    const hy_impl_job *table;
    int count;

    KOKKOS_FUNCTION void operator()(int64_t index) const {
        int low = 0;
        for (int high = count; high - low > 1;) {
            const int middle = (low + high) / 2;
            (table[middle].first_block * block_words <= index ? low : high) = middle;
        }
        const hy_impl_job job = table ? table[low] : only;
        const int64_t word = table ? index - job.first_block * block_words : index;
        hy_impl_word_16 spare;
        if (word < hy_impl_job_words(&job))
            hy_impl_move_word(&job, word, reinterpret_cast<char *>(&spare));
    }
};

/* Makes pairs of factors from the terms, since not every device has the integers of 128 bits that add them up. */
struct GatherTerms {
    hy_impl_terms terms;
    int64_t first;
    uint64_t *pairs;

    KOKKOS_FUNCTION void operator()(int64_t k) const {
        hy_impl_load_term(terms, first + k, &pairs[2 * k], &pairs[2 * k + 1]);
    }
};

template <class Exec, class Pinned, class Managed>
class Backend {
public:
    static hy_impl_backend table() {
        hy_impl_backend backend = {};
        backend.vendor = "kokkos";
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
            *out = &blocks(); /* any handle but NULL */
            return 0;
        };
        backend.stream_destroy = backend.event_destroy = [](void *, void *) { return 0; };
        backend.stream_capturing = [](void *, void *, int *capturing) { return *capturing = 0; };
        backend.stream_follow = backend.event_record = [](void *, void *, void *) { return 0; };
        backend.event_done = [](void *, void *, int *done) {
            *done = 1;
            return 0;
        };
        backend.copy = copy;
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
    /* The runtimes with pinned memory find a copy's direction by themselves, whatever the Views' types say. */
    using Bytes = Kokkos::View<char *, Device, Kokkos::MemoryUnmanaged>;

    struct Block {
        void *allocation;
        size_t bytes;
        int memory;
    };
    struct Blocks {
        std::mutex lock;
        std::map<uintptr_t, Block> by_address;
    };

    /* Never destroyed, since a static object may release its blocks later. */
    static Blocks &blocks() {
        static auto *const all = new Blocks;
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
        const Exec exec;
        call(exec);
        exec.fence();
        return 0;
    } catch (const std::exception &error) {
        failure() = error.what();
        return 1;
    }

    static int classify(void *, const void *pointer, int *memory, int *device) {
        const std::lock_guard<std::mutex> guard(blocks().lock);
        const auto address = reinterpret_cast<uintptr_t>(pointer);
        auto found = blocks().by_address.upper_bound(address);
        const bool ours =
            found != blocks().by_address.begin() && (--found, address - found->first < found->second.bytes);
        /* Where the device is the host, a View of the library's arrays is also a host View. */
        *memory = ours && !std::is_same_v<Device, Kokkos::HostSpace> ? found->second.memory : HY_MEMORY_HOST;
        *device = 0;
        return 0;
    }

    static int allocate(void *, int memory, size_t bytes, void **out) {
        return finished([&](const Exec &) {
            constexpr size_t alignment = 256;
            void *allocation = memory == HY_MEMORY_DEVICE ? Kokkos::kokkos_malloc<Device>("halyard", bytes + alignment)
                               : memory == HY_MEMORY_PINNED
                                   ? Kokkos::kokkos_malloc<Pinned>("halyard", bytes + alignment)
                                   : Kokkos::kokkos_malloc<Managed>("halyard", bytes + alignment);
            size_t room = bytes + alignment;
            *out = allocation;
            std::align(alignment, bytes, *out, room);
            const std::lock_guard<std::mutex> guard(blocks().lock);
            blocks().by_address[reinterpret_cast<uintptr_t>(*out)] = {allocation, bytes, memory};
        });
    }

    /* After Kokkos::finalize nothing can be freed; the memory goes with the process. */
    static int release(void *, int memory, void *block) {
        if (!Kokkos::is_initialized())
            return 0;
        return finished([&](const Exec &) {
            const std::lock_guard<std::mutex> guard(blocks().lock);
            void *allocation = blocks().by_address.at(reinterpret_cast<uintptr_t>(block)).allocation;
            blocks().by_address.erase(reinterpret_cast<uintptr_t>(block));
            memory == HY_MEMORY_DEVICE   ? Kokkos::kokkos_free<Device>(allocation)
            : memory == HY_MEMORY_PINNED ? Kokkos::kokkos_free<Pinned>(allocation)
                                         : Kokkos::kokkos_free<Managed>(allocation);
        });
    }

    static int copy(void *, void *to, const void *from, size_t bytes, void *) {
        return finished([&](const Exec &exec) {
            Kokkos::deep_copy(exec, Bytes(static_cast<char *>(to), bytes),
                              typename Bytes::const_type(static_cast<const char *>(from), bytes));
        });
    }

    static int zero(void *, void *to, size_t bytes, void *) {
        return finished([&](const Exec &exec) { Kokkos::deep_copy(exec, Bytes(static_cast<char *>(to), bytes), 0); });
    }

    static int launch(void *, const hy_impl_job *jobs, const hy_impl_job *table, int count, const hy_impl_completion *,
                      void *) {
        return finished([&](const Exec &exec) {
            for (int k = table ? count - 1 : 0; k < count; ++k) {
                const int64_t before = table ? jobs[k].first_block * MoveWords::block_words : 0;
                Kokkos::parallel_for("halyard:move", Range(exec, 0, before + hy_impl_job_words(&jobs[k])),
                                     MoveWords{jobs[k], table, table ? count : 1});
            }
        });
    }

    static int exact(void *, const hy_impl_terms *terms, int64_t *words, void *) {
        return finished([&](const Exec &exec) {
            const int64_t batch = std::min<int64_t>(terms->items, int64_t{1} << 18);
            const Kokkos::View<uint64_t *, Pinned> pairs(Kokkos::view_alloc(Kokkos::WithoutInitializing, "halyard"),
                                                         static_cast<size_t>(2 * batch));
            const Kokkos::View<int64_t *, Device, Kokkos::MemoryUnmanaged> total(words, HY_IMPL_EXACT_WORDS);
            const auto sum = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), total);
            const char *factors = reinterpret_cast<const char *>(pairs.data());
            for (int64_t first = 0; first < terms->items; first += batch) {
                const hy_impl_terms part = {factors, factors + 8, std::min(batch, terms->items - first), 1, 16, 0, 16,
                                            0};
                Kokkos::parallel_for("halyard:terms", Range(exec, 0, part.items),
                                     GatherTerms{*terms, first, pairs.data()});
                exec.fence();
                hy_impl_exact_add(&part, 0, part.items, sum.data());
                hy_impl_exact_carry(sum.data());
            }
            Kokkos::deep_copy(total, sum);
        });
    }
};

} // namespace halyard::detail

#endif
