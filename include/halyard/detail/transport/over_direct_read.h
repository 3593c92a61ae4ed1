/* The transport in one copy: the receiver reads the sender's fields, which lie in the shared space.
 *
 * The sender packs nothing, and lists where the pieces are behind the room for the message in its half. The receiver
 * takes the offer only when it is about to copy. A sender that is about to return from end recalls an offer that is
 * still open, and packs after all. So each waits only for a copy in progress, never for the other to make a call. */
#ifndef HALYARD_DETAIL_TRANSPORT_OVER_DIRECT_READ_H
#define HALYARD_DETAIL_TRANSPORT_OVER_DIRECT_READ_H

#include "over_shared.h"

/* hy_impl_envelope.read_state. */
enum { HY_IMPL_READ_OFFERED, HY_IMPL_READ_TAKEN, HY_IMPL_READ_DONE, HY_IMPL_READ_RECALLED };

typedef struct hy_impl_direct_read {
    HY_IMPL_VECTOR(hy_impl_region) blocks; /* of the peer's shared space, mapped here */
    uint32_t blocks_freed;                 /* the peer's count when they were */
    HY_IMPL_VECTOR(hy_impl_exposed) pieces;
    int64_t edition; /* of those, or 0 */
} hy_impl_direct_read;

static inline hy_impl_exposed *hy_impl_exposed_in(char *half, int64_t message_bytes) {
    return (hy_impl_exposed *)(void *)(half + hy_impl_round_up(message_bytes, HY_IMPL_LINE));
}

/* Mapping the peers' fields could use up an address space that has a limit. */
HY_IMPL_COLD static inline hy_status hy_impl_direct_open(hy_impl_channel *channel, void *state) {
    struct rlimit limit;
    (void)state;
    if (channel->mailbox && hy_impl_page(channel, HY_IMPL_IN) &&
        (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY))
        HY_IMPL_POKE(&hy_impl_page(channel, HY_IMPL_IN)->no_direct_reads, 1);
    return HY_OK;
}

static inline hy_status hy_impl_direct_bind(hy_impl_channel *channel, void *state, int *bound) {
    const hy_impl_message *message = channel->out.message;
    (void)state;
    if (HY_IMPL_USUALLY(message->exposed_count == 0) ||
        HY_IMPL_PEEK(&hy_impl_page(channel, HY_IMPL_OUT)->no_direct_reads))
        return HY_OK;
    const int64_t list_bytes = message->exposed_count * (int64_t)sizeof(hy_impl_exposed);
    channel->mailbox->writes_on_stream = 0;
    channel->route = hy_impl_route(HY_VIA_NONE, NULL); /* end finds out */
    return hy_impl_mailbox_fit(channel, hy_impl_round_up(message->bytes, HY_IMPL_LINE) + list_bytes, bound);
}

static inline hy_status hy_impl_direct_acquire(hy_impl_channel *channel, void *state) {
    (void)state;
    channel->out.data = NULL;
    channel->port->unbound |= (int)HY_IMPL_PEEK(&hy_impl_page(channel, HY_IMPL_OUT)->no_direct_reads);
    return hy_impl_half_acquire(channel);
}

static inline hy_status hy_impl_direct_send(hy_impl_channel *channel, void *state) {
    const hy_impl_mailbox *box = channel->mailbox;
    const hy_impl_message *message = channel->out.message;
    hy_impl_envelope *envelope = hy_impl_outgoing_envelope(channel);
    (void)state;
    memcpy(hy_impl_exposed_in(hy_impl_half_at(box, HY_IMPL_OUT, box->half), message->bytes), message->exposed,
           (size_t)message->exposed_count * sizeof(hy_impl_exposed));
    envelope->exposed_count = message->exposed_count;
    envelope->edition = channel->port->edition;
    envelope->blocks_freed = channel->port->blocks_freed;
    HY_IMPL_POKE(&envelope->read_state, HY_IMPL_READ_OFFERED);
    channel->exposes = channel->port->exposes = 1;
    return hy_impl_half_send(channel);
}

HY_IMPL_COLD static inline hy_status hy_impl_direct_close(hy_impl_channel *channel, void *state) {
    hy_impl_direct_read *direct = (hy_impl_direct_read *)state;
    hy_status status = HY_OK;
    while (direct->blocks.count > 0)
        hy_impl_keep_first(&status,
                           hy_impl_region_close(channel->mailbox->peer, &direct->blocks.at[--direct->blocks.count]));
    return status;
}

/* Where a place in the peer's shared space is mapped here; NULL if it cannot be, and then the round has failed. */
static inline char *hy_impl_direct_map(hy_impl_channel *channel, hy_impl_direct_read *direct,
                                       const hy_impl_location *location) {
    hy_impl_object *object = channel->port->object;
    int64_t k = 0;
    while (k < direct->blocks.count && direct->blocks.at[k].extent->serial != location->serial)
        ++k;
    if (k == direct->blocks.count) {
        if (hy_impl_object_fail(object, HY_IMPL_RESERVE(&object->log, direct->blocks, k + 1)) ||
            k == direct->blocks.capacity)
            return NULL;
        if (!hy_impl_region_map(channel->mailbox->peer, location, 0, &direct->blocks.at[k])) {
            HY_IMPL_POKE(&hy_impl_page(channel, HY_IMPL_IN)->no_direct_reads, 1);
            (void)hy_impl_mailbox_cannot_map(channel); /* it fails only a migration, which exposes nothing */
            return NULL;
        }
        ++direct->blocks.count;
    }
    return direct->blocks.at[k].extent->mapping.base + location->offset;
}

