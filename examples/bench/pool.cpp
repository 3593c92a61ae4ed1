// halyard-bench pool.
#include "benchmarks.hpp"
#include "core/race.hpp"

#include <cstdlib>

namespace bench {
namespace {

// In a round, each thread takes this many blocks and gives them back.
constexpr int held = 4;

struct Blocks final : Workload {
    struct alignas(128) OfThread {
        std::array<void *, held> blocks{};
        std::shared_ptr<void> stream;
    };

    Device *device;
    size_t bytes;
    std::vector<OfThread> threads;

    Blocks(Device *on, size_t size, int count) : device(on), bytes(size), threads(count) {
        for (OfThread &thread : threads)
            thread.stream = device ? device->new_stream() : nullptr;
    }

    void rewrite(Thread me, int64_t) override {
        threads[me.index].blocks = {};
        if (device)
            device->select();
    }

    // The blocks that a thread held together must not overlap.
    bool verify(int64_t) override {
        for (const OfThread &thread : threads) {
            std::array<uintptr_t, held> starts{};
            std::transform(thread.blocks.begin(), thread.blocks.end(), starts.begin(),
                           [](void *block) { return reinterpret_cast<uintptr_t>(block); });
            std::sort(starts.begin(), starts.end());
            const auto overlap = [&](uintptr_t low, uintptr_t high) { return high - low < bytes; };
            if (starts[0] == 0 || std::adjacent_find(starts.begin(), starts.end(), overlap) != starts.end())
                return false;
        }
        return true;
    }

    template <class Take, class Give>
    std::unique_ptr<Method> method(Take take, Give give) {
        return method_of([this, take, give](Thread me) {
            OfThread &mine = threads[me.index];
            for (void *&block : mine.blocks)
                block = take(bytes, mine.stream.get());
            for (void *block : mine.blocks)
                give(block, mine.stream.get());
        });
    }
};

std::unique_ptr<Method> make_pooled(Blocks &blocks, hy_space *space, bool ordered) {
    void *const none = HY_NO_STREAM; // NOLINT(performance-no-int-to-ptr)
    return blocks.method(
        [=](size_t bytes, void *stream) {
            void *block = nullptr;
            HY_CHECK(hy_space_alloc(space, bytes, ordered ? stream : none, &block));
            return block;
        },
        [=](void *block, void *stream) { HY_CHECK(hy_space_free(space, block, ordered ? stream : none)); });
}

std::unique_ptr<Method> make_from_driver(Blocks &blocks, Device *device, bool ordered) {
    return blocks.method(
        [=](size_t bytes, void *stream) { return device->driver_allocate(bytes, ordered ? stream : nullptr); },
        [=](void *block, void *stream) { device->driver_free(block, ordered ? stream : nullptr); });
}

void race_allocators(Session &session, const Case &what) {
    Device *device = session.device.get();
    Blocks blocks(device, what.bytes, what.threads);
    Race race(session, what, blocks);
    if (device) {
        const std::string driver = session.settings.space + "Malloc";
        race.enter({"halyard", Role::halyard}, [&] { return make_pooled(blocks, device->space(), true); });
        race.enter({"halyard-no-stream", Role::halyard}, [&] { return make_pooled(blocks, device->space(), false); });
        race.enter({driver}, [&] { return make_from_driver(blocks, device, false); });
        race.enter({driver + "Async"}, [&] { return make_from_driver(blocks, device, true); });
    } else {
        race.enter({"halyard", Role::halyard},
                   [&] { return make_pooled(blocks, hy_space_host(session.context), false); });
        race.enter({"malloc"}, [&] {
            return blocks.method([](size_t bytes, void *) { return std::malloc(bytes); },
                                 [](void *block, void *) { std::free(block); });
        });
    }
    race.run();
}

} // namespace

void run_pool(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::any);
    const auto many = static_cast<int>(line.integer("--threads", 16, 2, HY_MAX_THREADS, "in the larger team"));
    line.finish("Times a warm allocation and its release, by one thread and by many at once, as in case 1MiB-t16.\n"
                "One rank is enough.");

    Session session(ctx, settings);
    if (many > session.survey.cpus)
        session.report.note("Warning: " + std::to_string(many) + " threads outnumber the CPUs, so they take turns.");
    for (const int threads : {1, many})
        for (const int64_t bytes : {256, 1 << 20, 16 << 20})
            if (const std::string name = size_name(bytes) + "-t" + std::to_string(threads); session.wants_case(name))
                race_allocators(session, {name, bytes, threads, 0.4, 0.3, false, held});
    session.close();
}

} // namespace bench
