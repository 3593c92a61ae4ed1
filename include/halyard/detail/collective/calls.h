/* The calls of collective.h, but for those of create.h. */
#ifndef HALYARD_DETAIL_COLLECTIVE_CALLS_H
#define HALYARD_DETAIL_COLLECTIVE_CALLS_H

#include "create.h"

static inline hy_operation hy_impl_operation(hy_kind kind, hy_op op, int root, const int64_t *counts,
                                             const int64_t *recv_counts) {
    const hy_operation operation = {kind, op, root, counts, recv_counts, NULL};
    return operation;
}

HY_API hy_operation hy_allreduce(hy_op op) {
    return hy_impl_operation(HY_ALLREDUCE, op, 0, NULL, NULL);
}
HY_API hy_operation hy_reduce(hy_op op, int root) {
    return hy_impl_operation(HY_REDUCE, op, root, NULL, NULL);
}
HY_API hy_operation hy_reduce_scatter(hy_op op, const int64_t *counts) {
    return hy_impl_operation(HY_REDUCE_SCATTER, op, 0, counts, NULL);
}
HY_API hy_operation hy_allgather(const int64_t *counts) {
    return hy_impl_operation(HY_ALLGATHER, HY_REPLACE, 0, counts, NULL);
}
HY_API hy_operation hy_broadcast(int root) {
    return hy_impl_operation(HY_BROADCAST, HY_REPLACE, root, NULL, NULL);
}

HY_API hy_operation hy_allgather_discover(int64_t *found) {
    hy_operation operation = hy_impl_operation(HY_ALLGATHER, HY_REPLACE, HY_IMPL_DISCOVERS, NULL, NULL);
    operation.found_counts = found;
    return operation;
}

HY_API hy_operation hy_alltoall(const int64_t *send_counts, const int64_t *recv_counts) {
    return hy_impl_operation(HY_ALLTOALL, HY_REPLACE, 0, send_counts, recv_counts);
}

static inline hy_impl_collective_call hy_impl_collective_call_of(const hy_collective *coll, hy_team team,
                                                                 hy_impl_form form, hy_impl_source source,
                                                                 hy_operation operation, const hy_field *inputs,
                                                                 const hy_field *results, int count) {
    const hy_impl_collective_call call = {
        hy_impl_call_of(&coll->object, team, form), source, operation, inputs, results, count, NULL, {NULL, NULL}, 0};
    return call;
}

static inline hy_status hy_impl_collective_enter(hy_collective *coll, hy_team team, hy_impl_form form,
                                                 hy_operation operation, const hy_field *inputs,
                                                 const hy_field *results, int count, int64_t total) {
    if (!coll)
        return hy_impl_null(NULL, "coll");
    hy_impl_collective_call call = hy_impl_collective_call_of(
        coll, team, form, form == HY_IMPL_OPENED ? HY_IMPL_LENT : HY_IMPL_FIELDS, operation, inputs, results, count);
    call.call.total = total;
    return hy_impl_gate_enter(&coll->object, &call.call);
}

HY_API hy_status hy_collective_exchange(hy_collective *coll, hy_team team, hy_operation operation,
                                        const hy_field *inputs, const hy_field *results, int nfields) {
    return hy_impl_collective_enter(coll, team, HY_IMPL_WHOLE, operation, inputs, results, nfields, 0);
}

HY_API hy_status hy_collective_begin(hy_collective *coll, hy_team team, hy_operation operation, const hy_field *inputs,
                                     const hy_field *results, int nfields) {
    return hy_impl_collective_enter(coll, team, HY_IMPL_SPLIT, operation, inputs, results, nfields, 0);
}

HY_API hy_status hy_collective_open(hy_collective *coll, hy_team team, hy_operation operation, const hy_field *like,
                                    const hy_field *result, int64_t total) {
    return hy_impl_collective_enter(coll, team, HY_IMPL_OPENED, operation, like, result, 1, total);
}

HY_API hy_status hy_collective_test(hy_collective *coll, int *done) {
    return coll ? hy_impl_round_test(&coll->object, done) : hy_impl_null(NULL, "coll");
}

HY_API hy_status hy_collective_end(hy_collective *coll, hy_team team) {
    return coll ? hy_impl_gate_end(&coll->object, team) : hy_impl_null(NULL, "coll");
}

