// halyard-matmul: C = A B, split along the inner dimension. Each rank of a group computes a whole partial C straight
// into the collective's buffer, and a reduce-scatter leaves it with its rows of the sum. The groups change every round.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"

using namespace example;

namespace matmul {

// Small whole numbers, so that every sum is exact in any order.
double entry(int64_t matrix, int64_t row, int64_t column) {
    return static_cast<double>(random_below(9, (matrix << 40) + (row << 20) + column) - 4);
}

std::vector<double> block_of(int64_t matrix, Range rows, Range columns) {
    std::vector<double> values;
    for (int64_t row = rows.first; row < rows.last; row++)
        for (int64_t column = columns.first; column < columns.last; column++)
            values.push_back(entry(matrix, row, column));
    return values;
}

// A has `depth` columns; B and C have n.
ANYWHERE void multiply(int64_t at, int64_t n, int64_t depth, const double *a, const double *b, double *c) {
    double sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += a[at / n * depth + k] * b[k * n + at % n];
    c[at] = sum;
}

// All ranks, then neighbouring pairs, then evens and odds, and again.
MPI_Comm group_for(int64_t round) {
    const int colours[3] = {0, rank_in() / 2, rank_in() % 2};
    MPI_Comm group = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split(MPI_COMM_WORLD, colours[round % 3], rank_in(), &group));
    return group;
}

struct Product {
    Range rows;
    std::vector<double> values;
    std::string route;
};

// Multiplies the matrices numbered `left` and `left + 1`.
Product product(hy_context *ctx, const Executor &on, MPI_Comm group, int64_t n, int64_t left) {
    const int rank = rank_in(group), ranks = ranks_in(group);
    const Range all{0, n}, mine = all.part(rank, ranks); // this rank's part of the inner dimension, and its rows of C
    std::vector<int64_t> counts(ranks);
    for (int r = 0; r < ranks; r++)
        counts[r] = all.part(r, ranks).size() * n;
    const Array<double> a(on, block_of(left, all, mine)), b(on, block_of(left + 1, mine, all)), c(on, counts[rank]);
    const hy_field like = on.field(nullptr, HY_F64, n * n), result = c.field(HY_F64);

    // Halyard keeps one NCCL communicator for each list of ranks, so a group that comes back costs no set-up there.
    hy_collective *coll = nullptr;
    HY_CHECK(hy_collective_create(ctx, group, nullptr, &coll));
#pragma omp parallel if (on.on_host())
    {
        const hy_team team = hy_omp_team();
        hy_buffer partial{};
        HY_CHECK(hy_collective_open(coll, team, hy_reduce_scatter(HY_SUM, counts.data()), &like, &result, team.size));
        HY_CHECK(hy_collective_send_buffer(coll, &partial));
        for_each<multiply>(on, {0, n * n}, n, mine.size(), a.data(), b.data(), static_cast<double *>(partial.data));
        HY_CHECK(hy_collective_contribute(coll, 1, on.stream())); // the last thread to finish issues it
        HY_CHECK(hy_collective_end(coll, team));
    }
    hy_route route{};
    HY_CHECK(hy_collective_route(coll, &route));
    Product done{mine, c.to_host(), describe(route)};
    HY_CHECK(hy_collective_destroy(coll));
    return done;
}

// Compares with the same rows computed whole on the host.
int64_t count_wrong(const Product &c, int64_t n, int64_t left) {
    const std::vector<double> a = block_of(left, c.rows, {0, n}), b = block_of(left + 1, {0, n}, {0, n});
    std::vector<double> expected(c.values.size());
    int64_t wrong = 0;
    for (int64_t at = 0; at < c.rows.size() * n; at++) {
        multiply(at, n, n, a.data(), b.data(), expected.data());
        wrong += c.values[at] == expected[at] ? 0 : 1;
    }
    return wrong;
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t n = line.integer("--size", 250, 1, 65536, "rows and columns of each matrix");
    const int64_t rounds = line.integer("--rounds", 6, 1, 1000000, "products, each on other groups than the last");
    line.finish("Multiplies matrices that are split along the inner dimension, and checks every entry.");

    const Executor on(ctx, space);
    on.report_shape();
    int64_t wrong = 0;
    for (int64_t round = 0; round < rounds; round++) {
        MPI_Comm group = group_for(round);
        const Product c = product(ctx, on, group, n, 2 * round);
        check_mpi(MPI_Comm_free(&group));
        wrong += count_wrong(c, n, 2 * round);
        if (round == 0)
            report("route", c.route);
    }
    report("size", n);
    report("rounds", rounds);
    report_wrong(wrong, "entries");
}

} // namespace matmul

int main(int argc, char **argv) {
    return run(argc, argv, matmul::program);
}
