/* Fields: plain values that describe the user's arrays. Halyard never owns a field's memory. */
#ifndef HALYARD_FIELD_H
#define HALYARD_FIELD_H

#include "detail/base/linkage.h"

#define HY_MAX_DIMS 4

typedef struct hy_space hy_space;

typedef enum hy_type {
    HY_BYTES = 1, /* opaque elements of hy_field.element_bytes each; moved, never combined */
    HY_I8 = 2,
    HY_U8 = 3,
    HY_I16 = 4,
    HY_U16 = 5,
    HY_I32 = 6,
    HY_U32 = 7,
    HY_I64 = 8,
    HY_U64 = 9,
    HY_F32 = 10,
    HY_F64 = 11,
    HY_C32 = 12,     /* two floats: real, imaginary */
    HY_C64 = 13,     /* two doubles */
    HY_I64_LOC = 14, /* hy_i64_loc */
    HY_F64_LOC = 15  /* hy_f64_loc */
} hy_type;

/* A value and where it was found. HY_MIN and HY_MAX keep the pair; of equal values, the lowest location. */
typedef struct hy_i64_loc {
    int64_t value, location;
} hy_i64_loc;

typedef struct hy_f64_loc {
    double value;
    int64_t location;
} hy_f64_loc;

typedef enum hy_op {
    HY_SUM = 1,    /* integers (wrapping), reals, complex */
    HY_PROD = 2,   /* the same */
    HY_MIN = 3,    /* integers, reals, located values; a NaN wins */
    HY_MAX = 4,    /* the same */
    HY_LAND = 5,   /* integers; 0 or 1 wherever two values meet */
    HY_LOR = 6,    /* the same */
    HY_REPLACE = 7 /* any type; accumulation only */
} hy_op;

/* What a component means. That decides what a ghost gets across a period, a mirror or a turn of the axes.
 *
 * Where axes are turned, a component takes the value of its partner. Among the fields of one call, the k-th component
 * with some role along one axis is the partner of the k-th with that role along each other axis. So the components of a
 * vector may be one field, or a staggered field each. */
typedef enum hy_role {
    HY_SCALAR = 0,
    HY_VECTOR = 1,       /* changes sign where its axis is reversed: a velocity */
    HY_PSEUDOVECTOR = 2, /* the same, and once more in a mirror image: a magnetic field */
    HY_AXIS_SCALAR = 3,  /* has partners, but keeps its sign: a cell's width along an axis */
    HY_COORDINATE = 4    /* a position along an axis of the grid, moved by a period and reflected by a mirror */
} hy_role;

/* An axis, and its two sides, as bits. */
#define HY_AXIS(axis) (1 << (axis))
#define HY_LOW(axis) (1 << 2 * (axis))
#define HY_HIGH(axis) (2 << 2 * (axis))

typedef struct hy_component {
    hy_role role;
    int axis;         /* may be one that the grid lacks */
    int odd_walls;    /* HY_LOW and HY_HIGH: mirrors that change its sign once more; not for a coordinate */
    double low, high; /* HY_COORDINATE: where the axis starts and ends, or where its mirrors stand */
} hy_component;

/* Component c of point i lies at data[(origin[0] + i) * strides[0] + c * component_stride], counted in elements. On a
 * grid each axis adds its own (origin + i) * stride, with i = 0 at the rank's first owned point. A member that is set
 * but would be ignored, such as `extents` on a halo that is no grid, is an error. */
