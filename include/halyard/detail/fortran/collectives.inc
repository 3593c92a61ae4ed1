    ! Collectives. Counts are pointers or targets: counts(r + 1, f) for rank r and field f.

    recursive type(c_ptr) function address_of(counts)
        integer(i64), pointer, contiguous, intent(in), optional :: counts(..)
        address_of = c_null_ptr
        if (present(counts)) address_of = c_loc(counts)
    end function

    recursive type(hy_operation) function hy_reduce_scatter(op, counts)
        integer(hy_op), intent(in) :: op
        integer(i64), pointer, contiguous, intent(in), optional :: counts(..)
        hy_reduce_scatter = c_reduce_scatter(op, address_of(counts))
    end function

    recursive type(hy_operation) function hy_allgather(counts)
        integer(i64), pointer, contiguous, intent(in), optional :: counts(..)
        hy_allgather = c_allgather(address_of(counts))
    end function

    recursive type(hy_operation) function hy_allgather_discover(found)
        integer(i64), pointer, contiguous, intent(in) :: found(..)
        hy_allgather_discover = c_allgather_discover(address_of(found))
    end function

    recursive type(hy_operation) function hy_alltoall(send_counts, recv_counts)
        integer(i64), pointer, contiguous, intent(in), optional :: send_counts(..), recv_counts(..)
        hy_alltoall = c_alltoall(address_of(send_counts), address_of(recv_counts))
    end function

    recursive subroutine hy_collective_create(ctx, comm, coll, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_collective), intent(out) :: coll
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        call conclude(c_collective_create(ctx%handle, comm, options_with(options, name, text), coll%handle), &
                      'hy_collective_create', stat)
    end subroutine

    recursive subroutine hy_collective_destroy(coll, stat)
        type(hy_collective), intent(inout) :: coll
        integer(hy_status), intent(out), optional :: stat
        integer(hy_status) :: status
        status = c_collective_destroy(coll%handle)
        if (status /= HY_ERR_STATE) coll%handle = c_null_ptr
        call conclude(status, 'hy_collective_destroy', stat)
    end subroutine

    ! The address of the results as C reads them, which are kept in `c`; or NULL.
    recursive type(c_ptr) function c_results_of(results, inputs, c)
        type(hy_field), intent(in), optional :: results(..)
        type(c_fields), intent(inout) :: inputs
        type(c_fields), intent(out), target :: c
        c_results_of = c_null_ptr
        if (.not. present(results)) return
        call translate(results, c)
        if (c%count == inputs%count) then
            c_results_of = c_loc(c%at)
        else
            inputs%count = 1
            inputs%at(1) = refused_c_field('no result of its own; give one for each input, or none')
        end if
    end function

    recursive subroutine hy_collective_exchange(coll, team, operation, inputs, results, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        type(hy_operation), intent(in) :: operation
        type(hy_field), intent(in) :: inputs(..)
        type(hy_field), intent(in), optional :: results(..)
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c, kept
        type(c_ptr) :: to
        call translate(inputs, c)
        to = c_results_of(results, c, kept)
        call conclude(c_collective_exchange(coll%handle, team, operation, c%at, to, c%count), &
                      'hy_collective_exchange', stat)
    end subroutine

    recursive subroutine hy_collective_begin(coll, team, operation, inputs, results, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        type(hy_operation), intent(in) :: operation
        type(hy_field), intent(in) :: inputs(..)
        type(hy_field), intent(in), optional :: results(..)
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c, kept
        type(c_ptr) :: to
        call translate(inputs, c)
        to = c_results_of(results, c, kept)
        call conclude(c_collective_begin(coll%handle, team, operation, c%at, to, c%count), 'hy_collective_begin', stat)
    end subroutine

    recursive subroutine hy_collective_test(coll, done, stat)
        type(hy_collective), intent(in) :: coll
        logical, intent(out) :: done
        integer(hy_status), intent(out), optional :: stat
        integer(c_int) :: flag
        call conclude(c_collective_test(coll%handle, flag), 'hy_collective_test', stat)
        done = flag /= 0
    end subroutine

    recursive subroutine hy_collective_end(coll, team, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_collective_end(coll%handle, team), 'hy_collective_end', stat)
    end subroutine

    recursive subroutine hy_collective_open(coll, team, operation, like, total, result, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        type(hy_operation), intent(in) :: operation
        type(hy_field), intent(in) :: like
        class(*), intent(in) :: total
        type(hy_field), intent(in), optional :: result
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c, kept
        type(c_ptr) :: to
        call translate(like, c)
        to = c_null_ptr
        if (present(result)) to = c_results_of(result, c, kept)
        call conclude(c_collective_open(coll%handle, team, operation, c%at, to, wide(total)), 'hy_collective_open', &
                      stat)
    end subroutine

    recursive subroutine hy_collective_send_buffer(coll, buffer, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_buffer), intent(out) :: buffer
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_collective_send_buffer(coll%handle, buffer), 'hy_collective_send_buffer', stat)
    end subroutine

    recursive subroutine hy_collective_contribute(coll, count, stream, stat)
        type(hy_collective), intent(in) :: coll
        class(*), intent(in) :: count
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_collective_contribute(coll%handle, wide(count), or_null(stream)), &
                      'hy_collective_contribute', stat)
    end subroutine

    recursive subroutine hy_collective_received(coll, buffer, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_buffer), intent(out) :: buffer
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_collective_received(coll%handle, buffer), 'hy_collective_received', stat)
    end subroutine

    recursive subroutine hy_exact_sum(coll, team, x, sum, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: x
        real(c_double), intent(out) :: sum
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(x, c)
        call conclude(c_exact_sum(coll%handle, team, c%at, sum), 'hy_exact_sum', stat)
    end subroutine

    recursive subroutine hy_exact_dot(coll, team, x, y, sum, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: x, y
        real(c_double), intent(out) :: sum
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: cx, cy
        call translate(x, cx)
        call translate(y, cy)
        call conclude(c_exact_dot(coll%handle, team, cx%at, cy%at, sum), 'hy_exact_dot', stat)
    end subroutine

    recursive subroutine hy_collective_route(coll, route, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_route), intent(out) :: route
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_collective_route(coll%handle, route), 'hy_collective_route', stat)
    end subroutine

    recursive subroutine hy_collective_stats(coll, stats, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_stats), intent(out) :: stats
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_collective_stats(coll%handle, stats), 'hy_collective_stats', stat)
    end subroutine
