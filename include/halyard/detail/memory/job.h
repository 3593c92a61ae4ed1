/* A job is one strided or indexed copy. All packing, unpacking and accumulation, on host and device, is made of jobs.
 */
#ifndef HALYARD_DETAIL_MEMORY_JOB_H
#define HALYARD_DETAIL_MEMORY_JOB_H

#include "types.h"

/* A grid's axes, and the components. */
#define HY_IMPL_JOB_DIMS (HY_MAX_DIMS + 1)

/* The unit at position (i0, i1, ...) lies at base + index[i0] * stride[0] + i1 * stride[1] + ..., in bytes. */
typedef struct hy_impl_side {
    char *base;
    const void *index; /* NULL: i0 itself */
    int64_t stride[HY_IMPL_JOB_DIMS];
    int64_t wide; /* indices have 64 bits rather than 32 */
} hy_impl_side;

/* Host only: what the first dimension is, where a copy along it has a loop of its own. */
enum { HY_IMPL_ROWS_ANY, HY_IMPL_ROWS_DENSE, HY_IMPL_ROWS_GATHERED, HY_IMPL_ROWS_FEW };

/* A strided copy of up to so many items is over before prefetching could pay. */
#define HY_IMPL_FEW_ITEMS 128

/* An operation of Halyard's own: a copy, element by element, that may change signs or add a shift. */
#define HY_IMPL_ASSIGN (HY_REPLACE + 2)
/* Rows up to this long move as one unit. A job that changes signs or shifts has no longer unit. */
#define HY_IMPL_SHORT_ROW 64

/* No padding: tables of jobs are compared as bytes. */
typedef struct hy_impl_job {
    hy_impl_side from, to;
    int64_t n[HY_IMPL_JOB_DIMS]; /* n[0] varies fastest; 1 beyond `dims` */
    int64_t items;               /* their product */
    int64_t unit;                /* adjacent bytes that move as one item */
    /* Host only. Where the one indexed side has long runs of consecutive indices: the positions at which they start,
     * and then n[0]. */
    const int64_t *runs;
    int64_t run_count;
    int64_t first_block; /* device only: the blocks of the kernel that earlier jobs take */
    double shift;        /* added to what is read, after `negate` */
    uint8_t negate;
    uint8_t dims;
    uint8_t unifies; /* every NaN that it makes is the same one */
    uint8_t word;    /* device only: the bytes that one thread moves */
    uint8_t op;      /* HY_REPLACE copies; otherwise to = to op from */
    uint8_t type;    /* of the elements that `op` combines */
    uint8_t serial;  /* targets repeat, so one thread must take the items in order */
    uint8_t rows;    /* HY_IMPL_ROWS_* */
} hy_impl_job;

/* For addresses that C's arithmetic does not allow: jobs name places in buffers that do not exist yet by offsets from
 * NULL. */
static inline char *hy_impl_offset(const void *base, int64_t bytes) {
    return (char *)((uintptr_t)base + (uintptr_t)bytes);
}

/* Threads a block, and the most words a thread, of the device's kernel. */
#define HY_IMPL_BLOCK_THREADS 256
#define HY_IMPL_THREAD_WORDS 4

HY_IMPL_ANYWHERE static inline int64_t hy_impl_index_at(const void *index, int64_t wide, int64_t position) {
    if (!index)
        return position;
    return wide ? ((const int64_t *)index)[position] : ((const int32_t *)index)[position];
}

HY_IMPL_ANYWHERE static inline int hy_impl_job_reflects(const hy_impl_job *job) {
    return job->negate || job->shift != 0;
}

static inline void hy_impl_job_drop_dim(hy_impl_job *job, int dim) {
    for (int d = dim; d < HY_IMPL_JOB_DIMS; ++d) {
        const int last = d + 1 == HY_IMPL_JOB_DIMS;
        job->n[d] = last ? 1 : job->n[d + 1];
        job->from.stride[d] = last ? 0 : job->from.stride[d + 1];
        job->to.stride[d] = last ? 0 : job->to.stride[d + 1];
    }
    --job->dims;
}

/* The sizes of item that lines.h gathers. */
static inline int hy_impl_gathers(int64_t unit) {
    return unit == 4 || (unit % 8 == 0 && unit <= HY_IMPL_SHORT_ROW);
}

/* Whether a simplified job is a strided copy of items that take a move or two, in at most two loops. */
static inline int hy_impl_job_has_short_items(const hy_impl_job *job) {
    return job->op == HY_REPLACE && !job->from.index && !job->to.index && job->rows != HY_IMPL_ROWS_DENSE &&
           job->dims <= 2 && job->unit >= 4 && job->unit <= HY_IMPL_SHORT_ROW;
}

