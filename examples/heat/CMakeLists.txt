halyard_add_program(heat DEVICE_SOURCES main.cpp LIBRARIES halyard_same_bits)
