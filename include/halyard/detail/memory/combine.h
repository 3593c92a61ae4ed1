/* The reductions, for every type, on host and device. */
#ifndef HALYARD_DETAIL_MEMORY_COMBINE_H
#define HALYARD_DETAIL_MEMORY_COMBINE_H

#include "../../field.h"

/* By the bits, because -ffast-math removes a comparison of a number with itself. */
HY_IMPL_ANYWHERE static inline int hy_impl_nan_64(double value) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits << 1 > UINT64_C(0x7ff) << 53;
}

HY_IMPL_ANYWHERE static inline int hy_impl_nan_32(float value) {
    uint32_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits << 1 > UINT32_C(0xff) << 24;
}

HY_IMPL_ANYWHERE static inline int hy_impl_first_wins_i64(hy_i64_loc x, hy_i64_loc y, int least) {
    return x.value == y.value ? x.location <= y.location : (x.value < y.value) == least;
}

HY_IMPL_ANYWHERE static inline int hy_impl_first_wins_f64(hy_f64_loc x, hy_f64_loc y, int least) {
    const int x_nan = hy_impl_nan_64(x.value), y_nan = hy_impl_nan_64(y.value);
    if (x_nan != y_nan)
        return x_nan;
    if (x_nan || !(x.value < y.value || y.value < x.value))
        return x.location <= y.location;
    return (x.value < y.value) == least;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type. */
#define HY_IMPL_EACH(T, value)                                                                                         \
    for (int64_t i = 0; i < count; ++i) {                                                                              \
        const T x = ((const T *)a)[i], y = ((const T *)b)[i];                                                          \
        ((T *)to)[i] = value;                                                                                          \
    }                                                                                                                  \
    return

/* Sums and products wrap, so a signed type shares its unsigned twin's loop. */
#define HY_IMPL_INTEGERS(T, S)                                                                                         \
    if (op == HY_SUM) {                                                                                                \
        HY_IMPL_EACH(T, (T)(x + y));                                                                                   \
    }                                                                                                                  \
    if (op == HY_PROD) {                                                                                               \
        HY_IMPL_EACH(T, (T)((uint64_t)x * y));                                                                         \
    }                                                                                                                  \
    if (op == HY_LAND || op == HY_LOR) {                                                                               \
        HY_IMPL_EACH(T, (T)((x != 0) + (y != 0) > (op == HY_LAND)));                                                   \
    }                                                                                                                  \
    HY_IMPL_EACH(T, ((T)(x ^ (S)) < (T)(y ^ (S))) == least ? x : y)

/* Loading a block before storing it lets compilers use vectors at -O2, although `to` may be `a`. */
#define HY_IMPL_REALS(T, is_nan)                                                                                       \
    if (op == HY_SUM) {                                                                                                \
        int64_t i = 0;                                                                                                 \
        for (; i + 4 <= count; i += 4) {                                                                               \
            const T *x = (const T *)a + i, *y = (const T *)b + i;                                                      \
            const T s0 = x[0] + y[0], s1 = x[1] + y[1], s2 = x[2] + y[2], s3 = x[3] + y[3];                            \
            T *sum = (T *)to + i;                                                                                      \
            sum[0] = s0, sum[1] = s1, sum[2] = s2, sum[3] = s3;                                                        \
        }                                                                                                              \
        for (; i < count; ++i)                                                                                         \
            ((T *)to)[i] = ((const T *)a)[i] + ((const T *)b)[i];                                                      \
        return;                                                                                                        \
    }                                                                                                                  \
    if (op == HY_PROD && !paired) {                                                                                    \
        HY_IMPL_EACH(T, x *y);                                                                                         \
    }                                                                                                                  \
    if (op == HY_PROD) {                                                                                               \
        for (int64_t i = 0; i < count; i += 2) {                                                                       \
            const T *x = (const T *)a + i, *y = (const T *)b + i;                                                      \
            const T real = x[0] * y[0] - x[1] * y[1], imaginary = x[0] * y[1] + x[1] * y[0];                           \
            ((T *)to)[i] = real, ((T *)to)[i + 1] = imaginary;                                                         \
        }                                                                                                              \
        return;                                                                                                        \
    }                                                                                                                  \
    HY_IMPL_EACH(T, is_nan(x) || (!is_nan(y) && (least ? x <= y : x >= y)) ? x : y)
/* NOLINTEND(bugprone-macro-parentheses) */

/* to[i] = a[i] op b[i] for `count` elements. `to` may be `a` or `b`; the operation fits the type. */
HY_IMPL_ANYWHERE static inline void hy_impl_combine(int op, int type, void *to, const void *a, const void *b,
                                                    int64_t count) {
    const int least = op == HY_MIN;
    const int paired = type == HY_C32 || type == HY_C64;
    count *= 1 + paired;
    switch (type) {
    case HY_I8:
    case HY_U8: HY_IMPL_INTEGERS(uint8_t, type == HY_I8 ? 0x80U : 0U);
    case HY_I16:
    case HY_U16: HY_IMPL_INTEGERS(uint16_t, type == HY_I16 ? 0x8000U : 0U);
    case HY_I32:
    case HY_U32: HY_IMPL_INTEGERS(uint32_t, type == HY_I32 ? 0x80000000U : 0U);
    case HY_I64:
    case HY_U64: HY_IMPL_INTEGERS(uint64_t, type == HY_I64 ? UINT64_C(1) << 63 : 0U);
    case HY_F32:
    case HY_C32: HY_IMPL_REALS(float, hy_impl_nan_32);
    case HY_F64:
    case HY_C64: HY_IMPL_REALS(double, hy_impl_nan_64);
    case HY_I64_LOC: HY_IMPL_EACH(hy_i64_loc, hy_impl_first_wins_i64(x, y, least) ? x : y);
    default: HY_IMPL_EACH(hy_f64_loc, hy_impl_first_wins_f64(x, y, least) ? x : y);
    }
}

#undef HY_IMPL_REALS
#undef HY_IMPL_INTEGERS
#undef HY_IMPL_EACH

#endif
