/* Checking a collective's arguments, and keeping a copy of them. */
#ifndef HALYARD_DETAIL_COLLECTIVE_ARGUMENTS_H
#define HALYARD_DETAIL_COLLECTIVE_ARGUMENTS_H

#include "layout.h"

/* Which of the operation's counts belong to an operand, if any. */
static inline const int64_t *hy_impl_operation_counts(const hy_operation *operation, int operand) {
    if (operation->kind == HY_ALLTOALL)
        return operand == HY_IMPL_INPUT ? operation->counts : operation->recv_counts;
    return operation->kind == (operand == HY_IMPL_INPUT ? HY_REDUCE_SCATTER : HY_ALLGATHER) ? operation->counts : NULL;
}

/* The call's results, or NULL if it has none or this rank gets none. */
static inline const hy_field *hy_impl_call_results(const hy_collective *coll, const hy_impl_collective_call *call) {
    return call->operation.kind != HY_REDUCE || call->operation.root == coll->object.group->rank ? call->results : NULL;
}

/* Whether the call has the arguments that the plan was made for. */
static inline int hy_impl_collective_matches(const hy_collective *coll, const hy_impl_collective_call *call) {
    const hy_operation *kept = &coll->operation, *given = &call->operation;
    const hy_field *results = hy_impl_call_results(coll, call);
    int same = coll->source == call->source && coll->form == call->call.form && kept->kind == given->kind &&
               kept->op == given->op && kept->root == given->root && kept->found_counts == given->found_counts &&
               coll->operands[HY_IMPL_INPUT].fields.count == call->count && (call->inputs || call->count == 0) &&
               coll->in_place == (call->source == HY_IMPL_FIELDS && !results) &&
               coll->operands[HY_IMPL_RESULT].owned == (call->source != HY_IMPL_FIELDS && !results) &&
               coll->names == hy_impl_names_of(call->inputs, call->count);
    for (int f = 0; same && f < call->count; ++f)
        same = hy_impl_field_same(&coll->operands[HY_IMPL_INPUT].fields.at[f], &call->inputs[f]) &&
               (!results || hy_impl_field_same(&coll->operands[HY_IMPL_RESULT].fields.at[f], &results[f]));
    for (int operand = 0; same && operand < 2 && !coll->discovers; ++operand) {
        const int64_t *counts = hy_impl_operation_counts(given, operand);
        const size_t bytes = (size_t)call->count * (size_t)coll->object.group->size * sizeof(int64_t);
        same = coll->operands[operand].counted == (counts != NULL) &&
               (!counts || bytes == 0 || memcmp(coll->operands[operand].counts.at, counts, bytes) == 0);
    }
    return same;
}

HY_IMPL_COLD static inline hy_status hy_impl_operation_check(hy_collective *coll, const hy_impl_collective_call *call) {
    hy_impl_log *log = &coll->object.log;
    const hy_operation *operation = &call->operation;
    const int ranks = coll->object.group->size;
    if (operation->kind < HY_ALLREDUCE || operation->kind > HY_ALLTOALL)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "the operation's kind is unknown (%d); make it with hy_allreduce or its like",
                            (int)operation->kind);
    if (hy_impl_kind_reduces(operation->kind) && (operation->op < HY_SUM || operation->op > HY_LOR))
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s cannot be used to reduce; give a hy_op such as HY_SUM",
                            hy_impl_op_name((int)operation->op));
    if (hy_impl_kind_rooted(operation->kind) && (operation->root < 0 || operation->root >= ranks))
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the root is %d; give a rank from 0 to %d", operation->root,
                            ranks - 1);
    if (operation->kind == HY_ALLTOALL && !operation->counts != !operation->recv_counts)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "only one of an alltoall's two counts is NULL; give both, or neither");
    if (operation->kind == HY_ALLGATHER && operation->root == HY_IMPL_DISCOVERS && !operation->found_counts)
        return hy_impl_null(log, "found");
    if (operation->kind == HY_ALLGATHER && operation->found_counts && call->source == HY_IMPL_FIELDS && !call->results)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "counts cannot be discovered in place; give results");
    if (call->count < 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the number of fields is negative (%d); give 0 or more", call->count);
    return call->count > 0 && !call->inputs ? hy_impl_null(log, call->source == HY_IMPL_LENT ? "like" : "inputs")
                                            : HY_OK;
}

