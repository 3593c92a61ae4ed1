/* A buffer filled by hand, with a count that changes from round to round and is sometimes 0. */
#include "oracle.h"

PROGRAM(use_buffers, w) {
    const hy_link send = hy_link_range(w->next, 0, 0), recv = hy_link_range(w->previous, 0, 0);
    hy_halo *halo;
    HY_CHECK(hy_halo_from_links(w->ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, NULL, &halo));

    const hy_field like = hy_field_of(NULL, HY_F64, 0);
    const int64_t capacity = 3;
    for (int round = 0; round < ROUNDS; round++) {
        hy_buffer buffer;
        HY_CHECK(hy_halo_open_buffers(halo, hy_solo(), &like, &capacity, 1));
        HY_CHECK(hy_halo_send_buffer(halo, 0, &buffer));
        for (int i = 0; i < (round + w->rank) % 4; i++) {
            double *slot = (double *)hy_buffer_reserve(&buffer, 1);
            if (slot)
                *slot = 100 * round + 10 * w->rank + i + 1;
        }
        HY_CHECK(hy_halo_contribute(halo, 0, 1, NULL));
        HY_CHECK(hy_halo_end(halo, hy_solo()));

        HY_CHECK(hy_halo_received(halo, 0, &buffer));
        expect_integer(buffer.count, (round + w->previous) % 4, "the count");
        for (int i = 0; i < buffer.count; i++)
            expect_real(((const double *)buffer.data)[i], 100 * round + 10 * w->previous + i + 1, "a value");
    }
    HY_CHECK(hy_halo_destroy(halo));
}
