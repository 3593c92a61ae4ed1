/* What halyard.F90 needs of C: communicators, the inline functions, and a way to abort. Only halyard.c includes this.
 */
#ifndef HALYARD_DETAIL_FORTRAN_CALLS_H
#define HALYARD_DETAIL_FORTRAN_CALLS_H

#include "vendor.h"

/* `call` names the subroutine. */
HY_API void hy_impl_fortran_conclude(hy_status status, const char *call, int *stat) {
    if (stat)
        *stat = (int)status;
    else if (status != HY_OK)
        hy_impl_abort(status, call, NULL, 0);
}

/* The team is the program's, whether or not the library was compiled with OpenMP. Both are NULL in a program without.
 */
#ifndef _OPENMP
HY_IMPL_EXTERN int omp_get_thread_num(void) __attribute__((weak));
HY_IMPL_EXTERN int omp_get_num_threads(void) __attribute__((weak));
#endif

HY_API hy_team hy_impl_fortran_omp_team(void) {
#ifndef _OPENMP
    if (!omp_get_thread_num || !omp_get_num_threads)
        return hy_team_of(0, 1);
#endif
    return hy_team_of(omp_get_thread_num(), omp_get_num_threads());
}

/* The first point, counted from 1; or 0. */
HY_API int64_t hy_impl_fortran_buffer_reserve(const hy_buffer *buffer, int64_t count) {
    const char *first = (const char *)hy_buffer_reserve(buffer, count);
    return first ? (first - (const char *)buffer->data) / buffer->point_bytes + 1 : 0;
}

/* A communicator of mpi_f08 is its integer handle and nothing else. */
#define HY_IMPL_UNWRAP(...) __VA_ARGS__
#define HY_IMPL_WITH_COMM(name, parameters, arguments)                                                                 \
    HY_API hy_status hy_impl_fortran_##name(hy_context *ctx, const MPI_Fint *comm, HY_IMPL_UNWRAP parameters) {        \
        return hy_##name(ctx, MPI_Comm_f2c(*comm), HY_IMPL_UNWRAP arguments);                                          \
    }

/* clang-format off */
HY_IMPL_WITH_COMM(context_survey, (hy_survey *out), (out))
HY_IMPL_WITH_COMM(collective_create, (const hy_options *options, hy_collective **out), (options, out))
HY_IMPL_WITH_COMM(halo_from_links,
    (const hy_link *sends, int nsends, const hy_link *recvs, int nrecvs, const hy_options *options, hy_halo **out),
    (sends, nsends, recvs, nrecvs, options, out))
HY_IMPL_WITH_COMM(halo_from_sends,
    (const hy_link *links, int count, int64_t first_ghost, const hy_options *options, hy_halo **out),
    (links, count, first_ghost, options, out))
HY_IMPL_WITH_COMM(halo_from_receives,
    (const hy_link *links, int count, int64_t first_ghost, const hy_options *options, hy_halo **out),
    (links, count, first_ghost, options, out))
HY_IMPL_WITH_COMM(halo_from_ids,
    (hy_ids owned, hy_ids ghosts, int64_t first_ghost, const hy_options *options, hy_halo **out),
    (owned, ghosts, first_ghost, options, out))
HY_IMPL_WITH_COMM(halo_from_shared_ids, (hy_ids ids, const hy_options *options, hy_halo **out), (ids, options, out))
HY_IMPL_WITH_COMM(halo_from_grid, (const hy_grid *grid, const hy_options *options, hy_halo **out), (grid, options, out))
HY_IMPL_WITH_COMM(halo_from_blocks,
    (const hy_grid *grid, const hy_box *boxes, int nboxes, const hy_options *options, hy_halo **out),
    (grid, boxes, nboxes, options, out))
HY_IMPL_WITH_COMM(halo_from_patches,
    (const hy_grid *grid, const hy_patch *owned, int nowned, const hy_patch *wanted, int nwanted,
     const hy_options *options, hy_halo **out),
    (grid, owned, nowned, wanted, nwanted, options, out))
/* clang-format on */

#undef HY_IMPL_WITH_COMM
#undef HY_IMPL_UNWRAP

#endif
