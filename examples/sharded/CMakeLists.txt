halyard_add_program(sharded DEVICE_SOURCES main.cpp)
