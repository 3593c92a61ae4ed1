halyard_add_test_program(test-transport SOURCES contexts.cpp probe.cpp LIBRARIES hytest_main)
halyard_add_mpi_test(transport.single COMMAND test-transport "~[peers]" RANKS 1 ENVIRONMENT HYTEST_THREADS=single)
halyard_add_mpi_test(transport.multiple COMMAND test-transport RANKS 2 TIMEOUT 300)
halyard_add_mpi_test(transport.funneled COMMAND test-transport RANKS 3 TIMEOUT 300 LABELS once
                     ENVIRONMENT HYTEST_THREADS=funneled)
halyard_add_mpi_test(transport.device COMMAND test-transport "[gpu]" RANKS 1 2 4 LABELS device
                     ENVIRONMENT HYTEST_DEVICE=real)
halyard_add_steady_test(transport COMMAND test-transport RANKS 2)

# MPI starts and ends once in a process, so each of these is a run of its own.
add_executable(test-teardown)
halyard_fill_target(test-teardown SOURCES teardown.cpp LIBRARIES hytest_support)
target_compile_options(test-teardown PRIVATE -O0)
foreach(story context-starts-mpi plain-init caller-finalises after-finalize round-in-flight left-alive static-owner)
    halyard_add_mpi_test(teardown.${story} COMMAND test-teardown ${story} RANKS 2)
    if(story MATCHES "context-starts-mpi|plain-init") # these choose the thread level themselves
        halyard_add_mpi_test(steady.teardown.${story} COMMAND test-teardown ${story} RANKS 2 LABELS long)
    else()
        halyard_add_steady_test(teardown.${story} COMMAND test-teardown ${story} RANKS 2)
    endif()
endforeach()
foreach(story after-finalize left-alive static-owner)
    halyard_add_mpi_test(teardown.device.${story} COMMAND test-teardown ${story} RANKS 2 LABELS device
                         ENVIRONMENT HYTEST_DEVICE=real)
endforeach()
