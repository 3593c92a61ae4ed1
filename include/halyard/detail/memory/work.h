/* Running a work: shared among threads on the host, or through launch.h on a device. */
#ifndef HALYARD_DETAIL_MEMORY_WORK_H
#define HALYARD_DETAIL_MEMORY_WORK_H

#include "../base/gate.h"
#include "branches.h"
#include "launch.h"

/* Some consecutive moves of a work. */
typedef struct hy_impl_move_range {
    int64_t first, count, bytes;
} hy_impl_move_range;

static inline hy_impl_move_range hy_impl_all_moves(const hy_impl_work *work) {
    const hy_impl_move_range all = {0, work->moves.count, work->bytes};
    return all;
}

/* The same, ready to run on the host. */
typedef struct hy_impl_batch {
    const hy_impl_move *moves;
    int64_t count, bytes;
    char *const *addresses;
    hy_stores stores;
    int arrays, asks_ahead;
} hy_impl_batch;

static inline hy_impl_batch hy_impl_batch_of(const hy_impl_work *work, hy_impl_move_range moves, char *const *addresses,
                                             hy_stores stores) {
    const hy_impl_batch batch = {
        moves.count ? work->moves.at + moves.first : NULL, moves.count,  moves.bytes,     addresses,
        work->streams ? HY_STORES_STREAMING : stores,      work->arrays, work->asks_ahead};
    return batch;
}

static inline int hy_impl_batch_due(const hy_impl_batch *batch) {
    for (int64_t k = 0; k < batch->count; ++k)
        if (hy_impl_move_due(&batch->moves[k], batch->addresses))
            return 1;
    return 0;
}

/* The average job is run in slices of this size, all jobs in turn. Fields then share their indices in cache, and
 * links and faces the points that lie close. */
#define HY_IMPL_SLICE_BYTES 8192
/* A job whose slices would be smaller than this is run whole. */
#define HY_IMPL_SLIVER_BYTES 256

HY_IMPL_FORCE_INLINE static inline void hy_impl_move_run(const hy_impl_batch *batch, const hy_impl_move *move,
                                                         int64_t first, int64_t last) {
    if (first >= last || !hy_impl_move_due(move, batch->addresses))
        return;
    const hy_impl_job *job = move->job;
    char *to = hy_impl_anchored(move->to, move->anchors.to, batch->addresses);
    char *from = hy_impl_anchored(move->from, move->anchors.from, batch->addresses);
    if (job->rows == HY_IMPL_ROWS_FEW && last - first == job->items) {
        hy_impl_copy_few(job, to, from);
        return;
    }
    /* Any stores will do for a move that packs into a dense buffer. Its guard is the entry of its target. */
    const int tiles = batch->stores != HY_STORES_PLAIN && move->anchors.to == move->anchors.guard &&
                      job->unit <= HY_IMPL_TILE_BYTES / 8 && hy_impl_side_dense(job, &job->to);
    const int streams =
        batch->stores == HY_STORES_STREAMING &&
        (tiles || (job->rows == HY_IMPL_ROWS_DENSE && job->n[0] * job->unit >= HY_IMPL_STREAMED_ROW_BYTES));
    if (tiles && !(streams && hy_impl_job_streams(job, to)))
        hy_impl_job_run_tiled(job, to, from, first, last, streams);
    else
        hy_impl_job_run_at(job, to, from, first, last,
                           streams                              ? HY_IMPL_STREAMED
                           : batch->bytes >= HY_IMPL_BULK_BYTES ? HY_IMPL_UNCACHED
                                                                : HY_IMPL_CACHED);
}

/* A thread takes the same stretch of every job in every round, which is where a static schedule has left the points in
 * its cache. */
