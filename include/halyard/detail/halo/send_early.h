/* In a round of contributions on the host, a message by MPI leaves as soon as its own points are packed. Threads that
 * are ahead then pay for sending it, and it travels while the others compute.
 *
 * `to_pack` counts down each such message's values. If the round fails later, those peers keep their good data. */
#ifndef HALYARD_DETAIL_HALO_SEND_EARLY_H
#define HALYARD_DETAIL_HALO_SEND_EARLY_H

#include "schedule.h"

/* When fields are opened. Under lockstep the messages of a round go together. Under MPI_THREAD_SERIALIZED, a thread
 * that has yet to contribute may be in MPI itself. */
static inline void hy_impl_early_open(hy_halo *halo) {
    const int early = halo->legs < halo->legs_on_node && !halo->port.exec.device && !halo->port.lockstep &&
                      halo->object.log.ctx->thread_level != MPI_THREAD_SERIALIZED;
    HY_IMPL_UPDATE(halo->sends_early, early);
    for (const hy_impl_leg *leg = halo->legs; early && leg < halo->legs_on_node; ++leg)
        HY_IMPL_POKE(&halo->to_pack[leg->peer],
                     hy_impl_schedule_values(halo->schedule, HY_IMPL_OUT, leg->peer, leg->peer + 1));
}

/* With the driver lock. Acquire: what other threads have packed. */
static inline hy_status hy_impl_early_send_from(hy_halo *halo, const hy_impl_leg *leg) {
    halo->port.verdict = HY_OK;
    for (; leg < halo->legs_on_node; ++leg) {
        if (HY_IMPL_ACQUIRE(&halo->to_pack[leg->peer]) != 0)
            continue;
        HY_IMPL_POKE(&halo->to_pack[leg->peer], -1);
        leg->channel->sent_early = 1;
        HY_IMPL_TRY(hy_impl_channel_post(leg->channel));
        HY_IMPL_TRY(hy_impl_channel_send(leg->channel));
    }
    return HY_OK;
}

/* After a contribution of `points`, before they are counted. Whatever this leaves goes with a later contribution. The
 * last one issues the round, which posts every receive first. */
static HY_IMPL_APART hy_status hy_impl_early_send(hy_halo *halo, int64_t points) {
    hy_impl_object *object = &halo->object;
    const hy_impl_leg *leg = halo->legs;
    hy_status status = HY_OK;
    if (!hy_impl_may_call_mpi(object->log.ctx))
        return HY_OK;
    while (leg < halo->legs_on_node && HY_IMPL_PEEK(&halo->to_pack[leg->peer]) != 0)
        ++leg;
    if (leg == halo->legs_on_node || HY_IMPL_PEEK(&object->contributed) + points >= object->total ||
        !hy_impl_try_lock(&object->driver))
        return HY_OK;
    if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLING && hy_impl_round_status(object) == HY_OK) {
        hy_impl_range_push(&object->log, "halyard:send");
        status = hy_impl_early_send_from(halo, leg);
        hy_impl_range_pop(&object->log);
        hy_impl_round_break(object, status);
    }
    hy_impl_unlock(&object->driver);
    return status;
}

#endif
