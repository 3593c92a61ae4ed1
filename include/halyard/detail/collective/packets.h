/* How a round in phases reaches MPI before the ranks have compared their arguments.
 *
 * MPI may write out of bounds if the ranks' calls do not match. So the calls here do not depend on the arguments. The
 * payload is cut into packets of one length, each with the signature in front, and one MPI_Op combines any packets as
 * their signatures say. The k-th MPI_Iallreduce of a round always takes the same number of packets. Ranks that disagree
 * may make different numbers of calls, but the calls that they share match. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PACKETS_H
#define HALYARD_DETAIL_COLLECTIVE_PACKETS_H

#include "payload.h"

#define HY_IMPL_PACKET_BYTES 256
#define HY_IMPL_PACKET_PAYLOAD (HY_IMPL_PACKET_BYTES - (int64_t)sizeof(hy_impl_signature))

typedef struct hy_impl_packets {
    hy_impl_log *log;
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
} hy_impl_packets;

/* An MPI_User_function. The packet with the lower rank is the left operand, so MPI may swap the two. */
static inline void hy_impl_packets_reduce(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int64_t k = 0; k < *count; ++k) {
        char *packets[2] = {(char *)in + k * HY_IMPL_PACKET_BYTES, (char *)inout + k * HY_IMPL_PACKET_BYTES};
        const size_t header = sizeof(hy_impl_signature);
        hy_impl_summary summaries[2]; /* MPI does not promise to align the packets */
        memcpy(&summaries[0], packets[0], sizeof *summaries);
        memcpy(&summaries[1], packets[1], sizeof *summaries);
        const int lower = summaries[1].first.rank < summaries[0].first.rank;
        if (!hy_impl_summary_add(&summaries[lower], &summaries[!lower].first)) {
            memcpy(packets[1], &summaries[lower], sizeof *summaries);
            continue;
        }
        memcpy(packets[1], &summaries[lower].first, header);
        hy_impl_payload_add(&summaries[lower].first, packets[1] + header, packets[lower] + header,
                            packets[!lower] + header, HY_IMPL_PACKET_PAYLOAD);
    }
}

HY_IMPL_COLD static inline hy_status hy_impl_packets_open(hy_impl_packets *packets) {
    HY_IMPL_TRY(HY_IMPL_MPI(packets->log, MPI_Op_create(hy_impl_packets_reduce, 1, &packets->op)));
    HY_IMPL_TRY(HY_IMPL_MPI(packets->log, MPI_Type_contiguous(HY_IMPL_PACKET_BYTES, MPI_BYTE, &packets->type)));
    return HY_IMPL_MPI(packets->log, MPI_Type_commit(&packets->type));
}

HY_IMPL_COLD static inline hy_status hy_impl_packets_close(hy_impl_packets *packets) {
    if (packets->op != MPI_OP_NULL)
        HY_IMPL_TRY(HY_IMPL_MPI(packets->log, MPI_Op_free(&packets->op)));
    return packets->type != MPI_DATATYPE_NULL ? HY_IMPL_MPI(packets->log, MPI_Type_free(&packets->type)) : HY_OK;
}

/* The packets of the call that follows `sent` others. They grow by half, up to 4 MiB, so that there are few calls and
 * the last one has little padding. */
static inline int64_t hy_impl_packets_in_call(int64_t sent) {
    return hy_impl_min(hy_impl_max(sent / 2, 16), 16384);
}

/* The packets that carry a payload, padding included. Sets the number of calls. */
static inline int64_t hy_impl_packets_for(int64_t bytes, int64_t *calls) {
    int64_t count = 0;
    for (*calls = 0; count * HY_IMPL_PACKET_PAYLOAD < bytes; ++*calls)
        count += hy_impl_packets_in_call(count);
    return count;
}

/* Fills `count` packets. The payload is written in one piece and then spread, last packet first. Without a transfer it
 * is zeros. */
static inline void hy_impl_packets_write(char *buffer, int64_t count, const hy_impl_signature *signature,
                                         const hy_impl_transfer *transfer) {
    const int64_t bytes = transfer ? hy_impl_payload_bytes(transfer) : 0;
    char *payload = buffer + sizeof *signature;
    if (transfer)
        hy_impl_payload_write(transfer, payload);
    memset(payload + bytes, 0, (size_t)(count * HY_IMPL_PACKET_PAYLOAD - bytes));
    for (int64_t k = count - 1; k > 0; --k)
        memmove(payload + k * HY_IMPL_PACKET_BYTES, payload + k * HY_IMPL_PACKET_PAYLOAD, HY_IMPL_PACKET_PAYLOAD);
    for (int64_t k = 0; k < count; ++k)
        memcpy(buffer + k * HY_IMPL_PACKET_BYTES, signature, sizeof *signature);
}

static inline hy_status hy_impl_packets_call(const hy_impl_packets *packets, char *buffer, int64_t count,
                                             MPI_Request *request) {
    return HY_IMPL_MPI(packets->log, MPI_Iallreduce(MPI_IN_PLACE, buffer, (int)count, packets->type, packets->op,
                                                    packets->comm, request));
}

/* Starts a transfer. The buffer and the requests have the room that hy_impl_packets_for tells. */
static inline hy_status hy_impl_packets_start(const hy_impl_packets *packets, char *buffer,
                                              const hy_impl_signature *signature, const hy_impl_transfer *transfer,
                                              hy_impl_requests *requests) {
    int64_t calls = 0;
    hy_impl_packets_write(buffer, hy_impl_packets_for(hy_impl_payload_bytes(transfer), &calls), signature, transfer);
    for (int64_t sent = 0; requests->count < calls; sent += hy_impl_packets_in_call(sent), ++requests->count)
        HY_IMPL_TRY(hy_impl_packets_call(packets, buffer + sent * HY_IMPL_PACKET_BYTES, hy_impl_packets_in_call(sent),
                                         &requests->at[requests->count]));
    return HY_OK;
}

/* Joins the payload into one piece again, and takes this rank's result from it. */
static inline void hy_impl_packets_read(char *buffer, const hy_impl_transfer *transfer) {
    char *payload = buffer + sizeof(hy_impl_signature);
    for (int64_t k = 1, count = hy_impl_ceil_div(hy_impl_payload_bytes(transfer), HY_IMPL_PACKET_PAYLOAD); k < count;
         ++k)
        memmove(payload + k * HY_IMPL_PACKET_PAYLOAD, payload + k * HY_IMPL_PACKET_BYTES, HY_IMPL_PACKET_PAYLOAD);
    hy_impl_payload_read(transfer, payload);
}

#endif
