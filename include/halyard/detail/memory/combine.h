/* The reductions, for every type, on host and device. */
#ifndef HALYARD_DETAIL_MEMORY_COMBINE_H
#define HALYARD_DETAIL_MEMORY_COMBINE_H

#include "extremes.h"

/* An operation of Halyard's own, on HY_F32 and HY_F64: b, but with every NaN replaced by the positive quiet one. */
#define HY_IMPL_UNIFY_NANS (HY_REPLACE + 1)

HY_IMPL_ANYWHERE static inline uint64_t hy_impl_unify_nan(uint64_t bits, uint64_t sign, uint64_t infinity) {
    return hy_impl_is_nan(bits, sign, infinity) ? (infinity | infinity >> 1) : bits;
}

/* hy_i64_loc and hy_f64_loc. */
typedef struct hy_impl_located {
    uint64_t bits;
    int64_t location;
} hy_impl_located;

HY_IMPL_ANYWHERE static inline int hy_impl_located_wins(hy_impl_located x, hy_impl_located y, int real, int least) {
    const int tie = x.bits == y.bits ||
                    (real && hy_impl_is_nan(x.bits, HY_IMPL_F64_FORMAT) && hy_impl_is_nan(y.bits, HY_IMPL_F64_FORMAT));
    if (tie && x.location != y.location)
        return x.location < y.location;
    return real ? hy_impl_real_wins(x.bits, y.bits, HY_IMPL_F64_FORMAT, least)
                : ((int64_t)x.bits < (int64_t)y.bits) == least;
}

/* The operands may be byte buffers, or fields of any declared type, and on the host they need not be aligned. */
#ifdef HY_IMPL_DEVICE_PASS
#define HY_IMPL_LOAD(value, array, i) ((value) = ((const __typeof__(value) *)(array))[i])
#define HY_IMPL_STORE(array, i, value) (((__typeof__(value) *)(array))[i] = (value))
#else
#define HY_IMPL_LOAD(value, array, i) memcpy(&(value), (const char *)(array) + (i) * sizeof(value), sizeof(value))
#define HY_IMPL_STORE(array, i, value) memcpy((char *)(array) + (i) * sizeof(value), &(value), sizeof(value))
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type. */
#define HY_IMPL_EACH(T, first, last, value)                                                                            \
    for (int64_t i = (first); i < (last); ++i) {                                                                       \
        T x, y, result;                                                                                                \
        HY_IMPL_LOAD(x, a, i), HY_IMPL_LOAD(y, b, i);                                                                  \
        result = value;                                                                                                \
        HY_IMPL_STORE(to, i, result);                                                                                  \
    }                                                                                                                  \
    return

/* The same with only y. */
#define HY_IMPL_EACH_OF_B(T, count, value)                                                                             \
    for (int64_t i = 0; i < (count); ++i) {                                                                            \
        T y, result;                                                                                                   \
        HY_IMPL_LOAD(y, b, i);                                                                                         \
        result = value;                                                                                                \
        HY_IMPL_STORE(to, i, result);                                                                                  \
    }                                                                                                                  \
    return

/* Sums and products wrap, so a signed type shares its unsigned twin's loop. */
#define HY_IMPL_INTEGERS(T, S)                                                                                         \
    if (op == HY_SUM) {                                                                                                \
        HY_IMPL_EACH(T, 0, count, (T)(x + y));                                                                         \
    }                                                                                                                  \
    if (op == HY_PROD) {                                                                                               \
        HY_IMPL_EACH(T, 0, count, (T)((uint64_t)x * y));                                                               \
    }                                                                                                                  \
    if (op == HY_LAND || op == HY_LOR) {                                                                               \
        HY_IMPL_EACH(T, 0, count, (T)((x != 0) + (y != 0) > (op == HY_LAND)));                                         \
    }                                                                                                                  \
    HY_IMPL_EACH(T, 0, count, ((T)(x ^ (S)) < (T)(y ^ (S))) == least ? x : y)

/* Loading four before storing them lets compilers use vectors at -O2, although `to` may be `a`. */
#define HY_IMPL_SUMS(T, numbers)                                                                                       \
    for (int64_t i = 0; i + 4 <= (numbers); i += 4) {                                                                  \
        T x0, x1, x2, x3, y0, y1, y2, y3;                                                                              \
        HY_IMPL_LOAD(x0, a, i), HY_IMPL_LOAD(x1, a, i + 1), HY_IMPL_LOAD(x2, a, i + 2), HY_IMPL_LOAD(x3, a, i + 3);    \
        HY_IMPL_LOAD(y0, b, i), HY_IMPL_LOAD(y1, b, i + 1), HY_IMPL_LOAD(y2, b, i + 2), HY_IMPL_LOAD(y3, b, i + 3);    \
        x0 += y0, x1 += y1, x2 += y2, x3 += y3;                                                                        \
        HY_IMPL_STORE(to, i, x0), HY_IMPL_STORE(to, i + 1, x1);                                                        \
        HY_IMPL_STORE(to, i + 2, x2), HY_IMPL_STORE(to, i + 3, x3);                                                    \
    }                                                                                                                  \
    HY_IMPL_EACH(T, (numbers) / 4 * 4, numbers, x + y)

