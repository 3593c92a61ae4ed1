/* Halyard for Kokkos 3.4 and later, in C++17. It translates Views and execution spaces, and leaves the rest to the C
 * headers, whose contracts hold here too.
 *
 *     halyard::Context context;
 *     auto halo = halyard::Halo::from_links(context, comm, {{right, last_cells}}, {{left, first_ghosts}});
 *     halo.exchange(exec, u, v, w);
 *
 * `exec` is an execution space instance, or a std::variant of them. Device work is ordered on its stream, like a
 * kernel launched there; nothing fences globally. On Kokkos::OpenMP Halyard may fork, on Kokkos::Serial it never does.
 *
 * A View's first dimension counts points (on a grid, its first dimensions are the axes) and the others are a point's
 * components. Any layout will do, and it may differ between ranks. A View in Kokkos::AnonymousSpace lies in the memory
 * space of `exec`. A std::vector of Views counts as those Views. A round holds on to its Views; the memory of unmanaged
 * ones must last until it ends.
 *
 * One thread calls an object at a time, from outside any kernel (but see HostKernelHalo). Objects move, and may be
 * destroyed in any order, before or after MPI_Finalize and Kokkos::finalize. One that is destroyed with a round in
 * flight ends the round first, which waits for its peers. get() lends the C handle. */
#ifndef HALYARD_KOKKOS_HPP
#define HALYARD_KOKKOS_HPP

#include "detail/kokkos/handle.hpp"
#include "halyard.h"

#include <Kokkos_Core.hpp>

#include <array>
#include <stdexcept>
#include <string>
#include <vector>

namespace halyard {

/* what() is the C library's message. A call that throws leaves no round of its own in flight. */
class Error : public std::runtime_error {
public:
    Error(hy_status status, const std::string &message) : std::runtime_error(message), status_(status) {}
    hy_status status() const noexcept { return status_; }

private:
    hy_status status_;
};

/* Says that a T is `Count` numbers of one type. Integers, reals, complex numbers and Kokkos::Arrays of them are known;
 * any other struct travels as bytes. To accumulate or reduce one, describe it:
 *
 *     template <> struct halyard::Element<Vector> : halyard::ElementOf<HY_F64, 3> {}; */
template <hy_type Type, int Count = 1>
struct ElementOf {
    static constexpr hy_type type = Type;
    static constexpr int count = Count;
};
template <class T>
struct Element;

/* In place of a View: `owned` is sent from, and receive indices refer to `ghosts`. */
template <class Owned, class Ghosts>
struct WithGhosts {
    Owned owned;
    Ghosts ghosts;
};
template <class Owned, class Ghosts>
WithGhosts<Owned, Ghosts> with_ghosts(const Owned &owned, const Ghosts &ghosts) {
    return {owned, ghosts};
}

/* In place of a View on a grid: bit a of `axes` is set if its points lie between cells along axis a. */
template <class View>
struct Staggered {
    View view;
    int axes;
};
template <class View>
Staggered<View> staggered(const View &view, int axes) {
    return {view, axes};
}

/* In place of a View on a halo from blocks or patches: one for each block. */
template <class View>
struct Blocks {
    std::vector<View> views;
    mutable std::vector<hy_field> described;
};
template <class View>
Blocks<View> blocks(const std::vector<View> &views) {
    return {views, {}};
}

/* In place of a View whose points vary in size: its first dimension counts values, and `offsets` is a View of int64_t
 * in host memory. See hy_field.offsets. */
template <class View, class Offsets>
struct Varying {
    View values;
    Offsets offsets;
};
template <class View, class Offsets>
Varying<View, Offsets> varying(const View &values, const Offsets &offsets) {
    return {values, offsets};
}

/* Around a View or any of the above: the members of hy_field with these names. There is a role for each component. */
template <class Inner>
struct Selected {
    Inner inner;
    int depth, sides;
    bool faces_only;
};
template <class Inner>
Selected<Inner> with_depth(const Inner &inner, int depth, int sides = 0, bool faces_only = false) {
    return {inner, depth, sides, faces_only};
}
template <class Inner>
struct WithRoles {
    Inner inner;
    std::vector<hy_component> roles;
};
template <class Inner>
WithRoles<Inner> with_roles(const Inner &inner, const std::vector<hy_component> &roles) {
    return {inner, roles};
}

/* In place of a View on a grid whose frame is not the halo's: where its first owned point lies. */
template <class View>
struct WithOrigin {
    View view;
    std::array<int64_t, HY_MAX_DIMS> origin;
};
template <class View>
WithOrigin<View> with_origin(const View &view, const std::array<int64_t, HY_MAX_DIMS> &origin) {
    return {view, origin};
}

/* A host copy of indices or ids, of any integer type. Copying a View fences Kokkos. */
class Indices {
public:
    template <class Data, class... Properties>
    Indices(const Kokkos::View<Data, Properties...> &view);
    template <class Integer>
    Indices(const std::vector<Integer> &list) : list_(list.begin(), list.end()) {}
    static Indices range(int64_t first, int64_t count) { return Indices(hy_ids_range(first, count)); }

