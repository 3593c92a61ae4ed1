! Halyard for Fortran 2018: `use halyard`. Compile this file and halyard.c into the program.
!
! Every public name of the C headers is here, and their contracts hold. These things differ:
!
!   - Indices, axes, boxes, blocks, links and fields count from 1, and the first axis is fastest. Ranks and threads count
!     from 0, and so do the numbers in error messages.
!   - A call that can fail is a subroutine with an optional `stat`. Without it, a failure aborts the job.
!   - Arrays carry their lengths, and one field may stand in place of an array of fields.
!   - A communicator is one of mpi_f08, or an integer handle. Indices and counts are integers of 32 or 64 bits.
!   - Where two C names differ only in case, the constant is HY_KIND_ALLREDUCE and so on, or HY_TYPE_F64_LOC.
#include "version.h"

! The constants and types that Fortran shares with C as they are.
module halyard_shared
#include "detail/fortran/shared.inc"
end module halyard_shared

! Private: the library's functions, and the types that `halyard` gives another form.
module halyard_c
#include "detail/fortran/c_interface.inc"
end module halyard_c

! Private: the procedures, of which `halyard` shows those that are public here.
module halyard_calls
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    use halyard_shared
    use halyard_c
    implicit none
    private
#include "detail/fortran/declarations.inc"
contains
#include "detail/fortran/arguments.inc"
#include "detail/fortran/fields.inc"
#include "detail/fortran/contexts.inc"
#include "detail/fortran/creation.inc"
#include "detail/fortran/rounds.inc"
#include "detail/fortran/collectives.inc"
end module halyard_calls

module halyard
    use halyard_shared
    use halyard_calls
    implicit none
end module halyard
