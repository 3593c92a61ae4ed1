/* Usage: round ROUNDS ARRAYS. Exchanges 256 bytes, gathered from a list, with the other of two ranks, on so many
 * arrays in turn. Only what `measured` calls is counted. The ranks take turns, so no round ever waits. */
#include <halyard/halyard.h>
#include <stdlib.h>

enum { POINTS = 32, LENGTH = 4 * POINTS, MOST_ARRAYS = 30, WARM_UP = 2 * MOST_ARRAYS };

static double arrays[MOST_ARRAYS][LENGTH];

__attribute__((noinline)) static hy_status measured(hy_halo *halo, const hy_field *field) {
    return hy_halo_exchange(halo, hy_solo(), field, 1);
}

int main(int argc, char **argv) {
    hy_context *ctx = NULL;
    hy_halo *halo = NULL;
    int32_t indices[POINTS];
    int rank = 0, wrong = 0;
    const long rounds = argc == 3 ? strtol(argv[1], NULL, 10) : 0, in_turn = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (in_turn < 1 || in_turn > MOST_ARRAYS)
        return 2;
    HY_CHECK(hy_context_create(NULL, &ctx));
    if (MPI_Comm_rank(MPI_COMM_WORLD, &rank) != MPI_SUCCESS)
        return 1;
    for (int k = 0; k < POINTS; ++k)
        indices[k] = 3 * k;
    const hy_link send = hy_link_32(!rank, indices, POINTS), recv = hy_link_range(!rank, LENGTH - POINTS, POINTS);
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, NULL, &halo));
    for (long round = -WARM_UP; round < rounds; ++round) {
        double *u = arrays[(round + WARM_UP) % in_turn];
        const hy_field field = hy_field_of(u, HY_F64, LENGTH);
        u[0] = (double)round;
        if (rank == 1)
            HY_CHECK(hy_halo_begin(halo, hy_solo(), &field, 1));
        if (MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS)
            return 1;
        if (rank == 1)
            HY_CHECK(hy_halo_end(halo, hy_solo()));
        else
            HY_CHECK(round < 0 ? hy_halo_exchange(halo, hy_solo(), &field, 1) : measured(halo, &field));
        wrong |= u[LENGTH - POINTS] != (double)round;
    }
    HY_CHECK(hy_halo_destroy(halo));
    HY_CHECK(hy_context_destroy(ctx));
    return wrong;
}
