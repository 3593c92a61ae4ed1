/* The life of a halo or collective: created together, destroyed alone, and parked until its peers have let go. */
#ifndef HALYARD_DETAIL_TRANSPORT_LIFECYCLE_H
#define HALYARD_DETAIL_TRANSPORT_LIFECYCLE_H

#include "../base/gate.h"
#include "probe.h"
#include "report.h"

/* Gives the log its options: the environment's, then the given ones, then the parent's. */
HY_IMPL_COLD static inline hy_status hy_impl_log_configure(hy_impl_log *log, const hy_options *given,
                                                           const hy_options *parent) {
    hy_options own = given ? *given : hy_options_default();
    hy_impl_options_inherit(&own, parent);
    log->options = log->ctx->environment;
    hy_impl_options_inherit(&log->options, &own);
    for (int k = 0; k < HY_IMPL_OPTIONS; ++k) {
        const hy_impl_option *row = hy_impl_option_at(k);
        const double value = hy_impl_option_get(&own, row);
        if (!hy_impl_option_valid(row, value))
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the option %s is %.15g; give %s", row->member, value,
                                hy_impl_option_expects(row));
    }
    return HY_OK;
}

/* An object may be given its context's options again, but cannot change what only a context has. */
HY_IMPL_COLD static inline hy_status hy_impl_refuse_context_options(hy_impl_log *log, const hy_options *given) {
    const hy_context *ctx = log->ctx;
    const int thread = given->main_thread == HY_ON && !ctx->main_only && !ctx->environment.main_thread;
    const int nodes = given->ranks_per_node && given->ranks_per_node != ctx->log.options.ranks_per_node &&
                      !ctx->environment.ranks_per_node;
    if (!thread && !nodes)
        return HY_OK;
    return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the option %s would be ignored here; give it to hy_context_create",
                        thread ? "main_thread" : "ranks_per_node");
}

static inline void hy_impl_list_add(hy_impl_object **list, hy_impl_object *object) {
    object->next = *list;
    object->link = list;
    if (*list)
        (*list)->link = &object->next;
    *list = object;
}

static inline void hy_impl_list_remove(hy_impl_object *object) {
    *object->link = object->next;
    if (object->next)
        object->next->link = object->link;
}

/* With objects_lock. A broken object's tags are never reused, since its messages may still be on their way. */
HY_IMPL_COLD static inline hy_status hy_impl_object_release(hy_impl_object *object) {
    const hy_status status = object->steps.release(object);
    if (object->id >= 0 && !object->broken)
        object->group->ids[object->id / 64] &= ~(UINT64_C(1) << object->id % 64);
    --object->group->objects;
    object->released = 1;
    return status;
}

/* Frees the parked objects that have settled, and the groups that nothing needs any more. */
HY_IMPL_COLD static inline hy_status hy_impl_sweep(hy_context *ctx) {
    hy_status status = HY_OK;
    if (!hy_impl_may_call_mpi(ctx))
        return HY_OK;
    hy_impl_take_lock(&ctx->log, &ctx->objects_lock);
    for (hy_impl_object *object = ctx->parked, *next = NULL; object; object = next) {
        int settled = 0;
        next = object->next;
        const hy_status asked = object->steps.settled(object, &settled);
        hy_impl_object_break(object, asked);
        hy_impl_keep_first(&status, asked);
        if (settled && asked == HY_OK) {
            hy_impl_list_remove(object);
            hy_impl_keep_first(&status, hy_impl_object_release(object));
            free(object);
        }
    }
    for (hy_impl_group **link = &ctx->groups, *group = NULL; (group = *link) != NULL;) {
        const int needed = HY_IMPL_ACQUIRE(&group->attached) || group->objects > 0;
        if (!needed)
            hy_impl_keep_first(&status, hy_impl_report_advance(ctx, group));
        if (needed || group->records.count > 0) {
            link = &group->next;
        } else {
            *link = group->next;
            hy_impl_keep_first(&status, hy_impl_group_free(&ctx->log, group));
        }
    }
    hy_impl_unlock(&ctx->objects_lock);
    hy_impl_keep_first(&status, hy_impl_spaces_tidy(ctx));
    return status;
}

