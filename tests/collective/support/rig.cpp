#include "rig.hpp"

#include <halyard/detail/base/state.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

// MPI runs Halyard's reductions on whichever thread makes progress, under locks that ThreadSanitizer does not see.
extern "C" const char *
__tsan_default_suppressions() { // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
    return "race:hy_impl_packets_reduce\nrace:hy_impl_mpi_combine\n";
}

namespace hytest {
namespace {

// This rank's place on its real host. The first call is collective.
struct Host {
    int rank = 0, ranks = 1;
};

Host host() {
    static const Host found = [] {
        Host place;
        MPI_Comm comm = MPI_COMM_NULL;
        if (PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank(), MPI_INFO_NULL, &comm) != MPI_SUCCESS ||
            PMPI_Comm_rank(comm, &place.rank) != MPI_SUCCESS || PMPI_Comm_size(comm, &place.ranks) != MPI_SUCCESS ||
            PMPI_Comm_free(&comm) != MPI_SUCCESS)
            die("cannot find the ranks of this host");
        return place;
    }();
    return found;
}

bool can_run(const Way &way) {
    const char *wanted = std::getenv("HYTEST_WAY");
    if (wanted != nullptr && std::string(way.name).find(wanted) == std::string::npos)
        return false;
    if (way.ranks_per_node >= ranks() || (way.shared_memory == HY_OFF && ranks() == 1))
        return false;
    if (!real_device())
        return true;
    return way.memory != HY_MEMORY_HOST && (!way.nccl || (have_nccl() && way.ranks_per_node == 0));
}

hy_options options_for(const Way &way, hy_options options) {
    options.shared_memory = way.shared_memory;
    options.ranks_per_node = way.ranks_per_node;
    if (options.deadline_seconds == 0)
        options.deadline_seconds = way.deadline_seconds;
    if (way.aware == mpi::aware_none)
        options.gpu_aware = HY_OFF;
    return options;
}

bool nccl_has(const Case &shape) {
    if (!shape.reduces())
        return true;
    switch (shape.type) {
    case HY_F32:
    case HY_F64: return shape.op == HY_SUM || shape.op == HY_PROD;
    case HY_C32:
    case HY_C64: return shape.op == HY_SUM;
    case HY_I16:
    case HY_U16:
    case HY_I64_LOC:
    case HY_F64_LOC: return false;
    default: return shape.op != HY_LAND && shape.op != HY_LOR;
    }
}

hy_answer probed_answer(const hy_survey &survey, hy_kind kind) {
    switch (kind) {
    case HY_ALLREDUCE: return survey.allreduce;
    case HY_ALLGATHER: return survey.allgather;
    case HY_BROADCAST: return survey.broadcast;
    case HY_ALLTOALL: return survey.off_node;
    default: return survey.reduce;
    }
}

// The probe moves megabytes, which takes far longer than most cases.
void answer_for_probe(hy_context *ctx, unsigned aware) {
    const auto answer = [&](unsigned operation) { return (aware & operation) != 0 ? HY_YES : HY_NO; };
    for (hy_survey &known : ctx->probed) {
        known.on_node = known.off_node = answer(mpi::aware_point_to_point);
        known.broadcast = answer(mpi::aware_broadcast);
        known.allgather = answer(mpi::aware_allgather);
        known.reduce = answer(mpi::aware_reduce);
        known.allreduce = answer(mpi::aware_allreduce);
        known.gpu_aware_reason = "the test says so";
    }
}

} // namespace

bool thorough() {
    return repeats(0, 100) == 100;
}

bool Way::one_node() const {
    return shared_memory != HY_OFF && host().ranks == ranks() && (ranks_per_node == 0 || ranks_per_node >= ranks());
}

bool Way::leads() const {
    return shared_memory == HY_OFF || (ranks_per_node > 0 ? host().rank % ranks_per_node : host().rank) == 0;
}

std::vector<Way> ways(const std::vector<Way> &choice) {
    std::vector<Way> found;
    std::copy_if(choice.begin(), choice.end(), std::back_inserter(found), can_run);
    return found;
}

std::vector<Way> every_way() {
    return ways({way::shared, way::nodes, way::mpi, way::mpi_deadline, way::staged_shared, way::staged_nodes,
                 way::staged, way::gpu_mpi, way::nccl, way::nccl_nodes});
}

std::vector<Way> covering_ways() {
    if (thorough() || real_device())
        return every_way();
    return ranks() <= 2 ? ways({way::shared, way::mpi, way::staged_shared, way::gpu_mpi, way::nccl})
                        : ways({way::shared, way::nodes, way::mpi_deadline, way::nccl_nodes});
}

std::vector<Way> host_ways() {
    return ways({way::shared, way::nodes, way::mpi, way::mpi_deadline});
}

std::vector<Way> device_ways() {
    std::vector<Way> found = covering_ways();
    found.erase(std::remove_if(found.begin(), found.end(), [](const Way &way) { return way.memory == HY_MEMORY_HOST; }),
                found.end());
    return found;
}

