// Pools beside streams that run late.
#include "fake/device.hpp"
#include "pool.hpp"

#include <cstring>
#include <utility>

using namespace hytest;

namespace {

constexpr size_t bytes = 4096;

// A halo whose rank sends its first point to its second.
hy_halo *halo_to_self(hy_context *ctx) {
    const hy_link send = hy_link_range(0, 0, 1);
    const hy_link recv = hy_link_range(0, 1, 1);
    hy_halo *halo = nullptr;
    REQUIRE_OK(hy_halo_from_links(ctx, MPI_COMM_SELF, &send, 1, &recv, 1, nullptr, &halo));
    return halo;
}

} // namespace

TEST_CASE("a block that a slow stream still reads goes to no other stream, nor to the host", "[gpu]") {
    Pool pool(DEVICE_MEMORY());
    Device &gpu = *pool.place.device;
    void *slow = pool.place.stream;
    void *quick = GENERATE(true, false) ? pool.ctx.place(pool.place.memory).stream : HY_NO_STREAM;
    Array copy(pool.place, bytes);
    const std::vector<char> ones(bytes, 1);
    const std::vector<char> twos(bytes, 2);
    void *block = pool.take(bytes, slow);
    REQUIRE_OK(hy_space_copy(pool.space, block, ones.data(), bytes, slow));

    gpu.delay(slow, 0.05);
    gpu.copy(slow, copy.data(), block, bytes);
    pool.give(block, slow);
    REQUIRE_OK(hy_space_copy(pool.space, pool.take(bytes, quick), twos.data(), bytes, quick));

    std::memset(copy.image(), 1, bytes);
    REQUIRE(copy.differences() == "");
}

TEST_CASE("a free does not wait, and only device memory is reused at once, on the same stream") {
    Pool pool(DEVICE_MEMORY());
    void *stream = pool.place.stream;
    void *other = pool.ctx.place(pool.place.memory).stream;
    void *block = pool.take(bytes, stream);
    {
        const Hold hold(pool.place);
        pool.give(block, stream);
        REQUIRE(pool.take(bytes, other) != block);
        REQUIRE(pool.take(bytes) != block);
        REQUIRE_OK(hy_space_trim(pool.space));
        REQUIRE(pool.stats().idle_bytes == bytes);
        const bool reused = pool.take(bytes, stream) == block;
        REQUIRE(reused == (pool.place.memory == HY_MEMORY_DEVICE));
        if (reused)
            pool.give(block, stream);
    }
    REQUIRE(pool.take(bytes, other) == block);
}

TEST_CASE("a block that was reused on its stream, and freed unused, still waits for that stream") {
    const Pool pool(HY_MEMORY_DEVICE);
    void *block = pool.take(bytes, pool.place.stream);
    const Hold hold(pool.place);
    pool.give(block, pool.place.stream);
    REQUIRE(pool.take(bytes, pool.place.stream) == block);
    pool.give(block, HY_NO_STREAM);
    REQUIRE(pool.take(bytes) != block);
}

TEST_CASE("a trim is put off while a round runs on the device, until a later trim, creation or destruction") {
    Pool pool(HY_MEMORY_DEVICE);
    const int occasion = GENERATE(0, 1, 2);
    hy_halo *halo = halo_to_self(pool.ctx);
    Array array(pool.place, 2 * sizeof(double));
    const hy_field field = array.field(HY_F64);
    REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    pool.give(pool.take(bytes));
    const int64_t releases = fake::device().calls.count("release");
    {
        const Hold hold(pool.place);
        REQUIRE_OK(hy_halo_begin(halo, hy_solo(), &field, 1));
        REQUIRE_OK(hy_space_trim(pool.space));
        REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        REQUIRE_OK(hy_space_trim(pool.space));
        REQUIRE(fake::device().calls.count("release") == releases);
    }
    fake::device().streams.drain();
    REQUIRE(pool.stats().idle_bytes >= static_cast<int64_t>(bytes));

    hy_halo *another = nullptr;
    if (occasion == 0)
        REQUIRE_OK(hy_space_trim(pool.space));
    else if (occasion == 1)
        another = halo_to_self(pool.ctx);
    else
        REQUIRE_OK(hy_halo_destroy(std::exchange(halo, nullptr)));
    REQUIRE(pool.stats().idle_bytes == 0);
    REQUIRE_OK(hy_halo_destroy(another));
    REQUIRE_OK(hy_halo_destroy(halo));
}

TEST_CASE("a free that the device fails leaves the block with its owner") {
    Pool pool(HY_MEMORY_DEVICE);
    void *block = pool.take(bytes);
    fake::device().calls.fail_once(GENERATE("select", "event_create", "event_record"));
    REQUIRE_REFUSED(pool.ctx.messages, hy_space_free(pool.space, block, pool.place.stream), HY_ERR_DEVICE,
                    "injected failure");
    REQUIRE(fake::device().calls.restore());
    REQUIRE(pool.stats().live_bytes == bytes);
    pool.give(block, pool.place.stream);
}
