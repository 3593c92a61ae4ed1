/* How each phase of a round starts, and how it is polled. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PHASES_H
#define HALYARD_DETAIL_COLLECTIVE_PHASES_H

#include "prepare.h"

/* Collectives share NCCL's communicators, so their calls go in the order in which the rounds began. Acquire and release
 * pass that order on. MPI needs no such queue, since each collective has a communicator of its own. */
static inline int hy_impl_has_turn(const hy_collective *coll) {
    return !coll->queue || HY_IMPL_ACQUIRE(&coll->queue->serving) == coll->ticket;
}

static inline void hy_impl_pass_turn(hy_collective *coll) {
    if (coll->queue)
        HY_IMPL_RELEASE(&coll->queue->serving, coll->ticket + 1);
    coll->queue = NULL;
}

/* NCCL connects ranks when it first needs to, which may be at any new kind or size of operation. It then blocks the
 * host until all have come, and does not advance MPI. Returns the round's bit of `ccl_used` if that is not yet set. */
static inline uint64_t hy_impl_ccl_first_use(const hy_collective *coll) {
    const hy_impl_operand *operand = &coll->operands[coll->operation.kind == HY_ALLGATHER];
    const int64_t bytes = coll->operation.kind == HY_ALLTOALL && operand->counted ? 0 : operand->bytes;
    return ~coll->ccl_used[coll->operation.kind] & UINT64_C(1) << hy_impl_log2(bytes + 1);
}

/* Whether this rank must stay out of MPI's blocking calls. Such a call would not end at a deadline, yield a CPU that is
 * shared, let a second thread into an MPI that takes one at a time, or advance the context's other rounds. */
static inline int hy_impl_must_poll(const hy_impl_log *log) {
    return log->options.deadline_seconds > 0 || HY_IMPL_PEEK(&log->crowded) || log->ctx->serialized ||
           HY_IMPL_PEEK(&log->ctx->progress_list);
}

/* Sets the signature that this rank gives the others. A round in phases starts its data without waiting for theirs,
 * because they may get nothing more from it than MPI's progress. */
static inline void hy_impl_collective_sign(hy_collective *coll) {
    hy_impl_signature *own = &coll->agreement.own;
    *own = coll->signature;
    own->rank = coll->object.group->rank;
    own->status = (uint8_t)hy_impl_verdict(&coll->object);
    if (coll->object.form == HY_IMPL_WHOLE) {
        own->flags = hy_impl_must_poll(&coll->object.log) ? HY_IMPL_MUST_POLL : 0;
        return;
    }
    const int early = own->status == HY_OK && !coll->discovers;
    own->flags = (uint8_t)(HY_IMPL_IN_PHASES | HY_IMPL_MUST_POLL |
                           (early && coll->scheme == HY_IMPL_FLAT_MPI ? HY_IMPL_MPI_STARTED : 0) |
                           (early && coll->queue && !hy_impl_ccl_first_use(coll) ? HY_IMPL_CCL_STARTED : 0));
}

static inline hy_status hy_impl_phase_start_discovery(hy_collective *coll) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    const int fields = (int)input->fields.count;
    int64_t *own = coll->discovered.at;
    for (int f = 0; f < fields; ++f)
        own[f] = input->fields.at[f].points;
    HY_IMPL_TRY(HY_IMPL_MPI(&coll->object.log, MPI_Iallgather(own, fields, MPI_INT64_T, own + fields, fields,
                                                              MPI_INT64_T, coll->comm, coll->mpi.requests.at)));
    coll->mpi.requests.count = 1;
    return HY_OK;
}

/* A hy_impl_task. */
static inline void hy_impl_own_copy_share(void *work, int part, int parts) {
    const hy_impl_own_copy *copy = (const hy_impl_own_copy *)work;
    const int64_t start = hy_impl_share_start(copy->bytes, part, parts);
    memcpy(copy->to + start, copy->from + start, (size_t)(hy_impl_share_start(copy->bytes, part + 1, parts) - start));
}

