/* Where each piece lies in its field and in its message.
 *
 * A message holds field after field, each from a multiple of 16 bytes, and within a field piece after piece. A point's
 * components are adjacent. A grid's piece has the axes of the ghosts' array. They come in the sender's order, which is
 * that of the first field it was given. */
#ifndef HALYARD_DETAIL_HALO_LAYOUT_H
#define HALYARD_DETAIL_HALO_LAYOUT_H

#include "frame.h"
#include "roles.h"
#include "state.h"
#include "views.h"

static inline const hy_impl_end *hy_impl_schedule_end(const hy_impl_schedule *schedule, int64_t f, int direction) {
    return &schedule->views.at[f]->ends[hy_impl_side_for(schedule->kind, direction)];
}

/* What all fields have in one direction for peers [first, last). */
static inline int64_t hy_impl_schedule_values(const hy_impl_schedule *schedule, int direction, int first, int last) {
    int64_t values = 0;
    for (int64_t f = 0; f < schedule->fields.count; ++f)
        for (int peer = first; peer < last; ++peer)
            values += hy_impl_end_points(hy_impl_schedule_end(schedule, f, direction), peer);
    return values;
}

static inline int64_t *hy_impl_field_offset(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f, int peer,
                                            int direction) {
    return &schedule->offsets.at[(f * halo->peer_count + peer) * 2 + direction];
}

/* An order has two bits for each place in the loop nest, innermost first: the axis. */
static inline int hy_impl_order_axis(int order, int place) {
    return order >> 2 * place & 3;
}

/* The order of a field's first array that has any points. */
HY_IMPL_COLD static inline int hy_impl_order_of(const hy_impl_pattern *pattern, const hy_impl_array *arrays) {
    const int dims = pattern->dims;
    int64_t block = 0;
    int order = 0;
    while (block < pattern->blocks.count && pattern->blocks.at[block].frame.count[0] == 0)
        ++block;
    for (int axis = 0; axis < dims; ++axis) {
        const int64_t *strides = block < pattern->blocks.count ? arrays[block].side.stride : NULL;
        const int64_t stride = strides ? hy_impl_abs(strides[axis]) : 0;
        int place = 0;
        for (int other = 0; other < dims; ++other) {
            const int64_t rival = strides ? hy_impl_abs(strides[other]) : 0;
            place += rival < stride || (rival == stride && other > axis);
        }
        order |= axis << 2 * place;
    }
    return order;
}

static inline int hy_impl_message_order(const hy_halo *halo, int peer, int direction) {
    return direction == HY_IMPL_OUT ? halo->port.order : hy_impl_incoming_order(&halo->channels[peer]);
}

/* The entry of the address table for the array of field f that has a piece. */
static inline int hy_impl_field_anchor(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                       const hy_impl_piece *piece) {
    return (int)hy_impl_field_entry(halo, f, piece->block + (piece->in_ghosts && schedule->fields.at[f].ghosts));
}

/* How long a box in a piece's array is at one place of the loop nest. */
static inline int64_t hy_impl_piece_length(const hy_impl_piece *piece, const hy_box *box, int order, int place) {
    return box->count[hy_impl_turned_axis(piece->turn, hy_impl_order_axis(order, place))];
}

/* Field f at one end, from the corner of a box in the piece's array, with strides in `order`. The base is an offset
 * from its anchor. A list has no box, and is applied afterwards. */
static inline hy_impl_array hy_impl_field_array(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                                const hy_impl_piece *piece, const hy_box *box, int order) {
    const hy_field *field = &schedule->fields.at[f];
    if (!halo->pattern->is_grid) {
        hy_impl_array linear = hy_impl_linear_array(field, piece->in_ghosts, piece->list ? 0 : box->first[0]);
        const void *anchor = piece->in_ghosts && field->ghosts ? field->ghosts : field->data;
        linear.side.base = hy_impl_offset(linear.side.base, -(int64_t)(uintptr_t)anchor);
        return linear;
    }
    const hy_impl_array *whole = &schedule->arrays.at[f * halo->pattern->blocks.count + piece->block];
    hy_impl_array array = *whole;
    for (int place = 0; place < halo->pattern->dims; ++place) {
        const int flipped = (int)(piece->turn.flips >> hy_impl_order_axis(order, place) & 1);
        const int axis = hy_impl_turned_axis(piece->turn, hy_impl_order_axis(order, place));
        const int64_t corner = flipped ? hy_impl_box_stop(box, axis) - 1 : box->first[axis];
        array.side.stride[place] = flipped ? -whole->side.stride[axis] : whole->side.stride[axis];
        array.side.base =
            hy_impl_offset(array.side.base, (int64_t)((uint64_t)corner * (uint64_t)whole->side.stride[axis]));
    }
    return array;
}

