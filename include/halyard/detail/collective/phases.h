/* The phases of a round that has been issued.
 *
 * | Phase    | Does                                               | Next                                            |
 * |----------|----------------------------------------------------|-------------------------------------------------|
 * | AGREE    | Compares the signatures, as agreement.h tells      | DISCOVER or TRANSFER; OVER if a rank has failed |
 * | DISCOVER | Gathers the counts, and plans the result for them  | AGREE again, since that planning can fail       |
 * | TRANSFER | Moves the data, by the plan's scheme               | TO_HOST, if the host reads what a device wrote  |
 * | TO_HOST  | Waits for the stream, after a copy if there is one | OVER                                            |
 *
 * A round in phases may get no more calls from this rank before its peers need the data. So it starts its transfer
 * early, together with the agreement. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PHASES_H
#define HALYARD_DETAIL_COLLECTIVE_PHASES_H

#include "prepare.h"

/* Collectives share NCCL's communicators, so their calls go in the order in which the rounds began. Acquire and release
 * pass that order on. MPI needs no such queue, since each collective has communicators of its own. */
static inline int hy_impl_has_turn(const hy_collective *coll) {
    return !coll->queue || HY_IMPL_ACQUIRE(&coll->queue->serving) == coll->ticket;
}

static inline void hy_impl_pass_turn(hy_collective *coll) {
    if (coll->queue)
        HY_IMPL_RELEASE(&coll->queue->serving, coll->ticket + 1);
    coll->queue = NULL;
}

/* Whether a round in phases over NCCL must wait for the other ranks before it gives NCCL its calls, and so cannot start
 * early. One that discovers its counts goes as broadcasts, whatever they are. */
static inline int hy_impl_ccl_needs_all(const hy_collective *coll) {
    const int64_t key = coll->discovers ? (int64_t)HY_ALLGATHER : hy_impl_connection_key(&coll->transfer);
    return coll->stagings[0].exec.captures || !hy_impl_connections_serve(&coll->connections, key);
}

/* Whether this rank must stay out of MPI's blocking calls. Such a call would not end at a deadline, yield a CPU that is
 * shared, let a second thread into an MPI that takes one at a time, or advance the context's other rounds. */
static inline int hy_impl_must_poll(const hy_impl_log *log) {
    return log->options.deadline_seconds > 0 || HY_IMPL_PEEK(&log->crowded) || log->ctx->serialized ||
           HY_IMPL_PEEK(&log->ctx->progress_list);
}

static inline int hy_impl_wants_in_place(const hy_collective *coll) {
    const hy_kind kind = coll->operation.kind;
    if (coll->scheme != HY_IMPL_BY_MPI || coll->on_device || (kind != HY_ALLREDUCE && kind != HY_ALLGATHER) ||
        (coll->discovers && !coll->operands[HY_IMPL_RESULT].counted))
        return 0;
    return hy_impl_own_copy_of(&coll->transfer).to == coll->transfer.from;
}

/* The flags of this rank's signature. */
static inline int hy_impl_collective_flags(const hy_collective *coll, hy_status status) {
    const int phased = HY_IMPL_IN_PHASES | HY_IMPL_MUST_POLL;
    if (coll->object.form == HY_IMPL_WHOLE)
        return (hy_impl_must_poll(&coll->object.log) ? HY_IMPL_MUST_POLL : 0) |
               (status == HY_OK && hy_impl_wants_in_place(coll) ? HY_IMPL_IN_PLACE : 0);
    if (status != HY_OK || coll->discovers)
        return phased;
    if (coll->scheme == HY_IMPL_BY_CCL)
        return hy_impl_ccl_needs_all(coll) ? phased : phased | HY_IMPL_CCL_STARTED;
    return coll->scheme == HY_IMPL_BY_MPI || coll->scheme == HY_IMPL_IN_PACKETS ? phased | HY_IMPL_MPI_STARTED : phased;
}

/* A hy_impl_task. */
static inline void hy_impl_own_copy_share(void *work, int part, int parts) {
    const hy_impl_own_copy *copy = (const hy_impl_own_copy *)work;
    const int64_t start = hy_impl_share_start(copy->bytes, part, parts);
    memcpy(copy->to + start, copy->from + start, (size_t)(hy_impl_share_start(copy->bytes, part + 1, parts) - start));
}

static inline void hy_impl_own_copy_run(hy_impl_object *object, const hy_impl_workers *workers,
                                        hy_impl_own_copy *copy) {
    if (copy->bytes > 0)
        hy_impl_workers_run(object, workers, hy_impl_threads_for(object, workers, copy->bytes), hy_impl_own_copy_share,
                            copy);
}

