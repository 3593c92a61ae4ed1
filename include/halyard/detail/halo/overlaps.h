/* Cuts this rank's wanted zones by their owners into overlaps.
 *
 * A box owns the sites that it spans, without its top faces. A site on those touches the cells one lower along some set
 * of axes, and belongs to the first of these that lies in a box, with the sets taken in the order of their bits. So a
 * box has a part for each set, and keeps of it what no box has for an earlier set. */
#ifndef HALYARD_DETAIL_HALO_OVERLAPS_H
#define HALYARD_DETAIL_HALO_OVERLAPS_H

#include "box_tree.h"

/* Sites of an array that a patch has taken. */
typedef struct hy_impl_claim {
    hy_box sites;
    const hy_impl_zone *zone;
} hy_impl_claim;

#define HY_IMPL_SHAPE_SLOT_BITS 12

typedef struct hy_impl_cutter {
    hy_impl_log *log;
    hy_impl_pattern *pattern;
    const hy_impl_zones *zones; /* by end; the owned ones include the neighbours' */
    hy_impl_tree tree;
    hy_impl_numbers candidates; /* the owners that touch a wanted box */
    hy_impl_boxes pending, parts;
    hy_impl_boxes tops;       /* what owners keep of their top faces */
    int64_t *top_range;       /* for each owner, where its `tops` start and stop, plus 1; 0 until they are found */
    hy_impl_numbers by_block; /* pairs of a block and a zone of this rank */
    HY_IMPL_VECTOR(hy_impl_claim) claims;
    hy_impl_overlap shape;  /* in the making; 0 beyond the grid's axes */
    int64_t *latest_shapes; /* by hash, plus 1 */
} hy_impl_cutter;

static inline hy_box hy_impl_part_for_set(int dims, hy_box sites, int set) {
    for (int axis = 0; axis < dims; ++axis) {
        sites.first[axis] += set >> axis & 1 ? sites.count[axis] - 1 : 0;
        sites.count[axis] = set >> axis & 1 ? 1 : sites.count[axis] - 1;
    }
    return sites;
}

/* Appends to `left` what no box has of the sites for a set before `set`. */
static inline hy_status hy_impl_cutter_yield(hy_impl_cutter *cutter, const hy_box *sites, int set,
                                             hy_impl_boxes *left) {
    hy_impl_tree *tree = &cutter->tree;
    HY_IMPL_PUSH(cutter->log, cutter->pending, *sites);
    while (cutter->pending.count > 0) {
        const hy_box box = cutter->pending.at[--cutter->pending.count];
        hy_box rival = box;
        int touches = 0;
        hy_impl_tree_search(tree, &box, HY_IMPL_NO_RANK);
        /* From the middle, so that a long box is halved. */
        for (int64_t k = 0; k < tree->found_count * set && !touches; ++k) {
            const int64_t owner = tree->found[(k + tree->found_count / 2) % tree->found_count];
            rival = hy_impl_part_for_set(tree->dims, tree->zones[owner].sites, (int)(k / tree->found_count));
            touches = hy_impl_boxes_touch(tree->dims, &box, &rival);
        }
        if (touches)
            HY_IMPL_TRY(hy_impl_box_subtract(cutter->log, tree->dims, box, &rival, &cutter->pending));
        else
            HY_IMPL_PUSH(cutter->log, *left, box);
    }
    return HY_OK;
}

/* Sets the range of `tops` that an owner keeps. That is right wherever this rank knows the owner's rivals, which it
 * does for all sites of its own zones. */
static inline hy_status hy_impl_cutter_find_tops(hy_impl_cutter *cutter, int64_t owner, int64_t *first, int64_t *stop) {
    const int dims = cutter->tree.dims;
    const hy_box inside = hy_impl_grid_sites(&cutter->pattern->grid);
    int64_t *range = cutter->top_range + 2 * owner;
    if (range[0] == 0) {
        range[0] = cutter->tops.count + 1;
        for (int set = 1; set < 1 << dims; ++set) {
            hy_box part = hy_impl_part_for_set(dims, cutter->tree.zones[owner].sites, set);
            if (hy_impl_box_meet(dims, &part, &inside, &part) > 0)
                HY_IMPL_TRY(hy_impl_cutter_yield(cutter, &part, set, &cutter->tops));
        }
        range[1] = cutter->tops.count + 1;
    }
    *first = range[0] - 1;
    *stop = range[1] - 1;
    return HY_OK;
}

