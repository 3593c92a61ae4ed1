/* A pattern from a grid, from blocks or from patches. Each rank finds the owners of what it wants, cuts that into
 * overlaps, and mails each to its owner. */
#ifndef HALYARD_DETAIL_HALO_PATCHES_H
#define HALYARD_DETAIL_HALO_PATCHES_H

#include "directory.h"
#include "overlaps.h"
#include "views.h"

/* What a creation call was given. */
typedef struct hy_impl_tiling {
    hy_impl_creation kind;
    const hy_grid *grid;
    const hy_box *boxes;
    const hy_patch *patches[2]; /* by end */
    int counts[2];              /* of the boxes and 0, or of the patches */
} hy_impl_tiling;

HY_IMPL_COLD static inline hy_status hy_impl_wall_check(hy_impl_log *log, const hy_grid *grid, int axis, int high,
                                                        hy_impl_creation kind) {
    const hy_wall wall = high ? grid->high_wall[axis] : grid->low_wall[axis];
    const char *fault = (unsigned)wall > HY_WALL_GUARD ? "is unknown; give a hy_wall"
                        : wall == HY_WALL_OPEN         ? NULL
                        : grid->periodic[axis]         ? "stands on a periodic axis; set only one"
                        : grid->whole_planes           ? "is not open, as whole_planes needs; set only one"
                        : wall == HY_WALL_MIRROR_POINT && grid->size[axis] < 2
                            ? "mirrors a single cell in itself; use HY_WALL_MIRROR_FACE"
                        : wall == HY_WALL_GUARD && kind == HY_IMPL_FROM_PATCHES
                            ? "has guard cells, which patches lack; widen the grid"
                            : NULL;
    if (fault)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the grid's %s wall along axis %d %s", high ? "high" : "low", axis,
                            fault);
    return HY_OK;
}

/* Copies the grid with nothing but 0 and 1 in its flags, and zeros in what is not read, so that ranks can compare. */
HY_IMPL_COLD static inline hy_status hy_impl_grid_copy(hy_impl_log *log, const hy_impl_tiling *tiling, hy_grid *grid) {
    const hy_grid *given = tiling->grid;
    const int framed = tiling->kind != HY_IMPL_FROM_PATCHES;
    int64_t cells = 1;
    HY_IMPL_TRY(hy_impl_grid_check_shape(log, given));
    grid->dims = given->dims;
    grid->corners = given->corners != 0 || !framed;
    grid->whole_planes = given->whole_planes;
    if (grid->whole_planes < 0 || grid->whole_planes > grid->dims)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the grid's whole_planes is %d; give 0 to %d", grid->whole_planes,
                            grid->dims);
    if (grid->whole_planes && tiling->kind != HY_IMPL_FROM_GRID)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "whole_planes needs one box a rank; use hy_halo_from_grid, or clear it");
    if (grid->whole_planes && grid->corners)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "the grid has both corners and whole_planes, which would overwrite them; set only one");
    for (int axis = 0; axis < grid->dims; ++axis) {
        grid->size[axis] = given->size[axis];
        grid->periodic[axis] = given->periodic[axis] != 0;
        grid->low[axis] = framed ? given->low[axis] : 0;
        grid->high[axis] = framed ? given->high[axis] : 0;
        grid->low_wall[axis] = given->low_wall[axis];
        grid->high_wall[axis] = given->high_wall[axis];
        HY_IMPL_TRY(hy_impl_wall_check(log, grid, axis, 0, tiling->kind));
        HY_IMPL_TRY(hy_impl_wall_check(log, grid, axis, 1, tiling->kind));
        cells = hy_impl_times(cells, grid->size[axis] + (grid->low_wall[axis] == HY_WALL_GUARD ? grid->low[axis] : 0) +
                                         (grid->high_wall[axis] == HY_WALL_GUARD ? grid->high[axis] : 0));
    }
    if (cells > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "the grid overflows 2^56 cells with its guard cells; check its widths");
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_grid_compare(hy_impl_log *log, const hy_grid *own, const hy_grid *first) {
    const char *member = own->dims != first->dims                                               ? "dims"
                         : own->corners != first->corners                                       ? "corners"
                         : own->whole_planes != first->whole_planes                             ? "whole_planes"
                         : memcmp(own->size, first->size, sizeof own->size) != 0                ? "size"
                         : memcmp(own->periodic, first->periodic, sizeof own->periodic) != 0    ? "periodic axes"
                         : memcmp(own->low, first->low, sizeof own->low) != 0                   ? "low widths"
                         : memcmp(own->high, first->high, sizeof own->high) != 0                ? "high widths"
                         : memcmp(own->low_wall, first->low_wall, sizeof own->low_wall) != 0    ? "low walls"
                         : memcmp(own->high_wall, first->high_wall, sizeof own->high_wall) != 0 ? "high walls"
                                                                                                : NULL;
    if (member)
        return HY_IMPL_FAIL(log, HY_ERR_MISMATCH,
                            "the grids of rank %d and rank 0 differ in their %s; give all the same", log->rank, member);
    return HY_OK;
}

