# Libraries that some examples use when they are there. The targets halyard_metis and halyard_petsc always exist;
# where the library is found they link it and define HALYARD_HAVE_METIS or HALYARD_HAVE_PETSC, also CMake variables.
option(HALYARD_USE_METIS "Partition with METIS when it is found" ON)
option(HALYARD_USE_PETSC "Benchmark beside PetscSF when PETSc is found" ON)
option(HALYARD_USE_KOKKOS "Build the Kokkos example and tests when Kokkos is found" ON)

if(HALYARD_USE_KOKKOS)
    halyard_find_component(Kokkos)
endif()

add_library(halyard_metis INTERFACE)
if(HALYARD_USE_METIS)
    find_package(HalyardMETIS)
    if(HalyardMETIS_FOUND)
        set(HALYARD_HAVE_METIS ON)
        target_link_libraries(halyard_metis INTERFACE HalyardMETIS::library)
        target_compile_definitions(halyard_metis INTERFACE HALYARD_HAVE_METIS)
    endif()
endif()

add_library(halyard_petsc INTERFACE)
find_package(PkgConfig QUIET)
if(HALYARD_USE_PETSC AND PKG_CONFIG_FOUND)
    pkg_search_module(PETSC QUIET IMPORTED_TARGET PETSc petsc)
    if(PETSC_FOUND)
        # petscsys.h refuses any mpi.h but that of the MPI it was built with.
        include(CheckCSourceCompiles)
        set(CMAKE_REQUIRED_LIBRARIES PkgConfig::PETSC MPI::MPI_C)
        check_c_source_compiles("#include <petscsf.h>\nint main(void) { return (int)PetscFinalize(); }"
                                HALYARD_PETSC_MATCHES_MPI)
        unset(CMAKE_REQUIRED_LIBRARIES)
    endif()
    if(PETSC_FOUND AND HALYARD_PETSC_MATCHES_MPI)
        set(HALYARD_HAVE_PETSC ON)
        target_include_directories(halyard_petsc SYSTEM INTERFACE ${PETSC_INCLUDE_DIRS})
        target_link_libraries(halyard_petsc INTERFACE ${PETSC_LINK_LIBRARIES})
        target_compile_definitions(halyard_petsc INTERFACE HALYARD_HAVE_PETSC)
    endif()
endif()
