/* An executor is where an object's round runs: the host, or a stream of a device. It orders one round after the last,
 * and owns the buffers and the tables of jobs that they use. */
#ifndef HALYARD_DETAIL_MEMORY_EXECUTOR_H
#define HALYARD_DETAIL_MEMORY_EXECUTOR_H

#include "../base/object.h"
#include "array.h"

/* A block that only grows. */
typedef struct hy_impl_buffer {
    hy_space *space;
    char *data;
    int64_t bytes;
} hy_impl_buffer;

/* Jobs in device memory, and the pinned copy that they were loaded from. */
typedef struct hy_impl_table {
    hy_impl_buffer host, device;
    int64_t count;
    void *loaded;
} hy_impl_table;

/* Enough to pack and unpack 32 sets of arrays in turn, in both halves of their buffers. */
#define HY_IMPL_TABLES 128

typedef HY_IMPL_VECTOR(hy_impl_job) hy_impl_jobs;

/* A buffer that a graph uses. Only rounds with the same arrays share it, and it lasts as long as the executor. */
typedef struct hy_impl_kept {
    uint64_t key;
    hy_impl_buffer buffer;
} hy_impl_kept;

/* An executor's belongings on one device. */
typedef struct hy_impl_device_state {
    struct hy_impl_device_state *next;
    hy_impl_device *device;
    hy_impl_activity activity;
    hy_impl_buffer completion[2]; /* its flag and its count */
    int recorded;                 /* the activity's event may be pending */
    void *last_stream;
    void *opened; /* the round may start on other streams */
    void *mark;   /* for one use at a time */
    hy_impl_table tables[HY_IMPL_TABLES];
    int next_table;
    int in_graphs; /* some round has been captured */
} hy_impl_device_state;

typedef struct hy_impl_executor {
    hy_impl_log *log;
    hy_space *space;
    hy_impl_device *device; /* NULL on the host, and then nothing below `lock` is used */
    void *stream;
    uint8_t host_reads; /* the round is complete on the host when it ends */
    uint8_t captures;   /* the round goes into a graph; it then uses no events, and never waits */
    /* The next work is the last before a sync or the close; and then, its kernel has been given a completion. */
    uint8_t last_work, completes;
    HY_IMPL_VECTOR(hy_space *) spaces; /* those used so far */
    hy_impl_lock lock;                 /* for contributions */
    hy_impl_device_state *device_state, *device_states;
    hy_impl_jobs jobs;
    uint64_t arrays; /* a hash of a captured round's */
    HY_IMPL_VECTOR(hy_impl_kept) kept;
} hy_impl_executor;

/* Tells the compiler to expect the host: a device round is dominated by its launches, and a host round is not. */
static inline int hy_impl_on_device(const hy_impl_executor *exec) {
    return HY_IMPL_RARELY(exec->device) != 0;
}

static inline hy_status hy_impl_buffer_free(hy_impl_log *log, hy_impl_buffer *buffer) {
    const hy_impl_buffer old = *buffer;
    memset(buffer, 0, sizeof *buffer);
    return old.data ? hy_impl_pool_free(log, old.space, old.data, HY_NO_STREAM) : HY_OK;
}

static inline hy_status hy_impl_exec_mark(hy_impl_executor *exec) {
    return hy_impl_on_device(exec)
               ? hy_impl_gpu_event_record(exec->log, exec->device, exec->device_state->mark, exec->stream)
               : HY_OK;
}

/* Waits for what the round has queued so far. */
static inline hy_status hy_impl_exec_sync(hy_impl_executor *exec) {
    if (!hy_impl_on_device(exec))
        return HY_OK;
    void *event = exec->completes ? NULL : exec->device_state->mark;
    exec->completes = 0;
    HY_IMPL_TRY(event ? hy_impl_exec_mark(exec) : HY_OK);
    const hy_impl_activity *activity = &exec->device_state->activity;
    return hy_impl_activity_await(exec->log, exec->device, activity, event, hy_impl_activity_latest(activity));
}

