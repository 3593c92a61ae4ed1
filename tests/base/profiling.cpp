// Profiler ranges, statistics and the report.
#include "halo/testing.hpp"

#include <unistd.h>

#include <cstdio>
#include <set>

using namespace hytest;

namespace {

thread_local int open_ranges = 0;

struct Ranges {
    std::mutex lock;
    std::set<std::string> names;

    static void push(const char *name, void *user) {
        auto *self = static_cast<Ranges *>(user);
        const std::lock_guard<std::mutex> hold(self->lock);
        self->names.insert(name);
        open_ranges++;
    }

    static void pop(void * /*user*/) {
        if (--open_ranges < 0)
            die("a range was closed on a thread that had none open");
    }
};

// All that the body writes to stdout and stderr.
std::string printed_by(const std::function<void()> &body) {
    const os::Unwatched unwatched;
    std::FILE *file = std::tmpfile();
    const int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    const auto redirect = [](int out, int error) {
        return std::fflush(nullptr) == 0 && dup2(out, STDOUT_FILENO) >= 0 && dup2(error, STDERR_FILENO) >= 0;
    };
    REQUIRE((file != nullptr && redirect(fileno(file), fileno(file))));
    body();
    REQUIRE((redirect(saved[0], saved[1]) && close(saved[0]) == 0 && close(saved[1]) == 0));
    std::string text(1 << 16, '\0');
    std::rewind(file);
    text.resize(std::fread(text.data(), 1, text.size(), file));
    REQUIRE(std::fclose(file) == 0);
    return text;
}

// A run in a context that prints as it would for a user. Returns what that printed.
std::string output_of_run(hy_switch report, const std::function<void(hy_context *)> &body) {
    hy_options options{};
    options.report = report;
    return printed_by([&] {
        hy_context *ctx = nullptr;
        must(hy_context_create(&options, &ctx));
        body(ctx);
        must(hy_context_destroy(ctx));
    });
}

void exchange_on_two_halos(hy_context *ctx) {
    const Pattern pattern = ring(10);
    Fields fields(Place(), pattern);
    for (const char *name : {"velocity", "pressure"})
        if (!exchange_rounds(Halo(ctx, pattern, named(name)), fields, *name == 'v' ? 37 : 5).empty())
            die("a round was wrong");
}

} // namespace

TEST_CASE("ranges cover pack, send, wait and unpack, and nest on each thread, in failed rounds too", "[peers]") {
    Ranges ranges;
    Way chosen = way(GENERATE("shared memory", "MPI", "IPC", "staged"));
    chosen.options.profiler = {Ranges::push, Ranges::pop, &ranges};
    chosen.options.share_bytes = 64;
    Rig rig(chosen);
    Problem problem(rig, ring(500));
    std::atomic<int> left_open{0};
    for (int round = 0; round < 8; round++) {
        problem.fields[0].points = round == 5 ? 1 : 2000;
        const hy_status status = on_team(1 + round % 3, [&](hy_team team) {
            const hy_status begun = round % 2 == 0 ? problem.exchange(team) : problem.begin(team);
            left_open += open_ranges;
            const hy_status ended = round % 2 == 0 ? begun : problem.end(team);
            left_open += open_ranges;
            return ended;
        });
        REQUIRE(status == (round == 5 ? HY_ERR_ARGUMENT : HY_OK));
    }
    REQUIRE(left_open == 0);
    REQUIRE(ranges.names == std::set<std::string>{"halyard:pack", "halyard:send", "halyard:unpack", "halyard:wait"});
}

TEST_CASE("statistics count rounds and bytes, and time only on request", "[peers]") {
    Rig rig(EACH(host_ways()));
    hy_options options{};
    options.report = GENERATE(HY_DEFAULT, HY_ON);
    Problem problem(rig, ring(100), {{HY_F64}, {HY_I32, 3}}, options);
    REQUIRE(problem.halo.stats().spaces == 0);
    REQUIRE(problem.rounds(7) == "");
    const hy_stats stats = problem.halo.stats();
    REQUIRE(stats.rounds == 7);
    REQUIRE(stats.bytes == 7 * 200 * (8 + 12));
    REQUIRE(stats.spaces == 1);
    REQUIRE(stats.threads == 1);
    REQUIRE((stats.pack_seconds > 0) == (options.report == HY_ON));
    REQUIRE((stats.wait_seconds > 0) == (options.report == HY_ON));
}

TEST_CASE("the report has a line for each halo, destroyed or not, printed by one rank") {
    const bool by_variable = GENERATE(false, true);
    const Variable variable("HALYARD_REPORT", by_variable ? "1" : nullptr);
    const std::string text =
        output_of_run(!by_variable && rank() == ranks() - 1 ? HY_ON : HY_DEFAULT, exchange_on_two_halos);
    if (rank() == 0)
        REQUIRE_MENTIONS(text, "velocity", "37", "pressure", "bytes", "pack", "wait", "rank",
                         hy_transport_name(ranks() == 1 ? HY_VIA_SELF : HY_VIA_SHARED));
    else
        REQUIRE(text == "");
}

TEST_CASE("a good run prints nothing, and an error one line") {
    REQUIRE(output_of_run(HY_DEFAULT, exchange_on_two_halos) == "");
    const std::string text = output_of_run(HY_DEFAULT, [](hy_context *ctx) {
        if (hy_halo_end(Halo(ctx, ring(1), named("velocity")), hy_solo()) != HY_ERR_STATE)
            die("end without begin was not refused");
    });
    REQUIRE_MENTIONS(text, "rank " + std::to_string(rank()), "velocity", "without begin");
    REQUIRE(text.find('\n') == text.size() - 1);
}
