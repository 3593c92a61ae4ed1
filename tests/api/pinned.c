/* The public API of version 0.2.0. Programs depend on all of it, so a change here is a change of version. */
#include "structs.h"

#include <halyard/halyard.h>

#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarators */
#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define FUNCTION(result, name, ...) _Static_assert(SAME(__typeof__(name), result(__VA_ARGS__)), #name)
#define VALUE(name, value) _Static_assert((name) == (value), #name)

#define DECLARE_MEMBER(owner, type, name) __typeof__(type) name;
#define DECLARE_STRUCT(name, members)                                                                                  \
    struct pinned_##name {                                                                                             \
        members                                                                                                        \
    };
#define CHECK_MEMBER(owner, type, name)                                                                                \
    _Static_assert(SAME(__typeof__(((owner *)0)->name), type), #owner "." #name);                                      \
    _Static_assert(offsetof(owner, name) == offsetof(struct pinned_##owner, name), #owner "." #name);
#define CHECK_STRUCT(name, members) members _Static_assert(sizeof(name) == sizeof(struct pinned_##name), #name);
/* NOLINTEND(bugprone-macro-parentheses) */

HYTEST_STRUCTS(DECLARE_STRUCT, DECLARE_MEMBER)
HYTEST_STRUCTS(CHECK_STRUCT, CHECK_MEMBER)
_Static_assert(SAME(hy_message_handler, void (*)(hy_status, const char *, void *)), "hy_message_handler");

VALUE(HALYARD_VERSION_MAJOR, 0);
VALUE(HALYARD_VERSION_MINOR, 2);
VALUE(HALYARD_VERSION_PATCH, 0);
VALUE(HALYARD_VERSION, 200);
VALUE(HY_MAX_DIMS, 4);
VALUE(HY_MAX_LOCAL_CLONES, 64);
VALUE(HY_MAX_THREADS, 1024);
VALUE(HY_CURRENT_DEVICE, -1);

HY_API hy_status hy_context_destroy(hy_context *ctx); /* what HY_API is depends on the mode */

/* status.h */
VALUE(HY_OK, 0);
VALUE(HY_ERR_ARGUMENT, 1);
VALUE(HY_ERR_STATE, 2);
VALUE(HY_ERR_MISMATCH, 3);
VALUE(HY_ERR_MEMORY, 4);
VALUE(HY_ERR_MPI, 5);
VALUE(HY_ERR_DEVICE, 6);
VALUE(HY_ERR_THREAD, 7);
VALUE(HY_ERR_PEER, 8);
VALUE(HY_ERR_TIMEOUT, 9);
VALUE(HY_ERR_OVERFLOW, 10);
FUNCTION(const char *, hy_status_name, hy_status);

/* team.h */
FUNCTION(hy_team, hy_solo, void);
FUNCTION(hy_team, hy_omp_team, void);
FUNCTION(hy_team, hy_team_of, int, int);

/* field.h */
VALUE(HY_BYTES, 1);
VALUE(HY_I8, 2);
VALUE(HY_U8, 3);
VALUE(HY_I16, 4);
VALUE(HY_U16, 5);
VALUE(HY_I32, 6);
VALUE(HY_U32, 7);
VALUE(HY_I64, 8);
VALUE(HY_U64, 9);
VALUE(HY_F32, 10);
VALUE(HY_F64, 11);
VALUE(HY_C32, 12);
VALUE(HY_C64, 13);
VALUE(HY_I64_LOC, 14);
VALUE(HY_F64_LOC, 15);
VALUE(HY_SUM, 1);
VALUE(HY_PROD, 2);
VALUE(HY_MIN, 3);
VALUE(HY_MAX, 4);
VALUE(HY_LAND, 5);
VALUE(HY_LOR, 6);
VALUE(HY_REPLACE, 7);
VALUE(HY_SCALAR, 0);
VALUE(HY_VECTOR, 1);
VALUE(HY_PSEUDOVECTOR, 2);
VALUE(HY_AXIS_SCALAR, 3);
VALUE(HY_COORDINATE, 4);
VALUE(HY_AXIS(1), 2);
VALUE(HY_LOW(1), 4);
VALUE(HY_HIGH(1), 8);
FUNCTION(hy_field, hy_field_of, void *, hy_type, int64_t);
FUNCTION(hy_field, hy_field_of_blocks, const hy_field *, int, hy_type);
FUNCTION(void *, hy_buffer_reserve, const hy_buffer *, int64_t);

/* options.h */
VALUE(HY_DEFAULT, 0);
VALUE(HY_ON, 1);
VALUE(HY_OFF, 2);
VALUE(HY_STORES_DEFAULT, 0);
VALUE(HY_STORES_PLAIN, 1);
VALUE(HY_STORES_TILED, 2);
VALUE(HY_STORES_STREAMING, 3);
FUNCTION(hy_options, hy_options_default, void);

/* report.h */
VALUE(HY_VIA_NONE, 0);
VALUE(HY_VIA_SELF, 1);
VALUE(HY_VIA_SHARED, 2);
VALUE(HY_VIA_MPI, 3);
VALUE(HY_VIA_IPC, 4);
VALUE(HY_VIA_GPU_MPI, 5);
VALUE(HY_VIA_STAGED, 6);
VALUE(HY_VIA_STAGED_SHARED, 7);
VALUE(HY_VIA_NCCL, 8);
VALUE(HY_VIA_SINGLE_COPY, 9);
VALUE(HY_VIA_NODE, 10);
VALUE(HY_UNKNOWN, 0);
VALUE(HY_YES, 1);
VALUE(HY_NO, 2);
FUNCTION(const char *, hy_transport_name, hy_transport);

/* space.h */
VALUE(HY_MEMORY_HOST, 0);
VALUE(HY_MEMORY_DEVICE, 1);
VALUE(HY_MEMORY_PINNED, 2);
VALUE(HY_MEMORY_MANAGED, 3);
FUNCTION(hy_space *, hy_space_host, hy_context *);
FUNCTION(hy_space *, hy_space_shared, hy_context *);
FUNCTION(hy_status, hy_space_by_name, hy_context *, const char *, hy_space **);
FUNCTION(hy_status, hy_space_of, hy_context *, const void *, hy_space **);
FUNCTION(const char *, hy_space_name, const hy_space *);
FUNCTION(hy_memory, hy_space_memory, const hy_space *);
FUNCTION(hy_status, hy_space_alloc, hy_space *, size_t, void *, void **);
FUNCTION(hy_status, hy_space_free, hy_space *, void *, void *);
FUNCTION(hy_status, hy_space_copy, hy_space *, void *, const void *, size_t, void *);
FUNCTION(hy_status, hy_space_trim, hy_space *);
FUNCTION(hy_status, hy_space_stats, hy_space *, hy_pool_stats *);
FUNCTION(hy_status, hy_space_set_allocator, hy_space *, hy_allocator);

/* context.h */
FUNCTION(hy_status, hy_context_create, const hy_options *, hy_context **);
FUNCTION(hy_status, hy_context_destroy, hy_context *);
FUNCTION(hy_status, hy_context_last_error, hy_context *, char *, size_t);
FUNCTION(hy_status, hy_context_survey, hy_context *, MPI_Comm, hy_survey *);

/* grid.h */
VALUE(HY_WALL_OPEN, 0);
VALUE(HY_WALL_MIRROR_FACE, 1);
VALUE(HY_WALL_MIRROR_POINT, 2);
VALUE(HY_WALL_GUARD, 3);
FUNCTION(hy_grid, hy_grid_of, int, const int64_t *, int);
FUNCTION(hy_status, hy_grid_split, hy_grid *, int, int, const int *);

/* halo.h */
FUNCTION(hy_link, hy_link_32, int, const int32_t *, int64_t);
FUNCTION(hy_link, hy_link_64, int, const int64_t *, int64_t);
FUNCTION(hy_link, hy_link_range, int, int64_t, int64_t);
FUNCTION(hy_status, hy_halo_from_links, hy_context *, MPI_Comm, const hy_link *, int, const hy_link *, int,
         const hy_options *, hy_halo **);
FUNCTION(hy_ids, hy_ids_list, const int64_t *, int64_t);
FUNCTION(hy_ids, hy_ids_range, int64_t, int64_t);
FUNCTION(hy_status, hy_halo_from_ids, hy_context *, MPI_Comm, hy_ids, hy_ids, int64_t, const hy_options *, hy_halo **);
FUNCTION(hy_status, hy_halo_from_shared_ids, hy_context *, MPI_Comm, hy_ids, const hy_options *, hy_halo **);
FUNCTION(hy_status, hy_halo_from_grid, hy_context *, MPI_Comm, const hy_grid *, const hy_options *, hy_halo **);
FUNCTION(hy_status, hy_halo_clone, hy_halo *, const hy_options *, hy_halo **);
FUNCTION(hy_status, hy_halo_destroy, hy_halo *);
FUNCTION(hy_status, hy_halo_exchange, hy_halo *, hy_team, const hy_field *, int);
FUNCTION(hy_status, hy_halo_begin, hy_halo *, hy_team, const hy_field *, int);
FUNCTION(hy_status, hy_halo_test, hy_halo *, int *);
FUNCTION(hy_status, hy_halo_end, hy_halo *, hy_team);
FUNCTION(hy_status, hy_halo_accumulate, hy_halo *, hy_team, const hy_field *, int, hy_op);
FUNCTION(hy_status, hy_halo_accumulate_begin, hy_halo *, hy_team, const hy_field *, int, hy_op);
FUNCTION(hy_status, hy_halo_assemble, hy_halo *, hy_team, const hy_field *, int, hy_op);
FUNCTION(hy_status, hy_halo_open, hy_halo *, hy_team, const hy_field *, int, int64_t);
FUNCTION(hy_status, hy_halo_contribute, hy_halo *, int64_t, int64_t, void *);
FUNCTION(hy_status, hy_halo_contribute_box, hy_halo *, const hy_box *, void *);
FUNCTION(hy_status, hy_halo_contribute_field, hy_halo *, int, const hy_box *, void *);
FUNCTION(hy_status, hy_halo_from_blocks, hy_context *, MPI_Comm, const hy_grid *, const hy_box *, int,
         const hy_options *, hy_halo **);
FUNCTION(hy_status, hy_halo_from_patches, hy_context *, MPI_Comm, const hy_grid *, const hy_patch *, int,
         const hy_patch *, int, const hy_options *, hy_halo **);
FUNCTION(hy_status, hy_halo_contribute_block, hy_halo *, int, const hy_box *, void *);
FUNCTION(hy_status, hy_halo_need_block, hy_halo *, int, const hy_box *, void *);
VALUE(HY_NO_ID, -INT64_MAX);
VALUE(HY_NEIGHBOURS, 0);
VALUE(HY_ANY_RANK, 1);
VALUE(HY_SEND, 0);
VALUE(HY_RECEIVE, 1);
FUNCTION(hy_status, hy_halo_from_sends, hy_context *, MPI_Comm, const hy_link *, int, int64_t, const hy_options *,
         hy_halo **);
FUNCTION(hy_status, hy_halo_from_receives, hy_context *, MPI_Comm, const hy_link *, int, int64_t, const hy_options *,
         hy_halo **);
FUNCTION(hy_status, hy_halo_migrate, hy_halo *, hy_team, const hy_field *, int, const int *, hy_reach);
FUNCTION(hy_status, hy_halo_arrivals, hy_halo *, hy_arrivals *);
FUNCTION(hy_status, hy_halo_topology, hy_halo *, hy_topology *);
FUNCTION(hy_status, hy_halo_link, hy_halo *, hy_direction, int, hy_link_info *);
FUNCTION(hy_status, hy_halo_need, hy_halo *, int64_t, int64_t, void *);
FUNCTION(hy_status, hy_halo_need_box, hy_halo *, const hy_box *, void *);
FUNCTION(hy_status, hy_halo_need_field, hy_halo *, int, const hy_box *, void *);
FUNCTION(hy_status, hy_halo_local_clone, hy_halo *, int, hy_halo **);
FUNCTION(hy_status, hy_halo_open_buffers, hy_halo *, hy_team, const hy_field *, const int64_t *, int64_t);
FUNCTION(hy_status, hy_halo_send_buffer, hy_halo *, int, hy_buffer *);
FUNCTION(hy_status, hy_halo_set_count, hy_halo *, int, int64_t);
FUNCTION(hy_status, hy_halo_received, hy_halo *, int, hy_buffer *);
FUNCTION(hy_status, hy_halo_route, hy_halo *, int, hy_route *);
FUNCTION(hy_status, hy_halo_stats, hy_halo *, hy_stats *);

/* collective.h */
VALUE(HY_ALLREDUCE, 1);
VALUE(HY_REDUCE, 2);
VALUE(HY_REDUCE_SCATTER, 3);
VALUE(HY_ALLGATHER, 4);
VALUE(HY_BROADCAST, 5);
VALUE(HY_ALLTOALL, 6);
FUNCTION(hy_status, hy_collective_create, hy_context *, MPI_Comm, const hy_options *, hy_collective **);
FUNCTION(hy_status, hy_collective_destroy, hy_collective *);
FUNCTION(hy_status, hy_allreduce_partials, hy_collective *, hy_team, const void *, void *, int64_t, hy_type, hy_op);
FUNCTION(hy_operation, hy_allreduce, hy_op);
FUNCTION(hy_operation, hy_reduce, hy_op, int);
FUNCTION(hy_operation, hy_reduce_scatter, hy_op, const int64_t *);
FUNCTION(hy_operation, hy_allgather, const int64_t *);
FUNCTION(hy_operation, hy_allgather_discover, int64_t *);
FUNCTION(hy_operation, hy_broadcast, int);
FUNCTION(hy_operation, hy_alltoall, const int64_t *, const int64_t *);
FUNCTION(hy_status, hy_collective_exchange, hy_collective *, hy_team, hy_operation, const hy_field *, const hy_field *,
         int);
FUNCTION(hy_status, hy_collective_begin, hy_collective *, hy_team, hy_operation, const hy_field *, const hy_field *,
         int);
FUNCTION(hy_status, hy_collective_test, hy_collective *, int *);
FUNCTION(hy_status, hy_collective_end, hy_collective *, hy_team);
FUNCTION(hy_status, hy_collective_open, hy_collective *, hy_team, hy_operation, const hy_field *, const hy_field *,
         int64_t);
FUNCTION(hy_status, hy_collective_send_buffer, hy_collective *, hy_buffer *);
FUNCTION(hy_status, hy_collective_contribute, hy_collective *, int64_t, void *);
FUNCTION(hy_status, hy_collective_received, hy_collective *, hy_buffer *);
FUNCTION(hy_status, hy_exact_sum, hy_collective *, hy_team, const hy_field *, double *);
FUNCTION(hy_status, hy_exact_dot, hy_collective *, hy_team, const hy_field *, const hy_field *, double *);
FUNCTION(hy_status, hy_collective_route, hy_collective *, hy_route *);
FUNCTION(hy_status, hy_collective_stats, hy_collective *, hy_stats *);

static hy_status count_call(int *calls) {
    ++*calls;
    return HY_OK;
}

int main(void) {
    int calls = 0;
    HY_CHECK(count_call(&calls));
    const void *no_stream = HY_NO_STREAM; /* NOLINT(performance-no-int-to-ptr) */
    const char *wrong = strcmp(HALYARD_VERSION_STRING, "0.2.0") != 0 ? "HALYARD_VERSION_STRING"
                        : (intptr_t)no_stream != -1                  ? "HY_NO_STREAM"
                        : calls != 1                                 ? "HY_CHECK"
                                                                     : NULL;
    if (wrong)
        (void)fprintf(stderr, "%s has changed\n", wrong);
    return wrong != NULL;
}
