#include "ccl.hpp"

#include "../oracle.hpp"
#include "../run.hpp"
#include "../system.hpp"
#include "../teams.hpp"
#include "device.hpp"
#include "memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <set>

namespace hytest::fake {
namespace {

using Bytes = std::vector<char>;
using Header = std::array<int64_t, 5>;

constexpr int most_ranks = 8;
constexpr size_t pipe_bytes = size_t{1} << 18;

// Bytes in order, from one rank to one other.
struct Pipe {
    std::atomic<size_t> written, read;
    char ring[pipe_bytes];

    size_t put(const char *from, size_t bytes) {
        const size_t at = written % pipe_bytes;
        bytes = std::min({bytes, pipe_bytes - at, pipe_bytes - (written - read)});
        std::copy_n(from, bytes, ring + at);
        written += bytes;
        return bytes;
    }

    size_t get(char *to, size_t bytes) {
        const size_t at = read % pipe_bytes;
        bytes = std::min({bytes, pipe_bytes - at, written - read});
        std::copy_n(ring + at, bytes, to);
        read += bytes;
        return bytes;
    }
};

struct Board {
    std::atomic<int> arrived;
    std::atomic<size_t> algorithms[most_ranks]; // that each rank has come to connect
    std::atomic<bool> sends[most_ranks][most_ranks],
        receives[most_ranks][most_ranks]; // the same, by sender and receiver
    Pipe pipes[most_ranks][most_ranks];
};

struct Id {
    int process, descriptor;
};

struct Comm {
    Board *board;
    int rank, ranks;
    std::atomic<bool> aborted{false};
    std::atomic<int> pending{0};
    bool captured = false;
    std::set<Header> algorithms = {};
    std::shared_ptr<int> graphs = std::make_shared<int>(); // each that has captured it holds a copy
};

auto &every_comm = *new std::vector<void *>;

void require(bool condition, const char *complaint) {
    if (!condition)
        die(std::string("the fake NCCL: ") + complaint);
}

bool reduces(const hy_impl_primitive &call) {
    return call.verb == HY_IMPL_ALLREDUCE || call.verb == HY_IMPL_REDUCE || call.verb == HY_IMPL_REDUCE_SCATTER;
}

size_t block_bytes(const hy_impl_primitive &call) {
    return static_cast<size_t>(call.count) * element_size(call.type);
}

void check(const hy_impl_primitive &call, const Comm &comm) {
    const bool real = call.type == HY_F32 || call.type == HY_F64;
    const bool whole = call.type == HY_I8 || call.type == HY_U8 || (call.type >= HY_I32 && call.type <= HY_U64);
    require(call.count >= 0 && (real || whole), "a bad count, or a type that NCCL lacks");
    if (reduces(call))
        require(call.op == HY_SUM || call.op == HY_PROD || (whole && (call.op == HY_MIN || call.op == HY_MAX)),
                "an operation that NCCL lacks, or in which it drops NaNs");
    const bool reads = call.verb != HY_IMPL_RECV && (call.verb != HY_IMPL_BROADCAST || call.peer == comm.rank);
    const bool writes = call.verb != HY_IMPL_SEND && (call.verb != HY_IMPL_REDUCE || call.peer == comm.rank);
    const size_t block = block_bytes(call);
    const size_t from_blocks = call.verb == HY_IMPL_REDUCE_SCATTER ? comm.ranks : 1;
    const size_t to_blocks = call.verb == HY_IMPL_ALLGATHER ? comm.ranks : 1;
    const auto from = reinterpret_cast<uintptr_t>(call.from);
    const auto to = reinterpret_cast<uintptr_t>(call.to);
    const bool apart = from + from_blocks * block <= to || to + to_blocks * block <= from;
    const bool in_place = from + (comm.rank % from_blocks) * block == to + (comm.rank % to_blocks) * block;
    require(!reads || !writes || apart || in_place, "buffers overlap without being in place");
}

// Whether the call carries a block from one rank to another. Collectives send a header between all ranks regardless.
bool carries(const hy_impl_primitive &call, int from, int to) {
    return (call.verb != HY_IMPL_REDUCE || to == call.peer) && (call.verb != HY_IMPL_BROADCAST || from == call.peer);
}

bool talks_to(const hy_impl_primitive &call, hy_impl_verb direction, int peer) {
    return call.verb < HY_IMPL_SEND || (call.verb == direction && call.peer == peer);
}

Header header_of(const hy_impl_primitive &call) {
    const bool rooted = call.verb == HY_IMPL_REDUCE || call.verb == HY_IMPL_BROADCAST;
    return {std::min(call.verb, HY_IMPL_SEND), call.type, reduces(call) ? call.op : 0, rooted ? call.peer : 0,
            call.count};
}

// One call to `run`, as a step of a stream. Nothing orders the calls of a group, so all read before any writes.
class Group {
public:
    Group(Comm &comm, const hy_impl_primitive *calls, int count)
        : comm_(comm), calls_(calls, calls + count), ticket_(ccl().queued.add(1) - 1) {
        std::stable_partition(calls_.begin(), calls_.end(), [](const auto &call) { return call.verb < HY_IMPL_SEND; });
    }

