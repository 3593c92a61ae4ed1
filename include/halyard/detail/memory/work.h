/* Work is a list of jobs. This runs it: shared among threads on the host, or as one kernel on a device. */
#ifndef HALYARD_DETAIL_MEMORY_WORK_H
#define HALYARD_DETAIL_MEMORY_WORK_H

#include "../base/gate.h"
#include "executor.h"

/* A job that may have one side in a buffer whose address changes from round to round. */
typedef struct hy_impl_move {
    hy_impl_job job;
    int buffer; /* its place in the round's list of addresses, or -1; that side's base is an offset */
    int packs;  /* the buffer is the target */
    int tiles;  /* the target is dense, so any stores will do */
    int stage;  /* moves of one stage have no target in common */
} hy_impl_move;

typedef struct hy_impl_work {
    HY_IMPL_VECTOR(hy_impl_move) moves; /* by stage */
    int64_t bytes;
} hy_impl_work;

static inline void hy_impl_work_clear(hy_impl_work *work) {
    work->moves.count = 0;
    work->bytes = 0;
}

static inline hy_status hy_impl_work_add(hy_impl_log *log, hy_impl_work *work, const hy_impl_job *job, int buffer,
                                         int packs, int stage) {
    hy_impl_move *last = work->moves.count > 0 ? &work->moves.at[work->moves.count - 1] : NULL;
    work->bytes += job->items * job->unit;
    if (job->items == 0 ||
        (last && last->buffer == buffer && last->stage == stage && hy_impl_job_extend(&last->job, job)))
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, work->moves, work->moves.count + 1));
    hy_impl_move *move = &work->moves.at[work->moves.count++];
    move->job = *job;
    move->buffer = buffer;
    move->packs = packs;
    move->tiles = packs && job->unit <= HY_IMPL_TILE_BYTES / 8 && hy_impl_side_dense(job, &job->to);
    move->stage = stage;
    return HY_OK;
}

/* Returns 0 if the move's buffer has no address in this round, because its data travels in place. */
static inline int hy_impl_move_bases(const hy_impl_move *move, char *const *buffers, char **to, char **from) {
    *to = move->job.to.base;
    *from = move->job.from.base;
    if (move->buffer < 0)
        return 1;
    char **side = move->packs ? to : from;
    *side = hy_impl_offset(buffers[move->buffer], (int64_t)(uintptr_t)*side);
    return buffers[move->buffer] != NULL;
}

/* Whether any move is left to do. */
static inline int hy_impl_work_due(const hy_impl_work *work, char *const *buffers) {
    for (int64_t k = 0; k < work->moves.count; ++k)
        if (work->moves.at[k].buffer < 0 || buffers[work->moves.at[k].buffer])
            return 1;
    return 0;
}

/* Consecutive moves, for the host. */
typedef struct hy_impl_batch {
    const hy_impl_move *moves;
    int64_t count, bytes;
    char *const *buffers;
    hy_stores stores;
} hy_impl_batch;

static inline hy_impl_batch hy_impl_batch_of(const hy_impl_work *work, char *const *buffers, hy_stores stores) {
    const hy_impl_batch batch = {work->moves.at, work->moves.count, work->bytes, buffers, stores};
    return batch;
}

/* The average job is run in slices of this size, all jobs in turn. Fields then share their indices in cache, and
 * links and faces the points that lie close. */
#define HY_IMPL_SLICE_BYTES 8192
/* A job whose slices would be smaller than this is run whole. */
#define HY_IMPL_SLIVER_BYTES 256

HY_IMPL_FORCE_INLINE static inline void hy_impl_move_run(const hy_impl_batch *batch, const hy_impl_move *move,
                                                         int64_t first, int64_t last) {
    char *to = NULL, *from = NULL;
    if (first >= last || !hy_impl_move_bases(move, batch->buffers, &to, &from))
        return;
    const int streams = move->tiles && batch->stores == HY_STORES_STREAMING;
    if (streams ? !hy_impl_job_streams(&move->job, to) : move->tiles && batch->stores == HY_STORES_TILED)
        hy_impl_job_run_tiled(&move->job, to, from, first, last, streams);
    else
        hy_impl_job_run_at(&move->job, to, from, first, last, streams);
}

/* A hy_impl_task, for moves of one stage. A thread takes the same stretch of every job in every round, which is where
 * a static schedule has left the points in its cache. */
static inline void hy_impl_batch_run(void *work, int part, int parts) {
    const hy_impl_batch *batch = (const hy_impl_batch *)work;
    if (parts == 1 && batch->bytes < HY_IMPL_SLICE_BYTES && batch->stores != HY_STORES_STREAMING) {
        for (int64_t k = 0; k < batch->count; ++k)
            hy_impl_move_run(batch, &batch->moves[k], 0, batch->moves[k].job.items);
        return;
    }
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
    if (batch->stores == HY_STORES_STREAMING)
        hy_impl_stream_fence();
}