/* Refuses the members that only a halo reads: a collective or an exact sum would ignore them. */
static inline hy_status hy_impl_field_check_linear(hy_impl_log *log, const hy_field *field, int number) {
    HY_IMPL_TRY(hy_impl_field_check_axes(log, field, number, 0));
    if (field->depth || field->offsets)
        return hy_impl_refuse_member(log, field, number, field->depth ? "depth" : "offsets", "only a halo reads that");
    const char *member = field->staggered                ? "staggered"
                         : field->ghosts                 ? "ghosts"
                         : field->ghost_points           ? "ghost_points"
                         : field->ghost_stride           ? "ghost_stride"
                         : field->ghost_component_stride ? "ghost_component_stride"
                                                         : NULL;
    if (member)
        return HY_IMPL_BAD_FIELD(
            log, field, number,
            " sets %s, which only a halo reads; clear it, and describe all the points that take part as one row",
            member);
    if (field->origin[0] != 0)
        return HY_IMPL_BAD_FIELD(log, field, number,
                                 " has an origin, which only a halo reads; move its data pointer instead");
    return HY_OK;
}

static inline hy_status hy_impl_operand_keep(hy_collective *coll, int operand, const hy_field *fields, int count,
                                             const int64_t *counts) {
    hy_impl_log *log = &coll->object.log;
    hy_impl_operand *own = &coll->operands[operand];
    const int64_t entries = counts ? (int64_t)count * coll->object.group->size : 0;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, own->fields, count));
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, own->counts, entries));
    own->space = count > 0 ? hy_impl_field_space(log->ctx, fields) : log->ctx->host;
    own->counted = counts != NULL;
    for (own->fields.count = 0; own->fields.count < count; ++own->fields.count) {
        const int f = (int)own->fields.count;
        HY_IMPL_TRY(hy_impl_field_check(log, &fields[f], f, fields));
        if (!own->owned) /* the field that describes a lent buffer is only a template */
            HY_IMPL_TRY(hy_impl_field_check_linear(log, &fields[f], f));
        own->fields.at[f] = fields[f];
    }
    for (int64_t k = 0; k < entries; ++k) {
        own->counts.at[k] = counts[k];
        if (counts[k] < 0 || counts[k] > HY_IMPL_LIMIT)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                                "the count of field %lld for rank %lld is %s (%lld); give one from 0 to 2^56",
                                (long long)(k / coll->object.group->size), (long long)(k % coll->object.group->size),
                                counts[k] < 0 ? "negative" : "overflowing", (long long)counts[k]);
    }
    return HY_OK;
}

static inline hy_status hy_impl_input_check(hy_collective *coll, int f) {
    hy_impl_log *log = &coll->object.log;
    const hy_impl_operand *operand = &coll->operands[HY_IMPL_INPUT];
    const hy_field *input = &operand->fields.at[f];
    const hy_kind kind = coll->operation.kind;
    const int whole = coll->in_place && kind == HY_ALLGATHER,
              counted = operand->counted || coll->operands[HY_IMPL_RESULT].counted;
    const int64_t needed = hy_impl_operand_points(coll, whole ? HY_IMPL_RESULT : HY_IMPL_INPUT, f);
    if (hy_impl_kind_reduces(kind) && !hy_impl_op_fits((int)coll->operation.op, (int)input->type))
        return HY_IMPL_BAD_FIELD(log, input, f, " has type %s, which %s does not fit; choose another operation",
                                 hy_impl_type_name((int)input->type), hy_impl_op_name((int)coll->operation.op));
    if (hy_impl_kind_reduces(kind) && input->type != operand->fields.at->type)
        return HY_IMPL_BAD_FIELD(log, input, f, " has type %s, and field 0 %s; the fields of a reduction share a type",
                                 hy_impl_type_name((int)input->type), hy_impl_type_name((int)operand->fields.at->type));
    if (input->points != needed && !counted)
        return HY_IMPL_BAD_FIELD(log, input, f,
                                 " has %lld points, which do not divide evenly among %d ranks; give counts",
                                 (long long)input->points, coll->object.group->size);
    if (input->points < needed || (input->points > needed && !(coll->in_place && hy_impl_kind_gathers(kind))))
        return HY_IMPL_BAD_FIELD(log, input, f, " has %lld points, but its counts come to %lld; make them agree",
                                 (long long)input->points, (long long)needed);
    return needed > 0 && !operand->owned && hy_impl_operand_used(coll, HY_IMPL_INPUT)
               ? hy_impl_pointer_check(log, input, f, input->data)
               : HY_OK;
}

/* Before counts are discovered, a result is only known to have the input's shape and a place. */
static inline hy_status hy_impl_result_check(hy_collective *coll, int f) {
    hy_impl_log *log = &coll->object.log;
    const hy_field *input = &coll->operands[HY_IMPL_INPUT].fields.at[f],
                   *result = &coll->operands[HY_IMPL_RESULT].fields.at[f];
    const int64_t needed = coll->discovers ? result->points : hy_impl_operand_points(coll, HY_IMPL_RESULT, f);
    if (coll->operands[HY_IMPL_RESULT].owned || !hy_impl_operand_used(coll, HY_IMPL_RESULT))
        return HY_OK;
    if (result->type != input->type || result->components != input->components ||
        hy_impl_element_bytes(result) != hy_impl_element_bytes(input))
        return HY_IMPL_BAD_FIELD(
            log, result, f,
            "'s result has type %s and %d components, and its input %s and %d; give both the same type and components",
            hy_impl_type_name((int)result->type), result->components, hy_impl_type_name((int)input->type),
            input->components);
    if (result->points < needed)
        return HY_IMPL_BAD_FIELD(log, result, f,
                                 "'s result is too short: it has %lld points, and needs %lld; enlarge it",
                                 (long long)result->points, (long long)needed);
    return needed > 0 ? hy_impl_pointer_check(log, result, f, result->data) : HY_OK;
}

