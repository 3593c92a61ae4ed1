/* Objects made in one mode work in the other. */
#include "calls.h"

static int works(const calls *one, const calls *other, int rank, int ranks) {
    const int left = (rank + ranks - 1) % ranks;
    const hy_link send = hy_link_range((rank + 1) % ranks, 0, 1), recv = hy_link_range(left, 1, 1);
    hy_context *ctx;
    hy_halo *halo;
    hy_collective *world;
    HY_CHECK(one->context_create(NULL, &ctx));
    HY_CHECK(other->halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, NULL, &halo));
    HY_CHECK(other->collective_create(ctx, MPI_COMM_WORLD, NULL, &world));

    double u[2] = {rank, -1};
    const hy_field field = hy_field_of(u, HY_F64, 2);
    HY_CHECK(one->halo_begin(halo, hy_solo(), &field, 1));
    HY_CHECK(other->halo_end(halo, hy_solo()));
    const double ghost = u[1];
    HY_CHECK(one->collective_begin(world, hy_solo(), hy_allreduce(HY_SUM), &field, NULL, 1));
    HY_CHECK(other->collective_end(world, hy_solo()));

    HY_CHECK(one->collective_destroy(world));
    HY_CHECK(one->halo_destroy(halo));
    HY_CHECK(other->context_destroy(ctx));
    return ghost == left && 2 * u[0] == ranks * (ranks - 1);
}

int main(void) {
    int rank, ranks;
    if (MPI_Init(NULL, NULL) || MPI_Comm_rank(MPI_COMM_WORLD, &rank) || MPI_Comm_size(MPI_COMM_WORLD, &ranks))
        return 1;
    const int right = works(&linked, &header_only, rank, ranks) + works(&header_only, &linked, rank, ranks);
    return MPI_Finalize() || right != 2;
}
