/* Compiled once in each mode. */
#include "calls.h"

#ifdef HALYARD_LINKED
#define MODE linked
#else
#define MODE header_only
#endif

const calls MODE = {hy_context_create, hy_context_destroy,   hy_halo_from_links,   hy_halo_begin,
                    hy_halo_end,       hy_halo_destroy,      hy_collective_create, hy_collective_begin,
                    hy_collective_end, hy_collective_destroy};
