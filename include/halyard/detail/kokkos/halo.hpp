/* The members of halyard::Halo. */
#ifndef HALYARD_DETAIL_KOKKOS_HALO_HPP
#define HALYARD_DETAIL_KOKKOS_HALO_HPP

#include "fields.hpp"

#include <tuple>

namespace halyard {
namespace detail {

inline std::vector<hy_link> links_of(const std::vector<Link> &links) {
    std::vector<hy_link> result;
    result.reserve(links.size());
    for (const Link &link : links) {
        const hy_ids ids = link.indices.ids();
        result.push_back(ids.list ? hy_link_64(link.peer, ids.list, ids.count)
                                  : hy_link_range(link.peer, ids.first, ids.count));
        result.back().layer = link.layer;
    }
    return result;
}

template <class Create>
Handle<hy_halo> create_halo(const std::shared_ptr<State> &state, Create create) {
    hy_halo *halo = nullptr;
    check(state.get(), create(with_device(alive(state)), &halo));
    return {halo, Release(state)};
}

inline Frame frame_of_blocks(const hy_grid &grid, std::vector<Frame> blocks) {
    blocks.resize(std::max<size_t>(blocks.size(), 1));
    for (Frame &block : blocks) {
        block.grid = true;
        block.axes = grid.dims;
    }
    Frame frame = blocks.front();
    frame.blocks = std::make_shared<const std::vector<Frame>>(std::move(blocks));
    return frame;
}

inline Frame frame_of_boxes(const hy_grid &grid, const std::vector<hy_box> &boxes) {
    std::vector<Frame> blocks(boxes.size());
    for (size_t k = 0; k < boxes.size(); k++) {
        const bool empty = std::count(boxes[k].count, boxes[k].count + grid.dims, 0) > 0;
        for (int a = 0; a < grid.dims; a++) {
            blocks[k].low[a] = grid.low[a];
            blocks[k].cells[a] = empty ? 0 : grid.low[a] + boxes[k].count[a] + grid.high[a];
        }
    }
    return frame_of_blocks(grid, std::move(blocks));
}

inline void reach_down_to(std::vector<Frame> &blocks, int dims, const hy_patch &patch) {
    blocks.resize(std::max(blocks.size(), static_cast<size_t>(patch.block) + 1));
    for (int a = 0; a < dims && std::count(patch.box.count, patch.box.count + dims, 0) == 0; a++) {
        const int along = patch.axes[a] == 0 ? a : std::abs(patch.axes[a]) - 1;
        int64_t &low = blocks[patch.block].low[along];
        low = std::max(low, (patch.axes[a] < 0 ? patch.box.count[a] - 1 : 0) - patch.at[along]);
    }
}

} // namespace detail

inline Halo Halo::from_links(const Context &context, MPI_Comm comm, const std::vector<Link> &sends,
                             const std::vector<Link> &recvs, const hy_options *options) {
    const std::vector<hy_link> out = detail::links_of(sends), in = detail::links_of(recvs);
    return Halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_links(ctx, comm, out.data(), static_cast<int>(out.size()), in.data(),
                                  static_cast<int>(in.size()), options, made);
    }));
}

inline Halo Halo::from_sends(const Context &context, MPI_Comm comm, const std::vector<Link> &sends, int64_t first_ghost,
                             const hy_options *options) {
    const std::vector<hy_link> links = detail::links_of(sends);
    return Halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_sends(ctx, comm, links.data(), static_cast<int>(links.size()), first_ghost, options, made);
    }));
}

inline Halo Halo::from_receives(const Context &context, MPI_Comm comm, const std::vector<Link> &wanted,
                                int64_t first_ghost, const hy_options *options) {
    const std::vector<hy_link> links = detail::links_of(wanted);
    return Halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_receives(ctx, comm, links.data(), static_cast<int>(links.size()), first_ghost, options,
                                     made);
    }));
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
    halo.frame_ = detail::frame_of_boxes(grid, {grid.box});
    return halo;
}

inline Halo Halo::from_blocks(const Context &context, MPI_Comm comm, const hy_grid &grid,
                              const std::vector<hy_box> &boxes, const hy_options *options) {
    Halo halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_blocks(ctx, comm, &grid, boxes.data(), static_cast<int>(boxes.size()), options, made);
    }));
    halo.frame_ = detail::frame_of_boxes(grid, boxes);
    return halo;
}

