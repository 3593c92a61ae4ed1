// halyard-bench transpose: a cube of doubles from one decomposition into pencils to the next, as in a 3D FFT.
#include "benchmarks.hpp"
#include "blocks/by_hand.hpp"
#include "program.hpp"

namespace bench {
namespace {

// The ranks form rows and columns. Within a row, the axis `from` becomes whole and the axis `to` is cut.
class Pencils final : public Workload {
public:
    Pencils(const Session &session, int64_t edge, int from, int to, hy_space *space)
        : from_(from), to_(to), space_(space) {
        const int64_t size[] = {edge, edge, edge};
        grid = hy_grid_of(3, size, 0);
        check(MPI_Dims_create(session.ranks, 2, parts_.data()));
        row_ = session.rank / parts_[0];
        check(MPI_Comm_split(session.comm, row_, session.rank, &row_comm));
        for (int side = 0; side < 2; ++side) {
            Brick &brick = bricks.emplace_back(Brick{nullptr, box_of(session.rank % parts_[0], side), 1});
            void *array = nullptr;
            HY_CHECK(hy_space_alloc(space, brick.size() * sizeof(double), nullptr, &array));
            brick.data = static_cast<double *>(array);
        }
    }
    Pencils(const Pencils &) = delete;
    Pencils &operator=(const Pencils &) = delete;

    ~Pencils() override {
        for (const Brick &brick : bricks)
            HY_CHECK(hy_space_free(space_, brick.data, nullptr));
        check(MPI_Comm_free(&row_comm));
    }

    hy_halo *make_halo(const Session &session, const hy_options &options) const {
        const hy_patch owned{bricks[0].box, 0, {}, {}}, wanted{bricks[1].box, 1, {}, {}};
        hy_halo *halo = nullptr;
        HY_CHECK(hy_halo_from_patches(session.context, session.comm, &grid, &owned, 1, &wanted, 1, &options, &halo));
        return halo;
    }

    int peers() const { return parts_[0]; }

    // What this rank sends to a rank of its row (side 0), or receives from it (side 1).
    hy_box shared_with(int peer, int side) const { return common_part(bricks[side].box, box_of(peer, 1 - side)); }

    void rewrite(Thread me, int64_t step) override {
        hy_box part = bricks[0].box;
        const Range planes = me.share(part.count[0]);
        part.first[0] += planes.begin;
        part.count[0] = planes.end - planes.begin;
        visit_numbers(bricks[0], part, grid.size, step, [](double &number, double value) { number = value; });
    }

    bool verify(int64_t step) override {
        bool right = true;
        visit_numbers(bricks[1], bricks[1].box, grid.size, step,
                      [&](double number, double value) { right &= number == value; });
        return right;
    }

    hy_grid grid{};
    MPI_Comm row_comm = MPI_COMM_NULL;
    std::vector<Brick> bricks;

private:
    hy_box box_of(int place, int side) const {
        hy_box box{{0, 0, 0}, {grid.size[0], grid.size[1], grid.size[2]}};
        const auto cut = [&](int axis, int part, int parts) {
            const Range cells = Thread{part, parts}.share(grid.size[axis]);
            box.first[axis] = cells.begin;
            box.count[axis] = cells.end - cells.begin;
        };
        cut(side == 0 ? from_ : to_, place, parts_[0]);
        cut(3 - from_ - to_, row_, parts_[1]);
        return box;
    }

    int from_, to_, row_ = 0;
    std::array<int, 2> parts_{};
    hy_space *space_;
};

class Alltoallw final : public Method {
public:
    explicit Alltoallw(const Pencils &pencils) : pencils_(pencils), zeros_(pencils.peers()) {
        for (int side = 0; side < 2; ++side) {
            for (int peer = 0; peer < pencils.peers(); ++peer) {
                const hy_box &whole = pencils.bricks[side].box, part = pencils.shared_with(peer, side);
                int sizes[3], counts[3], starts[3];
                for (int axis = 0; axis < 3; ++axis) {
                    sizes[axis] = static_cast<int>(whole.count[axis]);
                    counts[axis] = static_cast<int>(part.count[axis]);
                    starts[axis] = static_cast<int>(part.first[axis] - whole.first[axis]);
                }
                MPI_Datatype &type = types_[side].emplace_back();
                check(MPI_Type_create_subarray(3, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &type));
                check(MPI_Type_commit(&type));
            }
        }
        ones_.assign(pencils.peers(), 1);
    }
    Alltoallw(const Alltoallw &) = delete;
    Alltoallw &operator=(const Alltoallw &) = delete;

