/* The start of a halo's round: find its plan, choose a way, get the buffers, and pack. */
#ifndef HALYARD_DETAIL_HALO_PREPARE_H
#define HALYARD_DETAIL_HALO_PREPARE_H

#include "contribute.h"
#include "hand.h"
#include "loans.h"

HY_IMPL_COLD static inline hy_status hy_impl_halo_check_call(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_log *log = &halo->object.log;
    if (call->count < 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the number of fields is negative (%d); give 0 or more", call->count);
    if (call->count > 0 && !call->fields)
        return hy_impl_null(log, call->kind == HY_IMPL_BY_HAND ? "like" : "fields");
    if (call->kind > HY_REPLACE)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the operation is unknown; give a hy_op such as HY_SUM");
    for (int f = 0; f < call->count; ++f)
        HY_IMPL_TRY(hy_impl_field_check(log, &call->fields[f], f, call->fields));
    return HY_OK;
}

/* Opens the executor, and sets *found. */
static inline hy_status hy_impl_halo_find_plan(hy_halo *halo, const hy_impl_halo_call *call, hy_impl_plan **found) {
    hy_impl_plan *plan = NULL;
    for (int k = 0; !plan && k < HY_IMPL_PLANS; ++k)
        plan = hy_impl_plan_matches(&halo->plans[k], call) ? &halo->plans[k] : NULL;
    if (!plan)
        HY_IMPL_TRY(hy_impl_halo_check_call(halo, call));
    if (call->count > 0)
        HY_IMPL_TRY(hy_impl_exec_open(&halo->port.exec, call->fields, &call->call));
    *found = call->kind == HY_IMPL_BY_HAND ? &halo->hand : plan ? plan : &halo->plans[halo->next_plan];
    if (call->kind == HY_IMPL_BY_HAND || plan)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_plan_build(halo, *found, call));
    HY_IMPL_TRY(hy_impl_plan_loans(halo, *found));
    halo->next_plan = (halo->next_plan + 1) % HY_IMPL_PLANS;
    return HY_OK;
}

static inline void hy_impl_halo_list_choices(hy_halo *halo, const hy_impl_plan *plan, const hy_impl_call *call) {
    hy_impl_object *object = &halo->object;
    const hy_options *options = &object->log.options;
    const int on_device = halo->port.exec.device != NULL;
    hy_impl_choices *choices = &halo->choices;
    memset(choices, 0, sizeof *choices);
    choices->usual.stores = options->stores != HY_STORES_DEFAULT ? options->stores : HY_STORES_PLAIN;
    choices->usual.threads = choices->fewer = choices->more =
        on_device ? 1 : hy_impl_threads_for(object, &call->workers, plan->bytes);
    choices->lending = plan->sources.count > 0;
    /* MPI packs only while it is called, so it could not do so behind the work between a begin and an end. */
    choices->typing = plan->typable && call->form == HY_IMPL_WHOLE;
    choices->usual.lends = options->tune == HY_OFF;
    halo->way = choices->usual;
    halo->chooser = NULL;
    object->stats.tuned = 0;
    if (options->tune == HY_OFF || call->form == HY_IMPL_OPENED || (!on_device && plan->bytes < HY_IMPL_TUNE_BYTES))
        return;
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        const hy_impl_channel *channel = &halo->peers[peer].out.channel;
        const int by_mpi = !on_device && channel->active && !channel->mailbox.base;
        choices->by_mpi |= by_mpi;
        choices->stores |= !on_device && options->stores == HY_STORES_DEFAULT && (channel->mailbox.base || by_mpi);
        choices->staging |= options->gpu_aware != HY_ON && peer != halo->pattern->self &&
                            hy_impl_channel_could_be_aware(&halo->port, channel);
        choices->splitting |= by_mpi && options->chunk_bytes == 0 &&
                              hy_impl_worth_splitting(plan->legs.at[peer].messages[HY_IMPL_OUT].bytes);
    }
    if (!on_device && options->share_bytes == 0) {
        choices->fewer = hy_impl_threads_for(object, &call->workers, plan->bytes / 4);
        choices->more = hy_impl_threads_for(object, &call->workers, plan->bytes * 16);
    }
    if (hy_impl_choices_any(choices))
        halo->chooser = &halo->tuners[on_device][hy_impl_min(hy_impl_log2(plan->bytes / 1024 + 1), 23)];
}

