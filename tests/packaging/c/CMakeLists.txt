# A C-only user of Halyard, which comes from the folder SOURCE, from the repository GIT, or from find_package.
cmake_minimum_required(VERSION 3.22...3.31)
project(consumer C)

if(SOURCE)
    add_subdirectory(${SOURCE} halyard)
elseif(GIT)
    include(FetchContent)
    FetchContent_Declare(halyard GIT_REPOSITORY ${GIT} GIT_TAG main)
    FetchContent_MakeAvailable(halyard)
else()
    find_package(halyard ${VERSION} REQUIRED ${COMPONENTS})
endif()

get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
get_target_property(options halyard::halyard INTERFACE_COMPILE_OPTIONS)
if("CXX" IN_LIST languages OR options OR CMAKE_BUILD_TYPE OR TARGET halyard_settings OR TARGET halyard-first)
    message(FATAL_ERROR "Halyard brought along a language, flags or programs of its own")
endif()

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE halyard::halyard)