/* Fills the pattern's blocks, and `zones` by end. */
static HY_IMPL_HOT hy_status hy_impl_tiling_read(hy_impl_log *log, const hy_impl_tiling *tiling,
                                                 hy_impl_pattern *pattern, hy_impl_zones *zones) {
    const int patches = tiling->kind == HY_IMPL_FROM_PATCHES;
    for (int side = 0; side < 2; ++side) {
        const char *name = !patches ? "boxes" : side == HY_IMPL_OWNERS ? "owned" : "wanted";
        const int count = tiling->counts[side];
        if (count < 0 || count > HY_IMPL_MAX_BLOCKS)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "`%s` has a %s count (%d); give 0 to 2^24", name,
                                count < 0 ? "negative" : "huge", count);
        if (count > 0 && (patches ? !tiling->patches[side] : !tiling->boxes))
            return hy_impl_null(log, name);
        if (!patches) {
            HY_IMPL_TRY(HY_IMPL_RESERVE(log, pattern->blocks, count));
            pattern->blocks.count += count;
        }
        for (int end = 0; end < 2; ++end) /* some are cut or copied at the ends of a period */
            HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, zones[end], !patches || end == side ? count + count / 2 : 0));
        for (int k = 0; k < count; ++k)
            HY_IMPL_TRY(patches ? hy_impl_zones_of_patch(log, pattern, &tiling->patches[side][k], side, k, zones)
                                : hy_impl_zones_of_box(log, pattern, &tiling->boxes[k], k, zones));
    }
    for (int64_t k = 0; k < pattern->blocks.count; ++k) {
        hy_impl_grid_block *block = &pattern->blocks.at[k];
        int64_t cells = 1;
        for (int axis = 0; axis < pattern->dims; ++axis)
            cells = hy_impl_times(cells, block->frame.count[axis]);
        if (cells > HY_IMPL_LIMIT)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the array of block %lld overflows 2^56 cells; check its %s",
                                (long long)k, patches ? "patches" : "widths");
        block->cells_before = pattern->cells;
        pattern->cells = hy_impl_min(pattern->cells + hy_impl_box_cells(pattern->dims, &block->cells), HY_IMPL_LIMIT);
    }
    return HY_OK;
}

#define HY_IMPL_OVERLAP_WORDS ((int64_t)(sizeof(hy_impl_foreign_overlap) / sizeof(int64_t)))

static inline hy_status hy_impl_overlaps_mail(hy_impl_log *log, const hy_impl_pattern *pattern, hy_impl_mail *out) {
    const hy_impl_foreign_overlaps *wanted = &pattern->foreign[HY_IMPL_GHOSTS];
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, out->words, wanted->count * HY_IMPL_OVERLAP_WORDS));
    for (int64_t k = 0; k < wanted->count; ++k)
        HY_IMPL_TRY(hy_impl_mail_add(log, out, wanted->at[k].rank, &wanted->at[k], HY_IMPL_OVERLAP_WORDS));
    return HY_OK;
}

