if(NOT TARGET halyard::kokkos)
    message(STATUS "Kokkos not found: leaving out its tests")
    return()
endif()

# Not a Catch2 program: with a GPU back end nvcc compiles these files, and some cases choose how the process ends.
set(sources main.cpp halos.cpp blocks_and_items.cpp collectives.cpp staging.cpp)
add_executable(test-kokkos)
halyard_fill_target(test-kokkos SOURCES ${sources} LIBRARIES halyard::kokkos halyard_linked)
target_compile_options(test-kokkos PRIVATE -O0)

# A Kokkos with a GPU back end cannot start without that GPU, whatever HALYARD_DEVICE says.
set(labels kokkos)
foreach(vendor CUDA HIP)
    if(Kokkos_ENABLE_${vendor})
        string(TOLOWER ${vendor} HALYARD_BACKEND)
        list(APPEND labels device)
    endif()
endforeach()

foreach(suite halos collectives)
    halyard_add_mpi_test(kokkos.${suite} COMMAND test-kokkos ${suite} RANKS 1 2 4 LABELS ${labels}
                         ENVIRONMENT OMP_NUM_THREADS=2 OMP_PROC_BIND=false)
endforeach()

# The back end that SYCL and OpenMP target get, forced on this Kokkos's default execution space.
add_executable(test-kokkos-calls)
halyard_fill_target(test-kokkos-calls SOURCES ${sources} LIBRARIES halyard::kokkos halyard_linked)
target_compile_options(test-kokkos-calls PRIVATE -O0)
target_compile_definitions(test-kokkos-calls PRIVATE HY_IMPL_KOKKOS_CALLS)
foreach(suite halos collectives mpi-first kokkos-first)
    halyard_add_mpi_test(kokkos.calls.${suite} COMMAND test-kokkos-calls ${suite} RANKS 3 LABELS ${labels}
                         ENVIRONMENT OMP_NUM_THREADS=2 OMP_PROC_BIND=false)
endforeach()
halyard_add_mpi_test(kokkos.staging COMMAND test-kokkos-calls staging RANKS 1 LABELS ${labels}
                     ENVIRONMENT OMP_PROC_BIND=false)

foreach(ending mpi-first kokkos-first context-first at-exit free-at-exit unwinding)
    halyard_add_mpi_test(kokkos.${ending} COMMAND test-kokkos ${ending} RANKS 2 LABELS ${labels}
                         ENVIRONMENT OMP_PROC_BIND=false)
endforeach()

if(TARGET halyard-kokkos-fv)
    set(executors serial)
    if(Kokkos_ENABLE_OPENMP)
        list(APPEND executors openmp)
    endif()
    if("device" IN_LIST labels)
        list(APPEND executors gpu)
    endif()
    halyard_add_mpi_test(kokkos.fv COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/one-answer $<TARGET_FILE:halyard-kokkos-fv>
                         ${executors} LABELS ${labels} ENVIRONMENT OMP_NUM_THREADS=2 OMP_PROC_BIND=false)
endif()
