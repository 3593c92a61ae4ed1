/* The context's NCCL or RCCL communicators: one for each list of ranks, whichever MPI communicators name it.
 * Destroying one is collective, so none is evicted before the context ends. */
#ifndef HALYARD_DETAIL_TRANSPORT_CCL_H
#define HALYARD_DETAIL_TRANSPORT_CCL_H

#include "../../space.h"
#include "ccl_table.h"
#include "sparse.h"

typedef struct hy_impl_ccl_comm {
    uint64_t key;    /* of the contexts, in rank order */
    void *comm;      /* NULL if it could not be made, or was aborted */
    int64_t started; /* transfers */
} hy_impl_ccl_comm;

typedef struct hy_impl_ccl {
    hy_impl_ccl_table table;
    hy_impl_lock lock; /* one thread at a time drives the library, or changes `comms` */
    /* The library needs one order of operations across all its communicators. */
    hy_impl_queue queue;
    HY_IMPL_VECTOR(hy_impl_ccl_comm) comms;
    void *last_comm, *last_stream, *last_event; /* of the latest operation */
} hy_impl_ccl;

HY_API hy_status hy_impl_ccl_attach(hy_context *ctx, const hy_impl_ccl_table *table) {
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    hy_impl_take_lock(&ctx->log, &ctx->devices_lock);
    hy_impl_ccl *ccl = ctx->ccl ? NULL : HY_IMPL_NEW(&ctx->log, hy_impl_ccl, 1);
    if (ccl) {
        ccl->table = *table;
        HY_IMPL_RELEASE(&ctx->ccl, ccl);
    }
    const hy_status status = ctx->ccl ? HY_OK : HY_ERR_MEMORY;
    hy_impl_unlock(&ctx->devices_lock);
    return status;
}

static inline hy_status hy_impl_ccl_status(hy_impl_log *log, const hy_impl_ccl *ccl, int code, const char *entry) {
    if (code == 0)
        return HY_OK;
    return HY_IMPL_FAIL(log, HY_ERR_DEVICE, "NCCL %s failed: %s; set NCCL_DEBUG=WARN for more, or HALYARD_NCCL=off",
                        entry, ccl->table.describe(ccl->table.self, code));
}

/* Queues calls on the first device, with the lock held. The host's order is not enough: kernels of two communicators
 * that run at once can deadlock, so a stream follows the one before. Within a communicator the library does that. */
static inline hy_status hy_impl_ccl_run(hy_impl_log *log, void *comm, const hy_impl_primitive *calls, int count,
                                        void *stream, const char *name) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    const hy_impl_device *device = hy_impl_first_device(log->ctx);
    HY_IMPL_TRY(hy_impl_ccl_status(log, ccl, ccl->table.health(ccl->table.self, comm), "work queued earlier"));
    if (!ccl->last_event)
        HY_IMPL_TRY(hy_impl_gpu_event_create(log, device, &ccl->last_event));
    if (comm != ccl->last_comm && (stream != ccl->last_stream || !hy_impl_stream_is_one(stream)))
        HY_IMPL_TRY(hy_impl_gpu_stream_follow(log, device, stream, ccl->last_event));
    ccl->last_comm = comm;
    ccl->last_stream = stream;
    HY_IMPL_TRY(hy_impl_ccl_status(log, ccl, ccl->table.run(ccl->table.self, comm, calls, count, stream), name));
    return hy_impl_gpu_event_record(log, device, ccl->last_event, stream);
}

