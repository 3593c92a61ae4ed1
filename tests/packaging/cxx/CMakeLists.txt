# A user of Halyard who has not enabled C.
cmake_minimum_required(VERSION 3.22...3.31)
project(consumer CXX)

find_package(halyard REQUIRED)
add_executable(consumer main.c)
set_source_files_properties(main.c PROPERTIES LANGUAGE CXX)
target_link_libraries(consumer PRIVATE halyard::halyard)
