// Random patterns, fields, teams and ways against the model. A failure names its seed; HYTEST_SEED starts from it.
#include "halo/testing.hpp"
#include "ids.hpp"

#include <algorithm>

using namespace hytest;

namespace {

enum class Source { links, tangled_links, ghost_ids, shared_ids, grid };
enum class Verb { exchange, begin_and_end, contribute, accumulate, accumulate_in_phases, assemble };

// `shared_` draws what all ranks must agree on, and `own_` the rest.
class Trial {
public:
    Trial(Source source, uint64_t seed)
        : source_(source), shared_(seed * 8 + static_cast<uint64_t>(source)), own_(shared_.next() + rank()),
          rig_(random_way(shared_, own_)), jitter_(shared_.one_in(3)) {
        set_variant("seed " + std::to_string(seed) + ", " + rig_.way.name);
        create_halo();
        for (int64_t salt = 0; salt < 2; salt++)
            make_fields(sets_.emplace_back(rig_.place, salt));
    }

    void run() {
        Fields *fields = &sets_.front();
        for (int round = 0; round < 9; round++) {
            if (shared_.one_in(4))
                fields = shared_.one_in(2) ? &sets_.front() : &sets_.back();
            const auto verb = static_cast<Verb>(shared_.one_in(3) ? 0 : shared_.between(0, 5));
            const hy_op op = choose_operation(*fields);
            CAPTURE(round, verb, op);
            fields->fill();
            halo_in_use_ = halo_;
            if (shared_.one_in(5))
                REQUIRE_OK(hy_halo_local_clone(halo_, shared_.between(1, 2), &halo_in_use_));
            REQUIRE_OK(op == hy_op() || verb <= Verb::contribute ? forward(verb, *fields)
                                                                 : backward(verb, *fields, op));
            fields->snapshot();
            if (round == 8 || own_.one_in(2)) { // otherwise the host runs ahead of the stream
                REQUIRE(sets_.front().differences() == "");
                REQUIRE(sets_.back().differences() == "");
            }
        }
        REQUIRE(rig_.messages.take_errors() == "");
    }

private:
    bool from_links() const { return source_ == Source::links || source_ == Source::tangled_links; }

    void create_halo() {
        if (source_ == Source::grid) {
            parts_ = random_decomposition(shared_);
            REQUIRE_OK(hy_halo_from_grid(rig_.ctx, MPI_COMM_WORLD, &parts_.grid, nullptr, halo_.out()));
        } else if (from_links()) {
            pattern_ = random_pattern(shared_, source_ == Source::tangled_links);
            REQUIRE_OK(Links(pattern_).create(rig_.ctx, nullptr, halo_.out()));
        } else {
            pattern_ = (source_ == Source::ghost_ids ? random_ghost_ids : random_shared_ids)(shared_, rig_.ctx, halo_);
        }
    }

    void make_fields(Fields &fields) {
        for (int left = shared_.pick<int>({1, 1, 2, 4}); left > 0; left--) {
            Kind kind = random_kind(shared_);
            if (source_ == Source::grid) {
                const int staggered = shared_.one_in(2) ? 0 : shared_.between(0, (1 << parts_.grid.dims) - 1);
                add_grid_field(fields, parts_, kind, staggered, random_grid_layout(own_));
            } else {
                kind.separate_ghosts = shared_.one_in(4) ? static_cast<unsigned>(shared_.next()) : 0;
                fields.add(pattern_, kind, random_layout(own_));
            }
        }
    }

    // Only links fix the order of combination; elsewhere the model holds for operations that do not depend on it.
    bool predictable(hy_op op, hy_type type) const {
        const std::vector<hy_op> allowed = operations_on(type);
        const bool rounds = type >= HY_F32 && (op == HY_SUM || op == HY_PROD);
        const bool may_fuse = op == HY_PROD && (type == HY_C32 || type == HY_C64);
        return std::count(allowed.begin(), allowed.end(), op) > 0 && !may_fuse &&
               (from_links() || (!rounds && op != HY_REPLACE));
    }

    // Zero if none suits all the fields.
    hy_op choose_operation(Fields &fields) {
        std::vector<hy_op> choices;
        for (const hy_op op : operations_on(HY_I32))
            if (std::all_of(fields.data(), fields.data() + fields.size(),
                            [&](const hy_field &field) { return predictable(op, field.type); }))
                choices.push_back(op);
        return choices.empty() ? hy_op() : shared_.pick(choices);
    }

    hy_status on_some_team(const TeamBody &body) {
        const int size = own_.pick<int>({0, 1, 1, 2, 3, 5});
        return size == 0 ? body(hy_solo()) : on_team(size, body, own_.between(0, size - 1));
    }

