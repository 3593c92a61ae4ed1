/* Ordering a round with other streams: those of its contributions and needs, or of a collective's result. */
#ifndef HALYARD_DETAIL_MEMORY_BRANCHES_H
#define HALYARD_DETAIL_MEMORY_BRANCHES_H

#include "executor.h"

/* For a contribution or a need, which joins its own stream to the round's. */
static inline hy_status hy_impl_exec_refuse_capture(const hy_impl_executor *exec, void *stream) {
    int capturing = exec->captures;
    if (exec->device && !capturing)
        HY_IMPL_TRY(hy_impl_gpu_stream_capturing(exec->log, exec->device, exec->stream, &capturing));
    if (exec->device && !capturing && stream != exec->stream)
        HY_IMPL_TRY(hy_impl_gpu_stream_capturing(exec->log, exec->device, stream, &capturing));
    return capturing ? hy_impl_say_not_replayable(exec->log) : HY_OK;
}

/* From here on, contributions on other streams may use the round's buffers. */
static inline hy_status hy_impl_exec_invite(hy_impl_executor *exec) {
    return hy_impl_on_device(exec)
               ? hy_impl_gpu_event_record(exec->log, exec->device, exec->device_state->opened, exec->stream)
               : HY_OK;
}

/* Before Halyard queues work on a contribution's stream. */
static inline hy_status hy_impl_exec_branch(hy_impl_executor *exec, void *stream) {
    HY_IMPL_TRY(hy_impl_exec_refuse_capture(exec, stream));
    if (!exec->device || stream == exec->stream)
        return HY_OK;
    return hy_impl_gpu_stream_follow(exec->log, exec->device, stream, exec->device_state->opened);
}

/* Orders the rest of the round after a contribution's stream. */
static inline hy_status hy_impl_exec_join(hy_impl_executor *exec, void *stream) {
    if (!exec->device || stream == exec->stream)
        return HY_OK;
    hy_impl_take_lock(exec->log, &exec->lock);
    hy_status status = hy_impl_gpu_event_record(exec->log, exec->device, exec->device_state->mark, stream);
    if (status == HY_OK)
        status = hy_impl_gpu_stream_follow(exec->log, exec->device, exec->stream, exec->device_state->mark);
    hy_impl_unlock(&exec->lock);
    return status;
}

/* Orders another stream after what the round has queued so far; or the host, if that reads the round's results. */
static inline hy_status hy_impl_exec_hand_over(hy_impl_executor *exec, void *stream) {
    if (exec->host_reads)
        return hy_impl_exec_sync(exec);
    if (stream == exec->stream)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_exec_mark(exec));
    return hy_impl_gpu_stream_follow(exec->log, exec->device, stream, exec->device_state->mark);
}

#endif
