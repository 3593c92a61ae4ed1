halyard_add_test_program(test-halo LIBRARIES hytest_main hytest_halo
    SOURCES accumulate.cpp bad_creation.cpp bad_rounds.cpp bad_tilings.cpp blocks.cpp buffers.cpp contribute.cpp
            depths.cpp devices.cpp direct_reads.cpp faults.cpp graphs.cpp grids.cpp ids.cpp lifetime.cpp links.cpp
            local_clones.cpp migration.cpp mismatch.cpp nccl.cpp needs.cpp order.cpp planes.cpp progress.cpp
            properties.cpp replies.cpp resources.cpp soak.cpp streams.cpp tilings.cpp topology.cpp transports.cpp
            varying.cpp)

# Each number of ranks takes another thread level and other seeds; the cases about threads take the other levels too.
function(add_halo_test name ranks level filter)
    halyard_add_mpi_test(halo.${name} COMMAND test-halo "${filter}" RANKS ${ranks} TIMEOUT 600
                         ENVIRONMENT HYTEST_THREADS=${level} HYTEST_SEED=${ranks}000 ${ARGN})
endfunction()
add_halo_test(single 1 single "~[long]~[peers]" LABELS once)
add_halo_test(multiple 2 multiple "~[long]~[progress]")
add_halo_test(funneled 3 funneled "~[long]~[faults]~[progress]" LABELS unsanitized)
add_halo_test(faults 3 funneled "[faults]" LABELS once)
add_halo_test(progress 3 multiple "[progress]" LABELS once)
add_halo_test(serialized 4 serialized "~[long]~[faults]~[progress]" LABELS once)
add_halo_test(threads.funneled 2 funneled "[threads]")
add_halo_test(threads.serialized 2 serialized "[threads]")
# Open MPI reads the first two, and UCX, under MPICH, the others.
halyard_add_mpi_test(halo.tcp COMMAND test-halo "[progress]" RANKS 2 TIMEOUT 120
                     ENVIRONMENT OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo UCX_TLS=self,tcp UCX_NET_DEVICES=lo)

halyard_add_mpi_test(halo.device COMMAND test-halo "[gpu]~[peers]" RANKS 1 LABELS device TIMEOUT 300
                     ENVIRONMENT HYTEST_DEVICE=real)
halyard_add_mpi_test(halo.device COMMAND test-halo "[gpu]~[graphs]~[nccl]" RANKS 2 4 LABELS device TIMEOUT 300
                     ENVIRONMENT HYTEST_DEVICE=real)
foreach(group graphs nccl) # apart, since NCCL takes a second to connect the ranks of each context
    halyard_add_mpi_test(halo.device.${group} COMMAND test-halo "[gpu][${group}]" RANKS 2 4 LABELS device TIMEOUT 300
                         ENVIRONMENT HYTEST_DEVICE=real)
endforeach()

halyard_add_mpi_test(halo.thorough COMMAND test-halo "~[long]" RANKS 2 3 4 LABELS long TIMEOUT 7200
                     ENVIRONMENT HYTEST_LONG=1)
halyard_add_mpi_test(halo.soak COMMAND test-halo "[soak]" RANKS 2 LABELS long TIMEOUT 3600)
halyard_add_mpi_test(halo.huge COMMAND test-halo "[huge]" RANKS 2 LABELS long TIMEOUT 1800) # needs 16 GB
halyard_add_steady_test(halo COMMAND test-halo "~[long]" RANKS 2)

halyard_add_test_program(test-node-messages LIBRARIES hytest_main hytest_halo SOURCES node_messages.cpp)
target_link_options(test-node-messages PRIVATE LINKER:--wrap=clock_gettime)
halyard_add_mpi_test(halo.node-messages COMMAND test-node-messages RANKS 3)
halyard_add_mpi_test(halo.node-messages COMMAND test-node-messages RANKS 6 LABELS once ENVIRONMENT HYTEST_THREADS=funneled)

add_executable(test-halo-victim)
halyard_fill_target(test-halo-victim SOURCES victim.cpp LIBRARIES hytest_halo)
halyard_add_mpi_test(halo.killed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/killed $<TARGET_FILE:test-halo-victim>)
halyard_add_steady_test(killed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/killed $<TARGET_FILE:test-halo-victim>)
