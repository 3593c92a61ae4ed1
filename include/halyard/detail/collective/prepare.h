/* The start of a collective's round: plan it, get its buffers, and pack its input. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PREPARE_H
#define HALYARD_DETAIL_COLLECTIVE_PREPARE_H

#include "partials.h"
#include "shortcut.h"

/* For a round of which some stream is being captured. */
HY_IMPL_COLD static inline hy_status hy_impl_collective_capture(hy_collective *coll) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT], *result = &coll->operands[HY_IMPL_RESULT];
    const int64_t count = input->fields.count;
    const char *cause = result->exec != input->exec ? "its input and result differ in space or stream"
                        : coll->discovers           ? "the host must learn its counts"
                        : coll->scheme != HY_IMPL_BY_CCL && coll->scheme != HY_IMPL_ALONE
                            ? (coll->ccl < 0 ? coll->why_no_ccl : coll->planned_route.reason)
                            : NULL;
    input->exec->arrays =
        hy_impl_hash(hy_impl_arrays_digest(input->fields.at, count), hy_impl_arrays_digest(result->fields.at, count));
    if (!cause) {
        input->exec->device_state->in_graphs = 1;
        return HY_OK;
    }
    return HY_IMPL_FAIL(&coll->object.log, HY_ERR_ARGUMENT,
                        "the stream is being captured into a graph, which can replay only a round that NCCL serves on "
                        "one stream (%s); change that, or make this call outside the capture",
                        cause);
}

static inline hy_status hy_impl_collective_open_execs(hy_collective *coll, const hy_impl_call *call) {
    hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT], *result = &coll->operands[HY_IMPL_RESULT];
    HY_IMPL_UPDATE(result->exec, input->exec);
    if (input->fields.count == 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_exec_open(input->exec, input->fields.at, call, 1));
    if (result->space != input->space ||
        (input->space->device && result->fields.at->stream != input->fields.at->stream)) {
        result->exec = &coll->stagings[1].exec;
        HY_IMPL_TRY(hy_impl_exec_open(result->exec, result->fields.at, call, 1));
    } else if (!input->exec->captures) {
        input->exec->host_reads =
            input->exec->host_reads || (input->space->memory > HY_MEMORY_DEVICE && !result->fields.at->stream_ordered);
    }
    return HY_IMPL_RARELY(input->exec->captures | result->exec->captures) ? hy_impl_collective_capture(coll) : HY_OK;
}

static inline hy_status hy_impl_collective_get_wires(hy_collective *coll, const hy_impl_collective_call *call) {
    HY_IMPL_TRY(hy_impl_collective_open_execs(coll, &call->call));
    HY_IMPL_TRY(hy_impl_operand_get_wire(coll, HY_IMPL_INPUT));
    if (coll->discovers)
        return HY_IMPL_RESERVE(&coll->object.log, coll->discovered,
                               (coll->object.group->size + 1) * (int64_t)call->count + 1);
    HY_IMPL_TRY(hy_impl_operand_get_wire(coll, HY_IMPL_RESULT));
    HY_IMPL_UPDATE(coll->fixed_wires, !coll->in_slot && !coll->operands[HY_IMPL_INPUT].space->device &&
                                          !coll->operands[HY_IMPL_RESULT].space->device);
    return HY_OK;
}

static inline hy_status hy_impl_collective_set_up(hy_collective *coll, const hy_impl_collective_call *call) {
    hy_impl_executor *exec = &coll->stagings[0].exec;
    HY_IMPL_TRY(hy_impl_verdict(&coll->object));
    if (!coll->planned || !hy_impl_collective_matches(coll, call))
        HY_IMPL_TRY(hy_impl_collective_plan(coll, call));
    if (!coll->fixed_wires)
        HY_IMPL_TRY(hy_impl_collective_get_wires(coll, call));
    if (hy_impl_has_partials(coll))
        return hy_impl_partials_prepare(coll, call);
    if (coll->source != HY_IMPL_LENT)
        return HY_OK;
    /* Where the host may write the buffer, the last round must be done with it. */
    return exec->space->memory > HY_MEMORY_DEVICE ? hy_impl_exec_sync(exec) : HY_OK;
}

static inline int hy_impl_collective_packers(const hy_collective *coll, const hy_impl_workers *workers) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    if (hy_impl_has_partials(coll))
        return coll->partial_count;
    return input->work.bytes == 0 ? 0
           : input->space->device ? 1
                                  : hy_impl_threads_for(&coll->object, workers, input->work.bytes);
}