static inline void hy_impl_batch_run_slices(const hy_impl_batch *batch, int part, int parts) {
    const int64_t turn = batch->count * parts * HY_IMPL_SLICE_BYTES;
    const int64_t own = batch->count > 1 && batch->bytes >= 2 * turn ? batch->bytes / turn : 1, slices = own * parts;
    for (int64_t slice = part * own; slice < (part + 1) * own; ++slice) {
        for (int64_t k = 0; k < batch->count; ++k) {
            const hy_impl_move *move = &batch->moves[k];
            const hy_impl_job *job = move->job;
            const int64_t items = job->items;
            const int whole = job->serial || items * job->unit < slices * HY_IMPL_SLIVER_BYTES;
            /* Dense rows share nothing with other jobs, so a thread's slices of them stay together. */
            const int64_t together = !whole && job->rows == HY_IMPL_ROWS_DENSE ? own : 1;
            if (together > 1 && slice > part * own)
                continue;
            const int64_t step =
                whole ? items : hy_impl_round_up(hy_impl_ceil_div(items, slices), job->unit <= 64 ? 8 : 1);
            const int64_t first = !whole ? slice * step : slice == k * slices / batch->count ? 0 : items;
            hy_impl_move_run(batch, move, first, hy_impl_min(first + together * step, items));
        }
    }
}

