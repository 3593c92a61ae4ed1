halyard_add_program(spmv DEVICE_SOURCES main.cpp LIBRARIES halyard_metis)
