/* Two blocks a rank between mirrors, with a velocity and a coordinate in each cell. */
#include "oracle.h"

static void expect_cell(const world *w, const double *got, int cell, int round) {
    const int cells = 4 * w->ranks, inside = cell < 0 ? 0 : cell < cells ? cell : cells - 1;
    expect_real(got[0], (cell == inside ? 1 : -1) * (100 * round + inside + 1), "a velocity");
    expect_real(got[1], cell + 0.5, "a coordinate");
}

PROGRAM(use_blocks, w) {
    const int64_t size = 4 * (int64_t)w->ranks, first = 4 * (int64_t)w->rank;
    hy_grid grid = hy_grid_of(1, &size, 1);
    grid.low_wall[0] = grid.high_wall[0] = HY_WALL_MIRROR_FACE;
    const hy_box boxes[2] = {{{first}, {2}}, {{first + 2}, {2}}};
    hy_halo *halo;
    HY_CHECK(hy_halo_from_blocks(w->ctx, MPI_COMM_WORLD, &grid, boxes, 2, NULL, &halo));

    double u[2][4][2];
    const hy_component roles[2] = {{HY_VECTOR, 0, 0, 0, 0}, {HY_COORDINATE, 0, 0, 0, (double)size}};
    hy_field blocks[2] = {hy_field_of(u[0], HY_F64, 4), hy_field_of(u[1], HY_F64, 4)};
    blocks[0].components = blocks[1].components = 2;
    hy_field field = hy_field_of_blocks(blocks, 2, HY_F64);
    field.roles = roles;

    for (int round = 0; round < ROUNDS; round++) {
        for (int k = 0; k < 4; k++) {
            u[k / 2][1 + k % 2][0] = 100 * round + 4 * w->rank + k + 1;
            u[k / 2][1 + k % 2][1] = 4 * w->rank + k + 0.5;
        }
        HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        for (int k = 0; k < 8; k++)
            expect_cell(w, u[k / 4][k % 4], 4 * w->rank + 2 * (k / 4) + k % 4 - 1, round);
    }
    HY_CHECK(hy_halo_destroy(halo));
}
