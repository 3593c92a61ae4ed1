/* Boxes of cells, of points and of sites.
 *
 * Sites are the points of all staggerings in one lattice: along an axis, cell i is site 2i + 1, and the face below it
 * is site 2i. Who owns what, and where a mirror or a turn puts it, is worked out once for sites. */
#ifndef HALYARD_DETAIL_HALO_BOX_H
#define HALYARD_DETAIL_HALO_BOX_H

#include "../../grid.h"
#include "../base/vector.h"

typedef HY_IMPL_VECTOR(hy_box) hy_impl_boxes;

static inline int64_t hy_impl_box_stop(const hy_box *box, int axis) {
    return box->first[axis] + box->count[axis];
}

/* Leaves the box only what it has from `first` up to `stop` along the axis, and returns how much that is. */
static inline int64_t hy_impl_box_clip(hy_box *box, int axis, int64_t first, int64_t stop) {
    stop = hy_impl_min(stop, hy_impl_box_stop(box, axis));
    box->first[axis] = hy_impl_max(first, box->first[axis]);
    return box->count[axis] = hy_impl_max(stop - box->first[axis], 0);
}

/* Sets `common`, if given, to the intersection, and returns how many points that has. */
static inline int64_t hy_impl_box_meet(int dims, const hy_box *a, const hy_box *b, hy_box *common) {
    int64_t points = 1;
    for (int axis = 0; axis < dims; ++axis) {
        const int64_t first = hy_impl_max(a->first[axis], b->first[axis]);
        const int64_t stop = hy_impl_min(hy_impl_box_stop(a, axis), hy_impl_box_stop(b, axis));
        points *= hy_impl_max(stop - first, 0);
        if (common) {
            common->first[axis] = first;
            common->count[axis] = hy_impl_max(stop - first, 0);
        }
    }
    return points;
}

static inline int64_t hy_impl_box_cells(int dims, const hy_box *box) {
    return hy_impl_box_meet(dims, box, box, NULL);
}

/* Whether two boxes that are not empty have a point in common. */
static inline int hy_impl_boxes_touch(int dims, const hy_box *a, const hy_box *b) {
    for (int axis = 0; axis < dims; ++axis)
        if (a->first[axis] >= hy_impl_box_stop(b, axis) || b->first[axis] >= hy_impl_box_stop(a, axis))
            return 0;
    return 1;
}

/* Makes `bounds` hold a box that is not empty. Bounds of nothing are all 0. */
static inline void hy_impl_box_include(int dims, hy_box *bounds, const hy_box *box) {
    if (bounds->count[0] == 0)
        *bounds = *box;
    for (int axis = 0; axis < dims; ++axis) {
        const int64_t stop = hy_impl_max(hy_impl_box_stop(bounds, axis), hy_impl_box_stop(box, axis));
        bounds->first[axis] = hy_impl_min(bounds->first[axis], box->first[axis]);
        bounds->count[axis] = stop - bounds->first[axis];
    }
}

static inline hy_box hy_impl_box_of_all(void) {
    const int64_t most = 8 * HY_IMPL_LIMIT;
    const hy_box all = {{-most, -most, -most, -most}, {2 * most, 2 * most, 2 * most, 2 * most}};
    return all;
}

/* Appends the parts of `box` that lie outside `cut`, which it touches. */
HY_IMPL_COLD static inline hy_status hy_impl_box_subtract(hy_impl_log *log, int dims, hy_box box, const hy_box *cut,
                                                          hy_impl_boxes *parts) {
    for (int axis = 0; axis < dims; ++axis) {
        hy_box below = box, above = box;
        if (hy_impl_box_clip(&below, axis, box.first[axis], cut->first[axis]) > 0)
            HY_IMPL_PUSH(log, *parts, below);
        if (hy_impl_box_clip(&above, axis, hy_impl_box_stop(cut, axis), hy_impl_box_stop(&box, axis)) > 0)
            HY_IMPL_PUSH(log, *parts, above);
        (void)hy_impl_box_clip(&box, axis, cut->first[axis], hy_impl_box_stop(cut, axis));
    }
    return HY_OK;
}

