// Creation with bad arguments, mostly on one rank alone: all ranks get the same status, and the cause is named.
#include "halo/testing.hpp"

using namespace hytest;

namespace {

bool culprit() {
    return rank() == ranks() - 1;
}

// Every rank prints a line, and at least one of them holds the words. The context stays usable.
void require_refused(Rig &rig, hy_status expected, const std::vector<std::string> &words,
                     const std::function<hy_status(hy_halo **)> &create) {
    hy_halo *halo = nullptr;
    CAPTURE(words);
    REQUIRE(create(&halo) == expected);
    REQUIRE(halo == nullptr);
    const std::string text = rig.messages.take(expected);
    CAPTURE(text);
    REQUIRE_MENTIONS(text, "rank " + std::to_string(rank()));
    REQUIRE(on_any_rank(unmentioned(text, words).empty()));
    REQUIRE(Problem(rig, ring(2)).rounds(1) == "");
}

void require_links_refused(Rig &rig, hy_status expected, const std::vector<std::string> &words,
                           const std::function<void(Links &)> &spoil, int64_t count = 9) {
    Links links(ring(count));
    if (culprit())
        spoil(links);
    require_refused(rig, expected, words, [&](hy_halo **out) { return links.create(rig.ctx, nullptr, out); });
}

void require_grid_refused(Rig &rig, hy_status expected, const std::vector<std::string> &words,
                          const std::function<void(hy_grid &)> &spoil) {
    const int64_t size[] = {24, 6};
    hy_grid grid = split(hy_grid_of(2, size, 1)).grid;
    if (culprit())
        spoil(grid);
    require_refused(rig, expected, words,
                    [&](hy_halo **out) { return hy_halo_from_grid(rig.ctx, MPI_COMM_WORLD, &grid, nullptr, out); });
}

void require_ids_refused(Rig &rig, hy_status expected, const std::vector<std::string> &words, hy_ids owned,
                         hy_ids ghosts, int64_t first_ghost = 10) {
    require_refused(rig, expected, words, [&](hy_halo **out) {
        return hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, culprit() ? owned : hy_ids_range(10 * rank(), 10),
                                culprit() ? ghosts : hy_ids_range(0, 1), culprit() ? first_ghost : 10, nullptr, out);
    });
}

} // namespace

TEST_CASE("ranks that disagree on a link's size all fail, and the peer and both sizes are named") {
    Rig rig(EACH(host_ways()));
    const std::string peer = "rank " + std::to_string(ranks() - 1);
    require_links_refused(rig, HY_ERR_MISMATCH, {peer, "9", "64"},
                          [](Links &l) { l.sends[0] = hy_link_range(0, 0, 64); });
    require_links_refused(
        rig, HY_ERR_MISMATCH, {peer, "9", "64"}, [](Links &l) { l.sends[0] = hy_link_range(0, 0, 9); }, 64);
}

TEST_CASE("a link that only one end lists fails on all ranks") {
    Rig rig;
    require_links_refused(rig, HY_ERR_MISMATCH, {"link"}, [](Links &l) { l.sends.clear(); });
    require_links_refused(rig, HY_ERR_MISMATCH, {"link"}, [](Links &l) { l.recvs.clear(); });
    require_links_refused(rig, HY_ERR_MISMATCH, {"link"}, [](Links &l) { l.sends.push_back(hy_link_range(0, 0, 1)); });
    require_links_refused(rig, HY_ERR_MISMATCH, {"link"},
                          [](Links &l) { l.recvs.push_back(hy_link_range(1 % ranks(), 0, 1)); });
}

TEST_CASE("bad links are refused") {
    Rig rig;
    static const int32_t negative[] = {0, 1, 2, 3, -17, 5, 6, 7, 8};
    static const int64_t huge[] = {0, 1, 2, 3, INT64_MAX, 5, 6, 7, 8};
    const auto refused = [&](const std::vector<std::string> &words, hy_link link) {
        require_links_refused(rig, HY_ERR_ARGUMENT, words, [&](Links &l) { l.sends[0] = link; });
        require_links_refused(rig, HY_ERR_ARGUMENT, words, [&](Links &l) { l.recvs[1] = link; });
    };
    refused({"peer", std::to_string(ranks())}, hy_link_range(ranks(), 0, 9));
    refused({"peer", "-7"}, hy_link_range(-7, 0, 9));
    refused({"-9"}, hy_link_range(0, 0, -9));
    refused({"-3"}, hy_link_range(0, -3, 9));
    refused({"link"}, hy_link_range(0, INT64_MAX - 4, 9));
    refused({"link"}, hy_link_range(0, 0, INT64_MAX));
    refused({"NULL"}, hy_link_32(0, nullptr, 9));
    refused({"-17"}, hy_link_32(0, negative, 9));
    refused({"link"}, hy_link_64(0, huge, 9));
    refused({"index_bytes"}, hy_link{0, 2, negative, 0, 9, 0});
}

