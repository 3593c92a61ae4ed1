# hytest_support is the mocks and the oracle, free of Catch2; hytest_main adds catch.hpp's settings and a main().
if(NOT HALYARD_BACKEND STREQUAL "none")
    set(gpu DEVICE_SOURCES gpu.cu)
endif()
if(HALYARD_HAVE_CUDA)
    halyard_write_source(as_hip gpu_as_hip.cu "#define HYTEST_HIP_ON_CUDA\n#include \"${CMAKE_CURRENT_SOURCE_DIR}/gpu.cu\"")
    set_source_files_properties(${as_hip} PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/hip-on-cuda)
    list(APPEND gpu ${as_hip})
endif()
halyard_add_library(hytest_support ${gpu}
    SOURCES array.cpp combine.cpp context.cpp library.c messages.cpp mpi_calls.cpp mpi_watch.cpp nccl.cpp oracle.cpp
            run.cpp system.cpp tally.cpp teams.cpp fake/backend.cpp fake/ccl.cpp
            fake/device.cpp fake/memory.cpp fake/rocm.cpp fake/streams.cpp)
set_source_files_properties(fake/ccl.cpp fake/rocm.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(hytest_support PUBLIC HALYARD_LINKED)
# Optimising takes longer than it saves with UndefinedBehaviorSanitizer's checks, or in a build that is only compiled.
if(HALYARD_SANITIZE MATCHES "undefined" OR (gpu AND CMAKE_BUILD_TYPE STREQUAL None))
    set_source_files_properties(library.c PROPERTIES COMPILE_OPTIONS -O0)
elseif(CMAKE_BUILD_TYPE STREQUAL None)
    set_source_files_properties(library.c PROPERTIES COMPILE_OPTIONS -O1)
else()
    set_source_files_properties(library.c PROPERTIES COMPILE_OPTIONS -O2)
endif()
target_precompile_headers(hytest_support PRIVATE ${HALYARD_COMMON_HEADERS})
target_compile_options(hytest_support PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)

foreach(function malloc calloc realloc aligned_alloc free syscall posix_fallocate mmap munmap open close)
    target_link_options(hytest_support INTERFACE LINKER:--wrap=${function})
endforeach()
# Pulls in the wrappers even where only a later library calls them.
target_link_options(hytest_support INTERFACE LINKER:--undefined=__wrap_malloc LINKER:--undefined=MPI_Isend)

if(HALYARD_MPI STREQUAL mpich)
    add_library(hytest_mpich_yield MODULE mpich_yield.c)
    target_compile_options(hytest_mpich_yield PRIVATE ${HALYARD_WARNINGS})
    target_link_libraries(hytest_mpich_yield PRIVATE ${CMAKE_DL_LIBS})
    add_dependencies(hytest_support hytest_mpich_yield)
endif()

# Test cases only steer; optimising them would cost more than it saves.
add_library(hytest_catch INTERFACE)
target_link_libraries(hytest_catch INTERFACE Catch2::Catch2)
target_compile_definitions(hytest_catch INTERFACE HALYARD_LINKED HYTEST_CATCH_MAJOR=${Catch2_VERSION_MAJOR}
                           CATCH_CONFIG_DISABLE_MATCHERS) # they bring <regex>, which is slow to compile
target_compile_options(hytest_catch INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
halyard_add_library(hytest_main SOURCES main.cpp LIBRARIES hytest_support hytest_catch)
target_link_options(hytest_main INTERFACE LINKER:--wrap=main)
if(TARGET Catch2::Catch2WithMain)
    target_link_libraries(hytest_main PUBLIC Catch2::Catch2WithMain)
else() # Catch2 2 may come as only a header
    halyard_write_source(catch_main catch_main.cpp "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>")
    target_sources(hytest_main PRIVATE ${catch_main})
endif()

# Catch2 and the standard headers, precompiled for every test program. Halyard's own stay out, so that a file can
# choose its mode.
set(catch catch2/catch.hpp)
if(Catch2_VERSION_MAJOR GREATER_EQUAL 3)
    set(catch catch2/catch_test_macros.hpp)
endif()
halyard_write_source(empty empty.cpp "")
add_library(hytest_headers OBJECT ${empty})
target_link_libraries(hytest_headers PRIVATE halyard_settings hytest_catch)
target_precompile_headers(hytest_headers PRIVATE ${HALYARD_COMMON_HEADERS} <${catch}>)

halyard_add_library(hytest_halo SOURCES halo/fields.cpp halo/grids.cpp halo/pattern.cpp halo/rig.cpp
                                    halo/tiled_fields.cpp halo/tilings.cpp
                    LIBRARIES hytest_support)
target_compile_options(hytest_halo PRIVATE -O1)
target_precompile_headers(hytest_halo REUSE_FROM hytest_support)

# The formula and the model visit every element of their own copies, where a sanitizer has nothing to find.
set_source_files_properties(oracle.cpp halo/fields.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;-fno-sanitize=all" SKIP_PRECOMPILE_HEADERS ON)
