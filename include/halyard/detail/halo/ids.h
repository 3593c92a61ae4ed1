/* A pattern from global ids.
 *
 * Ids are dealt, in blocks as long as a rank's fair share, to homes. Owners register their runs of ids at the homes,
 * and ranks ask there for their ghosts; then each tells the owners which points it wants. No rank holds more than its
 * own ids and a share of the directory, and a rank with a range of ids talks to a few homes only. */
#ifndef HALYARD_DETAIL_HALO_IDS_H
#define HALYARD_DETAIL_HALO_IDS_H

#include "links.h"

HY_API hy_ids hy_ids_list(const int64_t *list, int64_t count) {
    const hy_ids ids = {list, list ? 0 : -1, count}; /* the -1 keeps a NULL list from passing for a range */
    return ids;
}

HY_API hy_ids hy_ids_range(int64_t first, int64_t count) {
    const hy_ids ids = {NULL, first, count};
    return ids;
}

static inline int64_t hy_impl_id_at(hy_ids ids, int64_t k) {
    return ids.list ? ids.list[k] : ids.first + k;
}

/* Four numbers, sorted by the first two. Their meaning is given where they are made. */
typedef struct hy_impl_entry {
    int64_t key, second, third, fourth;
} hy_impl_entry;

typedef struct hy_impl_search {
    hy_impl_log *log;
    const hy_impl_group *group;
    hy_ids owned, ghosts;
    int64_t first_ghost;
    int shared; /* an id may stand in several places, and every place is also asked for */
    int64_t block;
    HY_IMPL_VECTOR(hy_impl_entry) entries, directory;
    hy_impl_mail out, in;
    hy_impl_numbers targets;
    HY_IMPL_VECTOR(hy_link) links;
} hy_impl_search;

static inline hy_status hy_impl_ids_check(hy_impl_log *log, hy_ids ids, const char *kind) {
    if (ids.count < 0 || ids.count > HY_IMPL_LIMIT)
        return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "the count of %s ids is %s (%lld); give one from 0 to 2^56", kind,
                            ids.count < 0 ? "negative" : "overflowing", (long long)ids.count);
    if (!ids.list && ids.count > 0 && (ids.first < 0 || ids.first > INT64_MAX - (ids.count - 1)))
        return HY_IMPL_FAIL(
            log, HY_ERR_ARGUMENT,
            "the %s ids are a NULL list, or a range from %lld that is negative or overflows; correct them", kind,
            (long long)ids.first);
    for (int64_t k = 0; ids.list && k < ids.count; ++k)
        if (ids.list[k] < 0)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "%s id number %lld is negative (%lld); number ids from 0", kind,
                                (long long)k, (long long)ids.list[k]);
    return HY_OK;
}

/* Each lap round the ranks starts elsewhere, so that ids with a stride do not all come home to a few. */
static inline int64_t hy_impl_id_home(const hy_impl_search *search, int64_t id) {
    const uint64_t block = (uint64_t)(id / search->block), ranks = (uint64_t)search->group->size;
    return (int64_t)((block + (block < ranks ? 0 : hy_impl_hash(0, block / ranks) % ranks)) % ranks);
}

/* Mails `width` numbers of each entry, from its second. The entries are in the order of their keys, which are ranks. */
static inline hy_status hy_impl_search_mail(hy_impl_search *search, int width) {
    HY_IMPL_TRY(HY_IMPL_RESERVE(search->log, search->out.words, search->entries.count * width));
    for (int64_t k = 0; k < search->entries.count; ++k) {
        const hy_impl_entry *entry = &search->entries.at[k];
        const int64_t words[3] = {entry->second, entry->third, entry->fourth};
        HY_IMPL_TRY(hy_impl_mail_add(search->log, &search->out, entry->key, words, width));
    }
    return HY_OK;
}

/* How many owned ids from number k on are consecutive and share a home. */
static inline int64_t hy_impl_search_stretch(const hy_impl_search *search, int64_t k) {
    const hy_ids owned = search->owned;
    const int64_t id = hy_impl_id_at(owned, k);
    if (search->shared || k + 1 == owned.count || hy_impl_id_at(owned, k + 1) - 1 != id)
        return 1;
    const int64_t room = hy_impl_min(search->block - id % search->block, owned.count - k);
    int64_t count = owned.list ? 1 : room;
    while (count < room && owned.list[k + count] - count == id)
        ++count;
    return count;
}

/* Entries: home, first id, point, count. There may be one for every id, so they are counted rather than grown, and
 * freed once they are mailed. */
