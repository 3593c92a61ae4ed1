# cmake --install and cpack. Nothing installed depends on the machine or on where the prefix lies.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(config_dir ${CMAKE_INSTALL_DATADIR}/cmake/halyard)

install(DIRECTORY include/halyard DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/halyard)
install(TARGETS halyard EXPORT halyardTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT halyardTargets NAMESPACE halyard:: DESTINATION ${config_dir})

# Before 1.0, a new minor version may break the interface.
write_basic_package_version_file(halyardConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
set(modules halyardConfig HalyardComponents HalyardFindLibrary HalyardLibraries
    FindHalyardCUDA FindHalyardHIP FindHalyardNCCL FindHalyardRCCL FindHalyardKokkos)
list(TRANSFORM modules REPLACE "(.+)" "cmake/\\1.cmake")
install(FILES ${modules} ${PROJECT_BINARY_DIR}/halyardConfigVersion.cmake DESTINATION ${config_dir})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
set(pc_includedir "\${prefix}")
cmake_path(APPEND pc_includedir ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/halyard.pc.in halyard.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/halyard.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_FILE_NAME halyard-${PROJECT_VERSION})
    set(CPACK_SOURCE_GENERATOR TGZ)
    set(CPACK_SOURCE_IGNORE_FILES "${PROJECT_SOURCE_DIR}/(build[^/]*|[.][^/]*)/")
    set(CPACK_VERBATIM_VARIABLES ON)
    include(CPack)
endif()
