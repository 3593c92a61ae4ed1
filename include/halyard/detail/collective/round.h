/* The rest of a collective's round: its phases, one after the other without blocking, and then the unpacking. */
#ifndef HALYARD_DETAIL_COLLECTIVE_ROUND_H
#define HALYARD_DETAIL_COLLECTIVE_ROUND_H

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

/* Later work on `exec` follows what `other`, on the same device, has queued. */
static inline hy_status hy_impl_exec_follow(hy_impl_executor *exec, const hy_impl_executor *other) {
    return hy_impl_exec_join(exec, other->stream);
}

/* Makes the input's wire complete, and the result's free, for whoever does the transfer. */
static inline hy_status hy_impl_collective_ready_wires(hy_collective *coll) {
    hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    hy_impl_executor *in = input->exec, *out = coll->operands[HY_IMPL_RESULT].exec;
    char *lent = NULL;
    if (hy_impl_has_partials(coll)) {
        hy_impl_partials_fold(coll);
        return HY_OK;
    }
    if (input->lent && !input->direct && hy_impl_operand_used(coll, HY_IMPL_INPUT)) {
        HY_IMPL_TRY(hy_impl_operand_lent(coll, HY_IMPL_INPUT, &lent));
        HY_IMPL_TRY(hy_impl_exec_copy(in, coll->wires[HY_IMPL_INPUT], lent, input->bytes));
    }
    if (out != in && out->device)
        HY_IMPL_TRY(coll->on_device && out->device == in->device ? hy_impl_exec_follow(in, out)
                                                                 : hy_impl_exec_sync(out));
    return coll->on_device && coll->scheme != HY_IMPL_FLAT_MPI ? HY_OK : hy_impl_exec_sync(in);
}

static inline hy_status hy_impl_phase_gather(hy_collective *coll, const void *mine, void *all, int64_t bytes) {
    hy_impl_requests *requests = &coll->mpi.requests;
    HY_IMPL_TRY(HY_IMPL_MPI(&coll->object.log, MPI_Iallgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                                                              coll->comm, requests->at)));
    requests->count = 1;
    return HY_OK;
}

