/* The start of a migration: the items are sorted into a parcel for each rank, and packed like any other round's points.
 *
 * A parcel's message is variable. It has a header with the number of items and of each field's values; then for each
 * field the items' sizes, if they vary, and the values. Each of those starts at a multiple of 16 bytes. */
#ifndef HALYARD_DETAIL_HALO_MIGRATE_OUT_H
#define HALYARD_DETAIL_HALO_MIGRATE_OUT_H

#include "migrate_plan.h"

static inline int64_t hy_impl_header_bytes(const hy_halo *halo) {
    return hy_impl_round_up((halo->hand.fields.count + 1) * (int64_t)sizeof(int64_t), 16);
}

static inline int64_t hy_impl_sizes_bytes(const hy_field *field, const hy_impl_parcel *parcel) {
    return field->offsets ? hy_impl_round_up(parcel->items * (int64_t)sizeof(int64_t), 16) : 0;
}

static inline int64_t hy_impl_values_bytes(const hy_halo *halo, int64_t f, const hy_impl_parcel *parcel) {
    return hy_impl_times(parcel->header[1 + f], halo->migration->migrants.at[f].point_bytes);
}

/* The lists lie in one buffer, which kernels read too: the items parcel by parcel, and for each field with
 * offsets their sizes and their values. */
static inline int32_t *hy_impl_item_list(const hy_impl_migration *migration) {
    return (int32_t *)(void *)(migration->list_base + migration->list_offsets.at[0]);
}

static inline int64_t *hy_impl_size_list(const hy_impl_migration *migration, int64_t f) {
    return (int64_t *)(void *)(migration->list_base + migration->list_offsets.at[1 + 2 * f]);
}

static inline int32_t *hy_impl_value_list(const hy_impl_migration *migration, int64_t f) {
    return (int32_t *)(void *)(migration->list_base + migration->list_offsets.at[2 + 2 * f]);
}

static inline hy_status hy_impl_parcel_add(hy_halo *halo, int rank, const hy_impl_leg *leg) {
    hy_impl_migration *migration = halo->migration;
    const hy_impl_parcel parcel = {rank, 0, 0, NULL, leg, NULL, 0, NULL};
    HY_IMPL_PUSH(&halo->object.log, migration->out, parcel);
    migration->slots[rank] = (int32_t)migration->out.count;
    return HY_OK;
}

/* For the first item that goes to a rank without a parcel. */
HY_IMPL_COLD static HY_IMPL_APART hy_status hy_impl_parcel_add_far(hy_halo *halo, int64_t item, int rank) {
    const int ranks = halo->object.group->size;
    if (rank < 0 || rank >= ranks)
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_ARGUMENT,
                            "item %lld has the destination %d; give a rank from 0 to %d, or MPI_PROC_NULL",
                            (long long)item, rank, ranks - 1);
    if (halo->migrates != HY_IMPL_TO_ANY_RANK)
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_ARGUMENT,
                            "item %lld has the destination %d, which is no neighbour; correct it, or pass HY_ANY_RANK",
                            (long long)item, rank);
    return hy_impl_parcel_add(halo, rank, NULL);
}

/* Most items stay. This starts the item list with those, and notes the others, with no branch to mispredict. */
static HY_IMPL_HOT void hy_impl_migration_sift(hy_impl_migration *migration, const int *destinations, int64_t items,
                                               int self) {
    int32_t *staying = hy_impl_item_list(migration), *leaving = migration->leaving.at;
    int64_t left = 0;
    for (int64_t item = 0; item < items; ++item) {
        const int leaves = destinations[item] != self;
        staying[item - left] = leaving[left] = (int32_t)item;
        left += leaves;
    }
    migration->leaving.count = left;
}

