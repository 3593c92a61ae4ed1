/* A handshake: both ends of a channel send each other a few words by MPI, between two of the channel's messages.
 *
 * It borrows the tag of the next announced message, which can only come after it. Both ends must know that it is due.
 */
#ifndef HALYARD_DETAIL_TRANSPORT_HANDSHAKE_H
#define HALYARD_DETAIL_TRANSPORT_HANDSHAKE_H

#include "channel.h"

#define HY_IMPL_HANDSHAKE_BYTES 128

/* By direction. */
typedef struct hy_impl_handshake {
    MPI_Request requests[2];
    unsigned char words[2][HY_IMPL_HANDSHAKE_BYTES];
} hy_impl_handshake;

HY_IMPL_COLD static inline hy_status hy_impl_handshake_open(hy_impl_channel *channel) {
    channel->handshake = HY_IMPL_NEW(&channel->port->object->log, hy_impl_handshake, 1);
    if (!channel->handshake)
        return HY_ERR_MEMORY;
    channel->handshake->requests[HY_IMPL_OUT] = channel->handshake->requests[HY_IMPL_IN] = MPI_REQUEST_NULL;
    return HY_OK;
}

static inline hy_status hy_impl_handshake_start(const hy_impl_channel *channel, const void *words, size_t bytes) {
    hy_impl_object *object = channel->port->object;
    hy_impl_handshake *handshake = channel->handshake;
    const int tag = channel->port->first_tag + (int)(~channel->number & 1);
    memcpy(handshake->words[HY_IMPL_OUT], words, bytes);
    HY_IMPL_TRY(HY_IMPL_MPI(&object->log,
                            MPI_Irecv(handshake->words[HY_IMPL_IN], HY_IMPL_HANDSHAKE_BYTES, MPI_BYTE, channel->peer,
                                      tag, object->group->comm, &handshake->requests[HY_IMPL_IN])));
    return HY_IMPL_MPI(&object->log, MPI_Isend(handshake->words[HY_IMPL_OUT], (int)bytes, MPI_BYTE, channel->peer, tag,
                                               object->group->comm, &handshake->requests[HY_IMPL_OUT]));
}

HY_IMPL_COLD static inline void hy_impl_handshake_explain(void *subject, hy_impl_text *text) {
    const hy_impl_channel *channel = (const hy_impl_channel *)subject;
    hy_impl_text_add(text, "rank %d to begin round %lld (%s)", channel->peer,
                     (long long)channel->port->object->stats.rounds + 1,
                     channel->port->exec.captures ? "captured into a graph" : "lockstep");
}

/* Returns at once if none was started. */
static inline hy_status hy_impl_handshake_await(hy_impl_channel *channel) {
    hy_impl_waiter waiter = hy_impl_waiter_for(&channel->port->object->log, NULL);
    waiter.explain = hy_impl_handshake_explain;
    waiter.subject = channel;
    for (int direction = 0, done = 0; direction < 2; ++direction) {
        for (MPI_Request *request = &channel->handshake->requests[direction]; *request != MPI_REQUEST_NULL;) {
            HY_IMPL_TRY(hy_impl_request_test(waiter.log, request, &done));
            HY_IMPL_TRY(done ? HY_OK : hy_impl_wait(&waiter));
        }
    }
    return HY_OK;
}

/* What the peer has said. */
static inline void hy_impl_handshake_read(const hy_impl_channel *channel, void *words, size_t bytes) {
    memcpy(words, channel->handshake->words[HY_IMPL_IN], bytes);
}

/* Only a broken halo still has one under way. Its receive is withdrawn. */
HY_IMPL_COLD static inline hy_status hy_impl_handshake_settled(const hy_impl_channel *channel, int *settled) {
    hy_impl_log *log = &channel->port->object->log;
    hy_impl_handshake *handshake = channel->handshake;
    if (handshake && handshake->requests[HY_IMPL_IN] != MPI_REQUEST_NULL) {
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Cancel(&handshake->requests[HY_IMPL_IN])));
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Wait(&handshake->requests[HY_IMPL_IN], MPI_STATUS_IGNORE)));
    }
    int done = 1;
    if (handshake && handshake->requests[HY_IMPL_OUT] != MPI_REQUEST_NULL)
        HY_IMPL_TRY(hy_impl_request_test(log, &handshake->requests[HY_IMPL_OUT], &done));
    *settled &= done;
    return HY_OK;
}

/* Requests that will never complete are given up, and their words are left to MPI. */
HY_IMPL_COLD static inline hy_status hy_impl_handshake_free(hy_impl_channel *channel) {
    hy_impl_handshake *handshake = channel->handshake;
    hy_status status = HY_OK;
    int in_use = 0;
    for (int direction = 0; handshake && direction < 2; ++direction) {
        in_use |= handshake->requests[direction] != MPI_REQUEST_NULL;
        hy_impl_keep_first(&status, hy_impl_request_free(&channel->port->object->log, &handshake->requests[direction]));
    }
    if (!in_use)
        free(handshake);
    return status;
}

#endif
