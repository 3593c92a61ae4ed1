! Grids, blocks and patches.
module grids
    use checks
    implicit none

contains

    elemental real(real64) function value_at(i, j)
        integer(int64), intent(in) :: i, j
        value_at = real(modulo(i - 1, 7_int64) + 10*modulo(j - 1, 6_int64), real64)
    end function

    subroutine framed_arrays()
        real(real64), allocatable, target :: plain(:, :), stack(:, :, :), wide(:, :), global(:, :), dense(:, :)
        real(real64), allocatable :: expected(:, :)
        type(hy_grid) :: grid
        type(hy_halo) :: halo
        type(hy_field) :: fields(5)
        integer :: nx, ny, i0, j0, i, j
        grid = hy_grid_of([7, 6], 1, periodic=[.true., .true.], corners=.true.)
        call hy_grid_split(grid, rank, ranks, parts=[1, 0])
        call expect(grid%box%first(2) == 1 + 6/ranks*rank .and. grid%box%count(1) == 7, 'the split')
        call hy_halo_from_grid(ctx, MPI_COMM_WORLD, grid, halo)
        nx = int(grid%box%count(1))
        ny = int(grid%box%count(2))
        i0 = int(grid%box%first(1))
        j0 = int(grid%box%first(2))
        allocate (expected(0:nx + 1, 0:ny + 1), plain(0:nx + 1, 0:ny + 1), stack(2, nx + 2, ny + 2), wide(-2:nx + 3, -1:ny + 1), &
                  global(i0 - 3:i0 + nx, j0 - 1:j0 + ny), dense(nx + 2, ny + 2), source=-1.0_real64)
        do concurrent(i=0:nx + 1, j=0:ny + 1)
            expected(i, j) = value_at(int(i0 + i - 1, int64), int(j0 + j - 1, int64))
        end do
        plain(1:nx, 1:ny) = expected(1:nx, 1:ny)
        stack(2, :, :) = plain
        wide(0:nx + 1, 0:ny + 1) = plain
        global(i0 - 1:, :) = plain
        dense(:, :) = plain
        fields = [hy_field_of(plain), hy_field_of(stack(2, :, :)), hy_field_of(wide), hy_field_of(global, first=[i0, j0]), &
                  hy_field_of(c_loc(dense), HY_F64, size(dense), space=hy_space_host(ctx))]
        call hy_halo_open(halo, hy_solo(), fields, nx*ny)
        do j = 1, ny
            call hy_halo_contribute_box(halo, hy_box_of([1, j], [nx, 1]))
        end do
        call hy_halo_need_field(halo, 3, hy_box_of([0, 0], [1, 1]))
        call expect(wide(0, 0) == expected(0, 0) .and. wide(1, 0) == -1 .and. plain(0, 0) == -1, 'one ghost of one field')
        call hy_halo_end(halo, hy_solo())
        call expect(all(plain == expected) .and. all(dense == expected), 'an array and an address')
        call expect(all(stack(2, :, :) == expected) .and. all(stack(1, :, :) == -1), 'a section')
        call expect(all(wide(0:nx + 1, 0:ny + 1) == expected) .and. all(wide(-1, :) == -1), 'a wider frame')
        call expect(all(global(i0 - 1:, :) == expected), 'global indices')

        plain(0, :) = -1
        plain(nx + 1, :) = -1
        fields(1)%sides = hy_high(1)
        call hy_halo_exchange(halo, hy_solo(), fields(1))
        call expect(all(plain(0, :) == -1) .and. all(plain(nx + 1, 1:ny) == expected(nx + 1, 1:ny)), 'one side')
        call hy_halo_destroy(halo)
    end subroutine

    subroutine blocks_and_patches()
        type(hy_component), target :: roles(2) = [hy_component(HY_VECTOR, 1), hy_component(HY_VECTOR, 2)]
        integer, target :: a(2, 0:2), b(2, 0:2), row(2, 1), column(1, 2), shifted(2:5)
        integer :: stat
        type(hy_field), target :: blocks(2)
        type(hy_field) :: field
        type(hy_grid) :: grid
        type(hy_halo) :: halo
        grid = hy_grid_of([2*ranks], 1)
        grid%low_wall(1) = HY_WALL_MIRROR_FACE
        call hy_halo_from_blocks(ctx, MPI_COMM_WORLD, grid, [hy_box_of([2*rank + 1], [1]), hy_box_of([2*rank + 2], [1])], halo)
        a = 2*rank + 1
        b = 2*rank + 2
        blocks = [hy_field_of(a, axes=[2]), hy_field_of(b, axes=[2])]
        field = hy_field_with_roles(hy_field_of_blocks(blocks), roles)
        call hy_halo_begin(halo, hy_solo(), field)
        call hy_halo_need_block(halo, 2)
        call expect(all(b(:, 0) == 2*rank + 1) .and. all(a(:, 2) == 2*rank + 1), 'one block')
        call hy_halo_end(halo, hy_solo())
        call expect(all(a(:, 0) == merge([-1, 1], [2*rank, 2*rank], rank == 0)), 'a vector at a mirror')
        call hy_halo_destroy(halo)

        call hy_halo_from_patches(ctx, MPI_COMM_WORLD, hy_grid_of([2, ranks], 0), [hy_patch_of(hy_box_of([1, rank + 1], [2, 1]))], &
                                  [hy_patch_of(hy_box_of([1, left + 1], [2, 1]), block=2, at=[1, 2], axes=[-2, 1])], halo)
        row(:, 1) = [1, 2] + 10*rank
        blocks = [hy_field_of(row), hy_field_of(column)]
        call hy_halo_exchange(halo, hy_solo(), hy_field_of_blocks(blocks))
        call expect(all(column(1, :) == [2, 1] + 10*left), 'a turned patch')
        call hy_halo_destroy(halo)

        ! The array happens to be as long as its patch's end, but does not start at 1.
        call hy_halo_from_patches(ctx, MPI_COMM_WORLD, hy_grid_of([2*ranks], 0), [hy_patch_of(hy_box_of([2*rank + 1], [2]))], &
                                  [hy_patch_of(hy_box_of([2*left + 1], [2]), block=2, at=[3])], halo)
        shifted = -1
        blocks = [hy_field_of(row(:, 1)), hy_field_of(shifted)]
        call hy_halo_exchange(halo, hy_solo(), hy_field_of_blocks(blocks))
        call expect(all(shifted == [-1, 1 + 10*left, 2 + 10*left, -1]), 'a patch by the bounds of its array')
        call hy_halo_destroy(halo)

        call hy_halo_from_blocks(ctx, MPI_COMM_WORLD, grid, [hy_box ::], halo)
        call hy_halo_accumulate(halo, hy_solo(), hy_field_with_roles(hy_field_of_blocks(blocks(1:0)), roles), HY_SUM, stat)
        call expect(stat == HY_OK, 'an accumulation with no blocks')
        call hy_halo_destroy(halo)
    end subroutine

end module
