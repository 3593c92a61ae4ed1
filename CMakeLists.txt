cmake_minimum_required(VERSION 3.22...3.31)

file(STRINGS include/halyard/version.h halyard_version REGEX "^#define HALYARD_VERSION_STRING")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" halyard_version "${halyard_version}")
project(halyard VERSION ${halyard_version} LANGUAGES NONE
        DESCRIPTION "Halo and collective buffers for solvers that mix MPI, threads and GPUs")

# A parent that has only C++ keeps its own compiler and its own MPI.
set(language CXX)
if(CMAKE_C_COMPILER_LOADED OR NOT CMAKE_CXX_COMPILER_LOADED OR HALYARD_BUILD_EXAMPLES OR HALYARD_BUILD_TESTS)
    set(language C)
    enable_language(C)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

# Examples and tests are on by default only where they can be built: installing needs neither C++ nor Catch2.
set(can_build_examples OFF)
set(can_build_tests OFF)
if(PROJECT_IS_TOP_LEVEL)
    include(HalyardChooseMpi)
    find_program(HALYARD_ANY_CXX NAMES c++ g++ clang++ CC)
    if(HALYARD_ANY_CXX OR CMAKE_CXX_COMPILER OR DEFINED ENV{CXX})
        set(can_build_examples ON)
        find_package(Catch2 QUIET)
        set(can_build_tests ${Catch2_FOUND})
    endif()
endif()
option(HALYARD_BUILD_EXAMPLES "Build the programs under examples/" ${can_build_examples})
option(HALYARD_BUILD_TESTS "Build the tests under tests/" ${can_build_tests})
option(HALYARD_INSTALL "Add the rules of cmake --install" ${PROJECT_IS_TOP_LEVEL})

find_package(MPI REQUIRED COMPONENTS ${language})
find_package(Threads REQUIRED)

add_library(halyard INTERFACE)
add_library(halyard::halyard ALIAS halyard)
target_include_directories(halyard INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(halyard INTERFACE Threads::Threads)

include(HalyardLibraries)
halyard_link_mpi(halyard ${language})
halyard_add_host_library(${language})
halyard_add_fortran_library(${PROJECT_SOURCE_DIR}/include)

# A parent project lists in HALYARD_COMPONENTS what it would pass to find_package.
include(HalyardComponents)
set(HALYARD_COMPONENT_SCOPE GLOBAL)
foreach(component IN LISTS HALYARD_COMPONENTS)
    halyard_find_component(${component} REQUIRED)
endforeach()

if(HALYARD_INSTALL)
    include(HalyardInstall)
endif()

if(HALYARD_BUILD_EXAMPLES OR HALYARD_BUILD_TESTS)
    enable_language(CXX)
    enable_testing()
    include(HalyardSettings)
    include(HalyardDevice)
    include(HalyardOptional)
    include(HalyardPrograms)
    include(HalyardTesting)
    include(HalyardFortran)
endif()
if(HALYARD_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
if(HALYARD_BUILD_TESTS)
    halyard_add_folders(tests FIRST support)
endif()
