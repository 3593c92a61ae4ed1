cmake_minimum_required(VERSION 3.22...3.31)
project(consumer CXX)

set(CMAKE_CXX_EXTENSIONS OFF)
find_package(halyard REQUIRED COMPONENTS Kokkos)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE halyard::kokkos)
