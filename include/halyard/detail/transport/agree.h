/* The collective steps of set-up. They keep MPI and the context's rounds moving while they wait. */
#ifndef HALYARD_DETAIL_TRANSPORT_AGREE_H
#define HALYARD_DETAIL_TRANSPORT_AGREE_H

#include "../base/wait.h"

/* Runs a nonblocking collective, whose request is `&request`, to its end. */
#define HY_IMPL_TOGETHER(log, call)                                                                                    \
    do {                                                                                                               \
        MPI_Request request = MPI_REQUEST_NULL;                                                                        \
        HY_IMPL_TRY(HY_IMPL_MPI(log, call));                                                                           \
        HY_IMPL_TRY(hy_impl_requests_wait(log, &request, 1));                                                          \
    } while (0)

/* Signed, since some MPIs get the minimum of unsigned values wrong. */
HY_IMPL_COLD static inline hy_status hy_impl_vote(hy_impl_log *log, MPI_Comm comm, int64_t *values, int count,
                                                  MPI_Op op) {
    HY_IMPL_TOGETHER(log, MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, op, comm, &request));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_gather(hy_impl_log *log, MPI_Comm comm, const void *mine, void *all,
                                                    int bytes) {
    HY_IMPL_TOGETHER(log, MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm, &request));
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_spread(hy_impl_log *log, MPI_Comm comm, void *data, int bytes, int root) {
    HY_IMPL_TOGETHER(log, MPI_Ibcast(data, bytes, MPI_BYTE, root, comm, &request));
    return HY_OK;
}

/* Gives every rank the status of the lowest rank that failed, and its message. Never HY_OK on a rank that failed. */
HY_IMPL_COLD static inline hy_status hy_impl_agree_on(hy_impl_log *log, MPI_Comm comm, hy_status mine) {
    int64_t first = mine == HY_OK ? INT64_MAX : (int64_t)log->rank << 8 | mine;
    char cause[HY_IMPL_MESSAGE_BYTES];
    HY_IMPL_TRY(hy_impl_vote(log, comm, &first, 1, MPI_MIN));
    if (first == INT64_MAX)
        return HY_OK;
    const hy_status status = (hy_status)(first & 0xff);
    memcpy(cause, log->last, sizeof cause);
    HY_IMPL_TRY(hy_impl_spread(log, comm, cause, (int)sizeof cause, (int)(first >> 8)));
    if (mine == HY_OK)
        hy_impl_say(log, status, "failed on rank %d: %s", (int)(first >> 8), cause);
    return status;
}

/* The same, in a form that lets an analyser see that a failure stays one. */
static inline hy_status hy_impl_agree(hy_impl_log *log, MPI_Comm comm, hy_status mine) {
    const hy_status status = hy_impl_agree_on(log, comm, mine);
    return status != HY_OK ? status : mine;
}

/* Zeroed memory on every rank, or an error on all. */
HY_IMPL_COLD static inline hy_status hy_impl_calloc_together(hy_impl_log *log, MPI_Comm comm, int64_t count,
                                                             size_t size, void **out) {
    void *block = hy_impl_calloc(log, count, size);
    const hy_status status = hy_impl_agree(log, comm, block ? HY_OK : HY_ERR_MEMORY);
    if (status == HY_OK)
        *out = block;
    else
        free(block);
    return status;
}

/* The calls that all ranks of a communicator make together. */
typedef enum hy_impl_creation {
    HY_IMPL_FROM_LINKS,
    HY_IMPL_FROM_SENDS,
    HY_IMPL_FROM_RECEIVES,
    HY_IMPL_FROM_IDS,
    HY_IMPL_FROM_SHARED_IDS,
    HY_IMPL_FROM_GRID,
    HY_IMPL_FROM_BLOCKS,
    HY_IMPL_FROM_PATCHES,
    HY_IMPL_CLONE,
    HY_IMPL_COLLECTIVE_CREATE,
    HY_IMPL_SURVEY,
    HY_IMPL_PICK_DEVICE
} hy_impl_creation;

/* The first step of each, since their later steps would not match. `origin` tells a clone's pattern from others. */
HY_IMPL_COLD static inline hy_status hy_impl_agree_on_call(hy_impl_log *log, MPI_Comm comm, hy_impl_creation call,
                                                           int64_t origin) {
    static const char *const names[] = {"hy_halo_from_links",   "hy_halo_from_sends",      "hy_halo_from_receives",
                                        "hy_halo_from_ids",     "hy_halo_from_shared_ids", "hy_halo_from_grid",
                                        "hy_halo_from_blocks",  "hy_halo_from_patches",    "hy_halo_clone",
                                        "hy_collective_create", "hy_context_survey",       "the pick of a device"};
    /* The least and the greatest code, each with the lowest rank that has it. */
    const int64_t code = (int64_t)call << 24 | (origin & 0xffffff), most = 0x7fffffff;
    int64_t votes[2] = {code << 32 | log->rank, (most - code) << 32 | log->rank};
    HY_IMPL_TRY(hy_impl_vote(log, comm, votes, 2, MPI_MIN));
    const int64_t low = votes[0] >> 32, high = most - (votes[1] >> 32);
    if (low == high)
        return HY_OK;
    return HY_IMPL_FAIL(log, HY_ERR_MISMATCH, "rank %d is in %s, but rank %d in %s%s; make the same calls in one order",
                        (int)(votes[0] & most), names[low >> 24], (int)(votes[1] & most), names[high >> 24],
                        low >> 24 == high >> 24 ? " of another halo" : "");
}

#endif
