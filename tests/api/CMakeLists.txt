add_executable(test-api-pinned)
halyard_fill_target(test-api-pinned SOURCES pinned.c)
halyard_add_mpi_test(api.pinned COMMAND test-api-pinned)
halyard_add_mpi_test(api.all-pinned COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/all-pinned)

# Each unit holds its own copy of the whole library, so none is optimised, or sanitized.
if(HALYARD_SANITIZE)
    return()
endif()
add_library(hytest_hidden SHARED)
halyard_fill_target(hytest_hidden SOURCES unit_hidden.c)
set_target_properties(hytest_hidden PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_options(hytest_hidden PRIVATE -O0)

halyard_add_test_program(test-api SOURCES across.cpp unit_c.c unit_cxx.cpp DEVICE_SOURCES unit_device.cu
                         LIBRARIES hytest_hidden hytest_main)
target_compile_options(test-api PRIVATE $<$<COMPILE_LANGUAGE:C>:-O0>)
halyard_add_mpi_test(api.units COMMAND test-api RANKS 2 ENVIRONMENT HYTEST_THREADS=serialized)
halyard_add_mpi_test(api.device COMMAND test-api "[gpu]" RANKS 2 LABELS device ENVIRONMENT HYTEST_DEVICE=real)
