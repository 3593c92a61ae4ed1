#include "pattern.hpp"

#include "../context.hpp"
#include "../run.hpp"

#include <algorithm>

namespace hytest {
namespace {

// Runs of consecutive indices, from single ones to the whole list, since Halyard treats long runs differently.
Indices random_indices(Random &random, int64_t count, int64_t bound) {
    const int64_t longest = random.pick<int64_t>({1, 4, 60, bound * 8});
    Indices indices;
    while (static_cast<int64_t>(indices.size()) < count) {
        const int64_t length =
            std::min({random.below(longest) + 1, bound, count - static_cast<int64_t>(indices.size())});
        const Indices run = sequence(random.below(bound - length + 1), length);
        indices.insert(indices.end(), run.begin(), run.end());
    }
    return indices;
}

} // namespace

Indices sequence(int64_t first, int64_t count, int64_t step) {
    Indices indices(static_cast<size_t>(count));
    for (int64_t k = 0; k < count; k++)
        indices[k] = first + k * step;
    return indices;
}

Pattern ring(int64_t count, bool contiguous) {
    Pattern pattern{Indices(static_cast<size_t>(ranks()), 4 * count), {}};
    const int64_t step = contiguous ? 1 : 2;
    for (int r = 0; r < ranks(); r++)
        pattern.edges.push_back(
            {r, (r + 1) % ranks(), sequence(contiguous ? count : 1, count, step), sequence(2 * count, count)});
    for (int r = 0; r < ranks(); r++)
        pattern.edges.push_back({(r + 1) % ranks(), r, sequence(0, count, step), sequence(3 * count, count)});
    return pattern;
}

Pattern one_way(int64_t count) {
    return {Indices(static_cast<size_t>(ranks()), 2 * count),
            {{0, ranks() - 1, sequence(0, count), sequence(count, count)}}};
}

Pattern random_pattern(Random &random, bool tangled) {
    const auto scale = random.pick<int64_t>({3, 20, 20, 300, 1500});
    Pattern pattern;
    for (int r = 0; r < ranks(); r++)
        pattern.points.push_back(1 + random.below(2 * scale));
    const Indices owned = pattern.points;
    for (int64_t left = random.below(3 * ranks() + 2); left > 0; left--) {
        Edge edge{random.between(0, ranks() - 1), random.between(0, ranks() - 1), {}, {}};
        const int64_t count = random.one_in(8) ? 0 : 1 + random.below(scale);
        edge.sent = random_indices(random, count, owned[edge.from]);
        if (tangled) {
            edge.received = random_indices(random, count, owned[edge.to]);
        } else {
            const int64_t step = random.between(1, 2);
            edge.received = sequence(pattern.points[edge.to], count, step);
            pattern.points[edge.to] += count * step;
            if (random.one_in(3))
                random.shuffle(edge.received);
        }
        pattern.edges.push_back(edge);
    }
    return pattern;
}

Links::Links(const Pattern &pattern) {
    for (const Edge &edge : pattern.edges) {
        if (edge.from == rank())
            sends.push_back(link(edge.to, edge.sent));
        if (edge.to == rank())
            recvs.push_back(link(edge.from, edge.received));
    }
}

Links::~Links() {
    for (Indices &list : wide_)
        for (volatile int64_t &index : list)
            index = -1;
    for (std::vector<int32_t> &list : narrow_)
        for (volatile int32_t &index : list)
            index = -1;
}

hy_link Links::link(int peer, const Indices &indices) {
    const auto count = static_cast<int64_t>(indices.size());
    const size_t turn = sends.size() + recvs.size() + static_cast<size_t>(rank());
    if (count > 0 && turn % 3 != 2 && indices == sequence(indices[0], count))
        return hy_link_range(peer, indices[0], count);
    if (turn % 2 == 0)
        return hy_link_64(peer, wide_.emplace_back(indices).data(), count);
    return hy_link_32(peer, narrow_.emplace_back(indices.begin(), indices.end()).data(), count);
}

hy_status Links::create(hy_context *ctx, const hy_options *options, hy_halo **out, MPI_Comm comm) const {
    return hy_halo_from_links(ctx, comm, sends.data(), static_cast<int>(sends.size()), recvs.data(),
                              static_cast<int>(recvs.size()), options, out);
}

Halo::Halo(hy_context *ctx, const Pattern &pattern, const hy_options &options) {
    must(Links(pattern).create(ctx, &options, &halo_), "hy_halo_from_links");
}

Halo::Halo(hy_context *ctx, const hy_grid &grid, const hy_options &options) {
    must(hy_halo_from_grid(ctx, MPI_COMM_WORLD, &grid, &options, &halo_), "hy_halo_from_grid");
}

void Halo::reset() {
    must(hy_halo_destroy(halo_), "hy_halo_destroy");
    halo_ = nullptr;
}

hy_halo **Halo::out() {
    reset();
    return &halo_;
}

hy_route Halo::route(int peer) const {
    hy_route route{};
    must(hy_halo_route(halo_, peer, &route), "hy_halo_route");
    return route;
}

hy_stats Halo::stats() const {
    hy_stats stats{};
    must(hy_halo_stats(halo_, &stats), "hy_halo_stats");
    return stats;
}

} // namespace hytest
