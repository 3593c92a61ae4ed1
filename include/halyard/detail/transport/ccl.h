/* The context's NCCL or RCCL communicators: one for each list of ranks, whichever MPI communicators name it.
 * Destroying one is collective, so none is evicted before the context ends. Destroying or aborting it also waits, with
 * no limit, until every graph that uses it is destroyed. So one that has been captured is left to the process. */
#ifndef HALYARD_DETAIL_TRANSPORT_CCL_H
#define HALYARD_DETAIL_TRANSPORT_CCL_H

#include "../../space.h"
#include "../memory/executor.h"
#include "ccl_table.h"
#include "sparse.h"

typedef struct hy_impl_ccl_comm {
    uint64_t key;    /* of the contexts, in rank order */
    void *comm;      /* NULL if it could not be made, or was aborted */
    int64_t started; /* transfers of collectives */
    int in_graphs;
} hy_impl_ccl_comm;

typedef struct hy_impl_ccl {
    hy_impl_ccl_table table;
    hy_impl_lock lock; /* one thread at a time drives the library, or changes `comms` */
    /* The library needs one order of operations across all its communicators. */
    hy_impl_queue queue;
    int connecting; /* a halo's creation has its turn on all ranks, and so will pass it on */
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

/* With the device selected. Comes before hy_impl_ccl_run, and if that may connect, before the peers are told to go
 * ahead: nothing recalls a rank that waits in NCCL for one that has failed. */
static inline hy_status hy_impl_ccl_check(const hy_impl_executor *exec, int64_t index) {
    hy_impl_ccl *ccl = exec->log->ctx->ccl;
    hy_impl_take_lock(exec->log, &ccl->lock);
    void *comm = ccl->comms.at[index].comm;
    const int code = comm ? ccl->table.health(ccl->table.self, comm) : 0;
    hy_status status = hy_impl_ccl_status(exec->log, ccl, code, "work queued earlier");
    if (status == HY_OK && !ccl->last_event)
        status = hy_impl_gpu_event_create(exec->log, exec->device, &ccl->last_event);
    hy_impl_unlock(&ccl->lock);
    return status;
}

/* With the lock. The host's order is not enough: kernels of two communicators that run at once can deadlock, so a
 * stream follows the one before. Within a communicator the library does that, and a graph has its own order. */
static inline hy_status hy_impl_ccl_queue(const hy_impl_executor *exec, hy_impl_ccl_comm *entry,
                                          const hy_impl_primitive *calls, int count, const char *name) {
    hy_impl_log *log = exec->log;
    hy_impl_ccl *ccl = log->ctx->ccl;
    void *comm = entry->comm, *stream = exec->stream;
    entry->in_graphs |= exec->captures;
    if (!exec->captures) {
        if (comm != ccl->last_comm && (stream != ccl->last_stream || !hy_impl_stream_is_one(stream)))
            HY_IMPL_TRY(hy_impl_gpu_stream_follow(log, exec->device, stream, ccl->last_event));
        ccl->last_comm = comm;
        ccl->last_stream = stream;
    }
    HY_IMPL_TRY(hy_impl_ccl_status(log, ccl, ccl->table.run(ccl->table.self, comm, calls, count, stream), name));
    return exec->captures ? HY_OK : hy_impl_gpu_event_record(log, exec->device, ccl->last_event, stream);
}

/* Queues calls as one group, with the context's first device selected. `transfers` is 1 for a collective's. */
static inline hy_status hy_impl_ccl_run(const hy_impl_executor *exec, int64_t index, const hy_impl_primitive *calls,
                                        int64_t count, int transfers, const char *name) {
    hy_impl_ccl *ccl = exec->log->ctx->ccl;
    hy_impl_take_lock(exec->log, &ccl->lock);
    hy_impl_ccl_comm *entry = &ccl->comms.at[index];
    const int aborted = !entry->comm;
    entry->started += transfers;
    const hy_status status = !aborted && count > 0 ? hy_impl_ccl_queue(exec, entry, calls, (int)count, name) : HY_OK;
    hy_impl_unlock(&ccl->lock);
    if (aborted)
        return HY_IMPL_FAIL(exec->log, HY_ERR_DEVICE,
                            "NCCL was aborted for these ranks when a round failed; create this object again, and it "
                            "will go without NCCL");
    return status;
}

/* The transfers that collectives have started on a communicator, or -1 once it is aborted. */
static inline int64_t hy_impl_ccl_started(hy_impl_log *log, int64_t index) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    hy_impl_take_lock(log, &ccl->lock);
    const int64_t started = ccl->comms.at[index].comm ? ccl->comms.at[index].started : -1;
    hy_impl_unlock(&ccl->lock);
    return started;
}

