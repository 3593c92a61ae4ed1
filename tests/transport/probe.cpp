// Whether MPI takes device memory, as hy_context_survey finds it.
#include "catch.hpp"
#include "context.hpp"
#include "fake/device.hpp"
#include "mpi_watch.hpp"
#include "run.hpp"
#include "system.hpp"

#include <algorithm>
#include <csignal>
#include <functional>

using namespace hytest;

namespace {

int claim = 0;

hy_survey survey(hy_context *ctx, MPI_Comm comm = MPI_COMM_WORLD) {
    hy_survey found{};
    REQUIRE_OK(hy_context_survey(ctx, comm, &found));
    return found;
}

// One letter each for on the node, off it, broadcast, allgather, reduce and allreduce.
std::string answers(const hy_survey &found) {
    std::string letters;
    for (const hy_answer answer :
         {found.on_node, found.off_node, found.broadcast, found.allgather, found.reduce, found.allreduce})
        letters += "?yn"[answer];
    REQUIRE(same_on_all_ranks(static_cast<int64_t>(std::hash<std::string>()(letters) / 2)));
    return letters;
}

hy_survey survey_with_device(const hy_options &options = hy_options(), Device &chosen = device()) {
    Context ctx(options);
    ctx.place(HY_MEMORY_DEVICE, chosen);
    return survey(ctx);
}

hy_options nodes_of(int64_t ranks_per_node) {
    hy_options options{};
    options.ranks_per_node = ranks_per_node;
    return options;
}

std::vector<void *> fault_handlers() {
    std::vector<void *> handlers;
    for (const int number : {SIGSEGV, SIGBUS}) {
        struct sigaction action {};
        if (sigaction(number, nullptr, &action) != 0)
            die("cannot read a signal's handler");
        handlers.push_back(reinterpret_cast<void *>(action.sa_handler));
    }
    return handlers;
}

} // namespace

// These replace the queries of Open MPI and MPICH, for devices whose vendor is "cuda".
extern "C" int MPIX_Query_cuda_support() {
    return claim;
}

extern "C" int MPIX_GPU_query_support(int /*gpu_type*/, int *is_supported) {
    *is_supported = claim;
    return MPI_SUCCESS;
}

TEST_CASE("the probe survives whatever MPI there is, and all ranks get the same answers", "[gpu]") {
    for (const int64_t ranks_per_node : {0, 1}) {
        const hy_survey found = survey_with_device(nodes_of(ranks_per_node));
        const std::string letters = answers(found);
        REQUIRE(std::count(letters.begin(), letters.end(), '?') == (ranks() == 1 ? 6 : 1));
        REQUIRE(same_on_all_ranks(found.claimed));
        REQUIRE(found.device >= 0);
        REQUIRE(std::string(found.gpu_aware_reason) != "");
    }
}

TEST_CASE("the probe tells point to point and each collective apart", "[peers]") {
    const std::pair<unsigned, const char *> libraries[] = {
        {mpi::aware_none, "n?nnnn"},      {mpi::aware_point_to_point, "y?nnnn"}, {mpi::aware_broadcast, "n?ynnn"},
        {mpi::aware_allgather, "n?nynn"}, {mpi::aware_reduce, "n?nnyn"},         {mpi::aware_allreduce, "n?nnny"},
        {mpi::aware_all, "y?yyyy"}};
    for (const auto &[aware, expected] : libraries) {
        const mpi::Pretend pretend(aware);
        const hy_survey found = survey_with_device();
        REQUIRE(answers(found) == expected);
        REQUIRE_MENTIONS(found.gpu_aware_reason, "probed");
    }
}

TEST_CASE("the probe tries between nodes too, where there are several", "[peers]") {
    const mpi::Pretend pretend(mpi::aware_point_to_point);
    REQUIRE(answers(survey_with_device(nodes_of(1))) == "?ynnnn");
    if (ranks() > 2)
        REQUIRE(answers(survey_with_device(nodes_of(2))) == "yynnnn");
}

TEST_CASE("an MPI that takes device memory only in small messages, or only on some ranks, is not trusted", "[peers]") {
    mpi::Pretend::Traits traits;
    traits.aware = mpi::aware_point_to_point;
    traits.aware_bytes = 4096;
    const mpi::Pretend small_only(traits);
    REQUIRE(answers(survey_with_device()) == "n?nnnn");

    traits.aware = rank() == 0 ? mpi::aware_none : mpi::aware_all;
    traits.aware_bytes = INT64_MAX;
    const mpi::Pretend not_everywhere(traits);
    REQUIRE(answers(survey_with_device()) == "n?nnnn");
}

TEST_CASE("real transfers outweigh what MPI claims, either way", "[peers]") {
    fake::FakeDevice cuda("cuda", 1);
    for (const bool aware : {false, true}) {
        const mpi::Pretend pretend(aware ? mpi::aware_all : mpi::aware_none);
        claim = aware ? 0 : 1;
        const hy_survey found = survey_with_device(hy_options(), cuda);
        REQUIRE(answers(found) == (aware ? "y?yyyy" : "n?nnnn"));
        REQUIRE(found.claimed != (aware ? HY_YES : HY_NO));
    }
    claim = 0;
}

TEST_CASE("where the probe cannot run, only a claim by all ranks lets MPI have device memory", "[peers]") {
    fake::FakeDevice cuda("cuda", 1);
    const mpi::Pretend pretend(mpi::aware_all);
    for (const int doubters : {0, 1, ranks()}) {
        claim = rank() < doubters ? 0 : 1;
        cuda.calls.fail_always("allocate", rank() == 1 ? 0 : INT64_MAX);
        const hy_survey found = survey_with_device(hy_options(), cuda);
        REQUIRE(cuda.calls.restore() == (rank() == 1));
        REQUIRE((doubters == 0 || found.claimed != HY_YES));
        REQUIRE(answers(found) == (found.claimed == HY_YES ? "y?nnnn" : "n?nnnn"));
        REQUIRE_MENTIONS(found.gpu_aware_reason, "cannot run");
    }
    claim = 0;
}

