include(${CMAKE_CURRENT_LIST_DIR}/HalyardFindLibrary.cmake)
halyard_find_library(HalyardNCCL HEADERS nccl.h LIBRARY nccl
    HINTS ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{NCCL_HOME} ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR})
