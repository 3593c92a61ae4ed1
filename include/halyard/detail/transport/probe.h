/* Does this MPI take device memory? Real transfers decide, in a way that cannot crash.
 *
 * To the host, device memory is an inaccessible reservation. Made accessible with mprotect, it becomes a host shadow
 * of the block, with contents of its own. An MPI that is not GPU-aware then moves the shadow instead of faulting, and
 * the device's contents tell which was moved. */
#ifndef HALYARD_DETAIL_TRANSPORT_PROBE_H
#define HALYARD_DETAIL_TRANSPORT_PROBE_H

#include "group.h"

#if defined(OPEN_MPI) && defined(__has_include)
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif
#endif

/* Half of the block is sent and half received. Both sizes are tried, since MPIs switch protocol in between. */
#define HY_IMPL_PROBE_BYTES ((int64_t)4 << 20)
#define HY_IMPL_PROBE_HALF ((int)(HY_IMPL_PROBE_BYTES / 8))
#define HY_IMPL_PROBE_LARGE (HY_IMPL_PROBE_HALF / 2)

typedef enum hy_impl_trial {
    HY_IMPL_TRY_ON_NODE,
    HY_IMPL_TRY_OFF_NODE,
    HY_IMPL_TRY_BROADCAST,
    HY_IMPL_TRY_ALLGATHER,
    HY_IMPL_TRY_REDUCE,
    HY_IMPL_TRY_ALLREDUCE,
    HY_IMPL_TRIALS
} hy_impl_trial;

static inline hy_answer *hy_impl_answer_to(hy_survey *survey, int trial) {
    hy_answer *const answers[HY_IMPL_TRIALS] = {&survey->on_node,   &survey->off_node, &survey->broadcast,
                                                &survey->allgather, &survey->reduce,   &survey->allreduce};
    return answers[trial];
}

/* What the MPI says of itself. It can be wrong both ways. */
HY_IMPL_COLD static inline hy_answer hy_impl_gpu_claim(hy_context *ctx, const hy_impl_device *device) {
    const int cuda = strcmp(device->backend.vendor, "cuda") == 0, hip = strcmp(device->backend.vendor, "hip") == 0;
    int claim = -1;
    hy_impl_mpi_lock(&ctx->log);
#if defined(MPIX_CUDA_AWARE_SUPPORT)
    claim = cuda ? MPIX_Query_cuda_support() : claim;
#endif
#if defined(MPIX_ROCM_AWARE_SUPPORT)
    claim = hip ? MPIX_Query_rocm_support() : claim;
#endif
#if defined(MPIX_GPU_SUPPORT_CUDA) && defined(MPIX_GPU_SUPPORT_HIP)
    if ((cuda || hip) &&
        MPIX_GPU_query_support(cuda ? MPIX_GPU_SUPPORT_CUDA : MPIX_GPU_SUPPORT_HIP, &claim) != MPI_SUCCESS)
        claim = -1;
#endif
    hy_impl_mpi_unlock(&ctx->log);
    return claim < 0 || !(cuda || hip) ? HY_UNKNOWN : claim ? HY_YES : HY_NO;
}

typedef struct hy_impl_probe {
    hy_impl_log *log;
    const hy_impl_group *group;
    const hy_impl_device *device;
    int32_t *block, *host;
} hy_impl_probe;

/* The communicator that a trial runs on here, with this rank's place in it. */
HY_IMPL_COLD static inline MPI_Comm hy_impl_trial_comm(const hy_impl_group *group, int trial, int *rank, int *size) {
    *rank = trial == HY_IMPL_TRY_ON_NODE    ? group->node_rank
            : trial == HY_IMPL_TRY_OFF_NODE ? group->node_index
                                            : group->rank;
    *size = trial == HY_IMPL_TRY_ON_NODE    ? group->node_size
            : trial == HY_IMPL_TRY_OFF_NODE ? group->nodes
                                            : group->size;
    return trial == HY_IMPL_TRY_ON_NODE ? group->node : trial == HY_IMPL_TRY_OFF_NODE ? group->leaders : group->comm;
}

