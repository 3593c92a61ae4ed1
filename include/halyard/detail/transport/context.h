/* The calls of context.h. */
#ifndef HALYARD_DETAIL_TRANSPORT_CONTEXT_H
#define HALYARD_DETAIL_TRANSPORT_CONTEXT_H

#include "../../context.h"
#include "shutdown.h"

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while MPI still works. Failures have been reported, and
 * are no reason to fail MPI_Finalize. */
static inline int hy_impl_on_finalize(MPI_Comm comm, int key, void *value, void *extra) {
    hy_context *ctx = (hy_context *)value;
    (void)comm, (void)key, (void)extra;
    if (!ctx->closed && !hy_impl_in_child(ctx)) {
        (void)hy_impl_shut_down(ctx, 1);
        (void)HY_IMPL_MPI(&ctx->log, MPI_Comm_free_keyval(&ctx->finalize_key));
    }
    return MPI_SUCCESS;
}

HY_IMPL_COLD static inline hy_status hy_impl_read_environment(hy_context *ctx) {
    for (int k = 0; k < HY_IMPL_OPTIONS; ++k) {
        const hy_impl_option *row = hy_impl_option_at(k);
        const char *text = row->variable ? getenv(row->variable) : NULL;
        double value = 0;
        if (text && !hy_impl_option_parse(row, text, &value))
            return HY_IMPL_FAIL(&ctx->log, HY_ERR_ARGUMENT, "%s is \"%.40s\"; give %s", row->variable, text,
                                hy_impl_option_expects(row));
        hy_impl_option_set(&ctx->environment, row, value);
    }
    return HY_OK;
}

/* Under MPI_THREAD_SERIALIZED, Open MPI before 4.1.7 and 5.0.4 sets UCX up for a single thread. Its component stays
 * loaded only if it was chosen. From 5.0 it is usually built into libmpi, and only UCX itself shows, chosen or not. */
static inline int hy_impl_ucx_single_threaded(void) {
    int loaded = 0;
#if defined(OMPI_MAJOR_VERSION)
    const int version = OMPI_MAJOR_VERSION * 10000 + OMPI_MINOR_VERSION * 100 + OMPI_RELEASE_VERSION;
    FILE *maps = version < 40107 || (version >= 50000 && version < 50004) ? fopen("/proc/self/maps", "r") : NULL;
    char line[1024];
    while (maps && !loaded && fgets(line, sizeof line, maps))
        loaded = strstr(line, version < 50000 ? "mca_pml_ucx" : "libucp.") != NULL;
    if (maps)
        (void)fclose(maps);
#endif
    return loaded;
}

