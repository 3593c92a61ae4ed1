// What the peers need of a rank that has left end: nothing. MPI's shared memory lets a receiver fetch a message alone,
// so these cases prove most in the run over TCP.
#include "halo/testing.hpp"

#include <unistd.h>

#include <deque>
#include <filesystem>
#include <fstream>

using namespace hytest;

namespace {

constexpr int64_t count = 1 << 19; // more than sockets hold

// Lets rank 0 stay out of MPI until the last rank has come.
class Rendezvous {
public:
    Rendezvous() {
        int process = getpid();
        REQUIRE(PMPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
        file_ = std::filesystem::current_path() / ("rendezvous-" + std::to_string(process));
    }

    void meet() const {
        const os::Unwatched unwatched;
        if (rank() == ranks() - 1)
            REQUIRE(std::ofstream(file_).good());
        if (rank() == 0)
            wait_until([&] { return std::filesystem::remove(file_); });
        barrier();
    }

private:
    std::filesystem::path file_;
};

} // namespace

TEST_CASE("after end the peers need nothing more, in a first round and in any rotation of fields",
          "[peers][progress]") {
    Rig rig(way(GENERATE("MPI", "staged")));
    const Pattern pattern = one_way(count);
    const Halo halo(rig.ctx, pattern);
    const Rendezvous rendezvous;
    std::deque<Fields> sets;
    for (const hy_type type : {HY_F64, HY_I64, HY_U64})
        sets.emplace_back(rig.place, pattern, std::vector<Kind>{{type}});
    for (const int set : {0, 1, 2, 0, 0, 2}) {
        REQUIRE(exchange_rounds(halo, sets[set], 1) == "");
        rendezvous.meet();
    }
}

TEST_CASE("after end the peers need nothing more for buffers that stay within their earlier size",
          "[peers][progress]") {
    Rig rig(way("MPI"));
    const Halo halo(rig.ctx, one_way(0));
    const Rendezvous rendezvous;
    const hy_field like = hy_field_of(nullptr, HY_F64, 0);
    for (int round = 0; round < 4; round++) {
        hy_buffer received{};
        REQUIRE_OK(hy_halo_open_buffers(halo, hy_solo(), &like, &count, 1));
        if (rank() == 0)
            REQUIRE_OK(hy_halo_set_count(halo, 0, count - round));
        REQUIRE_OK(hy_halo_contribute(halo, 0, 1, nullptr));
        REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        if (rank() == ranks() - 1) {
            REQUIRE_OK(hy_halo_received(halo, 0, &received));
            REQUIRE(received.count == count - round);
        }
        if (round > 0)
            rendezvous.meet();
    }
}

TEST_CASE("a buffer that outgrows its earlier size does not make end wait for a call by the peer",
          "[peers][progress]") {
    Rig rig(way("MPI"));
    const Halo halo(rig.ctx, one_way(0));
    const hy_field like = hy_field_of(nullptr, HY_F64, 0);
    for (const int64_t points : {count / 64, count / 8, count}) {
        hy_buffer received{};
        REQUIRE_OK(hy_halo_open_buffers(halo, hy_solo(), &like, &points, 1));
        if (rank() == 0)
            REQUIRE_OK(hy_halo_set_count(halo, 0, points));
        REQUIRE_OK(hy_halo_contribute(halo, 0, 1, nullptr));
        if (rank() != 0)
            barrier();
        REQUIRE_OK(hy_halo_end(halo, hy_solo()));
        if (rank() == 0)
            barrier();
        if (rank() == ranks() - 1) {
            REQUIRE_OK(hy_halo_received(halo, 0, &received));
            REQUIRE(received.count == points);
        }
    }
}
