/* The moves that copy a schedule's pieces between its fields and its messages. */
#ifndef HALYARD_DETAIL_HALO_MOVES_H
#define HALYARD_DETAIL_HALO_MOVES_H

#include "slabs.h"

/* All or part of a piece, on its way to becoming moves. */
typedef struct hy_impl_copy {
    int64_t field;
    int op, level, serial, order;
    hy_impl_array to, from;
    hy_impl_anchors anchors;
    int64_t n[HY_MAX_DIMS];
    const hy_impl_list *runs;   /* the list on one side, if the copy takes all of it */
    const hy_impl_piece *owned; /* the piece, if one side is a field at the owners' end */
    int64_t skip[HY_MAX_DIMS];  /* from its corner, along each place of the loop nest */
} hy_impl_copy;

static inline hy_impl_copy hy_impl_copy_of(int64_t f, int op, int order) {
    hy_impl_copy copy;
    memset(&copy, 0, sizeof copy);
    copy.field = f;
    copy.op = op;
    copy.order = order;
    return copy;
}

/* Lets a side start so many items further along one place of its loop nest. */
static inline void hy_impl_side_skip(hy_impl_side *side, int place, int64_t items) {
    if (side->index && place == 0)
        side->index = (const char *)side->index + items * (side->wide ? 8 : 4);
    else
        side->base = hy_impl_offset(side->base, items * side->stride[place]);
}

/* A move for each run of components that have one source, sign and shift. An accumulation undoes the two last. */
HY_IMPL_COLD static inline hy_status hy_impl_add_moves_by_role(hy_halo *halo, const hy_impl_schedule *schedule,
                                                               const hy_impl_copy *copy, hy_impl_work *work) {
    const int backwards = schedule->kind > 0, dims = halo->pattern->dims;
    hy_field run = schedule->fields.at[copy->field];
    for (int c = 0; c < schedule->fields.at[copy->field].components; c += run.components) {
        const hy_impl_components source = hy_impl_sources_from(&halo->pattern->grid, schedule->fields.at,
                                                               schedule->fields.count, copy->field, c, copy->owned);
        hy_impl_array owner = hy_impl_piece_array(halo, schedule, source.field, copy->owned, copy->order);
        hy_impl_array ghost = backwards ? copy->from : copy->to;
        hy_impl_anchors anchors = copy->anchors;
        hy_impl_job job;
        for (int place = 0; place < dims; ++place)
            hy_impl_side_skip(&owner.side, place, copy->skip[place]);
        owner.side.base = hy_impl_offset(owner.side.base, source.component * owner.component_stride);
        ghost.side.base = hy_impl_offset(ghost.side.base, c * ghost.component_stride);
        *(backwards ? &anchors.to : &anchors.from) = hy_impl_field_anchor(halo, schedule, source.field, copy->owned);
        run.components = source.count;
        const int assigns = copy->op == HY_REPLACE && (source.negate || source.shift != 0);
        hy_impl_job_make(&job, &run, assigns ? HY_IMPL_ASSIGN : copy->op, backwards ? &owner : &ghost,
                         backwards ? &ghost : &owner, dims, copy->n);
        job.negate = (uint8_t)source.negate;
        job.shift = backwards && !source.negate ? 0 - source.shift : source.shift;
        HY_IMPL_TRY(hy_impl_work_add(&halo->object.log, work, &job, anchors, copy->level));
    }
    return HY_OK;
}

static inline hy_status hy_impl_add_moves(hy_halo *halo, const hy_impl_schedule *schedule, const hy_impl_copy *copy,
                                          hy_impl_work *work) {
    const hy_field *field = &schedule->fields.at[copy->field];
    hy_impl_job job;
    if (copy->owned && !hy_impl_piece_keeps_values(copy->owned, field))
        return hy_impl_add_moves_by_role(halo, schedule, copy, work);
    hy_impl_job_make(&job, field, copy->op, &copy->to, &copy->from, halo->pattern->dims, copy->n);
    if (copy->runs && copy->runs->runs && !halo->port.exec.device && !(job.to.index && job.from.index)) {
        job.runs = copy->runs->runs;
        job.run_count = copy->runs->run_count;
        job.rows = HY_IMPL_ROWS_ANY;
    }
    job.serial = (uint8_t)copy->serial;
    /* The sharers of an assembly add the same numbers, but a processor or a loop may have its own way with NaNs. */
    job.unifies = schedule->variant && copy->op == HY_SUM && field->type >= HY_F32;
    return hy_impl_work_add(&halo->object.log, work, &job, copy->anchors, copy->level);
}

