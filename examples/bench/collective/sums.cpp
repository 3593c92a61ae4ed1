// The cases that end in one double: a sum of the threads' values, and a dot product.
#include "collective/methods.hpp"
#include "core/reduction.hpp"

#include <cmath>

namespace bench {
namespace {

struct Partials final : Workload {
    struct alignas(128) Slot {
        double mine = 0, total = 0;
    };

    const Session &session;
    std::vector<Slot> slots;

    explicit Partials(const Session &of) : session(of), slots(of.threads) {}

    void rewrite(Thread me, int64_t step) override { slots[me.index].mine = stamp(session.rank, me.index, step); }

    bool verify(int64_t step) override {
        double sum = 0;
        for (int rank = 0; rank < session.ranks; ++rank)
            for (int thread = 0; thread < session.threads; ++thread)
                sum += stamp(rank, thread, step);
        return std::all_of(slots.begin(), slots.end(), [&](const Slot &slot) { return slot.total == sum; });
    }
};

// What `omp for reduction` does at the end of a loop, and then MPI. The clause needs a variable that is shared.
double reduce_with_openmp(Thread me, double mine, MPI_Comm comm) {
    static double of_rank = 0, of_all = 0;
#pragma omp for schedule(static, 1) reduction(+ : of_rank)
    for (int thread = 0; thread < me.size; ++thread)
        of_rank += mine;
    if (me.master()) {
        check(MPI_Allreduce(&of_rank, &of_all, 1, MPI_DOUBLE, MPI_SUM, comm));
        of_rank = 0;
    }
    me.barrier();
    return of_all;
}

// Random mantissas and signs, over twenty binades. The second half of each rank's terms cancels the first, and the
// one left over changes with the step: only an exact sum finds precisely that.
struct Vectors final : Workload {
    Session &session;
    int64_t points;
    std::shared_ptr<double> x, y;
    double result = 0, tolerance = 0;

    Vectors(Session &of, int64_t terms)
        : session(of), points(terms / of.ranks / 2 * 2 + 1), x(allocate_doubles(of, points)),
          y(allocate_doubles(of, points)) {
        fill(x.get(), 0, 1);
        fill(y.get(), points, -1);
    }

    void fill(double *to, int64_t seed, double mirror) const {
        const int64_t half = points / 2;
        std::vector<double> values(points, 1.0);
        for (int64_t i = 0; i < half; ++i) {
            const uint64_t bits = example::scramble(seed + i);
            values[i] = static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-72 * (1U << (bits % 10));
            values[half + i] = mirror * values[i];
        }
        put(to, values.data(), points);
    }

    void put(double *to, const double *from, int64_t count) const {
        if (!session.device) {
            std::copy_n(from, count, to);
            return;
        }
        session.device->copy(to, from, count * sizeof(double));
        session.device->finish();
    }

    // Below 1, so that rounding errors are not absorbed.
    static double last_term(int rank, int64_t step) { return stamp(rank, 0, step) * 0x1p-32; }

    void rewrite(Thread me, int64_t step) override {
        const double last = last_term(session.rank, step);
        if (me.master())
            put(x.get() + points - 1, &last, 1);
    }

    bool verify(int64_t step) override {
        double sum = 0;
        for (int rank = 0; rank < session.ranks; ++rank)
            sum += last_term(rank, step);
        return std::abs(result - sum) <= tolerance;
    }
};

// Enough accumulators that memory sets the pace, not the latency of an addition.
double plain_dot(const double *x, const double *y, Range range) {
    constexpr int lanes = 16;
    std::array<double, lanes> sums{};
    int64_t i = range.begin;
    for (; i + lanes <= range.end; i += lanes)
        for (int lane = 0; lane < lanes; ++lane)
            sums[lane] += x[i + lane] * y[i + lane];
    double sum = 0;
    for (; i < range.end; ++i)
        sum += x[i] * y[i];
    for (const double part : sums)
        sum += part;
    return sum;
}

} // namespace

void race_one_sum(Session &session, const Case &what) {
    Partials partials(session);
    Race race(session, what, partials);
    enter_halyard(race, session, [&](hy_collective *collective, Thread me) {
        auto &[mine, total] = partials.slots[me.index];
        HY_CHECK(hy_allreduce_partials(collective, me.team(), &mine, &total, 1, HY_F64, HY_SUM));
    });
    if (session.threads > 1)
        race.enter({"omp-reduction"}, [&] {
            return method_of([&](Thread me) {
                auto &[mine, total] = partials.slots[me.index];
                total = reduce_with_openmp(me, mine, session.comm);
            });
        });
    race.enter({"mpi"}, [&] {
        return method_of([&, sum = SlotSum<1>(session.comm, session.threads)](Thread me) mutable {
            auto &[mine, total] = partials.slots[me.index];
            total = sum(me, {mine})[0];
        });
    });
    race.run();
}

void race_exact_dot(Session &session, Case what, int64_t terms) {
    Vectors vectors(session, terms);
    const hy_field x = field_in(session, vectors.x.get(), vectors.points);
    const hy_field y = field_in(session, vectors.y.get(), vectors.points);
    const auto keep = [&](Thread me, double result, double tolerance) {
        if (me.master()) {
            vectors.result = result;
            vectors.tolerance = tolerance;
        }
    };

    what.bytes = 2 * vectors.points * int64_t{sizeof(double)};
    Race race(session, what, vectors);
    enter_halyard(race, session, [&](hy_collective *collective, Thread me) {
        double result = 0;
        HY_CHECK(hy_exact_dot(collective, me.team(), &x, &y, &result));
        keep(me, result, 0);
    });
    race.enter({"plain-dot", Role::reference}, [&] {
        return method_of([&, sum = SlotSum<1>(session.comm, session.threads)](Thread me) mutable {
            const double *a = vectors.x.get(), *b = vectors.y.get();
            const double mine =
                session.device ? session.device->dot(a, b, vectors.points) : plain_dot(a, b, me.share(vectors.points));
            keep(me, sum(me, {mine})[0], 1e-12 + 1e-14 * static_cast<double>(terms));
        });
    });
    race.run();
}

} // namespace bench
