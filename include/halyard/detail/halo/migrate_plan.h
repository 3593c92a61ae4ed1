/* Checking a migration's fields, and working out what follows from their shapes. That is kept while only their arrays
 * and lengths change. */
#ifndef HALYARD_DETAIL_HALO_MIGRATE_PLAN_H
#define HALYARD_DETAIL_HALO_MIGRATE_PLAN_H

#include "schedule.h"

static inline hy_status hy_impl_migration_check_shape(hy_impl_log *log, const hy_field *field, int f) {
    const char *member = field->ghosts || field->ghost_points ? "ghosts"
                         : field->depth                       ? "depth"
                         : field->staggered                   ? "staggered"
                         : field->origin[0]                   ? "origin"
                                                              : NULL;
    if (member)
        return hy_impl_refuse_member(log, field, f, member,
                                     "a migration takes every point of a plain array as an item");
    return hy_impl_field_check_axes(log, field, f, 0);
}

/* What may differ from one call to the next. */
static inline hy_status hy_impl_migration_check_items(hy_impl_log *log, const hy_field *field, int f, int64_t items) {
    const int64_t values = field->offsets ? field->values : items;
    if (field->points != items)
        return HY_IMPL_BAD_FIELD(log, field, f,
                                 " has %lld points, and field 0 has %lld; give each a point for every item",
                                 (long long)field->points, (long long)items);
    if (items > INT32_MAX || values > INT32_MAX)
        return HY_IMPL_BAD_FIELD(log, field, f, " has 2^31 items or values, or more; migrate them in parts");
    HY_IMPL_TRY(field->offsets ? hy_impl_offsets_check(log, field, f) : HY_OK);
    const int may_be_wrong = !field->data || hy_impl_first_device(log->ctx);
    return items > 0 && values > 0 && may_be_wrong ? hy_impl_pointer_check(log, field, f, field->data) : HY_OK;
}

/* Whether the checks of the kept field hold for this one. With strides, a longer array could overlap itself. */
static inline int hy_impl_migrant_fits(const hy_field *kept, const hy_field *given, int64_t point_bytes) {
    const int64_t places = given->offsets ? given->values : given->points;
    return HY_IMPL_MEMBERS_SAME(kept, given, type, name) && HY_IMPL_MEMBERS_SAME(kept, given, depth, values) &&
           !given->blocks && !given->roles && !kept->offsets == !given->offsets && given->points >= 0 && places >= 0 &&
           (given->offsets || given->values == 0) &&
           (given->strides[0] || given->component_stride ? places <= (kept->offsets ? kept->values : kept->points)
                                                         : hy_impl_times(places, point_bytes) <= HY_IMPL_LIMIT);
}

static inline int hy_impl_migration_repeats(const hy_halo *halo, const hy_impl_halo_call *call) {
    const hy_impl_schedule *schedule = &halo->hand;
    int same = hy_impl_schedule_is_for(schedule, call);
    for (int f = 0; same && f < call->count; ++f)
        same = hy_impl_migrant_fits(&schedule->fields.at[f], &call->fields[f],
                                    halo->migration->migrants.at[f].point_bytes);
    return same && schedule->names == hy_impl_names_of(call->fields, call->count);
}

HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_migration_replan(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    HY_IMPL_TRY(hy_impl_halo_check_call(halo, call));
    if (call->count == 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "a migration has no fields; give at least one");
    for (int f = 0; f < call->count; ++f)
        HY_IMPL_TRY(hy_impl_migration_check_shape(log, &call->fields[f], f));
    if (!halo->migration && (halo->migration = HY_IMPL_NEW(log, hy_impl_migration, 1)) == NULL)
        return HY_ERR_MEMORY;
    hy_impl_migration *migration = halo->migration;
    if (!migration->slots && (migration->slots = HY_IMPL_NEW(log, int32_t, halo->object.group->size)) == NULL)
        return HY_ERR_MEMORY;
    HY_IMPL_TRY(hy_impl_schedule_start(halo, &halo->hand, call));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, migration->migrants, call->count));
    hy_impl_legs_list(halo, call, &halo->hand.legs);
    for (int f = 0; f < call->count; ++f) {
        const hy_field *field = &call->fields[f];
        const int64_t one = 1;
        const hy_impl_array target = hy_impl_packed_array(field, NULL, 1, &one);
        hy_impl_array source = hy_impl_linear_array(field, 0, 0);
        source.side.index = migration->slots; /* any list of 32 bits */
        migration->migrants.at[f].point_bytes = hy_impl_point_bytes(field);
        hy_impl_job_make(&migration->migrants.at[f].gather, field, HY_REPLACE, &target, &source, 1, &one);
    }
    halo->hand.valid = halo->port.unbound = 1;
    return HY_OK;
}

/* Gives the schedule `hand` the call's fields. Their names are copied to the next delivery, which may be made by a
 * later call. */
static inline hy_status hy_impl_migration_plan(hy_halo *halo, const hy_impl_halo_call *call) {
    if (HY_IMPL_RARELY(!hy_impl_migration_repeats(halo, call)))
        HY_IMPL_TRY(hy_impl_migration_replan(halo, call));
    hy_impl_delivery *next = &halo->migration->deliveries[!halo->migration->latest];
    int64_t letters = 0;
    for (int f = 0; f < call->count; ++f)
        letters += call->fields[f].name ? (int64_t)strlen(call->fields[f].name) + 1 : 0;
    HY_IMPL_TRY(HY_IMPL_RESERVE(&halo->object.log, next->names, letters));
    halo->hand.bytes = 0;
    for (int f = 0; f < call->count; ++f) {
        const hy_field *given = &call->fields[f];
        hy_field *kept = &halo->hand.fields.at[f];
        HY_IMPL_TRY(hy_impl_migration_check_items(&halo->object.log, given, f, call->fields->points));
        kept->data = given->data;
        kept->points = given->points;
        const size_t bytes = given->name ? strlen(given->name) + 1 : 0;
        letters -= (int64_t)bytes;
        kept->name = bytes > 0 ? (const char *)memcpy(next->names.at + letters, given->name, bytes) : NULL;
        kept->values = given->values;
        kept->offsets = given->offsets;
    }
    return HY_OK;
}

#endif
