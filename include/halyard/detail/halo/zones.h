/* Zones are patches as sites of the grid. This turns a rank's boxes or patches into them, folding what reaches across
 * a period or a mirror back into the grid. */
#ifndef HALYARD_DETAIL_HALO_ZONES_H
#define HALYARD_DETAIL_HALO_ZONES_H

#include "pattern.h"

/* The most times that a box may wrap around the grid. */
#define HY_IMPL_WRAPS 64

/* Made of 64-bit words, for sorting and for mail. */
typedef struct hy_impl_zone {
    int64_t rank, number; /* among that rank's owned zones; -1 for a wanted one */
    hy_box sites;         /* of an owned zone: all that its box spans */
    hy_impl_map map;      /* from the grid to the array */
    /* Along each axis, which copy of the grid the array sees. An owned zone that ends a periodic axis is also listed
     * as copy -1, since its top face is the grid's face 0. */
    hy_impl_images images;
    int32_t block, patch;
} hy_impl_zone;

#define HY_IMPL_ZONE_WORDS ((int64_t)(sizeof(hy_impl_zone) / sizeof(int64_t)))

typedef HY_IMPL_VECTOR(hy_impl_zone) hy_impl_zones;

static inline int hy_impl_is_mirror(hy_wall wall) {
    return wall == HY_WALL_MIRROR_FACE || wall == HY_WALL_MIRROR_POINT;
}

/* The sites that can have an owner: from wall to wall, both included, or one period. */
static inline hy_box hy_impl_grid_sites(const hy_grid *grid) {
    hy_box sites = {{0, 0, 0, 0}, {0, 0, 0, 0}};
    for (int axis = 0; axis < grid->dims; ++axis) {
        const hy_wall low = grid->low_wall[axis], high = grid->high_wall[axis];
        sites.first[axis] = low == HY_WALL_GUARD ? -2 * (int64_t)grid->low[axis] : low == HY_WALL_MIRROR_POINT;
        sites.count[axis] = 2 * (grid->size[axis] + (high == HY_WALL_GUARD ? grid->high[axis] : 0)) +
                            !(grid->periodic[axis] || high == HY_WALL_MIRROR_POINT) - sites.first[axis];
    }
    return sites;
}

static inline int64_t hy_impl_floor_div(int64_t a, int64_t b) {
    return a >= 0 ? a / b : -hy_impl_ceil_div(-a, b);
}

/* Appends an owned zone, and its copies below the periodic axes from `axis` on. */
static inline hy_status hy_impl_zones_own(hy_impl_log *log, const hy_grid *grid, hy_impl_zone zone, int axis,
                                          hy_impl_zones *owned) {
    for (; axis < grid->dims; ++axis) {
        const int64_t period = 2 * grid->size[axis];
        if (!grid->periodic[axis] || hy_impl_box_stop(&zone.sites, axis) <= period)
            continue;
        hy_impl_zone copy = zone;
        copy.sites.first[axis] -= period;
        copy.map.offset[axis] += zone.map.turn.flips >> axis & 1 ? -period : period;
        copy.images.at[axis] = -1;
        HY_IMPL_TRY(hy_impl_zones_own(log, grid, copy, axis + 1, owned));
    }
    zone.number = owned->count;
    HY_IMPL_PUSH(log, *owned, zone);
    return HY_OK;
}

/* Appends a wanted zone for each copy of the grid that it reaches along the axes from `axis` on. What lies beyond an
 * open wall is dropped. A site on a mirror counts as the nearer copy's. */
static inline hy_status hy_impl_zones_want(hy_impl_log *log, const hy_grid *grid, const hy_box *inside,
                                           const hy_impl_zone *zone, int axis, hy_impl_zones *wanted) {
    if (axis >= grid->dims || axis >= HY_MAX_DIMS) {
        HY_IMPL_PUSH(log, *wanted, *zone);
        return HY_OK;
    }
    const int periodic = grid->periodic[axis];
    const int below = periodic || hy_impl_is_mirror(grid->low_wall[axis]);
    const int above = periodic || hy_impl_is_mirror(grid->high_wall[axis]);
    const int64_t low = inside->first[axis], length = inside->count[axis] - !periodic;
    int64_t first = hy_impl_floor_div(zone->sites.first[axis] - low - !periodic, length);
    int64_t last = hy_impl_floor_div(hy_impl_box_stop(&zone->sites, axis) - 1 - low, length);
    if (!below || !above) {
        first = hy_impl_max(first, -below);
        last = hy_impl_min(last, above);
    }
    for (int64_t image = first; image <= last; ++image) {
        const int64_t start = low + image * length;
        hy_impl_zone part = *zone;
        if (hy_impl_box_clip(&part.sites, axis, start + (!periodic && image > 0),
                             start + length + (!periodic && image >= 0)) == 0)
            continue;
        /* Site x of the grid is seen at shift + x, or in a mirror image at shift - x. */
        const int mirrored = !periodic && image % 2 != 0;
        const int64_t shift = mirrored ? low + start + length : image * length;
        part.sites.first[axis] =
            mirrored ? shift + 1 - hy_impl_box_stop(&part.sites, axis) : part.sites.first[axis] - shift;
        part.map.offset[axis] += part.map.turn.flips >> axis & 1 ? -shift : shift;
        part.map.turn.flips ^= (uint32_t)mirrored << axis;
        part.images.at[axis] = (int16_t)image;
        HY_IMPL_TRY(hy_impl_zones_want(log, grid, inside, &part, axis + 1, wanted));
    }
    return HY_OK;
}

