// halyard-bench migrate: particles with a position, a velocity and an id go to the neighbours in a ring, or stay.
#include "benchmarks.hpp"
#include "core/race.hpp"

#include <halyard/halo.h>

#include <cstring>
#include <numeric>

namespace bench {
namespace {

constexpr int numbers = 7; // of a particle

// One array of whole particles, or one for each of their three parts.
std::vector<int> widths_of(bool apart) {
    return apart ? std::vector<int>{3, 3, 1} : std::vector<int>{numbers};
}

class Particles final : public Workload {
public:
    Particles(const Session &session, int64_t items, int percent_leaving, bool apart)
        : count(items), widths(widths_of(apart)), rank_(session.rank), ranks_(session.ranks),
          percent_(percent_leaving) {
        for (const int width : widths)
            arrays.emplace_back(count * width);
        for (int64_t item = 0; item < count; ++item)
            destinations.push_back(destination(rank_, item));
    }

    void rewrite(Thread me, int64_t step) override {
        const Range mine = me.share(count);
        for (size_t f = 0; f < arrays.size(); ++f) {
            const double base = stamp(rank_, static_cast<int>(f), step);
            for (int64_t k = mine.begin * widths[f]; k < mine.end * widths[f]; ++k)
                arrays[f][k] = base + static_cast<double>(k);
        }
    }

    bool verify(int64_t step) override {
        int64_t next = 0;
        bool right = true;
        for (int sender = 0; sender < ranks_; ++sender) {
            for (int64_t item = 0; item < count; ++item) {
                if (destination(sender, item) != rank_ || next++ >= arrived_count)
                    continue;
                for (size_t f = 0; f < arrays.size(); ++f)
                    for (int64_t c = 0, width = widths[f]; c < width; ++c)
                        right &= arrived[f][(next - 1) * width + c] ==
                                 stamp(sender, static_cast<int>(f), step) + static_cast<double>(item * width + c);
            }
        }
        return right && next == arrived_count;
    }

    const int64_t count;
    const std::vector<int> widths;
    std::vector<std::vector<double>> arrays;
    std::vector<int> destinations;
    // Set by the method that ran last.
    std::array<const double *, 3> arrived{};
    int64_t arrived_count = 0;

private:
    int destination(int sender, int64_t item) const {
        const int64_t lot = example::random_below(200, item * ranks_ + sender);
        return lot / 2 >= percent_ ? sender : (sender + (lot % 2 == 0 ? 1 : ranks_ - 1)) % ranks_;
    }

    int rank_, ranks_, percent_;
};

class HalyardMigration final : public Method {
public:
    HalyardMigration(const Session &session, Particles &particles, const hy_options &options, hy_reach reach)
        : particles_(particles), reach_(reach) {
        const hy_link next = hy_link_range((session.rank + 1) % session.ranks, 0, 0);
        HY_CHECK(hy_halo_from_sends(session.context, session.comm, &next, 1, 0, &options, &halo_));
        for (size_t f = 0; f < particles.arrays.size(); ++f)
            fields_.emplace_back(hy_field_of(particles.arrays[f].data(), HY_F64, particles.count)).components =
                particles.widths[f];
    }
    HalyardMigration(const HalyardMigration &) = delete;
    HalyardMigration &operator=(const HalyardMigration &) = delete;
    ~HalyardMigration() override { HY_CHECK(hy_halo_destroy(halo_)); }

    void run(Thread me) override {
        HY_CHECK(hy_halo_migrate(halo_, me.team(), fields_.data(), static_cast<int>(fields_.size()),
                                 particles_.destinations.data(), reach_));
        if (!me.master())
            return;
        hy_arrivals arrivals{};
        HY_CHECK(hy_halo_arrivals(halo_, &arrivals));
        particles_.arrived_count = arrivals.count;
        for (int f = 0; f < arrivals.nfields; ++f)
            particles_.arrived[f] = static_cast<const double *>(arrivals.fields[f].data);
    }

private:
    Particles &particles_;
    hy_reach reach_;
    hy_halo *halo_ = nullptr;
    std::vector<hy_field> fields_;
};

// Counts first, then the data: with the two neighbours, or by MPI_Alltoall and MPI_Alltoallv. Particles travel whole.
// Those that stay go straight to their place, and so do whole particles that arrive.
template <bool apart>
class MigrationByHand final : public Method {
public:
    MigrationByHand(const Session &session, Particles &particles, bool collective)
        : particles_(particles), comm_(session.comm), rank_(session.rank), collective_(collective),
          packed_(particles.count * numbers), cursors_(session.ranks) {
        for (std::vector<int> *list : {&sent_, &received_, &send_starts_, &receive_starts_})
            list->resize(session.ranks + 1);
        for (int peer = 0; peer < session.ranks; ++peer)
            if (peer != rank_ && (peer == (rank_ + 1) % session.ranks || rank_ == (peer + 1) % session.ranks))
                neighbours_.push_back(peer);
    }

