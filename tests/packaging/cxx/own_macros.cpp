// Each would be a redefinition if one of Halyard's targets defined it.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#define __HIP_PLATFORM_AMD__

#include <halyard/status.h>
