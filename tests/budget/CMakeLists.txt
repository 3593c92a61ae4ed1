# A header-only program as a user builds it. The budgets hold for one compiler and processor.
add_executable(test-budget EXCLUDE_FROM_ALL)
halyard_fill_target(test-budget SOURCES round.c)
target_compile_options(test-budget PRIVATE -O2)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION MATCHES "^12[.]" AND CMAKE_BUILD_TYPE STREQUAL Release
   AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT HALYARD_SANITIZE)
    set_target_properties(test-budget PROPERTIES EXCLUDE_FROM_ALL OFF)
    halyard_add_mpi_test(budget COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:test-budget> LABELS once)
endif()
