// A user's allocator in place of the pool.
#include "pool.hpp"
#include "teams.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <utility>

using namespace hytest;

namespace {

// Its blocks are aligned to 16 bytes and no more. It outlives the pool, whose context may still call it.
class Allocator {
public:
    hy_allocator table(const Place &place) {
        place_ = place;
        return {allocate, release, this};
    }

    size_t blocks() {
        const std::lock_guard<std::mutex> hold(lock_);
        return arrays_.size();
    }

    bool gave(void *block) { return arrays_.count(block) == 1; }

    bool exhausted = false;

private:
    static void *allocate(size_t bytes, void *user) {
        auto &self = *static_cast<Allocator *>(user);
        if (self.exhausted)
            return nullptr;
        auto array = std::make_unique<Array>(self.place_, bytes);
        void *block = array->data();
        const std::lock_guard<std::mutex> hold(self.lock_);
        self.arrays_[block] = std::move(array);
        return block;
    }

    static void release(void *block, size_t bytes, void *user) {
        auto &self = *static_cast<Allocator *>(user);
        const std::lock_guard<std::mutex> hold(self.lock_);
        if (!self.gave(block) || self.arrays_[block]->size() != bytes)
            die("the user's allocator got back a block that it did not give, or with another size");
        self.arrays_.erase(block);
    }

    Place place_;
    std::mutex lock_;
    std::map<void *, std::unique_ptr<Array>> arrays_;
};

} // namespace

TEST_CASE("a user's allocator gives every block, and gets each back once", "[gpu]") {
    Allocator allocator;
    Pool pool(ANY_MEMORY());
    REQUIRE_OK(hy_space_set_allocator(pool.space, allocator.table(pool.place)));
    for (int turn = 1; turn <= 3; turn++) {
        void *block = pool.take(1000);
        REQUIRE(allocator.gave(block));
        REQUIRE(pool.stats().system_allocations == turn);
        pool.give(block);
        REQUIRE(allocator.blocks() == 0);
        REQUIRE(hy_space_free(pool.space, block, HY_NO_STREAM) == HY_ERR_ARGUMENT);
    }
    pool.take(1);
    REQUIRE_OK(pool.ctx.destroy());
    REQUIRE(allocator.blocks() == 0);
}

TEST_CASE("a user's allocator gets a block back only when its stream has passed it") {
    Allocator allocator;
    Pool pool(DEVICE_MEMORY());
    REQUIRE_OK(hy_space_set_allocator(pool.space, allocator.table(pool.ctx.place(pool.place.memory))));
    void *block = pool.take(1000, pool.place.stream);
    {
        const Hold hold(pool.place);
        pool.give(block, pool.place.stream);
        REQUIRE_OK(hy_space_trim(pool.space));
        REQUIRE(pool.take(1000, pool.place.stream) != block);
        REQUIRE(allocator.gave(block));
    }
    REQUIRE_OK(hy_space_trim(pool.space));
    REQUIRE(allocator.blocks() == 1);
}

TEST_CASE("Halyard's own buffers come from the user's allocator, whose alignment is enough", "[gpu]") {
    Allocator allocator;
    Pool pool(GENERATE(HY_MEMORY_HOST, HY_MEMORY_DEVICE));
    REQUIRE_OK(hy_space_set_allocator(pool.space, allocator.table(pool.place)));
    hy_collective *coll = nullptr;
    REQUIRE_OK(hy_collective_create(pool.ctx, MPI_COMM_SELF, nullptr, &coll));
    Array from(pool.place, 64 * 16);
    Array to(pool.place, 32 * 16);
    for (size_t at = 0; at < from.size(); at++)
        to.image()[at / 32 * 16 + at % 16] = from.image()[at] = static_cast<unsigned char>(at / 32 + at % 16);
    from.store();
    hy_field input = from.field(HY_C64);
    input.points = 32;
    input.strides[0] = 2;
    const hy_field result = to.field(HY_C64);
    REQUIRE_OK(hy_collective_exchange(coll, hy_solo(), hy_broadcast(0), &input, &result, 1));
    REQUIRE(to.differences() == "");
    REQUIRE(allocator.blocks() > 0);
    REQUIRE_OK(hy_collective_destroy(coll));
}

TEST_CASE("many threads may use a user's allocator at once", "[threads]") {
    Allocator allocator;
    const Pool pool(HY_MEMORY_HOST);
    REQUIRE_OK(hy_space_set_allocator(pool.space, allocator.table(pool.place)));
    REQUIRE_OK(on_team(4, [&](hy_team) {
        for (size_t bytes = 1; bytes <= 1000; bytes++)
            pool.give(pool.take(bytes));
        return HY_OK;
    }));
    REQUIRE(allocator.blocks() == 0);
    REQUIRE(pool.stats().system_allocations == 4000);
}

TEST_CASE("an allocator that is incomplete, late or exhausted is an error") {
    Allocator allocator;
    Pool pool(HY_MEMORY_HOST);
    Messages &messages = pool.ctx.messages;
    const hy_allocator table = allocator.table(pool.place);
    REQUIRE_REFUSED(messages, hy_space_set_allocator(pool.space, {nullptr, table.release, nullptr}), HY_ERR_ARGUMENT,
                    "allocate");
    REQUIRE_REFUSED(messages, hy_space_set_allocator(pool.space, {table.allocate, nullptr, nullptr}), HY_ERR_ARGUMENT,
                    "release");
    REQUIRE_OK(hy_space_set_allocator(pool.space, table));
    pool.give(pool.take(8));
    REQUIRE_REFUSED(messages, hy_space_set_allocator(pool.space, table), HY_ERR_STATE, "already");
    allocator.exhausted = true;
    void *block = nullptr;
    REQUIRE_REFUSED(messages, hy_space_alloc(pool.space, 512, nullptr, &block), HY_ERR_MEMORY, "host", "512");
}
