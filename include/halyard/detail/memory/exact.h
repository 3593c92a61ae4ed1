/* Exact sums of doubles and of their products. This is integer arithmetic, which no compiler flag can change.
 *
 * A sum is a fixed-point number in words of 32 bits, each kept in 64 so that carries can wait. Bit 0 weighs 2^-2148,
 * the least product. Sums are added word by word, in any order. */
#ifndef HALYARD_DETAIL_MEMORY_EXACT_H
#define HALYARD_DETAIL_MEMORY_EXACT_H

#include "../base/platform.h"

#define HY_IMPL_EXACT_DIGITS 135
/* Three more words count the NaNs and the infinities of each sign. */
#define HY_IMPL_EXACT_NAN HY_IMPL_EXACT_DIGITS
#define HY_IMPL_EXACT_PLUS (HY_IMPL_EXACT_DIGITS + 1)
#define HY_IMPL_EXACT_MINUS (HY_IMPL_EXACT_DIGITS + 2)
#define HY_IMPL_EXACT_WORDS (HY_IMPL_EXACT_DIGITS + 3)

#define HY_IMPL_ONE_BITS UINT64_C(0x3ff0000000000000)

__extension__ typedef __int128 hy_impl_int128;
__extension__ typedef unsigned __int128 hy_impl_uint128;

/* Item i is component i % components of point i / components. Strides are in bytes. */
typedef struct hy_impl_terms {
    const char *x, *y; /* y is NULL for a plain sum */
    int64_t items, components;
    int64_t x_stride, x_component_stride, y_stride, y_component_stride;
} hy_impl_terms;

HY_IMPL_ANYWHERE static inline int hy_impl_exact_finite(uint64_t bits) {
    return (bits >> 52 & 0x7ff) != 0x7ff;
}

/* A finite double is mantissa * 2^(place - 1074). */
HY_IMPL_ANYWHERE static inline int64_t hy_impl_exact_mantissa(uint64_t bits, int *place) {
    const int exponent = (int)(bits >> 52 & 0x7ff), normal = exponent != 0;
    *place = exponent - normal;
    return (int64_t)((bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)normal << 52);
}

/* The word that counts a product with a factor that is not finite. */
HY_IMPL_ANYWHERE static inline int hy_impl_exact_special(uint64_t x, uint64_t y) {
    const uint64_t infinity = UINT64_C(0x7ff) << 53;
    if (x << 1 > infinity || y << 1 > infinity || x << 1 == 0 || y << 1 == 0)
        return HY_IMPL_EXACT_NAN;
    return (x ^ y) >> 63 ? HY_IMPL_EXACT_MINUS : HY_IMPL_EXACT_PLUS;
}

/* The product of two finite doubles is the result * 2^(8 * bin), in units of bit 0. It is below 2^113 in size, so
 * 2^13 of them add up in 128 bits. */
HY_IMPL_ANYWHERE static inline hy_impl_int128 hy_impl_exact_product(uint64_t x, uint64_t y, int *bin) {
    int x_place = 0, y_place = 0;
    const int64_t a = hy_impl_exact_mantissa(x, &x_place), b = hy_impl_exact_mantissa(y, &y_place);
    const int64_t sign = (int64_t)(x ^ y) >> 63;
    *bin = (x_place + y_place) >> 3;
    return (hy_impl_int128)(a << ((x_place + y_place) & 7)) * ((b ^ sign) - sign);
}

#define HY_IMPL_EXACT_BINS 512
#define HY_IMPL_EXACT_BATCH 8192

/* What value * 2^(8 * bin) adds to word bin / 4 + k, for k from 0 to 4. Each is below 2^33 in size. */
HY_IMPL_ANYWHERE static inline int64_t hy_impl_exact_digit(hy_impl_int128 value, int bin, int k) {
    const int shift = 8 * (bin & 3);
    /* The signed digit is shifted in 64 bits: nvcc 13.0 loses the sign in a variable shift of 128. */
    if (k == 4)
        return (int64_t)((hy_impl_uint128)value >> 64) >> (63 - shift) >> 1;
    return (int64_t)((hy_impl_uint128)value << shift >> 32 * k & 0xffffffff);
}

/* Brings every digit but the last, which holds the sign, below 2^32. */
HY_IMPL_ANYWHERE static inline void hy_impl_exact_carry(int64_t *words) {
    for (int k = 0; k + 1 < HY_IMPL_EXACT_DIGITS; ++k) {
        words[k + 1] += words[k] >> 32;
        words[k] &= 0xffffffff;
    }
}

static inline void hy_impl_exact_deposit(int64_t *words, hy_impl_int128 value, int bin) {
    for (int k = 0; value != 0 && k < 5; ++k)
        words[bin / 4 + k] += hy_impl_exact_digit(value, bin, k);
}

static inline uint64_t hy_impl_exact_bit(const int64_t *words, int bit) {
    return (uint64_t)words[bit / 32] >> bit % 32 & 1;
}

/* The bits of the double nearest to the sum, which is used up. */
static inline uint64_t hy_impl_exact_round(int64_t *words) {
    const uint64_t infinity = UINT64_C(0x7ff) << 52, minus = UINT64_C(1) << 63;
    const int least_place = 1074; /* the bit that weighs as much as the least double */
    if (words[HY_IMPL_EXACT_NAN] || (words[HY_IMPL_EXACT_PLUS] && words[HY_IMPL_EXACT_MINUS]))
        return infinity | UINT64_C(1) << 51;
    if (words[HY_IMPL_EXACT_PLUS] || words[HY_IMPL_EXACT_MINUS])
        return infinity | (words[HY_IMPL_EXACT_MINUS] ? minus : 0);

    hy_impl_exact_carry(words);
    const uint64_t sign = words[HY_IMPL_EXACT_DIGITS - 1] < 0 ? minus : 0;
    for (int k = 0; sign && k < HY_IMPL_EXACT_DIGITS; ++k)
        words[k] = -words[k];
    hy_impl_exact_carry(words);
    int top = HY_IMPL_EXACT_DIGITS - 1;
    while (top > 0 && words[top] == 0)
        --top;
    if (words[top] == 0)
        return 0;
    const int highest = 32 * top + hy_impl_log2(words[top]);
    const int lowest = (int)hy_impl_max(highest - 52, least_place);
    if (lowest - least_place >= 0x7fe)
        return sign | infinity;

    uint64_t mantissa = 0;
    for (int bit = highest; bit >= lowest; --bit)
        mantissa = mantissa << 1 | hy_impl_exact_bit(words, bit);
    const int guard = lowest - 1;
    int64_t below = words[guard / 32] & (((int64_t)1 << guard % 32) - 1);
    for (int k = 0; k < guard / 32; ++k)
        below |= words[k];
    mantissa += hy_impl_exact_bit(words, guard) & ((below != 0) | (mantissa & 1));
    /* The mantissa's leading bit, and any carry from rounding, add themselves to the exponent. */
    return sign | (((uint64_t)(lowest - least_place) << 52) + mantissa);
}

#endif
