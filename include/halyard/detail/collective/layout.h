/* From a collective's fields to flat bytes. A wire holds block after block, and within a block field after field, each
 * aligned for its type. So fields of one type lie without gaps, and one reduction serves them all. */
#ifndef HALYARD_DETAIL_COLLECTIVE_LAYOUT_H
#define HALYARD_DETAIL_COLLECTIVE_LAYOUT_H

#include "state.h"

/* The two operands. */
enum { HY_IMPL_INPUT = 0, HY_IMPL_RESULT = 1 };

/* Whether the operand has a block for each rank. */
static inline int hy_impl_operand_has_blocks(const hy_collective *coll, int operand) {
    return operand == HY_IMPL_INPUT ? hy_impl_kind_scatters(coll->operation.kind)
                                    : hy_impl_kind_gathers(coll->operation.kind);
}

/* Whether this rank gives an input, or gets a result. */
static inline int hy_impl_operand_used(const hy_collective *coll, int operand) {
    return coll->operation.kind != (operand == HY_IMPL_INPUT ? HY_BROADCAST : HY_REDUCE) ||
           coll->operation.root == coll->object.group->rank;
}

/* The points of field f in the block for, or from, `rank`. Both operands of a reduce-scatter or an allgather have the
 * one set of counts. */
static inline int64_t hy_impl_block_points(const hy_collective *coll, int operand, int64_t f, int rank) {
    const hy_kind kind = coll->operation.kind;
    const int64_t points = coll->operands[HY_IMPL_INPUT].fields.at[f].points, ranks = coll->object.group->size;
    const hy_impl_operand *counts = &coll->operands[kind == HY_ALLTOALL ? operand : kind == HY_ALLGATHER];
    if (counts->counted)
        return counts->counts.at[f * ranks + rank];
    return hy_impl_kind_scatters(kind) || (kind == HY_ALLGATHER && coll->in_place) ? points / ranks : points;
}

/* The points of field f in the blocks before `rank`'s. */
static inline int64_t hy_impl_points_before(const hy_collective *coll, int operand, int64_t f, int rank) {
    int64_t points = 0;
    for (int k = 0; k < rank; ++k)
        points = hy_impl_min(points + hy_impl_block_points(coll, operand, f, k), HY_IMPL_LIMIT + 1);
    return points;
}

static inline int64_t hy_impl_operand_points(const hy_collective *coll, int operand, int64_t f) {
    const hy_impl_group *group = coll->object.group;
    return hy_impl_operand_has_blocks(coll, operand) ? hy_impl_points_before(coll, operand, f, group->size)
                                                     : hy_impl_block_points(coll, operand, f, group->rank);
}

/* The point of field f at which the operand starts. In place, an operand of one block lies inside the other operand. */
static inline int64_t hy_impl_operand_start(const hy_collective *coll, int operand, int64_t f) {
    const int inside =
        coll->in_place && !hy_impl_operand_has_blocks(coll, operand) && hy_impl_operand_has_blocks(coll, !operand);
    return inside ? hy_impl_points_before(coll, !operand, f, coll->object.group->rank) : 0;
}

/* Sets the operand's `offsets` and `bytes`. An operand without blocks counts as one, even where it is not used. */
static inline hy_status hy_impl_operand_measure(hy_collective *coll, int operand) {
    hy_impl_operand *own = &coll->operands[operand];
    const hy_field *fields = coll->operands[HY_IMPL_INPUT].fields.at;
    const int64_t count = coll->operands[HY_IMPL_INPUT].fields.count;
    const int blocks = hy_impl_operand_has_blocks(coll, operand) ? coll->object.group->size : 1;
    int64_t widest = 1;
    HY_IMPL_TRY(HY_IMPL_RESERVE(&coll->object.log, own->offsets, blocks + 1));
    for (int64_t f = 0; f < count; ++f)
        widest = hy_impl_max(widest, hy_impl_type_bytes((int)fields[f].type));
    own->bytes = 0;
    for (int block = 0; block < blocks; ++block) {
        for (int64_t f = 0; f < count; ++f) {
            const int64_t points =
                hy_impl_block_points(coll, operand, f, blocks > 1 ? block : coll->object.group->rank);
            own->bytes = hy_impl_round_up(own->bytes, hy_impl_type_bytes((int)fields[f].type)) +
                         hy_impl_times(points, hy_impl_point_bytes(&fields[f]));
            if (own->bytes > HY_IMPL_LIMIT)
                return HY_IMPL_BAD_FIELD(&coll->object.log, &fields[f], (int)f,
                                         "'s size overflows 2^56 bytes; check the counts");
        }
        own->offsets.at[block + 1] = own->bytes = hy_impl_round_up(own->bytes, widest);
    }
    return HY_OK;
}

/* The jobs between an operand's fields and its wire, which is buffer 0. An owned field is dense, and needs none. */
static inline hy_status hy_impl_operand_plan_work(hy_collective *coll, int operand) {
    hy_impl_log *log = &coll->object.log;
    hy_impl_operand *own = &coll->operands[operand];
    const int blocks = hy_impl_operand_has_blocks(coll, operand) ? coll->object.group->size : 1,
              packs = operand == HY_IMPL_INPUT;
    hy_impl_work_clear(&own->work);
    if (own->direct || own->owned || !hy_impl_operand_used(coll, operand))
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, coll->cursors, blocks));
    memcpy(coll->cursors.at, own->offsets.at, (size_t)blocks * sizeof(int64_t));
    for (int64_t f = 0; f < own->fields.count; ++f) {
        const hy_field *field = &own->fields.at[f];
        int64_t first = hy_impl_operand_start(coll, operand, f);
        for (int block = 0; block < blocks; ++block) {
            const int64_t points =
                hy_impl_block_points(coll, operand, f, blocks > 1 ? block : coll->object.group->rank);
            const int64_t offset = hy_impl_round_up(coll->cursors.at[block], hy_impl_type_bytes((int)field->type));
            const hy_impl_array wire = hy_impl_packed_array(field, hy_impl_offset(NULL, offset), 1, &points);
            const hy_impl_array array = hy_impl_linear_array(field, 0, first);
            hy_impl_job job;
            hy_impl_job_make(&job, field, HY_REPLACE, packs ? &wire : &array, packs ? &array : &wire, 1, &points);
            const hy_impl_anchors anchors = {packs ? 0 : -1, packs ? -1 : 0, 0};
            HY_IMPL_TRY(hy_impl_work_add(log, &own->work, &job, anchors, 0));
            coll->cursors.at[block] = offset + points * hy_impl_point_bytes(field);
            first += points;
        }
    }
    return HY_OK;
}

/* Where the operand lies, if it is a single dense field of the user's; otherwise NULL. */
static inline char *hy_impl_operand_place(const hy_collective *coll, int operand) {
    const hy_impl_operand *own = &coll->operands[operand];
    if (own->owned || own->fields.count != 1 || own->bytes == 0 || !hy_impl_operand_used(coll, operand))
        return NULL;
    const hy_impl_array array = hy_impl_linear_array(own->fields.at, 0, hy_impl_operand_start(coll, operand, 0));
    const int aligned = (uintptr_t)array.side.base % (uintptr_t)hy_impl_type_alignment((int)own->fields.at->type) == 0;
    return aligned && hy_impl_array_dense(own->fields.at, &array) ? array.side.base : NULL;
}

#endif
