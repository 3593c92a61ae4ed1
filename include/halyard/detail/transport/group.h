/* A group is what the context caches for one of the user's communicators: a private duplicate, its nodes, and the tags
 * in use. It hangs on the communicator as an attribute, and lives as long as that or any object made on it. */
#ifndef HALYARD_DETAIL_TRANSPORT_GROUP_H
#define HALYARD_DETAIL_TRANSPORT_GROUP_H

#include "../base/object.h"
#include "agree.h"

/* Each object has an id, and with it an equal share of half of MPI's tags, within these bounds. Those of id 0 serve
 * set-up. The rest are for the local clones of the first ids. */
#define HY_IMPL_LEAST_TAGS 4
#define HY_IMPL_MOST_TAGS 128
#define HY_IMPL_CLONE_TAGS 16
#define HY_IMPL_CLONES 64
#define HY_IMPL_ID_WORDS 128
#define HY_IMPL_MASK_WORDS 16

/* An object's line in the report. */
typedef struct hy_impl_record {
    char name[HY_IMPL_NAME_BYTES];
    hy_stats stats;
    unsigned transports;
} hy_impl_record;

/* The reductions behind the report, and the numbers that they take of each record. */
#define HY_IMPL_TOTALLING 3
#define HY_IMPL_TOTALS 6

typedef struct hy_impl_group {
    struct hy_impl_group *next;
    MPI_Comm user;                /* valid while `attached` */
    MPI_Comm comm, node, leaders; /* `leaders` joins the first rank of each node, if there are several */
    int attached, objects;
    int spoiled;     /* messages of a broken halo may yet come */
    int out_of_step; /* this rank gave up a migration to any rank, so its collective calls no longer match */
    int rank, size;
    int node_index, nodes, node_rank, node_size;
    int *node_ranks;           /* ascending */
    uint64_t *node_identities; /* of their contexts */
    int cpu_sharers;
    int64_t created;
    uint64_t ids[HY_IMPL_ID_WORDS]; /* a bit for each object */
    HY_IMPL_VECTOR(hy_impl_record) records;
    hy_impl_numbers totals; /* of the records, over all ranks */
    MPI_Request totalling[HY_IMPL_TOTALLING];
    hy_impl_requests reporting; /* those, once they are started */
} hy_impl_group;

static inline hy_status hy_impl_group_in_step(hy_impl_log *log, const hy_impl_group *group) {
    return group->out_of_step
               ? HY_IMPL_FAIL(log, HY_ERR_STATE,
                              "a migration to any rank was given up on this communicator; use a duplicate of it")
               : HY_OK;
}

/* The rank's place in `node_ranks`, or -1 if it is on another node. */
static inline int hy_impl_group_node_rank(const hy_impl_group *group, int rank) {
    int low = 0;
    for (int high = group->node_size; high - low > 1;) {
        const int middle = (low + high) / 2;
        *(group->node_ranks[middle] <= rank ? &low : &high) = middle;
    }
    return group->node_ranks[low] == rank ? low : -1;
}

/* MPI calls this when the user frees the communicator. It runs inside MPI, so it leaves the rest to a later sweep. */
static inline int hy_impl_group_detach(MPI_Comm comm, int key, void *value, void *extra) {
    (void)comm, (void)key, (void)extra;
    HY_IMPL_RELEASE(&((hy_impl_group *)value)->attached, 0); /* MPI's last touch of the group */
    return MPI_SUCCESS;
}

/* Collective. Takes `split_lock` on every rank at once. A thread that makes a communicator can keep the others out of
 * MPI, and MPI orders such calls; if ranks let different threads in first, none would come out. All ranks must be known
 * to be here, so that the lock is never held for one that has yet to come. */
HY_IMPL_COLD static inline hy_status hy_impl_take_split_lock(hy_impl_log *log, MPI_Comm comm) {
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "other threads to finish creating their objects");
    waiter.no_deadline = 1;
    for (int attempt = 0;; ++attempt) {
        const int taken = hy_impl_try_lock(&log->ctx->split_lock);
        int64_t votes[2] = {taken, (int64_t)(hy_impl_hash((uintptr_t)&waiter, (uint64_t)(hy_impl_now() * 1e9)) >> 1)};
        const hy_status status = hy_impl_vote(log, comm, votes, 2, MPI_MIN);
        if (status == HY_OK && votes[0])
            return HY_OK;
        if (taken)
            hy_impl_unlock(&log->ctx->split_lock);
        HY_IMPL_TRY(status);
        /* The ranks of a group pause alike, and rival groups differently. */
        const double until = hy_impl_now() + 1e-6 * (double)(votes[1] % (100 << hy_impl_min(attempt, 10)));
        while (hy_impl_now() < until)
            HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
}

