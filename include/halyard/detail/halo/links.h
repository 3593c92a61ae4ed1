/* A pattern from links, checked against the peers' own. */
#ifndef HALYARD_DETAIL_HALO_LINKS_H
#define HALYARD_DETAIL_HALO_LINKS_H

#include "../../halo.h"
#include "levels.h"

HY_API hy_link hy_link_32(int peer, const int32_t *indices, int64_t count) {
    const hy_link link = {peer, 4, indices, 0, count, 0};
    return link;
}

HY_API hy_link hy_link_64(int peer, const int64_t *indices, int64_t count) {
    const hy_link link = {peer, 8, indices, 0, count, 0};
    return link;
}

HY_API hy_link hy_link_range(int peer, int64_t first, int64_t count) {
    const hy_link link = {peer, 0, NULL, first, count, 0};
    return link;
}

/* It lives as long as the pattern. */
static inline hy_link hy_impl_link_of(const hy_impl_piece *piece) {
    const hy_link link = {(int)piece->rank,
                          !piece->list        ? 0
                          : piece->list->wide ? 8
                                              : 4,
                          piece->list ? piece->list->at : NULL,
                          piece->list ? 0 : piece->box.first[0],
                          piece->count,
                          piece->layer};
    return link;
}

static inline const char *hy_impl_side_name(int side) {
    return side == HY_IMPL_OWNERS ? "send" : "receive";
}

HY_IMPL_COLD static inline hy_status hy_impl_link_check(hy_impl_log *log, int ranks, const hy_link *link, int side,
                                                        int number) {
    const char *name = hy_impl_side_name(side);
    if (link->peer < 0 || link->peer >= ranks)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s link %d has peer %d; give a rank from 0 to %d, or MPI_PROC_NULL",
                            name, number, link->peer, ranks - 1);
    if (link->count < 0 || link->count > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s link %d has the %s count %lld; give one from 0 to 2^56", name,
                            number, link->count < 0 ? "negative" : "overflowing", (long long)link->count);
    if (link->index_bytes != 0 && link->index_bytes != 4 && link->index_bytes != 8)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                            "%s link %d has index_bytes %d; make links with hy_link_32, hy_link_64 or hy_link_range",
                            name, number, link->index_bytes);
    if (link->index_bytes != 0 && !link->indices && link->count > 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s link %d has %lld indices at NULL; pass the list", name, number,
                            (long long)link->count);
    if (link->layer < 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s link %d has the negative layer %d; give 0 or more", name, number,
                            link->layer);
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_links_check(hy_impl_log *log, const hy_link *links, int count, int side) {
    if (count < 0)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the number of %s links is negative (%d); give 0 or more",
                            hy_impl_side_name(side), count);
    return count > 0 && !links ? hy_impl_null(log, side == HY_IMPL_OWNERS ? "sends" : "recvs") : HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_first_ghost_check(hy_impl_log *log, int64_t first_ghost) {
    if (first_ghost >= 0 && first_ghost <= HY_IMPL_LIMIT)
        return HY_OK;
    return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "first_ghost is %lld; give an index from 0 to 2^56, not a negative one",
                        (long long)first_ghost);
}

/* A list that is a single run becomes a range. */
static inline hy_status hy_impl_piece_from_link(hy_impl_log *log, hy_impl_piece *piece, const hy_link *link, int side) {
    const int listed = link->index_bytes != 0 && link->count > 0, wide = link->index_bytes == 8;
    int64_t least = listed ? hy_impl_index_at(link->indices, wide, 0) : link->count > 0 ? link->first : 0;
    int64_t most = least, runs = 1;
    piece->ascends = 1;
    for (int64_t k = 1, before = least; listed && k < link->count; ++k) {
        const int64_t index = hy_impl_index_at(link->indices, wide, k);
        least = hy_impl_min(least, index);
        most = hy_impl_max(most, index);
        piece->ascends &= index > before;
        runs += index <= before || index - 1 != before;
        before = index;
    }
    if (least < 0 || most > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s link %lld has the %s index %lld; give indices from 0 to 2^56",
                            hy_impl_side_name(side), (long long)piece->link, least < 0 ? "negative" : "overflowing",
                            (long long)(least < 0 ? least : most));
    piece->count = link->count;
    piece->layer = link->layer;
    piece->in_ghosts = side == HY_IMPL_GHOSTS;
    piece->separable = runs == 1;
    piece->box.first[0] = least;
    piece->box.count[0] = runs == 1 ? link->count : most - least + 1;
    if (runs == 1)
        return HY_OK;
    HY_IMPL_TRY(hy_impl_piece_make_list(log, piece, link->count, most));
    for (int64_t k = 0; k < link->count; ++k)
        hy_impl_list_set(piece->list, k, hy_impl_index_at(link->indices, wide, k));
    return hy_impl_list_note_runs(log, piece->list, runs);
}