/* Rewrites a job with few, long loops and a large unit, counts its items, and tells its rows. */
static inline void hy_impl_job_simplify(hy_impl_job *job) {
    const int indexed = job->from.index || job->to.index;
    for (int d = job->dims - 1; d >= indexed; --d)
        if (job->n[d] == 1 && job->dims > 1)
            hy_impl_job_drop_dim(job, d);
    for (int d = job->dims - 2; d >= indexed; --d) {
        if (job->from.stride[d + 1] == job->n[d] * job->from.stride[d] &&
            job->to.stride[d + 1] == job->n[d] * job->to.stride[d]) {
            job->n[d] *= job->n[d + 1];
            hy_impl_job_drop_dim(job, d + 1);
        }
    }
    if (!indexed && job->dims > 1 && job->from.stride[0] == job->unit && job->to.stride[0] == job->unit &&
        job->n[0] * job->unit <= HY_IMPL_SHORT_ROW) {
        job->unit *= job->n[0];
        hy_impl_job_drop_dim(job, 0);
    }
    job->items = 1;
    for (int d = 0; d < job->dims; ++d)
        job->items *= job->n[d];
    const int adjacent = job->op == HY_REPLACE && job->to.stride[0] == job->unit && job->from.stride[0] == job->unit;
    if (adjacent && !indexed)
        job->rows = HY_IMPL_ROWS_DENSE;
    else if (adjacent && !job->to.index && !job->from.wide && hy_impl_gathers(job->unit))
        job->rows = HY_IMPL_ROWS_GATHERED;
    else if (job->items <= HY_IMPL_FEW_ITEMS && hy_impl_job_has_short_items(job))
        job->rows = HY_IMPL_ROWS_FEW;
}

/* Whether the side holds the items one after the other. */
static inline int hy_impl_side_dense(const hy_impl_job *job, const hy_impl_side *side) {
    int64_t expected = job->unit;
    for (int d = 0; d < job->dims; expected *= job->n[d++])
        if (side->stride[d] != expected && job->n[d] > 1)
            return 0;
    return !side->index;
}

/* Whether the job is one block of memory on both sides. */
static inline int hy_impl_job_flat(const hy_impl_job *job) {
    return job->dims == 1 && hy_impl_side_dense(job, &job->from) && hy_impl_side_dense(job, &job->to);
}

/* Appends `next` to a flat copy that it continues on both sides; returns whether it did. */
static inline int hy_impl_job_extend(hy_impl_job *job, const hy_impl_job *next) {
    const int64_t bytes = job->items * job->unit;
    if (job->op != HY_REPLACE || next->op != HY_REPLACE || job->unit != next->unit || !hy_impl_job_flat(job) ||
        !hy_impl_job_flat(next) || next->to.base != hy_impl_offset(job->to.base, bytes) ||
        next->from.base != hy_impl_offset(job->from.base, bytes))
        return 0;
    job->n[0] = job->items += next->items;
    job->to.stride[0] = job->from.stride[0] = job->unit;
    job->rows = HY_IMPL_ROWS_DENSE;
    return 1;
}

/* The pieces of work that a device's threads can take. */
HY_IMPL_ANYWHERE static inline int64_t hy_impl_job_words(const hy_impl_job *job) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no operation is allowed on a type without a size. */
    return job->unit / job->word * (job->serial ? 1 : job->items);
}

/* A short job is bound by latency, so it is spread over as many multiprocessors as it can use. */
HY_IMPL_ANYWHERE static inline int hy_impl_job_thread_words(const hy_impl_job *job) {
    return job->unit * job->items <= (int64_t)job->word << 14 ? 1 : HY_IMPL_THREAD_WORDS;
}

/* Chooses the job's word, and returns how many blocks of the kernel it takes. */
static inline int64_t hy_impl_job_blocks(hy_impl_job *job) {
    if (job->op == HY_REPLACE) {

        const uint64_t bases = (uintptr_t)job->from.base | (uintptr_t)job->to.base;
        if (hy_impl_job_flat(job) && (bases | (uint64_t)(job->unit * job->items)) % 16 == 0) {
            job->items = job->n[0] = job->unit * job->items / 16;
            job->unit = job->from.stride[0] = job->to.stride[0] = 16;
        }
        uint64_t bits = 16 | bases | (uint64_t)job->unit;
        for (int d = 0; d < job->dims; ++d)
            bits |= (uint64_t)job->from.stride[d] | (uint64_t)job->to.stride[d];
        job->word = (uint8_t)(bits & (~bits + 1));
    } else {
        job->word = (uint8_t)hy_impl_type_bytes(job->type);
    }
    return hy_impl_ceil_div(hy_impl_job_words(job), (int64_t)HY_IMPL_BLOCK_THREADS * hy_impl_job_thread_words(job));
}

#endif
