// Finite volumes on Kokkos: a scalar and a 3-vector drift and diffuse across processor patches.
#include "executor.hpp"
#include "mesh.hpp"
#include "program.hpp"

#include <halyard/kokkos.hpp>

#include <cmath>
#include <complex>

namespace fv {

struct Vector {
    double x, y, z;
};

KOKKOS_INLINE_FUNCTION Vector operator+(Vector a, Vector b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
}

KOKKOS_INLINE_FUNCTION Vector operator*(double s, Vector a) {
    return {s * a.x, s * a.y, s * a.z};
}

// What one step takes from the cell across a face: diffusion, plus upwind drift to the north-east.
KOKKOS_INLINE_FUNCTION constexpr double inflow(int face) {
    return 0.05 + (face == west ? 0.3 : face == south ? 0.2 : 0.0);
}

template <class T>
struct Field {
    Field(const Executor &exec, const Mesh &mesh, const std::vector<T> &start)
        : now(exec, start), next(exec, start), boundary(exec, std::vector<T>(mesh.boundary_slots())) {}
    Array<T> now, next, boundary;
};

template <class T>
void advance(const Executor &exec, const Span<int> &cells, const Span<int> &across, const Field<T> &field) {
    const Span<T> now = field.now.span(), next = field.next.span(), boundary = field.boundary.span();
    for_each(
        exec, cells.size(), KOKKOS_LAMBDA(int i) {
            const int cell = cells(i);
            T value = now(cell);
            for (int face = 0; face < faces; face++) {
                const int other = across(cell * faces + face);
                value = value + inflow(face) * ((other >= 0 ? now(other) : boundary(-1 - other)) + -1.0 * now(cell));
            }
            next(cell) = value;
        });
}

// The scheme multiplies the wave with these wave numbers by one factor a step, so its result is known exactly.
double wave(const Mesh &mesh, int cell, int kx, int ky, int steps) {
    const double angle = 2 * std::acos(-1.0) / mesh.size;
    const int shift[faces] = {-kx, kx, -ky, ky};
    std::complex<double> factor = 1;
    for (int face = 0; face < faces; face++)
        factor += inflow(face) * (std::polar(1.0, angle * shift[face]) - 1.0);
    const int column = mesh.first_column + cell % mesh.columns, row = cell / mesh.columns;
    return std::pow(std::abs(factor), steps) * std::cos(angle * (kx * column + ky * row) + steps * std::arg(factor));
}

struct Solution {
    std::vector<double> scalar;
    std::vector<Vector> vector;
};

Solution exact_solution(const Mesh &mesh, int steps) {
    Solution solution;
    for (int c = 0; c < mesh.cells(); c++) {
        solution.scalar.push_back(wave(mesh, c, 1, 1, steps));
        solution.vector.push_back({wave(mesh, c, 2, 1, steps), wave(mesh, c, 1, 2, steps), wave(mesh, c, 3, 1, steps)});
    }
    return solution;
}

// Each cell's squared distance from the solution.
Array<double> squared_errors(const Executor &exec, const Span<double> &p, const Span<Vector> &u,
                             const Solution &solution) {
    Array<double> scalar(exec, solution.scalar);
    const Array<Vector> vector(exec, solution.vector);
    const Span<double> errors = scalar.span();
    const Span<Vector> expected = vector.span();
    for_each(
        exec, errors.size(), KOKKOS_LAMBDA(int c) {
            const double dp = p(c) - errors(c);
            const Vector du = u(c) + -1.0 * expected(c);
            errors(c) = dp * dp + du.x * du.x + du.y * du.y + du.z * du.z;
        });
    std::visit([](const auto &space) { space.fence(); }, exec); // `vector` is about to go
    return scalar;
}

void solve(const halyard::Context &context, const Executor &exec, int size, int steps) {
    const Mesh mesh = make_mesh(size, example::rank_in(), example::ranks_in());
    const Array<int> across(exec, mesh.across), inner(exec, mesh.inner_cells), outer(exec, mesh.outer_cells);
    const Solution start = exact_solution(mesh, 0);
    Field<double> p(exec, mesh, start.scalar);
    Field<Vector> u(exec, mesh, start.vector);

    auto patches = halyard::Halo::from_links(context, MPI_COMM_WORLD, mesh.sends, mesh.recvs);
    halyard::Collective world(context, MPI_COMM_WORLD);

    for (int step = 0; step < steps; step++) {
        patches.begin(exec, halyard::with_ghosts(p.now.span(), p.boundary.span()),
                      halyard::with_ghosts(u.now.span(), u.boundary.span()));
        advance(exec, inner.span(), across.span(), p);
        advance(exec, inner.span(), across.span(), u);
        patches.end();
        advance(exec, outer.span(), across.span(), p);
        advance(exec, outer.span(), across.span(), u);
        std::swap(p.now, p.next);
        std::swap(u.now, u.next);
    }

    const Array<double> errors = squared_errors(exec, p.now.span(), u.now.span(), exact_solution(mesh, steps));
    const double error = std::sqrt(world.exact_sum(exec, errors.span())) / size;
    example::report("cells", size * size);
    example::report("steps", steps);
    example::report("error", error, 3);
    example::report("solution_norm", std::sqrt(world.exact_dot(exec, p.now.span(), p.now.span())), 11);
    if (!(error <= 1e-14 * (steps + 1)))
        throw example::Error("the result is further from the exact solution than rounding explains");
}

void run(const halyard::Context &context, example::CommandLine line) {
    const std::string name = line.choice("--executor", {"serial", "openmp", "gpu"}, "where the kernels run");
    const auto size = static_cast<int>(line.integer("--size", 96, 2, 16384, "cells along each side"));
    const auto steps = static_cast<int>(line.integer("--steps", 100, 0, 1000000, "time steps"));
    line.finish("Solves drift and diffusion with finite volumes on Kokkos, and checks the result.");
    if (size < example::ranks_in())
        throw example::UsageError("every rank needs a column; raise --size to " + std::to_string(example::ranks_in()));

    int no_arguments = 0;
    char *none[] = {nullptr};
    const Kokkos::ScopeGuard kokkos(no_arguments, none);
    const Executor exec = executor_named(name);
    example::report("executor", name);
    solve(context, exec, size, steps);
}

} // namespace fv

int main(int argc, char **argv) try {
    const halyard::Context context; // starts MPI, and finalises it
    try {
        fv::run(context, example::CommandLine(argc, argv));
    } catch (const example::Help &help) {
        if (example::rank_in() == 0)
            std::cout << help.what();
    } catch (const example::Error &error) {
        if (example::rank_in() == 0)
            std::cerr << "halyard-kokkos-fv: " << error.what() << '\n';
        return dynamic_cast<const example::UsageError *>(&error) != nullptr ? 2 : 1;
    } catch (const std::exception &error) {
        return example::abort_job(argv[0], error.what());
    }
    return 0;
} catch (const std::exception &) {
    return 1; // the context has printed why it could not start
}