Rig::Rig(const Way &chosen, const hy_options &options)
    : pretend_(chosen.aware), way(chosen), ctx(options_for(chosen, options)), place(ctx.place(chosen.memory)) {
    set_variant(way.name);
    host(); // while all ranks are here
    if (way.nccl)
        attach_nccl(ctx);
    if (way.aware != mpi::aware_none && !way.probes && !real_device() && !thorough())
        answer_for_probe(ctx, way.aware);
    coll = add();
    if (way.aware != mpi::aware_none)
        must(hy_context_survey(ctx, MPI_COMM_WORLD, &survey_), "hy_context_survey");
}

Rig::~Rig() {
    while (!collectives_.empty())
        drop(collectives_.back());
}

hy_collective *Rig::add(MPI_Comm comm, const hy_options &options) {
    collectives_.push_back(nullptr);
    must(hy_collective_create(ctx, comm, &options, &collectives_.back()), "hy_collective_create");
    return collectives_.back();
}

void Rig::drop(hy_collective *which) {
    collectives_.erase(std::find(collectives_.begin(), collectives_.end(), which));
    must(hy_collective_destroy(which), "hy_collective_destroy");
}

std::string Rig::run(const Case &shape, const Place &from, const Place &to) {
    set_variant(std::string(way.name) + ": " + shape.text());
    Round next(shape, from, to, ++step);
    const auto run_once = [&]() -> std::string {
        const hy_status status = on_team(shape.threads, [&](hy_team team) {
            team = team.size == 1 ? hy_solo() : team;
            if (!shape.phased)
                return next.exchange(coll, team);
            must(next.begin(coll, team), "hy_collective_begin");
            if (team.thread == 0 && (step + rank()) % 3 == 0)
                test_until_done(coll);
            return hy_collective_end(coll, team);
        });
        return status == HY_OK ? next.differences() : hy_status_name(status);
    };
    std::string wrong = run_once();
    // A round in phases goes to MPI in another way once it repeats.
    if (!wrong.empty() || !shape.phased || (route() != HY_VIA_MPI && route() != HY_VIA_STAGED))
        return wrong;
    next.refill();
    return run_once();
}

std::string Rig::run(const Case &shape) {
    const std::string wrong = run(shape, place, place);
    return wrong.empty() ? wrong_route(shape) : wrong;
}

hy_transport Rig::route(hy_collective *which) const {
    hy_route found{};
    must(hy_collective_route(which != nullptr ? which : coll, &found), "hy_collective_route");
    if (found.reason == nullptr || *found.reason == '\0')
        die("a route has no reason");
    return found.transport;
}

static size_t reduced_bytes(const Case &shape) {
    int64_t elements = 0;
    for (int field = 0; field < shape.fields; field++)
        elements += shape.points_of(field) * shape.components_of(field);
    return static_cast<size_t>(elements) * element_size(shape.type);
}

// One way where it is promised, and several where Halyard may choose.
std::vector<hy_transport> Rig::fitting_routes(const Case &shape) const {
    if (ranks() == 1)
        return {HY_VIA_SELF};
    if (way.nccl && nccl_has(shape))
        return {HY_VIA_NCCL};
    const hy_transport by_mpi = way.memory == HY_MEMORY_HOST ? HY_VIA_MPI : HY_VIA_STAGED;
    const hy_transport shared = way.memory == HY_MEMORY_HOST ? HY_VIA_SHARED : HY_VIA_STAGED_SHARED;
    if (probed_answer(survey_, shape.kind) == HY_YES) {
        const bool plain = !shape.reduces() || (shape.op == HY_SUM && shape.type >= HY_I32 && shape.type <= HY_F64);
        const bool partners = shape.kind != HY_ALLGATHER || survey_.broadcast == HY_YES;
        return {HY_VIA_GPU_MPI, plain && partners ? HY_VIA_GPU_MPI : by_mpi};
    }
    if (way.shared_memory == HY_OFF)
        return {by_mpi};
    if (shape.kind == HY_REDUCE && ranks() > 4 && reduced_bytes(shape) > size_t{256} * 1024)
        return {by_mpi};
    const bool small = shape.points * shape.components * shape.fields <= 1025;
    const bool known = shape.counts == Counts::even || (shape.counts == Counts::uneven && shape.kind != HY_ALLTOALL);
    const bool promised = way.one_node() ? known && (small || !shape.phased)
                                         : shape.kind == HY_ALLREDUCE && shape.points < 300 && small && !shape.phased;
    return {shared, promised ? shared : by_mpi};
}

std::string Rig::wrong_route(const Case &shape) const {
    const std::vector<hy_transport> fitting = fitting_routes(shape);
    if (std::count(fitting.begin(), fitting.end(), route()) > 0)
        return "";
    return std::string("went by ") + hy_transport_name(route()) + ", not by " + hy_transport_name(fitting.front());
}

int64_t collectives_started() {
    int64_t total = 0;
    for (const char *name :
         {"Ibarrier", "Ibcast", "Ireduce", "Iallreduce", "Ireduce_scatter", "Iallgather", "Iallgatherv", "Ialltoall",
          "Ialltoallv", "Bcast", "Reduce", "Allreduce", "Reduce_scatter", "Allgather", "Allgatherv", "Alltoall"})
        total += mpi::calls().count(name);
    return total;
}

void test_until_done(hy_collective *coll) {
    wait_until([&] {
        int done = 0;
        must(hy_collective_test(coll, &done), "hy_collective_test");
        return done != 0;
    });
}

} // namespace hytest