/* Whether the two have one cross-section across the axis of whole planes. */
static inline int hy_impl_zones_line_up(const hy_impl_pattern *pattern, const hy_impl_zone *owner,
                                        const hy_impl_zone *wanted) {
    int same = pattern->grid.whole_planes != 0;
    for (int axis = 0; same && axis < pattern->dims; ++axis)
        same = axis + 1 == pattern->grid.whole_planes ||
               (owner->map.offset[axis] == wanted->map.offset[axis] && wanted->images.at[axis] == 0 &&
                owner->images.at[axis] == 0 && owner->sites.count[axis] == pattern->blocks.at->core.count[axis]);
    return same;
}

/* Lists an overlap between two blocks of this rank, with an earlier one's shape if that is found to be the same. */
static inline hy_status hy_impl_cutter_add_own(hy_impl_cutter *cutter, const hy_impl_overlap *shape, int32_t owner,
                                               int32_t wanted) {
    hy_impl_pattern *pattern = cutter->pattern;
    uint64_t key = 0;
    for (int axis = 0; axis < pattern->dims; ++axis)
        key =
            hy_impl_hash(key, (uint64_t)shape->sites.first[axis] + ((uint64_t)shape->sites.count[axis] << 12) +
                                  ((uint64_t)shape->map.offset[axis] << 24) + ((uint64_t)shape->images.at[axis] << 36));
    int64_t *latest = &cutter->latest_shapes[key >> (64 - HY_IMPL_SHAPE_SLOT_BITS)];
    if (*latest == 0 || memcmp(&pattern->shapes.at[*latest - 1], shape, sizeof *shape) != 0) {
        HY_IMPL_PUSH(cutter->log, pattern->shapes, *shape);
        *latest = pattern->shapes.count;
    }
    const hy_impl_own_overlap own = {*latest - 1, {owner, wanted}};
    HY_IMPL_PUSH(cutter->log, pattern->own, own);
    return HY_OK;
}

/* Sets the cutter's shape, but for its core, to what the owned sites have of the wanted ones. Returns how many that is.
 * `tops` is 1 to leave out the owned sites' top faces. Most maps only shift, which takes one loop. */
HY_IMPL_FORCE_INLINE static inline int64_t hy_impl_cutter_meet(hy_impl_cutter *cutter, const hy_impl_zone *wanted,
                                                               const hy_box *sites, const hy_impl_zone *owner,
                                                               const hy_box *owned, int tops) {
    const int dims = cutter->tree.dims;
    const int turns = hy_impl_turn_any(wanted->map.turn) || hy_impl_turn_any(owner->map.turn);
    hy_impl_overlap *shape = &cutter->shape;
    int64_t count = 1;
    for (int axis = 0; axis < dims; ++axis) {
        const int64_t first = hy_impl_max(sites->first[axis], owned->first[axis]);
        const int64_t length = hy_impl_min(hy_impl_box_stop(sites, axis), hy_impl_box_stop(owned, axis) - tops) - first;
        if (length <= 0)
            return 0;
        count *= length;
        shape->sites.first[axis] = first + (turns ? 0 : wanted->map.offset[axis]);
        shape->sites.count[axis] = length;
        shape->map.offset[axis] = owner->map.offset[axis] - wanted->map.offset[axis];
        shape->images.at[axis] = (int16_t)(wanted->images.at[axis] + owner->images.at[axis]);
    }
    shape->map.turn = wanted->map.turn;
    if (HY_IMPL_RARELY(turns)) {
        shape->sites = hy_impl_map_box(dims, &wanted->map, &shape->sites);
        shape->map = hy_impl_map_between(dims, &wanted->map, &owner->map);
    }
    return count;
}