HY_IMPL_COLD static inline hy_status hy_impl_comm_idup(hy_impl_log *log, MPI_Comm comm, MPI_Comm *copy) {
    HY_IMPL_TOGETHER(log, MPI_Comm_idup(comm, copy, &request));
    return HY_OK;
}

/* Collective, but for ranks where `comm` is MPI_COMM_NULL. */
HY_IMPL_COLD static inline hy_status hy_impl_comm_duplicate(hy_impl_log *log, MPI_Comm comm, MPI_Comm *out) {
    MPI_Comm copy = MPI_COMM_NULL;
    if (comm == MPI_COMM_NULL)
        return HY_OK;
    int64_t here = 1;
    HY_IMPL_TRY(hy_impl_vote(log, comm, &here, 1, MPI_MIN));
    HY_IMPL_TRY(hy_impl_take_split_lock(log, comm));
    const hy_status status = hy_impl_comm_idup(log, comm, &copy);
    hy_impl_unlock(&log->ctx->split_lock);
    HY_IMPL_TRY(status);
    *out = copy;
    return HY_IMPL_MPI(log, MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN));
}

HY_IMPL_COLD static inline hy_status hy_impl_comm_free(hy_impl_log *log, MPI_Comm *comm) {
    return *comm == MPI_COMM_NULL ? HY_OK : HY_IMPL_MPI(log, MPI_Comm_free(comm));
}

HY_IMPL_COLD static inline hy_status hy_impl_group_free(hy_impl_log *log, hy_impl_group *group) {
    hy_status status = HY_OK;
    if (HY_IMPL_ACQUIRE(&group->attached))
        status = HY_IMPL_MPI(log, MPI_Comm_delete_attr(group->user, log->ctx->group_key));
    hy_impl_keep_first(&status, hy_impl_comm_free(log, &group->leaders));
    hy_impl_keep_first(&status, hy_impl_comm_free(log, &group->node));
    /* MPI would give a freed communicator's place to a new one, and deliver the stray messages there. */
    if (!group->spoiled)
        hy_impl_keep_first(&status, hy_impl_comm_free(log, &group->comm));
    free(group->node_ranks);
    free(group->node_identities);
    free(group->records.at);
    if (group->reporting.count == 0) /* else MPI has failed, and may still write there */
        free(group->totals.at);
    free(group);
    return status;
}

/* Sets up to 64 * HY_IMPL_MASK_WORDS bits, and returns how many; 0 if the machine has more CPUs than that. */
HY_IMPL_COLD static inline int hy_impl_cpu_mask(uint64_t *mask) {
    int cpus = 0;
    memset(mask, 0, HY_IMPL_MASK_WORDS * sizeof *mask);
    if (hy_impl_get_affinity(0, HY_IMPL_MASK_WORDS * sizeof *mask, mask) == 0)
        for (int k = 0; k < HY_IMPL_MASK_WORDS; ++k)
            cpus += __builtin_popcountll(mask[k]);
    return cpus;
}

/* While `node` is still the real one. */
HY_IMPL_COLD static inline hy_status hy_impl_group_count_sharers(hy_impl_log *log, hy_impl_group *group) {
    uint64_t mine[HY_IMPL_MASK_WORDS];
    void *block = NULL;
    (void)hy_impl_cpu_mask(mine);
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->node_size, sizeof mine, &block));
    const uint64_t *all = (const uint64_t *)block;
    const hy_status status = hy_impl_gather(log, group->node, mine, block, (int)sizeof mine);
    for (int rank = 0; rank < group->node_size; ++rank) {
        uint64_t common = rank == group->node_rank;
        for (int k = 0; k < HY_IMPL_MASK_WORDS; ++k)
            common |= mine[k] & all[rank * HY_IMPL_MASK_WORDS + k];
        group->cpu_sharers += common != 0;
    }
    free(block);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_group_place(hy_impl_log *log, hy_impl_group *group) {
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_rank(group->node, &group->node_rank)));
    return HY_IMPL_MPI(log, MPI_Comm_size(group->node, &group->node_size));
}

