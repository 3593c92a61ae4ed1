/* A tree of bounding boxes over some zones, to find those that touch a box in logarithmic time. */
#ifndef HALYARD_DETAIL_HALO_BOX_TREE_H
#define HALYARD_DETAIL_HALO_BOX_TREE_H

#include "zones.h"

/* Nodes are in preorder. A leaf is one zone. */
typedef struct hy_impl_tree_node {
    hy_box bounds;
    int64_t next; /* the node after its subtree */
    int64_t zone; /* of a leaf; else -1 */
    int64_t rank; /* that has all its zones, or -1 */
} hy_impl_tree_node;

typedef struct hy_impl_tree {
    int dims;
    const hy_impl_zone *zones;
    hy_impl_tree_node *nodes;
    int64_t node_count;
    int64_t *found; /* by the last search; there is room for all */
    int64_t found_count;
} hy_impl_tree;

static inline int64_t hy_impl_tree_centre(const hy_impl_tree *tree, int64_t zone, int axis) {
    return tree->zones[zone].sites.first[axis] + (tree->zones[zone].sites.count[axis] >> 1);
}

/* Halves the spread of the centres at each level, so the depth is at most their number of bits. */
static HY_IMPL_HOT void hy_impl_tree_grow(hy_impl_tree *tree, int64_t *zones, int64_t count) {
    hy_impl_tree_node *node = &tree->nodes[tree->node_count++];
    node->zone = count == 1 ? zones[0] : -1;
    node->bounds = tree->zones[zones[0]].sites;
    node->rank = tree->zones[zones[0]].rank;
    if (count > 1) {
        int64_t widest = 0, middle = 0, below = 0;
        int across = 0;
        for (int axis = 0; axis < tree->dims && count > 2; ++axis) {
            int64_t least = INT64_MAX, most = INT64_MIN;
            for (int64_t k = 0; k < count; ++k) {
                least = hy_impl_min(least, hy_impl_tree_centre(tree, zones[k], axis));
                most = hy_impl_max(most, hy_impl_tree_centre(tree, zones[k], axis));
            }
            if (most - least > widest) {
                widest = most - least;
                middle = least + widest / 2;
                across = axis;
            }
        }
        for (int64_t k = 0; k < count && widest > 0; ++k) {
            const int64_t zone = zones[k];
            if (hy_impl_tree_centre(tree, zone, across) <= middle) {
                zones[k] = zones[below];
                zones[below++] = zone;
            }
        }
        below = widest > 0 ? below : count / 2;
        hy_impl_tree_grow(tree, zones, below);
        hy_impl_tree_grow(tree, zones + below, count - below);
        const hy_impl_tree_node *second = &tree->nodes[node[1].next];
        node->bounds = node[1].bounds;
        hy_impl_box_include(tree->dims, &node->bounds, &second->bounds);
        node->rank = node[1].rank == second->rank ? second->rank : -1;
    }
    node->next = tree->node_count;
}

/* Over the owned ones among the zones. The caller frees it, even after a failure. */
static inline hy_status hy_impl_tree_make(hy_impl_log *log, hy_impl_tree *tree, int dims, const hy_impl_zone *zones,
                                          int64_t count) {
    int64_t owned = 0;
    tree->dims = dims;
    tree->zones = zones;
    tree->found = HY_IMPL_NEW(log, int64_t, count);
    if (!tree->found)
        return HY_ERR_MEMORY;
    for (int64_t k = 0; k < count; ++k)
        if (zones[k].number >= 0)
            tree->found[owned++] = k;
    tree->nodes = HY_IMPL_NEW(log, hy_impl_tree_node, 2 * owned);
    if (tree->nodes && owned > 0)
        hy_impl_tree_grow(tree, tree->found, owned);
    return tree->nodes ? HY_OK : HY_ERR_MEMORY;
}

static inline void hy_impl_tree_free(hy_impl_tree *tree) {
    free(tree->nodes);
    free(tree->found);
}

#define HY_IMPL_NO_RANK (-2)

/* Finds the zones that touch the sites, but for those of rank `skipped`. */
static inline void hy_impl_tree_search(hy_impl_tree *tree, const hy_box *sites, int64_t skipped) {
    int64_t found = 0;
    for (int64_t k = 0; k < tree->node_count;) {
        const hy_impl_tree_node *node = &tree->nodes[k];
        const int touches = node->rank != skipped && hy_impl_boxes_touch(tree->dims, &node->bounds, sites);
        if (touches && node->zone >= 0)
            tree->found[found++] = node->zone;
        k = touches ? k + 1 : node->next;
    }
    tree->found_count = found;
}

#endif
