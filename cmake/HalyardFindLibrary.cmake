# halyard_find_library(PACKAGE HEADERS h... LIBRARY name [HINTS prefix...])
# The body of a find module for one header and one library. Defines the target PACKAGE::library.
include(FindPackageHandleStandardArgs)

function(halyard_find_library package)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "LIBRARY" "HEADERS;HINTS")
    find_path(${package}_INCLUDE_DIR NAMES ${arg_HEADERS} HINTS ${arg_HINTS} PATH_SUFFIXES include)
    find_library(${package}_LIBRARY NAMES ${arg_LIBRARY} HINTS ${arg_HINTS} PATH_SUFFIXES lib lib64)
    find_package_handle_standard_args(${package} REQUIRED_VARS ${package}_LIBRARY ${package}_INCLUDE_DIR)
    set(${package}_FOUND ${${package}_FOUND} PARENT_SCOPE)
    if(${package}_FOUND AND NOT TARGET ${package}::library)
        add_library(${package}::library UNKNOWN IMPORTED)
        set_target_properties(${package}::library PROPERTIES
            IMPORTED_LOCATION "${${package}_LIBRARY}"
            INTERFACE_INCLUDE_DIRECTORIES "${${package}_INCLUDE_DIR}")
    endif()
endfunction()
