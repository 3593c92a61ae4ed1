# A user of Halyard in C++11, who has enabled C only if LANGUAGES says so.
cmake_minimum_required(VERSION 3.22...3.31)
project(consumer CXX ${LANGUAGES})

set(CMAKE_CXX_STANDARD 11)
add_compile_options(-Wall -Werror -Wno-narrowing) # main.c is written as C
include(../take.cmake)

add_executable(consumer main.c mpi_first.cpp own_macros.cpp)
set_source_files_properties(main.c PROPERTIES LANGUAGE CXX)
if(LINKED)
    find_package(OpenMP REQUIRED)
    target_link_libraries(consumer PRIVATE halyard::library OpenMP::OpenMP_CXX)
else()
    target_link_libraries(consumer PRIVATE halyard::halyard)
endif()
