! With an argument, it makes a mistake and gives no `stat`.
program test
    use arrays
    use collectives
    use grids
    use items
    implicit none
    integer :: provided

    call MPI_Init_thread(MPI_THREAD_SERIALIZED, provided)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    call hy_context_create(ctx, hy_options(warn_seconds=10))

    call bad_fields(command_argument_count() == 0)
    call kinds_and_sections()
    call lower_bounds_and_threads()
    call ids()
    call framed_arrays()
    call blocks_and_patches()
    call varying_points()
    call migration()
    call buffers()
    call reductions_and_gathers()
    call spaces()

    call hy_context_destroy(ctx)
    call MPI_Finalize()
end program
