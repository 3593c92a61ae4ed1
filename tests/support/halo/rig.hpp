// The ways in which a halo's data can travel, and a halo with fields on one of them.
#ifndef HYTEST_HALO_RIG_HPP
#define HYTEST_HALO_RIG_HPP

#include "../mpi_watch.hpp"
#include "fields.hpp"

namespace hytest {

struct Way {
    const char *name;
    hy_options options;
    hy_memory memory;       // on even ranks
    hy_memory odd_memory;   // on odd ranks
    unsigned aware;         // what MPI understands of the fake device
    hy_transport transport; // between ranks, once settled; HY_VIA_NONE if that depends on the rank or the machine
    bool shared = false;    // host fields lie in the shared space
    bool nccl = false;      // it is attached
};

// A way by its name in rig.cpp.
Way way(const std::string &name);

// With a real device, the last two leave out the host's ways, which other runs cover.
std::vector<Way> host_ways();
std::vector<Way> device_ways(); // with fields in device memory on every rank
std::vector<Way> main_ways();   // one for each transport
std::vector<Way> all_ways();    // but for those with NCCL, whose lockstep not every test keeps

// One or two ranks take all the ways, as does HYTEST_LONG. Three take every other one, and four the rest; `turn` says
// which half.
std::vector<Way> share_of(const std::vector<Way> &ways, int turn);

// With random options. `shared` draws what all ranks must agree on, and `own` the rest.
Way random_way(Random &shared, Random &own);

// A context set up for a way.
struct Rig {
    explicit Rig(const Way &chosen = hytest::way("shared memory"));

    Way way;
    mpi::Pretend pretend;
    Context ctx;
    Place place;
    Messages &messages = ctx.messages;
};

// Enough rounds for buffers to be offered and mapped, and for envelopes to stop.
constexpr int rounds_to_settle = 6;

// The functions that return text return "" when all is right.
struct Problem {
    Problem(Rig &rig, const Pattern &pattern, const std::vector<Kind> &kinds = {Kind()},
            const hy_options &options = hy_options(), int64_t salt = 0);

    hy_status exchange(hy_team team = hy_solo());
    hy_status begin(hy_team team = hy_solo());
    hy_status open(int64_t total, hy_team team = hy_solo());
    hy_status end(hy_team team = hy_solo()) const;

    std::string check_exchanged();
    std::string rounds(int count, int threads = 1);
    std::string settle() { return rounds(rounds_to_settle); }

    Halo halo;
    Fields fields;
};

// Fills, exchanges and checks, `count` times.
std::string exchange_rounds(hy_halo *halo, Fields &fields, int count, int threads = 1);

hy_options named(const char *name);

} // namespace hytest

#endif