    void run(Thread me) override {
        if (me.master()) {
            exchange_counts();
            pack();
            exchange_data();
            for (const int peer : neighbours_)
                for (int k = receive_starts_[peer]; apart && k < receive_starts_[peer + 1]; k += numbers)
                    scatter(&landed_[k], k / numbers);
            for (size_t f = 0; f < particles_.widths.size(); ++f)
                particles_.arrived[f] = apart ? parts_[f].data() : landed_.data();
        }
        me.barrier();
    }

private:
    void exchange_counts() {
        std::fill(sent_.begin(), sent_.end(), 0);
        for (const int destination : particles_.destinations)
            sent_[destination] += numbers;
        received_[rank_] = sent_[rank_];
        if (collective_)
            check(MPI_Alltoall(sent_.data(), 1, MPI_INT, received_.data(), 1, MPI_INT, comm_));
        else
            with_neighbours([&](int peer, MPI_Request *requests) {
                check(MPI_Irecv(&received_[peer], 1, MPI_INT, peer, 0, comm_, &requests[0]));
                check(MPI_Isend(&sent_[peer], 1, MPI_INT, peer, 0, comm_, &requests[1]));
            });
        std::exclusive_scan(sent_.begin(), sent_.end(), send_starts_.begin(), 0);
        std::exclusive_scan(received_.begin(), received_.end(), receive_starts_.begin(), 0);
        particles_.arrived_count = receive_starts_.back() / numbers;
        landed_.resize(std::max<size_t>(landed_.size(), receive_starts_.back()));
        for (size_t f = 0; apart && f < parts_.size(); ++f)
            parts_[f].resize(landed_.size() / numbers * particles_.widths[f]);
    }

    void pack() {
        for (size_t peer = 0; peer < cursors_.size(); ++peer)
            cursors_[peer] = packed_.data() + send_starts_[peer];
        cursors_[rank_] = landed_.data() + receive_starts_[rank_];
        const std::vector<std::vector<double>> &from = particles_.arrays;
        for (int64_t item = 0, staying = receive_starts_[rank_] / numbers; item < particles_.count; ++item) {
            const int destination = particles_.destinations[item];
            std::array<double, numbers> whole{};
            std::memcpy(whole.data(), &from[0][item * (apart ? 3 : numbers)], (apart ? 3 : numbers) * sizeof(double));
            if constexpr (apart) {
                std::memcpy(&whole[3], &from[1][item * 3], 3 * sizeof(double));
                whole[6] = from[2][item];
            }
            if (apart && destination == rank_)
                scatter(whole.data(), staying++);
            else
                std::memcpy(std::exchange(cursors_[destination], cursors_[destination] + numbers), whole.data(),
                            sizeof whole);
        }
    }

    void scatter(const double *whole, int64_t place) {
        std::memcpy(&parts_[0][place * 3], whole, 3 * sizeof(double));
        std::memcpy(&parts_[1][place * 3], whole + 3, 3 * sizeof(double));
        parts_[2][place] = whole[6];
    }

    void exchange_data() {
        sent_[rank_] = received_[rank_] = 0;
        if (collective_)
            check(MPI_Alltoallv(packed_.data(), sent_.data(), send_starts_.data(), MPI_DOUBLE, landed_.data(),
                                received_.data(), receive_starts_.data(), MPI_DOUBLE, comm_));
        else
            with_neighbours([&](int peer, MPI_Request *requests) {
                check(MPI_Irecv(landed_.data() + receive_starts_[peer], received_[peer], MPI_DOUBLE, peer, 1, comm_,
                                &requests[0]));
                check(MPI_Isend(packed_.data() + send_starts_[peer], sent_[peer], MPI_DOUBLE, peer, 1, comm_,
                                &requests[1]));
            });
    }

    template <class Post>
    void with_neighbours(Post post) {
        std::array<MPI_Request, 4> requests{};
        for (size_t k = 0; k < neighbours_.size(); ++k)
            post(neighbours_[k], &requests[2 * k]);
        check(MPI_Waitall(2 * static_cast<int>(neighbours_.size()), requests.data(), MPI_STATUSES_IGNORE));
    }

    Particles &particles_;
    MPI_Comm comm_;
    int rank_;
    bool collective_;
    std::vector<double> packed_, landed_;
    std::array<std::vector<double>, 3> parts_;
    std::vector<double *> cursors_;
    std::vector<int> neighbours_, sent_, received_, send_starts_, receive_starts_;
};

template <bool apart>
void race_migrations(Session &session, int64_t items, int percent) {
    const std::string name = std::to_string(items) + "-p" + std::to_string(percent) + (apart ? "x3" : "x1");
    if (!session.wants_case(name))
        return;
    Particles particles(session, items, percent, apart);
    Race race(session, {name, items * numbers * 8 * percent / 100, session.threads, 0.4, 0.4, false}, particles);
    for (const Variant &variant : session.variants())
        race.enter(variant.label, [&] {
            return std::make_unique<HalyardMigration>(session, particles, variant.options, HY_NEIGHBOURS);
        });
    race.enter({"halyard-any", Role::halyard}, [&] {
        return std::make_unique<HalyardMigration>(session, particles, hy_options_default(), HY_ANY_RANK);
    });
    race.enter({"neighbours"}, [&] { return std::make_unique<MigrationByHand<apart>>(session, particles, false); });
    race.enter({"alltoallv"}, [&] { return std::make_unique<MigrationByHand<apart>>(session, particles, true); });
    race.run();
}

} // namespace

void run_migrate(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    line.finish("Times the migration of particles of 56 bytes. In the case 1000-p10x3, a rank has 1000 of them in 3\n"
                "arrays, and 10 percent leave.");

    Session session(ctx, settings);
    for (int64_t items = 10; items <= 1000000; items *= 10) {
        for (const int percent : {10, 100}) {
            race_migrations<false>(session, items, percent);
            race_migrations<true>(session, items, percent);
        }
    }
    session.close();
}

} // namespace bench
