/* From a field to jobs: checking its description, and resolving it into addresses. */
#ifndef HALYARD_DETAIL_MEMORY_ARRAY_H
#define HALYARD_DETAIL_MEMORY_ARRAY_H

#include "../../space.h"

/* Points in memory. Strides are in bytes, along the axes of the job in hand. */
typedef struct hy_impl_array {
    hy_impl_side side;
    int64_t component_stride;
} hy_impl_array;

HY_IMPL_COLD HY_IMPL_PRINTF(4) static inline void hy_impl_say_of_field(hy_impl_log *log, const hy_field *field,
                                                                       int number, const char *format, ...) {
    hy_impl_text text;
    hy_impl_text_clear(&text);
    hy_impl_text_add(&text, "field %d", number);
    if (field->name)
        hy_impl_text_add(&text, " (\"%.40s\")", field->name);
    va_list arguments;
    va_start(arguments, format);
    hy_impl_text_vadd(&text, format, arguments);
    va_end(arguments);
    hy_impl_say(log, HY_ERR_ARGUMENT, "%s", text.line);
}

#define HY_IMPL_BAD_FIELD(log, field, number, ...)                                                                     \
    (hy_impl_say_of_field(log, field, number, __VA_ARGS__), HY_ERR_ARGUMENT)

/* A round treats the shared space as the host's; only addresses tell them apart. */
static inline hy_space *hy_impl_field_space(const hy_context *ctx, const hy_field *field) {
    return field->space && field->space != ctx->shared ? field->space : ctx->host;
}

/* Whether `count` steps of `stride` elements stay within the limit. */
static inline int hy_impl_span_fits(const hy_field *field, int64_t count, int64_t stride) {
    return count >= 0 && stride >= -HY_IMPL_LIMIT && stride <= HY_IMPL_LIMIT &&
           hy_impl_times(hy_impl_times(hy_impl_max(count, 1), hy_impl_max(hy_impl_abs(stride), 1)),
                         hy_impl_element_bytes(field)) <= HY_IMPL_LIMIT;
}

/* Whether two of the elements of `points` points lie in one place. */
static inline int hy_impl_elements_collide(int64_t points, int64_t along, int components, int64_t across) {
    across = across ? hy_impl_abs(across) : 1;
    along = along ? hy_impl_abs(along) : across == 1 ? components : 1;
    int64_t divisor = along;
    for (int64_t rest = across, next = 0; rest != 0; divisor = rest, rest = next)
        next = divisor % rest;
    return across / divisor < points && along / divisor < components;
}

HY_IMPL_COLD static inline hy_status hy_impl_refuse_member(hy_impl_log *log, const hy_field *field, int number,
                                                           const char *member, const char *why) {
    return HY_IMPL_BAD_FIELD(log, field, number, " sets %s, which would be ignored: %s", member, why);
}

/* Refuses the members that describe axes which the call does not have. Links and collectives have no grid: 0 `dims`. */
static inline hy_status hy_impl_field_check_axes(hy_impl_log *log, const hy_field *field, int number, int dims) {
    const char *member = dims > 0              ? NULL
                         : field->column_major ? "column_major"
                         : field->sides        ? "sides"
                         : field->faces_only   ? "faces_only"
                         : field->nblocks      ? "blocks"
                         : field->roles        ? "roles"
                                               : NULL;
    for (int axis = dims; axis < HY_MAX_DIMS && !member; ++axis)
        member = field->extents[axis]               ? "extents"
                 : axis > 0 && field->strides[axis] ? "strides"
                 : axis > 0 && field->origin[axis]  ? "origin"
                                                    : NULL;
    if (!member)
        return HY_OK;
    return hy_impl_refuse_member(
        log, field, number, member,
        dims ? "the grid has fewer axes; describe the others as components"
             : "only a halo on a grid has axes; describe the array with strides[0] and component_stride");
}

