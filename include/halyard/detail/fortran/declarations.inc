    integer, parameter :: i64 = c_int64_t
    ! In hy_field%column_major: the origin comes from an array's bounds. See HY_IMPL_ORIGIN_FROM_BOUNDS.
    integer(c_int), parameter :: origin_from_bounds = 2
    integer, parameter :: name_length = 63, fault_length = 96
    integer(hy_type), parameter :: logical_type = merge(HY_I32, HY_I64, storage_size(.true.) == 32)

    type, public :: hy_halo
        type(c_ptr) :: handle = c_null_ptr
        logical, private :: on_grid = .false., of_patches = .false.
        integer(i64), private :: lowest = 1 ! the index that C counts as 0
    end type

    ! Make one with hy_field_of or hy_field_of_blocks. The hy_field_with_... functions set the members that are addresses.
    type, bind(C), public :: hy_field
        type(c_ptr) :: data = c_null_ptr
        integer(c_int64_t) :: points = 0
        integer(c_int) :: type = 0, components = 1, element_bytes = 0, column_major = 1
        integer(c_int) :: staggered = 0 ! hy_axis of each axis, added up
        logical(c_bool) :: stream_ordered = .false., faces_only = .false.
        integer(c_int64_t) :: component_stride = 0, strides(HY_MAX_DIMS) = 0, extents(HY_MAX_DIMS) = 0
        integer(c_int64_t) :: origin(HY_MAX_DIMS) = 0 ! the points before index 1
        type(c_ptr) :: ghosts = c_null_ptr
        integer(c_int64_t) :: ghost_points = 0, ghost_stride = 0, ghost_component_stride = 0
        type(hy_space) :: space = hy_space()
        type(c_ptr) :: stream = c_null_ptr
        integer(c_int) :: depth = 0, sides = 0, nblocks = 0
        integer(c_int64_t) :: values = 0
        type(c_ptr) :: name = c_null_ptr, offsets = c_null_ptr, blocks = c_null_ptr, roles = c_null_ptr
        character(kind=c_char), private :: label(name_length + 1) = c_null_char ! in place of `name`, if not empty
        character(kind=c_char), private :: fault(fault_length) = ' ' ! why a call must refuse it
    end type

    type, public :: hy_link
        integer(c_int) :: peer = 0, layer = 0
        integer(i64), allocatable :: indices(:) ! not allocated for a range
        integer(i64) :: first = 1, count = 0
    end type

    type, public :: hy_ids
        integer(i64), allocatable :: list(:) ! not allocated for a range
        integer(i64) :: first = 0, count = 0
    end type

    type, public :: hy_link_info
        type(hy_link) :: link
        integer(c_int) :: block = 1
        type(hy_box) :: box
        integer(c_int) :: images(HY_MAX_DIMS) = 0
    end type

    type, public :: hy_topology
        integer(i64) :: sent = 0, received = 0
        integer(c_int) :: nsends = 0, nrecvs = 0
        integer(c_int), allocatable :: neighbours(:)
    end type

    ! c_f_pointer makes an array of a field's `data`.
    type, public :: hy_arrivals
        integer(i64) :: count = 0
        type(hy_field), allocatable :: fields(:)
        integer(c_int), allocatable :: senders(:)
        integer(i64), allocatable :: firsts(:)
    end type

    ! Some fields as C reads them, with all that they point to.
    type :: c_fields
        integer(c_int) :: count = 0
        type(c_field), allocatable :: at(:), blocks(:)
        character(kind=c_char), allocatable :: names(:, :)
        type(hy_component), allocatable :: roles(:)
    end type

    interface hy_field_of
        module procedure field_of_address, field_of_i8, field_of_i16, field_of_i32, field_of_i64, field_of_f32, &
            field_of_f64, field_of_c32, field_of_c64, field_of_i64_loc, field_of_f64_loc, field_of_logical
    end interface

    interface hy_allreduce_partials
        module procedure partials_i8, partials_i16, partials_i32, partials_i64, partials_f32, partials_f64, partials_c32, &
            partials_c64, partials_i64_loc, partials_f64_loc, partials_logical
    end interface

    interface hy_link_list
        module procedure hy_link_32, hy_link_64
    end interface

    interface hy_ids_list
        module procedure ids_32, ids_64
    end interface

    interface hy_box_of
        module procedure box_32, box_64
    end interface

    interface hy_grid_of
        module procedure grid_32, grid_64
    end interface

    interface hy_halo_migrate
        module procedure migrate_listed, migrate_at_address
    end interface

    public :: hy_impl_length ! callers work out the length of a text
    public :: hy_text, hy_status_name, hy_transport_name, hy_axis, hy_low, hy_high
    public :: hy_context_create, hy_context_destroy, hy_context_last_error, hy_context_survey
    public :: hy_space_host, hy_space_shared, hy_space_by_name, hy_space_of, hy_space_name, hy_space_memory, &
              hy_space_alloc, hy_space_free, hy_space_copy, hy_space_trim, hy_space_stats, hy_space_set_allocator
    public :: hy_field_of, hy_field_of_blocks, hy_field_with_ghosts, hy_field_with_offsets, hy_field_with_roles, &
              hy_field_with_name, hy_buffer_reserve
    public :: hy_link_list, hy_link_32, hy_link_64, hy_link_range, hy_ids_list, hy_ids_range, hy_box_of, hy_patch_of, &
              hy_grid_of, hy_grid_split
    public :: hy_halo_from_links, hy_halo_from_sends, hy_halo_from_receives, hy_halo_from_ids, hy_halo_from_shared_ids, &
              hy_halo_from_grid, hy_halo_from_blocks, hy_halo_from_patches, hy_halo_clone, hy_halo_local_clone, &
              hy_halo_destroy, hy_halo_topology, hy_halo_link, hy_halo_route, hy_halo_stats
    public :: hy_halo_exchange, hy_halo_begin, hy_halo_test, hy_halo_end, hy_halo_accumulate, hy_halo_accumulate_begin, &
              hy_halo_assemble, hy_halo_open, hy_halo_contribute, hy_halo_contribute_box, hy_halo_contribute_block, &
              hy_halo_contribute_field, hy_halo_need, hy_halo_need_box, hy_halo_need_block, hy_halo_need_field, &
              hy_halo_open_buffers, hy_halo_send_buffer, hy_halo_set_count, hy_halo_received, hy_halo_migrate, &
              hy_halo_arrivals
    public :: hy_collective_create, hy_collective_destroy, hy_allreduce_partials, hy_reduce_scatter, hy_allgather, &
              hy_allgather_discover, hy_alltoall, hy_collective_exchange, hy_collective_begin, hy_collective_test, &
              hy_collective_end, hy_collective_open, hy_collective_send_buffer, hy_collective_contribute, &
              hy_collective_received, hy_exact_sum, hy_exact_dot, hy_collective_route, hy_collective_stats
