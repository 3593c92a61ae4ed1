// Options, the variables that override them, and messages.
#include "halo/testing.hpp"

#include <set>

using namespace hytest;

namespace {

hy_transport transport_with(const hy_options &of_context, const hy_options &of_halo) {
    Way chosen = way("shared memory");
    chosen.options = of_context;
    Rig rig(chosen);
    Problem problem(rig, ring(10), {Kind()}, of_halo);
    REQUIRE(problem.settle() == "");
    return problem.halo.route(next_rank()).transport;
}

hy_options sharing(hy_switch value) {
    hy_options options = hy_options_default();
    options.shared_memory = value;
    return options;
}

void require_context_refused(const hy_options &given, const std::vector<std::string> &words) {
    Messages messages;
    const hy_options options = messages.listen(given);
    const Ledger before = ledger();
    hy_context *ctx = nullptr;
    REQUIRE(hy_context_create(&options, &ctx) == HY_ERR_ARGUMENT);
    REQUIRE(ctx == nullptr);
    REQUIRE(unmentioned(messages.take(HY_ERR_ARGUMENT), words) == "");
    REQUIRE(changes_since(before) == "");
}

} // namespace

TEST_CASE("a halo inherits from its context, and a clone from its halo", "[peers]") {
    REQUIRE(transport_with(sharing(HY_OFF), sharing(HY_DEFAULT)) == HY_VIA_MPI);
    REQUIRE(transport_with(sharing(HY_OFF), sharing(HY_ON)) == HY_VIA_SHARED);

    Rig rig;
    Problem problem(rig, ring(10), {Kind()}, sharing(HY_OFF));
    for (const hy_switch value : {HY_DEFAULT, HY_ON}) {
        const hy_options options = sharing(value);
        Halo clone;
        REQUIRE_OK(hy_halo_clone(problem.halo, &options, clone.out()));
        REQUIRE(exchange_rounds(clone, problem.fields, rounds_to_settle) == "");
        REQUIRE(clone.route(next_rank()).transport == (value == HY_ON ? HY_VIA_SHARED : HY_VIA_MPI));
    }
}

TEST_CASE("a variable overrides the options of context and halo, in any of its spellings", "[peers]") {
    for (const char *word : {"off", "0", "no", "FALSE"}) {
        const Variable variable("HALYARD_SHARED_MEMORY", word);
        REQUIRE(transport_with(sharing(HY_ON), sharing(HY_ON)) == HY_VIA_MPI);
    }
    for (const char *word : {"On", "1", "yes", "true"}) {
        const Variable variable("HALYARD_SHARED_MEMORY", word);
        REQUIRE(transport_with(sharing(HY_OFF), sharing(HY_OFF)) == HY_VIA_SHARED);
    }
    const Variable variable("HALYARD_SHARED_MEMORY", "default");
    REQUIRE(transport_with(sharing(HY_OFF), sharing(HY_DEFAULT)) == HY_VIA_MPI);
}

TEST_CASE("variables are read when the context is created, and one rank's reaches all", "[peers]") {
    {
        Rig rig;
        const Variable late("HALYARD_SHARED_MEMORY", "off");
        Problem problem(rig, ring(10));
        REQUIRE(problem.settle() == "");
        REQUIRE(problem.halo.route(next_rank()).transport == HY_VIA_SHARED);
    }
    {
        const Variable on_one("HALYARD_SHARED_MEMORY", rank() == 1 ? "off" : nullptr);
        REQUIRE(transport_with(hy_options(), hy_options()) == HY_VIA_MPI);
    }
    const Variable nodes("HALYARD_RANKS_PER_NODE", "1");
    REQUIRE(transport_with(hy_options(), hy_options()) == HY_VIA_MPI);
}

TEST_CASE("each way to store gives the same ghosts, and the statistics name it", "[peers]") {
    const auto choice = GENERATE(std::pair("plain", HY_STORES_PLAIN), std::pair("tiled", HY_STORES_TILED),
                                 std::pair("streaming", HY_STORES_STREAMING));
    const Variable variable("HALYARD_STORES", choice.first);
    Rig rig;
    Problem problem(rig, ring(5003), {{HY_F64}, {HY_BYTES, 1, 3}, {HY_F32, 3}});
    REQUIRE(problem.settle() == "");
    REQUIRE(problem.rounds(2, 3) == "");
    REQUIRE(problem.halo.stats().stores == choice.second);
}

