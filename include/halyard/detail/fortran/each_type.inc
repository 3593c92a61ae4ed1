    ! Included once for each type of element. HY_IMPL_ELEMENT declares one, and HY_IMPL_TYPE is its hy_type.

    ! The array is a pointer or a target, so it cannot be an expression or a copy. `axes` lists the dimensions that count
    ! points, by default all; the others are components. The first owned point has the indices `first`. By default that is
    ! where the halo's frame puts it if the array has exactly that frame, and otherwise at 1.
    !
    ! gfortran passes a member of each element, such as particles%y, rightly only to a procedure that is bind(C). That
    ! cannot take default logicals, so they must be contiguous. `asynchronous` makes it refuse a vector subscript.
#ifdef HY_IMPL_NOT_INTEROPERABLE
    recursive function HY_IMPL_FIELD_OF(array, axes, first, space, stream) result(field)
        HY_IMPL_ELEMENT, pointer, contiguous, intent(in) :: array(..)
#else
    recursive function HY_IMPL_FIELD_OF(array, axes, first, space, stream) result(field) bind(C, name='')
        HY_IMPL_ELEMENT, pointer, asynchronous, intent(in) :: array(..)
#endif
        integer(c_int), intent(in), optional :: axes(:), first(:)
        type(hy_space), intent(in), optional :: space
        type(c_ptr), intent(in), optional :: stream
        type(hy_field) :: field
        type(c_ptr) :: places(0:7) ! of the first element, and of its neighbour along each dimension
        integer(i64) :: low(7), i(7)
        integer :: d
        field = field_of_address(c_null_ptr, HY_IMPL_TYPE, 0, space, stream)
        if (.not. associated(array) .or. rank(array) > 7) then
            call refuse(field, 'an array that is not associated, or has over 7 dimensions')
            return
        end if
        low(:rank(array)) = lbound(array, kind=i64)
        places = c_null_ptr
        do d = 0, merge(rank(array), -1, size(array, kind=i64) > 0)
            i(:rank(array)) = low(:rank(array))
            if (d > 0) i(max(d, 1)) = min(low(max(d, 1)) + 1, ubound(array, max(d, 1), i64))
            select rank (array)
            rank (0)
                places(d) = c_loc(array)
            rank (1)
                places(d) = c_loc(array(i(1)))
            rank (2)
                places(d) = c_loc(array(i(1), i(2)))
            rank (3)
                places(d) = c_loc(array(i(1), i(2), i(3)))
            rank (4)
                places(d) = c_loc(array(i(1), i(2), i(3), i(4)))
            rank (5)
                places(d) = c_loc(array(i(1), i(2), i(3), i(4), i(5)))
            rank (6)
                places(d) = c_loc(array(i(1), i(2), i(3), i(4), i(5), i(6)))
            rank (7)
                places(d) = c_loc(array(i(1), i(2), i(3), i(4), i(5), i(6), i(7)))
            end select
        end do
        call lay_out(field, places, storage_size(array, i64)/8, low(:rank(array)), shape(array, i64), axes, first)
    end function

    ! Replaces a value, or an array of them, with their reduction over all threads and ranks.
    recursive subroutine HY_IMPL_PARTIALS(coll, team, values, op, stat)
        type(hy_collective), intent(in) :: coll
        type(hy_team), intent(in) :: team
        HY_IMPL_ELEMENT, intent(inout), target, contiguous :: values(..)
        integer(hy_op), intent(in) :: op
        integer(hy_status), intent(out), optional :: stat
        type(c_ptr) :: at
        at = c_null_ptr
        if (size(values) > 0) at = c_loc(values)
        call conclude(c_allreduce_partials(coll%handle, team, at, at, size(values, kind=i64), HY_IMPL_TYPE, op), &
                      'hy_allreduce_partials', stat)
    end subroutine
#undef HY_IMPL_ELEMENT
#undef HY_IMPL_TYPE
#undef HY_IMPL_FIELD_OF
#undef HY_IMPL_PARTIALS
