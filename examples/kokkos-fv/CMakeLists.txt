if(NOT TARGET halyard::kokkos OR NOT Kokkos_ENABLE_SERIAL)
    message(STATUS "No Kokkos with the Serial back end: leaving out halyard-kokkos-fv")
    return()
endif()

halyard_add_program(kokkos-fv SOURCES main.cpp LIBRARIES halyard::kokkos)
target_include_directories(halyard-kokkos-fv PRIVATE ../common)
