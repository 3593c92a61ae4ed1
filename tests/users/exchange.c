/* A ring of links: point 0 goes to point 1 of the next rank. */
#include "oracle.h"

#define EXCHANGE(type)                                                                                                 \
    for (int trial = 0; trial < ROUNDS; trial++) {                                                                     \
        elements points = blank();                                                                                     \
        const hy_field field = hy_field_of(&points, type, 2);                                                          \
        set_operand(&points, 0, type, HY_REPLACE, trial, w->rank);                                                     \
        elements right = points;                                                                                       \
        HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));                                                        \
        set_operand(&right, 1, type, HY_REPLACE, trial, w->previous);                                                  \
        expect_elements(&points, &right, type, HY_REPLACE, trial);                                                     \
    }

PROGRAM(use_exchange, w) {
    const int32_t sent = 0;
    const hy_link send = hy_link_32(w->next, &sent, 1), recv = hy_link_range(w->previous, 1, 1);
    hy_halo *halo;
    HY_CHECK(hy_halo_from_links(w->ctx, MPI_COMM_WORLD, &send, 1, &recv, 1, NULL, &halo));
    EACH_TYPE(EXCHANGE)
    HY_CHECK(hy_halo_destroy(halo));
}
