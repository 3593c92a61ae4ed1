/* The memory that this process shares with another on the node.
 *
 * All channels to that process, of every halo and communicator, take their regions from a few extents that this one
 * keeps for it, and map the regions of the other through one descriptor. So descriptors follow the peers, and mappings
 * the live data. Nothing here reports a shortage; the caller does, or falls back. */
#ifndef HALYARD_DETAIL_MEMORY_NODE_PEER_H
#define HALYARD_DETAIL_MEMORY_NODE_PEER_H

#include "heap.h"

/* An extent for a peer is as large as all the earlier ones, within these bounds, unless one region needs more. */
#define HY_IMPL_LEAST_EXTENT ((int64_t)64 << 10)
#define HY_IMPL_MOST_EXTENT ((int64_t)1 << 20)

/* Guarded by the heap's lock. */
typedef struct hy_impl_node_peer {
    struct hy_impl_node_peer *next;
    hy_impl_heap *heap;
    uint64_t identity; /* of its context */
    int64_t users;
    int file;                   /* its heap, or -1 */
    int ipc_pays;               /* a hy_switch, set by ipc_trial.h; atomic, and not guarded */
    hy_impl_extent *extents[2]; /* its own that are mapped here, and ours for it */
} hy_impl_node_peer;

/* Some bytes of an extent, ours or the peer's. */
typedef struct hy_impl_region {
    char *base; /* NULL if there is none */
    hy_impl_extent *extent;
    hy_impl_interval *own;        /* NULL in the peer's */
    const hy_impl_device *device; /* the last one that asked for an alias, */
    char *alias;                  /* and its answer */
} hy_impl_region;

/* Finds or makes the entry, and counts a user. NULL has been reported as HY_ERR_MEMORY. */
HY_IMPL_COLD static inline hy_impl_node_peer *hy_impl_node_peer_get(hy_impl_log *log, hy_impl_heap *heap,
                                                                    uint64_t identity) {
    hy_impl_take_lock(log, &heap->lock);
    hy_impl_node_peer *peer = heap->peers;
    while (peer && peer->identity != identity)
        peer = peer->next;
    if (!peer && (peer = HY_IMPL_NEW(log, hy_impl_node_peer, 1)) != NULL) {
        peer->next = heap->peers;
        peer->heap = heap;
        peer->identity = identity;
        peer->file = -1;
        heap->peers = peer;
    }
    if (peer)
        ++peer->users;
    hy_impl_unlock(&heap->lock);
    return peer;
}

/* The user has closed its regions. */
HY_IMPL_COLD static inline void hy_impl_node_peer_drop(hy_impl_node_peer *peer) {
    hy_impl_heap *heap = peer->heap;
    hy_impl_take_lock(heap->log, &heap->lock);
    if (--peer->users == 0) {
        hy_impl_node_peer **link = &heap->peers;
        while (*link && *link != peer)
            link = &(*link)->next;
        *link = peer->next;
        if (peer->file >= 0)
            (void)close(peer->file); /* a memfd has nothing to flush */
        free(peer);
    }
    hy_impl_unlock(&heap->lock);
}

/* Opens the peer's heap, which then outlasts the peer. Returns whether it is open. */
HY_IMPL_COLD static inline int hy_impl_node_peer_open(hy_impl_node_peer *peer, const hy_impl_segment_key *key) {
    hy_impl_take_lock(peer->heap->log, &peer->heap->lock);
    if (peer->file < 0)
        peer->file = hy_impl_file_open(key);
    const int opened = peer->file >= 0;
    hy_impl_unlock(&peer->heap->lock);
    return opened;
}

/* With the lock. An extent of ours with a gap for the interval, which is then placed; or NULL. */
HY_IMPL_COLD static inline hy_impl_extent *hy_impl_node_peer_place(hy_impl_node_peer *peer,
                                                                   hy_impl_interval *interval) {
    int64_t held = HY_IMPL_LEAST_EXTENT;
    for (hy_impl_extent *extent = peer->extents[1]; extent; held += extent->mapping.bytes, extent = extent->next)
        if (extent->used_bytes + interval->bytes <= extent->mapping.bytes &&
            hy_impl_interval_place(&extent->regions, interval, extent->mapping.bytes))
            return extent;
    hy_impl_extent *extent =
        hy_impl_extent_create(peer->heap, hy_impl_max(interval->bytes, hy_impl_min(held, HY_IMPL_MOST_EXTENT)), 1);
    if (extent) {
        extent->next = peer->extents[1];
        peer->extents[1] = extent;
        (void)hy_impl_interval_place(&extent->regions, interval, interval->bytes);
    }
    return extent;
}

