/* A loan lets the receiver copy a message straight from the sender's fields, which lie in the shared space.
 *
 * The sender publishes where the pieces are, in place of packing them. The receiver takes the loan only when it is
 * about to unpack, and gives it back without waiting for anything that could wait in turn. A sender that has ended its
 * own unpacking recalls a loan that is still not taken, and packs after all. So neither ever waits for the other to
 * make a call, and rounds may still be ended in any order. */
#ifndef HALYARD_DETAIL_TRANSPORT_LOAN_H
#define HALYARD_DETAIL_TRANSPORT_LOAN_H

#include "channel.h"

/* hy_impl_header.loan. After a recall, `ready` tells when the slot has the data. */
enum { HY_IMPL_LOAN_OFFERED, HY_IMPL_LOAN_TAKEN, HY_IMPL_LOAN_RETURNED, HY_IMPL_LOAN_RECALLED };

/* A slot holds the sources behind the room for the message. */
static inline int64_t hy_impl_loan_start(int64_t message_bytes) {
    return hy_impl_round_up(message_bytes, HY_IMPL_LINE);
}

static inline int64_t hy_impl_slot_bytes(const hy_impl_message *message) {
    if (message->loan.count == 0)
        return message->bytes;
    return hy_impl_loan_start(message->bytes) + message->loan.count * (int64_t)sizeof(hy_impl_array);
}

/* Before the header is published. */
static inline void hy_impl_loan_offer(hy_impl_header *header, char *slot, const hy_impl_message *message) {
    memcpy(slot + hy_impl_loan_start(message->bytes), message->loan.sources,
           (size_t)message->loan.count * sizeof(hy_impl_array));
    header->place = HY_IMPL_FIELD_ARENA;
    header->edition = message->loan.edition;
    HY_IMPL_POKE(&header->loan, HY_IMPL_LOAN_OFFERED);
}

/* Takes or recalls a loan. Returns 0 if the other end was first. */
static inline int hy_impl_loan_claim(hy_impl_header *header, uint32_t claim) {
    uint32_t offered = HY_IMPL_LOAN_OFFERED;
    return HY_IMPL_SWAP_IF(&header->loan, &offered, claim);
}

/* Waits for the end that was first, which is copying. Acquire: its reads or its writes. */
static inline hy_status hy_impl_loan_await(hy_impl_log *log, const uint32_t *word, uint32_t value) {
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "a peer on this node to finish a copy");
    waiter.no_progress = 1;
    while (HY_IMPL_ACQUIRE(word) != value)
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    return HY_OK;
}

#endif
