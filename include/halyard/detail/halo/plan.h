/* A plan turns a call's fields into the layout of each message and the jobs that pack and unpack it.
 *
 * A message holds field after field, each from a multiple of 16 bytes, and within a field piece after piece. A point's
 * components are adjacent. On a grid the axes come in the order that is fastest for the sender's first field. */
#ifndef HALYARD_DETAIL_HALO_PLAN_H
#define HALYARD_DETAIL_HALO_PLAN_H

#include "boxes.h"
#include "datatypes.h"
#include "frame.h"
#include "links.h"

static inline const hy_impl_end *hy_impl_plan_end(const hy_halo *halo, const hy_impl_plan *plan, int64_t f,
                                                  int direction) {
    return &halo->pattern->views[plan->fields.at[f].staggered]->ends[hy_impl_side_for(plan->kind, direction)];
}

static inline int64_t *hy_impl_plan_offset(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int peer,
                                           int direction) {
    return &plan->offsets.at[(f * halo->peer_count + peer) * 2 + direction];
}

/* An order has two bits for each place in the loop nest, innermost first: the axis. */
static inline int hy_impl_order_axis(int order, int place) {
    return order >> 2 * place & 3;
}

HY_IMPL_COLD static inline int hy_impl_order_of(int dims, const hy_impl_array *array) {
    int order = 0;
    for (int axis = 0; axis < dims; ++axis) {
        const int64_t stride = hy_impl_abs(array->side.stride[axis]);
        int place = 0;
        for (int other = 0; other < dims; ++other) {
            const int64_t rival = hy_impl_abs(array->side.stride[other]);
            place += rival < stride || (rival == stride && other > axis);
        }
        order |= axis << 2 * place;
    }
    return order;
}

/* Field f at one end of the pattern, from the corner of `box`, with strides in `order`. A list is applied afterwards.
 */
static inline hy_impl_array hy_impl_plan_array(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int side,
                                               const hy_box *box, int order) {
    if (!halo->pattern->is_grid)
        return hy_impl_linear_array(&plan->fields.at[f], side == HY_IMPL_GHOSTS, box ? box->first[0] : 0);
    const hy_impl_array *whole = &plan->arrays.at[f];
    hy_impl_array array = *whole;
    for (int place = 0; box && place < halo->pattern->dims; ++place) {
        const int axis = hy_impl_order_axis(order, place);
        array.side.stride[place] = whole->side.stride[axis];
        array.side.base = hy_impl_offset(array.side.base, box->first[axis] * whole->side.stride[axis]);
    }
    return array;
}

static inline hy_impl_array hy_impl_piece_array(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int side,
                                                const hy_impl_piece *piece, int order) {
    hy_impl_array array = hy_impl_plan_array(halo, plan, f, side, piece->list.at ? NULL : &piece->box, order);
    hy_impl_list_apply(&piece->list, halo->port.exec.device, 0, &array.side);
    return array;
}

static inline int64_t hy_impl_piece_offset(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int direction,
                                           const hy_impl_piece *piece) {
    return *hy_impl_plan_offset(halo, plan, f, piece->peer, direction) +
           piece->start * hy_impl_point_bytes(&plan->fields.at[f]);
}

/* The piece in its message, as an offset; sets the loop lengths `n`. */
static inline hy_impl_array hy_impl_wire_array(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int direction,
                                               const hy_impl_piece *piece, int order, int64_t *n) {
    const hy_field *field = &plan->fields.at[f];
    const int64_t offset = hy_impl_piece_offset(halo, plan, f, direction, piece);
    for (int place = 0; place < halo->pattern->dims; ++place)
        n[place] = piece->list.at ? piece->count : piece->box.count[hy_impl_order_axis(order, place)];
    return hy_impl_packed_array(field, hy_impl_offset(NULL, offset), halo->pattern->dims, n);
}

/* Both ends of the link come to the same answer. */
static inline int hy_impl_travels_alone(const hy_halo *halo, const hy_field *field, const hy_impl_piece *piece) {
    return piece->separable && piece->count * hy_impl_point_bytes(field) >= halo->object.log.options.in_place_bytes;
}

/* Where MPI could send or receive the piece in the field itself, or NULL. */
static inline char *hy_impl_place_of(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int direction,
                                     const hy_impl_piece *piece) {
    const hy_field *field = &plan->fields.at[f];
    if (!plan->may_be_in_place[direction] || piece->list.at || piece->peer == halo->pattern->self || !piece->separable)
        return NULL;
    const hy_impl_array array = hy_impl_piece_array(halo, plan, f, hy_impl_side_for(plan->kind, direction), piece, 0);
    return hy_impl_array_dense(field, &array) ? array.side.base : NULL;
}

