/* Making a halo's node messages, and freeing them. Every rank learns all the channels that leave its node, and works
 * out the same layout of one shared segment from them. */
#ifndef HALYARD_DETAIL_TRANSPORT_NODE_CONNECT_H
#define HALYARD_DETAIL_TRANSPORT_NODE_CONNECT_H

#include "node_message.h"
#include "sparse.h"

/* Beyond this size one message is no faster than several. */
#define HY_IMPL_NODE_MESSAGE_BYTES ((int64_t)8 << 20)

/* A channel that leaves the node. They are sorted by the first two. */
typedef struct hy_impl_crossing {
    int64_t node;  /* the peer's; INT64_MAX for padding */
    int64_t place; /* of its rank on this node above bit 32, and of the channel among that rank's below */
} hy_impl_crossing;

typedef struct hy_impl_node_layout {
    hy_impl_port *port;
    hy_impl_channel *channels;
    int channel_count;
    hy_impl_mail out, in;
    hy_impl_crossing *crossings;
    int64_t crossing_count;
    int *receiving; /* by place on the node: the messages that each rank receives */
    int64_t bytes;  /* of the segment */
} hy_impl_node_layout;

/* Collective. Sends the letters that have been written. Those that come ascend by rank, as the channels do. */
HY_IMPL_COLD static inline hy_status hy_impl_node_swap_mail(hy_impl_node_layout *layout, hy_status local) {
    hy_impl_object *object = layout->port->object;
    hy_impl_mail_free(&layout->in);
    const hy_status status = hy_impl_mail_exchange(&object->log, object->group, local, &layout->out, &layout->in);
    hy_impl_mail_free(&layout->out);
    return status;
}

/* Collective. */
HY_IMPL_COLD static inline hy_status hy_impl_node_find_crossings(hy_impl_node_layout *layout) {
    hy_impl_log *log = &layout->port->object->log;
    const hy_impl_group *group = layout->port->object->group;
    const int64_t node = group->node_index;
    hy_status local = HY_OK;
    void *block = NULL;
    for (int k = 0; k < layout->channel_count && local == HY_OK; ++k)
        if (!layout->channels[k].on_node)
            local = hy_impl_mail_add(log, &layout->out, layout->channels[k].peer, &node, 1);
    HY_IMPL_TRY(hy_impl_node_swap_mail(layout, local));
    int64_t most = layout->in.letters.count;
    HY_IMPL_TRY(hy_impl_vote(log, group->node, &most, 1, MPI_MAX));
    layout->crossing_count = most * group->node_size;
    HY_IMPL_TRY(
        hy_impl_calloc_together(log, group->comm, layout->crossing_count + most, sizeof(hy_impl_crossing), &block));
    layout->crossings = (hy_impl_crossing *)block;
    hy_impl_crossing *own = layout->crossings + layout->crossing_count;
    for (int64_t letter = 0, k = 0; letter < most; ++letter, ++k) {
        while (k < layout->channel_count && layout->channels[k].on_node)
            ++k;
        own[letter].node = letter < layout->in.letters.count ? layout->in.words.at[letter] : INT64_MAX;
        own[letter].place = (int64_t)group->node_rank << 32 | k;
    }
    HY_IMPL_TRY(hy_impl_gather(log, group->node, own, layout->crossings, (int)(most * (int64_t)sizeof *own)));
    hy_impl_sort(layout->crossings, layout->crossing_count, sizeof *own);
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->node_size, sizeof(int), &block));
    layout->receiving = (int *)block;
    return HY_OK;
}

/* Lays out the message for the `count` channels to one node, unless sharing could gain nothing. Its places in the
 * segment are offsets for now. It is received by that one of its ranks which has the fewest so far. */