    bool operator()() {
        if (ccl().finished.get() != ticket_)
            return false;
        if (!comm_.aborted) {
            if (peers_.empty())
                gather();
            if (!pump())
                return false;
            deliver();
        }
        ccl().finished.add(1);
        comm_.pending--;
        return true;
    }

private:
    struct Peer {
        Bytes out, in;
        size_t sent = 0, received = 0;
        std::vector<std::pair<size_t, Header>> headers; // where each lies in `in`, and what it must say
    };

    void gather() {
        peers_.resize(comm_.ranks);
        for (const hy_impl_primitive &call : calls_) {
            const Header header = header_of(call);
            const auto *text = reinterpret_cast<const char *>(&header);
            const size_t block = block_bytes(call);
            for (int r = 0; r < comm_.ranks; r++) {
                Peer &peer = peers_[r];
                if (talks_to(call, HY_IMPL_RECV, r)) {
                    peer.headers.emplace_back(peer.in.size(), header);
                    peer.in.resize(peer.in.size() + sizeof header + (carries(call, r, comm_.rank) ? block : 0));
                }
                if (!talks_to(call, HY_IMPL_SEND, r))
                    continue;
                peer.out.insert(peer.out.end(), text, text + sizeof header);
                if (!carries(call, comm_.rank, r) || block == 0)
                    continue;
                const char *from = call.from + (call.verb == HY_IMPL_REDUCE_SCATTER ? r * block : 0);
                from = static_cast<const char *>(in_kernel(from, block));
                peer.out.insert(peer.out.end(), from, from + block);
            }
        }
    }

    bool pump() {
        bool complete = true;
        for (int r = 0; r < comm_.ranks; r++) {
            Peer &peer = peers_[r];
            auto &pipes = comm_.board->pipes;
            peer.sent += pipes[comm_.rank][r].put(peer.out.data() + peer.sent, peer.out.size() - peer.sent);
            peer.received += pipes[r][comm_.rank].get(peer.in.data() + peer.received, peer.in.size() - peer.received);
            for (const auto &[at, header] : peer.headers)
                require(at + sizeof header > peer.received || std::memcmp(&peer.in[at], &header, sizeof header) == 0,
                        "ranks made different calls");
            complete = complete && peer.sent == peer.out.size() && peer.received == peer.in.size();
        }
        return complete;
    }

    void deliver() {
        std::vector<size_t> next(comm_.ranks);
        for (const hy_impl_primitive &call : calls_) {
            const size_t block = block_bytes(call);
            const size_t size = element_size(call.type);
            for (int r = 0; r < comm_.ranks; r++) {
                if (!talks_to(call, HY_IMPL_RECV, r))
                    continue;
                const char *from = peers_[r].in.data() + peers_[r].headers[next[r]++].first + sizeof(Header);
                if (!carries(call, r, comm_.rank) || block == 0)
                    continue;
                char *to = call.to + (call.verb == HY_IMPL_ALLGATHER ? r * block : 0);
                to = static_cast<char *>(in_kernel(to, block));
                if (!reduces(call) || r == 0)
                    std::memcpy(to, from, block);
                else
                    for (size_t at = 0; at < block; at += size)
                        combine(to + at, from + at, call.type, size, call.op);
            }
        }
    }