/* The entry of the address table for the buffer that holds a piece. */
static inline int hy_impl_piece_entry(const hy_halo *halo, const hy_impl_schedule *schedule, const hy_impl_leg *leg,
                                      int64_t f, int direction, const hy_impl_piece *piece) {
    const hy_impl_message *message = &leg->messages[direction];
    if (leg == &schedule->self)
        return hy_impl_buffer_entry(leg->peer, direction, 0);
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
    const hy_impl_anchors anchors = {buffer, hy_impl_field_anchor(halo, schedule, f, piece), buffer};
    hy_impl_copy copy = hy_impl_copy_of(f, HY_REPLACE, halo->port.order);
    copy.to = hy_impl_wire_array(halo, schedule, f, HY_IMPL_OUT, piece, copy.n);
    copy.from = hy_impl_piece_array(halo, schedule, f, piece, copy.order);
    copy.anchors = anchors;
    copy.runs = piece->list;
    copy.owned = side == HY_IMPL_OWNERS ? piece : NULL;
    return hy_impl_add_moves(halo, schedule, &copy, work);
}

/* The place of a piece that is received among those of its message, which is also its place at the sender. */
static inline int64_t hy_impl_piece_number(const hy_impl_schedule *schedule, int64_t f, const hy_impl_piece *piece) {
    const hy_impl_end *end = hy_impl_schedule_end(schedule, f, HY_IMPL_IN);
    int64_t number = piece - end->pieces.at - end->by_peer[piece->peer];
    while (f-- > 0) {
        end = hy_impl_schedule_end(schedule, f, HY_IMPL_IN);
        number += end->by_peer[piece->peer + 1] - end->by_peer[piece->peer];
    }
    return number;
}

/* The piece that this rank sends, for one that it receives from itself. */
static inline const hy_impl_piece *hy_impl_own_source(const hy_impl_schedule *schedule, int64_t f,
                                                      const hy_impl_piece *piece) {
    const hy_impl_end *sources = hy_impl_schedule_end(schedule, f, HY_IMPL_OUT),
                      *targets = hy_impl_schedule_end(schedule, f, HY_IMPL_IN);
    return &sources->pieces
                .at[sources->by_peer[piece->peer] + (piece - targets->pieces.at) - targets->by_peer[piece->peer]];
}

/* The source is the message's buffer; or the peer's fields, while they are exposed; or this rank's own. */
static inline hy_status hy_impl_add_unpacking(hy_halo *halo, const hy_impl_schedule *schedule, const hy_impl_leg *leg,
                                              const hy_impl_sorted_layer *sorted, int level, hy_impl_work *work) {
    const int64_t f = sorted->field;
    const hy_impl_layer *layer = sorted->layer;
    const hy_impl_piece *piece = layer->piece;
    const int side = hy_impl_side_for(schedule->kind, HY_IMPL_IN);
    const int buffer = hy_impl_piece_entry(halo, schedule, leg, f, HY_IMPL_IN, piece);
    const hy_impl_anchors anchors = {hy_impl_field_anchor(halo, schedule, f, piece), buffer, buffer};
    hy_impl_copy copy = hy_impl_copy_of(f, schedule->kind > 0 && !piece->replaces ? schedule->kind : HY_REPLACE,
                                        hy_impl_message_order(halo, piece->peer, HY_IMPL_IN));
    const int direct = !layer->part && leg == &schedule->self && schedule->self_direct;
    if (!direct)
        copy.from = hy_impl_wire_array(halo, schedule, f, HY_IMPL_IN, piece, copy.n);
    copy.to = hy_impl_piece_array(halo, schedule, f, piece, copy.order);
    copy.anchors = anchors;
    copy.level = level;
    copy.serial = layer->serial;
    copy.runs = layer->part ? &layer->part->indices : piece->list;
    copy.owned = side == HY_IMPL_OWNERS ? piece : NULL;
    if (leg->channel->exposed && work != &schedule->work[HY_IMPL_IN]) {
        copy.from = leg->channel->exposed[hy_impl_piece_number(schedule, f, piece)].array;
        copy.anchors.from = -1;
    }
    if (layer->part) {
        copy.n[0] = layer->part->indices.count;
        hy_impl_list_apply(&layer->part->indices, halo->port.exec.device, 0, &copy.to.side);
        hy_impl_list_apply(&layer->part->positions, halo->port.exec.device, 0, &copy.from.side);
    } else if (direct) {
        hy_impl_piece_lengths(halo->pattern->dims, piece, copy.order, copy.n);
        const hy_impl_piece *source = hy_impl_own_source(schedule, f, piece);
        copy.from = hy_impl_piece_array(halo, schedule, f, source, copy.order);
        copy.anchors.from = hy_impl_field_anchor(halo, schedule, f, source);
        copy.runs = source->list ? source->list : copy.runs;
        copy.owned = side == HY_IMPL_OWNERS ? piece : source;
    }
    if (HY_IMPL_RARELY(sorted->planes > 0)) {
        const int place = halo->pattern->dims - 1;
        hy_impl_side_skip(&copy.to.side, place, sorted->first_plane);
        hy_impl_side_skip(&copy.from.side, place, sorted->first_plane);
        copy.skip[place] = sorted->first_plane;
        copy.n[place] = sorted->planes;
    }
    return hy_impl_add_moves(halo, schedule, &copy, work);
}

