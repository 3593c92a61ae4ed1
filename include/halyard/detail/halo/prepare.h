/* The start of a halo's round, by the first thread in: find its schedule, choose a method, and get the buffers. */
#ifndef HALYARD_DETAIL_HALO_PREPARE_H
#define HALYARD_DETAIL_HALO_PREPARE_H

#include "contribute.h"
#include "direct_read.h"
#include "graph.h"

/* So many ghosts would leave the cache before the solver reads them, so they get the same stores as buffers. */
static inline int hy_impl_ghosts_may_stream(const hy_impl_schedule *schedule) {
    return schedule->kind == HY_IMPL_EXCHANGE && schedule->work[HY_IMPL_IN].bytes >= (int64_t)16 << 20;
}

/* Sets the usual method for a new schedule or another kind of call, and what the tuner may change of it. */
static HY_IMPL_APART void hy_impl_halo_list_choices(hy_halo *halo, const hy_impl_call *call) {
    hy_impl_object *object = &halo->object;
    const hy_options *options = &object->log.options;
    const hy_impl_schedule *schedule = halo->schedule;
    const int on_device = halo->port.exec.device != NULL;
    hy_impl_choices *choices = &halo->choices;
    halo->workers = call->workers;
    halo->form = call->form;
    halo->port.unbound = 1;
    memset(choices, 0, sizeof *choices);
    choices->usual.stores = options->stores != HY_STORES_DEFAULT ? options->stores : HY_STORES_PLAIN;
    choices->usual.threads = choices->fewer = choices->more =
        on_device ? 1 : hy_impl_threads_for(object, &call->workers, schedule->bytes);
    choices->usual.direct_reads = options->tune == HY_OFF;
    choices->direct_reads = hy_impl_halo_may_expose(halo);
    halo->method = choices->usual;
    halo->tuner = NULL;
    halo->timed = 0;
    halo->measured = hy_impl_object_watched(object);
    object->stats.tuned = 0;
    const int opened = call->form == HY_IMPL_OPENED;
    if (options->tune == HY_OFF || schedule == &halo->hand ||
        (on_device ? opened : schedule->bytes < HY_IMPL_TUNE_BYTES))
        return;
    choices->by_mpi = !on_device && schedule->legs.remote > 0;
    /* Contributions that stream look cheap to their own rank, and cost a reader on the node more than they save. */
    choices->stores = !on_device && options->stores == HY_STORES_DEFAULT &&
                      (opened ? choices->by_mpi : schedule->legs.list.count > 0 || hy_impl_ghosts_may_stream(schedule));
    /* Every rank tunes by itself, and the slowest sets the pace. So each starts from what nearly always wins. */
    if (choices->stores && !opened && hy_impl_ghosts_may_stream(schedule))
        choices->usual.stores = HY_STORES_STREAMING;
    for (int64_t k = 0; k < schedule->legs.remote && on_device && options->gpu_aware != HY_ON; ++k)
        choices->staging |= hy_impl_could_be_gpu_aware(schedule->legs.list.at[k].channel);
    if (!on_device && !opened && options->share_bytes == 0) {
        choices->fewer = hy_impl_threads_for(object, &call->workers, schedule->bytes / 4);
        choices->more = hy_impl_threads_for(object, &call->workers, schedule->bytes * 16);
    }
    if (hy_impl_choices_any(choices))
        halo->tuner = &halo->tuners[opened ? 2 : on_device][hy_impl_min(hy_impl_log2(schedule->bytes / 1024 + 1), 23)];
}

/* For a call whose fields are not exactly the last one's. Opens the executor. */
static HY_IMPL_APART hy_status hy_impl_halo_switch(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_schedule *schedule = &halo->hand;
    HY_IMPL_TRY(HY_IMPL_USUALLY(call->kind >= 0) ? hy_impl_schedule_get(halo, call, &schedule)
                                                 : halo->hand_steps->schedule(halo, call));
    /* Other arrays of the same shape change nothing else, unless they could be in the shared space. The length of a
     * migration may change how many threads it is worth. */
    if (schedule == halo->schedule && !hy_impl_halo_may_expose(halo) &&
        (call->kind != HY_IMPL_MIGRATION || (!halo->port.unbound && call->call.workers.width == 1)))
        return HY_OK;
    if (halo->schedule && schedule != halo->schedule && schedule != &halo->hand)
        halo->schedule->successor = schedule;
    halo->schedule = schedule;
    hy_impl_halo_list_choices(halo, &call->call);
    return HY_OK;
}

