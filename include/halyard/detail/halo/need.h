/* Needs: any thread waits for the peers that some ghosts come from, and unpacks those ghosts. End does the rest. */
#ifndef HALYARD_DETAIL_HALO_NEED_H
#define HALYARD_DETAIL_HALO_NEED_H

#include "round.h"

/* With the driver lock: collects the peer's message if it is here and good. A host also collects the others that are,
 * so that fewer threads need the lock. A device's stream would then wait for them all. */
static inline hy_status hy_impl_need_poll(hy_halo *halo, int peer) {
    hy_impl_object *object = &halo->object;
    hy_impl_channel *channel = &halo->channels[peer];
    halo->needed = 1;
    /* What this thread may not do in MPI is left to the main thread. */
    (void)hy_impl_round_advance(object, NULL, HY_IMPL_ARRIVED);
    const int state = HY_IMPL_PEEK(&object->round_state);
    if (state < HY_IMPL_ISSUED || hy_impl_round_status(object) != HY_OK ||
        HY_IMPL_PEEK(&halo->collected[peer]) == halo->stamp)
        return HY_OK;
    const hy_status tested = channel->mailbox && channel->in.pending ? hy_impl_channel_test(channel) : HY_OK;
    if (tested != HY_OK && tested != HY_ERR_THREAD)
        return tested;
    if (HY_IMPL_RARELY(halo->port.faulty))
        HY_IMPL_TRY(hy_impl_halo_blame(halo));
    const hy_impl_leg *leg = NULL;
    for (int64_t k = 0; (leg = hy_impl_leg_at(halo->schedule, k)) != NULL && hy_impl_verdict(object) == HY_OK; ++k)
        if (!leg->channel->in.pending && (leg->peer == peer || !hy_impl_on_device(&halo->port.exec)))
            HY_IMPL_TRY(hy_impl_halo_collect(halo, leg));
    return HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_need_explain(void *subject, hy_impl_text *text) {
    const hy_impl_visit *visit = (const hy_impl_visit *)subject;
    const hy_impl_object *object = &visit->halo->object;
    const hy_impl_channel *channel = &visit->halo->channels[visit->absent];
    if (HY_IMPL_PEEK(&object->round_state) < HY_IMPL_ISSUED)
        hy_impl_text_add(text, "this rank's own threads to send");
    else
        hy_impl_text_add(text, "rank %d to send", channel->peer);
    if (channel->node_message)
        hy_impl_text_add(text, " and rank %d to receive for this node (lockstep)",
                         channel->node_message->receivers[HY_IMPL_IN]);
    if (!hy_impl_may_call_mpi(object->log.ctx))
        hy_impl_text_add(text, ", and perhaps for MPI's main thread to call Halyard,");
    hy_impl_text_add(text, " in round %lld", (long long)HY_IMPL_PEEK(&object->stats.rounds) + 1);
}

/* What a need returns when its wait is over. */
static inline hy_status hy_impl_need_outcome(hy_impl_object *object) {
    return HY_IMPL_RARELY(HY_IMPL_PEEK(&object->broken)) ? hy_impl_object_give_up(object) : hy_impl_verdict(object);
}

/* Waits until the message that the visit lacked is collected, or the round has failed. */
static HY_IMPL_APART hy_status hy_impl_need_await(hy_impl_visit *visit) {
    hy_halo *halo = visit->halo;
    hy_impl_object *object = &halo->object;
    hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, NULL);
    waiter.explain = hy_impl_need_explain;
    waiter.subject = visit;
    /* The main thread then advances the round in each of its calls. Even a peer on the node may send by MPI. */
    if (!hy_impl_may_call_mpi(object->log.ctx) && !__atomic_exchange_n(&object->on_progress_list, 1, __ATOMIC_RELAXED))
        hy_impl_progress_list_add(object->log.ctx, &object->progress_item);
    /* Threads that took turns at polling would pass the channels from cache to cache. So one that can collect every
     * message polls for all, but only while it spins: a longer wait advances other rounds, which may block. */
    const int serves_all = hy_impl_may_call_mpi(object->log.ctx) && !hy_impl_on_device(&halo->port.exec);
    for (int serves = 0;;) {
        serves = serves || (serves_all && hy_impl_try_lock(&halo->poller));
        if ((serves || !HY_IMPL_PEEK(&halo->poller.held)) && HY_IMPL_PEEK(&object->round_state) != HY_IMPL_FILLING &&
            hy_impl_try_lock(&object->driver)) {
            hy_impl_round_break(object, hy_impl_need_poll(halo, visit->absent));
            hy_impl_unlock(&object->driver);
        }
        const int over =
            hy_impl_round_status(object) != HY_OK || HY_IMPL_PEEK(&halo->collected[visit->absent]) == halo->stamp;
        if (!over && hy_impl_waiter_spin(&waiter))
            continue;
        if (serves)
            hy_impl_unlock(&halo->poller);
        if (over)
            break;
        serves = 0;
        hy_impl_object_break(object, hy_impl_wait_long(&waiter));
    }
    return hy_impl_need_outcome(object);
}

