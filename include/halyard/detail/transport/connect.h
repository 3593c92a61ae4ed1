/* Opening a halo's channels together with its peers, and closing them alone. */
#ifndef HALYARD_DETAIL_TRANSPORT_CONNECT_H
#define HALYARD_DETAIL_TRANSPORT_CONNECT_H

#include "ccl_connect.h"
#include "node_connect.h"
#include "replay.h"

/* Short enough for copies to and from a device to overlap with MPI. */
#define HY_IMPL_STAGING_CHUNK ((int64_t)1 << 21)

/* What a peer needs to map a mailbox's page. */
typedef struct hy_impl_mailbox_address {
    hy_impl_segment_key heap;
    hy_impl_location page;
} hy_impl_mailbox_address;

/* The peer no longer reads this rank's regions, or the context is closing, so that they are not used again. */
HY_IMPL_COLD static inline hy_status hy_impl_mailbox_free(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    hy_status status = HY_OK;
    channel->mailbox = NULL;
    if (box && box->peer) {
        status = hy_impl_region_close(box->peer, &box->retired);
        for (int direction = 0; direction < 2; ++direction) {
            hy_impl_keep_first(&status, hy_impl_replay_buffers_free(channel->port, box, direction));
            hy_impl_keep_first(&status, hy_impl_region_close(box->peer, &box->buffers[direction]));
            hy_impl_keep_first(&status, hy_impl_region_close(box->peer, &box->pages[direction]));
            hy_impl_keep_first(&status, hy_impl_buffers_free(channel->port->exec.log, &box->copies[direction]));
        }
        hy_impl_node_peer_drop(box->peer);
    }
    free(box);
    return status;
}

/* Makes a mailbox and this rank's page, which is left out if there is no shared memory for it. */
HY_IMPL_COLD static inline hy_status hy_impl_mailbox_create(hy_impl_channel *channel) {
    hy_impl_object *object = channel->port->object;
    hy_impl_heap *heap = &object->log.ctx->shared->heap;
    const uint64_t identity = object->group->node_identities[hy_impl_group_node_rank(object->group, channel->peer)];
    hy_impl_mailbox *box = channel->mailbox = HY_IMPL_NEW(&object->log, hy_impl_mailbox, 1);
    if (!box || (box->peer = hy_impl_node_peer_get(&object->log, heap, identity)) == NULL)
        return HY_ERR_MEMORY;
    if (!hy_impl_region_create(box->peer, (int64_t)sizeof(hy_impl_mailbox_page), &box->pages[HY_IMPL_OUT]))
        return HY_OK;
    hy_impl_mailbox_page *page = hy_impl_page(channel, HY_IMPL_OUT);
    memset(page, 0, sizeof *page);
    if (channel->port->device)
        memcpy(page->card, channel->port->device->card.uuid, sizeof page->card);
    return HY_OK;
}

/* Makes them, and adds the page's address to the mail. Clears *opened if there is no page. */
HY_IMPL_COLD static inline hy_status hy_impl_mailbox_create_and_mail(hy_impl_channel *channel, hy_impl_mail *mail,
                                                                     int64_t *opened) {
    hy_impl_object *object = channel->port->object;
    hy_impl_heap *heap = &object->log.ctx->shared->heap;
    HY_IMPL_TRY(hy_impl_mailbox_create(channel));
    const hy_impl_region *page = &channel->mailbox->pages[HY_IMPL_OUT];
    if (!page->base) {
        *opened = 0;
        return HY_OK;
    }
    hy_impl_take_lock(&object->log, &heap->lock);
    const hy_impl_mailbox_address address = {heap->key, hy_impl_location_in(page->extent, page->base)};
    hy_impl_unlock(&heap->lock);
    int64_t words[sizeof address / 8];
    memcpy(words, &address, sizeof address);
    return hy_impl_mail_add(&object->log, mail, channel->peer, words, (int64_t)(sizeof address / 8));
}

