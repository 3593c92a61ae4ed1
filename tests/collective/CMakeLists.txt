halyard_add_library(hytest_collective LIBRARIES hytest_support
    SOURCES support/cases.cpp support/exact_oracle.cpp support/fast_math.c support/rig.cpp
            support/round.cpp)
target_include_directories(hytest_collective PUBLIC support)
target_compile_options(hytest_collective PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
set_source_files_properties(support/fast_math.c PROPERTIES
    COMPILE_OPTIONS "-O2;-ffast-math" SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(hytest_collective REUSE_FROM hytest_support)

halyard_add_test_program(test-collective LIBRARIES hytest_collective hytest_main
    SOURCES backends.cpp bits.cpp connections.cpp deadlines.cpp doubling.cpp exact.cpp faults.cpp fusion.cpp graphs.cpp
            huge.cpp lent.cpp lifetime.cpp mismatch.cpp misuse.cpp operations.cpp order.cpp partials.cpp shortcut.cpp)

# Each number of ranks takes another thread level and other seeds. Two ranks run every case, and only two and three
# run again under MPICH and the sanitizers.
function(add_collective_test name ranks level filter)
    halyard_add_mpi_test(collective.${name} COMMAND test-collective "${filter}" RANKS ${ranks} TIMEOUT 600
                         ENVIRONMENT HYTEST_THREADS=${level} HYTEST_SEED=${ranks} ${ARGN})
endfunction()
add_collective_test(single 1 single "[core]~[peers],[misuse]~[peers],[lent]~[peers],[exact],[property]" LABELS once)
add_collective_test(multiple 2 multiple "~[long]")
add_collective_test(funneled 3 funneled "~[long]~[faults]~[types]~[spaces]~[exact]~[fusion]" LABELS unsanitized)
add_collective_test(serialized 4 serialized "[core]~[types],[cache],[sharing],[property],[lent][threads],[shortcut]"
                    LABELS once)
# Leaders that pair up before they swap, in more than one step.
add_collective_test(many-nodes 6 funneled "[doubling]" LABELS once)
add_collective_test(first-call 2 multiple "[first],[limit]" OMP_THREAD_LIMIT=3 LABELS once)

# Ranks that share a GPU take turns on it, and NCCL takes seconds to connect them; so each entry runs a few cases.
function(add_device_test name filter way)
    halyard_add_mpi_test(collective.device.${name} COMMAND test-collective "${filter}" RANKS ${ARGN} LABELS device
                         TIMEOUT 300 ENVIRONMENT HYTEST_DEVICE=real HYTEST_WAY=${way})
endfunction()
set(device_groups operations types sizes spaces fusion lent order exact mismatch misuse property lifetime graphs)
add_device_test(alone "[gpu]~[peers]" "staged" 1)
add_device_test(first-call "[first]" "" 2)
foreach(group IN LISTS device_groups)
    add_device_test(staged.${group} "[gpu][${group}]" "staged on a node" 2)
endforeach()
add_device_test(staged.nodes "[core]" "staged across nodes" 4)
add_device_test(mpi "[core],[gpu][fusion]" "GPU-aware MPI" 2 4)
if(HALYARD_HAVE_NCCL OR HALYARD_HAVE_RCCL)
    foreach(group IN LISTS device_groups)
        add_device_test(nccl.${group} "[gpu][${group}]" NCCL 2)
    endforeach()
    add_device_test(nccl.core "[core]~[peers]" NCCL 1 4)
    add_device_test(nccl.connections "[connections]" NCCL 2 4)
    add_device_test(nccl.cache "[cache]" NCCL 2 4)
    add_device_test(nccl.shared-gpu "[sharing]" "" 2 4)
endif()

halyard_add_mpi_test(collective.thorough COMMAND test-collective "~[long]" RANKS 2 3 5 LABELS long TIMEOUT 7200
                     ENVIRONMENT HYTEST_LONG=1)
halyard_add_mpi_test(collective.huge COMMAND test-collective "[huge]" RANKS 2 LABELS long TIMEOUT 1800)
halyard_add_steady_test(collective COMMAND test-collective "~[long]" RANKS 2)
