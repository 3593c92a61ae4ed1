/* Where each piece lies in its field and in its message, and the moves that copy it from one to the other.
 *
 * A message holds field after field, each from a multiple of 16 bytes, and within a field piece after piece. A point's
 * components are adjacent. A grid's axes come in the sender's order, which is that of the first field it was given. */
#ifndef HALYARD_DETAIL_HALO_LAYOUT_H
#define HALYARD_DETAIL_HALO_LAYOUT_H

#include "boxes.h"
#include "frame.h"
#include "links.h"
#include "state.h"

static inline const hy_impl_end *hy_impl_schedule_end(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                                      int direction) {
    return &halo->pattern->views[schedule->fields.at[f].staggered]->ends[hy_impl_side_for(schedule->kind, direction)];
}

static inline int64_t *hy_impl_field_offset(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f, int peer,
                                            int direction) {
    return &schedule->offsets.at[(f * halo->peer_count + peer) * 2 + direction];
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

static inline int hy_impl_message_order(const hy_halo *halo, int peer, int direction) {
    return direction == HY_IMPL_OUT ? halo->port.order : hy_impl_incoming_order(&halo->channels[peer]);
}

/* The entry of the address table for field f at one end of the pattern. */
static inline int hy_impl_field_anchor(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f, int side) {
    return hy_impl_field_entry(halo, f, side == HY_IMPL_GHOSTS && schedule->fields.at[f].ghosts);
}

/* Field f at one end, from the corner of `box`, with strides in `order`. The base is an offset from its anchor. A list
 * is applied afterwards. */
static inline hy_impl_array hy_impl_field_array(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                                int side, const hy_box *box, int order) {
    const hy_field *field = &schedule->fields.at[f];
    if (!halo->pattern->is_grid) {
        hy_impl_array linear = hy_impl_linear_array(field, side == HY_IMPL_GHOSTS, box ? box->first[0] : 0);
        const void *anchor = side == HY_IMPL_GHOSTS && field->ghosts ? field->ghosts : field->data;
        linear.side.base = hy_impl_offset(linear.side.base, -(int64_t)(uintptr_t)anchor);
        return linear;
    }
    const hy_impl_array *whole = &schedule->arrays.at[f];
    hy_impl_array array = *whole;
    for (int place = 0; box && place < halo->pattern->dims; ++place) {
        const int axis = hy_impl_order_axis(order, place);
        array.side.stride[place] = whole->side.stride[axis];
        array.side.base = hy_impl_offset(array.side.base, box->first[axis] * whole->side.stride[axis]);
    }
    return array;
}

static inline hy_impl_array hy_impl_piece_array(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                                int side, const hy_impl_piece *piece, int order) {
    hy_impl_array array = hy_impl_field_array(halo, schedule, f, side, piece->list.at ? NULL : &piece->box, order);
    hy_impl_list_apply(&piece->list, halo->port.exec.device, 0, &array.side);
    return array;
}

/* A face with the frame beside it: the whole planes in which it lies. */
static inline hy_box hy_impl_planes_of(const hy_grid *grid, hy_box face) {
    for (int axis = 0; axis < grid->dims; ++axis) {
        face.first[axis] -= axis + 1 == grid->whole_planes ? 0 : grid->low[axis];
        face.count[axis] += axis + 1 == grid->whole_planes ? 0 : grid->low[axis] + (int64_t)grid->high[axis];
    }
    return face;
}

/* The points of one whole plane, if field f goes to and from the peer as such planes; or else 0. Both ends must find
 * the same. It takes boxes with one cross-section, and it pays only by MPI and for planes that are mostly face. */
static inline int64_t hy_impl_plane_points(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f, int peer) {
    const hy_grid *grid = &halo->pattern->grid;
    const hy_field *field = &schedule->fields.at[f];
    if (!grid->whole_planes || field->staggered || peer == halo->pattern->self || halo->channels[peer].mailbox)
        return 0;
    hy_box ours = grid->box, theirs = halo->pattern->boxes.at[peer];
    ours.first[grid->whole_planes - 1] = theirs.first[grid->whole_planes - 1] = 0;
    ours.count[grid->whole_planes - 1] = theirs.count[grid->whole_planes - 1] = 1;
    const hy_box plane = hy_impl_planes_of(grid, ours);
    const int64_t points = hy_impl_box_cells(grid->dims, &plane);
    const int pays = points <= 2 * hy_impl_box_cells(grid->dims, &ours) &&
                     hy_impl_times(points, hy_impl_point_bytes(field)) >= hy_impl_least_in_place(halo);
    return pays && memcmp(&ours, &theirs, sizeof ours) == 0 ? points : 0;
}

static inline int64_t hy_impl_piece_offset(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                           int direction, const hy_impl_piece *piece) {
    const int64_t plane = hy_impl_plane_points(halo, schedule, f, piece->peer);
    const int64_t face = plane ? piece->count / piece->box.count[halo->pattern->grid.whole_planes - 1] : 1;
    return *hy_impl_field_offset(halo, schedule, f, piece->peer, direction) +
           (plane ? piece->start / face * plane : piece->start) * hy_impl_point_bytes(&schedule->fields.at[f]);
}

/* The shape that the piece has in its message. */
static inline hy_box hy_impl_wire_box(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                      const hy_impl_piece *piece) {
    hy_box box = piece->box;
    if (piece->list.at)
        box.count[0] = piece->count;
    return hy_impl_plane_points(halo, schedule, f, piece->peer) ? hy_impl_planes_of(&halo->pattern->grid, box) : box;
}

/* The piece in its message, as an offset; sets the loop lengths `n`. */
static inline hy_impl_array hy_impl_wire_array(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                               int direction, const hy_impl_piece *piece, int64_t *n) {
    const int dims = halo->pattern->dims, order = hy_impl_message_order(halo, piece->peer, direction);
    const hy_box box = hy_impl_wire_box(halo, schedule, f, piece);
    char *const start = hy_impl_offset(NULL, hy_impl_piece_offset(halo, schedule, f, direction, piece));
    for (int place = 0; place < dims; ++place)
        n[place] = box.count[hy_impl_order_axis(order, place)];
    hy_impl_array array = hy_impl_packed_array(&schedule->fields.at[f], start, dims, n);
    for (int place = 0; place < dims && !piece->list.at; ++place) {
        const int axis = hy_impl_order_axis(order, place);
        n[place] = piece->box.count[axis];
        array.side.base =
            hy_impl_offset(array.side.base, (piece->box.first[axis] - box.first[axis]) * array.side.stride[place]);
    }
    return array;
}

/* The bytes that lie next to each other at the start of a box with strides in `order`. */
static inline int64_t hy_impl_row_bytes(const hy_field *field, int dims, const hy_box *box, int order,
                                        const hy_impl_array *array) {
    int64_t bytes = hy_impl_element_bytes(field);
    if (field->components > 1 && array->component_stride != bytes)
        return bytes;
    bytes *= field->components;
    for (int place = 0; place < dims; ++place) {
        const int64_t count = box->count[hy_impl_order_axis(order, place)];
        if (count > 1 && array->side.stride[place] != bytes)
            break;
        bytes *= count;
    }
    return bytes;
}

/* ---- Messages ---- */

/* The piece as a part of its own, with an anchor if MPI could send or receive it in the field itself. */
HY_IMPL_COLD static inline hy_impl_part hy_impl_piece_part(const hy_halo *halo, const hy_impl_schedule *schedule,
                                                           int64_t f, int direction, const hy_impl_piece *piece) {
    const hy_field *field = &schedule->fields.at[f];
    const int side = hy_impl_side_for(schedule->kind, direction),
              order = hy_impl_message_order(halo, piece->peer, direction);
    const hy_box box = hy_impl_wire_box(halo, schedule, f, piece);
    hy_impl_part part = {hy_impl_piece_offset(halo, schedule, f, direction, piece),
                         hy_impl_box_cells(halo->pattern->dims, &box) * hy_impl_point_bytes(field), -1, 0};
    if (!schedule->may_be_in_place[direction] || piece->list.at || piece->peer == halo->pattern->self ||
        (direction == HY_IMPL_IN && !schedule->any_order && !hy_impl_plane_points(halo, schedule, f, piece->peer)))
        return part;
    const hy_impl_array array = hy_impl_field_array(halo, schedule, f, side, &box, order);
    if (hy_impl_row_bytes(field, halo->pattern->dims, &box, order, &array) == part.bytes) {
        part.anchor = hy_impl_field_anchor(halo, schedule, f, side);
        part.field_offset = (int64_t)(uintptr_t)array.side.base;
    }
    return part;
}

/* Lays one message out, and appends its parts to the schedule's. A long piece that may be contiguous at either end is a
 * part of its own; the others between two such pieces share one. */
HY_IMPL_COLD static inline hy_status hy_impl_lay_out_message(hy_halo *halo, hy_impl_schedule *schedule,
                                                             hy_impl_leg *leg, int direction) {
    hy_impl_log *log = &halo->object.log;
    const int64_t first_part = schedule->parts[direction].count;
    int64_t bytes = 0;
    int open = 0; /* the last part takes more */
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        const hy_field *field = &schedule->fields.at[f];
        const hy_impl_end *end = hy_impl_schedule_end(halo, schedule, f, direction);
        const int64_t start = *hy_impl_field_offset(halo, schedule, f, leg->peer, direction) =
            hy_impl_round_up(bytes, 16);
        if (start + hy_impl_times(hy_impl_end_points(end, leg->peer), hy_impl_point_bytes(field)) > HY_IMPL_LIMIT)
            return HY_IMPL_BAD_FIELD(log, field, (int)f,
                                     " makes a message that overflows 2^56 bytes; check its components");
        for (int64_t k = end->by_peer[leg->peer]; k < end->by_peer[leg->peer + 1]; ++k) {
            if (end->pieces.at[k].count == 0)
                continue;
            const hy_impl_part part = hy_impl_piece_part(halo, schedule, f, direction, &end->pieces.at[k]);
            const int alone = (end->pieces.at[k].separable && part.bytes >= log->options.in_place_bytes) ||
                              hy_impl_plane_points(halo, schedule, f, leg->peer);
            bytes = part.offset + part.bytes;
            if (alone || !open) {
                HY_IMPL_PUSH(log, schedule->parts[direction], part);
            } else {
                hy_impl_part *last = &schedule->parts[direction].at[schedule->parts[direction].count - 1];
                if (last->offset + last->bytes != part.offset || last->anchor != part.anchor ||
                    last->field_offset + last->bytes != part.field_offset)
                    last->anchor = -1;
                last->bytes = bytes - last->offset;
            }
            open = !alone;
        }
    }
    for (int64_t k = first_part; k < schedule->parts[direction].count; ++k)
        if (schedule->parts[direction].at[k].bytes < hy_impl_least_in_place(halo))
            schedule->parts[direction].at[k].anchor = -1;
    leg->messages[direction].bytes = bytes;
    leg->messages[direction].part_count = schedule->parts[direction].count - first_part;
    return HY_OK;
}

