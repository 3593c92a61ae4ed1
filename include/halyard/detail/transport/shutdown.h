/* The end of a context, in order: objects, the report, NCCL, communicators, pools, devices. */
#ifndef HALYARD_DETAIL_TRANSPORT_SHUTDOWN_H
#define HALYARD_DETAIL_TRANSPORT_SHUTDOWN_H

#include "ccl.h"
#include "lifecycle.h"

/* Collective over the group; its first rank prints. */
HY_IMPL_COLD static inline hy_status hy_impl_report_line(hy_context *ctx, const hy_impl_group *group,
                                                         const hy_impl_record *record) {
    static const char *const stores[] = {"plain", "plain", "tiled", "streaming"};
    const hy_stats *stats = &record->stats;
    const int64_t pack = (int64_t)(stats->pack_seconds * 1e6), wait = (int64_t)(stats->wait_seconds * 1e6);
    int64_t sums[3] = {stats->bytes, pack, wait}, transports = record->transports;
    int64_t slowest[2] = {pack << 24 | group->rank, wait << 24 | group->rank};
    hy_impl_voice voice = ctx->voice;
    voice.rank = group->rank;
    memcpy(voice.name, record->name, sizeof voice.name);
    HY_IMPL_TRY(hy_impl_vote(&voice, group->comm, sums, 3, MPI_SUM));
    HY_IMPL_TRY(hy_impl_vote(&voice, group->comm, slowest, 2, MPI_MAX));
    HY_IMPL_TRY(hy_impl_vote(&voice, group->comm, &transports, 1, MPI_BOR));
    if (group->rank != 0)
        return HY_OK;

    hy_impl_text text;
    hy_impl_text_clear(&text);
    hy_impl_text_add(&text, "report: %lld calls, %lld bytes from %d ranks, transport", (long long)stats->rounds,
                     (long long)sums[0], group->size);
    for (int via = HY_VIA_SELF, named = 0; transports >> via != 0; ++via)
        if (transports >> via & 1)
            hy_impl_text_add(&text, "%s %s", named++ ? " +" : "", hy_transport_name((hy_transport)via));
    if (transports >> HY_VIA_SELF == 0)
        hy_impl_text_add(&text, " none");
    for (int k = 0; k < 2; ++k)
        hy_impl_text_add(&text, "; %s %.6f s on average, %.6f s on the slowest rank, %d", k ? "waiting" : "packing",
                         1e-6 * (double)sums[k + 1] / group->size, 1e-6 * (double)(slowest[k] >> 24),
                         (int)(slowest[k] & 0xffffff));
    if (stats->threads > 0)
        hy_impl_text_add(&text, "; %s stores on %d thread%s%s%s%s", stores[stats->stores], stats->threads,
                         stats->threads == 1 ? "" : "s", stats->splits ? ", short MPI messages" : "",
                         stats->datatypes ? ", MPI datatypes" : "", stats->tuned ? " (tuned)" : "");
    hy_impl_say(&voice, HY_OK, "%s", text.line);
    return HY_OK;
}

