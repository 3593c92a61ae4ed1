/* Halos: a pattern of links between ranks, and one buffer for each memory space that it is used in.
 *
 * A round starts with begin, accumulate_begin, open or open_buffers and stops with end; exchange and accumulate are
 * whole rounds. A halo has one round in flight. Different halos may be begun and ended in any order on each rank.
 *
 * End waits until every peer has begun the round.
 *
 * A begin or open that fails on its fields is still followed by end, which gives every thread the same status. Call it
 * at once: the peers may not leave their own end until this rank has discarded their messages there.
 *
 * | Status or cause               | What was sent            | The arrays hold         | Call next                    |
 * |-------------------------------|--------------------------|-------------------------|------------------------------|
 * | HY_ERR_STATE, bad team, NULL  | Nothing; no round began  | What they held          | As before the call           |
 * | HY_ERR_OVERFLOW, or           | Nothing, so the peers    | What they held          | End if you have not; then    |
 * | HY_ERR_THREAD from begin      | go on waiting            |                         | start the same round again   |
 * | HY_ERR_TIMEOUT, HY_ERR_MPI,   | Any part of the round    | Ghosts that are not to  | End if you have not; then    |
 * | or a peer is in another round |                          | be used (*)             | hy_halo_destroy              |
 * | Any other                     | Data, or a notice that   | In each ghost the old   | End if you have not; then    |
 * |                               | gives peers HY_ERR_PEER  | value or the new one    | the next round               |
 *
 * (*) Unless a deadline is set, MPI may go on using arrays that travelled with no packing.
 * A migration has a table of its own, below.
 *
 * Device fields are ordered on their stream: after the work queued at begin, before the work queued after end. The
 * fields of one call share a space and a stream, and no element belongs to two of their arrays.
 *
 * Exchanges and accumulations on a stream that is being captured go into its graph, unless some link needs MPI. Every
 * rank must capture them in the same order, since begin then waits for the peers. docs/graphs.md has the rules. */
#ifndef HALYARD_HALO_H
#define HALYARD_HALO_H

#include "context.h"
#include "grid.h"
#include "team.h"

typedef struct hy_halo hy_halo;

/* ---- Creation ----
 * Collective over `comm`, which the caller may free afterwards. Every rank gets the same status. Lists are copied. */

/* Points to send to a peer, or to receive from it. Make one with the functions below. */
typedef struct hy_link {
    int peer;        /* a rank of the communicator, this one included; MPI_PROC_NULL is skipped */
    int index_bytes; /* 4 or 8; 0 for a range */
    const void *indices;
    int64_t first, count;
    int layer; /* the same at both ends. A field with a smaller hy_field.depth, other than 0, skips the link */
} hy_link;

HY_API hy_link hy_link_32(int peer, const int32_t *indices, int64_t count);
HY_API hy_link hy_link_64(int peer, const int64_t *indices, int64_t count);
HY_API hy_link hy_link_range(int peer, int64_t first, int64_t count);

/* A rank's k-th send to a peer meets that peer's k-th receive from it. A point that is both sent and received sends
 * the value that it held at begin. Of repeated targets, the last one listed wins. */
HY_API hy_status hy_halo_from_links(hy_context *ctx, MPI_Comm comm, const hy_link *sends, int nsends,
                                    const hy_link *recvs, int nrecvs, const hy_options *options, hy_halo **out);

/* From the sends alone. What arrives takes the points from `first_ghost` on, in the order of the senders' ranks and
 * then of their links. hy_halo_topology tells how many those are. */
HY_API hy_status hy_halo_from_sends(hy_context *ctx, MPI_Comm comm, const hy_link *sends, int nsends,
                                    int64_t first_ghost, const hy_options *options, hy_halo **out);

/* From the receives alone. Each link lists points of its peer's array. They arrive at the points from `first_ghost` on,
 * in the order listed; a link to MPI_PROC_NULL leaves its points as they are. */
HY_API hy_status hy_halo_from_receives(hy_context *ctx, MPI_Comm comm, const hy_link *wanted, int nwanted,
                                       int64_t first_ghost, const hy_options *options, hy_halo **out);

/* In a list of ids: this point takes no part. */
#define HY_NO_ID (-INT64_MAX)

/* Global ids, none negative: a list in any order, or a range. */
typedef struct hy_ids {
    const int64_t *list; /* NULL for a range */
    int64_t first, count;
} hy_ids;

HY_API hy_ids hy_ids_list(const int64_t *list, int64_t count);
HY_API hy_ids hy_ids_range(int64_t first, int64_t count);