/* ---- Moves ---- */

static inline void hy_impl_job_use_runs(const hy_halo *halo, hy_impl_job *job, const hy_impl_list *list) {
    if (!halo->port.exec.device && list->runs && !(job->to.index && job->from.index)) {
        job->runs = list->runs;
        job->run_count = list->run_count;
        job->rows = HY_IMPL_ROWS_ANY;
    }
}

/* The entry of the address table for the buffer that holds a piece. */
static inline int hy_impl_piece_entry(const hy_halo *halo, const hy_impl_schedule *schedule, const hy_impl_leg *leg,
                                      int64_t f, int direction, const hy_impl_piece *piece) {
    const hy_impl_message *message = &leg->messages[direction];
    const int64_t offset = hy_impl_piece_offset(halo, schedule, f, direction, piece);
    int64_t low = 0;
    for (int64_t high = message->part_count; high - low > 1;) {
        const int64_t middle = (low + high) / 2;
        *(message->parts[middle].offset <= offset ? &low : &high) = middle;
    }
    return hy_impl_buffer_entry(leg->peer, direction, message->parts[low].anchor >= 0);
}

static inline hy_status hy_impl_add_packing(hy_halo *halo, const hy_impl_schedule *schedule, const hy_impl_leg *leg,
                                            int64_t f, const hy_impl_piece *piece, hy_impl_work *work) {
    const int side = hy_impl_side_for(schedule->kind, HY_IMPL_OUT),
              buffer = hy_impl_piece_entry(halo, schedule, leg, f, HY_IMPL_OUT, piece);
    const hy_impl_anchors anchors = {buffer, hy_impl_field_anchor(halo, schedule, f, side), buffer};
    int64_t n[HY_MAX_DIMS] = {0, 0, 0, 0};
    hy_impl_job job;
    const hy_impl_array to = hy_impl_wire_array(halo, schedule, f, HY_IMPL_OUT, piece, n);
    const hy_impl_array from = hy_impl_piece_array(halo, schedule, f, side, piece, halo->port.order);
    hy_impl_job_make(&job, &schedule->fields.at[f], HY_REPLACE, &to, &from, halo->pattern->dims, n);
    hy_impl_job_use_runs(halo, &job, &piece->list);
    return hy_impl_work_add(&halo->object.log, work, &job, anchors, 0);
}

