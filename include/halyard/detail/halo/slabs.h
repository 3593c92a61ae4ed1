/* The order in which a host fills the ghosts of many large blocks.
 *
 * Block after block, a cache line at a block's edge would come from memory several times: for its ghosts, and for each
 * neighbour that copies its owned points. So the pieces are cut into slabs across the slowest axis of the grid, and all
 * blocks are served one slab after the other. */
#ifndef HALYARD_DETAIL_HALO_SLABS_H
#define HALYARD_DETAIL_HALO_SLABS_H

#include "layout.h"

/* Whether the schedule exchanges blocks that are too large to be prefetched whole, with more ghosts than stay in cache.
 */
static inline int hy_impl_uses_slabs(const hy_halo *halo, const hy_impl_schedule *schedule) {
    const hy_impl_pattern *pattern = halo->pattern;
    int64_t ghost_bytes = 0, point_bytes = 0, cells = 0;
    if (HY_IMPL_USUALLY(pattern->blocks.count < 2) || pattern->kind != HY_IMPL_FROM_BLOCKS || halo->port.exec.device ||
        schedule->kind != HY_IMPL_EXCHANGE)
        return 0;
    for (int64_t f = 0; f < schedule->fields.count && ghost_bytes < HY_IMPL_BULK_BYTES; ++f) {
        const int64_t bytes = hy_impl_point_bytes(&schedule->fields.at[f]);
        point_bytes = hy_impl_max(point_bytes, bytes);
        for (int peer = 0; peer < halo->peer_count && ghost_bytes < HY_IMPL_BULK_BYTES; ++peer)
            ghost_bytes +=
                hy_impl_times(hy_impl_end_points(hy_impl_schedule_end(schedule, f, HY_IMPL_IN), peer), bytes);
    }
    for (int64_t block = 0; block < pattern->blocks.count && cells < HY_IMPL_LIMIT; ++block)
        cells += hy_impl_box_cells(pattern->dims, &pattern->blocks.at[block].frame);
    return ghost_bytes >= HY_IMPL_BULK_BYTES &&
           hy_impl_times(cells / pattern->blocks.count, point_bytes) > HY_IMPL_SMALL_BLOCK_BYTES;
}

#define HY_IMPL_SLAB_BYTES ((int64_t)128 << 10)

/* The planes in a slab of field f: about that much of the widest block, and at least two. */
HY_IMPL_COLD static inline int64_t hy_impl_slab_planes(const hy_halo *halo, const hy_impl_schedule *schedule,
                                                       int64_t f) {
    const hy_impl_pattern *pattern = halo->pattern;
    const int axis = hy_impl_order_axis(halo->port.order, pattern->dims - 1);
    int64_t cells = 1;
    for (int64_t block = 0; block < pattern->blocks.count; ++block) {
        hy_box plane = pattern->blocks.at[block].frame;
        plane.count[axis] = 1;
        cells = hy_impl_max(cells, hy_impl_box_cells(pattern->dims, &plane));
    }
    return hy_impl_max(HY_IMPL_SLAB_BYTES / cells / hy_impl_point_bytes(&schedule->fields.at[f]), 2);
}

/* Cuts the layers of field f, which are listed from `first` on, and sorts them by slab. That uses their keys. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_cut_into_slabs(hy_halo *halo, const hy_impl_schedule *schedule,
                                                                   int64_t f, int64_t first) {
    const int64_t planes = hy_impl_slab_planes(halo, schedule, f);
    for (int64_t k = first, layers = halo->sorted_layers.count; k < layers; ++k) {
        hy_impl_sorted_layer slab = halo->sorted_layers.at[k];
        const hy_impl_piece *piece = slab.piece;
        const int axis =
            hy_impl_order_axis(hy_impl_message_order(halo, piece->peer, HY_IMPL_IN), halo->pattern->dims - 1);
        const int64_t start = halo->pattern->blocks.at[piece->block].origin[axis] + piece->box.first[axis];
        for (slab.place = k; slab.first_plane < piece->box.count[axis]; slab.first_plane += slab.planes) {
            const int64_t plane = start + slab.first_plane, within = (plane % planes + planes) % planes;
            slab.level = plane - within;
            slab.planes = hy_impl_min(planes - within, piece->box.count[axis] - slab.first_plane);
            if (slab.first_plane == 0)
                halo->sorted_layers.at[k] = slab;
            else
                HY_IMPL_PUSH(&halo->object.log, halo->sorted_layers, slab);
        }
    }
    hy_impl_sort(halo->sorted_layers.at + first, halo->sorted_layers.count - first, sizeof(hy_impl_sorted_layer));
    return HY_OK;
}

#endif