HY_IMPL_COLD static inline void hy_impl_node_lay_out(hy_impl_node_layout *layout, const hy_impl_crossing *crossings,
                                                     int64_t count, int tag) {
    const hy_impl_group *group = layout->port->object->group;
    hy_impl_node_messages *all = layout->port->node_messages;
    hy_impl_node_message message;
    memset(&message, 0, sizeof message);
    message.data_at = HY_IMPL_NODE_ENTRIES_AT + count * (int64_t)sizeof(hy_impl_node_entry);
    const int64_t room = hy_impl_min(layout->port->chunk_bytes, HY_IMPL_NODE_MESSAGE_BYTES) - message.data_at;
    message.most = hy_impl_min(room / count / 16 * 16, HY_IMPL_NODE_LONG_LIMIT);
    if (count < 2 || message.most <= 0)
        return;
    message.bytes = message.data_at + count * message.most;
    message.counts = (hy_impl_node_counts *)(void *)hy_impl_offset(NULL, layout->bytes);
    layout->bytes += (int64_t)sizeof(hy_impl_node_counts) +
                     hy_impl_round_up(4 * (int64_t)group->node_size, HY_IMPL_LINE) +
                     4 * hy_impl_round_up(message.bytes, HY_IMPL_LINE);
    int receiver = (int)(crossings[0].place >> 32), joins = 0;
    for (int64_t k = 0; k < count; ++k) {
        const int place = (int)(crossings[k].place >> 32);
        message.ranks += k == 0 || place != crossings[k - 1].place >> 32;
        receiver = layout->receiving[place] < layout->receiving[receiver] ? place : receiver;
        if (place != group->node_rank)
            continue;
        hy_impl_channel *channel = &layout->channels[crossings[k].place & INT32_MAX];
        channel->node_message = &all->list.at[all->list.count];
        channel->node_entries[HY_IMPL_OUT] = (int)k;
        message.peer = channel->peer;
        joins = 1;
    }
    ++layout->receiving[receiver];
    message.receivers[HY_IMPL_IN] = group->node_ranks[receiver];
    message.tags[HY_IMPL_IN] = tag;
    message.chosen = HY_IMPL_NODE_USUAL_LIMIT;
    message.requests[HY_IMPL_OUT] = message.requests[HY_IMPL_IN] = MPI_REQUEST_NULL;
    if (joins)
        all->list.at[all->list.count++] = message;
}

/* Collective. Sets *opened if every node has its segment. Only the pages that messages reach are ever touched. */
HY_IMPL_COLD static inline hy_status hy_impl_node_map(const hy_impl_node_layout *layout, int64_t *opened) {
    hy_impl_log *log = &layout->port->object->log;
    const hy_impl_group *group = layout->port->object->group;
    hy_impl_node_messages *all = layout->port->node_messages;
    hy_impl_segment_key key = {0, 0, 0, 0, 0};
    *opened =
        layout->bytes == 0 || group->node_rank > 0 || hy_impl_segment_create_sparse(&all->segment, layout->bytes, &key);
    HY_IMPL_TRY(hy_impl_spread(log, group->node, &key, (int)sizeof key, 0));
    if (group->node_rank > 0 && all->list.count > 0)
        *opened = hy_impl_segment_open(&all->segment, &key, 1);
    for (int64_t m = 0; m < all->list.count && *opened; ++m) {
        hy_impl_node_message *message = &all->list.at[m];
        char *place = hy_impl_offset(all->segment.base, (int64_t)(uintptr_t)message->counts);
        message->counts = (hy_impl_node_counts *)(void *)place;
        message->joined = (uint32_t *)(void *)(message->counts + 1);
        HY_IMPL_POKE(&message->joined[group->node_rank], 1);
        place += sizeof(hy_impl_node_counts) + (size_t)hy_impl_round_up(4 * (int64_t)group->node_size, HY_IMPL_LINE);
        for (int k = 0; k < 4; ++k)
            message->buffers[k / 2][k % 2] = place + k * hy_impl_round_up(message->bytes, HY_IMPL_LINE);
    }
    const hy_status status = hy_impl_vote(log, group->comm, opened, 1, MPI_MIN);
    hy_impl_segment_seal(&all->segment);
    return status;
}

/* Collective. Tells each peer where this rank's entry lies, and who receives for this node. */
HY_IMPL_COLD static inline hy_status hy_impl_node_tell_peers(hy_impl_node_layout *layout) {
    hy_status local = HY_OK;
    for (int k = 0; k < layout->channel_count && local == HY_OK; ++k) {
        const hy_impl_channel *channel = &layout->channels[k];
        if (!channel->node_message)
            continue;
        const int64_t words[3] = {channel->node_entries[HY_IMPL_OUT], channel->node_message->receivers[HY_IMPL_IN],
                                  channel->node_message->tags[HY_IMPL_IN]};
        local = hy_impl_mail_add(&layout->port->object->log, &layout->out, channel->peer, words, 3);
    }
    HY_IMPL_TRY(hy_impl_node_swap_mail(layout, local));
    for (int64_t k = 0, word = 0; k < layout->channel_count; ++k) {
        hy_impl_channel *channel = &layout->channels[k];
        if (!channel->node_message)
            continue;
        channel->node_entries[HY_IMPL_IN] = (int)layout->in.words.at[word++];
        channel->node_message->receivers[HY_IMPL_OUT] = (int)layout->in.words.at[word++];
        channel->node_message->tags[HY_IMPL_OUT] = (int)layout->in.words.at[word++];
    }
    return HY_OK;
}