/* Collective. Every channel on a node gets its mailbox, or none does. */
HY_IMPL_COLD static inline hy_status hy_impl_mailboxes_open(hy_impl_port *port, hy_impl_channel *channels, int count,
                                                            hy_status local) {
    hy_impl_log *log = &port->object->log;
    const hy_impl_group *group = port->object->group;
    hy_impl_mail out, in;
    int64_t opened = 1;
    memset(&out, 0, sizeof out);
    memset(&in, 0, sizeof in);
    for (int k = 0; k < count && local == HY_OK; ++k)
        if (channels[k].on_node && channels[k].peer != group->rank)
            local = hy_impl_mailbox_create_and_mail(&channels[k], &out, &opened);
    hy_status status = hy_impl_mail_exchange(log, group, local, &out, &in);
    /* Letters and channels both ascend by rank. */
    for (int64_t letter = 0, k = 0; letter < in.letters.count && status == HY_OK && opened; ++letter) {
        hy_impl_mailbox_address address;
        memcpy(&address, in.words.at + in.letters.at[letter].start, sizeof address);
        while (k < count && channels[k].peer != in.letters.at[letter].peer)
            ++k;
        hy_impl_mailbox *box = k < count ? channels[k].mailbox : NULL;
        opened = box && hy_impl_node_peer_open(box->peer, &address.heap) &&
                 hy_impl_region_map(box->peer, &address.page, 1, &box->pages[HY_IMPL_IN]);
    }
    hy_impl_mail_free(&out);
    hy_impl_mail_free(&in);
    if (status == HY_OK)
        status = hy_impl_vote(log, group->comm, &opened, 1, MPI_MIN);
    for (int k = 0; k < count && (status != HY_OK || !opened); ++k)
        hy_impl_keep_first(&status, hy_impl_mailbox_free(&channels[k]));
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_channel_open(hy_impl_channel *channel) {
    hy_impl_log *log = &channel->port->object->log;
    hy_status status = HY_OK;
    HY_IMPL_TRY(channel->port->device ? hy_impl_handshake_open(channel) : HY_OK);
    channel->sent = channel->mailbox ? hy_impl_page(channel, HY_IMPL_OUT)->envelopes
                                     : (hy_impl_envelope *)hy_impl_calloc_lines(log, 3 * sizeof(hy_impl_envelope));
    channel->states = channel->sent ? HY_IMPL_NEW(log, hy_impl_transport_states, 1) : NULL;
    if (!channel->states)
        return HY_ERR_MEMORY;
    channel->received = &channel->sent[channel->mailbox ? 0 : 2]; /* all 0, until the first comes */
    hy_impl_direction_use(channel, &channel->out, HY_IMPL_TRANSPORTS - 1);
    hy_impl_direction_use(channel, &channel->in, HY_IMPL_TRANSPORTS - 1);
    for (int k = 0; k < HY_IMPL_TRANSPORTS; ++k)
        if (hy_impl_transports[k].open)
            hy_impl_keep_first(&status, hy_impl_transports[k].open(channel, hy_impl_state_of(channel, k)));
    return status;
}

HY_IMPL_COLD static inline void hy_impl_channel_start(hy_impl_channel *channel, hy_impl_port *port, int peer) {
    channel->port = port;
    channel->peer = peer;
    channel->on_node = hy_impl_group_node_rank(port->object->group, peer) >= 0;
    channel->order = -1;
}

/* Two tags are for announced messages, and two for each slot. */
HY_IMPL_COLD static inline void hy_impl_port_start(hy_impl_port *port, int first_tag, int tags) {
    port->first_tag = first_tag;
    port->slots = tags / 2 - 1;
    port->order = -1;
    port->round = 1;
}

/* Collective, if all ranks have a device. Gives NCCL the channels without a mailbox, if it may have them. Unless it
 * does, one such channel on any rank keeps all from capturing rounds, so that none replays what its peer has refused.
 */
HY_IMPL_COLD static inline hy_status hy_impl_port_connect_devices(hy_impl_port *port, hy_impl_channel *channels,
                                                                  int count) {
    hy_impl_log *log = &port->object->log;
    const hy_impl_group *group = port->object->group;
    const char *why = "the option lockstep is off";
    int64_t remote = 0, index = -1;
    for (int k = 0; k < count; ++k)
        remote += hy_impl_channel_is_remote(&channels[k]);
    int64_t most = remote;
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, &most, 1, MPI_MAX));
    port->remote_anywhere = most > 0;
    if (most > 0 && log->options.lockstep == HY_ON)
        HY_IMPL_TRY(hy_impl_ccl_acquire(log, group, port->device, &index, &why));
    port->why_no_graph = most > 0 && index < 0 ? why : NULL;
    return index < 0 ? HY_OK
                     : hy_impl_ccl_links_open(port, channels, remote > 0 ? count : 0, index, &port->why_no_graph);
}

