/* Inputs that come from every thread. Each thread copies its partial to cache lines of its own, and the elected thread
 * folds the partials in order. An exact sum is the same, with partials that Halyard computes. */
#ifndef HALYARD_DETAIL_COLLECTIVE_PARTIALS_H
#define HALYARD_DETAIL_COLLECTIVE_PARTIALS_H

#include "plan.h"

#define HY_IMPL_EXACT_BYTES ((int64_t)HY_IMPL_EXACT_WORDS * 8)

static inline int hy_impl_has_partials(const hy_collective *coll) {
    return coll->source >= HY_IMPL_PARTIALS;
}

/* A single partial is the wire itself. */
static inline char *hy_impl_partial_of(const hy_collective *coll, int part) {
    return coll->partial_count == 1 ? coll->wires[HY_IMPL_INPUT] : coll->partials.data + part * coll->partial_bytes;
}

static inline hy_status hy_impl_exact_keep_terms(hy_collective *coll, const hy_impl_collective_call *call) {
    hy_impl_log *log = &coll->object.log;
    hy_impl_array arrays[2];
    memset(arrays, 0, sizeof arrays);
    for (int f = 0; f < call->term_count; ++f) {
        const hy_field *field = call->terms[f], *x = call->terms[0];
        if (!field)
            return hy_impl_null(log, f ? "y" : "x");
        HY_IMPL_TRY(hy_impl_field_check(log, field, f, x));
        HY_IMPL_TRY(hy_impl_field_check_linear(log, field, f));
        if (field->type != HY_F64)
            return HY_IMPL_BAD_FIELD(log, field, f, " has type %s; an exact sum takes HY_F64",
                                     hy_impl_type_name((int)field->type));
        if (field->points != x->points || field->components != x->components)
            return HY_IMPL_BAD_FIELD(
                log, field, f,
                " has %lld points of %d components, and field 0 has %lld of %d; give both the same length",
                (long long)field->points, field->components, (long long)x->points, x->components);
        if (field->points > 0)
            HY_IMPL_TRY(hy_impl_pointer_check(log, field, f, field->data));
        coll->term_fields[f] = *field;
        arrays[f] = hy_impl_linear_array(field, 0, 0);
    }
    const hy_field *x = coll->term_fields;
    const hy_impl_terms terms = {
        arrays[0].side.base,      arrays[1].side.base,        x->points * x->components, x->components,
        arrays[0].side.stride[0], arrays[0].component_stride, arrays[1].side.stride[0],  arrays[1].component_stride};
    coll->terms = terms;
    coll->term_count = call->term_count;
    return HY_OK;
}

static inline int hy_impl_exact_on_device(const hy_collective *coll) {
    return coll->term_fields[0].space && coll->term_fields[0].space->device;
}

/* Makes room for the partials, once the input has its wire. */
static inline hy_status hy_impl_partials_prepare(hy_collective *coll, const hy_impl_collective_call *call) {
    const int64_t bytes = coll->operands[HY_IMPL_INPUT].bytes;
    int parts = call->call.workers.team.size;
    if (coll->source == HY_IMPL_EXACT) {
        HY_IMPL_TRY(hy_impl_exact_keep_terms(coll, call));
        parts = hy_impl_exact_on_device(coll)
                    ? 1
                    : hy_impl_threads_for(&coll->object, &call->call.workers, 16 * coll->terms.items);
    }
    HY_IMPL_UPDATE(coll->partial_count, parts);
    HY_IMPL_UPDATE(coll->partial_bytes, hy_impl_round_up(bytes, HY_IMPL_LINE));
    if (parts > 1)
        HY_IMPL_TRY(hy_impl_buffer_fit(&coll->stagings[0].exec, &coll->partials, coll->object.log.ctx->host,
                                       hy_impl_times(parts, coll->partial_bytes)));
    for (int part = 0; coll->source == HY_IMPL_EXACT && part < parts; ++part)
        memset(hy_impl_partial_of(coll, part), 0, (size_t)bytes);
    return HY_OK;
}

static inline int hy_impl_exact_agrees(const hy_collective *coll, const hy_impl_collective_call *call) {
    int same = coll->term_count == call->term_count;
    for (int f = 0; same && f < call->term_count; ++f)
        same = call->terms[f] && hy_impl_field_same(&coll->term_fields[f], call->terms[f]);
    return same;
}

