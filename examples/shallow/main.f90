! halyard-shallow: a hump of water spreads through a square basin. The shallow-water equations are solved on a staggered
! grid, with the depth in the cells and the velocities on their faces. The walls are mirrors.
program shallow
    use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
    use mpi_f08
    use halyard
    implicit none
    real(real64), parameter :: dt = 0.2_real64 ! cells are 1 wide, and gravity is 1
    type(hy_component), target :: along_x(1) = hy_component(HY_VECTOR, 1), along_y(1) = hy_component(HY_VECTOR, 2)
    ! u(i, j) lies on the low face of cell (i, j) along x, and v(i, j) along y.
    real(real64), allocatable, target :: h(:, :), u(:, :), v(:, :)
    real(real64), allocatable :: next_h(:, :), next_u(:, :), next_v(:, :)
    type(hy_context) :: ctx
    type(hy_collective) :: world
    type(hy_halo) :: halo
    type(hy_grid) :: grid
    type(hy_field) :: depth, velocity(2)
    real(real64) :: mass(2)
    integer :: rank, ranks, n, steps, step, nx, ny, i, j

    call hy_context_create(ctx)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call read_command_line()

    grid = hy_grid_of([n, n], 1, corners=.true.)
    grid%low_wall = HY_WALL_MIRROR_FACE
    grid%high_wall = HY_WALL_MIRROR_FACE
    call hy_grid_split(grid, rank, ranks)
    call hy_halo_from_grid(ctx, MPI_COMM_WORLD, grid, halo, name='basin')
    call hy_collective_create(ctx, MPI_COMM_WORLD, world)

    nx = int(grid%box%count(1))
    ny = int(grid%box%count(2))
    allocate (h(0:nx + 1, 0:ny + 1), u(0:nx + 2, 0:ny + 1), v(0:nx + 1, 0:ny + 2), source=0.0_real64)
    allocate (next_h(nx, ny), next_u(nx, ny), next_v(nx, ny))
    depth = hy_field_of(h)
    velocity = [hy_field_with_roles(hy_field_of(u), along_x), hy_field_with_roles(hy_field_of(v), along_y)]
    velocity%staggered = hy_axis([1, 2])
    do concurrent(i=1:nx, j=1:ny)
        h(i, j) = 1 + 0.1_real64*max(0.0_real64, 1 - 40*((position(1, i) - 0.3_real64)**2 + (position(2, j) - 0.4_real64)**2))**2
    end do
    call hy_exact_sum(world, hy_solo(), hy_field_of(h(1:nx, 1:ny), axes=[2]), mass(1))

    ! The mirrors keep the velocity through each wall at 0.
    !$omp parallel private(step)
    do step = 1, steps
        call hy_halo_exchange(halo, hy_omp_team(), depth)
        !$omp do
        do j = 1, ny
            next_u(:, j) = accelerated(u(1:nx, j), u(0:nx - 1, j), u(2:nx + 1, j), u(1:nx, j - 1), u(1:nx, j + 1), &
                                       v(0:nx - 1, j) + v(1:nx, j) + (v(0:nx - 1, j + 1) + v(1:nx, j + 1)), &
                                       h(1:nx, j) - h(0:nx - 1, j))
            next_v(:, j) = accelerated(v(1:nx, j), v(1:nx, j - 1), v(1:nx, j + 1), v(0:nx - 1, j), v(2:nx + 1, j), &
                                       u(1:nx, j - 1) + u(1:nx, j) + (u(2:nx + 1, j - 1) + u(2:nx + 1, j)), &
                                       h(1:nx, j) - h(1:nx, j - 1))
        end do
        !$omp workshare
        u(1:nx, 1:ny) = next_u
        v(1:nx, 1:ny) = next_v
        !$omp end workshare
        call hy_halo_exchange(halo, hy_omp_team(), velocity)
        !$omp do
        do j = 1, ny
            next_h(:, j) = h(1:nx, j) &
                           - (flux(u(2:nx + 1, j), h(1:nx, j), h(2:nx + 1, j)) - flux(u(1:nx, j), h(0:nx - 1, j), h(1:nx, j))) &
                           - (flux(v(1:nx, j + 1), h(1:nx, j), h(1:nx, j + 1)) - flux(v(1:nx, j), h(1:nx, j - 1), h(1:nx, j)))
        end do
        !$omp workshare
        h(1:nx, 1:ny) = next_h
        !$omp end workshare
    end do
    !$omp end parallel

    call hy_exact_sum(world, hy_solo(), hy_field_of(h(1:nx, 1:ny), axes=[2]), mass(2))
    call report()
    call hy_collective_destroy(world)
    call hy_halo_destroy(halo)
    call hy_context_destroy(ctx)
    if (.not. abs(mass(2)/mass(1) - 1) < 1e-12_real64) error stop 'halyard-shallow: water has passed through a wall'

contains

    ! Of a cell's centre, from 0 to 1.
    pure real(real64) function position(axis, cell)
        integer, intent(in) :: axis, cell
        position = (real(grid%box%first(axis) + cell, real64) - 1.5_real64)/n
    end function

    ! One velocity after a step, from its neighbours along itself and across, four of the other velocity, and the slope.
    elemental real(real64) function accelerated(own, behind, ahead, right, left, others, slope)
        real(real64), intent(in) :: own, behind, ahead, right, left, others, slope
        accelerated = own - dt*(slope + own*merge(own - behind, ahead - own, own > 0) &
                                + others/4*merge(own - right, left - own, others > 0))
    end function

    elemental real(real64) function flux(speed, below, above)
        real(real64), intent(in) :: speed, below, above
        flux = dt*speed*merge(below, above, speed > 0)
    end function

    ! The checksum weighs the bits of each depth by its place, so it does not depend on the ranks.
    subroutine report()
        integer(int64), parameter :: prime = 2147483647
        integer(int64) :: checksum, cell
        checksum = 0
        do j = 1, ny
            do i = 1, nx
                cell = (grid%box%first(2) + j - 2)*n + grid%box%first(1) + i - 1
                checksum = checksum + modulo(modulo(transfer(h(i, j), cell), prime)*cell, prime)
            end do
        end do
        call hy_allreduce_partials(world, hy_solo(), checksum, HY_SUM)
        if (rank == 0) print '(2(a, i0, /), a, es9.2, /, a, z16.16)', 'ranks: ', ranks, 'steps: ', steps, &
            'mass_error: ', mass(2)/mass(1) - 1, 'checksum: ', checksum
    end subroutine

    subroutine read_command_line()
        character(32) :: option, word
        integer :: k, number, status
        n = 128
        steps = 200
        do k = 1, command_argument_count(), 2
            call get_command_argument(k, option)
            call get_command_argument(k + 1, word)
            read (word, '(i32)', iostat=status) number
            if (option == '--size' .and. status == 0 .and. number >= ranks .and. number <= 32768) then
                n = number
            else if (option == '--steps' .and. status == 0 .and. word /= '' .and. number >= 0) then
                steps = number
            else
                if (rank == 0 .and. option /= '--help') write (error_unit, '(4a)') 'halyard-shallow: cannot use ', &
                    trim(option), ' ', trim(word)
                if (rank == 0) print '(a)', 'Usage: halyard-shallow [--size N] [--steps N]', &
                    '  --size N   cells along each axis, from the number of ranks to 32768 (default 128)', &
                    '  --steps N  time steps (default 200)'
                call hy_context_destroy(ctx)
                stop merge(0, 2, option == '--help'), quiet = .true.
            end if
        end do
    end subroutine

end program
