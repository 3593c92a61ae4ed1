include(${CMAKE_CURRENT_LIST_DIR}/HalyardFindLibrary.cmake)
halyard_find_library(HalyardMETIS HEADERS metis.h LIBRARY metis HINTS ${METIS_ROOT} $ENV{METIS_ROOT})