/* Sends ones from the first half of `data`. Sets how many values of the second half should then be `*expected`. */
HY_IMPL_COLD static inline hy_status hy_impl_trial_move(const hy_impl_probe *probe, int trial, int32_t *data, int count,
                                                        int *received, int32_t *expected) {
    hy_impl_log *log = probe->log;
    int rank = 0, size = 0;
    MPI_Comm comm = hy_impl_trial_comm(probe->group, trial, &rank, &size);
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int32_t *in = data + HY_IMPL_PROBE_HALF;
    *received = 0;
    *expected = trial >= HY_IMPL_TRY_REDUCE ? size : 1;
    if (comm == MPI_COMM_NULL || size == 1)
        return HY_OK;
    *received = (trial == HY_IMPL_TRY_BROADCAST && rank == 0) || (trial == HY_IMPL_TRY_REDUCE && rank != 0) ? 0 : count;
    if (trial <= HY_IMPL_TRY_OFF_NODE) {
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Irecv(in, count, MPI_INT32_T, (rank + size - 1) % size, 2, comm, requests)));
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Isend(data, count, MPI_INT32_T, (rank + 1) % size, 2, comm, requests + 1)));
    } else if (trial == HY_IMPL_TRY_BROADCAST) {
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Ibcast(rank ? in : data, count, MPI_INT32_T, 0, comm, requests)));
    } else if (trial == HY_IMPL_TRY_ALLGATHER) {
        const int each = (int)hy_impl_min(hy_impl_ceil_div(count, size), HY_IMPL_PROBE_HALF / size);
        *received = each * size;
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Iallgather(data, each, MPI_INT32_T, in, each, MPI_INT32_T, comm, requests)));
    } else if (trial == HY_IMPL_TRY_REDUCE) {
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Ireduce(data, in, count, MPI_INT32_T, MPI_SUM, 0, comm, requests)));
    } else {
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Iallreduce(data, in, count, MPI_INT32_T, MPI_SUM, comm, requests)));
    }
    return hy_impl_requests_wait(log, requests, 2);
}

/* A failure of the device only spoils the answer, so that this rank stays in step with the others. */
HY_IMPL_COLD static inline hy_status hy_impl_trial_run(const hy_impl_probe *probe, int trial, int count,
                                                       int64_t *passed) {
    const hy_impl_device *device = probe->device;
    int received = 0;
    int32_t expected = 0;
    int32_t *in = probe->block + HY_IMPL_PROBE_HALF, *copy = probe->host + HY_IMPL_PROBE_HALF;
    /* An allgather rounds the count up to a multiple of the ranks. */
    const int64_t room = 4 * hy_impl_min((int64_t)count + probe->group->size, HY_IMPL_PROBE_HALF);
    memset(copy, 0, (size_t)room);
    if (hy_impl_copy_now(probe->log, device, probe->block, probe->host, (int64_t)count * 4, device->stream) != HY_OK ||
        hy_impl_copy_now(probe->log, device, in, copy, room, device->stream) != HY_OK)
        *passed = 0;
    HY_IMPL_TRY(hy_impl_trial_move(probe, trial, probe->block, count, &received, &expected));
    if (received > 0 && hy_impl_copy_now(probe->log, device, copy, in, (int64_t)received * 4, device->stream) != HY_OK)
        *passed = 0;
    /* All are equal if each equals the next. */
    if (received > 0 && (copy[0] != expected || memcmp(copy, copy + 1, (size_t)(received - 1) * 4) != 0))
        *passed = 0;
    return HY_OK;
}

/* Memory that the host can already read is the device's own, not a reservation, so it has no shadow. */
HY_IMPL_COLD static inline int hy_impl_shadow_open(void *block) {
    int ends[2];
    if (pipe(ends) != 0)
        return 0;
    const int readable = write(ends[1], block, 1) == 1;
    (void)close(ends[0]);
    (void)close(ends[1]);
    return !readable && mprotect(block, (size_t)HY_IMPL_PROBE_BYTES, PROT_READ | PROT_WRITE) == 0;
}

