/* Options for contexts, halos and collectives.
 *
 * A NULL pointer or a zero member inherits: an object from its context, a context from the defaults below.
 * The HALYARD_* variable beside a member overrides it; variables are read when the context is created.
 * Switches take on/off, 1/0, yes/no, true/false or default. The ranks of one object reconcile what they must share: a
 * transport that any rank turns off is off, and a diagnostic that any rank turns on is on. */
#ifndef HALYARD_OPTIONS_H
#define HALYARD_OPTIONS_H

#include "status.h"

typedef enum hy_switch { HY_DEFAULT = 0, HY_ON = 1, HY_OFF = 2 } hy_switch;

/* How the host writes a buffer that another core will read. */
typedef enum hy_stores {
    HY_STORES_DEFAULT = 0,
    HY_STORES_PLAIN = 1,    /* straight into the buffer */
    HY_STORES_TILED = 2,    /* into a tile that stays in cache, then one block copy */
    HY_STORES_STREAMING = 3 /* past the cache */
} hy_stores;

/* Receives each error, or with HY_OK each warning, as one line without a newline. Any thread may be the caller, and
 * several may be at once. It must not call Halyard. */
typedef void (*hy_message_handler)(hy_status status, const char *message, void *user);

/* Opens and closes nested ranges on the calling thread: "halyard:pack", "halyard:send", "halyard:wait" and
 * "halyard:unpack". nvtx.h and roctx.h have ready ones. */
typedef struct hy_profiler {
    void (*push)(const char *range, void *user);
    void (*pop)(void *user);
    void *user;
} hy_profiler;

typedef struct hy_options {
    /* Names the object in messages and reports. Copied; not inherited. */
    const char *name;

    /* Off. On: sent points are free once begin returns in every thread, and only end writes ghosts. */
    hy_switch buffered;
    /* Off where MPI allows. On: MPI's main thread makes every MPI call. Contexts only. HALYARD_MAIN_THREAD */
    hy_switch main_thread;
    /* Off. On: names each point contributed twice or never. HALYARD_CHECK */
    hy_switch check;
    /* Off. On: prints a line for each halo and collective when the context ends. HALYARD_REPORT */
    hy_switch report;

    /* On: ranks on one node exchange through shared memory. Off also rules out IPC. HALYARD_SHARED_MEMORY */
    hy_switch shared_memory;
    /* On: device fields on one node go from device to device. HALYARD_IPC */
    hy_switch ipc;
    /* Default: a probe decides. On: point-to-point calls get device memory, unprobed, and MPI's collectives do not.
     * Off: MPI never sees device memory. HALYARD_GPU_AWARE */
    hy_switch gpu_aware;
    /* On: device collectives use NCCL or RCCL, if it was attached, and so may lockstep halos between nodes.
     * HALYARD_NCCL */
    hy_switch nccl;
    /* On: Halyard times its methods to pack and send during real exchanges, and keeps the fastest. Off: it keeps the
     * defaults, and peers read the shared space wherever they can. HALYARD_TUNE */
    hy_switch tune;
    /* Default: tuned. HALYARD_STORES=plain|tiled|streaming */
    hy_stores stores;

    /* Default: as MPI reports. Otherwise treats each node as nodes of this many ranks, to rehearse a cluster on one
     * machine. Contexts only. HALYARD_RANKS_PER_NODE */
    int64_t ranks_per_node;
    /* Default: tuned, starting from 16384. The least bytes worth a thread of its own. HALYARD_SHARE_BYTES */
    int64_t share_bytes;
    /* 65536. A contiguous link or face of this size gets an MPI message of its own, so that it need not be packed.
     * From a sixteenth of this size, a message that is contiguous as a whole is not packed either, and a peer may
     * read the shared space in a single copy. HALYARD_IN_PLACE_BYTES */
    int64_t in_place_bytes;
    /* 2^30, or 2^21 for a halo whose context has a device. The longest MPI message, 16 to 2^30. Unless it is
     * set, tuning may split messages of a few KiB. HALYARD_CHUNK_BYTES */
    int64_t chunk_bytes;

    /* 60. A wait this long prints whom it waits for, and goes on. Negative: never. HALYARD_WARN_SECONDS */
    double warn_seconds;
    /* None. A round's wait this long ends with HY_ERR_TIMEOUT. With one, neither MPI nor a peer is given the user's own
     * memory, which costs large messages a copy. Negative: none. HALYARD_DEADLINE_SECONDS */
    double deadline_seconds;

    /* Prints to stderr (all but HY_ERR_OVERFLOW, which programs plan for). */
    hy_message_handler on_message;
    void *on_message_user;
    /* None. */
    hy_profiler profiler;

    /* Off. On is a promise: every rank of the communicator starts and ends the rounds of all lockstep halos and of all
     * collectives in the same order, and treats each of those calls as a collective that may wait for any other rank.
     * A need, or a loop around test, may likewise wait until any other rank has reached end, and a begin on a device
     * until the neighbours have contributed to that round.
     * The ranks of a node may then share one message to each other node, and device fields may go by NCCL. It holds
     * only if it is on for every rank. HALYARD_LOCKSTEP */
    hy_switch lockstep;
} hy_options;

/* Options that inherit everything. Start from these: later versions add members. */
HY_API hy_options hy_options_default(void);

#if HY_IMPL_DEFINES
#include "detail/base/options.h"
#endif

#endif