TEST_CASE("the answers are found once for a context, and not before every rank has a device", "[peers]") {
    const mpi::Pretend pretend(mpi::aware_all);
    Context ctx;
    const int64_t unprobed = mpi::device_buffers();
    REQUIRE(survey(ctx).device == -1);
    if (rank() != 0)
        ctx.place(HY_MEMORY_DEVICE);
    REQUIRE(answers(survey(ctx)) == "??????");
    ctx.place(HY_MEMORY_DEVICE);
    REQUIRE(answers(survey(ctx, MPI_COMM_SELF)) == "??????");
    REQUIRE(mpi::device_buffers() == unprobed);

    REQUIRE(answers(survey(ctx)) == "y?yyyy");
    const int64_t probed = mpi::device_buffers();
    REQUIRE(probed > unprobed);
    hy_collective *coll = nullptr;
    REQUIRE_OK(hy_collective_create(ctx, mpi::Split(0, -rank()), nullptr, &coll));
    REQUIRE_OK(hy_collective_destroy(coll));
    REQUIRE(answers(survey(ctx, mpi::Split(0))) == "y?yyyy");
    REQUIRE(mpi::device_buffers() == probed);
}

TEST_CASE("ranks that have the answers probe again with ranks that do not", "[peers]") {
    const mpi::Pretend pretend(mpi::aware_all);
    Context ctx;
    ctx.place(HY_MEMORY_DEVICE);
    REQUIRE(survey(ctx, mpi::Split(rank() == 0 ? 0 : 1)).on_node == (rank() > 0 && ranks() > 2 ? HY_YES : HY_UNKNOWN));
    REQUIRE(answers(survey(ctx)) == "y?yyyy");
}

TEST_CASE("an option or a variable replaces the probe, and one rank's refusal holds for all", "[gpu]") {
    const mpi::Pretend pretend(mpi::aware_all);
    const int64_t before = mpi::device_buffers();
    hy_options options{};
    options.gpu_aware = HY_ON;
    REQUIRE(answers(survey_with_device(options)) == "yynnnn");
    const Variable refusal("HALYARD_GPU_AWARE", rank() == ranks() - 1 ? "off" : nullptr);
    for (const hy_options &given : {options, hy_options()}) {
        const hy_survey found = survey_with_device(given);
        REQUIRE(answers(found) == "nnnnnn");
        REQUIRE_MENTIONS(found.gpu_aware_reason, "gpu_aware", "off");
    }
    REQUIRE(mpi::device_buffers() == before);
}

TEST_CASE("the probe installs no signal handler, not even while it runs", "[peers]") {
    static std::vector<std::vector<void *>> seen;
    static const hy_impl_backend plain = fake::backend_of(fake::device());
    hy_impl_backend watched = plain;
    watched.copy_pageable = [](void *self, void *to, const void *from, size_t bytes, void *stream) {
        seen.push_back(fault_handlers());
        return plain.copy_pageable(self, to, from, bytes, stream);
    };
    const std::vector<void *> before = fault_handlers();
    Context ctx;
    REQUIRE_OK(hy_impl_device_space(ctx, &watched, fake::device().number, HY_MEMORY_DEVICE, nullptr));
    REQUIRE(answers(survey(ctx)) == "n?nnnn");
    seen.push_back(fault_handlers());
    REQUIRE(seen.size() > 1);
    REQUIRE(seen == std::vector(seen.size(), before));
}

TEST_CASE("a rank that runs out of memory during a survey ends it alike on all", "[peers]") {
    for (int64_t skip = 0, failed = 1; failed != 0; skip++) {
        Context ctx;
        ctx.place(HY_MEMORY_DEVICE);
        hy_survey found{};
        os::calls().fail_once("", rank() == 1 ? skip : INT64_MAX);
        const hy_status status = hy_context_survey(ctx, MPI_COMM_WORLD, &found);
        failed = on_any_rank(os::calls().restore()) ? 1 : 0;
        REQUIRE(status == (failed != 0 ? HY_ERR_MEMORY : HY_OK));
        REQUIRE((failed != 0 || skip > 0));
    }
}

TEST_CASE("a device without a shadow gives MPI none of its memory to try", "[peers]") {
    const fake::Trait amd(fake::device().has_shadow, false);
    const int64_t before = mpi::device_buffers();
    Context ctx;
    ctx.place(HY_MEMORY_DEVICE);
    const hy_survey found = survey(ctx);
    REQUIRE(answers(found) == "n?nnnn");
    REQUIRE_MENTIONS(found.gpu_aware_reason, "cannot run");
    REQUIRE(mpi::device_buffers() == before);
}

TEST_CASE("a device that fails during the probe, on one rank, ends it alike on all", "[peers]") {
    for (const char *name : {"select", "copy", "event_create", "release"}) {
        CAPTURE(name);
        const fake::Chosen zero(0);
        Context ctx;
        ctx.place(HY_MEMORY_DEVICE);
        hy_survey found{};
        fake::device().calls.fail_once(name, rank() == 1 ? 0 : INT64_MAX);
        const hy_status status = hy_context_survey(ctx, MPI_COMM_WORLD, &found);
        REQUIRE(fake::device().calls.restore() == (rank() == 1));
        REQUIRE(same_on_all_ranks(status));
        REQUIRE(answers(survey(ctx)) == "n?nnnn");
        REQUIRE(fake::current_device() == 0);
    }
}
