! Data whose size changes: offsets, migration, and buffers filled by hand.
module items
    use checks
    implicit none

contains

    subroutine varying_points()
        integer(int64), target :: offsets(5)
        integer, target :: values(6)
        type(hy_halo) :: halo
        integer :: stat
        halo = ring(1)
        offsets = [0, 1, 3, 4, 6]
        values = [1, 2, 3, 0, 0, 0] + 10*rank
        call hy_halo_exchange(halo, hy_solo(), hy_field_with_offsets(hy_field_of(values), offsets))
        call expect(all(values(4:) == [1, 2, 3] + 10*left), 'points of varying size')
        offsets = offsets + 1
        call hy_halo_exchange(halo, hy_solo(), hy_field_with_offsets(hy_field_of(values), offsets), stat)
        call expect(stat == HY_ERR_ARGUMENT, 'offsets from 1')
        call hy_halo_destroy(halo)
    end subroutine

    subroutine migration()
        real(real64), target :: x(2, 3)
        real(real64), pointer :: arrived(:, :)
        type(hy_halo) :: halo
        type(hy_field) :: field
        type(hy_arrivals) :: arrivals
        integer :: destinations(3), stat
        call hy_halo_from_sends(ctx, MPI_COMM_WORLD, [hy_link_range(right, 1, 0)], 1, halo)
        x = reshape([1, 2, 3, 4, 5, 6] + 10*rank, [2, 3])
        field = hy_field_with_name(hy_field_of(x, axes=[2]), 'x')
        destinations = [right, MPI_PROC_NULL, right]
        !$omp parallel
        call hy_halo_migrate(halo, hy_omp_team(), field, destinations(3:1:-1), HY_NEIGHBOURS)
        !$omp end parallel
        call hy_halo_arrivals(halo, arrivals)
        call expect(all(arrivals%senders == left) .and. all(arrivals%firsts == [1, 3]), 'the senders')
        call expect(hy_text(arrivals%fields(1)%name) == 'x', 'a name')
        call hy_halo_migrate(halo, hy_solo(), arrivals%fields, destinations, HY_ANY_RANK, stat)
        call expect(stat == HY_ERR_ARGUMENT, 'too many destinations')
        call hy_halo_migrate(halo, hy_solo(), arrivals%fields, [left, left], HY_ANY_RANK)
        call hy_halo_arrivals(halo, arrivals)
        call c_f_pointer(arrivals%fields(1)%data, arrived, [2_int64, arrivals%count])
        call expect(all(arrived == x(:, 1:3:2)), 'items that went there and back')
        call hy_halo_destroy(halo)
    end subroutine

    subroutine buffers()
        integer, pointer :: slots(:)
        type(hy_halo) :: halo
        type(hy_buffer) :: buffer
        integer(int64) :: first
        halo = ring(1)
        call hy_halo_open_buffers(halo, hy_solo(), hy_field_of(c_null_ptr, HY_I32, 0), [3_int64], 1)
        call hy_halo_send_buffer(halo, 1, buffer)
        call c_f_pointer(buffer%data, slots, [buffer%capacity])
        first = hy_buffer_reserve(buffer, 2)
        slots(first:first + 1) = [rank, 5]
        call expect(hy_buffer_reserve(buffer, 2) == 0, 'a full buffer')
        call hy_halo_set_count(halo, 1, 2)
        call hy_halo_contribute(halo, 1, 1)
        call hy_halo_end(halo, hy_solo())
        call hy_halo_received(halo, 1, buffer)
        call c_f_pointer(buffer%data, slots, [buffer%count])
        call expect(all(slots == [left, 5]), 'a buffer filled by hand')
        call hy_halo_destroy(halo)
    end subroutine

end module
