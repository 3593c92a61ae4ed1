# Steers FindMPI towards one MPI, and keeps the launcher and the compiler wrapper of the same one.
set(HALYARD_MPI "" CACHE STRING "openmpi or mpich, where both are installed as mpicc.NAME; empty for the mpicc on PATH")

if(HALYARD_MPI)
    set(MPI_EXECUTABLE_SUFFIX .${HALYARD_MPI})
    find_program(MPI_C_COMPILER mpicc.${HALYARD_MPI} REQUIRED)
endif()
if(MPI_C_COMPILER MATCHES "^(.*)mpicc([^/]*)$")
    find_program(MPIEXEC_EXECUTABLE mpiexec${CMAKE_MATCH_2} HINTS ${CMAKE_MATCH_1})
endif()
