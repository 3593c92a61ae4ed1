// halyard-bench cg: the solver of halyard-cg, beside the same arithmetic on hand-written MPI and OpenMP.
#include "../cg/solver.hpp"
#include "benchmarks.hpp"
#include "core/race.hpp"
#include "core/reduction.hpp"
#include "halo/matrix.hpp"
#include "halo/packing.hpp"

namespace bench {
namespace {

using example::cg::Dots;
using example::cg::System;

// A round is the first iterations of a solve, so that the residual never vanishes.
constexpr int iterations = 10;

// Persistent requests, ghosts received in place, and the interior computed while they travel.
class HandWritten final : public Method {
public:
    HandWritten(const System &system, const Pattern &pattern, MPI_Comm comm, int threads, bool team_packs)
        : system_(system), team_packs_(team_packs), buffer_(pattern.sent_points()), sum_one_(comm, threads),
          sum_two_(comm, threads) {
        for (const Link &link : pattern.recvs)
            check(MPI_Recv_init(system.p.data() + link.region.first, static_cast<int>(link.region.count), MPI_DOUBLE,
                                link.peer, 0, comm, &requests_.emplace_back()));
        int64_t offset = 0;
        for (const Link &link : pattern.sends) {
            parts_.push_back({&link.region, system.p.data(), offset});
            check(MPI_Send_init(buffer_.data() + offset, static_cast<int>(link.region.count), MPI_DOUBLE, link.peer, 0,
                                comm, &requests_.emplace_back()));
            offset += link.region.count;
        }
    }
    HandWritten(const HandWritten &) = delete;
    HandWritten &operator=(const HandWritten &) = delete;
    ~HandWritten() override {
        for (MPI_Request &request : requests_)
            check(MPI_Request_free(&request));
    }

    void prepare(Thread me) override {
        system_.load_solution();
        multiply(me);
        const double rz = total_rz(me, system_.reset_residual());
        if (me.master())
            first_rz_ = rz;
        system_.turn(0);
    }

    void run(Thread me) override {
        double rz = first_rz_;
        for (int k = 0; k < iterations; ++k) {
            const double pq = sum_one_(me, {multiply(me)})[0];
            if (!(pq > 0))
                return;
            const double next = total_rz(me, system_.advance(rz / pq));
            system_.turn(next / rz);
            rz = next;
        }
    }

private:
    double total_rz(Thread me, Dots dots) { return sum_two_(me, {dots.rz, dots.rr})[0]; }

    double multiply(Thread me) {
        const int count = static_cast<int>(requests_.size());
        const Thread packer = team_packs_ ? me : Thread{};
        me.barrier();
        if (team_packs_ || me.master())
            for (const Part &part : parts_)
                move_part<Way::pack>(part, buffer_.data(), packer.share(part.region->count));
        packer.barrier();
        if (me.master() && count > 0)
            check(MPI_Startall(count, requests_.data()));
        const double interior = system_.multiply(system_.interior);
        if (me.master())
            check(MPI_Waitall(count, requests_.data(), MPI_STATUSES_IGNORE));
        me.barrier();
        return interior + system_.multiply(system_.boundary);
    }

    const System &system_;
    bool team_packs_;
    std::vector<double> buffer_;
    std::vector<Part> parts_;
    std::vector<MPI_Request> requests_;
    SlotSum<1> sum_one_;
    SlotSum<2> sum_two_;
    double first_rz_ = 0;
};

class OverHalyard final : public Method {
public:
    OverHalyard(Session &session, const System &system, const example::DistributedMatrix &matrix,
                const hy_options &options)
        : system_(system), solvers_(session.threads) {
        const hy_ids owned = hy_ids_list(matrix.owned.data(), example::length(matrix.owned));
        const hy_ids ghosts = hy_ids_list(matrix.ghosts.data(), example::length(matrix.ghosts));
        HY_CHECK(hy_halo_from_ids(session.context, session.comm, owned, ghosts, owned.count, &options, &halo_));
        HY_CHECK(hy_collective_create(session.context, session.comm, &options, &sums_));
    }
    OverHalyard(const OverHalyard &) = delete;
    OverHalyard &operator=(const OverHalyard &) = delete;
    ~OverHalyard() override {
        HY_CHECK(hy_collective_destroy(sums_));
        HY_CHECK(hy_halo_destroy(halo_));
    }

