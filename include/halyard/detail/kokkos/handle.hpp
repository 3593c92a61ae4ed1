/* What the classes of kokkos.hpp hold. */
#ifndef HALYARD_DETAIL_KOKKOS_HANDLE_HPP
#define HALYARD_DETAIL_KOKKOS_HANDLE_HPP

#include "../../halyard.h"

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace halyard::detail {

/* The C context with what its callbacks read, so it never moves. */
struct State {
    hy_context *context = nullptr;
    std::thread::id creator = std::this_thread::get_id();
    std::string creation_error;
    hy_message_handler on_message = nullptr;
    void *on_message_user = nullptr;
};

/* Sharing the state keeps the context for as long as any of its objects. A round that is still in flight, as when an
 * exception unwinds the stack, is ended first. The library reports whatever fails. */
struct Release {
    Release() = default;
    explicit Release(std::shared_ptr<State> shared) : state(std::move(shared)) {}

    void operator()(hy_halo *halo) noexcept { finish(halo, hy_halo_end, hy_halo_destroy); }
    void operator()(hy_collective *coll) noexcept { finish(coll, hy_collective_end, hy_collective_destroy); }

    template <class Object, class End, class Destroy>
    void finish(Object *object, End end, Destroy destroy) noexcept {
        if (round)
            (void)end(object, hy_team_of(0, 1));
        clones.clear();
        if (!borrowed)
            (void)destroy(object);
        round.reset();
    }

    std::shared_ptr<State> state;
    std::shared_ptr<const void> round;           /* the Views of the round in flight */
    hy_team team = hy_team_of(0, 1);             /* of the latest round */
    std::map<int, std::shared_ptr<void>> clones; /* a halo's local ones, each a Halo */
    bool stalled = false;                        /* the round in flight is a migration that lacks memory */
    bool borrowed = false;                       /* this is one of them */
};

template <class Object>
struct Handle : std::unique_ptr<Object, Release> {
    using std::unique_ptr<Object, Release>::unique_ptr;
    const std::shared_ptr<State> &state() const { return this->get_deleter().state; }
    hy_team &team() { return this->get_deleter().team; }
};

/* How many of a View's dimensions count points; and on a grid, the ghosts before the owned cells, and all the cells. */
struct Frame {
    bool grid = false;
    int axes = 1;
    int64_t low[HY_MAX_DIMS] = {};
    int64_t cells[HY_MAX_DIMS] = {}; /* 0 where any number will do */
    int staggered = 0;
    std::shared_ptr<const std::vector<Frame>> blocks; /* the members above are the first one's */
};

/* Decides which Views may have const elements. */
enum class Writes { nothing, ghosts, owners };

} // namespace halyard::detail

#endif
