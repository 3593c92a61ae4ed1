/* The report. The ranks total a group's records as soon as each is done with the group, without waiting for each other,
 * so that its communicators can go. The group's first rank keeps the lines until the context ends. */
#ifndef HALYARD_DETAIL_TRANSPORT_REPORT_H
#define HALYARD_DETAIL_TRANSPORT_REPORT_H

#include "group.h"

typedef struct hy_impl_report_line {
    struct hy_impl_report_line *next;
    char name[HY_IMPL_NAME_BYTES];
    char text[384];
} hy_impl_report_line;

/* `totals` holds three sums for each record, then two maxima for each, then the transports of each. */
HY_IMPL_COLD static inline hy_status hy_impl_report_start(hy_impl_log *log, hy_impl_group *group) {
    const int64_t count = group->records.count;
    if (count == 0 || group->reporting.at)
        return HY_OK;
    int64_t *const parts[HY_IMPL_TOTALLING] = {group->totals.at, group->totals.at + 3 * count,
                                               group->totals.at + 5 * count};
    const MPI_Op ops[HY_IMPL_TOTALLING] = {MPI_SUM, MPI_MAX, MPI_BOR};
    for (int64_t k = 0; k < count; ++k) {
        const hy_impl_record *record = &group->records.at[k];
        parts[0][3 * k] = record->stats.bytes;
        for (int time = 0; time < 2; ++time) {
            const int64_t micros = (int64_t)((time ? record->stats.wait_seconds : record->stats.pack_seconds) * 1e6);
            parts[0][3 * k + 1 + time] = micros;
            parts[1][2 * k + time] = micros << 24 | group->rank;
        }
        parts[2][k] = record->transports;
    }
    group->reporting.at = group->totalling;
    for (int k = 0; k < HY_IMPL_TOTALLING; ++k, ++group->reporting.count)
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Iallreduce(MPI_IN_PLACE, parts[k], (int)count * (3 - k), MPI_INT64_T, ops[k],
                                                    group->comm, &group->totalling[k])));
    return HY_OK;
}

HY_IMPL_COLD static inline void hy_impl_report_describe(const hy_impl_group *group, int64_t k, hy_impl_text *text) {
    static const char *const stores[] = {"plain", "plain", "tiled", "streaming"};
    const int64_t count = group->records.count, transports = group->totals.at[5 * count + k];
    const int64_t *sums = group->totals.at + 3 * k, *slowest = group->totals.at + 3 * count + 2 * k;
    const hy_stats *stats = &group->records.at[k].stats;
    hy_impl_text_add(text, "report: %lld calls, %lld bytes from %d ranks, transport", (long long)stats->rounds,
                     (long long)sums[0], group->size);
    for (int via = HY_VIA_SELF, named = 0; transports >> via != 0; ++via)
        if (transports >> via & 1)
            hy_impl_text_add(text, "%s %s", named++ ? " +" : "", hy_transport_name((hy_transport)via));
    if (transports >> HY_VIA_SELF == 0)
        hy_impl_text_add(text, " none");
    for (int time = 0; time < 2; ++time)
        hy_impl_text_add(text, "; %s %.6f s on average, %.6f s on the slowest rank, %d", time ? "waiting" : "packing",
                         1e-6 * (double)sums[time + 1] / group->size, 1e-6 * (double)(slowest[time] >> 24),
                         (int)(slowest[time] & 0xffffff));
    if (stats->threads > 0)
        hy_impl_text_add(text, "; %s stores on %d thread%s%s%s", stores[stats->stores], stats->threads,
                         stats->threads == 1 ? "" : "s", stats->splits ? ", short MPI messages" : "",
                         stats->tuned ? " (tuned)" : "");
}

/* For a group that has no objects, and will get none. Does not block. It is done when the group has no records left. */
HY_IMPL_COLD static inline hy_status hy_impl_report_advance(hy_context *ctx, hy_impl_group *group) {
    HY_IMPL_TRY(hy_impl_report_start(&ctx->log, group));
    HY_IMPL_TRY(hy_impl_requests_test(&ctx->log, &group->reporting));
    if (group->reporting.count > 0)
        return HY_OK;
    hy_status status = HY_OK;
    for (int64_t k = 0; k < group->records.count && group->rank == 0; ++k) {
        hy_impl_report_line *line = HY_IMPL_NEW(&ctx->log, hy_impl_report_line, 1);
        hy_impl_text text;
        status = line ? HY_OK : HY_ERR_MEMORY;
        if (!line)
            break;
        hy_impl_text_clear(&text);
        hy_impl_report_describe(group, k, &text);
        hy_impl_copy_text(line->text, sizeof line->text, text.line);
        memcpy(line->name, group->records.at[k].name, sizeof line->name);
        line->next = ctx->report;
        ctx->report = line;
    }
    group->records.count = 0;
    return status;
}

/* When the context ends. All totals are started before any is awaited, since ranks may list groups in any order. */
HY_IMPL_COLD static inline hy_status hy_impl_report_print(hy_context *ctx) {
    hy_status status = HY_OK;
    for (hy_impl_group *group = ctx->groups; group; group = group->next)
        hy_impl_keep_first(&status, hy_impl_report_start(&ctx->log, group));
    for (hy_impl_group *group = ctx->groups; group && status == HY_OK; group = group->next) {
        status = hy_impl_requests_wait(&ctx->log, group->totalling, group->reporting.count);
        if (status == HY_OK)
            status = hy_impl_report_advance(ctx, group);
    }
    hy_impl_report_line *oldest = NULL;
    while (ctx->report) {
        hy_impl_report_line *line = ctx->report;
        ctx->report = line->next;
        line->next = oldest;
        oldest = line;
    }
    hy_impl_log log = ctx->log;
    log.rank = 0;
    for (hy_impl_report_line *next = NULL; oldest; oldest = next) {
        next = oldest->next;
        memcpy(log.name, oldest->name, sizeof log.name);
        hy_impl_say(&log, HY_OK, "%s", oldest->text);
        free(oldest);
    }
    return status;
}

#endif