    Comm &comm_;
    std::vector<hy_impl_primitive> calls_;
    int64_t ticket_;
    std::vector<Peer> peers_;
};

// The most that NCCL might choose: a ring for broadcasts and reduces, and an algorithm for every other call.
void connect_algorithms(Comm &comm, const std::vector<hy_impl_primitive> &calls) {
    Board &board = *comm.board;
    for (const hy_impl_primitive &call : calls) {
        const bool ring = call.verb == HY_IMPL_REDUCE || call.verb == HY_IMPL_BROADCAST;
        if (call.verb < HY_IMPL_SEND && comm.algorithms.insert(ring ? Header() : header_of(call)).second)
            ccl().algorithms.add(1);
    }
    board.algorithms[comm.rank] = comm.algorithms.size();
    for (int r = 0; r < comm.ranks; r++)
        wait_until([&] { return board.algorithms[r] >= comm.algorithms.size(); });
}

// In NCCL's order, in which a peer that waits for another holds this rank up too.
void connect_peers(const Comm &comm, const std::vector<hy_impl_primitive> &calls) {
    Board &board = *comm.board;
    const auto has = [&](hy_impl_verb verb, int peer) {
        return std::any_of(calls.begin(), calls.end(),
                           [&](const auto &call) { return call.verb == verb && call.peer == peer; });
    };
    for (int distance = 1; distance < comm.ranks; distance++) {
        const int own = comm.rank, to = (own + distance) % comm.ranks,
                  from = (own + comm.ranks - distance) % comm.ranks;
        const bool sends = has(HY_IMPL_SEND, to) && !board.sends[own][to].exchange(true);
        const bool receives = has(HY_IMPL_RECV, from) && !board.receives[from][own].exchange(true);
        wait_until([&] { return (!sends || board.receives[own][to]) && (!receives || board.sends[from][own]); });
    }
}

bool fails(const char *name) {
    require(current_device() == device().number, "a call with another device selected");
    return ccl().calls.fails(name);
}

int make_id(void * /*self*/, unsigned char *bytes) {
    if (fails("make_id"))
        return 1;
    const os::Unwatched unwatched;
    const Id id{getpid(), memfd_create("fake-ccl", MFD_CLOEXEC)};
    require(id.descriptor >= 0 && ftruncate(id.descriptor, sizeof(Board)) == 0, "no shared memory");
    std::memcpy(bytes, &id, sizeof id);
    return 0;
}

int create(void * /*self*/, const unsigned char *bytes, int rank, int ranks, void **out) {
    const os::Unwatched unwatched;
    Id id{};
    std::memcpy(&id, bytes, sizeof id);
    const std::string path = "/proc/" + std::to_string(id.process) + "/fd/" + std::to_string(id.descriptor);
    const int file = open(path.c_str(), O_RDWR);
    void *pages = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(ranks <= most_ranks && pages != MAP_FAILED && close(file) == 0, "a bad id, or too many ranks");
    auto *board = static_cast<Board *>(pages);
    board->arrived++;
    wait_until([&] { return board->arrived == ranks; });
    require(id.process != getpid() || close(id.descriptor) == 0, "an id was used twice");
    if (fails("create"))
        return munmap(pages, sizeof(Board)) == 0 ? 1 : 2;
    *out = new Comm{board, rank, ranks};
    every_comm.push_back(*out); // one that has been captured is never destroyed, and is no leak
    ccl().communicators.add(1);
    return 0;
}

int destroy(void * /*self*/, void *handle, int abort) {
    const os::Unwatched unwatched;
    const std::unique_ptr<Comm> comm(static_cast<Comm *>(handle));
    require(comm->graphs.use_count() == 1, "a communicator that a graph uses was destroyed, which would hang");
    comm->aborted = abort != 0;
    wait_until([&] { return comm->pending == 0; });
    require(munmap(comm->board, sizeof(Board)) == 0, "a bad communicator");
    ccl().communicators.add(-1);
    return fails("destroy") ? 1 : 0;
}

int run(void * /*self*/, void *handle, const hy_impl_primitive *calls, int count, void *stream) {
    static Counter inside;
    require(inside.add(1) == 1, "two threads called at once");
    Comm &comm = *static_cast<Comm *>(handle);
    const std::vector list(calls, calls + count);
    for (const hy_impl_primitive &call : list)
        check(call, comm);
    connect_peers(comm, list);
    connect_algorithms(comm, list);
    if (fails("run")) {
        inside.add(-1);
        return 1;
    }
    if (device().streams.capturing(stream) && !std::exchange(comm.captured, true))
        ccl().communicators.add(-1);
    device().streams.queue_each_time(stream, [&comm, list, held = comm.graphs] {
        comm.pending++;
        return
            [group = std::make_shared<Group>(comm, list.data(), static_cast<int>(list.size()))] { return (*group)(); };
    });
    inside.add(-1);
    return 0;
}

} // namespace

Ccl &ccl() {
    static Ccl instance;
    return instance;
}

hy_impl_ccl_table ccl_table() {
    hy_impl_ccl_table table{};
    table.describe = [](void *, int) { return "injected failure"; };
    table.make_id = make_id;
    table.create = create;
    table.destroy = destroy;
    table.run = run;
    table.health = [](void *, void *) { return ccl().calls.fails("health") ? 1 : 0; };
    return table;
}

} // namespace hytest::fake
