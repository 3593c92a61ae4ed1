/* Choosing how a round travels, from what all ranks know alike, and where its bytes lie on the way. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PLAN_H
#define HALYARD_DETAIL_COLLECTIVE_PLAN_H

#include "arguments.h"

/* Above this many ranks, one root cannot keep up with a long reduction; MPI's tree can. */
#define HY_IMPL_FOLD_RANKS 4

/* The bytes of one reduction by MPI on the host. Longer ones would leave the cache, and the levels of a reduce's tree
 * could not work side by side. An allreduce is cut up among the ranks, whose messages must stay long. */
static inline int64_t hy_impl_piece_bytes(hy_kind kind, int64_t ranks) {
    return kind == HY_REDUCE ? (int64_t)512 << 10 : hy_impl_min(hy_impl_max(ranks, 16) << 16, HY_IMPL_MAX_CHUNK);
}

/* The round's transfer. hy_impl_operand_get_wire sets its addresses. */
static inline hy_impl_transfer hy_impl_transfer_of(const hy_collective *coll) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT], *result = &coll->operands[HY_IMPL_RESULT];
    const hy_operation *operation = &coll->operation;
    const int reduces = hy_impl_kind_reduces(operation->kind) && input->fields.count > 0;
    hy_impl_transfer transfer = {operation->kind,
                                 reduces ? operation->op : HY_SUM,
                                 reduces ? input->fields.at->type : HY_U8,
                                 hy_impl_kind_rooted(operation->kind) ? operation->root : 0,
                                 coll->object.group->rank,
                                 coll->object.group->size,
                                 !(operation->kind == HY_ALLTOALL && input->counted),
                                 coll->wires[HY_IMPL_INPUT],
                                 NULL,
                                 input->bytes,
                                 {input->offsets.at, result->offsets.at}};
    const int64_t *offsets = transfer.offsets[operation->kind == HY_ALLGATHER];
    for (int rank = 1; (input->counted || result->counted) && rank < transfer.ranks; ++rank)
        transfer.even &= hy_impl_block_bytes(offsets, rank) == offsets[1];
    return transfer;
}

/* Whether the probe has shown that MPI takes device memory in all the calls that the transfer may need. */
static inline int hy_impl_mpi_probed(const hy_collective *coll, const hy_impl_transfer *transfer) {
    const hy_survey *survey = &coll->survey;
    /* The probe sums integers. Open MPI's device collectives pass what they lack, such as complex and logical
     * reductions, to its code for the host. */
    if (hy_impl_kind_reduces(transfer->kind))
        return hy_impl_mpi_has_op(transfer->op, transfer->type) && transfer->op <= HY_MAX && transfer->type <= HY_F64 &&
               (transfer->kind == HY_ALLREDUCE ? survey->allreduce : survey->reduce) == HY_YES;
    if (transfer->kind == HY_ALLTOALL)
        return survey->on_node != HY_NO && survey->off_node != HY_NO &&
               (survey->on_node == HY_YES || survey->off_node == HY_YES);
    return survey->broadcast == HY_YES && (transfer->kind == HY_BROADCAST || survey->allgather == HY_YES);
}

/* A round in phases goes through shared memory only if it fits one step, since peers may not wait for a second. */
static inline hy_impl_scheme hy_impl_host_scheme(const hy_collective *coll, const hy_impl_transfer *transfer,
                                                 const char **why) {
    const int blocks = coll->form == HY_IMPL_WHOLE, shares = coll->node_buffer.segment.base != NULL;
    *why = shares ? "ranks do not know each other's counts" : coll->why_no_node_buffer;
    if (coll->discovers || (transfer->kind == HY_ALLTOALL && !transfer->even))
        return HY_IMPL_BY_MPI;
    if (coll->agreement.nodes > 1) {
        const int fits =
            hy_impl_payload_bytes(transfer) <= (!blocks                          ? HY_IMPL_PACKET_PAYLOAD
                                                : transfer->kind == HY_ALLREDUCE ? coll->agreement.allreduce_limit
                                                                                 : coll->agreement.limit);
        if (shares)
            *why = blocks && fits ? "shared memory within each node, and MPI between their leaders"
                                  : "the ranks are on several nodes";
        return fits ? HY_IMPL_AS_PAYLOAD : HY_IMPL_BY_MPI;
    }
    *why = blocks ? "MPI's tree suits a long reduction over many ranks"
                  : "a round in phases must fit one slot of shared memory";
    if (hy_impl_widest_input(transfer) > coll->node_buffer.slot_bytes &&
        (!blocks || (transfer->kind == HY_REDUCE && transfer->ranks > HY_IMPL_FOLD_RANKS)))
        return HY_IMPL_BY_MPI;
    *why = "all ranks are on this node";
    return HY_IMPL_ON_NODE;
}