static inline hy_status hy_impl_arguments_keep(hy_collective *coll, const hy_impl_collective_call *call) {
    HY_IMPL_TRY(hy_impl_operation_check(coll, call));
    const hy_field *results = hy_impl_call_results(coll, call);
    coll->source = call->source;
    coll->form = call->call.form;
    coll->operation = call->operation;
    coll->names = hy_impl_names_of(call->inputs, call->count);
    coll->in_place = call->source == HY_IMPL_FIELDS && !results;
    coll->discovers = call->operation.kind == HY_ALLGATHER && call->operation.found_counts;
    coll->operands[HY_IMPL_INPUT].owned = call->source != HY_IMPL_FIELDS;
    coll->operands[HY_IMPL_RESULT].owned = call->source != HY_IMPL_FIELDS && !results;
    for (int operand = 0; operand < 2; ++operand)
        HY_IMPL_TRY(hy_impl_operand_keep(coll, operand, operand == HY_IMPL_RESULT && results ? results : call->inputs,
                                         call->count,
                                         coll->discovers ? NULL : hy_impl_operation_counts(&call->operation, operand)));
    for (int f = 0; f < call->count; ++f) {
        HY_IMPL_TRY(hy_impl_input_check(coll, f));
        HY_IMPL_TRY(hy_impl_result_check(coll, f));
    }
    HY_IMPL_TRY(hy_impl_operand_measure(coll, HY_IMPL_INPUT));
    HY_IMPL_TRY(hy_impl_operand_measure(coll, HY_IMPL_RESULT));
    return HY_OK;
}

/* The signature of the round that has been planned. hy_impl_attempt_signature must give the same for partials. */
static inline hy_impl_signature hy_impl_signature_of(const hy_collective *coll, int device_transfer) {
    const hy_impl_operand *input = &coll->operands[HY_IMPL_INPUT];
    const hy_operation *operation = &coll->operation;
    const int rank = coll->object.group->rank, ranks = coll->object.group->size;
    const int own_counts = operation->kind == HY_ALLTOALL && input->counted;
    const int blocks = hy_impl_kind_scatters(operation->kind) || operation->kind == HY_ALLGATHER ? ranks : 1;
    hy_impl_signature signature;
    memset(&signature, 0, sizeof signature);
    signature.kind = (uint8_t)operation->kind;
    signature.op = (uint8_t)(hy_impl_kind_reduces(operation->kind) ? operation->op : 0);
    signature.type = (uint8_t)(input->fields.count > 0 ? input->fields.at->type : 0);
    signature.root = hy_impl_kind_rooted(operation->kind) ? operation->root : 0;
    signature.rank = rank;
    signature.form = (uint8_t)((coll->form == HY_IMPL_WHOLE ? HY_IMPL_BLOCKING : 0) |
                               (input->space->device ? HY_IMPL_DEVICE_INPUT : 0) |
                               (device_transfer ? HY_IMPL_DEVICE_TRANSFER : 0) | (own_counts ? HY_IMPL_OWN_COUNTS : 0));
    uint64_t shape = coll->names + ((uint64_t)coll->discovers << 1 | (coll->source == HY_IMPL_EXACT));
    for (int64_t f = 0; f < input->fields.count; ++f) {
        const hy_field *field = &input->fields.at[f];
        shape = hy_impl_digest_field(shape, field->type, hy_impl_point_bytes(field));
        for (int block = 0; block < blocks && !coll->discovers; ++block) {
            const uint64_t points = (uint64_t)hy_impl_block_points(coll, HY_IMPL_INPUT, f, block);
            if (own_counts)
                signature.digest += hy_impl_hash(hy_impl_hash(shape, (uint64_t)rank << 32 | (uint64_t)block), points) -
                                    hy_impl_hash(hy_impl_hash(shape, (uint64_t)block << 32 | (uint64_t)rank),
                                                 (uint64_t)hy_impl_block_points(coll, HY_IMPL_RESULT, f, block));
            else
                signature.digest = hy_impl_hash(signature.digest, points);
            signature.count += f == 0 && !own_counts ? (int64_t)points * field->components : 0;
        }
    }
    signature.digest += own_counts ? 0 : shape;
    return signature;
}

#endif