/* Finds the owner of each ghost. The k-th owned id is point k, and the k-th ghost is point first_ghost + k: pass
 * owned.count if ghosts follow the owned points, or 0 if they have an array of their own. Every ghost has exactly one
 * owner, which may be this rank. */
HY_API hy_status hy_halo_from_ids(hy_context *ctx, MPI_Comm comm, hy_ids owned, hy_ids ghosts, int64_t first_ghost,
                                  const hy_options *options, hy_halo **out);

/* For finite elements: the k-th id is point k, and any id may stand on several ranks, or several times on one. The
 * first place on the lowest rank is its owner, and the others are its ghosts. See hy_halo_assemble. */
HY_API hy_status hy_halo_from_shared_ids(hy_context *ctx, MPI_Comm comm, hy_ids ids, const hy_options *options,
                                         hy_halo **out);

HY_API hy_status hy_halo_from_grid(hy_context *ctx, MPI_Comm comm, const hy_grid *grid, const hy_options *options,
                                   hy_halo **out);

/* A grid with any number of boxes a rank; grid->box is not read. Box k is block k of hy_field_of_blocks. */
HY_API hy_status hy_halo_from_blocks(hy_context *ctx, MPI_Comm comm, const hy_grid *grid, const hy_box *boxes,
                                     int nboxes, const hy_options *options, hy_halo **out);

/* From the cells that ranks own to those that they want: frames with folds and turns, new boxes, pencils or a gather.
 * The grid gives only the size, the periods and the mirrors, across which a wanted box may reach. Every wanted cell has
 * exactly one owner. Within an array, patches may overlap only where they agree.
 *
 * A staggered field gets the points that a wanted box spans, but for those that the same array owns. hy_field.depth and
 * sides count from the bounds of an array's owned patches. An array that gives no extents reaches from its origin, or
 * from its lowest patch if that lies below, to its highest. */
HY_API hy_status hy_halo_from_patches(hy_context *ctx, MPI_Comm comm, const hy_grid *grid, const hy_patch *owned,
                                      int nowned, const hy_patch *wanted, int nwanted, const hy_options *options,
                                      hy_halo **out);

/* Shares the pattern, for a second round in flight. Options inherit from `halo`. */
HY_API hy_status hy_halo_clone(hy_halo *halo, const hy_options *options, hy_halo **out);

#define HY_MAX_LOCAL_CLONES 64

/* Local, any thread, any time. Another way to a further round in flight: the halo's k-th clone, made on first use with
 * the halo's options. Number 0 is the halo itself. A round on it meets the peers' rounds on their k-th. It belongs to
 * the halo and goes with it. Under lockstep it shares no node messages. */
HY_API hy_status hy_halo_local_clone(hy_halo *halo, int k, hy_halo **out);

/* Local, in any order, and legal after MPI_Finalize. Refused while a round is in flight, unless it timed out, or is a
 * migration that lacks memory; that is ended first, and may wait for the other ranks. NULL is ignored. */
HY_API hy_status hy_halo_destroy(hy_halo *halo);

/* ---- Exchange: owners to ghosts ---- */

/* Team. Begin and end in one call. */
HY_API hy_status hy_halo_exchange(hy_halo *halo, hy_team team, const hy_field *fields, int nfields);

/* Team. The fields must be complete when the first thread enters, as after `omp for`. Each thread packs a share, and
 * the last one in sends. Copies the descriptors and never waits for a peer. Until end, do not write points that are
 * sent, nor touch ghosts (but see hy_halo_need and the option `buffered`). */
HY_API hy_status hy_halo_begin(hy_halo *halo, hy_team team, const hy_field *fields, int nfields);

/* Local, any thread, any time; does not block. Advances the round, and sets *done if end would wait for no call by
 * a peer, or if no round is in flight. It does not replace end. A loop around it warns and times out as end does. */
HY_API hy_status hy_halo_test(hy_halo *halo, int *done);

/* Team, not necessarily the one that began. Waits for all its threads and for the peers; then every ghost is in
 * place for every thread. */
HY_API hy_status hy_halo_end(hy_halo *halo, hy_team team);

/* ---- Accumulation: ghosts to owners ---- */

/* Team. Combines each ghost into the point that it mirrors: owner = owner op ghost, in the order of the send links and
 * of their indices. Ghosts keep their values. */
HY_API hy_status hy_halo_accumulate(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, hy_op op);

/* Team. The same up to hy_halo_end, with the rules of hy_halo_begin; but only end touches the owners, so they may be
 * written until then. */
