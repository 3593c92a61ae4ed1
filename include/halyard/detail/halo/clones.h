/* Local clones: further halos on one pattern, which each rank makes by itself when it first wants them.
 *
 * What creation would have agreed is fixed by the clone's number. Its tags follow from that and from the halo's id, and
 * its mailboxes are listed in the halo's own. */
#ifndef HALYARD_DETAIL_HALO_CLONES_H
#define HALYARD_DETAIL_HALO_CLONES_H

#include "create.h"

#if HY_MAX_LOCAL_CLONES > HY_IMPL_CLONES
#error "Each local clone needs its tags, and its place in a mailbox"
#endif

HY_IMPL_COLD static inline hy_status hy_impl_clone_make(hy_halo *halo, int k, hy_halo **out) {
    const hy_impl_object *parent = &halo->object;
    hy_impl_log *log = &halo->object.log;
    if (parent->id >= log->ctx->ids_with_clones)
        return HY_IMPL_FAIL(
            log, HY_ERR_MEMORY,
            "MPI has tags for the local clones of only %d halos and collectives on a communicator; create "
            "this halo earlier, or use hy_halo_clone",
            (int)hy_impl_max(log->ctx->ids_with_clones - 1, 0));
    hy_halo *clone = (hy_halo *)hy_impl_calloc_lines(log, sizeof *clone);
    if (!clone)
        return HY_ERR_MEMORY;
    hy_impl_object *object = &clone->object;
    object->log.ctx = log->ctx;
    object->log.options = log->options;
    object->log.rank = log->rank;
    (void)snprintf(object->log.name, sizeof log->name, "%.58s[%d]", log->name, k % HY_MAX_LOCAL_CLONES);
    hy_impl_object_start(object, &parent->steps, parent->group, parent->origin);
    object->record = parent->record;
    clone->original = halo;
    clone->port.object = object;
    clone->port.exec.log = &object->log;
    clone->pattern = halo->pattern;
    (void)HY_IMPL_ADD(&clone->pattern->users, 1);
    hy_status status = hy_impl_halo_make_channels(clone);
    if (status == HY_OK)
        status = hy_impl_port_clone(&clone->port, clone->channels, &halo->port, halo->channels, clone->peer_count, k);
    if (status == HY_OK)
        HY_IMPL_RELEASE(out, clone);
    else
        (void)hy_impl_object_destroy(object); /* the first failure is the one to return */
    return status;
}

/* Acquire and release: the clone, between the threads that ask for it. */
HY_API hy_status hy_halo_local_clone(hy_halo *halo, int k, hy_halo **out) {
    if (!halo || !out)
        return hy_impl_null(halo ? &halo->object.log : NULL, halo ? "out" : "halo");
    halo = halo->original ? halo->original : halo;
    hy_status status = HY_OK;
    *out = NULL;
    if (k < 0 || k >= HY_MAX_LOCAL_CLONES)
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_ARGUMENT, "there is no local clone %d; number them from 0 to %d",
                            k, HY_MAX_LOCAL_CLONES - 1);
    if (k > 0 && !HY_IMPL_ACQUIRE(&halo->clones[k])) {
        HY_IMPL_TRY(hy_impl_object_usable(&halo->object));
        hy_impl_take_lock(&halo->object.log, &halo->clones_lock);
        status = halo->clones[k] ? HY_OK : hy_impl_clone_make(halo, k, &halo->clones[k]);
        hy_impl_unlock(&halo->clones_lock);
    }
    if (status == HY_OK)
        *out = k > 0 ? HY_IMPL_PEEK(&halo->clones[k]) : halo;
    return status;
}

/* The clones go first, since they use the halo's mailboxes. */
HY_API hy_status hy_halo_destroy(hy_halo *halo) {
    hy_status status = HY_OK;
    if (!halo || hy_impl_in_child(halo->object.log.ctx))
        return HY_OK;
    if (halo->original)
        return HY_IMPL_FAIL(&halo->object.log, HY_ERR_ARGUMENT, "a local clone goes with its halo; destroy that");
    for (int k = 0; k < HY_MAX_LOCAL_CLONES; ++k) {
        hy_halo *each = k == 0 ? halo : halo->clones[k];
        if (each && !hy_impl_halo_can_drop_round(each))
            HY_IMPL_TRY(hy_impl_object_expect_ended(&each->object));
    }
    for (int k = 0; k < HY_MAX_LOCAL_CLONES; ++k) {
        hy_halo *each = k == 0 ? halo : halo->clones[k];
        if (each && hy_impl_halo_can_drop_round(each))
            hy_impl_halo_drop_round(each);
    }
    for (int k = 1; k < HY_MAX_LOCAL_CLONES; ++k) {
        if (!halo->clones[k])
            continue;
        if (HY_IMPL_PEEK(&halo->clones[k]->object.broken))
            halo->object.id = -1; /* its tags must never be used again */
        hy_impl_keep_first(&status, hy_impl_object_destroy(&halo->clones[k]->object));
    }
    hy_impl_keep_first(&status, hy_impl_object_destroy(&halo->object));
    return status;
}

#endif
