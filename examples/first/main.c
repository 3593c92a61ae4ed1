/* Each rank sends its value to the next one in a ring. */
#include <halyard/halyard.h>
#include <stdio.h>

int main(void) {
    hy_context *ctx;
    HY_CHECK(hy_context_create(NULL, &ctx)); /* starts MPI */
    int rank, ranks;
    if (MPI_Comm_rank(MPI_COMM_WORLD, &rank) || MPI_Comm_size(MPI_COMM_WORLD, &ranks))
        return 1;
    const int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;

    /* Point 0 goes to the right; point 1, the ghost, comes from the left. */
    const hy_link send = hy_link_range(right, 0, 1), recv = hy_link_range(left, 1, 1);
    hy_halo *halo;
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, NULL, &halo));

    double u[2] = {rank, -1};
    const hy_field field = hy_field_of(u, HY_F64, 2);
    HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    printf("ghost of rank %d: %g\n", rank, u[1]);

    HY_CHECK(hy_halo_destroy(halo));
    HY_CHECK(hy_context_destroy(ctx));
    return u[1] == left ? 0 : 1;
}
