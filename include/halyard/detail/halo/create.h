/* Connecting a halo to its peers, and taking it down again. */
#ifndef HALYARD_DETAIL_HALO_CREATE_H
#define HALYARD_DETAIL_HALO_CREATE_H

#include "travel.h"

/* Short enough for copies to and from a device to overlap with MPI. */
#define HY_IMPL_STAGING_CHUNK ((int64_t)1 << 21)

/* The executor's work only waits for signals that are already queued, so draining it needs nothing of another rank. */
HY_IMPL_COLD static inline hy_status hy_impl_halo_close(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    hy_impl_executor *exec = &halo->port.exec;
    hy_impl_halo_abandon(object);
    hy_status status = hy_impl_exec_abandon(exec);
    hy_impl_keep_first(&status, hy_impl_exec_drain(exec));
    hy_impl_object_break(object, status);
    for (int peer = 0; peer < halo->peer_count && status == HY_OK; ++peer)
        status = hy_impl_inbox_close(&halo->port, &halo->peers[peer].in);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_settled(hy_impl_object *object, int *settled) {
    hy_halo *halo = hy_impl_halo_of(object);
    HY_IMPL_TRY(hy_impl_exec_idle(&halo->port.exec, settled));
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        HY_IMPL_TRY(hy_impl_inbox_settled(&halo->port, &halo->peers[peer].in, settled));
        HY_IMPL_TRY(hy_impl_outbox_settled(&halo->port, &halo->peers[peer].out, settled));
    }
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_release(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    hy_impl_log *log = &object->log;
    object->group->spoiled |= object->broken != HY_OK;
    hy_status status = hy_impl_buffers_free(log, &halo->self);
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &halo->counters));
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &halo->counts));
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        hy_impl_keep_first(&status, hy_impl_inbox_free(&halo->port, &halo->peers[peer].in));
        hy_impl_keep_first(&status, hy_impl_outbox_free(&halo->port, &halo->peers[peer].out));
    }
    hy_impl_keep_first(&status, hy_impl_event_free(log, halo->port.device, halo->port.copied));
    hy_impl_keep_first(&status, hy_impl_pattern_drop(log, halo->pattern));
    hy_impl_keep_first(&status, hy_impl_exec_free(&halo->port.exec));
    for (int k = 0; k < HY_IMPL_PLANS; ++k)
        hy_impl_keep_first(&status, hy_impl_plan_free(log, &halo->plans[k]));
    hy_impl_keep_first(&status, hy_impl_plan_free(log, &halo->hand));
    free(halo->peers);
    free((void *)halo->buffers[0]);
    free(halo->seen.at);
    free(halo->lent.at);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_make_channels(hy_halo *halo) {
    hy_impl_log *log = &halo->object.log;
    const hy_impl_pattern *pattern = halo->pattern;
    const int64_t peers = pattern->peers.count;
    halo->peers = HY_IMPL_NEW(log, hy_impl_peer, peers);
    halo->buffers[HY_IMPL_OUT] = halo->peers ? HY_IMPL_NEW(log, char *, 4 * peers) : NULL;
    if (!halo->buffers[HY_IMPL_OUT])
        return HY_ERR_MEMORY;
    halo->buffers[HY_IMPL_IN] = halo->buffers[HY_IMPL_OUT] + 2 * peers;
    halo->peer_count = (int)peers;
    for (int k = 0; k < halo->peer_count; ++k) {
        hy_impl_peer *peer = &halo->peers[k];
        for (int side = 0; side < 2; ++side) {
            const int64_t *by_peer = pattern->views[0]->ends[side].by_peer;
            hy_impl_channel_init(side == HY_IMPL_OWNERS ? &peer->out.channel : &peer->in.channel, halo->object.group,
                                 pattern->peers.at[k], pattern->is_grid ? 0 : by_peer[k + 1] - by_peer[k]);
            /* Enough to tell of a failure, which may be a lack of memory. */
            HY_IMPL_TRY(HY_IMPL_RESERVE(log, peer->out.requests[side], 2));
        }
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, peer->in.receives, 1));
    }
    return HY_OK;
}

