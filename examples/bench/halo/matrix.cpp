#include "halo/matrix.hpp"

#include "core/check.hpp"

#include <unordered_map>

namespace bench {
namespace {

// A list in one block for each rank.
struct ByRank {
    std::vector<int> counts, starts;
    std::vector<int32_t> values;

    explicit ByRank(std::vector<int> sizes) : counts(std::move(sizes)), starts(counts.size() + 1) {
        std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
        values.resize(starts.back() + 1);
    }

    Region of(int rank) const {
        return Region::of_list({values.begin() + starts[rank], values.begin() + starts[rank + 1]});
    }

    void send(ByRank &to, MPI_Comm comm) const {
        check(MPI_Alltoallv(values.data(), counts.data(), starts.data(), MPI_INT32_T, to.values.data(),
                            to.counts.data(), to.starts.data(), MPI_INT32_T, comm));
    }
};

} // namespace

Pattern matrix_pattern(const example::DistributedMatrix &matrix, MPI_Comm comm) {
    const int ranks = example::ranks_in(comm);
    std::vector<int> needed_counts(ranks), given_counts(ranks);
    for (const int owner : matrix.ghost_owners)
        ++needed_counts[owner];
    check(MPI_Alltoall(needed_counts.data(), 1, MPI_INT, given_counts.data(), 1, MPI_INT, comm));

    // Ids go to their owners, and come back as the owners' points.
    ByRank needed(needed_counts), given(given_counts);
    std::transform(matrix.ghosts.begin(), matrix.ghosts.end(), needed.values.begin(),
                   [](int64_t id) { return static_cast<int32_t>(id); });
    needed.send(given, comm);
    std::unordered_map<int64_t, int32_t> point_of;
    for (int64_t point = 0; point < example::length(matrix.owned); ++point)
        point_of[matrix.owned[point]] = static_cast<int32_t>(point);
    for (int k = 0; k < given.starts.back(); ++k)
        given.values[k] = point_of.at(given.values[k]);
    given.send(needed, comm);

    Pattern pattern;
    pattern.points = matrix.points();
    for (int peer = 0; peer < ranks; ++peer) {
        if (given.counts[peer] > 0)
            pattern.sends.push_back({peer, given.of(peer), {}});
        if (needed.counts[peer] > 0)
            pattern.recvs.push_back(
                {peer, Region::of_range(example::length(matrix.owned) + needed.starts[peer], needed.counts[peer]),
                 needed.of(peer)});
    }
    return pattern;
}

std::string matrix_name(const example::MatrixSource &source) {
    const std::string file = source.path.substr(source.path.find_last_of('/') + 1);
    return file.empty() ? "mesh" : file.substr(0, file.find_last_of('.'));
}

} // namespace bench
