/* The table of functions behind a device's three spaces. All that Halyard asks of a GPU goes through it.
 *
 * Every function gets `self`, may be called by any thread, and returns 0 or a code for `describe`. Except for
 * `select`, the device is selected on the calling thread. Only `allocate`, `release`,
 * `pin`, `unpin`, `synchronise`, the IPC calls, and `copy_pageable` may block. Work on a stream that is
 * being captured goes into its graph. No call on other streams, or on none, may spoil that capture. */
#ifndef HALYARD_DETAIL_MEMORY_BACKEND_H
#define HALYARD_DETAIL_MEMORY_BACKEND_H

#include "../../space.h"
#include "copy.h"
#include "exact_host.h"

/* The most jobs that `launch` takes by value. */
#define HY_IMPL_BATCH_JOBS 12
#define HY_IMPL_HANDLE_BYTES 64

#define HY_IMPL_NO_DEVICE (-1)

/* What `stream_capturing` finds. A barred stream takes no work: its capture has failed, or it is the default stream
 * beside another's capture. */
enum { HY_IMPL_NOT_CAPTURED, HY_IMPL_CAPTURED, HY_IMPL_BARRED };

typedef struct hy_impl_card {
    unsigned char uuid[16]; /* no other card of this host has it */
    int reaches_pageable;   /* kernels may use memory from malloc */
    int pins_in_place;      /* the alias of pinned pages is their own address */
    int unified;            /* the host may use device memory */
    int has_shadow;         /* to the host, device memory is a range of addresses with nothing behind it */
} hy_impl_card;

/* Lets a kernel tell the host that it is done, which costs both less than an event. The last of its blocks to finish
 * stores the value, as `signal` would. */
typedef struct hy_impl_completion {
    uint32_t *flag;   /* in pinned memory; NULL for none */
    uint32_t *blocks; /* in device memory, and 0 between kernels */
    uint32_t value;
} hy_impl_completion;

typedef struct hy_impl_backend {
    const char *vendor; /* names the spaces: "cuda", "cuda-pinned", "cuda-managed" */
    void *self;
    /* It cannot tell where the caller's pointers lie, so its spaces serve only the Kokkos glue, which can. */
    int glue_only;
    const char *(*describe)(void *self, int code);

    /* Makes `device` current on this thread. `previous` is HY_IMPL_NO_DEVICE if the thread had none. */
    int (*select)(void *self, int device, int *previous);
    int (*identify)(void *self, int device, hy_impl_card *card);
    /* `memory` is a hy_memory. A pointer that the runtime does not know is host memory, not an error. */
    int (*classify)(void *self, const void *pointer, int *memory, int *device);

    /* Aligned to 256 bytes. Jobs and copies may name all three kinds by the address returned. */
    int (*allocate)(void *self, int memory, size_t bytes, void **out);
    int (*release)(void *self, int memory, void *block);
    /* Lets kernels and streams reach whole pages of host memory, at the address *alias. */
    int (*pin)(void *self, void *pages, size_t bytes, void **alias);
    int (*unpin)(void *self, void *pages);

    /* A stream that does not synchronise with the default one. */
    int (*stream_create)(void *self, void **out);
    int (*stream_destroy)(void *self, void *stream);
    int (*stream_capturing)(void *self, void *stream, int *capturing);
    /* Later work on `stream` follows the event's latest record, as of this call. */
    int (*stream_follow)(void *self, void *stream, void *event);
    /* Waits for all streams, and calls `meanwhile` again and again as it does. Only needed if one can be captured. */
    int (*synchronise)(void *self, int device, void (*meanwhile)(void *subject), void *subject);

    int (*event_create)(void *self, void **out);
    int (*event_destroy)(void *self, void *event);
    int (*event_record)(void *self, void *event, void *stream);
    /* An event never recorded is done. The stream of its record may have been destroyed. */
    int (*event_done)(void *self, void *event, int *done);

    /* Queued on `stream`, between any memory that a job may name. */
    int (*copy)(void *self, void *to, const void *from, size_t bytes, void *stream);
    /* The same where one side may be pageable. Memory that `classify` does not know is taken for that here, and for a
     * field on the device in `copy`. A pageable source has been read when the call returns. */
    int (*copy_pageable)(void *self, void *to, const void *from, size_t bytes, void *stream);
    int (*zero)(void *self, void *to, size_t bytes, void *stream);
    /* One kernel for `count` jobs, in any order. `jobs` is host memory, valid during the call. `table` is the same in
     * device memory, valid when the kernel runs, or NULL if count <= HY_IMPL_BATCH_JOBS. Only a backend with `await` is
     * given a completion. */
    int (*launch)(void *self, const hy_impl_job *jobs, const hy_impl_job *table, int count,
                  const hy_impl_completion *completion, void *stream);
    /* One kernel that adds the terms to HY_IMPL_EXACT_WORDS words of device memory, as hy_impl_exact_add does. */
    int (*exact)(void *self, const hy_impl_terms *terms, int64_t *words, void *stream);

    /* Flags in pinned pages, by their alias. `signal` stores the value after all earlier work on the stream is
     * visible to other processes; `await` holds the stream until (int32_t)(*flag - value) >= 0. Both may be NULL. */
    int (*signal)(void *self, void *stream, uint32_t *flag, uint32_t value);
    int (*await)(void *self, void *stream, uint32_t *flag, uint32_t value);

    /* For whole blocks of device memory from `allocate`. */
    int (*ipc_export)(void *self, void *block, unsigned char handle[HY_IMPL_HANDLE_BYTES]);
    int (*ipc_open)(void *self, const unsigned char handle[HY_IMPL_HANDLE_BYTES], void **out);
    int (*ipc_close)(void *self, void *block);
} hy_impl_backend;

/* Adds device `number` to the context, with a copy of `backend`, unless it is there. Sets *out, unless that is NULL, to
 * one of its spaces. */
HY_API hy_status hy_impl_device_space(hy_context *ctx, const hy_impl_backend *backend, int number, hy_memory memory,
                                      hy_space **out);

#endif
