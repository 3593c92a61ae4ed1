/* Telling a caller a halo's links and neighbours. The pattern's first view never changes, so this takes no lock. */
#ifndef HALYARD_DETAIL_HALO_TOPOLOGY_H
#define HALYARD_DETAIL_HALO_TOPOLOGY_H

#include "links.h"
#include "state.h"

HY_API hy_status hy_halo_topology(hy_halo *halo, hy_topology *out) {
    if (!halo || !out)
        return hy_impl_null(halo ? &halo->object.log : NULL, halo ? "out" : "halo");
    const hy_impl_pattern *pattern = halo->pattern;
    const hy_impl_end *ends = pattern->view->ends;
    memset(out, 0, sizeof *out);
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        out->sent += hy_impl_end_points(&ends[HY_IMPL_OWNERS], peer);
        out->received += hy_impl_end_points(&ends[HY_IMPL_GHOSTS], peer);
    }
    out->nsends = (int)ends[HY_IMPL_OWNERS].links;
    out->nrecvs = (int)ends[HY_IMPL_GHOSTS].links;
    out->nneighbours = (int)pattern->neighbours.count;
    out->neighbours = pattern->neighbours.at;
    return HY_OK;
}

HY_API hy_status hy_halo_link(hy_halo *halo, hy_direction direction, int k, hy_link_info *out) {
    if (!halo || !out)
        return hy_impl_null(halo ? &halo->object.log : NULL, halo ? "out" : "halo");
    const int side = direction == HY_SEND ? HY_IMPL_OWNERS : HY_IMPL_GHOSTS;
    const hy_impl_end *end = &halo->pattern->view->ends[side];
    memset(out, 0, sizeof *out);
    if (k < 0 || k >= end->links)
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_ARGUMENT, "there is no %s link %d; the halo has %lld",
                            hy_impl_side_name(side), k, (long long)end->links);
    out->link.peer = MPI_PROC_NULL;
    if (end->by_link[k] < 0)
        return HY_OK;
    const hy_impl_piece *piece = &end->pieces.at[end->by_link[k]];
    out->link = halo->pattern->is_grid ? hy_link_range((int)piece->rank, 0, piece->count) : hy_impl_link_of(piece);
    out->block = piece->block;
    for (int axis = 0; axis < halo->pattern->grid.dims; ++axis) {
        out->box.first[axis] = piece->box.first[axis];
        out->box.count[axis] = piece->box.count[axis];
        out->images[axis] = piece->images.at[axis];
    }
    return HY_OK;
}

#endif