/* The tuned number of threads, unless the round was opened, the team has changed, or over twice the bytes are unpacked.
 */
static inline int hy_impl_halo_unpackers(const hy_halo *halo, const hy_impl_workers *workers) {
    if (HY_IMPL_USUALLY(workers->width == 1))
        return 1;
    const int64_t bytes = halo->schedule->work[HY_IMPL_IN].bytes;
    const int tuned =
        halo->form != HY_IMPL_OPENED && bytes <= 2 * halo->schedule->bytes && halo->workers.width == workers->width;
    return tuned ? halo->method.threads : hy_impl_threads_for(&halo->object, workers, bytes);
}

/* Binds each message of the schedule to a transport, and tells the gate what the round needs. All of that holds until
 * the schedule or the method changes, or a transport asks to be bound again. */
static HY_IMPL_APART hy_status hy_impl_halo_bind(hy_halo *halo) {
    hy_impl_object *object = &halo->object;
    hy_impl_port *port = &halo->port;
    hy_impl_schedule *schedule = halo->schedule;
    int needs_mpi = port->node_messages || halo->migrates == HY_IMPL_TO_ANY_RANK, packs = !schedule->self_direct;
    HY_IMPL_TRY(hy_impl_schedule_follow_orders(halo, schedule));
    port->unbound = object->stats.splits = 0;
    port->description = &schedule->description;
    port->variable = schedule == &halo->hand;
    port->only_copy = halo->migrates != 0;
    /* With contributions, a slow thread may still read the old ghosts when the count completes. */
    port->in_place[HY_IMPL_IN] = halo->form != HY_IMPL_OPENED;
    /* After begin, a need could write ghosts into planes that MPI is still sending. */
    port->in_place[HY_IMPL_OUT] =
        halo->form == HY_IMPL_WHOLE || (halo->form == HY_IMPL_SPLIT && !schedule->planes_cross);
    port->warm_bytes =
        port->exec.device || (halo->form == HY_IMPL_OPENED && schedule != &halo->hand) ? 0 : HY_IMPL_WARM_BYTES;
    if (hy_impl_ghosts_may_stream(schedule))
        schedule->work[HY_IMPL_IN].streams = halo->method.stores == HY_STORES_STREAMING;
    port->stages = halo->method.stages;
    hy_impl_halo_use_legs(halo, &schedule->legs);
    HY_IMPL_TRY(hy_impl_halo_expose(halo));
    for (const hy_impl_leg *leg = halo->legs; leg < halo->legs_end; ++leg) {
        hy_impl_channel *channel = leg->channel;
        const hy_impl_message *out = channel->out.message = &leg->messages[HY_IMPL_OUT];
        channel->signature = schedule->signature ^ leg->sizes;
        channel->in.message = &leg->messages[HY_IMPL_IN];
        HY_IMPL_TRY(hy_impl_channel_bind(channel));
        hy_impl_set_buffer_entries(halo, leg->peer, HY_IMPL_OUT, channel->out.data, channel->out.in_place);
        needs_mpi |= hy_impl_sends_by_mpi(channel);
        for (int64_t k = 0; k < out->part_count && !packs; ++k)
            packs = !channel->out.in_place || out->parts[k].anchor < 0;
    }
    HY_IMPL_TRY(hy_impl_halo_bind_self(halo));
    const int alone = halo->method.threads == 1;
    halo->packs_by_peer = alone && !port->exec.device && halo->form != HY_IMPL_OPENED;
    HY_IMPL_UPDATE(object->needs_mpi, needs_mpi);
    HY_IMPL_UPDATE(object->packers, packs && !halo->packs_by_peer ? halo->method.threads : 0);
    /* A migration may stay in flight, for which every thread needs its seat at the gate. */
    hy_impl_object_set_small(object, alone && !halo->migrates && hy_impl_halo_unpackers(halo, &halo->workers) == 1);
    object->stats.threads = port->exec.device || halo->form == HY_IMPL_OPENED ? 0 : halo->method.threads;
    object->stats.stores = halo->method.stores;
    return HY_OK;
}

