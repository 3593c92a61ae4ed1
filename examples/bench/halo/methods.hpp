// Every way to exchange a halo that the benchmarks know. Making a method is collective.
#ifndef BENCH_HALO_METHODS_HPP
#define BENCH_HALO_METHODS_HPP

#include "core/race.hpp"
#include "halo/messages.hpp"

#include <halyard/halo.h>

namespace bench {

// A Halyard halo for a pattern. It is a base for methods, which say how they call it.
class HalyardHalo : public Method {
public:
    HalyardHalo(Session &session, const Fields &fields, const hy_options &options);
    HalyardHalo(const HalyardHalo &) = delete;
    HalyardHalo &operator=(const HalyardHalo &) = delete;
    ~HalyardHalo() override;

    void run(Thread me) override;
    Choice choice() override;

protected:
    hy_halo *halo_ = nullptr;
    std::vector<hy_field> fields_;
    int first_peer_;
};

// The fields and, where a slab of whole planes can stand for each face, that pattern too.
struct Exchange {
    Session &session;
    Fields &fields;
    const Pattern *planes;
    int threads;
    std::function<void(Thread)> meanwhile{}; // if set, point-to-point peers have every thread run it after the sends
};

// Hand-written MPI for the links of `pattern`, which must outlive the method.
std::unique_ptr<Method> make_point_to_point(const Exchange &exchange, const Pattern &pattern, Cut cut, bool persistent);
std::unique_ptr<Method> make_neighbourhood(const Exchange &exchange, const Pattern &pattern);

// The links of a pattern to other ranks, and a method for the rest: it copies the rank's own ghosts, and runs
// `sending`.
Pattern remote_links(const Pattern &pattern, int rank);
std::unique_ptr<Method> make_copy_then_send(const Fields &fields, int rank, std::unique_ptr<Method> sending);

void enter_mpi_peers(Race &race, const Exchange &exchange);
void enter_subarray_peer(Race &race, const Exchange &exchange);
void enter_petsc_peers(Race &race, const Exchange &exchange);

// Each runs one case with `count` fields.
void race_on_host(Session &session, const Case &what, const Pattern &pattern, int count, const Pattern *planes);
void race_on_device(Session &session, const Case &what, const Pattern &pattern, int count, const Pattern *planes);
// Rank 0 has its fields on the device, and the others on the host.
void race_with_hosts(Session &session, const Case &what, const Pattern &pattern, int count, const Pattern *planes);
void race_on_cluster(Session &session, const Case &what, const Pattern &pattern, int count);

} // namespace bench

#endif
