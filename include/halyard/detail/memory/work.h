/* Work is a list of jobs. This runs it: shared among threads on the host, or as one kernel on a device. */
#ifndef HALYARD_DETAIL_MEMORY_WORK_H
#define HALYARD_DETAIL_MEMORY_WORK_H

#include "../base/gate.h"
#include "branches.h"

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
    int arrays;
} hy_impl_batch;

static inline hy_impl_batch hy_impl_batch_of(const hy_impl_work *work, hy_impl_move_range moves, char *const *addresses,
                                             hy_stores stores) {
    const hy_impl_batch batch = {
        moves.count ? work->moves.at + moves.first : NULL, moves.count, moves.bytes, addresses, stores, work->arrays};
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
    char *to = hy_impl_anchored(move->job.to.base, move->anchors.to, batch->addresses);
    char *from = hy_impl_anchored(move->job.from.base, move->anchors.from, batch->addresses);
    const int streams = move->tiles && batch->stores == HY_STORES_STREAMING;
    if (streams ? !hy_impl_job_streams(&move->job, to) : move->tiles && batch->stores == HY_STORES_TILED)
        hy_impl_job_run_tiled(&move->job, to, from, first, last, streams);
    else
        hy_impl_job_run_at(&move->job, to, from, first, last, streams);
}

/* A thread takes the same stretch of every job in every round, which is where a static schedule has left the points in
 * its cache. */
static inline void hy_impl_batch_run_slices(const hy_impl_batch *batch, int part, int parts) {
    const int64_t turn = batch->count * parts * HY_IMPL_SLICE_BYTES;
    const int64_t own = batch->count > 1 && batch->bytes >= 2 * turn ? batch->bytes / turn : 1, slices = own * parts;
    for (int64_t slice = part * own; slice < (part + 1) * own; ++slice) {
        for (int64_t k = 0; k < batch->count; ++k) {
            const hy_impl_move *move = &batch->moves[k];
            const int64_t items = move->job.items;
            const int whole = move->job.serial || items * move->job.unit < slices * HY_IMPL_SLIVER_BYTES;
            /* Dense rows share nothing with other jobs, so a thread's slices of them stay together. */
            const int64_t together = !whole && move->job.rows == HY_IMPL_ROWS_DENSE ? own : 1;
            if (together > 1 && slice > part * own)
                continue;
            const int64_t step =
                whole ? items : hy_impl_round_up(hy_impl_ceil_div(items, slices), move->job.unit <= 64 ? 8 : 1);
            const int64_t first = !whole ? slice * step : slice == k * slices / batch->count ? 0 : items;
            hy_impl_move_run(batch, move, first, hy_impl_min(first + together * step, items));
        }
    }
}

/* With many blocks, a thread takes a stretch of the moves. These are then too many to stay in cache. */
static inline void hy_impl_batch_run_whole(const hy_impl_batch *given, int part, int parts) {
    const hy_impl_batch batch = *given; /* which no store can change */
    const hy_impl_move *move = batch.moves + part * batch.count / parts;
    for (const hy_impl_move *end = batch.moves + (part + 1) * batch.count / parts; move < end; ++move) {
        for (size_t at = 0; at < sizeof *move; at += 64)
            __builtin_prefetch(hy_impl_offset(move, (int64_t)(16 * sizeof *move + at)));
        hy_impl_move_run(&batch, move, 0, move->job.items);
    }
}

/* A hy_impl_task, for moves of one level. */
static HY_IMPL_APART void hy_impl_batch_run(void *work, int part, int parts) {
    const hy_impl_batch *batch = (const hy_impl_batch *)work;
    if (batch->arrays >= 4 * parts && batch->count >= 4 * parts)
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
    for (const hy_impl_move *end = move + moves->count; move != end; ++move)
        if (hy_impl_move_due(move, addresses))
            hy_impl_job_run_at(&move->job, hy_impl_anchored(move->job.to.base, move->anchors.to, addresses),
                               hy_impl_anchored(move->job.from.base, move->anchors.from, addresses), 0, move->job.items,
                               0);
}

