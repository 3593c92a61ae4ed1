// What a pool hands out, keeps and refuses.
#include "fake/device.hpp"
#include "oracle.hpp"
#include "pool.hpp"
#include "system.hpp"
#include "teams.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <iterator>
#include <map>
#include <mutex>
#include <set>

using namespace hytest;

namespace {

constexpr int64_t mebibyte = 1 << 20;

// Blocks that some thread holds, by address.
class Holders {
public:
    void add(void *block, size_t bytes) {
        const std::lock_guard<std::mutex> hold(lock_);
        char *start = static_cast<char *>(block);
        const auto next = ends_.lower_bound(start);
        if ((next != ends_.end() && next->first < start + bytes) ||
            (next != ends_.begin() && std::prev(next)->second > start))
            die("two live blocks overlap");
        ends_[start] = start + bytes;
    }

    void remove(void *block) {
        const std::lock_guard<std::mutex> hold(lock_);
        ends_.erase(static_cast<char *>(block));
    }

private:
    std::mutex lock_;
    std::map<char *, char *> ends_;
};

} // namespace

TEST_CASE("blocks are aligned, and at most a quarter or 256 bytes larger than asked", "[gpu]") {
    const Pool pool(ANY_MEMORY());
    Random random(first_seed());
    for (int64_t power = 1; power <= 4 * mebibyte; power *= 2) {
        for (const int64_t bytes : {power, power + 1, power + power / 4 + 1, power + random.below(power)}) {
            CAPTURE(bytes);
            void *block = pool.take(bytes);
            REQUIRE(reinterpret_cast<uintptr_t>(block) % 256 == 0);
            REQUIRE(pool.stats().live_bytes >= bytes);
            REQUIRE(pool.stats().live_bytes <= bytes + std::max<int64_t>(bytes / 4, 256));
            REQUIRE_OK(hy_space_copy(pool.space, static_cast<char *>(block) + bytes - 1, "x", 1, HY_NO_STREAM));
            pool.give(block);
        }
    }
}

TEST_CASE("zero bytes give NULL, and freeing NULL does nothing", "[gpu]") {
    const Pool pool(ANY_MEMORY());
    void *block = &block;
    REQUIRE_OK(hy_space_alloc(pool.space, 0, pool.place.stream, &block));
    REQUIRE(block == nullptr);
    pool.give(nullptr);
    REQUIRE(pool.stats().system_allocations == 0);
}

TEST_CASE("statistics follow allocation, reuse and trimming", "[gpu]") {
    const Pool pool(ANY_MEMORY());
    const auto counts = [&] {
        const hy_pool_stats stats = pool.stats();
        return std::vector<int64_t>{stats.live_bytes, stats.idle_bytes, stats.allocations, stats.system_allocations};
    };
    REQUIRE(counts() == std::vector<int64_t>{0, 0, 0, 0});
    void *first = pool.take(4096);
    void *second = pool.take(1024);
    REQUIRE(counts() == std::vector<int64_t>{5120, 0, 2, 2});
    pool.give(first);
    REQUIRE(counts() == std::vector<int64_t>{1024, 4096, 2, 2});

    const Ledger warm = ledger();
    REQUIRE(pool.take(4000) == first);
    REQUIRE(counts() == std::vector<int64_t>{5120, 0, 3, 2});
    REQUIRE(changes_since(warm) == "");

    pool.give(first);
    REQUIRE_OK(hy_space_trim(pool.space));
    REQUIRE(counts() == std::vector<int64_t>{1024, 0, 3, 2});
    REQUIRE(changes_since(warm) != "");
    pool.give(second);
}

TEST_CASE("a block that one thread frees serves another", "[gpu][threads]") {
    const Pool pool(ANY_MEMORY());
    void *block = pool.take(5000);
    for (int turn = 0; turn < 5; turn++) {
        pool.give(block);
        const auto take = [&](hy_team) { return hy_space_alloc(pool.space, 5000, HY_NO_STREAM, &block); };
        REQUIRE_OK(on_team(1, take, -1));
    }
    REQUIRE(pool.stats().system_allocations == 1);
}

TEST_CASE("a pool that is asked for ever other sizes keeps a bounded amount", "[gpu]") {
    const Pool pool(GENERATE(HY_MEMORY_HOST, HY_MEMORY_DEVICE));
    int64_t asked = 0;
    for (int64_t bytes = mebibyte; bytes <= 64 * mebibyte; bytes += bytes / 6) {
        pool.give(pool.take(bytes));
        asked += bytes;
        REQUIRE(pool.stats().idle_bytes <= 64 * mebibyte + 2 * bytes);
    }
    REQUIRE(asked > 2 * pool.stats().idle_bytes);
}

TEST_CASE("a double free, a stray pointer and a block of another space are refused, and change nothing", "[gpu]") {
    Pool pool(ANY_MEMORY());
    Messages &messages = pool.ctx.messages;
    hy_space *other = pool.place.device != nullptr ? hy_space_host(pool.ctx) : pool.ctx.place(HY_MEMORY_DEVICE).space;
    char *block = static_cast<char *>(pool.take(1024));
    REQUIRE_REFUSED(messages, hy_space_free(other, block, HY_NO_STREAM), HY_ERR_ARGUMENT, hy_space_name(other),
                    hy_space_name(pool.space));
    REQUIRE_REFUSED(messages, hy_space_free(pool.space, block + 256, HY_NO_STREAM), HY_ERR_ARGUMENT,
                    "not a live block");
    REQUIRE_REFUSED(messages, hy_space_free(pool.space, &other, HY_NO_STREAM), HY_ERR_ARGUMENT, "not a live block");
    REQUIRE(pool.stats().live_bytes == 1024);

    pool.give(block);
    REQUIRE_REFUSED(messages, hy_space_free(pool.space, block, HY_NO_STREAM), HY_ERR_ARGUMENT, "twice");
    REQUIRE(pool.stats().idle_bytes == 1024);
    REQUIRE_OK(hy_space_trim(pool.space));
    REQUIRE_REFUSED(messages, hy_space_free(pool.space, block, HY_NO_STREAM), HY_ERR_ARGUMENT, "once");
    REQUIRE(pool.take(1024) != pool.take(1024));
}

