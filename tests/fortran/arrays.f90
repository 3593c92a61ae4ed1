! Fields of every kind of array, on links and ids.
module arrays
    use checks
    implicit none

contains

    subroutine kinds_and_sections()
        type :: particle
            real(real64) :: x, y
        end type
        integer(int8), target :: tiny(4)
        integer(int16), target :: planes(4, 3)
        complex(real32), target :: strided(12)
        real(real32), allocatable, target :: cube(:, :, :)
        logical, target :: flags(4)
        type(particle), target :: particles(4)
        real(real64), pointer :: ys(:)
        type(hy_halo) :: halo
        type(hy_route) :: route
        integer :: k
        logical :: done
        halo = ring(1)
        tiny = int(rank, int8)
        planes = reshape([(int(k + 100*rank, int16), k=1, 12)], [4, 3])
        strided = [(cmplx(k, rank, real32), k=1, 12)]
        cube = reshape([(real(k + 100*rank, real32), k=1, 24)], [2, 3, 4])
        flags = [.true., .false., .false., .true.]
        particles = [(particle(-1, k + 10*rank), k=1, 4)]
        ys => particles%y
        call hy_halo_begin(halo, hy_solo(), [hy_field_of(tiny), hy_field_of(planes, axes=[1]), hy_field_of(strided(12:1:-3)), &
                                             hy_field_of(cube, axes=[3]), hy_field_of(flags), hy_field_of(ys)])
        call hy_halo_test(halo, done)
        call hy_halo_end(halo, hy_solo())
        call expect(all(tiny == [rank, rank, left, left]), 'bytes')
        call expect(all(planes(3:4, 3) == [9, 10] + 100*left), 'components last')
        call expect(strided(6) == cmplx(12, left, real32) .and. strided(3) == cmplx(9, left, real32), 'a reversed section')
        call expect(strided(5) == cmplx(5, rank, real32), 'between the elements of a section')
        call expect(all(cube(:, :, 4) == reshape([(k + 100*left, k=7, 12)], [2, 3])), 'two dimensions of components')
        call expect(all(flags(3:4) .eqv. flags(1:2)), 'logicals')
        call expect(all(particles%y == [1 + 10*rank, 2 + 10*rank, 1 + 10*left, 2 + 10*left]), 'a member, by a pointer')

        particles = [(particle(rank, k + 10*rank), k=1, 4)]
        strided = [(cmplx(k, k + 10*rank, real32), k=1, 12)]
        call hy_halo_begin(halo, hy_solo(), [hy_field_of(particles%y), hy_field_of(strided%im)])
        call hy_halo_end(halo, hy_solo())
        call expect(all(particles(3:4)%y == [1, 2] + 10*left) .and. all(particles%x == rank), 'a member of each element')
        call expect(all(strided(3:4) == cmplx([3, 4], [1, 2] + 10*left, real32)), 'imaginary parts')
        call hy_halo_route(halo, right, route)
        call expect(len(hy_text(route%reason)) > 0 .and. hy_transport_name(route%transport) /= '', 'the route')
        call hy_halo_destroy(halo)
    end subroutine

    subroutine lower_bounds_and_threads()
        real(real64), target :: u(-1:2), wider(-5:9)
        type(hy_halo) :: halo, clone
        type(hy_link_info) :: info
        integer :: k
        halo = ring(-1)
        call hy_halo_local_clone(halo, 1, clone)
        wider = rank
        u = -7
        !$omp parallel
        call hy_halo_open(clone, hy_omp_team(), [hy_field_of(u), hy_field_of(wider)], 2)
        !$omp do schedule(dynamic)
        do k = -1, 0
            u(k) = k + 10*rank
            call hy_halo_contribute(clone, k, 1)
        end do
        !$omp single
        call hy_halo_need(clone, 2, 1_int64)
        call expect(u(2) == 10*left, 'a need')
        !$omp end single
        call hy_halo_end(clone, hy_omp_team())
        !$omp end parallel
        call expect(u(1) == 10*left - 1 .and. all(wider(1:2) == left) .and. wider(3) == rank, 'arrays that start below 1')
        call hy_halo_link(halo, HY_RECEIVE, 1, info)
        call expect(info%link%peer == left .and. all(info%link%indices == [2, 1]), 'a link')
        call hy_halo_exchange(halo, hy_solo(), hy_field_with_ghosts(hy_field_of(u), hy_field_of(wider)), k)
        call expect_refusal(k, '0 components')
        call hy_halo_destroy(halo)

        halo = ring(1)
        wider = rank
        call hy_halo_open(halo, hy_solo(), hy_field_of(wider), 8)
        call hy_halo_contribute(halo, -5, 8)
        call hy_halo_end(halo, hy_solo())
        call expect(all(wider(3:4) == left), 'a contribution from below the links')
        call hy_halo_destroy(halo)
    end subroutine

    subroutine ids()
        integer, target :: own(2), ghosts(1), nodes(3)
        type(hy_halo) :: halo
        type(hy_topology) :: topology
        call hy_halo_from_ids(ctx, MPI_COMM_WORLD, hy_ids_range(2*rank + 1, 2), hy_ids_list([2*left + 2]), 1, halo)
        own = [2*rank + 1, 2*rank + 2]
        call hy_halo_exchange(halo, hy_solo(), hy_field_with_ghosts(hy_field_of(own), hy_field_of(ghosts)))
        call expect(ghosts(1) == 2*left + 2, 'a ghost by its id')
        call hy_halo_accumulate(halo, hy_solo(), hy_field_with_ghosts(hy_field_of(own), hy_field_of(ghosts)), HY_SUM)
        call expect(all(own == [2*rank + 1, 4*rank + 4]), 'an accumulation')
        call hy_halo_destroy(halo)

        call hy_halo_from_shared_ids(ctx, MPI_COMM_WORLD, hy_ids_list([7_int64, HY_NO_ID, 10_int64 + rank]), halo)
        nodes = 1
        call hy_halo_assemble(halo, hy_solo(), hy_field_of(nodes), HY_SUM)
        call expect(all(nodes == [ranks, 1, 1]), 'an assembly')
        call hy_halo_destroy(halo)

        call hy_halo_from_receives(ctx, MPI_COMM_WORLD, [hy_link_range(right, 2, 1)], 3, halo)
        nodes = [-1, rank, -1]
        call hy_halo_exchange(halo, hy_solo(), hy_field_of(nodes))
        call hy_halo_topology(halo, topology)
        call expect(nodes(3) == right .and. size(topology%neighbours) == min(ranks - 1, 2), 'the receives alone')
        call hy_halo_destroy(halo)
    end subroutine

    subroutine bad_fields(with_stat)
        logical, intent(in) :: with_stat
        real(real64), target :: short(3), cube(3, 3, 4)
        type(hy_halo) :: halo
        type(hy_field) :: field
        integer :: stat
        halo = ring(1)
        field = hy_field_with_name(hy_field_of(short), 'pressure')
        if (.not. with_stat) call hy_halo_exchange(halo, hy_solo(), field)
        call hy_halo_exchange(halo, hy_solo(), field, stat)
        call expect_refusal(stat, 'halo "ring": field 0 ("pressure") has 3 points')
        call hy_halo_exchange(halo, hy_solo(), hy_field_of(cube(1:2, :, :), axes=[3]), stat)
        call expect_refusal(stat, '0 components')
        call hy_halo_exchange(halo, hy_solo(), hy_field_of(cube(1:2, :, 1)), stat)
        call expect_refusal(stat, '0 components')
        call hy_halo_destroy(halo, stat)
        call expect(stat == HY_OK .and. hy_status_name(HY_ERR_PEER) == 'HY_ERR_PEER', 'a good status')
    end subroutine

end module
