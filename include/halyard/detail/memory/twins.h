/* Twins are two short, strided moves of one shape, such as the opposite faces of a grid's fastest axis. Each item of a
 * face takes a cache line, and mostly the same line as its twin's. So the host runs the two in one loop. */
#ifndef HALYARD_DETAIL_MEMORY_TWINS_H
#define HALYARD_DETAIL_MEMORY_TWINS_H

#include "work.h"

/* That loop does not prefetch, which a longer move needs. */
#define HY_IMPL_TWIN_ITEMS 2048
/* A move looks for its twin among this many of the next. */
#define HY_IMPL_TWIN_DISTANCE 32

static inline void hy_impl_moves_swap(hy_impl_move *a, hy_impl_move *b) {
    const hy_impl_move first = *a;
    *a = *b;
    *b = first;
}

/* Puts the twins of a complete work at its front, pair by pair, and returns the other moves. Levels must keep their
 * order, so a work with several has no twins. */
HY_IMPL_COLD static inline hy_impl_move_range hy_impl_work_pair(hy_impl_work *work) {
    hy_impl_move *moves = work->moves.at;
    hy_impl_move_range rest = hy_impl_all_moves(work);
    const int64_t count = rest.count > 0 && moves[rest.count - 1].level == 0 ? rest.count : 0;
    for (int64_t k = 0; k < count; ++k) {
        const hy_impl_job *job = moves[k].job;
        const int64_t stop = hy_impl_min(k + 1 + HY_IMPL_TWIN_DISTANCE, count);
        int64_t twin = k + 1;
        if (!hy_impl_job_has_short_items(job) || job->items > HY_IMPL_TWIN_ITEMS)
            continue;
        while (twin < stop && moves[twin].job != job)
            ++twin;
        if (twin == stop)
            continue;
        hy_impl_moves_swap(&moves[k + 1], &moves[twin]);
        hy_impl_moves_swap(&moves[rest.first++], &moves[k]);
        hy_impl_moves_swap(&moves[rest.first++], &moves[++k]);
        rest.count -= 2;
        rest.bytes -= 2 * job->items * job->unit;
    }
    return rest;
}

/* Runs the twins among the first `count` moves. */
static inline void hy_impl_twins_run(const hy_impl_work *work, int64_t count, char *const *addresses) {
    for (int64_t k = 0; k < count; k += 2) {
        const hy_impl_move *moves[2] = {&work->moves.at[k], &work->moves.at[k + 1]};
        /* If only one is due, it takes both parts. */
        if (!hy_impl_move_due(moves[0], addresses))
            moves[0] = moves[1];
        if (!hy_impl_move_due(moves[1], addresses))
            moves[1] = moves[0];
        if (!hy_impl_move_due(moves[0], addresses))
            continue;
        hy_impl_copy_twins(moves[0]->job, hy_impl_anchored(moves[0]->to, moves[0]->anchors.to, addresses),
                           hy_impl_anchored(moves[0]->from, moves[0]->anchors.from, addresses),
                           hy_impl_anchored(moves[1]->to, moves[1]->anchors.to, addresses),
                           hy_impl_anchored(moves[1]->from, moves[1]->anchors.from, addresses));
    }
}

#endif
