/* The types and operations that a program passes as literals. Compilers specialise the library furthest for a file with
 * a single call, so -DTYPE=HY_F64 -DOP=HY_SUM narrows both lists to one entry. */
#ifndef USERS_REDUCTIONS_H
#define USERS_REDUCTIONS_H

/* clang-format off */
#ifdef TYPE
#define EACH_REDUCTION(X) X(TYPE, OP)
#define EACH_TYPE(X) X(TYPE)
#else
#define ARITHMETIC(X, type) X(type, HY_SUM) X(type, HY_PROD)
#define EXTREMES(X, type) X(type, HY_MIN) X(type, HY_MAX)
#define INTEGER(X, type) ARITHMETIC(X, type) EXTREMES(X, type) X(type, HY_LAND) X(type, HY_LOR)

#define EACH_REDUCTION(X)                                                                                              \
    INTEGER(X, HY_I8) INTEGER(X, HY_U8) INTEGER(X, HY_I16) INTEGER(X, HY_U16)                                          \
    INTEGER(X, HY_I32) INTEGER(X, HY_U32) INTEGER(X, HY_I64) INTEGER(X, HY_U64)                                        \
    ARITHMETIC(X, HY_F32) ARITHMETIC(X, HY_F64) ARITHMETIC(X, HY_C32) ARITHMETIC(X, HY_C64)                            \
    EXTREMES(X, HY_F32) EXTREMES(X, HY_F64) EXTREMES(X, HY_I64_LOC) EXTREMES(X, HY_F64_LOC)

#define EACH_TYPE(X)                                                                                                   \
    X(HY_BYTES) X(HY_I8) X(HY_U8) X(HY_I16) X(HY_U16) X(HY_I32) X(HY_U32) X(HY_I64) X(HY_U64)                          \
    X(HY_F32) X(HY_F64) X(HY_C32) X(HY_C64) X(HY_I64_LOC) X(HY_F64_LOC)
#endif
/* clang-format on */

#endif