/* Every rank closes all its objects before it waits for any, so the waits cannot form a cycle. */
HY_IMPL_COLD static inline hy_status hy_impl_shut_down_objects(hy_context *ctx) {
    hy_status status = HY_OK;
    for (hy_impl_object *object = ctx->objects; object; object = object->next) {
        if (hy_impl_object_in_flight(object)) {
            hy_impl_say(&object->voice, HY_OK, "MPI is being finalised while a round is in flight; end it first");
            hy_impl_object_break(object, HY_ERR_STATE);
        }
        hy_impl_object_retire(object);
        hy_impl_keep_first(&status, object->steps.close(object));
    }
    for (int parked = 0; parked < 2; ++parked) {
        for (hy_impl_object *object = parked ? ctx->parked : ctx->objects, *next = NULL; object; object = next) {
            hy_impl_waiter waiter =
                hy_impl_waiter_for(&object->voice, "its peers to take its last messages and let go");
            hy_status one = HY_OK;
            int settled = 0;
            while ((one = object->steps.settled(object, &settled)) == HY_OK && !settled && !object->broken &&
                   (one = hy_impl_wait(&waiter)) == HY_OK)
                continue;
            ctx->stranded |= !settled;
            hy_impl_keep_first(&status, one);
            hy_impl_keep_first(&status, hy_impl_object_release(object));
            next = object->next;
            if (parked)
                free(object);
        }
    }
    ctx->parked = NULL;
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_shut_down_mpi(hy_context *ctx) {
    hy_impl_voice *voice = &ctx->voice;
    hy_status status = HY_OK;
    for (hy_impl_group *group = ctx->groups, *next = NULL; group; group = next) {
        next = group->next;
        for (int64_t k = 0; k < group->records.count && status == HY_OK; ++k)
            status = hy_impl_report_line(ctx, group, &group->records.at[k]);
        hy_impl_keep_first(&status, hy_impl_group_free(voice, group));
    }
    ctx->groups = NULL;
    hy_impl_keep_first(&status, hy_impl_ccl_shut_down(ctx));
    for (size_t k = 0; k < sizeof ctx->ops / sizeof(MPI_Op); ++k)
        if (ctx->ops[k] != MPI_OP_NULL)
            hy_impl_keep_first(&status, HY_IMPL_MPI(voice, MPI_Op_free(&ctx->ops[k])));
    if (ctx->pair_type != MPI_DATATYPE_NULL)
        hy_impl_keep_first(&status, HY_IMPL_MPI(voice, MPI_Type_free(&ctx->pair_type)));
    if (ctx->group_key != MPI_KEYVAL_INVALID)
        hy_impl_keep_first(&status, HY_IMPL_MPI(voice, MPI_Comm_free_keyval(&ctx->group_key)));
    if (ctx->beat != MPI_REQUEST_NULL) {
        hy_impl_keep_first(&status, HY_IMPL_MPI(voice, MPI_Cancel(&ctx->beat)));
        hy_impl_keep_first(&status, HY_IMPL_MPI(voice, MPI_Wait(&ctx->beat, MPI_STATUS_IGNORE)));
    }
    hy_impl_keep_first(&status, hy_impl_comm_free(voice, &ctx->pulse));
    return status;
}

/* Makes the context's last calls to MPI and the devices. MPI_Finalize leaves the user's blocks alone, since the program
 * may still use them. */
HY_IMPL_COLD static inline hy_status hy_impl_shut_down(hy_context *ctx, int keep_live_blocks) {
    hy_status status = hy_impl_shut_down_objects(ctx);
    hy_impl_keep_first(&status, hy_impl_shut_down_mpi(ctx));
    for (hy_space *space = ctx->host; space && !ctx->stranded; space = hy_impl_next_space(space))
        hy_impl_keep_first(&status, keep_live_blocks ? hy_impl_pool_shed(&ctx->voice, space, 0)
                                                     : hy_impl_pool_empty(&ctx->voice, space));
    for (const hy_impl_device *device = ctx->devices; device; device = device->next)
        hy_impl_keep_first(&status, hy_impl_gpu_stream_destroy(&ctx->voice, device, device->stream));
    ctx->closed = 1;
    return status;
}

/* What is left after that: host memory alone. */
HY_IMPL_COLD static inline void hy_impl_free_spaces(hy_context *ctx) {
    for (hy_space *space = ctx->host; space; space = hy_impl_next_space(space))
        (void)hy_impl_pool_empty(&ctx->voice, space); /* a closed context calls nothing that can fail */
    for (hy_impl_device *device = ctx->devices, *next = NULL; device; device = next) {
        next = device->next;
        hy_impl_device_free(device);
    }
    hy_impl_segment_seal(&ctx->shared->heap.file);
    free(ctx->shared);
    free(ctx->host);
    ctx->host = ctx->shared = NULL;
    ctx->devices = NULL;
}

#endif
