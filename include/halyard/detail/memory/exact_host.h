/* Adding terms to an exact sum on the host: by vectors where that is shown to be exact, and otherwise by integers. */
#ifndef HALYARD_DETAIL_MEMORY_EXACT_HOST_H
#define HALYARD_DETAIL_MEMORY_EXACT_HOST_H

#include "exact.h"
#include "job.h"

#define HY_IMPL_VECTOR_TERMS 512

#if HY_IMPL_X86
typedef double hy_impl_four __attribute__((vector_size(32)));

/* Assembly, so that no flag can contract or reorder the arithmetic. */
#define HY_IMPL_AVX(instruction, out, a, b) __asm__(instruction " %2, %1, %0" : "=x"(out) : "x"(a), "x"(b))

/* Adds to `level` the part of `value` that its last bit can hold, and leaves the rest in `value`. Both are exact. */
#define HY_IMPL_SIEVE(level, value)                                                                                    \
    do {                                                                                                               \
        hy_impl_four sum, kept;                                                                                        \
        HY_IMPL_AVX("vaddpd", sum, level, value);                                                                      \
        HY_IMPL_AVX("vsubpd", kept, sum, level);                                                                       \
        HY_IMPL_AVX("vsubpd", value, value, kept);                                                                     \
        (level) = sum;                                                                                                 \
    } while (0)

/* Needs the default rounding, with subnormals kept and no traps. */
static inline int hy_impl_exact_has_vectors(void) {
    unsigned mode = 0;
    __asm__ __volatile__("stmxcsr %0" : "=m"(mode));
    return (mode & 0xffc0) == 0x1f80 && __builtin_cpu_supports("avx") && __builtin_cpu_supports("fma");
}

/* The biased exponent of the largest product, or 0x7ff if some product vanished although its factors did not. */
__attribute__((target("avx,fma"))) static inline int hy_impl_exact_survey(const char *x, const char *y,
                                                                          int64_t y_step) {
    const hy_impl_four zero = {0, 0, 0, 0};
    const uint64_t signs[4] = {UINT64_C(1) << 63, UINT64_C(1) << 63, UINT64_C(1) << 63, UINT64_C(1) << 63};
    hy_impl_four sign, most = zero, vanished = zero;
    uint64_t execs[8];
    int exponent = 0;
    memcpy(&sign, signs, sizeof sign);
    for (int k = 0; k < HY_IMPL_VECTOR_TERMS; k += 4, x += 32, y += y_step) {
        hy_impl_four a, b, product;
        memcpy(&a, x, sizeof a);
        memcpy(&b, y, sizeof b);
        HY_IMPL_AVX("vmulpd", product, a, b);
        HY_IMPL_AVX("vandnpd", product, sign, product);
        HY_IMPL_AVX("vmaxpd", most, most, product);
        HY_IMPL_AVX("vcmpeqpd", product, product, zero);
        HY_IMPL_AVX("vcmpeqpd", a, a, zero);
        HY_IMPL_AVX("vcmpeqpd", b, b, zero);
        HY_IMPL_AVX("vorpd", a, a, b);
        HY_IMPL_AVX("vandnpd", product, a, product);
        HY_IMPL_AVX("vorpd", vanished, vanished, product);
    }
    memcpy(execs, &most, sizeof most);
    memcpy(execs + 4, &vanished, sizeof vanished);
    for (int exec = 0; exec < 8; ++exec)
        exponent = (int)hy_impl_max(exponent, (int64_t)(execs[exec] >> 52 & 0x7ff));
    return exponent;
}

/* Splits each of HY_IMPL_VECTOR_TERMS adjacent products into its rounded value and its error, and sieves both through
 * four levels, 42 bits apart. Each level starts at 1.5 times a power of two, far enough above its input to stay in that
 * binade, so its bits count in fixed point. Returns 0, having added nothing, if anything falls through the last. */