HY_IMPL_COLD static inline hy_status hy_impl_choose_election(hy_context *ctx) {
    int is_main = 0;
    HY_IMPL_TRY(HY_IMPL_MPI(&ctx->log, MPI_Query_thread(&ctx->thread_level)));
    HY_IMPL_TRY(HY_IMPL_MPI(&ctx->log, MPI_Is_thread_main(&is_main)));
    const char *main_only = NULL;
    if (ctx->thread_level < MPI_THREAD_SERIALIZED)
        main_only = "MPI's thread level is below MPI_THREAD_SERIALIZED";
    else if (ctx->log.options.main_thread == HY_ON)
        main_only = "the option main_thread is on";
    else if (ctx->thread_level == MPI_THREAD_SERIALIZED && hy_impl_ucx_single_threaded())
        main_only = "this Open MPI sets UCX up for one thread below MPI_THREAD_MULTIPLE";
    ctx->main_only = main_only != NULL;
    ctx->guards_mpi = ctx->serialized = !main_only && ctx->thread_level == MPI_THREAD_SERIALIZED;
    ctx->main_thread = pthread_self();
    ctx->election_reason = main_only ? main_only : "MPI takes calls from any thread";
    return main_only && !is_main ? hy_impl_refuse_thread(&ctx->log) : HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_context_start(hy_context *ctx, const hy_options *options) {
    hy_impl_log *log = &ctx->log;
    hy_options defaults = hy_options_default();
    uint64_t mask[HY_IMPL_MASK_WORDS];
    int started = 0, finished = 0, provided = 0, found = 0, *last_tag = NULL;
    defaults.in_place_bytes = 65536;
    defaults.warn_seconds = 60;
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Finalized(&finished)));
    if (finished)
        return HY_IMPL_FAIL(log, HY_ERR_STATE, "MPI has been finalised; create the context before that");
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Initialized(&started)));
    if (started)
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_rank(MPI_COMM_WORLD, &log->rank)));
    HY_IMPL_TRY(hy_impl_read_environment(ctx));
    HY_IMPL_TRY(hy_impl_log_configure(log, options, &defaults));
    ctx->host = hy_impl_space_new(ctx, "host", NULL, HY_MEMORY_HOST);
    ctx->shared = ctx->host ? hy_impl_space_new(ctx, "shared", NULL, HY_MEMORY_HOST) : NULL;
    if (!ctx->shared)
        return HY_ERR_MEMORY;
    if (!started) {
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided)));
        ctx->owns_mpi = 1;
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_rank(MPI_COMM_WORLD, &log->rank)));
    }
    HY_IMPL_TRY(hy_impl_choose_election(ctx));
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &last_tag, &found)));
    const int64_t tags = found ? (int64_t)*last_tag + 1 : 0, ids = (int64_t)64 * HY_IMPL_ID_WORDS;
    ctx->tags = (int)hy_impl_max(hy_impl_min(tags / 2 / ids, HY_IMPL_MOST_TAGS), HY_IMPL_LEAST_TAGS);
    ctx->ids_with_clones = (int)((tags - ids * ctx->tags) / HY_IMPL_CLONES / HY_IMPL_CLONE_TAGS);
    const int allowed = hy_impl_cpu_mask(mask);
    ctx->cpus = (int)hy_impl_max(allowed > 0 ? allowed : sysconf(_SC_NPROCESSORS_ONLN), hy_impl_omp_cpus());
    ctx->identity =
        hy_impl_hash(hy_impl_hash((uint64_t)log->rank, (uint64_t)getpid()), (uint64_t)(hy_impl_now() * 1e9));

    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_split(MPI_COMM_SELF, 0, 0, &ctx->progress_comm)));
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Comm_set_errhandler(ctx->progress_comm, MPI_ERRORS_RETURN)));
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, ctx->progress_comm, &ctx->progress_request)));
    HY_IMPL_TRY(
        HY_IMPL_MPI(log, MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, hy_impl_group_detach, &ctx->group_key, NULL)));
    HY_IMPL_TRY(
        HY_IMPL_MPI(log, MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, hy_impl_on_finalize, &ctx->finalize_key, NULL)));
    return HY_IMPL_MPI(log, MPI_Comm_set_attr(MPI_COMM_SELF, ctx->finalize_key, ctx));
}

HY_API hy_status hy_context_create(const hy_options *options, hy_context **out) {
    hy_impl_log log;
    memset(&log, 0, sizeof log);
    if (options)
        log.options = *options;
    (void)snprintf(log.name, sizeof log.name, "%.48s", options && options->name ? options->name : "context");
    if (!out)
        return hy_impl_null(&log, "out");
    hy_context *ctx = *out = (hy_context *)hy_impl_calloc_lines(&log, sizeof(hy_context));
    if (!ctx)
        return HY_ERR_MEMORY;
    ctx->log = log;
    ctx->log.ctx = ctx;
    ctx->process = getpid();
    ctx->users = 1;
    ctx->advance_all = hy_impl_advance_all;
    ctx->group_key = ctx->finalize_key = MPI_KEYVAL_INVALID;
    ctx->progress_comm = MPI_COMM_NULL;
    ctx->progress_request = MPI_REQUEST_NULL;
    ctx->pair_type = MPI_DATATYPE_NULL;
    for (size_t k = 0; k < sizeof ctx->ops / sizeof(MPI_Op); ++k)
        ctx->ops[k] = MPI_OP_NULL;
    const hy_status status = hy_impl_context_start(ctx, options);
    if (status != HY_OK) {
        (void)hy_impl_shut_down_mpi(ctx); /* the first failure is the one to return */
        hy_impl_space_delete(ctx->shared, NULL);
        hy_impl_space_delete(ctx->host, NULL);
        free(ctx);
        *out = NULL;
    }
    return status;
}

