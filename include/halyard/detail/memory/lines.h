/* The host's loops for data that is dense on at least one side, which is most of what a halo moves.
 *
 * That side is a buffer which another core has just read or written, so every line of it is a miss. memcpy meets those
 * misses a few at a time; these loops ask for each line well before they need it. They never ask beyond their own
 * stretch, where another thread may be at work. */
#ifndef HALYARD_DETAIL_MEMORY_LINES_H
#define HALYARD_DETAIL_MEMORY_LINES_H

#include "../base/atomic.h"
#include "job.h"

/* How far ahead the loops ask. */
#define HY_IMPL_REACH_BYTES 2048
/* This much does not stay in a core's cache. For one block, the C library knows better whether to bypass it. */
#define HY_IMPL_BULK_BYTES ((int64_t)1 << 22)

typedef enum hy_impl_caching {
    HY_IMPL_CACHED,
    HY_IMPL_UNCACHED, /* so much is copied that both sides come from memory */
    HY_IMPL_STREAMED  /* the target is written past the cache */
} hy_impl_caching;

/* Stores 4, 8 or 16 bytes past the cache where the processor can. 16 must be aligned. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_stream_store(char *to, const char *from, size_t bytes) {
#if HY_IMPL_X86
    long long vector __attribute__((vector_size(16)));
    uint64_t word = 0;
    if (bytes == 16) {
        memcpy(&vector, from, 16);
        __asm__ __volatile__("movntdq %1, (%0)" : : "r"(to), "x"(vector) : "memory");
    } else if (bytes == 8) {
        memcpy(&word, from, 8);
        __asm__ __volatile__("movnti %1, (%0)" : : "r"(to), "r"(word) : "memory");
    } else {
        memcpy(&word, from, 4);
        __asm__ __volatile__("movnti %k1, (%0)" : : "r"(to), "r"(word) : "memory");
    }
#else
    memcpy(to, from, bytes);
#endif
}

/* Must follow streaming stores before the data is published: they are the one kind on x86 that a release does not
 * order. */
static inline void hy_impl_stream_fence(void) {
#if HY_IMPL_X86
    __asm__ __volatile__("sfence" : : : "memory");
#endif
}

/* A row at both ends, and how many rows its plane has left, itself included. */
typedef struct hy_impl_cursor {
    char *to;
    const char *from;
    int64_t left;
} hy_impl_cursor;

/* `count` dense rows of `bytes` each, in planes of `plane_rows`. A jump leads from a plane's last row to the next's
 * first. */
typedef struct hy_impl_blocks {
    hy_impl_cursor first;
    int64_t count, bytes, plane_rows;
    int64_t to_stride, from_stride, to_jump, from_jump;
} hy_impl_blocks;

HY_IMPL_FORCE_INLINE static inline void hy_impl_cursor_step(hy_impl_cursor *cursor, const hy_impl_blocks *blocks) {
    const int within = --cursor->left > 0;
    cursor->to = hy_impl_offset(cursor->to, within ? blocks->to_stride : blocks->to_jump);
    cursor->from = hy_impl_offset(cursor->from, within ? blocks->from_stride : blocks->from_jump);
    cursor->left = within ? cursor->left : blocks->plane_rows;
}

typedef enum hy_impl_moves {
    HY_IMPL_MOVES_16,
    HY_IMPL_MOVES_32,
    HY_IMPL_MOVES_32_UNCACHED,
    HY_IMPL_MOVES_STREAMING
} hy_impl_moves;

HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_line(char *to, const char *from, hy_impl_moves moves) {
    if (moves == HY_IMPL_MOVES_STREAMING) {
        hy_impl_stream_store(to, from, 16);
        hy_impl_stream_store(to + 16, from + 16, 16);
        hy_impl_stream_store(to + 32, from + 32, 16);
        hy_impl_stream_store(to + 48, from + 48, 16);
    } else if (moves != HY_IMPL_MOVES_16) {
        typedef long long half_line __attribute__((vector_size(32), aligned(1), may_alias));
        const half_line low = *(const half_line *)(const void *)from;
        const half_line high = *(const half_line *)(const void *)(from + 32);
        *(half_line *)(void *)to = low;
        *(half_line *)(void *)(to + 32) = high;
    } else {
        memcpy(to, from, 64);
    }
}