/* The place of a piece that is received among those of its message, which is also its place at the sender. */
static inline int64_t hy_impl_piece_number(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                           const hy_impl_piece *piece) {
    const hy_impl_end *end = hy_impl_schedule_end(halo, schedule, f, HY_IMPL_IN);
    int64_t number = piece - end->pieces.at - end->by_peer[piece->peer];
    while (f-- > 0) {
        end = hy_impl_schedule_end(halo, schedule, f, HY_IMPL_IN);
        number += end->by_peer[piece->peer + 1] - end->by_peer[piece->peer];
    }
    return number;
}

/* The piece that this rank sends, for one that it receives from itself. */
static inline const hy_impl_piece *hy_impl_own_source(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                                      const hy_impl_piece *piece) {
    const hy_impl_end *sources = hy_impl_schedule_end(halo, schedule, f, HY_IMPL_OUT),
                      *targets = hy_impl_schedule_end(halo, schedule, f, HY_IMPL_IN);
    return &sources->pieces
                .at[sources->by_peer[piece->peer] + (piece - targets->pieces.at) - targets->by_peer[piece->peer]];
}

/* The source is the message's buffer; or the peer's fields, while they are exposed; or this rank's own. */
static inline hy_status hy_impl_add_unpacking(hy_halo *halo, const hy_impl_schedule *schedule, const hy_impl_leg *leg,
                                              int64_t f, const hy_impl_layer *layer, hy_impl_work *work) {
    const hy_impl_piece *piece = layer->piece;
    const hy_impl_list *runs = layer->list.at ? &layer->list : &piece->list;
    const int side = hy_impl_side_for(schedule->kind, HY_IMPL_IN),
              order = hy_impl_message_order(halo, piece->peer, HY_IMPL_IN);
    const int buffer = hy_impl_piece_entry(halo, schedule, leg, f, HY_IMPL_IN, piece);
    hy_impl_anchors anchors = {hy_impl_field_anchor(halo, schedule, f, side), buffer, buffer};
    int64_t n[HY_MAX_DIMS] = {0, 0, 0, 0};
    hy_impl_job job;
    hy_impl_array from = hy_impl_wire_array(halo, schedule, f, HY_IMPL_IN, piece, n);
    hy_impl_array to = hy_impl_piece_array(halo, schedule, f, side, piece, order);
    if (leg->channel->exposed && work != &schedule->work[HY_IMPL_IN]) {
        from = leg->channel->exposed[hy_impl_piece_number(halo, schedule, f, piece)].array;
        anchors.from = -1;
    }
    if (layer->list.at) {
        n[0] = layer->list.count;
        hy_impl_list_apply(&layer->list, halo->port.exec.device, 0, &to.side);
        hy_impl_list_apply(&layer->positions, halo->port.exec.device, 0, &from.side);
    } else if (leg == &schedule->self && schedule->self_direct) {
        const hy_impl_piece *source = hy_impl_own_source(halo, schedule, f, piece);
        from = hy_impl_piece_array(halo, schedule, f, !side, source, order);
        anchors.from = hy_impl_field_anchor(halo, schedule, f, !side);
        runs = source->list.at ? &source->list : runs;
    }
    hy_impl_job_make(&job, &schedule->fields.at[f], schedule->kind > 0 ? schedule->kind : HY_REPLACE, &to, &from,
                     halo->pattern->dims, n);
    hy_impl_job_use_runs(halo, &job, runs);
    job.serial = (uint8_t)layer->serial;
    return hy_impl_work_add(&halo->object.log, work, &job, anchors, layer->level);
}