/* Of all that hy_impl_halo_adopt reads. The signature stands for the sizes of the messages. */
static inline uint64_t hy_impl_halo_likeness(const hy_halo *halo, const hy_impl_plan *plan) {
    const uint64_t signature = halo->peer_count > 0 ? plan->legs.at->messages->signature : 0;
    const int traits = (int)halo->form << 3 | plan->self_direct << 2 | plan->typable << 1 | (plan->sources.count > 0);
    return hy_impl_hash(hy_impl_hash(signature, (uintptr_t)halo->port.exec.space), (uint64_t)traits) | 1;
}

/* All that stays as it is while a call repeats, or takes turns with its like. */
static inline hy_status hy_impl_halo_adopt(hy_halo *halo, const hy_impl_halo_call *call, hy_impl_plan **adopted) {
    hy_impl_executor *exec = &halo->port.exec;
    const int by_hand = call->kind == HY_IMPL_BY_HAND, self = halo->pattern->self;
    int64_t self_bytes = 0;
    HY_IMPL_TRY(hy_impl_halo_find_plan(halo, call, adopted));
    hy_impl_plan *plan = *adopted;
    if (by_hand)
        HY_IMPL_TRY(hy_impl_hand_plan(halo, call, &self_bytes));
    else if (self >= 0 && !plan->self_direct)
        self_bytes = plan->legs.at[self].messages[HY_IMPL_OUT].bytes;
    for (int peer = 0; peer < halo->peer_count; ++peer) {
        hy_impl_leg *leg = &plan->legs.at[peer];
        halo->peers[peer].out.channel.active = leg->active[HY_IMPL_OUT] && peer != self;
        halo->peers[peer].in.channel.active = leg->active[HY_IMPL_IN] && peer != self;
        /* With contributions, a slow thread may still read the old ghosts when the count completes. */
        for (int direction = 0; direction < 2; ++direction)
            leg->messages[direction].in_place = plan->may_be_in_place[direction] && call->call.form != HY_IMPL_OPENED;
    }
    halo->workers = call->call.workers;
    halo->form = call->call.form;
    hy_impl_halo_list_choices(halo, plan, &call->call);
    plan->likeness = hy_impl_halo_likeness(halo, plan);
    if (self_bytes == 0 && !by_hand)
        return HY_OK;
    return hy_impl_buffers_get(exec, &halo->self,
                               exec->device && !by_hand ? exec->device->spaces[HY_MEMORY_DEVICE] : exec->space,
                               self_bytes, &halo->self_buffer);
}

/* The call's plan if the halo is already set up for it, as when a solver repeats or swaps its arrays; else NULL.
 * Buffers filled by hand have new capacities in every round. */
static inline hy_impl_plan *hy_impl_halo_recognise(hy_halo *halo, const hy_impl_halo_call *call) {
    const hy_impl_workers *workers = &call->call.workers;
    hy_impl_plan *last = halo->plan;
    if (HY_IMPL_RARELY(!last || last == &halo->hand || halo->form != call->call.form ||
                       halo->workers.width != workers->width || halo->workers.team.size != workers->team.size))
        return NULL;
    for (hy_impl_plan *plan = halo->plans; plan < halo->plans + HY_IMPL_PLANS; ++plan)
        if (HY_IMPL_USUALLY(plan->likeness == last->likeness && hy_impl_plan_matches(plan, call)))
            return plan;
    return NULL;
}

static inline hy_status hy_impl_halo_get_buffers(hy_halo *halo, const hy_impl_plan *plan) {
    hy_impl_port *port = &halo->port;
    for (int k = 0; k < halo->peer_count; ++k) {
        hy_impl_peer *peer = &halo->peers[k];
        const hy_impl_leg *leg = &plan->legs.at[k];
        char **buffers = halo->buffers[HY_IMPL_OUT] + (ptrdiff_t)2 * k;
        if (peer->out.channel.active)
            HY_IMPL_TRY(hy_impl_outbox_prepare(port, &peer->out, &leg->messages[HY_IMPL_OUT]));
        if (peer->in.channel.active)
            HY_IMPL_TRY(hy_impl_inbox_prepare(port, &peer->in, &leg->messages[HY_IMPL_IN]));
        buffers[0] = k == halo->pattern->self ? halo->self_buffer : peer->out.fill;
        if (HY_IMPL_RARELY(peer->out.lends | peer->out.typed) && peer->out.channel.active) {
            halo->lends |= peer->out.lends;
            buffers[0] = NULL;
        }
        buffers[1] = peer->out.in_place ? NULL : buffers[0];
    }
    return HY_OK;
}

