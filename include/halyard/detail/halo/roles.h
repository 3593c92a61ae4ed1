/* What a ghost gets across a period, a mirror or a turn: which component of which field, with which sign and shift.
 * Messages hold the ghosts' values, so only the owners' end applies this. */
#ifndef HALYARD_DETAIL_HALO_ROLES_H
#define HALYARD_DETAIL_HALO_ROLES_H

#include "../memory/array.h"
#include "pattern.h"

/* Some consecutive components of a ghost are shift + these of the owner, or shift - them. */
typedef struct hy_impl_components {
    int64_t field;
    int component, count, negate;
    double shift;
} hy_impl_components;

static inline int hy_impl_has_partners(const hy_component *role) {
    return role->role == HY_VECTOR || role->role == HY_PSEUDOVECTOR || role->role == HY_AXIS_SCALAR;
}

/* Finds the partner along `axis` of component c of field f; returns 0 if the call lacks it. */
static inline int hy_impl_find_partner(const hy_field *fields, int64_t count, int64_t f, int c, int axis,
                                       hy_impl_components *partner) {
    const hy_component *own = &fields[f].roles[c];
    int64_t before = 0;
    for (int64_t g = 0; g <= f; ++g)
        for (int k = 0; fields[g].roles && k < (g < f ? fields[g].components : c); ++k)
            before += fields[g].roles[k].role == own->role && fields[g].roles[k].axis == own->axis;
    for (partner->field = 0; partner->field < count; ++partner->field) {
        const hy_field *field = &fields[partner->field];
        for (partner->component = 0; field->roles && partner->component < field->components; ++partner->component) {
            const hy_component *role = &field->roles[partner->component];
            if (role->role == own->role && role->axis == axis && before-- == 0)
                return 1;
        }
    }
    return 0;
}

static inline int hy_impl_turn_is_mirror_image(hy_impl_turn turn) {
    int odd = __builtin_popcount(turn.flips) & 1;
    for (int axis = 1; axis < HY_MAX_DIMS; ++axis)
        for (int earlier = 0; earlier < axis; ++earlier)
            odd ^= hy_impl_turned_axis(turn, earlier) > hy_impl_turned_axis(turn, axis);
    return odd;
}

/* The mirrors that lie an odd number of times between a piece and its ghosts. */
static inline int hy_impl_walls_crossed(const hy_grid *grid, const hy_impl_piece *owned) {
    int walls = 0;
    for (int axis = 0; axis < grid->dims; ++axis) {
        const int64_t image = grid->periodic[axis] ? 0 : owned->images.at[axis], steps = hy_impl_abs(image);
        walls |= (steps + 1) / 2 % 2 ? (image < 0 ? HY_LOW(axis) : HY_HIGH(axis)) : 0;
        walls |= steps / 2 % 2 ? (image < 0 ? HY_HIGH(axis) : HY_LOW(axis)) : 0;
    }
    return walls;
}

/* Whether the piece gives every component of field f as it is. */
static inline int hy_impl_piece_keeps_values(const hy_impl_piece *owned, const hy_field *field) {
    const int16_t *images = owned->images.at;
    return !field->roles || !(hy_impl_turn_any(owned->turn) || images[0] || images[1] || images[2] || images[3]);
}

/* Whether its message holds it as the array does. */
static inline int hy_impl_piece_is_plain(const hy_impl_piece *piece, const hy_field *field) {
    return !hy_impl_turn_any(piece->turn) && hy_impl_piece_keeps_values(piece, field);
}

/* For one component of a field with roles. `field` is -1 if its partner is missing. */
static inline hy_impl_components hy_impl_source_of(const hy_grid *grid, const hy_field *fields, int64_t count,
                                                   int64_t f, int c, const hy_impl_piece *owned) {
    const hy_component *role = &fields[f].roles[c];
    const int axis = hy_impl_turned_axis(owned->turn, role->axis), flipped = (int)(owned->turn.flips >> role->axis & 1);
    hy_impl_components source = {
        f, c, 1, __builtin_popcount((unsigned)(role->odd_walls & hy_impl_walls_crossed(grid, owned))) & 1, 0};
    if (role->role == HY_VECTOR || role->role == HY_PSEUDOVECTOR)
        source.negate ^= flipped ^ (role->role == HY_PSEUDOVECTOR && hy_impl_turn_is_mirror_image(owned->turn));
    if (hy_impl_has_partners(role) && axis != role->axis && !hy_impl_find_partner(fields, count, f, c, axis, &source))
        source.field = -1;
    if (role->role == HY_COORDINATE) {
        const int image = owned->images.at[role->axis];
        source.negate = !grid->periodic[role->axis] && image % 2 != 0;
        source.shift = (image + source.negate) * (role->high - role->low) + (source.negate ? 2 * role->low : 0);
    }
    return source;
}