HY_API hy_status hy_halo_accumulate_begin(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, hy_op op);

/* Team. Accumulates, then exchanges: every sharer of a point ends with the same bits. On a halo from shared ids that is
 * one round, unless most points have many sharers or the operation is HY_PROD. */
HY_API hy_status hy_halo_assemble(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, hy_op op);

/* ---- Contribution: an exchange with no barrier before it ---- */

/* Team. Starts an exchange of fields that are not yet computed. It is sent when `total` points have been
 * contributed; they must cover every point that is sent, and none twice. Only end and needs write ghosts. Every
 * contribution must have returned by the time the last thread enters end, or the total counts as wrong.
 *
 * On the host, a point's next value may be written before end, once the point has been contributed and needs have
 * returned for all its ghosts on this rank. */
HY_API hy_status hy_halo_open(hy_halo *halo, hy_team team, const hy_field *fields, int nfields, int64_t total);

/* Local, any thread or task. Declares `count` points from `first` final in all fields, and packs those that are sent.
 * On a device they are final after the work queued on `stream`. The call that completes the total sends; if only the
 * main thread may call MPI, that thread does so in its next call to Halyard. On the host, a message by MPI
 * may leave sooner, once its own points are all packed; but not under lockstep or MPI_THREAD_SERIALIZED. */
HY_API hy_status hy_halo_contribute(hy_halo *halo, int64_t first, int64_t count, void *stream);

/* The same on a grid, for a box of cells counted from the rank's first owned cell, with the staggered points that
 * those cells own, and the guard cells beyond them. */
HY_API hy_status hy_halo_contribute_box(hy_halo *halo, const hy_box *box, void *stream);

/* The same for one block of several. A NULL box is all its cells. */
HY_API hy_status hy_halo_contribute_block(hy_halo *halo, int block, const hy_box *box, void *stream);

/* The same for one of the round's fields, counted from 0. Its points count towards the total each time, so a round in
 * which every field is contributed by itself has a total of points times fields. A range is a box of one axis. */
HY_API hy_status hy_halo_contribute_field(hy_halo *halo, int field, const hy_box *box, void *stream);

/* ---- Needs: ghosts before end ---- */

/* Local, any thread or task, between the start of an exchange by begin or open and its end. Returns when the ghosts
 * among `count` points from `first` are in place, and unpacks just those; on a device, orders that on `stream`. Other
 * points are ignored, calls may overlap, and end fills the rest.
 *
 * It waits until this rank has sent the round, and for the peers that those ghosts come from. A need with no ghosts
 * waits only after open. There every need sees what any thread wrote on the host before it contributed.
 *
 * It warns and times out as end does. If only the main thread may call MPI, that thread must call Halyard meanwhile;
 * under lockstep, so must the other ranks of the two nodes, if only in their end. A failure is the round's, and end
 * returns it too. Every need must have returned by the time the last thread enters end. */
HY_API hy_status hy_halo_need(hy_halo *halo, int64_t first, int64_t count, void *stream);

/* The same on a grid. The box is counted from the first owned point, so it may start below 0. */
HY_API hy_status hy_halo_need_box(hy_halo *halo, const hy_box *box, void *stream);

/* The same for one block of several. A NULL box is all its ghosts. */
HY_API hy_status hy_halo_need_block(hy_halo *halo, int block, const hy_box *box, void *stream);

/* The same for one of the round's fields. A range is a box of one axis. */
HY_API hy_status hy_halo_need_field(hy_halo *halo, int field, const hy_box *box, void *stream);

/* ---- Buffers filled by hand ----
 * Only the links' peers matter, so hy_link_range(peer, 0, 0) will do. hy_halo_link tells the links of any halo. */

/* Team. Starts a round in which send link k carries up to capacities[k] points of the type, components, name, space
 * and stream of `like`. Receivers need not know the capacities. It is sent when the counts passed to
 * hy_halo_contribute add up to `total`, in any unit; `first` is not read. If a buffer overflowed, nothing is sent and
 * end returns HY_ERR_OVERFLOW: read the counts needed with hy_halo_send_buffer, and open again. */
HY_API hy_status hy_halo_open_buffers(hy_halo *halo, hy_team team, const hy_field *like, const int64_t *capacities,
                                      int64_t total);

/* Local, any thread. The buffer of send link `link`, for hy_buffer_reserve. A kernel that uses it must be ordered
 * after the work queued on like->stream when the round was opened. */
