/* The members of halyard::Collective. */
#ifndef HALYARD_DETAIL_KOKKOS_COLLECTIVE_HPP
#define HALYARD_DETAIL_KOKKOS_COLLECTIVE_HPP

#include "fields.hpp"

#include <algorithm>
#include <utility>

namespace halyard {
namespace detail {

/* The C library wants counts for each field, and one View may be several fields. */
inline const int64_t *repeat_counts(const int64_t *counts, size_t ranks, size_t fields, std::vector<int64_t> &storage) {
    if (!counts)
        return nullptr;
    storage.clear();
    for (size_t f = 0; f < fields; f++)
        storage.insert(storage.end(), counts, counts + ranks);
    return storage.data();
}

template <class View>
constexpr bool one_field = static_cast<int>(View::rank) + (Element<typename View::non_const_value_type>::count > 1) <=
                           2;

} // namespace detail

inline Collective::Collective(const Context &context, MPI_Comm comm, const hy_options *options) {
    detail::State &state = detail::alive(context.state_);
    hy_collective *coll = nullptr;
    detail::check(&state, hy_collective_create(detail::with_device(state), comm, options, &coll));
    handle_ = {coll, detail::Release(context.state_)};
    int ranks = 0;
    if (MPI_Comm_size(comm, &ranks) != MPI_SUCCESS)
        throw Error(HY_ERR_MPI, "halyard: MPI_Comm_size failed");
    ranks_ = static_cast<size_t>(ranks);
}

template <class Call, class Exec, class Input, class... Result>
hy_status Collective::start(Call call, const Exec &exec, hy_operation operation, const Input &input,
                            const Result &...result) {
    using detail::Writes;
    static_assert(sizeof...(Result) <= 1, "Pass one input, and at most one result");
    constexpr bool in_place = sizeof...(Result) == 0;
    detail::State &state = detail::alive(handle_.state());
    inputs_.clear();
    results_.clear();
    (detail::require_same_points(detail::shape_of(input, 1), detail::shape_of(result, 1), "input and result"), ...);
    detail::append<in_place ? Writes::owners : Writes::nothing>(inputs_, state, exec, detail::Frame(), input);
    (detail::append<Writes::owners>(results_, state, exec, detail::Frame(), result), ...);

    operation.counts = detail::repeat_counts(operation.counts, ranks_, inputs_.size(), counts_);
    operation.recv_counts = detail::repeat_counts(operation.recv_counts, ranks_, inputs_.size(), recv_counts_);
    /* A round in flight may still write found_; the library refuses this one. */
    int64_t *const found_out = found_out_ ? nullptr : operation.found_counts;
    if (found_out) {
        found_ = std::make_shared<std::vector<int64_t>>(ranks_ * std::max<size_t>(inputs_.size(), 1));
        operation.found_counts = found_->data();
    }
    handle_.team() = detail::team_of(exec);
    const hy_status status = call(get(), handle_.team(), operation, inputs_.data(),
                                  in_place ? nullptr : results_.data(), static_cast<int>(inputs_.size()));
    if (found_out && (status == HY_OK || status == HY_ERR_OVERFLOW))
        found_out_ = found_out;
    return status;
}

/* The counts found are handed over after an overflow too, which is when they are needed. */
inline hy_status Collective::finish(hy_status status) {
    if (found_out_ && status != HY_ERR_STATE)
        std::copy_n(found_->begin(), ranks_, std::exchange(found_out_, nullptr));
    return status;
}

template <class Exec, class Input, class... Result>
void Collective::exchange(const Exec &exec, hy_operation operation, const Input &input, const Result &...result) {
    detail::check(handle_, finish(start(hy_collective_exchange, exec, operation, input, result...)));
}

template <class Exec, class Input, class... Result>
void Collective::begin(const Exec &exec, hy_operation operation, const Input &input, const Result &...result) {
    const hy_status status = start(hy_collective_begin, exec, operation, input, result...);
    detail::check_begun(
        handle_, status, [this](hy_collective *coll, hy_team team) { return finish(hy_collective_end(coll, team)); },
        found_, input, result...);
}

inline bool Collective::test() {
    int done = 0;
    detail::check(handle_, hy_collective_test(get(), &done));
    return done != 0;
}

inline void Collective::end() {
    detail::check_ended(handle_, finish(hy_collective_end(get(), handle_.team())));
}

template <class T>
T Collective::allreduce(T value, hy_op op) {
    detail::check(handle_, hy_allreduce_partials(get(), hy_team_of(0, 1), &value, &value, Element<T>::count,
                                                 Element<T>::type, op));
    return value;
}

template <class Exec, class View>
double Collective::exact_sum(const Exec &exec, const View &x) {
    static_assert(detail::one_field<View>, "An exact sum takes a View of at most two dimensions");
    inputs_.clear();
    detail::append<detail::Writes::nothing>(inputs_, detail::alive(handle_.state()), exec, detail::Frame(), x);
    double sum = 0;
    detail::check(handle_, hy_exact_sum(get(), detail::team_of(exec), inputs_.data(), &sum));
    return sum;
}

template <class Exec, class X, class Y>
double Collective::exact_dot(const Exec &exec, const X &x, const Y &y) {
    static_assert(detail::one_field<X> && detail::one_field<Y>, "An exact dot takes Views of at most two dimensions");
    detail::State &state = detail::alive(handle_.state());
    inputs_.clear();
    detail::append<detail::Writes::nothing>(inputs_, state, exec, detail::Frame(), x);
    detail::append<detail::Writes::nothing>(inputs_, state, exec, detail::Frame(), y);
    double dot = 0;
    detail::check(handle_, hy_exact_dot(get(), detail::team_of(exec), &inputs_.front(), &inputs_.back(), &dot));
    return dot;
}

template <class T, class Exec>
void Collective::open(const Exec &exec, hy_operation operation, int64_t points, int64_t total) {
    const hy_field like = detail::field_like<T>(detail::alive(handle_.state()), exec, points);
    handle_.team() = detail::team_of(exec);
    detail::check_begun(handle_, hy_collective_open(get(), handle_.team(), operation, &like, nullptr, total),
                        hy_collective_end);
}

template <class T, class Exec>
auto Collective::send_buffer(const Exec &) {
    hy_buffer buffer{};
    detail::check(handle_, hy_collective_send_buffer(get(), &buffer));
    return detail::lent_view<T, Exec>(buffer, buffer.capacity);
}

template <class Exec>
void Collective::contribute(const Exec &exec, int64_t count) {
    detail::check(handle_, hy_collective_contribute(get(), count, detail::stream_of(exec)));
}

template <class T, class Exec>
auto Collective::received(const Exec &) {
    hy_buffer buffer{};
    detail::check(handle_, hy_collective_received(get(), &buffer));
    return detail::lent_view<const T, Exec>(buffer, buffer.count);
}

inline hy_stats Collective::stats() const {
    hy_stats stats{};
    detail::check(handle_, hy_collective_stats(get(), &stats));
    return stats;
}

} // namespace halyard

#endif
