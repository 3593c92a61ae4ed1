/* The end of a migration: the parcels that came, and those that stay, become one array for each field.
 *
 * Both ends of a channel see whether either has failed, or whether they disagree. The sender then keeps its parcel, and
 * the receiver ignores it, so each item ends on exactly one rank. Ranks that are no neighbours learn the same from a
 * vote, and mail their parcels afterwards. */
#ifndef HALYARD_DETAIL_HALO_MIGRATE_IN_H
#define HALYARD_DETAIL_HALO_MIGRATE_IN_H

#include "migrate_out.h"

static inline hy_status hy_impl_far_letters(const hy_halo *halo, hy_impl_log *log, hy_impl_mail *out) {
    const hy_impl_parcels *parcels = &halo->migration->out;
    for (const hy_impl_parcel *parcel = parcels->at; parcel < HY_IMPL_END(*parcels); ++parcel) {
        if (!parcel->message)
            continue;
        const hy_impl_letter letter = {parcel->rank, out->words.count, parcel->bytes / 8};
        out->words.at = out->words.at ? out->words.at : (int64_t *)(void *)parcel->message;
        out->words.count += letter.count;
        HY_IMPL_PUSH(log, out->letters, letter);
    }
    return HY_OK;
}

/* The least of each vote. MPI cannot call it off, so at the deadline it keeps a block. */
static inline hy_status hy_impl_migration_vote(hy_impl_object *object, int64_t *votes, int count) {
    hy_impl_log *log = &object->log;
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "the other ranks of the communicator, in a migration to any rank");
    MPI_Request request = MPI_REQUEST_NULL;
    int64_t *kept = HY_IMPL_NEW(log, int64_t, count);
    if (!kept)
        return HY_ERR_MEMORY;
    memcpy(kept, votes, (size_t)count * sizeof *votes);
    hy_status status = HY_IMPL_MPI(
        log, MPI_Iallreduce(MPI_IN_PLACE, kept, count, MPI_INT64_T, MPI_MIN, object->group->comm, &request));
    for (int done = 0; status == HY_OK; status = status == HY_OK ? hy_impl_wait(&waiter) : status) {
        status = hy_impl_request_test(log, &request, &done);
        if (status == HY_OK && done) {
            memcpy(votes, kept, (size_t)count * sizeof *votes);
            free(kept);
            return HY_OK;
        }
    }
    object->group->out_of_step = 1; /* NOLINT(clang-analyzer-unix.Malloc): MPI may yet write there. */
    return status;
}

/* Collective. Sets `mailed` if all ranks have mailed their far parcels, and fails the round if not. */
static inline hy_status hy_impl_migration_mail(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    const int good = halo->migration && halo->port.verdict == HY_OK;
    const int64_t signature = good ? (int64_t)(halo->hand.signature >> 2) : 0;
    hy_impl_mail out = {{NULL, 0, 0}, {NULL, 0, 0}};
    const hy_status local = good ? hy_impl_far_letters(halo, &object->log, &out) : HY_OK;
    /* All halos of a communicator vote on it. A halo's tags are its own, and the same on every rank. */
    const int64_t which = halo->port.first_tag;
    int64_t votes[6] = {good ? INT64_MAX : object->log.rank,      signature, -signature,
                        local == HY_OK ? -out.letters.count : -1, which,     -which};
    hy_status status = hy_impl_migration_vote(object, votes, 6);
    const int voted = status == HY_OK;
    if (voted) /* whatever fails now, the ranks are in step */
        halo->migrates = HY_IMPL_TO_NEIGHBOURS;
    if (status == HY_OK && votes[0] != INT64_MAX) {
        HY_IMPL_FAIL_ROUND(object, HY_ERR_PEER, "rank %d failed in a migration to any rank; see its message",
                           (int)votes[0]);
    } else if (status == HY_OK && votes[4] != -votes[5]) {
        HY_IMPL_FAIL_ROUND(object, HY_ERR_MISMATCH,
                           "another rank is in a migration to any rank on another halo; make those in one order");
    } else if (status == HY_OK && votes[1] != -votes[2]) {
        HY_IMPL_FAIL_ROUND(
            object, HY_ERR_MISMATCH,
            "the ranks differ in the types, components or names of the fields that they migrate; pass the "
            "same fields on every rank");
    } else if (status == HY_OK && good) {
        hy_impl_mail *in = &halo->migration->mail;
        status = votes[3] < 0 ? hy_impl_mail_exchange(&object->log, object->group, local, &out, in) : HY_OK;
        halo->migration->mailed = status == HY_OK;
    }
    free(out.letters.at);
    /* The ranks agree on a lack of memory before any letter is sent. */
    return voted && status == HY_ERR_MEMORY ? ((void)hy_impl_object_fail(object, status), HY_OK) : status;
}

