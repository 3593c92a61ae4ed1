/* The end of a context, in order: objects, the report, NCCL, communicators, pools, devices. */
#ifndef HALYARD_DETAIL_TRANSPORT_SHUTDOWN_H
#define HALYARD_DETAIL_TRANSPORT_SHUTDOWN_H

#include "ccl.h"
#include "lifecycle.h"

/* Every rank closes all its objects before it waits for any, so the waits cannot form a cycle. */
HY_IMPL_COLD static inline hy_status hy_impl_shut_down_objects(hy_context *ctx) {
    hy_status status = HY_OK;
    for (hy_impl_object *object = ctx->objects; object; object = object->next) {
        if (hy_impl_object_in_flight(object)) {
            hy_impl_say(&object->log, HY_OK, "MPI is being finalised while a round is in flight; end it first");
            hy_impl_object_break(object, HY_ERR_STATE);
        }
        hy_impl_object_retire(object);
        hy_impl_keep_first(&status, object->steps.close(object));
    }
    for (int parked = 0; parked < 2; ++parked) {
        for (hy_impl_object *object = parked ? ctx->parked : ctx->objects, *next = NULL; object; object = next) {
            hy_impl_waiter waiter = hy_impl_waiter_for(&object->log, "its peers to take its last messages and let go");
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
    hy_impl_log *log = &ctx->log;
    hy_status status = hy_impl_report_print(ctx);
    for (hy_impl_group *group = ctx->groups, *next = NULL; group; group = next) {
        next = group->next;
        hy_impl_keep_first(&status, hy_impl_group_free(log, group));
    }
    ctx->groups = NULL;
    hy_impl_keep_first(&status, hy_impl_ccl_shut_down(ctx));
    for (size_t k = 0; k < sizeof ctx->ops / sizeof(MPI_Op); ++k)
        if (ctx->ops[k] != MPI_OP_NULL)
            hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Op_free(&ctx->ops[k])));
    if (ctx->pair_type != MPI_DATATYPE_NULL)
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Type_free(&ctx->pair_type)));
    if (ctx->group_key != MPI_KEYVAL_INVALID)
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Comm_free_keyval(&ctx->group_key)));
    if (ctx->progress_request != MPI_REQUEST_NULL) {
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Cancel(&ctx->progress_request)));
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Wait(&ctx->progress_request, MPI_STATUS_IGNORE)));
    }
    hy_impl_keep_first(&status, hy_impl_comm_free(log, &ctx->progress_comm));
    return status;
}

/* Makes the context's last calls to MPI and the devices. MPI_Finalize leaves the user's blocks alone, since the program
 * may still use them. */
HY_IMPL_COLD static inline hy_status hy_impl_shut_down(hy_context *ctx, int keep_live_blocks) {
    ctx->closing = 1;
    hy_status status = hy_impl_shut_down_objects(ctx);
    hy_impl_keep_first(&status, hy_impl_shut_down_mpi(ctx));
    for (hy_space *space = ctx->host; space && !ctx->stranded; space = hy_impl_next_space(space))
        hy_impl_keep_first(&status, keep_live_blocks ? hy_impl_pool_shed(&ctx->log, space, 0)
                                                     : hy_impl_pool_empty(&ctx->log, space));
    for (const hy_impl_device *device = ctx->devices; device; device = device->next)
        hy_impl_keep_first(&status, hy_impl_gpu_stream_destroy(&ctx->log, device, device->stream));
    ctx->closed = 1;
    return status;
}

/* What is left after that: host memory alone. */
HY_IMPL_COLD static inline void hy_impl_free_spaces(hy_context *ctx, hy_space **remains) {
    for (hy_space *space = ctx->host; space; space = hy_impl_next_space(space))
        (void)hy_impl_pool_empty(&ctx->log, space); /* a closed context calls nothing that can fail */
    for (hy_impl_device *device = ctx->devices, *next = NULL; device; device = next) {
        next = device->next;
        hy_impl_device_free(device, remains);
    }
    hy_impl_segment_seal(&ctx->shared->heap.file);
    hy_impl_space_delete(ctx->shared, remains);
    hy_impl_space_delete(ctx->host, remains);
    ctx->host = ctx->shared = NULL;
    ctx->devices = NULL;
}

#endif
