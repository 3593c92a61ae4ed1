// A halo's pattern as a whole: every rank knows all of it, and so can work out every result by itself.
#ifndef HYTEST_HALO_PATTERN_HPP
#define HYTEST_HALO_PATTERN_HPP

#include "../oracle.hpp"
#include <halyard/halyard.h>

#include <list>
#include <utility>

namespace hytest {

using Indices = std::vector<int64_t>;

Indices sequence(int64_t first, int64_t count, int64_t step = 1);

struct Edge {
    int from, to;
    Indices sent, received;
};

// Each rank lists its links in the order of the edges.
struct Pattern {
    Indices points; // the arrays' length on each rank
    std::vector<Edge> edges;
};

// Each rank owns 2 * count points, then has `count` ghosts of its previous rank and `count` of its next.
// It sends alternate points, or with `contiguous` the two halves.
Pattern ring(int64_t count, bool contiguous = false);

// Rank 0 sends its first `count` points to the last `count` of the last rank's 2 * count.
Pattern one_way(int64_t count);

// Any peers, lengths and orders. Unless `tangled`, no point is received twice, or both sent and received.
Pattern random_pattern(Random &random, bool tangled);

// This rank's links: ranges where the indices allow, else lists of 32 and 64 bits in turn. The lists are overwritten
// when this object goes.
class Links {
public:
    explicit Links(const Pattern &pattern);
    Links(const Links &) = delete;
    Links &operator=(const Links &) = delete;
    ~Links();

    hy_status create(hy_context *ctx, const hy_options *options, hy_halo **out, MPI_Comm comm = MPI_COMM_WORLD) const;

    std::vector<hy_link> sends, recvs;

private:
    hy_link link(int peer, const Indices &indices);

    std::list<Indices> wide_;
    std::list<std::vector<int32_t>> narrow_;
};

// Owns a halo. The constructors end the job if creation fails.
class Halo {
public:
    Halo() = default;
    Halo(hy_context *ctx, const Pattern &pattern, const hy_options &options = hy_options());
    Halo(hy_context *ctx, const hy_grid &grid, const hy_options &options = hy_options());
    Halo(const Halo &) = delete;
    Halo &operator=(const Halo &) = delete;
    ~Halo() { reset(); }

    operator hy_halo *() const { return halo_; }
    void reset();
    hy_halo *release() { return std::exchange(halo_, nullptr); }
    // For a creation call to fill.
    hy_halo **out();

    hy_route route(int peer) const;
    hy_stats stats() const;

private:
    hy_halo *halo_ = nullptr;
};

} // namespace hytest

#endif