/* Notes what hy_impl_cutter_meet finds, unless it is in its own place or a corner that is never filled. Adds the number
 * of its sites to *found. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_cutter_emit(hy_impl_cutter *cutter, const hy_impl_zone *wanted,
                                                                 const hy_box *sites, const hy_impl_zone *owner,
                                                                 const hy_box *owned, int tops, int64_t *found) {
    hy_impl_pattern *pattern = cutter->pattern;
    const hy_impl_overlap *shape = &cutter->shape;
    const int64_t count = hy_impl_cutter_meet(cutter, wanted, sites, owner, owned, tops);
    *found += count;
    if (count == 0 ||
        (owner->rank == wanted->rank && owner->block == wanted->block && hy_impl_maps_same(&owner->map, &wanted->map)))
        return HY_OK;
    int outside = 0;
    for (int axis = 0; axis < pattern->dims && !pattern->grid.corners; ++axis)
        outside += shape->sites.first[axis] >= hy_impl_box_stop(&shape->core, axis) ||
                   shape->core.first[axis] >= hy_impl_box_stop(&shape->sites, axis);
    if (outside > 1)
        return HY_OK;
    if (owner->rank == wanted->rank)
        return hy_impl_cutter_add_own(cutter, shape, owner->block, wanted->block);
    const hy_impl_foreign_overlap foreign = {owner->rank,
                                             pattern->foreign[HY_IMPL_GHOSTS].count,
                                             *shape,
                                             {owner->block, wanted->block},
                                             hy_impl_zones_line_up(pattern, owner, wanted)};
    HY_IMPL_PUSH(cutter->log, pattern->foreign[HY_IMPL_GHOSTS], foreign);
    return HY_OK;
}

static inline void hy_impl_text_add_cell(hy_impl_text *text, int dims, const hy_box *cells) {
    for (int axis = 0; axis < dims; ++axis)
        hy_impl_text_add(text, "%s%lld", axis ? ", " : "(", (long long)cells->first[axis]);
    hy_impl_text_add(text, ")");
}

HY_IMPL_COLD static inline hy_status hy_impl_cutter_expect_owners(hy_impl_cutter *cutter, const hy_impl_zone *wanted,
                                                                  const hy_box *sites) {
    const int dims = cutter->tree.dims;
    hy_impl_boxes left = {NULL, 0, 0};
    hy_status status = hy_impl_cutter_yield(cutter, sites, 1, &left);
    for (int64_t k = 0; k < left.count && status == HY_OK; ++k) {
        const hy_box cells = hy_impl_points_of(dims, left.at[k], 0);
        if (hy_impl_box_cells(dims, &cells) == 0)
            continue;
        hy_impl_text cell;
        hy_impl_text_clear(&cell);
        hy_impl_text_add_cell(&cell, dims, &cells);
        status = HY_IMPL_FAIL(cutter->log, HY_ERR_MISMATCH,
                              "wanted patch %d of rank %d has cell %s, which no rank owns; own it, or leave it out",
                              wanted->patch, cutter->log->rank, cell.line);
    }
    free(left.at);
    return status;
}

/* For some sites of a wanted zone. Top faces are looked at only if the boxes without them leave a gap. */
static HY_IMPL_HOT hy_status hy_impl_cutter_cut(hy_impl_cutter *cutter, const hy_impl_zone *wanted,
                                                const hy_box *sites) {
    hy_impl_tree *tree = &cutter->tree;
    int64_t found = 0;
    cutter->shape.core = cutter->pattern->blocks.at[wanted->block].core;
    hy_impl_tree_search(tree, sites, HY_IMPL_NO_RANK);
    for (int64_t k = 0; k < tree->found_count; ++k) {
        const hy_impl_zone *owner = &tree->zones[tree->found[k]];
        HY_IMPL_TRY(hy_impl_cutter_emit(cutter, wanted, sites, owner, &owner->sites, 1, &found));
    }
    if (found == hy_impl_box_cells(tree->dims, sites))
        return HY_OK;
    cutter->candidates.count = 0;
    for (int64_t k = 0; k < tree->found_count; ++k)
        HY_IMPL_PUSH(cutter->log, cutter->candidates, tree->found[k]);
    for (int64_t k = 0, top = 0, stop = 0; k < cutter->candidates.count; ++k) {
        HY_IMPL_TRY(hy_impl_cutter_find_tops(cutter, cutter->candidates.at[k], &top, &stop));
        for (; top < stop; ++top)
            HY_IMPL_TRY(hy_impl_cutter_emit(cutter, wanted, sites, &tree->zones[cutter->candidates.at[k]],
                                            &cutter->tops.at[top], 0, &found));
    }
    const int whole = found == hy_impl_box_cells(tree->dims, sites) || cutter->pattern->kind != HY_IMPL_FROM_PATCHES;
    return whole ? HY_OK : hy_impl_cutter_expect_owners(cutter, wanted, sites);
}

/* ---- Patches that share an array ---- */

static inline hy_status hy_impl_cutter_claim(hy_impl_cutter *cutter, const hy_impl_zone *zone, hy_box sites) {
    const hy_box inside = hy_impl_grid_sites(&cutter->pattern->grid);
    if (hy_impl_box_meet(cutter->tree.dims, &sites, &inside, &sites) == 0)
        return HY_OK;
    const hy_impl_claim claim = {hy_impl_map_box(cutter->tree.dims, &zone->map, &sites), zone};
    HY_IMPL_PUSH(cutter->log, cutter->claims, claim);
    return HY_OK;
}

