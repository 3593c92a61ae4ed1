/* Minima and maxima of reals. They are compared by their bits, so -0 is below +0, and neither -ffast-math nor a mode
 * that flushes subnormals to zero can change a result. */
#ifndef HALYARD_DETAIL_MEMORY_EXTREMES_H
#define HALYARD_DETAIL_MEMORY_EXTREMES_H

#include "lines.h"

/* The bits of -0 and of infinity, which the functions below take as `sign` and `infinity`. */
#define HY_IMPL_F32_FORMAT UINT64_C(1) << 31, UINT64_C(0xff) << 23
#define HY_IMPL_F64_FORMAT UINT64_C(1) << 63, UINT64_C(0x7ff) << 52

HY_IMPL_ANYWHERE static inline int hy_impl_is_nan(uint64_t bits, uint64_t sign, uint64_t infinity) {
    return (bits & ~sign) > infinity;
}

/* A NaN wins, and of two NaNs the one with the greater bits; so the order of the operands never matters. */
HY_IMPL_ANYWHERE static inline int hy_impl_real_wins(uint64_t x, uint64_t y, uint64_t sign, uint64_t infinity,
                                                     int least) {
    const int x_nan = hy_impl_is_nan(x, sign, infinity), y_nan = hy_impl_is_nan(y, sign, infinity);
    if (x_nan | y_nan)
        return x_nan && (!y_nan || x > y);
    /* A negative operand reverses the order of the bits. A branch on that would often be mispredicted. */
    return ((x < y) ^ (((x | y) & sign) != 0)) == least;
}

#if HY_IMPL_X86
/* The same rule on vectors of signed lanes, in each of which only the sign of `wins` counts. */
/* NOLINTBEGIN(bugprone-macro-parentheses): Lane is a type. */
#define HY_IMPL_EXTREMES(name, Lane, magnitude, infinity)                                                              \
    __attribute__((target("avx2"))) static inline void name(char *to, const char *a, const char *b, int64_t bytes,     \
                                                            int least) {                                               \
        typedef Lane lanes __attribute__((vector_size(32), aligned(1), may_alias));                                    \
        const Lane for_maximum = least - 1;                                                                            \
        for (int64_t at = 0; at < bytes; at += 32) {                                                                   \
            const lanes x = *(const lanes *)(const void *)(a + at), y = *(const lanes *)(const void *)(b + at);        \
            const lanes x_nan = (x & (magnitude)) > (infinity), y_nan = (y & (magnitude)) > (infinity);                \
            const lanes greater = x > y, as_numbers = ~greater ^ (x & y) ^ for_maximum;                                \
            const lanes wins = (x_nan & (~y_nan | (greater ^ x ^ y))) | (~(x_nan | y_nan) & as_numbers);               \
            *(lanes *)(void *)(to + at) = y ^ ((x ^ y) & (wins < 0));                                                  \
        }                                                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
HY_IMPL_EXTREMES(hy_impl_extremes_of_floats, int32_t, INT32_MAX, INT32_C(0xff) << 23)
HY_IMPL_EXTREMES(hy_impl_extremes_of_doubles, int64_t, INT64_MAX, INT64_C(0x7ff) << 52)
#undef HY_IMPL_EXTREMES
#endif

/* Takes as many of the reals as fill whole vectors, where the processor has those. Returns how many that was. */
HY_IMPL_ANYWHERE static inline int64_t hy_impl_extremes_by_vectors(void *to, const void *a, const void *b,
                                                                   int64_t count, int64_t size, int least) {
#if HY_IMPL_X86
    const int64_t bytes = count * size / 32 * 32;
    if (bytes > 0 && __builtin_cpu_supports("avx2")) {
        (size == 8 ? hy_impl_extremes_of_doubles : hy_impl_extremes_of_floats)((char *)to, (const char *)a,
                                                                               (const char *)b, bytes, least);
        return bytes / size;
    }
#endif
    (void)to, (void)a, (void)b, (void)count, (void)size, (void)least;
    return 0;
}

#endif