/* Sets the scheme, the route and the signature.
 *
 * A round in phases starts before the ranks have compared their arguments, and MPI's collectives must never get calls
 * that do not match. So it uses them only if it repeats the `proven` round: all ranks that do so make the same call.
 * Any other goes in packets, and so through the host. An alltoall needs neither, since its messages are tagged. */
static inline void hy_impl_choose_scheme(hy_collective *coll, const hy_impl_transfer *transfer) {
    const hy_impl_device *device = coll->operands[HY_IMPL_INPUT].space->device;
    const int agreed = device && device == coll->device;
    const int by_ccl = agreed && coll->ccl >= 0 &&
                       (!hy_impl_kind_reduces(transfer->kind) || hy_impl_ccl_has_op(transfer->op, transfer->type));
    const int by_gpu_mpi = agreed && !by_ccl && hy_impl_mpi_probed(coll, transfer);
    coll->signature = hy_impl_signature_of(coll, by_ccl || by_gpu_mpi);
    coll->on_device = device != NULL;
    coll->unproven = 0;
    if (transfer->ranks == 1 || by_ccl) {
        coll->scheme = by_ccl ? HY_IMPL_BY_CCL : HY_IMPL_ALONE;
        coll->planned_route = by_ccl ? hy_impl_route(HY_VIA_NCCL, "every rank has a GPU of its own")
                                     : hy_impl_route(HY_VIA_SELF, "there is one rank");
        return;
    }
    const char *why = NULL;
    coll->scheme = hy_impl_host_scheme(coll, transfer, &why);
    coll->unproven = (by_gpu_mpi || coll->scheme == HY_IMPL_BY_MPI) && coll->form != HY_IMPL_WHOLE &&
                     !coll->discovers && transfer->kind != HY_ALLTOALL &&
                     hy_impl_signatures_differ(&coll->signature, &coll->proven);
    coll->on_device = by_gpu_mpi && !coll->unproven;
    if (coll->on_device) {
        coll->scheme = HY_IMPL_BY_MPI;
        coll->planned_route = hy_impl_route(HY_VIA_GPU_MPI, coll->survey.gpu_aware_reason);
        return;
    }
    const int shared =
        coll->scheme == HY_IMPL_ON_NODE ||
        (coll->scheme == HY_IMPL_AS_PAYLOAD && coll->form == HY_IMPL_WHOLE && coll->node_buffer.segment.base);
    if (coll->unproven && coll->scheme == HY_IMPL_BY_MPI)
        coll->scheme = HY_IMPL_IN_PACKETS;
    if (device)
        why = by_gpu_mpi                ? "a round in phases gives MPI device memory only once it repeats"
              : !agreed && coll->device ? "the input is not on the context's first device"
              : coll->ccl >= 0          ? "NCCL lacks this reduction, or would drop NaNs"
                                        : coll->why_no_ccl;
    coll->planned_route = hy_impl_route(device   ? (shared ? HY_VIA_STAGED_SHARED : HY_VIA_STAGED)
                                        : shared ? HY_VIA_SHARED
                                                 : HY_VIA_MPI,
                                        why);
}

/* Whether the transfer may work on the operand's own memory. MPI's collectives get none of the user's device memory.
 * Since they cannot be cancelled, they also get no memory of the user's in a round that could end before they do: one
 * with a deadline, or one in phases, which starts them before it knows that the ranks agree. */
static inline int hy_impl_operand_may_be_wire(const hy_collective *coll, const hy_impl_operand *operand) {
    const hy_options *options = &coll->object.log.options;
    const int by_mpi = coll->scheme == HY_IMPL_BY_MPI;
    if (operand->space->device != (coll->on_device ? coll->operands[HY_IMPL_INPUT].space->device : NULL))
        return 0;
    if (operand->owned)
        return !coll->on_device || !by_mpi || operand->space->memory == HY_MEMORY_DEVICE;
    return (options->buffered != HY_ON || coll->form == HY_IMPL_WHOLE) &&
           !(by_mpi && (coll->on_device || coll->any_deadline || coll->form != HY_IMPL_WHOLE));
}

