/* Lists of indices: as narrow as their values allow, with their runs found, and copied to devices on first use. */
#ifndef HALYARD_DETAIL_HALO_LIST_H
#define HALYARD_DETAIL_HALO_LIST_H

#include "../../space.h"

/* Runs shorter than this on average are copied faster point by point. */
#define HY_IMPL_RUN_POINTS 16

typedef struct hy_impl_list_copy {
    struct hy_impl_list_copy *next;
    hy_impl_device *device;
    void *at;
} hy_impl_list_copy;

typedef struct hy_impl_list {
    void *at;
    int64_t count, wide;
    int64_t *runs, run_count;
    hy_impl_list_copy *copies;
    int64_t room; /* indices that `at` can hold */
} hy_impl_list;

/* Room for `count` indices up to `most`. */
HY_IMPL_COLD static inline hy_status hy_impl_list_make(hy_impl_log *log, hy_impl_list *list, int64_t count,
                                                       int64_t most) {
    list->count = list->room = count;
    list->wide = most > INT32_MAX;
    list->at = hy_impl_calloc(log, count, list->wide ? 8 : 4);
    return list->at ? HY_OK : HY_ERR_MEMORY;
}

static inline void hy_impl_list_set(hy_impl_list *list, int64_t position, int64_t index) {
    if (list->wide)
        ((int64_t *)list->at)[position] = index;
    else
        ((int32_t *)list->at)[position] = (int32_t)index;
}

static inline int64_t hy_impl_list_get(const hy_impl_list *list, int64_t position) {
    return hy_impl_index_at(list->at, list->wide, position);
}

/* The first position whose index is at least `index`, in a list that ascends. */
static inline int64_t hy_impl_list_find(const hy_impl_list *list, int64_t index) {
    int64_t low = 0;
    for (int64_t high = list->count; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (hy_impl_list_get(list, middle) < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `runs` is how many the list has. */
static inline hy_status hy_impl_list_note_runs(hy_impl_log *log, hy_impl_list *list, int64_t runs) {
    if (list->count / runs < HY_IMPL_RUN_POINTS)
        return HY_OK;
    list->runs = HY_IMPL_NEW(log, int64_t, runs + 1);
    if (!list->runs)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < list->count; ++k)
        if (k == 0 || hy_impl_list_get(list, k) != hy_impl_list_get(list, k - 1) + 1)
            list->runs[list->run_count++] = k;
    list->runs[list->run_count] = list->count;
    return HY_OK;
}

/* Where the host, or a device that has a copy, finds the list. Acquire: a clone's thread may be adding another copy. */
static inline const void *hy_impl_list_on(const hy_impl_list *list, const hy_impl_device *device) {
    const hy_impl_list_copy *copy = HY_IMPL_ACQUIRE(&list->copies);
    while (copy && copy->device != device)
        copy = copy->next;
    return !device ? list->at : copy ? copy->at : NULL;
}

/* With the pattern's lock. There may be no list. */
HY_IMPL_COLD static inline hy_status hy_impl_list_upload(hy_impl_log *log, hy_impl_list *list, hy_impl_device *device) {
    if (!list || hy_impl_list_on(list, device))
        return HY_OK;
    hy_space *space = device->spaces[HY_MEMORY_DEVICE];
    const int64_t bytes = list->count * (list->wide ? 8 : 4);
    int64_t room = bytes;
    hy_impl_list_copy *copy = HY_IMPL_NEW(log, hy_impl_list_copy, 1);
    if (!copy)
        return HY_ERR_MEMORY;
    hy_status status = hy_impl_pool_alloc(log, space, &room, HY_NO_STREAM, &copy->at);
    if (status == HY_OK)
        status = hy_impl_copy_now(log, device, copy->at, list->at, bytes, device->stream);
    if (status != HY_OK) {
        (void)hy_impl_pool_free(log, space, copy->at, device->stream); /* the first failure is the one to return */
        free(copy);
        return status;
    }
    copy->device = device;
    copy->next = list->copies;
    HY_IMPL_RELEASE(&list->copies, copy);
    return HY_OK;
}

/* Indexes a side of a job with the list, from `first` on. Without a list, the side stays as it is. */
static inline void hy_impl_list_apply(const hy_impl_list *list, const hy_impl_device *device, int64_t first,
                                      hy_impl_side *side) {
    if (!list)
        return;
    side->index = (const char *)hy_impl_list_on(list, device) + first * (list->wide ? 8 : 4);
    side->wide = list->wide;
}

/* Frees what was derived from the indices. */
static inline hy_status hy_impl_list_forget(hy_impl_log *log, hy_impl_list *list) {
    hy_status status = HY_OK;
    for (hy_impl_list_copy *copy = list->copies; copy; copy = list->copies) {
        list->copies = copy->next;
        hy_impl_keep_first(&status,
                           hy_impl_pool_free(log, copy->device->spaces[HY_MEMORY_DEVICE], copy->at, HY_NO_STREAM));
        free(copy);
    }
    free(list->runs);
    list->runs = NULL;
    list->run_count = 0;
    return status;
}

HY_IMPL_COLD static inline hy_status hy_impl_list_free(hy_impl_log *log, hy_impl_list *list) {
    const hy_status status = hy_impl_list_forget(log, list);
    free(list->at);
    memset(list, 0, sizeof *list);
    return status;
}

/* As hy_impl_list_make, for a list that may have been made before, and whose length keeps changing a little. */
static inline hy_status hy_impl_list_remake(hy_impl_log *log, hy_impl_list *list, int64_t count, int64_t most) {
    if (list->at && count <= list->room && list->wide == (most > INT32_MAX))
        return hy_impl_list_forget(log, list);
    const int64_t spare = list->at ? count / 4 : 0;
    HY_IMPL_TRY(hy_impl_list_free(log, list));
    return hy_impl_list_make(log, list, count + spare, most);
}

#endif