/* After a round that some ranks have queued and others have not. Its kernels would otherwise block their streams for
 * good, or meet those of a later round. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_abort(hy_impl_log *log, const hy_impl_device *device, int64_t index) {
    hy_impl_ccl *ccl = log->ctx->ccl;
    int previous = 0;
    HY_IMPL_TRY(hy_impl_gpu_enter(log, device, &previous));
    hy_impl_take_lock(log, &ccl->lock);
    hy_impl_ccl_comm *entry = &ccl->comms.at[index];
    const int code = entry->comm && !entry->in_graphs ? ccl->table.destroy(ccl->table.self, entry->comm, 1) : 0;
    entry->comm = NULL;
    hy_impl_unlock(&ccl->lock);
    return hy_impl_gpu_leave(log, device, previous, hy_impl_ccl_status(log, ccl, code, "abort"));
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
        hy_impl_say(log, HY_OK, "NCCL could not be set up (%s), so device data goes without it",
                    table->describe(table->self, code));
    if (failed || status != HY_OK)
        *comm = NULL;
    return hy_impl_gpu_leave(log, device, previous, status);
}

/* Collective. Sets *index, the communicator's place in the context, on every rank or on none, and then says why not.
 * Objects hold that index, since any of them may abort the communicator. `device` is the agreed one, or NULL. */
HY_IMPL_COLD static inline hy_status hy_impl_ccl_acquire(hy_impl_log *log, const hy_impl_group *group,
                                                         const hy_impl_device *device, int64_t *index,
                                                         const char **why_not) {
    hy_impl_ccl *ccl = HY_IMPL_ACQUIRE(&log->ctx->ccl);
    hy_impl_ccl_comm entry = {0, NULL, 0, 0};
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
    const int aborted = !missing && !ccl->comms.at[k].comm; /* perhaps by this rank alone */
    /* Room for as many as there could be threads making one at once. */
    const hy_status room = HY_IMPL_RESERVE(log, ccl->comms, ccl->comms.count + HY_MAX_THREADS);
    hy_impl_unlock(&ccl->lock);
    HY_IMPL_TRY(hy_impl_agree(log, group->comm, room));
    int64_t votes[2] = {missing, aborted};
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, votes, 2, MPI_MAX));
    *why_not = "NCCL could not make a communicator, or it was aborted";
    if (!votes[0] && !votes[1])
        *index = k;
    if (votes[1] || !votes[0])
        return HY_OK;
    HY_IMPL_TRY(hy_impl_ccl_create(log, group, device, &entry.comm));
    hy_impl_take_lock(log, &ccl->lock);
    if (entry.comm)
        *index = ccl->comms.count;
    ccl->comms.at[ccl->comms.count++] = entry;
    hy_impl_unlock(&ccl->lock);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_ccl_shut_down(hy_context *ctx) {
    hy_impl_ccl *ccl = ctx->ccl;
    hy_status status = HY_OK;
    for (int64_t k = 0; ccl && k < ccl->comms.count; ++k) {
        int previous = 0;
        if (!ccl->comms.at[k].comm || ccl->comms.at[k].in_graphs)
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