/* What holds for a field in any call. `first` is the field whose space and stream it must share. */
static inline hy_status hy_impl_field_check(hy_impl_log *log, const hy_field *field, int number,
                                            const hy_field *first) {
    const hy_space *space = hy_impl_field_space(log->ctx, field);
    if (hy_impl_type_bytes((int)field->type) == 0)
        return HY_IMPL_BAD_FIELD(log, field, number, " has the unknown type %d; make fields with hy_field_of",
                                 (int)field->type);
    if (field->components < 1 || field->element_bytes < 0 || field->points < 0 || field->ghost_points < 0)
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " has %lld points, %lld ghost points, %d components and element_bytes %d; none may be "
                                 "negative, and components start at 1",
                                 (long long)field->points, (long long)field->ghost_points, field->components,
                                 field->element_bytes);
    if (field->depth < 0 || field->nblocks < 0 || (field->nblocks > 0) != (field->blocks != NULL))
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " has depth %d and %d blocks%s; neither may be negative, and hy_field_of_blocks needs "
                                 "the blocks' descriptions",
                                 field->depth, field->nblocks, field->blocks ? "" : " at NULL");
    if (!field->offsets && field->values != 0)
        return hy_impl_refuse_member(log, field, number, "values", "`offsets` is NULL; pass those too");
    const int64_t places = field->offsets ? field->values : field->points;
    if (field->points > HY_IMPL_LIMIT ||
        !hy_impl_span_fits(field, places, field->strides[0] ? field->strides[0] : field->components) ||
        !hy_impl_span_fits(field, places, field->components) ||
        !hy_impl_span_fits(field, field->components, field->component_stride) ||
        (field->ghosts && (!hy_impl_span_fits(field, field->ghost_points, field->ghost_stride) ||
                           !hy_impl_span_fits(field, field->ghost_points, field->components) ||
                           !hy_impl_span_fits(field, field->components, field->ghost_component_stride))))
        return HY_IMPL_BAD_FIELD(log, field, number, "'s size overflows 2^56 bytes; check its points and strides");
    if (field->type != HY_BYTES && field->element_bytes != 0 && field->element_bytes != hy_impl_element_bytes(field))
        return hy_impl_refuse_member(log, field, number, "element_bytes", "use type HY_BYTES, or `components`");
    if (!space->device && field->stream && field->stream != HY_NO_STREAM)
        return hy_impl_refuse_member(log, field, number, "a stream",
                                     "it is described as host memory, not a device's; set its space");
    if (!field->strides[1] &&
        hy_impl_elements_collide(places, field->strides[0], field->components, field->component_stride))
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 "'s %lld points of %d components overlap, with strides[0] %lld and component_stride "
                                 "%lld; count both strides in elements",
                                 (long long)places, field->components, (long long)field->strides[0],
                                 (long long)field->component_stride);
    if (space->ctx != log->ctx)
        return HY_IMPL_BAD_FIELD(log, field, number, "'s space belongs to another context; use this context's");
    if (space != hy_impl_field_space(log->ctx, first) || (space->device && field->stream != first->stream))
        return HY_IMPL_BAD_FIELD(
            log, field, number, " is in space %s, and field 0 in %s; the fields of one call share a space and a stream",
            space->name, hy_space_name(first->space));
    if (space->device && field->stream == HY_NO_STREAM)
        return HY_IMPL_BAD_FIELD(log, field, number, "'s stream is HY_NO_STREAM; give a stream, or NULL");
    return HY_OK;
}

/* Whether the `points` + 1 offsets start at 0 or above and never fall. The lanes let compilers use vectors. */
static inline int hy_impl_offsets_rise(const int64_t *offsets, int64_t points) {
    const uint64_t *words = (const uint64_t *)offsets;
    uint64_t signs[4] = {words[points], 0, 0, 0};
    int64_t point = 0;
    for (; point + 4 <= points; point += 4)
        for (int64_t lane = 0; lane < 4; ++lane)
            signs[lane] |= words[point + lane] | (words[point + lane + 1] - words[point + lane]);
    for (; point < points; ++point)
        signs[0] |= words[point] | (words[point + 1] - words[point]);
    return (signs[0] | signs[1] | signs[2] | signs[3]) >> 63 == 0;
}

/* For a field with offsets. */
static HY_IMPL_HOT hy_status hy_impl_offsets_check(hy_impl_log *log, const hy_field *field, int number) {
    const int64_t *offsets = field->offsets;
    hy_space *found = NULL;
    int holder = HY_IMPL_NO_DEVICE;
    if (field->ghosts)
        return hy_impl_refuse_member(log, field, number, "ghosts", "with offsets, the ghosts lie in the same array");
    HY_IMPL_TRY(hy_impl_locate(log, offsets, &found, &holder));
    if (found->memory == HY_MEMORY_DEVICE && !found->device->card.unified)
        return HY_IMPL_BAD_FIELD(log, field, number, "'s offsets lie on the device; pass a copy in host memory");
    const int good =
        field->points == 0 || (offsets[field->points] <= field->values && hy_impl_offsets_rise(offsets, field->points));
    for (int64_t point = 0; !good && point < field->points; ++point)
        if (HY_IMPL_RARELY(offsets[point] < 0 || offsets[point + 1] < offsets[point] ||
                           offsets[point + 1] > field->values))
            return HY_IMPL_BAD_FIELD(
                log, field, number, "'s point %lld has the offsets %lld and %lld, which %s %lld values; correct them",
                (long long)point, (long long)offsets[point], (long long)offsets[point + 1],
                offsets[point + 1] < offsets[point] ? "fall, in an array of" : "leave its", (long long)field->values);
    return HY_OK;
}

