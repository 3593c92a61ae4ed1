/* What Halyard takes from the compiler and the C library. */
#ifndef HALYARD_DETAIL_BASE_PLATFORM_H
#define HALYARD_DETAIL_BASE_PLATFORM_H

#include "linkage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* OpenMP's offloading has such a pass too, for C as well as C++, and it keeps the macros of the host's processor. */
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__) || defined(__SYCL_DEVICE_ONLY__) ||                      \
    defined(__NVPTX__) || defined(__AMDGCN__) || defined(__SPIR__)
#define HY_IMPL_DEVICE_PASS 1
#endif

/* Whether to use x86 assembly, and vectors chosen at run time. NVIDIA's nvc poses as GCC, but is not known to have
 * these. So it gets the plain loops, as other processors do. */
#if defined(HY_IMPL_X86)
#elif defined(__x86_64__) && !defined(HY_IMPL_DEVICE_PASS) && !defined(__NVCOMPILER)
#define HY_IMPL_X86 1
#else
#define HY_IMPL_X86 0
#endif

#ifdef __OPTIMIZE__
#define HY_IMPL_FORCE_INLINE __attribute__((always_inline))
#else
#define HY_IMPL_FORCE_INLINE
#endif
/* Compiled as if its callers were unknown. */
#if defined(__clang__) || defined(__CUDACC__) || defined(__NVCOMPILER) || !defined(__OPTIMIZE__)
#define HY_IMPL_OPAQUE inline
#else
#define HY_IMPL_OPAQUE __attribute__((noipa, unused))
#endif
/* For a rare or long branch of a small round, which would otherwise make its caller save registers in every round. */
#if defined(__clang__) || defined(__CUDACC__) || !defined(__OPTIMIZE__)
#define HY_IMPL_APART inline
#else
#define HY_IMPL_APART __attribute__((noinline, unused))
#endif
/* For creation, teardown and failures: compiled for size, and kept out of the rounds' own code. */
#define HY_IMPL_COLD __attribute__((cold))
/* For a long loop that only such code calls, and which would otherwise be compiled for size too. */
#define HY_IMPL_HOT __attribute__((hot)) HY_IMPL_APART
/* A small round runs on a cold branch predictor, so its time follows the jumps that it takes. This keeps failures,
 * diagnostics and the dearer cases out of its way. */
#define HY_IMPL_RARELY(condition) __builtin_expect(!!(condition), 0)
#define HY_IMPL_USUALLY(condition) __builtin_expect(!!(condition), 1)
#define HY_IMPL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Keeps words that different cores write out of each other's cache lines, and out of the adjacent-line prefetch. */
#define HY_IMPL_LINE 128
#define HY_IMPL_OWN_LINE __attribute__((aligned(HY_IMPL_LINE)))

/* Strict C11 hides these, and a header cannot set feature macros, so they are declared under private names. */
#ifdef __cplusplus
extern "C" {
#endif
extern int hy_impl_clock_gettime(int clock, struct timespec *now) __asm__("clock_gettime");
extern int hy_impl_nanosleep(const struct timespec *span, struct timespec *left) __asm__("nanosleep");
extern long hy_impl_syscall(long number, ...) __asm__("syscall");
extern int hy_impl_fallocate(int file, long offset, long bytes) __asm__("posix_fallocate");
extern int hy_impl_ftruncate(int file, long bytes) __asm__("ftruncate");
extern int hy_impl_madvise(void *pages, size_t bytes, int advice) __asm__("madvise");
extern int hy_impl_fchmod(int file, unsigned mode) __asm__("fchmod");
extern int hy_impl_get_affinity(int process, size_t bytes, uint64_t *mask) __asm__("sched_getaffinity");
#ifdef __cplusplus
}
#endif

static inline double hy_impl_now(void) {
    const int monotonic = 1;
    struct timespec now = {0, 0};
    (void)hy_impl_clock_gettime(monotonic, &now); /* cannot fail for this clock */
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

HY_IMPL_ANYWHERE static inline int64_t hy_impl_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
HY_IMPL_ANYWHERE static inline int64_t hy_impl_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t hy_impl_abs(int64_t a) {
    return a < 0 ? -a : a;
}
HY_IMPL_ANYWHERE static inline int64_t hy_impl_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
static inline int64_t hy_impl_round_up(int64_t a, int64_t step) {
    return step & (step - 1) ? hy_impl_ceil_div(a, step) * step : (a + step - 1) & -step;
}

#define HY_IMPL_HUGE_PAGE ((int64_t)2 << 20)

/* For the whole ones that lie in a block. It is only a hint. */
static inline void hy_impl_ask_for_huge_pages(void *block, int64_t bytes) {
    const int use_huge_pages = 14;
    const int64_t head = (int64_t)((0 - (uintptr_t)block) % HY_IMPL_HUGE_PAGE);
    const int64_t whole = (bytes - head) / HY_IMPL_HUGE_PAGE * HY_IMPL_HUGE_PAGE;
    if (block && whole > 0)
        (void)hy_impl_madvise((char *)block + head, (size_t)whole, use_huge_pages);
}

/* For the ends of a long block, which no huge page covers: has them mapped in one go. It is only a hint. */
static inline void hy_impl_ask_for_small_pages(void *block, int64_t bytes) {
    const int populate_for_writing = 23;
    const int64_t page = 4096, start = (int64_t)((0 - (uintptr_t)block) % (uint64_t)page);
    const int64_t head = hy_impl_min((int64_t)((0 - (uintptr_t)block) % HY_IMPL_HUGE_PAGE), bytes);
    const int64_t tail = bytes - (bytes - head) % HY_IMPL_HUGE_PAGE;
    if (!block || bytes < 64 * page)
        return;
    (void)hy_impl_madvise((char *)block + start, (size_t)((head - start) / page * page), populate_for_writing);
    (void)hy_impl_madvise((char *)block + tail, (size_t)((bytes - tail) / page * page), populate_for_writing);
}

/* Rounded down, of a positive number. */
static inline int hy_impl_log2(int64_t a) {
    return 63 - __builtin_clzll((unsigned long long)a);
}

/* Where share `part` of `parts` nearly equal shares of `total` starts. */
static inline int64_t hy_impl_share_start(int64_t total, int64_t part, int64_t parts) {
    return total / parts * part + hy_impl_min(part, total % parts);
}

/* No count, index or size in bytes exceeds this, so sums of a few of them cannot overflow. */
#define HY_IMPL_LIMIT ((int64_t)1 << 56)

/* a * b for operands that are not negative, or more than HY_IMPL_LIMIT if the product is. */
static inline int64_t hy_impl_times(int64_t a, int64_t b) {
    if (((a | b) >> 28) == 0)
        return a * b;
    return b != 0 && a > HY_IMPL_LIMIT / b ? HY_IMPL_LIMIT + 1 : a * b;
}

/* The seed is spread over all bits before the value joins it. Otherwise small numbers that rise together, such as a
 * rank and its process id, would cancel. */
static inline uint64_t hy_impl_hash(uint64_t seed, uint64_t value) {
    uint64_t x = seed * UINT64_C(0x9e3779b97f4a7c15) ^ value;
    x = x * UINT64_C(0x9fb21c651e98df25) + UINT64_C(0x2545f4914f6cdd1d);
    x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return x ^ x >> 29;
}

static inline uint64_t hy_impl_hash_text(uint64_t seed, const char *text) {
    for (; text && *text; ++text)
        seed = hy_impl_hash(seed, (unsigned char)*text);
    return seed;
}

#endif
