    ! Small arguments, as C takes them. Procedures that threads call are recursive, which keeps their variables private.

    recursive subroutine conclude(status, call, stat)
        integer(hy_status), intent(in) :: status
        character(*, c_char), intent(in) :: call
        integer(hy_status), intent(out), optional :: stat
        if (present(stat)) stat = status
        if (status /= HY_OK .and. .not. present(stat)) call c_conclude(status, call//c_null_char)
    end subroutine

    recursive integer(i64) function wide(number)
        class(*), intent(in) :: number
        wide = 0
        select type (number)
        type is (integer(c_int32_t))
            wide = number
        type is (integer(i64))
            wide = number
        class default
            write (error_unit, '(a)') 'halyard: an index or a count is no integer of 32 or 64 bits; convert it with int()'
            call conclude(HY_ERR_ARGUMENT, 'a call')
        end select
    end function

    recursive type(c_ptr) function or_null(stream)
        type(c_ptr), intent(in), optional :: stream
        or_null = c_null_ptr
        if (present(stream)) or_null = stream
    end function

    elemental type(hy_box) function box_from_zero(box)
        type(hy_box), intent(in) :: box
        box_from_zero = hy_box(box%first - 1, box%count)
    end function

    ! The options point into `text`.
    type(hy_options) function options_with(options, name, text)
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        character(name_length + 1, c_char), intent(out), target :: text
        options_with = hy_options_default()
        if (present(options)) options_with = options
        text = c_null_char
        if (.not. present(name)) return
        text = name(:min(len_trim(name), name_length))//c_null_char
        options_with%name = c_loc(text)
    end function

    ! Results have their length from this, since gfortran keeps a deferred one where all threads share it.
    pure recursive integer function hy_impl_length(text)
        type(c_ptr), intent(in) :: text
        hy_impl_length = 0
        if (c_associated(text)) hy_impl_length = int(c_strlen(text))
    end function

    ! A C string, such as a route's reason or a handler's message.
    recursive function hy_text(text)
        type(c_ptr), intent(in) :: text
        character(hy_impl_length(text)) :: hy_text
        character(kind=c_char), pointer :: letters(:)
        integer :: k
        if (.not. c_associated(text)) return
        call c_f_pointer(text, letters, [len(hy_text)])
        do k = 1, size(letters)
            hy_text(k:k) = letters(k)
        end do
    end function

    recursive function hy_status_name(status)
        integer(hy_status), intent(in) :: status
        character(hy_impl_length(c_status_name(status))) :: hy_status_name
        hy_status_name = hy_text(c_status_name(status))
    end function

    recursive function hy_transport_name(transport)
        integer(hy_transport), intent(in) :: transport
        character(hy_impl_length(c_transport_name(transport))) :: hy_transport_name
        hy_transport_name = hy_text(c_transport_name(transport))
    end function

    ! An axis's bit in hy_field%staggered.
    elemental integer(c_int) function hy_axis(axis)
        integer, intent(in) :: axis
        hy_axis = shiftl(1_c_int, axis - 1)
    end function

    elemental integer(c_int) function hy_low(axis)
        integer, intent(in) :: axis
        hy_low = shiftl(1_c_int, 2*axis - 2)
    end function

    elemental integer(c_int) function hy_high(axis)
        integer, intent(in) :: axis
        hy_high = 2*hy_low(axis)
    end function
