// halyard-heat: the heat equation in a periodic cube, with no barrier and no separate pass for the halo.
#include "../common/checksum.hpp"
#include "../common/graph.hpp"
#include "../common/loops.hpp"
#include "picture.hpp"

using namespace example;

namespace heat {

constexpr double rate = 0.125; // diffusivity * dt / dx^2; stable up to 1/6

// A rank's box with one layer of ghosts around it, last axis fastest: the layout that a field has by default.
struct Frame {
    int64_t plane, row, points;

    explicit Frame(const hy_box &box)
        : plane((box.count[1] + 2) * (box.count[2] + 2)), row(box.count[2] + 2), points((box.count[0] + 2) * plane) {}

    ANYWHERE int64_t at(int64_t i, int64_t j, int64_t k) const { return (i + 1) * plane + (j + 1) * row + k + 1; }
};

ANYWHERE void diffuse(int64_t i, int64_t j, int64_t k, Frame frame, const double *u, double *next) {
    const int64_t c = frame.at(i, j, k);
    const double around =
        u[c - frame.plane] + u[c + frame.plane] + u[c - frame.row] + u[c + frame.row] + u[c - 1] + u[c + 1];
    next[c] = u[c] + rate * (around - 6 * u[c]);
}

// Each step reads one round and fills the next. A thread takes its planes one by one, and a device all at once.
void evolve(const Executor &on, hy_halo *halo, const hy_box &box, int64_t steps, Array<double> *u) {
    const int64_t rows = box.count[1], columns = box.count[2], thickness = on.on_host() ? 1 : box.count[0];
    const hy_field fields[2] = {u[0].field(HY_F64), u[1].field(HY_F64)};
#pragma omp parallel if (on.on_host())
    {
        const hy_team team = hy_omp_team();
        const Range planes = my_share({0, box.count[0]});
        hy_halo *reading = halo, *filling = nullptr;
        HY_CHECK(hy_halo_local_clone(halo, 1, &filling));
        HY_CHECK(hy_halo_begin(reading, team, &fields[0], 1));
        for (int64_t step = 0; step < steps; step++, std::swap(reading, filling)) {
            const int64_t from = step % 2, to = 1 - from;
            HY_CHECK(hy_halo_open(filling, team, &fields[to], 1, box.count[0] * rows * columns));
            for (int64_t i = planes.first; i < planes.last; i += thickness) {
                const hy_box cells{{i, 0, 0}, {thickness, rows, columns}};
                const hy_box stencil{{i - 1, -1, -1}, {thickness + 2, rows + 2, columns + 2}};
                HY_CHECK(hy_halo_need_box(reading, &stencil, on.stream()));
                for_each_cell<diffuse>(on, cells, Frame(box), u[from].data(), u[to].data());
                HY_CHECK(hy_halo_contribute_box(filling, &cells, on.stream()));
            }
            HY_CHECK(hy_halo_end(reading, team)); // waits for the team, so all of u[to] is written
        }
        HY_CHECK(hy_halo_end(reading, team));
    }
}

// A graph has its arrays' addresses in it, so it takes two steps, one from each array.
void evolve_from_graph(const Executor &on, hy_halo *halo, const hy_box &box, int64_t steps, Array<double> *u) {
    const hy_box cells{{0, 0, 0}, {box.count[0], box.count[1], box.count[2]}};
    const auto advance = [&](int64_t count) {
        for (int64_t from = 0; from < count; from++) {
            const hy_field field = u[from].field(HY_F64);
            HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
            for_each_cell<diffuse>(on, cells, Frame(box), u[from].data(), u[1 - from].data());
        }
    };
    const auto two_steps = capture(on, [&] { advance(2); });
    for (int64_t pair = 0; pair < steps / 2; pair++)
        two_steps();
    advance(steps % 2);
}

// Calls visit(x, y, z, index in the frame, initial value) for each owned cell. The initial field is a product of sine
// waves, which each step only scales.
template <class Visit>
void visit_cells(const hy_grid &grid, Visit visit) {
    std::vector<double> waves[3];
    for (int axis = 0; axis < 3; axis++)
        for (int64_t x = 0; x < grid.size[axis]; x++)
            waves[axis].push_back(std::sin(2 * M_PI * double(x) / double(grid.size[axis]) + 1 + 0.5 * axis));
    const int64_t *first = grid.box.first, *count = grid.box.count;
    for (int64_t x = first[0]; x < first[0] + count[0]; x++)
        for (int64_t y = first[1]; y < first[1] + count[1]; y++)
            for (int64_t z = first[2]; z < first[2] + count[2]; z++)
                visit(x, y, z, Frame(grid.box).at(x - first[0], y - first[1], z - first[2]),
                      waves[0][x] * waves[1][y] * waves[2][z]);
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t n = line.integer("--size", 64, 1, 8192, "cells along each axis");
    const int64_t steps = line.integer("--steps", 100, 0, 1000000000, "time steps");
    const std::string path = line.text("--picture", "FILE.ppm", "write the middle slice to a new file");
    const bool graph = line.flag("--graph", "on a device, replay the steps from a graph");
    line.finish("Solves the heat equation in a periodic cube, and compares with the exact discrete solution.");

    const Executor on(ctx, space);
    auto picture = path.empty() ? nullptr : std::make_unique<Picture>(path, n);
    hy_grid grid = hy_grid_of(3, std::vector<int64_t>(3, n).data(), 1);
    grid.periodic[0] = grid.periodic[1] = grid.periodic[2] = 1;
    HY_CHECK(hy_grid_split(&grid, rank_in(), ranks_in(), nullptr));
    hy_halo *halo = nullptr;
    hy_options options = hy_options_default();
    options.lockstep = graph ? HY_ON : HY_DEFAULT; // between nodes a graph needs NCCL, which needs this
    HY_CHECK(hy_halo_from_grid(ctx, MPI_COMM_WORLD, &grid, &options, &halo));

    std::vector<double> values(Frame(grid.box).points);
    visit_cells(grid, [&](int64_t, int64_t, int64_t, int64_t at, double initial) { values[at] = initial; });
    Array<double> u[2] = {{on, values}, {on, Frame(grid.box).points}};
    const double start = seconds_now();
    (graph ? evolve_from_graph : evolve)(on, halo, grid.box, steps, u);
    values = u[steps % 2].to_host();
    const double seconds = seconds_now() - start;
    HY_CHECK(hy_halo_destroy(halo));

    const double decay = std::pow(1 - 12 * rate * std::pow(std::sin(M_PI / static_cast<double>(n)), 2), steps);
    double error = 0;
    Checksum checksum;
    visit_cells(grid, [&](int64_t x, int64_t y, int64_t z, int64_t at, double initial) {
        error = std::isnan(values[at]) ? HUGE_VAL : std::max(error, std::abs(values[at] - decay * initial));
        checksum.add((x * n + y) * n + z, values[at]);
        if (picture && x == n / 2)
            picture->paint(y, z, values[at]);
    });
    error = over_ranks(MPI_MAX, error);
    if (picture)
        picture->write();

    on.report_shape();
    report("cells", n * n * n);
    report("steps", steps);
    report("seconds", over_ranks(MPI_MAX, seconds), 4);
    report("error", error, 4);
    report("checksum", checksum.over(MPI_COMM_WORLD));
    if (error > 1e-14 * static_cast<double>(steps + 1))
        throw Error("the field differs from the exact solution by more than rounding explains");
}

} // namespace heat

int main(int argc, char **argv) {
    return run(argc, argv, heat::program);
}
