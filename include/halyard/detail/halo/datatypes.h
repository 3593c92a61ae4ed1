/* MPI datatypes for a grid's messages. With one, MPI takes a message from the fields or leaves it there, and can
 * overlap its own packing with the transfer. Whether that beats Halyard's packing depends on the MPI, so only tuning
 * turns it on. A datatype is all bytes, so each end of a link decides alone. */
#ifndef HALYARD_DETAIL_HALO_DATATYPES_H
#define HALYARD_DETAIL_HALO_DATATYPES_H

#include "state.h"

static inline const hy_impl_side *hy_impl_field_side(const hy_impl_move *move) {
    return move->packs ? &move->job.from : &move->job.to;
}

static inline int hy_impl_move_serves(const hy_impl_move *move, int peer) {
    return move->buffer >= 0 && move->buffer / 2 == peer;
}

/* Whether the peer's moves fill one MPI message from end to end, mostly with long rows. */
HY_IMPL_COLD static inline int hy_impl_message_typable(const hy_halo *halo, const hy_impl_plan *plan, int peer,
                                                       int direction) {
    const hy_impl_work *work = direction == HY_IMPL_OUT ? &plan->pack : &plan->unpack;
    const hy_impl_message *message = &plan->legs.at[peer].messages[direction];
    int64_t bytes = 0, in_rows = 0;
    if (halo->pattern->dims == 1 || !plan->may_be_in_place[direction] || halo->peers[peer].out.channel.mailbox.base ||
        peer == halo->pattern->self || message->bytes > halo->port.chunk_bytes ||
        message->bytes < hy_impl_least_in_place(halo))
        return 0;
    for (int64_t k = 0; k < work->moves.count; ++k) {
        const hy_impl_move *move = &work->moves.at[k];
        const hy_impl_job *job = &move->job;
        const hy_impl_side *wire = move->packs ? &job->to : &job->from;
        if (!hy_impl_move_serves(move, peer))
            continue;
        if (wire->base != hy_impl_offset(NULL, bytes) || !hy_impl_side_dense(job, wire))
            return 0;
        bytes += job->items * job->unit;
        if ((job->rows == HY_IMPL_ROWS_DENSE ? job->n[0] : 1) * job->unit >= HY_IMPL_LONG_ROW_BYTES)
            in_rows += job->items * job->unit;
    }
    return bytes == message->bytes && 2 * in_rows > bytes;
}

HY_IMPL_COLD static inline int hy_impl_plan_typable(const hy_halo *halo, const hy_impl_plan *plan) {
    int any = 0;
    for (int k = 0; k < 2 * halo->peer_count && !any; ++k)
        any = hy_impl_message_typable(halo, plan, k / 2, k % 2);
    return any;
}

/* Frees those from `first` on. MPI keeps what a transfer or another datatype still needs. */
HY_IMPL_COLD static inline hy_status hy_impl_datatypes_free(hy_impl_log *log, hy_impl_datatypes *types, int64_t first) {
    hy_status status = HY_OK;
    while (types->count > first)
        hy_impl_keep_first(&status, HY_IMPL_MPI(log, MPI_Type_free(&types->at[--types->count])));
    return status;
}

/* Appends the datatype of the move's side in the fields. */
HY_IMPL_COLD static inline hy_status hy_impl_datatype_of_move(hy_impl_log *log, hy_impl_datatypes *types,
                                                              const hy_impl_move *move) {
    const hy_impl_job *job = &move->job;
    const int dense = job->rows == HY_IMPL_ROWS_DENSE;
    MPI_Datatype *type = &types->at[types->count];
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Type_contiguous((int)(job->unit * (dense ? job->n[0] : 1)), MPI_BYTE, type)));
    ++types->count;
    for (int d = dense; d < job->dims; ++d) {
        MPI_Datatype inner = *type, outer = MPI_DATATYPE_NULL;
        HY_IMPL_TRY(HY_IMPL_MPI(
            log, MPI_Type_create_hvector((int)job->n[d], 1, hy_impl_field_side(move)->stride[d], inner, &outer)));
        *type = outer;
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Type_free(&inner)));
    }
    return HY_OK;
}

/* Appends the message's datatype, which starts at MPI_BOTTOM. `places` and `ones` have room for all moves. */
HY_IMPL_COLD static inline hy_status hy_impl_datatype_of_message(hy_impl_log *log, hy_impl_datatypes *types,
                                                                 const hy_impl_work *work, int peer, MPI_Aint *places,
                                                                 int *ones) {
    const int64_t first = types->count;
    MPI_Datatype whole = MPI_DATATYPE_NULL;
    int count = 0;
    for (int64_t k = 0; k < work->moves.count; ++k) {
        const hy_impl_move *move = &work->moves.at[k];
        if (!hy_impl_move_serves(move, peer))
            continue;
        HY_IMPL_TRY(hy_impl_datatype_of_move(log, types, move));
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Get_address(hy_impl_field_side(move)->base, &places[count])));
        ones[count++] = 1;
    }
    HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Type_create_struct(count, ones, places, types->at + first, &whole)));
    const hy_status status = hy_impl_datatypes_free(log, types, first);
    types->at[types->count++] = whole;
    return status != HY_OK ? status : HY_IMPL_MPI(log, MPI_Type_commit(&types->at[first]));
}

/* By a thread that may call MPI, in place of any that the plan had. Without memory for them, messages stay packed. */
HY_IMPL_COLD static inline hy_status hy_impl_plan_make_datatypes(hy_halo *halo, hy_impl_plan *plan) {
    hy_impl_log *log = &halo->object.log;
    const size_t moves = (size_t)hy_impl_max(plan->pack.moves.count, plan->unpack.moves.count) + 1;
    hy_status status = hy_impl_datatypes_free(log, &plan->datatypes, 0);
    free(plan->datatypes.at);
    plan->datatypes.at = (MPI_Datatype *)calloc(moves + 2 * (size_t)halo->peer_count, sizeof(MPI_Datatype));
    MPI_Aint *places = (MPI_Aint *)calloc(moves, sizeof(MPI_Aint));
    int *ones = (int *)calloc(moves, sizeof(int));
    for (int k = 0; k < 2 * halo->peer_count; ++k) {
        hy_impl_message *message = &plan->legs.at[k / 2].messages[k % 2];
        const int64_t number = plan->datatypes.count;
        message->datatype = NULL;
        if (status != HY_OK || !plan->datatypes.at || !places || !ones ||
            !hy_impl_message_typable(halo, plan, k / 2, k % 2))
            continue;
        status = hy_impl_datatype_of_message(log, &plan->datatypes, k % 2 == HY_IMPL_OUT ? &plan->pack : &plan->unpack,
                                             k / 2, places, ones);
        message->datatype = status == HY_OK ? &plan->datatypes.at[number] : NULL;
    }
    free(places);
    free(ones);
    return status;
}

/* They are made the second time that they are wanted, so never for a plan that changes in every round. */
static inline hy_status hy_impl_plan_want_datatypes(hy_halo *halo, hy_impl_plan *plan) {
    const hy_impl_typing was = plan->typing;
    plan->typing = was == HY_IMPL_UNTYPED ? HY_IMPL_TYPES_WANTED : HY_IMPL_TYPED;
    return was == HY_IMPL_TYPES_WANTED ? hy_impl_plan_make_datatypes(halo, plan) : HY_OK;
}

#endif
