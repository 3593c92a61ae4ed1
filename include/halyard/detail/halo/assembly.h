/* The links that assemble shared points in one round.
 *
 * Every sharer works out what the owner would: it starts from the owner's value, and combines the ghosts' values into
 * it in the order of their ranks and indices. The round runs like an accumulation, over three kinds of link:
 *
 *   From     To                                 Does
 *   Owner    Its ghosts                         Replaces, before the others
 *   Ghost    Its owner                          Combines
 *   Ghost    Each ghost of its point, itself too   Combines */
#ifndef HALYARD_DETAIL_HALO_ASSEMBLY_H
#define HALYARD_DETAIL_HALO_ASSEMBLY_H

#include "links.h"

/* Beyond this many points a rank, a second round costs less than moving more than twice the data. */
#define HY_IMPL_ASSEMBLY_SLACK 4096

/* These are sorted by their first members. */
typedef struct hy_impl_sharer {
    int64_t point, rank, index; /* the owner's point, and a ghost of it */
} hy_impl_sharer;

typedef struct hy_impl_pairing {
    int64_t home;
    int64_t link;   /* twice the other end's rank, plus the end at `home`: HY_IMPL_GHOSTS sends */
    int64_t source; /* the ghost that is sent, whose index orders the link */
    int64_t index;  /* at `home` */
} hy_impl_pairing;

typedef struct hy_impl_assembler {
    hy_impl_log *log;
    const hy_impl_links *links; /* lists of 64 bits, by rank */
    hy_impl_mail mail[4];
    HY_IMPL_VECTOR(hy_impl_sharer) sharers;
    HY_IMPL_VECTOR(hy_impl_pairing) pairings;
    hy_impl_numbers indices;
    HY_IMPL_VECTOR(hy_link) ends[2];
} hy_impl_assembler;

static inline hy_status hy_impl_assembler_name_ghosts(hy_impl_assembler *assembler) {
    for (int k = 0; k < assembler->links->count[HY_IMPL_GHOSTS]; ++k) {
        const hy_link *link = &assembler->links->at[HY_IMPL_GHOSTS][k];
        HY_IMPL_TRY(hy_impl_mail_add(assembler->log, &assembler->mail[0], link->peer, link->indices, link->count));
    }
    return HY_OK;
}

static inline int64_t hy_impl_assembler_ghosts_from(const hy_impl_assembler *assembler, int64_t first) {
    int64_t stop = first;
    while (stop < assembler->sharers.count && assembler->sharers.at[stop].point == assembler->sharers.at[first].point)
        ++stop;
    return stop - first;
}

/* Sets *excess to the points that one round would move beyond twice those of two. */
static inline hy_status hy_impl_assembler_list_sharers(hy_impl_assembler *assembler, int64_t *excess) {
    const int64_t *indices = assembler->mail[1].words.at;
    HY_IMPL_TRY(HY_IMPL_RESERVE(assembler->log, assembler->sharers, assembler->mail[1].words.count));
    for (int k = 0; k < assembler->links->count[HY_IMPL_OWNERS]; ++k) {
        const hy_link *link = &assembler->links->at[HY_IMPL_OWNERS][k];
        for (int64_t position = 0; position < link->count; ++position) {
            const hy_impl_sharer sharer = {((const int64_t *)link->indices)[position], link->peer, *indices++};
            HY_IMPL_PUSH(assembler->log, assembler->sharers, sharer);
        }
    }
    hy_impl_sort_by(assembler->sharers.at, assembler->sharers.count, sizeof(hy_impl_sharer), 1);
    for (int64_t first = 0, ghosts = 0; first < assembler->sharers.count; first += ghosts) {
        ghosts = hy_impl_assembler_ghosts_from(assembler, first);
        *excess = hy_impl_min(*excess + hy_impl_times(ghosts, ghosts) - 2 * ghosts, INT32_MAX);
    }
    return HY_OK;
}

/* Tells both ends of each pair of one point's ghosts. */
static inline hy_status hy_impl_assembler_pair_ghosts(hy_impl_assembler *assembler) {
    for (int64_t first = 0, ghosts = 0; first < assembler->sharers.count; first += ghosts) {
        ghosts = hy_impl_assembler_ghosts_from(assembler, first);
        for (int64_t pair = 0; pair < ghosts * ghosts; ++pair) {
            const hy_impl_sharer *from = &assembler->sharers.at[first + pair / ghosts];
            const hy_impl_sharer *to = &assembler->sharers.at[first + pair % ghosts];
            const hy_impl_pairing sent = {from->rank, 2 * to->rank + HY_IMPL_GHOSTS, from->index, from->index};
            const hy_impl_pairing received = {to->rank, 2 * from->rank + HY_IMPL_OWNERS, from->index, to->index};
            HY_IMPL_PUSH(assembler->log, assembler->pairings, sent);
            HY_IMPL_PUSH(assembler->log, assembler->pairings, received);
        }
    }
    hy_impl_sort_by(assembler->pairings.at, assembler->pairings.count, sizeof(hy_impl_pairing), 1);
    for (int64_t k = 0; k < assembler->pairings.count; ++k) {
        const hy_impl_pairing *pairing = &assembler->pairings.at[k];
        const int64_t words[3] = {pairing->link, pairing->source, pairing->index};
        HY_IMPL_TRY(hy_impl_mail_add(assembler->log, &assembler->mail[2], pairing->home, words, 3));
    }
    return HY_OK;
}

