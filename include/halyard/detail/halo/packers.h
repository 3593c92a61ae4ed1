/* A wrong total or team size can complete the count while a thread still packs, perhaps into a borrowed half. The peer
 * takes that back when it hears of the failure, so a failed round first waits for such threads. */
#ifndef HALYARD_DETAIL_HALO_PACKERS_H
#define HALYARD_DETAIL_HALO_PACKERS_H

#include "state.h"

/* These two go around packing that does not hold the driver lock. Nothing is packed unless the first returns HY_OK. */
static inline hy_status hy_impl_packers_enter(hy_halo *halo) {
    if (!hy_impl_on_device(&halo->port.exec))
        hy_impl_tally_add(&halo->packers, 1);
    return hy_impl_verdict(&halo->object);
}

static inline void hy_impl_packers_leave(hy_halo *halo) {
    if (!hy_impl_on_device(&halo->port.exec))
        hy_impl_tally_add(&halo->packers, -1);
}

HY_IMPL_COLD static HY_IMPL_APART void hy_impl_packers_await(hy_halo *halo) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&halo->object.log, "another thread to finish packing");
    hy_impl_tally_await_none(&halo->packers, &waiter);
}

#endif