/* The first move of a thread's stretch. All stretches have about as many bytes. */
static inline const hy_impl_move *hy_impl_batch_stretch(const hy_impl_batch *batch, int part, int parts) {
    if (part == 0 || part == parts)
        return batch->moves + (part == 0 ? 0 : batch->count);
    const int64_t start = batch->moves[batch->count - 1].stop - batch->bytes / parts * (parts - part);
    int64_t low = 0;
    for (int64_t high = batch->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (batch->moves[middle].stop <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return batch->moves + low;
}

/* With many blocks, a thread takes a stretch of the moves. So does a lone thread, if no job is worth slicing. */
static inline void hy_impl_batch_run_whole(const hy_impl_batch *given, int part, int parts) {
    const hy_impl_batch batch = *given; /* which no store can change */
    const hy_impl_move *move = hy_impl_batch_stretch(given, part, parts);
    for (const hy_impl_move *end = hy_impl_batch_stretch(given, part + 1, parts); move < end; ++move) {
        if (!hy_impl_move_due(move, batch.addresses))
            continue;
        const char *ahead = hy_impl_offset(batch.addresses[move->ahead.entry], move->ahead.first);
        for (int lines = move->ahead.count; lines > 0; lines -= 2, ahead = hy_impl_offset(ahead, 128)) {
            __builtin_prefetch(ahead, 0, 2);
            __builtin_prefetch(hy_impl_offset(ahead, 64), 0, 2);
        }
        if (batch.asks_ahead && move + 1 < end && hy_impl_move_due(move + 1, batch.addresses))
            hy_impl_job_ask_for(move[1].job, hy_impl_anchored(move[1].to, move[1].anchors.to, batch.addresses),
                                hy_impl_anchored(move[1].from, move[1].anchors.from, batch.addresses),
                                batch.stores == HY_STORES_STREAMING);
        hy_impl_move_run(&batch, move, 0, move->job->items);
    }
}

/* A hy_impl_task, for moves of one level. */
static HY_IMPL_APART void hy_impl_batch_run(void *work, int part, int parts) {
    const hy_impl_batch *batch = (const hy_impl_batch *)work;
    if ((batch->arrays >= 4 * parts && batch->count >= 4 * parts) ||
        (parts == 1 && batch->bytes < 2 * batch->count * HY_IMPL_SLICE_BYTES))
        hy_impl_batch_run_whole(batch, part, parts);
    else
        hy_impl_batch_run_slices(batch, part, parts);
    if (batch->stores == HY_STORES_STREAMING)
        hy_impl_stream_fence();
}

/* Runs one or more moves of one level on the calling thread. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_moves_run(const hy_impl_work *work, const hy_impl_move_range *moves,
                                                          char *const *addresses, hy_stores stores) {
    if (HY_IMPL_RARELY(moves->bytes >= HY_IMPL_SLICE_BYTES || stores != HY_STORES_PLAIN)) {
        hy_impl_batch batch = hy_impl_batch_of(work, *moves, addresses, stores);
        hy_impl_batch_run(&batch, 0, 1);
        return;
    }
    const hy_impl_move *move = work->moves.at + moves->first;
    for (int64_t left = moves->count; left != 0; --left, ++move)
        if (hy_impl_move_due(move, addresses))
            hy_impl_job_run_at(move->job, hy_impl_anchored(move->to, move->anchors.to, addresses),
                               hy_impl_anchored(move->from, move->anchors.from, addresses), 0, move->job->items,
                               HY_IMPL_CACHED);
}

/* By each packer in begin, for work of one level. A device has one packer. */
static inline void hy_impl_work_share(hy_impl_object *object, hy_impl_executor *exec, const hy_impl_workers *workers,
                                      const hy_impl_work *work, char *const *addresses, hy_stores stores) {
    const hy_impl_move_range all = hy_impl_all_moves(work);
    hy_impl_range_push(&object->log, "halyard:pack");
    if (hy_impl_on_device(exec)) {
        (void)hy_impl_object_fail(object, hy_impl_work_launch(exec, work, addresses));
    } else if (object->packers == 1 && all.count > 0) {
        hy_impl_moves_run(work, &all, addresses, stores);
    } else {
        hy_impl_batch batch = hy_impl_batch_of(work, all, addresses, stores);
        hy_impl_workers_share(workers, object->packers, hy_impl_batch_run, &batch);
    }
    hy_impl_range_pop(&object->log);
}

static HY_IMPL_APART void hy_impl_work_run_levels(hy_impl_object *object, const hy_impl_workers *workers, int threads,
                                                  const hy_impl_work *work, char *const *addresses) {
    const hy_impl_move *moves = work->moves.at;
    for (hy_impl_move_range level = hy_impl_all_moves(work); level.first < work->moves.count;
         level.first += level.count) {
        int parts = threads;
        if (moves[work->moves.count - 1].level > 0) {
            level.count = level.bytes = 0;
            for (int64_t k = level.first; k < work->moves.count && moves[k].level == moves[level.first].level;
                 ++k, ++level.count)
                level.bytes += hy_impl_move_bytes(&moves[k]);
            parts = (int)hy_impl_min(hy_impl_threads_for(object, workers, level.bytes), threads);
        }
        hy_impl_batch batch = hy_impl_batch_of(work, level, addresses, HY_STORES_PLAIN);
        if (parts == 1)
            hy_impl_moves_run(work, &level, addresses, HY_STORES_PLAIN);
        else if (hy_impl_batch_due(&batch))
            hy_impl_workers_run(object, workers, parts, hy_impl_batch_run, &batch);
    }
}

/* Runs a work level by level: by the leader in end, or without workers by whoever drives the round. At most `threads`
 * take part. */
static inline hy_status hy_impl_work_run(hy_impl_object *object, hy_impl_executor *exec, const hy_impl_workers *workers,
                                         int threads, const hy_impl_work *work, char *const *addresses) {
    const hy_impl_move_range all = hy_impl_all_moves(work);
    if (hy_impl_on_device(exec))
        return hy_impl_work_launch(exec, work, addresses);
    if (threads == 1 && all.count > 0 && work->moves.at[all.count - 1].level == 0)
        hy_impl_moves_run(work, &all, addresses, HY_STORES_PLAIN);
    else
        hy_impl_work_run_levels(object, workers, threads, work, addresses);
    return HY_OK;
}

/* A contribution that the user has written into a lent buffer, so that there is nothing to pack. */
static inline hy_status hy_impl_contribute_work(hy_impl_object *object, hy_impl_executor *exec, int64_t count,
                                                void *stream) {
    if (count == 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_gate_reserve(object, count));
    hy_status status = hy_impl_exec_refuse_capture(exec, stream);
    if (status == HY_OK)
        status = hy_impl_exec_join(exec, stream);
    (void)hy_impl_object_fail(object, status);
    hy_impl_keep_first(&status, hy_impl_gate_contributed(object, count));
    return status;
}

#endif
