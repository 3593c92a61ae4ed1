#include "fake/device.hpp"
#include "fake/memory.hpp"
#include "mpi_call.hpp"
#include "run.hpp"

#include <mutex>
#include <utility>

namespace hytest::mpi {
namespace {

Counter inside, off_main, on_zero, requests, communicators, made, datatypes, on_device, in_managed, in_place;
Pretend::Traits pretended;
std::atomic<Log *> active_log{nullptr};
std::mutex log_lock;

Pretend::Traits aware_of(unsigned operations) {
    Pretend::Traits traits = pretended;
    traits.aware = operations;
    return traits;
}

} // namespace

Tally &calls() {
    // Never destroyed: calls may come from exit handlers.
    // clang-format off
    static auto *tally = new Tally{
        "Isend", "Issend", "Irecv", "Iprobe", "Test", "Testall", "Testsome", "Wait", "Waitall", "Cancel",
        "Request_free", "Get_count", "Ibarrier", "Ibcast", "Ireduce", "Iallreduce", "Ireduce_scatter", "Iallgather",
        "Iallgatherv", "Ialltoall", "Ialltoallv", "Comm_idup", "Comm_dup", "Comm_split", "Comm_split_type",
        "Comm_create_group", "Comm_free", "Comm_rank", "Comm_size", "Comm_get_attr", "Comm_set_attr",
        "Comm_delete_attr", "Op_create", "Op_free", "Type_contiguous", "Type_create_hvector", "Type_create_struct",
        "Type_commit", "Type_free", "Bcast", "Reduce", "Allreduce", "Reduce_scatter", "Allgather", "Allgatherv",
        "Alltoall"};
    // clang-format on
    return *tally;
}

int64_t calls_off_main_thread() {
    return off_main.get();
}

int64_t calls_on_device_zero() {
    return on_zero.get();
}

int64_t live_requests() {
    return requests.get();
}

int64_t live_communicators() {
    return communicators.get();
}

int64_t communicators_made() {
    return made.get();
}

int64_t live_datatypes() {
    return datatypes.get();
}

int64_t buffers_in_place() {
    return in_place.get();
}

int64_t device_buffers() {
    return on_device.get();
}

int64_t managed_buffers() {
    return in_managed.get();
}

// Calls nest when MPI runs an attribute's destructor.
static thread_local int depth = 0;

Call::Call(const char *name) : name_(name) {
    int finished = 0;
    if (PMPI_Finalized(&finished) != MPI_SUCCESS || finished != 0)
        die(std::string("MPI_") + name + " was called after MPI_Finalize");
    if (!on_main_thread()) {
        off_main.add(1);
        if (thread_level() < MPI_THREAD_SERIALIZED)
            die(std::string("MPI_") + name + " was called by a second thread below MPI_THREAD_SERIALIZED");
    }
    on_zero.add(fake::current_device() == 0 ? 1 : 0);
    if (depth++ == 0 && inside.add(1) > 1 && thread_level() < MPI_THREAD_MULTIPLE)
        die(std::string("MPI_") + name + " overlapped another call below MPI_THREAD_MULTIPLE");
}

Call::~Call() {
    if (--depth == 0)
        inside.add(-1);
}

int Call::begun(int code) {
    count_requests(code == MPI_SUCCESS ? 1 : 0);
    return code;
}

void count_requests(int64_t change) {
    requests.add(change);
}

void count_communicators(int64_t change) {
    communicators.add(change);
    made.add(change > 0 ? change : 0);
}

void count_datatypes(int64_t change) {
    datatypes.add(change);
}

int *tag_limit() {
    return &pretended.tag_limit;
}

void *reach(const void *buffer, Aware operation) {
    const fake::Address address = fake::locate(buffer);
    in_place.add(buffer == MPI_IN_PLACE ? 1 : 0);
    in_managed.add(address.kind == fake::Kind::managed ? 1 : 0);
    on_device.add(address.kind == fake::Kind::device ? 1 : 0);
    if (address.kind == fake::Kind::device && (pretended.aware & operation) != 0)
        return address.contents;
    return const_cast<void *>(buffer);
}

void *post(bool send, const void *buffer, int count, MPI_Datatype type, int peer, int tag) {
    if (tag > pretended.tag_limit)
        die("tag " + std::to_string(tag) + " is above MPI_TAG_UB, " + std::to_string(pretended.tag_limit));
    int size = 0;
    if (PMPI_Type_size(type, &size) != MPI_SUCCESS)
        die("a message has a bad datatype");
    const int64_t bytes = int64_t{size} * count;
    if (Log *log = active_log.load(std::memory_order_relaxed))
        log->add(send, {peer, tag, bytes, buffer, std::this_thread::get_id()});
    return reach(buffer, bytes <= pretended.aware_bytes ? aware_point_to_point : aware_none);
}

Log::Log() {
    if (active_log.exchange(this) != nullptr)
        die("two message logs are open");
}

Log::~Log() {
    active_log = nullptr;
}

std::vector<Message> Log::take_sends() {
    const std::lock_guard<std::mutex> hold(log_lock);
    return std::exchange(sends_, {});
}

std::vector<Message> Log::take_receives() {
    const std::lock_guard<std::mutex> hold(log_lock);
    return std::exchange(receives_, {});
}

void Log::add(bool send, const Message &message) {
    const std::lock_guard<std::mutex> hold(log_lock);
    (send ? sends_ : receives_).push_back(message);
}

Pretend::Pretend(const Traits &traits) : previous_(std::exchange(pretended, traits)) {}

Pretend::Pretend(unsigned aware) : Pretend(aware_of(aware)) {}

Pretend::~Pretend() {
    pretended = previous_;
}

Split::Split(int colour, int key) {
    if (PMPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm_) != MPI_SUCCESS)
        die("cannot split MPI_COMM_WORLD");
}

Split::~Split() {
    if (comm_ != MPI_COMM_NULL && PMPI_Comm_free(&comm_) != MPI_SUCCESS)
        die("cannot free a communicator");
}

} // namespace hytest::mpi