HY_API hy_status hy_collective_contribute(hy_collective *coll, int64_t count, void *stream) {
    HY_IMPL_TRY(coll ? hy_impl_gate_expect_open(&coll->object) : hy_impl_null(NULL, "coll"));
    return hy_impl_contribute_work(&coll->object, &coll->stagings[0].exec, count, stream);
}

HY_API hy_status hy_collective_send_buffer(hy_collective *coll, hy_buffer *out) {
    if (!coll || !out)
        return hy_impl_null(coll ? &coll->object.log : NULL, coll ? "out" : "coll");
    *out = hy_impl_buffer_of(NULL, 0, 0, 0);
    HY_IMPL_TRY(hy_impl_gate_expect_open(&coll->object));
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    *out = hy_impl_buffer_of(input->buffer, input->fields.at->points, 0, hy_impl_point_bytes(input->fields.at));
    return HY_OK;
}

HY_API hy_status hy_collective_received(hy_collective *coll, hy_buffer *out) {
    HY_IMPL_TRY(coll ? hy_impl_object_expect_idle(&coll->object, out) : hy_impl_null(NULL, "coll"));
    *out = hy_impl_buffer_of(NULL, 0, 0, 0);
    HY_IMPL_TRY(hy_impl_object_usable(&coll->object));
    if (!coll->received)
        return HY_IMPL_FAIL(&coll->object.log, HY_ERR_STATE,
                            "no result was lent; open a round with a NULL result, and end it, first");
    const hy_impl_operand *result = &coll->operands[HY_IMPL_RESULT];
    const int64_t points =
        hy_impl_operand_used(coll, HY_IMPL_RESULT) ? hy_impl_operand_points(coll, HY_IMPL_RESULT, 0) : 0;
    *out = hy_impl_buffer_of(result->buffer, points, points, hy_impl_point_bytes(result->fields.at));
    return HY_OK;
}

HY_API hy_status hy_allreduce_partials(hy_collective *coll, hy_team team, const void *mine, void *result, int64_t count,
                                       hy_type type, hy_op op) {
    if (!coll)
        return hy_impl_null(NULL, "coll");
    if (hy_impl_shortcut_try(coll, team, mine, result, count, type, op))
        return HY_OK;
    const hy_field like = hy_field_of(NULL, type, count);
    hy_impl_collective_call call =
        hy_impl_collective_call_of(coll, team, HY_IMPL_WHOLE, HY_IMPL_PARTIALS, hy_allreduce(op), &like, NULL, 1);
    call.mine = mine;
    call.call.result = result;
    return hy_impl_gate_enter(&coll->object, &call.call);
}

static inline hy_status hy_impl_exact(hy_collective *coll, hy_team team, const hy_field *x, const hy_field *y,
                                      int factors, double *result) {
    const hy_field like = hy_field_of(NULL, HY_I64, HY_IMPL_EXACT_WORDS);
    if (!coll)
        return hy_impl_null(NULL, "coll");
    hy_impl_collective_call call =
        hy_impl_collective_call_of(coll, team, HY_IMPL_WHOLE, HY_IMPL_EXACT, hy_allreduce(HY_SUM), &like, NULL, 1);
    call.terms[0] = x;
    call.terms[1] = y;
    call.term_count = factors;
    call.call.result = result;
    return hy_impl_gate_enter(&coll->object, &call.call);
}

HY_API hy_status hy_exact_sum(hy_collective *coll, hy_team team, const hy_field *x, double *result) {
    return hy_impl_exact(coll, team, x, NULL, 1, result);
}

HY_API hy_status hy_exact_dot(hy_collective *coll, hy_team team, const hy_field *x, const hy_field *y, double *result) {
    return hy_impl_exact(coll, team, x, y, 2, result);
}

HY_API hy_status hy_collective_route(hy_collective *coll, hy_route *out) {
    HY_IMPL_TRY(coll ? hy_impl_object_expect_idle(&coll->object, out) : hy_impl_null(NULL, "coll"));
    *out = coll->route;
    return HY_OK;
}

HY_API hy_status hy_collective_stats(hy_collective *coll, hy_stats *out) {
    HY_IMPL_TRY(coll ? hy_impl_object_expect_idle(&coll->object, out) : hy_impl_null(NULL, "coll"));
    *out = coll->object.stats;
    out->spaces = (int)coll->stagings[0].exec.spaces.count;
    return HY_OK;
}

#endif
