// Square sparse matrices on one rank.
#ifndef HALYARD_EXAMPLES_SPARSE_HPP
#define HALYARD_EXAMPLES_SPARSE_HPP

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace example {

// Rows and entries are counted in 32 bits, which halves the index traffic of a product.
using Index = int32_t;

// A vector's length, signed as MPI, Halyard and OpenMP have it.
template <class T>
int64_t length(const std::vector<T> &list) {
    return static_cast<int64_t>(list.size());
}

struct Entry {
    Index row, column;
    double real, imaginary;
    int64_t line; // where a file had it, for messages

    bool operator<(const Entry &other) const { return row != other.row ? row < other.row : column < other.column; }
};

// Compressed rows: row i has the entries starts[i] to starts[i + 1] - 1.
struct Csr {
    std::vector<Index> starts = {0}, columns;
    std::vector<double> values;
    std::vector<double> imaginary; // empty unless the matrix is complex

    Index rows() const { return static_cast<Index>(length(starts) - 1); }
};

// Each row comes out in the order of its columns; repeated entries stay apart, in the order given.
inline Csr compress(Index rows, std::vector<Entry> entries, bool complex) {
    std::stable_sort(entries.begin(), entries.end());
    Csr matrix;
    matrix.starts = std::vector<Index>(int64_t{rows} + 1);
    for (const Entry &entry : entries) {
        matrix.starts[entry.row + 1]++;
        matrix.columns.push_back(entry.column);
        matrix.values.push_back(entry.real);
        if (complex)
            matrix.imaginary.push_back(entry.imaginary);
    }
    std::partial_sum(matrix.starts.begin(), matrix.starts.end(), matrix.starts.begin());
    return matrix;
}

// Not conjugated. `columns` is the width of the matrix, and so the height of the result.
inline Csr transpose(const Csr &matrix, Index columns) {
    const bool complex = !matrix.imaginary.empty();
    std::vector<Entry> entries;
    for (Index row = 0; row < matrix.rows(); row++)
        for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; k++)
            entries.push_back({matrix.columns[k], row, matrix.values[k], complex ? matrix.imaginary[k] : 0.0, 0});
    return compress(columns, std::move(entries), complex);
}

// Sorts a graph's edges, and drops loops and repeats.
inline void simplify(std::vector<Entry> &edges) {
    const auto loop = [](const Entry &edge) { return edge.row == edge.column; };
    const auto same = [](const Entry &a, const Entry &b) { return a.row == b.row && a.column == b.column; };
    edges.erase(std::remove_if(edges.begin(), edges.end(), loop), edges.end());
    std::stable_sort(edges.begin(), edges.end());
    edges.erase(std::unique(edges.begin(), edges.end(), same), edges.end());
}

// The entries of a graph's Laplacian, plus 0.01 on the diagonal to make it definite.
inline std::vector<Entry> shifted_laplacian(Index vertices, std::vector<Entry> edges) {
    simplify(edges);
    std::vector<double> degrees(vertices);
    for (Entry &edge : edges) {
        edge.real = -1;
        degrees[edge.row] += 1;
    }
    for (Index i = 0; i < vertices; i++)
        edges.push_back({i, i, degrees[i] + 0.01, 0, 0});
    return edges;
}

} // namespace example

#endif