static inline hy_impl_zone hy_impl_zone_of(const hy_impl_log *log, int dims, const hy_patch *patch, int number) {
    hy_impl_zone zone;
    memset(&zone, 0, sizeof zone);
    zone.rank = log->rank;
    zone.number = -1;
    zone.block = patch->block;
    zone.patch = number;
    for (int axis = 0; axis < dims; ++axis) {
        const int to = patch->axes[axis] ? (int)hy_impl_abs(patch->axes[axis]) - 1 : axis;
        const int flipped = patch->axes[axis] < 0;
        const int64_t site = 2 * patch->box.first[axis] + 1;
        zone.sites.first[axis] = site - 1;
        zone.sites.count[axis] = 2 * patch->box.count[axis] + 1;
        zone.map.turn.swaps[axis] = (uint8_t)(axis ^ to);
        zone.map.turn.flips |= (uint32_t)flipped << axis;
        zone.map.offset[axis] = 2 * patch->at[to] + 1 + (flipped ? site : -site);
    }
    return zone;
}

/* Sets *empty. `kind` and `number` name the box in messages. One that is wanted may reach across periods and mirrors.
 */
static inline hy_status hy_impl_box_check(hy_impl_log *log, const hy_grid *grid, const hy_box *box, const char *kind,
                                          int number, int wanted, int *empty) {
    int64_t cells = 1;
    *empty = 0;
    for (int axis = 0; axis < grid->dims; ++axis)
        *empty |= box->count[axis] == 0;
    for (int axis = 0; axis < grid->dims; ++axis) {
        const int64_t first = box->first[axis], count = box->count[axis], size = grid->size[axis];
        const int below = wanted && (grid->periodic[axis] || hy_impl_is_mirror(grid->low_wall[axis]));
        const int above = wanted && (grid->periodic[axis] || hy_impl_is_mirror(grid->high_wall[axis]));
        const int64_t least = !below  ? 0
                              : above ? -hy_impl_times(size, HY_IMPL_WRAPS)
                                      : (grid->low_wall[axis] == HY_WALL_MIRROR_POINT) - size;
        const int64_t stop = !above  ? size
                             : below ? hy_impl_times(size, HY_IMPL_WRAPS + 1)
                                     : 2 * size - (grid->high_wall[axis] == HY_WALL_MIRROR_POINT);
        if (count < 0 || (!*empty && (first < least || count > stop - least || first > stop - count)))
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                                "%s %d has %lld cells from %lld along axis %d, %s the grid's %lld; keep it inside",
                                kind, number, (long long)count, (long long)first, axis,
                                count < 0 ? "a negative count of" : "outside", (long long)size);
        cells = hy_impl_times(cells, *empty ? 0 : count);
    }
    if (cells > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s %d overflows 2^56 cells; check its counts", kind, number);
    return HY_OK;
}

