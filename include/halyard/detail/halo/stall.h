/* A migration whose receiver lacks memory stalls: it stays in flight, since its items are nowhere else. A repeated call
 * goes on where it stopped, and the halo's destruction gives it up. */
#ifndef HALYARD_DETAIL_HALO_STALL_H
#define HALYARD_DETAIL_HALO_STALL_H

#include "state.h"

/* For a failure while receiving. A pool frees nothing while its device is busy, so the round leaves the device idle. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_halo_stall(hy_halo *halo, hy_status status) {
    hy_impl_executor *exec = &halo->port.exec;
    if (status != HY_ERR_MEMORY || !halo->migrates)
        return status;
    if (halo->migration)
        halo->migration->delivered = 0;
    HY_IMPL_TRY(hy_impl_exec_close(exec));
    HY_IMPL_TRY(exec->device ? hy_impl_activity_wait(exec->log, exec->device, &exec->device_state->activity) : HY_OK);
    HY_IMPL_POKE(&halo->object.stalled, 1);
    HY_IMPL_POKE(&halo->object.round_state, HY_IMPL_ISSUED);
    return HY_ERR_OVERFLOW;
}

/* Before each step of a round that has stalled. What the caller has freed may lie idle in a pool. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_halo_resume(hy_halo *halo) {
    const hy_impl_executor *exec = &halo->port.exec;
    if (halo->object.needs_mpi && !hy_impl_may_call_mpi(exec->log->ctx))
        return HY_ERR_THREAD;
    if (!exec->device || HY_IMPL_PEEK(&exec->device_state->activity.running))
        return HY_OK;
    for (int memory = HY_MEMORY_DEVICE; memory <= HY_MEMORY_MANAGED; ++memory)
        HY_IMPL_TRY(hy_impl_pool_trim(exec->log, exec->device->spaces[memory]));
    HY_IMPL_POKE(&exec->device_state->activity.running, 1);
    return HY_OK;
}

/* Whether the halo has a stalled round that this thread could end. */
static inline int hy_impl_halo_can_drop_round(const hy_halo *halo) {
    const hy_impl_object *object = &halo->object;
    return HY_IMPL_PEEK(&object->stalled) && !object->released && !HY_IMPL_PEEK(&object->broken) &&
           (!object->needs_mpi || hy_impl_may_call_mpi(object->log.ctx));
}

/* Ends it as one that has failed, which drops its messages and lets the peers go. If even that fails, the halo breaks.
 */
HY_IMPL_COLD static inline void hy_impl_halo_drop_round(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    halo->port.verdict = HY_ERR_MEMORY;
    halo->port.only_copy = 0;
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg)
        leg->channel->verdict = HY_ERR_MEMORY;
    (void)hy_impl_object_fail(object, HY_ERR_MEMORY);
    const hy_status status = hy_impl_gate_end(object, hy_team_of(0, 1));
    if (HY_IMPL_PEEK(&object->stalled))
        hy_impl_object_break(object, status);
}

#endif
