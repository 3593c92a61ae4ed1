// What the wrappers in mpi_calls.cpp tell the watcher.
#ifndef HYTEST_MPI_CALL_HPP
#define HYTEST_MPI_CALL_HPP

#include "mpi_watch.hpp"

namespace hytest::mpi {

// Spans one call, and checks that the thread level allows it.
class Call {
public:
    explicit Call(const char *name);
    Call(const Call &) = delete;
    Call &operator=(const Call &) = delete;
    ~Call();

    // Counts the call and runs it.
    template <typename Body>
    int run(Body body) const {
        calls().note(name_);
        return body();
    }

    // The same, unless it is to fail.
    template <typename Body>
    int attempt(Body body) const {
        return calls().fails(name_) ? MPI_ERR_OTHER : body();
    }

    // The same for one that starts a request.
    template <typename Body>
    int start(Body body) const {
        return begun(attempt(body));
    }

private:
    static int begun(int code);

    const char *name_;
};

void count_requests(int64_t change);
void count_communicators(int64_t change);
void count_datatypes(int64_t change);
int *tag_limit();

// The address at which the real MPI finds what the pretended one would.
void *reach(const void *buffer, Aware operation);

// Checks and logs a point-to-point message, and returns its buffer likewise.
void *post(bool send, const void *buffer, int count, MPI_Datatype type, int peer, int tag);

} // namespace hytest::mpi

#endif
