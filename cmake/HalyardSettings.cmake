# Flags for the project's own programs and tests, gathered in the target halyard_settings. None reaches a consumer.
option(HALYARD_WERROR "Treat warnings in the project's own code as errors" ON)
set(HALYARD_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as thread or address,undefined")
set(HALYARD_DATA_DIR "$ENV{HALYARD_DATA_DIR}" CACHE PATH "Optional folder of matrices with an expected.tsv")
if(NOT HALYARD_DATA_DIR)
    set(HALYARD_DATA_DIR "$ENV{HALYARD_DATA_DIR}")
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(OpenMP REQUIRED COMPONENTS C CXX)

# Some wrappers repeat the link-time optimisation flags that their MPI was built with; only GCC accepts them.
get_target_property(mpi_options MPI::MPI_C INTERFACE_COMPILE_OPTIONS)
if(mpi_options)
    list(FILTER mpi_options EXCLUDE REGEX "lto")
    set_target_properties(MPI::MPI_C PROPERTIES INTERFACE_COMPILE_OPTIONS "${mpi_options}")
endif()

# Device compilers take only the basic set: the code they generate breaks the rest.
set(HALYARD_BASIC_WARNINGS -Wall -Wextra $<$<BOOL:${HALYARD_WERROR}>:-Werror>)
set(HALYARD_WARNINGS ${HALYARD_BASIC_WARNINGS} -Wpedantic -Wvla -Wconversion -Wno-sign-conversion)
# Of files that are compiled as one, each sees the private names of those before it.
list(APPEND HALYARD_WARNINGS $<$<NOT:$<BOOL:$<TARGET_PROPERTY:UNITY_BUILD>>>:-Wshadow>)

add_library(halyard_settings INTERFACE)
target_link_libraries(halyard_settings INTERFACE halyard::halyard OpenMP::OpenMP_C OpenMP::OpenMP_CXX m)
target_compile_definitions(halyard_settings INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_options(halyard_settings INTERFACE
    "$<$<COMPILE_LANGUAGE:C,CXX>:${HALYARD_WARNINGS}>" $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>)

if(HALYARD_SANITIZE)
    set(sanitize -fsanitize=${HALYARD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_options(halyard_settings INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX>:${sanitize}>")
    target_compile_options(halyard_library PRIVATE ${sanitize})
    target_link_options(halyard_settings INTERFACE ${sanitize})
endif()
