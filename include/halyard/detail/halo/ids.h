/* A pattern from global ids.
 *
 * Ids are dealt, in blocks as long as a rank's fair share, to homes. Owners register their runs of ids at the homes,
 * and ranks ask there for their ghosts; then each tells the owners which points it wants. No rank holds more than its
 * own ids and a share of the directory, and a rank with a range of ids talks to a few homes only. */
#ifndef HALYARD_DETAIL_HALO_IDS_H
#define HALYARD_DETAIL_HALO_IDS_H

#include "assembly.h"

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

/* These are sorted by their first members. */
typedef struct hy_impl_id_run {
    int64_t home, first_id, point, count; /* consecutive ids of this rank's, at consecutive points */
} hy_impl_id_run;

typedef struct hy_impl_id_entry {
    int64_t first_id, owner, point, count; /* such a run, in its home's directory */
} hy_impl_id_entry;

typedef struct hy_impl_id_query {
    int64_t home, id, ghost;
} hy_impl_id_query;

typedef struct hy_impl_id_answer {
    int64_t owner, ghost, point;
} hy_impl_id_answer;

typedef struct hy_impl_search {
    hy_impl_log *log;
    const hy_impl_group *group;
    hy_ids owned, ghosts;
    int64_t first_ghost;
    int shared; /* an id may stand in several places, and every place is also asked for */
    int64_t block;
    HY_IMPL_VECTOR(hy_impl_id_entry) directory;
    HY_IMPL_VECTOR(hy_impl_id_query) queries;
    HY_IMPL_VECTOR(hy_impl_id_answer) answers;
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
        if (ids.list[k] < 0 && ids.list[k] != HY_NO_ID)
            return HY_IMPL_FAIL(log, HY_ERR_ARGUMENT,
                                "%s id number %lld is negative (%lld); number ids from 0, or give HY_NO_ID", kind,
                                (long long)k, (long long)ids.list[k]);
    return HY_OK;
}

/* Each lap round the ranks starts elsewhere, so that ids with a stride do not all come home to a few. */
static inline int64_t hy_impl_id_home(const hy_impl_search *search, int64_t id) {
    const uint64_t block = (uint64_t)(id / search->block), ranks = (uint64_t)search->group->size;
    return (int64_t)((block + (block < ranks ? 0 : hy_impl_hash(0, block / ranks) % ranks)) % ranks);
}

/* How many owned ids from number k on are consecutive and share a home. */
static inline int64_t hy_impl_search_stretch(const hy_impl_search *search, int64_t k) {
    const hy_ids owned = search->owned;
    const int64_t id = hy_impl_id_at(owned, k);
    if (search->shared || id == HY_NO_ID || k + 1 == owned.count || hy_impl_id_at(owned, k + 1) - 1 != id)
        return 1;
    const int64_t room = hy_impl_min(search->block - id % search->block, owned.count - k);
    int64_t count = owned.list ? 1 : room;
    while (count < room && owned.list[k + count] > id && owned.list[k + count] - count == id)
        ++count;
    return count;
}

/* Mails each run to its home. There may be one for every id, so they are counted rather than grown. */
static inline hy_status hy_impl_search_register(hy_impl_search *search) {
    int64_t count = 0;
    for (int64_t k = 0; k < search->owned.count; k += hy_impl_search_stretch(search, k))
        count += hy_impl_id_at(search->owned, k) != HY_NO_ID;
    hy_impl_id_run *runs = HY_IMPL_NEW(search->log, hy_impl_id_run, count);
    if (!runs)
        return HY_ERR_MEMORY;
    for (int64_t r = 0, k = 0; r < count; k += runs[r++].count) {
        while (hy_impl_id_at(search->owned, k) == HY_NO_ID)
            ++k;
        const int64_t id = hy_impl_id_at(search->owned, k);
        const hy_impl_id_run run = {hy_impl_id_home(search, id), id, k, hy_impl_search_stretch(search, k)};
        runs[r] = run;
    }
    hy_impl_sort_by(runs, count, sizeof *runs, 1);
    hy_status status = HY_IMPL_RESERVE(search->log, search->out.words, 3 * count);
    for (int64_t r = 0; r < count && status == HY_OK; ++r) {
        const int64_t words[3] = {runs[r].first_id, runs[r].point, runs[r].count};
        status = hy_impl_mail_add(search->log, &search->out, runs[r].home, words, 3);
    }
    free(runs);
    return status;
}