/* Deals out the blocks of one kernel. */
static inline void hy_impl_jobs_number(hy_impl_job *jobs, int64_t count) {
    for (int64_t k = 0, blocks = 0; k < count; ++k) {
        jobs[k].first_block = blocks;
        blocks += hy_impl_job_blocks(&jobs[k]);
    }
}

/* A captured round's jobs in device memory. The copy is no part of the graph. */
HY_IMPL_COLD static inline hy_status hy_impl_exec_keep_table(hy_impl_executor *exec, const hy_impl_job **out) {
    const int64_t bytes = exec->jobs.count * (int64_t)sizeof(hy_impl_job);
    uint64_t key = 0, word = 0;
    char *table = NULL;
    for (int64_t at = 0; at < bytes; at += 8) {
        memcpy(&word, (const char *)exec->jobs.at + at, sizeof word);
        key = hy_impl_hash(key, word);
    }
    HY_IMPL_TRY(hy_impl_exec_keep(exec, key, exec->device->spaces[HY_MEMORY_DEVICE], bytes, &table));
    *out = (const hy_impl_job *)(const void *)table;
    return hy_impl_copy_now(exec->log, exec->device, table, exec->jobs.at, bytes, exec->device->stream);
}

/* The executor's jobs in device memory. Rounds repeat, so a table that is already there usually matches. */
static inline hy_status hy_impl_exec_table(hy_impl_executor *exec, const hy_impl_job **out) {
    hy_impl_device_state *device_state = exec->device_state;
    const int64_t bytes = exec->jobs.count * (int64_t)sizeof(hy_impl_job);
    hy_impl_table *table = device_state->tables;
    while (table < device_state->tables + HY_IMPL_TABLES &&
           (table->count != exec->jobs.count || memcmp(table->host.data, exec->jobs.at, (size_t)bytes) != 0))
        ++table;
    if (table == device_state->tables + HY_IMPL_TABLES) {
        table = &device_state->tables[device_state->next_table];
        device_state->next_table = (device_state->next_table + 1) % HY_IMPL_TABLES;
        table->count = 0;
        HY_IMPL_TRY(table->loaded ? hy_impl_event_wait(exec->log, exec->device, table->loaded)
                                  : hy_impl_gpu_event_create(exec->log, exec->device, &table->loaded));

        HY_IMPL_TRY(hy_impl_buffer_fit(exec, &table->host, exec->device->spaces[HY_MEMORY_PINNED], bytes));
        HY_IMPL_TRY(hy_impl_buffer_fit(exec, &table->device, exec->device->spaces[HY_MEMORY_DEVICE], bytes));
        memcpy(table->host.data, exec->jobs.at, (size_t)bytes);
        HY_IMPL_TRY(hy_impl_exec_copy(exec, table->device.data, table->host.data, bytes));
        HY_IMPL_TRY(hy_impl_gpu_event_record(exec->log, exec->device, table->loaded, exec->stream));
        table->count = exec->jobs.count;
    }
    *out = (const hy_impl_job *)(const void *)table->device.data;
    return HY_OK;
}

/* One kernel for each level. */
static inline hy_status hy_impl_work_launch(hy_impl_executor *exec, const hy_impl_work *work, char *const *addresses) {
    hy_impl_jobs *jobs = &exec->jobs;
    const hy_impl_job *table = NULL;
    HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, *jobs, work->moves.count));
    jobs->count = 0;
    for (int64_t k = 0, first = 0; k < work->moves.count; ++k) {
        const hy_impl_move *move = &work->moves.at[k];
        jobs->at[jobs->count] = hy_impl_move_job(move, addresses);
        jobs->count += hy_impl_move_due(move, addresses);
        if (k + 1 == work->moves.count || move[1].level != move->level) {
            hy_impl_jobs_number(jobs->at + first, jobs->count - first);
            first = jobs->count;
        }
    }
    if (jobs->count > HY_IMPL_BATCH_JOBS)
        HY_IMPL_TRY(exec->captures ? hy_impl_exec_keep_table(exec, &table) : hy_impl_exec_table(exec, &table));
    for (int64_t first = 0, last = 1; first < jobs->count; first = last++) {
        while (last < jobs->count && jobs->at[last].first_block > 0)
            ++last;
        HY_IMPL_TRY(hy_impl_gpu_launch(exec->log, exec->device, jobs->at + first, table ? table + first : NULL,
                                       (int)(last - first), exec->stream));
    }
    return HY_OK;
}

