# The shared code is all headers. A program that links halyard_same_bits never fuses a multiplication with an addition,
# which a compiler may do in one copy of a loop and not in another.
add_library(halyard_same_bits INTERFACE)
target_compile_options(halyard_same_bits INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off>")
