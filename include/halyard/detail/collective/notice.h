/* A rank whose collective breaks, at its deadline or because MPI or the device failed, takes no further part. It gives
 * every other rank notice, and these look for one while they wait. On a node the notice is a word of shared memory.
 * Beyond it, it is an empty message to each rank, since a rank that has finished the round would pass nothing on. */
#ifndef HALYARD_DETAIL_COLLECTIVE_NOTICE_H
#define HALYARD_DETAIL_COLLECTIVE_NOTICE_H

#include "node_buffer.h"

/* Looking costs as much as a poll, so a wait does it only this often. */
#define HY_IMPL_NOTICE_POLLS 64

typedef struct hy_impl_notice {
    hy_impl_lock lock; /* any thread that waits may look */
    int known;         /* the other ranks know that the collective is broken, or have been given notice */
    int sender;        /* 1 + the rank that gave notice, or 0 */
} hy_impl_notice;

/* Notices go through the group's communicator, where no wait for data has to look past them. */
static inline int hy_impl_notice_tag(const hy_impl_object *object) {
    return object->id * object->log.ctx->tags;
}

/* Does what this thread may. It is called again for the rest. */
HY_IMPL_COLD static inline hy_status hy_impl_notice_give(hy_impl_object *object, hy_impl_notice *notice,
                                                         const hy_impl_node_buffer *node) {
    hy_impl_log *log = &object->log;
    const hy_impl_group *group = object->group;
    hy_status status = HY_OK;
    if (!HY_IMPL_PEEK(&object->broken) || HY_IMPL_PEEK(&notice->known) || HY_IMPL_PEEK(&notice->sender))
        return HY_OK;
    if (node->notice)
        HY_IMPL_POKE(node->notice, 1 + group->rank);
    if (!hy_impl_may_call_mpi(log->ctx))
        return HY_OK;
    HY_IMPL_POKE(&notice->known, 1);
    for (int rank = 0; rank < group->size; ++rank) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == group->rank || (node->notice && hy_impl_group_node_rank(group, rank) >= 0))
            continue;
        const hy_status sent =
            HY_IMPL_MPI(log, MPI_Isend(NULL, 0, MPI_BYTE, rank, hy_impl_notice_tag(object), group->comm, &request));
        hy_impl_keep_first(&status, sent == HY_OK ? HY_IMPL_MPI(log, MPI_Request_free(&request)) : sent);
    }
    return status;
}

/* Sets `sender` if a notice has come. */
static inline hy_status hy_impl_notice_look(hy_impl_object *object, hy_impl_notice *notice,
                                            const hy_impl_node_buffer *node) {
    hy_impl_log *log = &object->log;
    MPI_Comm comm = object->group->comm;
    const int tag = hy_impl_notice_tag(object);
    MPI_Status message;
    int found = 0;
    if (node->notice && HY_IMPL_PEEK(node->notice))
        HY_IMPL_POKE(&notice->sender, HY_IMPL_PEEK(node->notice));
    if (node->size == object->group->size || HY_IMPL_PEEK(&notice->sender) || !hy_impl_may_call_mpi(log->ctx) ||
        !hy_impl_try_lock(&notice->lock))
        return HY_OK;
    hy_status status = HY_IMPL_MPI(log, MPI_Iprobe(MPI_ANY_SOURCE, tag, comm, &found, &message));
    if (status == HY_OK && found) {
        status = HY_IMPL_MPI(log, MPI_Recv(NULL, 0, MPI_BYTE, message.MPI_SOURCE, tag, comm, MPI_STATUS_IGNORE));
        HY_IMPL_POKE(&notice->sender, 1 + message.MPI_SOURCE);
    }
    hy_impl_unlock(&notice->lock);
    return status;
}

/* Fails with HY_ERR_PEER if a notice has come. */
static inline hy_status hy_impl_notice_check(hy_impl_object *object, hy_impl_notice *notice,
                                             const hy_impl_node_buffer *node) {
    HY_IMPL_TRY(hy_impl_notice_look(object, notice, node));
    if (HY_IMPL_USUALLY(!HY_IMPL_PEEK(&notice->sender)))
        return HY_OK;
    return HY_IMPL_FAIL(&object->log, HY_ERR_PEER,
                        "rank %d gave up at its deadline, or because MPI or its device failed; see its message, and "
                        "destroy the collective",
                        HY_IMPL_PEEK(&notice->sender) - 1);
}

#endif
