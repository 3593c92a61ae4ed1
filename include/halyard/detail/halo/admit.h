/* Checks a call's fields against the pattern, and has the pattern make what they need. */
#ifndef HALYARD_DETAIL_HALO_ADMIT_H
#define HALYARD_DETAIL_HALO_ADMIT_H

#include "fragments.h"

/* Each new array of a device context is checked once. A schedule remembers this many, and this many sets of its arrays.
 */
#define HY_IMPL_CHECKED_ADDRESSES 256
#define HY_IMPL_CHECKED_SETS 4

static inline hy_status hy_impl_halo_check_call(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    if (call->count < 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the number of fields is negative (%d); give 0 or more", call->count);
    if (call->count > 0 && !call->fields)
        return hy_impl_null(log, call->kind == HY_IMPL_BY_HAND ? "like" : "fields");
    if (call->kind > HY_REPLACE)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the operation is unknown; give a hy_op such as HY_SUM");
    for (int f = 0; f < call->count; ++f)
        HY_IMPL_TRY(hy_impl_field_check(log, &call->fields[f], f, call->fields));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_check_bounds(hy_impl_log *log, const hy_field *field, int f, int side,
                                                          const hy_impl_end *end) {
    const int separate = side == HY_IMPL_GHOSTS && field->ghosts;
    const int64_t points = separate ? field->ghost_points : field->points, origin = separate ? 0 : field->origin[0];
    if (end->most < 0 || (origin >= -end->least && origin <= points - 1 - end->most))
        return HY_OK;
    return HY_IMPL_BAD_FIELD(log, field, f,
                             " has %lld %spoints and origin %lld, so %s index %lld is outside the field; pass the "
                             "whole array, ghosts included",
                             (long long)points, separate ? "ghost " : "", (long long)origin, hy_impl_side_name(side),
                             (long long)(origin < -end->least ? end->least : end->most));
}

/* Checks that an array of field f lies in the field's space, unless that is known. */
static inline hy_status hy_impl_check_array(hy_halo *halo, hy_impl_schedule *schedule, const hy_field *field, int f,
                                            const void *array) {
    hy_impl_numbers *checked = &schedule->checked;
    const int64_t address = (int64_t)(uintptr_t)array;
    if (checked->count == 0 || 2 * checked->count >= checked->capacity) {
        const int64_t arrays = schedule->fields.count * halo->pattern->blocks.count;
        HY_IMPL_TRY(HY_IMPL_RESERVE(&halo->object.log, *checked,
                                    2 * (HY_IMPL_CHECKED_ADDRESSES + HY_IMPL_CHECKED_SETS * arrays)));
        memset(checked->at, 0, (size_t)checked->capacity * sizeof *checked->at);
        checked->count = 0;
    }
    int64_t slot = (int64_t)(hy_impl_hash(0, (uint64_t)address) % (uint64_t)checked->capacity);
    while (checked->at[slot] != 0 && checked->at[slot] != address)
        slot = (slot + 1) % checked->capacity;
    if (checked->at[slot] != 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_pointer_check(&halo->object.log, field, f, array));
    checked->at[slot] = address;
    ++checked->count;
    return HY_OK;
}

/* The same for all that the round will touch. Without a device, only NULL can be told from an array. */
static inline hy_status hy_impl_check_arrays(hy_halo *halo, hy_impl_schedule *schedule, const hy_field *field, int f) {
    const hy_impl_pattern *pattern = halo->pattern;
    for (int64_t k = 0; k < (pattern->is_grid ? pattern->blocks.count : 2); ++k) {
        const void *array = pattern->is_grid                       ? hy_impl_field_block(field, k)->data
                            : k == HY_IMPL_GHOSTS && field->ghosts ? field->ghosts
                                                                   : field->data;
        const int used =
            pattern->is_grid
                ? pattern->blocks.at[k].frame.count[0] > 0
                : (schedule->variant && !field->offsets ? pattern->view : schedule->views.at[f])->ends[k].most >= 0;
        if (used && (!array || hy_impl_first_device(halo->object.log.ctx)))
            HY_IMPL_TRY(hy_impl_check_array(halo, schedule, field, f, array));
    }
    return HY_OK;
}

static inline hy_status hy_impl_check_members(hy_impl_log *log, const hy_impl_pattern *pattern, int kind,
                                              const hy_field *field, int f) {
    if (field->staggered < 0 || field->staggered >= (pattern->is_grid ? 1 << pattern->dims : 1))
        return HY_IMPL_BAD_FIELD(
            log, field, f, " is staggered (%d) along an axis that the halo lacks; use a bit for each axis of a grid",
            field->staggered);
    if (kind > 0 && !hy_impl_op_fits(kind, (int)field->type))
        return HY_IMPL_BAD_FIELD(log, field, f, " has type %s, which %s does not fit; choose another operation",
                                 hy_impl_type_name((int)field->type), hy_impl_op_name(kind));
    if (pattern->is_grid && field->ghosts)
        return HY_IMPL_BAD_FIELD(log, field, f, " has a separate array of ghosts; on a grid, frame the box with them");
    if (!field->ghosts && field->ghost_points > 0)
        return hy_impl_refuse_member(log, field, f, "ghost_points", "`ghosts` is NULL; pass that array too");
    HY_IMPL_TRY(hy_impl_field_check_axes(log, field, f, pattern->is_grid ? pattern->dims : 0));
    if (!pattern->is_grid)
        return field->offsets ? hy_impl_offsets_check(log, field, f) : HY_OK;
    if (field->offsets)
        return hy_impl_refuse_member(log, field, f, "offsets",
                                     "a grid's points have one size; make a halo from links or ids");
    if (pattern->kind != HY_IMPL_FROM_PATCHES && field->depth > hy_impl_pattern_depth(pattern))
        return HY_IMPL_BAD_FIELD(log, field, f, " has depth %d, and the halo only %d; make a wider halo", field->depth,
                                 hy_impl_pattern_depth(pattern));
    if (field->sides < 0 || field->sides >= 1 << 2 * pattern->dims)
        return HY_IMPL_BAD_FIELD(
            log, field, f, " has sides (%d) that the grid lacks; give HY_LOW and HY_HIGH of its axes", field->sides);
    return hy_impl_roles_check(log, pattern->dims, field, f);
}

static inline hy_status hy_impl_admit_on_grid(hy_halo *halo, hy_impl_schedule *schedule, int f) {
    hy_impl_log *log = &halo->object.log;
    const hy_impl_pattern *pattern = halo->pattern;
    hy_impl_view *view = schedule->views.at[f];
    const hy_impl_end *owners = &view->ends[HY_IMPL_OWNERS];
    const int side = hy_impl_side_for(schedule->kind, HY_IMPL_IN);
    HY_IMPL_TRY(hy_impl_grid_arrays(log, pattern, view, &schedule->fields.at[f], f,
                                    pattern->blocks.count ? schedule->arrays.at + f * pattern->blocks.count : NULL));
    for (int64_t k = 0; view->swaps && k < owners->pieces.count; ++k)
        if (hy_impl_turn_swaps(owners->pieces.at[k].turn))
            HY_IMPL_TRY(hy_impl_partners_check(log, &pattern->grid, schedule->fields.at, schedule->fields.count, f,
                                               &owners->pieces.at[k], &schedule->crosses));
    return hy_impl_end_find_box_levels(log, pattern->dims, &view->ends[side], side);
}

static inline hy_status hy_impl_admit_on_links(hy_halo *halo, hy_impl_schedule *schedule, int f) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_device *device = halo->port.exec.device;
    hy_impl_view **view = &schedule->views.at[f];
    const int target_side = hy_impl_side_for(schedule->kind, HY_IMPL_IN);
    for (int side = 0; side < 2; ++side)
        HY_IMPL_TRY(hy_impl_check_bounds(log, &schedule->fields.at[f], f, side, &(*view)->ends[side]));
    *view = schedule->variant ? halo->pattern->assembly : *view;
    HY_IMPL_TRY(hy_impl_end_find_link_levels(log, &(*view)->ends[target_side]));
    if (schedule->fields.at[f].offsets)
        HY_IMPL_TRY(hy_impl_view_of_values(log, halo->pattern, schedule, f, target_side));
    hy_impl_end *ends = (*view)->ends, *targets = &ends[target_side];
    for (int side = 0; side < 2; ++side) {
        for (int64_t k = 0; k < ends[side].pieces.count; ++k)
            HY_IMPL_TRY(hy_impl_list_upload(log, ends[side].pieces.at[k].list, device));
    }
    for (int64_t k = 0; k < targets->layers.count; ++k) {
        hy_impl_layer *layer = &targets->layers.at[k];
        HY_IMPL_TRY(hy_impl_excerpt_upload(log, layer->part, device));
        /* A move has one list for each side. A need would take two to find the sources of unsorted targets. */
        if (layer->piece->peer == halo->pattern->self)
            schedule->self_direct &=
                !layer->part && (layer->piece->ascends || !hy_impl_own_source(schedule, f, layer->piece)->list);
    }
    return HY_OK;
}

/* With the pattern's lock. Sets the field's view, and notes in the schedule what the field rules out. */
static inline hy_status hy_impl_schedule_admit(hy_halo *halo, hy_impl_schedule *schedule, int f) {
    hy_impl_pattern *pattern = halo->pattern;
    const hy_field *field = &schedule->fields.at[f];
    HY_IMPL_TRY(hy_impl_check_members(&halo->object.log, pattern, schedule->kind, field, f));
    HY_IMPL_TRY(
        hy_impl_pattern_view(&halo->object.log, pattern, hy_impl_selection_of(pattern, field), &schedule->views.at[f]));
    HY_IMPL_TRY(pattern->is_grid ? hy_impl_admit_on_grid(halo, schedule, f)
                                 : hy_impl_admit_on_links(halo, schedule, f));
    HY_IMPL_TRY(hy_impl_check_arrays(halo, schedule, field, f));
    const int overlap =
        schedule->views.at[f]->overlap && (!field->ghosts || field->ghosts == field->data || schedule->variant);
    schedule->self_direct &= !overlap;
    schedule->any_order &= !overlap && hy_impl_schedule_end(schedule, f, HY_IMPL_IN)->levels <= 1;
    schedule->may_be_in_place[HY_IMPL_OUT] &= !overlap;
    return HY_OK;
}

#endif
