# Defines HalyardKokkos::library, from a Kokkos that the project already has or from Kokkos's own package.
include(FindPackageHandleStandardArgs)

if(NOT TARGET Kokkos::kokkos)
    find_package(Kokkos CONFIG QUIET)
endif()

set(HalyardKokkos_TARGET "")
if(TARGET Kokkos::kokkos)
    set(HalyardKokkos_TARGET Kokkos::kokkos)
    # Debian's target, built as part of Trilinos, names an include folder that does not exist.
    get_target_property(halyard_kokkos_includes Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
    if(TARGET trilinos_kokkoscore AND NOT EXISTS "${halyard_kokkos_includes}")
        set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${Kokkos_INCLUDE_DIRS}")
    endif()
    unset(halyard_kokkos_includes)
endif()
find_package_handle_standard_args(HalyardKokkos REQUIRED_VARS HalyardKokkos_TARGET
    REASON_FAILURE_MESSAGE "Set Kokkos_ROOT to the prefix where Kokkos is installed.")

if(HalyardKokkos_FOUND AND NOT TARGET HalyardKokkos::library)
    add_library(HalyardKokkos::library INTERFACE IMPORTED)
    target_link_libraries(HalyardKokkos::library INTERFACE Kokkos::kokkos)
    target_compile_features(HalyardKokkos::library INTERFACE cxx_std_17)
endif()