/* By each packer in begin, for work of one level. A device has one packer. */
static inline void hy_impl_work_share(hy_impl_object *object, hy_impl_executor *exec, const hy_impl_workers *workers,
                                      const hy_impl_work *work, char *const *addresses, hy_stores stores) {
    const hy_impl_move_range all = hy_impl_all_moves(work);
    hy_impl_batch batch = hy_impl_batch_of(work, all, addresses, stores);
    hy_impl_range_push(&object->log, "halyard:pack");
    if (hy_impl_on_device(exec))
        (void)hy_impl_object_fail(object, hy_impl_work_launch(exec, work, addresses));
    else if (object->packers == 1 && all.count > 0)
        hy_impl_moves_run(work, &all, addresses, stores);
    else
        hy_impl_workers_share(workers, object->packers, hy_impl_batch_run, &batch);
    hy_impl_range_pop(&object->log);
}

/* Runs a work level by level: by the leader in end, or without workers by whoever drives the round. At most `threads`
 * take part. */
static inline hy_status hy_impl_work_run(hy_impl_object *object, hy_impl_executor *exec, const hy_impl_workers *workers,
                                         int threads, const hy_impl_work *work, char *const *addresses) {
    if (hy_impl_on_device(exec))
        return hy_impl_work_launch(exec, work, addresses);
    const hy_impl_move *moves = work->moves.at;
    for (hy_impl_move_range level = hy_impl_all_moves(work); level.first < work->moves.count;
         level.first += level.count) {
        int parts = threads;
        if (moves[work->moves.count - 1].level > 0) {
            level.count = level.bytes = 0;
            for (int64_t k = level.first; k < work->moves.count && moves[k].level == moves[level.first].level;
                 ++k, ++level.count)
                level.bytes += moves[k].job.items * moves[k].job.unit;
            parts = (int)hy_impl_min(hy_impl_threads_for(object, workers, level.bytes), threads);
        }
        hy_impl_batch batch = hy_impl_batch_of(work, level, addresses, HY_STORES_PLAIN);
        if (parts == 1)
            hy_impl_moves_run(work, &level, addresses, HY_STORES_PLAIN);
        else if (hy_impl_batch_due(&batch))
            hy_impl_workers_run(object, workers, parts, hy_impl_batch_run, &batch);
    }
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

/* The jobs of a contribution on a device, launched in handfuls on its stream. */
typedef struct hy_impl_job_queue {
    hy_impl_executor *exec;
    void *stream;
    int count;
    hy_impl_job jobs[HY_IMPL_BATCH_JOBS];
} hy_impl_job_queue;

static inline hy_status hy_impl_job_queue_flush(hy_impl_job_queue *job_queue) {
    const int count = job_queue->count;
    job_queue->count = 0;
    hy_impl_jobs_number(job_queue->jobs, count);
    return count ? hy_impl_gpu_launch(job_queue->exec->log, job_queue->exec->device, job_queue->jobs, NULL, count,
                                      job_queue->stream)
                 : HY_OK;
}

static inline hy_status hy_impl_job_queue_add(hy_impl_job_queue *job_queue, const hy_impl_work *work,
                                              char *const *addresses) {
    for (int64_t k = 0; k < work->moves.count; ++k) {
        job_queue->jobs[job_queue->count++] = hy_impl_move_job(&work->moves.at[k], addresses);
        if (job_queue->count == HY_IMPL_BATCH_JOBS)
            HY_IMPL_TRY(hy_impl_job_queue_flush(job_queue));
    }
    return HY_OK;
}

#endif
