/* Every round starts with an agreement: all ranks get one summary of their signatures, and with it a small round's
 * data. A node is the ranks that share a node buffer, and its first rank leads it.
 *
 * | State         | A blocking round                                   | A round in phases                         |
 * |---------------|----------------------------------------------------|-------------------------------------------|
 * | (the start)   | Posts its signature and payload on the node        | Posts its signature, announces it if it   |
 * |               |                                                    | leads, and starts an MPI_Iallreduce       |
 * | WITHIN_NODE   | Waits for the node's ranks. On one node, that is all                                           |
 * | BETWEEN_NODES | The leader takes the steps of doubling.h           | The leader waits for its partners         |
 * | FROM_LEADER   | Waits for the leader to post the total             | Left out                                  |
 * | AMONG_ALL     | Left out                                           | Waits for the MPI_Iallreduce              |
 *
 * In phases, only the last state decides. The others let a long wait name a rank, and they show a blocking rank that
 * another is in phases. It then joins the MPI_Iallreduce, from which all learn that the forms differ. */
#ifndef HALYARD_DETAIL_COLLECTIVE_AGREEMENT_H
#define HALYARD_DETAIL_COLLECTIVE_AGREEMENT_H

#include "doubling.h"
#include "node_buffer.h"

/* The message of the MPI_Iallreduce. Its length is fixed, because ranks that disagree must still make the same call. */
#define HY_IMPL_PHASED_MESSAGE_BYTES 256
#define HY_IMPL_PHASED_PAYLOAD_BYTES (HY_IMPL_PHASED_MESSAGE_BYTES - (int64_t)sizeof(hy_impl_signature))

typedef enum hy_impl_agreement_state {
    HY_IMPL_WITHIN_NODE,
    HY_IMPL_BETWEEN_NODES,
    HY_IMPL_FROM_LEADER,
    HY_IMPL_AMONG_ALL,
    HY_IMPL_AGREED
} hy_impl_agreement_state;

typedef struct hy_impl_agreement {
    hy_impl_object *object;
    hy_impl_node_buffer *node;
    int nodes;
    int64_t limit; /* the longest payload of a blocking round */
    MPI_Datatype type;
    MPI_Op op;
    hy_impl_summary *among_all; /* the message of the MPI_Iallreduce */
    MPI_Request request;

    hy_impl_agreement_state state;
    hy_impl_signature own;
    const hy_impl_transfer *transfer; /* whose data is the payload, or NULL */
    int doubled;                      /* shortcut.h has already taken this round's steps between nodes */
    hy_impl_summary of_node;
    hy_impl_summary *result; /* valid until this rank's next step on the node */
    hy_impl_doubling doubling;
} hy_impl_agreement;

/* An MPI_User_function. The message with the lower rank is the left operand, so MPI may swap the two. */
static inline void hy_impl_agreement_reduce(void *in, void *inout, int *count, MPI_Datatype *type) {
    hy_impl_summary pair[2][HY_IMPL_PHASED_MESSAGE_BYTES / sizeof(hy_impl_summary)];
    (void)type;
    for (size_t at = 0; at < (size_t)*count * sizeof *pair; at += sizeof *pair) {
        memcpy(pair[0], (char *)in + at, sizeof *pair);
        memcpy(pair[1], (char *)inout + at, sizeof *pair);
        const int lower = pair[1]->first.rank < pair[0]->first.rank;
        hy_impl_message_add(pair[lower], pair[!lower], HY_IMPL_PHASED_PAYLOAD_BYTES);
        memcpy((char *)inout + at, pair[lower], sizeof *pair);
    }
}

HY_IMPL_COLD static inline void hy_impl_agreement_init(hy_impl_agreement *agreement, hy_impl_object *object,
                                                       hy_impl_node_buffer *node) {
    agreement->object = object;
    agreement->node = node;
    agreement->type = MPI_DATATYPE_NULL;
    agreement->op = MPI_OP_NULL;
    agreement->request = MPI_REQUEST_NULL;
    agreement->doubling.log = &object->log;
}