/* For an array of the field that will be read or written. A wrong space would be a crash, on the host or the device. */
static inline hy_status hy_impl_pointer_check(hy_impl_log *log, const hy_field *field, int number,
                                              const void *pointer) {
    const hy_space *space = hy_impl_field_space(log->ctx, field);
    hy_space *found = NULL;
    int holder = HY_IMPL_NO_DEVICE;
    if (!pointer)
        return HY_IMPL_BAD_FIELD(log, field, number, "'s data is NULL, but its points are used; pass the array");
    HY_IMPL_TRY(hy_impl_locate(log, pointer, &found, &holder));
    if (space->device && found->memory == HY_MEMORY_DEVICE && holder != space->device->number)
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " is in a space of device %d, but its array is on device %d; select the space's "
                                 "device before allocating",
                                 space->device->number, holder);
    if (found->device ? space->device || found->memory != HY_MEMORY_DEVICE || found->device->card.unified
                      : !space->device || space->device->card.reaches_pageable)
        return HY_OK;
    return HY_IMPL_BAD_FIELD(log, field, number, " is described as %s memory, but is %s memory%s; set its space",
                             space->name, found->name, found->device ? " on the device" : "");
}

static inline int hy_impl_interleaved(const hy_field *field) {
    return field->component_stride == 0 || field->component_stride == 1;
}

/* Dense points, as they travel. */
static inline hy_impl_array hy_impl_packed_array(const hy_field *field, char *base, int dims, const int64_t *n) {
    hy_impl_array array;
    memset(&array, 0, sizeof array);
    array.side.base = base;
    array.component_stride = hy_impl_element_bytes(field);
    array.side.stride[0] = hy_impl_point_bytes(field);
    for (int d = 1; d < dims; ++d)
        array.side.stride[d] = array.side.stride[d - 1] * n[d - 1];
    return array;
}

/* A field along one axis, from its point `first`, or its value if it has offsets; with `ghosts`, its separate array if
 * it has one. */
static inline hy_impl_array hy_impl_linear_array(const hy_field *field, int ghosts, int64_t first) {
    const int64_t element = hy_impl_element_bytes(field);
    const int separate = ghosts && field->ghosts;
    int64_t across = separate ? field->ghost_component_stride : field->component_stride;
    int64_t along = separate ? field->ghost_stride : field->strides[0];
    if (across == 0 && separate && !hy_impl_interleaved(field))
        across = field->ghost_points * (along ? along : 1);
    if (across == 0)
        across = 1;
    if (along == 0)
        along = across == 1 ? field->components : 1;
    hy_impl_array array;
    memset(&array, 0, sizeof array);
    array.side.base = hy_impl_offset(separate ? field->ghosts : field->data,
                                     (first + (separate || field->offsets ? 0 : field->origin[0])) * along * element);
    array.side.stride[0] = along * element;
    array.component_stride = across * element;
    return array;
}

static inline int hy_impl_array_dense(const hy_field *field, const hy_impl_array *array) {
    return array->side.stride[0] == hy_impl_point_bytes(field) &&
           (field->components == 1 || array->component_stride == hy_impl_element_bytes(field));
}

/* The job that moves n[0] x ... x n[dims - 1] points of a field between two arrays. */
static inline void hy_impl_job_make(hy_impl_job *job, const hy_field *field, int op, const hy_impl_array *to,
                                    const hy_impl_array *from, int dims, const int64_t *n) {
    memset(job, 0, sizeof *job);
    job->to = to->side;
    job->from = from->side;
    for (int d = 0; d < HY_IMPL_JOB_DIMS; ++d)
        job->n[d] = d < dims ? n[d] : 1;
    job->unit = hy_impl_element_bytes(field);
    if (to->component_stride == job->unit && from->component_stride == job->unit) {
        job->unit *= field->components;
    } else {
        job->n[dims] = field->components;
        job->to.stride[dims] = to->component_stride;
        job->from.stride[dims++] = from->component_stride;
    }
    job->dims = (uint8_t)dims;
    job->op = (uint8_t)op;
    job->type = (uint8_t)field->type;
    hy_impl_job_simplify(job);
}

static inline hy_buffer hy_impl_buffer_of(void *data, int64_t capacity, int64_t count, int64_t point_bytes) {
    const hy_buffer buffer = {data, capacity, count, point_bytes, NULL};
    return buffer;
}

#endif
