# A user of Halyard who has only Fortran.
cmake_minimum_required(VERSION 3.22...3.31)
project(consumer Fortran)

include(../take.cmake)
find_package(MPI REQUIRED COMPONENTS Fortran)

add_executable(consumer main.f90)
target_link_libraries(consumer PRIVATE halyard::fortran MPI::MPI_Fortran)
