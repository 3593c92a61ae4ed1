// halyard-bench blocks: the ghosts of many separately allocated blocks a rank, in a periodic grid with corners.
#include "benchmarks.hpp"
#include "blocks/by_hand.hpp"
#include "core/timer.hpp"
#include "program.hpp"

#include <map>

namespace bench {
namespace {

struct Shape {
    int64_t along[3]; // a rank's blocks along each axis; the ranks follow each other along the first
    int64_t edge;
    int width, components;

    int64_t blocks() const { return along[0] * along[1] * along[2]; }
};

class BlockArrays final : public Workload {
public:
    BlockArrays(const Shape &chosen, int rank, int ranks) : shape(chosen) {
        const int64_t size[] = {shape.along[0] * shape.edge * ranks, shape.along[1] * shape.edge,
                                shape.along[2] * shape.edge};
        grid = hy_grid_of(3, size, shape.width);
        grid.periodic[0] = grid.periodic[1] = grid.periodic[2] = grid.corners = 1;
        for (int64_t block = 0; block < shape.blocks(); ++block) {
            boxes.push_back(box_of(rank * shape.blocks() + block));
            Brick &brick = bricks.emplace_back(Brick{nullptr, frame_of(boxes.back()), shape.components});
            brick.data = arrays_.emplace_back(brick.size(), -1.0).data();
        }
    }

    hy_box box_of(int64_t block) const {
        const int64_t edge = shape.edge, row = block / shape.along[2];
        return {{row / shape.along[1] * edge, row % shape.along[1] * edge, block % shape.along[2] * edge},
                {edge, edge, edge}};
    }

    hy_box frame_of(hy_box box) const {
        for (int axis = 0; axis < 3; ++axis) {
            box.first[axis] -= shape.width;
            box.count[axis] += 2 * int64_t{shape.width};
        }
        return box;
    }

    void rewrite(Thread me, int64_t step) override {
        const Range mine = me.share(shape.blocks());
        for (int64_t k = mine.begin; k < mine.end; ++k)
            visit_numbers(bricks[k], boxes[k], grid.size, step, [](double &number, double value) { number = value; });
    }

    bool verify(int64_t step) override {
        bool right = true;
        for (const Brick &brick : bricks)
            visit_numbers(brick, brick.box, grid.size, step,
                          [&](double number, double value) { right &= number == value; });
        return right;
    }

    std::unique_ptr<Method> halyard(const Session &session, const hy_options &options) {
        hy_halo *halo = nullptr;
        HY_CHECK(hy_halo_from_blocks(session.context, session.comm, &grid, boxes.data(), static_cast<int>(boxes.size()),
                                     &options, &halo));
        return std::make_unique<BlockExchange>(halo, *this, bricks, (session.rank + 1) % session.ranks);
    }

    const Shape shape;
    hy_grid grid{};
    std::vector<hy_box> boxes;
    std::vector<Brick> bricks;

private:
    std::vector<std::vector<double>> arrays_;
};

// Lists of box copies, and one message for each peer. The copies within the rank run while the messages travel.
template <bool by_memcpy>
class CopiesByHand final : public Method {
public:
    CopiesByHand(const Session &session, const BlockArrays &blocks) : comm_(session.comm) {
        for (const bool sized : {false, true}) {
            for (auto *messages : {&sends_, &recvs_})
                for (auto &[peer, message] : *messages)
                    message.buffer.resize(std::exchange(message.used, 0));
            for (int64_t block = 0; block < blocks.shape.blocks() * session.ranks; ++block)
                for (int direction = 0; direction < 27; ++direction)
                    if (direction != 13)
                        add(session.rank, blocks, block, direction, sized);
        }
        requests_.resize(sends_.size() + recvs_.size());
    }

