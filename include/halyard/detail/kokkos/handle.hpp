/* What the classes of kokkos.hpp hold. */
#ifndef HALYARD_DETAIL_KOKKOS_HANDLE_HPP
#define HALYARD_DETAIL_KOKKOS_HANDLE_HPP

#include "../../halyard.h"

#include <memory>
#include <string>
#include <thread>

namespace halyard::detail {

/* The C context with what its callbacks read, so it never moves. */
struct State {
    hy_context *context = nullptr;
    std::thread::id creator = std::this_thread::get_id();
    std::string creation_error;
    hy_message_handler on_message = nullptr;
    void *on_message_user = nullptr;
};

/* Sharing the state keeps the context for as long as any of its objects. A refusal has been reported by the library. */
struct Release {
    std::shared_ptr<State> state;
    void operator()(hy_halo *halo) const noexcept { (void)hy_halo_destroy(halo); }
    void operator()(hy_collective *coll) const noexcept { (void)hy_collective_destroy(coll); }
};

template <class Object>
struct Handle : std::unique_ptr<Object, Release> {
    using std::unique_ptr<Object, Release>::unique_ptr;
    const std::shared_ptr<State> &state() const { return this->get_deleter().state; }
    hy_team team = hy_team_of(0, 1); /* of the latest round */
};

/* How many of a View's dimensions count points, and on a grid how many ghosts precede the owned ones. */
struct Frame {
    bool grid = false;
    int axes = 1;
    int low[HY_MAX_DIMS] = {};
};

/* Decides which Views may have const elements. */
enum class Writes { nothing, ghosts, owners };

} // namespace halyard::detail

#endif
