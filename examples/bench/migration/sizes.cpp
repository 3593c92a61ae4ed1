// halyard-bench sizes: an exchange of points of varying size, with the same sizes in every round and with new ones.
#include "benchmarks.hpp"
#include "core/race.hpp"

#include <halyard/halo.h>

#include <numeric>

namespace bench {
namespace {

// Every other owned point goes to the next rank. The ghosts follow the owned points.
class Rows final : public Method, public Workload {
public:
    Rows(const Session &session, int64_t points, int mean, bool changes)
        : points_(points), mean_(mean), changes_(changes),
          previous_((session.rank + session.ranks - 1) % session.ranks), rank_(session.rank), sizes_(3 * points),
          offsets_(3 * points + 1), values_(3 * points * 2 * mean) {
        std::vector<int64_t> sent(points);
        for (int64_t k = 0; k < points; ++k)
            sent[k] = 2 * k;
        const hy_link link = hy_link_64((session.rank + 1) % session.ranks, sent.data(), points);
        HY_CHECK(hy_halo_from_sends(session.context, session.comm, &link, 1, 2 * points, nullptr, &halo_));
    }
    Rows(const Rows &) = delete;
    Rows &operator=(const Rows &) = delete;
    ~Rows() override { HY_CHECK(hy_halo_destroy(halo_)); }

    Workload &workload(Workload &) override { return *this; }

    void rewrite(Thread me, int64_t step) override {
        if (!me.master())
            return;
        for (int64_t point = 0; point < 2 * points_; ++point)
            sizes_[point] = size_of(point, step);
        for (int64_t ghost = 0; ghost < points_ && !changes_; ++ghost)
            sizes_[2 * points_ + ghost] = sizes_[2 * ghost];
        std::partial_sum(sizes_.begin(), sizes_.end(), offsets_.begin() + 1);
        std::iota(values_.begin(), values_.begin() + offsets_[2 * points_], stamp(rank_, 0, step));
    }

    void run(Thread me) override {
        if (changes_) {
            const hy_field sizes = hy_field_of(sizes_.data(), HY_I64, 3 * points_);
            HY_CHECK(hy_halo_exchange(halo_, me.team(), &sizes, 1));
            for (int64_t point = 2 * points_; point < 3 * points_ && me.master(); ++point)
                offsets_[point + 1] = offsets_[point] + sizes_[point];
            me.barrier();
        }
        hy_field field = hy_field_of(values_.data(), HY_F64, 3 * points_);
        field.values = static_cast<int64_t>(values_.size());
        field.offsets = offsets_.data();
        HY_CHECK(hy_halo_exchange(halo_, me.team(), &field, 1));
    }

    bool verify(int64_t step) override {
        bool right = true;
        for (int64_t ghost = 0; ghost < points_; ++ghost)
            for (int64_t k = 0; k < size_of(2 * ghost, step); ++k)
                right &= values_[offsets_[2 * points_ + ghost] + k] ==
                         stamp(previous_, 0, step) + static_cast<double>(offsets_[2 * ghost] + k);
        return right;
    }

private:
    int64_t size_of(int64_t point, int64_t step) const {
        return example::random_below(2 * mean_ + 1, (changes_ ? step << 32 : 0) | point);
    }

    int64_t points_;
    int mean_;
    bool changes_;
    int previous_, rank_;
    std::vector<int64_t> sizes_, offsets_;
    std::vector<double> values_;
    hy_halo *halo_ = nullptr;
};

} // namespace

void run_sizes(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    line.finish(
        "Times a round in which all sizes are new and are exchanged first (halyard), against one in which they\n"
        "stay (halyard-steady). The case 100-of-8 sends 100 points of 0 to 16 doubles.");

    Session session(ctx, settings);
    for (const int64_t points : {100, 10000, 100000}) {
        for (const int mean : {8, 64}) {
            const std::string name = std::to_string(points) + "-of-" + std::to_string(mean);
            if (!session.wants_case(name))
                continue;
            Rows unused(session, 0, mean, false);
            Race race(session, {name, points * mean * 8, session.threads, 0.4, 0.4, false}, unused);
            race.enter({"halyard", Role::halyard}, [&] { return std::make_unique<Rows>(session, points, mean, true); });
            race.enter({"halyard-steady"}, [&] { return std::make_unique<Rows>(session, points, mean, false); });
            race.run();
        }
    }
    session.close();
}

} // namespace bench
