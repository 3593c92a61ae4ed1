/* Contributions: each packs the sent points that it covers, while they are still in cache. */
#ifndef HALYARD_DETAIL_HALO_CONTRIBUTE_H
#define HALYARD_DETAIL_HALO_CONTRIBUTE_H

#include "packers.h"
#include "send_early.h"

/* The points that may be contributed: a block's own cells, or what all the fields have. */
static inline hy_box hy_impl_domain_of(const hy_halo *halo, int64_t block) {
    hy_box domain = {{0, 0, 0, 0}, {0, 0, 0, 0}};
    if (halo->pattern->is_grid)
        return halo->pattern->blocks.at[block].cells;
    int64_t stop = 0;
    for (int64_t f = 0; f < halo->schedule->fields.count; ++f) {
        const hy_field *field = &halo->schedule->fields.at[f];
        const int64_t first = -hy_impl_max(field->origin[0], 0), points = field->points - field->origin[0];
        domain.first[0] = f == 0 ? first : hy_impl_max(domain.first[0], first);
        stop = f == 0 ? points : hy_impl_min(stop, points);
    }
    domain.count[0] = hy_impl_max(stop - domain.first[0], 0);
    return domain;
}

/* Those of all blocks. */
static inline int64_t hy_impl_domain_points(const hy_halo *halo) {
    return halo->pattern->is_grid ? halo->pattern->cells : hy_impl_domain_of(halo, 0).count[0];
}

/* For the option `check`. */
HY_IMPL_COLD static inline hy_status hy_impl_contributions_watch(hy_halo *halo) {
    const int64_t points = hy_impl_times(hy_impl_domain_points(halo), halo->schedule->fields.count);
    HY_IMPL_TRY(HY_IMPL_RESERVE(&halo->object.log, halo->seen, points + 1));
    memset(halo->seen.at, 0, (size_t)points);
    return HY_OK;
}

static inline hy_status hy_impl_contributions_open(hy_halo *halo) {
    hy_impl_early_open(halo);
    return halo->object.log.options.check == HY_ON ? hy_impl_contributions_watch(halo) : HY_OK;
}

/* The k-th point of a box, as a place in `seen`. A staggered point or a guard cell counts as the nearest cell. */
static inline int64_t hy_impl_seen_place(int dims, const hy_box *domain, const hy_box *box, int64_t k) {
    int64_t place = 0, step = 1;
    for (int axis = dims - 1; axis >= 0; k /= box->count[axis], step *= domain->count[axis--])
        place += step * hy_impl_min(hy_impl_max(box->first[axis] + k % box->count[axis] - domain->first[axis], 0),
                                    domain->count[axis] - 1);
    return place;
}

HY_IMPL_COLD static inline void hy_impl_say_point(hy_halo *halo, int64_t block, int64_t place, const char *fault) {
    const int dims = halo->pattern->dims;
    const hy_box domain = hy_impl_domain_of(halo, block);
    int64_t at[HY_MAX_DIMS] = {0, 0, 0, 0};
    hy_impl_text text;
    hy_impl_text_clear(&text);
    for (int axis = dims - 1; axis >= 0; place /= domain.count[axis--])
        at[axis] = domain.first[axis] + place % domain.count[axis];
    for (int axis = 0; axis < dims; ++axis)
        hy_impl_text_add(&text, "%s%lld", axis ? ", " : dims > 1 ? "(" : "", (long long)at[axis]);
    hy_impl_text_add(&text, "%s", dims > 1 ? ")" : "");
    if (halo->pattern->blocks.count > 1)
        hy_impl_text_add(&text, " of block %lld", (long long)block);
    hy_impl_say(&halo->object.log, HY_ERR_MISMATCH, "point %s %s; contribute every point once", text.line, fault);
}

static inline unsigned char *hy_impl_seen_of(const hy_halo *halo, int64_t f, int64_t block) {
    return halo->seen.at + f * hy_impl_domain_points(halo) +
           (halo->pattern->is_grid ? halo->pattern->blocks.at[block].cells_before : 0);
}

