// halyard-bench step: whole steps of a 7-point stencil on a periodic 3D decomposition.
#include "benchmarks.hpp"
#include "halo/methods.hpp"

#include <cmath>

namespace bench {
namespace {

constexpr double rate = 0.125;
// A thread needs, sweeps and contributes at least so many cells at a time.
constexpr int64_t slab_cells = 16384;

// Solvers are compiled for their machine's vectors.
#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
void diffuse(const double *u, double *next, int64_t edge, Range planes, Range rows, Range columns) {
    const int64_t plane = edge * edge;
    for (int64_t i = planes.begin; i < planes.end; ++i)
        for (int64_t j = rows.begin; j < rows.end; ++j) {
            const int64_t start = (i + 1) * plane + (j + 1) * edge + 1;
#pragma omp simd
            for (int64_t c = start + columns.begin; c < start + columns.end; ++c)
                next[c] = 1 + (1 - 6 * rate) * u[c] +
                          rate * (u[c - plane] + u[c + plane] + u[c - edge] + u[c + edge] + u[c - 1] + u[c + 1]);
        }
}

// Two arrays for each field, which the steps write in turn. A step diffuses a wave and adds 1 everywhere, so that a
// ghost from another step or another place shows.
class Sweep : public Method, public Workload {
public:
    Sweep(const Pattern &pattern, int fields, int rank, int steps)
        : grid_(pattern.grid.value()), cells_(grid_.box.count[0]), edge_(cells_ + 2), fields_(fields), steps_(steps) {
        for (std::unique_ptr<HostFields> &array : arrays_)
            array = std::make_unique<HostFields>(pattern, fields, rank);
        each_cell([&](int f, int64_t at, double wave) { arrays_[0]->field(f)[at] = wave; });
    }

    // The number of steps is even, so a round starts and ends in the first array.
    void run(Thread me) final {
        for (int k = 0; k < steps_; ++k)
            step(me, k % 2);
        if (me.master())
            taken_ += steps_;
    }

    Workload &workload(Workload &) override { return *this; }
    void rewrite(Thread, int64_t) override {}

    bool verify(int64_t) override {
        double factor = 1;
        for (int axis = 0; axis < 3; ++axis)
            factor -= 4 * rate * std::pow(std::sin(M_PI / static_cast<double>(grid_.size[axis])), 2);
        const double taken = static_cast<double>(taken_), decay = std::pow(factor, taken);
        bool right = true;
        each_cell([&](int f, int64_t at, double wave) {
            right = right && std::abs(arrays_[0]->field(f)[at] - decay * wave - taken) < 1e-4;
        });
        return right;
    }

protected:
    // By every thread. On return all of the other array is written.
    virtual void step(Thread me, int from) = 0;

    // The one loop that all methods run.
    [[gnu::noinline]] void sweep(int from, int f, Range planes, Range rows, Range columns) const {
        diffuse(arrays_[from]->field(f), arrays_[1 - from]->field(f), edge_, planes, rows, columns);
    }

    void sweep_all(Thread me, int from) const {
        for (int f = 0; f < fields_; ++f)
            sweep(from, f, me.share(cells_), {0, cells_}, {0, cells_});
        me.barrier();
    }

    const hy_grid grid_;
    const int64_t cells_, edge_;
    const int fields_;
    std::array<std::unique_ptr<HostFields>, 2> arrays_;

private:
    int64_t at(int64_t i, int64_t j, int64_t k) const { return ((i + 1) * edge_ + j + 1) * edge_ + k + 1; }

    template <class Visit>
    void each_cell(Visit visit) const {
        std::array<std::vector<double>, 3> waves;
        for (int axis = 0; axis < 3; ++axis)
            for (int64_t x = grid_.box.first[axis]; x < grid_.box.first[axis] + cells_; ++x)
                waves.at(axis).push_back(
                    std::sin(2 * M_PI * static_cast<double>(x) / static_cast<double>(grid_.size[axis]) + axis));
        for (int f = 0; f < fields_; ++f)
            for (int64_t i = 0; i < cells_; ++i)
                for (int64_t j = 0; j < cells_; ++j)
                    for (int64_t k = 0; k < cells_; ++k)
                        visit(f, at(i, j, k), 100 * (f + 1) * waves[0][i] * waves[1][j] * waves[2][k]);
    }

    int steps_;
    int64_t taken_ = 0;
};

class SweepAlone final : public Sweep {
public:
    using Sweep::Sweep;
    bool has_result() const override { return false; }

private:
    void step(Thread me, int from) override { sweep_all(me, from); }
};

// With overlap, the cells that read no ghost are swept while the messages travel, and the shell afterwards.
class ByHand final : public Sweep {
public:
    ByHand(Session &session, const Pattern &pattern, int fields, int steps, bool overlaps)
        : Sweep(pattern, fields, session.rank, steps), remote_(remote_links(pattern, session.rank)),
          overlaps_(overlaps) {
        for (int from = 0; from < 2; ++from) {
            Exchange exchange{session, *arrays_.at(from), nullptr, session.threads};
            if (overlaps)
                exchange.meanwhile = [this, from](Thread me) { sweep_interior(me, from); };
            exchanges_.at(from) = make_copy_then_send(*arrays_.at(from), session.rank,
                                                      make_point_to_point(exchange, remote_, Cut::per_rank, false));
        }
    }

private:
    Range inner_planes(Thread me) const {
        const Range planes = me.share(cells_);
        return {std::max<int64_t>(planes.begin, 1), std::min(planes.end, cells_ - 1)};
    }

