/* Waiting for others while keeping MPI and the context's other rounds moving, up to the deadline. */
#ifndef HALYARD_DETAIL_BASE_WAIT_H
#define HALYARD_DETAIL_BASE_WAIT_H

#include "vector.h"

/* At the end, so that one pass issues a line of collectives in their order. */
static inline void hy_impl_agenda_add(hy_context *ctx, hy_impl_chore *chore) {
    hy_impl_take_lock(&ctx->voice, &ctx->agenda_lock);
    hy_impl_chore **link = &ctx->agenda;
    while (*link)
        link = &(*link)->next;
    chore->next = NULL;
    HY_IMPL_POKE(link, chore); /* the head is read outside the lock, as a hint */
    hy_impl_unlock(&ctx->agenda_lock);
}

/* Afterwards no other thread is advancing the chore. */
static inline void hy_impl_agenda_remove(hy_context *ctx, const hy_impl_chore *chore) {
    hy_impl_take_lock(&ctx->voice, &ctx->agenda_lock);
    hy_impl_chore **link = &ctx->agenda;
    while (*link && *link != chore)
        link = &(*link)->next;
    if (*link)
        HY_IMPL_POKE(link, chore->next);
    hy_impl_unlock(&ctx->agenda_lock);
}

/* Only a thread that holds no lock may `insist`; so a wait inside a chore does not come back here. */
static inline void hy_impl_agenda_run(hy_context *ctx, int insist) {
    if (HY_IMPL_USUALLY(!HY_IMPL_PEEK(&ctx->agenda)))
        return;
    if (insist)
        hy_impl_take_lock(&ctx->voice, &ctx->agenda_lock);
    else if (!hy_impl_try_lock(&ctx->agenda_lock))
        return;
    for (hy_impl_chore *chore = ctx->agenda; chore; chore = chore->next)
        chore->advance(chore->object);
    hy_impl_unlock(&ctx->agenda_lock);
}

/* MPI moves messages, the application's too, only while someone is inside it. */
static inline hy_status hy_impl_progress(hy_impl_voice *voice) {
    hy_context *ctx = voice->ctx;
    int found = 0;
    hy_impl_agenda_run(ctx, 0);
    /* The lock is taken at every thread level, since two threads may not test one request at once. */
    if (!hy_impl_may_call_mpi(ctx) || ctx->pulse == MPI_COMM_NULL || !hy_impl_try_lock(&ctx->mpi_lock))
        return HY_OK;
    const int code = MPI_Test(&ctx->beat, &found, MPI_STATUS_IGNORE);
    hy_impl_unlock(&ctx->mpi_lock);
    return hy_impl_mpi_status(voice, code, "MPI_Test");
}

/* Returns HY_ERR_TIMEOUT once the deadline has passed. */
static inline hy_status hy_impl_wait_deadline(const hy_impl_waiter *waiter, double now) {
    const double deadline = waiter->voice->options.deadline_seconds;
    if (waiter->patient || deadline <= 0 || now - waiter->start <= deadline)
        return HY_OK;
    hy_impl_text text;
    hy_impl_text_clear(&text);
    hy_impl_waiter_explain(waiter, now, &text);
    if (!waiter->quiet)
        hy_impl_say(waiter->voice, HY_ERR_TIMEOUT, "gave up at the deadline after waiting %s", text.line);
    return HY_ERR_TIMEOUT;
}

static inline hy_status hy_impl_wait_long(hy_impl_waiter *waiter) {
    if (!waiter->aloof)
        HY_IMPL_TRY(hy_impl_progress(waiter->voice));
    const double now = hy_impl_waiter_clock(waiter);
    HY_IMPL_TRY(hy_impl_wait_deadline(waiter, now));
    hy_impl_waiter_rest(waiter, now);
    return HY_OK;
}

/* One step of a loop that polls for another rank, a device or a teammate. */
static inline hy_status hy_impl_wait(hy_impl_waiter *waiter) {
    return hy_impl_waiter_spin(waiter) ? HY_OK : hy_impl_wait_long(waiter);
}

/* Empties the list once all its requests are complete. */
static inline hy_status hy_impl_requests_test(hy_impl_voice *voice, hy_impl_requests *requests) {
    int done = 0;
    while (requests->count > 0) {
        HY_IMPL_TRY(HY_IMPL_MPI(voice, MPI_Test(&requests->at[requests->count - 1], &done, MPI_STATUS_IGNORE)));
        if (!done)
            break;
        --requests->count;
    }
    return HY_OK;
}

/* For set-up. MPI cannot call off a collective, and would go on writing its buffers, so there is no deadline. */
HY_IMPL_COLD static inline hy_status hy_impl_requests_wait(hy_impl_voice *voice, MPI_Request *at, int64_t count) {
    hy_impl_requests requests = {at, count, count};
    hy_impl_waiter waiter = hy_impl_waiter_for(voice, "the other ranks of the communicator, in a collective call");
    waiter.patient = 1;
    for (;;) {
        HY_IMPL_TRY(hy_impl_requests_test(voice, &requests));
        if (requests.count == 0)
            return HY_OK;
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
}

#endif
