/* The exact sums, from a file that is compiled with -ffast-math. A NULL `y` asks for the sum. */
#ifndef HYTEST_COLLECTIVE_FAST_MATH_H
#define HYTEST_COLLECTIVE_FAST_MATH_H

#include <halyard/halyard.h>

#ifdef __cplusplus
extern "C" {
#endif

hy_status hytest_fast_math_dot(hy_collective *coll, const hy_field *x, const hy_field *y, double *result);

#ifdef __cplusplus
}
#endif

#endif