__attribute__((target("avx,fma"))) static inline int hy_impl_exact_vectors(const char *x, const char *y, int64_t y_step,
                                                                           int64_t *words) {
    const int top = hy_impl_exact_survey(x, y, y_step) + 11;
    uint64_t starts[4][4], ends[5][4];
    hy_impl_four first, second, third, fourth, rest = {0, 0, 0, 0};
    if (top < 300 || top > 2000)
        return 0;
    for (int k = 0; k < 16; ++k)
        starts[k / 4][k % 4] = (uint64_t)(top - 42 * (k / 4)) << 52 | UINT64_C(1) << 51;
    memcpy(&first, starts[0], sizeof first);
    memcpy(&second, starts[1], sizeof second);
    memcpy(&third, starts[2], sizeof third);
    memcpy(&fourth, starts[3], sizeof fourth);
    for (int k = 0; k < HY_IMPL_VECTOR_TERMS; k += 4, x += 32, y += y_step) {
        hy_impl_four a, b, product, error;
        __builtin_prefetch(hy_impl_offset(x, (int64_t)8 * HY_IMPL_VECTOR_TERMS));
        __builtin_prefetch(hy_impl_offset(y, y_step * (HY_IMPL_VECTOR_TERMS / 4)));
        memcpy(&a, x, sizeof a);
        memcpy(&b, y, sizeof b);
        HY_IMPL_AVX("vmulpd", product, a, b);
        __asm__("vfmsub231pd %3, %2, %0" : "=x"(error) : "0"(product), "x"(a), "x"(b));
        HY_IMPL_SIEVE(first, product);
        HY_IMPL_SIEVE(second, product);
        HY_IMPL_SIEVE(third, product);
        HY_IMPL_SIEVE(second, error);
        HY_IMPL_SIEVE(third, error);
        HY_IMPL_SIEVE(fourth, error);
        HY_IMPL_AVX("vorpd", product, product, error);
        HY_IMPL_AVX("vorpd", rest, rest, product);
    }
    memcpy(ends[0], &first, sizeof first);
    memcpy(ends[1], &second, sizeof second);
    memcpy(ends[2], &third, sizeof third);
    memcpy(ends[3], &fourth, sizeof fourth);
    memcpy(ends[4], &rest, sizeof rest);
    if ((ends[4][0] | ends[4][1] | ends[4][2] | ends[4][3]) << 1 != 0)
        return 0;
    for (int level = 0; level < 4; ++level) {
        const int place = top - 42 * level - 1 + 1074;
        const uint64_t steps = ends[level][0] + ends[level][1] + ends[level][2] + ends[level][3] - 4 * starts[level][0];
        hy_impl_exact_deposit(words, (hy_impl_int128)(int64_t)steps * (1 << place % 8), place / 8);
    }
    return 1;
}

#undef HY_IMPL_SIEVE
#undef HY_IMPL_AVX
#else
static inline int hy_impl_exact_has_vectors(void) {
    return 0;
}

static inline int hy_impl_exact_vectors(const char *x, const char *y, int64_t y_step, int64_t *words) {
    (void)x, (void)y, (void)y_step, (void)words;
    return 0;
}
#endif

/* The second factor of a plain sum. */
static inline const uint64_t *hy_impl_ones(void) {
    static const uint64_t ones[4] = {HY_IMPL_ONE_BITS, HY_IMPL_ONE_BITS, HY_IMPL_ONE_BITS, HY_IMPL_ONE_BITS};
    return ones;
}

static inline void hy_impl_exact_batch(const char *x, int64_t x_stride, const char *y, int64_t y_stride, int64_t count,
                                       int64_t *words) {
    hy_impl_int128 bins[HY_IMPL_EXACT_BINS];
    for (const int vectors =
             x_stride == 8 && (y_stride == 8 || y == (const char *)hy_impl_ones()) && hy_impl_exact_has_vectors();
         vectors && count >= HY_IMPL_VECTOR_TERMS && hy_impl_exact_vectors(x, y, 4 * y_stride, words);
         count -= HY_IMPL_VECTOR_TERMS) {
        x += x_stride * HY_IMPL_VECTOR_TERMS;
        y += y_stride * HY_IMPL_VECTOR_TERMS;
    }
    const int used = count > 0 ? HY_IMPL_EXACT_BINS : 0;
    memset(bins, 0, (size_t)used * sizeof *bins);
    for (; count > 0; --count, x += x_stride, y += y_stride) {
        uint64_t a = 0, b = 0;
        int bin = 0;
        memcpy(&a, x, sizeof a);
        memcpy(&b, y, sizeof b);
        if (__builtin_expect(hy_impl_exact_finite(a) && hy_impl_exact_finite(b), 1)) {
            const hy_impl_int128 product = hy_impl_exact_product(a, b, &bin);
            bins[bin] += product;
        } else {
            ++words[hy_impl_exact_special(a, b)];
        }
    }
    for (int bin = 0; bin < used; ++bin)
        hy_impl_exact_deposit(words, bins[bin], bin);
    hy_impl_exact_carry(words);
}

/* Adds items [first, last) on the host, a component at a time. */
static inline void hy_impl_exact_add(const hy_impl_terms *terms, int64_t first, int64_t last, int64_t *words) {

    const int64_t components = terms->components;
    for (int64_t c = 0; c < components; ++c) {
        const int64_t stop = hy_impl_ceil_div(last - c, components);
        for (int64_t point = hy_impl_ceil_div(first - c, components); point < stop; point += HY_IMPL_EXACT_BATCH) {
            const char *x = terms->x + point * terms->x_stride + c * terms->x_component_stride;
            const char *y = terms->y ? terms->y + point * terms->y_stride + c * terms->y_component_stride
                                     : (const char *)hy_impl_ones();
            hy_impl_exact_batch(x, terms->x_stride, y, terms->y ? terms->y_stride : 0,
                                hy_impl_min(HY_IMPL_EXACT_BATCH, stop - point), words);
        }
    }
}

#endif