static inline hy_status hy_impl_assembler_make_view(hy_impl_assembler *assembler, int ranks, hy_impl_view *view) {
    hy_impl_log *log = assembler->log;
    const hy_impl_links *links = assembler->links;
    int64_t *words = assembler->mail[3].words.at;
    const int64_t count = assembler->mail[3].words.count / 3;
    /* The view's ends are those of an accumulation, which reads at the ghosts' end. */
    for (int side = 0; side < 2; ++side)
        for (int kind = 0; kind < 2; ++kind)
            for (int k = 0; k < links->count[side ^ kind ^ 1]; ++k)
                HY_IMPL_PUSH(log, assembler->ends[side], links->at[side ^ kind ^ 1][k]);
    hy_impl_sort(words, count, 3 * sizeof *words);
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, assembler->indices, count));
    for (int64_t k = 0; k < count; ++k) {
        const int64_t link = words[3 * k];
        if (k == 0 || link != words[3 * k - 3])
            HY_IMPL_PUSH(log, assembler->ends[link % 2], hy_link_64((int)(link / 2), assembler->indices.at + k, 0));
        ++assembler->ends[link % 2].at[assembler->ends[link % 2].count - 1].count;
        assembler->indices.at[k] = words[3 * k + 2];
    }
    view->overlap = 1;
    for (int side = 0; side < 2; ++side) {
        hy_impl_end *end = &view->ends[side];
        HY_IMPL_TRY(
            hy_impl_end_from_links(log, ranks, end, side, assembler->ends[side].at, (int)assembler->ends[side].count));
        for (hy_impl_piece *piece = end->pieces.at; piece < HY_IMPL_END(end->pieces); ++piece) {
            const int kind = (piece->link >= links->count[!side]) + (piece->link >= links->count[0] + links->count[1]);
            piece->replaces = kind == 0;
            piece->in_ghosts = kind != !side;
            piece->separable = 0;
        }
    }
    return HY_OK;
}

static inline hy_status hy_impl_assembler_run(hy_impl_assembler *assembler, const hy_impl_group *group,
                                              hy_impl_pattern *pattern, hy_status *local) {
    hy_impl_log *log = assembler->log;
    hy_impl_mail *mail = assembler->mail;
    int64_t excess = -HY_IMPL_ASSEMBLY_SLACK;
    HY_IMPL_TRY(hy_impl_mail_exchange(log, group, *local != HY_OK ? *local : hy_impl_assembler_name_ghosts(assembler),
                                      &mail[0], &mail[1]));
    *local = hy_impl_assembler_list_sharers(assembler, &excess);
    HY_IMPL_TRY(hy_impl_vote(log, group->comm, &excess, 1, MPI_MAX));
    if (excess > 0)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_mail_exchange(log, group, *local != HY_OK ? *local : hy_impl_assembler_pair_ghosts(assembler),
                                      &mail[2], &mail[3]));
    pattern->assembly = HY_IMPL_NEW(log, hy_impl_view, 1);
    *local = pattern->assembly ? hy_impl_assembler_make_view(assembler, group->size, pattern->assembly) : HY_ERR_MEMORY;
    return HY_OK;
}

/* Collective. Gives the pattern its assembly, on all ranks or none, from the links between owners and ghosts. A failure
 * in *local is this rank's alone; one that is returned, every rank's. */
HY_IMPL_COLD static inline hy_status hy_impl_assembly_make(hy_impl_log *log, const hy_impl_group *group,
                                                           hy_impl_pattern *pattern, const hy_impl_links *links,
                                                           hy_status *local) {
    hy_impl_assembler assembler;
    memset(&assembler, 0, sizeof assembler);
    assembler.log = log;
    assembler.links = links;
    const hy_status status = hy_impl_assembler_run(&assembler, group, pattern, local);
    for (int k = 0; k < 4; ++k)
        hy_impl_mail_free(&assembler.mail[k]);
    free(assembler.sharers.at);
    free(assembler.pairings.at);
    free(assembler.indices.at);
    free(assembler.ends[0].at);
    free(assembler.ends[1].at);
    return status;
}

#endif