/* Collective. Every link on a node gets its mailboxes, or none does. */
HY_IMPL_COLD static inline hy_status hy_impl_halo_open_mailboxes(hy_halo *halo, hy_status local) {
    hy_impl_log *log = &halo->object.log;
    const hy_impl_group *group = halo->object.group;
    hy_impl_mail out, in;
    int64_t opened = 1;
    memset(&out, 0, sizeof out);
    memset(&in, 0, sizeof in);
    for (int k = 0; k < halo->peer_count && local == HY_OK; ++k) {
        hy_impl_channel *channel = &halo->peers[k].out.channel;
        hy_impl_segment_key key;
        int64_t words[HY_IMPL_KEY_WORDS];
        if (!channel->on_node || k == halo->pattern->self)
            continue;
        opened &= hy_impl_segment_create(&channel->mailbox, hy_impl_mailbox_bytes(channel), &key);
        memcpy(words, &key, sizeof words);
        local = hy_impl_mail_add(log, &out, channel->peer, words, HY_IMPL_KEY_WORDS);
    }
    hy_status status = hy_impl_mail_exchange(log, group, local, &out, &in);
    for (int64_t k = 0; k < in.letters.count && status == HY_OK; ++k) {
        hy_impl_segment_key key;
        memcpy(&key, in.words.at + in.letters.at[k].start, sizeof key);
        opened &= hy_impl_segment_open(
            &halo->peers[hy_impl_peer_find(halo->pattern, in.letters.at[k].peer)].in.channel.mailbox, &key, 1);
    }
    hy_impl_mail_free(&out);
    hy_impl_mail_free(&in);
    if (status == HY_OK)
        status = hy_impl_vote(log, group->comm, &opened, 1, MPI_MIN);
    for (hy_impl_peer *peer = halo->peers; peer && peer < halo->peers + halo->peer_count; ++peer) {
        hy_impl_segment_seal(&peer->out.channel.mailbox);
        if (!opened) {
            hy_impl_keep_first(&status, hy_impl_segment_close(log, &peer->out.channel.mailbox));
            hy_impl_keep_first(&status, hy_impl_segment_close(log, &peer->in.channel.mailbox));
        }
    }
    return status;
}

/* Collective, once the halo has its pattern. */
HY_IMPL_COLD static inline hy_status hy_impl_halo_connect(hy_halo *halo) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_port *port = &halo->port;
    int any_device = 0;
    HY_IMPL_TRY(hy_impl_probe_devices(log, halo->object.group, &port->device, &any_device, &port->survey));
    port->chunk_bytes = log->options.chunk_bytes > 0 ? log->options.chunk_bytes
                        : any_device                 ? HY_IMPL_STAGING_CHUNK
                                                     : HY_IMPL_MAX_CHUNK;
    port->why_no_mailbox = log->options.shared_memory == HY_OFF ? "the option shared_memory is off"
                                                                : "shared memory could not be opened on some rank";
    hy_status local = hy_impl_halo_make_channels(halo);
    if (log->options.shared_memory != HY_OFF)
        HY_IMPL_TRY(hy_impl_halo_open_mailboxes(halo, local));
    for (int k = 0; k < 2 * halo->peer_count && local == HY_OK; ++k)
        local = hy_impl_channel_place_headers(log,
                                              k % 2 ? &halo->peers[k / 2].in.channel : &halo->peers[k / 2].out.channel);
    return hy_impl_agree(log, halo->object.group->comm, local);
}

/* Collective. Makes a halo with an empty pattern, or with its parent's. If *made is set, hy_impl_halo_complete follows.
 */
HY_IMPL_COLD static inline hy_status hy_impl_halo_start(hy_impl_creation call, hy_context *ctx, MPI_Comm comm,
                                                        hy_halo *parent, const hy_options *options, hy_halo **out,
                                                        hy_halo **made) {
    const hy_impl_steps steps = {hy_impl_halo_prepare,
                                 hy_impl_halo_agrees,
                                 hy_impl_halo_digest,
                                 hy_impl_halo_share,
                                 hy_impl_halo_issue,
                                 hy_impl_halo_poll,
                                 hy_impl_halo_finish,
                                 NULL,
                                 hy_impl_halo_explain,
                                 hy_impl_halo_close,
                                 hy_impl_halo_settled,
                                 hy_impl_halo_release,
                                 NULL,
                                 hy_impl_halo_abandon};
    const hy_impl_creation_args creation_args = {
        ctx, comm, parent ? &parent->object : NULL, options, call, sizeof(hy_halo), out != NULL};
    hy_impl_object *object = NULL;
    void *pattern = NULL;
    if (out)
        *out = NULL;
    const hy_status status = hy_impl_object_create(&creation_args, &steps, &object);
    hy_halo *halo = *made = hy_impl_halo_of(object);
    if (!halo)
        return status != HY_OK ? status : HY_ERR_MEMORY;
    halo->port.object = object;
    halo->port.exec.log = &object->log;
    HY_IMPL_TRY(status);
    if (!parent)
        HY_IMPL_TRY(hy_impl_calloc_together(&object->log, object->group->comm, 1, sizeof(hy_impl_pattern), &pattern));
    halo->pattern = parent ? parent->pattern : (hy_impl_pattern *)pattern;
    (void)HY_IMPL_TALLY(&halo->pattern->users, 1);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_complete(hy_halo *halo, hy_status status, hy_halo **out) {
    if (status == HY_OK && HY_IMPL_PEEK(&halo->pattern->users) == 1)
        halo->pattern->self = hy_impl_peer_find(halo->pattern, halo->object.group->rank);
    if (status == HY_OK)
        status = hy_impl_halo_connect(halo);
    if (status == HY_OK && out)
        *out = halo;
    else if (halo)
        (void)hy_impl_object_destroy(&halo->object); /* the first failure is the one to return */
    return status;
}

#endif
