// halyard-cg: a sparse solver whose whole solve is one parallel region. Its iteration is in solver.hpp.
#include "../common/norm.hpp"
#include "progress.hpp"
#include "solver.hpp"

using namespace example;

namespace {

struct Outcome {
    int64_t iterations = 0;
    double residual = 1; // of the final x, relative to b
    cg::Breakdown breakdown = cg::Breakdown::none;
    double exchange_seconds = 0;
};

// The residual that CG carries along drifts from b - A x. So the true one decides, and the iteration goes on from it
// for as long as that helps.
Outcome solve(cg::Solver &solver, double tolerance, int64_t max_iterations, cg::Progress progress) {
    Outcome outcome;
    solver.restart();
    const double norm_b = solver.residual_norm();
    for (bool improving = true; improving && outcome.residual > tolerance;) {
        while (solver.residual_norm() / norm_b > tolerance && outcome.iterations < max_iterations) {
            outcome.breakdown = solver.iterate();
            if (outcome.breakdown != cg::Breakdown::none)
                break;
            progress.update(++outcome.iterations, solver.residual_norm() / norm_b);
        }
        solver.restart();
        const double residual = solver.residual_norm() / norm_b;
        improving = outcome.breakdown == cg::Breakdown::none && residual < outcome.residual / 2;
        outcome.residual = residual;
    }
    outcome.exchange_seconds = solver.exchange_seconds();
    return outcome;
}

std::string checksum(const DistributedMatrix &matrix, const std::vector<double> &x) {
    Checksum sum;
    for (size_t i = 0; i < x.size(); i++)
        sum.add(matrix.owned[i], x[i]);
    return sum.over(MPI_COMM_WORLD);
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const bool exact = line.flag("--exact", "exact dot products: the same bits for any ranks, threads and partition");
    const double tolerance = line.real("--tolerance", 1e-10, 1e-16, 0.1, "the relative residual to reach");
    const int64_t max_iterations = line.integer("--max-iterations", 10000, 1, 1000000000, "when to give up");
    const bool forced_progress = line.flag("--progress", "show progress even when the output is not a terminal");
    const MatrixSource source = matrix_options(line);
    line.finish("Solves A x = b, with b[i] = 1 + i mod 7, by Jacobi-preconditioned conjugate gradients.\n"
                "A pattern file is a graph: A is its Laplacian plus 0.01 on the diagonal.");

    const Executor on(ctx, space);
    const DistributedMatrix matrix = load_matrix(source, Need::symmetric_positive);
    const cg::System system(on, matrix);
    const bool show_progress = rank_in() == 0 && (forced_progress || cg::output_is_watched());

    const hy_ids owned = hy_ids_list(matrix.owned.data(), length(matrix.owned));
    const hy_ids ghosts = hy_ids_list(matrix.ghosts.data(), length(matrix.ghosts));
    hy_halo *halo = nullptr;
    hy_collective *sums = nullptr;
    HY_CHECK(hy_halo_from_ids(ctx, MPI_COMM_WORLD, owned, ghosts, owned.count, nullptr, &halo));
    HY_CHECK(hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, &sums));

    Outcome outcome;
    const double start = seconds_now();
#pragma omp parallel if (on.on_host())
    {
        const hy_team team = hy_omp_team();
        cg::Solver solver(system, halo, sums, team, exact);
        const Outcome mine = solve(solver, tolerance, max_iterations, cg::Progress(show_progress && team.thread == 0));
        if (team.thread == 0)
            outcome = mine;
    }
    const double seconds = seconds_now() - start;
    const std::vector<double> x = system.x.to_host();
    const double solution_norm = norm(sums, x);

    HY_CHECK(hy_collective_destroy(sums));
    HY_CHECK(hy_halo_destroy(halo));

    on.report_shape();
    report("partition", source.partition);
    report("rows", matrix.global_rows);
    report("iterations", outcome.iterations);
    report("residual", outcome.residual, 4);
    report("solution_norm", solution_norm);
    if (exact)
        report("checksum", checksum(matrix, x));
    report("solve_seconds", over_ranks(MPI_MAX, seconds), 4);
    report("exchange_seconds", over_ranks(MPI_MAX, outcome.exchange_seconds), 4);

    if (outcome.residual <= tolerance)
        return;
    const std::string failed = (source.path.empty() ? "the mesh" : source.path) + ": not converged: ";
    if (outcome.breakdown == cg::Breakdown::indefinite)
        throw Error(failed + "the matrix is not positive definite");
    if (outcome.breakdown == cg::Breakdown::out_of_range)
        throw Error(failed + "the numbers have left the range of doubles; scale the matrix towards 1");
    if (outcome.iterations == max_iterations)
        throw Error(failed + "the iterations ran out; raise --max-iterations");
    throw Error(failed + "rounding errors keep the residual from falling further; raise --tolerance");
}

} // namespace

int main(int argc, char **argv) {
    return run(argc, argv, program);
}
