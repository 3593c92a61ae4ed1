/* Every round starts with an agreement: all ranks get one summary of their signatures, and with it a small round's
 * data. A node is the ranks that share a node buffer, and its first rank leads it.
 *
 * | State         | A blocking round                                   | A round in phases                         |
 * |---------------|----------------------------------------------------|-------------------------------------------|
 * | (the start)   | Posts its signature and payload on the node        | Posts its signature, announces it if it   |
 * |               |                                                    | leads, and reduces one packet with all    |
 * | WITHIN_NODE   | Waits for the node's ranks. On one node, that is all                                           |
 * | BETWEEN_NODES | The leader takes the steps of doubling.h           | The leader waits for its partners         |
 * | FROM_LEADER   | Waits for the leader to post the total             | Left out                                  |
 * | AMONG_ALL     | Left out                                           | Waits for that packet                     |
 *
 * In phases, only the last state decides. The others let a long wait name a rank, and they show a blocking rank that
 * another is in phases. It then sends a packet too, from which all learn that the forms differ. */
#ifndef HALYARD_DETAIL_COLLECTIVE_AGREEMENT_H
#define HALYARD_DETAIL_COLLECTIVE_AGREEMENT_H

#include "doubling.h"
#include "node_buffer.h"
#include "packets.h"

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
    int64_t limit, allreduce_limit; /* the longest payloads of a blocking round */
    hy_impl_packets packets;
    char *packet; /* the one of AMONG_ALL */
    MPI_Request request;

    hy_impl_agreement_state state;
    hy_impl_signature own;
    const hy_impl_transfer *transfer; /* whose data is the payload, or NULL */
    int doubled;                      /* shortcut.h has already taken this round's steps between nodes */
    hy_impl_summary of_node;
    hy_impl_summary *result; /* valid until this rank's next step on the node */
    hy_impl_doubling doubling;
} hy_impl_agreement;

HY_IMPL_COLD static inline void hy_impl_agreement_init(hy_impl_agreement *agreement, hy_impl_object *object,
                                                       hy_impl_node_buffer *node) {
    const hy_impl_packets packets = {&object->log, MPI_COMM_NULL, MPI_DATATYPE_NULL, MPI_OP_NULL};
    agreement->object = object;
    agreement->node = node;
    agreement->packets = packets;
    agreement->request = MPI_REQUEST_NULL;
    agreement->doubling.log = &object->log;
}

/* The longest payload of a blocking round, where the largest node has `node_size` ranks. It always fits a slot.
 *
 * A payload saves the latency of a separate transfer. That is worth about 32 KiB on a network, and 2 KiB within a host.
 * But a leader sends the payload in every step, after folding those of its node. An allreduce needs that work anyway,
 * and MPI would bring every rank of the node onto the network. So its limit grows with the node, until the leader alone
 * folds too slowly. */
HY_IMPL_COLD static inline int64_t hy_impl_payload_limit(const hy_impl_agreement *agreement, int allreduce,
                                                         int64_t node_size) {
    const int64_t chunk = agreement->object->log.options.chunk_bytes, steps = hy_impl_log2(agreement->nodes);
    const int64_t worth = agreement->object->group->nodes > 1 ? 32768 : 2048;
    const int64_t grown = node_size > 2 ? hy_impl_min(node_size * worth / 2, 128 * worth / node_size) : worth;
    const int64_t limit = hy_impl_max(allreduce ? grown / steps : worth / hy_impl_max(steps, node_size), 2048);
    const int64_t room = hy_impl_max(chunk - (int64_t)sizeof(hy_impl_signature), HY_IMPL_PACKET_PAYLOAD);
    return chunk > 0 ? hy_impl_min(limit, room - (allreduce ? 0 : HY_IMPL_BOUNDS_BYTES)) : limit;
}

/* Collective, once the node buffer is open. */
HY_IMPL_COLD static inline hy_status hy_impl_agreement_connect(hy_impl_agreement *agreement, int64_t node_size) {
    hy_impl_log *log = &agreement->object->log;
    const hy_impl_group *group = agreement->object->group;
    const int shares = agreement->node->segment.base != NULL, leads = agreement->node->rank == 0;
    void *ranks = NULL;
    agreement->nodes = shares ? group->nodes : group->size;
    if (group->size == 1)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_comm_duplicate(log, group->comm, &agreement->packets.comm));
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, hy_impl_packets_open(&agreement->packets)));
    if (agreement->nodes == 1)
        return HY_OK;
    agreement->doubling.comm = agreement->packets.comm;
    agreement->limit = hy_impl_payload_limit(agreement, 0, node_size);
    agreement->allreduce_limit = hy_impl_payload_limit(agreement, 1, node_size);
    if (shares)
        HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->nodes, sizeof(int), &ranks));
    hy_status status =
        shares && leads ? hy_impl_gather(log, group->leaders, &group->rank, ranks, (int)sizeof(int)) : HY_OK;
    if (status == HY_OK && leads)
        status =
            hy_impl_doubling_plan(&agreement->doubling, (const int *)ranks, shares ? group->node_index : group->rank,
                                  agreement->nodes, hy_impl_max(agreement->limit, agreement->allreduce_limit));
    free(ranks);
    agreement->packet = status == HY_OK ? HY_IMPL_NEW(log, char, HY_IMPL_PACKET_BYTES) : NULL;
    return hy_impl_agree(log, group->comm, status == HY_OK && !agreement->packet ? HY_ERR_MEMORY : status);
}

static inline hy_status hy_impl_agreement_start_among_all(hy_impl_agreement *agreement) {
    hy_impl_packets_write(agreement->packet, 1, &agreement->own,
                          agreement->own.flags & HY_IMPL_IN_PHASES ? agreement->transfer : NULL);
    return hy_impl_packets_call(&agreement->packets, agreement->packet, 1, &agreement->request);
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
    HY_IMPL_TRY(hy_impl_agreement_start_among_all(agreement));
    return node->rank == 0 ? hy_impl_doubling_announce(&agreement->doubling, &agreement->own) : HY_OK;
}

/* By the leader in a blocking round: makes the node's message, with the payloads combined in the order of ranks. */
static inline void hy_impl_agreement_fold_node(hy_impl_agreement *agreement) {
    const hy_impl_node_buffer *node = agreement->node;
    const int64_t bytes = agreement->transfer ? hy_impl_payload_bytes(agreement->transfer) : 0;
    hy_impl_summary *message = hy_impl_doubling_start(&agreement->doubling, bytes);
    *message = agreement->of_node;
    if (!agreement->transfer || message->first.flags & HY_IMPL_CONFLICT)
        return;
    char *payload = hy_impl_summary_data(message);
    hy_impl_payload_write(agreement->transfer, payload);
    for (int rank = 1; rank < node->size; ++rank)
        hy_impl_payload_add(&message->first, payload, payload, hy_impl_slot_data(node, rank, node->step), bytes);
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
        agreement->result = (hy_impl_summary *)(void *)agreement->packet;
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

/* Messages that MPI may still use are left to it. So is a broken collective's communicator: MPI would deliver its stray
 * messages to whichever took its place. */
HY_IMPL_COLD static inline hy_status hy_impl_agreement_free(hy_impl_agreement *agreement) {
    if (agreement->doubling.step == agreement->doubling.posted)
        free(agreement->doubling.messages);
    if (agreement->request == MPI_REQUEST_NULL)
        free(agreement->packet);
    if (agreement->object->broken)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_packets_close(&agreement->packets));
    return hy_impl_comm_free(&agreement->object->log, &agreement->packets.comm);
}

#endif
