/* A work is a list of moves: jobs whose addresses are filled in when they run. */
#ifndef HALYARD_DETAIL_MEMORY_MOVES_H
#define HALYARD_DETAIL_MEMORY_MOVES_H

#include "executor.h"

/* Addresses change from round to round, so a job's bases may be offsets from entries of the round's address table. */
typedef struct hy_impl_anchors {
    int to, from; /* the entries; -1 where the base is an address */
    int guard;    /* the job is skipped in a round in which this entry is NULL; -1 for never */
} hy_impl_anchors;

typedef struct hy_impl_move {
    hy_impl_job job;
    hy_impl_anchors anchors;
    int tiles; /* the target is a dense buffer, so any stores will do */
    int level; /* moves of one level have no target in common */
} hy_impl_move;

typedef struct hy_impl_work {
    HY_IMPL_VECTOR(hy_impl_move) moves; /* by level */
    int64_t bytes;
    int arrays; /* of each field, if it has blocks */
} hy_impl_work;

static inline void hy_impl_work_clear(hy_impl_work *work) {
    work->moves.count = 0;
    work->bytes = 0;
}

/* A move is taken to pack if its guard is the entry of its target. */
static inline hy_status hy_impl_work_add(hy_impl_log *log, hy_impl_work *work, const hy_impl_job *job,
                                         hy_impl_anchors anchors, int level) {
    hy_impl_move *last = work->moves.count > 0 ? &work->moves.at[work->moves.count - 1] : NULL;
    work->bytes += job->items * job->unit;
    if (job->items == 0 || (last && memcmp(&last->anchors, &anchors, sizeof anchors) == 0 && last->level == level &&
                            hy_impl_job_extend(&last->job, job)))
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, work->moves, work->moves.count + 1));
    hy_impl_move *move = &work->moves.at[work->moves.count++];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): room was reserved above. */
    move->job = *job;
    move->anchors = anchors;
    move->tiles =
        anchors.to == anchors.guard && job->unit <= HY_IMPL_TILE_BYTES / 8 && hy_impl_side_dense(job, &job->to);
    move->level = level;
    return HY_OK;
}

static inline int hy_impl_move_due(const hy_impl_move *move, char *const *addresses) {
    return move->anchors.guard < 0 || addresses[move->anchors.guard];
}

static inline char *hy_impl_anchored(char *base, int entry, char *const *addresses) {
    return entry < 0 ? base : hy_impl_offset(addresses[entry], (int64_t)(uintptr_t)base);
}

/* The move's job, with this round's addresses. */
static inline hy_impl_job hy_impl_move_job(const hy_impl_move *move, char *const *addresses) {
    hy_impl_job job = move->job;
    job.to.base = hy_impl_anchored(job.to.base, move->anchors.to, addresses);
    job.from.base = hy_impl_anchored(job.from.base, move->anchors.from, addresses);
    return job;
}

#endif
