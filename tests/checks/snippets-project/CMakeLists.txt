# Compiles the files that ../snippets has cut out of the pages into SNIPPETS, as a user's project would.
cmake_minimum_required(VERSION 3.22...3.31)
project(snippets C CXX Fortran)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(HALYARD_COMPONENTS Kokkos)
if(DEVICE STREQUAL "cuda")
    set(CMAKE_CUDA_ARCHITECTURES 75)
    set(CMAKE_CUDA_STANDARD 17)
    enable_language(CUDA)
    list(APPEND HALYARD_COMPONENTS CUDA)
endif()
add_subdirectory(../../.. halyard)
find_package(OpenMP REQUIRED COMPONENTS C CXX)

file(GLOB sources ${SNIPPETS}/snippet*.F90)
if(sources)
    find_package(MPI REQUIRED COMPONENTS Fortran)
    add_library(fortran-snippets OBJECT ${sources})
    target_link_libraries(fortran-snippets PRIVATE halyard::fortran MPI::MPI_Fortran)
    target_compile_options(fortran-snippets PRIVATE -fopenmp -Wall -Werror)
endif()

file(GLOB sources ${SNIPPETS}/snippet*.c*)
if(NOT sources)
    return()
endif()
add_library(snippets OBJECT ${sources})
target_link_libraries(snippets PRIVATE halyard::kokkos $<TARGET_NAME_IF_EXISTS:halyard::cuda>
                      OpenMP::OpenMP_C OpenMP::OpenMP_CXX)
target_compile_options(snippets PRIVATE
    "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Werror;-Wno-unused;-Wno-unused-parameter>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;-Xcompiler=-fopenmp>")