    hy_ids ids() const {
        return list_.empty() ? range_ : hy_ids_list(list_.data(), static_cast<int64_t>(list_.size()));
    }

private:
    explicit Indices(hy_ids range) : range_(range) {}
    std::vector<int64_t> list_;
    hy_ids range_ = hy_ids_range(0, 0);
};

struct Link {
    int peer;
    Indices indices;
    int layer = 0;
};

/* Local. Starts MPI if nobody has; may come before Kokkos::initialize. The C context lasts until this object and all
 * made from it are gone. Unless the options name a profiler, the ranges of the creating thread reach Kokkos Tools. */
class Context {
public:
    explicit Context(hy_options options = hy_options_default());
    Context(Context &&) noexcept = default;
    Context &operator=(Context &&) noexcept = default;
    hy_context *get() const noexcept { return state_ ? state_->context : nullptr; }

private:
    friend class Halo;
    friend class Collective;
    std::shared_ptr<detail::State> state_;
};

/* Lets the threads of a host parallel_for contribute to a halo's round and need its ghosts. Capture it by value; it is
 * valid while the halo is. `field` counts the round's fields, of which a View with at most one dimension of components
 * has one. Nothing throws: a call returns false if the round has failed, and Halo::end then throws the cause. */
class HostKernelHalo {
public:
    bool contribute(int64_t first, int64_t count) const noexcept {
        return hy_halo_contribute(halo_, first, count, nullptr) == HY_OK;
    }
    bool contribute(const hy_box &box) const noexcept { return hy_halo_contribute_box(halo_, &box, nullptr) == HY_OK; }
    bool contribute(int field, const hy_box &box) const noexcept {
        return hy_halo_contribute_field(halo_, field, &box, nullptr) == HY_OK;
    }
    bool need(int64_t first, int64_t count) const noexcept {
        return hy_halo_need(halo_, first, count, nullptr) == HY_OK;
    }
    bool need(const hy_box &box) const noexcept { return hy_halo_need_box(halo_, &box, nullptr) == HY_OK; }
    bool need(int field, const hy_box &box) const noexcept {
        return hy_halo_need_field(halo_, field, &box, nullptr) == HY_OK;
    }
    /* A NULL box is all of the block. */
    bool contribute_block(int block, const hy_box *box = nullptr) const noexcept {
        return hy_halo_contribute_block(halo_, block, box, nullptr) == HY_OK;
    }
    bool need_block(int block, const hy_box *box = nullptr) const noexcept {
        return hy_halo_need_block(halo_, block, box, nullptr) == HY_OK;
    }

private:
    friend class Halo;
    explicit HostKernelHalo(hy_halo *halo) : halo_(halo) {}
    hy_halo *halo_;
};

/* See halo.h for each call. Creation is collective, and comes after Kokkos::initialize. */
class Halo {
public:
    static Halo from_links(const Context &context, MPI_Comm comm, const std::vector<Link> &sends,
                           const std::vector<Link> &recvs, const hy_options *options = nullptr);
    static Halo from_sends(const Context &context, MPI_Comm comm, const std::vector<Link> &sends, int64_t first_ghost,
                           const hy_options *options = nullptr);
    static Halo from_receives(const Context &context, MPI_Comm comm, const std::vector<Link> &wanted,
                              int64_t first_ghost, const hy_options *options = nullptr);
    static Halo from_ids(const Context &context, MPI_Comm comm, const Indices &owned, const Indices &ghosts,
                         int64_t first_ghost, const hy_options *options = nullptr);
    static Halo from_shared_ids(const Context &context, MPI_Comm comm, const Indices &ids,
                                const hy_options *options = nullptr);
    /* Along each axis a View holds exactly the box and the grid's ghost layers. */
    static Halo from_grid(const Context &context, MPI_Comm comm, const hy_grid &grid,
                          const hy_options *options = nullptr);
    static Halo from_blocks(const Context &context, MPI_Comm comm, const hy_grid &grid,
                            const std::vector<hy_box> &boxes, const hy_options *options = nullptr);
    /* Along each axis a View starts at 0, or at its lowest patch if that lies below. */
    static Halo from_patches(const Context &context, MPI_Comm comm, const hy_grid &grid,
                             const std::vector<hy_patch> &owned, const std::vector<hy_patch> &wanted,
                             const hy_options *options = nullptr);
    Halo clone(const hy_options *options = nullptr) const;
    /* Local. It belongs to this halo, so use it by reference. */
    Halo &local_clone(int k);

    template <class Exec, class... Views>
    void exchange(const Exec &exec, const Views &...views);
    template <class Exec, class... Views>
    void begin(const Exec &exec, const Views &...views);
    bool test();
    void end();

