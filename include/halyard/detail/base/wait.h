/* Waiting for others while keeping MPI and the context's other rounds moving, up to the deadline. */
#ifndef HALYARD_DETAIL_BASE_WAIT_H
#define HALYARD_DETAIL_BASE_WAIT_H

#include "vector.h"

/* At the end, so that one pass issues a line of collectives in their order. */
static inline void hy_impl_progress_list_add(hy_context *ctx, hy_impl_progress_item *progress_item) {
    hy_impl_take_lock(&ctx->log, &ctx->progress_lock);
    hy_impl_progress_item **link = &ctx->progress_list;
    while (*link)
        link = &(*link)->next;
    progress_item->next = NULL;
    HY_IMPL_POKE(link, progress_item); /* the head is read outside the lock, as a hint */
    hy_impl_unlock(&ctx->progress_lock);
}

/* Afterwards no other thread is advancing the progress item. */
static inline void hy_impl_progress_list_remove(hy_context *ctx, const hy_impl_progress_item *progress_item) {
    hy_impl_take_lock(&ctx->log, &ctx->progress_lock);
    hy_impl_progress_item **link = &ctx->progress_list;
    while (*link && *link != progress_item)
        link = &(*link)->next;
    if (*link)
        HY_IMPL_POKE(link, progress_item->next);
    hy_impl_unlock(&ctx->progress_lock);
}

/* Only a thread that holds no lock may `insist`; so a wait inside a progress item does not come back here. */
static inline void hy_impl_progress_list_run(hy_context *ctx, int insist) {
    if (HY_IMPL_USUALLY(!HY_IMPL_PEEK(&ctx->progress_list)))
        return;
    if (insist)
        hy_impl_take_lock(&ctx->log, &ctx->progress_lock);
    else if (!hy_impl_try_lock(&ctx->progress_lock))
        return;
    for (hy_impl_progress_item *progress_item = ctx->progress_list; progress_item; progress_item = progress_item->next)
        progress_item->advance(progress_item->object);
    hy_impl_unlock(&ctx->progress_lock);
}

/* MPI moves messages, the application's too, only while someone is inside it. */
static inline hy_status hy_impl_progress(hy_impl_log *log) {
    hy_context *ctx = log->ctx;
    int found = 0;
    hy_impl_progress_list_run(ctx, 0);
    /* The lock is taken at every thread level, since two threads may not test one request at once. */
    if (!hy_impl_may_call_mpi(ctx) || ctx->progress_comm == MPI_COMM_NULL || !hy_impl_try_lock(&ctx->mpi_lock))
        return HY_OK;
    hy_impl_mpi_select(ctx, 1);
    const int code = MPI_Test(&ctx->progress_request, &found, MPI_STATUS_IGNORE);
    hy_impl_mpi_select(ctx, 0);
    hy_impl_unlock(&ctx->mpi_lock);
    return hy_impl_mpi_status(log, code, "MPI_Test");
}

/* Returns HY_ERR_TIMEOUT once the deadline has passed. */
static inline hy_status hy_impl_wait_deadline(const hy_impl_waiter *waiter, double now) {
    const double deadline = waiter->log->options.deadline_seconds;
    if (waiter->no_deadline || deadline <= 0 || now - waiter->start <= deadline)
        return HY_OK;
    hy_impl_text text;
    hy_impl_text_clear(&text);
    hy_impl_waiter_explain(waiter, now, &text);
    if (!waiter->quiet)
        hy_impl_say(waiter->log, HY_ERR_TIMEOUT, "gave up at the deadline after waiting %s", text.line);
    return HY_ERR_TIMEOUT;
}

/* A peer may be held up by another round of this rank, if that has failed or its messages differ from those expected.
 * So a wait advances all rounds in flight this often. */
#define HY_IMPL_ADVANCE_SECONDS 1e-3

static inline void hy_impl_wait_advance_all(hy_impl_waiter *waiter, double now) {
    if (waiter->no_progress || now - waiter->advanced < HY_IMPL_ADVANCE_SECONDS)
        return;
    waiter->log->ctx->advance_all(waiter->log->ctx);
    waiter->advanced = now;
}

static inline hy_status hy_impl_wait_long(hy_impl_waiter *waiter) {
    if (waiter->holds_back) {
        const double now = hy_impl_waiter_clock(waiter);
        waiter->holds_back = now - waiter->start < HY_IMPL_ADVANCE_SECONDS;
    }
    if (!waiter->no_progress && !waiter->holds_back)
        HY_IMPL_TRY(hy_impl_progress(waiter->log));
    const double now = hy_impl_waiter_clock(waiter);
    hy_impl_wait_advance_all(waiter, now);
    HY_IMPL_TRY(hy_impl_wait_deadline(waiter, now));
    hy_impl_waiter_rest(waiter, now);
    return HY_OK;
}

/* One step of a loop that polls for another rank, a device or a teammate. */
static inline hy_status hy_impl_wait(hy_impl_waiter *waiter) {
    return hy_impl_waiter_spin(waiter) ? HY_OK : hy_impl_wait_long(waiter);
}

static inline hy_status hy_impl_request_test(hy_impl_log *log, MPI_Request *request, int *done) {
    return HY_IMPL_MPI(log, MPI_Test(request, done, MPI_STATUS_IGNORE));
}

HY_IMPL_COLD static inline hy_status hy_impl_request_free(hy_impl_log *log, MPI_Request *request) {
    return *request == MPI_REQUEST_NULL ? HY_OK : HY_IMPL_MPI(log, MPI_Request_free(request));
}

/* Empties the list once all its requests are complete. */
static inline hy_status hy_impl_requests_test(hy_impl_log *log, hy_impl_requests *requests) {
    int done = 0;
    while (requests->count > 0) {
        HY_IMPL_TRY(hy_impl_request_test(log, &requests->at[requests->count - 1], &done));
        if (!done)
            break;
        --requests->count;
    }
    return HY_OK;
}

/* For set-up. MPI cannot call off a collective, and would go on writing its buffers, so there is no deadline. */
HY_IMPL_COLD static inline hy_status hy_impl_requests_wait(hy_impl_log *log, MPI_Request *at, int64_t count) {
    hy_impl_requests requests = {at, count, count};
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "the other ranks of the communicator, in a collective call");
    waiter.no_deadline = 1;
    for (;;) {
        HY_IMPL_TRY(hy_impl_requests_test(log, &requests));
        if (requests.count == 0)
            return HY_OK;
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
}

#endif
