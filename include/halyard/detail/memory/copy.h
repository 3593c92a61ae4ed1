/* Running a job on the host. */
#ifndef HALYARD_DETAIL_MEMORY_COPY_H
#define HALYARD_DETAIL_MEMORY_COPY_H

#include "../../options.h"
#include "combine.h"
#include "lines.h"

/* Small enough to stay in the first-level cache beside what is being gathered. */
#define HY_IMPL_TILE_BYTES 4096

/* Hardware does not prefetch across pages, and does little for stores. So a side that has no indices is asked for
 * this many items ahead, or this many bytes if that is further. */
#define HY_IMPL_LEAD_ITEMS 16
#define HY_IMPL_LEAD_BYTES 1024

typedef struct hy_impl_tile {
    __attribute__((aligned(64))) unsigned char bytes[HY_IMPL_TILE_BYTES];
} hy_impl_tile;

/* One side of a row of items: item i lies at base + index[i] * stride. */
typedef struct hy_impl_row {
    char *base;
    const void *index;
    int64_t stride, wide;
    int64_t pitch; /* to the next row */
} hy_impl_row;

static inline hy_impl_row hy_impl_row_of(const hy_impl_side *side, char *base, int64_t first) {
    hy_impl_row row = {base, side->index, side->stride[0], side->wide, side->stride[1]};
    if (side->index)
        row.index = (const char *)side->index + first * (side->wide ? 8 : 4);
    else
        row.base += first * row.stride;
    return row;
}

static inline hy_impl_row hy_impl_dense_row(void *base, int64_t unit) {
    const hy_impl_row row = {(char *)base, NULL, unit, 0, 0};
    return row;
}

/* The loop for strided and indexed items. It is inlined with a literal `unit`, which turns each memcpy into a few
 * moves. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_sized(const hy_impl_row *to_row, const hy_impl_row *from_row,
                                                           int64_t count, int64_t rows, size_t unit) {
    const int64_t to_stride = to_row->stride, from_stride = from_row->stride;
    const int64_t to_lead = hy_impl_max(HY_IMPL_LEAD_ITEMS * to_stride, HY_IMPL_LEAD_BYTES);
    const int64_t from_lead = hy_impl_max(HY_IMPL_LEAD_ITEMS * from_stride, HY_IMPL_LEAD_BYTES);
    const int32_t *to_index = (const int32_t *)to_row->index, *from_index = (const int32_t *)from_row->index;
    for (int64_t row = 0; row < rows; ++row) {
        char *to = to_row->base + row * to_row->pitch;
        const char *from = from_row->base + row * from_row->pitch;
        if (to_index) {
            for (int64_t i = 0; i < count; ++i) {
                __builtin_prefetch(hy_impl_offset(from, i * from_stride + from_lead));
                memcpy(to + to_index[i] * to_stride, from + i * from_stride, unit);
            }
        } else if (from_index) {
            for (int64_t i = 0; i < count; ++i) {
                hy_impl_prefetch_to_write(hy_impl_offset(to, i * to_stride + to_lead));
                if (i + HY_IMPL_LEAD_INDICES < count)
                    __builtin_prefetch(from + from_index[i + HY_IMPL_LEAD_INDICES] * from_stride + unit - 1);
                memcpy(to + i * to_stride, from + from_index[i] * from_stride, unit);
            }
        } else {
            for (int64_t i = 0; i < count; ++i) {
                hy_impl_prefetch_to_write(hy_impl_offset(to, i * to_stride + to_lead));
                __builtin_prefetch(hy_impl_offset(from, i * from_stride + from_lead));
                memcpy(to + i * to_stride, from + i * from_stride, unit);
            }
        }
    }
}

/* Any indices on both sides. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_general(hy_impl_row to, hy_impl_row from, int64_t count,
                                                             int64_t rows, size_t unit) {
    for (int64_t row = 0; row < rows; ++row)
        for (int64_t i = 0; i < count; ++i)
            memcpy(to.base + row * to.pitch + hy_impl_index_at(to.index, to.wide, i) * to.stride,
                   from.base + row * from.pitch + hy_impl_index_at(from.index, from.wide, i) * from.stride, unit);
}

/* `count` items of each of so many rows. */
static inline void hy_impl_copy_items(const hy_impl_row *to, const hy_impl_row *from, int64_t count, int64_t rows,
                                      int64_t unit) {
    const int common = !(to->index && from->index) && !to->wide && !from->wide;
    switch (common ? unit : -unit) {
    case 4: hy_impl_copy_sized(to, from, count, rows, 4); break;
    case 8: hy_impl_copy_sized(to, from, count, rows, 8); break;
    case 12: hy_impl_copy_sized(to, from, count, rows, 12); break;
    case 16: hy_impl_copy_sized(to, from, count, rows, 16); break;
    case 24: hy_impl_copy_sized(to, from, count, rows, 24); break;
    case 32: hy_impl_copy_sized(to, from, count, rows, 32); break;
    case 40: hy_impl_copy_sized(to, from, count, rows, 40); break;
    case 48: hy_impl_copy_sized(to, from, count, rows, 48); break;
    case 56: hy_impl_copy_sized(to, from, count, rows, 56); break;
    case 64: hy_impl_copy_sized(to, from, count, rows, 64); break;
    case -4: hy_impl_copy_general(*to, *from, count, rows, 4); break;
    case -8: hy_impl_copy_general(*to, *from, count, rows, 8); break;
    default: hy_impl_copy_general(*to, *from, count, rows, (size_t)unit); break;
    }
}

