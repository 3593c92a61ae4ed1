/* Halyard compiled once, as C, with delays injected around its atomics: lib.halo_begin(...) is hy_halo_begin(...).
 * A test that calls through this table generates none of the library's code itself. */
#ifndef HYTEST_LIBRARY_H
#define HYTEST_LIBRARY_H

#include <halyard/halyard.h>

// clang-format off
#define HYTEST_CALLS(X) \
    X(context_create) X(context_destroy) X(context_last_error) X(context_survey) X(impl_device_add) \
    X(space_host) X(space_shared) X(space_by_name) X(space_of) X(space_alloc) X(space_free) X(space_copy) \
    X(space_trim) X(space_stats) X(space_set_allocator) X(grid_split) \
    X(halo_from_links) X(halo_from_ids) X(halo_from_shared_ids) X(halo_from_grid) X(halo_clone) X(halo_destroy) \
    X(halo_exchange) X(halo_begin) X(halo_test) X(halo_end) \
    X(halo_accumulate) X(halo_accumulate_begin) X(halo_assemble) \
    X(halo_open) X(halo_contribute) X(halo_contribute_box) \
    X(halo_open_buffers) X(halo_send_buffer) X(halo_set_count) X(halo_received) X(halo_route) X(halo_stats) \
    X(collective_create) X(collective_destroy) X(allreduce_partials) \
    X(collective_exchange) X(collective_begin) X(collective_test) X(collective_end) \
    X(collective_open) X(collective_send_buffer) X(collective_contribute) X(collective_received) \
    X(exact_sum) X(exact_dot) X(collective_route) X(collective_stats)
// clang-format on

#ifdef __cplusplus
extern "C" {
#endif

#define HYTEST_MEMBER(name) __typeof__(hy_##name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
struct hytest_library {
    HYTEST_CALLS(HYTEST_MEMBER)
};
#undef HYTEST_MEMBER

extern const struct hytest_library lib;

#ifdef __cplusplus
}
#endif

#endif