/* The key of the group, and whether two of its ranks share a GPU as NCCL sees it: by host, which NCCL_HOSTID
 * overrides, and card. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_identify(hy_impl_log *log, const hy_impl_group *group,
                                                          const hy_impl_device *device, uint64_t *key, int *shared) {
    uint64_t card[2];
    void *block = NULL;
    char host[MPI_MAX_PROCESSOR_NAME + 1] = "";
    int length = 0;
    const char *given = getenv("NCCL_HOSTID");
    memcpy(card, device->card.uuid, sizeof card);
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, HY_IMPL_MPI(log, MPI_Get_processor_name(host, &length))));
    const uint64_t mine[2] = {hy_impl_hash_text(hy_impl_hash(card[0], card[1]), given ? given : host),
                              log->ctx->identity};
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->size, sizeof mine, &block));
    const hy_status status = hy_impl_gather(log, group->comm, mine, block, (int)sizeof mine);
    const uint64_t *all = (const uint64_t *)block;
    for (int64_t rank = 0; rank < group->size; ++rank)
        *key = hy_impl_hash(*key, all[2 * rank + 1]);
    hy_impl_sort(block, group->size, sizeof mine);
    for (int64_t k = 1; k < group->size; ++k)
        *shared |= all[2 * k] == all[2 * k - 2];
    free(block);
    return status;
}

/* Leaves *comm NULL on every rank if it fails on any. The library blocks without advancing MPI, so it is entered only
 * after a vote that shows every rank to be here. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_create(hy_impl_log *log, const hy_impl_group *group,
                                                        const hy_impl_device *device, void **comm) {
    const hy_impl_ccl_table *table = &log->ctx->ccl->table;
    unsigned char id[HY_IMPL_CCL_ID_BYTES];
    int previous = device->number;
    memset(id, 0, sizeof id);
    int64_t failed = hy_impl_gpu_enter(log, device, &previous) != HY_OK;
    int code = group->rank == 0 && !failed ? table->make_id(table->self, id) : 0;
    failed |= code != 0;
    hy_status status = hy_impl_spread(log, group->comm, id, (int)sizeof id, 0);
    hy_impl_keep_first(&status, hy_impl_vote(log, group->comm, &failed, 1, MPI_MAX));
    if (status == HY_OK && !failed) {
        code = table->create(table->self, id, group->rank, group->size, comm);
        failed = code != 0;
        status = hy_impl_vote(log, group->comm, &failed, 1, MPI_MAX);
        if (code == 0 && (failed || status != HY_OK))
            code = table->destroy(table->self, *comm, 1);
    }
    if (code != 0)
        hy_impl_say(log, HY_OK, "NCCL could not be set up (%s), so device collectives go without it",
                    table->describe(table->self, code));
    if (failed || status != HY_OK)
        *comm = NULL;
    return hy_impl_gpu_leave(log, device, previous, status);
}

/* Collective. Sets *comm on every rank or on none, and then says why not. `device` is the agreed one, or NULL. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_acquire(hy_impl_log *log, const hy_impl_group *group,
                                                         const hy_impl_device *device, void **comm,
                                                         const char **why_not) {
    hy_impl_ccl *ccl = HY_IMPL_ACQUIRE(&log->ctx->ccl);
    hy_impl_ccl_comm entry = {0, NULL, 0};
    int shared = 0;
    int64_t missing = !ccl;
    *why_not = !device ? "not every rank had a device when this was created" : "the option nccl is off";
    if (!device || log->options.nccl == HY_OFF)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, &missing, 1, MPI_MAX));
    *why_not = "NCCL is not attached on every rank";
    if (missing || !ccl)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_ccl_identify(log, group, device, &entry.key, &shared));
    *why_not = "ranks share a GPU, which NCCL refuses";
    if (shared)
        return HY_OK;

    hy_impl_take_lock(log, &ccl->lock);
    int64_t k = 0;
    while (k < ccl->comms.count && ccl->comms.at[k].key != entry.key)
        ++k;
    missing = k == ccl->comms.count;
    *comm = missing ? NULL : ccl->comms.at[k].comm;
    /* Room for as many as there could be threads making one at once. */
    const hy_status room = HY_IMPL_RESERVE(log, ccl->comms, ccl->comms.count + HY_MAX_THREADS);
    hy_impl_unlock(&ccl->lock);
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, room));
    int64_t votes[2] = {missing, !missing && !*comm}; /* a rank may have aborted it alone */
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, votes, 2, MPI_MAX));
    *why_not = "NCCL could not make a communicator, or it was aborted";
    if (votes[1])
        *comm = NULL;
    if (votes[1] || !votes[0])
        return HY_OK;
    HY_IMPL_TRY(hy_impl_ccl_create(log, group, device, &entry.comm));
    *comm = entry.comm;
    hy_impl_take_lock(log, &ccl->lock);
    ccl->comms.at[ccl->comms.count++] = entry;
    hy_impl_unlock(&ccl->lock);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_ccl_shut_down(hy_context *ctx) {
    hy_impl_ccl *ccl = ctx->ccl;
    hy_status status = HY_OK;
    for (int64_t k = 0; ccl && k < ccl->comms.count; ++k) {
        int previous = 0;
        if (!ccl->comms.at[k].comm)
            continue;
        hy_status one = hy_impl_gpu_enter(&ctx->log, ctx->devices, &previous);
        if (one == HY_OK) {
            const int code = ccl->table.destroy(ccl->table.self, ccl->comms.at[k].comm, ctx->stranded);
            one = hy_impl_gpu_leave(&ctx->log, ctx->devices, previous,
                                    hy_impl_ccl_status(&ctx->log, ccl, code, "destroy"));
        }
        hy_impl_keep_first(&status, one);
    }
    if (ccl) {
        hy_impl_keep_first(&status, hy_impl_event_free(&ctx->log, ctx->devices, ccl->last_event));
        free(ccl->comms.at);
    }
    free(ccl);
    ctx->ccl = NULL;
    return status;
}

#endif
