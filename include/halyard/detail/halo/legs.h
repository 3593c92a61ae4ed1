/* The legs of the round in hand: choosing them, the one to this rank itself, and letting go of the peers' buffers. */
#ifndef HALYARD_DETAIL_HALO_LEGS_H
#define HALYARD_DETAIL_HALO_LEGS_H

#include "state.h"

static inline void hy_impl_halo_use_legs(hy_halo *halo, const hy_impl_legs *legs) {
    halo->legs = legs->list.at;
    halo->legs_on_node = HY_IMPL_AT(legs->list, legs->remote);
    halo->legs_end = HY_IMPL_END(legs->list);
}

static inline hy_status hy_impl_halo_bind_self(hy_halo *halo) {
    hy_impl_executor *exec = &halo->port.exec;
    const hy_impl_schedule *schedule = halo->schedule;
    const int by_hand = schedule == &halo->hand;
    const int64_t bytes = schedule->self.messages[HY_IMPL_OUT].bytes;
    hy_space *space = exec->device && !by_hand ? exec->device->spaces[HY_MEMORY_DEVICE] : exec->space;
    halo->self_buffer = (char *)halo; /* a direct copy needs no buffer, only an entry that is not NULL */
    if (by_hand || (bytes > 0 && !schedule->self_direct))
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &halo->self_buffers, space, bytes, &halo->self_buffer));
    if (!schedule->self.channel || bytes == 0)
        return HY_OK;
    hy_impl_set_buffer_entries(halo, schedule->self.peer, HY_IMPL_OUT, halo->self_buffer, 0);
    schedule->self.channel->route = hy_impl_route(HY_VIA_SELF, "the peer is this rank");
    halo->object.transports |= 1U << HY_VIA_SELF;
    return HY_OK;
}

static inline hy_status hy_impl_halo_release(hy_halo *halo) {
    for (const hy_impl_leg *leg = halo->legs_on_node; leg < halo->legs_end; ++leg)
        HY_IMPL_TRY(hy_impl_channel_release(leg->channel));
    return HY_OK;
}

/* Waits for the handshakes that the legs have started. */
static inline hy_status hy_impl_halo_await_handshakes(const hy_halo *halo) {
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg)
        HY_IMPL_TRY(hy_impl_handshake_await(leg->channel));
    return HY_OK;
}

#endif