    ~Alltoallw() override {
        for (std::vector<MPI_Datatype> &types : types_)
            for (MPI_Datatype &type : types)
                check(MPI_Type_free(&type));
    }

    void run(Thread me) override {
        if (me.master())
            check(MPI_Alltoallw(pencils_.bricks[0].data, ones_.data(), zeros_.data(), types_[0].data(),
                                pencils_.bricks[1].data, ones_.data(), zeros_.data(), types_[1].data(),
                                pencils_.row_comm));
        me.barrier();
    }

private:
    const Pencils &pencils_;
    std::vector<int> zeros_, ones_;
    std::array<std::vector<MPI_Datatype>, 2> types_;
};

// A rank's own part is copied directly, and a side that is cut along the slowest axis is not packed.
class PackedAlltoallv final : public Method {
public:
    PackedAlltoallv(const Pencils &pencils, int self, int from, int to) : comm_(pencils.row_comm) {
        const hy_box own = pencils.shared_with(self, 0);
        copies_[0].emplace_back(pencils.bricks[1], own, pencils.bricks[0], own);
        for (int side = 0; side < 2; ++side) {
            const Brick &brick = pencils.bricks[side];
            const bool in_place = (side == 0 ? to : from) == 0;
            buffers_[side].resize(in_place ? 0 : brick.size());
            data_[side] = in_place ? brick.data : buffers_[side].data();
            for (int peer = 0, start = 0; peer < pencils.peers(); ++peer) {
                const hy_box part = pencils.shared_with(peer, side);
                const Brick packed{data_[side] + start, part, 1};
                counts_[side].push_back(peer == self ? 0 : static_cast<int>(packed.size()));
                starts_[side].push_back(std::exchange(start, start + static_cast<int>(packed.size())));
                if (peer != self && !in_place)
                    copies_[side].emplace_back(side == 0 ? packed : brick, part, side == 0 ? brick : packed, part);
            }
        }
    }

    void run(Thread me) override {
        copy(copies_[0], me);
        if (me.master())
            check(MPI_Alltoallv(data_[0], counts_[0].data(), starts_[0].data(), MPI_DOUBLE, data_[1], counts_[1].data(),
                                starts_[1].data(), MPI_DOUBLE, comm_));
        me.barrier();
        copy(copies_[1], me);
    }

private:
    static void copy(const std::vector<BoxCopy> &copies, Thread me) {
        for (const BoxCopy &one : copies)
            one.run<true>(me.share(one.planes));
        if (!copies.empty())
            me.barrier();
    }

    MPI_Comm comm_;
    std::array<std::vector<double>, 2> buffers_;
    std::array<double *, 2> data_{};
    std::array<std::vector<int>, 2> counts_, starts_;
    std::array<std::vector<BoxCopy>, 2> copies_;
};

void race_transposes(Session &session, const std::string &name, int64_t edge, int from, int to) {
    Pencils pencils(session, edge, from, to, hy_space_host(session.context));
    Pencils shared(session, edge, from, to, hy_space_shared(session.context));
    const int self = session.rank % pencils.peers(), next = session.rank - self + (self + 1) % pencils.peers();
    Race race(session, {name, pencils.bricks[0].size() * 8, session.threads}, pencils);
    const auto enter = [&](const Label &label, Pencils &arrays, const hy_options &options) {
        race.enter(label, [&] {
            return std::make_unique<BlockExchange>(arrays.make_halo(session, options), arrays, arrays.bricks, next);
        });
    };
    for (const Variant &variant : session.variants())
        enter(variant.label, pencils, variant.options);
    enter({"halyard-shared", Role::halyard}, shared, hy_options_default());
    race.enter({"alltoallw"}, [&] { return std::make_unique<Alltoallw>(pencils); });
    race.enter({"alltoallv"}, [&] { return std::make_unique<PackedAlltoallv>(pencils, self, from, to); });
    race.run();
}

} // namespace

void run_transpose(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    line.finish(
        "Times a transpose between pencils. In cube-64-yz, the ranks of a row stop cutting the middle axis of 64^3\n"
        "doubles, and cut the fastest.");

    Session session(ctx, settings);
    for (const int64_t edge : {16, 32, 64, 128, 256})
        for (const int from : {1, 0})
            if (const std::string name = "cube-" + std::to_string(edge) + (from == 1 ? "-yz" : "-xy");
                session.wants_case(name) && edge >= session.ranks)
                race_transposes(session, name, edge, from, from + 1);
    session.close();
}

} // namespace bench
