/* The calls of halo.h, but for those of hand.h, migrate_in.h and topology.h. */
#ifndef HALYARD_DETAIL_HALO_CALLS_H
#define HALYARD_DETAIL_HALO_CALLS_H

#include "clones.h"
#include "ids.h"
#include "one_sided.h"
#include "patches.h"
#include "topology.h"

HY_API hy_status hy_halo_from_links(hy_context *ctx, MPI_Comm comm, const hy_link *sends, int nsends,
                                    const hy_link *recvs, int nrecvs, const hy_options *options, hy_halo **out) {
    const hy_impl_links links = {{sends, recvs}, {nsends, nrecvs}};
    hy_halo *halo = NULL;
    hy_status status = hy_impl_halo_start(HY_IMPL_FROM_LINKS, ctx, comm, NULL, options, out, &halo);
    if (status == HY_OK)
        status = hy_impl_pattern_from_links(&halo->object.log, halo->object.group, halo->pattern, HY_OK, &links);
    return hy_impl_halo_complete(halo, status, out);
}

HY_API hy_status hy_halo_from_sends(hy_context *ctx, MPI_Comm comm, const hy_link *sends, int nsends,
                                    int64_t first_ghost, const hy_options *options, hy_halo **out) {
    hy_halo *halo = NULL;
    hy_status status = hy_impl_halo_start(HY_IMPL_FROM_SENDS, ctx, comm, NULL, options, out, &halo);
    if (status == HY_OK)
        status = hy_impl_pattern_from_one_side(&halo->object.log, halo->object.group, halo->pattern, HY_IMPL_OWNERS,
                                               sends, nsends, first_ghost);
    return hy_impl_halo_complete(halo, status, out);
}

HY_API hy_status hy_halo_from_receives(hy_context *ctx, MPI_Comm comm, const hy_link *wanted, int nwanted,
                                       int64_t first_ghost, const hy_options *options, hy_halo **out) {
    hy_halo *halo = NULL;
    hy_status status = hy_impl_halo_start(HY_IMPL_FROM_RECEIVES, ctx, comm, NULL, options, out, &halo);
    if (status == HY_OK)
        status = hy_impl_pattern_from_one_side(&halo->object.log, halo->object.group, halo->pattern, HY_IMPL_GHOSTS,
                                               wanted, nwanted, first_ghost);
    return hy_impl_halo_complete(halo, status, out);
}

HY_API hy_status hy_halo_from_ids(hy_context *ctx, MPI_Comm comm, hy_ids owned, hy_ids ghosts, int64_t first_ghost,
                                  const hy_options *options, hy_halo **out) {
    hy_halo *halo = NULL;
    hy_status status = hy_impl_halo_start(HY_IMPL_FROM_IDS, ctx, comm, NULL, options, out, &halo);
    if (status == HY_OK)
        status = hy_impl_pattern_from_ids(&halo->object.log, halo->object.group, halo->pattern, owned, ghosts,
                                          first_ghost, 0);
    return hy_impl_halo_complete(halo, status, out);
}

HY_API hy_status hy_halo_from_shared_ids(hy_context *ctx, MPI_Comm comm, hy_ids ids, const hy_options *options,
                                         hy_halo **out) {
    hy_halo *halo = NULL;
    hy_status status = hy_impl_halo_start(HY_IMPL_FROM_SHARED_IDS, ctx, comm, NULL, options, out, &halo);
    if (status == HY_OK)
        status = hy_impl_pattern_from_ids(&halo->object.log, halo->object.group, halo->pattern, ids, ids, 0, 1);
    return hy_impl_halo_complete(halo, status, out);
}

