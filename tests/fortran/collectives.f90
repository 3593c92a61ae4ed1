! Collectives and spaces.
module collectives
    use checks
    implicit none

contains

    subroutine reductions_and_gathers()
        real(real64), target :: table(0:1, 3), gathered(ranks*(ranks + 1)/2), mine(rank + 1)
        real(real64), pointer :: lent(:)
        integer(int64), target :: counts(ranks)
        type(hy_collective) :: world
        type(hy_f64_loc) :: least
        type(hy_buffer) :: buffer
        type(hy_stats) :: stats
        real(real64) :: sum
        integer :: threads, r, k
        call hy_collective_create(ctx, MPI_COMM_WORLD, world)
        !$omp parallel private(threads)
        threads = 1
        call hy_allreduce_partials(world, hy_omp_team(), threads, HY_SUM)
        call expect(threads == 2*ranks, 'a sum over two threads a rank')
        !$omp end parallel
        least = hy_f64_loc(-rank, rank)
        call hy_allreduce_partials(world, hy_solo(), least, HY_MIN)
        call expect(least%location == ranks - 1, 'a located minimum')

        table = rank
        call hy_collective_begin(world, hy_solo(), hy_allreduce(HY_MAX), hy_field_of(table))
        call hy_collective_end(world, hy_solo())
        call expect(all(table == ranks - 1), 'a table in place')
        mine = rank
        call hy_collective_exchange(world, hy_solo(), hy_allgather_discover(counts), hy_field_of(mine), hy_field_of(gathered))
        call expect(all(counts == [(r, r=1, ranks)]) .and. all(gathered == [((r - 1, k=1, r), r=1, ranks)]), 'a gather')
        call hy_collective_exchange(world, hy_solo(), hy_reduce_scatter(HY_SUM, counts), hy_field_of(gathered), hy_field_of(mine))
        call expect(all(mine == rank*ranks), 'a scatter')
        call hy_exact_dot(world, hy_solo(), hy_field_of(table(1, :)), hy_field_of(table(0, :)), sum)
        call expect(sum == 3*ranks*(ranks - 1)**2, 'an exact product')

        call hy_collective_open(world, hy_solo(), hy_broadcast(0), hy_field_of(c_null_ptr, HY_F64, 2), 1)
        call hy_collective_send_buffer(world, buffer)
        call c_f_pointer(buffer%data, lent, [2])
        lent = rank + 4
        call hy_collective_contribute(world, 1)
        call hy_collective_end(world, hy_solo())
        call hy_collective_received(world, buffer)
        call c_f_pointer(buffer%data, lent, [2])
        call hy_collective_stats(world, stats)
        call expect(all(lent == 4) .and. stats%rounds == 7, 'a lent buffer')
        call hy_collective_destroy(world)
    end subroutine

    subroutine spaces()
        integer, target :: from(2), to(2)
        type(hy_space) :: space
        type(hy_pool_stats) :: stats
        type(hy_survey) :: survey
        type(c_ptr) :: block
        call hy_space_by_name(ctx, 'shared ', space)
        call hy_space_alloc(space, 8, block, HY_NO_STREAM)
        from = [3, 4]
        call hy_space_copy(space, block, c_loc(from), 8)
        call hy_space_copy(space, c_loc(to), block, 8)
        call hy_space_stats(space, stats)
        call expect(all(to == from) .and. stats%live_bytes >= 8 .and. hy_space_name(space) == 'shared', 'a block')
        call hy_space_free(space, block)
        call hy_context_survey(ctx, MPI_COMM_WORLD, survey)
        call expect(survey%node_size == ranks .and. hy_text(survey%election_reason) /= '', 'the survey')
    end subroutine

end module
