halyard_add_program(bench
    SOURCES main.cpp cg.cpp pool.cpp setup.cpp
            blocks/blocks.cpp blocks/transpose.cpp
            core/csv.cpp core/race.cpp core/report.cpp core/session.cpp core/timer.cpp
            collective/arrays.cpp collective/cases.cpp collective/peers.cpp collective/sums.cpp
            migration/migrate.cpp migration/sizes.cpp
            halo/cases.cpp halo/cluster.cpp halo/contribute.cpp halo/device.cpp halo/fields.cpp halo/halyard.cpp
            halo/host.cpp halo/matrix.cpp halo/messages.cpp halo/mpi.cpp halo/pattern.cpp halo/petsc.cpp
            halo/step.cpp halo/subarray.cpp
    DEVICE_SOURCES device/device.cpp
    LIBRARIES halyard_linked halyard_metis halyard_petsc)
set_source_files_properties(halo/device.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # halo/mpi.cpp has a Side too
target_precompile_headers(halyard-bench PRIVATE ${HALYARD_COMMON_HEADERS})
target_include_directories(halyard-bench PRIVATE . ../common)

if(NOT HALYARD_BUILD_TESTS)
    return()
endif()

# The exit status says whether every method gave right results. No entry looks at a time.
function(halyard_bench_smoke name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "DEVICE" "" "")
    set(command halyard-bench ${name} --time 0 ${arg_UNPARSED_ARGUMENTS})
    halyard_add_mpi_test(bench.${name} COMMAND ${command} RANKS 2 ENVIRONMENT OMP_NUM_THREADS=1)
    halyard_add_mpi_test(bench.${name}.team COMMAND ${command} RANKS 1 ENVIRONMENT OMP_NUM_THREADS=2)
    if(arg_DEVICE AND NOT HALYARD_BACKEND STREQUAL "none")
        halyard_add_mpi_test(bench.${name}.device COMMAND ${command} --space ${HALYARD_BACKEND} RANKS 1 2 LABELS device)
    endif()
endfunction()

halyard_bench_smoke(halo DEVICE --case ring-16x1,ring-512x5)
halyard_bench_smoke(grid DEVICE --case cube-16-w3-* --fields 2)
halyard_bench_smoke(cluster --case cube-8x*,cube-32x5 --width 2)
halyard_add_mpi_test(bench.cluster.nodes RANKS 6 ENVIRONMENT OMP_NUM_THREADS=1 HALYARD_RANKS_PER_NODE=2
    COMMAND halyard-bench cluster --time 0 --case cube-8x2,wheelx2 --fields 2
            ${PROJECT_SOURCE_DIR}/tests/examples/data/wheel.mtx)
halyard_bench_smoke(collective DEVICE --case one-sum,*-512B,fused,exact-dot --terms 1001)
halyard_bench_smoke(pool DEVICE --case 256B-* --threads 2)
halyard_bench_smoke(contribute --case ring-64x1,ring-4096x5)
halyard_bench_smoke(step --case cube-16x*)
halyard_bench_smoke(blocks --case 8-of-*)
halyard_add_mpi_test(bench.blocks.setup COMMAND halyard-bench blocks --setup --case 8-of-* RANKS 3 LABELS once)
halyard_bench_smoke(transpose --case cube-16-*)
halyard_bench_smoke(migrate --case 10-*,1000-*)
halyard_bench_smoke(sizes --case 100-*)
halyard_bench_smoke(setup --ids 100)
halyard_bench_smoke(cg --size 20)
if(NOT HALYARD_BACKEND STREQUAL "none")
    halyard_add_mpi_test(bench.steps.device RANKS 1 2 LABELS device
        COMMAND halyard-bench halo --time 0 --case ring-512x5 --steps 3 --space ${HALYARD_BACKEND})
    halyard_add_mpi_test(bench.one-gpu-rank.device RANKS 2 LABELS device
        COMMAND halyard-bench halo --time 0 --case ring-512x5 --steps 3 --space ${HALYARD_BACKEND} --one-gpu-rank)
endif()