/* Leg k of the schedule; the one after the last is this rank's own. NULL beyond that. */
static inline hy_impl_leg *hy_impl_leg_at(hy_impl_schedule *schedule, int64_t k) {
    if (k < schedule->legs.list.count)
        return &schedule->legs.list.at[k];
    return k == schedule->legs.list.count && schedule->self.channel ? &schedule->self : NULL;
}

/* The leg of a peer that the schedule involves. Both the remote legs and the others ascend by peer. */
static inline int64_t hy_impl_leg_find(const hy_halo *halo, const hy_impl_schedule *schedule, int peer) {
    const hy_impl_legs *legs = &schedule->legs;
    if (peer == halo->pattern->self)
        return legs->list.count;
    int64_t low = halo->channels[peer].mailbox ? legs->remote : 0;
    for (int64_t high = halo->channels[peer].mailbox ? legs->list.count : legs->remote; high - low > 1;) {
        const int64_t middle = (low + high) / 2;
        *(legs->list.at[middle].peer <= peer ? &low : &high) = middle;
    }
    return low;
}

/* Makes all the moves of one direction: level by level, and within a level leg by leg. */
static inline hy_status hy_impl_make_moves(hy_halo *halo, hy_impl_schedule *schedule, int direction,
                                           hy_impl_work *work) {
    const int shift = 32; /* a place is a leg above this bit, and a serial number below */
    halo->sorted_layers.count = 0;
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        const hy_impl_end *end = hy_impl_schedule_end(halo, schedule, f, direction);
        for (int64_t k = 0; k < (direction == HY_IMPL_IN ? end->layers.count : end->pieces.count); ++k) {
            const hy_impl_layer *layer = direction == HY_IMPL_IN ? &end->layers.at[k] : NULL;
            const hy_impl_piece *piece = layer ? layer->piece : &end->pieces.at[k];
            if (piece->count == 0 || (!layer && piece->peer == halo->pattern->self && schedule->self_direct))
                continue;
            const hy_impl_sorted_layer sorted = {
                layer ? layer->level : 0,
                hy_impl_leg_find(halo, schedule, piece->peer) << shift | halo->sorted_layers.count, f, piece, layer};
            HY_IMPL_PUSH(&halo->object.log, halo->sorted_layers, sorted);
        }
    }
    hy_impl_sort(halo->sorted_layers.at, halo->sorted_layers.count, sizeof(hy_impl_sorted_layer));
    hy_impl_work_clear(work);
    for (int64_t k = 0; k < halo->sorted_layers.count; ++k) {
        const hy_impl_sorted_layer *sorted = &halo->sorted_layers.at[k];
        const hy_impl_leg *leg = hy_impl_leg_at(schedule, sorted->place >> shift);
        HY_IMPL_TRY(sorted->layer ? hy_impl_add_unpacking(halo, schedule, leg, sorted->field, sorted->layer, work)
                                  : hy_impl_add_packing(halo, schedule, leg, sorted->field, sorted->piece, work));
    }
    return HY_OK;
}

