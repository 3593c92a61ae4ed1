/* Jobs for a device whose kernels cannot reach the host's memory.
 *
 * All that a kernel would read there goes up in one copy, with the table of jobs, and all that it would write there
 * comes down in another. The host gathers and scatters, so no byte is touched that the jobs would not have touched. */
#ifndef HALYARD_DETAIL_KOKKOS_STAGED_JOBS_HPP
#define HALYARD_DETAIL_KOKKOS_STAGED_JOBS_HPP

#include "../memory/device_word.h"

#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

namespace halyard::detail {

/* One work item for each word of each job in a table. Here a job's `first_block` counts the words before it. */
struct MoveWords {
    const hy_impl_job *table;
    int count;

    KOKKOS_FUNCTION void operator()(int64_t index) const {
        int low = 0;
        for (int high = count; high - low > 1;) {
            const int middle = (low + high) / 2;
            (table[middle].first_block <= index ? low : high) = middle;
        }
        hy_impl_word_16 spare;
        hy_impl_move_word(&table[low], index - table[low].first_block, reinterpret_cast<char *>(&spare));
    }
};

/* `Memory` has `on_host(pointer)`, `copy(to, from, bytes)` between any two of its blocks, and `image(bytes)`, which
 * lends a block on the host and one on the device. */
template <class Memory>
class StagedJobs {
public:
    StagedJobs(Memory &memory, const hy_impl_job *jobs, int count) : memory_(memory), count_(count) {
        inputs_end_ = padded(count * int64_t{sizeof *jobs});
        bytes_ = inputs_end_;
        for (const hy_impl_job *job = jobs; job < jobs + count; ++job)
            bytes_ += room_for(*job, job->from) + room_for(*job, job->to);
        outputs_start_ = bytes_;
        std::tie(host_, device_) = memory.image(bytes_);
        for (int k = 0; k < count; ++k) {
            hy_impl_job job = staged(jobs[k]);
            job.first_block = words_;
            words_ += hy_impl_job_words(&job);
            std::memcpy(host_ + k * sizeof job, &job, sizeof job);
        }
        memory.copy(device_, host_, inputs_end_);
    }

    int64_t words() const { return words_; }
    MoveWords kernel() const { return {reinterpret_cast<const hy_impl_job *>(device_), count_}; }

    /* Once the kernel is over. */
    void finish() {
        memory_.copy(host_ + outputs_start_, device_ + outputs_start_, bytes_ - outputs_start_);
        for (const hy_impl_job &job : scatters_)
            run_on_host(job);
    }

private:
    static int64_t padded(int64_t bytes) { return hy_impl_round_up(bytes, sizeof(hy_impl_word_16)); }
    static int64_t index_bytes(const hy_impl_job &job, const hy_impl_side &side) {
        return job.n[0] * (side.wide ? 8 : 4);
    }

    static hy_impl_side dense(const hy_impl_job &job, char *base) {
        hy_impl_side side = {};
        side.base = base;
        for (int d = 0; d < job.dims; ++d)
            side.stride[d] = d ? side.stride[d - 1] * job.n[d - 1] : job.unit;
        return side;
    }

    /* Takes the job's items, as they are, from its source to `base`. */
    static hy_impl_job gather(hy_impl_job job, char *base) {
        job.to = dense(job, base);
        job.op = HY_REPLACE;
        job.shift = 0;
        job.negate = job.unifies = job.serial = 0;
        return job;
    }

    static void run_on_host(hy_impl_job job) {
        job.runs = nullptr;
        job.rows = HY_IMPL_ROWS_ANY;
        hy_impl_job_simplify(&job);
        hy_impl_job_run(&job, 0, job.items);
    }

    bool index_is_apart(const hy_impl_side &side) const {
        return side.index && memory_.on_host(side.index) != memory_.on_host(side.base);
    }

    int64_t room_for(const hy_impl_job &job, const hy_impl_side &side) const {
        return (memory_.on_host(side.base) ? padded(job.items * job.unit) : 0) +
               (index_is_apart(side) ? padded(index_bytes(job, side)) : 0);
    }

    int64_t add_input(int64_t bytes) { return std::exchange(inputs_end_, inputs_end_ + padded(bytes)); }

    /* Brings a side's indices to where its items are. */
    void bring_index(const hy_impl_job &job, hy_impl_side &side) {
        if (!index_is_apart(side))
            return;
        const int64_t at = add_input(index_bytes(job, side));
        memory_.copy(host_ + at, side.index, index_bytes(job, side));
        side.index = (memory_.on_host(side.base) ? host_ : device_) + at;
    }

    /* The device's part of a job. */
    hy_impl_job staged(hy_impl_job job) {
        bring_index(job, job.from);
        bring_index(job, job.to);
        if (memory_.on_host(job.from.base)) {
            const int64_t at = add_input(job.items * job.unit);
            run_on_host(gather(job, host_ + at));
            job.from = dense(job, device_ + at);
        }
        if (!memory_.on_host(job.to.base))
            return job;
        outputs_start_ -= padded(job.items * job.unit);
        scatters_.push_back(job);
        scatters_.back().from = dense(job, host_ + outputs_start_);
        return gather(job, device_ + outputs_start_);
    }

    Memory &memory_;
    int count_;
    /* The image: the table, the inputs, and then the outputs. */
    char *host_ = nullptr, *device_ = nullptr;
    int64_t inputs_end_ = 0, outputs_start_ = 0, bytes_ = 0, words_ = 0;
    std::vector<hy_impl_job> scatters_;
};

} // namespace halyard::detail

#endif