static inline hy_status hy_impl_search_register(hy_impl_search *search) {
    int64_t runs = 0;
    for (int64_t k = 0; k < search->owned.count; k += hy_impl_search_stretch(search, k))
        ++runs;
    HY_IMPL_TRY(HY_IMPL_RESERVE(search->log, search->entries, runs));
    for (int64_t k = 0; search->entries.count < runs;) {
        const int64_t id = hy_impl_id_at(search->owned, k);
        const hy_impl_entry entry = {hy_impl_id_home(search, id), id, k, hy_impl_search_stretch(search, k)};
        search->entries.at[search->entries.count++] = entry;
        k += entry.fourth;
    }
    hy_impl_sort_by(search->entries.at, runs, sizeof(hy_impl_entry), 1);
    const hy_status status = hy_impl_search_mail(search, 3);
    free(search->entries.at);
    search->entries.at = NULL;
    search->entries.count = search->entries.capacity = 0;
    return status;
}

/* The directory: first id, owner, point, count. Then entries: home, id, ghost. */
static inline hy_status hy_impl_search_ask(hy_impl_search *search) {
    HY_IMPL_TRY(HY_IMPL_RESERVE(search->log, search->directory, search->in.words.count / 3));
    for (int64_t k = 0; k < search->in.letters.count; ++k) {
        const hy_impl_letter *letter = &search->in.letters.at[k];
        for (int64_t word = letter->start; word < letter->start + letter->count; word += 3) {
            const int64_t *words = search->in.words.at + word;
            const hy_impl_entry entry = {words[0], letter->peer, words[1], words[2]};
            HY_IMPL_PUSH(search->log, search->directory, entry);
        }
    }
    hy_impl_sort(search->directory.at, search->directory.count, sizeof(hy_impl_entry));
    int64_t kept = 0;
    for (int64_t k = 0; k < search->directory.count; ++k) {
        const hy_impl_entry entry = search->directory.at[k];
        hy_impl_entry *last = kept > 0 ? &search->directory.at[kept - 1] : NULL;
        if (!last || entry.key - last->key >= last->fourth)
            search->directory.at[kept++] = entry;
        else if (!search->shared)
            return HY_IMPL_FAIL(search->log, HY_ERR_MISMATCH,
                                "id %lld is owned twice, by rank %lld and by rank %lld; give each id one owner",
                                (long long)entry.key, (long long)last->second, (long long)entry.second);
        else if (entry.second == last->second)
            last->third = hy_impl_min(last->third, entry.third);
    }
    search->directory.count = kept;

    HY_IMPL_TRY(HY_IMPL_RESERVE(search->log, search->entries, search->ghosts.count));
    for (int64_t k = 0; k < search->ghosts.count; ++k) {
        const int64_t id = hy_impl_id_at(search->ghosts, k);
        const hy_impl_entry entry = {hy_impl_id_home(search, id), id, k, 0};
        HY_IMPL_PUSH(search->log, search->entries, entry);
    }
    /* By id too, so that a home looks each one up beside the last. */
    hy_impl_sort(search->entries.at, search->entries.count, sizeof(hy_impl_entry));
    return hy_impl_search_mail(search, 1);
}

/* Replies with the owner and its point for each id. */
static inline hy_status hy_impl_search_answer(hy_impl_search *search) {
    const hy_impl_entry *directory = search->directory.at;
    for (int64_t k = 0; k < search->in.letters.count; ++k) {
        const hy_impl_letter *letter = &search->in.letters.at[k];
        for (int64_t word = letter->start; word < letter->start + letter->count; ++word) {
            const int64_t id = search->in.words.at[word];
            int64_t after = 0;
            for (int64_t high = search->directory.count; after < high;) {
                const int64_t middle = (after + high) / 2;
                if (directory[middle].key <= id)
                    after = middle + 1;
                else
                    high = middle;
            }
            if (after == 0 || id - directory[after - 1].key >= directory[after - 1].fourth)
                return HY_IMPL_FAIL(search->log, HY_ERR_MISMATCH,
                                    "rank %lld needs id %lld, which no rank owns; correct the ghosts or the owned ids",
                                    (long long)letter->peer, (long long)id);
            const hy_impl_entry *run = &directory[after - 1];
            const int64_t reply[2] = {run->second, run->third + (id - run->key)};
            HY_IMPL_TRY(hy_impl_mail_add(search->log, &search->out, letter->peer, reply, 2));
        }
    }
    return HY_OK;
}

