/* Sorts structs that consist of 64-bit words and start with two int64_t: by the first, then the second.
 *
 * It is a radix sort in place, from the highest byte that differs. So it cannot fail, and takes neither the second
 * array nor the logarithm that qsort would, on lists of 10^7 ids. It is not stable. */
#ifndef HALYARD_DETAIL_BASE_SORT_H
#define HALYARD_DETAIL_BASE_SORT_H

#include "platform.h"

#define HY_IMPL_SORT_BUCKETS 256
/* Up to this many, insertion is faster. */
#define HY_IMPL_SORT_FEW 24

/* Key 0 or 1 of an item, in the order of unsigned numbers. */
HY_IMPL_FORCE_INLINE static inline uint64_t hy_impl_sort_key(const char *item, int key) {
    uint64_t word = 0;
    memcpy(&word, item + key * sizeof word, sizeof word);
    return word ^ UINT64_C(1) << 63;
}

HY_IMPL_FORCE_INLINE static inline int hy_impl_sort_after(const char *a, const char *b) {
    const int key = hy_impl_sort_key(a, 0) == hy_impl_sort_key(b, 0);
    return hy_impl_sort_key(a, key) > hy_impl_sort_key(b, key);
}

HY_IMPL_FORCE_INLINE static inline void hy_impl_sort_swap(char *a, char *b, int64_t size) {
    for (int64_t at = 0; at < size; at += 8) {
        uint64_t words[2];
        memcpy(&words[0], a + at, 8);
        memcpy(&words[1], b + at, 8);
        memcpy(a + at, &words[1], 8);
        memcpy(b + at, &words[0], 8);
    }
}

/* Puts the items in the order of one key's digits, which are (key - least) >> shift, and sets where each digit ends. */
static inline void hy_impl_sort_deal(char *items, int64_t count, int64_t size, int key, uint64_t least, int shift,
                                     int64_t *ends) {
    int64_t next[HY_IMPL_SORT_BUCKETS];
    memset(ends, 0, sizeof next);
    for (int64_t k = 0; k < count; ++k)
        ++ends[(hy_impl_sort_key(items + k * size, key) - least) >> shift];
    for (int digit = 0; digit < HY_IMPL_SORT_BUCKETS; ++digit) {
        next[digit] = digit > 0 ? ends[digit - 1] : 0;
        ends[digit] += next[digit];
    }
    /* Each swap settles one item. What it displaces waits for the next sweep, so that no swap depends on the last. */
    for (int64_t unsettled = count; unsettled > 0;) {
        for (int digit = 0; digit < HY_IMPL_SORT_BUCKETS; ++digit) {
            for (int64_t k = next[digit]; k < ends[digit]; ++k, --unsettled) {
                char *item = items + k * size;
                hy_impl_sort_swap(item, items + next[(hy_impl_sort_key(item, key) - least) >> shift]++ * size, size);
            }
        }
    }
}

/* With 1 for `keys`, the second need not be in order. Each level takes a byte off the keys, so it recurses 16 deep at
 * most. */
static inline void hy_impl_sort_by(void *array, int64_t count, int64_t size, int keys) {
    char *items = (char *)array;
    int64_t sorted = 1;
    while (sorted < count && !hy_impl_sort_after(items + (sorted - 1) * size, items + sorted * size))
        ++sorted;
    for (; count <= HY_IMPL_SORT_FEW && sorted < count; ++sorted)
        for (char *item = items + sorted * size; item > items && hy_impl_sort_after(item - size, item); item -= size)
            hy_impl_sort_swap(item - size, item, size);
    for (int key = 0; key < keys && sorted < count; ++key) {
        uint64_t least = UINT64_MAX, most = 0;
        for (int64_t k = 0; k < count; ++k) {
            const uint64_t word = hy_impl_sort_key(items + k * size, key);
            least = word < least ? word : least;
            most = word > most ? word : most;
        }
        if (least == most)
            continue;
        int64_t ends[HY_IMPL_SORT_BUCKETS];
        hy_impl_sort_deal(items, count, size, key, least, (int)hy_impl_max(56 - __builtin_clzll(most - least), 0),
                          ends);
        for (int64_t digit = 0, start = 0; digit < HY_IMPL_SORT_BUCKETS; start = ends[digit++])
            if (ends[digit] - start > 1)
                hy_impl_sort_by(items + start * size, ends[digit] - start, size, keys);
        return;
    }
}

static inline void hy_impl_sort(void *array, int64_t count, int64_t size) {
    hy_impl_sort_by(array, count, size, 2);
}

#endif
