/* Every public struct, with the type and name of each member in order. */
#ifndef HYTEST_API_STRUCTS_H
#define HYTEST_API_STRUCTS_H

/* STRUCT(name, members) gets the members as M(name, type, member). */
// clang-format off
#define HYTEST_STRUCTS(STRUCT, M) \
    STRUCT(hy_team, M(hy_team, int, thread) M(hy_team, int, size) M(hy_team, int, may_fork)) \
    STRUCT(hy_i64_loc, M(hy_i64_loc, int64_t, value) M(hy_i64_loc, int64_t, location)) \
    STRUCT(hy_f64_loc, M(hy_f64_loc, double, value) M(hy_f64_loc, int64_t, location)) \
    STRUCT(hy_field, \
        M(hy_field, void *, data) M(hy_field, int64_t, points) M(hy_field, hy_type, type) \
        M(hy_field, int, components) M(hy_field, int, element_bytes) M(hy_field, int, column_major) \
        M(hy_field, int, staggered) M(hy_field, int, stream_ordered) M(hy_field, int64_t, component_stride) \
        M(hy_field, int64_t[4], strides) M(hy_field, int64_t[4], extents) M(hy_field, int64_t[4], origin) \
        M(hy_field, void *, ghosts) M(hy_field, int64_t, ghost_points) M(hy_field, int64_t, ghost_stride) \
        M(hy_field, int64_t, ghost_component_stride) M(hy_field, hy_space *, space) M(hy_field, void *, stream) \
        M(hy_field, const char *, name) M(hy_field, int, depth) M(hy_field, int, sides) M(hy_field, int, faces_only) \
        M(hy_field, int, nblocks) M(hy_field, int64_t, values) M(hy_field, const int64_t *, offsets) \
        M(hy_field, const hy_field *, blocks) M(hy_field, const hy_component *, roles)) \
    STRUCT(hy_component, \
        M(hy_component, hy_role, role) M(hy_component, int, axis) M(hy_component, int, odd_walls) \
        M(hy_component, double, low) M(hy_component, double, high)) \
    STRUCT(hy_buffer, \
        M(hy_buffer, void *, data) M(hy_buffer, int64_t, capacity) M(hy_buffer, int64_t, count) \
        M(hy_buffer, int64_t, point_bytes) M(hy_buffer, int64_t *, counter)) \
    STRUCT(hy_profiler, \
        M(hy_profiler, void (*)(const char *, void *), push) M(hy_profiler, void (*)(void *), pop) \
        M(hy_profiler, void *, user)) \
    STRUCT(hy_options, \
        M(hy_options, const char *, name) M(hy_options, hy_switch, buffered) M(hy_options, hy_switch, main_thread) \
        M(hy_options, hy_switch, check) M(hy_options, hy_switch, report) M(hy_options, hy_switch, shared_memory) \
        M(hy_options, hy_switch, ipc) M(hy_options, hy_switch, gpu_aware) M(hy_options, hy_switch, nccl) \
        M(hy_options, hy_switch, tune) M(hy_options, hy_stores, stores) M(hy_options, int64_t, ranks_per_node) \
        M(hy_options, int64_t, share_bytes) M(hy_options, int64_t, in_place_bytes) \
        M(hy_options, int64_t, chunk_bytes) M(hy_options, double, warn_seconds) \
        M(hy_options, double, deadline_seconds) M(hy_options, hy_message_handler, on_message) \
        M(hy_options, void *, on_message_user) M(hy_options, hy_profiler, profiler) \
        M(hy_options, hy_switch, lockstep)) \
    STRUCT(hy_route, M(hy_route, hy_transport, transport) M(hy_route, const char *, reason)) \
    STRUCT(hy_stats, \
        M(hy_stats, int64_t, rounds) M(hy_stats, int64_t, bytes) M(hy_stats, double, pack_seconds) \
        M(hy_stats, double, wait_seconds) M(hy_stats, int, spaces) M(hy_stats, int, threads) \
        M(hy_stats, hy_stores, stores) M(hy_stats, int, splits) M(hy_stats, int, tuned)) \
    STRUCT(hy_survey, \
        M(hy_survey, int, thread_level) M(hy_survey, int, main_thread) M(hy_survey, const char *, election_reason) \
        M(hy_survey, int, node) M(hy_survey, int, nodes) M(hy_survey, int, node_rank) M(hy_survey, int, node_size) \
        M(hy_survey, int, cpus) M(hy_survey, int, cpu_sharers) M(hy_survey, int, device) \
        M(hy_survey, unsigned char[16], device_uuid) M(hy_survey, hy_answer, claimed) \
        M(hy_survey, hy_answer, on_node) M(hy_survey, hy_answer, off_node) M(hy_survey, hy_answer, broadcast) \
        M(hy_survey, hy_answer, allgather) M(hy_survey, hy_answer, reduce) M(hy_survey, hy_answer, allreduce) \
        M(hy_survey, const char *, gpu_aware_reason)) \
    STRUCT(hy_pool_stats, \
        M(hy_pool_stats, int64_t, live_bytes) M(hy_pool_stats, int64_t, idle_bytes) \
        M(hy_pool_stats, int64_t, allocations) M(hy_pool_stats, int64_t, system_allocations)) \
    STRUCT(hy_allocator, \
        M(hy_allocator, void *(*)(size_t, void *), allocate) \
        M(hy_allocator, void (*)(void *, size_t, void *), release) M(hy_allocator, void *, user)) \
    STRUCT(hy_box, M(hy_box, int64_t[4], first) M(hy_box, int64_t[4], count)) \
    STRUCT(hy_grid, \
        M(hy_grid, int, dims) M(hy_grid, int, corners) M(hy_grid, int64_t[4], size) M(hy_grid, int[4], periodic) \
        M(hy_grid, int[4], low) M(hy_grid, int[4], high) M(hy_grid, hy_box, box) M(hy_grid, int, whole_planes) \
        M(hy_grid, hy_wall[4], low_wall) M(hy_grid, hy_wall[4], high_wall)) \
    STRUCT(hy_patch, \
        M(hy_patch, hy_box, box) M(hy_patch, int, block) M(hy_patch, int64_t[4], at) M(hy_patch, int[4], axes)) \
    STRUCT(hy_link, \
        M(hy_link, int, peer) M(hy_link, int, index_bytes) M(hy_link, const void *, indices) \
        M(hy_link, int64_t, first) M(hy_link, int64_t, count) M(hy_link, int, layer)) \
    STRUCT(hy_link_info, \
        M(hy_link_info, hy_link, link) M(hy_link_info, int, block) M(hy_link_info, hy_box, box) \
        M(hy_link_info, int[4], images)) \
    STRUCT(hy_topology, \
        M(hy_topology, int64_t, sent) M(hy_topology, int64_t, received) M(hy_topology, int, nsends) \
        M(hy_topology, int, nrecvs) M(hy_topology, int, nneighbours) M(hy_topology, const int *, neighbours)) \
    STRUCT(hy_arrivals, \
        M(hy_arrivals, int64_t, count) M(hy_arrivals, const hy_field *, fields) M(hy_arrivals, int, nfields) \
        M(hy_arrivals, int, nsenders) M(hy_arrivals, const int *, senders) M(hy_arrivals, const int64_t *, firsts)) \
    STRUCT(hy_ids, M(hy_ids, const int64_t *, list) M(hy_ids, int64_t, first) M(hy_ids, int64_t, count)) \
    STRUCT(hy_operation, \
        M(hy_operation, hy_kind, kind) M(hy_operation, hy_op, op) M(hy_operation, int, root) \
        M(hy_operation, const int64_t *, counts) M(hy_operation, const int64_t *, recv_counts) \
        M(hy_operation, int64_t *, found_counts))
// clang-format on

#endif
