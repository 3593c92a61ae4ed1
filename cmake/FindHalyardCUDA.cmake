# Defines HalyardCUDA::library: the CUDA runtime.
include(FindPackageHandleStandardArgs)

find_package(CUDAToolkit QUIET)
find_package_handle_standard_args(HalyardCUDA REQUIRED_VARS CUDAToolkit_FOUND
    REASON_FAILURE_MESSAGE "Put nvcc on PATH, or set CUDAToolkit_ROOT.")

if(HalyardCUDA_FOUND AND NOT TARGET HalyardCUDA::library)
    add_library(HalyardCUDA::library INTERFACE IMPORTED)
    target_link_libraries(HalyardCUDA::library INTERFACE CUDA::cudart ${CMAKE_DL_LIBS})
endif()