static inline hy_status hy_impl_halo_from_tiling(hy_context *ctx, MPI_Comm comm, const hy_impl_tiling *tiling,
                                                 const hy_options *options, hy_halo **out) {
    hy_halo *halo = NULL;
    hy_status status = hy_impl_halo_start(tiling->kind, ctx, comm, NULL, options, out, &halo);
    if (status == HY_OK)
        status = hy_impl_pattern_from_tiling(&halo->object.log, halo->object.group, halo->pattern, tiling);
    return hy_impl_halo_complete(halo, status, out);
}

HY_API hy_status hy_halo_from_grid(hy_context *ctx, MPI_Comm comm, const hy_grid *grid, const hy_options *options,
                                   hy_halo **out) {
    const hy_impl_tiling tiling = {HY_IMPL_FROM_GRID, grid, grid ? &grid->box : NULL, {NULL, NULL}, {1, 0}};
    return hy_impl_halo_from_tiling(ctx, comm, &tiling, options, out);
}

HY_API hy_status hy_halo_from_blocks(hy_context *ctx, MPI_Comm comm, const hy_grid *grid, const hy_box *boxes,
                                     int nboxes, const hy_options *options, hy_halo **out) {
    const hy_impl_tiling tiling = {HY_IMPL_FROM_BLOCKS, grid, boxes, {NULL, NULL}, {nboxes, 0}};
    return hy_impl_halo_from_tiling(ctx, comm, &tiling, options, out);
}

HY_API hy_status hy_halo_from_patches(hy_context *ctx, MPI_Comm comm, const hy_grid *grid, const hy_patch *owned,
                                      int nowned, const hy_patch *wanted, int nwanted, const hy_options *options,
                                      hy_halo **out) {
    const hy_impl_tiling tiling = {HY_IMPL_FROM_PATCHES, grid, NULL, {owned, wanted}, {nowned, nwanted}};
    return hy_impl_halo_from_tiling(ctx, comm, &tiling, options, out);
}

HY_API hy_status hy_halo_clone(hy_halo *halo, const hy_options *options, hy_halo **out) {
    hy_halo *clone = NULL;
    if (!halo)
        return hy_impl_null(NULL, "halo");
    const hy_status status =
        hy_impl_halo_start(HY_IMPL_CLONE, halo->object.log.ctx, MPI_COMM_NULL, halo, options, out, &clone);
    return hy_impl_halo_complete(clone, status, out);
}

/* An operation that is none must not pass for another kind of round. */
static inline int hy_impl_kind_of(hy_op op) {
    return op >= HY_SUM && op <= HY_REPLACE ? (int)op : HY_REPLACE + 1;
}

/* Completes *call, which comes from hy_impl_halo_call_of. */
static inline hy_status hy_impl_halo_enter(hy_halo *halo, hy_team team, hy_impl_form form, hy_impl_halo_call *call,
                                           int64_t total) {
    if (!halo)
        return hy_impl_null(NULL, "halo");
    call->call = hy_impl_call_of(&halo->object, team, form);
    call->call.total = total;
    return hy_impl_gate_enter(&halo->object, &call->call);
}

/* Sets the halo's own members, and returns `call`. */
static inline hy_impl_halo_call *hy_impl_halo_call_of(hy_impl_halo_call *call, int kind, const hy_field *fields,
                                                      int count) {
    call->kind = kind;
    call->variant = 0;
    call->fields = fields;
    call->count = count;
    call->inherited = HY_OK;
    call->list = NULL;
    call->hand_steps = NULL;
    return call;
}

HY_API hy_status hy_halo_exchange(hy_halo *halo, hy_team team, const hy_field *fields, int nfields) {
    hy_impl_halo_call call;
    return hy_impl_halo_enter(halo, team, HY_IMPL_WHOLE, hy_impl_halo_call_of(&call, HY_IMPL_EXCHANGE, fields, nfields),
                              0);
}

HY_API hy_status hy_halo_begin(hy_halo *halo, hy_team team, const hy_field *fields, int nfields) {
    hy_impl_halo_call call;
    return hy_impl_halo_enter(halo, team, HY_IMPL_SPLIT, hy_impl_halo_call_of(&call, HY_IMPL_EXCHANGE, fields, nfields),
                              0);
}