TEST_CASE("of threads that free one block at once, exactly one succeeds", "[threads]") {
    const Pool pool(HY_MEMORY_HOST);
    const Jitter jitter;
    for (int turn = 0; turn < 50; turn++) {
        void *block = pool.take(64);
        const auto statuses = statuses_on_team(4, [&](hy_team) { return hy_space_free(pool.space, block, nullptr); });
        REQUIRE(std::count(statuses.begin(), statuses.end(), HY_OK) == 1);
    }
    REQUIRE(pool.stats().live_bytes == 0);
}

TEST_CASE("a request that cannot be met is refused with its size, and the pool goes on", "[gpu]") {
    Pool pool(GENERATE(HY_MEMORY_HOST, HY_MEMORY_DEVICE));
    void *block = &block;
    REQUIRE_REFUSED(pool.ctx.messages, hy_space_alloc(pool.space, SIZE_MAX, HY_NO_STREAM, &block), HY_ERR_MEMORY,
                    hy_space_name(pool.space));
    if (pool.place.device != nullptr)
        REQUIRE_REFUSED(pool.ctx.messages, hy_space_alloc(pool.space, size_t{1} << 44, HY_NO_STREAM, &block),
                        HY_ERR_MEMORY, "17592186044416");
    REQUIRE(block == nullptr);
    REQUIRE_OK(hy_space_copy(pool.space, pool.take(1), "x", 1, HY_NO_STREAM));
    REQUIRE(pool.stats().allocations == 1);
}

TEST_CASE("when memory runs out, idle blocks are given up before the request is") {
    const Pool pool(ANY_MEMORY());
    Tally &calls = pool.place.device != nullptr ? fake::device().calls : os::calls();
    const char *name = pool.place.device != nullptr ? "allocate" : "aligned_alloc";
    void *block = nullptr;
    calls.fail_once(name);
    REQUIRE(hy_space_alloc(pool.space, 8192, HY_NO_STREAM, &block) == HY_ERR_MEMORY);
    pool.give(pool.take(1024));
    calls.fail_once(name);
    REQUIRE_OK(hy_space_alloc(pool.space, 8192, HY_NO_STREAM, &block));
    REQUIRE(calls.restore());
    REQUIRE(pool.stats().idle_bytes == 0);
}

TEST_CASE("eight threads free each other's blocks, with no overlap and nothing left", "[gpu][threads]") {
    const Pool pool(GENERATE(HY_MEMORY_HOST, HY_MEMORY_DEVICE));
    const bool host = pool.place.device == nullptr;
    // The list of holders has a lock that would hide races in the pool, so there is a run without it too.
    const bool listed = GENERATE(true, false);
    const int64_t each = host ? 12500 : repeats(1500, 12500);
    std::vector<std::atomic<void *>> handed(32);
    Holders holders;
    Counter asked;
    REQUIRE_OK(on_team(8, [&](hy_team team) {
        Random random(first_seed() + team.thread);
        for (int64_t turn = 0; turn < each; turn++) {
            const auto bytes = static_cast<size_t>(random.below(4097));
            void *block = pool.take(bytes, pool.place.stream);
            if (block == nullptr)
                continue;
            asked.add(1);
            if (listed)
                holders.add(block, bytes);
            if (host)
                std::memset(block, team.thread, bytes);
            if (team.thread == 0 && turn % 500 == 0)
                must(hy_space_trim(pool.space), "hy_space_trim");
            block = handed[random.below(32)].exchange(block);
            if (listed)
                holders.remove(block);
            pool.give(block, pool.place.stream);
        }
        return HY_OK;
    }));
    for (std::atomic<void *> &block : handed)
        pool.give(block);
    REQUIRE(pool.stats().live_bytes == 0);
    REQUIRE(pool.stats().allocations == asked.get());
    REQUIRE(pool.stats().system_allocations < asked.get() / 2);
}

TEST_CASE("destroying the context frees live blocks too") {
    const Ledger before = ledger();
    Pool pool(ANY_MEMORY());
    pool.take(100);
    pool.give(pool.take(5000), pool.place.stream);
    REQUIRE_OK(pool.ctx.destroy());
    REQUIRE(changes_since(before) == "");
}

TEST_CASE("large host blocks start at different places in their pages") {
    Context ctx;
    hy_space *host = hy_space_host(ctx);
    std::set<uintptr_t> places;
    for (int k = 0; k < 8; k++) {
        void *block = nullptr;
        REQUIRE_OK(hy_space_alloc(host, 2 << 20, HY_NO_STREAM, &block));
        static_cast<char *>(block)[(2 << 20) - 1] = 1;
        REQUIRE(reinterpret_cast<uintptr_t>(block) % 256 == 0);
        places.insert(reinterpret_cast<uintptr_t>(block) % 4096);
    }
    REQUIRE(places.size() == 8);
}
