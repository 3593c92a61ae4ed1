// halyard-sphere: smooths a wind on a cubed sphere. Each cell holds the wind along its own panel's two axes, so across
// an edge of the cube the components swap and change sign. Halyard does that, given the components' roles.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"
#include "cube.hpp"

using namespace example;

namespace sphere {

// A tile's array is wind[rows + 2][columns + 2][2]. The first index of a cell is its component.
ANYWHERE void smooth(int64_t c, int64_t i, int64_t j, int64_t columns, const double *wind, double *next) {
    const int64_t row = 2 * (columns + 2), at = (i + 1) * row + 2 * (j + 1) + c;
    next[at] = wind[at] + 0.125 * (wind[at - row] + wind[at + row] + wind[at - 2] + wind[at + 2] - 4 * wind[at]);
}

// A rotation about a tilted axis: its component along the panel's `axis`, at a cell that may lie beyond the panel's
// edge. Panels are flat here, and such a cell lies where the panel would be if it were bent over that edge.
double rotation(int64_t panel, int64_t n, std::array<int64_t, 3> cell, int axis) {
    std::array<double, 3> place{}, heading{};
    const auto add = [](std::array<double, 3> &to, Direction direction, double length) {
        to[std::abs(direction) - 1] += direction < 0 ? -length : length;
    };
    const std::array<Direction, 3> &own = panels[panel];
    add(place, own[0], 1);
    for (int a = 1; a < 3; a++) {
        const double x = static_cast<double>(2 * cell[a] + 1 - n) / static_cast<double>(n),
                     flat = std::clamp(x, -1.0, 1.0);
        add(place, own[a], flat);
        add(place, own[0], -std::abs(x - flat));
        if (a == axis)
            add(heading, x == flat ? own[a] : own[0], x == flat ? 1 : -flat);
    }
    const std::array<double, 3> pole{0.25, -0.5, 1};
    double along = 0;
    for (int a = 0; a < 3; a++)
        along += heading[a] * (pole[(a + 1) % 3] * place[(a + 2) % 3] - pole[(a + 2) % 3] * place[(a + 1) % 3]);
    return along;
}

// Calls visit(number's global id, its place in the array, initial value, whether it is a ghost). Leaves out the
// corners.
template <class Visit>
void visit_numbers(const hy_box &box, int64_t n, Visit visit) {
    for (int64_t i = -1, at = 0; i <= box.count[1]; i++) {
        for (int64_t j = -1; j <= box.count[2]; j++, at += 2) {
            const int outside = (i < 0 || i == box.count[1] ? 1 : 0) + (j < 0 || j == box.count[2] ? 1 : 0);
            const std::array<int64_t, 3> cell{box.first[0], box.first[1] + i, box.first[2] + j};
            for (int c = 0; c < 2 && outside < 2; c++)
                visit(((cell[0] * n + cell[1]) * n + cell[2]) * 2 + c, at + c, rotation(cell[0], n, cell, 1 + c),
                      outside > 0);
        }
    }
}

void fill_ghosts(hy_halo *halo, const std::vector<Array<double>> &wind) {
    static const hy_component roles[] = {{HY_VECTOR, 1, 0, 0, 0}, {HY_VECTOR, 2, 0, 0, 0}};
    std::vector<hy_field> arrays;
    for (const Array<double> &array : wind) {
        hy_field &tile = arrays.emplace_back(array.field(HY_F64));
        tile.components = 2;
        tile.points /= 2;
    }
    hy_field field = hy_field_of_blocks(arrays.data(), static_cast<int>(arrays.size()), HY_F64);
    field.roles = roles;
    HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t n = line.integer("--size", 48, 2, 8192, "cells along each edge of the cube");
    const int64_t steps = line.integer("--steps", 100, 0, 1000000000, "time steps");
    line.finish("Smooths a vector field on a cubed sphere, and checks its first ghosts against the geometry.");

    // Each panel is cut into 2 x 2 tiles, and each rank takes a run of those.
    const Executor on(ctx, space);
    const int64_t size[3] = {6, n, n};
    const hy_grid grid = hy_grid_of(3, size, 0);
    std::vector<hy_patch> owned, wanted;
    std::vector<Array<double>> wind, next;
    const Range tiles = Range{0, 24}.part(rank_in(), ranks_in());
    for (int64_t tile = tiles.first; tile < tiles.last; tile++) {
        const Range rows = Range{0, n}.part(tile / 2 % 2, 2), columns = Range{0, n}.part(tile % 2, 2);
        const hy_box box{{tile / 4, rows.first, columns.first}, {1, rows.size(), columns.size()}};
        owned.push_back({box, static_cast<int>(owned.size()), {}, {}});
        want_frame(owned.back(), n, wanted);
        std::vector<double> values(2 * (rows.size() + 2) * (columns.size() + 2));
        visit_numbers(box, n,
                      [&](int64_t, int64_t at, double initial, bool ghost) { values[at] = ghost ? NAN : initial; });
        wind.emplace_back(on, values);
        next.emplace_back(on, values);
    }
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_patches(ctx, MPI_COMM_WORLD, &grid, owned.data(), static_cast<int>(owned.size()),
                                  wanted.data(), static_cast<int>(wanted.size()), nullptr, &halo));

    int64_t wrong = 0;
    fill_ghosts(halo, wind);
    for (const hy_patch &tile : owned) {
        const std::vector<double> values = wind[tile.block].to_host();
        visit_numbers(tile.box, n, [&](int64_t, int64_t at, double initial, bool) {
            wrong += std::abs(values[at] - initial) < 1e-14 ? 0 : 1;
        });
    }
    for (int64_t step = 0; step < steps; step++) {
#pragma omp parallel for if (on.on_host())
        for (size_t k = 0; k < owned.size(); k++) {
            const int64_t *count = owned[k].box.count;
            for_each_cell<smooth>(on, {{0, 0, 0}, {2, count[1], count[2]}}, count[2], wind[k].data(), next[k].data());
        }
        std::swap(wind, next);
        fill_ghosts(halo, wind);
    }

    Checksum checksum;
    for (const hy_patch &tile : owned) {
        const std::vector<double> values = wind[tile.block].to_host();
        visit_numbers(tile.box, n, [&](int64_t id, int64_t at, double, bool ghost) {
            if (!ghost)
                checksum.add(id, values[at]);
        });
    }
    HY_CHECK(hy_halo_destroy(halo));
    on.report_shape();
    report("cells", 6 * n * n);
    report("checksum", checksum.over(MPI_COMM_WORLD));
    report_wrong(wrong, "ghosts");
}

} // namespace sphere

int main(int argc, char **argv) {
    return run(argc, argv, sphere::program);
}
