/* A halo from ids, run backwards: each rank owns one point, and has the next rank's as a ghost. */
#include "oracle.h"

#define ACCUMULATE(type, op)                                                                                           \
    for (int trial = 0; trial < trials(type, op); trial++) {                                                           \
        elements points = blank();                                                                                     \
        const hy_field field = hy_field_of(&points, type, 2);                                                          \
        set_operand(&points, 0, type, op, trial + w->rank, 0);                                                         \
        set_operand(&points, 1, type, op, trial + w->next, 1);                                                         \
        elements right = points;                                                                                       \
        HY_CHECK(hy_halo_accumulate(halo, hy_solo(), &field, 1, op));                                                  \
        set_reduction(&right, 0, type, op, trial + w->rank, 2);                                                        \
        expect_elements(&points, &right, type, op, trial + w->rank);                                                   \
    }
#define REPLACE(type) ACCUMULATE(type, HY_REPLACE)

PROGRAM(use_accumulate, w) {
    const int64_t ghost = w->next;
    hy_halo *halo;
    HY_CHECK(
        hy_halo_from_ids(w->ctx, MPI_COMM_WORLD, hy_ids_range(w->rank, 1), hy_ids_list(&ghost, 1), 1, NULL, &halo));
    EACH_REDUCTION(ACCUMULATE)
#ifndef TYPE
    EACH_TYPE(REPLACE)
#endif
    HY_CHECK(hy_halo_destroy(halo));
}
