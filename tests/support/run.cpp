#include "run.hpp"

#include "messages.hpp"

#include <mpi.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace hytest {
namespace {

const std::thread::id main_thread = std::this_thread::get_id();

std::string test_name, test_variant;

struct World {
    int rank = 0, ranks = 1, level = MPI_THREAD_SINGLE;
};

void check(int code) {
    if (code != MPI_SUCCESS)
        die("an MPI call of the tests failed with code " + std::to_string(code));
}

const World &world() {
    static const World found = [] {
        World w;
        check(PMPI_Comm_rank(MPI_COMM_WORLD, &w.rank));
        check(PMPI_Comm_size(MPI_COMM_WORLD, &w.ranks));
        check(PMPI_Query_thread(&w.level));
        return w;
    }();
    return found;
}

// Blocking collectives spin in some MPIs, which starves the very rank they wait for when cores are short.
int64_t maximum(int64_t value) {
    MPI_Request request = MPI_REQUEST_NULL;
    check(PMPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD, &request));
    for (int done = 0, polls = 0; done == 0; polls++) {
        check(PMPI_Test(&request, &done, MPI_STATUS_IGNORE));
        if (done == 0 && polls > 20)
            sleep_seconds(20e-6);
    }
    return value;
}

} // namespace

std::string setting(const char *name, const char *otherwise) {
    const char *value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : otherwise;
}

int rank() {
    return world().rank;
}

int ranks() {
    return world().ranks;
}

int thread_level() {
    return world().level;
}

bool on_main_thread() {
    return std::this_thread::get_id() == main_thread;
}

int next_rank() {
    return (rank() + 1) % ranks();
}

int previous_rank() {
    return (rank() + ranks() - 1) % ranks();
}

void start_mpi() {
    const std::string name = setting("HYTEST_THREADS", "multiple");
    int wanted = MPI_THREAD_SINGLE;
    if (name == "funneled")
        wanted = MPI_THREAD_FUNNELED;
    else if (name == "serialized")
        wanted = MPI_THREAD_SERIALIZED;
    else if (name == "multiple")
        wanted = MPI_THREAD_MULTIPLE;
    else if (name != "single")
        die("HYTEST_THREADS is '" + name + "'; use single, funneled, serialized or multiple");

    // Linux adds 50 microseconds to a sleep, which is longer than most of those that the mocks ask for.
    if (prctl(PR_SET_TIMERSLACK, 1000UL) != 0)
        die("cannot set the timer slack");

    int provided = 0;
    check(wanted == MPI_THREAD_SINGLE ? PMPI_Init(nullptr, nullptr)
                                      : PMPI_Init_thread(nullptr, nullptr, wanted, &provided));
    if (thread_level() < wanted)
        die("this MPI does not provide the thread level '" + name + "'");
}

void barrier() {
    maximum(0);
}

bool on_any_rank(bool condition) {
    return maximum(condition ? 1 : 0) != 0;
}

bool same_on_all_ranks(int64_t value) {
    return !on_any_rank(maximum(value) != value);
}

bool real_device() {
    const std::string name = setting("HYTEST_DEVICE", "fake");
    if (name != "fake" && name != "real")
        die("HYTEST_DEVICE is '" + name + "'; use fake or real");
    return name == "real";
}

uint64_t first_seed() {
    const std::string text = setting("HYTEST_SEED", "1");
    char *end = nullptr;
    const uint64_t seed = std::strtoull(text.c_str(), &end, 10);
    if (*end != '\0')
        die("HYTEST_SEED is '" + text + "'; use a whole number");
    return seed;
}

int64_t repeats(int64_t quick, int64_t thorough) {
    if (setting("HYTEST_LONG", "0") != "0")
        return thorough;
    return real_device() ? std::max<int64_t>(quick / 10, std::min<int64_t>(quick, 3)) : quick;
}

void sleep_seconds(double seconds) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

void die(const std::string &reason) {
    int started = 0;
    int finished = 0;
    int me = -1;
    const bool running = PMPI_Initialized(&started) == MPI_SUCCESS && PMPI_Finalized(&finished) == MPI_SUCCESS &&
                         started != 0 && finished == 0 && PMPI_Comm_rank(MPI_COMM_WORLD, &me) == MPI_SUCCESS;
    (void)std::fprintf(stderr, "\nFAILED on rank %d in \"%s\"%s: %s\n%s", me, test_name.c_str(), test_variant.c_str(),
                       reason.c_str(), recent_messages().c_str());
    (void)std::fflush(nullptr);
    if (running) {
        sleep_seconds(0.2); // MPICH's launcher drops output that it has not read when the abort arrives.
        PMPI_Abort(MPI_COMM_WORLD, 1);
    }
    std::_Exit(1);
}

void set_test_name(const std::string &name) {
    test_name = name;
    set_variant("");
}

void set_variant(const std::string &variant) {
    test_variant = variant.empty() ? "" : " (" + variant + ")";
    forget_recent_messages();
}

Variable::Variable(const char *name, const char *value)
    : name_(name), was_set_(std::getenv(name) != nullptr), previous_(setting(name, "")) {
    if ((value != nullptr ? setenv(name, value, 1) : unsetenv(name)) != 0)
        die(std::string("cannot set ") + name);
}

Variable::~Variable() {
    if ((was_set_ ? setenv(name_, previous_.c_str(), 1) : unsetenv(name_)) != 0)
        die(std::string("cannot restore ") + name_);
}

} // namespace hytest
