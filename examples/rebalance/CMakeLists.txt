halyard_add_program(rebalance DEVICE_SOURCES main.cpp)
