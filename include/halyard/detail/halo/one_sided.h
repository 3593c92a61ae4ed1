/* A pattern from the sends alone, or from the receives alone. Each rank mails its links to their other ends. */
#ifndef HALYARD_DETAIL_HALO_ONE_SIDED_H
#define HALYARD_DETAIL_HALO_ONE_SIDED_H

#include "links.h"

typedef struct hy_impl_one_side {
    hy_impl_log *log;
    int side; /* the end that was given */
    int64_t next_ghost;
    hy_impl_numbers by_peer; /* pairs of a peer and a given link */
    hy_impl_mail out, in;
    HY_IMPL_VECTOR(hy_link) found[2]; /* by end */
} hy_impl_one_side;

static inline hy_status hy_impl_one_side_receive(hy_impl_one_side *sides, int peer, int64_t count, int layer) {
    hy_link link = hy_link_range(peer, sides->next_ghost, count);
    link.layer = layer;
    sides->next_ghost += count;
    if (sides->next_ghost > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(sides->log, HY_ERR_ARGUMENT,
                            "the ghosts overflow 2^56 points; check first_ghost and the counts");
    HY_IMPL_PUSH(sides->log, sides->found[HY_IMPL_GHOSTS], link);
    return HY_OK;
}

/* A letter has for each link its count, its layer, whether indices follow, and the first of a range. */
static inline hy_status hy_impl_one_side_write(hy_impl_one_side *sides, int ranks, const hy_link *links, int count) {
    hy_impl_log *log = sides->log;
    const int wanted = sides->side == HY_IMPL_GHOSTS;
    HY_IMPL_TRY(hy_impl_links_check(log, links, count, sides->side));
    HY_IMPL_TRY(hy_impl_first_ghost_check(log, sides->next_ghost));
    for (int k = 0; k < count; ++k) {
        hy_link link = links[k];
        link.peer = link.peer == MPI_PROC_NULL && wanted ? 0 : link.peer; /* its count is read */
        if (link.peer != MPI_PROC_NULL)
            HY_IMPL_TRY(hy_impl_link_check(log, ranks, &link, sides->side, k));
        if (wanted)
            HY_IMPL_TRY(hy_impl_one_side_receive(sides, links[k].peer, link.count, link.layer));
        if (links[k].peer != MPI_PROC_NULL) {
            HY_IMPL_PUSH(log, sides->by_peer, link.peer);
            HY_IMPL_PUSH(log, sides->by_peer, k);
        }
    }
    hy_impl_sort(sides->by_peer.at, sides->by_peer.count / 2, 2 * sizeof(int64_t));
    for (int64_t k = 0; k < sides->by_peer.count; k += 2) {
        const hy_link *link = &links[sides->by_peer.at[k + 1]];
        const int listed = wanted && link->index_bytes != 0;
        const int64_t words[4] = {link->count, link->layer, listed, link->first};
        HY_IMPL_TRY(hy_impl_mail_add(log, &sides->out, link->peer, words, 4));
        for (int64_t position = 0; listed && position < link->count; ++position) {
            const int64_t index = hy_impl_index_at(link->indices, link->index_bytes == 8, position);
            HY_IMPL_TRY(hy_impl_mail_add(log, &sides->out, link->peer, &index, 1));
        }
    }
    return HY_OK;
}

static inline hy_status hy_impl_one_side_read(hy_impl_one_side *sides) {
    for (int64_t k = 0; k < sides->in.letters.count; ++k) {
        const hy_impl_letter *letter = &sides->in.letters.at[k];
        const int64_t *words = sides->in.words.at + letter->start;
        for (const int64_t *end = words + letter->count; words < end; words += 4 + (words[2] ? words[0] : 0)) {
            hy_link link = words[2] ? hy_link_64((int)letter->peer, words + 4, words[0])
                                    : hy_link_range((int)letter->peer, words[3], words[0]);
            link.layer = (int)words[1];
            if (sides->side == HY_IMPL_OWNERS)
                HY_IMPL_TRY(hy_impl_one_side_receive(sides, link.peer, link.count, link.layer));
            else
                HY_IMPL_PUSH(sides->log, sides->found[HY_IMPL_OWNERS], link);
        }
    }
    return HY_OK;
}

/* Collective. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_from_one_side(hy_impl_log *log, const hy_impl_group *group,
                                                                   hy_impl_pattern *pattern, int side,
                                                                   const hy_link *given, int count,
                                                                   int64_t first_ghost) {
    hy_impl_one_side sides;
    memset(&sides, 0, sizeof sides);
    sides.log = log;
    sides.side = side;
    sides.next_ghost = first_ghost;
    hy_status status = hy_impl_mail_exchange(log, group, hy_impl_one_side_write(&sides, group->size, given, count),
                                             &sides.out, &sides.in);
    if (status == HY_OK) {
        const hy_status local = hy_impl_one_side_read(&sides);
        const int sends = side == HY_IMPL_OWNERS;
        const hy_impl_links links = {{sends ? given : sides.found[0].at, sides.found[1].at},
                                     {sends ? count : (int)sides.found[0].count, (int)sides.found[1].count}};
        status = hy_impl_pattern_from_links(log, group, pattern, local, &links);
    }
    hy_impl_mail_free(&sides.out);
    hy_impl_mail_free(&sides.in);
    free(sides.by_peer.at);
    free(sides.found[0].at);
    free(sides.found[1].at);
    return status;
}

#endif