static inline hy_status hy_impl_phase_start(hy_collective *coll, const hy_impl_phase *phase,
                                            const hy_impl_workers *workers) {
    hy_impl_object *object = &coll->object;
    hy_impl_executor *exec = &coll->stagings[0].exec;
    hy_impl_own_copy copy = {NULL, NULL, 0};
    switch (phase->type) {
    case HY_IMPL_AGREE:
        hy_impl_collective_sign(coll);
        return hy_impl_agreement_start(
            &coll->agreement,
            coll->agreement.own.status == HY_OK && coll->scheme == HY_IMPL_AS_PAYLOAD ? &phase->transfer : NULL);
    case HY_IMPL_DISCOVER: return hy_impl_phase_start_discovery(coll);
    case HY_IMPL_VIA_NODE:
        if (!coll->judged)
            hy_impl_collective_sign(coll);
        hy_impl_node_buffer_start(&coll->node_buffer, &phase->transfer);
        hy_impl_node_buffer_post(object, &coll->node_buffer, workers, &coll->agreement.own);
        return HY_OK;
    case HY_IMPL_VIA_CCL:
        coll->ccl_used[coll->operation.kind] |= hy_impl_ccl_first_use(coll);
        HY_IMPL_TRY(hy_impl_ccl_start(exec, coll->ccl, &coll->calls, &phase->transfer));
        hy_impl_pass_turn(coll);
        return HY_OK;
    case HY_IMPL_COPY_TO_HOST:
        HY_IMPL_TRY(hy_impl_exec_copy(exec, coll->unpack_from, coll->wires[HY_IMPL_RESULT],
                                      coll->operands[HY_IMPL_RESULT].bytes));
        return hy_impl_exec_mark(exec);
    case HY_IMPL_VIA_MPI:
        coll->mpi.comm = phase->comm;
        coll->mpi.blocking &= coll->judged && !coll->on_device; /* the probe tries only nonblocking calls */
        HY_IMPL_TRY(hy_impl_mpi_start(&coll->mpi, &phase->transfer, coll->on_device, &copy));
        break;
    case HY_IMPL_VIA_COPY: copy = hy_impl_own_copy_of(&phase->transfer); break;
    }
    if (coll->on_device)
        return hy_impl_exec_copy(exec, copy.to, copy.from, copy.bytes);
    if (copy.bytes > 0)
        hy_impl_workers_run(object, workers, hy_impl_threads_for(object, workers, copy.bytes), hy_impl_own_copy_share,
                            &copy);
    return HY_OK;
}

/* Lays the result out for the counts that were discovered. A rank whose result is too short still takes part. */
HY_IMPL_COLD static inline hy_status hy_impl_plan_discovered(hy_collective *coll) {
    hy_impl_operand *result = &coll->operands[HY_IMPL_RESULT];
    const int64_t fields = result->fields.count, ranks = coll->object.group->size;
    HY_IMPL_TRY(HY_IMPL_RESERVE(&coll->object.log, result->counts, fields * ranks));
    for (int64_t k = 0; k < fields * ranks; ++k)
        coll->operation.found_counts[k] = result->counts.at[k] =
            coll->discovered.at[(k % ranks + 1) * fields + k / ranks];
    result->counted = 1;
    for (int64_t f = fields - 1; f >= 0 && !result->lent; --f)
        if (result->fields.at[f].points < hy_impl_operand_points(coll, HY_IMPL_RESULT, f))
            coll->short_field = (int)f;
    HY_IMPL_TRY(hy_impl_operand_measure(coll, HY_IMPL_RESULT));
    HY_IMPL_TRY(hy_impl_plan_result(coll));
    HY_IMPL_TRY(hy_impl_plan_calls(coll));
    coll->transfer = hy_impl_transfer_of(coll);
    return hy_impl_operand_get_wire(coll, HY_IMPL_RESULT);
}