/* A box of a grid: it owns its cells and the guard cells beyond them, and wants its frame. */
static inline hy_status hy_impl_zones_of_box(hy_impl_log *log, hy_impl_pattern *pattern, const hy_box *box, int number,
                                             hy_impl_zones *zones) {
    const hy_grid *grid = &pattern->grid;
    const hy_box inside = hy_impl_grid_sites(grid);
    hy_impl_grid_block *block = &pattern->blocks.at[number];
    hy_patch patch = {*box, number, {0, 0, 0, 0}, {0, 0, 0, 0}};
    int empty = 0;
    HY_IMPL_TRY(hy_impl_box_check(log, grid, box, "box", number, 0, &empty));
    if (empty)
        return HY_OK;
    hy_impl_zone owned = hy_impl_zone_of(log, grid->dims, &patch, number), wanted = owned;
    for (int axis = 0; axis < grid->dims; ++axis) {
        const int64_t low = grid->low[axis], high = grid->high[axis];
        const int low_guard = grid->low_wall[axis] == HY_WALL_GUARD && box->first[axis] == 0;
        const int high_guard =
            grid->high_wall[axis] == HY_WALL_GUARD && hy_impl_box_stop(box, axis) == grid->size[axis];
        owned.sites.first[axis] -= 2 * low * low_guard;
        owned.sites.count[axis] += 2 * (low * low_guard + high * high_guard);
        wanted.sites.first[axis] -= 2 * low;
        wanted.sites.count[axis] += 2 * (low + high);
        block->origin[axis] = box->first[axis];
        block->cells.count[axis] = box->count[axis];
        block->frame.first[axis] = -low;
        block->frame.count[axis] = low + box->count[axis] + high;
    }
    block->core = hy_impl_map_box(grid->dims, &owned.map, &owned.sites);
    HY_IMPL_TRY(hy_impl_zones_own(log, grid, owned, 0, &zones[HY_IMPL_OWNERS]));
    return hy_impl_zones_want(log, grid, &inside, &wanted, 0, &zones[HY_IMPL_GHOSTS]);
}

static inline const char *hy_impl_patch_kind(int side) {
    return side == HY_IMPL_OWNERS ? "owned patch" : "wanted patch";
}

/* More than this many arrays on a rank can only be a mistake. */
#define HY_IMPL_MAX_BLOCKS (1 << 24)

static inline hy_status hy_impl_patch_check(hy_impl_log *log, int dims, const hy_patch *patch, int side, int number) {
    int named = 0, given = 0;
    if (patch->block < 0 || patch->block >= HY_IMPL_MAX_BLOCKS)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s %d has block %d; number the arrays from 0, and below 2^24",
                            hy_impl_patch_kind(side), number, patch->block);
    for (int axis = 0; axis < dims; ++axis) {
        const int to = patch->axes[axis];
        given |= to != 0;
        named |= to != 0 && to >= -dims && to <= dims ? 1 << (hy_impl_abs(to) - 1) : 0;
        if (patch->at[axis] < -HY_IMPL_LIMIT || patch->at[axis] > HY_IMPL_LIMIT)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                                "%s %d lies at %lld along axis %d, which overflows 2^56; check `at`",
                                hy_impl_patch_kind(side), number, (long long)patch->at[axis], axis);
    }
    if (given && named != (1 << dims) - 1)
        return HY_IMPL_FAIL(
            log, HY_ERR_ARGUMENT,
            "the axes of %s %d do not name each of 1 to %d once, with either sign; do so, or leave all 0",
            hy_impl_patch_kind(side), number, dims);
    return HY_OK;
}

static inline hy_status hy_impl_zones_of_patch(hy_impl_log *log, hy_impl_pattern *pattern, const hy_patch *patch,
                                               int side, int number, hy_impl_zones *zones) {
    const hy_grid *grid = &pattern->grid;
    const hy_box inside = hy_impl_grid_sites(grid);
    int empty = 0;
    HY_IMPL_TRY(hy_impl_patch_check(log, grid->dims, patch, side, number));
    HY_IMPL_TRY(
        hy_impl_box_check(log, grid, &patch->box, hy_impl_patch_kind(side), number, side == HY_IMPL_GHOSTS, &empty));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, pattern->blocks, patch->block + 1));
    pattern->blocks.count = hy_impl_max(pattern->blocks.count, patch->block + 1);
    if (empty)
        return HY_OK;
    const hy_impl_zone zone = hy_impl_zone_of(log, grid->dims, patch, number);
    const hy_box sites = hy_impl_map_box(grid->dims, &zone.map, &zone.sites);
    const hy_box cells = hy_impl_points_of(grid->dims, sites, 0);
    hy_impl_grid_block *block = &pattern->blocks.at[patch->block];
    hy_impl_box_include(grid->dims, &block->frame, &cells);
    for (int axis = 0; axis < grid->dims; ++axis) {
        block->frame.count[axis] += hy_impl_max(block->frame.first[axis], 0);
        block->frame.first[axis] = hy_impl_min(block->frame.first[axis], 0);
    }
    if (side == HY_IMPL_GHOSTS)
        return hy_impl_zones_want(log, grid, &inside, &zone, 0, &zones[side]);
    hy_impl_box_include(grid->dims, &block->cells, &cells);
    hy_impl_box_include(grid->dims, &block->core, &sites);
    return hy_impl_zones_own(log, grid, zone, 0, &zones[side]);
}

#endif
