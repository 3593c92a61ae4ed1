! Each rank sends its value to the next one in a ring.
program first
    use mpi_f08
    use halyard
    implicit none
    type(hy_context) :: ctx
    type(hy_halo) :: halo
    integer :: rank, ranks, left, right
    double precision, target :: u(2)

    call hy_context_create(ctx) ! starts MPI
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)

    ! Point 1 goes to the right; point 2, the ghost, comes from the left.
    call hy_halo_from_links(ctx, MPI_COMM_WORLD, [hy_link_range(right, 1, 1)], [hy_link_range(left, 2, 1)], halo)

    u = [rank, -1]
    call hy_halo_exchange(halo, hy_solo(), hy_field_of(u))
    print '(a, i0, a, i0)', 'ghost of rank ', rank, ': ', nint(u(2))

    call hy_halo_destroy(halo)
    call hy_context_destroy(ctx)
    if (nint(u(2)) /= left) error stop 1
end program