static inline int64_t hy_impl_point_from(int64_t site, int staggered, int axis) {
    return (site + (staggered >> axis & 1)) >> 1;
}

static inline int64_t hy_impl_points_along(int dims, const hy_box *sites, int staggered, int axis) {
    const int64_t stop = hy_impl_point_from(hy_impl_box_stop(sites, axis), staggered, axis);
    return axis < dims ? stop - hy_impl_point_from(sites->first[axis], staggered, axis) : 0;
}

/* The points of one staggering among the sites. Without a loop, the box stays in registers. */
HY_IMPL_FORCE_INLINE static inline hy_box hy_impl_points_of(int dims, hy_box sites, int staggered) {
    const hy_box points = {
        {hy_impl_point_from(sites.first[0], staggered, 0), hy_impl_point_from(sites.first[1], staggered, 1),
         hy_impl_point_from(sites.first[2], staggered, 2), hy_impl_point_from(sites.first[3], staggered, 3)},
        {hy_impl_points_along(dims, &sites, staggered, 0), hy_impl_points_along(dims, &sites, staggered, 1),
         hy_impl_points_along(dims, &sites, staggered, 2), hy_impl_points_along(dims, &sites, staggered, 3)}};
    return points;
}

/* How the axes of one array or grid lie in another. All 0: they are the same. */
typedef struct hy_impl_turn {
    uint8_t swaps[HY_MAX_DIMS]; /* axis a becomes axis a ^ swaps[a] */
    uint32_t flips;             /* bit a: it runs the other way there */
} hy_impl_turn;

static inline int hy_impl_turned_axis(hy_impl_turn turn, int axis) {
    return axis ^ turn.swaps[axis];
}

static inline int hy_impl_turn_swaps(hy_impl_turn turn) {
    return (turn.swaps[0] | turn.swaps[1] | turn.swaps[2] | turn.swaps[3]) != 0;
}

static inline int hy_impl_turn_any(hy_impl_turn turn) {
    return turn.flips || hy_impl_turn_swaps(turn);
}

/* Site x along axis a becomes offset[a] + x, or offset[a] - x, along the turned axis. Offsets are even, and 0 beyond
 * the grid's axes. */
typedef struct hy_impl_map {
    int64_t offset[HY_MAX_DIMS];
    hy_impl_turn turn;
} hy_impl_map;

HY_IMPL_FORCE_INLINE static inline hy_box hy_impl_map_box(int dims, const hy_impl_map *map, const hy_box *sites) {
    hy_box mapped = *sites;
    for (int axis = 0; axis < HY_MAX_DIMS; ++axis)
        mapped.first[axis] += map->offset[axis];
    for (int axis = 0; axis < dims && hy_impl_turn_any(map->turn); ++axis) {
        const int to = hy_impl_turned_axis(map->turn, axis);
        mapped.first[to] =
            map->offset[axis] + (map->turn.flips >> axis & 1 ? 1 - hy_impl_box_stop(sites, axis) : sites->first[axis]);
        mapped.count[to] = sites->count[axis];
    }
    return mapped;
}

/* The map that undoes `back`, and then applies `forth`. */
static inline hy_impl_map hy_impl_map_between(int dims, const hy_impl_map *back, const hy_impl_map *forth) {
    const int64_t *a = back->offset, *b = forth->offset;
    hy_impl_map map = {{b[0] - a[0], b[1] - a[1], b[2] - a[2], b[3] - a[3]}, {{0, 0, 0, 0}, 0}};
    for (int axis = 0; axis < dims && (hy_impl_turn_any(back->turn) || hy_impl_turn_any(forth->turn)); ++axis) {
        const int from = hy_impl_turned_axis(back->turn, axis);
        const uint32_t flipped = (back->turn.flips ^ forth->turn.flips) >> axis & 1;
        map.turn.swaps[from] = (uint8_t)(from ^ hy_impl_turned_axis(forth->turn, axis));
        map.turn.flips |= flipped << from;
        map.offset[from] = forth->offset[axis] + (flipped ? back->offset[axis] : -back->offset[axis]);
    }
    return map;
}

static inline int hy_impl_maps_same(const hy_impl_map *a, const hy_impl_map *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

#endif
