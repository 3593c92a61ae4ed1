    use, intrinsic :: iso_c_binding
    use halyard_shared
    implicit none

    type, bind(C) :: c_field
        type(c_ptr) :: data
        integer(c_int64_t) :: points
        integer(c_int) :: type, components, element_bytes, column_major, staggered, stream_ordered
        integer(c_int64_t) :: component_stride, strides(HY_MAX_DIMS), extents(HY_MAX_DIMS), origin(HY_MAX_DIMS)
        type(c_ptr) :: ghosts
        integer(c_int64_t) :: ghost_points, ghost_stride, ghost_component_stride
        type(c_ptr) :: space, stream, name
        integer(c_int) :: depth, sides, faces_only, nblocks
        integer(c_int64_t) :: values
        type(c_ptr) :: offsets, blocks, roles
    end type

    type, bind(C) :: c_link
        integer(c_int) :: peer, index_bytes
        type(c_ptr) :: indices
        integer(c_int64_t) :: first, count
        integer(c_int) :: layer
    end type

    type, bind(C) :: c_ids
        type(c_ptr) :: list
        integer(c_int64_t) :: first, count
    end type

    type, bind(C) :: c_link_info
        type(c_link) :: link
        integer(c_int) :: block
        type(hy_box) :: box
        integer(c_int) :: images(HY_MAX_DIMS)
    end type

    type, bind(C) :: c_topology
        integer(c_int64_t) :: sent, received
        integer(c_int) :: nsends, nrecvs, nneighbours
        type(c_ptr) :: neighbours
    end type

    type, bind(C) :: c_arrivals
        integer(c_int64_t) :: count
        type(c_ptr) :: fields
        integer(c_int) :: nfields, nsenders
        type(c_ptr) :: senders, firsts
    end type

    abstract interface
        integer(c_int) function like_halo_exchange(halo, team, fields, nfields) bind(C)
            import
            type(c_ptr), value :: halo
            type(hy_team), value :: team
            type(c_field), intent(in) :: fields(*)
            integer(c_int), value :: nfields
        end function
        integer(c_int) function like_halo_accumulate(halo, team, fields, nfields, op) bind(C)
            import
            type(c_ptr), value :: halo
            type(hy_team), value :: team
            type(c_field), intent(in) :: fields(*)
            integer(c_int), value :: nfields, op
        end function
        integer(c_int) function like_halo_test(object, done) bind(C)
            import
            type(c_ptr), value :: object
            integer(c_int), intent(out) :: done
        end function
        integer(c_int) function like_halo_end(object, team) bind(C)
            import
            type(c_ptr), value :: object
            type(hy_team), value :: team
        end function
        integer(c_int) function like_halo_contribute(halo, first, count, stream) bind(C)
            import
            type(c_ptr), value :: halo, stream
            integer(c_int64_t), value :: first, count
        end function
        integer(c_int) function like_halo_contribute_box(halo, box, stream) bind(C)
            import
            type(c_ptr), value :: halo, box, stream
        end function
        integer(c_int) function like_halo_contribute_block(halo, number, box, stream) bind(C)
            import
            type(c_ptr), value :: halo, box, stream
            integer(c_int), value :: number
        end function
        integer(c_int) function like_halo_send_buffer(halo, link, out) bind(C)
            import
            type(c_ptr), value :: halo
            integer(c_int), value :: link
            type(hy_buffer), intent(out) :: out
        end function
        integer(c_int) function like_halo_stats(object, out) bind(C)
            import
            type(c_ptr), value :: object
            type(hy_stats), intent(out) :: out
        end function
        integer(c_int) function like_collective_exchange(coll, team, operation, inputs, results, nfields) bind(C)
            import
            type(c_ptr), value :: coll, results
            type(hy_team), value :: team
            type(hy_operation), value :: operation
            type(c_field), intent(in) :: inputs(*)
            integer(c_int), value :: nfields
        end function
        integer(c_int) function like_collective_send_buffer(coll, out) bind(C)
            import
            type(c_ptr), value :: coll
            type(hy_buffer), intent(out) :: out
        end function
    end interface
    procedure(like_halo_exchange), bind(C, name='hy_halo_exchange') :: c_halo_exchange
    procedure(like_halo_exchange), bind(C, name='hy_halo_begin') :: c_halo_begin
    procedure(like_halo_accumulate), bind(C, name='hy_halo_accumulate') :: c_halo_accumulate
    procedure(like_halo_accumulate), bind(C, name='hy_halo_accumulate_begin') :: c_halo_accumulate_begin
    procedure(like_halo_accumulate), bind(C, name='hy_halo_assemble') :: c_halo_assemble
    procedure(like_halo_test), bind(C, name='hy_halo_test') :: c_halo_test
    procedure(like_halo_test), bind(C, name='hy_collective_test') :: c_collective_test
    procedure(like_halo_end), bind(C, name='hy_halo_end') :: c_halo_end
    procedure(like_halo_end), bind(C, name='hy_collective_end') :: c_collective_end
    procedure(like_halo_contribute), bind(C, name='hy_halo_contribute') :: c_halo_contribute
    procedure(like_halo_contribute), bind(C, name='hy_halo_need') :: c_halo_need
    procedure(like_halo_contribute_box), bind(C, name='hy_halo_contribute_box') :: c_halo_contribute_box
    procedure(like_halo_contribute_box), bind(C, name='hy_halo_need_box') :: c_halo_need_box
    procedure(like_halo_contribute_block), bind(C, name='hy_halo_contribute_block') :: c_halo_contribute_block
    procedure(like_halo_contribute_block), bind(C, name='hy_halo_need_block') :: c_halo_need_block
    procedure(like_halo_contribute_block), bind(C, name='hy_halo_contribute_field') :: c_halo_contribute_field
    procedure(like_halo_contribute_block), bind(C, name='hy_halo_need_field') :: c_halo_need_field
    procedure(like_halo_send_buffer), bind(C, name='hy_halo_send_buffer') :: c_halo_send_buffer
    procedure(like_halo_send_buffer), bind(C, name='hy_halo_received') :: c_halo_received
    procedure(like_halo_stats), bind(C, name='hy_halo_stats') :: c_halo_stats
    procedure(like_halo_stats), bind(C, name='hy_collective_stats') :: c_collective_stats
    procedure(like_collective_exchange), bind(C, name='hy_collective_exchange') :: c_collective_exchange
    procedure(like_collective_exchange), bind(C, name='hy_collective_begin') :: c_collective_begin
    procedure(like_collective_send_buffer), bind(C, name='hy_collective_send_buffer') :: c_collective_send_buffer
    procedure(like_collective_send_buffer), bind(C, name='hy_collective_received') :: c_collective_received

    interface
        subroutine c_conclude(status, call, stat) bind(C, name='hy_impl_fortran_conclude')
            import
            integer(c_int), value :: status
            character(kind=c_char), intent(in) :: call(*)
            integer(c_int), intent(out), optional :: stat
        end subroutine
        pure integer(c_size_t) function c_strlen(text) bind(C, name='strlen')
            import
            type(c_ptr), value :: text
        end function
        pure type(c_ptr) function c_status_name(status) bind(C, name='hy_status_name')
            import
            integer(c_int), value :: status
        end function
        pure type(c_ptr) function c_transport_name(transport) bind(C, name='hy_transport_name')
            import
            integer(c_int), value :: transport
        end function
        integer(c_int) function c_context_create(options, ctx) bind(C, name='hy_context_create')
            import
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: ctx
        end function
        integer(c_int) function c_context_destroy(ctx) bind(C, name='hy_context_destroy')
            import
            type(c_ptr), value :: ctx
        end function
        integer(c_int) function c_context_last_error(ctx, text, size) bind(C, name='hy_context_last_error')
            import
            type(c_ptr), value :: ctx, text
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_context_survey(ctx, comm, out) bind(C, name='hy_impl_fortran_context_survey')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(hy_survey), intent(out) :: out
        end function
        type(c_ptr) function c_space_host(ctx) bind(C, name='hy_space_host')
            import
            type(c_ptr), value :: ctx
        end function
        type(c_ptr) function c_space_shared(ctx) bind(C, name='hy_space_shared')
            import
            type(c_ptr), value :: ctx
        end function
        integer(c_int) function c_space_by_name(ctx, name, out) bind(C, name='hy_space_by_name')
            import
            type(c_ptr), value :: ctx, name
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_space_of(ctx, pointer, out) bind(C, name='hy_space_of')
            import
            type(c_ptr), value :: ctx, pointer
            type(c_ptr), intent(out) :: out
        end function
        pure type(c_ptr) function c_space_name(space) bind(C, name='hy_space_name')
            import
            type(c_ptr), value :: space
        end function
        integer(c_int) function c_space_memory(space) bind(C, name='hy_space_memory')
            import
            type(c_ptr), value :: space
        end function
        integer(c_int) function c_space_alloc(space, bytes, stream, out) bind(C, name='hy_space_alloc')
            import
            type(c_ptr), value :: space, stream
            integer(c_size_t), value :: bytes
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_space_free(space, block, stream) bind(C, name='hy_space_free')
            import
            type(c_ptr), value :: space, block, stream
        end function
        integer(c_int) function c_space_copy(space, to, from, bytes, stream) bind(C, name='hy_space_copy')
            import
            type(c_ptr), value :: space, to, from, stream
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function c_space_trim(space) bind(C, name='hy_space_trim')
            import
            type(c_ptr), value :: space
        end function
        integer(c_int) function c_space_stats(space, out) bind(C, name='hy_space_stats')
            import
            type(c_ptr), value :: space
            type(hy_pool_stats), intent(out) :: out
        end function
        integer(c_int) function c_space_set_allocator(space, allocator) bind(C, name='hy_space_set_allocator')
            import
            type(c_ptr), value :: space
            type(hy_allocator), value :: allocator
        end function
        integer(c_int) function c_grid_split(grid, rank, ranks, parts) bind(C, name='hy_grid_split')
            import
            type(c_ptr), value :: grid, parts
            integer(c_int), value :: rank, ranks
        end function
        integer(c_int) function c_halo_from_links(ctx, comm, sends, nsends, recvs, nrecvs, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_links')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(c_link), intent(in) :: sends(*), recvs(*)
            integer(c_int), value :: nsends, nrecvs
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_sends(ctx, comm, links, count, first_ghost, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_sends')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(c_link), intent(in) :: links(*)
            integer(c_int), value :: count
            integer(c_int64_t), value :: first_ghost
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_receives(ctx, comm, links, count, first_ghost, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_receives')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(c_link), intent(in) :: links(*)
            integer(c_int), value :: count
            integer(c_int64_t), value :: first_ghost
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_ids(ctx, comm, owned, ghosts, first_ghost, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_ids')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(c_ids), value :: owned, ghosts
            integer(c_int64_t), value :: first_ghost
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_shared_ids(ctx, comm, ids, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_shared_ids')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(c_ids), value :: ids
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_grid(ctx, comm, grid, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_grid')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(hy_grid), intent(in) :: grid
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_blocks(ctx, comm, grid, boxes, nboxes, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_blocks')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(hy_grid), intent(in) :: grid
            type(hy_box), intent(in) :: boxes(*)
            integer(c_int), value :: nboxes
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_from_patches(ctx, comm, grid, owned, nowned, wanted, nwanted, options, out) &
            bind(C, name='hy_impl_fortran_halo_from_patches')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(hy_grid), intent(in) :: grid
            type(hy_patch), intent(in) :: owned(*), wanted(*)
            integer(c_int), value :: nowned, nwanted
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_clone(halo, options, out) bind(C, name='hy_halo_clone')
            import
            type(c_ptr), value :: halo
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_local_clone(halo, k, out) bind(C, name='hy_halo_local_clone')
            import
            type(c_ptr), value :: halo
            integer(c_int), value :: k
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_halo_destroy(halo) bind(C, name='hy_halo_destroy')
            import
            type(c_ptr), value :: halo
        end function
        integer(c_int) function c_halo_open(halo, team, fields, nfields, total) bind(C, name='hy_halo_open')
            import
            type(c_ptr), value :: halo
            type(hy_team), value :: team
            type(c_field), intent(in) :: fields(*)
            integer(c_int), value :: nfields
            integer(c_int64_t), value :: total
        end function
        integer(c_int) function c_halo_open_buffers(halo, team, like, capacities, total) &
            bind(C, name='hy_halo_open_buffers')
            import
            type(c_ptr), value :: halo, capacities
            type(hy_team), value :: team
            type(c_field), intent(in) :: like(*)
            integer(c_int64_t), value :: total
        end function
        integer(c_int) function c_halo_set_count(halo, link, count) bind(C, name='hy_halo_set_count')
            import
            type(c_ptr), value :: halo
            integer(c_int), value :: link
            integer(c_int64_t), value :: count
        end function
        integer(c_int64_t) function c_buffer_reserve(buffer, count) bind(C, name='hy_impl_fortran_buffer_reserve')
            import
            type(hy_buffer), intent(in) :: buffer
            integer(c_int64_t), value :: count
        end function
        integer(c_int) function c_halo_migrate(halo, team, fields, nfields, destinations, reach) &
            bind(C, name='hy_halo_migrate')
            import
            type(c_ptr), value :: halo, destinations
            type(hy_team), value :: team
            type(c_field), intent(in) :: fields(*)
            integer(c_int), value :: nfields, reach
        end function
        integer(c_int) function c_halo_arrivals(halo, out) bind(C, name='hy_halo_arrivals')
            import
            type(c_ptr), value :: halo
            type(c_arrivals), intent(out) :: out
        end function
        integer(c_int) function c_halo_topology(halo, out) bind(C, name='hy_halo_topology')
            import
            type(c_ptr), value :: halo
            type(c_topology), intent(out) :: out
        end function
        integer(c_int) function c_halo_link(halo, direction, k, out) bind(C, name='hy_halo_link')
            import
            type(c_ptr), value :: halo
            integer(c_int), value :: direction, k
            type(c_link_info), intent(out) :: out
        end function
        integer(c_int) function c_halo_route(halo, peer, out) bind(C, name='hy_halo_route')
            import
            type(c_ptr), value :: halo
            integer(c_int), value :: peer
            type(hy_route), intent(out) :: out
        end function
        integer(c_int) function c_collective_create(ctx, comm, options, out) &
            bind(C, name='hy_impl_fortran_collective_create')
            import
            type(c_ptr), value :: ctx
            type(*), intent(in) :: comm
            type(hy_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
        end function
        integer(c_int) function c_collective_destroy(coll) bind(C, name='hy_collective_destroy')
            import
            type(c_ptr), value :: coll
        end function
        type(hy_operation) function c_reduce_scatter(op, counts) bind(C, name='hy_reduce_scatter')
            import
            integer(c_int), value :: op
            type(c_ptr), value :: counts
        end function
        type(hy_operation) function c_allgather(counts) bind(C, name='hy_allgather')
            import
            type(c_ptr), value :: counts
        end function
        type(hy_operation) function c_allgather_discover(found) bind(C, name='hy_allgather_discover')
            import
            type(c_ptr), value :: found
        end function
        type(hy_operation) function c_alltoall(send_counts, recv_counts) bind(C, name='hy_alltoall')
            import
            type(c_ptr), value :: send_counts, recv_counts
        end function
        integer(c_int) function c_allreduce_partials(coll, team, mine, result, count, type, op) &
            bind(C, name='hy_allreduce_partials')
            import
            type(c_ptr), value :: coll, mine, result
            type(hy_team), value :: team
            integer(c_int64_t), value :: count
            integer(c_int), value :: type, op
        end function
        integer(c_int) function c_collective_open(coll, team, operation, like, result, total) &
            bind(C, name='hy_collective_open')
            import
            type(c_ptr), value :: coll, result
            type(hy_team), value :: team
            type(hy_operation), value :: operation
            type(c_field), intent(in) :: like(*)
            integer(c_int64_t), value :: total
        end function
        integer(c_int) function c_collective_contribute(coll, count, stream) bind(C, name='hy_collective_contribute')
            import
            type(c_ptr), value :: coll, stream
            integer(c_int64_t), value :: count
        end function
        integer(c_int) function c_exact_sum(coll, team, x, result) bind(C, name='hy_exact_sum')
            import
            type(c_ptr), value :: coll
            type(hy_team), value :: team
            type(c_field), intent(in) :: x(*)
            real(c_double), intent(out) :: result
        end function
        integer(c_int) function c_exact_dot(coll, team, x, y, result) bind(C, name='hy_exact_dot')
            import
            type(c_ptr), value :: coll
            type(hy_team), value :: team
            type(c_field), intent(in) :: x(*), y(*)
            real(c_double), intent(out) :: result
        end function
        integer(c_int) function c_collective_route(coll, out) bind(C, name='hy_collective_route')
            import
            type(c_ptr), value :: coll
            type(hy_route), intent(out) :: out
        end function
    end interface
