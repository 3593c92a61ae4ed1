/* Collectives: reductions and gathers over a communicator, with the verbs, fields and teams of halos.
 *
 * A collective has one round in flight. All ranks begin the rounds of a communicator in the same order, and in the
 * same form: blocking on all ranks or on none, with inputs on a device on all ranks or on none. Rounds may be filled
 * and ended in any order. Results do not depend on the order of arrival.
 *
 * Every round compares the ranks' arguments. A begin or open that fails is still followed by end.
 *
 * | What happens            | Status here     | On other ranks  | What was sent  | Result arrays | Call next          |
 * |-------------------------|-----------------|-----------------|----------------|---------------|--------------------|
 * | Main thread is absent   | HY_ERR_THREAD   | They wait       | Nothing        | Unchanged     | The same, with it  |
 * | Ranks disagree          | HY_ERR_MISMATCH | HY_ERR_MISMATCH | The arguments  | Unchanged     | The next round     |
 * | A rank's call fails     | Its own         | HY_ERR_PEER     | The failure    | Unchanged     | The next round     |
 * | Either, in early rounds | As above        | As above        | Data too       | See below     | Destroy, all ranks |
 * | The deadline passes     | HY_ERR_TIMEOUT  | HY_ERR_PEER     | Any part       | Undefined     | Destroy, all ranks |
 * | MPI, NCCL, device fails | Its own         | HY_ERR_PEER     | Any part       | Undefined     | Destroy, all ranks |
 *
 * In the last two cases, a rank that already has its result, or has queued it with NCCL, is told in its next round.
 * Nothing can recall a rank from MPI's own collective in a long blocking round, unless some rank has set a deadline.
 *
 * Once a rank has issued a round in phases, its peers need only MPI's progress from it. So some such rounds start
 * early: their data goes to MPI or NCCL before the arguments have been compared. These are rounds over NCCL or
 * GPU-aware MPI, an alltoall with counts, and any above 224 bytes between nodes or 256 KiB on one. If one fails, MPI
 * writes no result, keeps only Halyard's own buffers, and has been given no calls that do not match. NCCL's
 * communicator is aborted, which leaves undefined the results of all that is still queued on it.
 *
 * NCCL connects ranks on first use. So the first round of each kind, type, operation and length waits for the other
 * ranks, in begin or in its last contribution; docs/collectives.md lists when. So does a round that is captured into a
 * graph, which only NCCL can serve; docs/graphs.md has the rules. */
#ifndef HALYARD_COLLECTIVE_H
#define HALYARD_COLLECTIVE_H

#include "context.h"
#include "team.h"

typedef struct hy_collective hy_collective;

/* Collective over `comm`, which the caller may free afterwards. Every rank gets the same status. */
HY_API hy_status hy_collective_create(hy_context *ctx, MPI_Comm comm, const hy_options *options, hy_collective **out);

/* Local, in any order, and legal after MPI_Finalize. Refused while a round is in flight, unless it timed out. NULL is
 * ignored. */
HY_API hy_status hy_collective_destroy(hy_collective *coll);

/* Team; blocks. Every thread of every rank gives `count` host values, and gets their reduction in `result`: its own
 * array, `mine` itself, or NULL. Values are combined in the order of threads within a rank. Teams may differ in size
 * between ranks. */
HY_API hy_status hy_allreduce_partials(hy_collective *coll, hy_team team, const void *mine, void *result, int64_t count,
                                       hy_type type, hy_op op);

/* ---- Operations ---- */

typedef enum hy_kind {
    HY_ALLREDUCE = 1,
    HY_REDUCE = 2,
    HY_REDUCE_SCATTER = 3,
    HY_ALLGATHER = 4,
    HY_BROADCAST = 5,
    HY_ALLTOALL = 6
} hy_kind;

/* Make one with the functions below. An array that is cut into blocks holds them in rank order, with no gaps. Counts
 * are in points: counts[f * ranks + r] for field f and rank r, or NULL for equal blocks. They are read during begin. */
typedef struct hy_operation {
    hy_kind kind;
    hy_op op;
    int root;
    const int64_t *counts, *recv_counts;
    int64_t *found_counts;
} hy_operation;