static inline hy_status hy_impl_collective_prepare(hy_impl_object *object, const hy_impl_call *generic) {
    hy_collective *coll = hy_impl_collective_of(object);
    const hy_impl_collective_call *call = (const hy_impl_collective_call *)(const void *)generic;
    (void)hy_impl_shortcut_in_flight(object); /* only waits for the threads that are leaving the shortcut */
    hy_impl_exec_reset(&coll->stagings[0].exec);
    hy_impl_exec_reset(&coll->stagings[1].exec);
    coll->phase = HY_IMPL_QUEUED;
    coll->transfer_started = coll->received = 0;
    coll->short_field = -1;
    coll->started_at = hy_impl_object_clock(object);
    const hy_status status = hy_impl_collective_set_up(coll, call);
    for (int k = 0; HY_IMPL_RARELY(status != HY_OK) && k < 2; ++k)
        hy_impl_exec_drop_capture(&coll->stagings[k].exec);
    const int by_ccl = status == HY_OK && coll->scheme == HY_IMPL_BY_CCL;
    coll->queue = by_ccl ? &object->log.ctx->ccl->queue : NULL;
    /* Relaxed: the user orders the begins that share the queue. */
    coll->ticket = by_ccl ? HY_IMPL_ADD(&coll->queue->drawn, 1) : 0;
    const int by_mpi =
        status == HY_OK && (coll->scheme == HY_IMPL_BY_MPI || coll->scheme == HY_IMPL_IN_PACKETS || coll->discovers);
    const int needs_mpi = coll->agreement.nodes > 1 || by_mpi;
    /* These two may have to start their data after begin has returned. */
    const int needs_polling = (by_ccl || (by_mpi && coll->discovers)) && call->call.form != HY_IMPL_WHOLE;
    const int packers = status == HY_OK ? hy_impl_collective_packers(coll, &generic->workers) : 0;
    HY_IMPL_UPDATE(object->needs_mpi, needs_mpi);
    HY_IMPL_UPDATE(object->needs_polling, needs_polling);
    HY_IMPL_UPDATE(object->packers, packers);
    const int64_t bytes = hy_impl_max(coll->operands[HY_IMPL_INPUT].bytes, coll->operands[HY_IMPL_RESULT].bytes);
    hy_impl_object_set_small(object, status == HY_OK && call->source == HY_IMPL_FIELDS && !coll->discovers &&
                                         hy_impl_threads_for(object, &generic->workers, bytes) == 1);
    return status;
}

static inline int hy_impl_collective_agrees(const hy_impl_object *object, const hy_impl_call *generic) {
    const hy_collective *coll = (const hy_collective *)(const void *)object;
    const hy_impl_collective_call *call = (const hy_impl_collective_call *)(const void *)generic;
    return hy_impl_collective_matches(coll, call) &&
           (call->source != HY_IMPL_EXACT || hy_impl_exact_agrees(coll, call));
}

static inline uint64_t hy_impl_collective_digest(const hy_impl_object *object, const hy_impl_call *generic) {
    const hy_collective *coll = (const hy_collective *)(const void *)object;
    const hy_impl_collective_call *call = (const hy_impl_collective_call *)(const void *)generic;
    const hy_operation *operation = &call->operation;
    const uint64_t words[] = {(uint64_t)call->source << 32 | (uint32_t)operation->kind,
                              (uint64_t)operation->op << 32 | (uint32_t)operation->root,
                              (uintptr_t)operation->counts,
                              (uintptr_t)operation->recv_counts,
                              (uintptr_t)operation->found_counts,
                              hy_impl_fields_digest(hy_impl_call_results(coll, call), call->count)};
    uint64_t digest = hy_impl_fields_digest(call->inputs, call->count);
    for (size_t k = 0; k < sizeof words / sizeof *words; ++k)
        digest = hy_impl_hash(digest, words[k]);
    return digest;
}

static inline void hy_impl_collective_share(hy_impl_object *object, const hy_impl_call *generic) {
    hy_collective *coll = hy_impl_collective_of(object);
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    if (hy_impl_has_partials(coll))
        hy_impl_partial_fill(coll, (const hy_impl_collective_call *)(const void *)generic);
    else
        hy_impl_work_share(object, input->exec, &generic->workers, &input->work, coll->wires, HY_STORES_PLAIN);
}

#endif