/* The piece's place in a round's list of addresses, once the messages are laid out. */
static inline int hy_impl_buffer_for(const hy_halo *halo, const hy_impl_plan *plan, int64_t f, int direction,
                                     const hy_impl_piece *piece) {
    const hy_impl_message *message = &plan->legs.at[piece->peer].messages[direction];
    const int64_t offset = hy_impl_piece_offset(halo, plan, f, direction, piece);
    int in_place = 0;
    for (int64_t k = 0; k < message->part_count && message->parts[k].offset <= offset; ++k)
        in_place = message->parts[k].in_place != NULL;
    return 2 * piece->peer + in_place;
}

HY_IMPL_COLD static inline hy_status hy_impl_plan_check_bounds(hy_impl_log *log, const hy_field *field, int f, int side,
                                                               const hy_impl_end *end) {
    const int separate = side == HY_IMPL_GHOSTS && field->ghosts;
    const int64_t points = separate ? field->ghost_points : field->points, origin = separate ? 0 : field->origin[0];
    if (end->most < 0)
        return HY_OK;
    if (origin < -end->least || origin > points - 1 - end->most)
        return HY_IMPL_BAD_FIELD(log, field, f,
                                 " has %lld %spoints and origin %lld, so %s index %lld is outside the field; pass the "
                                 "whole array, ghosts included",
                                 (long long)points, separate ? "ghost " : "", (long long)origin,
                                 hy_impl_side_name(side), (long long)(origin < -end->least ? end->least : end->most));
    return hy_impl_pointer_check(log, field, f, separate ? field->ghosts : field->data);
}

/* With the pattern's lock: checks field f against it, and has it make what the field needs. */
HY_IMPL_COLD static inline hy_status hy_impl_plan_admit(hy_halo *halo, hy_impl_plan *plan, int f) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_pattern *pattern = halo->pattern;
    hy_impl_device *device = halo->port.exec.device;
    const hy_field *field = &plan->fields.at[f];
    if (field->staggered < 0 || field->staggered >= (pattern->is_grid ? 1 << pattern->dims : 1))
        return HY_IMPL_BAD_FIELD(
            log, field, f, " is staggered (%d) along an axis that the halo lacks; use a bit for each axis of a grid",
            field->staggered);
    if (plan->kind > 0 && !hy_impl_op_fits(plan->kind, (int)field->type))
        return HY_IMPL_BAD_FIELD(log, field, f, " has type %s, which %s does not fit; choose another operation",
                                 hy_impl_type_name((int)field->type), hy_impl_op_name(plan->kind));
    if (pattern->is_grid && field->ghosts)
        return HY_IMPL_BAD_FIELD(log, field, f, " has a separate array of ghosts; on a grid, frame the box with them");
    if (!field->ghosts && field->ghost_points > 0)
        return hy_impl_refuse_member(log, field, f, "ghost_points", "`ghosts` is NULL; pass that array too");
    HY_IMPL_TRY(hy_impl_field_check_axes(log, field, f, pattern->is_grid ? pattern->dims : 0));
    HY_IMPL_TRY(hy_impl_pattern_need_view(log, pattern, field->staggered));
    hy_impl_end *ends = pattern->views[field->staggered]->ends,
                *targets = &ends[hy_impl_side_for(plan->kind, HY_IMPL_IN)];
    if (pattern->is_grid && hy_impl_box_cells(pattern->dims, &pattern->grid.box) > 0) {
        HY_IMPL_TRY(hy_impl_grid_array(log, &pattern->grid, field, f, &plan->arrays.at[f]));
        HY_IMPL_TRY(hy_impl_pointer_check(log, field, f, field->data));
    }
    for (int side = 0; side < 2 && !pattern->is_grid; ++side) {
        HY_IMPL_TRY(hy_impl_plan_check_bounds(log, field, f, side, &ends[side]));
        for (int64_t k = 0; k < ends[side].pieces.count; ++k)
            HY_IMPL_TRY(hy_impl_list_upload(log, &ends[side].pieces.at[k].list, device));
    }
    HY_IMPL_TRY(hy_impl_end_schedule(log, pattern->dims, targets));
    for (int64_t k = 0; k < targets->layers.count; ++k) {
        hy_impl_layer *layer = &targets->layers.at[k];
        HY_IMPL_TRY(hy_impl_list_upload(log, &layer->list, device));
        HY_IMPL_TRY(hy_impl_list_upload(log, &layer->positions, device));
        plan->self_direct &= !(layer->list.at && layer->piece->peer == pattern->self);
    }
    const int overlap = pattern->views[field->staggered]->overlap && (!field->ghosts || field->ghosts == field->data);
    plan->self_direct &= !overlap;
    plan->may_be_in_place[HY_IMPL_OUT] &= !overlap;
    plan->may_be_in_place[HY_IMPL_IN] &= !overlap && targets->stages <= 1;
    return HY_OK;
}

