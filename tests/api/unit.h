/* Halyard as one translation unit compiled it. */
#ifndef HYTEST_API_UNIT_H
#define HYTEST_API_UNIT_H

#include "structs.h"

#include <halyard/halyard.h>

// clang-format off
#define HYTEST_UNIT_CALLS(X) \
    X(context_create) X(context_destroy) X(space_host) X(space_alloc) X(space_free) X(space_stats) \
    X(halo_from_links) X(halo_begin) X(halo_end) X(halo_destroy) \
    X(collective_create) X(collective_begin) X(collective_end) X(allreduce_partials) X(collective_destroy)
// clang-format on

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hytest_layout {
    const char *name; /* NULL ends a list */
    size_t place;     /* a member's offset, or a struct's alignment */
    size_t size;
} hytest_layout;

#define HYTEST_UNIT_MEMBER(name) __typeof__(hy_##name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
typedef struct hytest_unit {
    const char *name;
    const hytest_layout *layouts;
    HYTEST_UNIT_CALLS(HYTEST_UNIT_MEMBER)
} hytest_unit;

const hytest_unit *hytest_unit_c(void);
const hytest_unit *hytest_unit_cxx(void);
const hytest_unit *hytest_unit_device(void);
__attribute__((visibility("default"))) const hytest_unit *hytest_unit_hidden(void);

#ifdef __cplusplus
}
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */
#define HYTEST_MEMBER_LAYOUT(owner, type, name) {#owner "." #name, offsetof(owner, name), sizeof(type)},
#define HYTEST_STRUCT_LAYOUT(name, ...) {#name, __alignof__(name), sizeof(name)}, __VA_ARGS__
#define HYTEST_UNIT_ADDRESS(name) hy_##name,

/* The handles are opaque to users, but every unit has their members compiled in. */
// clang-format off
#define HYTEST_DEFINE_UNIT(unit) \
    const hytest_unit *hytest_unit_##unit(void) { \
        static const hytest_layout layouts[] = { \
            HYTEST_STRUCTS(HYTEST_STRUCT_LAYOUT, HYTEST_MEMBER_LAYOUT) \
            HYTEST_STRUCT_LAYOUT(hy_context, ) HYTEST_STRUCT_LAYOUT(hy_space, ) \
            HYTEST_STRUCT_LAYOUT(hy_halo, ) HYTEST_STRUCT_LAYOUT(hy_collective, ) \
            HYTEST_STRUCT_LAYOUT(hy_impl_job, ) HYTEST_STRUCT_LAYOUT(hy_impl_device, ) \
            {NULL, 0, 0}}; \
        static const hytest_unit table = {#unit, layouts, HYTEST_UNIT_CALLS(HYTEST_UNIT_ADDRESS)}; \
        return &table; \
    }
// clang-format on
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