/* A round that has no plan still meets the peers that a good one would have, as far as its call shows who they are. */
HY_IMPL_COLD static inline void hy_impl_halo_guess_peers(hy_halo *halo, const hy_impl_halo_call *call) {
    hy_impl_pattern *pattern = halo->pattern;
    const int count = pattern->is_grid && call->fields && call->count > 0 ? call->count : 0;
    hy_impl_take_lock(&halo->object.log, &pattern->lock);
    for (int f = 0; f < hy_impl_max(count, 1); ++f) {
        int mask = f < count ? call->fields[f].staggered & ((1 << pattern->dims) - 1) : 0;
        if (hy_impl_pattern_need_view(&halo->object.log, pattern, mask) != HY_OK)
            mask = 0;
        for (int k = 0; k < 2 * halo->peer_count; ++k) {
            const int peer = k / 2, direction = k % 2;
            const hy_impl_end *end = &pattern->views[mask]->ends[hy_impl_side_for(call->kind, direction)];
            hy_impl_channel *channel =
                direction == HY_IMPL_OUT ? &halo->peers[peer].out.channel : &halo->peers[peer].in.channel;
            const int used = call->kind == HY_IMPL_BY_HAND ? end->by_peer[peer + 1] > end->by_peer[peer]
                                                           : hy_impl_end_points(end, peer) > 0;
            channel->active = (f > 0 && channel->active) || (used && peer != pattern->self);
        }
    }
    hy_impl_unlock(&pattern->lock);
}

static inline hy_status hy_impl_halo_set_up(hy_halo *halo, const hy_impl_halo_call *call) {
    HY_IMPL_TRY(call->inherited);
    HY_IMPL_TRY(hy_impl_verdict(&halo->object));
    hy_impl_plan *plan = hy_impl_halo_recognise(halo, call);
    if (HY_IMPL_RARELY(!plan))
        HY_IMPL_TRY(hy_impl_halo_adopt(halo, call, &plan));
    else if (call->count > 0 && HY_IMPL_RARELY(call->fields->space))
        HY_IMPL_TRY(hy_impl_exec_open(&halo->port.exec, call->fields, &call->call));
    if (HY_IMPL_RARELY(plan->sources.count > 0) &&
        plan->releases != HY_IMPL_PEEK(&halo->object.log.ctx->shared->heap.releases))
        HY_IMPL_TRY(hy_impl_plan_loans(halo, plan));
    if (halo->chooser) {
        if (hy_impl_tuner_choose(halo->chooser, &halo->choices, halo->workers.width, &halo->way))
            halo->tuner = halo->chooser;
        halo->object.stats.tuned = halo->chooser->won;
    }
    halo->port.stages = halo->way.stages;
    halo->port.splits = halo->way.splits;
    halo->port.lends = halo->way.lends;
    halo->port.types = HY_IMPL_RARELY(halo->way.types) && halo->choices.typing && plan->typing == HY_IMPL_TYPED;
    halo->started = HY_IMPL_RARELY(halo->tuner) ? hy_impl_now() : hy_impl_object_clock(&halo->object);
    HY_IMPL_TRY(hy_impl_halo_get_buffers(halo, plan));
    HY_IMPL_UPDATE(halo->plan, plan);
    if (HY_IMPL_USUALLY(call->call.form != HY_IMPL_OPENED))
        return HY_OK;
    HY_IMPL_TRY(call->kind == HY_IMPL_BY_HAND ? hy_impl_hand_open(halo) : hy_impl_contributions_open(halo));
    return hy_impl_exec_invite(&halo->port.exec);
}

/* A host reads buffers that were filled by hand where the sender left them, so they are given back only now. */
static inline hy_status hy_impl_halo_release_all(hy_halo *halo) {
    for (int peer = 0; peer < halo->peer_count; ++peer)
        HY_IMPL_TRY(hy_impl_inbox_release(&halo->port, &halo->peers[peer].in));
    return HY_OK;
}