/* The move that was last made for a piece of some shape, and between which of the schedule's arrays. */
typedef struct hy_impl_precedent {
    int64_t field, shape, move;
    const hy_impl_array *to, *from;
} hy_impl_precedent;

#define HY_IMPL_PRECEDENTS 128

/* Pieces are read in order but a few lines apart, which the hardware is slow to follow. */
#define HY_IMPL_PIECES_AHEAD 16

/* The same as hy_impl_add_unpacking, for a whole piece with a shape that is copied directly. Between arrays that are
 * laid out alike, all such pieces make the same move. */
static inline hy_status hy_impl_add_shaped(hy_halo *halo, const hy_impl_schedule *schedule,
                                           const hy_impl_sorted_layer *sorted, int level, hy_impl_precedent *precedents,
                                           hy_impl_work *work) {
    const int64_t f = sorted->field;
    const hy_impl_piece *piece = sorted->piece, *source = hy_impl_own_source(schedule, f, piece);
    const hy_impl_array *arrays = schedule->arrays.at + f * halo->pattern->blocks.count;
    const hy_impl_precedent own = {f, piece->shape, work->moves.count, &arrays[piece->block], &arrays[source->block]};
    __builtin_prefetch(hy_impl_offset(&piece->block, HY_IMPL_PIECES_AHEAD * sizeof *piece));
    __builtin_prefetch(hy_impl_offset(&source->block, HY_IMPL_PIECES_AHEAD * sizeof *piece));
    hy_impl_precedent *last = &precedents[own.shape % HY_IMPL_PRECEDENTS];
    if (last->shape == own.shape && last->field == f && memcmp(last->to, own.to, sizeof *arrays) == 0 &&
        memcmp(last->from, own.from, sizeof *arrays) == 0)
        return hy_impl_work_repeat(&halo->object.log, work, last->move, hy_impl_field_anchor(halo, schedule, f, piece),
                                   hy_impl_field_anchor(halo, schedule, f, source), level);
    HY_IMPL_TRY(hy_impl_add_unpacking(halo, schedule, &schedule->self, sorted, level, work));
    /* A flat move may yet be joined with the next, and roles may have it read another field. */
    if (work->moves.count == own.move + 1 && !hy_impl_job_flat(work->moves.at[own.move].job) &&
        hy_impl_piece_keeps_values(schedule->kind > 0 ? piece : source, &schedule->fields.at[f]))
        *last = own;
    return HY_OK;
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

/* A layer's place is its leg above this bit, and a serial number below. */
#define HY_IMPL_LEG_SHIFT 32

/* Sets the keys of the layers that are listed from `first` on. */
static inline void hy_impl_layers_set_keys(hy_halo *halo, const hy_impl_schedule *schedule, int64_t first) {
    hy_impl_sorted_layer *sorted = HY_IMPL_AT(halo->sorted_layers, first);
    for (int64_t serial = first, count = halo->sorted_layers.count; serial < count; ++serial, ++sorted) {
        /* A piece that combines into another field could meet that field's own, so it comes after all those. */
        const int64_t turn = schedule->crosses && hy_impl_turn_swaps(sorted->piece->turn) ? sorted->field + 1 : 0;
        sorted->level = sorted->layer ? turn << 32 | sorted->layer->level : 0;
        sorted->place = hy_impl_leg_find(halo, schedule, sorted->piece->peer) << HY_IMPL_LEG_SHIFT | serial;
    }
}

/* Lists the layers of field f that this rank has with itself, or all the others. */
static HY_IMPL_HOT hy_status hy_impl_list_layers(hy_halo *halo, const hy_impl_schedule *schedule, int direction,
                                                 int64_t f, int own, int slabs) {
    const hy_impl_end *end = hy_impl_schedule_end(schedule, f, direction);
    const int self = halo->pattern->self;
    const int64_t first = halo->sorted_layers.count;
    const hy_impl_piece *first_own = HY_IMPL_AT(end->pieces, self < 0 ? 0 : end->by_peer[self]),
                        *own_stop = HY_IMPL_AT(end->pieces, self < 0 ? 0 : end->by_peer[self + 1]);
    const int64_t count = direction == HY_IMPL_IN ? end->layers.count : end->pieces.count, owns = own_stop - first_own;
    /* Each of a grid's pieces is one layer. */
    const int64_t most = !halo->pattern->is_grid ? count : own ? owns : count - owns;
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(&halo->object.log, halo->sorted_layers, first + most));
    hy_impl_sorted_layer *list = halo->sorted_layers.at;
    const hy_impl_layer *layers = direction == HY_IMPL_IN ? end->layers.at : NULL;
    int64_t listed = first;
    for (int64_t k = 0; k < count; ++k) {
        const hy_impl_piece *piece = layers ? layers[k].piece : &end->pieces.at[k];
        if ((piece >= first_own && piece < own_stop) != own || (!layers && piece->count == 0))
            continue;
        const hy_impl_sorted_layer sorted = {0, 0, f, piece, layers ? &layers[k] : NULL, 0, 0};
        list[listed++] = sorted;
    }
    halo->sorted_layers.count = listed;
    HY_IMPL_TRY(slabs ? hy_impl_cut_into_slabs(halo, schedule, f, first) : HY_OK);
    hy_impl_layers_set_keys(halo, schedule, first);
    return HY_OK;
}

