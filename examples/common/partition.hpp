// Deals the rows of a matrix out to ranks.
#ifndef HALYARD_EXAMPLES_PARTITION_HPP
#define HALYARD_EXAMPLES_PARTITION_HPP

#include "command_line.hpp"
#include "sparse.hpp"

#ifdef HALYARD_HAVE_METIS
#include <metis.h>
#endif

namespace example {

inline std::string partition_option(CommandLine &line) {
#ifdef HALYARD_HAVE_METIS
    return line.choice("--partition", {"metis", "blocks"}, "how rows are dealt to ranks");
#else
    return line.choice("--partition", {"blocks", "metis"}, "how rows are dealt to ranks; this build lacks METIS");
#endif
}

inline std::vector<int> partition_by_blocks(Index rows, int ranks) {
    std::vector<int> owners(rows);
    for (Index row = 0; row < rows; row++)
        owners[row] = static_cast<int>(int64_t{row} * ranks / rows);
    return owners;
}

#ifdef HALYARD_HAVE_METIS
// Balances entries rather than rows. METIS takes an undirected graph without loops.
inline std::vector<int> partition_by_metis(const Csr &matrix, int ranks) {
    // METIS divides by zero for one part, and prints complaints when parts come out empty.
    if (ranks == 1 || matrix.rows() < 8 * ranks)
        return partition_by_blocks(matrix.rows(), ranks);
    std::vector<Entry> edges;
    std::vector<idx_t> weights;
    for (Index row = 0; row < matrix.rows(); row++) {
        weights.push_back(1 + matrix.starts[row + 1] - matrix.starts[row]);
        for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; k++) {
            edges.push_back({row, matrix.columns[k], 0, 0, 0});
            edges.push_back({matrix.columns[k], row, 0, 0, 0});
        }
    }
    simplify(edges);
    const Csr graph = compress(matrix.rows(), std::move(edges), false);
    std::vector<idx_t> starts(graph.starts.begin(), graph.starts.end());
    std::vector<idx_t> neighbours(graph.columns.begin(), graph.columns.end());
    std::vector<idx_t> parts(weights.size());
    idx_t vertices = matrix.rows();
    idx_t constraints = 1;
    idx_t count = ranks;
    idx_t cut = 0;
    if (METIS_PartGraphKway(&vertices, &constraints, starts.data(), neighbours.data(), weights.data(), nullptr, nullptr,
                            &count, nullptr, nullptr, nullptr, &cut, parts.data()) != METIS_OK)
        throw Error("METIS could not partition the matrix; try --partition blocks");
    std::vector<int> owners;
    owners.assign(parts.begin(), parts.end());
    return owners;
}
#endif

// The rank that owns each row. `method` is metis or blocks. Throws an Error on this rank alone.
inline std::vector<int> partition(const Csr &matrix, int ranks, const std::string &method) {
    if (method == "blocks")
        return partition_by_blocks(matrix.rows(), ranks);
#ifdef HALYARD_HAVE_METIS
    return partition_by_metis(matrix, ranks);
#else
    throw Error("--partition metis: this program was built without METIS; install it and configure again");
#endif
}

} // namespace example

#endif
