// Staged jobs, on memory that tells the host from the device even where Kokkos has no device.
#include "harness.hpp"

#include <halyard/detail/kokkos/staged_jobs.hpp>

#include <array>
#include <numeric>

namespace harness {
namespace {

struct TwoMemories {
    static constexpr int64_t cells = 256, array_cells = 24, image_start = 64;
    std::vector<double> all = std::vector<double>(2 * cells); // the device's, then the host's

    double *at(bool host, int64_t cell) { return &all.at(static_cast<size_t>((host ? cells : 0) + cell)); }
    bool on_host(const void *pointer) { return pointer >= at(true, 0); }
    static void copy(void *to, const void *from, int64_t bytes) { std::memcpy(to, from, static_cast<size_t>(bytes)); }
    std::pair<char *, char *> image(int64_t bytes) {
        EXPECT(bytes <= 8 * (cells - image_start));
        return {reinterpret_cast<char *>(at(true, image_start)), reinterpret_cast<char *>(at(false, image_start))};
    }
};

// Three rows of the first or second array in a memory, with a gap after each item.
hy_impl_side side_in(TwoMemories &memory, int64_t array, bool host, bool index_on_host, std::array<int32_t, 4> index) {
    double *base = memory.at(host, array * TwoMemories::array_cells);
    std::iota(base, base + TwoMemories::array_cells, 100 * array);
    void *list = memory.at(index_on_host, 2 * TwoMemories::array_cells + 2 * array);
    std::memcpy(list, index.data(), sizeof index);
    return {reinterpret_cast<char *>(base), list, {16, 64}, 0};
}

// Each bit of `places` puts one of the two arrays or their two lists on the host.
void subtract_into_repeated_targets(unsigned places) {
    const std::array<int32_t, 4> sources = {3, 0, 2, 1}, targets = {1, 3, 1, 0};
    TwoMemories memory;
    hy_impl_job job = {};
    job.from = side_in(memory, 0, (places & 1U) != 0, (places & 2U) != 0, sources);
    job.to = side_in(memory, 1, (places & 4U) != 0, (places & 8U) != 0, targets);
    job.n[0] = 4;
    job.n[1] = 3;
    job.dims = 2;
    job.unit = 8;
    job.op = HY_SUM;
    job.type = HY_F64;
    job.negate = job.serial = 1;
    hy_impl_job_simplify(&job);
    EXPECT(hy_impl_job_blocks(&job) == 1);

    const auto *from = reinterpret_cast<const double *>(job.from.base), *to = reinterpret_cast<double *>(job.to.base);
    std::vector<double> wanted(to, to + TwoMemories::array_cells);
    for (int item = 0; item < 12; item++)
        wanted.at(item / 4 * 8 + 2 * targets.at(item % 4)) -= from[item / 4 * 8 + 2 * sources.at(item % 4)];

    halyard::detail::StagedJobs<TwoMemories> staged(memory, &job, 1);
    const halyard::detail::MoveWords kernel = staged.kernel();
    EXPECT(!memory.on_host(kernel.table));
    for (const hy_impl_side &side : {kernel.table->from, kernel.table->to})
        EXPECT(!memory.on_host(side.base) && (side.index == nullptr || !memory.on_host(side.index)));
    for (int64_t word = 0; word < staged.words(); word++)
        kernel(word);
    staged.finish();
    EXPECT(std::equal(wanted.begin(), wanted.end(), to));
}

} // namespace

void test_staging() {
    for (unsigned places = 0; places < 16; places++)
        subtract_into_repeated_targets(places);
}

} // namespace harness
