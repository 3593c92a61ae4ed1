/* The members of halyard::Halo. */
#ifndef HALYARD_DETAIL_KOKKOS_HALO_HPP
#define HALYARD_DETAIL_KOKKOS_HALO_HPP

#include "fields.hpp"

#include <algorithm>

namespace halyard {
namespace detail {

inline std::vector<hy_link> links_of(const std::vector<Link> &links) {
    std::vector<hy_link> result;
    result.reserve(links.size());
    for (const Link &link : links) {
        const hy_ids ids = link.indices.ids();
        result.push_back(ids.list ? hy_link_64(link.peer, ids.list, ids.count)
                                  : hy_link_range(link.peer, ids.first, ids.count));
    }
    return result;
}

template <class Create>
Handle<hy_halo> create_halo(const std::shared_ptr<State> &state, Create create) {
    hy_halo *halo = nullptr;
    check(state.get(), create(with_device(alive(state)), &halo));
    return {halo, Release(state)};
}

} // namespace detail

inline Halo Halo::from_links(const Context &context, MPI_Comm comm, const std::vector<Link> &sends,
                             const std::vector<Link> &recvs, const hy_options *options) {
    const std::vector<hy_link> out = detail::links_of(sends), in = detail::links_of(recvs);
    Halo halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_links(ctx, comm, out.data(), static_cast<int>(out.size()), in.data(),
                                  static_cast<int>(in.size()), options, made);
    }));
    halo.send_links_ = sends.size();
    return halo;
}

inline Halo Halo::from_ids(const Context &context, MPI_Comm comm, const Indices &owned, const Indices &ghosts,
                           int64_t first_ghost, const hy_options *options) {
    return Halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_ids(ctx, comm, owned.ids(), ghosts.ids(), first_ghost, options, made);
    }));
}

inline Halo Halo::from_shared_ids(const Context &context, MPI_Comm comm, const Indices &ids,
                                  const hy_options *options) {
    return Halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_shared_ids(ctx, comm, ids.ids(), options, made);
    }));
}

inline Halo Halo::from_grid(const Context &context, MPI_Comm comm, const hy_grid &grid, const hy_options *options) {
    Halo halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_grid(ctx, comm, &grid, options, made);
    }));
    halo.frame_.grid = true;
    halo.frame_.axes = grid.dims;
    const bool empty = std::count(grid.box.count, grid.box.count + grid.dims, 0) > 0;
    for (int a = 0; a < grid.dims; a++) {
        halo.frame_.low[a] = grid.low[a];
        halo.frame_.cells[a] = empty ? 0 : grid.low[a] + grid.box.count[a] + grid.high[a];
    }
    return halo;
}

inline Halo Halo::clone(const hy_options *options) const {
    Halo halo(detail::create_halo(handle_.state(),
                                  [&](hy_context *, hy_halo **made) { return hy_halo_clone(get(), options, made); }));
    halo.frame_ = frame_;
    halo.send_links_ = send_links_;
    return halo;
}

inline Halo &Halo::local_clone(int k) {
    hy_halo *made = nullptr;
    if (handle_.get_deleter().borrowed)
        throw Error(HY_ERR_ARGUMENT, "halyard: this is a local clone; ask the halo that it was made from");
    detail::check(handle_, hy_halo_local_clone(get(), k, &made));
    if (k == 0)
        return *this;
    std::shared_ptr<void> &kept = handle_.get_deleter().clones[k];
    if (!kept) {
        detail::Release release(handle_.state());
        release.borrowed = true;
        Halo clone({made, std::move(release)});
        clone.frame_ = frame_;
        clone.send_links_ = send_links_;
        kept = std::make_shared<Halo>(std::move(clone));
    }
    return *static_cast<Halo *>(kept.get());
}

/* Fills fields_, whose storage is kept from round to round, and returns their number. */
template <detail::Writes writes, class Exec, class... Views>
int Halo::bind(const Exec &exec, const Views &...views) {
    static_assert(sizeof...(Views) > 0, "Pass an execution space, then at least one View");
    fields_.clear();
    (detail::append<writes>(fields_, detail::alive(handle_.state()), exec, frame_, views), ...);
    handle_.team() = detail::team_of(exec);
    return static_cast<int>(fields_.size());
}