/* Lists the phases that follow the discovery. Planning them can fail, so they start with another agreement. */
HY_IMPL_COLD static inline void hy_impl_phases_after_discovery(hy_collective *coll) {
    (void)hy_impl_object_fail(&coll->object, hy_impl_plan_discovered(coll));
    if (coll->object.group->size > 1)
        (void)hy_impl_phase_add(coll, HY_IMPL_AGREE, NULL);
    if (hy_impl_verdict(&coll->object) == HY_OK)
        hy_impl_phases_for_data(coll);
}

/* With the summary of all ranks. A round that has failed on any ends here on all. If some rank has started its data
 * already, that cannot be taken back, and the failure is returned so that it breaks the collective. */
static inline hy_status hy_impl_collective_judge(hy_collective *coll, const hy_impl_summary *summary) {
    const int flags = summary->first.flags;
    coll->judged = 1;
    coll->mpi.blocking = !(flags & HY_IMPL_MUST_POLL);
    if (HY_IMPL_USUALLY(hy_impl_summary_judge(&coll->object, &coll->agreement.own, summary)))
        return HY_OK;
    coll->phase_count = coll->phase + 1;
    coll->mpi.orphaned = coll->mpi.requests.count > 0;
    if (flags & HY_IMPL_CCL_STARTED)
        HY_IMPL_TRY(hy_impl_ccl_abort(&coll->object.log, coll->device, coll->ccl));
    return flags & (HY_IMPL_MPI_STARTED | HY_IMPL_CCL_STARTED) ? hy_impl_verdict(&coll->object) : HY_OK;
}

static inline hy_status hy_impl_phase_poll_agreement(hy_collective *coll, int *done) {
    hy_impl_agreement *agreement = &coll->agreement;
    HY_IMPL_TRY(hy_impl_agreement_poll(agreement));
    *done = agreement->state == HY_IMPL_AGREED;
    if (!*done)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_collective_judge(coll, agreement->result));
    if (agreement->transfer && hy_impl_verdict(&coll->object) == HY_OK)
        hy_impl_payload_read(agreement->transfer, hy_impl_summary_data(agreement->result));
    return HY_OK;
}

static inline hy_status hy_impl_phase_poll_node(hy_collective *coll, const hy_impl_workers *workers, int *done) {
    hy_impl_object *object = &coll->object;
    hy_impl_agreement *agreement = &coll->agreement;
    while (!*done && hy_impl_node_buffer_complete(&coll->node_buffer)) {
        if (!coll->judged) {
            hy_impl_node_buffer_summarise(&coll->node_buffer, &agreement->own, &agreement->of_node);
            HY_IMPL_TRY(hy_impl_collective_judge(coll, &agreement->of_node));
            *done = hy_impl_verdict(object) != HY_OK;
        }
        *done = *done || !hy_impl_node_buffer_consume(object, &coll->node_buffer, workers);
        if (!*done)
            hy_impl_node_buffer_post(object, &coll->node_buffer, workers, &agreement->own);
    }
    return HY_OK;
}

static inline hy_status hy_impl_phase_poll(hy_collective *coll, const hy_impl_phase *phase,
                                           const hy_impl_workers *workers, int *done) {
    hy_impl_executor *exec = &coll->stagings[0].exec;
    if (phase->type == HY_IMPL_AGREE)
        return hy_impl_phase_poll_agreement(coll, done);
    if (phase->type == HY_IMPL_VIA_NODE)
        return hy_impl_phase_poll_node(coll, workers, done);
    if (phase->type == HY_IMPL_COPY_TO_HOST)
        return hy_impl_gpu_event_done(exec->log, exec->device, exec->device_state->mark, done);
    HY_IMPL_TRY(hy_impl_requests_test(&coll->object.log, &coll->mpi.requests));
    *done = coll->mpi.requests.count == 0;
    if (*done && phase->type == HY_IMPL_DISCOVER)
        hy_impl_phases_after_discovery(coll);
    return *done && phase->type == HY_IMPL_VIA_MPI
               ? hy_impl_mpi_unify_nans(&phase->transfer, coll->on_device ? exec : NULL)
               : HY_OK;
}

#endif