typedef struct hy_field {
    void *data;     /* may be NULL if no point of it is used */
    int64_t points; /* the array's length in points, ghosts included */
    hy_type type;
    int components;    /* elements a point, at least 1 */
    int element_bytes; /* HY_BYTES only; 0 means 1 */

    /* Grids: the first axis varies fastest, rather than the last. Strides, if given, decide instead. */
    int column_major;
    /* Grids: HY_AXIS of each axis along which the points lie between cells. See grid.h. */
    int staggered;
    /* Pinned and managed fields: end need not wait until the host can read the result. */
    int stream_ordered;

    /* 0 or 1: a point's components are adjacent. */
    int64_t component_stride;
    /* All 0: dense. Neighbouring points are then `components` apart, or 1 apart if component_stride is above 1. */
    int64_t strides[HY_MAX_DIMS];
    /* Grids: the array's points along each axis. All 0: the box framed by exactly the halo's widths, which `points`
     * must match. */
    int64_t extents[HY_MAX_DIMS];
    /* Where in the array point 0, or the first owned point, lies. */
    int64_t origin[HY_MAX_DIMS];

    /* Links and ids: a separate array that receive indices refer to, or NULL. Its strides default to dense, with
     * components adjacent or in planes of ghost_points as they are in `data`. */
    void *ghosts;
    int64_t ghost_points, ghost_stride, ghost_component_stride;

    hy_space *space; /* NULL: the host */
    void *stream;    /* a cudaStream_t or hipStream_t; NULL is the default stream */

    /* Optional. Messages use it, and ranks that exchange differently named fields get an error. */
    const char *name;

    /* Halos: the ghost layers to fill, at most the halo's; 0 is all. The frame stays the halo's. */
    int depth;
    /* Grids: HY_LOW and HY_HIGH of the sides to fill; 0 is all. An edge or corner is filled if all its sides are. */
    int sides;
    /* Grids: fill no edges and corners, even if the halo has them. */
    int faces_only;

    int nblocks; /* set by hy_field_of_blocks, like `blocks` */

    /* Links, ids and migration: points of varying size, as in a compressed row. The array has `values` places of
     * `components` elements each, and point i has those from offsets[i] up to offsets[i + 1]. The points + 1 offsets
     * lie in host memory, even for a device field. They may change between rounds, if both ends of a link change alike.
     */
    int64_t values;
    const int64_t *offsets;

    const struct hy_field *blocks;

    /* Grids: one for each component. NULL: all are scalars. */
    const hy_component *roles;
} hy_field;

/* A dense host array with one component. Set members for more. */
HY_API hy_field hy_field_of(void *data, hy_type type, int64_t points);

/* One field that has an array for each block of a halo. Each is described like that of a one-box grid, and all have the
 * same type, components, staggering, space and stream, which the result takes from the first. Set name, depth, sides
 * and roles in the result. `blocks` is read by each call that is given the field. */
HY_API hy_field hy_field_of_blocks(const hy_field *blocks, int nblocks, hy_type type);

/* Dense points that Halyard lends, in the space of the round. */
typedef struct hy_buffer {
    void *data;
    int64_t capacity;    /* points that fit */
    int64_t count;       /* points received; in a halo's send buffer after end, points reserved */
    int64_t point_bytes; /* components * element size */
    int64_t *counter;    /* for hy_buffer_reserve, in the same space as data */
} hy_buffer;

/* Reserves `count` consecutive points in a halo's send buffer, from any host thread or, in device code, any kernel
 * thread. NULL means that they do not fit; they still count towards the size needed. */
HY_IMPL_ANYWHERE static inline void *hy_buffer_reserve(const hy_buffer *buffer, int64_t count) {
    if (count < 0 || !buffer->counter)
        return NULL;
        /* Relaxed: the contribution that follows publishes both the count and the points. */
#if defined(__CUDACC__) && defined(__CUDA_ARCH__)
    const int64_t first = (int64_t)atomicAdd((unsigned long long *)buffer->counter, (unsigned long long)count);
#else
    const int64_t first = __atomic_fetch_add(buffer->counter, count, __ATOMIC_RELAXED);
#endif
    return count <= buffer->capacity - first ? (char *)buffer->data + first * buffer->point_bytes : NULL;
}

#if HY_IMPL_DEFINES
#include "detail/memory/field.h"
#endif

#endif