/* `sites` are the zone's, in its array. */
static inline hy_status hy_impl_claim_check(const hy_impl_cutter *cutter, const hy_impl_claim *claim,
                                            const hy_impl_zone *zone, const hy_box *sites) {
    const int dims = cutter->tree.dims;
    hy_box common = *sites;
    if (hy_impl_box_meet(dims, sites, &claim->sites, &common) == 0)
        return HY_OK;
    common = hy_impl_points_of(dims, common, 0);
    if (hy_impl_box_cells(dims, &common) == 0 || hy_impl_maps_same(&zone->map, &claim->zone->map))
        return HY_OK;
    return HY_IMPL_FAIL(cutter->log, HY_ERR_ARGUMENT,
                        "%s %d and %s %d put different cells in one place of block %d; move one",
                        hy_impl_patch_kind(zone->number < 0), zone->patch, hy_impl_patch_kind(claim->zone->number < 0),
                        claim->zone->patch, zone->block);
}

static inline hy_status hy_impl_cutter_claim_owned(hy_impl_cutter *cutter, int64_t owner) {
    const hy_impl_zone *zone = &cutter->tree.zones[owner];
    const hy_box sites = hy_impl_map_box(cutter->tree.dims, &zone->map, &zone->sites);
    int64_t top = 0, stop = 0;
    for (int64_t k = 0; k < cutter->claims.count; ++k)
        HY_IMPL_TRY(hy_impl_claim_check(cutter, &cutter->claims.at[k], zone, &sites));
    HY_IMPL_TRY(hy_impl_cutter_claim(cutter, zone, hy_impl_part_for_set(cutter->tree.dims, zone->sites, 0)));
    HY_IMPL_TRY(hy_impl_cutter_find_tops(cutter, owner, &top, &stop));
    for (; top < stop; ++top) /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): they were listed above. */
        HY_IMPL_TRY(hy_impl_cutter_claim(cutter, zone, cutter->tops.at[top]));
    return HY_OK;
}

/* Cuts what no earlier patch has claimed of a wanted zone, and claims that. */
static inline hy_status hy_impl_cutter_cut_unclaimed(hy_impl_cutter *cutter, const hy_impl_zone *wanted) {
    const int dims = cutter->tree.dims;
    const hy_impl_map same = {{0, 0, 0, 0}, {{0, 0, 0, 0}, 0}}, back = hy_impl_map_between(dims, &wanted->map, &same);
    const hy_box sites = hy_impl_map_box(dims, &wanted->map, &wanted->sites);
    hy_impl_boxes *parts = &cutter->parts;
    parts->count = 0;
    HY_IMPL_PUSH(cutter->log, *parts, sites);
    for (const hy_impl_claim *claim = cutter->claims.at; claim < HY_IMPL_END(cutter->claims); ++claim) {
        if (!hy_impl_boxes_touch(dims, &sites, &claim->sites))
            continue;
        HY_IMPL_TRY(hy_impl_claim_check(cutter, claim, wanted, &sites));
        for (int64_t k = parts->count - 1; k >= 0; --k) {
            const hy_box part = parts->at[k];
            if (!hy_impl_boxes_touch(dims, &part, &claim->sites))
                continue;
            parts->at[k] = parts->at[--parts->count];
            HY_IMPL_TRY(hy_impl_box_subtract(cutter->log, dims, part, &claim->sites, parts));
        }
    }
    for (int64_t k = 0; k < parts->count; ++k) {
        const hy_box part = hy_impl_map_box(dims, &back, &parts->at[k]);
        HY_IMPL_TRY(hy_impl_cutter_cut(cutter, wanted, &part));
    }
    return hy_impl_cutter_claim(cutter, wanted, wanted->sites);
}

/* Array by array, the owned zones first. Each is held against all earlier ones of its array. */
static inline hy_status hy_impl_cutter_cut_patches(hy_impl_cutter *cutter) {
    const hy_impl_zones *zones = cutter->zones;
    const int64_t owners = zones[HY_IMPL_OWNERS].count;
    for (int64_t k = 0; k < owners + zones[HY_IMPL_GHOSTS].count; ++k) {
        const hy_impl_zone *zone = k < owners ? &zones[0].at[k] : &zones[1].at[k - owners];
        if (zone->rank == cutter->log->rank) {
            HY_IMPL_PUSH(cutter->log, cutter->by_block, zone->block);
            HY_IMPL_PUSH(cutter->log, cutter->by_block, k);
        }
    }
    const int64_t *pairs = cutter->by_block.at;
    hy_impl_sort(cutter->by_block.at, cutter->by_block.count / 2, 2 * sizeof *pairs);
    for (int64_t k = 0; k < cutter->by_block.count; k += 2) {
        if (k == 0 || pairs[k] != pairs[k - 2])
            cutter->claims.count = 0;
        HY_IMPL_TRY(pairs[k + 1] < owners ? hy_impl_cutter_claim_owned(cutter, pairs[k + 1])
                                          : hy_impl_cutter_cut_unclaimed(cutter, &zones[1].at[pairs[k + 1] - owners]));
    }
    return HY_OK;
}

