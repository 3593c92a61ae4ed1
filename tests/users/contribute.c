/* Threads contribute one point at a time. Three of them go to the next rank. */
#include "oracle.h"

enum { OWNED = 6, SENT = 3 };

PROGRAM(use_contribute, w) {
    const int64_t sent[SENT] = {5, 0, 2};
    const hy_link send = hy_link_64(w->next, sent, SENT), recv = hy_link_range(w->previous, OWNED, SENT);
    hy_halo *halo;
    HY_CHECK(hy_halo_from_links(w->ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, NULL, &halo));

    double u[OWNED + SENT] = {0};
    const hy_field field = hy_field_of(u, HY_F64, OWNED + SENT);
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp parallel
        {
            HY_CHECK(hy_halo_open(halo, hy_omp_team(), &field, 1, OWNED));
#pragma omp for nowait
            for (int i = 0; i < OWNED; i++) {
                u[i] = 100 * round + 10 * w->rank + i + 1;
                HY_CHECK(hy_halo_contribute(halo, i, 1, NULL));
            }
            HY_CHECK(hy_halo_end(halo, hy_omp_team()));
        }
        for (int k = 0; k < SENT; k++)
            expect_real(u[OWNED + k], (double)(100 * round + 10 * w->previous + sent[k] + 1), "a ghost");
    }
    HY_CHECK(hy_halo_destroy(halo));
}
