/* The library that the tests link, with delays injected around its atomics. */
void hytest_jitter(void);
#define HY_IMPL_JITTER() hytest_jitter()
int hytest_courtesy(void);
#define HY_IMPL_CROWDED_COURTESY hytest_courtesy()
double hytest_staging_handicap(void);
#define HY_IMPL_STAGING_HANDICAP hytest_staging_handicap()

/* Told to ignore MPI's libraries, ThreadSanitizer also ignores every call to memcpy, and so all that Halyard packs. */
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#include <string.h>

void __tsan_read_range(const void *address, size_t bytes);
void __tsan_write_range(void *address, size_t bytes);

static void *watched_memcpy(void *to, const void *from, size_t bytes) {
    __tsan_read_range(from, bytes);
    __tsan_write_range(to, bytes);
    return memcpy(to, from, bytes);
}
#define memcpy watched_memcpy
#define HY_IMPL_X86 0 /* it cannot see assembly either; this also tests the loops of other processors */
#endif
#endif

#include <halyard/halyard.c> /* NOLINT(bugprone-suspicious-include) */