TEST_CASE("NULL and negative arguments of creation are refused") {
    Rig rig;
    const auto create = [&](int count, hy_halo **out) {
        return hy_halo_from_links(rig.ctx, MPI_COMM_WORLD, nullptr, culprit() ? count : 0, nullptr, 0, nullptr, out);
    };
    require_refused(rig, HY_ERR_ARGUMENT, {"NULL"}, [&](hy_halo **out) { return create(2, out); });
    require_refused(rig, HY_ERR_ARGUMENT, {"-2"}, [&](hy_halo **out) { return create(-2, out); });
    require_refused(rig, HY_ERR_ARGUMENT, {"NULL"},
                    [&](hy_halo **out) { return create(0, culprit() ? nullptr : out); });
    require_refused(rig, HY_ERR_ARGUMENT, {"NULL"},
                    [&](hy_halo **out) { return hy_halo_from_grid(rig.ctx, MPI_COMM_WORLD, nullptr, nullptr, out); });
    require_refused(rig, HY_ERR_ARGUMENT, {"MPI_COMM_NULL"},
                    [&](hy_halo **out) { return Links(ring(1)).create(rig.ctx, nullptr, out, MPI_COMM_NULL); });
    hy_options options{};
    options.chunk_bytes = culprit() ? 3 : 0;
    require_refused(rig, HY_ERR_ARGUMENT, {"chunk_bytes"},
                    [&](hy_halo **out) { return Links(ring(1)).create(rig.ctx, &options, out); });

    hy_halo *halo = nullptr;
    REQUIRE(Links(ring(1)).create(nullptr, nullptr, &halo) == HY_ERR_ARGUMENT);
    REQUIRE(hy_halo_clone(nullptr, nullptr, &halo) == HY_ERR_ARGUMENT);
}

TEST_CASE("bad ids are refused") {
    Rig rig;
    const hy_ids mine = hy_ids_range(10 * rank(), 10);
    const hy_ids none = hy_ids_range(0, 0);
    const int64_t unowned[] = {0, 7777};
    const int64_t negative[] = {0, -12};
    const int64_t repeated[] = {5555, 6000, 5555};
    require_ids_refused(rig, HY_ERR_MISMATCH, {"7777", "own"}, mine, hy_ids_list(unowned, 2));
    require_ids_refused(rig, HY_ERR_MISMATCH, {"5555", "own"}, hy_ids_list(repeated, 3), hy_ids_range(5555, 1));
    require_ids_refused(rig, HY_ERR_ARGUMENT, {"-12"}, mine, hy_ids_list(negative, 2));
    require_ids_refused(rig, HY_ERR_ARGUMENT, {"-12"}, hy_ids_range(-12, 30), none);
    require_ids_refused(rig, HY_ERR_ARGUMENT, {"-4"}, hy_ids_range(0, -4), none);
    require_ids_refused(rig, HY_ERR_ARGUMENT, {"id"}, hy_ids_range(INT64_MAX - 3, 10), none);
    require_ids_refused(rig, HY_ERR_ARGUMENT, {"first_ghost"}, mine, none, -1);
    require_refused(rig, HY_ERR_ARGUMENT, {"-12"}, [&](hy_halo **out) {
        return hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, hy_ids_list(negative, culprit() ? 2 : 1), nullptr, out);
    });
}

TEST_CASE("a ghost with two owners is refused", "[peers]") {
    Rig rig;
    const int64_t taken[] = {900, 0};
    require_ids_refused(rig, HY_ERR_MISMATCH, {"own"}, hy_ids_list(taken, 2), hy_ids_range(0, 0));
    require_ids_refused(rig, HY_ERR_MISMATCH, {"own"}, hy_ids_range(0, 3), hy_ids_range(0, 0));
}

