#undef HALYARD_LINKED /* the library is to be compiled with this file's flags */
#include "fast_math.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

/* Linking with -ffast-math also makes the processor flush subnormals to zero, so the call runs that way too. */
hy_status hytest_fast_math_dot(hy_collective *coll, const hy_field *x, const hy_field *y, double *result) {
    const hy_team team = hy_team_of(0, 1);
#ifdef __SSE2__
    const unsigned flush_to_zero = 0x8040, before = _mm_getcsr();
    _mm_setcsr(before | flush_to_zero);
#endif
    const hy_status status = y ? hy_exact_dot(coll, team, x, y, result) : hy_exact_sum(coll, team, x, result);
#ifdef __SSE2__
    _mm_setcsr(before);
#endif
    return status;
}