/* Lines from memory are fetched only into the second-level cache, which can have more misses in flight. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_ask_for(const hy_impl_cursor *row, int64_t at, hy_impl_moves moves) {
    if (moves == HY_IMPL_MOVES_32_UNCACHED) {
        __builtin_prefetch(row->from + at, 0, 2);
        __builtin_prefetch(row->to + at, 0, 2);
        return;
    }
    __builtin_prefetch(row->from + at);
    if (moves != HY_IMPL_MOVES_STREAMING)
        hy_impl_prefetch_to_write(row->to + at);
}

/* Rows of 64 bytes to the reach. It is inlined with a literal `moves`. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_lines(const hy_impl_blocks *given, hy_impl_moves moves) {
    const hy_impl_blocks blocks = *given; /* which no store can change */
    const int64_t bytes = blocks.bytes;
    hy_impl_cursor row = blocks.first, ahead = blocks.first;
    int64_t unasked = blocks.count;
    for (int64_t reach = 0; reach < HY_IMPL_REACH_BYTES && unasked > 0; reach += bytes, --unasked) {
        for (int64_t at = 0; at < bytes; at += 64)
            hy_impl_ask_for(&ahead, at, moves);
        hy_impl_ask_for(&ahead, bytes - 1, moves);
        hy_impl_cursor_step(&ahead, &blocks);
    }
    for (int64_t k = 0; k < blocks.count; ++k, --unasked) {
        int64_t at = 0;
        for (; at + 64 <= bytes; at += 64) {
            if (unasked > 0)
                hy_impl_ask_for(&ahead, at, moves);
            hy_impl_copy_line(row.to + at, row.from + at, moves);
        }
        if (unasked > 0)
            hy_impl_ask_for(&ahead, bytes - 1, moves);
        if (moves != HY_IMPL_MOVES_STREAMING && at < bytes)
            hy_impl_copy_line(row.to + bytes - 64, row.from + bytes - 64, moves);
        for (; moves == HY_IMPL_MOVES_STREAMING && at < bytes; at += 16)
            hy_impl_stream_store(row.to + at, row.from + at, 16);
        hy_impl_cursor_step(&row, &blocks);
        hy_impl_cursor_step(&ahead, &blocks);
    }
}

/* Users do not pass -march, so the wider moves are chosen at run time. */
#if HY_IMPL_X86
__attribute__((target("avx2"))) static inline void hy_impl_copy_lines_avx2(const hy_impl_blocks *blocks,
                                                                           hy_impl_caching caching) {
    if (caching == HY_IMPL_UNCACHED)
        hy_impl_copy_lines(blocks, HY_IMPL_MOVES_32_UNCACHED);
    else
        hy_impl_copy_lines(blocks, HY_IMPL_MOVES_32);
}
#endif

static inline void hy_impl_copy_short_rows(const hy_impl_blocks *blocks, hy_impl_caching caching) {
    if (caching == HY_IMPL_STREAMED && ((uintptr_t)blocks->first.to | (uint64_t)blocks->bytes) % 16 == 0)
        hy_impl_copy_lines(blocks, HY_IMPL_MOVES_STREAMING);
#if HY_IMPL_X86
    else if (__builtin_cpu_supports("avx2"))
        hy_impl_copy_lines_avx2(blocks, caching);
#endif
    else
        hy_impl_copy_lines(blocks, HY_IMPL_MOVES_16);
}