static inline hy_status hy_impl_contribution_mark(hy_halo *halo, int64_t f, int64_t block, const hy_box *box,
                                                  int64_t points) {
    const hy_box domain = hy_impl_domain_of(halo, block);
    unsigned char *seen = hy_impl_seen_of(halo, f, block);
    for (int64_t k = 0; k < points; ++k) {
        const int64_t place = hy_impl_seen_place(halo->pattern->dims, &domain, box, k);
        /* Relaxed: the count of work carries the marks to the thread that issues. */
        if (__atomic_exchange_n(&seen[place], 1, __ATOMIC_RELAXED)) {
            if (hy_impl_object_fail(&halo->object, HY_ERR_MISMATCH))
                hy_impl_say_point(halo, block, place, "was contributed twice");
            return HY_ERR_MISMATCH;
        }
    }
    return HY_OK;
}

/* Names a sent point that nobody contributed; returns 0 if there is none. */
HY_IMPL_COLD static inline int hy_impl_say_missing_point(hy_halo *halo) {
    for (int64_t f = 0; f < halo->schedule->fields.count; ++f) {
        const hy_impl_view *view = halo->schedule->views.at[f];
        const hy_impl_end *end = &(view->base ? view->base : view)->ends[HY_IMPL_OWNERS];
        for (int64_t k = 0; k < end->pieces.count; ++k) {
            const hy_impl_piece *piece = &end->pieces.at[k];
            const hy_box domain = hy_impl_domain_of(halo, piece->block);
            for (int64_t position = 0; position < piece->count; ++position) {
                const int64_t place = piece->list
                                          ? hy_impl_piece_index(piece, position) - domain.first[0]
                                          : hy_impl_seen_place(halo->pattern->dims, &domain, &piece->box, position);
                if (!HY_IMPL_PEEK(&hy_impl_seen_of(halo, f, piece->block)[place])) {
                    hy_impl_say_point(halo, piece->block, place, "is sent but was never contributed");
                    return 1;
                }
            }
        }
    }
    return 0;
}

/* When the round is issued: a total that adds up may still have missed points that are sent. */
static HY_IMPL_APART void hy_impl_contributions_close(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    const hy_status verdict = hy_impl_verdict(object);
    if (verdict != HY_OK && (verdict != HY_ERR_MISMATCH || HY_IMPL_PEEK(&object->contributed) >= object->total))
        return;
    const int64_t sent = hy_impl_schedule_values(halo->schedule, HY_IMPL_OUT, 0, halo->peer_count);
    /* Acquire: what a contribution beyond the total has packed. If any adds later, the round fails and takes that too.
     */
    const int64_t covered = hy_impl_tally_take(&halo->copied[HY_IMPL_OUT]);
    if (covered != sent && object->log.options.check == HY_ON && hy_impl_say_missing_point(halo))
        (void)hy_impl_object_fail(object, HY_ERR_MISMATCH);
    else if (covered != sent)
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                           "the contributions reached their total but covered %lld of the %lld values that are sent; "
                           "correct the total, and set HALYARD_CHECK=1 to name the point",
                           (long long)covered, (long long)sent);
}

static inline hy_status hy_impl_contribution_copy(hy_impl_visit *visit, const hy_impl_fragment *fragment) {
    const hy_impl_port *port = &visit->halo->port;
    return hy_impl_on_device(&port->exec)
               ? hy_impl_job_queue_add((hy_impl_job_queue *)visit->target, &fragment->work, port->addresses)
               : hy_impl_fragment_run(visit, fragment);
}

