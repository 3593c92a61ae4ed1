    ! The context, and its spaces.

    recursive subroutine hy_context_create(ctx, options, stat)
        type(hy_context), intent(out) :: ctx
        type(hy_options), intent(in), optional :: options
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        call conclude(c_context_create(options_with(options, text=text), ctx%handle), 'hy_context_create', stat)
    end subroutine

    recursive subroutine hy_context_destroy(ctx, stat)
        type(hy_context), intent(inout) :: ctx
        integer(hy_status), intent(out), optional :: stat
        integer(hy_status) :: status
        status = c_context_destroy(ctx%handle)
        if (status /= HY_ERR_STATE) ctx%handle = c_null_ptr
        call conclude(status, 'hy_context_destroy', stat)
    end subroutine

    recursive subroutine hy_context_last_error(ctx, message, stat)
        type(hy_context), intent(in) :: ctx
        character(:), allocatable, intent(out) :: message
        integer(hy_status), intent(out), optional :: stat
        character(1024, c_char), target :: text
        text = c_null_char
        call conclude(c_context_last_error(ctx%handle, c_loc(text), len(text, c_size_t)), 'hy_context_last_error', stat)
        message = text(:index(text, c_null_char) - 1)
    end subroutine

    recursive subroutine hy_context_survey(ctx, comm, survey, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_survey), intent(out) :: survey
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_context_survey(ctx%handle, comm, survey), 'hy_context_survey', stat)
    end subroutine

    recursive type(hy_space) function hy_space_host(ctx)
        type(hy_context), intent(in) :: ctx
        hy_space_host = hy_space(c_space_host(ctx%handle))
    end function

    recursive type(hy_space) function hy_space_shared(ctx)
        type(hy_context), intent(in) :: ctx
        hy_space_shared = hy_space(c_space_shared(ctx%handle))
    end function

    recursive function hy_space_name(space)
        type(hy_space), intent(in) :: space
        character(hy_impl_length(c_space_name(space%handle))) :: hy_space_name
        hy_space_name = hy_text(c_space_name(space%handle))
    end function

    recursive integer(hy_memory) function hy_space_memory(space)
        type(hy_space), intent(in) :: space
        hy_space_memory = c_space_memory(space%handle)
    end function

    recursive subroutine hy_space_by_name(ctx, name, space, stat)
        type(hy_context), intent(in) :: ctx
        character(*), intent(in) :: name
        type(hy_space), intent(out) :: space
        integer(hy_status), intent(out), optional :: stat
        character(len(name) + 1, c_char), target :: text
        text = trim(name)//c_null_char
        call conclude(c_space_by_name(ctx%handle, c_loc(text), space%handle), 'hy_space_by_name', stat)
    end subroutine

    recursive subroutine hy_space_of(ctx, address, space, stat)
        type(hy_context), intent(in) :: ctx
        type(c_ptr), intent(in) :: address
        type(hy_space), intent(out) :: space
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_of(ctx%handle, address, space%handle), 'hy_space_of', stat)
    end subroutine

    recursive subroutine hy_space_alloc(space, bytes, block, stream, stat)
        type(hy_space), intent(in) :: space
        class(*), intent(in) :: bytes
        type(c_ptr), intent(out) :: block
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_alloc(space%handle, int(wide(bytes), c_size_t), or_null(stream), block), &
                      'hy_space_alloc', stat)
    end subroutine

    recursive subroutine hy_space_free(space, block, stream, stat)
        type(hy_space), intent(in) :: space
        type(c_ptr), intent(in) :: block
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_free(space%handle, block, or_null(stream)), 'hy_space_free', stat)
    end subroutine

    recursive subroutine hy_space_copy(space, to, from, bytes, stream, stat)
        type(hy_space), intent(in) :: space
        type(c_ptr), intent(in) :: to, from
        class(*), intent(in) :: bytes
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_copy(space%handle, to, from, int(wide(bytes), c_size_t), or_null(stream)), &
                      'hy_space_copy', stat)
    end subroutine

    recursive subroutine hy_space_trim(space, stat)
        type(hy_space), intent(in) :: space
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_trim(space%handle), 'hy_space_trim', stat)
    end subroutine

    recursive subroutine hy_space_stats(space, stats, stat)
        type(hy_space), intent(in) :: space
        type(hy_pool_stats), intent(out) :: stats
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_stats(space%handle, stats), 'hy_space_stats', stat)
    end subroutine

    recursive subroutine hy_space_set_allocator(space, allocator, stat)
        type(hy_space), intent(in) :: space
        type(hy_allocator), intent(in) :: allocator
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_space_set_allocator(space%handle, allocator), 'hy_space_set_allocator', stat)
    end subroutine