    void prepare(Thread me) override {
        auto &solver = solvers_[me.index];
        solver = std::make_unique<Padded>(Padded{{system_, halo_, sums_, me.team(), false}});
        solver->of_thread.restart();
    }

    void run(Thread me) override {
        for (int k = 0; k < iterations; ++k)
            if (solvers_[me.index]->of_thread.iterate() != example::cg::Breakdown::none)
                return;
    }

    Choice choice() override {
        Choice choice{};
        HY_CHECK(hy_collective_route(sums_, &choice.route));
        HY_CHECK(hy_halo_stats(halo_, &choice.stats));
        return choice;
    }

private:
    struct alignas(128) Padded {
        example::cg::Solver of_thread;
    };

    const System &system_;
    std::vector<std::unique_ptr<Padded>> solvers_;
    hy_halo *halo_ = nullptr;
    hy_collective *sums_ = nullptr;
};

// Every round starts from x = 0, and must reach the x of one thread that has the whole matrix.
class Solve final : public Workload {
public:
    Solve(const System &system, const example::DistributedMatrix &part, const example::DistributedMatrix &whole)
        : system_(system), part_(part) {
        const System serial(system.on, whole);
        const Pattern no_links;
        HandWritten solver(serial, no_links, MPI_COMM_SELF, 1, false);
        solver.prepare({});
        solver.run({});
        expected_.resize(whole.owned.size());
        for (size_t row = 0; row < whole.owned.size(); ++row) {
            const double value = expected_[whole.owned[row]] = serial.x.data()[row];
            tolerance_ = std::max(tolerance_, 1e-7 * std::abs(value));
        }
    }

    void rewrite(Thread, int64_t) override {
        for (const example::Range rows : {system_.interior, system_.boundary}) {
            const example::Range mine = example::my_share(rows);
            std::fill_n(system_.x.data() + mine.first, mine.size(), 0.0);
        }
    }

    bool verify(int64_t) override {
        for (size_t row = 0; row < part_.owned.size(); ++row)
            if (!(std::abs(system_.x.data()[row] - expected_[part_.owned[row]]) <= tolerance_))
                return false;
        return true;
    }

private:
    const System &system_;
    const example::DistributedMatrix &part_;
    std::vector<double> expected_; // by global id
    double tolerance_ = 0;
};

} // namespace

void run_cg(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    const example::MatrixSource source = example::matrix_options(line);
    line.finish("Times an iteration of halyard-cg's solver, and of the same on hand-written MPI and OpenMP.\n"
                "The one case has the matrix's name.");

    const example::Executor on(ctx, "host");
    const auto part = example::load_matrix(source, example::Need::symmetric_positive);
    const auto whole = example::load_matrix(source, example::Need::symmetric_positive, MPI_COMM_SELF);
    Session session(ctx, settings);
    if (const std::string name = matrix_name(source); session.wants_case(name)) {
        const System system(on, part);
        const Pattern pattern = matrix_pattern(part, session.comm);
        Solve solve(system, part, whole);
        const int64_t bytes = pattern.sent_points() * int64_t{sizeof(double)};
        Race race(session, {name, bytes, session.threads, 2, 1, true, iterations}, solve);
        for (const Variant &variant : session.variants())
            race.enter(variant.label,
                       [&] { return std::make_unique<OverHalyard>(session, system, part, variant.options); });
        const auto by_hand = [&](bool team_packs) {
            return std::make_unique<HandWritten>(system, pattern, session.comm, session.threads, team_packs);
        };
        race.enter({"master"}, [&] { return by_hand(false); });
        if (session.threads > 1)
            race.enter({"threads"}, [&] { return by_hand(true); });
        race.run();
    }
    session.close();
}

} // namespace bench
