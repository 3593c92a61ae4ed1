module checks
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit, int8, int16, int32, int64, real32, real64
    use mpi_f08
    use halyard
    implicit none
    type(hy_context) :: ctx
    integer :: rank, ranks, left, right

contains

    subroutine expect(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (holds) return
        write (error_unit, '(a, i0, 2a)') 'FAILED on rank ', rank, ': ', what
        call MPI_Abort(MPI_COMM_WORLD, 1)
    end subroutine

    subroutine expect_refusal(stat, words)
        integer, intent(in) :: stat
        character(*), intent(in) :: words
        character(:), allocatable :: message
        call hy_context_last_error(ctx, message)
        call expect(stat == HY_ERR_ARGUMENT .and. index(message, words) > 0, 'a refusal with: '//words)
    end subroutine

    ! Points `first` and the next go to the two after them on the next rank.
    function ring(first) result(halo)
        integer, intent(in) :: first
        type(hy_halo) :: halo
        call hy_halo_from_links(ctx, MPI_COMM_WORLD%MPI_VAL, [hy_link_list(right, [first + 1, first])], &
                                [hy_link_list(left, [first + 3_int64, first + 2_int64])], halo, name='ring')
    end function

end module
