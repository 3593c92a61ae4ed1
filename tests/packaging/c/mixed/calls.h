/* Halyard's calls as one mode has them. */
#ifndef CALLS_H
#define CALLS_H

#include <halyard/halyard.h>

typedef struct calls {
    __typeof__(hy_context_create) *context_create;
    __typeof__(hy_context_destroy) *context_destroy;
    __typeof__(hy_halo_from_links) *halo_from_links;
    __typeof__(hy_halo_begin) *halo_begin;
    __typeof__(hy_halo_end) *halo_end;
    __typeof__(hy_halo_destroy) *halo_destroy;
    __typeof__(hy_collective_create) *collective_create;
    __typeof__(hy_collective_begin) *collective_begin;
    __typeof__(hy_collective_end) *collective_end;
    __typeof__(hy_collective_destroy) *collective_destroy;
} calls;

extern const calls linked, header_only;

#endif