#define HY_IMPL_REALS(T, Bits, format)                                                                                 \
    if (op == HY_SUM) {                                                                                                \
        HY_IMPL_SUMS(T, count);                                                                                        \
    }                                                                                                                  \
    if (op == HY_PROD) {                                                                                               \
        HY_IMPL_EACH(T, 0, count, x *y);                                                                               \
    }                                                                                                                  \
    if (op == HY_IMPL_UNIFY_NANS) {                                                                                    \
        for (int64_t i = 0; i < count; ++i) {                                                                          \
            Bits bits;                                                                                                 \
            HY_IMPL_LOAD(bits, b, i);                                                                                  \
            bits = (Bits)hy_impl_unify_nan(bits, format);                                                              \
            HY_IMPL_STORE(to, i, bits);                                                                                \
        }                                                                                                              \
        return;                                                                                                        \
    }                                                                                                                  \
    HY_IMPL_EACH(Bits, hy_impl_extremes_by_vectors(to, a, b, count, sizeof(Bits), least), count,                       \
                 hy_impl_real_wins(x, y, format, least) ? x : y)

#define HY_IMPL_COMPLEX(T)                                                                                             \
    if (op == HY_SUM) {                                                                                                \
        HY_IMPL_SUMS(T, 2 * count);                                                                                    \
    }                                                                                                                  \
    for (int64_t i = 0; i < 2 * count; i += 2) {                                                                       \
        T x0, x1, y0, y1;                                                                                              \
        HY_IMPL_LOAD(x0, a, i), HY_IMPL_LOAD(x1, a, i + 1), HY_IMPL_LOAD(y0, b, i), HY_IMPL_LOAD(y1, b, i + 1);        \
        T real = x0 * y0 - x1 * y1, imaginary = x0 * y1 + x1 * y0;                                                     \
        HY_IMPL_STORE(to, i, real), HY_IMPL_STORE(to, i + 1, imaginary);                                               \
    }                                                                                                                  \
    return
/* NOLINTEND(bugprone-macro-parentheses) */

/* to[i] = a[i] op b[i] for `count` elements. `to` may be `a` or `b`; the operation fits the type.
 *
 * No loop's bound may be computed from `type`, as in count * (1 + is_complex). For a count of 1, GCC 12's if-conversion
 * replaces such a bound by 2 in every branch of the switch. With GCC the function is also opaque to its callers, so
 * that users' literal arguments cannot give it a form that no test has seen. */
HY_IMPL_ANYWHERE static HY_IMPL_OPAQUE void hy_impl_combine(int op, int type, void *to, const void *a, const void *b,
                                                            int64_t count) {
    const int least = op == HY_MIN;
    switch (type) {
    case HY_I8:
    case HY_U8: HY_IMPL_INTEGERS(uint8_t, type == HY_I8 ? 0x80U : 0U);
    case HY_I16:
    case HY_U16: HY_IMPL_INTEGERS(uint16_t, type == HY_I16 ? 0x8000U : 0U);
    case HY_I32:
    case HY_U32: HY_IMPL_INTEGERS(uint32_t, type == HY_I32 ? 0x80000000U : 0U);
    case HY_I64:
    case HY_U64: HY_IMPL_INTEGERS(uint64_t, type == HY_I64 ? UINT64_C(1) << 63 : 0U);
    case HY_F32: HY_IMPL_REALS(float, uint32_t, HY_IMPL_F32_FORMAT);
    case HY_F64: HY_IMPL_REALS(double, uint64_t, HY_IMPL_F64_FORMAT);
    case HY_C32: HY_IMPL_COMPLEX(float);
    case HY_C64: HY_IMPL_COMPLEX(double);
    default: HY_IMPL_EACH(hy_impl_located, 0, count, hy_impl_located_wins(x, y, type == HY_F64_LOC, least) ? x : y);
    }
}

/* For reals or complex numbers. */
HY_IMPL_ANYWHERE static inline void hy_impl_unify_nans(int type, void *values, int64_t count) {
    const int parts = type == HY_C32 || type == HY_C64 ? 2 : 1;
    hy_impl_combine(HY_IMPL_UNIFY_NANS, type == HY_F32 || type == HY_C32 ? HY_F32 : HY_F64, values, values, values,
                    parts * count);
}

/* to[i] = shift + b[i], or shift - b[i]. Only reals have a shift. Without one only their sign bit changes, so that a
 * zero does too, whatever the compiler's flags. */
HY_IMPL_ANYWHERE static HY_IMPL_OPAQUE void hy_impl_reflect(int type, int negate, double shift, void *to, const void *b,
                                                            int64_t count) {
    const double sign = negate ? -1 : 1;
    if (shift != 0 && type == HY_F32) {
        HY_IMPL_EACH_OF_B(float, count, (float)(shift + sign * y));
    }
    if (shift != 0) {
        HY_IMPL_EACH_OF_B(double, count, shift + sign * y);
    }
    switch (type) {
    case HY_I8: HY_IMPL_EACH_OF_B(uint8_t, count, (uint8_t)(0U - y));
    case HY_I16: HY_IMPL_EACH_OF_B(uint16_t, count, (uint16_t)(0U - y));
    case HY_I32: HY_IMPL_EACH_OF_B(uint32_t, count, 0U - y);
    case HY_I64: HY_IMPL_EACH_OF_B(uint64_t, count, 0U - y);
    case HY_F32: HY_IMPL_EACH_OF_B(uint32_t, count, y ^ 0x80000000U);
    case HY_C32: HY_IMPL_EACH_OF_B(uint32_t, 2 * count, y ^ 0x80000000U);
    case HY_F64: HY_IMPL_EACH_OF_B(uint64_t, count, y ^ UINT64_C(1) << 63);
    default: HY_IMPL_EACH_OF_B(uint64_t, 2 * count, y ^ UINT64_C(1) << 63);
    }
}

#undef HY_IMPL_COMPLEX
#undef HY_IMPL_REALS
#undef HY_IMPL_SUMS
#undef HY_IMPL_INTEGERS
#undef HY_IMPL_EACH_OF_B
#undef HY_IMPL_EACH
#undef HY_IMPL_STORE
#undef HY_IMPL_LOAD

#endif
