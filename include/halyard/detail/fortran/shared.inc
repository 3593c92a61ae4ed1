    use, intrinsic :: iso_c_binding, only: c_double, c_funptr, c_int, c_int64_t, c_intptr_t, c_null_funptr, c_null_ptr, &
                                           c_ptr, c_signed_char
    implicit none
    private :: c_double, c_funptr, c_int, c_int64_t, c_intptr_t, c_null_funptr, c_null_ptr, c_ptr, c_signed_char

    integer, parameter :: halyard_version_major = HALYARD_VERSION_MAJOR, halyard_version_minor = HALYARD_VERSION_MINOR
    integer, parameter :: halyard_version_patch = HALYARD_VERSION_PATCH, halyard_version = HALYARD_VERSION
    character(*), parameter :: halyard_version_string = HALYARD_VERSION_STRING

    ! C's enumerations, as kinds of integer.
    integer, parameter :: hy_status = c_int, hy_type = c_int, hy_op = c_int, hy_role = c_int, hy_wall = c_int, &
                          hy_switch = c_int, hy_stores = c_int, hy_transport = c_int, hy_answer = c_int, &
                          hy_memory = c_int, hy_kind = c_int, hy_reach = c_int, hy_direction = c_int

    enum, bind(C)
        enumerator :: HY_OK = 0, HY_ERR_ARGUMENT, HY_ERR_STATE, HY_ERR_MISMATCH, HY_ERR_MEMORY, HY_ERR_MPI, HY_ERR_DEVICE, &
            HY_ERR_THREAD, HY_ERR_PEER, HY_ERR_TIMEOUT, HY_ERR_OVERFLOW
        enumerator :: HY_BYTES = 1, HY_I8, HY_U8, HY_I16, HY_U16, HY_I32, HY_U32, HY_I64, HY_U64, HY_F32, HY_F64, HY_C32, &
            HY_C64
        enumerator :: HY_TYPE_I64_LOC = 14, HY_TYPE_F64_LOC
        enumerator :: HY_SUM = 1, HY_PROD, HY_MIN, HY_MAX, HY_LAND, HY_LOR, HY_REPLACE
        enumerator :: HY_SCALAR = 0, HY_VECTOR, HY_PSEUDOVECTOR, HY_AXIS_SCALAR, HY_COORDINATE
        enumerator :: HY_WALL_OPEN = 0, HY_WALL_MIRROR_FACE, HY_WALL_MIRROR_POINT, HY_WALL_GUARD
        enumerator :: HY_DEFAULT = 0, HY_ON, HY_OFF
        enumerator :: HY_STORES_DEFAULT = 0, HY_STORES_PLAIN, HY_STORES_TILED, HY_STORES_STREAMING
        enumerator :: HY_VIA_NONE = 0, HY_VIA_SELF, HY_VIA_SHARED, HY_VIA_MPI, HY_VIA_IPC, HY_VIA_GPU_MPI, HY_VIA_STAGED, &
            HY_VIA_STAGED_SHARED, HY_VIA_NCCL, HY_VIA_SINGLE_COPY, HY_VIA_NODE
        enumerator :: HY_UNKNOWN = 0, HY_YES, HY_NO
        enumerator :: HY_MEMORY_HOST = 0, HY_MEMORY_DEVICE, HY_MEMORY_PINNED, HY_MEMORY_MANAGED
        enumerator :: HY_KIND_ALLREDUCE = 1, HY_KIND_REDUCE, HY_KIND_REDUCE_SCATTER, HY_KIND_ALLGATHER, HY_KIND_BROADCAST, &
            HY_KIND_ALLTOALL
        enumerator :: HY_NEIGHBOURS = 0, HY_ANY_RANK
        enumerator :: HY_SEND = 0, HY_RECEIVE
    end enum

    integer, parameter :: HY_MAX_DIMS = 4, HY_MAX_THREADS = 1024, HY_MAX_LOCAL_CLONES = 64
    integer(c_int), parameter :: HY_CURRENT_DEVICE = -1
    integer(c_int64_t), parameter :: HY_NO_ID = -huge(0_c_int64_t)
    type(c_ptr), parameter :: HY_NO_STREAM = transfer(-1_c_intptr_t, c_null_ptr)

    type, bind(C) :: hy_context
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, bind(C) :: hy_collective
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, bind(C) :: hy_space
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, bind(C) :: hy_team
        integer(c_int) :: thread, size, may_fork
    end type

    type, bind(C) :: hy_i64_loc
        integer(c_int64_t) :: value, location
    end type

    type, bind(C) :: hy_f64_loc
        real(c_double) :: value
        integer(c_int64_t) :: location
    end type

    type, bind(C) :: hy_component
        integer(hy_role) :: role = HY_SCALAR
        integer(c_int) :: axis = 1, odd_walls = 0
        real(c_double) :: low = 0, high = 0
    end type

    ! c_f_pointer makes an array of `data`.
    type, bind(C) :: hy_buffer
        type(c_ptr) :: data
        integer(c_int64_t) :: capacity, count, point_bytes
        type(c_ptr) :: counter
    end type

    type, bind(C) :: hy_box
        integer(c_int64_t) :: first(HY_MAX_DIMS) = 1, count(HY_MAX_DIMS) = 0
    end type

    type, bind(C) :: hy_grid
        integer(c_int) :: dims = 0, corners = 0
        integer(c_int64_t) :: size(HY_MAX_DIMS) = 0
        integer(c_int) :: periodic(HY_MAX_DIMS) = 0, low(HY_MAX_DIMS) = 0, high(HY_MAX_DIMS) = 0
        type(hy_box) :: box
        integer(c_int) :: whole_planes = 0 ! or the axis that is slowest in memory
        integer(hy_wall) :: low_wall(HY_MAX_DIMS) = HY_WALL_OPEN, high_wall(HY_MAX_DIMS) = HY_WALL_OPEN
    end type

    type, bind(C) :: hy_patch
        type(hy_box) :: box
        integer(c_int) :: block = 1
        integer(c_int64_t) :: at(HY_MAX_DIMS) = 1
        integer(c_int) :: axes(HY_MAX_DIMS) = 0
    end type

    type, bind(C) :: hy_profiler
        type(c_funptr) :: push = c_null_funptr, pop = c_null_funptr
        type(c_ptr) :: user = c_null_ptr
    end type

    ! A creation call's argument `name` sets the first member.
    type, bind(C) :: hy_options
        type(c_ptr) :: name = c_null_ptr
        integer(hy_switch) :: buffered = 0, main_thread = 0, check = 0, report = 0, shared_memory = 0, ipc = 0, &
                              gpu_aware = 0, nccl = 0, tune = 0
        integer(hy_stores) :: stores = 0
        integer(c_int64_t) :: ranks_per_node = 0, share_bytes = 0, in_place_bytes = 0, chunk_bytes = 0
        real(c_double) :: warn_seconds = 0, deadline_seconds = 0
        type(c_funptr) :: on_message = c_null_funptr
        type(c_ptr) :: on_message_user = c_null_ptr
        type(hy_profiler) :: profiler
        integer(hy_switch) :: lockstep = 0
    end type

    ! hy_text reads the strings of these two.
    type, bind(C) :: hy_route
        integer(hy_transport) :: transport
        type(c_ptr) :: reason
    end type

    type, bind(C) :: hy_survey
        integer(c_int) :: thread_level, main_thread
        type(c_ptr) :: election_reason
        integer(c_int) :: node, nodes, node_rank, node_size, cpus, cpu_sharers, device
        integer(c_signed_char) :: device_uuid(16)
        integer(hy_answer) :: claimed, on_node, off_node, broadcast, allgather, reduce, allreduce
        type(c_ptr) :: gpu_aware_reason
    end type

    type, bind(C) :: hy_stats
        integer(c_int64_t) :: rounds, bytes
        real(c_double) :: pack_seconds, wait_seconds
        integer(c_int) :: spaces, threads
        integer(hy_stores) :: stores
        integer(c_int) :: splits, tuned
    end type

    type, bind(C) :: hy_pool_stats
        integer(c_int64_t) :: live_bytes, idle_bytes, allocations, system_allocations
    end type

    type, bind(C) :: hy_allocator
        type(c_funptr) :: allocate, release
        type(c_ptr) :: user = c_null_ptr
    end type

    type, bind(C) :: hy_operation
        integer(hy_kind) :: kind
        integer(hy_op) :: op
        integer(c_int) :: root
        type(c_ptr) :: counts, recv_counts, found_counts
    end type

    abstract interface
        subroutine hy_message_handler(status, message, user) bind(C)
            import
            integer(hy_status), value :: status
            type(c_ptr), value :: message, user
        end subroutine
    end interface

    ! These need no translation.
    interface
        type(hy_team) function hy_solo() bind(C)
            import
        end function
        type(hy_team) function hy_team_of(thread, size) bind(C)
            import
            integer(c_int), value :: thread, size
        end function
        type(hy_team) function hy_omp_team() bind(C, name='hy_impl_fortran_omp_team')
            import
        end function
        type(hy_options) function hy_options_default() bind(C)
            import
        end function
        type(hy_operation) function hy_allreduce(op) bind(C)
            import
            integer(hy_op), value :: op
        end function
        type(hy_operation) function hy_reduce(op, root) bind(C)
            import
            integer(c_int), value :: op, root
        end function
        type(hy_operation) function hy_broadcast(root) bind(C)
            import
            integer(c_int), value :: root
        end function
    end interface

    ! Only a program that calls these needs their vendor: halyard_cuda.cu, halyard_hip.hip or halyard_vendors.c.
    abstract interface
        subroutine hy_impl_find_device_space(ctx, device, memory, space, stat) bind(C)
            import
            type(hy_context), intent(in) :: ctx
            integer(c_int), value :: device, memory
            type(hy_space), intent(out) :: space
            integer(hy_status), intent(out), optional :: stat
        end subroutine
        subroutine hy_impl_pick_device(ctx, comm, device, stat) bind(C)
            import
            type(hy_context), intent(in) :: ctx
            type(*), intent(in) :: comm
            integer(c_int), intent(out) :: device
            integer(hy_status), intent(out), optional :: stat
        end subroutine
        subroutine hy_impl_attach_library(ctx, stat) bind(C)
            import
            type(hy_context), intent(in) :: ctx
            integer(hy_status), intent(out), optional :: stat
        end subroutine
        type(hy_profiler) function hy_impl_make_profiler() bind(C)
            import
        end function
    end interface
    procedure(hy_impl_find_device_space), bind(C, name='hy_impl_fortran_cuda_space') :: hy_cuda_space
    procedure(hy_impl_find_device_space), bind(C, name='hy_impl_fortran_hip_space') :: hy_hip_space
    procedure(hy_impl_pick_device), bind(C, name='hy_impl_fortran_cuda_pick_device') :: hy_cuda_pick_device
    procedure(hy_impl_pick_device), bind(C, name='hy_impl_fortran_hip_pick_device') :: hy_hip_pick_device
    procedure(hy_impl_attach_library), bind(C, name='hy_impl_fortran_nccl_attach') :: hy_nccl_attach
    procedure(hy_impl_attach_library), bind(C, name='hy_impl_fortran_rccl_attach') :: hy_rccl_attach
    procedure(hy_impl_make_profiler), bind(C, name='hy_impl_fortran_nvtx_profiler') :: hy_nvtx_profiler
    procedure(hy_impl_make_profiler), bind(C, name='hy_impl_fortran_roctx_profiler') :: hy_roctx_profiler
