/* A lane is where an object's round runs: the host, or a stream of a device. It orders one round after the last, and
 * owns the buffers and the tables of jobs that they use. */
#ifndef HALYARD_DETAIL_MEMORY_LANE_H
#define HALYARD_DETAIL_MEMORY_LANE_H

#include "../base/object.h"
#include "array.h"

/* A block that only grows. */
typedef struct hy_impl_store {
    hy_space *space;
    char *data;
    int64_t bytes;
} hy_impl_store;

/* Jobs in device memory, and the pinned copy that they were loaded from. */
typedef struct hy_impl_table {
    hy_impl_store host, device;
    int64_t count;
    void *loaded;
} hy_impl_table;

/* Enough to pack and unpack, in both slots, for every plan that a halo keeps. */
#define HY_IMPL_TABLES 16

typedef HY_IMPL_VECTOR(hy_impl_job) hy_impl_jobs;

/* A lane's belongings on one device. */
typedef struct hy_impl_rig {
    struct hy_impl_rig *next;
    hy_impl_device *device;
    hy_impl_activity activity;
    void *last_stream;
    void *opened; /* the round may start on other streams */
    void *mark;   /* for one use at a time */
    hy_impl_table tables[HY_IMPL_TABLES];
    int next_table;
} hy_impl_rig;

typedef struct hy_impl_lane {
    hy_impl_voice *voice;
    hy_space *space;
    hy_impl_device *device; /* NULL on the host, and then nothing below `lock` is used */
    void *stream;
    int host_reads;                    /* the round is complete on the host when it ends */
    HY_IMPL_VECTOR(hy_space *) spaces; /* those used so far */
    hy_impl_lock lock;                 /* for contributions */
    hy_impl_rig *rig, *rigs;
    hy_impl_jobs jobs;
} hy_impl_lane;

/* Beside a kernel's launch a jump costs nothing, so the host's case is the straight one. */
static inline int hy_impl_on_device(const hy_impl_lane *lane) {
    return HY_IMPL_RARELY(lane->device) != 0;
}

static inline hy_status hy_impl_store_free(hy_impl_voice *voice, hy_impl_store *store) {
    const hy_impl_store old = *store;
    memset(store, 0, sizeof *store);
    return old.data ? hy_impl_pool_free(voice, old.space, old.data, HY_NO_STREAM) : HY_OK;
}

static inline hy_status hy_impl_lane_mark(hy_impl_lane *lane) {
    return hy_impl_on_device(lane) ? hy_impl_gpu_event_record(lane->voice, lane->device, lane->rig->mark, lane->stream)
                                   : HY_OK;
}

/* Waits for what the round has queued so far. */
static inline hy_status hy_impl_lane_sync(hy_impl_lane *lane) {
    HY_IMPL_TRY(hy_impl_lane_mark(lane));
    return hy_impl_on_device(lane) ? hy_impl_event_wait(lane->voice, lane->device, lane->rig->mark) : HY_OK;
}