/* Sets *ran if every rank had a shadow, and then the answers to the trials that are `wanted`. */
HY_IMPL_COLD static inline hy_status hy_impl_probe_trials(const hy_impl_probe *probe, const int64_t *wanted,
                                                          int64_t *passed, int64_t *ran) {
    static const int counts[2] = {2, HY_IMPL_PROBE_LARGE};
    int received = 0;
    int32_t expected = 0;
    for (int k = 0; k < HY_IMPL_PROBE_LARGE; ++k)
        probe->host[k] = 1;
    /* UCX learns which ranges may be device memory at its first messages, by looking for inaccessible ones. */
    for (int k = 0; k < 4; ++k)
        HY_IMPL_TRY(hy_impl_trial_move(probe, k / 2, probe->host, counts[k % 2], &received, &expected));
    const int shadowed = probe->block && probe->device->card.has_shadow && hy_impl_shadow_open(probe->block);
    *ran = shadowed;
    hy_status status = hy_impl_vote(probe->log, probe->group->comm, ran, 1, MPI_MIN);
    for (int trial = 0; trial < HY_IMPL_TRIALS && *ran && status == HY_OK; ++trial) {
        passed[trial] = 1;
        for (int k = 0; k < 2 && wanted[trial] && status == HY_OK; ++k)
            status = hy_impl_trial_run(probe, trial, counts[k], &passed[trial]);
    }
    if (shadowed && mprotect(probe->block, (size_t)HY_IMPL_PROBE_BYTES, PROT_NONE) != 0)
        *ran = 0;
    hy_impl_keep_first(&status, hy_impl_vote(probe->log, probe->group->comm, ran, 1, MPI_MIN));
    hy_impl_keep_first(&status, hy_impl_vote(probe->log, probe->group->comm, passed, HY_IMPL_TRIALS, MPI_MIN));
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_probe_run(hy_impl_log *log, const hy_impl_group *group,
                                                       const hy_impl_device *device, const int64_t *wanted,
                                                       hy_survey *found) {
    int64_t passed[HY_IMPL_TRIALS] = {0, 0, 0, 0, 0, 0}, ran = 0;
    void *host = NULL, *block = NULL;
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, HY_IMPL_PROBE_BYTES, 1, &host));
    if (hy_impl_gpu_allocate(NULL, device, HY_MEMORY_DEVICE, (size_t)HY_IMPL_PROBE_BYTES, &block) != HY_OK)
        block = NULL;
    const hy_impl_probe probe = {log, group, device, (int32_t *)block, (int32_t *)host};
    int previous = device->number;
    /* MPI looks pointers up on the calling thread's device. */
    hy_status local = hy_impl_gpu_enter(log, device, &previous);
    const hy_status status = hy_impl_probe_trials(&probe, wanted, passed, &ran);
    local = hy_impl_gpu_leave(log, device, previous, local);
    if (block)
        hy_impl_keep_first(&local, hy_impl_gpu_release(log, device, HY_MEMORY_DEVICE, block));
    free(host);
    HY_IMPL_TRY(status);

    for (int trial = 0; trial < HY_IMPL_TRIALS; ++trial) {
        const int yes = ran ? passed[trial] != 0 : found->claimed == HY_YES && trial <= HY_IMPL_TRY_OFF_NODE;
        if (wanted[trial])
            *hy_impl_answer_to(found, trial) = yes ? HY_YES : HY_NO;
    }
    found->gpu_aware_reason = ran ? "probed with real transfers"
                                  : "the probe cannot run on this device, so MPI's own claim stands for point to point";
    return hy_impl_agree(log, group->comm, local);
}

/* Collective; every rank has a device. Fills the GPU answers of `found` alike on all ranks. The context remembers
 * them, apart for groups within a node and beyond one, where MPI's collectives may work differently. */
