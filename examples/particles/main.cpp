// halyard-particles: particles drift through a periodic square that is cut into one patch a rank. Threads or kernels
// say where each belongs, and one call takes it there. No rank knows beforehand how many will leave or arrive.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"

#include <cmath>

using namespace example;

namespace particles {

// Positions and speeds are multiples of 2^-20, so that the motion has no rounding and can be checked exactly.
constexpr int64_t ticks = int64_t{1} << 20;
constexpr int max_patches = 64; // along an axis: no particle crosses more than 1/64 of the square in a step

struct Particle {
    int64_t id;
    double position[2], velocity[2];
};

struct Patches {
    int parts[2];

    ANYWHERE int owner_of(const Particle &p) const {
        return static_cast<int>(p.position[0] * parts[0]) * parts[1] + static_cast<int>(p.position[1] * parts[1]);
    }
};

Particle particle_at(int64_t id, int64_t step) {
    Particle p{id, {}, {}};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t speed = random_below(2 * ticks / max_patches, 4 * id + axis) - ticks / max_patches;
        const int64_t travelled = random_below(ticks, 4 * id + 2 + axis) + step * speed;
        p.velocity[axis] = static_cast<double>(speed) / ticks;
        p.position[axis] = static_cast<double>((travelled % ticks + ticks) % ticks) / ticks;
    }
    return p;
}

ANYWHERE void drift(int64_t i, Particle *mine, Patches patches, int *destinations) {
    for (int axis = 0; axis < 2; axis++) {
        const double x = mine[i].position[axis] + mine[i].velocity[axis];
        mine[i].position[axis] = x < 0 ? x + 1 : x < 1 ? x : x - 1;
    }
    destinations[i] = patches.owner_of(mine[i]);
}

// After the first step, the particles lie in the halo's own arrays.
std::vector<Particle> evolve(const Executor &on, hy_halo *halo, Patches patches, const Array<Particle> &first,
                             int64_t steps) {
    hy_field mine = first.field(HY_BYTES);
    mine.element_bytes = sizeof(Particle);
    for (int64_t step = 0; step < steps; step++) {
        const Array<int> destinations(on, mine.points);
#pragma omp parallel if (on.on_host())
        {
            for_each<drift>(on, {0, mine.points}, static_cast<Particle *>(mine.data), patches, destinations.data());
#pragma omp barrier
            HY_CHECK(hy_halo_migrate(halo, hy_omp_team(), &mine, 1, destinations.data(), HY_NEIGHBOURS));
        }
        hy_arrivals arrivals{};
        HY_CHECK(hy_halo_arrivals(halo, &arrivals));
        mine = arrivals.fields[0];
    }
    std::vector<Particle> last(mine.points);
    if (mine.points > 0)
        HY_CHECK(hy_space_copy(on.space(), last.data(), mine.data, last.size() * sizeof(Particle), on.stream()));
    return last;
}

// The particles that this rank has at a step, by the formula, in the order of their ids.
std::vector<Particle> residents(Patches patches, int64_t count, int64_t step) {
    std::vector<Particle> found;
    for (int64_t id = 0, rank = rank_in(); id < count; id++)
        if (const Particle p = particle_at(id, step); patches.owner_of(p) == rank)
            found.push_back(p);
    return found;
}

void check(std::vector<Particle> mine, const std::vector<Particle> &expected) {
    std::sort(mine.begin(), mine.end(), [](const Particle &a, const Particle &b) { return a.id < b.id; });
    Checksum checksum;
    int64_t wrong = mine.size() < expected.size() ? static_cast<int64_t>(expected.size() - mine.size()) : 0;
    for (size_t i = 0; i < mine.size(); i++) {
        bool right = i < expected.size() && mine[i].id == expected[i].id;
        for (int axis = 0; axis < 2; axis++) {
            right = right && mine[i].position[axis] == expected[i].position[axis];
            checksum.add(2 * mine[i].id + axis, mine[i].position[axis]);
        }
        wrong += right ? 0 : 1;
    }
    report("particles", over_ranks(MPI_SUM, static_cast<double>(mine.size())));
    report("checksum", checksum.over(MPI_COMM_WORLD));
    report_wrong(wrong, "particles");
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t count = line.integer("--particles", 100000, 0, 1000000000, "particles on all ranks together");
    const int64_t steps = line.integer("--steps", 100, 0, 1000000000, "time steps");
    line.finish("Moves particles between ranks and across periodic boundaries, and checks where each one ends.");

    const Executor on(ctx, space);
    Patches patches{};
    check_mpi(MPI_Dims_create(ranks_in(), 2, patches.parts));
    if (patches.parts[0] > max_patches)
        throw Error("these ranks make more than 64 patches along an axis; use a count with smaller factors");

    // A grid with a cell for each rank tells the halo who its neighbours are.
    const int64_t size[2] = {patches.parts[0], patches.parts[1]};
    hy_grid grid = hy_grid_of(2, size, 1);
    grid.periodic[0] = grid.periodic[1] = grid.corners = 1;
    HY_CHECK(hy_grid_split(&grid, rank_in(), ranks_in(), patches.parts));
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_grid(ctx, MPI_COMM_WORLD, &grid, nullptr, &halo));
    std::vector<Particle> arrived = evolve(on, halo, patches, {on, residents(patches, count, 0)}, steps);
    HY_CHECK(hy_halo_destroy(halo));

    on.report_shape();
    report("steps", steps);
    check(std::move(arrived), residents(patches, count, steps));
}

} // namespace particles

int main(int argc, char **argv) {
    return run(argc, argv, particles::program);
}