TEST_CASE("bad grids are refused") {
    Rig rig;
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"width", "-1"}, [](hy_grid &g) { g.low[1] = -1; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"dim", "5"}, [](hy_grid &g) { g.dims = 5; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"dim", "0"}, [](hy_grid &g) { g.dims = 0; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"-6"}, [](hy_grid &g) { g.size[1] = -6; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"box"}, [](hy_grid &g) { g.box.count[0] = 25; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"box"}, [](hy_grid &g) { g.box.first[1] = -1; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"box"}, [](hy_grid &g) { g.box.count[1] = -2; });
    require_grid_refused(rig, HY_ERR_ARGUMENT, {"box"}, [](hy_grid &g) { g.box.count[1] = INT64_MAX; });
}

TEST_CASE("boxes that overlap, and ranks that describe different grids, are refused", "[peers]") {
    Rig rig;
    require_grid_refused(rig, HY_ERR_MISMATCH, {"overlap"}, [](hy_grid &g) {
        g.box.first[0]--;
        g.box.count[0]++;
    });
    require_grid_refused(rig, HY_ERR_MISMATCH, {"overlap"}, [](hy_grid &g) { g.box = {{2, 2}, {1, 1}}; });
    require_grid_refused(rig, HY_ERR_MISMATCH, {"grid"}, [](hy_grid &g) { g.periodic[0] = 1; });
    require_grid_refused(rig, HY_ERR_MISMATCH, {"grid"}, [](hy_grid &g) { g.high[1] = 2; });
    require_grid_refused(rig, HY_ERR_MISMATCH, {"grid"}, [](hy_grid &g) { g.size[0]++; });
    require_grid_refused(rig, HY_ERR_MISMATCH, {"grid"}, [](hy_grid &g) { g.corners = 1; });
}

TEST_CASE("ranks that make different calls are all told which", "[peers]") {
    Rig rig;
    const Pattern pattern = ring(1);
    const int64_t size = 8;
    const hy_grid grid = split(hy_grid_of(1, &size, 1)).grid;
    const Halo first(rig.ctx, pattern), second(rig.ctx, pattern);
    const hy_ids own = hy_ids_range(rank(), 1), none = hy_ids_range(0, 0);
    Halo halo;
    hy_collective *coll = nullptr;
    hy_survey survey{};
    const std::vector<std::pair<std::string, std::function<hy_status()>>> calls{
        {"hy_halo_from_links", [&] { return Links(pattern).create(rig.ctx, nullptr, halo.out()); }},
        {"hy_halo_from_ids",
         [&] { return hy_halo_from_ids(rig.ctx, MPI_COMM_WORLD, own, none, 1, nullptr, halo.out()); }},
        {"hy_halo_from_shared_ids",
         [&] { return hy_halo_from_shared_ids(rig.ctx, MPI_COMM_WORLD, own, nullptr, halo.out()); }},
        {"hy_halo_from_grid", [&] { return hy_halo_from_grid(rig.ctx, MPI_COMM_WORLD, &grid, nullptr, halo.out()); }},
        {"hy_halo_clone", [&] { return hy_halo_clone(first, nullptr, halo.out()); }},
        {"hy_halo_clone", [&] { return hy_halo_clone(second, nullptr, halo.out()); }},
        {"hy_collective_create", [&] { return hy_collective_create(rig.ctx, MPI_COMM_WORLD, nullptr, &coll); }},
        {"hy_context_survey", [&] { return hy_context_survey(rig.ctx, MPI_COMM_WORLD, &survey); }}};
    for (const auto &usual : calls)
        for (const auto &odd : calls)
            if (&usual != &odd)
                REQUIRE_REFUSED(rig.messages, (rank() == 1 ? odd : usual).second(), HY_ERR_MISMATCH, usual.first,
                                odd.first, "rank 1");
    REQUIRE(Problem(rig, pattern).settle() == "");
}

TEST_CASE("an option that only a context takes is refused by a halo") {
    Rig rig;
    hy_options options{};
    options.ranks_per_node = 7;
    Halo halo;
    REQUIRE_REFUSED(rig.messages, Links(ring(1)).create(rig.ctx, &options, halo.out()), HY_ERR_ARGUMENT,
                    "ranks_per_node", "hy_context_create");
}
