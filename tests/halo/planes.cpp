// A grid may let the faces of its slowest axis travel as whole planes.
#include "halo/testing.hpp"

#include <algorithm>

using namespace hytest;

namespace {

constexpr int64_t layers = 3, rows = 24, columns = 30;
constexpr int low = 2, high = 1;

// Slabs along axis 0, with arrays whose values tell the cell and the round.
struct Slab {
    Slab(bool wraps_sideways, bool column_major) : column_major_(column_major) {
        const int64_t size[] = {layers * ranks(), rows, columns};
        const int parts[] = {ranks(), 1, 1};
        grid = hy_grid_of(3, size, low);
        std::fill_n(grid.high, 3, high);
        grid.periodic[0] = 1;
        grid.periodic[1] = wraps_sideways ? 1 : 0;
        grid.whole_planes = 1;
        grid = split(grid, parts).grid;
        field = hy_field_of(values.data(), HY_F64, static_cast<int64_t>(values.size()));
        field.column_major = column_major ? 1 : 0;
    }

    double &at(int64_t i, int64_t j, int64_t k) {
        const int64_t frame = low + high;
        return values[column_major_ ? ((k + low) * (rows + frame) + j + low) * (layers + frame) + i + low
                                    : ((i + low) * (rows + frame) + j + low) * (columns + frame) + k + low];
    }

    double owned(int64_t i, int64_t j, int64_t k) const {
        const int64_t layer = (grid.box.first[0] + i + grid.size[0]) % grid.size[0];
        return static_cast<double>(((round * grid.size[0] + layer) * rows + (j + rows) % rows) * columns + k);
    }

    // Visits the frame, and tells along how many axes each cell lies outside the box.
    template <typename Visit>
    void each_cell(Visit visit) {
        for (int64_t i = -low; i < layers + high; i++)
            for (int64_t j = -low; j < rows + high; j++)
                for (int64_t k = -low; k < columns + high; k++)
                    visit(i, j, k, int(i < 0 || i >= layers) + int(j < 0 || j >= rows) + int(k < 0 || k >= columns));
    }

    void fill() {
        round++;
        each_cell([&](int64_t i, int64_t j, int64_t k, int outside) { at(i, j, k) = outside ? -1 : owned(i, j, k); });
    }

    // Only the edges and corners of the planes of ghosts may hold anything.
    int64_t wrong_after_exchange() {
        int64_t wrong = 0;
        each_cell([&](int64_t i, int64_t j, int64_t k, int outside) {
            const bool wall = k < 0 || k >= columns || ((j < 0 || j >= rows) && grid.periodic[1] == 0);
            if (outside <= 1 || (i >= 0 && i < layers))
                wrong += at(i, j, k) != (outside > 1 || wall ? -1 : owned(i, j, k)) ? 1 : 0;
        });
        return wrong;
    }

    hy_grid grid;
    std::vector<double> values = std::vector<double>((layers + 3) * (rows + 3) * (columns + 3));
    hy_field field;
    int64_t round = 0;

private:
    bool column_major_;
};

} // namespace

TEST_CASE("whole planes go by MPI from array to array", "[peers]") {
    Rig rig(way("MPI"));
    Slab slab(GENERATE(false, true), false);
    const Halo halo(rig.ctx, slab.grid);
    mpi::Log log;
    for (int round = 0; round < 3; round++) {
        (void)log.take_sends();
        (void)log.take_receives();
        slab.fill();
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), &slab.field, 1));
        REQUIRE(slab.wrong_after_exchange() == 0);
    }
    for (const std::vector<mpi::Message> &messages : {log.take_sends(), log.take_receives()}) {
        REQUIRE(messages.size() == 2);
        REQUIRE(messages[0].bytes + messages[1].bytes == (low + high) * (rows + 3) * (columns + 3) * 8);
        for (const mpi::Message &message : messages)
            REQUIRE(static_cast<size_t>(static_cast<const double *>(message.buffer) - slab.values.data()) <
                    slab.values.size());
    }
}

TEST_CASE("whole planes meet other layouts, contributions and accumulations", "[peers]") {
    Way chosen = way(GENERATE("MPI", "MPI in place", "two nodes"));
    chosen.options.lockstep = HY_ON;
    Rig rig(chosen);
    Slab slab(true, GENERATE(false, true) && rank() == 1);
    const Halo halo(rig.ctx, slab.grid);
    const hy_box box{{0, 0, 0, 0}, {layers, rows, columns, 0}};
    for (int round = 0; round < 4; round++) {
        slab.fill();
        if ((round + rank()) % 3 == 0) {
            REQUIRE_OK(hy_halo_open(halo, hy_solo(), &slab.field, 1, cells_of(box, 3)));
            REQUIRE_OK(hy_halo_contribute_box(halo, &box, nullptr));
            REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        } else {
            REQUIRE_OK(
                on_team(1 + round % 2, [&](hy_team team) { return hy_halo_exchange(halo, team, &slab.field, 1); }));
        }
        REQUIRE(slab.wrong_after_exchange() == 0);

        // Each cell of a face of ghosts adds 1 to its owner, and no other cell changes.
        std::fill(slab.values.begin(), slab.values.end(), 1);
        REQUIRE_OK(hy_halo_accumulate(halo, hy_solo(), &slab.field, 1, HY_SUM));
        int64_t wrong = 0;
        slab.each_cell([&](int64_t i, int64_t j, int64_t k, int outside) {
            const int mirrors = int(i < high) + int(i >= layers - low) + int(j < high) + int(j >= rows - low);
            wrong += slab.at(i, j, k) != 1 + (outside ? 0 : mirrors) ? 1 : 0;
        });
        REQUIRE(wrong == 0);
    }
}

TEST_CASE("a need for a whole plane waits for no other peer", "[peers]") {
    Rig rig(way("MPI"));
    Slab slab(true, false);
    const Halo halo(rig.ctx, slab.grid);
    const hy_box below_and_beside{{-low, -low, 0}, {low + layers, rows + low + high, columns}};
    for (int round = 0; round < 3; round++) {
        const bool late = rank() == 2;
        slab.fill();
        if (!late)
            REQUIRE_OK(hy_halo_begin(halo, hy_solo(), &slab.field, 1));
        if (rank() == 1) {
            REQUIRE_OK(hy_halo_need_box(halo, &below_and_beside, nullptr));
            REQUIRE(slab.at(-1, 0, 0) == slab.owned(-1, 0, 0));
            REQUIRE(slab.at(0, -1, 0) == slab.owned(0, -1, 0));
        }
        barrier();
        if (late)
            REQUIRE_OK(hy_halo_begin(halo, hy_solo(), &slab.field, 1));
        REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        REQUIRE(slab.wrong_after_exchange() == 0);
    }
}

TEST_CASE("whole planes are refused along an axis that the grid lacks, with corners, and on some ranks only") {
    Rig rig;
    hy_grid grid = Slab(false, false).grid;
    Halo halo;
    const auto create = [&] { return hy_halo_from_grid(rig.ctx, MPI_COMM_WORLD, &grid, nullptr, halo.out()); };
    grid.whole_planes = 4;
    REQUIRE_REFUSED(rig.messages, create(), HY_ERR_ARGUMENT, "whole_planes is 4");
    grid.whole_planes = grid.corners = 1;
    REQUIRE_REFUSED(rig.messages, create(), HY_ERR_ARGUMENT, "corners and whole_planes");
    grid.corners = 0;
    grid.whole_planes = rank() == 0 ? 1 : 0;
    if (ranks() > 1)
        REQUIRE_REFUSED(rig.messages, create(), HY_ERR_MISMATCH, "whole_planes");
}