HY_API hy_status hy_halo_test(hy_halo *halo, int *done) {
    return halo ? hy_impl_round_test(&halo->object, done) : hy_impl_null(NULL, "halo");
}

HY_API hy_status hy_halo_end(hy_halo *halo, hy_team team) {
    return halo ? hy_impl_gate_end(&halo->object, team) : hy_impl_null(NULL, "halo");
}

HY_API hy_status hy_halo_accumulate(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, hy_op op) {
    hy_impl_halo_call call;
    return hy_impl_halo_enter(halo, team, HY_IMPL_WHOLE,
                              hy_impl_halo_call_of(&call, hy_impl_kind_of(op), fields, nfields), 0);
}

HY_API hy_status hy_halo_accumulate_begin(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, hy_op op) {
    hy_impl_halo_call call;
    return hy_impl_halo_enter(halo, team, HY_IMPL_SPLIT,
                              hy_impl_halo_call_of(&call, hy_impl_kind_of(op), fields, nfields), 0);
}

/* Compilers may fuse the steps of a complex product in more than one way, so every product takes two rounds. After a
 * first round that was used up the second must be too, since some peers may not have seen the failure. */
HY_API hy_status hy_halo_assemble(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, hy_op op) {
    HY_IMPL_TRY(halo ? hy_impl_gate_admit(&halo->object, team) : hy_impl_null(NULL, "halo"));
    hy_impl_halo_call call;
    hy_impl_halo_call_of(&call, hy_impl_kind_of(op), fields, nfields);
    call.variant = halo->pattern->assembly && op != HY_PROD;
    call.inherited = hy_impl_halo_enter(halo, team, HY_IMPL_WHOLE, &call, 0);
    if (call.variant || call.inherited == HY_ERR_STATE || call.inherited == HY_ERR_THREAD ||
        HY_IMPL_PEEK(&halo->object.broken))
        return call.inherited;
    call.kind = HY_IMPL_EXCHANGE;
    return hy_impl_halo_enter(halo, team, HY_IMPL_WHOLE, &call, 0);
}

HY_API hy_status hy_halo_open(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, int64_t total) {
    hy_impl_halo_call call;
    return hy_impl_halo_enter(halo, team, HY_IMPL_OPENED,
                              hy_impl_halo_call_of(&call, HY_IMPL_EXCHANGE, fields, nfields), total);
}

HY_API hy_status hy_halo_open_buffers(hy_halo *halo, hy_team team, const hy_field *like, const int64_t *capacities,
                                      int64_t total) {
    static const hy_impl_hand_steps steps = {hy_impl_hand_schedule, hy_impl_hand_open, hy_impl_hand_close,
                                             hy_impl_hand_receive};
    hy_impl_halo_call call;
    hy_impl_halo_call_of(&call, HY_IMPL_BY_HAND, like, 1);
    call.hand_steps = &steps;
    call.list = capacities;
    return hy_impl_halo_enter(halo, team, HY_IMPL_OPENED, &call, total);
}

HY_API hy_status hy_halo_migrate(hy_halo *halo, hy_team team, const hy_field *fields, int nfields,
                                 const int *destinations, hy_reach reach) {
    static const hy_impl_hand_steps steps = {hy_impl_migration_schedule, hy_impl_migration_make_moves, NULL,
                                             hy_impl_migration_deliver};
    hy_impl_halo_call call;
    /* Every thread reads the same: only a leader changes it, once its whole team is in. */
    if (halo && HY_IMPL_RARELY(HY_IMPL_PEEK(&halo->object.stalled)))
        return hy_impl_gate_end(&halo->object, team);
    hy_impl_halo_call_of(&call, HY_IMPL_MIGRATION, fields, nfields);
    call.hand_steps = &steps;
    call.list = destinations;
    call.variant = reach != HY_NEIGHBOURS;
    return hy_impl_halo_enter(halo, team, HY_IMPL_WHOLE, &call, 0);
}

