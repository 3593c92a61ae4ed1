/* A field of one element, reduced in place. */
#include "oracle.h"

#define REDUCE(type, op)                                                                                               \
    for (int trial = 0; trial < trials(type, op); trial++) {                                                           \
        elements mine = blank(), right = blank();                                                                      \
        const hy_field field = hy_field_of(&mine, type, 1);                                                            \
        set_operand(&mine, 0, type, op, trial, w->rank);                                                               \
        HY_CHECK(hy_collective_exchange(w->coll, hy_solo(), hy_allreduce(op), &field, NULL, 1));                       \
        set_reduction(&right, 0, type, op, trial, w->ranks);                                                           \
        expect_elements(&mine, &right, type, op, trial);                                                               \
    }

PROGRAM(use_allreduce, w) {
    EACH_REDUCTION(REDUCE)
}