/* Lists what is delivered, in order, with the headers on the host. */
static inline hy_status hy_impl_migration_collect(hy_halo *halo) {
    hy_impl_migration *migration = halo->migration;
    const hy_impl_mail *mail = &migration->mail;
    const int mailed = migration->mailed;
    hy_impl_executor *exec = &halo->port.exec;
    const int64_t header_bytes = hy_impl_header_bytes(halo);
    char *headers = migration->header_base + migration->out.count * header_bytes;
    migration->in.count = 0;
    for (int64_t k = 0; k < migration->out.count; ++k) {
        hy_impl_parcel parcel = migration->out.at[k];
        hy_impl_channel *channel = parcel.leg ? parcel.leg->channel : NULL;
        parcel.serial = parcel.rank;
        if (channel && channel->fault == HY_IMPL_NO_FAULT) {
            HY_IMPL_TRY(channel->unpacked ? HY_OK : hy_impl_channel_collect(channel));
            channel->unpacked = 1;
            parcel.message = channel->in.data;
            parcel.header = (int64_t *)(void *)(headers + k * header_bytes);
            HY_IMPL_TRY(hy_impl_exec_copy(exec, parcel.header, parcel.message, header_bytes));
        } else if (!channel && parcel.message && mailed) {
            continue;
        } else {
            parcel.rank = exec->log->rank;
            parcel.message = NULL;
        }
        HY_IMPL_PUSH(exec->log, migration->in, parcel);
    }
    for (int64_t k = 0; k < mail->letters.count && mailed; ++k) {
        int64_t *words = HY_IMPL_AT(mail->words, mail->letters.at[k].start);
        const hy_impl_parcel parcel = {mail->letters.at[k].peer, 0, 0, words, NULL, (char *)words, 0, NULL};
        HY_IMPL_PUSH(exec->log, migration->in, parcel);
    }
    HY_IMPL_TRY(hy_impl_exec_sync(exec));
    for (hy_impl_parcel *parcel = migration->in.at; parcel < HY_IMPL_END(migration->in); ++parcel) {
        parcel->items = parcel->header[0];
        parcel->bytes = header_bytes; /* from here on, those that have been read */
    }
    hy_impl_sort(migration->in.at, migration->in.count, sizeof(hy_impl_parcel));
    return HY_OK;
}

/* Lists the senders, and describes the fields. Their data and offsets are not yet set. */
static inline hy_status hy_impl_delivery_describe(hy_halo *halo, hy_impl_delivery *delivery) {
    hy_impl_log *log = &halo->object.log;
    const hy_impl_parcels *in = &halo->migration->in;
    int64_t items = 0;
    delivery->senders.count = delivery->firsts.count = delivery->fields.count = 0;
    for (const hy_impl_parcel *parcel = in->at; parcel < HY_IMPL_END(*in); items += parcel++->items) {
        if (parcel->items == 0 || (items > 0 && delivery->senders.at[delivery->senders.count - 1] == parcel->rank))
            continue;
        HY_IMPL_PUSH(log, delivery->senders, (int)parcel->rank);
        HY_IMPL_PUSH(log, delivery->firsts, items);
    }
    HY_IMPL_PUSH(log, delivery->firsts, items);
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, delivery->fields, halo->hand.fields.count));
    for (int64_t f = 0; f < halo->hand.fields.count; ++f) {
        hy_field *field = &delivery->fields.at[delivery->fields.count++];
        *field = halo->hand.fields.at[f];
        field->points = items;
        field->values = field->strides[0] = field->component_stride = 0;
        field->space = halo->port.exec.device ? field->space : NULL;
        for (int64_t k = 0; field->offsets && k < in->count; ++k)
            field->values += in->at[k].header[1 + f];
    }
    return HY_OK;
}