/* For the calls that take a range, a box, or a block or a field and either. These fail the round. */
static inline hy_status hy_impl_check_block(hy_halo *halo, int block) {
    if (halo->pattern->is_grid && block >= 0 && block < halo->pattern->blocks.count)
        return HY_OK;
    HY_IMPL_FAIL_ROUND(&halo->object, HY_ERR_ARGUMENT, "there is no block %d among this rank's %lld; count from 0",
                       block, (long long)halo->pattern->blocks.count);
    return HY_ERR_ARGUMENT;
}

/* `fault` is what is wrong with the call for this halo, or NULL. */
static inline hy_status hy_impl_check_box(hy_halo *halo, const hy_box *box, const char *fault) {
    if (!box)
        fault = "`box` is NULL; pass a valid pointer";
    else if (!fault && hy_impl_pattern_blocks(halo->pattern) != 1)
        fault = "no block was given, and this rank has none or several; use hy_halo_contribute_block or "
                "hy_halo_need_block";
    if (!fault)
        return HY_OK;
    HY_IMPL_FAIL_ROUND(&halo->object, HY_ERR_ARGUMENT, "%s", fault);
    return HY_ERR_ARGUMENT;
}

static inline const char *hy_impl_fault_of_range(const hy_halo *halo) {
    return halo->pattern->dims == 1 ? NULL
                                    : "a range was given for a grid; use hy_halo_contribute_box or hy_halo_need_box";
}

static inline const char *hy_impl_fault_of_box(const hy_halo *halo) {
    return halo->pattern->is_grid
               ? NULL
               : "a box was given for a halo that is no grid; use hy_halo_contribute or hy_halo_need";
}

static inline hy_status hy_impl_check_field(hy_halo *halo, int field, const hy_box *box, const char *fault) {
    const int64_t fields = halo->schedule->fields.count;
    if (field >= 0 && field < fields)
        return hy_impl_check_box(halo, box, fault);
    HY_IMPL_FAIL_ROUND(&halo->object, HY_ERR_ARGUMENT, "there is no field %d among the round's %lld; count from 0",
                       field, (long long)fields);
    return HY_ERR_ARGUMENT;
}

static inline hy_status hy_impl_halo_expect_open(hy_halo *halo) {
    return halo ? hy_impl_gate_expect_open(&halo->object) : hy_impl_null(NULL, "halo");
}

static inline hy_status hy_impl_halo_expect_open_fields(hy_halo *halo) {
    HY_IMPL_TRY(hy_impl_halo_expect_open(halo));
    if (halo->schedule != &halo->hand)
        return HY_OK;
    HY_IMPL_FAIL_ROUND(&halo->object, HY_ERR_ARGUMENT,
                       "buffers that are filled by hand have no boxes or fields; use hy_halo_contribute");
    return HY_ERR_ARGUMENT;
}

HY_API hy_status hy_halo_contribute(hy_halo *halo, int64_t first, int64_t count, void *stream) {
    const hy_box box = {{first, 0, 0, 0}, {count, 1, 1, 1}};
    HY_IMPL_TRY(hy_impl_halo_expect_open(halo));
    if (halo->schedule == &halo->hand)
        return hy_impl_contribute_work(&halo->object, &halo->port.exec, count, stream);
    HY_IMPL_TRY(hy_impl_check_box(halo, &box, hy_impl_fault_of_range(halo)));
    return hy_impl_contribute_points(halo, 0, halo->schedule->fields.count, 0, &box, stream);
}

HY_API hy_status hy_halo_contribute_box(hy_halo *halo, const hy_box *box, void *stream) {
    HY_IMPL_TRY(hy_impl_halo_expect_open_fields(halo));
    HY_IMPL_TRY(hy_impl_check_box(halo, box, hy_impl_fault_of_box(halo)));
    return hy_impl_contribute_points(halo, 0, halo->schedule->fields.count, 0, box, stream);
}

