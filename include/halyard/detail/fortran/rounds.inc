    ! A halo's rounds.

    recursive subroutine hy_halo_exchange(halo, team, fields, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c, halo)
        call conclude(c_halo_exchange(halo%handle, team, c%at, c%count), 'hy_halo_exchange', stat)
    end subroutine

    recursive subroutine hy_halo_begin(halo, team, fields, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c, halo)
        call conclude(c_halo_begin(halo%handle, team, c%at, c%count), 'hy_halo_begin', stat)
    end subroutine

    recursive subroutine hy_halo_test(halo, done, stat)
        type(hy_halo), intent(in) :: halo
        logical, intent(out) :: done
        integer(hy_status), intent(out), optional :: stat
        integer(c_int) :: flag
        call conclude(c_halo_test(halo%handle, flag), 'hy_halo_test', stat)
        done = flag /= 0
    end subroutine

    recursive subroutine hy_halo_end(halo, team, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_end(halo%handle, team), 'hy_halo_end', stat)
    end subroutine

    recursive subroutine hy_halo_accumulate(halo, team, fields, op, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        integer(hy_op), intent(in) :: op
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c, halo)
        call conclude(c_halo_accumulate(halo%handle, team, c%at, c%count, op), 'hy_halo_accumulate', stat)
    end subroutine

    recursive subroutine hy_halo_accumulate_begin(halo, team, fields, op, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        integer(hy_op), intent(in) :: op
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c, halo)
        call conclude(c_halo_accumulate_begin(halo%handle, team, c%at, c%count, op), 'hy_halo_accumulate_begin', stat)
    end subroutine

    recursive subroutine hy_halo_assemble(halo, team, fields, op, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        integer(hy_op), intent(in) :: op
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c, halo)
        call conclude(c_halo_assemble(halo%handle, team, c%at, c%count, op), 'hy_halo_assemble', stat)
    end subroutine

    recursive subroutine hy_halo_open(halo, team, fields, total, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        class(*), intent(in) :: total
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c, halo)
        call conclude(c_halo_open(halo%handle, team, c%at, c%count, wide(total)), 'hy_halo_open', stat)
    end subroutine

    ! The address of the box as C counts it, which is kept in `c`; or NULL.
    recursive type(c_ptr) function c_box_of(halo, box, c)
        type(hy_halo), intent(in) :: halo
        type(hy_box), intent(in), optional :: box
        type(hy_box), intent(out), target :: c
        c_box_of = c_null_ptr
        if (.not. present(box)) return
        c = hy_box(box%first - halo%lowest, box%count)
        c_box_of = c_loc(c)
    end function

    recursive subroutine hy_halo_contribute(halo, first, count, stream, stat)
        type(hy_halo), intent(in) :: halo
        class(*), intent(in) :: first, count
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_contribute(halo%handle, wide(first) - halo%lowest, wide(count), or_null(stream)), &
                      'hy_halo_contribute', stat)
    end subroutine

    recursive subroutine hy_halo_contribute_box(halo, box, stream, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_box), intent(in) :: box
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        type(hy_box), target :: c
        call conclude(c_halo_contribute_box(halo%handle, c_box_of(halo, box, c), or_null(stream)), &
                      'hy_halo_contribute_box', stat)
    end subroutine

    recursive subroutine hy_halo_contribute_block(halo, block, box, stream, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: block
        type(hy_box), intent(in), optional :: box
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        type(hy_box), target :: c
        call conclude(c_halo_contribute_block(halo%handle, block - 1_c_int, c_box_of(halo, box, c), &
                      or_null(stream)), 'hy_halo_contribute_block', stat)
    end subroutine

    recursive subroutine hy_halo_contribute_field(halo, field, box, stream, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: field
        type(hy_box), intent(in) :: box
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        type(hy_box), target :: c
        call conclude(c_halo_contribute_field(halo%handle, field - 1_c_int, c_box_of(halo, box, c), &
                      or_null(stream)), 'hy_halo_contribute_field', stat)
    end subroutine

    recursive subroutine hy_halo_need(halo, first, count, stream, stat)
        type(hy_halo), intent(in) :: halo
        class(*), intent(in) :: first, count
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_need(halo%handle, wide(first) - halo%lowest, wide(count), or_null(stream)), &
                      'hy_halo_need', stat)
    end subroutine

    recursive subroutine hy_halo_need_box(halo, box, stream, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_box), intent(in) :: box
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        type(hy_box), target :: c
        call conclude(c_halo_need_box(halo%handle, c_box_of(halo, box, c), or_null(stream)), 'hy_halo_need_box', stat)
    end subroutine

    recursive subroutine hy_halo_need_block(halo, block, box, stream, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: block
        type(hy_box), intent(in), optional :: box
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        type(hy_box), target :: c
        call conclude(c_halo_need_block(halo%handle, block - 1_c_int, c_box_of(halo, box, c), or_null(stream)), &
                      'hy_halo_need_block', stat)
    end subroutine

    recursive subroutine hy_halo_need_field(halo, field, box, stream, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: field
        type(hy_box), intent(in) :: box
        type(c_ptr), intent(in), optional :: stream
        integer(hy_status), intent(out), optional :: stat
        type(hy_box), target :: c
        call conclude(c_halo_need_field(halo%handle, field - 1_c_int, c_box_of(halo, box, c), or_null(stream)), &
                      'hy_halo_need_field', stat)
    end subroutine

    recursive subroutine hy_halo_open_buffers(halo, team, like, capacities, total, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: like
        integer(i64), intent(in) :: capacities(:)
        class(*), intent(in) :: total
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        type(c_topology) :: links
        integer(i64), allocatable, target :: padded(:)
        call translate(like, c)
        if (c_halo_topology(halo%handle, links) /= HY_OK) links%nsends = 0
        allocate (padded, source=reshape(capacities, [links%nsends + 1], [-1_i64])) ! C refuses a link that has none
        call conclude(c_halo_open_buffers(halo%handle, team, c%at, c_loc(padded), wide(total)), &
                      'hy_halo_open_buffers', stat)
    end subroutine

    recursive subroutine hy_halo_send_buffer(halo, link, buffer, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: link
        type(hy_buffer), intent(out) :: buffer
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_send_buffer(halo%handle, link - 1_c_int, buffer), 'hy_halo_send_buffer', stat)
    end subroutine

    recursive subroutine hy_halo_set_count(halo, link, count, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: link
        class(*), intent(in) :: count
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_set_count(halo%handle, link - 1_c_int, wide(count)), 'hy_halo_set_count', stat)
    end subroutine

    recursive subroutine hy_halo_received(halo, link, buffer, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: link
        type(hy_buffer), intent(out) :: buffer
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_received(halo%handle, link - 1_c_int, buffer), 'hy_halo_received', stat)
    end subroutine

    ! Items count from each array's first element.
    recursive subroutine migrate_listed(halo, team, fields, destinations, reach, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        integer(c_int), intent(in), target, contiguous :: destinations(:)
        integer(hy_reach), intent(in) :: reach
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        type(c_ptr) :: list
        call translate(fields, c)
        list = c_null_ptr
        if (size(destinations) > 0) list = c_loc(destinations)
        if (c%count > 0 .and. c%at(1)%points /= size(destinations, kind=i64)) &
            c%at(1) = refused_c_field('not one destination for each of its items')
        call conclude(c_halo_migrate(halo%handle, team, c%at, c%count, list, reach), 'hy_halo_migrate', stat)
    end subroutine

    recursive subroutine migrate_at_address(halo, team, fields, destinations, reach, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_team), intent(in) :: team
        type(hy_field), intent(in) :: fields(..)
        type(c_ptr), intent(in) :: destinations
        integer(hy_reach), intent(in) :: reach
        integer(hy_status), intent(out), optional :: stat
        type(c_fields), target :: c
        call translate(fields, c)
        call conclude(c_halo_migrate(halo%handle, team, c%at, c%count, destinations, reach), 'hy_halo_migrate', stat)
    end subroutine

    recursive subroutine hy_halo_arrivals(halo, arrivals, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_arrivals), intent(out) :: arrivals
        integer(hy_status), intent(out), optional :: stat
        type(c_arrivals) :: c
        type(c_field), pointer :: fields(:)
        integer(c_int), pointer :: senders(:)
        integer(i64), pointer :: firsts(:)
        integer(hy_status) :: status
        integer :: f
        status = c_halo_arrivals(halo%handle, c)
        call conclude(status, 'hy_halo_arrivals', stat)
        if (status /= HY_OK) return
        call c_f_pointer(c%fields, fields, [c%nfields])
        call c_f_pointer(c%firsts, firsts, [c%nsenders + 1])
        arrivals%count = c%count
        arrivals%fields = [(field_from_c(fields(f)), f=1, c%nfields)]
        arrivals%firsts = firsts + 1
        allocate (arrivals%senders(c%nsenders))
        if (c%nsenders == 0) return
        call c_f_pointer(c%senders, senders, [c%nsenders])
        arrivals%senders(:) = senders
    end subroutine
