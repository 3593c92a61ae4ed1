// halyard-particles: particles drift through a periodic square that is cut into one patch a rank. Threads or kernels
// write them straight into Halyard's send buffers, and no rank knows beforehand how many will leave or arrive.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"

#include <cmath>

using namespace example;

namespace particles {

// Positions and speeds are multiples of 2^-20, so that the motion has no rounding and can be checked exactly.
constexpr int64_t ticks = int64_t{1} << 20;
constexpr int max_patches = 64; // along an axis: no particle crosses more than 1/64 of the square in a step
constexpr int links = 9;        // the 3 x 3 patches around a rank's own; the middle link keeps those that stay

struct Particle {
    int64_t id;
    double position[2], velocity[2];
};

struct Patch {
    int parts[2], place[2];

    // Where a coordinate lies along an axis: -1 before this patch, 0 in it, 1 after it.
    ANYWHERE int side_of(double x, int axis) const {
        const double scaled = x * parts[axis];
        return scaled < place[axis] ? -1 : scaled < place[axis] + 1 ? 0 : 1;
    }

    bool holds(const Particle &p) const { return side_of(p.position[0], 0) == 0 && side_of(p.position[1], 1) == 0; }

    int neighbour(int dx, int dy) const {
        return (place[0] + dx + parts[0]) % parts[0] * parts[1] + (place[1] + dy + parts[1]) % parts[1];
    }
};

struct Outboxes {
    hy_buffer link[links];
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

// Leaves the array as it was, so that a round that overflows can be repeated.
ANYWHERE void drift(int64_t i, const Particle *mine, Patch patch, const Outboxes &out) {
    Particle p = mine[i];
    int link = 0;
    for (int axis = 0; axis < 2; axis++) {
        const double x = p.position[axis] + p.velocity[axis];
        link = 3 * link + 1 + patch.side_of(x, axis);
        p.position[axis] = x < 0 ? x + 1 : x < 1 ? x : x - 1;
    }
    if (void *slot = hy_buffer_reserve(&out.link[link], 1))
        *static_cast<Particle *>(slot) = p;
}

ANYWHERE void take(int64_t i, const Particle *from, Particle *to) {
    to[i] = from[i];
}

// One round. False if a buffer was too small: nothing was sent, and the capacities have been raised.
bool send(const Executor &on, hy_halo *halo, Patch patch, const Array<Particle> &mine, int64_t *capacities) {
    hy_field like = on.field(nullptr, HY_BYTES, 0);
    like.element_bytes = sizeof(Particle);
    HY_CHECK(hy_halo_open_buffers(halo, hy_solo(), &like, capacities, 1));
    Outboxes out{};
    for (int k = 0; k < links; k++)
        HY_CHECK(hy_halo_send_buffer(halo, k, &out.link[k]));
#pragma omp parallel if (on.on_host())
    for_each<drift>(on, {0, mine.size()}, mine.data(), patch, out);
    HY_CHECK(hy_halo_contribute(halo, 0, 1, on.stream()));

    const hy_status sent = hy_halo_end(halo, hy_solo());
    if (sent != HY_ERR_OVERFLOW) {
        HY_CHECK(sent);
        return true;
    }
    for (int k = 0; k < links; k++) {
        HY_CHECK(hy_halo_send_buffer(halo, k, &out.link[k]));
        capacities[k] = std::max(capacities[k], out.link[k].count + out.link[k].count / 4);
    }
    return false;
}

// Gathers what arrived into one array, and counts what came from other patches.
Array<Particle> receive(const Executor &on, hy_halo *halo, int64_t &crossings) {
    hy_buffer in[links] = {};
    int64_t total = 0;
    for (int k = 0; k < links; k++) {
        HY_CHECK(hy_halo_received(halo, k, &in[k]));
        total += in[k].count;
    }
    crossings += total - in[links / 2].count;
    Array<Particle> mine(on, total);
#pragma omp parallel if (on.on_host())
    {
        Particle *next = mine.data();
        for (const hy_buffer &buffer : in) {
            for_each<take>(on, {0, buffer.count}, static_cast<const Particle *>(buffer.data), next);
            next += buffer.count;
        }
    }
    return mine;
}

// The particles that a patch has at a step, by the formula, in the order of their ids.
std::vector<Particle> residents(Patch patch, int64_t count, int64_t step) {
    std::vector<Particle> found;
    for (int64_t id = 0; id < count; id++)
        if (const Particle p = particle_at(id, step); patch.holds(p))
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
    Patch patch{};
    check_mpi(MPI_Dims_create(ranks_in(), 2, patch.parts));
    if (patch.parts[0] > max_patches)
        throw Error("these ranks make more than 64 patches along an axis; use a count with smaller factors");
    patch.place[0] = rank_in() / patch.parts[1];
    patch.place[1] = rank_in() % patch.parts[1];

    // Link k sends in one direction and receives from the opposite one, so links pair up even where peers repeat.
    hy_link sends[links], recvs[links];
    for (int k = 0; k < links; k++) {
        sends[k] = hy_link_range(patch.neighbour(k / 3 - 1, k % 3 - 1), 0, 0);
        recvs[k] = hy_link_range(patch.neighbour(1 - k / 3, 1 - k % 3), 0, 0);
    }
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_WORLD, sends, links, recvs, links, nullptr, &halo));

    Array<Particle> mine(on, residents(patch, count, 0));
    int64_t capacities[links] = {}; // the first round finds out
    int64_t crossings = 0, repeats = 0;
    for (int64_t step = 0; step < steps; step++) {
        while (!send(on, halo, patch, mine, capacities))
            repeats++;
        mine = receive(on, halo, crossings);
    }
    std::vector<Particle> arrived = mine.to_host();
    HY_CHECK(hy_halo_destroy(halo));

    on.report_shape();
    report("steps", steps);
    report("crossings", over_ranks(MPI_SUM, static_cast<double>(crossings)));
    report("repeated_rounds", over_ranks(MPI_SUM, static_cast<double>(repeats)));
    check(std::move(arrived), residents(patch, count, steps));
}

} // namespace particles

int main(int argc, char **argv) {
    return run(argc, argv, particles::program);
}
