# A C-only user of Halyard. With LINKED it uses both modes. OPENMP says where it looks for OpenMP: before or after
# Halyard, or idly, without using it.
cmake_minimum_required(VERSION 3.22...3.31)
project(consumer C)

if(OPENMP MATCHES "before|idly")
    find_package(OpenMP REQUIRED)
endif()
include(../take.cmake)

get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
get_target_property(options halyard::halyard INTERFACE_COMPILE_OPTIONS)
if("CXX" IN_LIST languages OR options OR CMAKE_BUILD_TYPE OR TARGET halyard_settings OR TARGET halyard-first)
    message(FATAL_ERROR "Halyard brought along a language, flags or programs of its own")
endif()

if(LINKED)
    add_subdirectory(mixed)
else()
    add_executable(consumer main.c)
    target_link_libraries(consumer PRIVATE halyard::halyard)
endif()
