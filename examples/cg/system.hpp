// The arithmetic of Jacobi-preconditioned conjugate gradients on one rank. Nothing here communicates.
#ifndef HALYARD_EXAMPLES_CG_SYSTEM_HPP
#define HALYARD_EXAMPLES_CG_SYSTEM_HPP

#include "../common/distributed.hpp"
#include "../common/loops.hpp"
#include "../common/rows.hpp"

namespace example::cg {
inline namespace EXAMPLE_FLAVOUR {

// The dot products r.z and r.r, which travel together.
struct Dots {
    double rz, rr;

    ANYWHERE Dots operator+(const Dots &other) const { return {rz + other.rz, rr + other.rr}; }
};

struct Vectors {
    const double *b, *jacobi;
    double *x, *r, *z, *p, *q;
};

ANYWHERE double multiply_row(int64_t i, RowsView<double> a, Vectors v) {
    const double q = a.times(i, v.p);
    v.q[i] = q;
    return v.p[i] * q;
}

ANYWHERE Dots set_residual(int64_t i, Vectors v, double r) {
    const double z = v.jacobi[i] * r;
    v.r[i] = r;
    v.z[i] = z;
    return {r * z, r * r};
}

ANYWHERE Dots advance_row(int64_t i, Vectors v, double alpha) {
    v.x[i] += alpha * v.p[i];
    return set_residual(i, v, v.r[i] - alpha * v.q[i]);
}

ANYWHERE Dots reset_row(int64_t i, Vectors v) {
    return set_residual(i, v, v.b[i] - v.q[i]);
}

ANYWHERE void turn_row(int64_t i, Vectors v, double beta) {
    v.p[i] = v.z[i] + beta * v.p[i];
}

ANYWHERE void load_row(int64_t i, Vectors v) {
    v.p[i] = v.x[i];
}

inline std::vector<double> inverse_diagonal(const Csr &matrix) {
    std::vector<double> inverse(matrix.rows());
    for (Index row = 0; row < matrix.rows(); row++)
        for (Index k = matrix.starts[row]; k < matrix.starts[row + 1]; k++)
            if (matrix.columns[k] == row)
                inverse[row] = 1 / matrix.values[k];
    return inverse;
}

// A x = b, starting from x = 0. Every thread of a team makes each call and gets its own part of any sum. A thread has
// the same rows in all of them, so only multiply() reads what another thread wrote.
struct System {
    const Executor &on;
    const Range interior, boundary;
    const Rows<double> a;
    const Array<double> b, jacobi, x, r, z, p, q; // only p has ghosts

    System(const Executor &executor, const DistributedMatrix &matrix)
        : on(executor), interior{0, matrix.interior}, boundary{matrix.interior, length(matrix.owned)},
          a(on, matrix.local, matrix.local.values), b(on, right_hand_side(matrix)),
          jacobi(on, inverse_diagonal(matrix.local)), x(on, std::vector<double>(matrix.owned.size())), r(on, b.size()),
          z(on, b.size()), p(on, matrix.points()), q(on, b.size()) {}

    // q = A p in the interior or the boundary rows. Gives p.q.
    double multiply(Range rows) const { return partial_sum<multiply_row>(on, rows, a.view(), vectors()); }

    // x += alpha p, r -= alpha q, z = r / diagonal.
    Dots advance(double alpha) const {
        return partial_sum<advance_row>(on, interior, vectors(), alpha) +
               partial_sum<advance_row>(on, boundary, vectors(), alpha);
    }

    // p = z + beta p.
    void turn(double beta) const {
        for_each<turn_row>(on, interior, vectors(), beta);
        for_each<turn_row>(on, boundary, vectors(), beta);
    }

    // p = x, so that multiply() gives A x.
    void load_solution() const {
        for_each<load_row>(on, interior, vectors());
        for_each<load_row>(on, boundary, vectors());
    }

    // r = b - q, z = r / diagonal.
    Dots reset_residual() const {
        return partial_sum<reset_row>(on, interior, vectors()) + partial_sum<reset_row>(on, boundary, vectors());
    }

    Vectors vectors() const { return {b.data(), jacobi.data(), x.data(), r.data(), z.data(), p.data(), q.data()}; }
};

} // namespace EXAMPLE_FLAVOUR
} // namespace example::cg

#endif
