/* One item of two values goes round the ring, by both reaches in turn. */
#include "oracle.h"

PROGRAM(use_migrate, w) {
    const hy_link link = hy_link_range(w->next, 0, 0);
    hy_halo *halo;
    HY_CHECK(hy_halo_from_sends(w->ctx, MPI_COMM_WORLD, &link, 1, 0, NULL, &halo));

    double values[2] = {0.5, w->rank + 1.0};
    const int64_t offsets[2] = {0, 2};
    hy_field field = hy_field_of(values, HY_F64, 1);
    field.offsets = offsets;
    field.values = 2;
    for (int round = 1; round <= ROUNDS; round++) {
        hy_arrivals arrivals;
        HY_CHECK(hy_halo_migrate(halo, hy_solo(), &field, 1, &w->next, round % 2 ? HY_NEIGHBOURS : HY_ANY_RANK));
        HY_CHECK(hy_halo_arrivals(halo, &arrivals));
        field = arrivals.fields[0];
        expect_integer(arrivals.count, 1, "the items");
        expect_integer(field.offsets[1], 2, "an item's size");
        expect_real(((const double *)field.data)[1], (w->rank + round * (w->ranks - 1)) % w->ranks + 1, "an item");
    }
    HY_CHECK(hy_halo_destroy(halo));
}
