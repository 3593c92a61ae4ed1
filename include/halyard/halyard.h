/* Halyard: halo and collective buffers for solvers that mix MPI, threads and GPUs.
 *
 *     hy_context *ctx;
 *     hy_halo *halo;
 *     HY_CHECK(hy_context_create(NULL, &ctx));
 *     HY_CHECK(hy_halo_from_links(ctx, comm, sends, nsends, recvs, nrecvs, NULL, &halo));
 *
 *     hy_field u = hy_field_of(values, HY_F64, points);
 *     HY_CHECK(hy_halo_exchange(halo, hy_solo(), &u, 1));
 *
 *     HY_CHECK(hy_halo_destroy(halo));
 *     HY_CHECK(hy_context_destroy(ctx));
 *
 * The headers below are the reference. Each declaration says who calls it:
 *
 *     Collective   every rank of the communicator, from one thread each.
 *     Team         every thread of a team, with equal arguments, on every rank that takes part.
 *     Local        one thread; no other rank is involved.
 *
 * With HALYARD_LINKED defined the headers only declare, and the program compiles halyard.c once.
 *
 * Names that start with hy_impl_ or HY_IMPL_, and the folder detail/, are private.
 * Opt-in headers: cuda.h, hip.h, nccl.h, rccl.h, nvtx.h, roctx.h, kokkos.hpp. */
#ifndef HALYARD_HALYARD_H
#define HALYARD_HALYARD_H

#include "collective.h"
#include "context.h"
#include "field.h"
#include "grid.h"
#include "halo.h"
#include "options.h"
#include "report.h"
#include "space.h"
#include "status.h"
#include "team.h"
#include "version.h"

#endif