static inline void hy_impl_copy_row(const hy_impl_row *to, const hy_impl_row *from, int64_t count, int64_t unit) {
    if (!to->index && !from->index && to->stride == unit && from->stride == unit)
        hy_impl_copy_block(to->base, from->base, count * unit, HY_IMPL_CACHED);
    else
        hy_impl_copy_items(to, from, count, 1, unit);
}

/* Items [first, last) of a row whose indexed side comes in runs. */
static inline void hy_impl_copy_runs(const hy_impl_job *job, char *to, char *from, int64_t first, int64_t last) {
    int64_t run = 0;
    for (int64_t high = job->run_count; first > 0 && high - run > 1;) {
        const int64_t middle = (run + high) / 2;
        *(job->runs[middle] <= first ? &run : &high) = middle;
    }
    for (; first < last; ++run) {
        const int64_t stop = hy_impl_min(job->runs[run + 1], last);
        hy_impl_row to_row = hy_impl_dense_row(to, job->to.stride[0]);
        hy_impl_row from_row = hy_impl_dense_row(from, job->from.stride[0]);
        to_row.base += hy_impl_index_at(job->to.index, job->to.wide, first) * to_row.stride;
        from_row.base += hy_impl_index_at(job->from.index, job->from.wide, first) * from_row.stride;
        hy_impl_copy_row(&to_row, &from_row, stop - first, job->unit);
        first = stop;
    }
}

/* Gathers both sides into tiles, combines them there and scatters the result, so that only one loop needs types. */
static inline void hy_impl_combine_row(const hy_impl_job *job, char *to, char *from, int64_t first, int64_t last) {
    const int64_t unit = job->unit, elements = unit / hy_impl_type_bytes(job->type);
    const int64_t step = job->serial || unit > HY_IMPL_SHORT_ROW ? 1 : HY_IMPL_TILE_BYTES / unit;
    hy_impl_tile tiles[2];
    const hy_impl_row ours = hy_impl_dense_row(tiles[0].bytes, unit), theirs = hy_impl_dense_row(tiles[1].bytes, unit);
    for (; first < last; first += step) {
        const int64_t count = hy_impl_min(step, last - first);
        const hy_impl_row to_row = hy_impl_row_of(&job->to, to, first);
        const hy_impl_row from_row = hy_impl_row_of(&job->from, from, first);
        char *target = to + hy_impl_index_at(job->to.index, job->to.wide, first) * to_row.stride;
        const char *source = from + hy_impl_index_at(job->from.index, job->from.wide, first) * from_row.stride;
        const int scattered = count > 1 && (to_row.index || to_row.stride != unit);
        if (count > 1 && (from_row.index || from_row.stride != unit)) {
            hy_impl_copy_items(&theirs, &from_row, count, 1, unit);
            source = theirs.base;
        }
        if (HY_IMPL_RARELY(hy_impl_job_reflects(job))) {
            hy_impl_reflect(job->type, job->negate, job->shift, theirs.base, source, count * elements);
            source = theirs.base;
        }
        if (HY_IMPL_RARELY(job->op == HY_IMPL_ASSIGN)) {
            hy_impl_copy_row(&to_row, &theirs, count, unit);
            continue;
        }
        if (scattered) {
            hy_impl_copy_items(&ours, &to_row, count, 1, unit);
            target = ours.base;
        }
        hy_impl_combine(job->op, job->type, target, target, source, count * elements);
        if (job->unifies)
            hy_impl_unify_nans(job->type, target, count * elements);
        if (scattered)
            hy_impl_copy_items(&to_row, &ours, count, 1, unit);
    }
}