static inline hy_status hy_impl_plan_operand(hy_collective *coll, int operand) {
    hy_impl_operand *own = &coll->operands[operand];
    const hy_impl_device *device = coll->on_device ? coll->operands[HY_IMPL_INPUT].space->device : own->space->device;
    own->wire_space =
        !device ? coll->object.log.ctx->host : device->spaces[coll->on_device ? HY_MEMORY_DEVICE : HY_MEMORY_PINNED];
    own->place =
        coll->short_field >= 0 || !hy_impl_operand_may_be_wire(coll, own) ? NULL : hy_impl_operand_place(coll, operand);
    own->direct = own->owned ? hy_impl_operand_may_be_wire(coll, own) : own->place != NULL;
    return hy_impl_operand_plan_work(coll, operand);
}

/* Whether the wires overlap in a way that the transfer cannot take. It takes only the layout that hy_impl_transfer
 * calls in place, and an alltoall or MPI's reduce-scatter not even that. */
static inline int hy_impl_operands_overlap(const hy_collective *coll) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT], *result = &coll->operands[HY_IMPL_RESULT];
    const uintptr_t from = (uintptr_t)input->place, to = (uintptr_t)result->place;
    const hy_kind kind = coll->operation.kind;
    const int rank = coll->object.group->rank;
    if (!from || !to || from >= to + (uintptr_t)result->bytes || to >= from + (uintptr_t)input->bytes)
        return 0;
    if (kind == HY_ALLTOALL || (kind == HY_REDUCE_SCATTER && coll->scheme == HY_IMPL_BY_MPI))
        return 1;
    return from + (uintptr_t)(kind == HY_REDUCE_SCATTER ? input->offsets.at[rank] : 0) !=
           to + (uintptr_t)(kind == HY_ALLGATHER ? result->offsets.at[rank] : 0);
}

/* If the wires would overlap, the result gets a buffer, since the input may have been packed already. */
static inline hy_status hy_impl_plan_result(hy_collective *coll) {
    hy_impl_operand *result = &coll->operands[HY_IMPL_RESULT];
    HY_IMPL_TRY(hy_impl_plan_operand(coll, HY_IMPL_RESULT));
    if (!hy_impl_operands_overlap(coll))
        return HY_OK;
    result->place = NULL;
    result->direct = 0;
    return hy_impl_operand_plan_work(coll, HY_IMPL_RESULT);
}

/* Reserves what the calls to MPI or NCCL need before the agreement, which tells the other ranks if memory ran out. */
static inline hy_status hy_impl_plan_calls(hy_collective *coll) {
    hy_impl_log *log = &coll->object.log;
    hy_impl_calls *calls = &coll->mpi.calls;
    const hy_kind kind = coll->operation.kind;
    const int64_t ranks = coll->object.group->size;
    const int64_t blocks = hy_impl_kind_scatters(kind) || hy_impl_kind_gathers(kind) ? ranks : 1;
    int64_t count = 0;
    if (coll->scheme == HY_IMPL_IN_PACKETS) {
        const int64_t packets = hy_impl_packets_for(hy_impl_payload_bytes(&coll->transfer), &count);
        HY_IMPL_TRY(hy_impl_buffer_fit(&coll->stagings[0].exec, &coll->packets, log->ctx->host,
                                       packets * HY_IMPL_PACKET_BYTES));
        return HY_IMPL_RESERVE(log, coll->mpi.requests, count);
    }
    if (coll->scheme != HY_IMPL_BY_MPI && coll->scheme != HY_IMPL_BY_CCL && !coll->discovers)
        return HY_OK;
    calls->tagged = coll->scheme == HY_IMPL_BY_MPI && kind == HY_ALLTOALL && coll->form != HY_IMPL_WHOLE;
    calls->limit = coll->scheme == HY_IMPL_BY_CCL          ? HY_IMPL_LIMIT
                   : calls->tagged                         ? (int64_t)HY_IMPL_GRAIN * HY_IMPL_GRAIN
                   : kind <= HY_REDUCE && !coll->on_device ? hy_impl_piece_bytes(kind, ranks)
                                                           : HY_IMPL_MAX_CHUNK;
    if (coll->scheme == HY_IMPL_BY_MPI && log->options.chunk_bytes > 0)
        calls->limit = hy_impl_min(calls->limit, log->options.chunk_bytes / 16 * 16);
    count =
        4 * blocks + 2 * (coll->operands[HY_IMPL_INPUT].bytes + coll->operands[HY_IMPL_RESULT].bytes) / calls->limit;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, calls->list, count));
    if (coll->scheme == HY_IMPL_BY_CCL)
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, coll->connections.keys, coll->connections.keys.count + 1));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, coll->mpi.requests, count + 1));
    return HY_IMPL_RESERVE(log, coll->mpi.counts, 2 * blocks);
}