/* Waits for the device work of earlier rounds. */
HY_IMPL_COLD static inline hy_status hy_impl_exec_drain(hy_impl_executor *exec) {
    for (const hy_impl_device_state *device_state = exec->device_states; device_state;
         device_state = device_state->next)
        HY_IMPL_TRY(hy_impl_activity_wait(exec->log, device_state->device, &device_state->activity));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_exec_idle(hy_impl_executor *exec, int *idle) {
    *idle = 1;
    for (const hy_impl_device_state *device_state = exec->device_states; device_state && *idle;
         device_state = device_state->next)
        HY_IMPL_TRY(hy_impl_activity_done(exec->log, device_state->device, &device_state->activity, idle));
    return HY_OK;
}

/* Replaces the buffer with a larger one. If there is none to be had, keeps it and returns HY_ERR_MEMORY unreported. */
HY_IMPL_COLD static inline hy_status hy_impl_buffer_grow(hy_impl_executor *exec, hy_impl_buffer *buffer,
                                                         hy_space *space, int64_t bytes) {
    void *data = NULL;
    if (buffer->data && buffer->space->device) {
        /* The user's kernels that read a lent buffer come after the last round, and before this one. */
        HY_IMPL_TRY(hy_impl_exec_drain(exec));
        HY_IMPL_TRY(hy_impl_exec_sync(exec));
    }
    HY_IMPL_TRY(hy_impl_pool_try(exec->log, space, &bytes, HY_NO_STREAM, HY_IMPL_FOR_BUFFER, &data));
    const hy_status status = hy_impl_buffer_free(exec->log, buffer);
    buffer->space = space;
    buffer->data = (char *)data;
    buffer->bytes = bytes;
    return status;
}

static inline int hy_impl_buffer_holds(const hy_impl_buffer *buffer, const hy_space *space, int64_t bytes) {
    return HY_IMPL_USUALLY(buffer->space == space && buffer->bytes >= bytes) != 0;
}

/* The contents are lost if it grows. */
static inline hy_status hy_impl_buffer_fit(hy_impl_executor *exec, hy_impl_buffer *buffer, hy_space *space,
                                           int64_t bytes) {
    if (hy_impl_buffer_holds(buffer, space, bytes))
        return HY_OK;
    return hy_impl_pool_status(exec->log, space, bytes, hy_impl_buffer_grow(exec, buffer, space, bytes));
}

/* What tells one captured round's arrays from another's. A kept field's name may have been freed, and a graph can be
 * launched on any stream. */
HY_IMPL_COLD static inline uint64_t hy_impl_arrays_digest(const hy_field *fields, int64_t count) {
    uint64_t digest = 0;
    for (int64_t f = 0; f < count; ++f) {
        hy_field array = fields[f];
        array.name = NULL;
        array.stream = NULL;
        digest = hy_impl_hash(digest, hy_impl_fields_digest(&array, 1));
    }
    return digest;
}

/* Finds or makes a buffer for a captured round. The user's allocator is passed over, since it might spoil the capture.
 */
HY_IMPL_COLD static inline hy_status hy_impl_exec_keep(hy_impl_executor *exec, uint64_t key, hy_space *space,
                                                       int64_t bytes, char **out) {
    hy_impl_kept *kept = exec->kept.at;
    while (kept < HY_IMPL_END(exec->kept) && (kept->key != key || !hy_impl_buffer_holds(&kept->buffer, space, bytes)))
        ++kept;
    if (kept == HY_IMPL_END(exec->kept)) {
        HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, exec->kept, exec->kept.count + 1));
        kept = HY_IMPL_END(exec->kept);
        void *data = NULL;
        const hy_status status = hy_impl_pool_try(exec->log, space, &bytes, HY_NO_STREAM, HY_IMPL_FOR_DRIVER, &data);
        HY_IMPL_TRY(hy_impl_pool_status(exec->log, space, bytes, status));
        const hy_impl_kept made = {key, {space, (char *)data, bytes}};
        *kept = made;
        ++exec->kept.count;
    }
    *out = kept->buffer.data;
    return HY_OK;
}

