/* Packing or unpacking the points in a box, each once in a round, from any number of threads. Contributions and needs
 * are made of this.
 *
 * For each field, block and direction, a tree cuts the points that travel into fragments. A call whose box covers only
 * part of a fragment splits it. Solvers repeat their boxes, so after the first round a call just walks down the tree,
 * claims the fragments in its box, and runs the moves that they have kept.
 *
 *   `state`               Means                                           Next
 *   An earlier stamp      Not yet copied in this round                    A thread makes it CLAIMED
 *   CLAIMED               That thread is copying or splitting it          This round's stamp, SPLIT, or as before
 *   This round's stamp    Copied                                          CLAIMED, to be split
 *   SPLIT                 `children` have its points, and its old state     */
#ifndef HALYARD_DETAIL_HALO_FRAGMENTS_H
#define HALYARD_DETAIL_HALO_FRAGMENTS_H

#include "../memory/twins.h"
#include "varying.h"

#define HY_IMPL_CLAIMED (UINT64_MAX - 1)
#define HY_IMPL_SPLIT_UP UINT64_MAX

/* A fragment's points for a peer that only MPI reaches. */
typedef struct hy_impl_portion {
    int64_t peer, points;
} hy_impl_portion;

typedef struct hy_impl_fragment {
    HY_IMPL_OWN_LINE hy_box box; /* the bounds of its points */
    uint64_t state;
    int64_t points;
    /* Once it is split. */
    struct hy_impl_fragment *children[2]; /* below the cut, and from it on */
    int64_t cut;
    int axis;
    int smaller; /* the child with fewer points */
    /* For the thread that has claimed it. */
    hy_impl_numbers pieces;                   /* that have some of the points, in the order of their links */
    HY_IMPL_VECTOR(hy_impl_portion) portions; /* of those that are sent */
    hy_impl_work work;
    hy_impl_move_range single; /* its moves that are not twins */
    int has_work;
    const struct hy_impl_fragment *parent;
    hy_impl_hint next;
} hy_impl_fragment;

/* One call's walk through the trees. */
typedef struct hy_impl_visit {
    hy_halo *halo;
    int direction;
    int64_t field, block;
    hy_box box;
    hy_status (*copy)(struct hy_impl_visit *visit, const hy_impl_fragment *fragment);
    void *target;   /* for `copy` */
    int64_t copied; /* points */
    int repeated;   /* some had been copied before */
    int absent;     /* a peer whose message is not yet collected, for which a fragment was left; or -1 */
} hy_impl_visit;

static inline const hy_impl_end *hy_impl_visit_end(const hy_impl_visit *visit) {
    return hy_impl_schedule_end(visit->halo->schedule, visit->field, visit->direction);
}

static inline const hy_impl_list *hy_impl_ascending_list(const hy_impl_piece *piece) {
    return piece->ascends ? piece->list : &piece->sorted->indices;
}

/* Returns how many points of the piece lie in the box. Sets their bounds, and for a list the place of the first. */
static inline int64_t hy_impl_piece_meet(int dims, const hy_impl_piece *piece, const hy_box *box, hy_box *bounds,
                                         int64_t *first) {
    const hy_impl_list *list = hy_impl_ascending_list(piece);
    *bounds = piece->box;
    *first = 0;
    const int64_t cells = hy_impl_box_meet(dims, &piece->box, box, bounds);
    if (cells == 0 || !list)
        return cells;
    *first = hy_impl_list_find(list, bounds->first[0]);
    const int64_t stop = hy_impl_list_find(list, bounds->first[0] + bounds->count[0]);
    if (stop > *first) {
        bounds->first[0] = hy_impl_list_get(list, *first);
        bounds->count[0] = hy_impl_list_get(list, stop - 1) + 1 - bounds->first[0];
    }
    return stop - *first;
}

/* ---- Moves ---- */