static inline hy_status hy_impl_collective_plan(hy_collective *coll, const hy_impl_collective_call *call) {
    hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    coll->planned = coll->fixed_wires = 0;
    HY_IMPL_TRY(hy_impl_arguments_keep(coll, call));
    coll->transfer = hy_impl_transfer_of(coll);
    hy_impl_choose_scheme(coll, &coll->transfer);
    HY_IMPL_TRY(hy_impl_plan_operand(coll, HY_IMPL_INPUT));
    HY_IMPL_TRY(hy_impl_plan_result(coll));
    /* An input that has to be packed or filled anyway is written straight into the slot. */
    coll->in_slot = coll->scheme == HY_IMPL_ON_NODE && !input->space->device && !input->place &&
                    hy_impl_widest_input(&coll->transfer) <= coll->node_buffer.slot_bytes;
    HY_IMPL_TRY(hy_impl_plan_calls(coll));
    coll->planned = !coll->discovers && !coll->unproven;
    return HY_OK;
}

/* Finds or allocates an operand's wire, once the executors are open. If the transfer is on a device and the result is
 * not on that one, the result is unpacked from a copy in pinned memory. */
static inline hy_status hy_impl_operand_get_wire(hy_collective *coll, int operand) {
    hy_impl_operand *own = &coll->operands[operand];
    hy_impl_staging *staging = &coll->stagings[own->exec != &coll->stagings[0].exec];
    if (own->place)
        coll->wires[operand] = own->place;
    else if (operand == HY_IMPL_INPUT && coll->in_slot)
        coll->wires[operand] =
            hy_impl_slot_data(&coll->node_buffer, coll->object.group->node_rank, coll->node_buffer.step + 1);
    else
        HY_IMPL_TRY(hy_impl_buffers_get(own->exec, &staging->wires[operand], own->direct ? own->space : own->wire_space,
                                        hy_impl_operand_used(coll, operand) ? own->bytes : 0, &coll->wires[operand]));
    if (own->owned && !own->direct)
        HY_IMPL_TRY(hy_impl_buffers_get(own->exec, &staging->owned[operand], own->space, own->bytes, &own->buffer));
    else
        HY_IMPL_UPDATE(own->buffer, coll->wires[operand]);
    if (operand == HY_IMPL_INPUT) {
        HY_IMPL_UPDATE(coll->transfer.from, coll->wires[operand]);
        return HY_OK;
    }
    HY_IMPL_UPDATE(coll->transfer.to, coll->wires[operand]);
    char *unpack_from = coll->wires[operand];
    if (coll->on_device && own->space->device != own->wire_space->device)
        HY_IMPL_TRY(hy_impl_buffers_get(own->exec, &staging->host_copy,
                                        own->wire_space->device->spaces[HY_MEMORY_PINNED], own->bytes, &unpack_from));
    HY_IMPL_UPDATE(coll->unpack_from, unpack_from);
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
    for (int64_t f = fields - 1; f >= 0 && !result->owned; --f)
        if (result->fields.at[f].points < hy_impl_operand_points(coll, HY_IMPL_RESULT, f))
            coll->short_field = (int)f;
    HY_IMPL_TRY(hy_impl_operand_measure(coll, HY_IMPL_RESULT));
    HY_IMPL_TRY(hy_impl_plan_result(coll));
    HY_IMPL_TRY(hy_impl_plan_calls(coll));
    coll->transfer = hy_impl_transfer_of(coll);
    /* NCCL's allgather might connect, while a rank in phases may have gone on to other work. */
    coll->transfer.even &= coll->scheme != HY_IMPL_BY_CCL || coll->form == HY_IMPL_WHOLE;
    return hy_impl_operand_get_wire(coll, HY_IMPL_RESULT);
}

#endif