/* `ranks` is that of hy_impl_doubling_plan. */
HY_IMPL_COLD static inline hy_status hy_impl_agreement_allocate(hy_impl_agreement *agreement, const int *ranks) {
    hy_impl_log *log = &agreement->object->log;
    const hy_impl_group *group = agreement->object->group;
    const int64_t chunk = log->options.chunk_bytes > 0 ? log->options.chunk_bytes : HY_IMPL_LIMIT;
    agreement->limit = hy_impl_max(hy_impl_min(HY_IMPL_DOUBLING_BYTES / hy_impl_log2(agreement->nodes),
                                               chunk - (int64_t)sizeof(hy_impl_signature)),
                                   HY_IMPL_PHASED_PAYLOAD_BYTES);
    agreement->among_all = (hy_impl_summary *)hy_impl_calloc(log, 1, HY_IMPL_PHASED_MESSAGE_BYTES);
    if (!agreement->among_all)
        return HY_ERR_MEMORY;
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Op_create(hy_impl_agreement_reduce, 1, &agreement->op)));
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Type_contiguous(HY_IMPL_PHASED_MESSAGE_BYTES, MPI_BYTE, &agreement->type)));
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Type_commit(&agreement->type)));
    if (agreement->node->rank != 0)
        return HY_OK;
    return hy_impl_doubling_plan(&agreement->doubling, ranks, ranks ? group->node_index : group->rank, agreement->nodes,
                                 agreement->limit);
}

/* Collective, once the node buffer is open. */
HY_IMPL_COLD static inline hy_status hy_impl_agreement_connect(hy_impl_agreement *agreement, MPI_Comm comm) {
    hy_impl_log *log = &agreement->object->log;
    const hy_impl_group *group = agreement->object->group;
    const int shares = agreement->node->segment.base != NULL;
    void *ranks = NULL;
    agreement->nodes = shares ? group->nodes : group->size;
    agreement->doubling.comm = comm;
    if (agreement->nodes == 1)
        return HY_OK;
    if (shares)
        HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->nodes, sizeof(int), &ranks));
    hy_status status = shares && group->node_rank == 0
                           ? hy_impl_gather(log, group->leaders, &group->rank, ranks, (int)sizeof(int))
                           : HY_OK;
    if (status == HY_OK)
        status = hy_impl_agreement_allocate(agreement, (const int *)ranks);
    free(ranks);
    return hy_impl_agree(log, group->comm, status);
}

static inline hy_status hy_impl_agreement_start_among_all(hy_impl_agreement *agreement) {
    memset(agreement->among_all, 0, HY_IMPL_PHASED_MESSAGE_BYTES);
    agreement->among_all->first = agreement->own;
    if (agreement->transfer && agreement->own.flags & HY_IMPL_IN_PHASES)
        hy_impl_payload_write(agreement->transfer, hy_impl_summary_data(agreement->among_all));
    return HY_IMPL_MPI(&agreement->object->log,
                       MPI_Iallreduce(MPI_IN_PLACE, agreement->among_all, 1, agreement->type, agreement->op,
                                      agreement->doubling.comm, &agreement->request));
}

/* `own` is set. `transfer` is NULL unless its data is to be the payload, which it never is on a single node. */
static inline hy_status hy_impl_agreement_start(hy_impl_agreement *agreement, const hy_impl_transfer *transfer) {
    hy_impl_node_buffer *node = agreement->node;
    const int in_phases = agreement->own.flags & HY_IMPL_IN_PHASES;
    agreement->state = HY_IMPL_WITHIN_NODE;
    agreement->transfer = transfer;
    if (transfer && !in_phases && node->size > 1)
        hy_impl_payload_write(transfer, hy_impl_slot_data(node, node->rank, node->step + 1));
    hy_impl_node_buffer_signal(node, &agreement->own);
    if (!in_phases || agreement->nodes == 1)
        return HY_OK;
    if (node->rank == 0)
        HY_IMPL_TRY(hy_impl_doubling_announce(&agreement->doubling, &agreement->own));
    return hy_impl_agreement_start_among_all(agreement);
}

/* By the leader in a blocking round: makes the node's message, with the payloads combined in the order of ranks. */
static inline void hy_impl_agreement_fold_node(hy_impl_agreement *agreement) {
    const hy_impl_node_buffer *node = agreement->node;
    const int64_t bytes = agreement->transfer ? hy_impl_payload_bytes(agreement->transfer) : 0;
    hy_impl_summary *message = hy_impl_doubling_start(&agreement->doubling, bytes);
    *message = agreement->of_node;
    if (!agreement->transfer || message->first.flags & HY_IMPL_CONFLICT)
        return;
    hy_impl_payload_write(agreement->transfer, hy_impl_summary_data(message));
    for (int rank = 1; rank < node->size; ++rank)
        hy_impl_payload_add(message, hy_impl_slot_data(node, rank, node->step), bytes);
}

