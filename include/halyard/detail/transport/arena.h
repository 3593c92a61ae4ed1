/* Arenas: memory that the sender of a channel on a node owns and its receiver maps. One holds the channel's two slots,
 * on the host or on a device, or is the sender's whole shared space. */
#ifndef HALYARD_DETAIL_TRANSPORT_ARENA_H
#define HALYARD_DETAIL_TRANSPORT_ARENA_H

#include "channel.h"

/* IPC shares the driver's whole underlying block, which is a multiple of this. */
#define HY_IMPL_IPC_GRAIN ((int64_t)2 << 20)

typedef struct hy_impl_arena {
    char *base;
    int64_t slot_bytes;
    hy_impl_segment segment; /* its memory, if that is on the host */
} hy_impl_arena;

typedef enum hy_impl_arena_state {
    HY_IMPL_ARENA_NONE,
    HY_IMPL_ARENA_TO_OFFER,
    HY_IMPL_ARENA_OFFERED,
    HY_IMPL_ARENA_MAPPED
} hy_impl_arena_state;

typedef struct hy_impl_own_arena {
    hy_impl_arena arena;
    hy_impl_arena_state state;
    int stuck; /* growing failed, and is not tried again */
    uint32_t generation;
    hy_impl_offer offer;
    char *retired; /* the last device block, until the receiver has closed it */
} hy_impl_own_arena;

static inline char *hy_impl_arena_slot(const hy_impl_arena *arena, uint32_t half) {
    return arena->base + half * arena->slot_bytes;
}

HY_IMPL_COLD static inline hy_status hy_impl_ipc_block_free(hy_impl_port *port, char **block) {
    char *old = *block;
    *block = NULL;
    return old ? hy_impl_pool_free(port->exec.log, port->device->spaces[HY_MEMORY_DEVICE], old, HY_NO_STREAM) : HY_OK;
}

/* The receiver has closed it, or never will use it. */
HY_IMPL_COLD static inline hy_status hy_impl_own_arena_free(hy_impl_port *port, hy_impl_own_arena *own, int kind) {
    hy_status status = hy_impl_ipc_block_free(port, &own->retired);
    hy_impl_keep_first(&status, kind == HY_IMPL_DEVICE_ARENA
                                    ? hy_impl_ipc_block_free(port, &own->arena.base)
                                    : hy_impl_segment_close(port->exec.log, &own->arena.segment));
    own->arena.base = NULL;
    own->arena.slot_bytes = 0;
    own->state = HY_IMPL_ARENA_NONE;
    return status;
}

/* Leaves made->slot_bytes 0 if the memory cannot be had or shared. The shared space is there already, as one slot. */
HY_IMPL_COLD static inline hy_status hy_impl_arena_make(hy_impl_port *port, int kind, int64_t bytes,
                                                        hy_impl_arena *made, hy_impl_offer *offer) {
    void *block = NULL;
    if (kind == HY_IMPL_FIELD_ARENA) {
        offer->kind = kind;
        offer->key = hy_impl_heap_key(&port->exec.log->ctx->shared->heap);
        offer->slot_bytes = made->slot_bytes = offer->key.bytes;
        return HY_OK;
    }
    (void)hy_impl_block_size(&bytes);
    bytes *= 2;
    if (kind == HY_IMPL_HOST_ARENA) {
        (void)hy_impl_segment_create(&made->segment, bytes, &offer->key);
        made->base = made->segment.base;
        bytes = made->segment.bytes;
    } else {
        bytes = hy_impl_round_up(bytes, HY_IMPL_IPC_GRAIN);
        if (hy_impl_pool_try(port->exec.log, port->device->spaces[HY_MEMORY_DEVICE], &bytes, HY_NO_STREAM, 1, &block) !=
            HY_OK)
            return HY_OK;
        made->base = (char *)block;
        if (hy_impl_gpu_ipc_export(NULL, port->device, block, offer->handle) != HY_OK)
            return hy_impl_ipc_block_free(port, &made->base);
    }
    offer->kind = kind;
    offer->slot_bytes = made->slot_bytes = bytes / 2;
    return HY_OK;
}

