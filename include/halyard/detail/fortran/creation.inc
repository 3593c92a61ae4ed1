    ! Links, ids, boxes and grids; making a halo of them, and asking it about them.

    type(hy_link) function hy_link_32(peer, indices)
        integer(c_int), intent(in) :: peer
        integer(c_int32_t), intent(in) :: indices(:)
        hy_link_32 = hy_link_64(peer, int(indices, i64))
    end function

    type(hy_link) function hy_link_64(peer, indices)
        integer(c_int), intent(in) :: peer
        integer(i64), intent(in) :: indices(:)
        hy_link_64 = hy_link(peer=peer, count=size(indices, kind=i64))
        hy_link_64%indices = indices
    end function

    type(hy_link) function hy_link_range(peer, first, count)
        integer(c_int), intent(in) :: peer
        class(*), intent(in) :: first, count
        hy_link_range = hy_link(peer=peer, first=wide(first), count=wide(count))
    end function

    type(hy_ids) function ids_32(list)
        integer(c_int32_t), intent(in) :: list(:)
        ids_32 = ids_64(int(list, i64))
    end function

    type(hy_ids) function ids_64(list)
        integer(i64), intent(in) :: list(:)
        ids_64 = hy_ids(count=size(list, kind=i64))
        ids_64%list = list
    end function

    type(hy_ids) function hy_ids_range(first, count)
        class(*), intent(in) :: first, count
        hy_ids_range = hy_ids(first=wide(first), count=wide(count))
    end function

    pure type(hy_box) function box_32(first, count)
        integer(c_int32_t), intent(in) :: first(:), count(:)
        box_32 = box_64(int(first, i64), int(count, i64))
    end function

    pure type(hy_box) function box_64(first, count)
        integer(i64), intent(in) :: first(:), count(:)
        box_64 = hy_box(reshape(first, [HY_MAX_DIMS], [1_i64]), reshape(count, [HY_MAX_DIMS], [0_i64]))
    end function

    ! By default the box starts at index 1 of block 1, and the array has the grid's axes.
    pure type(hy_patch) function hy_patch_of(box, block, at, axes) result(patch)
        type(hy_box), intent(in) :: box
        integer, intent(in), optional :: block, at(:), axes(:)
        patch = hy_patch(box)
        if (present(block)) patch%block = int(block, c_int)
        if (present(at)) patch%at = reshape(at, [HY_MAX_DIMS], [1])
        if (present(axes)) patch%axes = int(reshape(axes, [HY_MAX_DIMS], [0]), c_int)
    end function

    type(hy_grid) function grid_32(cells, width, periodic, corners)
        integer(c_int32_t), intent(in) :: cells(:)
        integer, intent(in) :: width
        logical, intent(in), optional :: periodic(:), corners
        grid_32 = grid_64(int(cells, i64), width, periodic, corners)
    end function

    type(hy_grid) function grid_64(cells, width, periodic, corners) result(grid)
        integer(i64), intent(in) :: cells(:)
        integer, intent(in) :: width
        logical, intent(in), optional :: periodic(:), corners
        grid = hy_grid(dims=size(cells, kind=c_int), size=reshape(cells, [HY_MAX_DIMS], [0_i64]), box=hy_box())
        grid%low = int(width, c_int)
        grid%high = grid%low
        if (present(periodic)) grid%periodic = merge(1_c_int, 0_c_int, reshape(periodic, [HY_MAX_DIMS], [.false.]))
        if (present(corners)) grid%corners = merge(1_c_int, 0_c_int, corners)
    end function

    ! The first axis varies fastest with the rank, and the last is cut first: C's split with the axes reversed.
    subroutine hy_grid_split(grid, rank, ranks, parts, stat)
        type(hy_grid), intent(inout) :: grid
        integer(c_int), intent(in) :: rank, ranks
        integer, intent(in), optional :: parts(:)
        integer(hy_status), intent(out), optional :: stat
        type(hy_grid), target :: reversed
        integer(c_int), target :: fixed(HY_MAX_DIMS)
        integer :: n
        n = min(max(int(grid%dims), 0), HY_MAX_DIMS)
        reversed = hy_grid(dims=grid%dims, box=hy_box())
        reversed%size(:n) = grid%size(n:1:-1)
        fixed = 0
        if (present(parts)) fixed(n:1:-1) = int(reshape(parts, [n], [0]), c_int)
        call conclude(c_grid_split(c_loc(reversed), rank, ranks, c_loc(fixed)), 'hy_grid_split', stat)
        grid%box = box_64(reversed%box%first(n:1:-1) + 1, reversed%box%count(n:1:-1))
    end subroutine

    ! C takes no negative index. So links that reach below 1, as in an array from 0, count from their lowest.
    pure integer(i64) function lowest_of(links) result(lowest)
        type(hy_link), intent(in) :: links(:)
        integer :: k
        lowest = 1
        do k = 1, size(links)
            if (allocated(links(k)%indices)) then
                lowest = min(lowest, minval(links(k)%indices))
            else if (links(k)%count > 0) then
                lowest = min(lowest, links(k)%first)
            end if
        end do
    end function

    ! The result points into `lists`.
    function c_links_of(links, lowest, lists) result(c)
        type(hy_link), intent(in) :: links(:)
        integer(i64), intent(in) :: lowest
        type(hy_link), allocatable, intent(out), target :: lists(:)
        type(c_link) :: c(size(links))
        integer :: k
        allocate (lists(size(links)))
        do k = 1, size(links)
            c(k) = c_link(links(k)%peer, 0, c_null_ptr, links(k)%first - lowest, links(k)%count, links(k)%layer)
            if (.not. allocated(links(k)%indices)) cycle
            lists(k)%indices = [links(k)%indices - lowest, 0_i64]
            c(k) = c_link(links(k)%peer, 8, c_loc(lists(k)%indices), 0, size(links(k)%indices, kind=i64), links(k)%layer)
        end do
    end function

    type(c_ids) function c_ids_of(ids) result(c)
        type(hy_ids), intent(in), target :: ids
        c = c_ids(c_null_ptr, ids%first, ids%count)
        if (.not. allocated(ids%list)) return
        c%count = size(ids%list, kind=i64)
        if (c%count > 0) c%list = c_loc(ids%list)
    end function

    elemental type(hy_patch) function patch_from_zero(patch)
        type(hy_patch), intent(in) :: patch
        patch_from_zero = hy_patch(box_from_zero(patch%box), patch%block - 1_c_int, patch%at - 1, patch%axes)
    end function

    recursive subroutine hy_halo_from_links(ctx, comm, sends, recvs, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_link), intent(in) :: sends(:), recvs(:)
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        type(hy_link), allocatable, target :: sent(:), received(:)
        halo%lowest = min(lowest_of(sends), lowest_of(recvs))
        call conclude(c_halo_from_links(ctx%handle, comm, c_links_of(sends, halo%lowest, sent), size(sends, &
                      kind=c_int), c_links_of(recvs, halo%lowest, received), size(recvs, kind=c_int), &
                      options_with(options, name, text), halo%handle), 'hy_halo_from_links', stat)
    end subroutine

    recursive subroutine hy_halo_from_sends(ctx, comm, sends, first_ghost, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_link), intent(in) :: sends(:)
        class(*), intent(in) :: first_ghost
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        type(hy_link), allocatable, target :: lists(:)
        halo%lowest = min(lowest_of(sends), wide(first_ghost))
        call conclude(c_halo_from_sends(ctx%handle, comm, c_links_of(sends, halo%lowest, lists), size(sends, &
                      kind=c_int), wide(first_ghost) - halo%lowest, options_with(options, name, text), halo%handle), &
                      'hy_halo_from_sends', stat)
    end subroutine

    ! Here no index may lie below 1.
    recursive subroutine hy_halo_from_receives(ctx, comm, wanted, first_ghost, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_link), intent(in) :: wanted(:)
        class(*), intent(in) :: first_ghost
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        type(hy_link), allocatable, target :: lists(:)
        call conclude(c_halo_from_receives(ctx%handle, comm, c_links_of(wanted, 1_i64, lists), size(wanted, &
                      kind=c_int), wide(first_ghost) - 1, options_with(options, name, text), halo%handle), &
                      'hy_halo_from_receives', stat)
    end subroutine

    recursive subroutine hy_halo_from_ids(ctx, comm, owned, ghosts, first_ghost, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_ids), intent(in), target :: owned, ghosts
        class(*), intent(in) :: first_ghost
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        call conclude(c_halo_from_ids(ctx%handle, comm, c_ids_of(owned), c_ids_of(ghosts), wide(first_ghost) - 1, &
                      options_with(options, name, text), halo%handle), 'hy_halo_from_ids', stat)
    end subroutine

    recursive subroutine hy_halo_from_shared_ids(ctx, comm, ids, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_ids), intent(in), target :: ids
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        call conclude(c_halo_from_shared_ids(ctx%handle, comm, c_ids_of(ids), options_with(options, name, text), &
                      halo%handle), 'hy_halo_from_shared_ids', stat)
    end subroutine

    recursive subroutine hy_halo_from_grid(ctx, comm, grid, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_grid), intent(in) :: grid
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        type(hy_grid) :: c
        c = grid
        c%box = box_from_zero(grid%box)
        halo%on_grid = .true.
        call conclude(c_halo_from_grid(ctx%handle, comm, c, options_with(options, name, text), halo%handle), &
                      'hy_halo_from_grid', stat)
    end subroutine

    recursive subroutine hy_halo_from_blocks(ctx, comm, grid, boxes, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_grid), intent(in) :: grid
        type(hy_box), intent(in) :: boxes(:)
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        halo%on_grid = .true.
        call conclude(c_halo_from_blocks(ctx%handle, comm, grid, box_from_zero(boxes), size(boxes, kind=c_int), &
                      options_with(options, name, text), halo%handle), 'hy_halo_from_blocks', stat)
    end subroutine

    recursive subroutine hy_halo_from_patches(ctx, comm, grid, owned, wanted, halo, options, name, stat)
        type(hy_context), intent(in) :: ctx
        type(*), intent(in) :: comm
        type(hy_grid), intent(in) :: grid
        type(hy_patch), intent(in) :: owned(:), wanted(:)
        type(hy_halo), intent(out) :: halo
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        halo%of_patches = .true.
        halo%on_grid = .true.
        call conclude(c_halo_from_patches(ctx%handle, comm, grid, patch_from_zero(owned), size(owned, kind=c_int), &
                      patch_from_zero(wanted), size(wanted, kind=c_int), options_with(options, name, text), &
                      halo%handle), 'hy_halo_from_patches', stat)
    end subroutine

    recursive subroutine hy_halo_clone(halo, clone, options, name, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_halo), intent(out) :: clone
        type(hy_options), intent(in), optional :: options
        character(*), intent(in), optional :: name
        integer(hy_status), intent(out), optional :: stat
        character(name_length + 1, c_char), target :: text
        clone = halo
        call conclude(c_halo_clone(halo%handle, options_with(options, name, text), clone%handle), 'hy_halo_clone', stat)
    end subroutine

    ! Number 0 is the halo itself.
    recursive subroutine hy_halo_local_clone(halo, k, clone, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: k
        type(hy_halo), intent(out) :: clone
        integer(hy_status), intent(out), optional :: stat
        clone = halo
        call conclude(c_halo_local_clone(halo%handle, k, clone%handle), 'hy_halo_local_clone', stat)
    end subroutine

    recursive subroutine hy_halo_destroy(halo, stat)
        type(hy_halo), intent(inout) :: halo
        integer(hy_status), intent(out), optional :: stat
        integer(hy_status) :: status
        status = c_halo_destroy(halo%handle)
        if (status /= HY_ERR_STATE .and. status /= HY_ERR_ARGUMENT) halo%handle = c_null_ptr
        call conclude(status, 'hy_halo_destroy', stat)
    end subroutine

    recursive subroutine hy_halo_topology(halo, topology, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_topology), intent(out) :: topology
        integer(hy_status), intent(out), optional :: stat
        type(c_topology) :: c
        integer(c_int), pointer :: ranks(:)
        integer(hy_status) :: status
        status = c_halo_topology(halo%handle, c)
        call conclude(status, 'hy_halo_topology', stat)
        if (status /= HY_OK) return
        topology = hy_topology(c%sent, c%received, c%nsends, c%nrecvs)
        allocate (topology%neighbours(c%nneighbours))
        if (c%nneighbours == 0) return
        call c_f_pointer(c%neighbours, ranks, [c%nneighbours])
        topology%neighbours(:) = ranks
    end subroutine

    recursive subroutine hy_halo_link(halo, direction, k, info, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: direction, k
        type(hy_link_info), intent(out) :: info
        integer(hy_status), intent(out), optional :: stat
        type(c_link_info) :: c
        integer(c_int32_t), pointer :: narrow(:)
        integer(i64), pointer :: broad(:)
        integer(hy_status) :: status
        status = c_halo_link(halo%handle, direction, k - 1_c_int, c)
        call conclude(status, 'hy_halo_link', stat)
        if (status /= HY_OK) return
        info%link = hy_link(peer=c%link%peer, layer=c%link%layer, first=c%link%first + halo%lowest, count=c%link%count)
        info%block = c%block + 1_c_int
        info%box = hy_box(c%box%first + 1, c%box%count)
        info%images = c%images
        if (c%link%index_bytes == 4) then
            call c_f_pointer(c%link%indices, narrow, [c%link%count])
            info%link%indices = narrow + halo%lowest
        else if (c%link%index_bytes == 8) then
            call c_f_pointer(c%link%indices, broad, [c%link%count])
            info%link%indices = broad + halo%lowest
        end if
    end subroutine

    recursive subroutine hy_halo_route(halo, peer, route, stat)
        type(hy_halo), intent(in) :: halo
        integer(c_int), intent(in) :: peer
        type(hy_route), intent(out) :: route
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_route(halo%handle, peer, route), 'hy_halo_route', stat)
    end subroutine

    recursive subroutine hy_halo_stats(halo, stats, stat)
        type(hy_halo), intent(in) :: halo
        type(hy_stats), intent(out) :: stats
        integer(hy_status), intent(out), optional :: stat
        call conclude(c_halo_stats(halo%handle, stats), 'hy_halo_stats', stat)
    end subroutine