HY_IMPL_COLD static inline hy_status hy_impl_end_from_links(hy_impl_log *log, int ranks, hy_impl_end *end, int side,
                                                            const hy_link *links, int count) {
    HY_IMPL_TRY(hy_impl_links_check(log, links, count, side));
    end->links = count;
    HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->pieces, count));
    for (int k = 0; k < count; ++k) {
        if (links[k].peer == MPI_PROC_NULL)
            continue;
        HY_IMPL_TRY(hy_impl_link_check(log, ranks, &links[k], side, k));
        hy_impl_piece *piece = &end->pieces.at[end->pieces.count++];
        piece->rank = links[k].peer;
        piece->link = k;
        HY_IMPL_TRY(hy_impl_piece_from_link(log, piece, &links[k], side));
    }
    hy_impl_sort(end->pieces.at, end->pieces.count, sizeof(hy_impl_piece));
    return HY_OK;
}

/* Merges the two ends' ranks. */
HY_IMPL_COLD static inline hy_status hy_impl_peers_from_view(hy_impl_log *log, hy_impl_pattern *pattern,
                                                             const hy_impl_view *view) {
    for (int64_t next[2] = {0, 0};;) {
        int64_t rank = INT64_MAX;
        for (int side = 0; side < 2; ++side)
            if (next[side] < view->ends[side].pieces.count)
                rank = hy_impl_min(rank, view->ends[side].pieces.at[next[side]].rank);
        if (rank == INT64_MAX)
            return HY_OK;
        HY_IMPL_PUSH(log, pattern->peers, (int)rank);
        for (int side = 0; side < 2; ++side)
            while (next[side] < view->ends[side].pieces.count && view->ends[side].pieces.at[next[side]].rank == rank)
                ++next[side];
    }
}

/* A letter has the numbers of send and of receive links, then two words for each link: twice its count, plus 1 if
 * separable; and its layer. */
HY_IMPL_COLD static inline hy_status hy_impl_links_describe(hy_impl_log *log, const hy_impl_pattern *pattern,
                                                            hy_impl_mail *out) {
    const hy_impl_end *ends = pattern->view->ends;
    for (int peer = 0; peer < pattern->peers.count; ++peer) {
        const int64_t links[2] = {ends[0].by_peer[peer + 1] - ends[0].by_peer[peer],
                                  ends[1].by_peer[peer + 1] - ends[1].by_peer[peer]};
        HY_IMPL_TRY(hy_impl_mail_add(log, out, pattern->peers.at[peer], links, 2));
        for (int side = 0; side < 2; ++side) {
            for (int64_t k = ends[side].by_peer[peer]; k < ends[side].by_peer[peer + 1]; ++k) {
                const hy_impl_piece *piece = &ends[side].pieces.at[k];
                const int64_t words[2] = {2 * piece->count + piece->separable, piece->layer};
                HY_IMPL_TRY(hy_impl_mail_add(log, out, pattern->peers.at[peer], words, 2));
            }
        }
    }
    return HY_OK;
}