/* One block, as rows that start on the target's lines. */
static inline void hy_impl_copy_long(char *to, const char *from, int64_t bytes, hy_impl_caching caching) {
    const int64_t row = 512, head = (int64_t)((0 - (uintptr_t)to) % 64), tail = (bytes - head) % row;
    const int64_t rest = tail / 64 * 64, done = bytes - tail + rest;
    const hy_impl_blocks body = {{to + head, from + head, 1}, (bytes - head) / row, row, 1, 0, 0, row, row};
    const hy_impl_blocks lines = {{to + bytes - tail, from + bytes - tail, 1}, 1, rest, 1, 0, 0, 0, 0};
    memcpy(to, from, (size_t)head);
    hy_impl_copy_short_rows(&body, caching);
    if (rest > 0)
        hy_impl_copy_short_rows(&lines, caching);
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

HY_IMPL_FORCE_INLINE static inline void hy_impl_copy_block(char *to, const char *from, int64_t bytes,
                                                           hy_impl_caching caching) {
    if (caching == HY_IMPL_STREAMED ? bytes < 64 : bytes <= HY_IMPL_REACH_BYTES || bytes >= HY_IMPL_BULK_BYTES)
        memcpy(to, from, (size_t)bytes);
    else
        hy_impl_copy_long(to, from, bytes, caching);
}

/* Rows with gaps between them are streamed from this length up. */
#define HY_IMPL_STREAMED_ROW_BYTES 512

/* Only whole lines go past the cache; the ends of a row share theirs with other data. */
static inline void hy_impl_stream_rows(const hy_impl_blocks *given) {
    const hy_impl_blocks blocks = *given; /* which no store can change */
    hy_impl_cursor row = blocks.first, ahead = blocks.first;
    for (int64_t reach = 0; reach < HY_IMPL_REACH_BYTES; reach += blocks.bytes)
        hy_impl_cursor_step(&ahead, &blocks);
    for (int64_t k = 0; k < blocks.count; ++k) {
        int64_t at = (int64_t)((0 - (uintptr_t)row.to) % 64);
        __builtin_prefetch(ahead.to, 0, 2);
        __builtin_prefetch(hy_impl_offset(ahead.to, blocks.bytes - 1), 0, 2);
        __builtin_prefetch(hy_impl_offset(ahead.from, blocks.bytes - 1), 0, 2);
        memcpy(row.to, row.from, (size_t)at);
        for (; at + 64 <= blocks.bytes; at += 64) {
            __builtin_prefetch(hy_impl_offset(ahead.from, at), 0, 2);
            hy_impl_copy_line(row.to + at, row.from + at, HY_IMPL_MOVES_STREAMING);
        }
        memcpy(row.to + at, row.from + at, (size_t)(blocks.bytes - at));
        hy_impl_cursor_step(&row, &blocks);
        hy_impl_cursor_step(&ahead, &blocks);
    }
}

static inline void hy_impl_copy_blocks(const hy_impl_blocks *blocks, hy_impl_caching caching) {
    if (blocks->bytes >= 64 && blocks->bytes <= HY_IMPL_REACH_BYTES) {
        const int gaps = blocks->to_stride != blocks->bytes ||
                         (blocks->count > blocks->first.left && blocks->to_jump != blocks->bytes);
        if (caching == HY_IMPL_STREAMED && gaps)
            hy_impl_stream_rows(blocks);
        else
            hy_impl_copy_short_rows(blocks, caching);
        return;
    }
    hy_impl_cursor row = blocks->first;
    for (int64_t k = 0; k < blocks->count; ++k, hy_impl_cursor_step(&row, blocks))
        hy_impl_copy_block(row.to, row.from, blocks->bytes, caching);
}

HY_IMPL_FORCE_INLINE static inline void hy_impl_gather_four(char *to, const char *from, const int32_t *index,
                                                            int64_t unit, int streams) {
    char four[32];
    memcpy(four, from + index[0] * unit, (size_t)unit);
    memcpy(four + unit, from + index[1] * unit, (size_t)unit);
    memcpy(four + 2 * unit, from + index[2] * unit, (size_t)unit);
    memcpy(four + 3 * unit, from + index[3] * unit, (size_t)unit);
    if (!streams) {
        memcpy(to, four, (size_t)(4 * unit));
        return;
    }
    hy_impl_stream_store(to, four, (size_t)unit);
    hy_impl_stream_store(to + unit, four + unit, (size_t)unit);
    hy_impl_stream_store(to + 2 * unit, four + 2 * unit, (size_t)unit);
    hy_impl_stream_store(to + 3 * unit, four + 3 * unit, (size_t)unit);
}

/* It is inlined with a literal `unit` and `streams`. Loads of single items beat the gather instructions of AVX2 on AMD,
 * and tie on Intel. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_gather_sized(char *to, const char *from, const int32_t *index,
                                                             int64_t count, int64_t unit, int streams) {
    const char *const end = to + count * unit, *const end_of_fours = to + (count & ~3) * unit;
    for (int64_t at = 0, reach = hy_impl_min(count * unit, HY_IMPL_REACH_BYTES); !streams && at < reach; at += 64)
        hy_impl_prefetch_to_write(to + at);
    for (; !streams && end - to > HY_IMPL_REACH_BYTES; to += 4 * unit, index += 4) {
        hy_impl_prefetch_to_write(to + HY_IMPL_REACH_BYTES);
        hy_impl_gather_four(to, from, index, unit, 0);
    }
    for (; to != end_of_fours; to += 4 * unit, index += 4)
        hy_impl_gather_four(to, from, index, unit, streams);
    for (; to != end; to += unit)
        memcpy(to, from + *index++ * unit, (size_t)unit);
}

/* An indexed source is asked for this many items ahead. */
#define HY_IMPL_LEAD_INDICES 32

/* For items of several words, which are worth asking for one by one. It is inlined with a literal `unit`. */
HY_IMPL_FORCE_INLINE static inline void hy_impl_gather_long(char *to, const char *from, const int32_t *index,
                                                            int64_t count, int64_t unit, int streams) {
    int64_t k = 0;
    for (; streams && k + 2 * HY_IMPL_LEAD_INDICES < count; ++k) {
        __builtin_prefetch(from + index[k + 2 * HY_IMPL_LEAD_INDICES] * unit + unit - 1, 0, 2);
        for (int64_t at = 0; at < unit; at += 8)
            hy_impl_stream_store(to + k * unit + at, from + index[k] * unit + at, 8);
    }
    for (; streams && k < count; ++k)
        for (int64_t at = 0; at < unit; at += 8)
            hy_impl_stream_store(to + k * unit + at, from + index[k] * unit + at, 8);
    for (int64_t at = 0; !streams && at < hy_impl_min(count * unit, HY_IMPL_REACH_BYTES / 2); at += 64)
        hy_impl_prefetch_to_write(to + at);
    for (; k + HY_IMPL_LEAD_INDICES < count; ++k) {
        hy_impl_prefetch_to_write(hy_impl_offset(to, k * unit + HY_IMPL_REACH_BYTES / 2));
        __builtin_prefetch(from + index[k + HY_IMPL_LEAD_INDICES] * unit + unit - 1);
        memcpy(to + k * unit, from + index[k] * unit, (size_t)unit);
    }
    for (; k < count; ++k)
        memcpy(to + k * unit, from + index[k] * unit, (size_t)unit);
}

static HY_IMPL_APART void hy_impl_gather_items(char *to, const char *from, const int32_t *index, int64_t count,
                                               int64_t unit, int streams) {
    switch (unit) {
    case 16: hy_impl_gather_long(to, from, index, count, 16, streams); break;
    case 24: hy_impl_gather_long(to, from, index, count, 24, streams); break;
    case 32: hy_impl_gather_long(to, from, index, count, 32, streams); break;
    case 40: hy_impl_gather_long(to, from, index, count, 40, streams); break;
    case 48: hy_impl_gather_long(to, from, index, count, 48, streams); break;
    case 56: hy_impl_gather_long(to, from, index, count, 56, streams); break;
    default: hy_impl_gather_long(to, from, index, count, 64, streams); break;
    }
}

/* to[i] = from[index[i]]. */
static inline void hy_impl_gather_words(char *to, const char *from, const int32_t *index, int64_t count, int64_t unit,
                                        int streams) {
    if (unit == 8 && !streams)
        hy_impl_gather_sized(to, from, index, count, 8, 0);
    else if (unit == 8)
        hy_impl_gather_sized(to, from, index, count, 8, 1);
    else if (unit > 8)
        hy_impl_gather_items(to, from, index, count, unit, streams);
    else if (!streams)
        hy_impl_gather_sized(to, from, index, count, 4, 0);
    else
        hy_impl_gather_sized(to, from, index, count, 4, 1);
}

#endif
