/* The other collectives, in phases: from the user's arrays, and from a buffer that the collective lends. */
#include "oracle.h"

static void run(const world *w, hy_operation operation, hy_field input, hy_field result) {
    HY_CHECK(hy_collective_begin(w->coll, hy_solo(), operation, &input, &result, 1));
    HY_CHECK(hy_collective_end(w->coll, hy_solo()));
}

static void move_and_reduce(const world *w, int round) {
    double mine = 100 * round + w->rank + 1, one = -1, each[MOST_RANKS], all[MOST_RANKS];
    const hy_field input = hy_field_of(&mine, HY_F64, 1), whole = hy_field_of(all, HY_F64, w->ranks);

    run(w, hy_broadcast(1), input, hy_field_of(&one, HY_F64, 1));
    expect_real(one, 100 * round + 2, "the broadcast");

    const int sum = 100 * round * w->ranks + w->ranks * (w->ranks + 1) / 2;
    run(w, hy_reduce(HY_SUM, 0), input, hy_field_of(&one, HY_F64, 1));
    expect_real(one, w->rank == 0 ? sum : 100 * round + 2, "the result of the reduce");

    run(w, hy_allgather(NULL), input, whole);
    for (int r = 0; r < w->ranks; r++) {
        expect_real(all[r], 100 * round + r + 1, "a gathered value");
        each[r] = mine + 10 * r;
    }

    run(w, hy_alltoall(NULL, NULL), hy_field_of(each, HY_F64, w->ranks), whole);
    for (int r = 0; r < w->ranks; r++)
        expect_real(all[r], 100 * round + r + 1 + 10 * w->rank, "a value from the all-to-all");
}

static void fill_and_scatter(const world *w, int round) {
    const hy_field like = hy_field_of(NULL, HY_F64, w->ranks);
    hy_buffer buffer;
    HY_CHECK(hy_collective_open(w->coll, hy_solo(), hy_reduce_scatter(HY_SUM, NULL), &like, NULL, 1));
    HY_CHECK(hy_collective_send_buffer(w->coll, &buffer));
    for (int r = 0; r < w->ranks; r++)
        ((double *)buffer.data)[r] = (round + r + 1) * (w->rank + 1);
    HY_CHECK(hy_collective_contribute(w->coll, 1, NULL));
    HY_CHECK(hy_collective_end(w->coll, hy_solo()));
    HY_CHECK(hy_collective_received(w->coll, &buffer));
    const int sum = (round + w->rank + 1) * w->ranks * (w->ranks + 1) / 2;
    expect_integer(buffer.count, 1, "the length of the block");
    expect_real(*(const double *)buffer.data, sum, "the block");
}

PROGRAM(use_phases, w) {
    for (int round = 0; round < ROUNDS; round++) {
        move_and_reduce(w, round);
        fill_and_scatter(w, round);
    }
}
