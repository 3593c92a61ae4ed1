/* A work is a list of moves: jobs whose addresses are filled in when they run. */
#ifndef HALYARD_DETAIL_MEMORY_MOVES_H
#define HALYARD_DETAIL_MEMORY_MOVES_H

#include "executor.h"

/* Addresses change from round to round, so a job's bases may be offsets from entries of the round's address table. */
typedef struct hy_impl_anchors {
    int to, from; /* the entries; -1 where the base is an address */
    int guard;    /* the job is skipped in a round in which this entry is NULL; -1 for never */
} hy_impl_anchors;

/* Cache lines of an array. `first` is an offset from the array's entry of the address table. */
typedef struct hy_impl_lines {
    int64_t first;
    int entry, count;
} hy_impl_lines;

typedef struct hy_impl_move {
    char *to, *from;        /* the job's bases */
    const hy_impl_job *job; /* one of the work's */
    hy_impl_anchors anchors;
    int level;           /* moves of one level have no target in common */
    hy_impl_lines ahead; /* to prefetch for later moves */
    int64_t stop;        /* the bytes of the work, once this move was added */
} hy_impl_move;

/* Blocks of one size have thousands of moves but few shapes, so moves share their jobs, which have no bases. */
typedef struct hy_impl_work {
    HY_IMPL_VECTOR(hy_impl_move) moves; /* by level */
    hy_impl_jobs jobs;
    int64_t bytes;
    int arrays;     /* of each field, if it has blocks */
    int streams;    /* dense targets and long rows are written past the cache, whatever the round's stores */
    int asks_ahead; /* each move prefetches the rows of the next; for strided moves only */
    int last_alone; /* the last move has the last job to itself */
} hy_impl_work;

/* A new move looks for its job among this many of the latest. */
#define HY_IMPL_RECENT_JOBS 32

static inline void hy_impl_work_clear(hy_impl_work *work) {
    work->moves.count = work->jobs.count = work->bytes = 0;
    work->streams = 0;
}

HY_IMPL_COLD static inline void hy_impl_work_free(hy_impl_work *work) {
    free(work->moves.at);
    free(work->jobs.at);
}

static inline int64_t hy_impl_move_bytes(const hy_impl_move *move) {
    return move->job->items * move->job->unit;
}

static inline hy_impl_job hy_impl_move_job(const hy_impl_move *move) {
    hy_impl_job job = *move->job;
    job.to.base = move->to;
    job.from.base = move->from;
    return job;
}

HY_IMPL_COLD static inline hy_status hy_impl_work_grow_jobs(hy_impl_log *log, hy_impl_work *work) {
    const uintptr_t before = (uintptr_t)work->jobs.at;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, work->jobs, work->jobs.count + 1));
    for (hy_impl_move *move = work->moves.at; move < HY_IMPL_END(work->moves); ++move)
        move->job = work->jobs.at + ((uintptr_t)move->job - before) / sizeof(hy_impl_job);
    return HY_OK;
}

/* A flat copy that continues the last move takes its place, as one with it. */
static inline hy_status hy_impl_work_add(hy_impl_log *log, hy_impl_work *work, const hy_impl_job *job,
                                         hy_impl_anchors anchors, int level) {
    if (job->items == 0)
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, work->moves, work->moves.count + 1));
    HY_IMPL_TRY(work->jobs.count < work->jobs.capacity ? HY_OK : hy_impl_work_grow_jobs(log, work));
    const hy_impl_move *last = work->moves.count > 0 ? &work->moves.at[work->moves.count - 1] : NULL;
    hy_impl_job made = *job;
    if (last && memcmp(&last->anchors, &anchors, sizeof anchors) == 0 && last->level == level) {
        hy_impl_job longer = hy_impl_move_job(last);
        if (hy_impl_job_extend(&longer, job)) {
            made = longer;
            --work->moves.count;
            work->jobs.count -= work->last_alone;
        }
    }
    hy_impl_move move = {made.to.base, made.from.base, NULL, anchors, level, {0, 0, 0}, 0};
    made.to.base = made.from.base = NULL;
    for (int64_t k = work->jobs.count - 1; k >= hy_impl_max(work->jobs.count - HY_IMPL_RECENT_JOBS, 0) && !move.job;
         --k)
        if (work->jobs.at[k].items == made.items &&
            memcmp((const char *)&work->jobs.at[k], (const char *)&made, sizeof made) == 0)
            move.job = &work->jobs.at[k];
    work->last_alone = !move.job;
    if (work->last_alone) {
        work->jobs.at[work->jobs.count] = made;
        move.job = &work->jobs.at[work->jobs.count++];
    }
    move.stop = work->bytes += job->items * job->unit;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): room was reserved above. */
    work->moves.at[work->moves.count++] = move;
    return HY_OK;
}