/* Lists the parcels by rank, and counts their items. Every neighbour gets one, and so does this rank. */
static HY_IMPL_HOT hy_status hy_impl_migration_count(hy_halo *halo, const int *destinations, int64_t items) {
    hy_impl_migration *migration = halo->migration;
    const hy_impl_legs *legs = &halo->hand.legs;
    const unsigned ranks = (unsigned)halo->object.group->size;
    const int32_t *slots = migration->slots;
    for (; migration->out.count > 0; --migration->out.count)
        migration->slots[migration->out.at[migration->out.count - 1].rank] = 0;
    HY_IMPL_TRY(hy_impl_parcel_add(halo, halo->object.log.rank, NULL));
    for (const hy_impl_leg *leg = legs->list.at; leg < HY_IMPL_END(legs->list); ++leg)
        HY_IMPL_TRY(hy_impl_parcel_add(halo, leg->channel->peer, leg));
    for (int64_t k = 0; k < migration->leaving.count; ++k) {
        const int rank = destinations[migration->leaving.at[k]];
        if (HY_IMPL_RARELY((unsigned)rank >= ranks || slots[rank] == 0)) {
            if (rank == MPI_PROC_NULL)
                continue;
            HY_IMPL_TRY(hy_impl_parcel_add_far(halo, migration->leaving.at[k], rank));
        }
        ++migration->out.at[slots[rank] - 1].items;
    }
    migration->out.at->items = items - migration->leaving.count;
    hy_impl_sort(migration->out.at, migration->out.count, sizeof(hy_impl_parcel));
    for (int64_t k = 0; k < migration->out.count; ++k)
        migration->slots[migration->out.at[k].rank] = (int32_t)k + 1;
    return HY_OK;
}

static inline hy_status hy_impl_migration_make_room(hy_halo *halo, int64_t items) {
    hy_impl_migration *migration = halo->migration;
    hy_impl_executor *exec = &halo->port.exec;
    const int64_t fields = halo->hand.fields.count;
    int64_t bytes = 16;
    HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, migration->leaving, items));
    HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, migration->list_offsets, 2 * fields + 1));
    for (int64_t k = 0; k <= 2 * fields; ++k) {
        const hy_field *field = &halo->hand.fields.at[k > 0 ? (k - 1) / 2 : 0];
        migration->list_offsets.at[k] = bytes;
        bytes += hy_impl_round_up(k == 0 ? 4 * items : !field->offsets ? 0 : k % 2 ? 8 * items : 4 * field->values, 16);
    }
    return hy_impl_buffers_get(exec, &migration->lists, hy_impl_exec_host_space(exec), bytes, &migration->list_base);
}

/* A counting sort, which keeps the items' order. */
static HY_IMPL_HOT hy_status hy_impl_migration_list_items(hy_halo *halo, const int *destinations, int64_t items) {
    hy_impl_migration *migration = halo->migration;
    hy_impl_executor *exec = &halo->port.exec;
    const int64_t words = halo->hand.fields.count + 1, bytes = hy_impl_header_bytes(halo);
    const int32_t *slots = migration->slots, *leaving = migration->leaving.at;
    int32_t *list = hy_impl_item_list(migration);
    hy_impl_parcel *parcels = migration->out.at;
    HY_IMPL_TRY(HY_IMPL_RESERVE(exec->log, migration->firsts, migration->out.count * words));
    /* Those that come follow those that leave. */
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &migration->headers, hy_impl_exec_host_space(exec),
                                    2 * migration->out.count * bytes, &migration->header_base));
    memset(migration->header_base, 0, (size_t)(migration->out.count * bytes));
    for (int64_t k = 0, first = items - migration->leaving.count; k < migration->out.count; ++k) {
        const int stays = parcels[k].rank == exec->log->rank;
        parcels[k].header = (int64_t *)(void *)(migration->header_base + k * bytes);
        parcels[k].firsts = HY_IMPL_AT(migration->firsts, k * words);
        parcels[k].serial = stays ? 0 : first;
        for (int64_t word = 0; word < words; ++word) {
            parcels[k].header[word] = parcels[k].items;
            parcels[k].firsts[word] = parcels[k].serial;
        }
        first += stays ? 0 : parcels[k].items;
    }
    for (int64_t k = 0, count = migration->leaving.count; k < count; ++k)
        if (destinations[leaving[k]] != MPI_PROC_NULL)
            list[parcels[slots[destinations[leaving[k]]] - 1].serial++] = leaving[k];
    return HY_OK;
}

static HY_IMPL_HOT void hy_impl_migration_list_values(hy_impl_migration *migration, const hy_field *field, int64_t f) {
    const int32_t *items = hy_impl_item_list(migration);
    int64_t *sizes = hy_impl_size_list(migration, f), listed = 0;
    int32_t *values = hy_impl_value_list(migration, f);
    for (hy_impl_parcel *parcel = migration->out.at; parcel < HY_IMPL_END(migration->out); ++parcel) {
        parcel->firsts[1 + f] = listed;
        for (int64_t k = parcel->firsts[0], stop = k + parcel->items; k < stop; ++k) {
            const int64_t first = field->offsets[items[k]], last = field->offsets[items[k] + 1];
            sizes[k] = last - first;
            for (int64_t value = first; value < last; ++value)
                values[listed++] = (int32_t)value;
        }
        parcel->header[1 + f] = listed - parcel->firsts[1 + f];
    }
}

