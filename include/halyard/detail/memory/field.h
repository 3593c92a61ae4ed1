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

#endif
