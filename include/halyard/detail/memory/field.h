/* The calls of field.h. */
#ifndef HALYARD_DETAIL_MEMORY_FIELD_H
#define HALYARD_DETAIL_MEMORY_FIELD_H

#include "../../field.h"
#include "../base/platform.h"

HY_API hy_field hy_field_of(void *data, hy_type type, int64_t points) {
    hy_field field;
    memset(&field, 0, sizeof field);
    field.data = data;
    field.points = points;
    field.type = type;
    field.components = 1;
    return field;
}

HY_API hy_field hy_field_of_blocks(const hy_field *blocks, int nblocks, hy_type type) {
    hy_field field = hy_field_of(NULL, type, 0);
    field.blocks = nblocks != 0 ? blocks : NULL;
    field.nblocks = nblocks;
    if (blocks && nblocks > 0) {
        field.components = blocks->components;
        field.element_bytes = blocks->element_bytes;
        field.staggered = blocks->staggered;
        field.stream_ordered = blocks->stream_ordered;
        field.space = blocks->space;
        field.stream = blocks->stream;
    }
    return field;
}

#endif