/* Waits for the device work of earlier rounds. */
HY_IMPL_COLD static inline hy_status hy_impl_lane_drain(hy_impl_lane *lane) {
    for (const hy_impl_rig *rig = lane->rigs; rig; rig = rig->next)
        HY_IMPL_TRY(hy_impl_event_wait(lane->voice, rig->device, rig->activity.last));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_lane_idle(hy_impl_lane *lane, int *idle) {
    *idle = 1;
    for (const hy_impl_rig *rig = lane->rigs; rig && *idle; rig = rig->next)
        HY_IMPL_TRY(hy_impl_gpu_event_done(lane->voice, rig->device, rig->activity.last, idle));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_store_grow(hy_impl_lane *lane, hy_impl_store *store, hy_space *space,
                                                        int64_t bytes) {
    void *data = NULL;
    if (store->data && store->space->device) {
        /* The user's kernels that read a lent buffer come after the last round, and before this one. */
        HY_IMPL_TRY(hy_impl_lane_drain(lane));
        HY_IMPL_TRY(hy_impl_lane_sync(lane));
    }
    HY_IMPL_TRY(hy_impl_store_free(lane->voice, store));
    HY_IMPL_TRY(hy_impl_pool_alloc(lane->voice, space, &bytes, HY_NO_STREAM, &data));
    store->space = space;
    store->data = (char *)data;
    store->bytes = bytes;
    return HY_OK;
}

/* The contents are lost if it grows. */
static inline hy_status hy_impl_store_fit(hy_impl_lane *lane, hy_impl_store *store, hy_space *space, int64_t bytes) {
    return HY_IMPL_RARELY(store->space != space || store->bytes < bytes) ? hy_impl_store_grow(lane, store, space, bytes)
                                                                         : HY_OK;
}

/* A buffer for each kind of memory, so that rounds in different spaces do not evict each other. */
typedef struct hy_impl_stores {
    hy_impl_store in[4];
} hy_impl_stores;

static inline hy_status hy_impl_stores_get(hy_impl_lane *lane, hy_impl_stores *stores, hy_space *space, int64_t bytes,
                                           char **out) {
    HY_IMPL_TRY(hy_impl_store_fit(lane, &stores->in[space->memory], space, bytes));
    *out = stores->in[space->memory].data;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_stores_free(hy_impl_voice *voice, hy_impl_stores *stores) {
    hy_status status = HY_OK;
    for (int memory = 0; memory < 4; ++memory)
        hy_impl_keep_first(&status, hy_impl_store_free(voice, &stores->in[memory]));
    return status;
}

/* Where MPI without GPU support, and the host, can reach the lane's data. */
static inline hy_space *hy_impl_lane_host_space(const hy_impl_lane *lane) {
    return hy_impl_on_device(lane) ? lane->device->spaces[HY_MEMORY_PINNED] : lane->voice->ctx->host;
}

HY_IMPL_COLD static inline hy_status hy_impl_rig_free(hy_impl_voice *voice, hy_impl_rig *rig) {
    hy_impl_device *device = rig->device;
    hy_impl_take_lock(voice, &device->lock);
    hy_impl_activity **link = &device->activities;
    while (*link && *link != &rig->activity)
        link = &(*link)->next;
    if (*link)
        *link = rig->activity.next;
    hy_impl_unlock(&device->lock);

    hy_status status = hy_impl_event_free(voice, device, rig->activity.last);
    hy_impl_keep_first(&status, hy_impl_event_free(voice, device, rig->opened));
    hy_impl_keep_first(&status, hy_impl_event_free(voice, device, rig->mark));
    for (hy_impl_table *table = rig->tables; table < rig->tables + HY_IMPL_TABLES; ++table) {
        hy_impl_keep_first(&status, hy_impl_store_free(voice, &table->host));
        hy_impl_keep_first(&status, hy_impl_store_free(voice, &table->device));
        hy_impl_keep_first(&status, hy_impl_event_free(voice, device, table->loaded));
    }
    free(rig);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_rig_add(hy_impl_lane *lane, hy_impl_device *device) {
    hy_impl_rig *rig = HY_IMPL_NEW(lane->voice, hy_impl_rig, 1);
    if (!rig)
        return HY_ERR_MEMORY;
    rig->device = device;
    if (hy_impl_gpu_event_create(lane->voice, device, &rig->activity.last) != HY_OK ||
        hy_impl_gpu_event_create(lane->voice, device, &rig->opened) != HY_OK ||
        hy_impl_gpu_event_create(lane->voice, device, &rig->mark) != HY_OK) {
        (void)hy_impl_rig_free(lane->voice, rig); /* the first failure is the one to return */
        return HY_ERR_DEVICE;
    }
    hy_impl_take_lock(lane->voice, &device->lock);
    rig->activity.next = device->activities;
    device->activities = &rig->activity;
    hy_impl_unlock(&device->lock);
    rig->next = lane->rigs;
    lane->rig = lane->rigs = rig;
    return HY_OK;
}

static inline hy_status hy_impl_refuse_capture(hy_impl_voice *voice, const hy_impl_device *device, void *stream) {
    int capturing = 0;
    HY_IMPL_TRY(hy_impl_gpu_stream_capturing(voice, device, stream, &capturing));
    if (capturing)
        return HY_IMPL_FAIL(voice, HY_ERR_ARGUMENT,
                            "the stream is being captured into a graph, which cannot replay a round's work on the "
                            "host; call Halyard outside the capture");
    return HY_OK;
}

/* A lane that failed to open is a host lane. */
static inline void hy_impl_lane_reset(hy_impl_lane *lane) {
    lane->space = lane->voice->ctx->host;
    lane->device = NULL;
    lane->host_reads = 0;
}

HY_IMPL_COLD static inline hy_status hy_impl_lane_add_space(hy_impl_lane *lane, hy_space *space) {
    HY_IMPL_PUSH(lane->voice, lane->spaces, space);
    return HY_OK;
}

/* Starts a round in the field's space and on its stream. */
static inline hy_status hy_impl_lane_open(hy_impl_lane *lane, const hy_field *field, const hy_impl_call *call) {
    hy_space *space = hy_impl_field_space(lane->voice->ctx, field);
    hy_impl_device *device = space->device;
    int64_t k = 0;
    while (k < lane->spaces.count && lane->spaces.at[k] != space)
        ++k;
    if (k == lane->spaces.count)
        HY_IMPL_TRY(hy_impl_lane_add_space(lane, space));
    if (!device)
        return HY_OK;

    if ((uintptr_t)field->stream == HY_IMPL_PER_THREAD_STREAM &&
        (call->crew.team.size > 1 || call->form != HY_IMPL_WHOLE))
        return HY_IMPL_FAIL(
            lane->voice, HY_ERR_ARGUMENT,
            "the per-thread default stream serves only a blocking call by one thread, since any thread may "
            "advance another round; create a stream");
    HY_IMPL_TRY(hy_impl_refuse_capture(lane->voice, device, field->stream));
    for (lane->rig = lane->rigs; lane->rig && lane->rig->device != device;)
        lane->rig = lane->rig->next;
    if (!lane->rig)
        HY_IMPL_TRY(hy_impl_rig_add(lane, device));
    if (field->stream != lane->rig->last_stream || !hy_impl_stream_is_one(field->stream))
        HY_IMPL_TRY(hy_impl_gpu_stream_follow(lane->voice, device, field->stream, lane->rig->activity.last));
    lane->rig->last_stream = field->stream;
    HY_IMPL_POKE(&lane->rig->activity.running, 1);
    lane->space = space;
    lane->device = device;
    lane->stream = field->stream;
    lane->host_reads = space->memory != HY_MEMORY_DEVICE && !field->stream_ordered;
    return HY_OK;
}

static inline hy_status hy_impl_lane_close(hy_impl_lane *lane) {
    if (!hy_impl_on_device(lane))
        return HY_OK;
    hy_impl_activity *activity = &lane->rig->activity;
    const hy_status status = hy_impl_gpu_event_record(lane->voice, lane->device, activity->last, lane->stream);
    HY_IMPL_POKE(&activity->running, 0);
    return status == HY_OK && lane->host_reads ? hy_impl_event_wait(lane->voice, lane->device, activity->last) : status;
}

/* Closes the lane of a round that will never end. */
HY_IMPL_COLD static inline hy_status hy_impl_lane_abandon(hy_impl_lane *lane) {
    lane->host_reads = 0;
    return hy_impl_on_device(lane) && HY_IMPL_PEEK(&lane->rig->activity.running) ? hy_impl_lane_close(lane) : HY_OK;
}

/* These two go around steps that may call MPI or NCCL, since a GPU-aware MPI works on the current one. */
static inline hy_status hy_impl_lane_enter(const hy_impl_lane *lane, int needed, int *previous) {
    *previous = hy_impl_on_device(lane) ? lane->device->number : 0;
    return hy_impl_on_device(lane) && needed ? hy_impl_gpu_enter(lane->voice, lane->device, previous) : HY_OK;
}

static inline hy_status hy_impl_lane_leave(const hy_impl_lane *lane, int previous, hy_status status) {
    return hy_impl_on_device(lane) ? hy_impl_gpu_leave(lane->voice, lane->device, previous, status) : status;
}

/* In the lane's order. */
static inline hy_status hy_impl_lane_copy(hy_impl_lane *lane, void *to, const void *from, int64_t bytes) {
    if (bytes > 0 && lane->device)
        return hy_impl_gpu_copy(lane->voice, lane->device, to, from, (size_t)bytes, lane->stream);
    if (bytes > 0)
        memcpy(to, from, (size_t)bytes);
    return HY_OK;
}

/* From here on, contributions on other streams may use the round's buffers. */
static inline hy_status hy_impl_lane_invite(hy_impl_lane *lane) {
    return hy_impl_on_device(lane)
               ? hy_impl_gpu_event_record(lane->voice, lane->device, lane->rig->opened, lane->stream)
               : HY_OK;
}

/* Before Halyard queues work on a contribution's stream. */
static inline hy_status hy_impl_lane_branch(hy_impl_lane *lane, void *stream) {
    if (!lane->device || stream == lane->stream)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_refuse_capture(lane->voice, lane->device, stream));
    return hy_impl_gpu_stream_follow(lane->voice, lane->device, stream, lane->rig->opened);
}

/* Orders the rest of the round after a contribution's stream. */
static inline hy_status hy_impl_lane_join(hy_impl_lane *lane, void *stream) {
    if (!lane->device || stream == lane->stream)
        return HY_OK;
    hy_impl_take_lock(lane->voice, &lane->lock);
    hy_status status = hy_impl_gpu_event_record(lane->voice, lane->device, lane->rig->mark, stream);
    if (status == HY_OK)
        status = hy_impl_gpu_stream_follow(lane->voice, lane->device, lane->stream, lane->rig->mark);
    hy_impl_unlock(&lane->lock);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_lane_free(hy_impl_lane *lane) {
    hy_status status = HY_OK;
    for (hy_impl_rig *rig = lane->rigs, *next = NULL; rig; rig = next) {
        next = rig->next;
        hy_impl_keep_first(&status, hy_impl_rig_free(lane->voice, rig));
    }
    lane->rigs = NULL;
    free(lane->spaces.at);
    free(lane->jobs.at);
    return status;
}

#endif