/* Adds the move between the field and the message, for the points of one piece. */
HY_IMPL_COLD static inline hy_status hy_impl_fragment_add_move(const hy_impl_visit *visit, hy_impl_fragment *fragment,
                                                               const hy_impl_piece *piece) {
    hy_halo *halo = visit->halo;
    hy_impl_schedule *schedule = halo->schedule;
    const int64_t f = visit->field;
    const int in = visit->direction == HY_IMPL_IN;
    const int dims = halo->pattern->dims, order = hy_impl_message_order(halo, piece->peer, visit->direction);
    const int direct = piece->peer == halo->pattern->self && schedule->self_direct;
    const hy_impl_list *list = hy_impl_ascending_list(piece);
    hy_impl_copy copy = hy_impl_copy_of(f, HY_REPLACE, order);
    hy_impl_array *own = in ? &copy.to : &copy.from, *other = in ? &copy.from : &copy.to;
    int64_t first = 0;
    hy_box bounds;
    if (direct && !in)
        return HY_OK;
    const int64_t points = hy_impl_piece_meet(dims, piece, &fragment->box, &bounds, &first);
    copy.owned = !in ? piece : direct ? hy_impl_own_source(schedule, f, piece) : NULL;
    *own = hy_impl_field_array(halo, schedule, f, piece, &bounds, order);
    *other = direct ? hy_impl_piece_array(halo, schedule, f, copy.owned, order)
                    : hy_impl_wire_array(halo, schedule, f, visit->direction, piece, copy.n);
    for (int place = 0; place < dims; ++place) {
        const int flipped = (int)(piece->turn.flips >> hy_impl_order_axis(order, place) & 1);
        const int axis = hy_impl_turned_axis(piece->turn, hy_impl_order_axis(order, place));
        copy.n[place] = list ? points : bounds.count[axis];
        copy.skip[place] = list      ? first
                           : flipped ? hy_impl_box_stop(&piece->box, axis) - hy_impl_box_stop(&bounds, axis)
                                     : bounds.first[axis] - piece->box.first[axis];
        if (piece->ascends)
            hy_impl_side_skip(&other->side, place, copy.skip[place]);
    }
    hy_impl_list_apply(list, halo->port.exec.device, first, &own->side);
    if (!piece->ascends)
        hy_impl_list_apply(&piece->sorted->positions, halo->port.exec.device, first, &other->side);

    const hy_impl_leg *leg = hy_impl_leg_at(schedule, hy_impl_leg_find(halo, schedule, piece->peer));
    const int buffer = hy_impl_piece_entry(halo, schedule, leg, f, visit->direction, piece);
    const int field = hy_impl_field_anchor(halo, schedule, f, piece);
    const int source = direct ? hy_impl_field_anchor(halo, schedule, f, copy.owned) : buffer;
    const hy_impl_anchors anchors = {in ? field : buffer, in ? source : field, buffer};
    copy.anchors = anchors;
    /* Where targets repeat, the last one listed must win. */
    const int repeats = in && hy_impl_visit_end(visit)->levels > 1;
    copy.serial = repeats && !piece->ascends;
    copy.level = repeats ? (int)fragment->work.moves.count : 0;
    return hy_impl_add_moves(halo, schedule, &copy, &fragment->work);
}

/* ---- Trees ---- */

/* Recurses only into the smaller child, so never deeply. */
HY_IMPL_COLD static inline void hy_impl_fragment_free(hy_impl_fragment *fragment) {
    for (hy_impl_fragment *larger = NULL; fragment; fragment = larger) {
        larger = fragment->children[!fragment->smaller];
        hy_impl_fragment_free(fragment->children[fragment->smaller]);
        free(fragment->pieces.at);
        free(fragment->portions.at);
        hy_impl_work_free(&fragment->work);
        free(fragment);
    }
}

HY_IMPL_COLD static inline void hy_impl_fragments_clear(hy_impl_fragments *fragments) {
    for (int64_t f = 0; f < fragments->roots.count; ++f) {
        hy_impl_fragment_free(fragments->roots.at[f]);
        fragments->roots.at[f] = NULL;
    }
    fragments->splits = fragments->first_splits = 0;
}

/* Makes a fragment of what the listed pieces have in a box; -1 in the list is no piece. The caller frees *out, even
 * after a failure. */