/* Deals out the blocks of one kernel. */
static inline void hy_impl_jobs_number(hy_impl_job *jobs, int64_t count) {
    for (int64_t k = 0, blocks = 0; k < count; ++k) {
        jobs[k].first_block = blocks;
        blocks += hy_impl_job_blocks(&jobs[k]);
    }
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

/* One kernel for each stage. */
static inline hy_status hy_impl_work_launch(hy_impl_executor *exec, const hy_impl_work *work, char *const *buffers) {
    hy_impl_jobs *jobs = &exec->jobs;
    const hy_impl_job *table = NULL;
    HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, *jobs, work->moves.count));
    jobs->count = 0;
    for (int64_t k = 0, first = 0; k < work->moves.count; ++k) {
        const hy_impl_move *move = &work->moves.at[k];
        hy_impl_job *job = &jobs->at[jobs->count];
        *job = move->job;
        jobs->count += hy_impl_move_bases(move, buffers, &job->to.base, &job->from.base);
        if (k + 1 == work->moves.count || move[1].stage != move->stage) {
            hy_impl_jobs_number(jobs->at + first, jobs->count - first);
            first = jobs->count;
        }
    }
    if (jobs->count > HY_IMPL_BATCH_JOBS)
        HY_IMPL_TRY(hy_impl_exec_table(exec, &table));
    for (int64_t first = 0, last = 1; first < jobs->count; first = last++) {
        while (last < jobs->count && jobs->at[last].first_block > 0)
            ++last;
        HY_IMPL_TRY(hy_impl_gpu_launch(exec->log, exec->device, jobs->at + first, table ? table + first : NULL,
                                       (int)(last - first), exec->stream));
    }
    return HY_OK;
}

/* By each packer in begin, for work of one stage. A device has one packer. */
static inline void hy_impl_work_share(hy_impl_object *object, hy_impl_executor *exec, const hy_impl_workers *workers,
                                      const hy_impl_work *work, char *const *buffers, hy_stores stores) {
    hy_impl_batch batch = hy_impl_batch_of(work, buffers, stores);
    hy_impl_range_push(&object->log, "halyard:pack");
    if (hy_impl_on_device(exec))
        (void)hy_impl_object_fail(object, hy_impl_work_launch(exec, work, buffers));
    else
        hy_impl_workers_share(workers, object->packers, hy_impl_batch_run, &batch);
    hy_impl_range_pop(&object->log);
}

/* By the leader in end, or with no workers by whoever drives the round. At most `threads` take part. */
static inline hy_status hy_impl_work_run(hy_impl_object *object, hy_impl_executor *exec, const hy_impl_workers *workers,
                                         int threads, const hy_impl_work *work, char *const *buffers) {
    if (hy_impl_on_device(exec))
        return hy_impl_work_launch(exec, work, buffers);
    if (!hy_impl_work_due(work, buffers))
        return HY_OK;
    hy_impl_batch batch = hy_impl_batch_of(work, buffers, HY_STORES_PLAIN);
    if (work->moves.at[work->moves.count - 1].stage == 0) {
        hy_impl_workers_run(object, workers, threads, hy_impl_batch_run, &batch);
        return HY_OK;
    }
    for (int64_t first = 0; first < work->moves.count; first += batch.count) {
        batch.moves = work->moves.at + first;
        batch.count = batch.bytes = 0;
        for (; first + batch.count < work->moves.count && batch.moves[batch.count].stage == batch.moves->stage;
             ++batch.count)
            batch.bytes += batch.moves[batch.count].job.items * batch.moves[batch.count].job.unit;
        const int parts = hy_impl_threads_for(object, workers, batch.bytes);
        hy_impl_workers_run(object, workers, (int)hy_impl_min(parts, threads), hy_impl_batch_run, &batch);
    }
    return HY_OK;
}

/* A contribution that the user has written into a lent buffer, so that there is nothing to pack. */
static inline hy_status hy_impl_contribute_work(hy_impl_object *object, hy_impl_executor *exec, int64_t count,
                                                void *stream) {
    if (count == 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_gate_reserve(object, count));
    hy_status status = exec->device ? hy_impl_refuse_capture(exec->log, exec->device, stream) : HY_OK;
    if (status == HY_OK)
        status = hy_impl_exec_join(exec, stream);
    (void)hy_impl_object_fail(object, status);
    hy_impl_keep_first(&status, hy_impl_gate_contributed(object, count));
    return status;
}

/* Jobs made on the fly by a contribution: run at once on the host, or launched in handfuls on its stream. */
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

static inline hy_status hy_impl_job_queue_add(hy_impl_job_queue *job_queue, const hy_impl_job *job) {
    if (!job_queue->exec->device) {
        hy_impl_job_run(job, 0, job->items);
        return HY_OK;
    }
    job_queue->jobs[job_queue->count++] = *job;
    return job_queue->count == HY_IMPL_BATCH_JOBS ? hy_impl_job_queue_flush(job_queue) : HY_OK;
}

#endif