static inline int hy_impl_parcel_is_far(const hy_halo *halo, const hy_impl_parcel *parcel) {
    return !parcel->leg && parcel->rank != halo->object.log.rank;
}

/* Sizes the messages. Those for ranks that are no neighbours share a buffer. */
static inline hy_status hy_impl_migration_size_messages(hy_halo *halo) {
    hy_impl_migration *migration = halo->migration;
    hy_impl_schedule *schedule = &halo->hand;
    hy_impl_executor *exec = &halo->port.exec;
    hy_impl_parcel *const end = HY_IMPL_END(migration->out);
    int64_t far = 0;
    char *buffer = NULL;
    for (hy_impl_parcel *parcel = migration->out.at; parcel < end; ++parcel) {
        parcel->bytes = hy_impl_header_bytes(halo);
        for (int64_t f = 0; f < schedule->fields.count; ++f) {
            parcel->bytes += hy_impl_sizes_bytes(&schedule->fields.at[f], parcel) +
                             hy_impl_round_up(hy_impl_values_bytes(halo, f, parcel), 16);
            schedule->bytes += hy_impl_values_bytes(halo, f, parcel);
        }
        if (parcel->leg) {
            schedule->legs.list.at[parcel->leg - schedule->legs.list.at].messages[HY_IMPL_OUT].bytes = parcel->bytes;
            halo->port.unbound |= parcel->bytes > parcel->leg->channel->out.room;
        }
        far += hy_impl_parcel_is_far(halo, parcel) ? parcel->bytes : 0;
    }
    if (far > 0)
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &migration->far, hy_impl_exec_host_space(exec), far, &buffer));
    for (hy_impl_parcel *parcel = migration->out.at; parcel < end && far > 0; ++parcel) {
        parcel->message = hy_impl_parcel_is_far(halo, parcel) ? buffer : NULL;
        buffer += parcel->message ? parcel->bytes : 0;
    }
    return HY_OK;
}

/* Opens the executor, and sorts the items. On a device that waits for the destinations, and so also for the kernels
 * that read the last migration's lists. */
static inline hy_status hy_impl_migration_schedule(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    hy_impl_executor *exec = &halo->port.exec;
    const int *destinations = (const int *)call->list;
    HY_IMPL_TRY(hy_impl_migration_plan(halo, call));
    const int64_t items = call->fields->points;
    hy_impl_migration *migration = halo->migration;
    if (items > 0 && !destinations)
        return hy_impl_null(log, "destinations");
    HY_IMPL_TRY(hy_impl_exec_open(exec, call->fields, &call->call, 0));
    if (exec->device) {
        char *copy = NULL;
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &migration->copied, hy_impl_exec_host_space(exec), 4 * items + 4, &copy));
        HY_IMPL_TRY(hy_impl_exec_copy_pageable(exec, copy, destinations, 4 * items));
        HY_IMPL_TRY(hy_impl_exec_sync(exec));
        destinations = (const int *)(const void *)copy;
    } else if (items > 0 && hy_impl_first_device(log->ctx)) {
        hy_field list = hy_field_of(NULL, HY_I32, items);
        list.name = "destinations";
        HY_IMPL_TRY(hy_impl_pointer_check(log, &list, call->count, destinations));
    }
    HY_IMPL_TRY(hy_impl_migration_make_room(halo, items));
    hy_impl_migration_sift(migration, destinations, items, log->rank);
    HY_IMPL_TRY(hy_impl_migration_count(halo, destinations, items));
    HY_IMPL_TRY(hy_impl_migration_list_items(halo, destinations, items));
    for (int f = 0; f < call->count; ++f)
        if (call->fields[f].offsets)
            hy_impl_migration_list_values(migration, &call->fields[f], f);
    return hy_impl_migration_size_messages(halo);
}

/* A host makes a short copy at once, which costs less than listing it. */
static inline int hy_impl_migration_copies_now(const hy_halo *halo, int64_t bytes) {
    return !hy_impl_on_device(&halo->port.exec) && bytes < HY_IMPL_SLICE_BYTES;
}

