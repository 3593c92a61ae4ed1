/* What the two ends of a link must agree on: as a signature to compare, and as a description to explain a difference.
 */
#ifndef HALYARD_DETAIL_HALO_SIGNATURE_H
#define HALYARD_DETAIL_HALO_SIGNATURE_H

#include "../transport/channel.h"

/* The kinds of round, beside the hy_op of an accumulation. */
#define HY_IMPL_EXCHANGE 0
#define HY_IMPL_BY_HAND (-1)
#define HY_IMPL_MIGRATION (-2)

#define HY_IMPL_DESCRIBED_FIELDS 12

typedef struct hy_impl_field_description {
    int32_t components, element_bytes, depth;
    uint16_t roles; /* part of a hash, or 0 */
    uint8_t type, staggered, sides, faces_only, varies;
    char name[33];
} hy_impl_field_description;

typedef union hy_impl_description {
    struct {
        int32_t known, kind, count;
        int32_t variant; /* 1 for an assembly in one round, or a migration to any rank */
        hy_impl_field_description fields[HY_IMPL_DESCRIBED_FIELDS];
    } says;
    unsigned char bytes[HY_IMPL_DESCRIPTION_BYTES];
} hy_impl_description;

/* Returns the signature. */
static inline uint64_t hy_impl_halo_signature(hy_impl_description *description, int kind, int variant,
                                              const hy_field *fields, int count) {
    uint64_t signature = hy_impl_hash((uint64_t)kind, (uint64_t)count << 32 | (uint64_t)variant);
    memset(description, 0, sizeof *description);
    description->says.known = 1;
    description->says.kind = kind;
    description->says.count = count;
    description->says.variant = variant;
    for (int f = 0; f < count; ++f) {
        const hy_field *field = &fields[f];
        const int64_t element = hy_impl_element_bytes(field);
        signature = hy_impl_hash(signature, (uint64_t)field->type << 32 | (uint64_t)field->components);
        signature = hy_impl_hash_text(hy_impl_hash(signature, (uint64_t)element << 32 | (uint64_t)field->staggered),
                                      field->name);
        signature =
            hy_impl_hash(signature, (uint64_t)field->depth << 32 ^ (uint64_t)field->sides << 1 ^ !field->faces_only);
        signature = hy_impl_hash_roles(signature + (field->offsets != NULL), field);
        if (f < HY_IMPL_DESCRIBED_FIELDS) {
            hy_impl_field_description *entry = &description->says.fields[f];
            entry->type = (uint8_t)field->type;
            entry->components = field->components;
            entry->element_bytes = (int32_t)element;
            entry->staggered = (uint8_t)field->staggered;
            entry->varies = field->offsets != NULL;
            entry->depth = field->depth;
            entry->sides = (uint8_t)field->sides;
            entry->faces_only = field->faces_only != 0;
            entry->roles = field->roles ? (uint16_t)(hy_impl_hash_roles(0, field) | 1) : 0;
            hy_impl_copy_text(entry->name, sizeof entry->name, field->name ? field->name : "");
        }
    }
    return signature | 1;
}

HY_IMPL_COLD static inline void hy_impl_description_print(const hy_impl_description *description, int f,
                                                          hy_impl_text *text) {
    const int kind = description->says.kind;
    if (f < 0) {
        hy_impl_text_add(text, "%s%s of %d field%s",
                         kind == HY_IMPL_EXCHANGE  ? "an exchange"
                         : kind == HY_IMPL_BY_HAND ? "buffers filled by hand"
                         : kind == HY_IMPL_MIGRATION
                             ? (description->says.variant ? "a migration to any rank" : "a migration to neighbours")
                         : description->says.variant ? "an assembly with "
                                                     : "an accumulation with ",
                         kind > 0 ? hy_impl_op_name(kind) : "", description->says.count,
                         description->says.count == 1 ? "" : "s");
        return;
    }
    const hy_impl_field_description *field = &description->says.fields[f];
    hy_impl_text_add(text, "field %d with type %s", f, hy_impl_type_name(field->type));
    if (field->type == HY_BYTES)
        hy_impl_text_add(text, " of %d bytes", field->element_bytes);
    hy_impl_text_add(text, ", %d component%s", field->components, field->components == 1 ? "" : "s");
    if (field->staggered)
        hy_impl_text_add(text, ", staggered %d", field->staggered);
    if (field->depth)
        hy_impl_text_add(text, ", depth %d", field->depth);
    if (field->sides)
        hy_impl_text_add(text, ", sides %d", field->sides);
    if (field->varies)
        hy_impl_text_add(text, ", offsets");
    if (field->faces_only)
        hy_impl_text_add(text, ", faces only");
    if (field->roles)
        hy_impl_text_add(text, ", roles with hash %d", field->roles);
    hy_impl_text_add(text, field->name[0] ? ", name \"%s\"" : ", no name%s", field->name);
}

HY_IMPL_COLD static inline void hy_impl_say_mismatch(hy_impl_log *log, int peer, const hy_impl_description *ours,
                                                     const void *bytes) {
    hy_impl_description theirs;
    hy_impl_text text;
    memcpy(&theirs, bytes, sizeof theirs);
    hy_impl_text_clear(&text);
    int varies = 0;
    for (int f = 0; f < HY_IMPL_DESCRIBED_FIELDS; ++f)
        varies |= ours->says.fields[f].varies && ours->says.kind != HY_IMPL_MIGRATION;
    if (varies && (!theirs.says.known || memcmp(&ours->says, &theirs.says, sizeof theirs.says) == 0)) {
        hy_impl_say(log, HY_ERR_MISMATCH,
                    "this rank and rank %d differ in the sizes that their offsets give the points of a link, or in "
                    "their calls; exchange the sizes first, and make room for the ghosts",
                    peer);
        return;
    }
    if (!theirs.says.known) {
        hy_impl_text_add(&text, "this rank has ");
        hy_impl_description_print(ours, -1, &text);
        hy_impl_say(log, HY_ERR_MISMATCH,
                    "%s, but rank %d repeats another, earlier call; pass the same fields on every rank", text.line,
                    peer);
        return;
    }
    int f = ours->says.kind == theirs.says.kind && ours->says.count == theirs.says.count &&
                    ours->says.variant == theirs.says.variant
                ? 0
                : -1;
    while (f >= 0 && f < HY_IMPL_DESCRIBED_FIELDS &&
           memcmp(&ours->says.fields[f], &theirs.says.fields[f], sizeof(hy_impl_field_description)) == 0)
        ++f;
    if (f < HY_IMPL_DESCRIBED_FIELDS) {
        hy_impl_text_add(&text, "this rank has ");
        hy_impl_description_print(ours, f, &text);
        hy_impl_text_add(&text, ", but rank %d has ", peer);
        hy_impl_description_print(&theirs, f, &text);
    } else {
        hy_impl_text_add(&text, "rank %d differs at the end of a long name, or in a field past the first %d", peer, f);
    }
    hy_impl_say(log, HY_ERR_MISMATCH, "%s; pass the same fields on every rank", text.line);
}

#endif