/* The same for as many components from c on as one job can take. */
static inline hy_impl_components hy_impl_sources_from(const hy_grid *grid, const hy_field *fields, int64_t count,
                                                      int64_t f, int c, const hy_impl_piece *owned) {
    hy_impl_components run = hy_impl_source_of(grid, fields, count, f, c, owned);
    const int64_t most = run.negate ? HY_IMPL_SHORT_ROW / hy_impl_element_bytes(&fields[f]) : fields[f].components;
    for (; run.shift == 0 && run.count < most && c + run.count < fields[f].components; ++run.count) {
        const hy_impl_components next = hy_impl_source_of(grid, fields, count, f, c + run.count, owned);
        if (next.field != run.field || next.component != run.component + run.count || next.negate != run.negate ||
            next.shift != 0)
            break;
    }
    return run;
}

HY_IMPL_COLD static inline hy_status hy_impl_roles_check(hy_impl_log *log, int dims, const hy_field *field, int f) {
    const int real = field->type == HY_F32 || field->type == HY_F64;
    const int has_sign = real || field->type == HY_C32 || field->type == HY_C64 || field->type == HY_I8 ||
                         field->type == HY_I16 || field->type == HY_I32 || field->type == HY_I64;
    for (int c = 0; field->roles && c < field->components; ++c) {
        const hy_component *role = &field->roles[c];
        const int coordinate = role->role == HY_COORDINATE;
        const char *fault =
            (unsigned)role->role > HY_COORDINATE                                ? "an unknown role; give a hy_role"
            : role->axis < 0 || role->axis >= (coordinate ? dims : HY_MAX_DIMS) ? "no such axis; count axes from 0"
            : role->odd_walls < 0 || role->odd_walls >= 1 << 2 * dims || (coordinate && role->odd_walls)
                ? "odd_walls that do not apply; give HY_LOW and HY_HIGH of the grid's axes, and none for a coordinate"
            : coordinate && !real ? "a coordinate's role; that needs HY_F32 or HY_F64"
            : coordinate && !(role->low < role->high)
                ? "a coordinate's role, but not low < high; give the ends of its axis"
            : !has_sign && (role->odd_walls || role->role == HY_VECTOR || role->role == HY_PSEUDOVECTOR)
                ? "a role that changes its sign; that needs a type with one"
                : NULL;
        if (fault)
            return HY_IMPL_BAD_FIELD(log, field, f, "'s component %d has %s", c, fault);
    }
    return HY_OK;
}

/* Where a piece turns the axes, each component of field f needs a source of its type, staggered as the turn has it.
 * Sets *crosses if one lies in another field. */
HY_IMPL_COLD static inline hy_status hy_impl_partners_check(hy_impl_log *log, const hy_grid *grid,
                                                            const hy_field *fields, int64_t count, int f,
                                                            const hy_impl_piece *owned, int *crosses) {
    const hy_field *field = &fields[f];
    int staggered = 0;
    for (int axis = 0; axis < grid->dims; ++axis)
        staggered |= (field->staggered >> axis & 1) << hy_impl_turned_axis(owned->turn, axis);
    for (int c = 0; c < (field->roles ? field->components : 1); ++c) {
        const int64_t g = field->roles ? hy_impl_source_of(grid, fields, count, f, c, owned).field : f;
        if (g < 0 || fields[g].staggered != staggered || fields[g].type != field->type ||
            hy_impl_element_bytes(&fields[g]) != hy_impl_element_bytes(field))
            return HY_IMPL_BAD_FIELD(log, field, f,
                                     "'s component %d crosses a turn of the axes, where it needs a partner of its type "
                                     "with staggered = %d; pass both in one call, with their roles",
                                     c, staggered);
        *crosses |= g != f;
    }
    return HY_OK;
}

#endif