/* Makes all the moves of one direction: level by level, and within a level leg by leg. */
static HY_IMPL_HOT hy_status hy_impl_make_moves(hy_halo *halo, hy_impl_schedule *schedule, int direction,
                                                hy_impl_work *work) {
    const int slabs = hy_impl_uses_slabs(halo, schedule);
    /* What is copied directly is not packed. */
    const int has_own = halo->pattern->self >= 0 && (direction == HY_IMPL_IN || !schedule->self_direct);
    halo->sorted_layers.count = 0;
    /* With many blocks, most layers are this rank's own. Listed last, those of one level are in order as they come. */
    for (int own = 0; own <= has_own; ++own) {
        for (int64_t f = 0; f < schedule->fields.count; ++f)
            HY_IMPL_TRY(hy_impl_list_layers(halo, schedule, direction, f, own, slabs && direction == HY_IMPL_IN));
        hy_impl_sort(halo->sorted_layers.at, halo->sorted_layers.count, sizeof(hy_impl_sorted_layer));
    }
    hy_impl_precedent precedents[HY_IMPL_PRECEDENTS];
    memset(precedents, 0, halo->pattern->is_grid ? sizeof precedents : 0);
    hy_impl_work_clear(work);
    work->arrays = (int)halo->pattern->blocks.count;
    work->asks_ahead = slabs;
    HY_IMPL_TRY(
        HY_IMPL_RESERVE_UNSET(&halo->object.log, work->moves, halo->pattern->is_grid ? halo->sorted_layers.count : 0));
    for (int64_t k = 0, level = 0; k < halo->sorted_layers.count; ++k) {
        const hy_impl_sorted_layer *sorted = &halo->sorted_layers.at[k];
        level += k > 0 && sorted->level != sorted[-1].level;
        const hy_impl_leg *leg = hy_impl_leg_at(schedule, sorted->place >> HY_IMPL_LEG_SHIFT);
        const int shaped = sorted->piece->shape && schedule->self_direct && sorted->planes == 0;
        HY_IMPL_TRY(shaped          ? hy_impl_add_shaped(halo, schedule, sorted, (int)level, precedents, work)
                    : sorted->layer ? hy_impl_add_unpacking(halo, schedule, leg, sorted, (int)level, work)
                                    : hy_impl_add_packing(halo, schedule, leg, sorted->field, sorted->piece, work));
    }
    if (direction == HY_IMPL_IN && work->arrays > 1 && !slabs && !halo->port.exec.device)
        hy_impl_work_look_ahead(work);
    return HY_OK;
}

/* Lays out one direction's messages and moves, and tells each leg its own. Those of the node are run together, since
 * neighbouring faces share cache lines. With several levels, no leg's moves are ever run alone. */
static HY_IMPL_APART hy_status hy_impl_lay_out(hy_halo *halo, hy_impl_schedule *schedule, int direction) {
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
            owner->moves[direction].bytes += hy_impl_move_bytes(&work->moves.at[move]);
        }
    }
    schedule->orders_learnt = halo->port.orders_learnt;
    return HY_OK;
}

#endif