TEST_CASE("tuning tries its methods on real rounds, which all stay right; without it nothing is tuned", "[peers]") {
    Rig rig(way(GENERATE("shared memory", "MPI")));
    hy_options options{};
    options.tune = GENERATE(HY_DEFAULT, HY_OFF);
    Problem problem(rig, ring(3000), {Kind()}, options);
    bool tuned = false;
    std::set<hy_stores> stores;
    for (int round = 0; round < 150; round++) {
        REQUIRE(problem.rounds(1, 2) == "");
        tuned = tuned || problem.halo.stats().tuned != 0;
        stores.insert(problem.halo.stats().stores);
    }
    REQUIRE(stores.size() == (options.tune == HY_OFF ? 1 : 2));
    REQUIRE(tuned == (options.tune != HY_OFF));
}

TEST_CASE("a value that a variable cannot take is refused, with both named") {
    const std::pair<const char *, const char *> cases[] = {{"HALYARD_MAIN_THREAD", "maybe"},
                                                           {"HALYARD_CHECK", "2"},
                                                           {"HALYARD_REPORT", "onn"},
                                                           {"HALYARD_SHARED_MEMORY", "of"},
                                                           {"HALYARD_IPC", "-1"},
                                                           {"HALYARD_GPU_AWARE", "cuda"},
                                                           {"HALYARD_NCCL", "on,off"},
                                                           {"HALYARD_TUNE", "fast"},
                                                           {"HALYARD_STORES", "quick"},
                                                           {"HALYARD_RANKS_PER_NODE", "-2"},
                                                           {"HALYARD_SHARE_BYTES", "16k"},
                                                           {"HALYARD_IN_PLACE_BYTES", "1.5"},
                                                           {"HALYARD_CHUNK_BYTES", "15"},
                                                           {"HALYARD_CHUNK_BYTES", "1073741825"},
                                                           {"HALYARD_WARN_SECONDS", "soon"},
                                                           {"HALYARD_DEADLINE_SECONDS", "nan"},
                                                           {"HALYARD_RANKS_PER_NODE", "99999999999999999999"}};
    for (const auto &bad : cases) {
        const Variable variable(bad.first, bad.second);
        require_context_refused(hy_options(), {bad.first, bad.second});
    }
}

TEST_CASE("a value that an option cannot take is refused by name") {
    hy_options options{};
    options.check = static_cast<hy_switch>(3);
    require_context_refused(options, {"check"});
    options = hy_options();
    options.share_bytes = -1;
    require_context_refused(options, {"share_bytes"});
}

TEST_CASE("an error goes to the halo's handler, else the context's, and the latest can be asked for") {
    Rig rig;
    Messages own;
    std::string name = "velocity";
    Problem loud(rig, ring(1), {Kind()}, own.listen(named(name.c_str())));
    name = "changed!";
    Problem plain(rig, ring(1));
    char text[300] = "?";
    REQUIRE_OK(hy_context_last_error(rig.ctx, text, sizeof text));
    REQUIRE(std::string(text).empty());

    REQUIRE(loud.end() == HY_ERR_STATE);
    REQUIRE(rig.messages.take_errors() == "");
    const std::string line = own.take(HY_ERR_STATE);
    REQUIRE_MENTIONS(line, "rank " + std::to_string(rank()), "velocity");
    REQUIRE_OK(hy_context_last_error(rig.ctx, text, sizeof text));
    REQUIRE(text + std::string("\n") == line);
    REQUIRE_OK(hy_context_last_error(rig.ctx, text, 5));
    REQUIRE(text == line.substr(0, 4));

    REQUIRE_REFUSED(rig.messages, plain.end(), HY_ERR_STATE, "halo");
    REQUIRE(own.take_errors() == "");
}

TEST_CASE("statuses and transports have their names") {
    REQUIRE(std::string(hy_status_name(HY_OK)) == "HY_OK");
    REQUIRE(std::string(hy_status_name(HY_ERR_STATE)) == "HY_ERR_STATE");
    REQUIRE(std::string(hy_status_name(HY_ERR_OVERFLOW)) == "HY_ERR_OVERFLOW");
    REQUIRE(std::string(hy_transport_name(HY_VIA_SHARED)) == "shared memory");
}
