/* The rest of a collective's round: its phases one after the other, and then the unpacking. */
#ifndef HALYARD_DETAIL_COLLECTIVE_ROUND_H
#define HALYARD_DETAIL_COLLECTIVE_ROUND_H

#include "phases.h"

/* Before the transfer: completes the input's wire, and waits for earlier work that still reads the result's. */
static inline hy_status hy_impl_collective_ready_wires(hy_collective *coll) {
    hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    hy_impl_executor *in = input->exec, *out = coll->operands[HY_IMPL_RESULT].exec;
    if (hy_impl_has_partials(coll)) {
        hy_impl_partials_fold(coll);
        return HY_OK;
    }
    if (input->owned && !input->direct && hy_impl_operand_used(coll, HY_IMPL_INPUT))
        HY_IMPL_TRY(hy_impl_exec_copy(in, coll->wires[HY_IMPL_INPUT], input->buffer, input->bytes));
    if (out != in && out->device)
        HY_IMPL_TRY(coll->on_device && out->device == in->device ? hy_impl_exec_join(in, out->stream)
                                                                 : hy_impl_exec_sync(out));
    return coll->on_device && coll->scheme != HY_IMPL_BY_MPI ? HY_OK : hy_impl_exec_sync(in);
}

HY_IMPL_COLD static inline void hy_impl_collective_explain(const hy_impl_object *object, hy_impl_text *text) {
    const hy_collective *coll = (const hy_collective *)(const void *)object;
    const int failed = HY_IMPL_PEEK(&coll->notice.sender) - 1;
    if (failed >= 0)
        hy_impl_text_add(text, "rank %d, which has failed while MPI works on this rank's arrays,", failed);
    else if (coll->phase == HY_IMPL_QUEUED)
        hy_impl_text_add(text, "a collective that was begun earlier to be issued");
    else if (coll->phase == HY_IMPL_AGREE)
        hy_impl_agreement_explain(&coll->agreement, text);
    else if (coll->scheme == HY_IMPL_ON_NODE)
        hy_impl_node_buffer_explain(object->group, &coll->node_buffer, text);
    else if (coll->phase == HY_IMPL_TO_HOST)
        hy_impl_text_add(text, "the device, and through it the other ranks,");
    else
        hy_impl_text_add(text, "MPI's %s, after all ranks have begun,", hy_impl_kind_name((int)coll->operation.kind));
}

/* Polls the phases, and now and then looks for a notice. MPI cannot call a collective off, so a round that has given it
 * the caller's own arrays goes on waiting. */
static inline hy_status hy_impl_collective_poll(hy_collective *coll, const hy_impl_workers *workers) {
    HY_IMPL_TRY(hy_impl_phases_poll(coll, workers));
    if (coll->phase == HY_IMPL_OVER || ++coll->polls % HY_IMPL_NOTICE_POLLS != 0)
        return HY_OK;
    if (coll->phase == HY_IMPL_TRANSFER && coll->scheme == HY_IMPL_BY_MPI &&
        (coll->operands[HY_IMPL_INPUT].place || coll->operands[HY_IMPL_RESULT].place))
        return hy_impl_notice_look(&coll->object, &coll->notice, &coll->node_buffer);
    return hy_impl_notice_check(&coll->object, &coll->notice, &coll->node_buffer);
}

/* Starts the agreement. A round in phases for which NCCL needs all ranks also waits for it, and then starts its
 * transfer. */
