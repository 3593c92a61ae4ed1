    ! From arrays to fields, and from those to C's.

    ! A dense array at an address, such as a device's. On a grid, its first axis is fastest.
    recursive function field_of_address(data, type, points, space, stream) result(field)
        type(c_ptr), intent(in) :: data
        integer(hy_type), intent(in) :: type
        class(*), intent(in) :: points
        type(hy_space), intent(in), optional :: space
        type(c_ptr), intent(in), optional :: stream
        type(hy_field) :: field
        field = hy_field(data=data, type=type, points=wide(points), stream=or_null(stream))
        if (present(space)) field%space = space
    end function

#define HY_IMPL_ELEMENT integer(c_int8_t)
#define HY_IMPL_TYPE HY_I8
#define HY_IMPL_FIELD_OF field_of_i8
#define HY_IMPL_PARTIALS partials_i8
#include "each_type.inc"
#define HY_IMPL_ELEMENT integer(c_int16_t)
#define HY_IMPL_TYPE HY_I16
#define HY_IMPL_FIELD_OF field_of_i16
#define HY_IMPL_PARTIALS partials_i16
#include "each_type.inc"
#define HY_IMPL_ELEMENT integer(c_int32_t)
#define HY_IMPL_TYPE HY_I32
#define HY_IMPL_FIELD_OF field_of_i32
#define HY_IMPL_PARTIALS partials_i32
#include "each_type.inc"
#define HY_IMPL_ELEMENT integer(c_int64_t)
#define HY_IMPL_TYPE HY_I64
#define HY_IMPL_FIELD_OF field_of_i64
#define HY_IMPL_PARTIALS partials_i64
#include "each_type.inc"
#define HY_IMPL_ELEMENT real(c_float)
#define HY_IMPL_TYPE HY_F32
#define HY_IMPL_FIELD_OF field_of_f32
#define HY_IMPL_PARTIALS partials_f32
#include "each_type.inc"
#define HY_IMPL_ELEMENT real(c_double)
#define HY_IMPL_TYPE HY_F64
#define HY_IMPL_FIELD_OF field_of_f64
#define HY_IMPL_PARTIALS partials_f64
#include "each_type.inc"
#define HY_IMPL_ELEMENT complex(c_float_complex)
#define HY_IMPL_TYPE HY_C32
#define HY_IMPL_FIELD_OF field_of_c32
#define HY_IMPL_PARTIALS partials_c32
#include "each_type.inc"
#define HY_IMPL_ELEMENT complex(c_double_complex)
#define HY_IMPL_TYPE HY_C64
#define HY_IMPL_FIELD_OF field_of_c64
#define HY_IMPL_PARTIALS partials_c64
#include "each_type.inc"
#define HY_IMPL_ELEMENT type(hy_i64_loc)
#define HY_IMPL_TYPE HY_TYPE_I64_LOC
#define HY_IMPL_FIELD_OF field_of_i64_loc
#define HY_IMPL_PARTIALS partials_i64_loc
#include "each_type.inc"
#define HY_IMPL_ELEMENT type(hy_f64_loc)
#define HY_IMPL_TYPE HY_TYPE_F64_LOC
#define HY_IMPL_FIELD_OF field_of_f64_loc
#define HY_IMPL_PARTIALS partials_f64_loc
#include "each_type.inc"
#define HY_IMPL_NOT_INTEROPERABLE
#define HY_IMPL_ELEMENT logical
#define HY_IMPL_TYPE logical_type
#define HY_IMPL_FIELD_OF field_of_logical
#define HY_IMPL_PARTIALS partials_logical
#include "each_type.inc"

    recursive subroutine refuse(field, fault)
        type(hy_field), intent(inout) :: field
        character(*), intent(in) :: fault
        field%fault = transfer(fault//repeat(' ', fault_length), field%fault, fault_length)
    end subroutine

    recursive type(c_field) function refused_c_field(fault)
        character(*), intent(in) :: fault
        type(hy_field) :: field
        call refuse(field, fault)
        refused_c_field = plain_c_field(field)
    end function

    recursive subroutine lay_out(field, places, bytes, low, extents, axes, first)
        type(hy_field), intent(inout) :: field
        type(c_ptr), intent(in) :: places(0:)
        integer(i64), intent(in) :: bytes, low(:), extents(:)
        integer(c_int), intent(in), optional :: axes(:), first(:)
        integer(i64) :: step
        integer :: d, axis, dims
        dims = size(extents)
        if (present(axes)) dims = size(axes)
        field%data = places(0)
        field%points = 1
        field%column_major = merge(1_c_int, origin_from_bounds, present(first))
        if (dims > HY_MAX_DIMS) call refuse(field, 'over 4 axes; say with `axes` which dimensions count points')
        if (present(axes)) then
            if (any(axes < 1 .or. axes > size(extents)) .or. count([(any(axes == d), d=1, size(extents))]) /= dims) &
                call refuse(field, '`axes` that are not different dimensions of its array')
        end if
        if (present(first)) then
            if (size(first) /= dims) call refuse(field, 'not one index in `first` for each axis')
        end if
        if (field%fault(1) /= ' ') return
        do d = 1, size(extents)
            step = transfer(places(d), 0_c_intptr_t) - transfer(places(0), 0_c_intptr_t)
            if (mod(step, bytes) /= 0) call refuse(field, 'a stride that is no multiple of its elements; copy them to an array')
            step = merge(step/bytes, 1_i64, step /= 0)
            axis = d
            if (present(axes)) axis = findloc(axes, d, 1)
            if (axis > 0) then
                field%points = field%points*extents(d)
                field%strides(axis) = step
                field%extents(axis) = extents(d)
                field%origin(axis) = 1 - low(d)
                if (present(first)) field%origin(axis) = first(axis) - low(d)
            else if (extents(d) /= 1) then
                if (field%components == 1) field%component_stride = step
                if (field%components*field%component_stride /= step .and. c_associated(field%data)) &
                    call refuse(field, 'components with no single stride; pass a field for each index of one dimension')
                field%components = field%components*int(extents(d), c_int)
            end if
        end do
    end subroutine

    ! `blocks` is read by each call that is given the field.
    recursive function hy_field_of_blocks(blocks) result(field)
        type(hy_field), pointer, contiguous, intent(in) :: blocks(:)
        type(hy_field) :: field
        field = hy_field(type=HY_I32, column_major=0) ! with no blocks, a type that every operation takes
        field%nblocks = size(blocks, kind=c_int)
        if (size(blocks) == 0) return
        field%blocks = c_loc(blocks)
        associate (model => blocks(lbound(blocks, 1)))
            field%type = model%type
            field%components = model%components
            field%element_bytes = model%element_bytes
            field%staggered = model%staggered
            field%stream_ordered = model%stream_ordered
            field%space = model%space
            field%stream = model%stream
        end associate
    end function

    ! A field whose receive indices refer to the array of `ghosts`, counted from its first element.
    recursive function hy_field_with_ghosts(owned, ghosts) result(field)
        type(hy_field), intent(in) :: owned, ghosts
        type(hy_field) :: field, row
        field = owned
        row = as_row(ghosts)
        field%ghosts = merge(row%data, owned%data, c_associated(row%data))
        field%ghost_points = row%points
        field%ghost_stride = row%strides(1)
        field%ghost_component_stride = row%component_stride
        if (row%fault(1) /= ' ') field%fault = row%fault
        if (row%type /= owned%type .or. row%components /= owned%components) call refuse(field, 'ghosts of another type or shape')
    end function

    ! A field whose points vary in size, from one of all their values. Like MPI's displacements, offsets start at 0:
    ! point i has the values offsets(i) + 1 to offsets(i + 1).
    recursive function hy_field_with_offsets(values, offsets) result(field)
        type(hy_field), intent(in) :: values
        integer(i64), pointer, contiguous, intent(in) :: offsets(:)
        type(hy_field) :: field
        field = as_row(values)
        field%values = field%points
        field%points = size(offsets, kind=i64) - 1
        field%origin(1) = 1 - lbound(offsets, 1, i64)
        if (size(offsets) > 0) field%offsets = c_loc(offsets)
        if (size(offsets) == 0) call refuse(field, 'no offsets; give one more than there are points')
    end function

    ! `roles` is read by each call that is given the field.
    recursive function hy_field_with_roles(plain, roles) result(field)
        type(hy_field), intent(in) :: plain
        type(hy_component), pointer, contiguous, intent(in) :: roles(:)
        type(hy_field) :: field
        field = plain
        if (plain%column_major == 0 .and. plain%nblocks == 0 .and. plain%points == 0) return ! no blocks
        if (size(roles) > 0) field%roles = c_loc(roles)
        if (size(roles) /= field%components) call refuse(field, 'not one role for each component')
    end function

    recursive function hy_field_with_name(plain, name) result(field)
        type(hy_field), intent(in) :: plain
        character(*), intent(in) :: name
        type(hy_field) :: field
        field = plain
        field%label(:name_length) = transfer(trim(name)//repeat(c_null_char, name_length), field%label, name_length)
    end function

    ! The field's points as one row, as all but a grid take them.
    recursive function as_row(given) result(field)
        type(hy_field), intent(in) :: given
        type(hy_field) :: field
        integer(i64) :: points
        integer :: axis
        field = given
        points = given%extents(1)
        do axis = 2, HY_MAX_DIMS
            if (given%extents(axis) <= 1) cycle
            if (points == 1) field%strides(1) = given%strides(axis)
            if (given%strides(axis) /= points*field%strides(1) .and. given%points > 0) &
                call refuse(field, 'points with no single stride; say with `axes` which dimension counts them')
            points = points*given%extents(axis)
        end do
        if (given%extents(2) > 0) field%origin(1) = 0
        field%strides(2:) = 0
        field%origin(2:) = 0
        field%extents = 0
        field%column_major = 0
    end function

    ! Without what the field points to. One with a fault gets no components, so that the round fails as it would in C.
    recursive type(c_field) function plain_c_field(field) result(c)
        type(hy_field), intent(in) :: field
        c = c_field(field%data, field%points, field%type, field%components, field%element_bytes, field%column_major, &
                    field%staggered, merge(1, 0, field%stream_ordered), field%component_stride, field%strides, &
                    field%extents, field%origin, field%ghosts, field%ghost_points, field%ghost_stride, &
                    field%ghost_component_stride, field%space%handle, field%stream, field%name, field%depth, field%sides, &
                    merge(1, 0, field%faces_only), 0, field%values, field%offsets, c_null_ptr, c_null_ptr)
        if (field%fault(1) == ' ') return
        write (error_unit, '(2a)') 'halyard: a field has ', trim(transfer(field%fault, repeat(' ', fault_length)))
        c%components = 0
    end function

    ! The field, with the halo's way of counting its points.
    recursive function placed(given, halo) result(field)
        type(hy_field), intent(in) :: given
        type(hy_halo), intent(in) :: halo
        type(hy_field) :: field
        field = given
        field%origin(1) = field%origin(1) + halo%lowest - 1
        if (halo%lowest /= 1 .and. c_associated(field%ghosts)) &
            call refuse(field, 'separate ghosts, but a link has an index below 1; count both arrays from 1')
        ! Patches name their places, so bounds that an array has kept must hold.
        if (halo%of_patches .and. any(field%origin /= 0)) field%column_major = min(field%column_major, 1_c_int)
    end function

    ! For a halo's round; or without `halo`, as rows that start at their arrays' first elements.
    recursive subroutine translate(fields, c, halo)
        type(hy_field), intent(in) :: fields(..)
        type(c_fields), intent(out), target :: c
        type(hy_halo), intent(in), optional :: halo
        select rank (fields)
        rank (0)
            call translate_list([fields], c, halo)
        rank (1)
            call translate_list(fields, c, halo)
        rank default
            allocate (c%at(1))
            c%count = 1
            c%at(1) = refused_c_field('a place in an array of several dimensions; pass a list')
        end select
    end subroutine

    recursive subroutine translate_list(fields, c, halo)
        type(hy_field), intent(in) :: fields(:)
        type(c_fields), intent(inout), target :: c
        type(hy_halo), intent(in), optional :: halo
        type(hy_field) :: field
        type(hy_field), pointer :: its_blocks(:)
        type(hy_component), pointer :: its_roles(:)
        integer(i64), pointer :: first_offset
        integer :: f, k, blocks, roles
        logical :: on_grid
        on_grid = .false.
        if (present(halo)) on_grid = halo%on_grid
        blocks = sum(fields%nblocks)
        roles = 0
        do f = 1, size(fields)
            if (c_associated(fields(f)%roles)) roles = roles + fields(f)%components
        end do
        c%count = size(fields, kind=c_int)
        allocate (c%at(max(c%count, 1_c_int)))
        if (blocks > 0) allocate (c%blocks(blocks))
        if (roles > 0) allocate (c%roles(roles))
        do f = 1, size(fields)
            field = fields(f)
            if (.not. on_grid) field = as_row(field)
            if (.not. present(halo)) field%origin = 0
            if (present(halo)) field = placed(field, halo)
            if (c_associated(field%offsets)) then
                call c_f_pointer(field%offsets, first_offset)
                if (first_offset /= 0) call refuse(field, 'offsets that do not start at 0; subtract 1 from the row pointers')
            end if
            c%at(f) = plain_c_field(field)
            if (c%at(f)%components <= 0) cycle
            if (field%label(1) /= c_null_char) then
                if (.not. allocated(c%names)) allocate (c%names(name_length + 1, size(fields)))
                c%names(:, f) = field%label
                c%at(f)%name = c_loc(c%names(1, f))
            end if
            if (c_associated(field%roles)) then
                call c_f_pointer(field%roles, its_roles, [field%components])
                roles = roles - size(its_roles)
                c%roles(roles + 1:roles + size(its_roles)) = its_roles
                c%roles(roles + 1:roles + size(its_roles))%axis = its_roles%axis - 1_c_int
                c%at(f)%roles = c_loc(c%roles(roles + 1))
            end if
            if (field%nblocks <= 0) cycle
            call c_f_pointer(field%blocks, its_blocks, [field%nblocks])
            blocks = blocks - field%nblocks
            do k = 1, field%nblocks
                c%blocks(blocks + k) = plain_c_field(its_blocks(k))
                if (present(halo)) c%blocks(blocks + k) = plain_c_field(placed(its_blocks(k), halo))
            end do
            c%at(f)%blocks = c_loc(c%blocks(blocks + 1))
            c%at(f)%nblocks = field%nblocks
        end do
    end subroutine

    recursive function field_from_c(c) result(field)
        type(c_field), intent(in) :: c
        type(hy_field) :: field
        field = hy_field(data=c%data, points=c%points, type=c%type, components=c%components, element_bytes=c%element_bytes, &
                         stream_ordered=c%stream_ordered /= 0, space=hy_space(c%space), stream=c%stream, values=c%values, &
                         name=c%name, offsets=c%offsets)
    end function

    ! Reserves points in a send buffer, from any host thread. Returns the first one's index, or 0 if they do not fit.
    recursive integer(i64) function hy_buffer_reserve(buffer, count)
        type(hy_buffer), intent(in) :: buffer
        class(*), intent(in) :: count
        hy_buffer_reserve = c_buffer_reserve(buffer, wide(count))
    end function
