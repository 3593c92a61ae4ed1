# halyard_find_component(NAME [QUIET|REQUIRED]) looks for what an opt-in header needs. Where that is found it defines
# the target halyard::name, which also brings halyard::halyard. CUDA and HIP define halyard::name_library too.
# It sets halyard_NAME_FOUND.
#
# A macro, because the packages that it loads set variables for the caller.
set(HALYARD_MODULE_DIR ${CMAKE_CURRENT_LIST_DIR})

macro(halyard_find_component component)
    string(TOLOWER ${component} halyard_name)
    set(halyard_packages_cuda HalyardCUDA)
    set(halyard_packages_hip HalyardHIP)
    set(halyard_packages_nccl HalyardCUDA HalyardNCCL)
    set(halyard_packages_rccl HalyardHIP HalyardRCCL)
    set(halyard_packages_kokkos HalyardKokkos)
    if(NOT halyard_packages_${halyard_name})
        message(FATAL_ERROR "Halyard has no component '${component}'; choose from CUDA, HIP, NCCL, RCCL and Kokkos")
    endif()

    set(halyard_${component}_FOUND TRUE)
    set(halyard_libraries halyard::halyard)
    list(PREPEND CMAKE_MODULE_PATH ${HALYARD_MODULE_DIR})
    foreach(halyard_package IN LISTS halyard_packages_${halyard_name})
        find_package(${halyard_package} ${ARGN})
        list(APPEND halyard_libraries ${halyard_package}::library)
        if(NOT ${halyard_package}_FOUND)
            set(halyard_${component}_FOUND FALSE)
        endif()
    endforeach()
    list(POP_FRONT CMAKE_MODULE_PATH)

    if(halyard_${component}_FOUND AND NOT TARGET halyard::${halyard_name})
        add_library(halyard::${halyard_name} INTERFACE IMPORTED ${HALYARD_COMPONENT_SCOPE})
        target_link_libraries(halyard::${halyard_name} INTERFACE ${halyard_libraries})
        if(halyard_name MATCHES "^(cuda|hip)$")
            halyard_add_device_library(${halyard_name})
        endif()
    endif()
endmacro()
