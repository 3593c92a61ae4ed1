if(HALYARD_HAVE_FORTRAN)
    halyard_add_fortran_program(shallow main.f90)
endif()