/* Appends a move that is like an earlier one, which is not flat, but between other arrays. */
static inline hy_status hy_impl_work_repeat(hy_impl_log *log, hy_impl_work *work, int64_t earlier, int to, int from,
                                            int level) {
    hy_impl_move move = work->moves.at[earlier];
    move.anchors.to = to;
    move.anchors.from = from;
    move.level = level;
    move.stop = work->bytes + hy_impl_move_bytes(&move);
    HY_IMPL_PUSH(log, work->moves, move);
    work->bytes = move.stop;
    work->last_alone = 0;
    return HY_OK;
}

/* Below this, a round's ghosts are likely to be in cache already. */
#define HY_IMPL_CACHED_BYTES ((int64_t)1 << 19)
/* A block is prefetched whole if it has at most this many bytes, and its moves write a quarter of them or more. */
#define HY_IMPL_SMALL_BLOCK_BYTES 32768

/* Sets *lines to all that the moves from `first` on write of one array, if that is a small block. Returns the first
 * move with another target. */
static inline int64_t hy_impl_work_find_block(const hy_impl_work *work, int64_t first, hy_impl_lines *lines) {
    const hy_impl_move *moves = work->moves.at;
    int64_t k = first, low = INT64_MAX, high = INT64_MIN, bytes = 0;
    for (; k < work->moves.count && moves[k].anchors.to == moves[first].anchors.to; ++k) {
        const hy_impl_job *job = moves[k].job;
        int64_t bounds[2] = {(int64_t)(uintptr_t)moves[k].to, (int64_t)(uintptr_t)moves[k].to + job->unit};
        for (int d = 0; d < job->dims; ++d)
            bounds[job->to.stride[d] > 0] += (job->n[d] - 1) * job->to.stride[d];
        low = hy_impl_min(low, bounds[0]);
        high = hy_impl_max(high, bounds[1]);
        bytes += job->items * job->unit;
    }
    lines->first = low;
    lines->entry = moves[first].anchors.to;
    lines->count = high - low <= hy_impl_min(4 * bytes, HY_IMPL_SMALL_BLOCK_BYTES) ? (int)((high - low) / 64 + 1) : 0;
    return k;
}

/* For moves that fill the ghosts of many blocks. A small block's rows are too short for the hardware to prefetch, so
 * the moves of each block share the prefetching of the next. Asking for all of it at once gains nothing. */
static inline void hy_impl_work_look_ahead(hy_impl_work *work) {
    for (int64_t before = 0, first = 0, next = 0; first < work->moves.count && work->bytes >= HY_IMPL_CACHED_BYTES;
         before = first, first = next) {
        hy_impl_lines lines;
        next = hy_impl_work_find_block(work, first, &lines);
        for (int64_t k = before; k < first; ++k) {
            hy_impl_lines *share = &work->moves.at[k].ahead;
            *share = lines;
            share->count = lines.count / (int)(first - k);
            lines.first += 64 * (int64_t)share->count;
            lines.count -= share->count;
        }
    }
}

static inline int hy_impl_move_due(const hy_impl_move *move, char *const *addresses) {
    return move->anchors.guard < 0 || addresses[move->anchors.guard];
}

static inline char *hy_impl_anchored(char *base, int entry, char *const *addresses) {
    return entry < 0 ? base : hy_impl_offset(addresses[entry], (int64_t)(uintptr_t)base);
}

/* The move's job, with this round's addresses. */
static inline hy_impl_job hy_impl_move_anchored(const hy_impl_move *move, char *const *addresses) {
    hy_impl_job job = *move->job;
    job.to.base = hy_impl_anchored(move->to, move->anchors.to, addresses);
    job.from.base = hy_impl_anchored(move->from, move->anchors.from, addresses);
    return job;
}

#endif
