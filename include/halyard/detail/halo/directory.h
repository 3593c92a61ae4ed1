/* Finds the other ranks' owned zones that touch this rank's zones.
 *
 * The grid is cut into bins, each of which has a rank as its home. A zone is mailed to the homes of the bins that it
 * touches, and a home tells each rank of the owners that touch what it sent. So a rank holds its own zones, their
 * neighbours and a share of the directory, however many there are in the job. */
#ifndef HALYARD_DETAIL_HALO_DIRECTORY_H
#define HALYARD_DETAIL_HALO_DIRECTORY_H

#include "box_tree.h"

typedef struct hy_impl_directory {
    hy_impl_log *log;
    const hy_impl_group *group;
    int dims;
    int shifts[HY_MAX_DIMS]; /* a bin is 2^shift sites long */
    hy_impl_numbers homes;   /* pairs of a home and a zone for it */
    hy_impl_zones filed;     /* at this home, by rank */
    hy_impl_tree tree;
    int64_t *told; /* for each of those, 1 + the last rank that has been told of it */
} hy_impl_directory;

/* Collective. A bin is at least twice as long as the typical box, and long enough that there are a few for each rank.
 */
static inline hy_status hy_impl_directory_size_bins(hy_impl_directory *directory, const hy_impl_zones *owned) {
    int64_t sums[HY_MAX_DIMS + 1] = {0, 0, 0, 0, owned->count};
    for (int64_t k = 0; k < owned->count; ++k)
        for (int axis = 0; axis < directory->dims; ++axis)
            sums[axis] += hy_impl_log2(owned->at[k].sites.count[axis]);
    HY_IMPL_TRY(hy_impl_vote(directory->log, directory->group->comm, sums, HY_MAX_DIMS + 1, MPI_SUM));
    const int64_t boxes = hy_impl_max(sums[HY_MAX_DIMS], 1);
    const int longer = hy_impl_log2(boxes / directory->group->size / 4 + 1) / directory->dims;
    for (int axis = 0; axis < directory->dims; ++axis)
        directory->shifts[axis] = (int)hy_impl_min(sums[axis] / boxes + hy_impl_max(longer, 1), 62);
    return HY_OK;
}

/* Lists the homes of a zone. One that touches more bins than there are ranks goes to all. */
static inline hy_status hy_impl_directory_address(hy_impl_directory *directory, const hy_box *sites, int64_t zone) {
    const int64_t ranks = directory->group->size;
    hy_box bins = *sites;
    int64_t count = 1;
    for (int axis = 0; axis < directory->dims; ++axis) {
        bins.first[axis] >>= directory->shifts[axis];
        bins.count[axis] = ((hy_impl_box_stop(sites, axis) - 1) >> directory->shifts[axis]) + 1 - bins.first[axis];
        count = hy_impl_times(count, bins.count[axis]);
    }
    for (int64_t k = 0; k < hy_impl_min(count, ranks); ++k) {
        uint64_t bin = 0;
        for (int64_t axis = 0, rest = k; axis < directory->dims; rest /= bins.count[axis++])
            bin = hy_impl_hash(bin, (uint64_t)(bins.first[axis] + rest % bins.count[axis]));
        HY_IMPL_PUSH(directory->log, directory->homes, count > ranks ? k : (int64_t)(bin % (uint64_t)ranks));
        HY_IMPL_PUSH(directory->log, directory->homes, zone);
    }
    return HY_OK;
}

/* `zones` has the owned ones, and then the wanted. */
static HY_IMPL_HOT hy_status hy_impl_directory_register(hy_impl_directory *directory, const hy_impl_zones *zones,
                                                        hy_impl_mail *out) {
    for (int side = 0; side < 2; ++side)
        for (int64_t k = 0; k < zones[side].count && directory->group->size > 1; ++k)
            HY_IMPL_TRY(hy_impl_directory_address(directory, &zones[side].at[k].sites, 2 * k + side));
    const int64_t *pairs = directory->homes.at;
    hy_impl_sort(directory->homes.at, directory->homes.count / 2, 2 * sizeof *pairs);
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(directory->log, out->words, directory->homes.count / 2 * HY_IMPL_ZONE_WORDS));
    for (int64_t k = 0; k < directory->homes.count; k += 2)
        if (k == 0 || pairs[k] != pairs[k - 2] || pairs[k + 1] != pairs[k - 1])
            HY_IMPL_TRY(hy_impl_mail_add(directory->log, out, pairs[k], &zones[pairs[k + 1] % 2].at[pairs[k + 1] / 2],
                                         HY_IMPL_ZONE_WORDS));
    return HY_OK;
}

