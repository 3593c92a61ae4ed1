/* MPI knows no streams, so the host waits for a device's packing before it sends. If the peers are ahead, it uses that
 * time to take their messages and to queue the unpacking. */
#ifndef HALYARD_DETAIL_HALO_PACKING_WAIT_H
#define HALYARD_DETAIL_HALO_PACKING_WAIT_H

#include "unpack.h"

/* A longer message would take MPI so long to receive that this rank's own would be late. */
#define HY_IMPL_RECEIVED_MEANWHILE_BYTES ((int64_t)128 << 10)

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
    return hy_impl_activity_await(exec->log, exec->device, activity, activity->last,
                                  hy_impl_completion_before(*packed));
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
    halo->all_unpacked = *status == HY_OK && leg == halo->legs_end && !halo->port.faulty;
    if (halo->all_unpacked)
        *status = hy_impl_halo_unpack_rest(halo, workers);
    return hy_impl_activity_await(exec->log, exec->device, activity, NULL, packed);
}

#endif