static inline int64_t hy_impl_delivered_bytes(const hy_field *field) {
    return hy_impl_round_up(hy_impl_times(field->offsets ? field->values : field->points, hy_impl_point_bytes(field)),
                            256);
}

/* Copies field f of every parcel to its place. Messages may lie where no kernel reaches, so a device copies them
 * without one. `offsets` gets each item's size in place of its end.
 */
static inline hy_status hy_impl_delivery_fill(hy_halo *halo, int64_t f, char *to, int64_t *offsets) {
    hy_impl_executor *exec = &halo->port.exec;
    hy_impl_work *work = &halo->hand.work[HY_IMPL_IN];
    const hy_impl_parcels *in = &halo->migration->in;
    for (hy_impl_parcel *parcel = in->at; parcel < HY_IMPL_END(*in); ++parcel) {
        const int64_t bytes = hy_impl_values_bytes(halo, f, parcel);
        if (offsets) {
            const void *sizes = parcel->message ? (const void *)(parcel->message + parcel->bytes)
                                                : hy_impl_size_list(halo->migration, f) + parcel->firsts[0];
            HY_IMPL_TRY(hy_impl_exec_copy_pageable(exec, offsets + 1, sizes, 8 * parcel->items));
            offsets += parcel->items;
        }
        parcel->bytes += hy_impl_sizes_bytes(&halo->hand.fields.at[f], parcel);
        if (bytes > 0)
            HY_IMPL_TRY(!parcel->message ? hy_impl_add_gather_move(halo, work, to, parcel, f, -1)
                        : exec->device
                            ? hy_impl_exec_copy_pageable(exec, to, parcel->message + parcel->bytes, bytes)
                            : hy_impl_add_flat_move(halo, work, to, parcel->message + parcel->bytes, bytes, -1));
        parcel->bytes += hy_impl_round_up(bytes, 16);
        to += bytes;
    }
    return HY_OK;
}

/* Whether the last arrivals cannot be overwritten: they are this round's input, or another stream may be reading them.
 */
static inline int hy_impl_arrivals_in_use(const hy_halo *halo) {
    const hy_impl_delivery *last = &halo->migration->deliveries[halo->migration->latest];
    const hy_impl_buffer *buffers = halo->migration->arrays[last->arrays].in;
    int used = last->fields.count > 0 && last->fields.at->stream != halo->hand.fields.at->stream;
    for (const hy_impl_buffer *buffer = buffers; buffer < buffers + 4; ++buffer)
        for (int64_t f = 0; buffer->data && f < halo->hand.fields.count; ++f)
            used |= (uintptr_t)halo->hand.fields.at[f].data - (uintptr_t)buffer->data < (uintptr_t)buffer->bytes;
    return used;
}

/* A migration is not tuned. From this size up, no cache holds what it delivers. */
#define HY_IMPL_STREAMED_BYTES ((int64_t)32 << 20)