static inline hy_impl_array hy_impl_piece_array(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                                const hy_impl_piece *piece, int order) {
    hy_impl_array array = hy_impl_field_array(halo, schedule, f, piece, &piece->box, order);
    hy_impl_list_apply(piece->list, halo->port.exec.device, 0, &array.side);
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
    if (HY_IMPL_USUALLY(!grid->whole_planes) || schedule->views.at[f] != halo->pattern->view || field->roles ||
        peer == halo->pattern->self || halo->channels[peer].mailbox || !halo->pattern->lines_up.at[peer])
        return 0;
    hy_box ours = halo->pattern->blocks.at->cells;
    ours.count[grid->whole_planes - 1] = 1;
    const hy_box plane = hy_impl_planes_of(grid, ours);
    const int64_t points = hy_impl_box_cells(grid->dims, &plane);
    const int pays = points <= 2 * hy_impl_box_cells(grid->dims, &ours) &&
                     hy_impl_times(points, hy_impl_point_bytes(field)) >= hy_impl_least_in_place(halo);
    return pays ? points : 0;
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
    for (int axis = 0; axis < halo->pattern->dims; ++axis)
        box.count[axis] = piece->list ? piece->count : piece->box.count[hy_impl_turned_axis(piece->turn, axis)];
    return hy_impl_plane_points(halo, schedule, f, piece->peer) ? hy_impl_planes_of(&halo->pattern->grid, box) : box;
}

static inline void hy_impl_piece_lengths(int dims, const hy_impl_piece *piece, int order, int64_t *n) {
    for (int place = 0; place < dims; ++place)
        n[place] = piece->list ? piece->count : hy_impl_piece_length(piece, &piece->box, order, place);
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
    hy_impl_piece_lengths(dims, piece, order, n);
    for (int place = 0; place < dims && !piece->list; ++place) {
        const int axis = hy_impl_order_axis(order, place);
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

/* The piece as a part of its own, with an anchor if MPI could send or receive it in the field itself. */
static inline hy_impl_part hy_impl_piece_part(const hy_halo *halo, const hy_impl_schedule *schedule, int64_t f,
                                              int direction, const hy_impl_piece *piece) {
    const hy_field *field = &schedule->fields.at[f];
    const int order = hy_impl_message_order(halo, piece->peer, direction);
    const hy_box box = hy_impl_wire_box(halo, schedule, f, piece);
    hy_impl_part part = {hy_impl_piece_offset(halo, schedule, f, direction, piece),
                         hy_impl_box_cells(halo->pattern->dims, &box) * hy_impl_point_bytes(field), -1, 0};
    if (!schedule->may_be_in_place[direction] || piece->list || !hy_impl_piece_is_plain(piece, field) ||
        (direction == HY_IMPL_IN && !schedule->any_order && !hy_impl_plane_points(halo, schedule, f, piece->peer)))
        return part;
    const hy_impl_array array = hy_impl_field_array(halo, schedule, f, piece, &box, order);
    if (hy_impl_row_bytes(field, halo->pattern->dims, &box, order, &array) == part.bytes) {
        part.anchor = hy_impl_field_anchor(halo, schedule, f, piece);
        part.field_offset = (int64_t)(uintptr_t)array.side.base;
    }
    return part;
}

/* Lays one message out, and appends its parts to the schedule's. A long piece that may be contiguous at either end is a
 * part of its own; the others between two such pieces share one. */
static inline hy_status hy_impl_lay_out_message(hy_halo *halo, hy_impl_schedule *schedule, hy_impl_leg *leg,
                                                int direction) {
    hy_impl_log *log = &halo->object.log;
    const int64_t first_part = schedule->parts[direction].count;
    int64_t bytes = 0;
    int open = 0; /* the last part takes more */
    for (int64_t f = 0; f < schedule->fields.count; ++f) {
        const hy_field *field = &schedule->fields.at[f];
        const hy_impl_end *end = hy_impl_schedule_end(schedule, f, direction);
        const int64_t start = *hy_impl_field_offset(halo, schedule, f, leg->peer, direction) =
            hy_impl_round_up(bytes, 16);
        const int64_t own = hy_impl_times(hy_impl_end_points(end, leg->peer), hy_impl_point_bytes(field));
        if (start + own > HY_IMPL_LIMIT)
            return HY_IMPL_BAD_FIELD(log, field, (int)f,
                                     " makes a message that overflows 2^56 bytes; check its components");
        if (leg == &schedule->self) { /* it is never cut */
            bytes = own > 0 ? start + own : bytes;
            continue;
        }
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

#endif
