// Finding spaces, and copying between them.
#include "fake/device.hpp"
#include "oracle.hpp"
#include "pool.hpp"
#include "system.hpp"
#include "teams.hpp"

using namespace hytest;

namespace {

hy_space *space_of(hy_context *ctx, const void *pointer) {
    hy_space *space = nullptr;
    REQUIRE_OK(hy_space_of(ctx, pointer, &space));
    return space;
}

hy_space *space_named(hy_context *ctx, const std::string &name) {
    hy_space *space = nullptr;
    REQUIRE_OK(hy_space_by_name(ctx, name.c_str(), &space));
    return space;
}

} // namespace

TEST_CASE("a context starts with no device, and NULL means its host space") {
    const int64_t device_calls = fake::device().calls.count();
    Context ctx;
    hy_space *host = hy_space_host(ctx);
    REQUIRE(space_named(ctx, "host") == host);
    REQUIRE(space_of(ctx, &host) == host);
    for (const hy_space *space : {host, static_cast<hy_space *>(nullptr)}) {
        REQUIRE(hy_space_name(space) == std::string("host"));
        REQUIRE(hy_space_memory(space) == HY_MEMORY_HOST);
    }
    hy_space *missing = host;
    REQUIRE_REFUSED(ctx.messages, hy_space_by_name(ctx, "cuda", &missing), HY_ERR_ARGUMENT, "\"cuda\"", "host");
    REQUIRE(missing == nullptr);
    REQUIRE(fake::device().calls.count() == device_calls);
}

TEST_CASE("a device adds three spaces, each found by name and from any pointer into it", "[gpu]") {
    Context ctx;
    const std::string vendor = hy_space_name(ctx.place(HY_MEMORY_DEVICE).space);
    for (const auto &[memory, suffix] : {std::pair(HY_MEMORY_DEVICE, ""), std::pair(HY_MEMORY_PINNED, "-pinned"),
                                         std::pair(HY_MEMORY_MANAGED, "-managed")}) {
        const Place place = ctx.place(memory);
        REQUIRE(hy_space_memory(place.space) == memory);
        REQUIRE(hy_space_name(place.space) == vendor + suffix);
        REQUIRE(space_named(ctx, vendor + suffix) == place.space);

        const Array foreign(place, 1000);
        void *pooled = nullptr;
        REQUIRE_OK(hy_space_alloc(place.space, 1000, HY_NO_STREAM, &pooled));
        REQUIRE(space_of(ctx, foreign.data()) == place.space);
        REQUIRE(space_of(ctx, static_cast<char *>(pooled) + 999) == place.space);
    }
    REQUIRE(space_of(ctx, vendor.data()) == hy_space_host(ctx));
}

TEST_CASE("of two devices the first has the name, and a pointer finds its own") {
    fake::FakeDevice second("fake", 2);
    const fake::Chosen zero(0);
    Context ctx;
    const Place first_place = ctx.place(HY_MEMORY_DEVICE);
    ctx.place(HY_MEMORY_DEVICE, second);
    const Array there({HY_MEMORY_DEVICE, &second, nullptr, nullptr}, 8);
    hy_space *other = space_of(ctx, there.data());
    REQUIRE(space_named(ctx, "fake") == first_place.space);
    REQUIRE(other != first_place.space);

    void *block = nullptr;
    REQUIRE_OK(hy_space_alloc(other, 8, HY_NO_STREAM, &block));
    REQUIRE(second.held.blocks.get() == 1);
    REQUIRE(fake::current_device() == 0);
    REQUIRE_OK(ctx.destroy());
    REQUIRE(second.held.blocks.get() == 0);
}

TEST_CASE("threads that add the same device at once get the same space", "[gpu][threads]") {
    Context ctx;
    std::vector<hy_space *> found(6);
    Device &chosen = device();
    REQUIRE_OK(on_team(6, [&](hy_team team) { return chosen.attach(ctx, HY_MEMORY_PINNED, &found[team.thread]); }));
    REQUIRE(found == std::vector<hy_space *>(6, ctx.place(HY_MEMORY_PINNED).space));
}

