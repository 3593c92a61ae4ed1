/* Running a work on a device: its jobs become the table of a kernel. */
#ifndef HALYARD_DETAIL_MEMORY_LAUNCH_H
#define HALYARD_DETAIL_MEMORY_LAUNCH_H

#include "moves.h"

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

/* A larger kernel would lose more to counting its blocks than an event costs. */
#define HY_IMPL_COMPLETING_BLOCKS 256

/* Whether the round's last kernel, which has `last` as its last job, gets a completion. Another thread could not name
 * a default stream to follow it. */
static inline int hy_impl_exec_may_complete(const hy_impl_executor *exec, hy_impl_job *last) {
    return exec->last_work && exec->device->backend.await && hy_impl_stream_is_one(exec->stream) &&
           last->first_block + hy_impl_job_blocks(last) <= HY_IMPL_COMPLETING_BLOCKS;
}

HY_IMPL_COLD static inline hy_status hy_impl_exec_make_completion(hy_impl_executor *exec) {
    hy_impl_buffer *buffers = exec->device_state->completion;
    hy_impl_completion *completion = &exec->device_state->activity.completion;
    HY_IMPL_TRY(hy_impl_buffer_fit(exec, &buffers[0], exec->device->spaces[HY_MEMORY_PINNED], sizeof(uint32_t)));
    HY_IMPL_TRY(hy_impl_buffer_fit(exec, &buffers[1], exec->device->spaces[HY_MEMORY_DEVICE], sizeof(uint32_t)));
    HY_IMPL_TRY(hy_impl_gpu_zero(exec->log, exec->device, buffers[1].data, sizeof(uint32_t), exec->stream));
    completion->blocks = (uint32_t *)(void *)buffers[1].data;
    completion->flag = (uint32_t *)(void *)buffers[0].data;
    HY_IMPL_POKE(completion->flag, 0);
    return HY_OK;
}

/* Release: the flag's address. */
static inline hy_status hy_impl_exec_launch_completing(hy_impl_executor *exec, const hy_impl_job *jobs,
                                                       const hy_impl_job *table, int count) {
    hy_impl_activity *activity = &exec->device_state->activity;
    HY_IMPL_TRY(activity->completion.flag ? HY_OK : hy_impl_exec_make_completion(exec));
    hy_impl_completion next = activity->completion;
    next.value = hy_impl_completion_after(next.value);
    HY_IMPL_TRY(hy_impl_gpu_launch(exec->log, exec->device, jobs, table, count, &next, exec->stream));
    HY_IMPL_RELEASE(&activity->completion.value, next.value);
    exec->completes = 1;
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
        jobs->at[jobs->count] = hy_impl_move_anchored(move, addresses);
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
        const hy_impl_job *own = table ? table + first : NULL;
        const int count = (int)(last - first);
        HY_IMPL_TRY(
            last == jobs->count && hy_impl_exec_may_complete(exec, &jobs->at[last - 1])
                ? hy_impl_exec_launch_completing(exec, jobs->at + first, own, count)
                : hy_impl_gpu_launch(exec->log, exec->device, jobs->at + first, own, count, NULL, exec->stream));
    }
    exec->last_work = 0;
    return HY_OK;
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
    return count ? hy_impl_gpu_launch(job_queue->exec->log, job_queue->exec->device, job_queue->jobs, NULL, count, NULL,
                                      job_queue->stream)
                 : HY_OK;
}

static inline hy_status hy_impl_job_queue_add(hy_impl_job_queue *job_queue, const hy_impl_work *work,
                                              char *const *addresses) {
    for (int64_t k = 0; k < work->moves.count; ++k) {
        job_queue->jobs[job_queue->count++] = hy_impl_move_anchored(&work->moves.at[k], addresses);
        if (job_queue->count == HY_IMPL_BATCH_JOBS)
            HY_IMPL_TRY(hy_impl_job_queue_flush(job_queue));
    }
    return HY_OK;
}

#endif
