/* The version of these headers. */
#ifndef HALYARD_VERSION_H
#define HALYARD_VERSION_H

#define HALYARD_VERSION_MAJOR 0
#define HALYARD_VERSION_MINOR 2
#define HALYARD_VERSION_PATCH 0
#define HALYARD_VERSION_STRING "0.2.0"

/* One number for #if: 10000 * major + 100 * minor + patch. */
#define HALYARD_VERSION (HALYARD_VERSION_MAJOR * 10000 + HALYARD_VERSION_MINOR * 100 + HALYARD_VERSION_PATCH)

#endif
