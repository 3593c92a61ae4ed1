# A shared library in linked mode and C99, which the project exports, and a header-only program that calls it.
add_library(linked SHARED calls.c)
set_target_properties(linked PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(linked PRIVATE halyard::library)

add_library(exported INTERFACE)
target_link_libraries(exported INTERFACE halyard::library)
install(TARGETS exported EXPORT consumerTargets)
install(EXPORT consumerTargets DESTINATION share)

add_executable(consumer main.c calls.c)
set_target_properties(consumer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(consumer PRIVATE halyard::halyard linked)

if(OPENMP STREQUAL "after")
    find_package(OpenMP REQUIRED)
endif()
if(OPENMP MATCHES "before|after")
    target_link_libraries(linked PRIVATE OpenMP::OpenMP_C)
endif()