/* Builds this home's directory from the runs that came, and asks the homes for this rank's ghosts. */
static inline hy_status hy_impl_search_ask(hy_impl_search *search) {
    HY_IMPL_TRY(HY_IMPL_RESERVE(search->log, search->directory, search->in.words.count / 3));
    for (int64_t k = 0; k < search->in.letters.count; ++k) {
        const hy_impl_letter *letter = &search->in.letters.at[k];
        for (int64_t word = letter->start; word < letter->start + letter->count; word += 3) {
            const int64_t *words = search->in.words.at + word;
            const hy_impl_id_entry entry = {words[0], letter->peer, words[1], words[2]};
            HY_IMPL_PUSH(search->log, search->directory, entry);
        }
    }
    hy_impl_sort(search->directory.at, search->directory.count, sizeof(hy_impl_id_entry));
    int64_t kept = 0;
    for (int64_t k = 0; k < search->directory.count; ++k) {
        const hy_impl_id_entry entry = search->directory.at[k];
        hy_impl_id_entry *last = kept > 0 ? &search->directory.at[kept - 1] : NULL;
        if (!last || entry.first_id - last->first_id >= last->count)
            search->directory.at[kept++] = entry;
        else if (!search->shared)
            return HY_IMPL_FAIL(search->log, HY_ERR_MISMATCH,
                                "id %lld is owned twice, by rank %lld and by rank %lld; give each id one owner",
                                (long long)entry.first_id, (long long)last->owner, (long long)entry.owner);
        else if (entry.owner == last->owner)
            last->point = hy_impl_min(last->point, entry.point);
    }
    search->directory.count = kept;

    HY_IMPL_TRY(HY_IMPL_RESERVE(search->log, search->queries, search->ghosts.count));
    for (int64_t k = 0; k < search->ghosts.count; ++k) {
        const int64_t id = hy_impl_id_at(search->ghosts, k);
        if (id == HY_NO_ID)
            continue;
        const hy_impl_id_query query = {hy_impl_id_home(search, id), id, k};
        HY_IMPL_PUSH(search->log, search->queries, query);
    }
    /* By id too, so that a home looks each one up beside the last. */
    hy_impl_sort(search->queries.at, search->queries.count, sizeof(hy_impl_id_query));
    for (int64_t k = 0; k < search->queries.count; ++k)
        HY_IMPL_TRY(
            hy_impl_mail_add(search->log, &search->out, search->queries.at[k].home, &search->queries.at[k].id, 1));
    return HY_OK;
}

/* Replies with the owner and its point for each id. */
static inline hy_status hy_impl_search_answer(hy_impl_search *search) {
    const hy_impl_id_entry *directory = search->directory.at;
    for (int64_t k = 0; k < search->in.letters.count; ++k) {
        const hy_impl_letter *letter = &search->in.letters.at[k];
        for (int64_t word = letter->start; word < letter->start + letter->count; ++word) {
            const int64_t id = search->in.words.at[word];
            int64_t after = 0;
            for (int64_t high = search->directory.count; after < high;) {
                const int64_t middle = (after + high) / 2;
                if (directory[middle].first_id <= id)
                    after = middle + 1;
                else
                    high = middle;
            }
            if (after == 0 || id - directory[after - 1].first_id >= directory[after - 1].count)
                return HY_IMPL_FAIL(search->log, HY_ERR_MISMATCH,
                                    "rank %lld needs id %lld, which no rank owns; correct the ghosts or the owned ids",
                                    (long long)letter->peer, (long long)id);
            const hy_impl_id_entry *run = &directory[after - 1];
            const int64_t reply[2] = {run->owner, run->point + (id - run->first_id)};
            HY_IMPL_TRY(hy_impl_mail_add(search->log, &search->out, letter->peer, reply, 2));
        }
    }
    return HY_OK;
}

/* Tells the owners which points this rank wants. The replies have come in the order of the queries. */
static inline hy_status hy_impl_search_request(hy_impl_search *search) {
    const int64_t *replies = search->in.words.at;
    for (int64_t k = 0; k < search->queries.count && 2 * k < search->in.words.count; ++k) {
        const hy_impl_id_answer answer = {replies[2 * k], search->queries.at[k].ghost, replies[2 * k + 1]};
        if (!search->shared || answer.owner != search->group->rank || answer.ghost != answer.point)
            HY_IMPL_PUSH(search->log, search->answers, answer);
    }
    hy_impl_sort(search->answers.at, search->answers.count, sizeof(hy_impl_id_answer));
    for (int64_t k = 0; k < search->answers.count; ++k) {
        const hy_impl_id_answer *answer = &search->answers.at[k];
        HY_IMPL_PUSH(search->log, search->targets, search->first_ghost + answer->ghost);
        HY_IMPL_TRY(hy_impl_mail_add(search->log, &search->out, answer->owner, &answer->point, 1));
    }
    for (int64_t k = 0; k < search->out.letters.count; ++k) {
        const hy_impl_letter *letter = &search->out.letters.at[k];
        HY_IMPL_PUSH(search->log, search->links,
                     hy_link_64((int)letter->peer, HY_IMPL_AT(search->targets, letter->start), letter->count));
    }
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_search_link(hy_impl_search *search, hy_impl_links *links) {
    links->count[HY_IMPL_GHOSTS] = (int)search->links.count;
    links->count[HY_IMPL_OWNERS] = (int)search->in.letters.count;
    for (int64_t k = 0; k < search->in.letters.count; ++k) {
        const hy_impl_letter *letter = &search->in.letters.at[k];
        HY_IMPL_PUSH(search->log, search->links,
                     hy_link_64((int)letter->peer, HY_IMPL_AT(search->in.words, letter->start), letter->count));
    }
    links->at[HY_IMPL_GHOSTS] = search->links.at;
    links->at[HY_IMPL_OWNERS] = HY_IMPL_AT(search->links, links->count[HY_IMPL_GHOSTS]);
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
    if (local == HY_OK)
        local = hy_impl_first_ghost_check(log, search->first_ghost);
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
    if (search->shared && search->group->size > 1)
        HY_IMPL_TRY(hy_impl_assembly_make(log, search->group, pattern, &links, &local));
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
    free(search.queries.at);
    free(search.answers.at);
    free(search.directory.at);
    free(search.targets.at);
    free(search.links.at);
    return status;
}

#endif
