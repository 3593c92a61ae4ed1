halyard_add_program(info DEVICE_SOURCES main.cpp)
