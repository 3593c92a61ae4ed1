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

static inline uint64_t hy_impl_hash_roles(uint64_t seed, const hy_field *field) {
    for (int c = 0; field->roles && c < field->components; ++c) {
        const hy_component *role = &field->roles[c];
        uint64_t ends[2];
        memcpy(&ends[0], &role->low, sizeof *ends);
        memcpy(&ends[1], &role->high, sizeof *ends);
        seed = hy_impl_hash(seed, (uint64_t)role->role << 48 ^ (uint64_t)role->axis << 32 ^ (uint32_t)role->odd_walls);
        seed = hy_impl_hash(hy_impl_hash(seed, ends[0]), ends[1]);
    }
    return seed;
}

/* A hash of the fields' names and roles, whose contents count rather than their addresses. */
static inline uint64_t hy_impl_names_of(const hy_field *fields, int count) {
    uint64_t names = 0;
    for (int f = 0; f < count; ++f)
        if (HY_IMPL_RARELY((uintptr_t)fields[f].name | (uintptr_t)fields[f].roles))
            names = hy_impl_hash_roles(hy_impl_hash_text(names + (uint64_t)f + 1, fields[f].name), &fields[f]);
    return names;
}

/* Whether two fields agree from one member up to another. hy_field has no padding. */
#define HY_IMPL_MEMBERS_SAME(a, b, first, stop)                                                                        \
    (memcmp((const char *)(a) + offsetof(hy_field, first), (const char *)(b) + offsetof(hy_field, first),              \
            offsetof(hy_field, stop) - offsetof(hy_field, first)) == 0)

/* All but the names and roles. `kept` has been checked. */
static inline int hy_impl_field_same(const hy_field *kept, const hy_field *given) {
    return HY_IMPL_MEMBERS_SAME(kept, given, data, name) && HY_IMPL_MEMBERS_SAME(kept, given, depth, blocks) &&
           (HY_IMPL_USUALLY(kept->nblocks == 0) ||
            (given->blocks && memcmp(kept->blocks, given->blocks, (size_t)kept->nblocks * sizeof *kept) == 0));
}

/* The same, wherever their arrays lie. */
static inline int hy_impl_field_same_shape(const hy_field *kept, const hy_field *given) {
    int same = kept->nblocks == 0 || given->blocks;
    for (int block = -1; same && block < kept->nblocks; ++block) {
        const hy_field *a = block < 0 ? kept : &kept->blocks[block], *b = block < 0 ? given : &given->blocks[block];
        same = HY_IMPL_MEMBERS_SAME(a, b, points, ghosts) && HY_IMPL_MEMBERS_SAME(a, b, ghost_points, name) &&
               HY_IMPL_MEMBERS_SAME(a, b, depth, offsets) && !a->data == !b->data && !a->ghosts == !b->ghosts &&
               (a->ghosts == a->data) == (b->ghosts == b->data) && !a->roles == !b->roles && !a->offsets == !b->offsets;
    }
    return same;
}

/* A hash of the fields. Each word has an odd factor of its own, so any one that differs shows. Of blocks, only the
 * addresses count. */
static inline uint64_t hy_impl_fields_digest(const hy_field *fields, int count) {
    const uint64_t step = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t sum = (uint64_t)count, factor = UINT64_C(0x9fb21c651e98df25);
    if (!fields || count <= 0)
        return ~sum;
    for (int f = 0; f < count; ++f) {
        for (size_t at = 0; at < offsetof(hy_field, blocks); at += 8, factor *= step) {
            uint64_t word = 0;
            memcpy(&word, (const char *)&fields[f] + at, sizeof word);
            sum += at == offsetof(hy_field, name) ? 0 : word * factor;
        }
        for (int block = 0; HY_IMPL_RARELY(fields[f].blocks) && block < fields[f].nblocks; ++block, factor *= step)
            sum += (uintptr_t)fields[f].blocks[block].data * factor;
    }
    return hy_impl_hash(sum, hy_impl_names_of(fields, count));
}

#endif
