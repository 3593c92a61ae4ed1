/* Unpacking, in one go, all that a round has not unpacked on arrival or for a need. */
#ifndef HALYARD_DETAIL_HALO_UNPACK_H
#define HALYARD_DETAIL_HALO_UNPACK_H

#include "prepare.h"

/* Makes a leg's message, which has come, readable through the address table. Release: that, for needs. A peer's exposed
 * fields are read only by a host that unpacks everything at once. */
static inline hy_status hy_impl_halo_collect(hy_halo *halo, const hy_impl_leg *leg) {
    hy_impl_channel *channel = leg->channel;
    const int needed = halo->needed;
    if (needed && HY_IMPL_PEEK(&halo->collected[leg->peer]) == halo->stamp)
        return HY_OK;
    if (leg == &halo->schedule->self) {
        hy_impl_set_buffer_entries(halo, leg->peer, HY_IMPL_IN, halo->self_unpacked ? NULL : halo->self_buffer, 0);
    } else {
        HY_IMPL_TRY(hy_impl_channel_collect(channel));
        if (HY_IMPL_RARELY(channel->exposed) && (halo->port.exec.device || needed))
            HY_IMPL_TRY(hy_impl_halo_pack_for_peer(halo, leg));
        hy_impl_set_buffer_entries(halo, leg->peer, HY_IMPL_IN, channel->unpacked ? NULL : channel->in.data,
                                   channel->in.in_place);
    }
    if (needed && hy_impl_verdict(&halo->object) == HY_OK)
        HY_IMPL_RELEASE(&halo->collected[leg->peer], halo->stamp);
    return HY_OK;
}

/* For a visit: adds a fragment's moves to `gathered`. Where targets repeat, each keeps a level of its own. */
static inline hy_status hy_impl_halo_gather(hy_impl_visit *visit, const hy_impl_fragment *fragment) {
    const hy_impl_work *work = &fragment->work;
    hy_impl_work *gathered = &visit->halo->gathered;
    const int repeats = hy_impl_visit_end(visit)->levels > 1;
    for (const hy_impl_move *move = work->moves.at; move < HY_IMPL_END(work->moves); ++move) {
        const hy_impl_job job = hy_impl_move_job(move);
        HY_IMPL_TRY(hy_impl_work_add(&visit->halo->object.log, gathered, &job, move->anchors,
                                     repeats ? (int)gathered->moves.count : 0));
    }
    return HY_OK;
}

/* Gathers the moves for the ghosts that no need has asked for. The fragments lie in their threads' caches, so they are
 * looked at only if there are any. */
static inline hy_status hy_impl_halo_gather_rest(hy_halo *halo) {
    hy_impl_visit visit = {halo, HY_IMPL_IN, 0, 0, hy_impl_box_of_all(), hy_impl_halo_gather, NULL, 0, 0, -1};
    hy_impl_work_clear(&halo->gathered);
    halo->gathered.arrays = (int)halo->pattern->blocks.count;
    if (hy_impl_tally_sum(&halo->copied[HY_IMPL_IN]) ==
        hy_impl_schedule_values(halo->schedule, HY_IMPL_IN, 0, halo->peer_count))
        return HY_OK;
    for (; visit.field < halo->schedule->fields.count; ++visit.field)
        for (visit.block = 0; visit.block < hy_impl_pattern_blocks(halo->pattern); ++visit.block)
            HY_IMPL_TRY(hy_impl_fragments_visit(&visit));
    return HY_OK;
}

/* Collects the messages that are not yet unpacked, and unpacks them together. */
static HY_IMPL_APART hy_status hy_impl_halo_unpack_rest(hy_halo *halo, const hy_impl_workers *workers) {
    hy_impl_object *object = &halo->object;
    hy_impl_schedule *schedule = halo->schedule;
    const hy_impl_work *work = &schedule->work[HY_IMPL_IN];
    hy_impl_work rest;
    const hy_impl_leg *leg = NULL;
    int reads_directly = 0, threads = hy_impl_halo_unpackers(halo, workers);
    (void)hy_impl_object_fail(object, hy_impl_schedule_follow_orders(halo, schedule));
    for (int64_t k = 0; (leg = hy_impl_leg_at(schedule, k)) != NULL && hy_impl_verdict(object) == HY_OK; ++k) {
        HY_IMPL_TRY(hy_impl_halo_collect(halo, leg));
        reads_directly |= leg->channel->exposed != NULL;
    }
    if (HY_IMPL_RARELY(reads_directly)) {
        work = &halo->direct_work;
        (void)hy_impl_object_fail(object, hy_impl_halo_make_direct_work(halo));
    } else if (halo->needed && hy_impl_verdict(object) == HY_OK) {
        work = &halo->gathered;
        (void)hy_impl_object_fail(object, hy_impl_halo_gather_rest(halo));
        threads = hy_impl_threads_for(object, workers, work->bytes);
    } else if (halo->self_unpacked) { /* those moves are the last, and with blocks they are most */
        rest = *work;
        rest.moves.count -= schedule->self.moves[HY_IMPL_IN].count;
        rest.bytes -= schedule->self.moves[HY_IMPL_IN].bytes;
        work = &rest;
    }
    if (hy_impl_on_device(&halo->port.exec)) /* a peer on the node is told by the stream that its data has been read */
        halo->port.exec.last_work = halo->legs_on_node == halo->legs_end && schedule != &halo->hand;
    if (hy_impl_verdict(object) == HY_OK)
        (void)hy_impl_object_fail(
            object, HY_IMPL_RARELY(schedule == &halo->hand)
                        ? halo->hand_steps->receive(halo, workers)
                        : hy_impl_work_run(object, &halo->port.exec, workers, threads, work, halo->port.addresses));
    if (HY_IMPL_RARELY(reads_directly))
        hy_impl_halo_finish_reading(halo);
    return HY_OK;
}

/* These two go around packing and unpacking, if the round is measured. */
HY_IMPL_COLD static HY_IMPL_APART void hy_impl_halo_start_clock(hy_halo *halo, int direction) {
    hy_impl_range_push(&halo->object.log, direction == HY_IMPL_OUT ? "halyard:pack" : "halyard:unpack");
    halo->copy_started = hy_impl_now();
}

HY_IMPL_COLD static HY_IMPL_APART void hy_impl_halo_stop_clock(hy_halo *halo) {
    const double seconds = hy_impl_now() - halo->copy_started;
    hy_impl_range_pop(&halo->object.log);
    halo->own_seconds += seconds;
    halo->object.stats.pack_seconds += halo->object.log.options.report == HY_ON ? seconds : 0;
}

/* hy_impl_halo_unpack_rest between those two. */
HY_IMPL_FORCE_INLINE static inline hy_status hy_impl_halo_unpack_measured(hy_halo *halo,
                                                                          const hy_impl_workers *workers) {
    if (HY_IMPL_RARELY(halo->measured))
        hy_impl_halo_start_clock(halo, HY_IMPL_IN);
    const hy_status status = hy_impl_halo_unpack_rest(halo, workers);
    if (HY_IMPL_RARELY(halo->measured))
        hy_impl_halo_stop_clock(halo);
    return status;
}

#endif