/* Lays one message out, and appends its parts to the plan's. */
static inline hy_status hy_impl_plan_message(hy_halo *halo, hy_impl_plan *plan, int peer, int direction) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_leg *leg = &plan->legs.at[peer];
    const int64_t first_part = plan->parts.count;
    int64_t bytes = 0;
    int open = 0; /* the last part takes more */
    for (int64_t f = 0; f < plan->fields.count; ++f) {
        const hy_field *field = &plan->fields.at[f];
        const hy_impl_end *end = hy_impl_plan_end(halo, plan, f, direction);
        bytes = *hy_impl_plan_offset(halo, plan, f, peer, direction) = hy_impl_round_up(bytes, 16);
        if (bytes + hy_impl_times(hy_impl_end_points(end, peer), hy_impl_point_bytes(field)) > HY_IMPL_LIMIT)
            return HY_IMPL_BAD_FIELD(log, field, (int)f,
                                     " makes a message that overflows 2^56 bytes; check its components");
        for (int64_t k = end->by_peer[peer]; k < end->by_peer[peer + 1]; ++k) {
            const hy_impl_piece *piece = &end->pieces.at[k];
            const int alone = hy_impl_travels_alone(halo, field, piece);
            const hy_impl_part part = {bytes, 0, hy_impl_place_of(halo, plan, f, direction, piece)};
            if (piece->count == 0)
                continue;
            if (alone || !open)
                HY_IMPL_PUSH(log, plan->parts, part);
            hy_impl_part *last = &plan->parts.at[plan->parts.count - 1];
            if (last->offset + last->bytes != bytes || part.in_place != hy_impl_offset(last->in_place, last->bytes))
                last->in_place = NULL;
            bytes += piece->count * hy_impl_point_bytes(field);
            last->bytes = bytes - last->offset;
            open = !alone;
        }
    }
    for (int64_t k = first_part; k < plan->parts.count; ++k)
        if (plan->parts.at[k].bytes < hy_impl_least_in_place(halo))
            plan->parts.at[k].in_place = NULL;
    leg->messages[direction].bytes = bytes;
    leg->messages[direction].part_count = plan->parts.count - first_part;
    leg->active[direction] =
        plan->fields.count > 0
            ? plan->parts.count > first_part
            : hy_impl_end_points(&halo->pattern->views[0]->ends[hy_impl_side_for(plan->kind, direction)], peer) > 0;
    return HY_OK;
}

static inline void hy_impl_job_use_runs(const hy_halo *halo, hy_impl_job *job, const hy_impl_list *list) {
    if (!halo->port.exec.device && list->runs && !(job->to.index && job->from.index)) {
        job->runs = list->runs;
        job->run_count = list->run_count;
        job->rows = HY_IMPL_ROWS_ANY;
    }
}

static inline hy_status hy_impl_plan_pack(hy_halo *halo, hy_impl_plan *plan) {
    const int side = hy_impl_side_for(plan->kind, HY_IMPL_OUT);
    hy_impl_work_clear(&plan->pack);
    for (int64_t f = 0; f < plan->fields.count; ++f) {
        const hy_impl_end *end = hy_impl_plan_end(halo, plan, f, HY_IMPL_OUT);
        for (int64_t k = 0; k < end->pieces.count; ++k) {
            const hy_impl_piece *piece = &end->pieces.at[k];
            const int order = plan->legs.at[piece->peer].messages[HY_IMPL_OUT].order;
            int64_t n[HY_MAX_DIMS] = {0, 0, 0, 0};
            hy_impl_job job;
            if (piece->peer == halo->pattern->self && plan->self_direct)
                continue;
            const hy_impl_array to = hy_impl_wire_array(halo, plan, f, HY_IMPL_OUT, piece, order, n);
            const hy_impl_array from = hy_impl_piece_array(halo, plan, f, side, piece, order);
            hy_impl_job_make(&job, &plan->fields.at[f], HY_REPLACE, &to, &from, halo->pattern->dims, n);
            hy_impl_job_use_runs(halo, &job, &piece->list);
            const int buffer = hy_impl_buffer_for(halo, plan, f, HY_IMPL_OUT, piece);
            HY_IMPL_TRY(hy_impl_work_add(&halo->object.log, &plan->pack, &job, buffer, 1, 0));
        }
    }
    return HY_OK;
}