HY_IMPL_COLD static inline hy_status hy_impl_fragment_make(const hy_impl_visit *visit, const int64_t *pieces,
                                                           int64_t count, const hy_box *box, hy_impl_fragment **out) {
    hy_impl_log *log = &visit->halo->object.log;
    const int dims = visit->halo->pattern->dims;
    hy_impl_fragment *fragment = *out = (hy_impl_fragment *)hy_impl_calloc_lines(log, sizeof *fragment);
    if (!fragment)
        return HY_ERR_MEMORY;
    for (int64_t k = 0, first = 0; k < count; ++k) {
        hy_box bounds;
        const int64_t points = pieces[k] < 0 ? 0
                                             : hy_impl_piece_meet(dims, &hy_impl_visit_end(visit)->pieces.at[pieces[k]],
                                                                  box, &bounds, &first);
        if (points == 0)
            continue;
        hy_impl_box_include(dims, &fragment->box, &bounds);
        fragment->points += points;
        HY_IMPL_PUSH(log, fragment->pieces, pieces[k]);
        const hy_impl_portion portion = {hy_impl_visit_end(visit)->pieces.at[pieces[k]].peer, points};
        if (visit->direction == HY_IMPL_OUT && portion.peer != visit->halo->pattern->self &&
            !visit->halo->channels[portion.peer].mailbox)
            HY_IMPL_PUSH(log, fragment->portions, portion);
    }
    return HY_OK;
}

/* Makes the root of the visit's tree, unless another thread has. Release: the root, and the sorted lists. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_fragments_plant(const hy_impl_visit *visit,
                                                                    hy_impl_fragment **root) {
    hy_halo *halo = visit->halo;
    hy_impl_log *log = &halo->object.log;
    const hy_impl_end *end = hy_impl_visit_end(visit);
    const int64_t every[2] = {0, end->links}, *links = end->by_block ? end->by_block + visit->block : every;
    const hy_box all = hy_impl_box_of_all();
    hy_impl_fragment *made = NULL;
    hy_status status = HY_OK;
    hy_impl_take_lock(log, &halo->pattern->lock);
    for (int64_t k = 0; k < end->pieces.count && status == HY_OK && !*root && !halo->pattern->is_grid; ++k)
        status = hy_impl_piece_sort(log, &end->pieces.at[k], halo->port.exec.device);
    if (status == HY_OK && !*root)
        status = hy_impl_fragment_make(visit, end->by_link + links[0], links[1] - links[0], &all, &made);
    if (status == HY_OK && made)
        HY_IMPL_RELEASE(root, made);
    else
        hy_impl_fragment_free(made);
    hy_impl_unlock(&halo->pattern->lock);
    return status;
}

/* Splits a claimed fragment across the slowest axis along which it sticks out of the visit's box. That is at the box's
 * edge, or in the middle while the box has only a small part, which keeps the tree shallow. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_fragment_split(const hy_impl_visit *visit,
                                                                   hy_impl_fragment *fragment, uint64_t state) {
    hy_halo *halo = visit->halo;
    hy_box common = fragment->box, sides[2] = {fragment->box, fragment->box};
    hy_impl_fragment *children[2] = {NULL, NULL};
    int place = halo->pattern->dims, axis = 0;
    (void)hy_impl_box_meet(halo->pattern->dims, &fragment->box, &visit->box, &common);
    do
        axis = hy_impl_order_axis(halo->port.order, --place);
    while (place > 0 && common.count[axis] == fragment->box.count[axis]);
    const int64_t length = fragment->box.count[axis], below = common.first[axis] - fragment->box.first[axis];
    const int64_t cut = length > 4 * common.count[axis] ? length / 2 : below > 0 ? below : common.count[axis];
    sides[0].count[axis] = cut;
    sides[1].first[axis] += cut;
    sides[1].count[axis] -= cut;
    hy_status status = HY_OK;
    for (int k = 0; k < 2 && status == HY_OK; ++k)
        status = hy_impl_fragment_make(visit, fragment->pieces.at, fragment->pieces.count, &sides[k], &children[k]);
    if (status != HY_OK) {
        hy_impl_fragment_free(children[0]);
        hy_impl_fragment_free(children[1]);
        return status;
    }
    fragment->children[0] = children[0];
    fragment->children[1] = children[1];
    fragment->cut = sides[1].first[axis];
    fragment->axis = axis;
    fragment->smaller = children[1]->points < children[0]->points;
    children[0]->state = children[1]->state = state;
    children[0]->parent = children[1]->parent = fragment;
    (void)HY_IMPL_ADD(&halo->schedule->fragments[visit->direction].splits, 1);
    return HY_OK;
}

/* At the start of a round. Boxes that keep changing would cut the fragments ever smaller, so the trees then start
 * afresh. So they do when a peer's order of axes has changed the moves. */
