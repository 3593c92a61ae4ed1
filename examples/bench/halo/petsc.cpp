// PETSc's star forests and distributed arrays, on the benchmark's own arrays.
#include "halo/methods.hpp"

#ifdef HALYARD_HAVE_PETSC
#include <petscdmda.h>
#include <petscsf.h>

#define PETSC_CHECK(call) PetscCallAbort(PETSC_COMM_SELF, call)

namespace bench {
namespace {

void start_petsc(Session &session) {
    if (PetscInitializeCalled)
        return;
    PETSC_CHECK(PetscInitializeNoArguments());
    PETSC_CHECK(PetscPopSignalHandler());
    session.at_end.emplace_back([] { PETSC_CHECK(PetscFinalize()); });
}

// `fused` makes one graph of all fields, for one message a neighbour. Otherwise the fields travel side by side, and
// PETSc receives contiguous ghosts in place.
class StarForest final : public Method {
public:
    StarForest(const Exchange &exchange, bool fused) : fields_(exchange.fields), calls_(fused ? 1 : fields_.count) {
        Session &session = exchange.session;
        start_petsc(session);
        std::vector<int64_t> pitches(session.ranks);
        check(MPI_Allgather(&fields_.pitch, 1, MPI_INT64_T, pitches.data(), 1, MPI_INT64_T, session.comm));

        const int joined = fields_.count / calls_;
        std::vector<PetscInt> leaves;
        std::vector<PetscSFNode> roots;
        for (int f = 0; f < joined; ++f)
            for (const Link &link : fields_.pattern.recvs)
                for (int64_t k = 0; k < link.region.count; ++k) {
                    leaves.push_back(static_cast<PetscInt>(f * fields_.pitch + link.region.at(k)));
                    roots.push_back({link.peer, static_cast<PetscInt>(f * pitches[link.peer] + link.source.at(k))});
                }
        PETSC_CHECK(PetscSFCreate(session.comm, &forest_));
        PETSC_CHECK(PetscSFSetGraph(forest_, static_cast<PetscInt>(joined * fields_.pitch),
                                    static_cast<PetscInt>(leaves.size()), leaves.data(), PETSC_COPY_VALUES,
                                    roots.data(), PETSC_COPY_VALUES));
        PETSC_CHECK(PetscSFSetFromOptions(forest_));
        PETSC_CHECK(PetscSFSetUp(forest_));
    }
    StarForest(const StarForest &) = delete;
    StarForest &operator=(const StarForest &) = delete;
    ~StarForest() override { PETSC_CHECK(PetscSFDestroy(&forest_)); }

    void run(Thread me) override {
        for (int f = 0; me.master() && f < calls_; ++f)
            PETSC_CHECK(PetscSFBcastBegin(forest_, MPI_DOUBLE, fields_.field(f), fields_.field(f), MPI_REPLACE));
        for (int f = 0; me.master() && f < calls_; ++f)
            PETSC_CHECK(PetscSFBcastEnd(forest_, MPI_DOUBLE, fields_.field(f), fields_.field(f), MPI_REPLACE));
        me.barrier();
    }

private:
    const Fields &fields_;
    int calls_;
    PetscSF forest_ = nullptr;
};

#if defined(PETSC_USE_REAL_DOUBLE) && !defined(PETSC_USE_COMPLEX)
#define BENCH_DMDA

// Local to local, in place. PETSc's x is the fastest axis.
class DistributedArray final : public Method {
public:
    DistributedArray(const Exchange &exchange, const hy_grid &grid) : vectors_(exchange.fields.count) {
        start_petsc(exchange.session);
        const auto boundary = [&](int axis) {
            return grid.periodic[axis] ? DM_BOUNDARY_PERIODIC : DM_BOUNDARY_GHOSTED;
        };
        const auto cells = [&](int axis) { return static_cast<PetscInt>(grid.size[axis]); };
        const auto parts = [&](int axis) { return static_cast<PetscInt>(grid.size[axis] / grid.box.count[axis]); };
        const DMDAStencilType stencil = grid.corners ? DMDA_STENCIL_BOX : DMDA_STENCIL_STAR;
        PETSC_CHECK(DMDACreate3d(exchange.session.comm, boundary(2), boundary(1), boundary(0), stencil, cells(2),
                                 cells(1), cells(0), parts(2), parts(1), parts(0), 1, grid.low[0], nullptr, nullptr,
                                 nullptr, &array_));
        PETSC_CHECK(DMSetUp(array_));
        const auto points = static_cast<PetscInt>(exchange.fields.pattern.points);
        for (int f = 0; f < exchange.fields.count; ++f)
            PETSC_CHECK(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, points, exchange.fields.field(f), &vectors_[f]));
    }
    DistributedArray(const DistributedArray &) = delete;
    DistributedArray &operator=(const DistributedArray &) = delete;
    ~DistributedArray() override {
        for (Vec &vector : vectors_)
            PETSC_CHECK(VecDestroy(&vector));
        PETSC_CHECK(DMDestroy(&array_));
    }

    void run(Thread me) override {
        for (size_t f = 0; me.master() && f < vectors_.size(); ++f) {
            PETSC_CHECK(DMLocalToLocalBegin(array_, vectors_[f], INSERT_VALUES, vectors_[f]));
            PETSC_CHECK(DMLocalToLocalEnd(array_, vectors_[f], INSERT_VALUES, vectors_[f]));
        }
        me.barrier();
    }

private:
    DM array_ = nullptr;
    std::vector<Vec> vectors_;
};
#endif

} // namespace

void enter_petsc_peers(Race &race, const Exchange &exchange) {
    race.enter({"petscsf"}, [&] { return std::make_unique<StarForest>(exchange, false); });
    if (exchange.fields.count > 1)
        race.enter({"petscsf-fused"}, [&] { return std::make_unique<StarForest>(exchange, true); });
#ifdef BENCH_DMDA
    if (const auto &grid = exchange.fields.pattern.grid)
        race.enter({"dmda"}, [&] { return std::make_unique<DistributedArray>(exchange, *grid); });
#endif
}

} // namespace bench
#else
void bench::enter_petsc_peers(Race &, const Exchange &) {}
#endif
