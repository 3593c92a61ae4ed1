/* Exact sums, on terms that any rounding, overflow or flushing to zero on the way would spoil. */
#include "oracle.h"

#include <string.h>

static double sum_of(const world *w, double term) {
    const hy_field x = hy_field_of(&term, HY_F64, 1);
    double sum;
    HY_CHECK(hy_exact_sum(w->coll, hy_solo(), &x, &sum));
    return sum;
}

static int is_nan(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits << 1 > UINT64_C(0x7ff) << 53;
}

PROGRAM(use_exact, w) {
    const uint64_t sign = UINT64_C(1) << 63, infinity = UINT64_C(0x7ff) << 52;

    /* Two ranks make a tie, which goes to the even neighbour; a third breaks it. */
    const double term = w->rank == 0 ? 0x1p53 : w->rank == 1 ? 1 : 0x1p-60;
    expect_real(sum_of(w, term), w->ranks == 2 ? 0x1p53 : 0x1.0000000000001p53, "a sum near a tie");
    expect_real(sum_of(w, real_of_bits(3)), real_of_bits(3 * (uint64_t)w->ranks), "a sum of subnormals");
    expect_real(sum_of(w, real_of_bits(sign)), real_of_bits(0), "a sum of negative zeros");
    expect_real(sum_of(w, 0x1p1023), real_of_bits(infinity), "a sum that is too large");
    expect_integer(is_nan(sum_of(w, real_of_bits(w->rank == 0 ? sign | infinity : infinity))), 1,
                   "whether infinities of both signs give NaN");

    double x[4] = {0x1p600, 0x1.00000004p0, -0x1p600, -1}, y[4] = {0x1p600, 0x1.fffffff8p-1, 0x1p600, 1}, dot;
    const hy_field left = hy_field_of(x, HY_F64, 4), right = hy_field_of(y, HY_F64, 4);
    HY_CHECK(hy_exact_dot(w->coll, hy_solo(), &left, &right, &dot));
    expect_real(dot, -0x1p-60 * w->ranks, "a dot product that cancels");
}