/* A buffer for each kind of memory, so that rounds in different spaces do not evict each other. */
typedef struct hy_impl_buffers {
    hy_impl_buffer in[4];
} hy_impl_buffers;

static inline hy_status hy_impl_buffers_get(hy_impl_executor *exec, hy_impl_buffers *buffers, hy_space *space,
                                            int64_t bytes, char **out) {
    if (HY_IMPL_RARELY(exec->captures))
        return hy_impl_exec_keep(exec, hy_impl_hash(exec->arrays, (uintptr_t)buffers), space, bytes, out);
    HY_IMPL_TRY(hy_impl_buffer_fit(exec, &buffers->in[space->memory], space, bytes));
    *out = buffers->in[space->memory].data;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_buffers_free(hy_impl_log *log, hy_impl_buffers *buffers) {
    hy_status status = HY_OK;
    for (int memory = 0; memory < 4; ++memory)
        hy_impl_keep_first(&status, hy_impl_buffer_free(log, &buffers->in[memory]));
    return status;
}

/* Where MPI without GPU support, and the host, can reach the executor's data. */
static inline hy_space *hy_impl_exec_host_space(const hy_impl_executor *exec) {
    return hy_impl_on_device(exec) ? exec->device->spaces[HY_MEMORY_PINNED] : exec->log->ctx->host;
}

HY_IMPL_COLD static inline hy_status hy_impl_device_state_free(hy_impl_log *log, hy_impl_device_state *device_state) {
    hy_impl_device *device = device_state->device;
    hy_impl_take_lock(log, &device->lock);
    hy_impl_activity **link = &device->activities;
    while (*link && *link != &device_state->activity)
        link = &(*link)->next;
    if (*link)
        *link = device_state->activity.next;
    hy_impl_unlock(&device->lock);

    hy_status status = hy_impl_event_free(log, device, device_state->activity.last);
    hy_impl_keep_first(&status, hy_impl_event_free(log, device, device_state->opened));
    hy_impl_keep_first(&status, hy_impl_event_free(log, device, device_state->mark));
    for (int k = 0; k < 2; ++k)
        hy_impl_keep_first(&status, hy_impl_buffer_free(log, &device_state->completion[k]));
    for (hy_impl_table *table = device_state->tables; table < device_state->tables + HY_IMPL_TABLES; ++table) {
        hy_impl_keep_first(&status, hy_impl_buffer_free(log, &table->host));
        hy_impl_keep_first(&status, hy_impl_buffer_free(log, &table->device));
        hy_impl_keep_first(&status, hy_impl_event_free(log, device, table->loaded));
    }
    free(device_state);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_device_state_add(hy_impl_executor *exec, hy_impl_device *device) {
    hy_impl_device_state *device_state = HY_IMPL_NEW(exec->log, hy_impl_device_state, 1);
    if (!device_state)
        return HY_ERR_MEMORY;
    device_state->device = device;
    if (hy_impl_gpu_event_create(exec->log, device, &device_state->activity.last) != HY_OK ||
        hy_impl_gpu_event_create(exec->log, device, &device_state->opened) != HY_OK ||
        hy_impl_gpu_event_create(exec->log, device, &device_state->mark) != HY_OK) {
        (void)hy_impl_device_state_free(exec->log, device_state); /* the first failure is the one to return */
        return HY_ERR_DEVICE;
    }
    hy_impl_take_lock(exec->log, &device->lock);
    device_state->activity.next = device->activities;
    device->activities = &device_state->activity;
    hy_impl_unlock(&device->lock);
    device_state->next = exec->device_states;
    exec->device_state = exec->device_states = device_state;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_say_not_replayable(hy_impl_log *log) {
    return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                        "the stream is being captured into a graph, which cannot replay the host's part in "
                        "contributions, needs, offsets, migrations or exact sums; make this call outside the capture");
}

/* For a round in flight: sets *captured if a capture has started since the round did. It leaves that alone if it is
 * set already, or on the host. */
static inline hy_status hy_impl_exec_captured(const hy_impl_executor *exec, int *captured) {
    int capturing = 0;
    if (!exec->device || *captured)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_gpu_stream_capturing(exec->log, exec->device, exec->stream, &capturing));
    *captured = capturing && !exec->captures;
    if (exec->captures && capturing != HY_IMPL_CAPTURED)
        return HY_IMPL_FAIL(exec->log, HY_ERR_STATE,
                            "the capture of a graph ended or failed between begin and end; do not launch that graph, "
                            "and capture whole rounds");
    return HY_OK;
}

/* An executor that failed to open is a host executor. */
static inline void hy_impl_exec_reset(hy_impl_executor *exec) {
    if (HY_IMPL_USUALLY(exec->space == exec->log->ctx->host))
        return; /* a team's threads keep it in their caches */
    exec->space = exec->log->ctx->host;
    exec->device = NULL;
    exec->host_reads = exec->captures = exec->last_work = exec->completes = 0;
}

/* For a round that has failed before it was issued. Nothing has gone into its graph, and nothing will. */
static inline void hy_impl_exec_drop_capture(hy_impl_executor *exec) {
    if (exec->captures)
        hy_impl_exec_reset(exec);
}

HY_IMPL_COLD static inline hy_status hy_impl_exec_add_space(hy_impl_executor *exec, hy_space *space) {
    HY_IMPL_PUSH(exec->log, exec->spaces, space);
    return HY_OK;
}

/* Starts a round in the field's space and on its stream. Only a `replayable` one may be captured. */
static inline hy_status hy_impl_exec_open(hy_impl_executor *exec, const hy_field *field, const hy_impl_call *call,
                                          int replayable) {
    hy_space *space = hy_impl_field_space(exec->log->ctx, field);
    hy_impl_device *device = space->device;
    int capturing = 0;
    int64_t k = 0;
    while (k < exec->spaces.count && exec->spaces.at[k] != space)
        ++k;
    if (k == exec->spaces.count)
        HY_IMPL_TRY(hy_impl_exec_add_space(exec, space));
    if (!device)
        return HY_OK;

    if ((uintptr_t)field->stream == HY_IMPL_PER_THREAD_STREAM &&
        (call->workers.team.size > 1 || call->form != HY_IMPL_WHOLE))
        return HY_IMPL_FAIL(
            exec->log, HY_ERR_ARGUMENT,
            "the per-thread default stream serves only a blocking call by one thread, since any thread may "
            "advance another round; create a stream");
    HY_IMPL_TRY(hy_impl_gpu_stream_capturing(exec->log, device, field->stream, &capturing));
    if (capturing == HY_IMPL_BARRED)
        return HY_IMPL_FAIL(exec->log, HY_ERR_ARGUMENT,
                            "the stream's capture has failed, or it is the default stream while another is being "
                            "captured; give the fields the captured stream, or end the capture");
    if (capturing && (!replayable || call->form == HY_IMPL_OPENED))
        return hy_impl_say_not_replayable(exec->log);
    for (exec->device_state = exec->device_states; exec->device_state && exec->device_state->device != device;)
        exec->device_state = exec->device_state->next;
    if (!exec->device_state)
        HY_IMPL_TRY(hy_impl_device_state_add(exec, device));
    if (!capturing) {
        if (field->stream != exec->device_state->last_stream || !hy_impl_stream_is_one(field->stream))
            HY_IMPL_TRY(hy_impl_activity_follow(exec->log, device, &exec->device_state->activity, field->stream));
        exec->device_state->last_stream = field->stream;
        HY_IMPL_POKE(&exec->device_state->activity.running, 1);
    }
    exec->captures = capturing != 0;
    exec->space = space;
    exec->device = device;
    exec->stream = field->stream;
    exec->host_reads = space->memory != HY_MEMORY_DEVICE && !field->stream_ordered && !capturing;
    return HY_OK;
}

static inline hy_status hy_impl_exec_close(hy_impl_executor *exec) {
    if (!hy_impl_on_device(exec) || exec->captures)
        return HY_OK;
    hy_impl_activity *activity = &exec->device_state->activity;
    const hy_status status =
        exec->completes ? HY_OK : hy_impl_gpu_event_record(exec->log, exec->device, activity->last, exec->stream);
    exec->device_state->recorded |= !exec->completes;
    HY_IMPL_POKE(&activity->running, 0);
    return status == HY_OK && exec->host_reads ? hy_impl_activity_wait(exec->log, exec->device, activity) : status;
}

/* At destruction. Closes a round that will never end, and waits for any replays. */
HY_IMPL_COLD static inline hy_status hy_impl_exec_abandon(hy_impl_executor *exec) {
    exec->host_reads = 0;
    if (hy_impl_on_device(exec) && HY_IMPL_PEEK(&exec->device_state->activity.running))
        HY_IMPL_TRY(hy_impl_exec_close(exec));
    for (const hy_impl_device_state *state = exec->device_states; state; state = state->next)
        if (state->in_graphs)
            HY_IMPL_TRY(hy_impl_replays_wait(exec->log, state->device));
    return HY_OK;
}

/* These two go around steps that may call NCCL, which works on the current device. */
static inline hy_status hy_impl_exec_enter(const hy_impl_executor *exec, int needed, int *previous) {
    *previous = hy_impl_on_device(exec) ? exec->device->number : 0;
    return hy_impl_on_device(exec) && needed ? hy_impl_gpu_enter(exec->log, exec->device, previous) : HY_OK;
}

static inline hy_status hy_impl_exec_leave(const hy_impl_executor *exec, int previous, hy_status status) {
    return hy_impl_on_device(exec) ? hy_impl_gpu_leave(exec->log, exec->device, previous, status) : status;
}

/* In the executor's order. */
static inline hy_status hy_impl_exec_copy(hy_impl_executor *exec, void *to, const void *from, int64_t bytes) {
    if (bytes > 0 && exec->device)
        return hy_impl_gpu_copy(exec->log, exec->device, to, from, (size_t)bytes, exec->stream);
    if (bytes > 0)
        memcpy(to, from, (size_t)bytes);
    return HY_OK;
}

/* The same where one side may be any host memory. */
static inline hy_status hy_impl_exec_copy_pageable(hy_impl_executor *exec, void *to, const void *from, int64_t bytes) {
    return bytes > 0 && exec->device
               ? hy_impl_gpu_copy_pageable(exec->log, exec->device, to, from, (size_t)bytes, exec->stream)
               : hy_impl_exec_copy(exec, to, from, bytes);
}

HY_IMPL_COLD static inline hy_status hy_impl_exec_free(hy_impl_executor *exec) {
    hy_status status = HY_OK;
    for (hy_impl_device_state *device_state = exec->device_states, *next = NULL; device_state; device_state = next) {
        next = device_state->next;
        hy_impl_keep_first(&status, hy_impl_device_state_free(exec->log, device_state));
    }
    exec->device_states = NULL;
    for (int64_t k = 0; k < exec->kept.count; ++k)
        hy_impl_keep_first(&status, hy_impl_buffer_free(exec->log, &exec->kept.at[k].buffer));
    free(exec->kept.at);
    free(exec->spaces.at);
    free(exec->jobs.at);
    return status;
}

#endif