/* Every rank gets the reduction of the inputs, with the same bits. */
HY_API hy_operation hy_allreduce(hy_op op);
/* The root gets it. Results are not read on other ranks. */
HY_API hy_operation hy_reduce(hy_op op, int root);
/* Rank r gets the reduction of block r. In place, the block stays where it is in the array. */
HY_API hy_operation hy_reduce_scatter(hy_op op, const int64_t *counts);
/* Rank r's input becomes block r of every result. In place, the array is whole and block r is the input. */
HY_API hy_operation hy_allgather(const int64_t *counts);
/* The same, not in place, where ranks do not know each other's counts. By end these are in `found`, also when a result
 * is too short for them, which is HY_ERR_OVERFLOW on that rank. Peers depend on this rank's test, end or other waits
 * in Halyard, because the data follows the counts. */
HY_API hy_operation hy_allgather_discover(int64_t *found);
/* Every rank gets the root's input. On other ranks the input gives only the shape. */
HY_API hy_operation hy_broadcast(int root);
/* Block r of the input goes to rank r, whose result has this rank's block. Both counts are NULL, or neither. */
HY_API hy_operation hy_alltoall(const int64_t *send_counts, const int64_t *recv_counts);

/* Team; blocks. Runs the operation on all `nfields` arrays as one, from inputs[f] to results[f]; NULL results mean in
 * place. An input's `points` is exactly what it gives; a result may be longer than needed. Inputs share a space and a
 * stream, and so do results. A field is one row of points: an origin, and the members for grids and ghosts, are
 * refused. The fields of a reduction share a type. Inputs must be complete when the first thread enters; no result is
 * written before the last one has. */
HY_API hy_status hy_collective_exchange(hy_collective *coll, hy_team team, hy_operation operation,
                                        const hy_field *inputs, const hy_field *results, int nfields);

/* The same in phases, like hy_halo_begin, hy_halo_test and hy_halo_end. Until end, do not write inputs, nor touch
 * results. */
HY_API hy_status hy_collective_begin(hy_collective *coll, hy_team team, hy_operation operation, const hy_field *inputs,
                                     const hy_field *results, int nfields);
HY_API hy_status hy_collective_test(hy_collective *coll, int *done);
HY_API hy_status hy_collective_end(hy_collective *coll, hy_team team);

/* ---- Buffers that threads fill ---- */

/* Team. Like begin for one array, but the collective lends the input: `like` gives its points, type, components, space
 * and stream. With a NULL `result` it lends that too, in the same space. The round is issued when the counts passed to
 * hy_collective_contribute add up to `total`, in any unit. Over NCCL, later rounds wait for that. */
HY_API hy_status hy_collective_open(hy_collective *coll, hy_team team, hy_operation operation, const hy_field *like,
                                    const hy_field *result, int64_t total);

/* Local, any thread. The lent input, dense and uninitialised. A kernel that writes it must be ordered after the work
 * queued on like->stream when the round was opened. */
HY_API hy_status hy_collective_send_buffer(hy_collective *coll, hy_buffer *out);

/* Local, any thread or task. Counts work that is done, or on a device queued on `stream`. The last one issues. If
 * only the main thread may call MPI, that thread does so in its next call to Halyard; so let it call test before it
 * blocks in MPI. */
HY_API hy_status hy_collective_contribute(hy_collective *coll, int64_t count, void *stream);

/* Local, any thread, after end. The lent result, ordered on the round's stream and valid until any thread starts the
 * collective's next round or destroys it. Kernels that read it must be ordered before the next round's stream, and be
 * done before the collective is destroyed. */
HY_API hy_status hy_collective_received(hy_collective *coll, hy_buffer *out);

/* ---- Exact sums ----
 * Team; they block. The sum over all ranks of every element of an HY_F64 field, or of the products of two, rounded
 * once to nearest, ties to even: the same bits for any ranks, threads, space and compiler flags, -ffast-math included.
 * The fields must be complete when the first thread enters. Every thread gets *result, on the host, unless it is NULL.
 *
 * Nothing overflows or underflows before the final rounding, which gives an infinity if the sum is too large. A NaN,
 * infinities of both signs, or zero times infinity give NaN; any other infinity gives itself. A zero sum is +0. */
HY_API hy_status hy_exact_sum(hy_collective *coll, hy_team team, const hy_field *x, double *result);
HY_API hy_status hy_exact_dot(hy_collective *coll, hy_team team, const hy_field *x, const hy_field *y, double *result);

/* ---- Reports ----
 * Local, between rounds. */
HY_API hy_status hy_collective_route(hy_collective *coll, hy_route *out);
HY_API hy_status hy_collective_stats(hy_collective *coll, hy_stats *out);

#if HY_IMPL_DEFINES
#include "detail/collective/calls.h"
#endif

#endif
