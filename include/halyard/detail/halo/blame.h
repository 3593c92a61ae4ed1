/* Turning the faults that a round's channels have found into its verdict and a message. */
#ifndef HALYARD_DETAIL_HALO_BLAME_H
#define HALYARD_DETAIL_HALO_BLAME_H

#include "hand.h"

/* The description that explains a signature which a peer has sent without one. */
HY_IMPL_COLD static inline const void *hy_impl_halo_describe(const hy_halo *halo, const hy_impl_envelope *envelope) {
    for (int64_t k = 0; k < halo->schedules.count; ++k)
        if (halo->schedules.at[k]->signature == envelope->signature)
            return &halo->schedules.at[k]->description;
    return halo->hand.signature == envelope->signature ? (const void *)&halo->hand.description : envelope->description;
}

/* Fails the round for the faults that its channels have found. A peer's failure does not count if this rank only
 * sends to it. Returns a failure that breaks the halo. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_halo_blame(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    hy_status status = HY_OK;
    halo->port.faulty = 0;
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg) {
        const hy_impl_channel *channel = leg->channel;
        const hy_impl_envelope *envelope = channel->received;
        const int owed = halo->migrates ? 1
                         : halo->schedule == &halo->hand
                             ? hy_impl_hand_counts_bytes(hy_impl_hand_end(halo, HY_IMPL_GHOSTS), leg->peer) > 0
                             : leg->messages[HY_IMPL_IN].bytes > 0 || leg->messages[HY_IMPL_OUT].bytes == 0;
        if (channel->fault == HY_IMPL_OTHER_ROUND && status == HY_OK)
            status =
                HY_IMPL_FAIL(&object->log, HY_ERR_MISMATCH,
                             "this rank is in round %lld, but the message of rank %d is from round %lld; every rank "
                             "must make every call on a halo, with the same fields",
                             (long long)halo->port.round, channel->peer, (long long)envelope->round);
        if (channel->fault == HY_IMPL_OTHER_SIGNATURE && hy_impl_object_fail(object, HY_ERR_MISMATCH))
            hy_impl_say_mismatch(&object->log, channel->peer, &halo->schedule->description,
                                 hy_impl_halo_describe(halo, envelope));
        if (channel->fault == HY_IMPL_PEER_FAILED && envelope->captures)
            HY_IMPL_FAIL_ROUND(
                object, HY_ERR_MISMATCH,
                "rank %d captures round %lld into a graph, and this rank does not; capture it on every rank",
                channel->peer, (long long)object->stats.rounds + 1);
        if (channel->fault == HY_IMPL_PEER_FAILED && owed)
            HY_IMPL_FAIL_ROUND(object, HY_ERR_PEER,
                               "rank %d failed in round %lld with %s, and sent nothing; see its message", channel->peer,
                               (long long)object->stats.rounds + 1, hy_status_name((hy_status)envelope->status));
    }
    return status;
}

#endif
