/* The one way to wait: spin briefly, then advance the context's other work and yield, and say so if it lasts. */
#ifndef HALYARD_DETAIL_BASE_WAIT_H
#define HALYARD_DETAIL_BASE_WAIT_H

#include "vector.h"

/* At the end, so that one pass issues a line of collectives in their order. */
static inline void hy_impl_agenda_add(hy_context *ctx, hy_impl_chore *chore) {
    hy_impl_take_lock(&ctx->agenda_lock);
    hy_impl_chore **link = &ctx->agenda;
    while (*link)
        link = &(*link)->next;
    chore->next = NULL;
    HY_IMPL_POKE(link, chore); /* the head is read outside the lock, as a hint */
    hy_impl_unlock(&ctx->agenda_lock);
}

/* Afterwards no other thread is advancing the chore. */
static inline void hy_impl_agenda_remove(hy_context *ctx, const hy_impl_chore *chore) {
    hy_impl_take_lock(&ctx->agenda_lock);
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
        hy_impl_take_lock(&ctx->agenda_lock);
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
    if (!hy_impl_may_call_mpi(ctx) || ctx->pulse == MPI_COMM_NULL || !hy_impl_try_lock(&ctx->mpi_lock))
        return HY_OK;
    return hy_impl_mpi_leave(voice, MPI_Test(&ctx->beat, &found, MPI_STATUS_IGNORE), "MPI_Test");
}

/* With a CPU for every thread, a wait yields only this often: a system call between polls slows MPI's transfers. */
#define HY_IMPL_YIELD_SECONDS 50e-6

typedef struct hy_impl_waiter {
    hy_impl_voice *voice;
    /* What is awaited: a constant, or else what `explain` says of `subject`. With neither, another thread of the team
     * is in charge, and this one only yields. */
    const char *awaited;
    void (*explain)(void *subject, hy_impl_text *text);
    void *subject;
    int patient; /* the deadline does not apply, because what is awaited cannot be called off */
    int quiet;   /* a teammate prints the messages */
    int aloof;   /* it advances nothing, since that could block while others wait for this thread */
    int spins, warned;
    double start, yielded;
} hy_impl_waiter;

static inline hy_impl_waiter hy_impl_waiter_for(hy_impl_voice *voice, const char *awaited) {
    const hy_impl_waiter waiter = {voice, awaited, NULL, NULL, 0, 0, 0, 0, 0, 0, 0};
    return waiter;
}

HY_IMPL_COLD static inline void hy_impl_say_waiting(const hy_impl_waiter *waiter, hy_status status, double seconds) {
    hy_impl_text text;
    hy_impl_text_clear(&text);
    if (waiter->explain)
        waiter->explain(waiter->subject, &text);
    else
        hy_impl_text_add(&text, "%s", waiter->awaited);
    const int64_t round = !waiter->explain && waiter->voice->round ? waiter->voice->round(waiter->voice) : 0;
    if (round > 0)
        hy_impl_text_add(&text, " in round %lld", (long long)round);
    hy_impl_say(waiter->voice, status, "%s %.3g s for %s; check that every rank and thread makes the same calls",
                status == HY_OK ? "still waiting after" : "gave up at the deadline after waiting", seconds, text.line);
}

static inline hy_status hy_impl_wait_long(hy_impl_waiter *waiter) {
    const hy_options *options = &waiter->voice->options;
    const double now = hy_impl_now();
    if (waiter->start <= 0)
        waiter->start = waiter->yielded = now;
    const double seconds = now - waiter->start;
    if (waiter->awaited || waiter->explain) {
        if (!waiter->aloof)
            HY_IMPL_TRY(hy_impl_progress(waiter->voice));
        if (!waiter->patient && options->deadline_seconds > 0 && seconds > options->deadline_seconds) {
            if (!waiter->quiet)
                hy_impl_say_waiting(waiter, HY_ERR_TIMEOUT, seconds);
            return HY_ERR_TIMEOUT;
        }
        if (!waiter->warned && !waiter->quiet && options->warn_seconds > 0 && seconds > options->warn_seconds) {
            waiter->warned = 1;
            hy_impl_say_waiting(waiter, HY_OK, seconds);
        }
    }
    /* Sleeping slows a transfer that needs polling, so it starts only when few could still be running. */
    const struct timespec nap = {0, 20000};
    if (seconds > 0.1) {
        (void)hy_impl_nanosleep(&nap, NULL);
    } else if (HY_IMPL_PEEK(&waiter->voice->crowded) || now - waiter->yielded > HY_IMPL_YIELD_SECONDS) {
        (void)sched_yield();
        waiter->yielded = now;
    } else {
        waiter->spins = 0;
    }
    return HY_OK;
}

/* One step of a loop that polls for something. */
static inline hy_status hy_impl_wait(hy_impl_waiter *waiter) {
    if (waiter->spins >= (HY_IMPL_PEEK(&waiter->voice->crowded) ? 4 : 128))
        return hy_impl_wait_long(waiter);
    ++waiter->spins;
    hy_impl_relax();
    return HY_OK;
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