/* Collective. Opens the channels, which ascend by peer, but for that of this rank itself. `local` is this rank's status
 * so far. */
HY_IMPL_COLD static inline hy_status hy_impl_port_connect(hy_impl_port *port, hy_impl_channel *channels, int count,
                                                          hy_status local) {
    hy_impl_log *log = &port->object->log;
    const hy_impl_group *group = port->object->group;
    int any_device = 0;
    hy_impl_port_start(port, port->object->id * log->ctx->tags, log->ctx->tags);
    HY_IMPL_TRY(hy_impl_probe_devices(log, group, &port->device, &any_device, &port->survey));
    port->chunk_bytes = log->options.chunk_bytes > 0 ? log->options.chunk_bytes
                        : any_device                 ? HY_IMPL_STAGING_CHUNK
                                                     : HY_IMPL_MAX_CHUNK;
    port->why_no_mailbox = log->options.shared_memory == HY_OFF ? "the option shared_memory is off"
                                                                : "shared memory could not be opened on some rank";
    if (log->options.shared_memory != HY_OFF)
        HY_IMPL_TRY(hy_impl_mailboxes_open(port, channels, count, local));
    for (int k = 0; k < count && local == HY_OK; ++k)
        if (channels[k].peer != group->rank)
            local = hy_impl_channel_open(&channels[k]);
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, local));
    port->why_no_graph = "not every rank had a device when the halo was created";
    if (port->device)
        HY_IMPL_TRY(hy_impl_port_connect_devices(port, channels, count));
    HY_IMPL_TRY(hy_impl_node_messages_open(port, channels, count));
    port->lockstep = port->node_messages || port->ccl;
    return HY_OK;
}

/* Local. Opens the channels of a port's k-th local clone. */
HY_IMPL_COLD static inline hy_status hy_impl_port_clone(hy_impl_port *port, hy_impl_channel *channels,
                                                        const hy_impl_port *original, const hy_impl_channel *originals,
                                                        int count, int k) {
    hy_impl_log *log = &port->object->log;
    hy_impl_port_start(
        port, 64 * HY_IMPL_ID_WORDS * log->ctx->tags + (original->object->id * HY_IMPL_CLONES + k) * HY_IMPL_CLONE_TAGS,
        HY_IMPL_CLONE_TAGS);
    port->device = original->device;
    port->survey = original->survey;
    port->why_no_mailbox = original->why_no_mailbox;
    port->chunk_bytes = original->chunk_bytes;
    port->why_no_graph = original->remote_anywhere ? "a local clone does not use NCCL" : original->why_no_graph;
    for (int c = 0; c < count; ++c) {
        if (originals[c].mailbox) {
            HY_IMPL_TRY(hy_impl_mailbox_create(&channels[c]));
            hy_impl_mailbox_page *page = hy_impl_page(&channels[c], HY_IMPL_OUT);
            if (!page)
                return HY_IMPL_FAIL(log, HY_ERR_MEMORY, "out of shared memory for a mailbox; free some");
            page->no_direct_reads = HY_IMPL_PEEK(&hy_impl_page(&originals[c], HY_IMPL_OUT)->no_direct_reads);
            for (int direction = 0; direction < 2; ++direction)
                channels[c].mailbox->page_locations[direction] = &hy_impl_page(&originals[c], direction)->clones[k];
        }
        if (channels[c].peer != log->rank)
            HY_IMPL_TRY(hy_impl_channel_open(&channels[c]));
    }
    return HY_OK;
}