static inline hy_status hy_impl_contribute_pack(hy_impl_visit *visit, int64_t last, const hy_box *domain,
                                                const hy_box *box) {
    hy_halo *halo = visit->halo;
    hy_impl_job_queue *job_queue = (hy_impl_job_queue *)visit->target;
    HY_IMPL_TRY(hy_impl_exec_branch(job_queue->exec, job_queue->stream));
    /* The outermost cells bring the staggered points and the guard cells beyond them. */
    for (int axis = 0; axis < halo->pattern->dims && halo->pattern->is_grid; ++axis) {
        const int64_t below = box->first[axis] == domain->first[axis] ? HY_IMPL_LIMIT : 0;
        visit->box.first[axis] -= below;
        visit->box.count[axis] +=
            below + (hy_impl_box_stop(box, axis) == hy_impl_box_stop(domain, axis) ? HY_IMPL_LIMIT : 0);
    }
    for (; visit->field < last; ++visit->field)
        HY_IMPL_TRY(hy_impl_fragments_visit(visit));
    if (!hy_impl_on_device(job_queue->exec))
        return HY_OK;
    HY_IMPL_TRY(hy_impl_job_queue_flush(job_queue));
    return hy_impl_exec_join(job_queue->exec, job_queue->stream);
}

/* For fields [first, last). `box` has one axis for links; NULL is all of the block. */
static inline hy_status hy_impl_contribute_points(hy_halo *halo, int64_t first, int64_t last, int block,
                                                  const hy_box *box, void *stream) {
    hy_impl_object *object = &halo->object;
    const hy_box domain = hy_impl_domain_of(halo, block);
    box = box ? box : &domain;
    int64_t points = 1;
    for (int axis = 0; axis < halo->pattern->dims; ++axis)
        points &= box->count[axis] != 0;
    if (points == 0)
        return HY_OK;
    for (int axis = 0; axis < halo->pattern->dims; points *= box->count[axis++]) {
        if (box->first[axis] < domain.first[axis] || box->count[axis] < 0 || box->count[axis] > domain.count[axis] ||
            box->first[axis] > hy_impl_box_stop(&domain, axis) - box->count[axis]) {
            HY_IMPL_FAIL_ROUND(object, HY_ERR_ARGUMENT,
                               "a contribution of %lld points from %lld along axis %d is negative or outside the %lld "
                               "that there are; count from the rank's first point",
                               (long long)box->count[axis], (long long)box->first[axis], axis,
                               (long long)domain.count[axis]);
            return HY_ERR_ARGUMENT;
        }
    }
    for (int64_t f = first; f < last && object->log.options.check == HY_ON; ++f)
        HY_IMPL_TRY(hy_impl_contribution_mark(halo, f, block, box, points));
    hy_impl_job_queue job_queue;
    job_queue.exec = &halo->port.exec;
    job_queue.stream = stream;
    job_queue.count = 0;
    hy_impl_visit visit = {halo, HY_IMPL_OUT, first, block, *box, hy_impl_contribution_copy, &job_queue, 0, 0, -1};
    hy_status status = hy_impl_packers_enter(halo);
    const double start = hy_impl_visit_start(&visit);
    if (status == HY_OK)
        status = hy_impl_contribute_pack(&visit, last, &domain, box);
    hy_impl_visit_stop(&visit, start);
    hy_impl_prefetch_to_write(&object->contributed); /* while the packing's stores drain */
    if (visit.copied > 0)
        hy_impl_tally_add(&halo->copied[HY_IMPL_OUT], visit.copied);
    hy_impl_packers_leave(halo);
    if (HY_IMPL_RARELY(visit.repeated) && status == HY_OK) {
        status = HY_ERR_MISMATCH;
        HY_IMPL_FAIL_ROUND(object, status,
                           "a point that is sent was contributed twice; contribute every point once, and set "
                           "HALYARD_CHECK=1 to name it");
    }
    (void)hy_impl_object_fail(object, status);
    if (halo->sends_early)
        hy_impl_keep_first(&status, hy_impl_early_send(halo, points));
    hy_impl_keep_first(&status, hy_impl_gate_contributed(object, points));
    return status;
}

#endif
