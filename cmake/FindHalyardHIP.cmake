include(${CMAKE_CURRENT_LIST_DIR}/HalyardFindLibrary.cmake)
halyard_find_library(HalyardHIP HEADERS hip/hip_runtime_api.h LIBRARY amdhip64 HINTS $ENV{ROCM_PATH} /opt/rocm)
