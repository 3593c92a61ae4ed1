# A C program with device fields and no device source. COMPONENTS is CUDA or HIP.
cmake_minimum_required(VERSION 3.22...3.31)
set(CMAKE_CUDA_ARCHITECTURES 75)
project(consumer C ${LANGUAGES})

include(../take.cmake)
string(TOLOWER ${COMPONENTS} vendor)
add_executable(consumer main.c ../cxx/own_macros.cpp)
set_source_files_properties(../cxx/own_macros.cpp PROPERTIES LANGUAGE C)
target_compile_definitions(consumer PRIVATE HEADER=<halyard/${vendor}.h> DEVICE_SPACE=hy_${vendor}_space)
target_compile_options(consumer PRIVATE -Wall -Werror)
target_link_libraries(consumer PRIVATE halyard::${vendor}_library)