/* Lets go of the peer's memory, once the executor is idle. Release: this rank's last reads of it. */
HY_IMPL_COLD static inline hy_status hy_impl_channel_close(hy_impl_channel *channel) {
    hy_impl_mailbox *box = channel->mailbox;
    hy_status status = HY_OK;
    for (int k = 0; k < HY_IMPL_TRANSPORTS && channel->states; ++k)
        if (hy_impl_transports[k].close)
            hy_impl_keep_first(&status, hy_impl_transports[k].close(channel, hy_impl_state_of(channel, k)));
    if (box && box->page_locations[HY_IMPL_OUT] && channel->number == 0) /* the peer was never told of the page */
        HY_IMPL_POKE(&hy_impl_page(channel, HY_IMPL_OUT)->closed, 1);
    if (!box || !box->pages[HY_IMPL_IN].base)
        return status;
    hy_impl_keep_first(&status, hy_impl_replay_buffers_free(channel->port, box, HY_IMPL_IN));
    HY_IMPL_RELEASE(&hy_impl_page(channel, HY_IMPL_IN)->closed, 1);
    hy_impl_keep_first(&status, hy_impl_region_close(box->peer, &box->buffers[HY_IMPL_IN]));
    hy_impl_keep_first(&status, hy_impl_region_close(box->peer, &box->pages[HY_IMPL_IN]));
    return status;
}

/* Clears *settled while the peer or MPI may still use the channel's memory. Shared buffers go as soon as they have been
 * read, unless a peer that starts one more round would borrow from them. A closing context reuses nothing, so it need
 * not wait for the peer to close its page, unless that has opened blocks for replays. */
HY_IMPL_COLD static inline hy_status hy_impl_channel_settled(hy_impl_channel *channel, int *settled) {
    hy_impl_mailbox *box = channel->mailbox;
    for (int k = 0; k < HY_IMPL_TRANSPORTS && channel->states; ++k)
        if (hy_impl_transports[k].settled)
            HY_IMPL_TRY(hy_impl_transports[k].settled(channel, hy_impl_state_of(channel, k), settled));
    HY_IMPL_TRY(hy_impl_handshake_settled(channel, settled));
    if (!box || !hy_impl_page(channel, HY_IMPL_OUT) ||
        (channel->port->object->log.ctx->closing && box->replay_buffers[HY_IMPL_OUT].count == 0) ||
        HY_IMPL_ACQUIRE(&hy_impl_page(channel, HY_IMPL_OUT)->closed))
        return HY_OK;
    *settled = 0;
    if (box->lends || !hy_impl_half_is_free(channel, 0) || !hy_impl_half_is_free(channel, 1))
        return HY_OK;
    HY_IMPL_TRY(hy_impl_region_close(box->peer, &box->retired));
    return hy_impl_region_close(box->peer, &box->buffers[HY_IMPL_OUT]);
}

HY_IMPL_COLD static inline hy_status hy_impl_channel_free(hy_impl_channel *channel) {
    hy_status status = hy_impl_channel_close(channel);
    for (int k = 0; k < HY_IMPL_TRANSPORTS && channel->states; ++k)
        if (hy_impl_transports[k].free)
            hy_impl_keep_first(&status, hy_impl_transports[k].free(channel, hy_impl_state_of(channel, k)));
    if (!channel->mailbox)
        free(channel->sent);
    free(channel->states);
    hy_impl_keep_first(&status, hy_impl_handshake_free(channel));
    hy_impl_keep_first(&status, hy_impl_mailbox_free(channel));
    return status;
}

#endif
