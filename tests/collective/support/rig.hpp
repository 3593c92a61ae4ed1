// A context and a collective, set up for one back end.
//
//     HYTEST_WAY   runs only the ways whose name holds this text
#ifndef HYTEST_COLLECTIVE_RIG_HPP
#define HYTEST_COLLECTIVE_RIG_HPP

#include "mpi_watch.hpp"
#include "nccl.hpp"
#include "round.hpp"
#include "run.hpp"
#include "teams.hpp"

namespace hytest {

struct Way {
    const char *name;
    hy_memory memory;
    hy_switch shared_memory;
    int64_t ranks_per_node;
    unsigned aware; // the operations in which MPI takes the fake device's memory
    bool nccl;
    double deadline_seconds = 0; // with one, MPI is not given the caller's own arrays
    bool probes = false;         // otherwise a quick run on the fake device is told what the probe would find

    // Whether all ranks share memory, and whether this rank is the first of those that it shares memory with.
    bool one_node() const;
    bool leads() const;
};

namespace way {
constexpr Way shared{"shared memory", HY_MEMORY_HOST, HY_DEFAULT, 0, mpi::aware_none, false};
constexpr Way nodes{"nodes of two", HY_MEMORY_HOST, HY_DEFAULT, 2, mpi::aware_none, false};
constexpr Way mpi{"plain MPI", HY_MEMORY_HOST, HY_OFF, 0, mpi::aware_none, false};
constexpr Way mpi_deadline{"MPI with a deadline", HY_MEMORY_HOST, HY_OFF, 0, mpi::aware_none, false, 300};
constexpr Way staged_shared{"staged on a node", HY_MEMORY_DEVICE, HY_DEFAULT, 0, mpi::aware_none, false};
constexpr Way staged_nodes{"staged across nodes", HY_MEMORY_DEVICE, HY_DEFAULT, 2, mpi::aware_none, false};
constexpr Way staged{"staged to MPI", HY_MEMORY_DEVICE, HY_OFF, 0, mpi::aware_none, false};
constexpr Way gpu_mpi{"GPU-aware MPI", HY_MEMORY_DEVICE, HY_OFF, 1, mpi::aware_all, false};
constexpr Way nccl{"NCCL", HY_MEMORY_DEVICE, HY_DEFAULT, 0, mpi::aware_none, true};
constexpr Way nccl_nodes{"fake NCCL across nodes", HY_MEMORY_DEVICE, HY_DEFAULT, 2, mpi::aware_none, true};
} // namespace way

// Whether HYTEST_LONG asks for whole cross products, in place of a selection that covers each factor.
bool thorough();

// Those of the choice that can run here and differ from each other. With a real device, only those that use it.
std::vector<Way> ways(const std::vector<Way> &choice);
std::vector<Way> every_way();
// The same in a thorough run. Otherwise two ranks take each back end once, and more take what differs with more.
std::vector<Way> covering_ways();
std::vector<Way> host_ways();
std::vector<Way> device_ways();

class Rig {
    mpi::Pretend pretend_;

public:
    explicit Rig(const Way &chosen, const hy_options &options = hy_options());
    Rig(const Rig &) = delete;
    Rig &operator=(const Rig &) = delete;
    ~Rig();

    // A further collective, which lasts as long as the rig unless it is dropped.
    hy_collective *add(MPI_Comm comm = MPI_COMM_WORLD, const hy_options &options = hy_options());
    void drop(hy_collective *which);

    // The arguments of the next round.
    Round round(const Case &shape) { return {shape, place, place, ++step}; }

    // Runs a round, and describes a status, a result or a route that is wrong; or returns "".
    std::string run(const Case &shape);
    // The same between any places, whatever the route.
    std::string run(const Case &shape, const Place &from, const Place &to);

    hy_transport route(hy_collective *which = nullptr) const;
    // A complaint about the way that the latest round took, or "".
    std::string wrong_route(const Case &shape) const;

    const Way way;
    Context ctx;
    Place place;
    hy_collective *coll = nullptr;
    int64_t step = 0;

private:
    std::vector<hy_transport> fitting_routes(const Case &shape) const;

    std::vector<hy_collective *> collectives_;
    hy_survey survey_{};
};

// The MPI collectives that this rank has started so far.
int64_t collectives_started();

// Polls hy_collective_test until it says that end will not wait.
void test_until_done(hy_collective *coll);

} // namespace hytest

#endif
