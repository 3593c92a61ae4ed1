/* A periodic grid with corners, in an array from the shared space, exchanged in phases by a team. */
#include "oracle.h"

enum { NX = 3, NY = 4, NZ = 9, POINTS = (NX + 2) * (NY + 2) * (NZ + 2) };

typedef double plane[NY + 2][NZ + 2];

/* The value of the cell that point (i, j, k) of this rank's array holds or mirrors. */
static double cell(const world *w, int round, int i, int j, int k) {
    const int x = (w->rank * NX + i - 1 + w->ranks * NX) % (w->ranks * NX);
    return 1000 * round + (x * NY + (j - 1 + NY) % NY) * NZ + (k - 1 + NZ) % NZ;
}

PROGRAM(use_grid, w) {
    const int64_t size[3] = {NX * w->ranks, NY, NZ};
    const int parts[3] = {0, 1, 1};
    hy_grid grid = hy_grid_of(3, size, 1);
    grid.corners = grid.periodic[0] = grid.periodic[1] = grid.periodic[2] = 1;
    HY_CHECK(hy_grid_split(&grid, w->rank, w->ranks, parts));
    hy_halo *halo;
    HY_CHECK(hy_halo_from_grid(w->ctx, MPI_COMM_WORLD, &grid, NULL, &halo));

    hy_space *space = hy_space_shared(w->ctx);
    void *block;
    HY_CHECK(hy_space_alloc(space, POINTS * sizeof(double), HY_NO_STREAM, &block));
    plane *u = (plane *)block;
    hy_field field = hy_field_of(u, HY_F64, POINTS);
    field.space = space;

    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 1; i <= NX; i++)
            for (int j = 1; j <= NY; j++)
                for (int k = 1; k <= NZ; k++)
                    u[i][j][k] = cell(w, round, i, j, k);
#pragma omp parallel
        {
            HY_CHECK(hy_halo_begin(halo, hy_omp_team(), &field, 1));
            HY_CHECK(hy_halo_end(halo, hy_omp_team()));
        }
        for (int i = 0; i < NX + 2; i++)
            for (int j = 0; j < NY + 2; j++)
                for (int k = 0; k < NZ + 2; k++)
                    expect_real(u[i][j][k], cell(w, round, i, j, k), "a point of the grid");
    }

    HY_CHECK(hy_halo_destroy(halo));
    HY_CHECK(hy_space_free(space, block, HY_NO_STREAM));
}
