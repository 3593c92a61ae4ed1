// The shared space's own memory.
#include "pool.hpp"
#include "system.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

using namespace hytest;

namespace {

char *block_of(hy_space *space, size_t bytes) {
    void *block = nullptr;
    REQUIRE_OK(hy_space_alloc(space, bytes, HY_NO_STREAM, &block));
    std::memset(block, 1, bytes);
    return static_cast<char *>(block);
}

std::string space_at(hy_context *ctx, const void *pointer) {
    hy_space *space = nullptr;
    REQUIRE_OK(hy_space_of(ctx, pointer, &space));
    return hy_space_name(space);
}

} // namespace

TEST_CASE("shared blocks are host memory, found by any pointer into them, and take one descriptor") {
    Context ctx;
    hy_space *shared = hy_space_shared(ctx);
    hy_space *named = nullptr;
    REQUIRE_OK(hy_space_by_name(ctx, "shared", &named));
    REQUIRE(named == shared);
    REQUIRE(hy_space_memory(shared) == HY_MEMORY_HOST);
    const int64_t descriptors = os::descriptors();
    for (size_t bytes = 1; bytes < 3000000; bytes *= 3) {
        const char *block = block_of(shared, bytes);
        REQUIRE(space_at(ctx, block) == "shared");
        REQUIRE(space_at(ctx, block + bytes - 1) == "shared");
    }
    REQUIRE(os::descriptors() == descriptors + 1);
    char *ordinary = block_of(hy_space_host(ctx), 8);
    REQUIRE(space_at(ctx, ordinary) == "host");
    REQUIRE_REFUSED(ctx.messages, hy_space_free(shared, ordinary, HY_NO_STREAM), HY_ERR_ARGUMENT, "host", "shared");
}

TEST_CASE("trimming the shared space unmaps idle blocks, and leaves their neighbours as they were") {
    Context ctx;
    hy_space *shared = hy_space_shared(ctx);
    const std::string ones(5000, 1);
    const char *before = block_of(shared, ones.size());
    char *middle = block_of(shared, 1 << 20);
    const char *after = block_of(shared, ones.size());
    const int64_t mapped = os::mapped_bytes();
    REQUIRE_OK(hy_space_free(shared, middle, HY_NO_STREAM));
    REQUIRE_OK(hy_space_trim(shared));
    REQUIRE(os::mapped_bytes() == mapped - (1 << 20));
    REQUIRE(space_at(ctx, middle) == "host");
    REQUIRE(std::string(before, ones.size()) == ones);
    REQUIRE(std::string(after, ones.size()) == ones);
}

TEST_CASE("without shared memory to be had, a shared block is an ordinary one") {
    Context ctx;
    os::calls().fail_always(GENERATE("memfd_create", "mmap"));
    const char *block = block_of(hy_space_shared(ctx), 5000);
    REQUIRE(os::calls().restore());
    REQUIRE(space_at(ctx, block) == "host");
    REQUIRE(space_at(ctx, block_of(hy_space_shared(ctx), 5000)) == "shared");
}

TEST_CASE("a limit on the size of files gives ordinary blocks, not a signal") {
    Context ctx;
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    const rlimit low{1 << 20, usual.rlim_max};
    void *block = nullptr;
    REQUIRE(setrlimit(RLIMIT_FSIZE, &low) == 0);
    const hy_status status = hy_space_alloc(hy_space_shared(ctx), 2 << 20, HY_NO_STREAM, &block);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    REQUIRE_OK(status);
    REQUIRE(space_at(ctx, block) == "host");
}

TEST_CASE("a child made by fork can neither release nor reuse its parent's blocks") {
    Context ctx;
    hy_space *shared = hy_space_shared(ctx);
    const std::string ones(1 << 20, 1);
    char *trimmed = block_of(shared, ones.size()), *freed = block_of(shared, ones.size());
    const char *kept = block_of(shared, ones.size());
    const pid_t child = fork();
    if (child == 0) {
        void *own[2] = {};
        bool good = hy_space_free(shared, trimmed, HY_NO_STREAM) == HY_OK && hy_space_trim(shared) == HY_OK &&
                    hy_space_free(shared, freed, HY_NO_STREAM) == HY_OK;
        for (void *&block : own)
            if ((good = good && hy_space_alloc(shared, ones.size(), HY_NO_STREAM, &block) == HY_OK))
                std::memset(block, 2, ones.size());
        _exit(good && hy_context_destroy(ctx) == HY_OK ? 0 : 1);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(status == 0);
    for (const char *block : {static_cast<const char *>(trimmed), static_cast<const char *>(freed), kept})
        REQUIRE(ones.compare(0, ones.size(), block, ones.size()) == 0);
    void *fresh = nullptr;
    REQUIRE_OK(hy_space_alloc(shared, ones.size(), HY_NO_STREAM, &fresh));
    REQUIRE(*static_cast<char *>(fresh) != 2);
}