HY_IMPL_COLD static inline hy_status hy_impl_probe_group(hy_impl_log *log, const hy_impl_group *group,
                                                         const hy_impl_device *device, hy_survey *found) {
    hy_context *ctx = log->ctx;
    hy_survey *cache = &ctx->probed[group->nodes > 1];
    const hy_switch override = log->options.gpu_aware;
    hy_impl_take_lock(&ctx->log, &ctx->devices_lock);
    hy_survey known = *cache;
    hy_impl_unlock(&ctx->devices_lock);

    /* HY_UNKNOWN < HY_YES < HY_NO, so the greatest of each answer and of its negative tell all. */
    int64_t votes[2 * HY_IMPL_TRIALS + 3], wanted[HY_IMPL_TRIALS];
    int64_t *claim = votes + (ptrdiff_t)2 * HY_IMPL_TRIALS;
    for (int trial = 0; trial < HY_IMPL_TRIALS; ++trial)
        votes[HY_IMPL_TRIALS + trial] = -(votes[trial] = *hy_impl_answer_to(&known, trial));
    claim[1] = -(claim[0] = hy_impl_gpu_claim(ctx, device));
    claim[2] = group->node_size;
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, votes, 2 * HY_IMPL_TRIALS + 3, MPI_MAX));
    found->claimed = claim[0] == HY_YES && claim[1] == 0 ? HY_UNKNOWN : (hy_answer)claim[0];
    found->gpu_aware_reason = override == HY_ON    ? "the option gpu_aware is on"
                              : override == HY_OFF ? "the option gpu_aware is off"
                              : group->size == 1   ? "one rank has nobody to probe with"
                                                   : known.gpu_aware_reason;
    int any = 0;
    for (int trial = 0; trial < HY_IMPL_TRIALS; ++trial) {
        const int64_t ranks = trial == HY_IMPL_TRY_ON_NODE    ? claim[2]
                              : trial == HY_IMPL_TRY_OFF_NODE ? group->nodes
                                                              : group->size;
        const int unknown = votes[HY_IMPL_TRIALS + trial] == 0;
        wanted[trial] = override == HY_DEFAULT && ranks > 1 && unknown;
        any |= (int)wanted[trial];
        *hy_impl_answer_to(found, trial) = override == HY_ON && trial <= HY_IMPL_TRY_OFF_NODE ? HY_YES
                                           : override != HY_DEFAULT                           ? HY_NO
                                           : ranks == 1 || unknown                            ? HY_UNKNOWN
                                                                                              : (hy_answer)votes[trial];
    }
    if (!any)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_probe_run(log, group, device, wanted, found));
    hy_impl_take_lock(&ctx->log, &ctx->devices_lock);
    for (int trial = 0; trial < HY_IMPL_TRIALS; ++trial)
        if (wanted[trial])
            *hy_impl_answer_to(cache, trial) = *hy_impl_answer_to(found, trial);
    cache->gpu_aware_reason = found->gpu_aware_reason;
    hy_impl_unlock(&ctx->devices_lock);
    return HY_OK;
}

/* Collective. *agreed is this rank's first device if every rank has one, and otherwise NULL. */
HY_IMPL_COLD static inline hy_status hy_impl_probe_devices(hy_impl_log *log, const hy_impl_group *group,
                                                           hy_impl_device **agreed, int *any, hy_survey *found) {
    hy_impl_device *device = hy_impl_first_device(log->ctx);
    int64_t votes[2] = {device != NULL, device == NULL};
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, votes, 2, MPI_MAX));
    *any = (int)votes[0];
    *agreed = votes[1] ? NULL : device;
    found->gpu_aware_reason = "not every rank had a device when this was created";
    if (!*agreed)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_probe_group(log, group, device, found));
    for (int trial = 0; trial < HY_IMPL_TRIALS; ++trial)
        if (*hy_impl_answer_to(found, trial) == HY_YES)
            hy_impl_mpi_uses_device(log->ctx);
    return HY_OK;
}

#endif
