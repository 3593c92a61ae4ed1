include(${CMAKE_CURRENT_LIST_DIR}/HalyardFindLibrary.cmake)
halyard_find_library(HalyardRCCL HEADERS rccl/rccl.h rccl.h LIBRARY rccl
    HINTS ${RCCL_ROOT} $ENV{RCCL_ROOT} $ENV{ROCM_PATH} /opt/rocm)