static inline void hy_impl_fragments_tidy(hy_impl_schedule *schedule) {
    for (int direction = 0; direction < 2; ++direction) {
        hy_impl_fragments *fragments = &schedule->fragments[direction];
        if (HY_IMPL_RARELY(fragments->first_splits == 0 && fragments->splits > 0))
            fragments->first_splits = fragments->splits;
        if (HY_IMPL_RARELY(fragments->splits > 2 * fragments->first_splits + 64 ||
                           fragments->orders_learnt != schedule->orders_learnt)) {
            hy_impl_fragments_clear(fragments);
            fragments->orders_learnt = schedule->orders_learnt;
        }
    }
}

/* ---- Visiting ---- */

/* For a visit on the host. */
static inline hy_status hy_impl_fragment_run(hy_impl_visit *visit, const hy_impl_fragment *fragment) {
    hy_halo *halo = visit->halo;
    const hy_impl_work *work = &fragment->work;
    hy_impl_twins_run(work, fragment->single.first, halo->port.addresses);
    if (HY_IMPL_RARELY(work->moves.at[work->moves.count - 1].level > 0))
        hy_impl_work_run_levels(&halo->object, NULL, 1, work, halo->port.addresses);
    else if (fragment->single.count > 0)
        hy_impl_moves_run(work, &fragment->single, halo->port.addresses,
                          visit->direction == HY_IMPL_OUT ? halo->method.stores : HY_STORES_PLAIN);
    return HY_OK;
}

/* For a claimed fragment with its work: prefetches the next, and becomes the next of the one before. */
static HY_IMPL_APART void hy_impl_fragment_pass(const hy_impl_visit *visit, hy_impl_fragment *fragment) {
    hy_impl_hint *before =
        hy_impl_trails_pass(&visit->halo->trails[visit->direction], visit->halo->stamp, &fragment->next);
    if (!before || HY_IMPL_PEEK(&before->places[0]) == fragment)
        return;
    const hy_impl_fragment *parent = fragment->parent, *above = parent ? parent->parent : NULL;
    const void *const places[HY_IMPL_HINT_PLACES] = {fragment,
                                                     fragment->work.jobs.at,
                                                     fragment->work.moves.at,
                                                     fragment->pieces.at,
                                                     parent ? &parent->state : NULL,
                                                     above ? &above->state : NULL};
    hy_impl_hint_set(before, places);
}

/* Copies a claimed fragment and sets *state, unless a message that it needs is missing. Acquire: that message.
 * Release: what was packed, for a thread that sends early. */
static inline hy_status hy_impl_fragment_copy(hy_impl_visit *visit, hy_impl_fragment *fragment, uint64_t *state) {
    const hy_halo *halo = visit->halo;
    const hy_impl_piece *pieces = hy_impl_visit_end(visit)->pieces.at;
    for (int64_t k = 0; visit->direction == HY_IMPL_IN && k < fragment->pieces.count; ++k) {
        const int peer = pieces[fragment->pieces.at[k]].peer;
        if (HY_IMPL_ACQUIRE(&halo->collected[peer]) != halo->stamp) {
            visit->absent = peer;
            return HY_OK;
        }
    }
    if (HY_IMPL_RARELY(!fragment->has_work)) {
        hy_impl_work_clear(&fragment->work);
        for (int64_t k = 0; k < fragment->pieces.count; ++k)
            HY_IMPL_TRY(hy_impl_fragment_add_move(visit, fragment, &pieces[fragment->pieces.at[k]]));
        fragment->single = hy_impl_work_pair(&fragment->work);
        fragment->has_work = 1;
    }
    if (halo->schedule->fragments[visit->direction].first_splits > HY_IMPL_HINTED_SPLITS)
        hy_impl_fragment_pass(visit, fragment);
    if (fragment->work.moves.count > 0)
        HY_IMPL_TRY(visit->copy(visit, fragment));
    for (int64_t k = 0; k < fragment->portions.count && halo->sends_early; ++k)
        (void)HY_IMPL_COUNT(&halo->to_pack[fragment->portions.at[k].peer], -fragment->portions.at[k].points);
    visit->copied += fragment->points;
    *state = halo->stamp;
    return HY_OK;
}