HY_API hy_status hy_halo_send_buffer(hy_halo *halo, int link, hy_buffer *out);

/* Local, any thread, before its contribution. Sends the first `count` points, whatever was reserved. */
HY_API hy_status hy_halo_set_count(hy_halo *halo, int link, int64_t count);

/* Local, any thread, after end. What came over receive link `link`. It is read-only, ordered on the round's stream,
 * and valid until any thread starts the halo's next round or destroys it. Kernels that read it must be ordered before
 * the next round's stream, and be done before the halo is destroyed. */
HY_API hy_status hy_halo_received(hy_halo *halo, int link, hy_buffer *out);

/* ---- Migration: items to new owners ---- */

typedef enum hy_reach {
    HY_NEIGHBOURS = 0, /* this rank, and those that it has a link to or from */
    HY_ANY_RANK = 1    /* costs a global reduction, and is collective over the halo's communicator like a creation */
} hy_reach;

/* Team. Sends item i, which is point i of every field, to rank destinations[i]. That may be this rank; MPI_PROC_NULL
 * leaves the item out. The destinations lie in host memory or in the fields' space. The fields are only read, and may
 * be those of the last arrivals. A rank sends fewer than 2^31 items, and values of each field.
 *
 *   Status                                   This rank's items are now
 *   HY_OK                                    Its arrivals
 *   HY_ERR_STATE, HY_ERR_THREAD, a bad team  Those that it passed; no round took place
 *   HY_ERR_OVERFLOW                          On their way; keep the arrays, free memory, and repeat the call
 *   Another, if hy_halo_arrivals works       Its arrivals, with those that it had for a rank that failed or disagreed
 *   Any other                                Those that it passed; nothing has left or come
 *
 * The repeated call only finishes the round. It reads no arguments, and if it is refused the items are still on their
 * way. Other ranks do not repeat theirs, and may be waiting in it, so do not wait for them first. Destroying the halo
 * gives the items up.
 *
 * Only a timeout, or a failure of MPI or the device, can lose or double items. The halo can then only be destroyed, and
 * with HY_ANY_RANK nothing more can be created on that communicator. */
HY_API hy_status hy_halo_migrate(hy_halo *halo, hy_team team, const hy_field *fields, int nfields,
                                 const int *destinations, hy_reach reach);

/* Items in the order of their senders' ranks, and from each sender in the order that it had them. */
typedef struct hy_arrivals {
    int64_t count;
    const hy_field *fields; /* as they were sent, but dense; the caller may write to their arrays */
    int nfields;
    int nsenders;
    const int *senders;    /* the ranks that sent any */
    const int64_t *firsts; /* where each sender's start, and then `count` */
} hy_arrivals;

/* Local, any thread, after a migration. The arrays belong to the halo, are ordered on the round's stream, and stay
 * valid until a later migration has delivered or returned HY_ERR_OVERFLOW, or the halo is destroyed. Kernels that read
 * them must be ordered before the next migration's stream. */
HY_API hy_status hy_halo_arrivals(hy_halo *halo, hy_arrivals *out);

/* ---- Links and neighbours ----
 * Local, any thread, any time. Lists belong to the halo. */

typedef struct hy_topology {
    int64_t sent, received; /* points, or cells */
    int nsends, nrecvs;     /* links */
    int nneighbours;
    const int *neighbours; /* the other ranks that it has a link to or from, ascending */
} hy_topology;

HY_API hy_status hy_halo_topology(hy_halo *halo, hy_topology *out);

typedef enum hy_direction { HY_SEND = 0, HY_RECEIVE = 1 } hy_direction;

typedef struct hy_link_info {
    hy_link link; /* on a grid, only its peer and count */
    /* Grids: the cells, counted as for hy_halo_need_block. */
    int block;
    hy_box box;
    /* Sends on a grid: along each axis, how many periods or mirror images away the receiver sees them. */
    int images[HY_MAX_DIMS];
} hy_link_info;

/* The k-th link. As with hy_halo_from_links, the k-th send to a peer meets that peer's k-th receive. */
HY_API hy_status hy_halo_link(hy_halo *halo, hy_direction direction, int k, hy_link_info *out);

/* ---- Reports ----
 * Local, between rounds. */

/* How this rank last sent to `peer`. */
HY_API hy_status hy_halo_route(hy_halo *halo, int peer, hy_route *out);
HY_API hy_status hy_halo_stats(hy_halo *halo, hy_stats *out);

#if HY_IMPL_DEFINES
#include "detail/halo/calls.h"
#endif

#endif
