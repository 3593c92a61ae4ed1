/* Compiled by `headers` with OpenMP's offloading. */
#include <halyard/halyard.h>

int reserves_and_combines(hy_buffer buffer, double value) {
    int fits = 0;
#pragma omp target map(from : fits)
    {
        void *point = hy_buffer_reserve(&buffer, 1);
        fits = point != NULL;
        if (fits)
            hy_impl_combine(HY_MAX, HY_F64, point, point, &value, 1);
    }
    return fits;
}