static inline void hy_impl_job_items(const hy_impl_job *job, char *to, char *from, int64_t first, int64_t last) {
    const hy_impl_row to_row = hy_impl_row_of(&job->to, to, first);
    const hy_impl_row from_row = hy_impl_row_of(&job->from, from, first);
    if (job->op != HY_REPLACE)
        hy_impl_combine_row(job, to, from, first, last);
    else if (job->runs)
        hy_impl_copy_runs(job, to, from, first, last);
    else
        hy_impl_copy_items(&to_row, &from_row, last - first, 1, job->unit);
}

/* Items [first, last) along a job's first dimension. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_job_row(const hy_impl_job *job, char *to, char *from, int64_t first,
                                                        int64_t last, hy_impl_caching caching) {
    const int64_t unit = job->unit;
    if (job->rows == HY_IMPL_ROWS_DENSE)
        hy_impl_copy_block(to + first * unit, from + first * unit, (last - first) * unit, caching);
    else if (job->rows == HY_IMPL_ROWS_GATHERED)
        hy_impl_gather_words(to + first * unit, from, (const int32_t *)job->from.index + first, last - first, unit,
                             caching == HY_IMPL_STREAMED);
    else
        hy_impl_job_items(job, to, from, first, last);
}

/* Copies whole rows from position `at`, within so many items: to the end of their plane, or if they are dense to the
 * end of the third dimension. Returns how many items that was. */
static inline int64_t hy_impl_job_whole_rows(const hy_impl_job *job, char *to, char *from, const int64_t *at,
                                             int64_t items, hy_impl_caching caching) {
    const int64_t rows = job->n[1], planes = job->rows == HY_IMPL_ROWS_DENSE ? job->n[2] - at[2] : 1;
    const int64_t count = hy_impl_min(items / job->n[0], planes * rows - at[1]);
    if (job->rows == HY_IMPL_ROWS_DENSE) {
        const hy_impl_blocks blocks = {{to, from, rows - at[1]},
                                       count,
                                       job->n[0] * job->unit,
                                       rows,
                                       job->to.stride[1],
                                       job->from.stride[1],
                                       job->to.stride[2] - (rows - 1) * job->to.stride[1],
                                       job->from.stride[2] - (rows - 1) * job->from.stride[1]};
        hy_impl_copy_blocks(&blocks, caching);
    } else {
        const hy_impl_row to_row = hy_impl_row_of(&job->to, to, 0), from_row = hy_impl_row_of(&job->from, from, 0);
        hy_impl_copy_items(&to_row, &from_row, job->n[0], count, job->unit);
    }
    return count * job->n[0];
}