/* The receiver has its own mapping of an old host arena, so that can go at once. */
HY_IMPL_COLD static inline hy_status hy_impl_own_arena_grow(hy_impl_port *port, hy_impl_own_arena *own, int kind,
                                                            int64_t bytes) {
    hy_impl_arena made;
    memset(&made, 0, sizeof made);
    HY_IMPL_TRY(hy_impl_exec_drain(&port->exec));
    HY_IMPL_TRY(hy_impl_arena_make(port, kind, bytes, &made, &own->offer));
    own->stuck = made.slot_bytes == 0;
    if (own->stuck)
        return HY_OK;
    const hy_status status = hy_impl_segment_close(port->exec.log, &own->arena.segment);
    own->retired = kind == HY_IMPL_DEVICE_ARENA ? own->arena.base : NULL;
    own->arena = made;
    own->state = HY_IMPL_ARENA_TO_OFFER;
    ++own->generation;
    return status;
}

/* Acquire: the receiver has closed the old arena before it answers. */
HY_IMPL_COLD static inline hy_status hy_impl_own_arena_listen(hy_impl_port *port, const hy_impl_channel *channel,
                                                              hy_impl_own_arena *own, int kind) {
    const uint32_t answer = HY_IMPL_ACQUIRE(&hy_impl_receipts_of(channel)->answers[kind]);
    if (answer / 2 != own->generation)
        return HY_OK;
    own->stuck = !(answer & 1);
    if (own->stuck)
        return hy_impl_own_arena_free(port, own, kind);
    own->state = HY_IMPL_ARENA_MAPPED;
    hy_impl_segment_seal(&own->arena.segment);
    return hy_impl_ipc_block_free(port, &own->retired);
}

/* Sets *usable if the receiver maps slots of `bytes`. If not, starts on the way there, with one offer out at a time. */
static inline hy_status hy_impl_own_arena_fit(hy_impl_port *port, const hy_impl_channel *channel,
                                              hy_impl_own_arena *own, int kind, int64_t bytes, int *usable) {
    if (HY_IMPL_RARELY(own->state == HY_IMPL_ARENA_OFFERED))
        HY_IMPL_TRY(hy_impl_own_arena_listen(port, channel, own, kind));
    *usable = own->state == HY_IMPL_ARENA_MAPPED && own->arena.slot_bytes >= bytes;
    if (HY_IMPL_RARELY(!*usable) && !own->stuck &&
        (own->state == HY_IMPL_ARENA_NONE || own->state == HY_IMPL_ARENA_MAPPED))
        return hy_impl_own_arena_grow(port, own, kind, bytes);
    return HY_OK;
}

/* The receiver's side. Its device work on the arena must be done. */
HY_IMPL_COLD static inline hy_status hy_impl_arena_unmap(hy_impl_port *port, hy_impl_arena *arena, int kind) {
    char *base = arena->base;
    arena->base = NULL;
    if (kind == HY_IMPL_DEVICE_ARENA)
        return base ? hy_impl_gpu_ipc_close(port->exec.log, port->device, base) : HY_OK;
    return hy_impl_segment_close(port->exec.log, &arena->segment);
}

/* Replaces the arena with the offered one, and answers. */
HY_IMPL_COLD static inline hy_status hy_impl_arena_accept(hy_impl_port *port, const hy_impl_channel *channel,
                                                          hy_impl_arena *arenas, const hy_impl_header *header) {
    const int kind = (int)header->offer.kind;
    hy_impl_arena *arena = &arenas[kind];
    void *block = NULL;
    if (arena->base)
        HY_IMPL_TRY(hy_impl_exec_drain(&port->exec));
    HY_IMPL_TRY(hy_impl_arena_unmap(port, arena, kind));
    if (kind != HY_IMPL_DEVICE_ARENA &&
        hy_impl_segment_open(&arena->segment, &header->offer.key, kind == HY_IMPL_HOST_ARENA))
        arena->base = arena->segment.base;
    if (kind == HY_IMPL_DEVICE_ARENA && hy_impl_gpu_ipc_open(NULL, port->device, header->offer.handle, &block) == HY_OK)
        arena->base = (char *)block;
    arena->slot_bytes = header->offer.slot_bytes;
    HY_IMPL_RELEASE(&hy_impl_receipts_of(channel)->answers[kind], 2 * header->offered + (arena->base != NULL));
    return HY_OK;
}

#endif