static HY_IMPL_APART hy_status hy_impl_list_flat_move(hy_impl_log *log, hy_impl_work *work, void *to, const void *from,
                                                      int64_t bytes, int guard) {
    const hy_field like = hy_field_of(NULL, HY_BYTES, 0);
    const hy_impl_array target = hy_impl_packed_array(&like, (char *)to, 1, &bytes);
    const hy_impl_array source = hy_impl_packed_array(&like, hy_impl_offset(from, 0), 1, &bytes);
    const hy_impl_anchors anchors = {-1, -1, guard};
    hy_impl_job job;
    hy_impl_job_make(&job, &like, HY_REPLACE, &target, &source, 1, &bytes);
    return hy_impl_work_add(log, work, &job, anchors, 0);
}

static inline hy_status hy_impl_add_flat_move(hy_halo *halo, hy_impl_work *work, void *to, const void *from,
                                              int64_t bytes, int guard) {
    if (!hy_impl_migration_copies_now(halo, bytes))
        return hy_impl_list_flat_move(&halo->object.log, work, to, from, bytes, guard);
    memcpy(to, from, (size_t)bytes);
    return HY_OK;
}

/* The move that makes one field's values in a parcel of this rank's dense at `to`. */
static inline hy_status hy_impl_add_gather_move(hy_halo *halo, hy_impl_work *work, char *to,
                                                const hy_impl_parcel *parcel, int64_t f, int guard) {
    const hy_field *field = &halo->hand.fields.at[f];
    const hy_impl_migration *migration = halo->migration;
    const hy_impl_anchors anchors = {-1, -1, guard};
    hy_impl_job *job = &migration->migrants.at[f].gather;
    job->to.base = to;
    job->from.base = (char *)field->data;
    job->from.index =
        (field->offsets ? hy_impl_value_list(migration, f) : hy_impl_item_list(migration)) + parcel->firsts[1 + f];
    job->n[0] = parcel->header[1 + f];
    job->items = job->n[0] * job->n[1];
    if (!hy_impl_migration_copies_now(halo, job->items * job->unit))
        return hy_impl_work_add(&halo->object.log, work, job, anchors, 0);
    if (job->items > 0)
        hy_impl_job_run(job, 0, job->items);
    return HY_OK;
}

static inline hy_status hy_impl_parcel_add_moves(hy_halo *halo, const hy_impl_parcel *parcel, hy_impl_work *work) {
    const int guard = parcel->leg ? hy_impl_buffer_entry(parcel->leg->peer, HY_IMPL_OUT, 0) : -1;
    char *to = parcel->leg ? parcel->leg->channel->out.data : parcel->message;
    HY_IMPL_TRY(hy_impl_add_flat_move(halo, work, to, parcel->header, hy_impl_header_bytes(halo), guard));
    to += hy_impl_header_bytes(halo);
    for (int64_t f = 0; f < halo->hand.fields.count && parcel->items > 0; ++f) {
        if (halo->hand.fields.at[f].offsets)
            HY_IMPL_TRY(hy_impl_add_flat_move(halo, work, to, hy_impl_size_list(halo->migration, f) + parcel->firsts[0],
                                              8 * parcel->items, guard));
        to += hy_impl_sizes_bytes(&halo->hand.fields.at[f], parcel);
        HY_IMPL_TRY(hy_impl_add_gather_move(halo, work, to, parcel, f, guard));
        to += hy_impl_round_up(hy_impl_values_bytes(halo, f, parcel), 16);
    }
    return HY_OK;
}

/* Once the buffers are there. The far parcels' moves count as this rank's own leg; what stays is copied on delivery. */
static HY_IMPL_APART hy_status hy_impl_migration_make_moves(hy_halo *halo) {
    const hy_impl_parcels *out = &halo->migration->out;
    hy_impl_work *work = &halo->hand.work[HY_IMPL_OUT];
    hy_impl_work_clear(work);
    for (int64_t k = 0; k <= halo->hand.legs.list.count; ++k) {
        const int far = k == halo->hand.legs.list.count;
        hy_impl_leg *leg = far ? &halo->hand.self : &halo->hand.legs.list.at[k];
        const hy_impl_move_range before = hy_impl_all_moves(work);
        if (!far)
            HY_IMPL_TRY(hy_impl_parcel_add_moves(halo, &out->at[halo->migration->slots[leg->channel->peer] - 1], work));
        for (int64_t parcel = 0; far && parcel < out->count; ++parcel)
            if (out->at[parcel].message)
                HY_IMPL_TRY(hy_impl_parcel_add_moves(halo, &out->at[parcel], work));
        const hy_impl_move_range added = {before.count, work->moves.count - before.count, work->bytes - before.bytes};
        leg->moves[HY_IMPL_OUT] = added;
    }
    return HY_OK;
}

#endif
