/* What one thread of a device's kernel does with one word of a job, or with one term of an exact sum. C++ only. */
#ifndef HALYARD_DETAIL_MEMORY_DEVICE_WORD_H
#define HALYARD_DETAIL_MEMORY_DEVICE_WORD_H

#include "backend.h"

#ifdef HY_IMPL_DEVICE_PASS
#define HY_IMPL_NO_UNROLLING _Pragma("unroll 1")
#else
#define HY_IMPL_NO_UNROLLING
#endif

struct __attribute__((aligned(16))) hy_impl_word_16 {
    uint64_t low, high;
};

/* `Index` is 32 bits wide where it can be, since division in 64 is many times slower. */
template <class Index>
HY_IMPL_ANYWHERE static inline void hy_impl_locate_item(const hy_impl_job *job, Index item, int64_t within, char **to,
                                                        const char **from) {
    const Index row = job->dims > 1 ? item / static_cast<Index>(job->n[0]) : 0;
    const int64_t first = static_cast<int64_t>(item - row * static_cast<Index>(job->n[0]));
    *to = job->to.base + hy_impl_index_at(job->to.index, job->to.wide, first) * job->to.stride[0] + within;
    *from = job->from.base + hy_impl_index_at(job->from.index, job->from.wide, first) * job->from.stride[0] + within;
    item = row;
    HY_IMPL_NO_UNROLLING
    for (int d = 1; d < job->dims; ++d) {
        const Index outer = d + 1 < job->dims ? item / static_cast<Index>(job->n[d]) : 0;
        const int64_t at = static_cast<int64_t>(item - outer * static_cast<Index>(job->n[d]));
        *to += at * job->to.stride[d];
        *from += at * job->from.stride[d];
        item = outer;
    }
}

/* Serves any job. `spare` has room for a hy_impl_word_16. */
HY_IMPL_ANYWHERE static inline void hy_impl_move_word(const hy_impl_job *job, int64_t word, char *spare) {
    const int64_t per_item = job->unit / job->word, start = word / per_item;
    const int64_t stop = job->serial ? job->items : start + 1;
    HY_IMPL_NO_UNROLLING
    for (int64_t item = start; item < stop; ++item) {
        char *to = nullptr;
        const char *from = nullptr;
        hy_impl_locate_item(job, item, (word - start * per_item) * job->word, &to, &from);
        if (hy_impl_job_reflects(job)) {
            const int assigns = job->op == HY_IMPL_ASSIGN;
            hy_impl_reflect(job->type, job->negate, job->shift, assigns ? to : spare, from, 1);
            from = spare;
        }
        if (job->op != HY_REPLACE && job->op != HY_IMPL_ASSIGN)
            hy_impl_combine(job->op, job->type, to, to, from, 1);
        if (job->unifies)
            hy_impl_unify_nans(job->type, to, 1);
        for (int byte = 0; job->op == HY_REPLACE && byte < job->word; ++byte)
            to[byte] = from[byte];
    }
}

HY_IMPL_ANYWHERE static inline void hy_impl_load_term(const hy_impl_terms &terms, int64_t item, uint64_t *x,
                                                      uint64_t *y) {
    const int64_t point = terms.components > 1 ? item / terms.components : item;
    const int64_t c = terms.components > 1 ? item - point * terms.components : 0;
    *x = *reinterpret_cast<const uint64_t *>(terms.x + point * terms.x_stride + c * terms.x_component_stride);
    *y = terms.y ? *reinterpret_cast<const uint64_t *>(terms.y + point * terms.y_stride + c * terms.y_component_stride)
                 : HY_IMPL_ONE_BITS;
}

#endif