/* Replies come in the order of the questions. Entries: owner, ghost, the owner's point. */
static inline hy_status hy_impl_search_request(hy_impl_search *search) {
    int64_t kept = 0;
    for (int64_t k = 0; k < search->entries.count && 2 * k < search->in.words.count; ++k) {
        const hy_impl_entry entry = {search->in.words.at[2 * k], search->entries.at[k].third,
                                     search->in.words.at[2 * k + 1], 0};
        if (!search->shared || entry.key != search->group->rank || entry.second != entry.third)
            search->entries.at[kept++] = entry;
    }
    hy_impl_sort(search->entries.at, kept, sizeof(hy_impl_entry));
    for (int64_t k = 0; k < kept; ++k) {
        HY_IMPL_PUSH(search->log, search->targets, search->first_ghost + search->entries.at[k].second);
        HY_IMPL_TRY(
            hy_impl_mail_add(search->log, &search->out, search->entries.at[k].key, &search->entries.at[k].third, 1));
    }
    for (int64_t k = 0; k < search->out.letters.count; ++k) {
        const hy_impl_letter *letter = &search->out.letters.at[k];
        HY_IMPL_PUSH(search->log, search->links,
                     hy_link_64((int)letter->peer, search->targets.at + letter->start, letter->count));
    }
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_search_link(hy_impl_search *search, hy_impl_links *links) {
    links->count[HY_IMPL_GHOSTS] = (int)search->links.count;
    links->count[HY_IMPL_OWNERS] = (int)search->in.letters.count;
    for (int64_t k = 0; k < search->in.letters.count; ++k) {
        const hy_impl_letter *letter = &search->in.letters.at[k];
        HY_IMPL_PUSH(search->log, search->links,
                     hy_link_64((int)letter->peer, search->in.words.at + letter->start, letter->count));
    }
    links->at[HY_IMPL_GHOSTS] = search->links.at;
    links->at[HY_IMPL_OWNERS] = search->links.at ? search->links.at + links->count[HY_IMPL_GHOSTS] : NULL;
    return HY_OK;
}

/* Sends what the last step wrote; the next step reads what came. */
HY_IMPL_COLD static inline hy_status hy_impl_search_turn(hy_impl_search *search, hy_status local) {
    hy_impl_mail_free(&search->in);
    const hy_status status = hy_impl_mail_exchange(search->log, search->group, local, &search->out, &search->in);
    hy_impl_mail_free(&search->out);
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_search_run(hy_impl_search *search, hy_impl_pattern *pattern) {
    hy_impl_log *log = search->log;
    hy_impl_links links = {{NULL, NULL}, {0, 0}};
    hy_status local = hy_impl_ids_check(log, search->owned, search->shared ? "shared" : "owned");
    if (local == HY_OK)
        local = hy_impl_ids_check(log, search->ghosts, "ghost");
    if (local == HY_OK && (search->first_ghost < 0 || search->first_ghost > HY_IMPL_LIMIT))
        local =
            HY_IMPL_FAIL(log, HY_ERR_ARGUMENT, "first_ghost is %lld; give an index from 0 to 2^56, not a negative one",
                         (long long)search->first_ghost);
    int64_t share[2] = {0, 0};
    if (local == HY_OK) {
        share[0] = search->owned.count / search->group->size;
        share[1] = search->owned.count % search->group->size;
    }
    HY_IMPL_TRY(hy_impl_vote(log, search->group->comm, share, 2, MPI_SUM));
    search->block = hy_impl_max(1, share[0] + hy_impl_ceil_div(share[1], search->group->size));
    HY_IMPL_TRY(hy_impl_search_turn(search, local != HY_OK ? local : hy_impl_search_register(search)));
    HY_IMPL_TRY(hy_impl_search_turn(search, hy_impl_search_ask(search)));
    HY_IMPL_TRY(hy_impl_search_turn(search, hy_impl_search_answer(search)));
    HY_IMPL_TRY(hy_impl_search_turn(search, hy_impl_search_request(search)));
    local = hy_impl_search_link(search, &links);
    return hy_impl_pattern_from_links(log, search->group, pattern, local, &links);
}

/* Collective. */
HY_IMPL_COLD static inline hy_status hy_impl_pattern_from_ids(hy_impl_log *log, const hy_impl_group *group,
                                                              hy_impl_pattern *pattern, hy_ids owned, hy_ids ghosts,
                                                              int64_t first_ghost, int shared) {
    hy_impl_search search;
    memset(&search, 0, sizeof search);
    search.log = log;
    search.group = group;
    search.owned = owned;
    search.ghosts = ghosts;
    search.first_ghost = first_ghost;
    search.shared = shared;
    const hy_status status = hy_impl_search_run(&search, pattern);
    hy_impl_mail_free(&search.in);
    free(search.entries.at);
    free(search.directory.at);
    free(search.targets.at);
    free(search.links.at);
    return status;
}

#endif
