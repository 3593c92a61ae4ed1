/* A pattern's pieces for one selection of staggering, depth and sides, made on first use. */
#ifndef HALYARD_DETAIL_HALO_VIEWS_H
#define HALYARD_DETAIL_HALO_VIEWS_H

#include "grid_views.h"
#include "links.h"

/* What a field selects, with every way of saying "all" made 0. A bad field selects something too. */
static inline hy_impl_selection hy_impl_selection_of(const hy_impl_pattern *pattern, const hy_field *field) {
    const int sides = (1 << 2 * pattern->dims) - 1;
    hy_impl_selection selection = {0, field->depth > 0 ? field->depth : 0, 0, 0};
    if (pattern->kind != HY_IMPL_FROM_PATCHES && selection.depth >= hy_impl_pattern_depth(pattern))
        selection.depth = 0;
    if (pattern->is_grid) {
        selection.staggered = field->staggered & ((1 << pattern->dims) - 1);
        selection.sides = (field->sides & sides) == sides ? 0 : field->sides & sides;
        selection.faces_only = field->faces_only && pattern->grid.corners;
    }
    return selection;
}

/* The links of the full view, with those beyond the depth left empty. */
HY_IMPL_COLD static inline hy_status hy_impl_view_copy_links(hy_impl_log *log, const hy_impl_pattern *pattern,
                                                             hy_impl_view *view) {
    const hy_impl_view *full = pattern->view;
    view->overlap = full->overlap;
    for (int side = 0; side < 2; ++side) {
        hy_impl_end *end = &view->ends[side];
        end->links = full->ends[side].links;
        HY_IMPL_TRY(HY_IMPL_RESERVE(log, end->pieces, full->ends[side].pieces.count));
        while (end->pieces.count < full->ends[side].pieces.count) {
            const hy_impl_piece *original = &full->ends[side].pieces.at[end->pieces.count];
            hy_impl_piece *piece = &end->pieces.at[end->pieces.count++];
            hy_link link = hy_impl_link_of(original);
            link.count = original->layer > view->selection.depth ? 0 : link.count;
            piece->rank = original->rank;
            piece->link = original->link;
            HY_IMPL_TRY(hy_impl_piece_from_link(log, piece, &link, side));
            piece->separable = original->separable;
        }
        HY_IMPL_TRY(hy_impl_end_index(log, pattern, end));
    }
    return HY_OK;
}

/* With the pattern's lock. NULL if it has not been made. */
static inline hy_impl_view *hy_impl_pattern_find_view(const hy_impl_pattern *pattern, hy_impl_selection selection) {
    hy_impl_view *view = pattern->view;
    while (view && memcmp(&view->selection, &selection, sizeof selection) != 0)
        view = view->next;
    return view;
}

/* With the pattern's lock, or during creation. */
static inline hy_status hy_impl_pattern_view(hy_impl_log *log, hy_impl_pattern *pattern, hy_impl_selection selection,
                                             hy_impl_view **out) {
    if ((*out = hy_impl_pattern_find_view(pattern, selection)) != NULL)
        return HY_OK;
    hy_impl_view *view = HY_IMPL_NEW(log, hy_impl_view, 1);
    if (!view)
        return HY_ERR_MEMORY;
    view->selection = selection;
    const hy_status status =
        pattern->is_grid ? hy_impl_view_cut_overlaps(log, pattern, view) : hy_impl_view_copy_links(log, pattern, view);
    if (status != HY_OK) {
        (void)hy_impl_view_free(log, view); /* nothing is on a device yet, so this cannot fail */
        return status;
    }
    hy_impl_view **last = &pattern->view;
    while (*last)
        last = &(*last)->next;
    *out = *last = view;
    return HY_OK;
}

#endif