TEST_CASE("a device that cannot be added leaves the context as it was") {
    for (Tally *calls : {&os::calls(), &fake::device().calls}) {
        hy_status status = HY_ERR_STATE;
        int64_t skip = 0;
        for (; status != HY_OK; skip++) {
            Context ctx;
            hy_space *space = nullptr;
            calls->fail_once("", skip);
            status = device().attach(ctx, HY_MEMORY_DEVICE, &space);
            REQUIRE(calls->restore() == (status != HY_OK));
            if (status != HY_OK) {
                REQUIRE(status == (calls == &os::calls() ? HY_ERR_MEMORY : HY_ERR_DEVICE));
                REQUIRE(ctx.messages.count(status) == 1);
                REQUIRE(hy_space_by_name(ctx, "fake", &space) == HY_ERR_ARGUMENT);
            }
            REQUIRE_OK(device().attach(ctx, HY_MEMORY_DEVICE, &space));
        }
        REQUIRE(skip > 2);
    }
}

TEST_CASE("a copy goes in, within and out of a space, and is complete when it returns", "[gpu]") {
    const Pool pool(ANY_MEMORY());
    for (void *stream : {pool.place.stream, HY_NO_STREAM}) {
        for (const size_t bytes : {1, 4099, 1 << 20}) {
            std::vector<unsigned char> given(bytes);
            write_element(given.data(), HY_BYTES, bytes, bytes);
            std::vector<unsigned char> found(bytes + 1, poison);
            void *first = pool.take(bytes);
            void *second = pool.take(bytes);
            REQUIRE_OK(hy_space_copy(pool.space, first, given.data(), bytes, stream));
            REQUIRE_OK(hy_space_copy(pool.space, second, first, bytes, stream));
            REQUIRE_OK(hy_space_copy(pool.space, found.data(), second, bytes, stream));
            given.push_back(poison);
            REQUIRE((found == given));
        }
    }
    REQUIRE_OK(hy_space_copy(pool.space, nullptr, nullptr, 0, pool.place.stream));
}

TEST_CASE("a copy follows the work that is queued on its stream", "[gpu]") {
    const Pool pool(DEVICE_MEMORY());
    Array array(pool.place, 1);
    array.image()[0] = 42;
    pool.place.device->delay(pool.place.stream, 0.02);
    array.store();
    unsigned char found = 0;
    REQUIRE_OK(hy_space_copy(pool.space, &found, array.data(), 1, pool.place.stream));
    REQUIRE(found == 42);
}

TEST_CASE("calls on spaces refuse NULL by name") {
    Pool pool(HY_MEMORY_HOST);
    Messages &messages = pool.ctx.messages;
    hy_space *space = nullptr;
    void *block = nullptr;
    hy_pool_stats stats{};
    REQUIRE_REFUSED(messages, hy_space_by_name(pool.ctx, nullptr, &space), HY_ERR_ARGUMENT, "`name`");
    REQUIRE_REFUSED(messages, hy_space_by_name(pool.ctx, "host", nullptr), HY_ERR_ARGUMENT, "`out`");
    REQUIRE_REFUSED(messages, hy_space_of(pool.ctx, nullptr, &space), HY_ERR_ARGUMENT, "`pointer`");
    REQUIRE_REFUSED(messages, hy_space_of(pool.ctx, &space, nullptr), HY_ERR_ARGUMENT, "`out`");
    REQUIRE_REFUSED(messages, hy_space_alloc(pool.space, 8, nullptr, nullptr), HY_ERR_ARGUMENT, "`out`");
    REQUIRE_REFUSED(messages, hy_space_copy(pool.space, nullptr, &stats, 1, nullptr), HY_ERR_ARGUMENT, "`to`");
    REQUIRE_REFUSED(messages, hy_space_copy(pool.space, &stats, nullptr, 1, nullptr), HY_ERR_ARGUMENT, "`from`");
    REQUIRE_REFUSED(messages, hy_space_stats(pool.space, nullptr), HY_ERR_ARGUMENT, "`out`");
    for (const hy_status status : {hy_space_by_name(nullptr, "host", &space), hy_space_of(nullptr, &space, &space),
                                   hy_space_alloc(nullptr, 8, nullptr, &block), hy_space_free(nullptr, &stats, nullptr),
                                   hy_space_copy(nullptr, &block, &space, 1, nullptr), hy_space_trim(nullptr),
                                   hy_space_stats(nullptr, &stats), hy_space_set_allocator(nullptr, hy_allocator())})
        REQUIRE(status == HY_ERR_ARGUMENT);
}
