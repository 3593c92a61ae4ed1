// The host's copy loops, which differ by the length and alignment of rows, against one that takes a byte at a time.
#undef HALYARD_LINKED // it needs the private functions
#include "catch.hpp"
#include "oracle.hpp"

#include <halyard/halyard.h>

#include <algorithm>
#include <array>
#include <numeric>

using namespace hytest;

namespace {

using Bytes = std::vector<char>;
using Shape = std::array<int64_t, 4>;

// An array at any alignment, with poison all around and between its items.
struct Side {
    Shape strides{};
    int64_t start;
    std::vector<int32_t> index;
    Bytes bytes;

    Side(Random &random, const Shape &n, int64_t unit, bool dense) : start(random.pick<int64_t>({64, 72, 80, 67})) {
        int64_t span = unit * (dense || !random.one_in(4) ? 1 : 3);
        for (size_t d = 0; d < n.size(); d++) {
            strides[d] = span;
            span = span * n[d] + (dense ? 0 : unit * random.between(0, 2));
        }
        if (!dense && random.one_in(3)) {
            index.resize(n[0]);
            std::iota(index.begin(), index.end(), 0);
            random.shuffle(index);
        }
        bytes.assign(start + span + 64, static_cast<char>(poison));
    }

    int64_t place(const Shape &n, int64_t item) const {
        int64_t offset = start + strides[0] * (index.empty() ? item % n[0] : index[item % n[0]]);
        for (size_t d = 1; d < n.size(); d++)
            offset += strides[d] * ((item /= n[d - 1]) % n[d]);
        return offset;
    }

    hy_impl_array array(int64_t unit) {
        hy_impl_array array{};
        array.side.base = bytes.data() + start;
        array.side.index = index.empty() ? nullptr : index.data();
        std::copy(strides.begin(), strides.end(), array.side.stride);
        array.component_stride = unit;
        return array;
    }
};

// One job between a field and a dense buffer.
struct Copy {
    int64_t unit;
    Shape n;
    Side to, from;
    Bytes expected;

    static Shape shape(Random &random) {
        if (random.one_in(3))
            return {random.pick<int64_t>({1, 7, 255, 257, 1003, 4100}), 1, 1, 1};
        return {random.pick<int64_t>({1, 3, 9, 16, 18, 33, 260}), random.between(1, 5), random.between(1, 4),
                random.between(1, 2)};
    }

    Copy(Random &random, bool packs)
        : unit(random.pick<int64_t>({1, 4, 8, 8, 24, 24, 16, 32, 40, 48, 56, 64})), n(shape(random)),
          to(random, n, unit, packs), from(random, n, unit, !packs), expected(to.bytes) {
        for (char &byte : from.bytes)
            byte = static_cast<char>(random.next());
        for (int64_t item = 0; item < n[0] * n[1] * n[2] * n[3]; item++)
            std::copy_n(&from.bytes[from.place(n, item)], unit, &expected[to.place(n, item)]);
    }

    hy_impl_job job() {
        hy_field field = hy_field_of(nullptr, HY_BYTES, 0);
        field.element_bytes = static_cast<int>(unit);
        const hy_impl_array target = to.array(unit), source = from.array(unit);
        hy_impl_job job;
        hy_impl_job_make(&job, &field, HY_REPLACE, &target, &source, static_cast<int>(n.size()), n.data());
        return job;
    }
};

} // namespace

TEST_CASE("every kind of store copies exactly a job's items, however it is shared out") {
    const auto stores = GENERATE(HY_STORES_PLAIN, HY_STORES_TILED, HY_STORES_STREAMING);
    for (int seed = 0; seed < 400; seed++) {
        CAPTURE(stores, seed);
        Random random(seed);
        const bool packs = !random.one_in(3);
        std::array<Copy, 2> copies{Copy(random, packs), Copy(random, packs)};
        hy_impl_work work{};
        for (Copy &copy : copies) {
            const hy_impl_job job = copy.job();
            REQUIRE_OK(hy_impl_work_add(nullptr, &work, &job, {-1, -1, packs ? -1 : 0}, 0));
        }
        char *const due = copies[0].to.bytes.data();
        hy_impl_batch batch = hy_impl_batch_of(&work, hy_impl_all_moves(&work), &due, stores);
        for (int parts = random.between(1, 3), part = parts - 1; part >= 0; part--)
            hy_impl_batch_run(&batch, part, parts);
        hy_impl_work_free(&work);
        for (const Copy &copy : copies)
            REQUIRE((copy.to.bytes == copy.expected));
    }
}