static inline hy_status hy_impl_phase_start_ccl(hy_collective *coll, const hy_impl_phase *phase) {
    const uint64_t novelty = hy_impl_ccl_novelty(coll);
    if (novelty)
        HY_IMPL_TOGETHER(&coll->object.log, MPI_Ibarrier(phase->comm, &request));
    coll->ccl_used[coll->operation.kind] |= novelty;

    return hy_impl_ccl_start(&coll->stagings[0].exec, coll->ccl, &coll->calls, &phase->transfer);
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
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    hy_impl_own_copy copy = {NULL, NULL, 0};
    switch (phase->type) {
    case HY_IMPL_CHECK:
        return hy_impl_phase_gather(coll, &coll->posted, coll->signatures.at, (int64_t)sizeof(hy_impl_signature));
    case HY_IMPL_DISCOVER:
        for (int64_t f = 0; f < input->fields.count; ++f)
            coll->discovered.at[f] = input->fields.at[f].points;
        return hy_impl_phase_gather(coll, coll->discovered.at, coll->discovered.at + input->fields.count,
                                    8 * input->fields.count);
    case HY_IMPL_MEET:
    case HY_IMPL_VIA_NODE:
        hy_impl_node_buffer_start(&coll->node_buffer, phase->type == HY_IMPL_MEET ? NULL : &phase->transfer);
        hy_impl_node_buffer_post(object, &coll->node_buffer, workers, &coll->posted);
        return HY_OK;
    case HY_IMPL_VIA_CCL: return hy_impl_phase_start_ccl(coll, phase);
    case HY_IMPL_COPY_TO_HOST:
        HY_IMPL_TRY(hy_impl_exec_copy(exec, coll->unpack_from, coll->wires[HY_IMPL_RESULT],
                                      coll->operands[HY_IMPL_RESULT].bytes));
        return hy_impl_exec_mark(exec);
    case HY_IMPL_VIA_MPI:
        coll->mpi.comm = phase->comm;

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

/* The counts are known, so the result can be laid out. One that is too short still takes part. */
HY_IMPL_COLD static inline hy_status hy_impl_collective_discovered(hy_collective *coll) {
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
    HY_IMPL_TRY(hy_impl_operand_get_wire(coll, HY_IMPL_RESULT));
    coll->phase_count = coll->phase + 1;
    hy_impl_phases_for_data(coll);
    return HY_OK;
}

/* After the signatures: a round that has failed on any rank ends here on all. It is `clean` unless MPI was started
 * ahead, which cannot be taken back, or there are ranks on other nodes, which have not been told. */
static inline hy_status hy_impl_collective_judged(hy_collective *coll, int clean) {
    const hy_status verdict = hy_impl_verdict(&coll->object);
    coll->judged = 1;
    if (verdict != HY_OK)
        coll->phase_count = coll->phase + 1;
    return verdict != HY_OK && !clean ? verdict : HY_OK;
}

static inline hy_status hy_impl_phase_poll_node(hy_collective *coll, const hy_impl_workers *workers, int *done) {
    hy_impl_object *object = &coll->object;
    while (!*done && hy_impl_node_buffer_complete(object->group, &coll->node_buffer)) {
        if (!coll->judged) {
            const int ahead = hy_impl_node_buffer_judge(object, &coll->node_buffer, &coll->posted);
            HY_IMPL_TRY(hy_impl_collective_judged(coll, !ahead && object->group->nodes == 1));
            *done = hy_impl_verdict(object) != HY_OK;
        }
        *done = *done || !hy_impl_node_buffer_consume(object, &coll->node_buffer, workers);
        if (!*done)
            hy_impl_node_buffer_post(object, &coll->node_buffer, workers, &coll->posted);
    }
    return HY_OK;
}

static inline hy_status hy_impl_phase_poll(hy_collective *coll, const hy_impl_phase *phase,
                                           const hy_impl_workers *workers, int *done) {
    hy_impl_object *object = &coll->object;
    hy_impl_executor *exec = &coll->stagings[0].exec;
    uint64_t balance = 0;
    if (phase->type == HY_IMPL_MEET || phase->type == HY_IMPL_VIA_NODE)
        return hy_impl_phase_poll_node(coll, workers, done);
    if (phase->type == HY_IMPL_COPY_TO_HOST)
        return hy_impl_gpu_event_done(exec->log, exec->device, exec->device_state->mark, done);
    if (coll->mpi.requests.count > 0 && !hy_impl_may_call_mpi(object->log.ctx))
        return HY_ERR_THREAD;
    HY_IMPL_TRY(hy_impl_requests_test(&object->log, &coll->mpi.requests));
    *done = coll->mpi.requests.count == 0;
    if (*done && phase->type == HY_IMPL_VIA_MPI)
        return hy_impl_mpi_unify_nans(&phase->transfer, coll->on_device ? exec : NULL);
    if (*done && phase->type == HY_IMPL_DISCOVER)
        return hy_impl_collective_discovered(coll);
    if (!*done || phase->type != HY_IMPL_CHECK)
        return HY_OK;
    for (int rank = 0; rank < object->group->size; ++rank)
        hy_impl_signature_judge(object, &coll->posted, &coll->signatures.at[rank], rank, &balance);
    hy_impl_signature_balance(object, &coll->posted, balance);
    return hy_impl_collective_judged(coll, 1);
}

/* Starts phase k if it is this round's turn, or the phase needs none. */
static inline hy_status hy_impl_phase_try(hy_collective *coll, int k, const hy_impl_workers *workers, int *started) {
    const hy_impl_phase *phase = &coll->phases[k];
    const int ordered = k <= coll->last_ordered && phase->type != HY_IMPL_MEET && phase->type != HY_IMPL_VIA_NODE;
    if (ordered && !hy_impl_has_turn(coll))
        return HY_OK;
    if (ordered && coll->object.needs_mpi && !hy_impl_may_call_mpi(coll->object.log.ctx))
        return HY_ERR_THREAD;
    HY_IMPL_TRY(hy_impl_phase_start(coll, phase, workers));
    *started = 1;
    if (k == coll->last_ordered)
        hy_impl_pass_turn(coll);
    return HY_OK;
}

/* With `only_start`, goes no further than the peers need. A round in phases starts MPI before the ranks have met,
 * since they must need nothing more of it. */
static inline hy_status hy_impl_phases_advance(hy_collective *coll, const hy_impl_workers *workers, int only_start,
                                               int *done) {
    for (; coll->phase < coll->phase_count; ++coll->phase) {
        const hy_impl_phase *phase = &coll->phases[coll->phase];
        int over = 0;
        if (!coll->started)
            HY_IMPL_TRY(hy_impl_phase_try(coll, coll->phase, workers, &coll->started));
        if (coll->phase == 0 && coll->posted.ahead && !coll->sent_ahead)
            HY_IMPL_TRY(hy_impl_phase_try(coll, coll->phase + 1, workers, &coll->sent_ahead));
        if (coll->started && !only_start)
            HY_IMPL_TRY(hy_impl_phase_poll(coll, phase, workers, &over));
        if (!over)
            return HY_OK;
        coll->started = coll->sent_ahead;
        coll->sent_ahead = 0;
    }
    *done = hy_impl_has_turn(coll);
    if (*done)
        hy_impl_pass_turn(coll);
    return HY_OK;
}

static inline hy_status hy_impl_collective_advance(hy_collective *coll, const hy_impl_workers *workers, int only_start,
                                                   int *done) {
    const hy_impl_executor *exec = &coll->stagings[0].exec;
    int previous = 0;
    HY_IMPL_TRY(hy_impl_exec_enter(exec, coll->on_device && coll->scheme != HY_IMPL_ALONE, &previous));
    return hy_impl_exec_leave(exec, previous, hy_impl_phases_advance(coll, workers, only_start, done));
}

/* A blocking round starts its phases in `poll`, where it has workers. */
static inline hy_status hy_impl_collective_issue(hy_impl_object *object) {
    hy_collective *coll = hy_impl_collective_of(object);
    int done = 0;
    if (hy_impl_verdict(object) == HY_OK)
        (void)hy_impl_object_fail(object, hy_impl_collective_ready_wires(coll));
    const hy_status verdict = hy_impl_verdict(object);
    if (object->form != HY_IMPL_OPENED)
        object->stats.pack_seconds += hy_impl_object_clock(object) - coll->started_at;
    coll->posted = coll->signature;
    coll->posted.status = (uint8_t)verdict;
    if (verdict == HY_ERR_THREAD) {
        coll->phase_count = 0;
        return HY_OK;
    }
    if (verdict != HY_OK)
        hy_impl_phases_list(coll, verdict);
    if (verdict == HY_ERR_TIMEOUT || (verdict != HY_OK && coll->phase_count == 0 && object->group->size > 1))
        return verdict;
    coll->posted.ahead = object->form != HY_IMPL_WHOLE && coll->phase_count > 1 &&
                         coll->phases[0].type == HY_IMPL_MEET && coll->phases[1].type == HY_IMPL_VIA_MPI;
    const hy_status status = object->form == HY_IMPL_WHOLE ? HY_OK : hy_impl_collective_advance(coll, NULL, 1, &done);
    return status == HY_ERR_THREAD ? HY_OK : status;
}

/* A blocking round is its leader's alone. */
static inline hy_status hy_impl_collective_poll(hy_impl_object *object, const hy_impl_workers *workers, int *done) {
    return !workers && object->form == HY_IMPL_WHOLE
               ? HY_OK
               : hy_impl_collective_advance(hy_impl_collective_of(object), workers, 0, done);
}

HY_IMPL_COLD static inline void hy_impl_collective_explain(const hy_impl_object *object, hy_impl_text *text) {
    const hy_collective *coll = (const hy_collective *)(const void *)object;
    const int running = coll->phase < coll->phase_count && coll->started;
    const hy_impl_phase_type type = running ? coll->phases[coll->phase].type : HY_IMPL_VIA_COPY;
    if (!running)
        hy_impl_text_add(text, "a collective that was begun earlier to be issued");
    else if (type == HY_IMPL_MEET || type == HY_IMPL_VIA_NODE)
        hy_impl_node_buffer_explain(object->group, &coll->node_buffer, text);
    else if (type == HY_IMPL_COPY_TO_HOST)
        hy_impl_text_add(text, "the device, and through it the other ranks,");
    else
        hy_impl_text_add(text, "the other ranks in MPI's %s (HALYARD_CHECK=1 shows whether they disagree)",
                         hy_impl_kind_name((int)coll->operation.kind));
}

static inline hy_status hy_impl_collective_unpack(hy_collective *coll, const hy_impl_workers *workers) {
    hy_impl_object *object = &coll->object;
    const hy_impl_operand *result = &coll->operands[HY_IMPL_RESULT];
    hy_impl_executor *in = &coll->stagings[0].exec, *out = result->exec;
    if (out != in && coll->on_device && out->device == in->device)
        HY_IMPL_TRY(hy_impl_exec_follow(out, in));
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
    char *lent = NULL;
    if (result->lent) {
        HY_IMPL_TRY(hy_impl_operand_lent(coll, HY_IMPL_RESULT, &lent));
        return hy_impl_exec_copy(out, lent, coll->unpack_from, result->bytes);
    }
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
        hy_impl_verdict(object) == HY_OK && coll->source == HY_IMPL_LENT && coll->operands[HY_IMPL_RESULT].lent;
    HY_IMPL_TRY(hy_impl_exec_close(&coll->stagings[0].exec));
    return hy_impl_exec_close(&coll->stagings[1].exec);
}

#endif