HY_API hy_status hy_halo_contribute_block(hy_halo *halo, int block, const hy_box *box, void *stream) {
    HY_IMPL_TRY(hy_impl_halo_expect_open_fields(halo));
    HY_IMPL_TRY(hy_impl_check_block(halo, block));
    return hy_impl_contribute_points(halo, 0, halo->schedule->fields.count, block, box, stream);
}

HY_API hy_status hy_halo_contribute_field(hy_halo *halo, int field, const hy_box *box, void *stream) {
    HY_IMPL_TRY(hy_impl_halo_expect_open_fields(halo));
    HY_IMPL_TRY(hy_impl_check_field(
        halo, field, box,
        halo->schedule->crosses
            ? "fields that are partners across a turn were contributed one by one; use hy_halo_contribute_box"
            : NULL));
    return hy_impl_contribute_points(halo, field, field + 1, 0, box, stream);
}

HY_API hy_status hy_halo_need(hy_halo *halo, int64_t first, int64_t count, void *stream) {
    const hy_box box = {{first, 0, 0, 0}, {count, 1, 1, 1}};
    HY_IMPL_TRY(hy_impl_need_expect_round(halo));
    HY_IMPL_TRY(hy_impl_check_box(halo, &box, hy_impl_fault_of_range(halo)));
    return hy_impl_need_points(halo, 0, halo->schedule->fields.count, 0, &box, stream);
}

HY_API hy_status hy_halo_need_box(hy_halo *halo, const hy_box *box, void *stream) {
    HY_IMPL_TRY(hy_impl_need_expect_round(halo));
    HY_IMPL_TRY(hy_impl_check_box(halo, box, hy_impl_fault_of_box(halo)));
    return hy_impl_need_points(halo, 0, halo->schedule->fields.count, 0, box, stream);
}

HY_API hy_status hy_halo_need_block(hy_halo *halo, int block, const hy_box *box, void *stream) {
    HY_IMPL_TRY(hy_impl_need_expect_round(halo));
    HY_IMPL_TRY(hy_impl_check_block(halo, block));
    return hy_impl_need_points(halo, 0, halo->schedule->fields.count, block, box, stream);
}

HY_API hy_status hy_halo_need_field(hy_halo *halo, int field, const hy_box *box, void *stream) {
    HY_IMPL_TRY(hy_impl_need_expect_round(halo));
    HY_IMPL_TRY(hy_impl_check_field(halo, field, box, NULL));
    return hy_impl_need_points(halo, field, field + 1, 0, box, stream);
}

HY_API hy_status hy_halo_route(hy_halo *halo, int peer, hy_route *out) {
    HY_IMPL_TRY(halo ? hy_impl_object_expect_idle(&halo->object, out) : hy_impl_null(NULL, "halo"));
    HY_IMPL_TRY(hy_impl_object_usable(&halo->object));
    if (peer != MPI_PROC_NULL && (peer < 0 || peer >= halo->object.group->size))
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_ARGUMENT, "there is no peer %d; give a rank from 0 to %d", peer,
                            halo->object.group->size - 1);
    const int k = hy_impl_peer_find(halo->pattern, peer);
    if (k >= 0)
        *out = halo->channels[k].route;
    if (k < 0 || out->transport == HY_VIA_NONE)
        *out = hy_impl_route(HY_VIA_NONE, "nothing has been sent to this rank");
    return HY_OK;
}

HY_API hy_status hy_halo_stats(hy_halo *halo, hy_stats *out) {
    HY_IMPL_TRY(halo ? hy_impl_object_expect_idle(&halo->object, out) : hy_impl_null(NULL, "halo"));
    *out = halo->object.stats;
    out->spaces = (int)halo->port.exec.spaces.count;
    return HY_OK;
}

#endif
