// What a run of the tests was asked for, and how it stops when something is wrong.
//
//     HYTEST_THREADS  single, funneled, serialized or multiple (the default)
//     HYTEST_DEVICE   fake (the default) or real
//     HYTEST_SEED     the first seed of the property tests
//     HYTEST_LONG     1 for the long form of every repeated test
#ifndef HYTEST_RUN_HPP
#define HYTEST_RUN_HPP

#include <cstdint>
#include <string>

namespace hytest {

// Of MPI_COMM_WORLD. These stay valid after MPI_Finalize.
int rank();
int ranks();
int thread_level();
bool on_main_thread();

// The neighbours in a ring of all ranks.
int next_rank();
int previous_rank();

// Starts MPI at the level that HYTEST_THREADS names, or with plain MPI_Init for "single".
void start_mpi();

// These bypass the MPI watcher, so they never show in its counts.
void barrier();
bool on_any_rank(bool condition);
bool same_on_all_ranks(int64_t value);

// An environment variable's value.
std::string setting(const char *name, const char *otherwise);

bool real_device();
uint64_t first_seed();

// `quick` by default, a tenth of it on a real device, where ranks take turns, and `thorough` with HYTEST_LONG.
int64_t repeats(int64_t quick, int64_t thorough);

void sleep_seconds(double seconds);

// For threads and mocks, which cannot assert: prints the rank, the test, the reason and Halyard's latest messages,
// and ends the job.
[[noreturn]] void die(const std::string &reason);

// For die(): the test, and which of its variants is running.
void set_test_name(const std::string &name);
void set_variant(const std::string &variant);

// Sets an environment variable for a scope.
class Variable {
public:
    Variable(const char *name, const char *value);
    Variable(const Variable &) = delete;
    Variable &operator=(const Variable &) = delete;
    ~Variable();

private:
    const char *name_;
    bool was_set_;
    std::string previous_;
};

} // namespace hytest

#endif