/* The place of a piece that is received among those of its message, which is also its place at the sender. */
HY_IMPL_COLD static inline int64_t hy_impl_piece_number(const hy_halo *halo, const hy_impl_plan *plan, int64_t f,
                                                        const hy_impl_piece *piece) {
    const hy_impl_end *end = hy_impl_plan_end(halo, plan, f, HY_IMPL_IN);
    int64_t number = piece - end->pieces.at - end->by_peer[piece->peer];
    while (f-- > 0) {
        end = hy_impl_plan_end(halo, plan, f, HY_IMPL_IN);
        number += end->by_peer[piece->peer + 1] - end->by_peer[piece->peer];
    }
    return number;
}

static inline hy_status hy_impl_plan_layer(hy_halo *halo, hy_impl_plan *plan, int64_t f, const hy_impl_layer *layer) {
    const hy_impl_piece *piece = layer->piece;
    const hy_impl_list *runs = layer->list.at ? &layer->list : &piece->list;
    const int side = hy_impl_side_for(plan->kind, HY_IMPL_IN),
              order = plan->legs.at[piece->peer].messages[HY_IMPL_IN].order;
    int buffer = hy_impl_buffer_for(halo, plan, f, HY_IMPL_IN, piece);
    int64_t n[HY_MAX_DIMS] = {0, 0, 0, 0};
    hy_impl_job job;
    hy_impl_array from = hy_impl_wire_array(halo, plan, f, HY_IMPL_IN, piece, order, n);
    hy_impl_array to = hy_impl_piece_array(halo, plan, f, side, piece, order);
    const hy_impl_array *borrowed = halo->peers[piece->peer].in.sources;
    if (borrowed)
        from = borrowed[hy_impl_piece_number(halo, plan, f, piece)];
    if (layer->list.at) {
        n[0] = layer->list.count;
        hy_impl_list_apply(&layer->list, halo->port.exec.device, 0, &to.side);
        hy_impl_list_apply(&layer->positions, halo->port.exec.device, 0, &from.side);
    } else if (piece->peer == halo->pattern->self && plan->self_direct) {
        const hy_impl_end *sources = hy_impl_plan_end(halo, plan, f, HY_IMPL_OUT),
                          *targets = hy_impl_plan_end(halo, plan, f, HY_IMPL_IN);
        const int64_t k = piece - targets->pieces.at - targets->by_peer[piece->peer];
        const hy_impl_piece *source = &sources->pieces.at[sources->by_peer[piece->peer] + k];
        from = hy_impl_piece_array(halo, plan, f, !side, source, order);
        runs = source->list.at ? &source->list : runs;
        buffer = -1;
    }
    hy_impl_job_make(&job, &plan->fields.at[f], plan->kind > 0 ? plan->kind : HY_REPLACE, &to, &from,
                     halo->pattern->dims, n);
    hy_impl_job_use_runs(halo, &job, runs);
    job.serial = (uint8_t)layer->serial;
    return hy_impl_work_add(&halo->object.log, &plan->unpack, &job, buffer, 0, layer->stage);
}

/* Also when a sender turns out to use another order, or other sources, than the plan has for it. */
static inline hy_status hy_impl_plan_unpack(hy_halo *halo, hy_impl_plan *plan) {
    hy_impl_work_clear(&plan->unpack);
    for (int stage = 0, stages = 1; stage < stages; ++stage) {
        for (int64_t f = 0; f < plan->fields.count; ++f) {
            const hy_impl_end *end = hy_impl_plan_end(halo, plan, f, HY_IMPL_IN);
            stages = (int)hy_impl_max(stages, end->stages);
            for (int64_t k = 0; k < end->layers.count; ++k)
                if (end->layers.at[k].stage == stage)
                    HY_IMPL_TRY(hy_impl_plan_layer(halo, plan, f, &end->layers.at[k]));
        }
    }
    return HY_OK;
}