/* For a need with no ghosts. Its caller may count on it to follow every contribution and the sending, as a need with
 * ghosts does. Acquire: what the contributors did before. */
static HY_IMPL_APART hy_status hy_impl_need_await_sending(hy_impl_object *object) {
    hy_impl_waiter waiter = hy_impl_round_waiter(object);
    while ((HY_IMPL_ACQUIRE(&object->contributed) < object->total ||
            HY_IMPL_PEEK(&object->round_state) < HY_IMPL_ISSUED) &&
           hy_impl_round_status(object) == HY_OK)
        hy_impl_object_break(object, hy_impl_wait(&waiter));
    return hy_impl_need_outcome(object);
}

/* Unpacks those ghosts in the box whose messages are collected, for fields [first, last). */
static inline hy_status hy_impl_need_unpack(hy_impl_visit *visit, int64_t first, int64_t last) {
    hy_status status = HY_OK;
    const double start = hy_impl_visit_start(visit);
    visit->absent = -1;
    for (visit->field = first; visit->field < last && status == HY_OK; ++visit->field)
        status = hy_impl_fragments_visit(visit);
    hy_impl_visit_stop(visit, start);
    return status;
}

/* The same on a device, as one kernel. All such kernels go on the round's stream, between two links to the caller's. So
 * a caller's stream also waits for the ghosts that other calls have unpacked. */
static HY_IMPL_APART hy_status hy_impl_need_unpack_on_device(hy_impl_visit *visit, int64_t first, int64_t last,
                                                             void *stream) {
    hy_halo *halo = visit->halo;
    hy_impl_executor *exec = &halo->port.exec;
    HY_IMPL_TRY(hy_impl_exec_refuse_capture(exec, stream));
    hy_impl_take_lock(exec->log, &halo->object.driver);
    hy_impl_work_clear(&halo->gathered);
    visit->copy = hy_impl_halo_gather;
    hy_status status = hy_impl_need_unpack(visit, first, last);
    if (status == HY_OK && halo->gathered.moves.count > 0) {
        status = hy_impl_exec_join(exec, stream);
        if (status == HY_OK)
            status = hy_impl_work_launch(exec, &halo->gathered, halo->port.addresses);
    }
    if (status == HY_OK && visit->absent < 0 && visit->copied + visit->repeated > 0)
        status = hy_impl_exec_hand_over(exec, stream);
    (void)hy_impl_object_fail(&halo->object, status); /* before another thread finds those fragments copied */
    hy_impl_unlock(&halo->object.driver);
    return status;
}

/* For fields [first, last). `box` has one axis for links; NULL is all of the block. */
static inline hy_status hy_impl_need_points(hy_halo *halo, int64_t first, int64_t last, int block, const hy_box *box,
                                            void *stream) {
    hy_impl_object *object = &halo->object;
    hy_impl_visit visit = {halo, HY_IMPL_IN, 0, block, box ? *box : hy_impl_box_of_all(), hy_impl_fragment_run,
                           NULL, 0,          0, -1};
    for (int axis = 0; box && axis < halo->pattern->dims; ++axis) {
        if (box->count[axis] < 0 || box->count[axis] > HY_IMPL_LIMIT || box->first[axis] < -HY_IMPL_LIMIT ||
            box->first[axis] > HY_IMPL_LIMIT) {
            HY_IMPL_FAIL_ROUND(
                object, HY_ERR_ARGUMENT,
                "a need of %lld points from %lld along axis %d is negative or overflows 2^56; correct it",
                (long long)box->count[axis], (long long)box->first[axis], axis);
            return HY_ERR_ARGUMENT;
        }
    }
    hy_impl_progress_list_run(object->log.ctx, 0);
    for (;;) {
        const hy_status status = hy_impl_on_device(&halo->port.exec)
                                     ? hy_impl_need_unpack_on_device(&visit, first, last, stream)
                                     : hy_impl_need_unpack(&visit, first, last);
        (void)hy_impl_object_fail(object, status);
        if (status != HY_OK || visit.absent < 0)
            break;
        HY_IMPL_TRY(hy_impl_need_await(&visit));
    }
    if (visit.copied > 0)
        hy_impl_tally_add(&halo->copied[HY_IMPL_IN], visit.copied);
    else if (!visit.repeated && object->form == HY_IMPL_OPENED)
        return hy_impl_need_await_sending(object);
    return hy_impl_verdict(object);
}

/* Acquire: the prepared round. */
static inline hy_status hy_impl_need_expect_round(hy_halo *halo) {
    if (!halo)
        return hy_impl_null(NULL, "halo");
    hy_impl_object *object = &halo->object;
    HY_IMPL_TRY(hy_impl_object_usable(object));
    const int started = hy_impl_gate_await_stable(object) == HY_IMPL_IN_FLIGHT && object->form != HY_IMPL_WHOLE;
    if (started)
        HY_IMPL_TRY(hy_impl_verdict(object));
    if (!started || halo->form == HY_IMPL_WHOLE || halo->schedule->kind != HY_IMPL_EXCHANGE)
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE,
                            "no exchange is in flight; call need between begin or open and end");
    return HY_OK;
}

#endif
