/* The context, and statuses turned into exceptions. */
#ifndef HALYARD_DETAIL_KOKKOS_CONTEXT_HPP
#define HALYARD_DETAIL_KOKKOS_CONTEXT_HPP

#include <cstdio>
#include <tuple>

namespace halyard {
namespace detail {

inline Error error_of(const State *state, hy_status status) {
    if (!state)
        return {status, "halyard: this object was moved from"};
    char text[4096] = "";
    if (state->context)
        (void)hy_context_last_error(state->context, text, sizeof text);
    const std::string message = state->context ? text : state->creation_error;
    return {status, message.empty() ? hy_status_name(status) : message};
}

inline void check(const State *state, hy_status status) {
    if (status != HY_OK)
        throw error_of(state, status);
}

template <class Object>
void check(const Handle<Object> &handle, hy_status status) {
    check(handle.state().get(), status);
}

/* Keeps what the round uses until it ends. In C a failed begin is still followed by end, which whoever catches the
 * exception would skip. */
template <class Object, class End, class... Kept>
void check_begun(Handle<Object> &handle, hy_status status, End end, const Kept &...kept) {
    if (status == HY_OK) {
        handle.get_deleter().round = std::make_shared<std::tuple<Kept...>>(kept...);
        return;
    }
    const Error error = error_of(handle.state().get(), status);
    if (handle && status != HY_ERR_STATE)
        (void)end(handle.get(), handle.team());
    throw Error(error);
}

/* After HY_ERR_THREAD the round is still in flight. */
template <class Object>
void check_ended(Handle<Object> &handle, hy_status status) {
    Release &kept = handle.get_deleter();
    kept.stalled = kept.stalled && (status == HY_ERR_OVERFLOW || status == HY_ERR_STATE || status == HY_ERR_THREAD);
    if (status != HY_ERR_THREAD && !kept.stalled)
        kept.round.reset();
    check(handle, status);
}

inline State &alive(const std::shared_ptr<State> &state) {
    if (!state)
        throw error_of(nullptr, HY_ERR_ARGUMENT);
    return *state;
}

/* A context that fails to be created cannot be asked for its message, so this keeps it. */
inline void relay_message(hy_status status, const char *message, void *user) noexcept {
    auto *state = static_cast<State *>(user);
    if (!state->context && status != HY_OK)
        state->creation_error = message;
    if (state->on_message)
        state->on_message(status, message, state->on_message_user);
    else if (status != HY_ERR_OVERFLOW)
        std::fprintf(stderr, "%s\n", message);
}

/* A tool keeps one stack of regions, so only one thread may feed it. */
inline bool traced(const void *user) {
    return Kokkos::Profiling::profileLibraryLoaded() &&
           static_cast<const State *>(user)->creator == std::this_thread::get_id();
}

inline void push_range(const char *range, void *user) noexcept {
    if (traced(user))
        Kokkos::Profiling::pushRegion(range);
}

inline void pop_range(void *user) noexcept {
    if (traced(user))
        Kokkos::Profiling::popRegion();
}

/* A context that refuses to go, with a round in flight, still calls back into its state. */
inline void release_state(State *state) noexcept {
    /* Static objects are destroyed after main's, and may free their blocks only then. */
    static hy_space *remains = nullptr;
    if (hy_impl_context_destroy(state->context, &remains) != HY_ERR_STATE)
        delete state;
}

} // namespace detail

inline Context::Context(hy_options options) : state_(new detail::State, detail::release_state) {
    state_->on_message = options.on_message;
    state_->on_message_user = options.on_message_user;
    options.on_message = detail::relay_message;
    options.on_message_user = state_.get();
    if (!options.profiler.push)
        options.profiler = {detail::push_range, detail::pop_range, state_.get()};
    hy_context *context = nullptr;
    detail::check(state_.get(), hy_context_create(&options, &context));
    state_->context = context;
}

} // namespace halyard

#endif