    template <class Exec, class... Views>
    void accumulate(const Exec &exec, hy_op op, const Views &...views);
    template <class Exec, class... Views>
    void accumulate_begin(const Exec &exec, hy_op op, const Views &...views);
    template <class Exec, class... Views>
    void assemble(const Exec &exec, hy_op op, const Views &...views);

    template <class Exec, class... Views>
    void open(const Exec &exec, int64_t total, const Views &...views);
    /* The points are final after the kernels launched on `exec` so far. */
    template <class Exec>
    void contribute(const Exec &exec, int64_t first, int64_t count);
    template <class Exec>
    void contribute(const Exec &exec, const hy_box &box);
    /* Kernels launched on `exec` from now on find these ghosts in place. */
    template <class Exec>
    void need(const Exec &exec, int64_t first, int64_t count);
    template <class Exec>
    void need(const Exec &exec, const hy_box &box);
    template <class Exec>
    void contribute_block(const Exec &exec, int block, const hy_box *box = nullptr);
    template <class Exec>
    void need_block(const Exec &exec, int block, const hy_box *box = nullptr);
    HostKernelHalo for_host_kernels() const noexcept { return HostKernelHalo(get()); }

    /* Buffers of T, lent as unmanaged one-dimensional Views in the memory space of `exec`. There is a capacity for each
     * send link. Fill a send buffer with a kernel, set its count, then contribute. */
    template <class T, class Exec>
    void open_buffers(const Exec &exec, const std::vector<int64_t> &capacities, int64_t total);
    template <class T, class Exec>
    auto send_buffer(const Exec &exec, int link);
    void set_count(int link, int64_t count);
    template <class T, class Exec>
    auto received(const Exec &exec, int link);

    /* `destinations` is a contiguous View of int. Returns a std::tuple of what arrived: for each View, an unmanaged one
     * in the memory space of `exec`, laid out to the right. Each has at most one dimension of components. */
    template <class Exec, class Destinations, class... Views>
    auto migrate(const Exec &exec, hy_reach reach, const Destinations &destinations, const Views &...views);
    /* The same tuple again, as after a migration that threw because another rank failed. */
    template <class Exec, class... Views>
    auto arrived(const Exec &exec, const Views &...views);
    hy_arrivals arrivals() const;

    hy_topology topology() const;
    hy_link_info link(hy_direction direction, int k) const;
    hy_stats stats() const;
    hy_halo *get() const noexcept { return handle_.get(); }

private:
    explicit Halo(detail::Handle<hy_halo> handle) : handle_(std::move(handle)) {}
    template <detail::Writes writes, class Exec, class... Views>
    int bind(const Exec &exec, const Views &...views);

    detail::Handle<hy_halo> handle_;
    detail::Frame frame_;
    std::vector<hy_field> fields_;
};

/* See collective.h for each call. Creation is collective, and comes after Kokkos::initialize. A round takes one View,
 * in place or with a result of the same inner shape; an operation's counts have one entry a rank. */
class Collective {
public:
    Collective(const Context &context, MPI_Comm comm, const hy_options *options = nullptr);

    template <class Exec, class Input, class... Result>
    void exchange(const Exec &exec, hy_operation operation, const Input &input, const Result &...result);
    template <class Exec, class Input, class... Result>
    void begin(const Exec &exec, hy_operation operation, const Input &input, const Result &...result);
    bool test();
    void end();

    /* Reduces one host value a rank. */
    template <class T>
    T allreduce(T value, hy_op op);
    /* Views of doubles, with at most two dimensions. */
    template <class Exec, class View>
    double exact_sum(const Exec &exec, const View &x);
    template <class Exec, class X, class Y>
    double exact_dot(const Exec &exec, const X &x, const Y &y);

    /* Lends the input, `points` of T, and the result, as Halo::open_buffers does. */
    template <class T, class Exec>
    void open(const Exec &exec, hy_operation operation, int64_t points, int64_t total);
    template <class T, class Exec>
    auto send_buffer(const Exec &exec);
    template <class Exec>
    void contribute(const Exec &exec, int64_t count);
    template <class T, class Exec>
    auto received(const Exec &exec);

    hy_stats stats() const;
    hy_collective *get() const noexcept { return handle_.get(); }

private:
    template <class Call, class Exec, class Input, class... Result>
    hy_status start(Call call, const Exec &exec, hy_operation operation, const Input &input, const Result &...result);
    hy_status finish(hy_status status);

    detail::Handle<hy_collective> handle_;
    size_t ranks_ = 0;
    std::vector<hy_field> inputs_, results_;
    std::vector<int64_t> counts_, recv_counts_;
    std::shared_ptr<std::vector<int64_t>> found_;
    int64_t *found_out_ = nullptr;
};

} // namespace halyard

#include "detail/kokkos/collective.hpp"
#include "detail/kokkos/halo.hpp"

#endif
