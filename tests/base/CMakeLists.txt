halyard_add_test_program(test-base LIBRARIES hytest_main hytest_halo
    SOURCES arrival_flags.cpp election.cpp hash.cpp options.cpp profiling.cpp sort.cpp teams.cpp tuner.cpp waiter.cpp
            waits.cpp)

function(add_base_test name ranks level filter)
    halyard_add_mpi_test(base.${name} COMMAND test-base "${filter}" RANKS ${ranks} TIMEOUT 600
                         ENVIRONMENT HYTEST_THREADS=${level} ${ARGN})
endfunction()
add_base_test(multiple 1 multiple "~[peers]" LABELS once)
add_base_test(funneled 2 funneled "*")
add_base_test(serialized 2 serialized "*")
add_base_test(multiple 3 multiple "*")
add_base_test(single 4 single "*" LABELS once)
add_base_test(thread-limit 2 multiple "[limit]" OMP_THREAD_LIMIT=3)

halyard_add_mpi_test(base.thorough COMMAND test-base RANKS 2 4 LABELS long TIMEOUT 3600 ENVIRONMENT HYTEST_LONG=1)
halyard_add_steady_test(base COMMAND test-base RANKS 2)