/* A hy_impl_task. */
static inline void hy_impl_exact_share(void *work, int part, int parts) {
    const hy_collective *coll = (const hy_collective *)work;
    hy_impl_exact_add(&coll->terms, hy_impl_share_start(coll->terms.items, part, parts),
                      hy_impl_share_start(coll->terms.items, part + 1, parts),
                      (int64_t *)(void *)hy_impl_partial_of(coll, part));
}

/* Sums the terms on the device, and copies only the accumulator's words to the host. */
static inline hy_status hy_impl_exact_fetch(hy_collective *coll, char **fetched) {
    hy_impl_executor *exec = &coll->exact_exec;
    char *words = NULL;
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &coll->exact_words, exec->device->spaces[HY_MEMORY_DEVICE],
                                    HY_IMPL_EXACT_BYTES, &words));
    HY_IMPL_TRY(
        hy_impl_buffers_get(exec, &coll->exact_words, hy_impl_exec_host_space(exec), HY_IMPL_EXACT_BYTES, fetched));
    HY_IMPL_TRY(hy_impl_gpu_zero(exec->log, exec->device, words, (size_t)HY_IMPL_EXACT_BYTES, exec->stream));
    HY_IMPL_TRY(hy_impl_gpu_exact(exec->log, exec->device, &coll->terms, (int64_t *)(void *)words, exec->stream));
    return hy_impl_exec_copy(exec, *fetched, words, HY_IMPL_EXACT_BYTES);
}

static inline hy_status hy_impl_exact_on_stream(hy_collective *coll, const hy_impl_call *call) {
    hy_impl_executor *exec = &coll->exact_exec;
    char *fetched = NULL;
    if (coll->terms.items == 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_exec_open(exec, coll->term_fields, call, 0));
    hy_status status = hy_impl_exact_fetch(coll, &fetched);
    exec->host_reads = 1;
    hy_impl_keep_first(&status, hy_impl_exec_close(exec));
    HY_IMPL_TRY(status);
    memcpy(hy_impl_partial_of(coll, 0), fetched, (size_t)HY_IMPL_EXACT_BYTES);
    hy_impl_exact_carry((int64_t *)(void *)hy_impl_partial_of(coll, 0));
    return HY_OK;
}

static inline void hy_impl_partial_fill(hy_collective *coll, const hy_impl_collective_call *call) {
    const int64_t bytes = coll->operands[HY_IMPL_INPUT].bytes;
    if (coll->source == HY_IMPL_EXACT && !hy_impl_exact_on_device(coll))
        hy_impl_workers_share(&call->call.workers, coll->partial_count, hy_impl_exact_share, coll);
    else if (coll->source == HY_IMPL_EXACT)
        (void)hy_impl_object_fail(&coll->object, hy_impl_exact_on_stream(coll, &call->call));
    else if (coll->source == HY_IMPL_PARTIALS && bytes > 0 && !call->mine)
        HY_IMPL_FAIL_ROUND(&coll->object, HY_ERR_ARGUMENT, "`mine` is NULL in thread %d; every thread gives values",
                           call->call.workers.team.thread);
    else if (coll->source == HY_IMPL_PARTIALS && bytes > 0)
        memcpy(hy_impl_partial_of(coll, call->call.workers.team.thread), call->mine, (size_t)bytes);
}

/* Only the last fold writes the wire, which peers may be polling. */
static inline void hy_impl_partials_fold(const hy_collective *coll) {
    const hy_field *field = coll->operands[HY_IMPL_INPUT].fields.at;
    char *first = hy_impl_partial_of(coll, 0);
    for (int part = 1; part < coll->partial_count; ++part)
        hy_impl_combine((int)coll->operation.op, (int)field->type,
                        part + 1 < coll->partial_count ? first : coll->wires[HY_IMPL_INPUT], first,
                        hy_impl_partial_of(coll, part), field->points);
}

static inline void hy_impl_collective_take(const hy_impl_object *object, void *result) {
    const hy_collective *coll = (const hy_collective *)(const void *)object;
    memcpy(result, coll->unpack_from,
           coll->source == HY_IMPL_EXACT ? sizeof(double) : (size_t)coll->operands[HY_IMPL_RESULT].bytes);
}

#endif
