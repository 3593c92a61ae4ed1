/* The two kernels, for CUDA and HIP alike. */
#ifndef HALYARD_DETAIL_GPU_KERNELS_H
#define HALYARD_DETAIL_GPU_KERNELS_H

#include "../memory/device_word.h"

/* Lets a kernel point into its parameters without copying them for each thread. */
#if defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ >= 12 && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700)
#define HY_IMPL_IN_PARAMETERS __grid_constant__
#define HY_IMPL_POINTS_INTO_PARAMETERS 1
#else
#define HY_IMPL_IN_PARAMETERS
#define HY_IMPL_POINTS_INTO_PARAMETERS 0
#endif

/* A launch costs more the longer its parameters are, so there is a short list as well as the full one. */
template <int N>
struct hy_impl_job_list {
    hy_impl_completion completion;
    uint32_t first_blocks[N]; /* of the jobs, side by side for the search; UINT32_MAX beyond the last */
    hy_impl_job at[N];
};

/* More jobs than that lie in device memory. */
struct hy_impl_job_table {
    hy_impl_completion completion;
    const hy_impl_job *at;
    int count;
};

/* All of a thread's loads are issued before its first store, so that they wait for memory together. */
template <class Word, int Words, class Index>
__device__ static inline void hy_impl_move_words(const hy_impl_job *job, Index first) {
    const Index per_item = static_cast<Index>(job->unit / static_cast<int64_t>(sizeof(Word)));
    const Index words = per_item * static_cast<Index>(job->items);
    char *to[Words];
    Word values[Words];
#pragma unroll
    for (int k = 0; k < Words; ++k) {
        const Index word = first + static_cast<Index>(k * HY_IMPL_BLOCK_THREADS);
        const Index item = per_item == 1 ? word : word / per_item;
        const char *from = nullptr;
        to[k] = nullptr;
        if (word < words) {
            hy_impl_locate_item(job, item, static_cast<int64_t>((word - item * per_item) * sizeof(Word)), &to[k],
                                &from);
            values[k] = *reinterpret_cast<const Word *>(from);
        }
    }
#pragma unroll
    for (int k = 0; k < Words; ++k)
        if (to[k])
            *reinterpret_cast<Word *>(to[k]) = values[k];
}

template <class Word>
__device__ static inline void hy_impl_move_plain(const hy_impl_job *job, int64_t first, int thread_words) {
    if (thread_words == 1)
        hy_impl_move_words<Word, 1>(job, static_cast<uint32_t>(first));
    else
        hy_impl_move_words<Word, HY_IMPL_THREAD_WORDS>(job, static_cast<uint32_t>(first));
}

/* Everything else: reductions, changes of sign, repeated targets, odd sizes and jobs of 2^31 words. */
__device__ static inline void hy_impl_move_any(const hy_impl_job *job, int64_t first, int thread_words) {
    __shared__ hy_impl_word_16 spare[HY_IMPL_BLOCK_THREADS]; /* a local variable would cost scratch memory */
    const int64_t words = hy_impl_job_words(job);
#pragma unroll 1
    for (int64_t word = first, k = 0; k < thread_words && word < words; ++k, word += HY_IMPL_BLOCK_THREADS)
        hy_impl_move_word(job, word, reinterpret_cast<char *>(&spare[threadIdx.x]));
}

/* Copies a job to shared memory, a word a thread. */
__device__ __forceinline__ static const hy_impl_job *hy_impl_share_job(const hy_impl_job &job) {
    __shared__ hy_impl_job shared;
    if (threadIdx.x < sizeof shared / sizeof(uint64_t))
        reinterpret_cast<uint64_t *>(&shared)[threadIdx.x] = reinterpret_cast<const uint64_t *>(&job)[threadIdx.x];
    __syncthreads();
    return &shared;
}

/* This block's job. Sharing it would add a fifth to a short kernel, but where a kernel cannot point into its
 * parameters, every thread would copy the list to its stack. */
template <int N>
__device__ __forceinline__ static const hy_impl_job *hy_impl_find_job(const hy_impl_job_list<N> &list) {
    int job = 0;
#pragma unroll
    for (int k = 1; k < N; ++k)
        job += list.first_blocks[k] <= blockIdx.x;
    return HY_IMPL_POINTS_INTO_PARAMETERS ? &list.at[job] : hy_impl_share_job(list.at[job]);
}

__device__ __forceinline__ static const hy_impl_job *hy_impl_find_job(const hy_impl_job_table &table) {
    int low = 0;
    for (int high = table.count; high - low > 1;) {
        const int middle = (low + high) / 2;
        if (table.at[middle].first_block <= static_cast<int64_t>(blockIdx.x))
            low = middle;
        else
            high = middle;
    }
    return hy_impl_share_job(table.at[low]);
}

