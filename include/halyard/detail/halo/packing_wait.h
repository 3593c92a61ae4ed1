/* MPI knows no streams, so the host waits for a device's packing before it sends. If the peers are ahead, it uses that
 * time to take their messages. The unpacking is queued as soon as all are here, unless that would delay a send. */
#ifndef HALYARD_DETAIL_HALO_PACKING_WAIT_H
#define HALYARD_DETAIL_HALO_PACKING_WAIT_H

#include "unpack.h"

/* A longer message would take MPI so long to receive that this rank's own would be late. */
#define HY_IMPL_RECEIVED_MEANWHILE_BYTES ((int64_t)128 << 10)

/* Whether the device may unpack before the sends are complete, which may yet fail. */
static inline int hy_impl_halo_may_unpack_ahead(const hy_halo *halo, const hy_impl_workers *workers) {
    return workers && hy_impl_verdict(&halo->object) == HY_OK && !halo->port.faulty && !halo->port.lockstep &&
           halo->schedule->kind == HY_IMPL_EXCHANGE && halo->object.log.options.buffered != HY_ON;
}

/* Queues the unpacking, if every message has come. */
static HY_IMPL_APART hy_status hy_impl_halo_unpack_ahead(hy_halo *halo, const hy_impl_workers *workers) {
    if (halo->all_unpacked || !hy_impl_halo_may_unpack_ahead(halo, workers))
        return HY_OK;
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg)
        if (leg->channel->in.pending)
            return HY_OK;
    halo->all_unpacked = 1;
    return hy_impl_halo_unpack_measured(halo, workers);
}

/* Before anything is posted. A steady, short round that runs to its end waits only until its receive buffers are free,
 * and sets *packed to the completion that it has yet to wait for. Any other waits for its packing here: chunks that are
 * staged, for one, would queue behind the unpacking. */
static HY_IMPL_APART hy_status hy_impl_halo_await_device(hy_halo *halo, const hy_impl_workers *workers,
                                                         uint32_t *packed) {
    hy_impl_executor *exec = &halo->port.exec;
    if (!workers || !exec->completes || halo->port.verdict != HY_OK || halo->port.unbound || halo->port.lockstep ||
        halo->schedule == &halo->hand || halo->schedule->bytes > halo->port.chunk_bytes ||
        halo->schedule->work[HY_IMPL_IN].bytes > HY_IMPL_RECEIVED_MEANWHILE_BYTES)
        return hy_impl_exec_sync(exec);
    const hy_impl_activity *activity = &exec->device_state->activity;
    exec->completes = 0;
    *packed = activity->completion.value;
    void *event = exec->device_state->recorded ? activity->last : NULL;
    exec->device_state->recorded = 0; /* a wait that fails breaks the halo */
    return hy_impl_activity_await(exec->log, exec->device, activity, event, hy_impl_completion_before(*packed));
}

/* After posting. A failure of MPI or of the unpacking goes to *status, since the peers are still served after it. */
static HY_IMPL_APART hy_status hy_impl_halo_await_packing(hy_halo *halo, const hy_impl_workers *workers,
                                                          uint32_t packed, hy_status *status) {
    const hy_impl_executor *exec = &halo->port.exec;
    const hy_impl_activity *activity = &exec->device_state->activity;
    hy_impl_activity_waiter waiter = hy_impl_activity_waiter_for(exec->log);
    /* These go first: behind the unpacking, one peer on the node would wait for another's stream. */
    for (const hy_impl_leg *near = halo->legs_on_node; near < halo->legs_end; ++near) {
        near->channel->sent_early = 1;
        hy_impl_keep_first(status, hy_impl_channel_send(near->channel));
    }
    const hy_impl_leg *leg = halo->legs;
    while (*status == HY_OK && leg < halo->legs_end && !hy_impl_activity_reached(activity, packed)) {
        *status = hy_impl_channel_test(leg->channel);
        if (leg->channel->in.pending)
            HY_IMPL_TRY(hy_impl_activity_pause(&waiter, exec->device, activity));
        else
            ++leg;
    }
    if (*status == HY_OK && !hy_impl_activity_reached(activity, packed))
        *status = hy_impl_halo_unpack_ahead(halo, workers);
    return hy_impl_activity_await(exec->log, exec->device, activity, NULL, packed);
}

#endif