/* Makes a region of ours for the peer to map, with any contents. Returns whether it could. */
HY_IMPL_COLD static inline int hy_impl_region_create(hy_impl_node_peer *peer, int64_t bytes, hy_impl_region *region) {
    hy_impl_interval *interval = (hy_impl_interval *)calloc(1, sizeof *interval);
    if (!interval)
        return 0;
    interval->bytes = hy_impl_round_up(bytes, 2 * HY_IMPL_LINE);
    hy_impl_take_lock(peer->heap->log, &peer->heap->lock);
    hy_impl_extent *extent = hy_impl_node_peer_place(peer, interval);
    if (extent) {
        const hy_impl_region made = {extent->mapping.base + interval->offset, extent, interval, NULL, NULL};
        ++extent->users;
        extent->used_bytes += interval->bytes;
        *region = made;
    }
    hy_impl_unlock(&peer->heap->lock);
    if (!extent)
        free(interval);
    return extent != NULL;
}

/* Maps a region of the peer's. Returns whether it could. */
HY_IMPL_COLD static inline int hy_impl_region_map(hy_impl_node_peer *peer, const hy_impl_location *location,
                                                  int writable, hy_impl_region *region) {
    hy_impl_take_lock(peer->heap->log, &peer->heap->lock);
    hy_impl_extent *extent = peer->extents[0];
    while (extent && extent->serial != location->serial)
        extent = extent->next;
    if (!extent && (extent = (hy_impl_extent *)calloc(1, sizeof *extent)) != NULL) {
        extent->serial = location->serial;
        extent->mapping.bytes = location->extent_bytes;
        extent->mapping.base = hy_impl_file_map(peer->file, location->extent_offset, location->extent_bytes, writable);
        if (extent->mapping.base) {
            extent->next = peer->extents[0];
            peer->extents[0] = extent;
        } else {
            free(extent);
            extent = NULL;
        }
    }
    if (extent) {
        const hy_impl_region mapped = {extent->mapping.base + location->offset, extent, NULL, NULL, NULL};
        ++extent->users;
        *region = mapped;
    }
    hy_impl_unlock(&peer->heap->lock);
    return extent != NULL;
}

/* The address at which the device reaches a place in the region, or NULL. Its extent is pinned on first use. */
static inline char *hy_impl_region_alias(hy_impl_node_peer *peer, hy_impl_region *region, const hy_impl_device *device,
                                         const void *place) {
    if (region->device != device && region->extent) {
        hy_impl_take_lock(peer->heap->log, &peer->heap->lock);
        region->alias = hy_impl_segment_alias(&region->extent->mapping, device, region->base);
        hy_impl_unlock(&peer->heap->lock);
        region->device = device;
    }
    return region->alias ? region->alias + ((const char *)place - region->base) : NULL;
}

/* This process's device work on the region is done; if it is ours, so are the peer's reads. */
HY_IMPL_COLD static inline hy_status hy_impl_region_close(hy_impl_node_peer *peer, hy_impl_region *region) {
    hy_impl_extent *extent = region->extent;
    hy_status status = HY_OK;
    if (!extent)
        return HY_OK;
    hy_impl_heap *heap = peer->heap;
    hy_impl_take_lock(heap->log, &heap->lock);
    if (region->own) {
        hy_impl_interval_remove(&extent->regions, region->own);
        extent->used_bytes -= region->own->bytes;
    }
    if (--extent->users == 0) {
        hy_impl_extent **link = &peer->extents[region->own != NULL];
        while (*link && *link != extent)
            link = &(*link)->next;
        *link = extent->next;
        status = region->own ? hy_impl_extent_free(heap, extent) : hy_impl_segment_close(heap->log, &extent->mapping);
        if (!region->own)
            free(extent);
    }
    hy_impl_unlock(&heap->lock);
    free(region->own);
    memset(region, 0, sizeof *region);
    return status;
}

#endif