template <class Jobs>
__global__ static void __launch_bounds__(HY_IMPL_BLOCK_THREADS)
    hy_impl_move_kernel(const HY_IMPL_IN_PARAMETERS Jobs jobs) {
    const int64_t block = static_cast<int64_t>(blockIdx.x);
    const unsigned thread = threadIdx.x;
    const hy_impl_job *job = hy_impl_find_job(jobs);
    const int thread_words = hy_impl_job_thread_words(job);
    const int64_t first = (block - job->first_block) * HY_IMPL_BLOCK_THREADS * thread_words + thread;
    const int plain = job->op == HY_REPLACE && !job->serial && job->items * job->unit < (int64_t(1) << 31) * job->word;
    if (plain && job->word == 8)
        hy_impl_move_plain<uint64_t>(job, first, thread_words);
    else if (plain && job->word == 16)
        hy_impl_move_plain<hy_impl_word_16>(job, first, thread_words);
    else if (plain && job->word == 4)
        hy_impl_move_plain<uint32_t>(job, first, thread_words);
    else
        hy_impl_move_any(job, first, thread_words);

    if (!jobs.completion.flag)
        return;
    __syncthreads();
    if (thread > 0)
        return;
    __threadfence_system();
    if (atomicInc(jobs.completion.blocks, gridDim.x - 1) == gridDim.x - 1) {
        __threadfence_system();
        *static_cast<volatile uint32_t *>(jobs.completion.flag) = jobs.completion.value;
    }
}

__device__ static inline void hy_impl_add_word(int64_t *word, int64_t value) {
    if (value != 0)
        atomicAdd(reinterpret_cast<unsigned long long *>(word), static_cast<unsigned long long>(value));
}

/* Every thread of the warp calls this, with the same bin; one of them adds for all. */
__device__ static inline void hy_impl_add_warp_digits(int64_t *words, hy_impl_int128 value, int bin) {
    for (int k = 0; k < 5; ++k) {
        long long digit = hy_impl_exact_digit(value, bin, k);
        for (int distance = warpSize / 2; distance > 0; distance /= 2) {
#ifdef __HIP__
            digit += __shfl_xor(digit, distance);
#else
            digit += __shfl_xor_sync(~0U, digit, distance);
#endif
        }
        if (threadIdx.x % warpSize == 0)
            hy_impl_add_word(&words[bin / 4 + k], digit);
    }
}

/* Threads keep this many neighbouring bins in registers, around the largest of their block's first terms; other terms
 * go straight to the block's words. */
#define HY_IMPL_WINDOW_BINS 6
#define HY_IMPL_EXACT_BLOCKS 1024
/* The most terms of one launch: with them, neither a bin nor a block's words can overflow. */
#define HY_IMPL_EXACT_LAUNCH (int64_t(HY_IMPL_EXACT_BLOCKS) * HY_IMPL_BLOCK_THREADS * HY_IMPL_EXACT_BATCH)

/* Integer atomics, so the order of the additions does not matter. */
template <int Threads>
__global__ static void __launch_bounds__(Threads)
    hy_impl_exact_kernel(const hy_impl_terms terms, int64_t first, int64_t last, int64_t *total) {
    __shared__ int64_t words[HY_IMPL_EXACT_WORDS];
    __shared__ int top;
    const int thread = static_cast<int>(threadIdx.x);
    const int64_t step = static_cast<int64_t>(gridDim.x) * Threads;
    int64_t item = first + static_cast<int64_t>(blockIdx.x) * Threads + thread;
    uint64_t next_x = 0, next_y = 0;
    int bin = 0;
    if (item < last)
        hy_impl_load_term(terms, item, &next_x, &next_y);
    if (thread < HY_IMPL_EXACT_WORDS)
        words[thread] = 0;
    if (thread == 0)
        top = HY_IMPL_WINDOW_BINS - 2;
    __syncthreads();
    if (hy_impl_exact_product(next_x, next_y, &bin) != 0)
        atomicMax(&top, bin < HY_IMPL_EXACT_BINS - 2 ? bin : HY_IMPL_EXACT_BINS - 2);
    __syncthreads();

    hy_impl_int128 window[HY_IMPL_WINDOW_BINS] = {};
    const int base = top - (HY_IMPL_WINDOW_BINS - 2);
    for (; item < last; item += step) {
        const uint64_t x = next_x, y = next_y;
        if (item + step < last)
            hy_impl_load_term(terms, item + step, &next_x, &next_y);
        if (!hy_impl_exact_finite(x) || !hy_impl_exact_finite(y)) {
            hy_impl_add_word(&words[hy_impl_exact_special(x, y)], 1);
            continue;
        }
        const hy_impl_int128 product = hy_impl_exact_product(x, y, &bin);
#pragma unroll
        for (int k = 0; k < HY_IMPL_WINDOW_BINS; ++k)
            if (bin == base + k)
                window[k] += product;
        for (int k = 0; (bin < base || bin >= base + HY_IMPL_WINDOW_BINS) && product != 0 && k < 5; ++k)
            hy_impl_add_word(&words[bin / 4 + k], hy_impl_exact_digit(product, bin, k));
    }
#pragma unroll
    for (int k = 0; k < HY_IMPL_WINDOW_BINS; ++k)
        hy_impl_add_warp_digits(words, window[k], base + k);
    __syncthreads();

    /* One step of carrying keeps the total's words small. */
    if (thread < HY_IMPL_EXACT_WORDS) {
        const int digit = thread + 1 < HY_IMPL_EXACT_DIGITS, carried = thread > 0 && thread < HY_IMPL_EXACT_DIGITS;
        hy_impl_add_word(&total[thread], (digit ? words[thread] & 0xffffffff : words[thread]) +
                                             (carried ? words[thread - 1] >> 32 : 0));
    }
}

#endif