/* The tuner stands still while node messages are on trial, which would upset its times, and while NCCL serves. */
static inline void hy_impl_halo_tune(hy_halo *halo) {
    const hy_impl_method last = halo->method;
    const int held = HY_IMPL_RARELY(halo->port.lockstep) && hy_impl_lockstep_holds_tuner(halo);
    halo->timed = !held && hy_impl_tuner_choose(halo->tuner, &halo->choices, halo->workers.width, &halo->method);
    halo->port.unbound |= memcmp(&last, &halo->method, sizeof last) != 0;
    halo->object.stats.tuned = halo->tuner->won;
    halo->measured = halo->timed || hy_impl_object_watched(&halo->object);
}

static inline hy_status hy_impl_halo_set_up(hy_halo *halo, const hy_impl_halo_call *call) {
    const hy_impl_workers *workers = &call->call.workers;
    HY_IMPL_TRY(call->inherited);
    HY_IMPL_TRY(hy_impl_verdict(&halo->object));
    if (HY_IMPL_RARELY(call->kind < 0 || !hy_impl_schedule_matches(halo->schedule, call) || halo->schedule->varies))
        HY_IMPL_TRY(hy_impl_halo_switch(halo, call));
    else if (call->count > 0 && HY_IMPL_RARELY(call->fields->space))
        HY_IMPL_TRY(hy_impl_exec_open(&halo->port.exec, call->fields, &call->call, 1));
    if (HY_IMPL_RARELY(halo->form != call->call.form || halo->workers.width != workers->width ||
                       halo->workers.team.size != workers->team.size))
        hy_impl_halo_list_choices(halo, &call->call);
    if (HY_IMPL_RARELY(halo->port.exec.captures))
        return hy_impl_graph_prepare(halo);
    if (halo->tuner)
        hy_impl_halo_tune(halo);
    if (HY_IMPL_RARELY(halo->may_expose))
        halo->port.unbound |= halo->port.blocks_freed != HY_IMPL_PEEK(&halo->object.log.ctx->shared->heap.blocks_freed);
    if (HY_IMPL_RARELY(halo->port.unbound))
        HY_IMPL_TRY(hy_impl_halo_bind(halo));
    if (HY_IMPL_RARELY(halo->measured)) {
        halo->started = hy_impl_now();
        HY_IMPL_POKE(&halo->visiting, 0);
    }
    for (const hy_impl_leg *leg = halo->legs_on_node; leg < halo->legs_end; ++leg) {
        HY_IMPL_TRY(hy_impl_channel_acquire(leg->channel));
        hy_impl_set_buffer_entries(halo, leg->peer, HY_IMPL_OUT, leg->channel->out.data, 0);
    }
    if (HY_IMPL_USUALLY(call->call.form == HY_IMPL_WHOLE))
        return HY_IMPL_RARELY(halo->migrates) ? halo->hand_steps->open(halo) : HY_OK;
    ++halo->stamp;
    hy_impl_fragments_tidy(halo->schedule);
    if (call->call.form == HY_IMPL_SPLIT)
        return HY_OK;
    HY_IMPL_TRY(call->kind == HY_IMPL_BY_HAND ? halo->hand_steps->open(halo) : hy_impl_contributions_open(halo));
    return hy_impl_exec_invite(&halo->port.exec);
}

