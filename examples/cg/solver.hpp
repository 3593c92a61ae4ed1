// Conjugate gradients over Halyard: one halo exchange and two reductions an iteration.
#ifndef HALYARD_EXAMPLES_CG_SOLVER_HPP
#define HALYARD_EXAMPLES_CG_SOLVER_HPP

#include "system.hpp"

namespace example::cg {
inline namespace EXAMPLE_FLAVOUR {

// Why an iteration could not be made.
enum class Breakdown { none, indefinite, out_of_range };

// Each thread of a team has its own Solver and makes the same calls. All get the same sums, so all branch alike.
class Solver {
public:
    // With `exact`, dot products are correctly rounded, and no result depends on ranks, threads or partition.
    Solver(const System &system, hy_halo *halo, hy_collective *sums, hy_team team, bool exact)
        : system_(system), halo_(halo), sums_(sums), team_(team), exact_(exact), p_(system.p.field(HY_F64)) {}

    // Starts from the present x, with its true residual.
    void restart() {
        system_.load_solution();
        multiply();
        dots_ = total(system_.reset_residual());
        system_.turn(0);
    }

    // One iteration, for a residual that is not zero. The diagonal is positive, and so is r.z unless it underflows.
    Breakdown iterate() {
        const double pq = total(multiply());
        if (!std::isnormal(dots_.rz) || !std::isfinite(pq))
            return Breakdown::out_of_range;
        if (pq <= 0)
            return Breakdown::indefinite;
        const Dots next = total(system_.advance(dots_.rz / pq));
        system_.turn(next.rz / dots_.rz);
        dots_ = next;
        return Breakdown::none;
    }

    double residual_norm() const { return std::sqrt(dots_.rr); }
    double exchange_seconds() const { return exchange_seconds_; }

private:
    // Correctly rounded, over the owned rows of all ranks.
    double exact_dot(const Array<double> &x, const Array<double> &y) const {
        const hy_field left = system_.on.field(x.data(), HY_F64, system_.boundary.last);
        const hy_field right = system_.on.field(y.data(), HY_F64, system_.boundary.last);
        double dot = 0;
#pragma omp barrier
        HY_CHECK(hy_exact_dot(sums_, team_, &left, &right, &dot));
        return dot;
    }

    // q = A p, computing the interior while the ghosts of p travel. Gives this thread's part of p.q.
    double multiply() {
#pragma omp barrier
        double start = seconds_now();
        HY_CHECK(hy_halo_begin(halo_, team_, &p_, 1));
        exchange_seconds_ += seconds_now() - start;

        const double interior = system_.multiply(system_.interior);

        start = seconds_now();
        HY_CHECK(hy_halo_end(halo_, team_));
        exchange_seconds_ += seconds_now() - start;

        return interior + system_.multiply(system_.boundary);
    }

    double total(double pq) const {
        if (exact_)
            return exact_dot(system_.p, system_.q);
        HY_CHECK(hy_allreduce_partials(sums_, team_, &pq, &pq, 1, HY_F64, HY_SUM));
        return pq;
    }

    Dots total(Dots dots) const {
        if (exact_)
            return {exact_dot(system_.r, system_.z), exact_dot(system_.r, system_.r)};
        HY_CHECK(hy_allreduce_partials(sums_, team_, &dots, &dots, 2, HY_F64, HY_SUM));
        return dots;
    }

    const System &system_;
    hy_halo *halo_;
    hy_collective *sums_;
    hy_team team_;
    bool exact_;
    hy_field p_;
    Dots dots_{};
    double exchange_seconds_ = 0;
};

} // namespace EXAMPLE_FLAVOUR
} // namespace example::cg

#endif
