// halyard-rebalance: a ring of cells, each with a number of values that changes at every step. A crowd of large cells
// wanders round the ring, and the cells move between ranks to keep the load even.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"

using namespace example;

namespace rebalance {

int64_t size_at(int64_t cell, int64_t cells, int64_t step) {
    const bool crowded = (cell + step * (cells / 16)) % cells < cells / 4;
    return random_below(crowded ? 60 : 4, step << 32 | cell);
}

// A rank's cells as a compressed row: the ghost before them, their own, and the ghost after them.
struct Cells {
    std::vector<int64_t> offsets;
    Array<uint64_t> values;

    // Makes room for the ghosts, whose sizes travel as an ordinary field. The values are left to the caller.
    Cells(const Executor &on, hy_halo *halo, std::vector<int64_t> sizes) : offsets(sizes.size() + 1), values(on, 0) {
        const hy_field field = hy_field_of(sizes.data(), HY_I64, static_cast<int64_t>(sizes.size()));
        HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
        std::partial_sum(sizes.begin(), sizes.end(), offsets.begin() + 1);
        values = Array<uint64_t>(on, offsets.back());
    }

    hy_field field() const {
        hy_field made = values.field(HY_U64);
        made.values = std::exchange(made.points, static_cast<int64_t>(offsets.size()) - 1);
        made.offsets = offsets.data();
        return made;
    }

    void fill_ghosts(hy_halo *halo) const {
        const hy_field all = field();
        HY_CHECK(hy_halo_exchange(halo, hy_solo(), &all, 1));
    }
};

// Point 0 is a ghost, so the owned ids come with a gap before them.
hy_halo *make_halo(hy_context *ctx, Range mine, int64_t cells) {
    std::vector<int64_t> owned(mine.size() + 1, HY_NO_ID), ghosts(mine.size() + 2, HY_NO_ID);
    std::iota(owned.begin() + 1, owned.end(), mine.first);
    ghosts.front() = (mine.first + cells - 1) % cells;
    ghosts.back() = mine.last % cells;
    hy_halo *halo = nullptr;
    HY_CHECK(hy_halo_from_ids(ctx, MPI_COMM_WORLD, hy_ids_list(owned.data(), mine.size() + 1),
                              hy_ids_list(ghosts.data(), mine.size() + 2), 0, nullptr, &halo));
    return halo;
}

// A cell's new values depend on every old value of it and its two neighbours, and on their order.
ANYWHERE void update(int64_t point, const int64_t *from, const uint64_t *old, const int64_t *to, uint64_t *next) {
    uint64_t mixed = 1;
    for (int64_t k = from[point - 1]; k < from[point + 2]; k++)
        mixed = mixed * 0x9e3779b97f4a7c15U + old[k];
    for (int64_t k = to[point]; k < to[point + 1]; k++)
        next[k] = mixed = (mixed ^ mixed >> 29U) * 0xbf58476d1ce4e5b9U + 1;
}

Cells advance(const Executor &on, hy_halo *halo, const Cells &old, Range mine, int64_t cells, int64_t step) {
    std::vector<int64_t> sizes(mine.size() + 2);
    for (int64_t k = 0; k < mine.size(); k++)
        sizes[k + 1] = size_at(mine.first + k, cells, step);
    Cells next(on, halo, sizes);
    const Array<int64_t> from(on, old.offsets), to(on, next.offsets);
#pragma omp parallel if (on.on_host())
    for_each<update>(on, {1, mine.size() + 1}, from.data(), old.values.data(), to.data(), next.values.data());
    next.fill_ghosts(halo);
    return next;
}

// Collective. The sum of `amount` over the lower ranks.
int64_t sum_before(int64_t amount) {
    int64_t sum = 0;
    check_mpi(MPI_Scan(&amount, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD));
    return sum - amount;
}

// Gives each rank an equal stretch of the ring's load. Arrivals come in the order of their senders, so in that of ids.
void even_out(hy_context *ctx, const Executor &on, hy_halo *&halo, Cells &now, Range &mine, int64_t cells) {
    const auto load_before = [&](int64_t k) { return now.offsets[k + 1] - now.offsets[1] + k; };
    const int64_t load = load_before(mine.size()), before = sum_before(load);
    const auto total = static_cast<int64_t>(over_ranks(MPI_SUM, static_cast<double>(load)));
    std::vector<int> destinations(mine.size() + 2, MPI_PROC_NULL);
    for (int64_t k = 0, ranks = ranks_in(); k < mine.size(); k++)
        destinations[k + 1] = static_cast<int>((before + load_before(k)) * ranks / total);
    const hy_field field = now.field();
    hy_arrivals arrivals{};
    HY_CHECK(hy_halo_migrate(halo, hy_solo(), &field, 1, destinations.data(), HY_ANY_RANK));
    HY_CHECK(hy_halo_arrivals(halo, &arrivals));

    const hy_field &arrived = arrivals.fields[0];
    mine.first = sum_before(arrivals.count);
    mine.last = mine.first + arrivals.count;
    hy_halo *old = std::exchange(halo, make_halo(ctx, mine, cells));
    std::vector<int64_t> sizes(mine.size() + 2);
    std::adjacent_difference(arrived.offsets, arrived.offsets + arrivals.count + 1, sizes.begin());
    now = Cells(on, halo, sizes);
    if (arrived.values > 0)
        HY_CHECK(hy_space_copy(on.space(), now.values.data() + now.offsets[1], arrived.data,
                               arrived.values * sizeof(uint64_t), on.stream()));
    HY_CHECK(hy_halo_destroy(old)); // and the arrivals with it
    now.fill_ghosts(halo);
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t cells = line.integer("--cells", 20000, 1, 100000000, "cells on all ranks together");
    const int64_t steps =
        line.integer("--steps", 40, 0, 1000000000, "time steps; the load is evened after every fourth");
    line.finish(
        "Exchanges cells that hold a changing number of values, and moves them between ranks to even the load.");

    const Executor on(ctx, space);
    Range mine = Range{0, cells}.part(rank_in(), ranks_in());
    hy_halo *halo = make_halo(ctx, mine, cells);
    Cells now(on, halo, std::vector<int64_t>(mine.size() + 2));
    for (int64_t step = 1; step <= steps; step++) {
        now = advance(on, halo, now, mine, cells, step);
        if (step % 4 == 0)
            even_out(ctx, on, halo, now, mine, cells);
    }
    const std::vector<uint64_t> values = now.values.to_host();
    HY_CHECK(hy_halo_destroy(halo));

    Checksum checksum;
    int64_t wrong = 0;
    for (int64_t k = 0; k < mine.size(); k++) {
        const int64_t first = now.offsets[k + 1], size = now.offsets[k + 2] - first;
        wrong += size == (steps > 0 ? size_at(mine.first + k, cells, steps) : 0) ? 0 : 1;
        for (int64_t place = 0; place < size; place++)
            checksum.add(64 * (mine.first + k) + place, static_cast<double>(values[first + place] >> 11U));
    }
    const auto held = static_cast<double>(now.offsets[mine.size() + 1] - now.offsets[1]);
    on.report_shape();
    report("values", over_ranks(MPI_SUM, held));
    report("most_on_a_rank", over_ranks(MPI_MAX, held));
    report("checksum", checksum.over(MPI_COMM_WORLD));
    report_wrong(wrong, "cells");
}

} // namespace rebalance

int main(int argc, char **argv) {
    return run(argc, argv, rebalance::program);
}
