# The targets of linked mode, which compile Halyard in the user's project. Each is a static library that is built only
# if something links it, behind an imported target, so that a user's own install(EXPORT) can name it.
cmake_policy(VERSION 3.22...3.31)

# If the compiler is itself an MPI wrapper, FindMPI names no folder and no library. Other compilers, such as nvcc and
# hipcc, would then miss them. This gives the target the wrapper's, and sets `out` to the libraries.
function(halyard_unwrap_mpi target language out)
    find_path(HALYARD_MPI_HEADERS mpi.h PATHS ${CMAKE_${language}_IMPLICIT_INCLUDE_DIRECTORIES} NO_DEFAULT_PATH)
    if(HALYARD_MPI_HEADERS)
        target_include_directories(${target} SYSTEM INTERFACE $<BUILD_INTERFACE:${HALYARD_MPI_HEADERS}>)
    endif()
    set(names ${CMAKE_${language}_IMPLICIT_LINK_LIBRARIES})
    list(FILTER names INCLUDE REGEX "^mpi")
    set(libraries "")
    foreach(name IN LISTS names)
        find_library(library_${name} ${name} PATHS ${CMAKE_${language}_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH NO_CACHE)
        if(library_${name})
            list(APPEND libraries "${library_${name}}")
            target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:${library_${name}}>")
        endif()
    endforeach()
    set(${out} "${libraries}" PARENT_SCOPE)
endfunction()

# Halyard calls only MPI's C interface, but in C++ and CUDA files the mpi.h of Open MPI 4 refers to the library of its
# C++ bindings. A macro would turn them off, and would clash with a user's own definition of it.
function(halyard_link_mpi target language)
    set(libraries "${MPI_${language}_LIBRARIES}")
    if(NOT MPI_${language}_INCLUDE_DIRS AND NOT libraries)
        halyard_unwrap_mpi(${target} ${language} libraries)
    endif()
    if(language STREQUAL "C")
        foreach(library IN LISTS libraries)
            string(REGEX REPLACE "/libmpi(\\.so|\\.a)$" "/libmpi_cxx\\1" bindings "${library}")
            if(NOT bindings STREQUAL library AND EXISTS "${bindings}")
                target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:$<$<NOT:$<LINK_LANGUAGE:C,Fortran>>:${bindings}>>")
            endif()
        endforeach()
    endif()
    target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:MPI::MPI_${language}>)
endfunction()

# halyard_compile_hip(TARGET SOURCE FLAGS...) adds to TARGET what HALYARD_HIPCC makes of SOURCE.
#
# CMake's HIP language rejects hipcc and misses Debian's ROCm layout, so a rule calls hipcc. It leaves OpenMP off:
# hipcc's runtime and the host compiler's must not meet in one process.
function(halyard_compile_hip target source)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source FILENAME name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}-${name}.o)
    set(architectures ${HALYARD_HIP_ARCHITECTURE})
    list(TRANSFORM architectures PREPEND --offload-arch=)
    set(includes "$<FILTER:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
    set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d COMMAND_EXPAND_LISTS VERBATIM
        COMMAND ${HALYARD_HIPCC} -x hip -std=c++17 -fPIC ${ARGN} ${architectures}
                "-I$<JOIN:${includes},;-I>" "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
                -MD -MF ${object}.d -c ${source} -o ${object})
    target_sources(${target} PRIVATE ${object})
endfunction()