/* For a round that has no schedule: lists the peers all the same, so that each is told of the failure. */
HY_IMPL_COLD static HY_IMPL_APART void hy_impl_halo_prepare_failure(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_pattern *pattern = halo->pattern;
    hy_impl_take_lock(&halo->object.log, &pattern->lock);
    hy_impl_view *view = NULL; /* one that cannot be made counts as the first */
    for (int f = 0; call->fields && f < call->count; ++f)
        (void)hy_impl_pattern_view(&halo->object.log, pattern, hy_impl_selection_of(pattern, &call->fields[f]), &view);
    hy_impl_legs_list(halo, call, &halo->bare_legs);
    hy_impl_unlock(&pattern->lock);
    hy_impl_halo_use_legs(halo, &halo->bare_legs);
    hy_impl_exec_drop_capture(&halo->port.exec);
    halo->schedule = NULL;
    halo->timed = 0;
    halo->object.needs_mpi =
        halo->bare_legs.remote > 0 || halo->port.node_messages || halo->migrates == HY_IMPL_TO_ANY_RANK;
    hy_impl_object_set_small(&halo->object, 0);
}

static inline hy_status hy_impl_halo_prepare(hy_impl_object *object, const hy_impl_call *generic) {
    hy_halo *halo = hy_impl_halo_of(object);
    const hy_impl_halo_call *call = (const hy_impl_halo_call *)(const void *)generic;
    /* A host reads buffers that were filled by hand where the sender left them, so they are released only now. */
    hy_status status = HY_IMPL_RARELY(halo->received) ? hy_impl_halo_release(halo) : HY_OK;
    halo->received = 0;
    halo->migrates = 0;
    if (HY_IMPL_RARELY(call->kind < 0)) {
        halo->migrates = call->kind == HY_IMPL_MIGRATION ? HY_IMPL_TO_NEIGHBOURS + call->variant : 0;
        halo->hand_steps = call->hand_steps;
    }
    hy_impl_exec_reset(&halo->port.exec);
    if (status == HY_OK)
        status = hy_impl_halo_set_up(halo, call);
    if (HY_IMPL_RARELY(status != HY_OK))
        hy_impl_halo_prepare_failure(halo, call);
    return status;
}

static inline int hy_impl_halo_agrees(const hy_impl_object *object, const hy_impl_call *generic) {
    const hy_halo *halo = (const hy_halo *)(const void *)object;
    const hy_impl_halo_call *call = (const hy_impl_halo_call *)(const void *)generic;
    return hy_impl_schedule_matches(halo->schedule, call) &&
           (call->kind != HY_IMPL_BY_HAND || hy_impl_hand_agrees(halo, (const int64_t *)call->list));
}

static inline uint64_t hy_impl_halo_digest(const hy_impl_object *object, const hy_impl_call *generic) {
    const hy_impl_halo_call *call = (const hy_impl_halo_call *)(const void *)generic;
    /* Each thread may pass a copy of the destinations, as Fortran does of a section. */
    const uintptr_t list = call->kind == HY_IMPL_MIGRATION ? 0 : (uintptr_t)call->list;
    (void)object;
    return hy_impl_hash(hy_impl_fields_digest(call->fields, call->count),
                        (uint64_t)(2 * call->kind + call->variant) ^ list);
}

/* For a device. MPI ignores streams, so it gets the data only after this round's packing and the last round's
 * unpacking. Where NCCL may serve, that wait is left until the peers have voted. */
static inline int hy_impl_halo_waits_for_packing(const hy_halo *halo) {
    return halo->object.needs_mpi && !halo->port.ccl;
}

/* For a team or a device, which pack all messages at once. */
static inline void hy_impl_halo_pack_share(hy_impl_object *object, const hy_impl_call *call) {
    hy_halo *halo = hy_impl_halo_of(object);
    if (hy_impl_on_device(&halo->port.exec))
        halo->port.exec.last_work = hy_impl_halo_waits_for_packing(halo) != 0;
    if (hy_impl_packers_enter(halo) == HY_OK)
        hy_impl_work_share(object, &halo->port.exec, &call->workers, &halo->schedule->work[HY_IMPL_OUT],
                           halo->port.addresses, halo->method.stores);
    hy_impl_packers_leave(halo);
}

#endif