template <class Exec, class... Views>
void Halo::exchange(const Exec &exec, const Views &...views) {
    const int count = bind<detail::Writes::ghosts>(exec, views...);
    detail::check(handle_, hy_halo_exchange(get(), handle_.team(), fields_.data(), count));
}

template <class Exec, class... Views>
void Halo::begin(const Exec &exec, const Views &...views) {
    const int count = bind<detail::Writes::ghosts>(exec, views...);
    detail::check_begun(handle_, hy_halo_begin(get(), handle_.team(), fields_.data(), count), hy_halo_end, views...);
}

inline bool Halo::test() {
    int done = 0;
    detail::check(handle_, hy_halo_test(get(), &done));
    return done != 0;
}

inline void Halo::end() {
    detail::check_ended(handle_, hy_halo_end(get(), handle_.team()));
}

template <class Exec, class... Views>
void Halo::accumulate(const Exec &exec, hy_op op, const Views &...views) {
    const int count = bind<detail::Writes::owners>(exec, views...);
    detail::check(handle_, hy_halo_accumulate(get(), handle_.team(), fields_.data(), count, op));
}

template <class Exec, class... Views>
void Halo::accumulate_begin(const Exec &exec, hy_op op, const Views &...views) {
    const int count = bind<detail::Writes::owners>(exec, views...);
    detail::check_begun(handle_, hy_halo_accumulate_begin(get(), handle_.team(), fields_.data(), count, op),
                        hy_halo_end, views...);
}

template <class Exec, class... Views>
void Halo::assemble(const Exec &exec, hy_op op, const Views &...views) {
    const int count = bind<detail::Writes::owners>(exec, views...);
    detail::check(handle_, hy_halo_assemble(get(), handle_.team(), fields_.data(), count, op));
}

template <class Exec, class... Views>
void Halo::open(const Exec &exec, int64_t total, const Views &...views) {
    const int count = bind<detail::Writes::ghosts>(exec, views...);
    detail::check_begun(handle_, hy_halo_open(get(), handle_.team(), fields_.data(), count, total), hy_halo_end,
                        views...);
}

template <class Exec>
void Halo::contribute(const Exec &exec, int64_t first, int64_t count) {
    detail::check(handle_, hy_halo_contribute(get(), first, count, detail::stream_of(exec)));
}

template <class Exec>
void Halo::contribute(const Exec &exec, const hy_box &box) {
    detail::check(handle_, hy_halo_contribute_box(get(), &box, detail::stream_of(exec)));
}

template <class Exec>
void Halo::need(const Exec &exec, int64_t first, int64_t count) {
    detail::check(handle_, hy_halo_need(get(), first, count, detail::stream_of(exec)));
}

template <class Exec>
void Halo::need(const Exec &exec, const hy_box &box) {
    detail::check(handle_, hy_halo_need_box(get(), &box, detail::stream_of(exec)));
}

template <class T, class Exec>
void Halo::open_buffers(const Exec &exec, const std::vector<int64_t> &capacities, int64_t total) {
    const hy_field like = detail::field_like<T>(detail::alive(handle_.state()), exec, 0);
    if (capacities.size() != send_links_)
        throw Error(HY_ERR_ARGUMENT, "halyard: " + std::to_string(capacities.size()) + " capacities for " +
                                         std::to_string(send_links_) + " send links of from_links; give one for each");
    handle_.team() = detail::team_of(exec);
    detail::check_begun(handle_, hy_halo_open_buffers(get(), handle_.team(), &like, capacities.data(), total),
                        hy_halo_end);
}

template <class T, class Exec>
auto Halo::send_buffer(const Exec &, int link) {
    hy_buffer buffer{};
    detail::check(handle_, hy_halo_send_buffer(get(), link, &buffer));
    return detail::lent_view<T, Exec>(buffer, buffer.capacity);
}

inline void Halo::set_count(int link, int64_t count) {
    detail::check(handle_, hy_halo_set_count(get(), link, count));
}

template <class T, class Exec>
auto Halo::received(const Exec &, int link) {
    hy_buffer buffer{};
    detail::check(handle_, hy_halo_received(get(), link, &buffer));
    return detail::lent_view<const T, Exec>(buffer, buffer.count);
}

inline hy_stats Halo::stats() const {
    hy_stats stats{};
    detail::check(handle_, hy_halo_stats(get(), &stats));
    return stats;
}

} // namespace halyard

#endif