    void sweep_interior(Thread me, int from) const {
        for (int f = 0; f < fields_; ++f)
            sweep(from, f, inner_planes(me), {1, cells_ - 1}, {1, cells_ - 1});
    }

    void step(Thread me, int from) override {
        exchanges_[from]->run(me);
        if (!overlaps_) {
            sweep_all(me, from);
            return;
        }
        const Range planes = me.share(cells_), all{0, cells_};
        for (int f = 0; f < fields_; ++f) {
            for (const int64_t side : {int64_t{0}, cells_ - 1}) {
                if (side >= planes.begin && side < planes.end)
                    sweep(from, f, {side, side + 1}, all, all);
                sweep(from, f, inner_planes(me), {side, side + 1}, all);
                sweep(from, f, inner_planes(me), {1, cells_ - 1}, {side, side + 1});
            }
        }
        me.barrier();
    }

    Pattern remote_;
    bool overlaps_;
    std::array<std::unique_ptr<Method>, 2> exchanges_;
};

class Exchanging final : public Sweep {
public:
    Exchanging(Session &session, const Pattern &pattern, int fields, int steps)
        : Sweep(pattern, fields, session.rank, steps), described_{arrays_[0]->describe(), arrays_[1]->describe()} {
        HY_CHECK(hy_halo_from_grid(session.context, session.comm, &grid_, nullptr, &halo_));
    }
    Exchanging(const Exchanging &) = delete;
    Exchanging &operator=(const Exchanging &) = delete;
    ~Exchanging() override { HY_CHECK(hy_halo_destroy(halo_)); }

private:
    void step(Thread me, int from) override {
        HY_CHECK(hy_halo_exchange(halo_, me.team(), described_[from].data(), fields_));
        sweep_all(me, from);
    }

    std::array<std::vector<hy_field>, 2> described_;
    hy_halo *halo_ = nullptr;
};

// A step needs the ghosts of one round, and contributes to the next. The rounds take turns on a halo's local clones.
class Needing : public Sweep {
public:
    Needing(Session &session, const Pattern &pattern, int fields, int steps, int clones)
        : Sweep(pattern, fields, session.rank, steps), described_{arrays_[0]->describe(), arrays_[1]->describe()},
          halos_(clones), thickness_(std::max<int64_t>(1, slab_cells / (cells_ * cells_))) {
        HY_CHECK(hy_halo_from_grid(session.context, session.comm, &grid_, nullptr, halos_.data()));
        for (int k = 1; k < clones; ++k)
            HY_CHECK(hy_halo_local_clone(halos_[0], k, &halos_[k]));
    }
    Needing(const Needing &) = delete;
    Needing &operator=(const Needing &) = delete;
    ~Needing() override { HY_CHECK(hy_halo_destroy(halos_[0])); }

protected:
    hy_halo *halo_of(int64_t round) const { return halos_[round % halos_.size()]; }

    void open(int64_t round, hy_team team) const {
        HY_CHECK(hy_halo_open(halo_of(round), team, described_.at(round % 2).data(), fields_,
                              fields_ * cells_ * cells_ * cells_));
    }

    Choice choice_of(int64_t ended_round) const {
        Choice choice{};
        HY_CHECK(hy_halo_stats(halo_of(ended_round), &choice.stats));
        return choice;
    }

    void contribute_all(int64_t round) const {
        const hy_box cells{{0, 0, 0}, {cells_, cells_, cells_}};
        for (int f = 0; f < fields_; ++f)
            HY_CHECK(hy_halo_contribute_field(halo_of(round), f, &cells, nullptr));
    }

    // Calls `once` between the thread's first need and its first contribution.
    template <class Once>
    void sweep_slabs(Thread me, int64_t round, Once once) const {
        hy_halo *reading = halo_of(round), *filling = halo_of(round + 1);
        const Range planes = me.share(cells_);
        for (int f = 0; f < fields_; ++f) {
            for (int64_t first = planes.begin; first < planes.end; first += thickness_) {
                // The stencil reads the ghosts beside its own planes, and those beyond the first and the last.
                const int64_t last = std::min(first + thickness_, planes.end);
                const int64_t low = first == 0 ? -1 : first, high = last == cells_ ? last + 1 : last;
                const hy_box cells{{first, 0, 0}, {last - first, cells_, cells_}},
                    ghosts{{low, -1, -1}, {high - low, edge_, edge_}};
                HY_CHECK(hy_halo_need_field(reading, f, &ghosts, nullptr));
                sweep(static_cast<int>(round % 2), f, {first, last}, {0, cells_}, {0, cells_});
                if (f == 0 && first == planes.begin)
                    once();
                HY_CHECK(hy_halo_contribute_field(filling, f, &cells, nullptr));
            }
        }
    }

private:
    std::array<std::vector<hy_field>, 2> described_;
    std::vector<hy_halo *> halos_;
    int64_t thickness_;
};

// The whole team opens and ends each round.
class NeedingAsTeam final : public Needing {
public:
    NeedingAsTeam(Session &session, const Pattern &pattern, int fields, int steps)
        : Needing(session, pattern, fields, steps, 2) {
        open(0, hy_solo());
        contribute_all(0);
    }
    NeedingAsTeam(const NeedingAsTeam &) = delete;
    NeedingAsTeam &operator=(const NeedingAsTeam &) = delete;
    ~NeedingAsTeam() override { HY_CHECK(hy_halo_end(halo_of(0), hy_solo())); }

