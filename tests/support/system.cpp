#include "system.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

namespace hytest::os {
namespace {

Counter blocks, bytes, peak, mapped, files, refused_above;
constexpr int most_descriptors = 1 << 16;
Counter is_ours[most_descriptors]; // opened through a wrapper, unlike a pipe
thread_local int unwatched = 0;

void change(Counter &counter, int64_t amount) {
    if (unwatched == 0)
        counter.add(amount);
}

bool refused(std::string_view name, int error, size_t size = 0) {
    const int64_t limit = refused_above.get();
    if (unwatched != 0 || !(calls().fails(name) || (limit > 0 && static_cast<int64_t>(size) > limit)))
        return false;
    errno = error;
    return true;
}

void *count_block(void *block, int sign) {
    if (block != nullptr) {
        change(blocks, sign);
        change(bytes, sign * static_cast<int64_t>(malloc_usable_size(block)));
        if (bytes.get() > peak.get())
            peak.set(bytes.get());
    }
    return block;
}

int count_file(int descriptor) {
    if (descriptor >= 0 && descriptor < most_descriptors && unwatched == 0) {
        is_ours[descriptor].set(1);
        files.add(1);
    }
    return descriptor;
}

int64_t whole_pages(size_t length) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    return (static_cast<int64_t>(length) + page - 1) / page * page;
}

} // namespace

Tally &calls() {
    // Never destroyed: calls may come from exit handlers.
    static auto *tally =
        new Tally{"malloc", "calloc", "realloc", "aligned_alloc", "memfd_create", "posix_fallocate", "mmap", "open"};
    return *tally;
}

void refuse_above(int64_t most) {
    refused_above.set(most);
}

int64_t heap_blocks() {
    return blocks.get();
}

int64_t heap_bytes() {
    return bytes.get();
}

int64_t mapped_bytes() {
    return mapped.get();
}

int64_t descriptors() {
    return files.get();
}

int64_t take_heap_peak() {
    const int64_t most = peak.get();
    peak.set(bytes.get());
    return most;
}

Unwatched::Unwatched() {
    unwatched++;
}

Unwatched::~Unwatched() {
    unwatched--;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,cert-dcl50-cpp): the linker sets these names
extern "C" {

#define HYTEST_WRAPPED(type, name, parameters)                                                                         \
    type __real_##name parameters;                                                                                     \
    type __wrap_##name parameters;                                                                                     \
    type __wrap_##name parameters

HYTEST_WRAPPED(void *, malloc, (size_t size)) {
    return refused("malloc", ENOMEM, size) ? nullptr : count_block(__real_malloc(size), 1);
}

HYTEST_WRAPPED(void *, calloc, (size_t count, size_t size)) {
    return refused("calloc", ENOMEM, count * size) ? nullptr : count_block(__real_calloc(count, size), 1);
}

HYTEST_WRAPPED(void *, aligned_alloc, (size_t alignment, size_t size)) {
    return refused("aligned_alloc", ENOMEM, size) ? nullptr : count_block(__real_aligned_alloc(alignment, size), 1);
}

HYTEST_WRAPPED(void *, realloc, (void *block, size_t size)) {
    if (refused("realloc", ENOMEM))
        return nullptr;
    void *moved = __real_realloc(count_block(block, -1), size);
    count_block(moved == nullptr && size != 0 ? block : moved, 1);
    return moved;
}

HYTEST_WRAPPED(void, free, (void *block)) {
    __real_free(count_block(block, -1));
}

// Halyard's only call is memfd_create. The C++ library's futex takes up to six words.
HYTEST_WRAPPED(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
    if (number != SYS_memfd_create)
        return __real_syscall(number, a, b, c, d, e, f);
    return refused("memfd_create", EMFILE) ? -1
                                           : count_file(static_cast<int>(__real_syscall(number, a, b, 0, 0, 0, 0)));
}

HYTEST_WRAPPED(int, posix_fallocate, (int descriptor, off_t offset, off_t length)) {
    return refused("posix_fallocate", ENOSPC) ? ENOSPC : __real_posix_fallocate(descriptor, offset, length);
}

HYTEST_WRAPPED(int, open, (const char *path, int flags, ...)) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return refused("open", EACCES) ? -1 : count_file(__real_open(path, flags, mode));
}

HYTEST_WRAPPED(int, close, (int descriptor)) {
    if (descriptor >= 0 && descriptor < most_descriptors && is_ours[descriptor].get() != 0) {
        is_ours[descriptor].set(0);
        files.add(-1);
    }
    return __real_close(descriptor);
}

HYTEST_WRAPPED(void *, mmap, (void *at, size_t length, int protection, int flags, int descriptor, off_t offset)) {
    if (refused("mmap", ENOMEM, length))
        return MAP_FAILED;
    void *pages = __real_mmap(at, length, protection, flags, descriptor, offset);
    change(mapped, pages == MAP_FAILED || (flags & MAP_FIXED) != 0 ? 0 : whole_pages(length));
    return pages;
}

HYTEST_WRAPPED(int, munmap, (void *pages, size_t length)) {
    const int result = __real_munmap(pages, length);
    change(mapped, result == 0 ? -whole_pages(length) : 0);
    return result;
}

} // extern "C"
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,cert-dcl50-cpp)

} // namespace hytest::os
