// halyard-spmv: one halo in both directions. A b needs ghosts from their owners; transpose(A) b computes shares of
// other ranks' rows, which are added to their owners.
#include "../common/distributed.hpp"
#include "../common/loops.hpp"
#include "../common/norm.hpp"
#include "../common/rows.hpp"

using namespace example;

namespace spmv {

// Laid out as HY_C64. Device code cannot use std::complex.
struct Complex {
    double re, im;

    ANYWHERE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
    ANYWHERE Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
};

// `count` scalars from their parts, with zeros for what the lists lack.
template <class Scalar>
std::vector<Scalar> scalars(int64_t count, const std::vector<double> &re, const std::vector<double> &im = {}) {
    std::vector<Scalar> values(count);
    for (size_t i = 0; i < re.size(); i++) {
        if constexpr (std::is_same_v<Scalar, Complex>)
            values[i] = {re[i], im.empty() ? 0.0 : im[i]};
        else
            values[i] = re[i];
    }
    return values;
}

template <class Scalar>
Rows<Scalar> upload(const Executor &on, const Csr &matrix) {
    return {on, matrix, scalars<Scalar>(length(matrix.values), matrix.values, matrix.imaginary)};
}

template <class Scalar>
ANYWHERE void multiply_row(int64_t i, RowsView<Scalar> a, const Scalar *x, Scalar *y) {
    y[i] = a.times(i, x);
}

// The real and imaginary parts of the first `count` scalars.
template <class Scalar>
std::vector<double> parts(const Array<Scalar> &array, int64_t count) {
    const std::vector<Scalar> values = array.to_host();
    std::vector<double> reals;
    for (int64_t i = 0; i < count; i++) {
        if constexpr (std::is_same_v<Scalar, Complex>)
            reals.insert(reals.end(), {values[i].re, values[i].im});
        else
            reals.push_back(values[i]);
    }
    return reals;
}

template <class Scalar>
void products(hy_context *ctx, const Executor &on, const DistributedMatrix &matrix, hy_type type) {
    const hy_ids owned = hy_ids_list(matrix.owned.data(), length(matrix.owned));
    const hy_ids ghosts = hy_ids_list(matrix.ghosts.data(), length(matrix.ghosts));
    hy_halo *halo = nullptr;
    hy_collective *sums = nullptr;
    HY_CHECK(hy_halo_from_ids(ctx, MPI_COMM_WORLD, owned, ghosts, owned.count, nullptr, &halo));
    HY_CHECK(hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, &sums));

    const int64_t points = matrix.points();
    const Rows<Scalar> a = upload<Scalar>(on, matrix.local);
    const Rows<Scalar> at = upload<Scalar>(on, transpose(matrix.local, static_cast<Index>(points)));
    const Array<Scalar> b(on, scalars<Scalar>(points, right_hand_side(matrix)));
    const Array<Scalar> ab(on, owned.count), atb(on, points);
    const hy_field b_field = b.field(type), atb_field = atb.field(type);

#pragma omp parallel if (on.on_host())
    {
        const hy_team team = hy_omp_team();

        // Forward: the interior rows are computed while the ghosts of b travel.
        HY_CHECK(hy_halo_begin(halo, team, &b_field, 1));
        for_each<multiply_row<Scalar>>(on, {0, matrix.interior}, a.view(), b.data(), ab.data());
        HY_CHECK(hy_halo_end(halo, team));
        for_each<multiply_row<Scalar>>(on, {matrix.interior, owned.count}, a.view(), b.data(), ab.data());

        // Reverse: the ghosts come first, and travel while the owned rows are computed. End adds the two.
        for_each<multiply_row<Scalar>>(on, {owned.count, points}, at.view(), b.data(), atb.data());
#pragma omp barrier
        HY_CHECK(hy_halo_accumulate_begin(halo, team, &atb_field, 1, HY_SUM));
        for_each<multiply_row<Scalar>>(on, {0, owned.count}, at.view(), b.data(), atb.data());
        HY_CHECK(hy_halo_end(halo, team));
    }

    const double norm_ab = norm(sums, parts(ab, owned.count)), norm_atb = norm(sums, parts(atb, owned.count));
    HY_CHECK(hy_collective_destroy(sums));
    HY_CHECK(hy_halo_destroy(halo));
    report("norm_Ab", norm_ab);
    report("norm_ATb", norm_atb);
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const MatrixSource source = matrix_options(line);
    line.finish("Prints the 2-norms of A b and transpose(A) b, with b[i] = 1 + i mod 7, for a real or complex matrix.\n"
                "A pattern file is a graph: A is its Laplacian plus 0.01 on the diagonal.");

    const Executor on(ctx, space);
    const DistributedMatrix matrix = load_matrix(source, Need::square);
    on.report_shape();
    report("partition", source.partition);
    report("rows", matrix.global_rows);
    if (matrix.complex)
        products<Complex>(ctx, on, matrix, HY_C64);
    else
        products<double>(ctx, on, matrix, HY_F64);
}

} // namespace spmv

int main(int argc, char **argv) {
    return run(argc, argv, spmv::program);
}