    void run(Thread me) override {
        MPI_Request *request = requests_.data();
        for (auto &[peer, message] : recvs_)
            if (me.master())
                check(MPI_Irecv(message.buffer.data(), message.used, MPI_DOUBLE, peer, 0, comm_, request++));
        copy(packs_, me);
        for (auto &[peer, message] : sends_)
            if (me.master())
                check(MPI_Isend(message.buffer.data(), message.used, MPI_DOUBLE, peer, 0, comm_, request++));
        copy(locals_, me);
        if (me.master())
            check(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
        if (!unpacks_.empty())
            me.barrier();
        copy(unpacks_, me);
    }

private:
    struct Message {
        std::vector<double> buffer;
        int used = 0;
    };

    static void copy(const std::vector<BoxCopy> &copies, Thread me) {
        const Range mine = me.share(static_cast<int64_t>(copies.size()));
        for (int64_t k = mine.begin; k < mine.end; ++k)
            copies[k].template run<by_memcpy>({0, copies[k].planes});
        if (!copies.empty())
            me.barrier();
    }

    // The ghosts of any rank's block in one direction. Without `sized`, only counts them.
    void add(int rank, const BlockArrays &blocks, int64_t block, int direction, bool sized) {
        const Shape &shape = blocks.shape;
        const int steps[] = {direction / 9 - 1, direction / 3 % 3 - 1, direction % 3 - 1};
        hy_box beside = blocks.box_of(block);
        for (int axis = 0; axis < 3; ++axis)
            beside.first[axis] += steps[axis] * shape.edge;
        const hy_box ghosts = common_part(beside, blocks.frame_of(blocks.box_of(block)));
        hy_box owned = ghosts;
        int64_t neighbour = 0;
        for (int axis = 0; axis < 3; ++axis) {
            const int64_t size = blocks.grid.size[axis];
            owned.first[axis] = (owned.first[axis] + size) % size;
            neighbour = neighbour * (size / shape.edge) + owned.first[axis] / shape.edge;
        }
        const auto to = static_cast<int>(block / shape.blocks()), from = static_cast<int>(neighbour / shape.blocks());
        const Brick &target = blocks.bricks[block % shape.blocks()],
                    &source = blocks.bricks[neighbour % shape.blocks()];
        if (to == rank && from == rank && sized)
            locals_.emplace_back(target, ghosts, source, owned);
        if ((to == rank) == (from == rank))
            return;
        Message &message = to == rank ? recvs_[from] : sends_[to];
        const Brick packed{sized ? message.buffer.data() + message.used : nullptr, ghosts, shape.components};
        message.used += static_cast<int>(packed.size());
        if (sized && to == rank)
            unpacks_.emplace_back(target, ghosts, packed, ghosts);
        else if (sized)
            packs_.emplace_back(packed, ghosts, source, owned);
    }

    MPI_Comm comm_;
    std::vector<BoxCopy> packs_, locals_, unpacks_;
    std::map<int, Message> sends_, recvs_;
    std::vector<MPI_Request> requests_;
};

void race_blocks(Session &session, const std::string &name, const Shape &shape) {
    BlockArrays blocks(shape, session.rank, session.ranks);
    const int64_t owned = shape.edge * shape.edge * shape.edge * shape.components;
    Race race(session, {name, (blocks.bricks[0].size() - owned) * shape.blocks() * 8, session.threads, 1.0}, blocks);
    for (const Variant &variant : session.variants())
        race.enter(variant.label, [&] { return blocks.halyard(session, variant.options); });
    race.enter({"loops"}, [&] { return std::make_unique<CopiesByHand<false>>(session, blocks); });
    race.enter({"memcpy"}, [&] { return std::make_unique<CopiesByHand<true>>(session, blocks); });
    race.run();
}

// Set-up is creation and what the first round takes beyond a later one.
void time_setup(Session &session, const std::string &name, const Shape &shape) {
    BlockArrays blocks(shape, session.rank, session.ranks);
    const auto timed = [&](const auto &action) {
        check(MPI_Barrier(session.comm));
        const double begun = example::seconds_now();
        action();
        return largest(session.comm, example::seconds_now() - begun);
    };
    Result setups, rounds;
    bool right = true;
    for (int sample = 0; sample < (shape.blocks() > 2000 ? 3 : 9); ++sample) {
        std::unique_ptr<Method> method;
        blocks.rewrite({}, sample);
        setups.samples.push_back(timed([&] {
            method = blocks.halyard(session, hy_options_default());
            method->run({});
        }));
        right &= blocks.verify(sample);
        for (int round = 0; round < 5; ++round)
            rounds.samples.push_back(timed([&] { method->run({}); }));
    }
    const double round = rounds.median(), setup = setups.median() - round;
    session.report.add({{"case", name},
                        {"setup_ms", std::to_string(setup * 1e3)},
                        {"us_a_block", std::to_string(setup * 1e6 / static_cast<double>(shape.blocks()))},
                        {"round_ms", std::to_string(round * 1e3)},
                        {"rounds", std::to_string(setup / round)}},
                       largest(session.comm, right ? 0 : 1) == 0);
}

} // namespace

void run_blocks(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    const bool setup = line.flag("--setup", "time the creation of halos, not their rounds");
    line.finish(
        "Times the exchange of many blocks a rank, each in its own array. The case 128-of-16-w2x5 has 128 blocks\n"
        "of 16^3 cells, with 2 ghost layers and 5 components.");

    Session session(ctx, settings);
    std::vector<Shape> shapes{
        {{2, 2, 2}, 4, 2, 2}, {{4, 2, 2}, 32, 4, 5}, {{8, 4, 4}, 16, 2, 5}, {{16, 8, 8}, 8, 2, 1}};
    if (setup)
        shapes.insert(shapes.end(), {{{10, 10, 10}, 4, 1, 1}, {{25, 20, 20}, 4, 1, 1}, {{50, 50, 40}, 4, 1, 1}});
    for (const Shape &shape : shapes) {
        const std::string name = std::to_string(shape.blocks()) + "-of-" + std::to_string(shape.edge) + "-w" +
                                 std::to_string(shape.width) + "x" + std::to_string(shape.components);
        if (session.wants_case(name))
            (setup ? time_setup : race_blocks)(session, name, shape);
    }
    session.close();
}

} // namespace bench