    Choice choice() override { return choice_of(1); }

private:
    void step(Thread me, int from) override {
        open(from + 1, me.team());
        sweep_slabs(me, from, [] {});
        HY_CHECK(hy_halo_end(halo_of(from), me.team()));
    }
};

// One thread ends and opens the rounds, a step away from those in use, so the team meets only in its needs.
class NeedingWithKeeper final : public Needing {
public:
    NeedingWithKeeper(Session &session, const Pattern &pattern, int fields, int steps)
        : Needing(session, pattern, fields, steps, 3), rounds_(session.threads) {
        open(0, hy_solo());
        open(1, hy_solo());
        contribute_all(0);
    }
    NeedingWithKeeper(const NeedingWithKeeper &) = delete;
    NeedingWithKeeper &operator=(const NeedingWithKeeper &) = delete;
    ~NeedingWithKeeper() override {
        const int64_t next = rounds_[0].next;
        contribute_all(next + 1);
        end_before(next + 2);
    }

    Choice choice() override {
        end_before(rounds_[0].next);
        return choice_of(rounds_[0].next + 2);
    }

private:
    struct alignas(128) Rounds {
        int64_t next = 0;
    };

    void end_before(int64_t round) {
        for (; ended_.next < round; ++ended_.next)
            HY_CHECK(hy_halo_end(halo_of(ended_.next), hy_team_of(0, 1)));
    }

    void step(Thread me, int) override {
        const int64_t round = rounds_[me.index].next++;
        sweep_slabs(me, round, [&] {
            if (me.index != (me.size - 1) / 2) // the first thread and the last have a whole face each to copy
                return;
            end_before(round);
            open(round + 2, hy_team_of(0, 1));
        });
    }

    std::vector<Rounds> rounds_; // that each thread has swept
    Rounds ended_;
};

struct NoWorkload final : Workload {
    void rewrite(Thread, int64_t) override {}
    bool verify(int64_t) override { return false; }
};

void race_steps(Session &session, const std::string &name, const Pattern &pattern, int fields) {
    // The ranks start a round together, which lets one step's messages arrive off the clock. So it has several.
    const int steps = 2 * static_cast<int>(std::clamp<int64_t>((1 << 21) / (pattern.points * fields), 1, 8));
    Case what{name, pattern.sent_points() * fields * int64_t{sizeof(double)}, session.threads, 1.0};
    what.calls = steps;
    what.tunes = false;
    NoWorkload none;
    Race race(session, what, none);
    race.enter({"halyard", Role::halyard}, [&]() -> std::unique_ptr<Method> {
        // A keeper must have a plane of its own, in a team whose threads may all call MPI.
        if (session.threads <= pattern.grid->box.count[0] && (session.threads == 1 || session.survey.main_thread == 0))
            return std::make_unique<NeedingWithKeeper>(session, pattern, fields, steps);
        return std::make_unique<NeedingAsTeam>(session, pattern, fields, steps);
    });
    race.enter({"halyard-team", Role::halyard},
               [&] { return std::make_unique<NeedingAsTeam>(session, pattern, fields, steps); });
    race.enter({"halyard-exchange", Role::halyard},
               [&] { return std::make_unique<Exchanging>(session, pattern, fields, steps); });
    race.enter({"blocking"}, [&] { return std::make_unique<ByHand>(session, pattern, fields, steps, false); });
    race.enter({"overlap"}, [&] { return std::make_unique<ByHand>(session, pattern, fields, steps, true); });
    race.enter({"sweep", Role::reference},
               [&] { return std::make_unique<SweepAlone>(pattern, fields, session.rank, steps); });
    race.run();
}

} // namespace

void run_step(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    line.finish(
        "Times whole steps of a 7-point stencil on a periodic 3D decomposition. In case cube-32x5 each rank has\n"
        "32^3 cells of 5 fields.");

    Session session(ctx, settings);
    std::array<int, 3> parts{};
    check(MPI_Dims_create(session.ranks, 3, parts.data()));
    for (const int fields : {1, 5})
        for (const int64_t cells : {16, 32, 64, 128})
            if (const std::string name = "cube-" + std::to_string(cells) + "x" + std::to_string(fields);
                session.wants_case(name))
                race_steps(session, name, decomposition_pattern(session.rank, parts, cells, 1, false), fields);
    session.close();
}

} // namespace bench
