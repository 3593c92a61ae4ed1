halyard_add_test_program(test-memory SOURCES allocators.cpp copies.cpp pools.cpp shared.cpp spaces.cpp streams.cpp LIBRARIES hytest_main)

# Spaces are local, so one rank shows everything.
halyard_add_mpi_test(memory COMMAND test-memory RANKS 1 TIMEOUT 300)
halyard_add_mpi_test(memory.funneled COMMAND test-memory "[threads]" RANKS 1 TIMEOUT 300
                     ENVIRONMENT HYTEST_THREADS=funneled)
halyard_add_mpi_test(memory.device COMMAND test-memory "[gpu]" RANKS 1 LABELS device ENVIRONMENT HYTEST_DEVICE=real)
halyard_add_steady_test(memory COMMAND test-memory RANKS 1)
