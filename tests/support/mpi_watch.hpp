// Watches Halyard's use of MPI through the profiling interface. Calls named PMPI_* are not seen.
//
// In every test it ends the job on a call that the thread level forbids (from a second thread, or beside another
// call), on a call after MPI_Finalize, and on a tag above the limit.
#ifndef HYTEST_MPI_WATCH_HPP
#define HYTEST_MPI_WATCH_HPP

#include "tally.hpp"

#include <mpi.h>

#include <thread>

namespace hytest::mpi {

// By name without the prefix: "Isend", "Comm_idup". Those that start or complete a request can be made to fail.
Tally &calls();

int64_t calls_off_main_thread();
int64_t calls_on_device_zero(); // by a thread that has the wrong fake device selected
int64_t live_requests();
int64_t live_communicators();
int64_t communicators_made();
int64_t live_datatypes();

// Buffers given to MPI that lay in the fake device's device memory, and in its managed memory.
int64_t device_buffers();
int64_t managed_buffers();
// Those given as MPI_IN_PLACE.
int64_t buffers_in_place();

struct Message {
    int peer, tag;
    int64_t bytes;
    const void *buffer;
    std::thread::id thread;
};

// Records sends and posted receives for a scope. One at a time.
class Log {
public:
    Log();
    Log(const Log &) = delete;
    Log &operator=(const Log &) = delete;
    ~Log();

    // Those since the previous call.
    std::vector<Message> take_sends();
    std::vector<Message> take_receives();

    void add(bool send, const Message &message);

private:
    std::vector<Message> sends_, receives_;
};

// The operations in which MPI understands the fake device's memory. In the others it uses the pointer as it is: it
// moves the shadow if there is one, and faults otherwise.
enum Aware : unsigned {
    aware_none = 0,
    aware_point_to_point = 1,
    aware_broadcast = 2,
    aware_allgather = 4,
    aware_reduce = 8,
    aware_allreduce = 16,
    aware_reduce_scatter = 32,
    aware_alltoall = 64,
    aware_all = 127
};

// Plays another MPI for a scope. Scopes nest.
class Pretend {
public:
    struct Traits {
        unsigned aware = aware_none;
        int64_t aware_bytes = INT64_MAX; // longer point-to-point messages are not understood
        int tag_limit = (1 << 20) - 1;   // the least among common MPIs; the standard allows 32767
    };

    explicit Pretend(const Traits &traits);
    explicit Pretend(unsigned aware);
    Pretend(const Pretend &) = delete;
    Pretend &operator=(const Pretend &) = delete;
    ~Pretend();

private:
    Traits previous_;
};

// MPI_COMM_WORLD split by colour, unseen by the watcher and freed with the scope.
class Split {
public:
    explicit Split(int colour, int key = 0);
    Split(const Split &) = delete;
    Split &operator=(const Split &) = delete;
    ~Split();

    operator MPI_Comm() const { return comm_; }

private:
    MPI_Comm comm_ = MPI_COMM_NULL;
};

} // namespace hytest::mpi

#endif
