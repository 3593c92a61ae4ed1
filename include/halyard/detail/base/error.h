/* Messages, and the wrappers that turn a failed MPI call or allocation into one. */
#ifndef HALYARD_DETAIL_BASE_ERROR_H
#define HALYARD_DETAIL_BASE_ERROR_H

#include "waiter.h"

/* Reports an error, or with HY_OK a warning. `log` is NULL where a call was given no object. */
HY_IMPL_COLD HY_IMPL_PRINTF(3) static inline void hy_impl_say(hy_impl_log *log, hy_status status, const char *format,
                                                              ...) {
    hy_impl_text text;
    hy_impl_text_start(&text, log);
    const char *cause = text.line + text.used;
    va_list arguments;
    va_start(arguments, format);
    hy_impl_text_vadd(&text, format, arguments);
    va_end(arguments);

    if (log && log->ctx && status != HY_OK) {
        hy_impl_take_lock(log, &log->ctx->message_lock);
        hy_impl_copy_text(log->last, sizeof log->last, cause);
        hy_impl_copy_text(log->ctx->last_error, sizeof log->ctx->last_error, text.line);
        hy_impl_unlock(&log->ctx->message_lock);
    }
    hy_impl_text_print(&text, log, status);
}

/* A macro, so that compilers and analysers see which status comes back. */
#define HY_IMPL_FAIL(log, status, ...) (hy_impl_say(log, status, __VA_ARGS__), (status))

static inline hy_status hy_impl_null(hy_impl_log *log, const char *argument) {
    return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "`%s` is NULL; pass a valid pointer", argument);
}

static inline void hy_impl_mpi_select(hy_context *ctx, int entering) {
    void (*select)(hy_context *, int) = HY_IMPL_ACQUIRE(&ctx->select_for_mpi);
    if (select)
        select(ctx, entering);
}

/* Threads take turns in MPI only where it takes calls from any of them, but one at a time. */
static HY_IMPL_APART void hy_impl_mpi_guard(hy_impl_log *log, int entering) {
    if (entering && log->ctx->serialized)
        hy_impl_take_lock(log, &log->ctx->mpi_lock);
    hy_impl_mpi_select(log->ctx, entering);
    if (!entering && log->ctx->serialized)
        hy_impl_unlock(&log->ctx->mpi_lock);
}

static inline void hy_impl_mpi_lock(hy_impl_log *log) {
    if (HY_IMPL_RARELY(HY_IMPL_PEEK(&log->ctx->guards_mpi)))
        hy_impl_mpi_guard(log, 1);
}

static inline void hy_impl_mpi_unlock(hy_impl_log *log) {
    if (HY_IMPL_RARELY(HY_IMPL_PEEK(&log->ctx->guards_mpi)))
        hy_impl_mpi_guard(log, 0);
}

/* MPICH gives the cause in the last of several lines, so all are kept. */
HY_IMPL_COLD static inline void hy_impl_say_mpi(hy_impl_log *log, int code, const char *call) {
    char cause[MPI_MAX_ERROR_STRING + 1] = "";
    int length = 0;
    hy_impl_mpi_lock(log);
    if (MPI_Error_string(code, cause, &length) != MPI_SUCCESS)
        cause[0] = 0;
    hy_impl_mpi_unlock(log);
    for (char *at = cause; (at = strchr(at, '\n')) != NULL;)
        *at = ' ';
    hy_impl_say(log, HY_ERR_MPI, "%.*s failed with code %d (%s); see also the MPI library's own output",
                (int)strcspn(call, "("), call, code, cause);
}

static inline hy_status hy_impl_mpi_status(hy_impl_log *log, int code, const char *call) {
    if (HY_IMPL_USUALLY(code == MPI_SUCCESS))
        return HY_OK;
    hy_impl_say_mpi(log, code, call);
    return HY_ERR_MPI;
}

static inline hy_status hy_impl_mpi_leave(hy_impl_log *log, int code, const char *call) {
    hy_impl_mpi_unlock(log);
    return hy_impl_mpi_status(log, code, call);
}

/* Every MPI call goes through this, to be checked. It may hold a lock, so the call must not wait for a peer that could
 * be waiting for another thread of this rank. */
#define HY_IMPL_MPI(log, call) (hy_impl_mpi_lock(log), hy_impl_mpi_leave(log, call, #call))

HY_IMPL_COLD static inline void hy_impl_say_no_memory(hy_impl_log *log, int64_t bytes) {
    hy_impl_say(log, HY_ERR_MEMORY, "out of host memory for %lld bytes; free some, or use more nodes",
                (long long)bytes);
}

/* Zeroed memory for `count` items, never NULL for zero items. NULL has been reported as HY_ERR_MEMORY. */
HY_IMPL_COLD static inline void *hy_impl_calloc(hy_impl_log *log, int64_t count, size_t size) {
    const int64_t bytes = hy_impl_times(hy_impl_max(count, 1), (int64_t)size);
    void *block = bytes <= HY_IMPL_LIMIT ? calloc(1, (size_t)bytes) : NULL;
    if (!block)
        hy_impl_say_no_memory(log, bytes);
    hy_impl_ask_for_huge_pages(block, bytes); /* page faults would be much of the set-up of a long list */
    hy_impl_ask_for_small_pages(block, bytes);
    return block;
}

#define HY_IMPL_NEW(log, type, count) ((type *)hy_impl_calloc(log, count, sizeof(type)))

/* The same for one struct with members on lines of their own. */
HY_IMPL_COLD static inline void *hy_impl_calloc_lines(hy_impl_log *log, size_t size) {
    void *block = aligned_alloc(HY_IMPL_LINE, size);
    if (block)
        memset(block, 0, size);
    else
        hy_impl_say_no_memory(log, (int64_t)size);
    return block;
}

#endif
