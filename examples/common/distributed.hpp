// A sparse matrix spread over ranks by rows. Rank 0 reads or generates it, and hands each rank its part.
#ifndef HALYARD_EXAMPLES_DISTRIBUTED_HPP
#define HALYARD_EXAMPLES_DISTRIBUTED_HPP

#include "matrix_market.hpp"
#include "mesh.hpp"
#include "partition.hpp"

namespace example {

// A rank's points are numbered: interior rows, which read no ghost; boundary rows; then ghosts, grouped by owner.
// Each row keeps its entries in the order of their global columns, so its sum does not depend on the partition.
struct DistributedMatrix {
    int64_t global_rows = 0;
    int64_t interior = 0;
    bool complex = false;
    std::vector<int64_t> owned, ghosts; // global ids
    std::vector<int> ghost_owners;      // for exchanges written by hand; Halyard finds the owners itself
    Csr local;                          // length(owned) rows of points() columns

    int64_t points() const { return length(owned) + length(ghosts); }
};

// The right-hand side of every problem, b[i] = 1 + i mod 7, at the owned rows.
inline std::vector<double> right_hand_side(const DistributedMatrix &matrix) {
    std::vector<double> b;
    for (const int64_t id : matrix.owned)
        b.push_back(static_cast<double>(1 + id % 7));
    return b;
}

namespace distribution {

// The rows in breadth-first order. However the file numbered them, neighbours then lie close together in memory, and
// a thread that takes a run of rows reads little that other threads wrote.
inline std::vector<Index> breadth_first(const Csr &whole) {
    std::vector<Index> order;
    std::vector<bool> seen(whole.rows());
    const auto visit = [&](Index row) {
        if (!seen[row])
            order.push_back(row);
        seen[row] = true;
    };
    size_t next = 0;
    for (Index seed = 0; seed < whole.rows(); seed++)
        for (visit(seed); next < order.size(); next++)
            for (Index k = whole.starts[order[next]]; k < whole.starts[order[next] + 1]; k++)
                visit(whole.columns[k]);
    return order;
}

// Fills `owned`, `interior` and the ghosts from the ids of the rank's rows.
inline void number_points(const Csr &whole, const std::vector<int> &owners, const std::vector<int64_t> &rows,
                          DistributedMatrix &part) {
    std::vector<int64_t> boundary;
    std::vector<std::pair<int, int64_t>> needed;
    for (const int64_t row : rows) {
        const size_t before = needed.size();
        for (Index k = whole.starts[row]; k < whole.starts[row + 1]; k++)
            if (const Index column = whole.columns[k]; owners[column] != owners[row])
                needed.emplace_back(owners[column], column);
        (needed.size() == before ? part.owned : boundary).push_back(row);
    }
    part.interior = length(part.owned);
    part.owned.insert(part.owned.end(), boundary.begin(), boundary.end());
    std::sort(needed.begin(), needed.end());
    needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
    for (const auto &[owner, id] : needed) {
        part.ghost_owners.push_back(owner);
        part.ghosts.push_back(id);
    }
}

// `point_of` is scratch space with an element for each global row.
inline void copy_rows(const Csr &whole, std::vector<Index> &point_of, DistributedMatrix &part) {
    Index point = 0;
    for (const std::vector<int64_t> *ids : {&part.owned, &part.ghosts})
        for (const int64_t id : *ids)
            point_of[id] = point++;
    for (const int64_t row : part.owned) {
        for (Index k = whole.starts[row]; k < whole.starts[row + 1]; k++) {
            part.local.columns.push_back(point_of[whole.columns[k]]);
            part.local.values.push_back(whole.values[k]);
            if (!whole.imaginary.empty())
                part.local.imaginary.push_back(whole.imaginary[k]);
        }
        part.local.starts.push_back(static_cast<Index>(length(part.local.columns)));
    }
}

// Rank 0 sends to `rank`, which receives.
template <class T>
void hand_over(std::vector<T> &list, MPI_Datatype type, int rank, MPI_Comm comm) {
    int count = static_cast<int>(length(list));
    if (rank_in(comm) == 0) {
        check_mpi(MPI_Send(&count, 1, MPI_INT, rank, 0, comm));
        check_mpi(MPI_Send(list.data(), count, type, rank, 0, comm));
    } else {
        check_mpi(MPI_Recv(&count, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
        list = std::vector<T>(count);
        check_mpi(MPI_Recv(list.data(), count, type, 0, 0, comm, MPI_STATUS_IGNORE));
    }
}

inline void hand_over(DistributedMatrix &part, int rank, MPI_Comm comm) {
    std::vector<int64_t> facts;
    facts.assign({part.global_rows, part.interior, part.complex ? 1 : 0});
    hand_over(facts, MPI_INT64_T, rank, comm);
    part.global_rows = facts[0];
    part.interior = facts[1];
    part.complex = facts[2] != 0;
    hand_over(part.owned, MPI_INT64_T, rank, comm);
    hand_over(part.ghosts, MPI_INT64_T, rank, comm);
    hand_over(part.ghost_owners, MPI_INT, rank, comm);
    hand_over(part.local.starts, MPI_INT32_T, rank, comm);
    hand_over(part.local.columns, MPI_INT32_T, rank, comm);
    hand_over(part.local.values, MPI_DOUBLE, rank, comm);
    hand_over(part.local.imaginary, MPI_DOUBLE, rank, comm);
}

} // namespace distribution

// Collective. Only rank 0's `whole` and `owners` are read.
inline DistributedMatrix distribute(const Csr &whole, const std::vector<int> &owners, MPI_Comm comm) {
    DistributedMatrix part;
    if (rank_in(comm) != 0) {
        distribution::hand_over(part, rank_in(comm), comm);
        return part;
    }
    std::vector<std::vector<int64_t>> rows(ranks_in(comm));
    for (const Index row : distribution::breadth_first(whole))
        rows[owners[row]].push_back(row);
    std::vector<Index> point_of(whole.rows());
    for (int rank = ranks_in(comm) - 1; rank >= 0; rank--) {
        part = DistributedMatrix();
        part.global_rows = whole.rows();
        part.complex = !whole.imaginary.empty();
        distribution::number_points(whole, owners, rows[rank], part);
        distribution::copy_rows(whole, point_of, part);
        if (rank > 0)
            distribution::hand_over(part, rank, comm);
    }
    return part;
}

// Where a matrix comes from, and how it is cut.
struct MatrixSource {
    std::string partition; // metis or blocks
    Index mesh_side;       // used when there is no file
    std::string path;
};

// Declares a positional argument, so call it after the program's own options.
inline MatrixSource matrix_options(CommandLine &line) {
    return {partition_option(line),
            static_cast<Index>(line.integer("--size", 300, 1, 5000, "vertices along a side of the generated mesh")),
            line.positional("FILE.mtx", "a Matrix Market file (default: a generated mesh)")};
}

// Collective. A bad file is the same Error on every rank.
inline DistributedMatrix load_matrix(const MatrixSource &source, Need need, MPI_Comm comm = MPI_COMM_WORLD) {
    Csr whole;
    std::vector<int> owners;
    on_root(comm, [&] {
        whole = source.path.empty() ? generate_mesh(source.mesh_side) : read_matrix_market(source.path, need);
        owners = partition(whole, ranks_in(comm), source.partition);
    });
    return distribute(whole, owners, comm);
}

} // namespace example

#endif
