/* Connecting a halo to its peers, and taking it down again. */
#ifndef HALYARD_DETAIL_HALO_CREATE_H
#define HALYARD_DETAIL_HALO_CREATE_H

#include "need.h"

/* A broken halo's round ends early. Its peers must neither wait for it nor read fields that the caller has back, and
 * its stream must not wait in NCCL for a peer that may never come. The failure that broke it is the one to return. */
HY_IMPL_COLD static inline void hy_impl_halo_abandon(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    if (object->broken && halo->port.ccl)
        (void)hy_impl_ccl_links_abandon(&halo->port);
    if (HY_IMPL_PEEK(&object->round_state) < HY_IMPL_ISSUED)
        return;
    hy_impl_halo_finish_reading(halo);
    if (halo->port.exposes)
        (void)hy_impl_halo_end_exposure(halo, NULL, 1);
}

/* The executor's work only waits for what the peers have queued or are about to, so draining it needs no call of
 * theirs.
 */
HY_IMPL_COLD static inline hy_status hy_impl_halo_close(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    hy_impl_executor *exec = &halo->port.exec;
    hy_impl_halo_abandon(object);
    hy_status status = hy_impl_exec_abandon(exec);
    hy_impl_keep_first(&status, hy_impl_exec_drain(exec));
    hy_impl_round_break(object, status);
    for (int peer = 0; peer < halo->peer_count && status == HY_OK; ++peer)
        status = hy_impl_channel_close(&halo->channels[peer]);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_settled(hy_impl_object *object, int *settled) {
    hy_halo *halo = hy_impl_halo_of(object);
    HY_IMPL_TRY(hy_impl_exec_idle(&halo->port.exec, settled));
    for (int peer = 0; peer < halo->peer_count; ++peer)
        HY_IMPL_TRY(hy_impl_channel_settled(&halo->channels[peer], settled));
    return hy_impl_node_messages_settled(&halo->port, settled);
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_free(hy_impl_object *object) {
    hy_halo *halo = hy_impl_halo_of(object);
    hy_impl_log *log = &object->log;
    object->group->spoiled |= object->broken != HY_OK;
    object->group->out_of_step |= object->broken != HY_OK && halo->migrates == HY_IMPL_TO_ANY_RANK;
    hy_status status = hy_impl_buffers_free(log, &halo->self_buffers);
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &halo->counters));
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &halo->counts));
    hy_impl_keep_first(&status, hy_impl_buffers_free(log, &halo->arrivals));
    for (int peer = 0; peer < halo->peer_count; ++peer)
        hy_impl_keep_first(&status, hy_impl_channel_free(&halo->channels[peer]));
    hy_impl_keep_first(&status, hy_impl_node_messages_free(&halo->port));
    hy_impl_ccl_links_free(&halo->port);
    hy_impl_keep_first(&status, hy_impl_event_free(log, halo->port.device, halo->port.copied));
    hy_impl_keep_first(&status, hy_impl_exec_free(&halo->port.exec));
    for (int64_t k = 0; k < halo->schedules.count; ++k) {
        hy_impl_keep_first(&status, hy_impl_schedule_free(log, halo->schedules.at[k]));
        free(halo->schedules.at[k]);
    }
    hy_impl_keep_first(&status, hy_impl_schedule_free(log, &halo->hand));
    hy_impl_keep_first(&status, hy_impl_migration_free(log, halo->migration));
    hy_impl_keep_first(&status, hy_impl_pattern_drop(log, halo->pattern));
    hy_impl_work_free(&halo->gathered);
    hy_impl_work_free(&halo->direct_work);
    void *const arrays[] = {(void *)halo->schedules.at,
                            halo->channels,
                            halo->collected,
                            halo->to_pack,
                            (void *)halo->port.addresses,
                            halo->bare_legs.list.at,
                            halo->sorted_layers.at,
                            halo->exposed.at,
                            halo->seen.at,
                            halo->hand_links[HY_IMPL_OWNERS].at,
                            halo->hand_links[HY_IMPL_GHOSTS].at};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; ++k)
        free(arrays[k]);
    return status;
}

/* Also takes what a round needs to tell its peers of a lack of memory. */
HY_IMPL_COLD static inline hy_status hy_impl_halo_make_channels(hy_halo *halo) {
    hy_impl_log *log = &halo->object.log;
    const int64_t peers = halo->pattern->peers.count;
    const size_t lines = (size_t)hy_impl_round_up((peers + 1) * (int64_t)sizeof(int64_t), HY_IMPL_LINE);
    halo->collected = (uint64_t *)hy_impl_calloc_lines(log, lines);
    halo->to_pack = halo->collected ? (int64_t *)hy_impl_calloc_lines(log, lines) : NULL;
    halo->channels = halo->to_pack ? HY_IMPL_NEW(log, hy_impl_channel, peers) : NULL;
    if (!halo->channels)
        return HY_ERR_MEMORY;
    halo->peer_count = (int)peers;
    for (int peer = 0; peer < halo->peer_count; ++peer)
        hy_impl_channel_start(&halo->channels[peer], &halo->port, halo->pattern->peers.at[peer]);
    return HY_IMPL_RESERVE(log, halo->bare_legs.list, peers + 1);
}

/* Collective. Makes a halo with an empty pattern, or with its parent's. If *made is set, hy_impl_halo_complete follows.
 */
HY_IMPL_COLD static inline hy_status hy_impl_halo_start(hy_impl_creation call, hy_context *ctx, MPI_Comm comm,
                                                        hy_halo *parent, const hy_options *options, hy_halo **out,
                                                        hy_halo **made) {
    const hy_impl_steps steps = {hy_impl_halo_prepare,
                                 hy_impl_halo_agrees,
                                 hy_impl_halo_digest,
                                 hy_impl_halo_pack_share,
                                 hy_impl_halo_advance,
                                 NULL,
                                 hy_impl_halo_explain,
                                 hy_impl_halo_close,
                                 hy_impl_halo_settled,
                                 hy_impl_halo_free,
                                 NULL,
                                 hy_impl_halo_abandon,
                                 hy_impl_halo_captured};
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
    (void)HY_IMPL_ADD(&halo->pattern->users, 1);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_pattern_complete(hy_impl_log *log, hy_impl_pattern *pattern) {
    pattern->self = hy_impl_peer_find(pattern, log->rank);
    for (int peer = 0; peer < pattern->peers.count; ++peer)
        if (peer != pattern->self && hy_impl_view_links_to(pattern->view, peer))
            HY_IMPL_PUSH(log, pattern->neighbours, pattern->peers.at[peer]);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_halo_complete(hy_halo *halo, hy_status status, hy_halo **out) {
    if (status == HY_OK) {
        hy_status local = HY_IMPL_PEEK(&halo->pattern->users) == 1
                              ? hy_impl_pattern_complete(&halo->object.log, halo->pattern)
                              : HY_OK;
        if (local == HY_OK)
            local = hy_impl_halo_make_channels(halo);
        status = hy_impl_port_connect(&halo->port, halo->channels, halo->peer_count, local);
    }
    if (status == HY_OK && out)
        *out = halo;
    else if (halo)
        (void)hy_impl_object_destroy(&halo->object); /* the first failure is the one to return */
    return status;
}

#endif