static inline void hy_impl_job_rows(const hy_impl_job *job, char *to, char *from, int64_t first, int64_t last,
                                    hy_impl_caching caching) {
    const int together = job->op == HY_REPLACE && !job->runs && job->rows != HY_IMPL_ROWS_GATHERED;
    while (first < last) {
        int64_t at[HY_IMPL_JOB_DIMS] = {0, 0, 0, 0, 0}, to_offset = 0, from_offset = 0;
        for (int64_t d = 0, outer = first; outer > 0 && d < job->dims; outer /= job->n[d++]) {
            at[d] = outer % job->n[d];
            to_offset += d ? at[d] * job->to.stride[d] : 0;
            from_offset += d ? at[d] * job->from.stride[d] : 0;
        }
        for (; first < last; at[0] = 0) {
            if (together && at[0] == 0 && last - first >= job->n[0]) {
                first += hy_impl_job_whole_rows(job, to + to_offset, from + from_offset, at, last - first, caching);
                break;
            }
            const int64_t count = hy_impl_min(job->n[0] - at[0], last - first);
            hy_impl_job_row(job, to + to_offset, from + from_offset, at[0], at[0] + count, caching);
            first += count;
            for (int d = 1; d < job->dims; ++d) {
                const int64_t step = ++at[d] < job->n[d] ? 1 : 1 - job->n[d];
                to_offset += step * job->to.stride[d];
                from_offset += step * job->from.stride[d];
                if (step == 1)
                    break;
                at[d] = 0;
            }
        }
    }
}

/* One move of `part` bytes, or with `twice` two that may overlap. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_item(char *to, const char *from, size_t part, int twice,
                                                          int64_t second) {
    memcpy(to, from, part);
    if (twice)
        memcpy(to + second, from + second, part);
}

/* Rows of short items, which are copied two at a time. The second of a pair lies a gap from the first. */
typedef struct hy_impl_pairs {
    int64_t rows, count, odd; /* a row has `count` pairs, and perhaps an item more */
    int64_t to_gap, from_gap, to_step, from_step, to_pitch, from_pitch;
} hy_impl_pairs;

/* It is inlined with a literal `part` and `twice`. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_pairs_sized(hy_impl_pairs pairs, char *to, const char *from,
                                                                 int64_t unit, size_t part, int twice) {
    const int64_t second = unit - (int64_t)part;
    for (; pairs.rows != 0; --pairs.rows) {
        char *target = to;
        const char *source = from;
        for (int64_t left = pairs.count; left != 0; --left) {
            hy_impl_copy_item(target, source, part, twice, second);
            hy_impl_copy_item(hy_impl_offset(target, pairs.to_gap), hy_impl_offset(source, pairs.from_gap), part, twice,
                              second);
            target = hy_impl_offset(target, pairs.to_step);
            source = hy_impl_offset(source, pairs.from_step);
        }
        if (pairs.odd)
            hy_impl_copy_item(target, source, part, twice, second);
        to = hy_impl_offset(to, pairs.to_pitch);
        from = hy_impl_offset(from, pairs.from_pitch);
    }
}

HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_pairs(hy_impl_pairs pairs, char *to, const char *from,
                                                           int64_t unit) {
    if (unit == 16)
        hy_impl_copy_pairs_sized(pairs, to, from, unit, 16, 0);
    else if (unit > 32)
        hy_impl_copy_pairs_sized(pairs, to, from, unit, 32, 1);
    else if (unit > 16)
        hy_impl_copy_pairs_sized(pairs, to, from, unit, 16, 1);
    else if (unit == 8)
        hy_impl_copy_pairs_sized(pairs, to, from, unit, 8, 0);
    else if (unit > 8)
        hy_impl_copy_pairs_sized(pairs, to, from, unit, 8, 1);
    else
        hy_impl_copy_pairs_sized(pairs, to, from, unit, 4, 1);
}

/* All of a job with few items, which is bound by its instructions. So the longer loop is the inner one. */
static inline void hy_impl_copy_few(const hy_impl_job *job, char *to, const char *from) {
    const int inner = job->n[1] > job->n[0];
    const int64_t to_stride = job->to.stride[inner], from_stride = job->from.stride[inner];
    const hy_impl_pairs pairs = {
        job->n[!inner],  job->n[inner] >> 1,     job->n[inner] & 1,       to_stride, from_stride, 2 * to_stride,
        2 * from_stride, job->to.stride[!inner], job->from.stride[!inner]};
    hy_impl_copy_pairs(pairs, to, from, job->unit);
}

