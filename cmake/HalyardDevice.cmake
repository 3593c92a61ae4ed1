# Chooses the device compiler for the project's own programs and tests.
#
# Sets HALYARD_BACKEND to cuda, hip or none. HALYARD_HAVE_CUDA, HALYARD_HAVE_HIP, HALYARD_HAVE_NCCL and
# HALYARD_HAVE_RCCL are CMake variables and, where true, macros in every source. The vendor's runtime headers and
# libraries reach host sources too.
set(HALYARD_DEVICE auto CACHE STRING "Device compiler: cuda, hip, none, or auto for the one whose GPU is present")
set_property(CACHE HALYARD_DEVICE PROPERTY STRINGS auto cuda hip none)
if(NOT HALYARD_DEVICE MATCHES "^(auto|cuda|hip|none)$")
    message(FATAL_ERROR "HALYARD_DEVICE is '${HALYARD_DEVICE}'; choose auto, cuda, hip or none")
endif()

execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/has-gpu cuda RESULT_VARIABLE no_nvidia_gpu)
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/has-gpu hip RESULT_VARIABLE no_amd_gpu)
find_program(HALYARD_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
find_program(HALYARD_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)

if(NOT HALYARD_DEVICE STREQUAL "auto")
    set(HALYARD_BACKEND ${HALYARD_DEVICE})
elseif(HALYARD_NVCC AND NOT no_nvidia_gpu)
    set(HALYARD_BACKEND cuda)
elseif(HALYARD_HIPCC AND NOT no_amd_gpu)
    set(HALYARD_BACKEND hip)
else()
    set(HALYARD_BACKEND none)
endif()
message(STATUS "Halyard device: ${HALYARD_BACKEND}")

if(HALYARD_BACKEND STREQUAL "cuda")
    if(HALYARD_NVCC AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
        set(CMAKE_CUDA_COMPILER ${HALYARD_NVCC})
    endif()
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
        if(no_nvidia_gpu OR CMAKE_VERSION VERSION_LESS 3.24)
            set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "CUDA architectures")
        else()
            set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "CUDA architectures")
        endif()
    endif()
    set(CMAKE_CUDA_STANDARD 17)
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
    enable_language(CUDA)
    halyard_find_component(CUDA REQUIRED)
    halyard_find_component(NCCL)
    set(nvcc_flags ${HALYARD_BASIC_WARNINGS} -Wno-unknown-pragmas -fopenmp)
    set(nvcc_flags "-Xcompiler=$<JOIN:${nvcc_flags},$<COMMA>>" --extended-lambda
                   $<$<BOOL:${HALYARD_WERROR}>:--Werror=all-warnings>)
    target_compile_options(halyard_settings INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
elseif(HALYARD_BACKEND STREQUAL "hip")
    if(NOT HALYARD_HIPCC)
        message(FATAL_ERROR "HALYARD_DEVICE is hip, but hipcc is neither on PATH nor under ROCM_PATH")
    endif()
    if(no_amd_gpu)
        set(HALYARD_HIP_ARCHITECTURE gfx90a CACHE STRING "Value of --offload-arch; empty for the GPU present")
    endif()
    halyard_find_component(HIP REQUIRED)
    halyard_find_component(RCCL)
endif()

foreach(feature CUDA HIP NCCL RCCL)
    if(halyard_${feature}_FOUND)
        set(HALYARD_HAVE_${feature} ON)
        string(TOLOWER halyard::${feature} component)
        target_link_libraries(halyard_settings INTERFACE ${component})
        target_compile_definitions(halyard_settings INTERFACE HALYARD_HAVE_${feature})
    endif()
endforeach()

# CMake's HIP language rejects hipcc and misses Debian's ROCm layout, so a rule calls hipcc. It leaves OpenMP off:
# hipcc's runtime and the host compiler's must not meet in one process.
function(halyard_compile_hip target source)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source FILENAME name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}-${name}.o)
    set(includes "$<FILTER:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d COMMAND_EXPAND_LISTS VERBATIM
        COMMAND ${HALYARD_HIPCC} -x hip -std=c++17 -O2 -fPIC ${HALYARD_BASIC_WARNINGS} -Wno-unknown-pragmas
                -Wno-unused-command-line-argument
                $<$<BOOL:${HALYARD_HIP_ARCHITECTURE}>:--offload-arch=${HALYARD_HIP_ARCHITECTURE}>
                "-I$<JOIN:${includes},;-I>" "-D$<JOIN:$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>,;-D>"
                -MD -MF ${object}.d -c ${source} -o ${object})
    target_sources(${target} PRIVATE ${object})
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

function(halyard_device_sources target)
    foreach(source IN LISTS ARGN)
        if(HALYARD_HAVE_HIP)
            halyard_compile_hip(${target} ${source})
        else()
            target_sources(${target} PRIVATE ${source})
            if(HALYARD_HAVE_CUDA)
                set_source_files_properties(${source} PROPERTIES LANGUAGE CUDA)
            else()
                set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
            endif()
        endif()
    endforeach()
endfunction()
