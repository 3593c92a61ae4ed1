! A ring on device arrays, which come as addresses with a space and a stream.
program device
    use, intrinsic :: iso_c_binding, only: c_loc, c_null_ptr, c_ptr
    use mpi_f08
    use halyard
    implicit none
    integer, parameter :: n = 100
    type(hy_context) :: ctx
    type(hy_space) :: space
    type(hy_halo) :: halo
    type(c_ptr) :: there
    integer :: rank, ranks, left, gpu, i, round
    integer, target :: u(2*n)

    call hy_context_create(ctx)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    left = modulo(rank - 1, ranks)
#ifdef ON_HIP
    call hy_hip_pick_device(ctx, MPI_COMM_WORLD, gpu)
    call hy_hip_space(ctx, gpu, HY_MEMORY_DEVICE, space)
#else
    call hy_cuda_pick_device(ctx, MPI_COMM_WORLD, gpu)
    call hy_cuda_space(ctx, gpu, HY_MEMORY_DEVICE, space)
#endif
    call hy_halo_from_links(ctx, MPI_COMM_WORLD, [hy_link_range(modulo(rank + 1, ranks), 1, n)], &
                            [hy_link_range(left, n + 1, n)], halo)
    call hy_space_alloc(space, 4*size(u), there)

    do round = 1, 5
        u = [(1000*(ranks*round + rank) + i, i=1, 2*n)]
        call hy_space_copy(space, there, c_loc(u), 4*size(u))
        call hy_halo_exchange(halo, hy_solo(), hy_field_of(there, HY_I32, size(u), space, c_null_ptr))
        call hy_space_copy(space, c_loc(u), there, 4*size(u))
        if (any(u(n + 1:) /= [(1000*(ranks*round + left) + i, i=1, n)])) error stop 'a ghost is wrong'
    end do

    call hy_space_free(space, there)
    call hy_halo_destroy(halo)
    call hy_context_destroy(ctx)
end program