static inline int hy_impl_plan_matches(const hy_impl_plan *plan, const hy_impl_halo_call *call) {
    int same = plan->valid && plan->kind == call->kind && plan->fields.count == call->count &&
               (call->fields || call->count == 0);
    for (int f = 0; same && f < call->count; ++f)
        same = hy_impl_field_same(&plan->fields.at[f], &call->fields[f]);
    return same && plan->names == hy_impl_names_of(call->fields, call->count);
}

/* What every kind of plan starts with. Returns with legs that have their signature, and nothing else. */
static inline hy_status hy_impl_plan_start(hy_halo *halo, hy_impl_plan *plan, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    plan->valid = plan->typable = 0;
    plan->typing = HY_IMPL_UNTYPED;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, plan->fields, call->count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, plan->legs, halo->peer_count));
    plan->kind = call->kind;
    plan->likeness = 0;
    plan->names = hy_impl_names_of(call->fields, call->count);
    plan->bytes = plan->parts.count = plan->sources.count = 0;
    for (plan->fields.count = 0; plan->fields.count < call->count; ++plan->fields.count)
        plan->fields.at[plan->fields.count] = call->fields[plan->fields.count];
    const uint64_t signature = hy_impl_label_make(&plan->label, call->kind, call->fields, call->count);
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        memset(&plan->legs.at[peer], 0, sizeof(hy_impl_leg));
        for (int direction = 0; direction < 2; ++direction) {
            plan->legs.at[peer].messages[direction].signature = signature;
            plan->legs.at[peer].messages[direction].label = &plan->label;
        }
    }
    return HY_OK;
}

/* The executor is open. The fields' names are the caller's, so only this function and its helpers may read them. */
HY_IMPL_COLD static inline hy_status hy_impl_plan_build(hy_halo *halo, hy_impl_plan *plan,
                                                        const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    const int buffered = log->options.buffered == HY_ON;
    HY_IMPL_TRY(hy_impl_plan_start(halo, plan, call));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, plan->arrays, call->count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, plan->offsets, (int64_t)call->count * halo->peer_count * 2));
    plan->self_direct = !buffered;
    /* MPI gets no user's device memory, which it may be unable to share; and none that a deadline could give back
     * while a transfer is still running. */
    plan->may_be_in_place[HY_IMPL_OUT] = !buffered && !halo->port.exec.device && log->options.deadline_seconds <= 0;
    plan->may_be_in_place[HY_IMPL_IN] = plan->may_be_in_place[HY_IMPL_OUT] && call->kind == HY_IMPL_EXCHANGE;
    hy_status status = HY_OK;
    hy_impl_take_lock(&halo->object.log, &halo->pattern->lock);
    for (int f = 0; f < call->count && status == HY_OK; ++f)
        status = hy_impl_plan_admit(halo, plan, f);
    hy_impl_unlock(&halo->pattern->lock);
    HY_IMPL_TRY(status);

    for (int k = 0; k < 2 * halo->peer_count; ++k)
        HY_IMPL_TRY(hy_impl_plan_message(halo, plan, k / 2, k % 2));
    const int order =
        halo->pattern->is_grid && call->count > 0 ? hy_impl_order_of(halo->pattern->dims, plan->arrays.at) : 0;
    for (int64_t k = 0, parts = 0; k < 2 * (int64_t)halo->peer_count; ++k) {
        hy_impl_message *message = &plan->legs.at[k / 2].messages[k % 2];
        message->order = order;
        message->parts = message->part_count > 0 ? plan->parts.at + parts : NULL;
        parts += message->part_count;
        plan->bytes += k % 2 == HY_IMPL_OUT ? message->bytes : 0;
    }
    HY_IMPL_TRY(hy_impl_plan_pack(halo, plan));
    HY_IMPL_TRY(hy_impl_plan_unpack(halo, plan));
    plan->typable = hy_impl_plan_typable(halo, plan);
    plan->valid = 1;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_plan_free(hy_impl_log *log, hy_impl_plan *plan) {
    const hy_status status = hy_impl_datatypes_free(log, &plan->datatypes, 0);
    free(plan->datatypes.at);
    free(plan->fields.at);
    free(plan->legs.at);
    free(plan->pack.moves.at);
    free(plan->unpack.moves.at);
    free(plan->arrays.at);
    free(plan->offsets.at);
    free(plan->parts.at);
    free(plan->sources.at);
    return status;
}

#endif