# Makes halyard_NAME, with no sources yet, and halyard::NAME, which also brings the further arguments.
function(halyard_declare_library name)
    add_library(halyard_${name} STATIC EXCLUDE_FROM_ALL)
    set_target_properties(halyard_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_link_libraries(halyard_${name} PUBLIC ${ARGN})
    # The warnings that a project chooses are for its own code.
    target_compile_options(halyard_${name} PRIVATE -w)

    add_library(halyard::${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(halyard::${name} INTERFACE halyard_${name})
    target_compile_definitions(halyard::${name} INTERFACE HALYARD_LINKED)
endfunction()

# Sets `out` to a file of one line. Its name chooses the compiler, and it finds Halyard on the include path.
function(halyard_write_source out name line)
    set(${out} ${CMAKE_CURRENT_BINARY_DIR}/halyard-sources/${name} PARENT_SCOPE)
    file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/halyard-sources/${name} CONTENT "${line}\n")
endfunction()

# Sets `out` to whether any target that is built, or any that it links, has OpenMP among its flags or libraries.
function(halyard_project_uses_openmp out)
    set(directories ${CMAKE_SOURCE_DIR})
    set(targets "")
    set(settings "")
    while(directories)
        list(POP_FRONT directories directory)
        get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
        get_directory_property(built DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
        list(APPEND directories ${children})
        list(APPEND targets ${built})
        foreach(language C CXX CUDA Fortran)
            get_directory_property(flags DIRECTORY ${directory} DEFINITION CMAKE_${language}_FLAGS)
            string(APPEND settings " ${flags}")
        endforeach()
    endwhile()

    while(NOT targets STREQUAL "")
        list(POP_BACK targets target)
        if(DEFINED seen_${target} OR NOT TARGET ${target})
            continue()
        endif()
        set(seen_${target} ON)
        foreach(property COMPILE_FLAGS COMPILE_OPTIONS INTERFACE_COMPILE_OPTIONS LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
            get_property(value TARGET ${target} PROPERTY ${property})
            string(APPEND settings " ${value}")
            if(property MATCHES LINK)
                string(REGEX MATCHALL "[A-Za-z0-9_.+-]+(::[A-Za-z0-9_.+-]+)*" linked "${value}")
                list(APPEND targets ${linked})
            endif()
        endforeach()
    endwhile()

    set(${out} OFF PARENT_SCOPE)
    if("${settings} " MATCHES "OpenMP::OpenMP_|-[fiq]+openmp[ ;,>=\"]")
        set(${out} ON PARENT_SCOPE)
    endif()
endfunction()

function(halyard_choose_openmp language)
    get_target_property(libraries halyard_library LINK_LIBRARIES)
    if(libraries MATCHES "OpenMP::" OR NOT CMAKE_${language}_COMPILER_LOADED)
        return()
    endif()
    set(wanted ${HALYARD_LIBRARY_OPENMP})
    if(NOT DEFINED wanted)
        halyard_project_uses_openmp(wanted)
    endif()
    if(wanted)
        find_package(OpenMP QUIET REQUIRED COMPONENTS ${language})
        target_link_libraries(halyard_library PRIVATE OpenMP::OpenMP_${language})
    endif()
endfunction()

# Defines halyard::library, compiled as `language`: C or CXX.
function(halyard_add_host_library language)
    if(TARGET halyard_library)
        return()
    endif()
    halyard_declare_library(library halyard::halyard)
    if(language STREQUAL "C")
        halyard_write_source(source halyard.c "#include <halyard/halyard.c>")
    else()
        halyard_write_source(source halyard.cpp "#include <halyard/halyard.c>")
    endif()
    target_sources(halyard_library PRIVATE ${source})
    set_target_properties(halyard_library PROPERTIES ${language}_STANDARD 11)

    # The project may turn to OpenMP later, so the choice waits for the end of this folder and of each above it.
    # Imported targets can be read only in the folder that found them.
    set(directory ${CMAKE_CURRENT_SOURCE_DIR})
    while(directory)
        cmake_language(EVAL CODE
            "cmake_language(DEFER DIRECTORY [[${directory}]] CALL halyard_choose_openmp ${language})")
        get_directory_property(directory DIRECTORY ${directory} PARENT_DIRECTORY)
    endwhile()
endfunction()

# Defines halyard::fortran from the headers in `folder`, if the language is enabled. It does not need MPI's modules.
function(halyard_add_fortran_library folder)
    if(TARGET halyard_fortran OR NOT CMAKE_Fortran_COMPILER_LOADED)
        return()
    endif()
    halyard_declare_library(fortran $<LINK_ONLY:halyard::library>)
    target_sources(halyard_fortran PRIVATE ${folder}/halyard/halyard.F90)
    set(modules ${CMAKE_CURRENT_BINARY_DIR}/halyard-modules)
    file(MAKE_DIRECTORY ${modules})
    set_target_properties(halyard_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules} Fortran_FORMAT FREE)
    target_include_directories(halyard_fortran INTERFACE ${modules})
endfunction()

# Defines halyard::cuda_library or halyard::hip_library. A project that asks for the component may never use this
# target, so a missing compiler is an error only when it is built.
function(halyard_add_device_library vendor)
    set(target halyard_${vendor}_library)
    if(TARGET ${target})
        return()
    endif()
    halyard_declare_library(${vendor}_library halyard::${vendor})
    target_link_libraries(halyard::${vendor}_library INTERFACE halyard::library)
    set(language CXX)
    set(extension cpp)
    if(CMAKE_C_COMPILER_LOADED)
        set(language C)
        set(extension c)
    endif()

    if(vendor STREQUAL "cuda")
        if(CMAKE_CUDA_COMPILER_LOADED)
            halyard_write_source(source halyard_cuda.cu "#include <halyard/halyard_cuda.cu>")
            target_compile_features(${target} PRIVATE cuda_std_17)
        else()
            halyard_write_source(source no_cuda.${extension}
                "#error \"halyard::cuda_library needs the language CUDA: add it to project()\"")
        endif()
        target_sources(${target} PRIVATE ${source})
        return()
    endif()

    find_program(HALYARD_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
    if(HALYARD_HIPCC)
        halyard_write_source(source halyard_hip.cpp "#include <halyard/halyard_hip.hip>")
        halyard_compile_hip(${target} ${source} -O2 -w)
        set_target_properties(${target} PROPERTIES LINKER_LANGUAGE ${language})
        target_compile_definitions(${target} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
        target_link_libraries(${target} PRIVATE stdc++ m)
    else()
        halyard_write_source(source no_hip.${extension}
            "#error \"halyard::hip_library needs hipcc: put it on PATH, or set ROCM_PATH\"")
        target_sources(${target} PRIVATE ${source})
    endif()
endfunction()
