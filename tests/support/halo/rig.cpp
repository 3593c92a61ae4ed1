#include "rig.hpp"

#include "../nccl.hpp"
#include "../run.hpp"
#include "../teams.hpp"

#include <algorithm>

namespace hytest {
namespace {

std::vector<Way> every_way() {
    const hy_options standard{};
    hy_options by_mpi{};
    by_mpi.shared_memory = HY_OFF;
    hy_options in_place = by_mpi;
    in_place.in_place_bytes = 64;
    in_place.chunk_bytes = 1000;
    hy_options two_nodes{};
    two_nodes.ranks_per_node = (ranks() + 1) / 2;
    hy_options no_ipc{};
    no_ipc.ipc = no_ipc.gpu_aware = HY_OFF;
    hy_options staged = by_mpi;
    staged.gpu_aware = HY_OFF;
    staged.chunk_bytes = 4096;
    // The probe is the dearest part of a context, so it runs only for devices on two nodes, and on a real MPI.
    hy_options unprobed{};
    unprobed.gpu_aware = HY_OFF;
    hy_options aware = by_mpi;
    aware.gpu_aware = real_device() ? HY_DEFAULT : HY_ON;
    hy_options aware_in_place = aware;
    aware_in_place.in_place_bytes = 64;
    hy_options unprobed_nodes = two_nodes;
    unprobed_nodes.gpu_aware = HY_OFF;

    hy_options by_nccl = unprobed;
    by_nccl.lockstep = HY_ON;
    by_nccl.ranks_per_node = 1;
    hy_options nccl_nodes = by_nccl;
    nccl_nodes.ranks_per_node = two_nodes.ranks_per_node;

    hy_options direct = unprobed;
    direct.tune = HY_OFF;
    direct.in_place_bytes = 16;

    const hy_memory host = HY_MEMORY_HOST;
    const hy_memory device = HY_MEMORY_DEVICE;
    const hy_transport probed = real_device() ? HY_VIA_NONE : HY_VIA_GPU_MPI;
    return {{"shared memory", standard, host, host, mpi::aware_none, HY_VIA_SHARED},
            {"single copy", direct, host, host, mpi::aware_none, HY_VIA_SHARED, true},
            {"MPI", by_mpi, host, host, mpi::aware_none, HY_VIA_MPI},
            {"MPI in place", in_place, host, host, mpi::aware_none, HY_VIA_MPI},
            {"two nodes", two_nodes, host, host, mpi::aware_none, HY_VIA_NONE},
            {"IPC", unprobed, device, device, mpi::aware_none, HY_VIA_IPC},
            {"staged shared", no_ipc, device, device, mpi::aware_none, HY_VIA_STAGED_SHARED},
            {"staged", staged, device, device, mpi::aware_none, HY_VIA_STAGED},
            {"GPU-aware MPI", aware, device, device, mpi::aware_all, probed},
            {"devices on two nodes", two_nodes, device, device, mpi::aware_all, HY_VIA_NONE},
            {"NCCL", by_nccl, device, device, mpi::aware_none, HY_VIA_NCCL, false, true},
            {"IPC and NCCL", nccl_nodes, device, device, mpi::aware_none, HY_VIA_NONE, false, true},
            {"pinned", unprobed, HY_MEMORY_PINNED, HY_MEMORY_PINNED, mpi::aware_none, HY_VIA_NONE},
            {"managed", unprobed_nodes, HY_MEMORY_MANAGED, HY_MEMORY_MANAGED, mpi::aware_none, HY_VIA_NONE},
            {"device and host", unprobed, device, host, mpi::aware_none, HY_VIA_NONE},
            {"device and shared", direct, device, host, mpi::aware_none, HY_VIA_NONE, true},
            {"host and device by MPI", aware_in_place, host, device, mpi::aware_all, HY_VIA_NONE}};
}

std::vector<Way> ways(std::initializer_list<const char *> names) {
    std::vector<Way> chosen;
    for (const char *name : names)
        chosen.push_back(way(name));
    return chosen;
}

std::vector<Way> worth_running(const std::vector<Way> &candidates) {
    std::vector<Way> chosen;
    for (const Way &candidate : candidates)
        if (!real_device() || candidate.memory != HY_MEMORY_HOST || candidate.odd_memory != HY_MEMORY_HOST)
            chosen.push_back(candidate);
    return chosen;
}

// All ranks attach the device if any uses it, as a program would that chooses spaces field by field.
Place place_for(Context &ctx, const Way &way) {
    const Place even = ctx.place(way.memory);
    const Place odd = way.odd_memory == way.memory ? even : ctx.place(way.odd_memory);
    Place own = rank() % 2 == 0 ? even : odd;
    if (way.shared && own.device == nullptr)
        own.space = hy_space_shared(ctx);
    return own;
}

} // namespace

Way way(const std::string &name) {
    for (const Way &candidate : every_way())
        if (name == candidate.name)
            return candidate;
    die("there is no way named " + name);
}

std::vector<Way> host_ways() {
    return ways({"shared memory", "single copy", "MPI", "MPI in place", "two nodes"});
}

std::vector<Way> device_ways() {
    return ways({"IPC", "staged shared", "staged", "GPU-aware MPI"});
}

std::vector<Way> main_ways() {
    return worth_running(
        ways({"shared memory", "single copy", "MPI in place", "IPC", "staged shared", "staged", "GPU-aware MPI"}));
}

std::vector<Way> all_ways() {
    std::vector<Way> chosen = worth_running(every_way());
    chosen.erase(std::remove_if(chosen.begin(), chosen.end(), [](const Way &one) { return one.nccl; }), chosen.end());
    return chosen;
}

std::vector<Way> share_of(const std::vector<Way> &ways, int turn) {
    const int64_t stride = ranks() <= 2 || real_device() ? 1 : repeats(2, 1);
    std::vector<Way> share;
    for (size_t k = (turn + ranks()) % stride; k < ways.size(); k += stride)
        share.push_back(ways[k]);
    return share;
}

Way random_way(Random &shared, Random &own) {
    Way chosen = shared.one_in(3) && !real_device() ? shared.pick(host_ways()) : shared.pick(all_ways());
    if (shared.one_in(2)) {
        chosen.options.lockstep = HY_ON;
        chosen.options.ranks_per_node = shared.between(0, ranks() - 1);
        chosen.nccl = shared.one_in(2) && !real_device();
    }
    chosen.options.buffered = own.one_in(4) ? HY_ON : HY_DEFAULT;
    chosen.options.main_thread = own.one_in(5) ? HY_ON : HY_DEFAULT;
    chosen.options.check = own.one_in(8) ? HY_ON : HY_DEFAULT;
    chosen.options.stores = static_cast<hy_stores>(own.between(HY_STORES_DEFAULT, HY_STORES_STREAMING));
    chosen.options.share_bytes = own.pick<int64_t>({0, 1, 200});
    return chosen;
}

Rig::Rig(const Way &chosen) : way(chosen), pretend(chosen.aware), ctx(chosen.options), place(place_for(ctx, chosen)) {
    set_variant(chosen.name);
    if (chosen.nccl)
        attach_nccl(ctx);
}

Problem::Problem(Rig &rig, const Pattern &pattern, const std::vector<Kind> &kinds, const hy_options &options,
                 int64_t salt)
    : halo(rig.ctx, pattern, options), fields(rig.place, pattern, kinds, salt) {}

hy_status Problem::exchange(hy_team team) {
    return hy_halo_exchange(halo, team, fields.data(), fields.size());
}

hy_status Problem::begin(hy_team team) {
    return hy_halo_begin(halo, team, fields.data(), fields.size());
}

hy_status Problem::open(int64_t total, hy_team team) {
    return hy_halo_open(halo, team, fields.data(), fields.size(), total);
}

hy_status Problem::end(hy_team team) const {
    return hy_halo_end(halo, team);
}

std::string Problem::check_exchanged() {
    fields.expect_exchange();
    return fields.differences();
}

std::string Problem::rounds(int count, int threads) {
    return exchange_rounds(halo, fields, count, threads);
}

std::string exchange_rounds(hy_halo *halo, Fields &fields, int count, int threads) {
    for (int round = 1; round <= count; round++) {
        fields.fill();
        const hy_status status =
            on_team(threads, [&](hy_team team) { return hy_halo_exchange(halo, team, fields.data(), fields.size()); });
        fields.expect_exchange();
        const std::string wrong = status == HY_OK ? fields.differences() : hy_status_name(status);
        if (!wrong.empty())
            return "round " + std::to_string(round) + ": " + wrong;
    }
    return "";
}

hy_options named(const char *name) {
    hy_options options{};
    options.name = name;
    return options;
}

} // namespace hytest
