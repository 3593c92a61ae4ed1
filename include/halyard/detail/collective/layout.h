/* From a collective's fields to flat bytes. A wire holds block after block, and within a block field after field, each
 * aligned for its type. So fields of one type lie without gaps, and one reduction serves them all. */
#ifndef HALYARD_DETAIL_COLLECTIVE_LAYOUT_H
#define HALYARD_DETAIL_COLLECTIVE_LAYOUT_H

#include "state.h"

/* The two faces. */
enum { HY_IMPL_INPUT = 0, HY_IMPL_RESULT = 1 };

static inline int hy_impl_face_cut(const hy_collective *coll, int face) {
    return face == HY_IMPL_INPUT ? hy_impl_kind_scatters(coll->operation.kind)
                                 : hy_impl_kind_gathers(coll->operation.kind);
}

/* Whether this rank gives an input, or gets a result. */
static inline int hy_impl_face_used(const hy_collective *coll, int face) {
    return coll->operation.kind != (face == HY_IMPL_INPUT ? HY_BROADCAST : HY_REDUCE) ||
           coll->operation.root == coll->object.group->rank;
}

/* The points of field f in the block for, or from, `rank`. Both faces of a reduce-scatter or an allgather have the one
 * set of counts. */
static inline int64_t hy_impl_block_points(const hy_collective *coll, int face, int64_t f, int rank) {
    const hy_kind kind = coll->operation.kind;
    const int64_t points = coll->faces[HY_IMPL_INPUT].fields.at[f].points, ranks = coll->object.group->size;
    const hy_impl_face *counts = &coll->faces[kind == HY_ALLTOALL ? face : kind == HY_ALLGATHER];
    if (counts->counted)
        return counts->counts.at[f * ranks + rank];
    return hy_impl_kind_scatters(kind) || (kind == HY_ALLGATHER && coll->in_place) ? points / ranks : points;
}

/* The points of field f in the blocks before `rank`'s. */
static inline int64_t hy_impl_points_before(const hy_collective *coll, int face, int64_t f, int rank) {
    int64_t points = 0;
    for (int k = 0; k < rank; ++k)
        points = hy_impl_min(points + hy_impl_block_points(coll, face, f, k), HY_IMPL_LIMIT + 1);
    return points;
}

static inline int64_t hy_impl_face_points(const hy_collective *coll, int face, int64_t f) {
    const hy_impl_group *group = coll->object.group;
    return hy_impl_face_cut(coll, face) ? hy_impl_points_before(coll, face, f, group->size)
                                        : hy_impl_block_points(coll, face, f, group->rank);
}

/* Where the face starts in field f: in place, a single block stays where the other face has it. */
static inline int64_t hy_impl_face_start(const hy_collective *coll, int face, int64_t f) {
    const int inside = coll->in_place && !hy_impl_face_cut(coll, face) && hy_impl_face_cut(coll, !face);
    return inside ? hy_impl_points_before(coll, !face, f, coll->object.group->rank) : 0;
}

/* Sets the face's `cuts` and `bytes`. A face that is not cut has the one block, whatever this rank does with it. */
static inline hy_status hy_impl_face_measure(hy_collective *coll, int face) {
    hy_impl_face *own = &coll->faces[face];
    const hy_field *fields = coll->faces[HY_IMPL_INPUT].fields.at;
    const int64_t count = coll->faces[HY_IMPL_INPUT].fields.count;
    const int blocks = hy_impl_face_cut(coll, face) ? coll->object.group->size : 1;
    int64_t widest = 1;
    HY_IMPL_TRY(HY_IMPL_RESERVE(&coll->object.voice, own->cuts, blocks + 1));
    for (int64_t f = 0; f < count; ++f)
        widest = hy_impl_max(widest, hy_impl_type_bytes((int)fields[f].type));
    own->bytes = 0;
    for (int block = 0; block < blocks; ++block) {
        for (int64_t f = 0; f < count; ++f) {
            const int64_t points = hy_impl_block_points(coll, face, f, blocks > 1 ? block : coll->object.group->rank);
            own->bytes = hy_impl_round_up(own->bytes, hy_impl_type_bytes((int)fields[f].type)) +
                         hy_impl_times(points, hy_impl_point_bytes(&fields[f]));
            if (own->bytes > HY_IMPL_LIMIT)
                return HY_IMPL_BAD_FIELD(&coll->object.voice, &fields[f], (int)f,
                                         "'s size overflows 2^56 bytes; check the counts");
        }
        own->cuts.at[block + 1] = own->bytes = hy_impl_round_up(own->bytes, widest);
    }
    return HY_OK;
}

/* The jobs between a face's fields and its wire, which is buffer 0.  A lent field is dense, and needs none. */
static inline hy_status hy_impl_face_plan_work(hy_collective *coll, int face) {
    hy_impl_voice *voice = &coll->object.voice;
    hy_impl_face *own = &coll->faces[face];
    const int blocks = hy_impl_face_cut(coll, face) ? coll->object.group->size : 1, packs = face == HY_IMPL_INPUT;
    hy_impl_work_clear(&own->work);
    if (own->direct || own->lent || !hy_impl_face_used(coll, face))
        return HY_OK;
    HY_IMPL_TRY(HY_IMPL_RESERVE(voice, coll->cursors, blocks));
    memcpy(coll->cursors.at, own->cuts.at, (size_t)blocks * sizeof(int64_t));
    for (int64_t f = 0; f < own->fields.count; ++f) {
        const hy_field *field = &own->fields.at[f];
        int64_t first = hy_impl_face_start(coll, face, f);
        for (int block = 0; block < blocks; ++block) {
            const int64_t points = hy_impl_block_points(coll, face, f, blocks > 1 ? block : coll->object.group->rank);
            const int64_t offset = hy_impl_round_up(coll->cursors.at[block], hy_impl_type_bytes((int)field->type));
            const hy_impl_array wire = hy_impl_packed_array(field, hy_impl_offset(NULL, offset), 1, &points);
            const hy_impl_array array = hy_impl_linear_array(field, 0, first);
            hy_impl_job job;
            hy_impl_job_make(&job, field, HY_REPLACE, packs ? &wire : &array, packs ? &array : &wire, 1, &points);
            HY_IMPL_TRY(hy_impl_work_add(voice, &own->work, &job, 0, packs, 0));
            coll->cursors.at[block] = offset + points * hy_impl_point_bytes(field);
            first += points;
        }
    }
    return HY_OK;
}

/* Where the face lies, if it is a single dense field of the user's; otherwise NULL. */
static inline char *hy_impl_face_place(const hy_collective *coll, int face) {
    const hy_impl_face *own = &coll->faces[face];
    if (own->lent || own->fields.count != 1 || own->bytes == 0 || !hy_impl_face_used(coll, face))
        return NULL;
    const hy_impl_array array = hy_impl_linear_array(own->fields.at, 0, hy_impl_face_start(coll, face, 0));
    const int aligned = (uintptr_t)array.side.base % (uintptr_t)hy_impl_type_alignment((int)own->fields.at->type) == 0;
    return aligned && hy_impl_array_dense(own->fields.at, &array) ? array.side.base : NULL;
}

#endif