/* Collective. Sets *opened unless shared memory could not be had. */
HY_IMPL_COLD static inline hy_status hy_impl_node_connect(hy_impl_node_layout *layout, int64_t *opened) {
    hy_impl_port *port = layout->port;
    hy_impl_log *log = &port->object->log;
    MPI_Comm comm = port->object->group->comm;
    void *block = NULL;
    HY_IMPL_TRY(hy_impl_calloc_together(log, comm, 1, sizeof(hy_impl_node_messages), &block));
    hy_impl_node_messages *all = port->node_messages = (hy_impl_node_messages *)block;
    all->comm = MPI_COMM_NULL;
    HY_IMPL_TRY(hy_impl_agree(log, comm, HY_IMPL_RESERVE(log, all->list, layout->channel_count + 1)));
    HY_IMPL_TRY(hy_impl_node_find_crossings(layout));
    const hy_impl_crossing *crossings = layout->crossings;
    for (int64_t first = 0, last = 0, tag = 0; first < layout->crossing_count && crossings[first].node != INT64_MAX;
         first = last, tag += 2) {
        while (last < layout->crossing_count && crossings[last].node == crossings[first].node)
            ++last;
        hy_impl_node_lay_out(layout, crossings + first, last - first, (int)tag);
    }
    HY_IMPL_TRY(hy_impl_node_map(layout, opened));
    if (!*opened)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_node_tell_peers(layout));
    hy_impl_node_messages_set_limits(port, port->round);
    return hy_impl_comm_duplicate(log, comm, &all->comm);
}

/* Only a broken halo still has requests. Its receives are withdrawn. */
HY_IMPL_COLD static inline hy_status hy_impl_node_messages_settled(hy_impl_port *port, int *settled) {
    hy_impl_node_messages *all = port->node_messages;
    hy_impl_log *log = &port->object->log;
    for (int64_t m = 0; all && m < all->list.count; ++m) {
        hy_impl_node_message *message = &all->list.at[m];
        if (message->awaited && message->requests[HY_IMPL_IN] != MPI_REQUEST_NULL)
            HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Cancel(&message->requests[HY_IMPL_IN])));
        message->awaited = 0;
        for (int direction = 0, done = 0; direction < 2; ++direction) {
            HY_IMPL_TRY(hy_impl_request_test(log, &message->requests[direction], &done));
            *settled &= done;
        }
    }
    return HY_OK;
}

/* Requests that will never complete are given up, and the segment is left to MPI. A broken halo keeps its
 * communicator, on which messages may yet come. */
HY_IMPL_COLD static inline hy_status hy_impl_node_messages_free(hy_impl_port *port) {
    hy_impl_node_messages *all = port->node_messages;
    hy_impl_log *log = &port->object->log;
    hy_status status = HY_OK;
    if (!all)
        return HY_OK;
    for (int64_t k = 0; k < 2 * all->list.count; ++k) {
        MPI_Request *request = &all->list.at[k / 2].requests[k % 2];
        if (*request != MPI_REQUEST_NULL)
            all->segment.base = NULL;
        hy_impl_keep_first(&status, hy_impl_request_free(log, request));
    }
    hy_impl_keep_first(&status, hy_impl_segment_close(log, &all->segment));
    if (!port->object->broken)
        hy_impl_keep_first(&status, hy_impl_comm_free(log, &all->comm));
    free(all->list.at);
    free(all);
    port->node_messages = NULL;
    return status;
}

/* Collective, once the channels are open. Without shared memory, every message goes directly. */
HY_IMPL_COLD static inline hy_status hy_impl_node_messages_open(hy_impl_port *port, hy_impl_channel *channels,
                                                                int count) {
    const hy_options *options = &port->object->log.options;
    hy_impl_node_layout layout;
    int64_t opened = 0;
    if (options->lockstep != HY_ON || options->shared_memory == HY_OFF || port->object->group->nodes == 1)
        return HY_OK;
    memset(&layout, 0, sizeof layout);
    layout.port = port;
    layout.channels = channels;
    layout.channel_count = count;
    hy_status status = hy_impl_node_connect(&layout, &opened);
    hy_impl_mail_free(&layout.in);
    free(layout.crossings);
    free(layout.receiving);
    if (status == HY_OK && opened && port->node_messages->list.count > 0)
        return HY_OK;
    for (int k = 0; k < count; ++k)
        channels[k].node_message = NULL;
    hy_impl_keep_first(&status, hy_impl_node_messages_free(port));
    return status;
}

#endif
