/* Atomics on plain integers, and a lock. The builtins work alike in C and C++, and across processes. */
#ifndef HALYARD_DETAIL_BASE_ATOMIC_H
#define HALYARD_DETAIL_BASE_ATOMIC_H

#include "platform.h"

/* Tests define this to shake the order of threads and ranks. */
#ifndef HY_IMPL_JITTER
#define HY_IMPL_JITTER() ((void)0)
#endif

/* For a word that orders nothing else. */
#define HY_IMPL_PEEK(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define HY_IMPL_POKE(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)
#define HY_IMPL_ADD(word, value) __atomic_fetch_add(word, value, __ATOMIC_RELAXED)
/* Whoever acquires a released value sees all that the releasing thread read and wrote before. */
#define HY_IMPL_ACQUIRE(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define HY_IMPL_RELEASE(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
/* Both at once. A chain of these on one word passes on the work of every earlier thread in the chain. */
#define HY_IMPL_COUNT(word, value) __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL)
#define HY_IMPL_SWAP_IF(word, expected, value)                                                                         \
    __atomic_compare_exchange_n(word, expected, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

/* For a plain word that other threads read in every round: storing even the same value would take it from their
 * caches. */
#define HY_IMPL_UPDATE(place, value) (HY_IMPL_RARELY((place) != (value)) ? (void)((place) = (value)) : (void)0)

/* For counters that wrap. */
static inline int hy_impl_reached(uint32_t counter, uint32_t goal) {
    return counter - goal < UINT32_C(0x80000000);
}

static inline void hy_impl_relax(void) {
#if defined(HY_IMPL_DEVICE_PASS)
#elif defined(__x86_64__)
    __asm__ __volatile__("pause");
#elif defined(__aarch64__)
    __asm__ __volatile__("yield");
#endif
}

/* Takes a line from other caches ahead of a store. Without -march, x86 compilers would fetch it only for reading. */
static inline void hy_impl_prefetch_to_write(const void *place) {
#if HY_IMPL_X86
    __asm__("prefetchw (%0)" : : "r"(place));
#else
    __builtin_prefetch(place, 1);
#endif
}

typedef struct hy_impl_lock {
    int held;
} hy_impl_lock;

/* Acquire, to see what the last holder did; the peek keeps a waiting thread from taking the line away from it. */
HY_IMPL_FORCE_INLINE static inline int hy_impl_try_lock(hy_impl_lock *lock) {
    return !HY_IMPL_PEEK(&lock->held) && !__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);
}

static inline void hy_impl_unlock(hy_impl_lock *lock) {
    HY_IMPL_RELEASE(&lock->held, 0);
}

#endif