/* Takes in the overlaps that others want of this rank, and lists the peers. */
static inline hy_status hy_impl_overlaps_read(hy_impl_log *log, hy_impl_pattern *pattern, const hy_impl_mail *in) {
    hy_impl_foreign_overlaps *owned = &pattern->foreign[HY_IMPL_OWNERS];
    const hy_impl_foreign_overlaps *ends = pattern->foreign;
    int64_t self = pattern->own.count > 0 ? log->rank : INT64_MAX; /* until it is listed */
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, *owned, in->words.count / HY_IMPL_OVERLAP_WORDS));
    for (int64_t k = 0; k < in->letters.count; ++k) {
        const hy_impl_letter *letter = &in->letters.at[k];
        for (int64_t word = letter->start; word < letter->start + letter->count; word += HY_IMPL_OVERLAP_WORDS) {
            memcpy(&owned->at[owned->count], in->words.at + word, sizeof *owned->at);
            owned->at[owned->count++].rank = letter->peer;
        }
    }
    for (int64_t next[2] = {0, 0}; next[0] < ends[0].count || next[1] < ends[1].count || self != INT64_MAX;) {
        int64_t rank = self;
        int lines_up = 0;
        for (int side = 0; side < 2; ++side)
            rank = next[side] < ends[side].count ? hy_impl_min(rank, ends[side].at[next[side]].rank) : rank;
        for (int side = 0; side < 2; ++side)
            for (; next[side] < ends[side].count && ends[side].at[next[side]].rank == rank; ++next[side])
                lines_up |= ends[side].at[next[side]].lines_up != 0;
        self = rank == self ? INT64_MAX : self;
        HY_IMPL_PUSH(log, pattern->peers, (int)rank);
        HY_IMPL_PUSH(log, pattern->lines_up, lines_up);
    }
    const hy_impl_selection all = {0, 0, 0, 0};
    hy_impl_view *view = NULL;
    return hy_impl_pattern_view(log, pattern, all, &view);
}

/* Collective. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_from_tiling(hy_impl_log *log, const hy_impl_group *group,
                                                                 hy_impl_pattern *pattern,
                                                                 const hy_impl_tiling *tiling) {
    hy_impl_zones zones[2] = {{NULL, 0, 0}, {NULL, 0, 0}};
    hy_impl_mail out, in;
    memset(&out, 0, sizeof out);
    memset(&in, 0, sizeof in);
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, hy_impl_grid_copy(log, tiling, &pattern->grid)));
    hy_grid first = pattern->grid;
    pattern->is_grid = 1;
    pattern->kind = tiling->kind;
    pattern->dims = first.dims;
    HY_IMPL_TRY(hy_impl_spread(log, group->comm, &first, (int)sizeof first, 0));
    hy_status local = hy_impl_grid_compare(log, &pattern->grid, &first);
    if (local == HY_OK)
        local = hy_impl_tiling_read(log, tiling, pattern, zones);
    hy_status status = hy_impl_directory_find_owners(log, group, pattern->dims, zones, &local);
    if (status == HY_OK && local == HY_OK)
        local = hy_impl_overlaps_find(log, pattern, zones);
    if (status == HY_OK && local == HY_OK)
        local = hy_impl_overlaps_mail(log, pattern, &out);
    free(zones[0].at);
    free(zones[1].at);
    if (status == HY_OK)
        status = hy_impl_mail_exchange(log, group, local, &out, &in);
    if (status == HY_OK)
        status = hy_impl_agree(log, group->comm, hy_impl_overlaps_read(log, pattern, &in));
    hy_impl_mail_free(&out);
    hy_impl_mail_free(&in);
    return status;
}

#endif
