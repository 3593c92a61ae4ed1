halyard_add_program(particles DEVICE_SOURCES main.cpp)