inline Halo Halo::from_patches(const Context &context, MPI_Comm comm, const hy_grid &grid,
                               const std::vector<hy_patch> &owned, const std::vector<hy_patch> &wanted,
                               const hy_options *options) {
    Halo halo(detail::create_halo(context.state_, [&](hy_context *ctx, hy_halo **made) {
        return hy_halo_from_patches(ctx, comm, &grid, owned.data(), static_cast<int>(owned.size()), wanted.data(),
                                    static_cast<int>(wanted.size()), options, made);
    }));
    std::vector<detail::Frame> blocks;
    for (const std::vector<hy_patch> *patches : {&owned, &wanted})
        for (const hy_patch &patch : *patches)
            detail::reach_down_to(blocks, grid.dims, patch);
    halo.frame_ = detail::frame_of_blocks(grid, std::move(blocks));
    return halo;
}

inline Halo Halo::clone(const hy_options *options) const {
    Halo halo(detail::create_halo(handle_.state(),
                                  [&](hy_context *, hy_halo **made) { return hy_halo_clone(get(), options, made); }));
    halo.frame_ = frame_;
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

template <class Exec>
void Halo::contribute_block(const Exec &exec, int block, const hy_box *box) {
    detail::check(handle_, hy_halo_contribute_block(get(), block, box, detail::stream_of(exec)));
}

template <class Exec>
void Halo::need_block(const Exec &exec, int block, const hy_box *box) {
    detail::check(handle_, hy_halo_need_block(get(), block, box, detail::stream_of(exec)));
}

template <class T, class Exec>
void Halo::open_buffers(const Exec &exec, const std::vector<int64_t> &capacities, int64_t total) {
    const hy_field like = detail::field_like<T>(detail::alive(handle_.state()), exec, 0);
    if (const int links = topology().nsends; capacities.size() != static_cast<size_t>(links))
        throw Error(HY_ERR_ARGUMENT, "halyard: " + std::to_string(capacities.size()) + " capacities for " +
                                         std::to_string(links) + " send links; give one for each");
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

inline hy_arrivals Halo::arrivals() const {
    hy_arrivals arrivals{};
    detail::check(handle_, hy_halo_arrivals(get(), &arrivals));
    return arrivals;
}

template <class Exec, class... Views>
auto Halo::arrived(const Exec &, const Views &...views) {
    const hy_arrivals all = arrivals();
    const hy_field *next = all.fields, *end = next + all.nfields;
    /* Braces evaluate in order. */
    return std::tuple<decltype(detail::arrived_like<Exec>(next, end, views))...>{
        detail::arrived_like<Exec>(next, end, views)...};
}

template <class Exec, class Destinations, class... Views>
auto Halo::migrate(const Exec &exec, hy_reach reach, const Destinations &destinations, const Views &...views) {
    static_assert(std::is_same_v<typename Destinations::non_const_value_type, int>, "Destinations are a View of int");
    fields_.clear();
    (detail::append<detail::Writes::nothing>(fields_, detail::alive(handle_.state()), exec, detail::Frame(), views),
     ...);
    if (!fields_.empty() &&
        (static_cast<int64_t>(destinations.size()) != fields_[0].points || !destinations.span_is_contiguous()))
        throw Error(HY_ERR_ARGUMENT, "halyard: " + std::to_string(destinations.size()) + " destinations for " +
                                         std::to_string(fields_[0].points) +
                                         " items; give one for each, with no stride");
    const auto list = detail::locatable(exec, destinations);
    const hy_status status = hy_halo_migrate(get(), detail::team_of(exec), fields_.data(),
                                             static_cast<int>(fields_.size()), list.data(), reach);
    /* A repeated call reads the Views of the first. */
    detail::Release &kept = handle_.get_deleter();
    if (status == HY_ERR_OVERFLOW && !std::exchange(kept.stalled, true))
        kept.round = std::make_shared<std::tuple<Views...>>(views...);
    if (kept.stalled)
        detail::check_ended(handle_, status);
    detail::check(handle_, status);
    return arrived(exec, views...);
}

inline hy_topology Halo::topology() const {
    hy_topology topology{};
    detail::check(handle_, hy_halo_topology(get(), &topology));
    return topology;
}

inline hy_link_info Halo::link(hy_direction direction, int k) const {
    hy_link_info info{};
    detail::check(handle_, hy_halo_link(get(), direction, k, &info));
    return info;
}

inline hy_stats Halo::stats() const {
    hy_stats stats{};
    detail::check(handle_, hy_halo_stats(get(), &stats));
    return stats;
}

} // namespace halyard

#endif