/* Lays out one direction's messages and moves, and tells each leg its own. Those of the node are run together, since
 * neighbouring faces share cache lines. With several levels, no leg's moves are ever run alone. */
HY_IMPL_COLD static inline hy_status hy_impl_lay_out(hy_halo *halo, hy_impl_schedule *schedule, int direction) {
    const hy_impl_work *work = &schedule->work[direction];
    hy_impl_leg *leg = NULL;
    schedule->parts[direction].count = 0;
    for (int64_t k = 0; (leg = hy_impl_leg_at(schedule, k)) != NULL; ++k)
        HY_IMPL_TRY(hy_impl_lay_out_message(halo, schedule, leg, direction));
    for (int64_t k = 0, parts = 0; (leg = hy_impl_leg_at(schedule, k)) != NULL; ++k) {
        hy_impl_message *message = &leg->messages[direction];
        message->parts = message->part_count > 0 ? schedule->parts[direction].at + parts : NULL;
        parts += message->part_count;
    }
    HY_IMPL_TRY(hy_impl_make_moves(halo, schedule, direction, &schedule->work[direction]));
    for (int64_t k = 0, move = 0; (leg = hy_impl_leg_at(schedule, k)) != NULL; ++k) {
        const hy_impl_move_range none = {move, 0, 0};
        hy_impl_leg *owner = leg->channel->mailbox ? &schedule->legs.list.at[schedule->legs.remote] : leg;
        leg->moves[direction] = none;
        for (; move < work->moves.count && work->moves.at[move].anchors.guard / 4 == leg->peer; ++move) {
            ++owner->moves[direction].count;
            owner->moves[direction].bytes += work->moves.at[move].job.items * work->moves.at[move].job.unit;
        }
    }
    schedule->orders_learnt = halo->port.orders_learnt;
    return HY_OK;
}

#endif