static inline hy_status hy_impl_zones_read(hy_impl_log *log, const hy_impl_mail *in, hy_impl_zones *zones) {
    const int64_t count = in->words.count / HY_IMPL_ZONE_WORDS;
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, *zones, zones->count + count));
    if (count > 0)
        memcpy(HY_IMPL_END(*zones), in->words.at, (size_t)count * sizeof *zones->at);
    zones->count += count;
    return HY_OK;
}

static HY_IMPL_HOT hy_status hy_impl_directory_answer(hy_impl_directory *directory, const hy_impl_mail *in,
                                                      hy_impl_mail *out) {
    hy_impl_log *log = directory->log;
    hy_impl_tree *tree = &directory->tree;
    HY_IMPL_TRY(hy_impl_zones_read(log, in, &directory->filed));
    HY_IMPL_TRY(hy_impl_tree_make(log, tree, directory->dims, directory->filed.at, directory->filed.count));
    if ((directory->told = HY_IMPL_NEW(log, int64_t, directory->filed.count)) == NULL)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < directory->filed.count; ++k) {
        const int64_t rank = directory->filed.at[k].rank;
        hy_impl_tree_search(tree, &directory->filed.at[k].sites, rank);
        for (const int64_t *owner = tree->found; owner < tree->found + tree->found_count; ++owner) {
            if (directory->told[*owner] != rank + 1)
                HY_IMPL_TRY(hy_impl_mail_add(log, out, rank, &directory->filed.at[*owner], HY_IMPL_ZONE_WORDS));
            directory->told[*owner] = rank + 1;
        }
    }
    return HY_OK;
}

/* Several homes may have named one owner. */
static inline hy_status hy_impl_directory_read_answers(hy_impl_log *log, const hy_impl_mail *in, hy_impl_zones *owned) {
    int64_t kept = 0;
    HY_IMPL_TRY(hy_impl_zones_read(log, in, owned));
    hy_impl_sort(owned->at, owned->count, sizeof *owned->at);
    for (int64_t k = 0; k < owned->count; ++k)
        if (k == 0 || owned->at[k].rank != owned->at[kept - 1].rank ||
            owned->at[k].number != owned->at[kept - 1].number)
            owned->at[kept++] = owned->at[k];
    owned->count = kept;
    return HY_OK;
}

/* Collective. Adds the neighbours to the owned zones, and sorts those by rank. A failure in *local is this rank's
 * alone; one that is returned, every rank's. */
HY_IMPL_COLD static inline hy_status hy_impl_directory_find_owners(hy_impl_log *log, const hy_impl_group *group,
                                                                   int dims, hy_impl_zones *zones, hy_status *local) {
    hy_impl_directory directory;
    hy_impl_mail mail[4];
    memset(&directory, 0, sizeof directory);
    memset(mail, 0, sizeof mail);
    directory.log = log;
    directory.group = group;
    directory.dims = dims;
    hy_status status = hy_impl_directory_size_bins(&directory, &zones[HY_IMPL_OWNERS]);
    if (status == HY_OK && *local == HY_OK)
        *local = hy_impl_directory_register(&directory, zones, &mail[0]);
    if (status == HY_OK)
        status = hy_impl_mail_exchange(log, group, *local, &mail[0], &mail[1]);
    if (status == HY_OK)
        status = hy_impl_mail_exchange(log, group, hy_impl_directory_answer(&directory, &mail[1], &mail[2]), &mail[2],
                                       &mail[3]);
    if (status == HY_OK)
        *local = hy_impl_directory_read_answers(log, &mail[3], &zones[HY_IMPL_OWNERS]);
    for (int k = 0; k < 4; ++k)
        hy_impl_mail_free(&mail[k]);
    hy_impl_tree_free(&directory.tree);
    free(directory.homes.at);
    free(directory.filed.at);
    free(directory.told);
    return status;
}

#endif
