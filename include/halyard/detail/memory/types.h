/* Sizes, names and comparisons of types, operations and fields. */
#ifndef HALYARD_DETAIL_MEMORY_TYPES_H
#define HALYARD_DETAIL_MEMORY_TYPES_H

#include "../../field.h"
#include "../base/platform.h"

/* 0 for what is no type; 1 for HY_BYTES. */
HY_IMPL_ANYWHERE static inline int hy_impl_type_bytes(int type) {
    switch (type) {
    case HY_BYTES:
    case HY_I8:
    case HY_U8: return 1;
    case HY_I16:
    case HY_U16: return 2;
    case HY_I32:
    case HY_U32:
    case HY_F32: return 4;
    case HY_I64:
    case HY_U64:
    case HY_F64:
    case HY_C32: return 8;
    case HY_C64:
    case HY_I64_LOC:
    case HY_F64_LOC: return 16;
    default: return 0;
    }
}

static inline int hy_impl_type_alignment(int type) {
    return type >= HY_C32 ? hy_impl_type_bytes(type) / 2 : hy_impl_type_bytes(type);
}

static inline const char *hy_impl_type_name(int type) {
    static const char *const names[] = {"HY_BYTES", "HY_I8",  "HY_U8",  "HY_I16",     "HY_U16",
                                        "HY_I32",   "HY_U32", "HY_I64", "HY_U64",     "HY_F32",
                                        "HY_F64",   "HY_C32", "HY_C64", "HY_I64_LOC", "HY_F64_LOC"};
    return type >= HY_BYTES && type <= HY_F64_LOC ? names[type - HY_BYTES] : "an unknown type";
}

static inline const char *hy_impl_op_name(int op) {
    static const char *const names[] = {"HY_SUM", "HY_PROD", "HY_MIN", "HY_MAX", "HY_LAND", "HY_LOR", "HY_REPLACE"};
    return op >= HY_SUM && op <= HY_REPLACE ? names[op - HY_SUM] : "an unknown operation";
}

static inline int hy_impl_op_fits(int op, int type) {
    const int integer = type >= HY_I8 && type <= HY_U64;
    const int real = type == HY_F32 || type == HY_F64;
    if (op == HY_SUM || op == HY_PROD)
        return integer || real || type == HY_C32 || type == HY_C64;
    if (op == HY_MIN || op == HY_MAX)
        return integer || real || type == HY_I64_LOC || type == HY_F64_LOC;
    return op == HY_REPLACE || ((op == HY_LAND || op == HY_LOR) && integer);
}

static inline int64_t hy_impl_element_bytes(const hy_field *field) {
    return field->type == HY_BYTES && field->element_bytes > 0 ? field->element_bytes : hy_impl_type_bytes(field->type);
}

static inline int64_t hy_impl_point_bytes(const hy_field *field) {
    return hy_impl_element_bytes(field) * field->components;
}

static inline uint64_t hy_impl_names_of(const hy_field *fields, int count) {
    uint64_t names = 0;
    for (int f = 0; f < count; ++f)
        if (HY_IMPL_RARELY(fields[f].name))
            names = hy_impl_hash_text(names + (uint64_t)f, fields[f].name);
    return names;
}

/* All but the names, whose text counts rather than their address. hy_field has no padding. */
static inline int hy_impl_field_same(const hy_field *a, const hy_field *b) {
    return memcmp(a, b, offsetof(hy_field, name)) == 0;
}

/* Whether two fields differ at most in their names and in where their arrays lie. */
static inline int hy_impl_field_same_shape(const hy_field *a, const hy_field *b) {
    hy_field moved = *b;
    moved.data = a->data;
    moved.ghosts = a->ghosts;
    return hy_impl_field_same(a, &moved) && !a->data == !b->data && !a->ghosts == !b->ghosts &&
           (a->ghosts == a->data) == (b->ghosts == b->data);
}

/* A hash of the fields and their names. Each word has an odd factor of its own, so any one that differs shows. */
static inline uint64_t hy_impl_fields_digest(const hy_field *fields, int count) {
    uint64_t sum = (uint64_t)count, factor = UINT64_C(0x9fb21c651e98df25);
    if (!fields || count <= 0)
        return ~sum;
    for (int f = 0; f < count; ++f) {
        for (size_t at = 0; at < offsetof(hy_field, name); at += 8, factor *= UINT64_C(0x9e3779b97f4a7c15)) {
            uint64_t word = 0;
            memcpy(&word, (const char *)&fields[f] + at, sizeof word);
            sum += word * factor;
        }
    }
    return hy_impl_hash(sum, hy_impl_names_of(fields, count));
}

#endif
