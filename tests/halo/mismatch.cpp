// Ranks that pass different things to one round get an error that names the difference.
#include "halo/testing.hpp"

#include <cstring>

using namespace hytest;

namespace {

constexpr int64_t count = 700;

// Rank 0 runs one call and the others another. What is not a ghost must not change, on any rank.
void require_mismatch(Rig &rig, Problem &problem, const std::vector<std::string> &words,
                      const std::function<hy_status(Fields &)> &odd_call, const std::vector<Kind> &odd_kinds) {
    CAPTURE(words);
    Fields odd(rig.place, ring(count, true), odd_kinds);
    Fields &fields = rank() == 0 ? odd : problem.fields;
    odd.fill();
    problem.fields.fill();
    const hy_status status = rank() == 0 ? odd_call(odd) : problem.exchange();
    if (rank() == 0 || next_rank() == 0 || previous_rank() == 0) {
        REQUIRE(status == HY_ERR_MISMATCH);
        REQUIRE(unmentioned(rig.messages.take(status), words) == "");
    } else {
        REQUIRE_OK(status);
    }
    for (int f = 0; f < fields.size(); f++) {
        Array &array = fields.array(f);
        const std::vector<unsigned char> found = fetch(rig.place, array.data(), array.size());
        std::memcpy(array.image() + array.size() / 2, &found[array.size() / 2], array.size() / 2);
    }
    REQUIRE(fields.differences() == "");
    REQUIRE(problem.rounds(4) == "");
}

} // namespace

TEST_CASE("ranks that pass different fields are told the difference, on every way", "[peers]") {
    Rig rig(EACH(all_ways()));
    Problem problem(rig, ring(count, true), {{HY_F64, 2}});
    const auto exchange = [&](Fields &odd) {
        return hy_halo_exchange(problem.halo, hy_solo(), odd.data(), odd.size());
    };
    require_mismatch(rig, problem, {"components"}, exchange, {{HY_F64, 5}});
    require_mismatch(rig, problem, {"F64", "I64"}, exchange, {{HY_I64, 2}});
    require_mismatch(rig, problem, {"components"}, exchange, {{HY_F64, 1}});
    require_mismatch(rig, problem, {"components"}, exchange, {{HY_F64, 7}});
    require_mismatch(rig, problem, {"fields"}, exchange, {{HY_F64, 2}, {HY_I8}});

    problem.fields[0].name = "pressure";
    REQUIRE(problem.rounds(4) == "");
    require_mismatch(rig, problem, {"pressure", "salinity"},
                     [&](Fields &odd) {
                         odd[0].name = "salinity";
                         return exchange(odd);
                     },
                     {{HY_F64, 2}});
}

TEST_CASE("a rank that accumulates while its peers exchange is told so", "[peers]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, ring(count, true));
    const auto accumulate = [&](Fields &odd) {
        return hy_halo_accumulate(problem.halo, hy_solo(), odd.data(), 1, HY_SUM);
    };
    for (int attempt = 0; attempt < 2; attempt++)
        require_mismatch(rig, problem, {"accumul"}, accumulate, {Kind()});
}

TEST_CASE("both ends of a link that carries data one way find a mismatch", "[peers]") {
    Rig rig(EACH(main_ways()));
    const Pattern pattern = one_way(3000);
    Problem problem(rig, pattern);
    Fields longer(rig.place, pattern, {{HY_F64, 4}});
    for (int attempt = 0; attempt < 3; attempt++) {
        longer.fill();
        problem.fields.fill();
        const hy_status status =
            hy_halo_exchange(problem.halo, hy_solo(), (rank() == 0 ? longer : problem.fields).data(), 1);
        if (rank() == ranks() - 1)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "rank 0", "components");
        if (rank() == 0)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "components");
        REQUIRE(problem.fields.differences() == "");
        REQUIRE(problem.rounds(4) == "");
    }
}

TEST_CASE("a sender that meets an accumulation is told so, and later ghosts are current", "[peers]") {
    Rig rig(EACH(main_ways()));
    Problem problem(rig, one_way(GENERATE(1, 30000)));
    for (int attempt = 0; attempt < 2; attempt++) {
        REQUIRE(problem.rounds(4) == "");
        const hy_status status = rank() == ranks() - 1
                                     ? hy_halo_accumulate(problem.halo, hy_solo(), problem.fields.data(), 1, HY_SUM)
                                     : problem.exchange();
        if (rank() == 0 || rank() == ranks() - 1)
            REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "accumul", "exchange");
    }
    REQUIRE(problem.rounds(4) == "");
}

TEST_CASE("ranks that repeat different earlier calls are told so, even while one waits in another halo", "[peers]") {
    Rig rig(way(GENERATE("MPI", "shared memory")));
    const Pattern pattern = one_way(30000);
    Problem problem(rig, pattern), other(rig, pattern);
    Fields wide(rig.place, pattern, {{HY_F64, 2}});
    REQUIRE(exchange_rounds(problem.halo, wide, 2) == "");
    REQUIRE(problem.rounds(2) == "");
    hy_status status = HY_OK;
    if (rank() == 0)
        status = hy_halo_exchange(problem.halo, hy_solo(), wide.data(), 1);
    else
        REQUIRE_OK(problem.begin());
    REQUIRE(other.rounds(1) == "");
    if (rank() != 0)
        status = problem.end();
    if (rank() == 0 || rank() == ranks() - 1)
        REQUIRE_REFUSED(rig.messages, status, HY_ERR_MISMATCH, "2 components", "1 component");
    REQUIRE(problem.rounds(2) == "");
}

TEST_CASE("a rank that has skipped a round with a peer gets an error, never that round's data", "[peers]") {
    Rig rig(way(GENERATE("MPI", "shared memory")));
    rig.ctx.may_leak = true; // a broken halo keeps its communicator
    Problem problem(rig, one_way(0));
    const hy_link link = hy_link_range(rank() == 0 ? ranks() - 1 : 0, 0, 0);
    const int links = rank() == 0 || rank() == ranks() - 1 ? 1 : 0;
    Halo halo;
    REQUIRE_OK(hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, &link, links, &link, links, nullptr, halo.out()));
    const auto by_hand = [&] {
        const int64_t capacity = 1;
        const hy_status opened = hy_halo_open_buffers(halo, hy_solo(), problem.fields.data(), &capacity, 0);
        return opened != HY_OK ? opened : hy_halo_end(halo, hy_solo());
    };
    for (int round = GENERATE(0, 3); round > 0; round--)
        REQUIRE_OK(by_hand());
    if (rank() == 0) // the links have no points, so this involves no peer
        REQUIRE_OK(hy_halo_exchange(halo, hy_solo(), problem.fields.data(), 1));
    for (int attempt = 0; attempt < 2 * links; attempt++)
        REQUIRE_REFUSED(rig.messages, by_hand(), HY_ERR_MISMATCH, attempt == 0 ? "from round" : "unusable");
}
