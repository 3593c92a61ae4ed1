# What the CMakeLists.txt of a folder under examples/ or tests/ calls to build something. Each function takes
#
#     SOURCES         C11 or C++17 files
#     DEVICE_SOURCES  files for nvcc or hipcc; the C++ compiler takes them when there is no device.
#                     OpenMP is on for all but hipcc, so guard <omp.h> with _OPENMP in them.
#     LIBRARIES       further targets, such as halyard_linked, halyard_metis and halyard_petsc
#
# and brings Halyard, MPI, OpenMP, the warnings and the macros of HalyardDevice.cmake.
set(HALYARD_FOLDERS "" CACHE STRING "Configure only these, such as examples/common;examples/cg; empty for all")
option(HALYARD_LINK_EXAMPLES "Build the examples in linked mode, which compiles faster; all but HALYARD_HEADER_ONLY_EXAMPLES" OFF)
set(HALYARD_HEADER_ONLY_EXAMPLES "" CACHE STRING "Such as first;cg")
set(HALYARD_JOINED_FOLDERS tests CACHE STRING "Of examples and tests, where each target compiles its C++ files as one")

# Linked mode, with the build's device if it has one.
add_library(halyard_linked INTERFACE)
target_link_libraries(halyard_linked INTERFACE halyard::library $<TARGET_NAME_IF_EXISTS:halyard::${HALYARD_BACKEND}_library>)

# Most files that include these spend longer on them than on their own code.
set(HALYARD_COMMON_HEADERS algorithm array atomic chrono cmath cstring functional map memory mutex sstream string thread
                           vector)
list(TRANSFORM HALYARD_COMMON_HEADERS REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")

# A file stays alone if it has flags of its own, or directives other than #include.
function(halyard_join_sources target)
    set(joined "")
    foreach(source IN LISTS ARGN)
        file(STRINGS ${source} directives REGEX "^#(if|define|undef)")
        if(source MATCHES "[.]cpp$" AND NOT directives)
            list(APPEND joined ${source})
        endif()
    endforeach()
    list(LENGTH joined count)
    if(count GREATER 1)
        set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
        set_source_files_properties(${joined} PROPERTIES UNITY_GROUP joined)
    endif()
endfunction()

function(halyard_fill_target target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEVICE_SOURCES;LIBRARIES")
    if(arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "${target}: unknown arguments ${arg_UNPARSED_ARGUMENTS}")
    endif()
    target_sources(${target} PRIVATE ${arg_SOURCES})
    target_link_libraries(${target} PUBLIC halyard_settings ${arg_LIBRARIES})
    halyard_device_sources(${target} ${arg_DEVICE_SOURCES})
    if(HALYARD_JOIN_SOURCES)
        halyard_join_sources(${target} ${arg_SOURCES})
    endif()
endfunction()

# halyard_add_program(NAME ...) makes the target halyard-NAME, in bin/ of the build folder.
function(halyard_add_program name)
    add_executable(halyard-${name})
    halyard_fill_target(halyard-${name} ${ARGN})
    if(HALYARD_LINK_EXAMPLES AND NOT name IN_LIST HALYARD_HEADER_ONLY_EXAMPLES)
        target_link_libraries(halyard-${name} PRIVATE halyard_linked)
    endif()
    set_target_properties(halyard-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# halyard_add_library(TARGET ...) makes a static library whose folder is on its users' include path.
function(halyard_add_library target)
    add_library(${target} STATIC)
    halyard_fill_target(${target} ${ARGN})
    target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

# halyard_add_folders(PARENT FIRST NAME) adds each folder of PARENT that has a CMakeLists.txt, starting with NAME.
function(halyard_add_folders parent)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "FIRST" "")
    file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
    list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
    if(parent IN_LIST HALYARD_JOINED_FOLDERS)
        set(HALYARD_JOIN_SOURCES ON)
    endif()
    if(${parent}/${arg_FIRST} IN_LIST folders)
        list(PREPEND folders ${parent}/${arg_FIRST})
        list(REMOVE_DUPLICATES folders)
    endif()
    foreach(folder IN LISTS folders)
        if(NOT HALYARD_FOLDERS OR folder IN_LIST HALYARD_FOLDERS)
            add_subdirectory(${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${folder})
        endif()
    endforeach()
endfunction()