/* Collective, with `split_lock`. */
HY_IMPL_COLD static inline hy_status hy_impl_group_split(hy_impl_log *log, hy_impl_group *group, int64_t per_node) {
    void *ranks = NULL, *identities = NULL;
    HY_IMPL_TRY(HY_IMPL_MPI(
        log, MPI_Comm_split_type(group->comm, MPI_COMM_TYPE_SHARED, group->rank, MPI_INFO_NULL, &group->node)));
    HY_IMPL_TRY(hy_impl_group_place(log, group));
    HY_IMPL_TRY(hy_impl_group_count_sharers(log, group));
    if (per_node > 0) {
        MPI_Comm real = group->node;
        hy_status status =
            HY_IMPL_MPI(log, MPI_Comm_split(real, (int)(group->node_rank / per_node), group->rank, &group->node));
        if (status == HY_OK)
            status = hy_impl_comm_free(log, &real);
        HY_IMPL_TRY(status);
        HY_IMPL_TRY(hy_impl_group_place(log, group));
    }
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->node_size, sizeof(int), &ranks));
    group->node_ranks = (int *)ranks;
    HY_IMPL_TRY(hy_impl_gather(log, group->node, &group->rank, ranks, (int)sizeof(int)));
    HY_IMPL_TRY(hy_impl_calloc_together(log, group->comm, group->node_size, sizeof(uint64_t), &identities));
    group->node_identities = (uint64_t *)identities;
    HY_IMPL_TRY(hy_impl_gather(log, group->node, &log->ctx->identity, identities, (int)sizeof(uint64_t)));

    int place[2] = {0, 1};
    if (group->node_size < group->size) {
        HY_IMPL_TRY(HY_IMPL_MPI(
            log, MPI_Comm_split(group->comm, group->node_rank == 0 ? 0 : MPI_UNDEFINED, group->rank, &group->leaders)));
        if (group->node_rank == 0) {
            HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_rank(group->leaders, &place[0])));
            HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_size(group->leaders, &place[1])));
        }
        HY_IMPL_TRY(hy_impl_spread(log, group->node, place, (int)sizeof place, 0));
    }
    group->node_index = place[0];
    group->nodes = place[1];
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_group_build(hy_impl_log *log, hy_impl_group *group) {
    int64_t per_node = log->ctx->log.options.ranks_per_node;
    HY_IMPL_TRY(hy_impl_comm_duplicate(log, group->user, &group->comm));
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, &per_node, 1, MPI_MAX));
    HY_IMPL_TRY(hy_impl_take_split_lock(log, group->comm));
    const hy_status status = hy_impl_group_split(log, group, per_node);
    hy_impl_unlock(&log->ctx->split_lock);
    HY_IMPL_TRY(status);
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_set_attr(group->user, log->ctx->group_key, group)));
    group->attached = 1;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_refuse_thread(hy_impl_log *log) {
    return HY_IMPL_FAIL(log, HY_ERR_THREAD,
                        "the call needs MPI, which only the main thread may call (%s); make it there",
                        log->ctx->election_reason);
}

/* Collective. Sets the log's rank. The group lasts at least as long as `comm`. */
HY_IMPL_COLD static inline hy_status hy_impl_group_of(hy_impl_log *log, MPI_Comm comm, hy_impl_group **out) {
    hy_context *ctx = log->ctx;
    void *block = NULL;
    int found = 0, inter = 0;
    if (!hy_impl_may_call_mpi(ctx))
        return hy_impl_refuse_thread(log);
    if (comm != MPI_COMM_NULL)
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_test_inter(comm, &inter)));
    if (comm == MPI_COMM_NULL || inter)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the communicator is %s; pass an intracommunicator",
                            inter ? "an intercommunicator" : "MPI_COMM_NULL");
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_rank(comm, &log->rank)));
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_get_attr(comm, ctx->group_key, &block, &found)));
    if (!found)
        HY_IMPL_TRY(hy_impl_calloc_together(log, comm, 1, sizeof(hy_impl_group), &block));
    hy_impl_group *group = *out = (hy_impl_group *)block;
    if (found)
        return HY_OK;

    group->user = comm;
    group->comm = group->node = group->leaders = MPI_COMM_NULL;
    group->rank = log->rank;
    group->ids[0] = 1; /* the tags of set-up */
    hy_status status = HY_IMPL_MPI(log, MPI_Comm_size(comm, &group->size));
    if (status == HY_OK)
        status = hy_impl_group_build(log, group);
    if (status != HY_OK) {
        *out = NULL;
        (void)hy_impl_group_free(log, group); /* the first failure is the one to return */
        return status;
    }
    hy_impl_take_lock(&ctx->log, &ctx->objects_lock);
    hy_impl_group **link = &ctx->groups;
    while (*link)
        link = &(*link)->next;
    *link = group;
    hy_impl_unlock(&ctx->objects_lock);
    return HY_OK;
}

#endif
