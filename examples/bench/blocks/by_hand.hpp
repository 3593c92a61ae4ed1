// Copies between boxes of arrays, as block-structured codes write them.
#ifndef BENCH_BLOCKS_BY_HAND_HPP
#define BENCH_BLOCKS_BY_HAND_HPP

#include "core/race.hpp"

#include <halyard/halo.h>

#include <cstring>

namespace bench {

// An array in three dimensions, last axis fastest, with the components of a cell side by side.
struct Brick {
    double *data;
    hy_box box; // the global cells that it holds, ghosts included
    int components;

    int64_t row() const { return box.count[2] * components; }
    int64_t plane() const { return box.count[1] * row(); }
    int64_t size() const { return box.count[0] * plane(); }
    double *at(int64_t i, int64_t j, int64_t k) const {
        return data + (i - box.first[0]) * plane() + (j - box.first[1]) * row() + (k - box.first[2]) * components;
    }
    double *corner_of(const hy_box &part) const { return at(part.first[0], part.first[1], part.first[2]); }

    hy_field field() const {
        hy_field made = hy_field_of(data, HY_F64, size() / components);
        made.components = components;
        return made;
    }
};

inline hy_box common_part(const hy_box &a, const hy_box &b) {
    hy_box common{};
    for (int axis = 0; axis < 3; ++axis) {
        common.first[axis] = std::max(a.first[axis], b.first[axis]);
        const int64_t stop = std::min(a.first[axis] + a.count[axis], b.first[axis] + b.count[axis]);
        common.count[axis] = std::max<int64_t>(stop - common.first[axis], 0);
    }
    return common;
}

// Calls visit(address, value) for each number of a part of the brick, with what it should hold in a periodic grid.
template <class Visit>
void visit_numbers(const Brick &brick, const hy_box &part, const int64_t *size, int64_t step, Visit visit) {
    const auto wrapped = [&](int64_t cell, int axis) { return (cell + size[axis]) % size[axis]; };
    for (int64_t i = part.first[0]; i < part.first[0] + part.count[0]; ++i)
        for (int64_t j = part.first[1]; j < part.first[1] + part.count[1]; ++j) {
            double *number = brick.at(i, j, part.first[2]);
            const int64_t row = (wrapped(i, 0) * size[1] + wrapped(j, 1)) * size[2] + step;
            for (int64_t k = part.first[2]; k < part.first[2] + part.count[2]; ++k) {
                const int64_t cell = row + (k < 0 ? k + size[2] : k < size[2] ? k : k - size[2]);
                for (int c = 0; c < brick.components; ++c)
                    visit(*number++, static_cast<double>(cell * brick.components + c));
            }
        }
}

// One box from one brick to another, worked out once.
struct BoxCopy {
    double *to;
    const double *from;
    int64_t planes, rows, numbers, to_plane, to_row, from_plane, from_row;

    BoxCopy(const Brick &target, const hy_box &part, const Brick &source, const hy_box &source_part)
        : to(target.corner_of(part)), from(source.corner_of(source_part)), planes(part.count[0]), rows(part.count[1]),
          numbers(part.count[2] * target.components), to_plane(target.plane()), to_row(target.row()),
          from_plane(source.plane()), from_row(source.row()) {}

    template <bool by_memcpy>
    void run(Range range) const {
        for (int64_t i = range.begin; i < range.end; ++i)
            for (int64_t j = 0; j < rows; ++j) {
                double *__restrict target = to + i * to_plane + j * to_row;
                const double *__restrict source = from + i * from_plane + j * from_row;
                if constexpr (by_memcpy)
                    std::memcpy(target, source, numbers * sizeof(double));
                else
#pragma omp simd
                    for (int64_t k = 0; k < numbers; ++k)
                        target[k] = source[k];
            }
    }
};

// Halyard, on a halo that it then owns.
class BlockExchange final : public Method {
public:
    BlockExchange(hy_halo *halo, Workload &arrays, const std::vector<Brick> &bricks, int peer)
        : halo_(halo), arrays_(arrays), peer_(peer) {
        for (const Brick &brick : bricks)
            blocks_.push_back(brick.field());
        field_ = hy_field_of_blocks(blocks_.data(), static_cast<int>(blocks_.size()), HY_F64);
    }
    BlockExchange(const BlockExchange &) = delete;
    BlockExchange &operator=(const BlockExchange &) = delete;
    ~BlockExchange() override { HY_CHECK(hy_halo_destroy(halo_)); }

    void run(Thread me) override { HY_CHECK(hy_halo_exchange(halo_, me.team(), &field_, 1)); }

    Workload &workload(Workload &) override { return arrays_; }

    Choice choice() override {
        Choice choice{};
        HY_CHECK(hy_halo_route(halo_, peer_, &choice.route));
        HY_CHECK(hy_halo_stats(halo_, &choice.stats));
        return choice;
    }

private:
    hy_halo *halo_;
    Workload &arrays_;
    int peer_;
    std::vector<hy_field> blocks_;
    hy_field field_{};
};

} // namespace bench

#endif