/* All of a job with short items, at two places. */
static inline void hy_impl_copy_twins(const hy_impl_job *job, char *to, const char *from, const char *other_to,
                                      const char *other_from) {
    const hy_impl_pairs pairs = {job->n[1],
                                 job->n[0],
                                 0,
                                 (int64_t)((uintptr_t)other_to - (uintptr_t)to),
                                 (int64_t)((uintptr_t)other_from - (uintptr_t)from),
                                 job->to.stride[0],
                                 job->from.stride[0],
                                 job->to.stride[1],
                                 job->from.stride[1]};
    hy_impl_copy_pairs(pairs, to, from, job->unit);
}

/* Items [first, last), with `to` and `from` in place of the job's bases. Only some jobs stream; see below. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_job_run_at(const hy_impl_job *job, char *to, char *from, int64_t first,
                                                           int64_t last, hy_impl_caching caching) {
    if (job->rows == HY_IMPL_ROWS_FEW && last - first == job->items)
        hy_impl_copy_few(job, to, from);
    else if (job->dims == 1)
        hy_impl_job_row(job, to, from, first, last, caching);
    else
        hy_impl_job_rows(job, to, from, first, last, caching);
}

static inline void hy_impl_job_run(const hy_impl_job *job, int64_t first, int64_t last) {
    hy_impl_job_run_at(job, job->to.base, job->from.base, first, last, HY_IMPL_CACHED);
}

/* How much of a job is prefetched before it starts. */
#define HY_IMPL_ASKED_BYTES 8192

/* Prefetches the first rows of a strided job into the second-level cache. Of a target's row that will be streamed, only
 * the ends are read. Unless it is inlined, GCC takes it for a function without effect and drops the call. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_job_ask_for(const hy_impl_job *job, const char *to, const char *from,
                                                            int streams) {
    const int d = job->rows == HY_IMPL_ROWS_DENSE;
    const int64_t bytes = hy_impl_min(d ? job->n[0] * job->unit : job->unit, HY_IMPL_REACH_BYTES);
    const int reads_target = !streams || bytes < HY_IMPL_STREAMED_ROW_BYTES;
    int64_t left = HY_IMPL_ASKED_BYTES;
    for (int64_t plane = 0; plane < job->n[d + 1] && left > 0; ++plane) {
        for (int64_t row = 0; row < job->n[d] && left > 0; ++row, left -= hy_impl_max(bytes, 64)) {
            const char *target = hy_impl_offset(to, plane * job->to.stride[d + 1] + row * job->to.stride[d]);
            const char *source = hy_impl_offset(from, plane * job->from.stride[d + 1] + row * job->from.stride[d]);
            for (int64_t at = 0; at < bytes; at += 64) {
                __builtin_prefetch(source + at, 0, 2);
                if (reads_target || at == 0)
                    __builtin_prefetch(target + at, 0, 2);
            }
            __builtin_prefetch(source + bytes - 1, 0, 2);
            __builtin_prefetch(target + bytes - 1, 0, 2);
        }
    }
}

/* Whether the job can write a dense target past the cache without a tile. */
static inline int hy_impl_job_streams(const hy_impl_job *job, const char *to) {
    return job->rows == HY_IMPL_ROWS_GATHERED ||
           (job->rows == HY_IMPL_ROWS_DENSE &&
            (job->dims == 1 || ((uintptr_t)to | (uint64_t)(job->n[0] * job->unit)) % 16 == 0));
}

/* The same as hy_impl_job_run_at, for a copy whose target is dense, by way of a tile. */
static inline void hy_impl_job_run_tiled(const hy_impl_job *job, char *to, char *from, int64_t first, int64_t last,
                                         int streams) {
    const int64_t unit = job->unit;
    hy_impl_tile tile;
    for (const int64_t step = HY_IMPL_TILE_BYTES / unit / 8 * 8; first < last; first += step) {
        const int64_t count = hy_impl_min(step, last - first);
        /* The base that puts item `first` at the start of the tile. */
        char *shifted = hy_impl_offset(tile.bytes, -first * unit);
        hy_impl_job_run_at(job, shifted, from, first, first + count, HY_IMPL_CACHED);
        if (streams)
            hy_impl_copy_block(to + first * unit, (const char *)tile.bytes, count * unit, HY_IMPL_STREAMED);
        else
            memcpy(to + first * unit, tile.bytes, (size_t)(count * unit));
    }
}

#endif