/* Takes the agreement as far as it can. Once its state is HY_IMPL_AGREED, `result` is the summary of all ranks. */
static inline hy_status hy_impl_agreement_poll(hy_impl_agreement *agreement) {
    hy_impl_node_buffer *node = agreement->node;
    hy_impl_doubling *doubling = &agreement->doubling;
    const int in_phases = agreement->own.flags & HY_IMPL_IN_PHASES;
    int done = 0;
    if (agreement->state == HY_IMPL_WITHIN_NODE) {
        if (!hy_impl_node_buffer_complete(node))
            return HY_OK;
        hy_impl_node_buffer_summarise(node, &agreement->own, &agreement->of_node);
        agreement->result = &agreement->of_node;
        agreement->state = agreement->nodes == 1 ? HY_IMPL_AGREED : HY_IMPL_BETWEEN_NODES;
        if (agreement->nodes > 1 && node->rank == 0 && !in_phases && !agreement->doubled)
            hy_impl_agreement_fold_node(agreement);
        agreement->doubled = 0;
    }
    if (agreement->state == HY_IMPL_BETWEEN_NODES) {
        HY_IMPL_TRY(in_phases ? hy_impl_doubling_test(doubling, &done) : hy_impl_doubling_poll(doubling, &done));
        if (!done)
            return HY_OK;
        agreement->state = HY_IMPL_FROM_LEADER;
        if (!(agreement->of_node.first.flags & HY_IMPL_IN_PHASES)) {
            agreement->result = node->rank == 0 ? doubling->total
                                                : (hy_impl_summary *)(void *)hy_impl_slot_data(node, 0, node->step + 1);
            if (node->rank == 0 && node->size > 1)
                memcpy(hy_impl_slot_data(node, 0, node->step + 1), doubling->total,
                       (size_t)hy_impl_summary_bytes(doubling->total, doubling->payload_bytes));
            hy_impl_node_buffer_signal(node, &agreement->own);
        }
    }
    if (agreement->state == HY_IMPL_FROM_LEADER) {
        if (!hy_impl_node_buffer_complete(node))
            return HY_OK;
        agreement->state = agreement->result->first.flags & HY_IMPL_IN_PHASES ? HY_IMPL_AMONG_ALL : HY_IMPL_AGREED;
        if (agreement->state == HY_IMPL_AMONG_ALL && !in_phases)
            HY_IMPL_TRY(hy_impl_agreement_start_among_all(agreement));
    }
    if (agreement->state == HY_IMPL_AMONG_ALL) {
        HY_IMPL_TRY(HY_IMPL_MPI(&agreement->object->log, MPI_Test(&agreement->request, &done, MPI_STATUS_IGNORE)));
        agreement->result = agreement->among_all;
        agreement->state = done ? HY_IMPL_AGREED : HY_IMPL_AMONG_ALL;
    }
    return HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_agreement_explain(const hy_impl_agreement *agreement, hy_impl_text *text) {
    if (agreement->state == HY_IMPL_BETWEEN_NODES)
        hy_impl_doubling_explain(&agreement->doubling, agreement->object->group->size, text);
    else if (agreement->state == HY_IMPL_AMONG_ALL)
        hy_impl_text_add(text, "MPI's progress on another rank, or a late rank that other ranks name,");
    else
        hy_impl_node_buffer_explain(agreement->object->group, agreement->node, text);
}

/* Whether MPI is done with the messages of a round that was given up. */
HY_IMPL_COLD static inline hy_status hy_impl_agreement_settled(hy_impl_agreement *agreement, int *settled) {
    HY_IMPL_TRY(hy_impl_doubling_test(&agreement->doubling, settled));
    if (!*settled || agreement->request == MPI_REQUEST_NULL)
        return HY_OK;
    return HY_IMPL_MPI(&agreement->object->log, MPI_Test(&agreement->request, settled, MPI_STATUS_IGNORE));
}

/* Messages that MPI may still use are left to it. */
HY_IMPL_COLD static inline hy_status hy_impl_agreement_free(hy_impl_agreement *agreement) {
    hy_impl_log *log = &agreement->object->log;
    hy_status status = HY_OK;
    if (agreement->doubling.step == agreement->doubling.posted)
        free(agreement->doubling.messages);
    if (agreement->request != MPI_REQUEST_NULL)
        return HY_OK;
    free(agreement->among_all);
    if (agreement->op != MPI_OP_NULL)
        status = HY_IMPL_MPI(log, MPI_Op_free(&agreement->op));
    if (agreement->type != MPI_DATATYPE_NULL)
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Type_free(&agreement->type)));
    return status;
}

#endif
