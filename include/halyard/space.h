/* Memory spaces and their pools.
 *
 * A context has the spaces "host" and "shared" from the start. cuda.h and hip.h add three for each device: "cuda",
 * "cuda-pinned" and "cuda-managed", or the same with "hip". Spaces belong to the context. All calls here are local, and
 * any number of threads may make them at once. */
#ifndef HALYARD_SPACE_H
#define HALYARD_SPACE_H

#include "field.h"
#include "status.h"

typedef struct hy_context hy_context;

typedef enum hy_memory {
    HY_MEMORY_HOST = 0,
    HY_MEMORY_DEVICE = 1,
    HY_MEMORY_PINNED = 2,
    HY_MEMORY_MANAGED = 3
} hy_memory;

/* In place of a stream: no queued work is involved. */
#define HY_NO_STREAM ((void *)(intptr_t)-1)

/* In place of a device number: the calling thread's current device. */
#define HY_CURRENT_DEVICE (-1)

/* The host space, which a NULL hy_field.space also means. */
HY_API hy_space *hy_space_host(hy_context *ctx);

/* Host memory that the ranks of a node can read, so that a halo may move boxes and ranges of fields allocated here in
 * one copy rather than two. Such fields are host fields in every other way, and need not name the space. A child made
 * by fork shares the blocks, but cannot release or reuse them: its own are ordinary ones. If the system has no shared
 * memory to give, they are ordinary ones. */
HY_API hy_space *hy_space_shared(hy_context *ctx);

/* Finds a space by name; of several devices, the first one added. */
HY_API hy_status hy_space_by_name(hy_context *ctx, const char *name, hy_space **out);

/* Finds the space that a pointer lies in: the host, unless it is shared or a device of the context knows it. */
HY_API hy_status hy_space_of(hy_context *ctx, const void *pointer, hy_space **out);

HY_API const char *hy_space_name(const hy_space *space);
HY_API hy_memory hy_space_memory(const hy_space *space);

/* A block from the space's pool, aligned to 256 bytes, for work queued on `stream` from now on. With HY_NO_STREAM,
 * and always in memory that the host can reach, it is ready for anyone at once. Zero bytes give NULL. */
HY_API hy_status hy_space_alloc(hy_space *space, size_t bytes, void *stream, void **out);

/* Gives a block back without waiting. Nobody else gets it before the work now queued on `stream` is done. A block of
 * another space, or one already freed, is an error. NULL is ignored. */
HY_API hy_status hy_space_free(hy_space *space, void *block, void *stream);

/* Copies between any two of the host and this space, after the work queued on `stream`, and waits for the copy. */
HY_API hy_status hy_space_copy(hy_space *space, void *to, const void *from, size_t bytes, void *stream);

/* Returns idle blocks to the system. A driver's free can stall the device, so while a round is still running there,
 * this is put off until a later trim or the next creation or destruction of a halo or collective. */
HY_API hy_status hy_space_trim(hy_space *space);

typedef struct hy_pool_stats {
    int64_t live_bytes;         /* in blocks handed out; a block is at most 25% or 256 bytes larger than asked */
    int64_t idle_bytes;         /* kept for reuse */
    int64_t allocations;        /* requests served */
    int64_t system_allocations; /* those that reached the system, the driver or the user's allocator */
} hy_pool_stats;

HY_API hy_status hy_space_stats(hy_space *space, hy_pool_stats *out);

/* Must be thread-safe, and return memory of the space's kind aligned to 16 bytes, or NULL. */
typedef struct hy_allocator {
    void *(*allocate)(size_t bytes, void *user);
    void (*release)(void *block, size_t bytes, void *user);
    void *user;
} hy_allocator;

/* Lets the user's allocator replace the pool; call it before the space's first allocation. Halyard then keeps a freed
 * block only until its stream has passed it, and alignment is the allocator's. Buffers that other processes map still
 * come from the driver. The allocator is called until the context is destroyed or MPI is finalised. */
HY_API hy_status hy_space_set_allocator(hy_space *space, hy_allocator allocator);

#if HY_IMPL_DEFINES
#include "detail/memory/space.h"
#endif

#endif