/* ---- All zones ---- */

static inline hy_status hy_impl_cutter_expect_apart(hy_impl_cutter *cutter, const hy_impl_zone *own) {
    hy_impl_tree *tree = &cutter->tree;
    const hy_box inside = hy_impl_grid_sites(&cutter->pattern->grid);
    hy_box within = own->sites;
    for (int axis = 0; axis < tree->dims; ++axis)
        if (hy_impl_box_clip(&within, axis, hy_impl_max(own->sites.first[axis] + 1, inside.first[axis]),
                             hy_impl_box_stop(&own->sites, axis) - 1) == 0)
            return HY_OK;
    hy_impl_tree_search(tree, &within, HY_IMPL_NO_RANK);
    if (tree->found_count <= 1)
        return HY_OK;
    const hy_impl_zone *other = &tree->zones[tree->found[&tree->zones[tree->found[0]] == own]];
    const char *kind = cutter->pattern->kind == HY_IMPL_FROM_PATCHES ? "owned patch" : "box";
    hy_impl_text cell;
    (void)hy_impl_box_meet(tree->dims, &within, &other->sites, &within);
    within = hy_impl_points_of(tree->dims, within, 0);
    hy_impl_text_clear(&cell);
    hy_impl_text_add_cell(&cell, tree->dims, &within);
    return HY_IMPL_FAIL(
        cutter->log, HY_ERR_MISMATCH,
        "%s %d of rank %d and %s %d of rank %lld overlap in %lld cells from %s; give each cell one owner", kind,
        own->patch, cutter->log->rank, kind, other->patch, (long long)other->rank,
        (long long)hy_impl_box_cells(tree->dims, &within), cell.line);
}

static inline hy_status hy_impl_cutter_run(hy_impl_cutter *cutter) {
    const hy_impl_zones *owned = &cutter->zones[HY_IMPL_OWNERS], *wanted = &cutter->zones[HY_IMPL_GHOSTS];
    HY_IMPL_TRY(hy_impl_tree_make(cutter->log, &cutter->tree, cutter->pattern->dims, owned->at, owned->count));
    if ((cutter->top_range = HY_IMPL_NEW(cutter->log, int64_t, 2 * owned->count)) == NULL ||
        (cutter->latest_shapes = HY_IMPL_NEW(cutter->log, int64_t, 1 << HY_IMPL_SHAPE_SLOT_BITS)) == NULL)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < owned->count; ++k)
        if (owned->at[k].rank == cutter->log->rank)
            HY_IMPL_TRY(hy_impl_cutter_expect_apart(cutter, &owned->at[k]));
    if (cutter->pattern->kind == HY_IMPL_FROM_PATCHES)
        return hy_impl_cutter_cut_patches(cutter);
    /* A box in a regular tiling has 3^dims - 1 neighbours. */
    int64_t neighbours = cutter->pattern->blocks.count;
    for (int axis = 0; axis < cutter->pattern->dims; ++axis)
        neighbours *= 3;
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(cutter->log, cutter->pattern->own, neighbours));
    for (int64_t k = 0; k < wanted->count; ++k)
        HY_IMPL_TRY(hy_impl_cutter_cut(cutter, &wanted->at[k], &wanted->at[k].sites));
    return HY_OK;
}

/* Fills the pattern's own overlaps, and the foreign ones at the ghosts' end. */
static inline hy_status hy_impl_overlaps_find(hy_impl_log *log, hy_impl_pattern *pattern, const hy_impl_zones *zones) {
    hy_impl_cutter cutter;
    memset(&cutter, 0, sizeof cutter);
    cutter.log = log;
    cutter.pattern = pattern;
    cutter.zones = zones;
    const hy_status status = hy_impl_cutter_run(&cutter);
    hy_impl_sort(pattern->foreign[HY_IMPL_GHOSTS].at, pattern->foreign[HY_IMPL_GHOSTS].count,
                 sizeof(hy_impl_foreign_overlap));
    hy_impl_tree_free(&cutter.tree);
    void *const arrays[] = {cutter.candidates.at, cutter.pending.at,  cutter.parts.at,  cutter.tops.at,
                            cutter.top_range,     cutter.by_block.at, cutter.claims.at, cutter.latest_shapes};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; ++k)
        free(arrays[k]);
    return status;
}

#endif
