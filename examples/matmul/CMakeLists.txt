halyard_add_program(matmul DEVICE_SOURCES main.cpp)