/* With objects_lock. */
HY_IMPL_COLD static inline void hy_impl_object_retire(hy_impl_object *object) {
    if (object->on_progress_list)
        hy_impl_progress_list_remove(object->log.ctx, &object->progress_item);
    object->on_progress_list = 0;
    if (object->record >= 0) {
        hy_impl_record *record = &object->group->records.at[object->record];
        memcpy(record->name, object->log.name, sizeof record->name);
        const hy_stats clones = record->stats; /* local ones, which have gone before */
        record->stats = object->stats;
        record->stats.rounds += clones.rounds;
        record->stats.bytes += clones.bytes;
        record->stats.pack_seconds += clones.pack_seconds;
        record->stats.wait_seconds += clones.wait_seconds;
        record->transports |= object->transports;
    }
}

static inline int hy_impl_object_in_flight(hy_impl_object *object) {
    if (object->released)
        return 0;
    const int used = (object->steps.bypassed && object->steps.bypassed(object)) ||
                     hy_impl_gate_await_stable(object) != HY_IMPL_IDLE ||
                     hy_impl_arrival_flags_in_use(&object->log, object->arrival_flags);
    return used && !HY_IMPL_PEEK(&object->broken);
}

HY_IMPL_COLD static inline hy_status hy_impl_object_expect_ended(hy_impl_object *object) {
    if (hy_impl_object_in_flight(object))
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE, "destroyed while a round is in flight; end the round first");
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_object_destroy(hy_impl_object *object) {
    hy_context *ctx = object->log.ctx;
    hy_status status = HY_OK;
    if (hy_impl_in_child(ctx))
        return HY_OK;
    HY_IMPL_TRY(hy_impl_object_expect_ended(object));
    hy_impl_take_lock(&ctx->log, &ctx->objects_lock);
    hy_impl_list_remove(object);
    const int released = object->released;
    if (!released) {
        hy_impl_object_retire(object);
        status = object->steps.close(object);
        /* The caller's handler may not outlive the handle. */
        object->log.options.on_message = ctx->log.options.on_message;
        object->log.options.on_message_user = ctx->log.options.on_message_user;
        hy_impl_list_add(&ctx->parked, object);
    }
    hy_impl_unlock(&ctx->objects_lock);
    if (released)
        free(object);
    else
        hy_impl_keep_first(&status, hy_impl_sweep(ctx));
    hy_impl_context_drop(ctx);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_options_reconcile(hy_impl_log *log, const hy_impl_group *group) {
    int64_t votes[HY_IMPL_OPTIONS];
    for (int k = 0; k < HY_IMPL_OPTIONS; ++k)
        votes[k] = hy_impl_option_vote(&log->options, hy_impl_option_at(k));
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, votes, HY_IMPL_OPTIONS, MPI_MIN));
    for (int k = 0; k < HY_IMPL_OPTIONS; ++k)
        hy_impl_option_adopt(&log->options, hy_impl_option_at(k), votes[k]);
    return HY_OK;
}

/* Collective. Takes the lowest id that is free on every rank, and a line in the report. */
HY_IMPL_COLD static inline hy_status hy_impl_object_enrol(hy_impl_object *object) {
    hy_impl_log *log = &object->log;
    hy_impl_group *group = object->group;
    const int reports = log->options.report == HY_ON;
    int64_t taken[HY_IMPL_ID_WORDS];
    hy_impl_take_lock(log, &log->ctx->objects_lock);
    memcpy(taken, group->ids, sizeof taken);
    hy_status room = HY_IMPL_RESERVE(log, group->records, group->records.count + reports);
    if (room == HY_OK)
        room = HY_IMPL_RESERVE(log, group->totals, HY_IMPL_TOTALS * (group->records.count + reports));
    hy_impl_unlock(&log->ctx->objects_lock);
    if (reports)
        HY_IMPL_TRY(hy_impl_agree(log, group->comm, room));
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, taken, HY_IMPL_ID_WORDS, MPI_BOR));
    int word = 0;
    while (word < HY_IMPL_ID_WORDS && taken[word] == -1)
        ++word;
    if (word == HY_IMPL_ID_WORDS)
        return HY_IMPL_FAIL(log, HY_ERR_MEMORY,
                            "the communicator already has %d halos and collectives; destroy some, or use a duplicate",
                            64 * HY_IMPL_ID_WORDS - 1);
    object->id = 64 * word + __builtin_ctzll(~(unsigned long long)taken[word]);
    hy_impl_take_lock(log, &log->ctx->objects_lock);
    group->ids[word] |= UINT64_C(1) << object->id % 64;
    if (reports) {
        object->record = group->records.count++;
        memset(&group->records.at[object->record], 0, sizeof(hy_impl_record));
    }
    hy_impl_unlock(&log->ctx->objects_lock);
    return HY_OK;
}