/* Starts the transfer of a scheme whose data travels apart from the signatures, unless it has started early. */
static inline hy_status hy_impl_transfer_start(hy_collective *coll, const hy_impl_workers *workers) {
    hy_impl_object *object = &coll->object;
    hy_impl_executor *exec = &coll->stagings[0].exec;
    if (coll->transfer_started)
        return HY_OK;
    coll->transfer_started = 1;
    if (coll->scheme == HY_IMPL_IN_PACKETS)
        return hy_impl_packets_start(&coll->agreement.packets, coll->packets.data, &coll->agreement.own,
                                     &coll->transfer, &coll->mpi.requests);
    if (coll->scheme == HY_IMPL_BY_CCL) {
        HY_IMPL_TRY(hy_impl_ccl_start(exec, coll->ccl, &coll->connections, &coll->mpi.calls, &coll->transfer));
        hy_impl_pass_turn(coll);
        return HY_OK;
    }
    hy_impl_own_copy copy = hy_impl_own_copy_of(&coll->transfer);
    if (coll->scheme == HY_IMPL_BY_MPI) {
        /* The probe tries only nonblocking calls on device memory. */
        coll->mpi.blocking = object->form == HY_IMPL_WHOLE && !coll->on_device && !coll->any_polls;
        hy_impl_transfer transfer = coll->transfer;
        if (coll->mpi.in_place && copy.to != copy.from) { /* another rank is in place */
            copy.bytes = transfer.bytes;
            hy_impl_own_copy_run(object, workers, &copy);
            copy.bytes = 0;
            transfer.from = copy.to;
        }
        HY_IMPL_TRY(hy_impl_mpi_start(&coll->mpi, &transfer, coll->on_device, &copy));
    }
    if (coll->on_device)
        return hy_impl_exec_copy(exec, copy.to, copy.from, copy.bytes);
    hy_impl_own_copy_run(object, workers, &copy);
    return HY_OK;
}

/* Ends a round on which the ranks disagree, or that has failed on any. `flags` are those of all. If some rank has
 * started its data already, that cannot be taken back, and the failure is returned so that it breaks the collective. */
HY_IMPL_COLD static inline hy_status hy_impl_collective_refuse(hy_collective *coll, int flags) {
    coll->phase = HY_IMPL_OVER;
    if (!(flags & (HY_IMPL_MPI_STARTED | HY_IMPL_CCL_STARTED)))
        return HY_OK;
    coll->mpi.orphaned = 1;
    HY_IMPL_POKE(&coll->notice.known, 1);
    if (flags & HY_IMPL_CCL_STARTED)
        HY_IMPL_TRY(hy_impl_ccl_abort(&coll->object.log, coll->device, coll->ccl));
    return hy_impl_verdict(&coll->object);
}

/* NCCL pairs calls by their order alone, so with a round's turn comes its place among those of the communicator. Where
 * digests add up to 0, the first rank's place cancels those of the others. A call that is captured pairs with no other.
 */
static inline void hy_impl_sign_ccl_order(hy_collective *coll, hy_impl_signature *own) {
    const uint64_t place = hy_impl_hash(0, (uint64_t)hy_impl_ccl_started(&coll->object.log, coll->ccl));
    const int cancels = own->form & HY_IMPL_OWN_COUNTS && own->rank == 0;
    own->form = (uint8_t)(own->form | (coll->stagings[0].exec.captures ? HY_IMPL_IN_GRAPH : 0));
    own->digest += cancels ? place * (uint64_t)(1 - coll->object.group->size) : place;
}

/* Posts this rank's signature, with the data that travels beside it. */
static inline hy_status hy_impl_phase_start_agree(hy_collective *coll, const hy_impl_workers *workers) {
    hy_impl_signature *own = &coll->agreement.own;
    const hy_status status = hy_impl_verdict(&coll->object);
    *own = coll->signature;
    own->rank = coll->object.group->rank;
    own->status = (uint8_t)status;
    own->flags = (uint8_t)hy_impl_collective_flags(coll, status);
    coll->phase = HY_IMPL_AGREE;
    coll->mpi.in_place = 0;
    if (HY_IMPL_RARELY(coll->queue))
        hy_impl_sign_ccl_order(coll, own);
    if (status == HY_OK && coll->scheme == HY_IMPL_ON_NODE)
        hy_impl_node_transfer_start(&coll->object, &coll->node_buffer, workers, &coll->transfer);
    HY_IMPL_TRY(hy_impl_agreement_start(
        &coll->agreement, status == HY_OK && coll->scheme == HY_IMPL_AS_PAYLOAD ? &coll->transfer : NULL));
    return own->flags & (HY_IMPL_MPI_STARTED | HY_IMPL_CCL_STARTED) ? hy_impl_transfer_start(coll, workers) : HY_OK;
}

static inline hy_status hy_impl_phase_start_discover(hy_collective *coll) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    const int fields = (int)input->fields.count;
    int64_t *own = coll->discovered.at;
    for (int f = 0; f < fields; ++f)
        own[f] = input->fields.at[f].points;
    HY_IMPL_TRY(HY_IMPL_MPI(&coll->object.log, MPI_Iallgather(own, fields, MPI_INT64_T, own + fields, fields,
                                                              MPI_INT64_T, coll->mpi.comm, coll->mpi.requests.at)));
    coll->mpi.requests.count = 1;
    coll->phase = HY_IMPL_DISCOVER;
    return HY_OK;
}

