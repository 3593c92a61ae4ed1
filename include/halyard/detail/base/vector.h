/* Arrays that only grow, so that steady state allocates nothing. Items start as zeros. */
#ifndef HALYARD_DETAIL_BASE_VECTOR_H
#define HALYARD_DETAIL_BASE_VECTOR_H

#include "error.h"

#define HY_IMPL_VECTOR(type)                                                                                           \
    struct {                                                                                                           \
        type *at;                                                                                                      \
        int64_t count, capacity;                                                                                       \
    }

/* A vector that has never grown has a null pointer, to which C lets nothing be added, not even 0. */
#define HY_IMPL_AT(vector, index) ((index) != 0 ? (vector).at + (index) : (vector).at)
#define HY_IMPL_END(vector) HY_IMPL_AT(vector, (vector).count)

/* Not zeroed. A block of half a huge page or more starts on one, and gets those that it uses a quarter of. NULL has
 * been reported as HY_ERR_MEMORY. */
HY_IMPL_COLD static inline void *hy_impl_alloc_unset(hy_impl_log *log, int64_t count, size_t size) {
    const int64_t needed = hy_impl_times(count, (int64_t)size);
    const int64_t alignment = needed < HY_IMPL_HUGE_PAGE / 2 ? 16 : HY_IMPL_HUGE_PAGE;
    const int64_t bytes = hy_impl_round_up(needed, alignment);
    void *block = needed <= HY_IMPL_LIMIT ? aligned_alloc((size_t)alignment, (size_t)bytes) : NULL;
    if (!block)
        hy_impl_say_no_memory(log, bytes);
    hy_impl_ask_for_huge_pages(block, hy_impl_min(needed + HY_IMPL_HUGE_PAGE / 4 * 3, bytes));
    hy_impl_ask_for_small_pages(block, alignment == HY_IMPL_HUGE_PAGE ? 0 : needed);
    return block;
}

/* `at` is the address of the vector's pointer, whatever its type. */
HY_IMPL_COLD static inline hy_status hy_impl_grow(hy_impl_log *log, void *at, int64_t *capacity, int64_t needed,
                                                  size_t size, int zeroed) {
    const int64_t grown = hy_impl_max(needed, *capacity + *capacity / 2 + 4);
    void *old = NULL;
    void *block = zeroed ? hy_impl_calloc(log, grown, size) : hy_impl_alloc_unset(log, grown, size);
    if (!block)
        return HY_ERR_MEMORY;
    memcpy(&old, at, sizeof old);
    if (old)
        memcpy(block, old, (size_t)*capacity * size);
    free(old);
    memcpy(at, &block, sizeof block);
    *capacity = grown;
    return HY_OK;
}

#define HY_IMPL_RESERVE_AS(log, vector, needed, zeroed)                                                                \
    (HY_IMPL_USUALLY((needed) <= (vector).capacity)                                                                    \
         ? HY_OK                                                                                                       \
         : hy_impl_grow(log, &(vector).at, &(vector).capacity, needed, sizeof((vector).at[0]), zeroed))

#define HY_IMPL_RESERVE(log, vector, needed) HY_IMPL_RESERVE_AS(log, vector, needed, 1)
/* For a vector whose items are always written whole, and so need not start as zeros. */
#define HY_IMPL_RESERVE_UNSET(log, vector, needed) HY_IMPL_RESERVE_AS(log, vector, needed, 0)

/* A statement that returns from the calling function if memory runs out. */
#define HY_IMPL_PUSH(log, vector, item)                                                                                \
    do {                                                                                                               \
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, vector, (vector).count + 1));                                                 \
        (vector).at[(vector).count++] = (item);                                                                        \
    } while (0)

typedef HY_IMPL_VECTOR(int64_t) hy_impl_numbers;
typedef HY_IMPL_VECTOR(MPI_Request) hy_impl_requests;

#endif