/* Local. Makes an object that has its log one of the context's. */
HY_IMPL_COLD static inline void hy_impl_object_start(hy_impl_object *object, const hy_impl_steps *steps,
                                                     hy_impl_group *group, int64_t origin) {
    hy_context *ctx = object->log.ctx;
    object->log.crowded = group->cpu_sharers > ctx->cpus;
    object->log.round = hy_impl_object_round;
    object->steps = *steps;
    object->group = group;
    object->id = -1;
    object->origin = origin;
    object->record = -1;
    object->cpu_sharers = group->cpu_sharers;
    object->own_cpus = ctx->cpus / group->cpu_sharers;
    object->progress_item.advance = hy_impl_round_nudge;
    object->progress_item.object = object;
    (void)HY_IMPL_ADD(&ctx->users, 1);
    hy_impl_take_lock(&ctx->log, &ctx->objects_lock);
    ++group->objects;
    hy_impl_list_add(&ctx->objects, object);
    hy_impl_unlock(&ctx->objects_lock);
}

/* What a new object is made from. A clone has a `parent`, and no communicator. */
typedef struct hy_impl_creation_args {
    hy_context *ctx;
    MPI_Comm comm;
    const hy_impl_object *parent;
    const hy_options *options;
    hy_impl_creation call;
    size_t size;
    int has_out; /* the caller gave a place for the handle */
} hy_impl_creation_args;

/* Collective. If *out is set, it is the caller's to destroy, even after a failure. */
HY_IMPL_COLD static inline hy_status hy_impl_object_create(const hy_impl_creation_args *creation_args,
                                                           const hy_impl_steps *steps, hy_impl_object **out) {
    hy_context *ctx = creation_args->ctx;
    HY_IMPL_TRY(hy_impl_context_usable(ctx));
    hy_impl_group *group = creation_args->parent ? creation_args->parent->group : NULL;
    const char *kind = creation_args->call == HY_IMPL_COLLECTIVE_CREATE ? "collective" : "halo";
    const char *name = creation_args->options ? creation_args->options->name : NULL;
    hy_impl_log log;
    memset(&log, 0, sizeof log);
    log.ctx = ctx;
    log.rank = group ? group->rank : ctx->log.rank;
    (void)snprintf(log.name, sizeof log.name, "%s%s%.48s%s", kind, name ? " \"" : "", name ? name : "",
                   name ? "\"" : "");
    hy_status local = hy_impl_log_configure(&log, creation_args->options,
                                            group ? &creation_args->parent->log.options : &ctx->log.options);
    if (!hy_impl_may_call_mpi(ctx))
        return hy_impl_refuse_thread(&log);
    hy_impl_keep_first(&local, hy_impl_sweep(ctx));
    if (!group)
        HY_IMPL_TRY(hy_impl_group_of(&log, creation_args->comm, &group));
    HY_IMPL_TRY(hy_impl_group_in_step(&log, group));
    ++group->created;
    if (!name)
        (void)snprintf(log.name, sizeof log.name, "%s %lld", kind, (long long)group->created);
    HY_IMPL_TRY(hy_impl_agree_on_call(&log, group->comm, creation_args->call,
                                      creation_args->parent ? creation_args->parent->origin : 0));
    if (local == HY_OK && creation_args->options)
        local = hy_impl_refuse_context_options(&log, creation_args->options);
    if (local == HY_OK && !creation_args->has_out)
        local = hy_impl_null(&log, "out");
    hy_impl_object *object = local == HY_OK ? (hy_impl_object *)hy_impl_calloc_lines(&log, creation_args->size) : NULL;
    const hy_status status = hy_impl_agree(&log, group->comm, local == HY_OK && !object ? HY_ERR_MEMORY : local);
    if (status != HY_OK || !object) {
        free(object);
        return status != HY_OK ? status : HY_ERR_MEMORY;
    }

    object->log = log;
    hy_impl_object_start(object, steps, group, creation_args->parent ? creation_args->parent->origin : group->created);
    *out = object;
    HY_IMPL_TRY(hy_impl_options_reconcile(&object->log, group));
    return hy_impl_object_enrol(object);
}

/* For the calls that describe an object between rounds. */
static inline hy_status hy_impl_object_expect_idle(hy_impl_object *object, const void *out) {
    if (!out)
        return hy_impl_null(&object->log, "out");
    if (hy_impl_object_in_flight(object))
        return HY_IMPL_FAIL(&object->log, HY_ERR_STATE, "a round is in flight; end it first");
    return HY_OK;
}

#endif
