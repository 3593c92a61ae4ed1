#include "halo/methods.hpp"

namespace bench {
namespace {

std::vector<hy_link> links_of(const std::vector<Link> &links) {
    std::vector<hy_link> out;
    out.reserve(links.size());
    for (const auto &[peer, region, source] : links)
        out.push_back(region.is_range() ? hy_link_range(peer, region.first, region.count)
                                        : hy_link_32(peer, region.list.data(), region.count));
    return out;
}

} // namespace

HalyardHalo::HalyardHalo(Session &session, const Fields &fields, const hy_options &options)
    : fields_(fields.describe()), first_peer_(fields.pattern.sends.empty() ? -1 : fields.pattern.sends[0].peer) {
    const Pattern &pattern = fields.pattern;
    if (pattern.grid) {
        HY_CHECK(hy_halo_from_grid(session.context, session.comm, &*pattern.grid, &options, &halo_));
    } else {
        const std::vector<hy_link> sends = links_of(pattern.sends), recvs = links_of(pattern.recvs);
        HY_CHECK(hy_halo_from_links(session.context, session.comm, sends.data(), static_cast<int>(sends.size()),
                                    recvs.data(), static_cast<int>(recvs.size()), &options, &halo_));
    }
}

HalyardHalo::~HalyardHalo() {
    HY_CHECK(hy_halo_destroy(halo_));
}

void HalyardHalo::run(Thread me) {
    HY_CHECK(hy_halo_exchange(halo_, me.team(), fields_.data(), static_cast<int>(fields_.size())));
}

Choice HalyardHalo::choice() {
    Choice choice{};
    if (first_peer_ >= 0)
        HY_CHECK(hy_halo_route(halo_, first_peer_, &choice.route));
    HY_CHECK(hy_halo_stats(halo_, &choice.stats));
    return choice;
}

} // namespace bench
