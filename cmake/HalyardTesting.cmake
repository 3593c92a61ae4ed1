# What the CMakeLists.txt of a folder under tests/ calls to add test programs and ctest entries.

# HALYARD_LAUNCH is a script that starts MPI programs, `launch RANKS PROGRAM [ARGS]`; see launch.in.
set(HALYARD_LAUNCH ${PROJECT_BINARY_DIR}/launch)
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE mpiexec_version ERROR_QUIET)
string(REGEX MATCH "(OpenRTE|Open MPI). 4" open_mpi_4 "${mpiexec_version}")
configure_file(${CMAKE_CURRENT_LIST_DIR}/launch.in ${HALYARD_LAUNCH} @ONLY)

# Ranks that outnumber the cores spend half their time waiting for one that is not running. On a single core each
# yield reaches a rank with work to do, so the test takes no longer and leaves the other cores to other tests.
set(HALYARD_ONE_CORE_RANKS 3 CACHE STRING "Tests with this many ranks or more, and more than the cores, get one core")
include(ProcessorCount)
ProcessorCount(HALYARD_CORES)

if(HALYARD_BUILD_TESTS)
    find_package(Catch2 REQUIRED)
endif()

# Joined files of test cases each get a namespace, after all their includes. One that defines a name of hytest cannot.
function(halyard_keep_cases_apart target)
    get_target_property(sources ${target} SOURCES)
    set(includes "")
    foreach(source IN LISTS sources)
        get_source_file_property(group ${source} UNITY_GROUP)
        if(NOT group)
            continue()
        endif()
        file(STRINGS ${source} lines REGEX "^#include")
        list(APPEND includes ${lines})
        file(STRINGS ${source} definitions REGEX "^[A-Za-z_0-9]+ hytest::")
        if(definitions)
            set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
        endif()
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    endforeach()
    list(REMOVE_DUPLICATES includes)
    list(JOIN includes "\n" includes)
    target_include_directories(${target} PRIVATE .)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_UNIQUE_ID HYTEST_FILE
        UNITY_BUILD_CODE_BEFORE_INCLUDE "${includes}\nnamespace HYTEST_FILE {" UNITY_BUILD_CODE_AFTER_INCLUDE "}")
endfunction()

# halyard_add_test_program(TARGET ...) makes an executable linked to Catch2 2 or 3, with the arguments of
# HalyardPrograms.cmake. It brings no main(). Catch2_VERSION_MAJOR tells the versions apart.
function(halyard_add_test_program target)
    add_executable(${target})
    halyard_fill_target(${target} ${ARGN})
    target_link_libraries(${target} PUBLIC Catch2::Catch2)
    if(HALYARD_JOIN_SOURCES)
        halyard_keep_cases_apart(${target})
    endif()
    # Precompiled headers serve only files with the same flags.
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(hytest_main IN_LIST libraries)
        target_precompile_headers(${target} REUSE_FROM hytest_headers)
        get_target_property(sources ${target} SOURCES)
        list(FILTER sources EXCLUDE REGEX "[.]cpp$")
        set_source_files_properties(${sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
endfunction()

# halyard_add_mpi_test(NAME COMMAND program [args...] [RANKS n...] [ENVIRONMENT VAR=value...] [LABELS l...]
#                      [TIMEOUT seconds])
#
# Adds the entry NAME.npN for each N of RANKS. Without RANKS it adds NAME and starts the command itself, not under
# MPI: a script, say, which finds the launcher in the variable HALYARD_LAUNCH. `program` is a target or a path.
# The timeout is 120 s by default, and five times longer under a sanitizer. Exit status 77 means skipped.
#
# Labels: "device" needs a real GPU and is skipped without one; "long" runs only on demand; "once" runs in the
# default stage, and not again under MPICH or a sanitizer.
function(halyard_add_mpi_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;RANKS;ENVIRONMENT;LABELS")
    if(arg_UNPARSED_ARGUMENTS OR NOT arg_COMMAND)
        message(FATAL_ERROR "${name}: needs a COMMAND, and no unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    endif()
    list(POP_FRONT arg_COMMAND program)
    if(TARGET ${program})
        set(program $<TARGET_FILE:${program}>)
    endif()
    if(NOT arg_TIMEOUT)
        set(arg_TIMEOUT 120)
    endif()
    if(HALYARD_SANITIZE)
        math(EXPR arg_TIMEOUT "${arg_TIMEOUT} * 5")
    endif()
    set(guard "")
    if("device" IN_LIST arg_LABELS)
        set(guard ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/with-gpu ${HALYARD_BACKEND})
    endif()

    list(APPEND arg_ENVIRONMENT HALYARD_LAUNCH=${HALYARD_LAUNCH})
    if(HALYARD_MPI STREQUAL mpich)
        list(APPEND arg_ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:hytest_mpich_yield>)
    endif()
    set(entries "")
    foreach(ranks IN LISTS arg_RANKS)
        add_test(NAME ${name}.np${ranks} COMMAND ${guard} ${HALYARD_LAUNCH} ${ranks} ${program} ${arg_COMMAND})
        if(ranks GREATER HALYARD_CORES AND ranks GREATER_EQUAL HALYARD_ONE_CORE_RANKS
           AND NOT arg_LABELS MATCHES "long|device")
            set_tests_properties(${name}.np${ranks} PROPERTIES PROCESSOR_AFFINITY ON COST ${arg_TIMEOUT})
        else()
            set_tests_properties(${name}.np${ranks} PROPERTIES PROCESSORS ${ranks})
        endif()
        list(APPEND entries ${name}.np${ranks})
    endforeach()
    if(NOT entries)
        add_test(NAME ${name} COMMAND ${guard} ${program} ${arg_COMMAND})
        set(entries ${name})
    endif()
    set_tests_properties(${entries} PROPERTIES
        TIMEOUT ${arg_TIMEOUT} LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}" SKIP_RETURN_CODE 77)
endfunction()

# halyard_add_steady_test(NAME COMMAND ... [RANKS n...]) adds a long entry, steady.NAME.LEVEL, for each thread level
# that has teams. They are meant for ctest's --repeat.
function(halyard_add_steady_test name)
    foreach(level funneled serialized multiple)
        halyard_add_mpi_test(steady.${name}.${level} ${ARGN} LABELS long TIMEOUT 600
                             ENVIRONMENT HYTEST_THREADS=${level})
    endforeach()
endfunction()