static inline hy_status hy_impl_collective_start(hy_collective *coll, const hy_impl_workers *workers) {
    const hy_impl_signature *own = &coll->agreement.own;
    if (HY_IMPL_RARELY(coll->queue))
        HY_IMPL_TRY(hy_impl_ccl_check(&coll->stagings[0].exec, coll->ccl));
    HY_IMPL_TRY(hy_impl_phase_start_agree(coll, workers));
    if (!coll->queue || !(own->flags & HY_IMPL_IN_PHASES) || own->status != HY_OK || !hy_impl_ccl_needs_all(coll))
        return HY_OK;
    for (hy_impl_waiter waiter = hy_impl_round_waiter(&coll->object);;) {
        HY_IMPL_TRY(hy_impl_collective_poll(coll, workers));
        if (coll->phase != HY_IMPL_AGREE && coll->phase != HY_IMPL_DISCOVER)
            return HY_OK;
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
}

/* With `only_start`, goes no further than the peers need. */
static inline hy_status hy_impl_collective_advance(hy_collective *coll, const hy_impl_workers *workers,
                                                   int only_start) {
    const hy_impl_executor *exec = &coll->stagings[0].exec;
    int previous = 0;
    if (coll->phase == HY_IMPL_QUEUED && !hy_impl_has_turn(coll))
        return HY_OK;
    if (coll->object.needs_mpi && !hy_impl_may_call_mpi(coll->object.log.ctx))
        return HY_ERR_THREAD;
    HY_IMPL_TRY(hy_impl_exec_enter(exec, coll->scheme == HY_IMPL_BY_CCL, &previous));
    hy_status status = coll->phase == HY_IMPL_QUEUED ? hy_impl_collective_start(coll, workers) : HY_OK;
    if (status == HY_OK && !only_start)
        status = hy_impl_collective_poll(coll, workers);
    return hy_impl_exec_leave(exec, previous, status);
}

/* A blocking round starts its phases later, where it has workers. */
static inline hy_status hy_impl_collective_issue(hy_collective *coll) {
    hy_impl_object *object = &coll->object;
    if (hy_impl_verdict(object) == HY_OK)
        (void)hy_impl_object_fail(object, hy_impl_collective_ready_wires(coll));
    const hy_status verdict = hy_impl_verdict(object);
    if (object->form != HY_IMPL_OPENED)
        object->stats.pack_seconds += hy_impl_object_clock(object) - coll->started_at;
    if (verdict == HY_ERR_TIMEOUT)
        return verdict;
    if (verdict == HY_ERR_THREAD) { /* nothing is sent, so the main thread can make the call again */
        coll->phase = HY_IMPL_OVER;
        return HY_OK;
    }
    const hy_status status = object->form == HY_IMPL_WHOLE ? HY_OK : hy_impl_collective_advance(coll, NULL, 1);
    return status == HY_ERR_THREAD ? HY_OK : status;
}

static inline hy_status hy_impl_collective_unpack(hy_collective *coll, const hy_impl_workers *workers) {
    hy_impl_object *object = &coll->object;
    const hy_impl_operand *result = &coll->operands[HY_IMPL_RESULT];
    hy_impl_executor *in = &coll->stagings[0].exec, *out = result->exec;
    if (out != in && coll->on_device && out->device == in->device)
        HY_IMPL_TRY(hy_impl_exec_join(out, in->stream));
    if (coll->short_field >= 0)
        return HY_IMPL_FAIL(
            &object->log, HY_ERR_OVERFLOW,
            "the result of field %d overflowed: it needs %lld points, and has %lld; enlarge it for the counts found",
            coll->short_field, (long long)hy_impl_operand_points(coll, HY_IMPL_RESULT, coll->short_field),
            (long long)result->fields.at[coll->short_field].points);
    if (coll->source == HY_IMPL_EXACT) {
        const uint64_t bits = hy_impl_exact_round((int64_t *)(void *)coll->unpack_from);
        memcpy(coll->unpack_from, &bits, sizeof bits);
    }
    if (result->direct || !hy_impl_operand_used(coll, HY_IMPL_RESULT))
        return HY_OK;
    if (result->owned)
        return hy_impl_exec_copy(out, result->buffer, coll->unpack_from, result->bytes);
    hy_impl_range_push(&object->log, "halyard:unpack");
    const hy_status status =
        hy_impl_work_run(object, out, workers, hy_impl_threads_for(object, workers, result->work.bytes), &result->work,
                         &coll->unpack_from);
    hy_impl_range_pop(&object->log);
    return status;
}

static inline hy_status hy_impl_collective_finish(hy_impl_object *object, const hy_impl_workers *workers) {
    hy_collective *coll = hy_impl_collective_of(object);
    const double start = hy_impl_object_clock(object);
    if (hy_impl_verdict(object) == HY_OK) {
        (void)hy_impl_object_fail(object, hy_impl_collective_unpack(coll, workers));
        coll->route = coll->planned_route;
        object->transports |= 1U << coll->route.transport;
        object->stats.bytes += hy_impl_operand_used(coll, HY_IMPL_INPUT) ? coll->operands[HY_IMPL_INPUT].bytes : 0;
    }
    hy_impl_shortcut_open(coll);
    object->stats.pack_seconds += hy_impl_object_clock(object) - start;
    coll->received =
        hy_impl_verdict(object) == HY_OK && coll->source == HY_IMPL_LENT && coll->operands[HY_IMPL_RESULT].owned;
    HY_IMPL_TRY(hy_impl_exec_close(&coll->stagings[0].exec));
    return hy_impl_exec_close(&coll->stagings[1].exec);
}

/* The `advance` of hy_impl_steps. Only the thread that leads a blocking round advances it, and that one has workers. A
 * round that never reached NCCL still passes its turn on in order. */
static inline hy_status hy_impl_collective_round(hy_impl_object *object, const hy_impl_workers *workers,
                                                 hy_impl_round_state goal) {
    hy_collective *coll = hy_impl_collective_of(object);
    if (HY_IMPL_PEEK(&object->round_state) == HY_IMPL_FILLED) {
        HY_IMPL_POKE(&object->round_state, HY_IMPL_ISSUED);
        HY_IMPL_TRY(hy_impl_collective_issue(coll));
    }
    if (goal == HY_IMPL_ISSUED || (!workers && object->form == HY_IMPL_WHOLE))
        return HY_OK;
    if (coll->phase != HY_IMPL_OVER)
        HY_IMPL_TRY(hy_impl_collective_advance(coll, workers, 0));
    if (coll->phase != HY_IMPL_OVER || !hy_impl_has_turn(coll))
        return HY_OK;
    hy_impl_pass_turn(coll);
    HY_IMPL_POKE(&object->round_state, (int)goal);
    return goal == HY_IMPL_FINISHED ? hy_impl_collective_finish(object, workers) : HY_OK;
}

static inline hy_status hy_impl_collective_captured(hy_impl_object *object, int *captured) {
    const hy_collective *coll = hy_impl_collective_of(object);
    HY_IMPL_TRY(hy_impl_exec_captured(&coll->stagings[0].exec, captured));
    return hy_impl_exec_captured(&coll->stagings[1].exec, captured);
}

/* Tells the other ranks that the collective is broken. If NCCL has work of this collective that some rank may never
 * match, it is aborted, or the stream would be blocked for good. Failures here have been reported, and the one that
 * broke the collective is the one to return. */
HY_IMPL_COLD static inline void hy_impl_collective_abandon(hy_impl_object *object) {
    hy_collective *coll = hy_impl_collective_of(object);
    int idle = 0;
    (void)hy_impl_notice_give(object, &coll->notice, &coll->node_buffer);
    if (coll->connections.used && ((coll->scheme == HY_IMPL_BY_CCL && coll->transfer_started) ||
                                   hy_impl_exec_idle(&coll->stagings[0].exec, &idle) != HY_OK || !idle))
        (void)hy_impl_ccl_abort(&object->log, coll->device, coll->ccl);
    if (hy_impl_has_turn(coll))
        hy_impl_pass_turn(coll);
}

#endif
