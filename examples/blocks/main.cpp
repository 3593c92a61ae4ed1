// halyard-blocks: heat spreads through a room with insulated walls. The room is cut into blocks, each in its own array,
// and the blocks are dealt out to the ranks afresh as the run goes on.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"

using namespace example;

namespace blocks {

ANYWHERE void diffuse(int64_t i, int64_t j, int64_t k, int64_t edge, const double *u, double *next) {
    const int64_t row = edge + 2, plane = row * row, c = (i + 1) * plane + (j + 1) * row + k + 1;
    next[c] = u[c] + 0.125 * (u[c - plane] + u[c + plane] + u[c - row] + u[c + row] + u[c - 1] + u[c + 1] - 6 * u[c]);
}

// One rank's blocks. Each array has a frame of one layer.
struct Share {
    std::vector<hy_box> boxes;
    std::vector<Array<double>> arrays;

    // Deal number `deal` of a cube of blocks. A solver would weigh them; here chance decides.
    Share(const Executor &on, int64_t along, int64_t edge, int64_t deal) {
        for (int64_t b = 0; b < along * along * along; b++) {
            if (random_below(ranks_in(), deal << 32 | b) != rank_in())
                continue;
            boxes.push_back(
                {{b / along / along * edge, b / along % along * edge, b % along * edge}, {edge, edge, edge}});
            arrays.emplace_back(on, (edge + 2) * (edge + 2) * (edge + 2));
        }
    }

    // Appends the arrays to `fields`, and returns their cells as patches of those.
    std::vector<hy_patch> describe(std::vector<hy_field> &fields) const {
        std::vector<hy_patch> patches;
        for (size_t b = 0; b < boxes.size(); b++) {
            patches.push_back({boxes[b], static_cast<int>(fields.size()), {1, 1, 1}, {}});
            hy_field &field = fields.emplace_back(arrays[b].field(HY_F64));
            std::fill_n(field.extents, 3, boxes[b].count[0] + 2);
        }
        return patches;
    }
};

// Moves the cells from the old owners' arrays into the new ones'.
void move(hy_context *ctx, const hy_grid &grid, const Share &from, const Share &to) {
    std::vector<hy_field> arrays;
    const std::vector<hy_patch> owned = from.describe(arrays), wanted = to.describe(arrays);
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_patches(ctx, MPI_COMM_WORLD, &grid, owned.data(), static_cast<int>(owned.size()),
                                  wanted.data(), static_cast<int>(wanted.size()), nullptr, &halo));
    const hy_field field = hy_field_of_blocks(arrays.data(), static_cast<int>(arrays.size()), HY_F64);
    HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    HY_CHECK(hy_halo_destroy(halo));
}

void evolve(hy_context *ctx, const Executor &on, const hy_grid &grid, Share &now, Share next, int64_t steps) {
    const int count = static_cast<int>(now.boxes.size());
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_blocks(ctx, MPI_COMM_WORLD, &grid, now.boxes.data(), count, nullptr, &halo));
    for (int64_t step = 0; step < steps; step++) {
        std::vector<hy_field> arrays;
        for (const Array<double> &array : now.arrays)
            arrays.push_back(array.field(HY_F64));
        const hy_field u = hy_field_of_blocks(arrays.data(), count, HY_F64);
#pragma omp parallel if (on.on_host())
        {
            HY_CHECK(hy_halo_exchange(halo, hy_omp_team(), &u, 1));
            const Range mine = my_share({0, count});
            for (int64_t b = mine.first; b < mine.last; b++) {
                const int64_t edge = now.boxes[b].count[0];
                for_each_cell<diffuse>(on, {{0, 0, 0}, {edge, edge, edge}}, edge, now.arrays[b].data(),
                                       next.arrays[b].data());
            }
        }
        std::swap(now, next);
    }
    HY_CHECK(hy_halo_destroy(halo));
}

// Calls visit(global cell, its place in the array, initial value). The initial field is a product of cosines, which a
// step between mirrors only scales.
template <class Visit>
void visit_cells(const hy_box &box, int64_t n, Visit visit) {
    const int64_t edge = box.count[0];
    const auto wave = [&](int64_t x) {
        return std::cos(M_PI * (static_cast<double>(x) + 0.5) / static_cast<double>(n));
    };
    for (int64_t c = 0; c < edge * edge * edge; c++) {
        const int64_t i = c / edge / edge, j = c / edge % edge, k = c % edge;
        const int64_t x = box.first[0] + i, y = box.first[1] + j, z = box.first[2] + k;
        visit((x * n + y) * n + z, ((i + 1) * (edge + 2) + j + 1) * (edge + 2) + k + 1, wave(x) * wave(y) * wave(z));
    }
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t along = line.integer("--blocks", 6, 1, 100, "blocks along each axis");
    const int64_t edge = line.integer("--edge", 8, 1, 512, "cells along each axis of a block");
    const int64_t deals = line.integer("--deals", 5, 1, 1000000, "times that the blocks are dealt out");
    const int64_t steps = line.integer("--steps", 20, 0, 1000000000, "time steps after each deal");
    line.finish("Solves the heat equation on blocks that move between ranks, and compares with the exact solution.");

    const Executor on(ctx, space);
    const int64_t n = along * edge, size[3] = {n, n, n};
    hy_grid grid = hy_grid_of(3, size, 1);
    for (int axis = 0; axis < 3; axis++)
        grid.low_wall[axis] = grid.high_wall[axis] = HY_WALL_MIRROR_FACE;

    Share share(on, along, edge, 0);
    for (size_t b = 0; b < share.boxes.size(); b++) {
        std::vector<double> values(share.arrays[b].size());
        visit_cells(share.boxes[b], n, [&](int64_t, int64_t at, double initial) { values[at] = initial; });
        share.arrays[b] = Array<double>(on, values);
    }
    for (int64_t deal = 1; deal <= deals; deal++) {
        Share dealt(on, along, edge, deal);
        move(ctx, grid, share, dealt);
        share = std::move(dealt);
        evolve(ctx, on, grid, share, Share(on, along, edge, deal), steps);
    }

    const double decay = std::pow(1 - 1.5 * std::pow(std::sin(M_PI / 2 / static_cast<double>(n)), 2), deals * steps);
    Checksum checksum;
    int64_t wrong = 0;
    for (size_t b = 0; b < share.boxes.size(); b++) {
        const std::vector<double> values = share.arrays[b].to_host();
        visit_cells(share.boxes[b], n, [&](int64_t cell, int64_t at, double initial) {
            wrong += std::abs(values[at] - decay * initial) <= 1e-14 * static_cast<double>(deals * steps + 1) ? 0 : 1;
            checksum.add(cell, values[at]);
        });
    }
    on.report_shape();
    report("blocks", along * along * along);
    report("checksum", checksum.over(MPI_COMM_WORLD));
    report_wrong(wrong, "cells");
}

} // namespace blocks

int main(int argc, char **argv) {
    return run(argc, argv, blocks::program);
}
