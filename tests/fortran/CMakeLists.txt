if(NOT HALYARD_HAVE_FORTRAN)
    return()
endif()

add_executable(test-fortran checks.f90 arrays.f90 grids.f90 items.f90 collectives.f90 main.f90)
target_link_libraries(test-fortran PRIVATE halyard_fortran_settings)
target_compile_options(test-fortran PRIVATE -O0 $<$<Fortran_COMPILER_ID:GNU>:-Wno-compare-reals -fcheck=bounds>)
halyard_add_mpi_test(fortran.calls COMMAND test-fortran RANKS 1 2 3 ENVIRONMENT OMP_NUM_THREADS=2)
halyard_add_mpi_test(fortran.refusals COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/refusals ${CMAKE_Fortran_COMPILER}
                     ${PROJECT_BINARY_DIR}/halyard-modules $<TARGET_FILE:test-fortran>)
halyard_add_mpi_test(fortran.twins COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/twins ${CMAKE_Fortran_COMPILER}
                     ${PROJECT_BINARY_DIR}/halyard-modules LABELS once)

if(NOT HALYARD_BACKEND STREQUAL "none")
    add_executable(test-fortran-device device.F90)
    target_link_libraries(test-fortran-device PRIVATE halyard_fortran_settings halyard::${HALYARD_BACKEND}_library)
    target_compile_definitions(test-fortran-device PRIVATE $<$<STREQUAL:${HALYARD_BACKEND},hip>:ON_HIP>)
    add_dependencies(device-code test-fortran-device)
    halyard_add_mpi_test(fortran.device COMMAND test-fortran-device RANKS 1 2 LABELS device)
endif()