/* Holds one end's links with `rank` against the words about that rank's `count` links at its other end. */
HY_IMPL_COLD static inline hy_status hy_impl_links_compare(hy_impl_log *log, hy_impl_pattern *pattern, int side,
                                                           int64_t rank, const int64_t *words, int64_t count) {
    hy_impl_end *end = &pattern->view->ends[side];
    const int peer = hy_impl_peer_find(pattern, rank);
    const int64_t first = peer < 0 ? 0 : end->by_peer[peer], own = peer < 0 ? 0 : end->by_peer[peer + 1] - first;
    int64_t points = 0;
    for (int64_t k = 0; k < count; ++k)
        points += words[2 * k] / 2;
    if (own != count)
        return HY_IMPL_FAIL(
            log, HY_ERR_MISMATCH,
            "rank %d has %lld %s links (%lld points) for rank %lld, which has %lld %s links (%lld points) "
            "for it; list every link at both its ends",
            log->rank, (long long)own, hy_impl_side_name(side),
            (long long)(peer < 0 ? 0 : hy_impl_end_points(end, peer)), (long long)rank, (long long)count,
            hy_impl_side_name(!side), (long long)points);
    for (int64_t k = 0; k < count; ++k) {
        hy_impl_piece *piece = &end->pieces.at[first + k];
        if (piece->count != words[2 * k] / 2)
            return HY_IMPL_FAIL(log, HY_ERR_MISMATCH,
                                "%s link %lld of rank %d has %lld points, but the matching %s link of rank %lld has "
                                "%lld; give both ends the same count",
                                hy_impl_side_name(side), (long long)piece->link, log->rank, (long long)piece->count,
                                hy_impl_side_name(!side), (long long)rank, (long long)(words[2 * k] / 2));
        if (piece->layer != words[2 * k + 1])
            return HY_IMPL_FAIL(log, HY_ERR_MISMATCH,
                                "%s link %lld of rank %d has layer %d, but the matching %s link of rank %lld has %lld; "
                                "give both ends the same layer",
                                hy_impl_side_name(side), (long long)piece->link, log->rank, piece->layer,
                                hy_impl_side_name(!side), (long long)rank, (long long)words[2 * k + 1]);
        pattern->layers = (int)hy_impl_max(pattern->layers, piece->layer);
        piece->separable |= (int)(words[2 * k] & 1);
    }
    return HY_OK;
}

/* The user's links, by end. */
typedef struct hy_impl_links {
    const hy_link *at[2];
    int count[2];
} hy_impl_links;

HY_IMPL_COLD static inline hy_status hy_impl_links_copy(hy_impl_log *log, const hy_impl_group *group,
                                                        hy_impl_pattern *pattern, const hy_impl_links *links) {
    hy_impl_view *view = pattern->view = HY_IMPL_NEW(log, hy_impl_view, 1);
    if (!view)
        return HY_ERR_MEMORY;
    pattern->dims = 1;
    for (int side = 0; side < 2; ++side)
        HY_IMPL_TRY(
            hy_impl_end_from_links(log, group->size, &view->ends[side], side, links->at[side], links->count[side]));
    HY_IMPL_TRY(hy_impl_peers_from_view(log, pattern, pattern->assembly ? pattern->assembly : view));
    for (int side = 0; side < 2; ++side) {
        HY_IMPL_TRY(hy_impl_end_index(log, pattern, &view->ends[side]));
        HY_IMPL_TRY(pattern->assembly ? hy_impl_end_index(log, pattern, &pattern->assembly->ends[side]) : HY_OK);
    }
    HY_IMPL_TRY(hy_impl_end_find_link_levels(log, &view->ends[HY_IMPL_GHOSTS]));
    return hy_impl_view_find_overlap(log, view);
}

/* Collective. `local` is this rank's status so far. A link that only one end lists is found by the other end. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_from_links(hy_impl_log *log, const hy_impl_group *group,
                                                                hy_impl_pattern *pattern, hy_status local,
                                                                const hy_impl_links *links) {
    hy_impl_mail out, in;
    memset(&out, 0, sizeof out);
    memset(&in, 0, sizeof in);
    if (local == HY_OK)
        local = hy_impl_links_copy(log, group, pattern, links);
    if (local == HY_OK)
        local = hy_impl_links_describe(log, pattern, &out);
    const hy_status status = hy_impl_mail_exchange(log, group, local, &out, &in);
    for (int64_t k = 0; k < in.letters.count && status == HY_OK && local == HY_OK; ++k) {
        const int64_t *words = in.words.at + in.letters.at[k].start, rank = in.letters.at[k].peer;
        local = hy_impl_links_compare(log, pattern, HY_IMPL_GHOSTS, rank, words + 2, words[0]);
        if (local == HY_OK)
            local = hy_impl_links_compare(log, pattern, HY_IMPL_OWNERS, rank, words + 2 + 2 * words[0], words[1]);
    }
    hy_impl_mail_free(&out);
    hy_impl_mail_free(&in);
    return status != HY_OK ? status : hy_impl_agree(log, group->comm, local);
}

#endif