HY_API hy_status hy_impl_context_destroy(hy_context *ctx, hy_space **remains) {
    hy_status status = HY_OK;
    if (!ctx || hy_impl_in_child(ctx))
        return HY_OK;
    if (!ctx->closed) {
        hy_impl_log *log = &ctx->log;
        if (!hy_impl_may_call_mpi(ctx))
            return hy_impl_refuse_thread(log);
        for (hy_impl_object *object = ctx->objects; object; object = object->next)
            if (hy_impl_object_in_flight(object))
                return HY_IMPL_FAIL(log, HY_ERR_STATE, "destroyed while %s has a round in flight; end the round first",
                                    object->log.name);
        status = hy_impl_shut_down(ctx, 0);
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Comm_delete_attr(MPI_COMM_SELF, ctx->finalize_key)));
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Comm_free_keyval(&ctx->finalize_key)));
        if (ctx->owns_mpi)
            hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Finalize()));
    }
    hy_impl_free_spaces(ctx, remains);
    hy_impl_context_drop(ctx);
    return status;
}

HY_API hy_status hy_context_destroy(hy_context *ctx) {
    return hy_impl_context_destroy(ctx, NULL);
}

HY_API hy_status hy_context_last_error(hy_context *ctx, char *text, size_t size) {
    if (!ctx || !text)
        return hy_impl_null(ctx ? &ctx->log : NULL, ctx ? "text" : "ctx");
    hy_impl_take_lock(&ctx->log, &ctx->message_lock);
    if (size > 0)
        hy_impl_copy_text(text, size < HY_IMPL_MESSAGE_BYTES ? size : HY_IMPL_MESSAGE_BYTES, ctx->last_error);
    hy_impl_unlock(&ctx->message_lock);
    return HY_OK;
}

/* For a collective call on the context itself: a log of its own, since it takes its rank from `comm`. */
HY_IMPL_COLD static inline hy_status hy_impl_context_join(hy_impl_creation call, hy_context *ctx, MPI_Comm comm,
                                                          const void *out, hy_impl_log *log, hy_impl_group **group) {
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    hy_impl_take_lock(&ctx->log, &ctx->message_lock);
    *log = ctx->log;
    hy_impl_unlock(&ctx->message_lock);
    HY_IMPL_TRY(hy_impl_group_of(log, comm, group));
    HY_IMPL_TRY(hy_impl_group_in_step(log, *group));
    HY_IMPL_TRY(hy_impl_agree_on_call(log, (*group)->comm, call, 0));
    return hy_impl_agree(log, (*group)->comm, out ? HY_OK : hy_impl_null(log, "out"));
}

HY_API hy_status hy_context_survey(hy_context *ctx, MPI_Comm comm, hy_survey *out) {
    hy_impl_log log;
    hy_impl_group *group = NULL;
    hy_impl_device *agreed = NULL;
    int any = 0;
    HY_IMPL_TRY(hy_impl_context_join(HY_IMPL_SURVEY, ctx, comm, out, &log, &group));
    const hy_impl_device *device = hy_impl_first_device(ctx);
    memset(out, 0, sizeof *out);
    out->thread_level = ctx->thread_level;
    out->main_thread = ctx->main_only;
    out->election_reason = ctx->election_reason;
    out->node = group->node_index;
    out->nodes = group->nodes;
    out->node_rank = group->node_rank;
    out->node_size = group->node_size;
    out->cpus = ctx->cpus;
    out->cpu_sharers = group->cpu_sharers;
    out->device = device ? device->number : -1;
    if (device)
        memcpy(out->device_uuid, device->card.uuid, sizeof out->device_uuid);
    HY_IMPL_TRY(hy_impl_options_reconcile(&log, group));
    return hy_impl_probe_devices(&log, group, &agreed, &any, out);
}

#endif