    hy_status end() {
        int done = 0;
        for (int polls = own_.between(0, 2); polls > 0; polls--)
            REQUIRE_OK(hy_halo_test(halo_in_use_, &done));
        return on_some_team([&](hy_team team) { return hy_halo_end(halo_in_use_, team); });
    }

    // Either some ghosts, which end must leave as they are, or all, which must then be in place before it.
    void need_some(Fields &fields) {
        const int dims = source_ == Source::grid ? parts_.grid.dims : 1;
        hy_box frame{};
        for (int axis = 0; axis < dims; axis++) {
            frame.first[axis] = -5;
            frame.count[axis] = (source_ == Source::grid ? parts_.grid.box.count[axis] : pattern_.points[rank()]) + 11;
        }
        const std::vector<hy_box> pieces = random_pieces(own_, frame, dims, own_.between(1, 9));
        const bool all = own_.one_in(2);
        for (const hy_box &piece : pieces)
            for (int f = 0; f < fields.size(); f++)
                if (all || own_.one_in(3))
                    REQUIRE_OK(hy_halo_need_field(halo_in_use_, f, &piece, rig_.place.stream));
        if (all)
            REQUIRE(fields.differences() == "");
    }

    hy_status forward(Verb verb, Fields &fields) {
        fields.expect_exchange();
        if (verb == Verb::contribute)
            return contribute(fields);
        const auto call = verb == Verb::begin_and_end ? hy_halo_begin : hy_halo_exchange;
        REQUIRE_OK(on_some_team([&](hy_team team) { return call(halo_in_use_, team, fields.data(), fields.size()); }));
        if (verb != Verb::begin_and_end)
            return HY_OK;
        need_some(fields);
        return end();
    }

    hy_status backward(Verb verb, Fields &fields, hy_op op) {
        fields.expect_accumulation(op);
        if (verb == Verb::assemble)
            fields.expect_exchange();
        const auto call = verb == Verb::assemble     ? hy_halo_assemble
                          : verb == Verb::accumulate ? hy_halo_accumulate
                                                     : hy_halo_accumulate_begin;
        REQUIRE_OK(
            on_some_team([&](hy_team team) { return call(halo_in_use_, team, fields.data(), fields.size(), op); }));
        return verb == Verb::accumulate_in_phases ? end() : HY_OK;
    }

    hy_status contribute(Fields &fields) {
        const bool grid = source_ == Source::grid;
        const int dims = grid ? parts_.grid.dims : 1;
        hy_box whole{};
        for (int axis = 0; axis < dims; axis++)
            whole.count[axis] = grid ? parts_.grid.box.count[axis] : pattern_.points[rank()];
        const std::vector<hy_box> pieces = random_pieces(own_, whole, dims, own_.between(1, 9));
        const bool needs = own_.one_in(2);
        const hy_status status = on_some_team([&](hy_team team) {
            must(hy_halo_open(halo_in_use_, team, fields.data(), fields.size(), cells_of(whole, dims)), "hy_halo_open");
            for (size_t k = team.thread; k < pieces.size(); k += team.size)
                must(grid ? hy_halo_contribute_box(halo_in_use_, &pieces[k], rig_.place.stream)
                          : hy_halo_contribute(halo_in_use_, pieces[k].first[0], pieces[k].count[0], rig_.place.stream),
                     "a contribution");
            return needs ? HY_OK : hy_halo_end(halo_in_use_, team);
        });
        if (!needs)
            return status;
        need_some(fields);
        return end();
    }

    Source source_;
    Random shared_, own_;
    Rig rig_;
    Jitter jitter_;
    Pattern pattern_;
    Decomposition parts_{};
    Halo halo_;
    hy_halo *halo_in_use_ = nullptr; // or one of its local clones
    std::list<Fields> sets_;
};

// A trial costs more with every rank, since each models them all.
void try_many(Source source, int64_t quick) {
    for (int64_t k = 0; k < repeats(ranks() <= 2 ? quick : quick / 2, 100 * quick); k++)
        Trial(source, first_seed() + static_cast<uint64_t>(k)).run();
}

} // namespace

TEST_CASE("random links agree with the model", "[property][gpu]") {
    try_many(Source::links, 40);
}

TEST_CASE("random links that overlap and repeat agree with the model", "[property][gpu]") {
    try_many(Source::tangled_links, 40);
}

TEST_CASE("random ghost ids agree with the model", "[property][gpu]") {
    try_many(Source::ghost_ids, 25);
}

TEST_CASE("random shared ids agree with the model", "[property][gpu]") {
    try_many(Source::shared_ids, 25);
}

TEST_CASE("random grids agree with the model", "[property][gpu]") {
    try_many(Source::grid, 60);
}
