/* One value from every thread of every rank. */
#include "oracle.h"

#define REDUCE(type, op)                                                                                               \
    for (int trial = 0; trial < trials(type, op); trial++) {                                                           \
        elements mine = blank(), right = blank();                                                                      \
        set_operand(&mine, 0, type, op, trial, w->rank *team.size + team.thread);                                      \
        HY_CHECK(hy_allreduce_partials(w->coll, team, &mine, &mine, 1, type, op));                                     \
        set_reduction(&right, 0, type, op, trial, w->ranks *team.size);                                                \
        expect_elements(&mine, &right, type, op, trial);                                                               \
    }

PROGRAM(use_partials, w) {
#pragma omp parallel
    {
        const hy_team team = hy_omp_team();
        EACH_REDUCTION(REDUCE)
    }
}