static inline hy_status hy_impl_phase_poll_agree(hy_collective *coll) {
    hy_impl_agreement *agreement = &coll->agreement;
    HY_IMPL_TRY(hy_impl_agreement_poll(agreement));
    if (agreement->state != HY_IMPL_AGREED)
        return HY_OK;
    const int flags = agreement->result->first.flags;
    if (HY_IMPL_RARELY(agreement->own.status != HY_OK ||
                       !hy_impl_summary_judge(&coll->object, &agreement->own, agreement->result)))
        return hy_impl_collective_refuse(coll, flags);
    /* A rank may have posted its signature, and then given up waiting for this one. */
    if (HY_IMPL_RARELY(coll->any_deadline))
        HY_IMPL_TRY(hy_impl_notice_check(&coll->object, &coll->notice, &coll->node_buffer));
    if (HY_IMPL_RARELY(coll->unproven))
        coll->proven = coll->signature;
    coll->any_polls = flags & HY_IMPL_MUST_POLL;
    coll->mpi.in_place = flags & HY_IMPL_IN_PLACE;
    coll->phase = HY_IMPL_TRANSFER;
    return coll->discovers && !coll->operands[HY_IMPL_RESULT].counted ? hy_impl_phase_start_discover(coll) : HY_OK;
}

static inline hy_status hy_impl_phase_poll_discover(hy_collective *coll, const hy_impl_workers *workers) {
    HY_IMPL_TRY(hy_impl_requests_test(&coll->object.log, &coll->mpi.requests));
    if (coll->mpi.requests.count > 0)
        return HY_OK;
    (void)hy_impl_object_fail(&coll->object, hy_impl_plan_discovered(coll));
    return hy_impl_phase_start_agree(coll, workers);
}

static inline hy_status hy_impl_phase_poll_transfer(hy_collective *coll, const hy_impl_workers *workers) {
    hy_impl_executor *exec = coll->on_device ? &coll->stagings[0].exec : NULL;
    const hy_impl_operand *result = &coll->operands[HY_IMPL_RESULT];
    if (coll->scheme == HY_IMPL_ON_NODE) {
        if (!hy_impl_node_transfer_poll(&coll->object, &coll->node_buffer, workers, &coll->agreement.own))
            return HY_OK;
    } else if (coll->scheme == HY_IMPL_AS_PAYLOAD) {
        hy_impl_payload_read(&coll->transfer, hy_impl_summary_data(coll->agreement.result));
    } else {
        HY_IMPL_TRY(hy_impl_transfer_start(coll, workers));
        HY_IMPL_TRY(hy_impl_requests_test(&coll->object.log, &coll->mpi.requests));
        if (coll->mpi.requests.count > 0)
            return HY_OK;
        if (coll->scheme == HY_IMPL_IN_PACKETS)
            hy_impl_packets_read(coll->packets.data, &coll->transfer);
        else if (coll->scheme == HY_IMPL_BY_MPI)
            HY_IMPL_TRY(hy_impl_mpi_finish(&coll->mpi, exec));
    }
    const int copies = coll->unpack_from != coll->transfer.to && hy_impl_operand_used(coll, HY_IMPL_RESULT);
    coll->phase = HY_IMPL_OVER;
    if (!exec || !(copies || (coll->scheme == HY_IMPL_BY_CCL && (exec->host_reads || result->exec->host_reads))))
        return HY_OK;
    coll->phase = HY_IMPL_TO_HOST;
    HY_IMPL_TRY(hy_impl_exec_copy(exec, coll->unpack_from, coll->transfer.to, copies ? result->bytes : 0));
    return hy_impl_exec_mark(exec);
}

/* Takes the round as far as it can go without waiting. */
static inline hy_status hy_impl_phases_poll(hy_collective *coll, const hy_impl_workers *workers) {
    const hy_impl_executor *exec = &coll->stagings[0].exec;
    int done = 0;
    if (coll->phase == HY_IMPL_DISCOVER)
        HY_IMPL_TRY(hy_impl_phase_poll_discover(coll, workers));
    if (coll->phase == HY_IMPL_AGREE)
        HY_IMPL_TRY(hy_impl_phase_poll_agree(coll));
    if (coll->phase == HY_IMPL_TRANSFER)
        HY_IMPL_TRY(hy_impl_phase_poll_transfer(coll, workers));
    if (coll->phase == HY_IMPL_TO_HOST)
        HY_IMPL_TRY(hy_impl_gpu_event_done(exec->log, exec->device, exec->device_state->mark, &done));
    if (done)
        coll->phase = HY_IMPL_OVER;
    return HY_OK;
}

#endif