/* Takes or recalls the offer. Returns 0 if the other end was first. */
static inline int hy_impl_direct_claim(hy_impl_envelope *envelope, uint32_t claim) {
    uint32_t offered = HY_IMPL_READ_OFFERED;
    HY_IMPL_JITTER();
    return HY_IMPL_SWAP_IF(&envelope->read_state, &offered, claim);
}

/* Waits for the end that was first, which is copying. Acquire: its reads or its writes. */
static inline hy_status hy_impl_direct_await(hy_impl_channel *channel, const uint32_t *word, uint32_t value) {
    hy_impl_waiter waiter = hy_impl_waiter_for(channel->port->exec.log, "a peer on this node to finish a copy");
    waiter.no_progress = 1;
    while (HY_IMPL_ACQUIRE(word) != value)
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    return HY_OK;
}

/* Turns the peer's list into addresses here. Clears `usable` if it cannot, and then the round has failed. */
static HY_IMPL_APART hy_status hy_impl_direct_read_list(hy_impl_channel *channel, hy_impl_direct_read *direct) {
    const hy_impl_envelope *envelope = channel->received;
    hy_impl_object *object = channel->port->object;
    const hy_impl_exposed *theirs =
        hy_impl_exposed_in(hy_impl_half_at(channel->mailbox, HY_IMPL_IN, envelope->half), envelope->bytes);
    if (direct->blocks_freed != envelope->blocks_freed)
        HY_IMPL_TRY(hy_impl_direct_close(channel, direct));
    direct->blocks_freed = envelope->blocks_freed;
    const hy_status room = HY_IMPL_RESERVE(&object->log, direct->pieces, envelope->exposed_count);
    (void)hy_impl_object_fail(object, room);
    channel->usable = room == HY_OK;
    for (int64_t k = 0; k < envelope->exposed_count && channel->usable; ++k) {
        hy_impl_exposed *piece = &direct->pieces.at[k];
        *piece = theirs[k];
        const char *place = piece->location.serial ? hy_impl_direct_map(channel, direct, &piece->location) : NULL;
        piece->array.side.base = hy_impl_offset(place, (int64_t)(uintptr_t)piece->array.side.base);
        channel->usable = place || !piece->location.serial;
    }
    direct->edition = channel->usable ? envelope->edition : 0;
    return HY_OK;
}

/* Afterwards the channel has `exposed`; or the sender has recalled the offer, and the data is in its half. */
static inline hy_status hy_impl_direct_collect(hy_impl_channel *channel, void *state) {
    hy_impl_direct_read *direct = (hy_impl_direct_read *)state;
    hy_impl_envelope *envelope = channel->received;
    if (direct->edition != envelope->edition)
        HY_IMPL_TRY(hy_impl_direct_read_list(channel, direct));
    if (!channel->usable)
        return HY_OK;
    if (hy_impl_direct_claim(envelope, HY_IMPL_READ_TAKEN)) {
        channel->exposed = direct->pieces.at;
        return HY_OK;
    }
    HY_IMPL_TRY(
        hy_impl_direct_await(channel, &hy_impl_page(channel, HY_IMPL_IN)->ready[envelope->half], channel->number));
    return hy_impl_shared_collect(channel, NULL);
}

/* By the receiver, when it has copied the pieces. Release: its reads, which the leader has acquired from its workers.
 */
static inline void hy_impl_direct_finish_reading(hy_impl_channel *channel) {
    channel->exposed = NULL;
    HY_IMPL_RELEASE(&channel->received->read_state, HY_IMPL_READ_DONE);
}

/* By the sender. Returns where the message must now be packed, or NULL if the receiver has taken the offer. */
static inline char *hy_impl_direct_recall(hy_impl_channel *channel) {
    if (!hy_impl_direct_claim(hy_impl_outgoing_envelope(channel), HY_IMPL_READ_RECALLED))
        return NULL;
    return hy_impl_half_at(channel->mailbox, HY_IMPL_OUT, channel->mailbox->half);
}

/* When it has packed a recalled message. Release: the data, whose packers this thread has acquired. */
static inline void hy_impl_direct_send_packed(hy_impl_channel *channel) {
    channel->exposes = 0;
    channel->route = hy_impl_route(HY_VIA_SHARED, "the peer came too late to read the fields where they lie");
    channel->port->object->transports |= 1U << HY_VIA_SHARED;
    HY_IMPL_RELEASE(&hy_impl_page(channel, HY_IMPL_OUT)->ready[channel->mailbox->half], channel->number);
}

/* For an offer that was taken. Afterwards the peer no longer reads this rank's fields. */
static inline hy_status hy_impl_direct_await_reader(hy_impl_channel *channel) {
    channel->exposes = 0;
    channel->route = hy_impl_route(HY_VIA_SINGLE_COPY, "the fields are in the shared space");
    channel->port->object->transports |= 1U << HY_VIA_SINGLE_COPY;
    return hy_impl_direct_await(channel, &hy_impl_outgoing_envelope(channel)->read_state, HY_IMPL_READ_DONE);
}

HY_IMPL_COLD static inline hy_status hy_impl_direct_free(hy_impl_channel *channel, void *state) {
    hy_impl_direct_read *direct = (hy_impl_direct_read *)state;
    (void)channel;
    free(direct->blocks.at);
    free(direct->pieces.at);
    return HY_OK;
}

/* clang-format off */
#define HY_IMPL_OVER_DIRECT_READ(state) {state, 0, hy_impl_direct_open, hy_impl_direct_bind, hy_impl_direct_acquire,   \
    hy_impl_shared_post, hy_impl_direct_send, NULL, hy_impl_direct_collect, NULL, NULL, NULL, hy_impl_direct_close,    \
    NULL, hy_impl_direct_free}
/* clang-format on */

#endif