/* Returns 0 if the two have no point in common. Sets *inside if `outer` has all of `inner`. */
static inline int hy_impl_boxes_meet(int dims, const hy_box *inner, const hy_box *outer, int *inside) {
    *inside = 1;
    for (int axis = 0; axis < dims; ++axis) {
        const int64_t first = inner->first[axis] - outer->first[axis], stop = first + inner->count[axis];
        if (hy_impl_max(first, 0) >= hy_impl_min(stop, outer->count[axis]))
            return 0;
        *inside &= first >= 0 && stop <= outer->count[axis];
    }
    return 1;
}

/* Acquire and release of a fragment's state: its members, and the points that were copied. */
static inline hy_status hy_impl_fragment_visit(hy_impl_visit *visit, hy_impl_fragment *fragment) {
    hy_halo *halo = visit->halo;
    for (int inside = 0;;) {
        uint64_t state = HY_IMPL_ACQUIRE(&fragment->state);
        if (state == HY_IMPL_SPLIT_UP) {
            const int64_t cut = fragment->cut - visit->box.first[fragment->axis];
            const int both = cut > 0 && cut < visit->box.count[fragment->axis];
            if (both)
                HY_IMPL_TRY(hy_impl_fragment_visit(visit, fragment->children[fragment->smaller]));
            fragment = fragment->children[both ? !fragment->smaller : cut <= 0];
            continue;
        }
        if (!hy_impl_boxes_meet(halo->pattern->dims, &fragment->box, &visit->box, &inside))
            return HY_OK;
        if (state == halo->stamp && (inside || visit->direction == HY_IMPL_IN)) {
            visit->repeated = 1;
            return HY_OK;
        }
        HY_IMPL_JITTER();
        if (state == HY_IMPL_CLAIMED || !HY_IMPL_SWAP_IF(&fragment->state, &state, HY_IMPL_CLAIMED)) {
            hy_impl_waiter waiter = hy_impl_waiter_for(&halo->object.log, "another thread to copy the same points");
            while (HY_IMPL_PEEK(&fragment->state) == HY_IMPL_CLAIMED)
                hy_impl_pause(&waiter);
            continue;
        }
        const hy_status status =
            inside ? hy_impl_fragment_copy(visit, fragment, &state) : hy_impl_fragment_split(visit, fragment, state);
        HY_IMPL_JITTER();
        HY_IMPL_RELEASE(&fragment->state, !inside && status == HY_OK ? HY_IMPL_SPLIT_UP : state);
        if (inside || status != HY_OK)
            return status;
    }
}

/* Copies what the visit's box has of its field and block. */
static inline hy_status hy_impl_fragments_visit(hy_impl_visit *visit) {
    hy_impl_fragment **root = visit->halo->schedule->fragments[visit->direction].roots.at +
                              visit->field * hy_impl_pattern_blocks(visit->halo->pattern) + visit->block;
    if (HY_IMPL_RARELY(!HY_IMPL_ACQUIRE(root)))
        HY_IMPL_TRY(hy_impl_fragments_plant(visit, root));
    const hy_field *field = &visit->halo->schedule->fields.at[visit->field];
    const hy_box points = visit->box;
    if (HY_IMPL_RARELY(field->offsets))
        visit->box = hy_impl_values_of(field, points);
    const hy_status status = hy_impl_fragment_visit(visit, HY_IMPL_PEEK(root));
    visit->box = points;
    return status;
}

/* These two go around a call's copying, for the tuner, a profiler or the report. */
static inline double hy_impl_visit_start(const hy_impl_visit *visit) {
    if (HY_IMPL_USUALLY(!visit->halo->measured))
        return 0;
    hy_impl_range_push(&visit->halo->object.log, visit->direction == HY_IMPL_OUT ? "halyard:pack" : "halyard:unpack");
    return hy_impl_now();
}

static inline void hy_impl_visit_stop(const hy_impl_visit *visit, double start) {
    if (HY_IMPL_USUALLY(!visit->halo->measured))
        return;
    (void)HY_IMPL_ADD(&visit->halo->visiting, (int64_t)((hy_impl_now() - start) * 1e9));
    hy_impl_range_pop(&visit->halo->object.log);
}

#endif