/* A peer that sends a standing message waits for it to be received. If this round cannot post for it, other waits must
 * take it off the peer's hands. */
static inline int hy_impl_halo_may_keep_waiting(const hy_halo *halo) {
    int may = 0;
    for (int k = 0; k < halo->peer_count; ++k) {
        const hy_impl_channel *channel = &halo->peers[k].in.channel;
        if (!channel->active || channel->mailbox.base)
            continue;
        const uint64_t last = hy_impl_header_at(channel, ~channel->number & 1)->signature;
        may |= last != 0 && (!halo->plan || halo->plan->legs.at[k].messages[HY_IMPL_IN].signature != last);
    }
    return may;
}

/* The tuned number is for the team that began, and for as many bytes as were packed. */
static inline int hy_impl_halo_unpackers(const hy_halo *halo, const hy_impl_workers *workers) {
    const hy_impl_plan *plan = halo->plan;
    const int tuned = halo->object.form != HY_IMPL_OPENED && plan->unpack.bytes <= 2 * plan->bytes &&
                      halo->workers.width == workers->width;
    return tuned ? halo->way.threads : hy_impl_threads_for(&halo->object, workers, plan->unpack.bytes);
}

static inline hy_status hy_impl_halo_prepare(hy_impl_object *object, const hy_impl_call *generic) {
    hy_halo *halo = hy_impl_halo_of(object);
    const hy_impl_halo_call *call = (const hy_impl_halo_call *)(const void *)generic;
    hy_status status = HY_IMPL_RARELY(halo->received) ? hy_impl_halo_release_all(halo) : HY_OK;
    halo->received = halo->lends = 0;
    halo->tuner = NULL;
    hy_impl_exec_reset(&halo->port.exec);
    if (status == HY_OK)
        status = hy_impl_halo_set_up(halo, call);
    if (HY_IMPL_RARELY(status != HY_OK)) {
        halo->plan = NULL;
        hy_impl_halo_guess_peers(halo, call);
    }
    int needs_mpi = 0;
    for (const hy_impl_peer *peer = halo->peers; peer < halo->peers + halo->peer_count; ++peer)
        needs_mpi |= (peer->out.channel.active && hy_impl_outbox_needs_mpi(&peer->out, status)) ||
                     (peer->in.channel.active && !peer->in.channel.mailbox.base);
    const int needs_polling = generic->form != HY_IMPL_WHOLE && needs_mpi && hy_impl_halo_may_keep_waiting(halo);
    HY_IMPL_UPDATE(object->needs_polling, needs_polling);
    HY_IMPL_UPDATE(object->needs_mpi, needs_mpi);
    const int idle = HY_IMPL_RARELY(halo->lends | halo->port.types) && halo->plan &&
                     !hy_impl_work_due(&halo->plan->pack, halo->buffers[HY_IMPL_OUT]);
    HY_IMPL_UPDATE(object->packers, idle ? 1 : halo->way.threads);
    hy_impl_object_set_small(object, halo->plan && halo->way.threads == 1 &&
                                         hy_impl_halo_unpackers(halo, &generic->workers) == 1);
    return status;
}

static inline int hy_impl_halo_agrees(const hy_impl_object *object, const hy_impl_call *generic) {
    const hy_halo *halo = (const hy_halo *)(const void *)object;
    const hy_impl_halo_call *call = (const hy_impl_halo_call *)(const void *)generic;
    return hy_impl_plan_matches(halo->plan, call) &&
           (call->kind != HY_IMPL_BY_HAND || hy_impl_hand_agrees(halo, call->capacities));
}

static inline uint64_t hy_impl_halo_digest(const hy_impl_object *object, const hy_impl_call *generic) {
    const hy_impl_halo_call *call = (const hy_impl_halo_call *)(const void *)generic;
    (void)object;
    return hy_impl_hash(hy_impl_fields_digest(call->fields, call->count), (uint64_t)call->kind);
}

static inline void hy_impl_halo_share(hy_impl_object *object, const hy_impl_call *call) {
    hy_halo *halo = hy_impl_halo_of(object);
    hy_impl_work_share(object, &halo->port.exec, &call->workers, &halo->plan->pack, halo->buffers[HY_IMPL_OUT],
                       halo->way.stores);
}

#endif
