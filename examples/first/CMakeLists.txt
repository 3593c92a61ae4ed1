halyard_add_program(first SOURCES main.c)
if(HALYARD_BUILD_TESTS)
    halyard_add_mpi_test(first COMMAND halyard-first RANKS 1 2 3)
endif()
