/* Whether reading a peer's block is worth it. Between two GPUs with no direct link, such as those of two sockets, it
 * can be several times slower than going through the host. Rounds by IPC do not wait for the device and so cannot be
 * timed. Instead the first block that a peer offers is copied both ways. */
#ifndef HALYARD_DETAIL_TRANSPORT_IPC_TRIAL_H
#define HALYARD_DETAIL_TRANSPORT_IPC_TRIAL_H

#include "mailbox.h"

#define HY_IMPL_IPC_TRIAL_BYTES ((int64_t)1 << 20)
/* Noise only adds time, so IPC is kept if any of these tries is within the margin of staging's best. */
#define HY_IMPL_IPC_TRIES 5
#define HY_IMPL_IPC_MARGIN 1.5
/* Tests add seconds to staging where they do not want the trial to decide. */
#ifndef HY_IMPL_STAGING_HANDICAP
#define HY_IMPL_STAGING_HANDICAP 0
#endif

/* Adds the time of one copy to *seconds. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_time_copy(hy_impl_port *port, void *to, const void *from,
                                                           double *seconds) {
    const double start = hy_impl_now();
    HY_IMPL_TRY(hy_impl_copy_and_wait(port->exec.log, port->device, to, from, HY_IMPL_IPC_TRIAL_BYTES,
                                      port->device->stream, &port->copied));
    *seconds += hy_impl_now() - start;
    return HY_OK;
}

/* A copy on a device may be a kernel, and then waits for the card's other kernels and processes, while staging does
 * not. A copy within `own` shows that delay, which is not held against IPC. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_race(hy_impl_port *port, const char *peers, char *own, void *pinned,
                                                      int *slow) {
    double least_staged = 1e9, least_direct = 1e9, most_local = 0;
    *slow = 1;
    for (int k = 0; k <= HY_IMPL_IPC_TRIES && *slow; ++k) {
        double staged = HY_IMPL_STAGING_HANDICAP, direct = 0, local = 0;
        HY_IMPL_TRY(hy_impl_ipc_time_copy(port, pinned, own, &staged));
        HY_IMPL_TRY(hy_impl_ipc_time_copy(port, own, pinned, &staged));
        HY_IMPL_TRY(hy_impl_ipc_time_copy(port, own, peers, &direct));
        HY_IMPL_TRY(hy_impl_ipc_time_copy(port, own, own + HY_IMPL_IPC_TRIAL_BYTES, &local));
        if (k == 0) /* it only warms up */
            continue;
        least_staged = staged < least_staged ? staged : least_staged;
        least_direct = direct < least_direct ? direct : least_direct;
        most_local = local > most_local ? local : most_local;
        *slow = least_direct > HY_IMPL_IPC_MARGIN * least_staged + most_local;
    }
    return HY_OK;
}

/* `block` is the peer's, just opened. Ranks that share a card are not timed, nor is anything without the memory for it.
 * The answer serves every halo that links to that peer. */
HY_IMPL_COLD static inline hy_status hy_impl_ipc_is_slow(const hy_impl_channel *channel, const char *block, int *slow) {
    hy_impl_port *port = channel->port;
    hy_impl_log *log = port->exec.log;
    hy_impl_node_peer *peer = channel->mailbox->peer;
    const hy_impl_card *card = &port->device->card;
    *slow = 0;
    if (log->options.tune == HY_OFF ||
        memcmp(hy_impl_page(channel, HY_IMPL_IN)->card, card->uuid, sizeof card->uuid) == 0)
        return HY_OK;
    const int known = HY_IMPL_PEEK(&peer->ipc_pays);
    *slow = known == HY_OFF;
    if (known != HY_DEFAULT)
        return HY_OK;
    hy_space *spaces[2] = {port->device->spaces[HY_MEMORY_DEVICE], port->device->spaces[HY_MEMORY_PINNED]};
    void *blocks[2] = {NULL, NULL};
    int got = 1;
    for (int k = 0; k < 2 && got; ++k) {
        int64_t bytes = (2 - k) * HY_IMPL_IPC_TRIAL_BYTES;
        got = hy_impl_pool_try(log, spaces[k], &bytes, HY_NO_STREAM, HY_IMPL_FOR_DRIVER, &blocks[k]) == HY_OK;
    }
    hy_status status = got ? hy_impl_ipc_race(port, block, (char *)blocks[0], blocks[1], slow) : HY_OK;
    if (got && status == HY_OK)
        HY_IMPL_POKE(&peer->ipc_pays, *slow ? HY_OFF : HY_ON);
    void *in_use = status == HY_OK ? HY_NO_STREAM : port->device->stream;
    for (int k = 0; k < 2; ++k)
        hy_impl_keep_first(&status, hy_impl_pool_free(log, spaces[k], blocks[k], in_use));
    return status;
}

#endif
