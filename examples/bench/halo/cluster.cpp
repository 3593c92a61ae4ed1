// The line-up of a case of `halyard-bench cluster`.
#include "halo/methods.hpp"

#include <algorithm>

namespace bench {
namespace {

std::vector<Link> links_where(const std::vector<Link> &links, int rank, bool to_self) {
    std::vector<Link> chosen;
    std::copy_if(links.begin(), links.end(), std::back_inserter(chosen),
                 [&](const Link &link) { return (link.peer == rank) == to_self; });
    return chosen;
}

// This thread's share of the planes of a box, copied to a box of the same shape.
void copy_box(double *field, const Region &to, const Region &from, Thread me) {
    const Range planes = me.share(to.shape[0]);
    for (int64_t plane = planes.begin; plane < planes.end; ++plane)
        for (int64_t row = 0; row < to.shape[1]; ++row) {
            double *start = field + (plane * to.edge + row) * to.edge;
            for (int64_t k = 0; k < to.shape[2]; ++k)
                start[to.first + k] = start[from.first + k];
        }
}

// A rank is its own neighbour along an axis that is not split. A careful code copies those ghosts, and sends the rest.
class CopyThenSend final : public Method {
public:
    CopyThenSend(const Fields &fields, int rank, std::unique_ptr<Method> sending)
        : fields_(fields), own_(links_where(fields.pattern.recvs, rank, true)), sending_(std::move(sending)) {}

    void run(Thread me) override {
        for (const Link &link : own_)
            for (int f = 0; f < fields_.count; ++f)
                copy_box(fields_.field(f), link.region, link.source, me);
        sending_->run(me); // ends with a barrier
    }

private:
    const Fields &fields_;
    std::vector<Link> own_;
    std::unique_ptr<Method> sending_;
};

} // namespace

Pattern remote_links(const Pattern &pattern, int rank) {
    return {pattern.points, links_where(pattern.sends, rank, false), links_where(pattern.recvs, rank, false), {}};
}

std::unique_ptr<Method> make_copy_then_send(const Fields &fields, int rank, std::unique_ptr<Method> sending) {
    return std::make_unique<CopyThenSend>(fields, rank, std::move(sending));
}

void race_on_cluster(Session &session, const Case &what, const Pattern &pattern, int count) {
    HostFields fields(pattern, count, session.rank);
    const Exchange exchange{session, fields, nullptr, what.threads};
    const Pattern remote = remote_links(pattern, session.rank);
    Race race(session, what, fields);
    const auto by_hand = [&](const char *name, const auto &make) {
        race.enter({name}, [&] { return make_copy_then_send(fields, session.rank, make()); });
    };

    race.enter({"halyard", Role::halyard},
               [&] { return std::make_unique<HalyardHalo>(session, fields, hy_options_default()); });
    hy_options lockstep = hy_options_default();
    lockstep.lockstep = HY_ON;
    race.enter({"halyard-lockstep", Role::halyard},
               [&] { return std::make_unique<HalyardHalo>(session, fields, lockstep); });
    if (pattern.grid)
        by_hand("per-direction", [&] { return make_point_to_point(exchange, remote, Cut::per_link, false); });
    else if (count > 1)
        by_hand("split", [&] { return make_point_to_point(exchange, remote, Cut::per_link_and_field, false); });
    by_hand("per-peer", [&] { return make_point_to_point(exchange, remote, Cut::per_rank, false); });
    by_hand("persistent", [&] { return make_point_to_point(exchange, remote, Cut::per_rank, true); });
    by_hand("neighbor", [&] { return make_neighbourhood(exchange, remote); });
    enter_petsc_peers(race, exchange);
    race.run();
}

} // namespace bench