static inline hy_status hy_impl_delivery_make(hy_halo *halo, const hy_impl_workers *workers,
                                              hy_impl_delivery *delivery) {
    hy_impl_executor *exec = &halo->port.exec;
    hy_impl_work *work = &halo->hand.work[HY_IMPL_IN];
    int64_t bytes = 256, words = 0;
    char *array = NULL, *lists = NULL;
    HY_IMPL_TRY(hy_impl_delivery_describe(halo, delivery));
    hy_field *const end = HY_IMPL_END(delivery->fields);
    for (const hy_field *field = delivery->fields.at; field < end; ++field) {
        bytes += hy_impl_delivered_bytes(field);
        words += field->offsets ? field->points + 1 : 0;
    }
    delivery->arrays = halo->migration->deliveries[halo->migration->latest].arrays ^ hy_impl_arrivals_in_use(halo);
    HY_IMPL_TRY(hy_impl_buffers_get(exec, &halo->migration->arrays[delivery->arrays], exec->space, bytes, &array));
    if (words > 0)
        HY_IMPL_TRY(hy_impl_buffers_get(exec, &delivery->offsets, hy_impl_exec_host_space(exec), 8 * words, &lists));
    hy_impl_work_clear(work);
    int64_t *offsets = (int64_t *)(void *)lists;
    for (hy_field *field = delivery->fields.at; field < end; array += hy_impl_delivered_bytes(field++)) {
        field->data = array;
        HY_IMPL_TRY(hy_impl_delivery_fill(halo, field - delivery->fields.at, array, field->offsets ? offsets : NULL));
        if (!field->offsets || !offsets)
            continue;
        HY_IMPL_TRY(hy_impl_exec_sync(exec));
        offsets[0] = 0;
        for (int64_t item = 0; item < field->points; ++item)
            offsets[item + 1] += offsets[item];
        field->offsets = offsets;
        offsets += field->points + 1;
    }
    work->streams = work->bytes >= HY_IMPL_STREAMED_BYTES;
    return hy_impl_work_run(&halo->object, exec, workers, hy_impl_threads_for(&halo->object, workers, work->bytes),
                            work, halo->port.addresses);
}

/* By the leader, once every neighbour's message is here. After a lack of memory it is called again; any other failure
 * that it returns breaks the halo. */
static HY_IMPL_APART hy_status hy_impl_migration_deliver(hy_halo *halo, const hy_impl_workers *workers) {
    hy_impl_migration *migration = halo->migration;
    /* Not before: a thread of the team may have been slow to ask for the last arrivals. */
    if (migration)
        migration->delivered = 0;
    if (halo->migrates == HY_IMPL_TO_ANY_RANK && !halo->discarded)
        HY_IMPL_TRY(hy_impl_migration_mail(halo));
    if (!migration || halo->port.verdict != HY_OK)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_migration_collect(halo));
    HY_IMPL_TRY(hy_impl_delivery_make(halo, workers, &migration->deliveries[!migration->latest]));
    migration->delivered = 1;
    migration->latest ^= 1;
    migration->mailed = 0;
    hy_impl_mail_free(&migration->mail);
    return HY_OK;
}

HY_API hy_status hy_halo_arrivals(hy_halo *halo, hy_arrivals *out) {
    if (!halo || !out)
        return hy_impl_null(halo ? &halo->object.log : NULL, halo ? "out" : "halo");
    memset(out, 0, sizeof *out);
    HY_IMPL_TRY(hy_impl_object_usable(&halo->object));
    if (!halo->migration || !halo->migration->delivered)
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_STATE,
                            "nothing has arrived: there was no migration, or the last failed on this rank, which keeps "
                            "its items");
    const hy_impl_delivery *delivery = &halo->migration->deliveries[halo->migration->latest];
    out->count = delivery->firsts.at[delivery->senders.count];
    out->fields = delivery->fields.at;
    out->nfields = (int)delivery->fields.count;
    out->nsenders = (int)delivery->senders.count;
    out->senders = delivery->senders.at;
    out->firsts = delivery->firsts.at;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_migration_free(hy_impl_log *log, hy_impl_migration *migration) {
    hy_status status = HY_OK;
    if (!migration)
        return HY_OK;
    hy_impl_buffers *const buffers[] = {&migration->copied,  &migration->lists,     &migration->far,
                                        &migration->headers, &migration->arrays[0], &migration->arrays[1]};
    for (size_t k = 0; k < sizeof buffers / sizeof *buffers; ++k)
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, buffers[k]));
    for (hy_impl_delivery *delivery = migration->deliveries; delivery < migration->deliveries + 2; ++delivery) {
        hy_impl_keep_first(&status, hy_impl_buffers_free(log, &delivery->offsets));
        free(delivery->fields.at);
        free(delivery->names.at);
        free(delivery->senders.at);
        free(delivery->firsts.at);
    }
    hy_impl_mail_free(&migration->mail);
    free(migration->migrants.at);
    free(migration->slots);
    free(migration->leaving.at);
    free(migration->out.at);
    free(migration->in.at);
    free(migration->firsts.at);
    free(migration->list_offsets.at);
    free(migration);
    return status;
}

#endif
